"""The record of what a traced function did, which is pickled with its formula."""

import enum
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Replay(enum.IntEnum):
    """The calls for which the first graph may be wrong. Each level includes those above it, and Rust knows them too."""

    LABELS = 0
    """Those with arguments from pandas, xarray or Polars."""
    TENSORS = 1
    """Those with any arguments but numbers and NumPy arrays."""
    OVERLAPS = 2
    """Those whose arguments share memory."""
    ALWAYS = 3


@dataclass(slots=True)
class Slot:
    """A traced value. The arguments are numbered first, and then the results of each step."""

    number: int


@dataclass(slots=True)
class Step:
    """One thing that the function did. Its arguments are slots, constants and tuples of those."""

    form: Literal["operator", "in place", "builtin", "ufunc", "reduce", "function", "method", "attribute", "compiled"]
    name: str
    args: tuple[Any, ...]
    options: dict[str, Any]


class Recording(NamedTuple):
    """All that a traced function did. It is pickled with the function."""

    steps: list[Step]
    outputs: tuple[Any, ...]
    level: Replay
    changes_arguments: bool = False
