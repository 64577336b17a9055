"""Calls whose arguments are Polars expressions, which give an expression too.

The expression calls the compiled part as a plugin, and that calls a `Batch`.
"""

import functools
import pickle
import secrets
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars.plugins import register_plugin_function

from . import _arrow, _dispatch, _halves, _labels, _native, _outline
from ._compile import as_identifier
from ._dispatch import Outs, Settings
from ._lazy import load
from ._native import Buffer, Column, Function

# A pickled batch is larger only if it has been given arrays, which a cache should not keep alive.
_LARGEST_CACHED = 1 << 20


def expr(function: Function, seed: int | None, inputs: dict[str, Any]) -> Any:
    """The expression in which each input is given by a keyword, has a default, or else is the column of its name."""
    unused, defaults = dict(inputs), function._defaults

    def value_of(name: str) -> Any:
        keyword = name if name in unused else as_identifier(name)
        value = unused.pop(keyword) if keyword in unused else defaults.get(name, name)
        return pl.col(value) if isinstance(value, str) else value

    values = list(map(value_of, function.inputs))
    if unused:
        raise TypeError(
            f"`{next(iter(unused))}` is not an input: the formula has {', '.join(function.inputs) or 'none'}"
        )
    if not any(isinstance(value, pl.Expr) for value in values):
        function, values = _with_rows(function), [*values, pl.int_range(pl.len()).alias("result")]
    return call(function, values, None, Settings(seed))


def _with_rows(function: Function) -> Function:
    """The function with one more input, which it does not read. A column there gives it the shape of the frame."""
    inputs = [*function.inputs, "_".join(["rows", *function.inputs])]
    return _native.parse(str(function), function._options, inputs, inputs)._with_form(
        function._leading, function._several
    )


def call(function: Function, values: list[Any], out: Outs, settings: Settings) -> Any:
    if out is not None or settings.shape:
        raise TypeError("`out` and `shape` cannot be given with Polars expressions")
    if function._has_matrix:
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


class Shortcut(NamedTuple):
    """All that the compiled part needs to run a batch by itself."""

    function: Function
    """The form that takes and gives validity."""
    numbers: list[complex | None]
    """For each input its value, or None if it is the next column."""
    takes_validity: list[bool]
    """For each input."""
    gives_validity: list[bool]
    """For each result."""
    names: tuple[str, ...]
    """Those of the results."""
    is_struct: bool
    seed: int | None


@dataclass
class Batch:
    """Runs a function on some rows of its columns. Polars holds it pickled, and the compiled part calls it.

    `empty_results` and `results` give a column for each output, and whether those make a struct.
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
        # Polars runs small batches on all of its threads at once. Ours would only get in their way.
        is_alone = max(map(len, columns)) <= _native.LARGEST_MORSEL and not _is_main_thread()
        results = _arrow.compute(function, arguments, Settings(self.seed), is_alone)
        if any(isinstance(values, np.ndarray) for values, _ in results):
            raise TypeError("a Polars expression gives columns, and this formula's result has more axes")
        lengths = {len(values) for values, _ in results if isinstance(values, Buffer)} or {1}
        if len(lengths) > 1:
            raise ValueError(f"the fields of a struct must have one length, not {sorted(lengths)}")
        named = zip(self.function.outputs, results, strict=True)
        return [Column._of(name, *_as_buffers(*result, *lengths)) for name, result in named], self.function._several

    def shortcut(self, columns: list[Column]) -> Shortcut | None:
        """How this thread can run small batches without Python, if their columns have these types and nulls."""
        # On the main thread, a call may share its work among ours, and must listen for Ctrl-C.
        if _is_main_thread() or not all(type(value) in (bool, int, float, complex) for value in self.given.values()):
            return None
        function, arguments = self._fitted(columns)
        flagged, takes_validity = _arrow.with_validity(function, arguments, Settings())
        return Shortcut(
            function=flagged.function,
            numbers=[self.given.get(at) for at in range(len(arguments))],
            takes_validity=takes_validity,
            gives_validity=flagged.has_flags,
            names=self.function.outputs,
            is_struct=self.function._several,
            seed=self.seed,
        )

    def _fitted(self, columns: list[Column]) -> tuple[Function, list[Any]]:
        """The graph for these columns, and all of its arguments."""
        arguments: list[Any] = list(columns)
        for at, value in self.given.items():
            arguments.insert(
                at, _arrow.read(self.function.inputs[at], value) if isinstance(value, pl.Series) else value
            )
        if (recording := self.function._recording) is None:
            return self.function, arguments
        return load("pointfuse._tracing.formula.replay").fitted_to_polars(
            self.function, recording, arguments
        ), arguments


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _as_buffers(values: Any, validity: Any, rows: int) -> tuple[Buffer, Buffer | None]:
    """A result as so many rows, if it is a single number."""

    def repeated(number: Any) -> Any:
        return _arrow.COPY._run_to_buffers([number], None, (rows,), True)[0]

    if isinstance(values, Buffer):
        return values, validity
    return repeated(values), None if validity is None else repeated(validity)


def load_batch(keywords: bytes) -> Batch:
    return (_load if len(keywords) > _LARGEST_CACHED else _load_once)(keywords)


def _load(keywords: bytes) -> Batch:
    batch: Batch = pickle.loads(keywords)["batch"]
    return batch


_load_once = functools.lru_cache(maxsize=64)(_load)
