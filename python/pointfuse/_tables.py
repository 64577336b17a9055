"""Tables whose columns are a call's arguments."""

import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from . import _dispatch
from ._lazy import is_subclass, load
from ._native import Function


@functools.lru_cache(maxsize=256)
def may_be_table(kind: type) -> bool:
    """Whether an object of this class is a table, or may prove to be one. Arrow's interface serves columns too."""
    if is_subclass(kind, "pandas", "DataFrame") or is_subclass(kind, "polars", "LazyFrame"):
        return True
    is_column = is_subclass(kind, "polars", "Series") or is_subclass(kind, "pyarrow", "Array", "ChunkedArray")
    return _dispatch.layer_of_class(kind) == "pointfuse._arrow" and not is_column


class _Indexed(Mapping[str, Any]):
    """A table that is indexed by name, and that has its own way to say that there is no such column."""

    def __init__(self, table: Any, names: list[str]) -> None:
        self._table, self._names = table, names

    def __getitem__(self, name: str) -> Any:
        if self._names.count(name) > 1:
            raise ValueError(f"the table has two columns named `{name}`")
        if name not in self._names:
            raise KeyError(name)
        return self._table[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def opened(table: Any, wanted: list[str]) -> Any:
    """The table in a form that gives each `wanted` column by its name, or raises `KeyError`."""
    kind: type = type(table)
    if not may_be_table(kind) or is_subclass(kind, "pandas", "DataFrame"):
        return table
    if is_subclass(kind, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame has no data yet: put `pointfuse.expr(...)` in its query, or `.collect()` it")
    if is_subclass(kind, "polars", "DataFrame"):
        return _Indexed(table, table.columns)
    if is_subclass(kind, "pyarrow", "Table", "RecordBatch"):
        return _Indexed(table, table.column_names)
    columns = load("pointfuse._arrow").read_table(table, wanted)
    return table if columns is None else columns


def given_alone(value: Any, function: Function, wanted: list[str], has_order: bool) -> Any:
    """The opened table, or None if a call's only positional argument is the value of the first input instead.

    `has_order` tells whether the function takes arguments by position at all.
    """
    if not is_subclass(type(value), "pandas", "DataFrame"):
        table = opened(value, wanted)
        return None if table is value else table
    # A DataFrame is also an array of two axes. It is that wherever the call is complete so.
    first, defaults = function.inputs[:1], function._defaults
    lacking = [name for name in wanted if name in function.inputs[1:] and name not in defaults]
    if lacking or not has_order or not first or first[0] not in wanted:
        return value
    if first[0] in value.columns:
        advice = f"write `{first[0]}=frame` if that is meant, and otherwise `frame[{first[0]!r}]`"
        warnings.warn(f"`{first[0]}` is the whole DataFrame here, not its column: {advice}", stacklevel=2)
    return None
