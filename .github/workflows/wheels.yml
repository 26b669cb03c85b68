name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.14t"]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          # On Linux the build runs in a manylinux container, which has its own interpreters.
          args: --release --out dist --interpreter ${{ runner.os == 'Linux' && matrix.python || 'python' }}
          manylinux: "2_28"
      - name: Run an export from the wheel
        shell: bash
        run: |
          python -m pip install dist/*.whl
          python -c "import dynapool.tasks as t, dynapool; assert dynapool.Pool(2).submit(t.write_csv, {'a': [1]}, None).result().rows == 1"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
