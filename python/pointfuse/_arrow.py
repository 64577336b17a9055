"""Columns that have Arrow's PyCapsule interface: those of Polars, pyarrow, DuckDB and others."""

import secrets
import sys
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import _dispatch, _labels, _missing, _native
from ._compile import compile
from ._dispatch import Outs, Settings, Shape
from ._native import Buffer, Column, Function

Chunk = tuple[Buffer, Buffer | None]
"""Some of a column's values, and their validity bitmap if any is null."""
Layout = tuple[np.dtype[Any], Shape]
"""The type and the shape of a result."""

_COPY = compile("x", backend="cpu")
_BOOL = np.dtype(bool)


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(map(is_arrow, out or [])):
        raise TypeError("`out` cannot be Arrow data, which is never changed: assign the result instead")
    arguments = read_all(function, values)
    others = [argument for argument in arguments if not isinstance(argument, Column)]
    if out is None and not any(map(_dispatch.layer_of, others)) and not any(function._form[0]):
        layouts = describe(function, arguments, settings)
        if fit_columns(layouts):
            library = _library_of(*filter(is_arrow, values))
            given = {name: x.name or None for name, x in zip(function.inputs, arguments) if isinstance(x, Column)}
            results = zip(_labels.result_names(function, given), compute(function, arguments, layouts, settings))
            return [_result(library, str(name or ""), *result) for name, result in results]
    # Arrow has no place for these results, so the call goes on as one with masked arrays.
    arrays = [to_numpy("", argument) if isinstance(argument, Column) else argument for argument in arguments]
    return _dispatch.run(function, arrays, out, settings)


def is_arrow(value: Any) -> bool:
    return _dispatch.layer_of(value) == __name__


def _library_of(*sources: Any) -> str | None:
    """The name of the library whose objects the results of these arguments are, if it is known to us."""
    modules = {base.__module__.partition(".")[0] for source in sources for base in type(source).__mro__}
    return next((library for library in ("polars", "pyarrow") if library in modules), None)


def _cast(source: Any, name: str) -> str:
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
    return source if isinstance(source, Column) else _native.read_column(source, name, partial(_cast, source))


def read_all(function: Function, values: list[Any]) -> list[Any]:
    """A call's arguments, with a `Column` for each that is Arrow data."""
    return [(read if is_arrow(x) else _dispatch.array_like)(name, x) for name, x in zip(function.inputs, values)]


def read_table(source: Any, wanted: list[str]) -> dict[str, Any] | None:
    """The `wanted` columns of a stream or a batch of rows, and None for each of the others, unless it is no table."""
    table = _native.read_table(source, wanted, partial(_cast, source))
    if table is None:
        return None
    columns, names = table
    wrap = sys.modules["pyarrow"].chunked_array if _library_of(source) == "pyarrow" else lambda column: column
    return dict.fromkeys(names) | {column.name: wrap(column) for column in columns}


def to_numpy(name: str, source: Any) -> Any:
    """A copy of a column, which is a masked array if it has nulls."""
    column = read(name, source)
    data = np.empty(len(column), column.dtype)
    flagged = _missing.flagged(_COPY, _flags([column]), "mask", False)
    mask = [np.empty(len(column), bool)] if flagged.has_flags[0] else []
    _run_in_pieces(flagged.function, [column], [data, *mask], Settings())
    return np.ma.MaskedArray(data, mask[0]) if mask else data


def with_nan(column: Column, dtype: Any) -> Any:
    """A copy of a column as a plain array, which holds floats if it has nulls."""
    array = to_numpy("", column)
    if _dispatch.is_masked(array) and array.mask.any():
        array = array.astype(np.promote_types(array.dtype, np.float32)).filled(np.nan)
    return np.asarray(array, dtype)


def describe(function: Function, arguments: list[Any], settings: Settings) -> list[Layout]:
    return function._describe(list(map(_stand_in, arguments)), settings.shape)


def fit_columns(layouts: list[Layout]) -> bool:
    return all(len(shape) <= 1 and dtype.kind != "c" for dtype, shape in layouts)


def _stand_in(argument: Any) -> Any:
    """Something with the type and the shape of an argument that the compiled part can read."""
    if not isinstance(argument, Column):
        return argument
    [(first, _), *rest] = argument._chunks
    return np.broadcast_to(np.zeros((), argument.dtype), len(argument)) if rest else first


def _flags(arguments: list[Any]) -> tuple[_missing.Flags, ...]:
    def has_nulls(argument: Any) -> bool:
        return isinstance(argument, Column) and any(validity is not None for _, validity in argument._chunks)

    return tuple("validity" if has_nulls(argument) else None for argument in arguments)


def compute(
    function: Function, arguments: list[Any], layouts: list[Layout], settings: Settings
) -> list[tuple[Any, Any]]:
    """The values and the validity of each result: buffers for a column, and arrays without axes for a number."""
    if not function._is_element_wise:
        arguments = list(map(_in_one_chunk, arguments))
    flagged = _missing.flagged(function, _flags(arguments), "validity", settings.skips_nan)
    flags = [(_BOOL, shape) for (_, shape), has_flags in zip(layouts, flagged.has_flags, strict=True) if has_flags]
    targets = [Buffer(dtype, *shape) if shape else np.empty((), dtype) for dtype, shape in layouts + flags]
    _run_in_pieces(flagged.function, arguments, targets, settings)
    return flagged.paired(targets)


def _in_one_chunk(argument: Any) -> Any:
    """A column with its chunks joined, for a function that needs the whole of it in one run."""
    if not isinstance(argument, Column) or len(argument._chunks) == 1:
        return argument
    [joined] = compute(_COPY, [argument], [(argument.dtype, (len(argument),))], Settings())
    return Column._of(argument.name, *joined)


def _run_in_pieces(function: Function, arguments: list[Any], targets: list[Any], settings: Settings) -> None:
    """Runs a function that takes validity, on each stretch of rows in which no column begins a new chunk."""
    chunks = {at: argument._chunks for at, argument in enumerate(arguments) if isinstance(argument, Column)}
    with_nulls = [at for at, flags in enumerate(_flags(arguments)) if flags]
    if all(len(own) == 1 for own in chunks.values()):
        values = [chunks[at][0][0] if at in chunks else argument for at, argument in enumerate(arguments)]
        function._run(values + [chunks[at][0][1] for at in with_nulls], targets, settings.seed, settings.shape, None)
        return
    bounds = sorted({0}.union(*(accumulate(len(values) for values, _ in own) for own in chunks.values() if own[1:])))
    seed = secrets.randbits(64) if function._is_random and settings.seed is None else settings.seed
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
    if not isinstance(values, Buffer):
        return values[()] if validity is None or validity else None
    column = Column._of(name, values, validity)
    if library == "polars":
        return sys.modules["polars"].Series(name, column)
    return sys.modules["pyarrow"].array(column) if library == "pyarrow" else column
