from collections.abc import Callable
from typing import Generic, ParamSpec, Self, TypeVar, final

from dynapool._core import tasks as tasks

_P = ParamSpec("_P")
_T_co = TypeVar("_T_co", covariant=True)

@final
class Work(Generic[_T_co]): ...

class NativeTask(Generic[_P, _T_co]):
    def __new__(cls, opener: Callable[_P, Work[_T_co]], opens_at_submit: bool) -> Self: ...
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _T_co: ...
