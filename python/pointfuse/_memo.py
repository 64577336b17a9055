"""Keeps what has been derived from a function, for as long as that lives."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

from ._native import Function

T = TypeVar("T")
Key = TypeVarTuple("Key")

_MOST_KEPT = 64


def per_function(derive: Callable[[Function, *Key], T]) -> Callable[[Function, *Key], T]:
    """Remembers the result for each function and each set of further arguments, which must be hashable.

    A result must not refer to the function, which would then never be freed.
    """
    known: WeakKeyDictionary[Function, dict[Hashable, T]] = WeakKeyDictionary()

    @functools.wraps(derive)
    def remembered(function: Function, *key: *Key) -> T:
        results = known.setdefault(function, {})
        try:
            return results[key]
        except KeyError:
            pass
        if len(results) >= _MOST_KEPT:
            results.clear()
        return results.setdefault(key, derive(function, *key))

    return remembered
