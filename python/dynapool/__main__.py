"""`python -m dynapool` is the `dynapool` command."""

import sys

from dynapool.cli import main

if __name__ == "__main__":
    sys.exit(main())
