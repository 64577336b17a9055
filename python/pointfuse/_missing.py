"""Asks the engine for the form of a function that takes and gives flags for missing values."""

from typing import Literal, NamedTuple, TypeVar

from . import _native, _outline
from ._memo import per_function
from ._native import Function

Flags = Literal["mask", "validity"] | None
"""What the booleans beside an array mean, if it has any. A mask is true where a value is missing, and validity false."""

T = TypeVar("T")


class Flagged(NamedTuple):
    function: Function
    """The flags of its arguments follow the arguments, in order, and those of its results follow the results."""
    has_flags: list[bool]
    """For each result, whether it can be missing, and so has flags."""

    def paired(self, arrays: list[T]) -> list[tuple[T, T | None]]:
        """Each result among what the function gives, with its flags."""
        flags = iter(arrays[len(self.has_flags) :])
        return [(result, next(flags) if has else None) for result, has in zip(arrays, self.has_flags, strict=False)]


@per_function
def flagged(function: Function, inputs: tuple[Flags, ...], outputs: Flags, skips_nan: bool | None) -> Flagged:
    """`inputs` is empty if no argument has flags. If `skips_nan`, NaN counts as missing where it does in pandas."""
    return Flagged(*_native.with_flags(function, inputs, outputs, bool(skips_nan)))


def needs_flags(function: Function) -> bool:
    """Whether an argument that could have missing values must have flags even if it has none."""
    return function._has_moves and _outline.of(function).has_open_edges


def skipping_nan(function: Function) -> Function:
    """The function for data in which NaN alone stands for a missing value."""
    is_affected = not function._is_element_wise or function._has_missing_words
    return flagged(function, (), None, True).function if is_affected else function
