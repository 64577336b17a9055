"""Columns that have Arrow's PyCapsule interface: those of Polars, pyarrow, DuckDB and others."""

import functools
import secrets
import sys
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import _dispatch, _halves, _labels, _missing, _native
from ._compile import compile
from ._dispatch import Outs, Settings
from ._native import Buffer, Column, Function

Chunk = tuple[Buffer, Buffer | None]
"""Some of a column's values, and their validity bitmap if any is null."""

COPY = compile("x", backend="cpu")
_LIBRARIES = ("polars", "pyarrow")


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(map(is_arrow, out or [])):
        raise TypeError("`out` cannot be Arrow data, which is never changed: assign the result instead")
    arguments = [(read if is_arrow(x) else _dispatch.array_like)(name, x) for name, x in zip(function.inputs, values)]
    if out is not None or any(_dispatch.layer_of(x) for x in arguments if type(x) is not Column):
        convert = np.ma.asarray if _missing.needs_flags(function) else np.asanyarray
        arrays = [convert(to_numpy("", x)) if type(x) is Column else x for x in arguments]
        return _dispatch.run(function, arrays, out, settings)
    library = _library_of(*filter(is_arrow, values))
    given = {name: x.name or None for name, x in zip(function.inputs, arguments) if type(x) is Column}
    results = zip(_labels.result_names(function, given), compute(function, arguments, settings), strict=False)
    return [_result(library, str(name or ""), *result) for name, result in results]


def is_arrow(value: Any) -> bool:
    return _dispatch.layer_of(value) == __name__


def _library_of(*sources: Any) -> str | None:
    """The name of the library whose objects the results of these arguments are, if it is known to us."""
    libraries = set(map(_library_of_class, map(type, sources)))
    return next((library for library in _LIBRARIES if library in libraries), None)


@functools.lru_cache(maxsize=256)
def _library_of_class(kind: type) -> str | None:
    modules = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return next((library for library in _LIBRARIES if library in modules), None)


def cast_in(source: Any, name: str) -> str:
    """What a user of the source's library writes to get numbers."""
    library = _library_of(source)
    if library and hasattr(source, "columns"):
        return "one of its columns in its place"
    if library == "polars":
        return f'`pl.col("{name}").cast(pl.Float64)`'
    if library == "pyarrow" and hasattr(source, "type") and sys.modules["pyarrow"].types.is_temporal(source.type):
        return f"`.cast(pyarrow.int{source.type.bit_width}())`"
    if "duckdb" in type(source).__module__:
        return f"`CAST({name} AS DOUBLE)`"
    return "`.cast(pyarrow.float64())`" if library else "a cast to float64"


def read(name: str, source: Any) -> Column:
    if isinstance(source, Column):
        return source
    kind: type = type(source)
    return _native.read_column(source, name, cast_in, _library_of_class(kind) is not None)


def read_table(source: Any, wanted: list[str]) -> dict[str, Any] | None:
    """The `wanted` columns of a stream or a batch of rows, and None for each of the others, unless it is no table."""
    table = _native.read_table(source, wanted, cast_in)
    if table is None:
        return None
    columns, names = table
    wrap = sys.modules["pyarrow"].chunked_array if _library_of(source) == "pyarrow" else lambda column: column
    return dict.fromkeys(names) | {column.name: wrap(column) for column in columns}


def to_numpy(name: str, source: Any) -> Any:
    """A copy of a column, which is a masked array if it has nulls."""
    column = read(name, source)
    data = np.empty(len(column), column.dtype)
    mask = np.empty(len(column), bool) if column._has_nulls else None
    copy = _missing.flagged(COPY, _flags([column]), "mask", False).function
    _run_in_pieces(copy, [column], [data] if mask is None else [data, mask], None)
    return data if mask is None else _halves.masked(data, mask)


def with_nan(column: Column, dtype: Any) -> Any:
    """A copy of a column as a plain array, which holds floats if it has nulls."""
    array = to_numpy("", column)
    if _dispatch.is_masked(array) and array.mask.any():
        floats = array.dtype if array.dtype.kind == "f" else np.promote_types(array.dtype, np.float32)
        array = array.astype(floats).filled(np.nan)
    return np.asarray(array, dtype)


def _flags(arguments: list[Any], always: bool = False) -> tuple[_missing.Flags, ...]:
    """Validity for each column that has nulls, or `always` for every column."""
    return tuple(["validity" if type(x) is Column and (always or x._has_nulls) else None for x in arguments])


def output_types(function: Function, arguments: list[Any]) -> list[np.dtype[Any]]:
    """The types that `compute` would give, whatever the columns' lengths and values."""
    flags = _flags(arguments, always=True)
    stand_ins = [np.zeros(1, x.dtype) if type(x) is Column else x for x in arguments]
    stand_ins = [np.asarray(x) if isinstance(x, np.generic) else x for x in stand_ins]
    stand_ins += [True for has_flags in flags if has_flags]
    flagged = _missing.flagged(function, flags, "validity", False)
    return flagged.function._output_types(stand_ins)[: len(function.outputs)]


