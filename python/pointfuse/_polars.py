"""Calls whose arguments are Polars expressions, which give an expression too."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from . import _arrow, _dispatch, _labels, _native, _outline, _replay
from ._compile import as_identifier
from ._dispatch import Outs, Settings
from ._native import Buffer, Column, Function

# Polars streams about 100,000 rows at a time, on all of its threads at once. Ours would only get in their way.
_LARGEST_MORSEL = 1 << 18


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
    batch = _Batch(function, given, settings.seed)
    expression = pl.map_batches(columns, batch, is_elementwise=streams, returns_scalar=is_scalar)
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
class _Batch:
    """Runs a function on some rows of its columns."""

    function: Function
    given: dict[int, Any]
    """The arguments that are not columns, by position."""
    seed: int | None

    def __call__(self, batch: Sequence[Any], return_dtype: Any) -> Any:
        """Polars first asks for the type, with rows that it has made up and None for `return_dtype`. Those do not run."""
        columns = iter(batch)
        values = [self.given[at] if at in self.given else next(columns) for at in range(len(self.function.inputs))]
        results = self._samples(values) if return_dtype is None else self._results(values, len(batch[0]))
        if not self.function._several:
            return results[0]
        # A number beside columns is repeated.
        rows = next((len(result) for result in results if len(result) != 1), 1)
        fields = [result if len(result) == rows else result.new_from_index(0, rows) for result in results]
        return pl.DataFrame(dict(zip(self.function.outputs, fields, strict=True))).to_struct()

    def _results(self, values: list[Any], rows: int) -> list[Any]:
        function, arguments = self._fitted(values)
        is_alone = rows <= _LARGEST_MORSEL and threading.get_ident() != threading.main_thread().ident
        return [_series(*result) for result in _arrow.compute(function, arguments, Settings(self.seed), is_alone)]

    def _fitted(self, values: list[Any]) -> tuple[Function, list[Any]]:
        """The graph for these values, and the values as the compiled part takes them."""
        names = self.function.inputs
        arguments = [_arrow.read(name, x) if isinstance(x, pl.Series) else x for name, x in zip(names, values)]
        return _replay.fitted(self.function, values), arguments

    def _samples(self, values: list[Any]) -> list[Any]:
        """A Series of each result's type."""
        try:
            dtypes = _arrow.output_types(*self._fitted(values))
        except (TypeError, ValueError):
            # Polars would hide this error behind one of its own. The real rows will meet it again.
            dtypes = [np.dtype(float)] * len(self.function.outputs)
        return [pl.Series(np.zeros(1, dtype).real) for dtype in dtypes]


def _series(values: Any, validity: Any) -> Any:
    """A result as a Series, of one row if it is a number."""
    if isinstance(values, Buffer):
        return pl.Series(Column._of("", values, validity))
    if isinstance(values, np.ndarray) or values.dtype.kind == "c":
        raise TypeError("a Polars expression gives columns, which cannot hold complex numbers or have more axes")
    series = pl.Series(values.reshape(1))
    return series if validity is None or validity else series.clear(1)
