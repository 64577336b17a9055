"""Calls whose arguments are Polars expressions, which give an expression too.

The expression calls the compiled part as a plugin, and that calls a `Batch`.
"""

import functools
import pickle
import secrets
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from polars.plugins import register_plugin_function

from . import _arrow, _dispatch, _halves, _labels, _native, _outline, _replay
from ._compile import as_identifier, compile
from ._dispatch import Outs, Settings
from ._native import Buffer, Column, Function

# Polars streams about 100,000 rows at a time, on all of its threads at once. Ours would only get in their way.
_LARGEST_MORSEL = 1 << 18
# A pickled batch is larger only if it has been given arrays, which a cache should not keep alive.
_LARGEST_CACHED = 1 << 20

_COPY = compile("x", backend="cpu")


def expr(function: Function, seed: int | None, inputs: dict[str, Any]) -> Any:
    """The expression in which each input is given by a keyword, has a default, or else is the column of its name."""
    unused, defaults = dict(inputs), function._form[3] or {}

    def value_of(name: str) -> Any:
        keyword = name if name in unused else as_identifier(name)
        value = unused.pop(keyword) if keyword in unused else defaults.get(name, name)
        return pl.col(value) if isinstance(value, str) else value

    values = list(map(value_of, function.inputs))
    for name in unused:
        raise TypeError(f"`{name}` is not an input: the formula has {', '.join(function.inputs) or 'none'}")
    if not any(isinstance(value, pl.Expr) for value in values):
        function, values = _with_rows(function), [*values, pl.int_range(pl.len()).alias("result")]
    return call(function, values, None, Settings(seed))


def _with_rows(function: Function) -> Function:
    """The function with one more input, which it does not read. A column there gives it the shape of the frame."""
    inputs = [*function.inputs, "_".join(["rows", *function.inputs])]
    return _native.parse(str(function), function._options, inputs, inputs)._with_form(*function._form[:2])


def call(function: Function, values: list[Any], out: Outs, settings: Settings) -> Any:
    if out is not None or settings.shape:
        raise TypeError("`out` and `shape` cannot be given with Polars expressions")
    if any(function._form[0]):
        raise TypeError("a matrix cannot be a Polars expression: compile a list of its entries, which gives a struct")
    columns = [value for value in values if isinstance(value, pl.Expr)]
    given = {at: _constant(function.inputs[at], x) for at, x in enumerate(values) if not isinstance(x, pl.Expr)}
    # A draw depends on the number of its row, and so does the element of an array that a row meets.
    streams = function._is_element_wise and not function._is_random and all(map(np.isscalar, given.values()))
    ranks = [1 if isinstance(x, (pl.Expr, pl.Series)) else np.ndim(x) for x in values]
    is_scalar = not function._is_element_wise and not any(_outline.of(function).output_ranks(ranks))
    serial = secrets.randbits(64) if function._is_random and settings.seed is None else 0
    expression = register_plugin_function(
        plugin_path=_native.__file__,
        function_name="pointfuse",
        args=columns,
        kwargs={"batch": Batch(function, given, settings.seed, serial)},
        is_elementwise=streams,
        changes_length=function._has_moves and not is_scalar,
        returns_scalar=is_scalar,
        use_abs_path=True,
    )
    [name, *others] = _labels.result_names(function, {})
    return expression if name is None or others else expression.alias(str(name))


def _constant(name: str, value: Any) -> Any:
    """An argument that is not an expression, as a number, a plain array or a Series."""
    if isinstance(value, pl.Series):
        return value
    if _dispatch.layer_of(value):
        raise TypeError(f"`{name}` is a {type(value).__name__}: beside expressions, pass a plain array or a Series")
    return _dispatch.plain(name, value)


@dataclass
class Batch:
    """Runs a function on some rows of its columns. Polars holds it pickled, and the compiled part calls it.

    Its two methods give a column for each output, and whether those make a struct.
    """

    function: Function
    given: dict[int, Any]
    """The arguments that are not columns, by position."""
    seed: int | None
    serial: int
    """Tells apart expressions whose draws must differ. Polars computes equal ones only once."""

    @functools.cached_property
    def names(self) -> list[str]:
        """The inputs that are columns."""
        return [name for at, name in enumerate(self.function.inputs) if at not in self.given]

    def cast(self, name: str) -> str:
        return _arrow.cast_in(pl.Series(), name)

    def empty_results(self, columns: list[Column]) -> tuple[list[Column], bool]:
        dtypes = _arrow.output_types(*self._fitted(columns))
        if any(dtype.kind == "c" for dtype in dtypes):
            raise TypeError("a Polars expression cannot give complex numbers: give `real` and `imag` of them")
        if any(map(_halves.is_bfloat16, dtypes)):
            raise TypeError("a Polars expression cannot give bfloat16: write `f32(...)`, which keeps the values")
        empty = [Column._of(name, Buffer(dtype, 0), None) for name, dtype in zip(self.function.outputs, dtypes)]
        return empty, self.function._several

    def results(self, columns: list[Column]) -> tuple[list[Column], bool]:
        function, arguments = self._fitted(columns)
        is_alone = max(map(len, columns)) <= _LARGEST_MORSEL and threading.get_ident() != threading.main_thread().ident
        results = _arrow.compute(function, arguments, Settings(self.seed), is_alone)
        if any(isinstance(values, np.ndarray) for values, _ in results):
            raise TypeError("a Polars expression gives columns, and this formula's result has more axes")
        lengths = {len(values) for values, _ in results if isinstance(values, Buffer)} or {1}
        if len(lengths) > 1:
            raise ValueError(f"the fields of a struct must have one length, not {sorted(lengths)}")
        named = zip(self.function.outputs, results, strict=True)
        return [Column._of(name, *_as_buffers(*result, *lengths)) for name, result in named], self.function._several

    def _fitted(self, columns: list[Column]) -> tuple[Function, list[Any]]:
        """The graph for these columns, and all of its arguments."""
        arguments: list[Any] = list(columns)
        for at, value in self.given.items():
            arguments.insert(
                at, _arrow.read(self.function.inputs[at], value) if isinstance(value, pl.Series) else value
            )
        return _replay.fitted_to_polars(self.function, arguments), arguments


def _as_buffers(values: Any, validity: Any, rows: int) -> tuple[Buffer, Buffer | None]:
    """A result as so many rows, if it is a single number."""

    def repeated(number: Any) -> Any:
        return _COPY._run_to_buffers([number], None, (rows,), True)[0]

    if isinstance(values, Buffer):
        return values, validity
    return repeated(values), None if validity is None else repeated(validity)


def load_batch(keywords: bytes) -> Batch:
    return (_load if len(keywords) > _LARGEST_CACHED else _load_once)(keywords)


def _load(keywords: bytes) -> Batch:
    batch: Batch = pickle.loads(keywords)["batch"]
    return batch


_load_once = functools.lru_cache(maxsize=64)(_load)