def with_validity(function: Function, arguments: list[Any], settings: Settings) -> tuple[_missing.Flagged, list[bool]]:
    """The form of a function for these arguments, and for each of them whether that takes its validity."""
    flags = _flags(arguments, _missing.needs_flags(function))
    return _missing.flagged(function, flags, "validity", settings.skips_nan), list(map(bool, flags))


def compute(function: Function, arguments: list[Any], settings: Settings, is_alone: bool = False) -> list[Any]:
    """The values of each result, and its validity if it can be null.

    They are buffers for a column, and NumPy's scalars for a number. If Arrow cannot hold one result, all are NumPy's.
    """
    flagged, takes_validity = with_validity(function, arguments, settings)
    chunks = [x._chunks if type(x) is Column else [(x, None)] for x in arguments]
    if max(map(len, chunks)) > 1:
        targets = _buffers_for_pieces(function, flagged, arguments, settings)
        if targets is not None:
            _run_in_pieces(flagged.function, arguments, targets, settings.seed)
            return flagged.paired(targets)
        chunks = [own if len(own) == 1 else compute(COPY, [x], Settings()) for x, own in zip(arguments, chunks)]
    values = [values for [(values, _)] in chunks]
    values += [True if validity is None else validity for [(_, validity)], has in zip(chunks, takes_validity) if has]
    return flagged.paired(flagged.function._run_to_buffers(values, settings.seed, settings.shape, is_alone))


def _buffers_for_pieces(
    function: Function, flagged: _missing.Flagged, arguments: list[Any], settings: Settings
) -> list[Buffer] | None:
    """Room for the results and their validity, unless the function needs whole columns or gives anything but columns."""
    if not function._is_element_wise:
        return None
    stand_ins = [np.broadcast_to(np.zeros((), x.dtype), len(x)) if type(x) is Column else x for x in arguments]
    layouts = function._describe(stand_ins, settings.shape)
    if any(len(shape) != 1 or dtype.kind == "c" or _halves.is_bfloat16(dtype) for dtype, shape in layouts):
        return None
    dtypes = [dtype for dtype, _ in layouts] + [np.dtype(bool)] * sum(flagged.has_flags)
    return [Buffer(dtype, *layouts[0][1]) for dtype in dtypes]


def _run_in_pieces(function: Function, arguments: list[Any], targets: list[Any], seed: int | None) -> None:
    """Runs a function that takes validity, on each stretch of rows in which no column begins a new chunk."""
    chunks = {at: argument._chunks for at, argument in enumerate(arguments) if type(argument) is Column}
    with_nulls = [at for at, flags in enumerate(_flags(arguments)) if flags]
    ends = (accumulate(len(values) for values, _ in own) for own in chunks.values() if len(own) > 1)
    bounds = sorted({0, len(targets[0])}.union(*ends))
    if function._is_random and seed is None:
        seed = secrets.randbits(64)
    pieces = {at: _pieces(own, bounds) for at, own in chunks.items()}
    for start, stop in pairwise(bounds):
        parts = {at: next(own) for at, own in pieces.items()}
        values = [parts[at][0] if at in parts else _rows(value, start, stop) for at, value in enumerate(arguments)]
        values += [True if parts[at][1] is None else parts[at][1] for at in with_nulls]
        shard = ((start,), (bounds[-1],)) if function._is_random else None
        function._run(values, [_rows(target, start, stop) for target in targets], seed, (), shard)


def _pieces(chunks: list[Chunk], bounds: list[int]) -> Iterator[Chunk]:
    """A column's rows between each two bounds, none of which span chunks. A column of one row serves for all."""
    remaining, begin = iter(chunks), 0
    values, validity = next(remaining)
    for start, stop in pairwise(bounds):
        if len(chunks) > 1 and start == begin + len(values):
            begin, (values, validity) = start, next(remaining)
        yield _rows(values, start - begin, stop - begin), _rows(validity, start - begin, stop - begin)


def _rows(value: Any, start: int, stop: int) -> Any:
    """These rows of a buffer or an array. Anything else, and an array of one row, broadcasts to them."""
    if isinstance(value, Buffer) and len(value) > 1:
        return value.part(start, stop)
    return value[start:stop] if isinstance(value, np.ndarray) and value.size > 1 else value


def _result(library: str | None, name: str, values: Any, validity: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values if validity is None else _halves.masked(values, ~validity)
    if not isinstance(values, Buffer):
        return values if validity is None or validity else None
    column = Column._of(name, values, validity)
    if library == "polars":
        return sys.modules["polars"].Series(name, column)
    return sys.modules["pyarrow"].array(column) if library == "pyarrow" else column
