"""The table of the library's functions that are followed, each with what takes its place."""

from collections.abc import Callable
from typing import Any, TypeVar

FOLLOWED: dict[str, Callable[..., Any]] = {}
"""By the name of a function within `numpy`, or by its whole name if it is SciPy's."""

F = TypeVar("F", bound=Callable[..., Any])


def follows(names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        FOLLOWED.update(dict.fromkeys(names.split(), function))
        return function

    return register
