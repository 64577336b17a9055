"""Compiles a Python function by running it on values that record what is done to them.

A call on NumPy's arrays and numbers is traced with their real shapes and types:

1. `outside` runs a copy of the function, and makes a guard for each thing that it reads.
2. `values` stand for its arrays, and `methods`, `elementwise`, `indexing`, `reductions` and `functions` give them NumPy's
   meaning. They record nodes and writes in a `graph`.
3. `schedule` cuts that into runs of compiled functions, and `results` says how to make what is returned.

The guards and the runs make a *variant*, which the compiled part tries on later calls. Other libraries' arrays need one
formula that fits any shape, which the tracer in `formula` makes. The two share `translations`, `chance` and `outside`.
"""

import functools
import inspect
import pickle
import sys
import traceback
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, Self

import numpy as np

from .. import _dispatch, _tables
from .._compile import Options, parameters, signature_of
from .._halves import kind_of
from .._native import Function, Plan, Traced, Variant
from .chance import DRAWS, Chance
from .formula import compile_function
from .graph import Trace
from .outside import Outside, library_of
from .refusals import OUTSIDE, THREAD, is_ours, line_among, without_our_frames
from .results import Results
from .values import TracedArray, TracedValue, has_traced, node_of

_MOST_VARIANTS = 64
# A function that has been traced so many times gets a warning.
_MANY_TRACES = 200
# A longer list of numbers is made an array before the function sees it.
_LONGEST_LIST = 64
_SETTINGS = ("out", "seed", "shape")


class _NeedsFormula(Exception):
    """The call is one that only the function's formula can serve."""


class TracedFunction(Traced):
    """A `Function` that is made from a Python function."""

    __wrapped__: Callable[..., Any]

    def __new__(cls, source: Callable[..., Any], options: Options) -> Self:
        names, defaults, _ = parameters(source)
        return super().__new__(cls, names, defaults, options)

    def __init__(self, source: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, source, updated=())
        self._history: dict[str, Any] = {}
        self._traces = 0
        self._known_formula: tuple[Variant, Function] | None = None
        self._signature = signature_of(source)
        self._parameters = self._signature.parameters

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _call_anew(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        """A call that no variant fits."""
        kwargs = kwargs or {}
        settings = [name for name in _SETTINGS if name in kwargs and name not in self._parameters]
        if any(kwargs[name] is None for name in settings):
            return self(*args, **{key: x for key, x in kwargs.items() if x is not None or key not in settings})
        if THREAD.trace and has_traced(args, kwargs):
            return THREAD.trace.outside.read(("given", self), self, "function")(*args, **kwargs)
        values = [*args, *kwargs.values(), *(kwargs["out"] if type(kwargs.get("out")) is tuple else ())]
        if settings not in ([], ["out"]) or any(map(_is_foreign, values)):
            return self._formula()(*args, **kwargs)
        converted = list(map(_as_array, [*self._parameters, *[""] * len(args)], args))
        named = {name: _as_array(name, value) for name, value in kwargs.items()}
        if any(a is not b for a, b in zip([*converted, *named.values()], values)):
            return self(*converted, **named)
        self._signature.bind(*args, **{key: x for key, x in kwargs.items() if key not in settings})
        try:
            return self._trace_and_run(args, kwargs, has_out=bool(settings))
        except _NeedsFormula:
            return self._formula()(*args, **kwargs)

    def _trace_and_run(self, args: tuple[Any, ...], kwargs: dict[str, Any], has_out: bool) -> Any:
        call = _Call(self, args, kwargs, has_out)
        # The call may have imported or made a generator.
        if not call.error and (chance := Chance((self.__wrapped__, args, kwargs))).is_possible:
            states = chance.states()
            if not call.agrees_with(_Call(self, args, kwargs, has_out)) or chance.states() != states:
                raise TypeError(DRAWS + line_among((), call.trace.code))
        self._traces += 1
        if self._traces == _MANY_TRACES:
            message = f"`{getattr(self, '__name__', self)}` has been traced {_MANY_TRACES} times, which is slow: "
            warnings.warn(message + "something that it looks at keeps changing, such as a size", RuntimeWarning, 3)
        if call.outside.is_reusable and not call.error:
            self._variants[:] = [call.variant, *self._variants[: _MOST_VARIANTS - 1]]
        result = call.variant.run(call.outside.found)
        for change in call.outside.changes:
            change()
        if call.error:
            raise call.error
        return result

    def _formula(self) -> Function:
        """The function as one formula, for the values that it captures now."""
        if self._known_formula is None or not self._known_formula[0].is_current():
            outside = Outside((), {}, {})
            copy = outside.read(("given", self.__wrapped__), self.__wrapped__, "function")
            try:
                formula = compile_function(self.__wrapped__, copy, self._options)
            except (AttributeError, TypeError) as error:
                frames = list(traceback.walk_tb(error.__traceback__))[::-1]
                problem = "this line cannot be traced" if "Value" in str(error) else error
                advice = "A function can do more with NumPy's arrays than with another library's"
                raise TypeError(f"{problem}. {advice}{line_among(frames, _code_of(self.__wrapped__))}") from None
            for change in outside.changes:
                change()
            idle = Plan([], [], [], [], ("constant", None))
            self._known_formula = Variant((0, 0), outside.finished_guards(), [], [], idle), formula
        return self._known_formula[1]

    def _evaluate(self, values: tuple[Any, ...], out: Any, seed: Any, shape: Any) -> Any:
        """The call for `evaluate`, which has found a value for each input."""
        settings = {name: value for name, value in zip(_SETTINGS, (out, seed, shape)) if value is not None}
        names = [name for name in self.inputs if name in self._parameters]
        by_position = sum(self._parameters[name].kind is inspect.Parameter.POSITIONAL_ONLY for name in names)
        return self(*values[:by_position], **dict(zip(names[by_position:], values[by_position:])), **settings)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._formula().outputs

    def low_level(self, caller: str = "quad") -> Any:
        """The function as a `scipy.LowLevelCallable`, with the values that it captures now."""
        return self._formula().low_level(caller)

    def __str__(self) -> str:
        try:
            return str(self._formula())
        except TypeError:
            return repr(self)

    def __repr__(self) -> str:
        return f"<pointfuse.Function {getattr(self, '__name__', '')}({', '.join(self.inputs)}) on {self.backend}>"

    def __reduce__(self) -> Any:
        """It is pickled by name if it has one, as functions are. Otherwise its formula is, which needs no source."""
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(module), name, None) is self
        if is_named and module != "__main__":
            return name
        try:
            if not (formula := self._formula())._recording.changes_arguments:  # type: ignore[union-attr]
                return pickle.loads, (pickle.dumps(formula),)
        except TypeError:
            pass
        return name if is_named else (TracedFunction, (self.__wrapped__, self._options))


class _Call:
    """One call, traced. If the function raised an error of its own, the variant does what it had done before that."""

    def __init__(self, function: TracedFunction, args: tuple[Any, ...], kwargs: dict[str, Any], has_out: bool) -> None:
        source = function.__wrapped__
        self.outside = outside = Outside(args, kwargs, function._history)
        self.trace = outside.trace = trace = Trace(function._options, outside.found, _code_of(source))
        self.error: BaseException | None = None
        trace.outside, outer, THREAD.trace = outside, THREAD.trace, trace
        try:
            names = [*function._parameters, *["an argument"] * len(args)]
            traced = [outside.read(("position", 0, at), x, names[at], True) for at, x in enumerate(args)]
            named = {name: outside.read(("item", 1, name), x, name, True) for name, x in kwargs.items()}
            out = named.pop("out") if has_out else None
            copy = outside.read(("given", source), source, "function")
            try:
                value = copy(*traced, **named)
            except Exception as error:  # noqa: BLE001 (it is raised again)
                value, self.error = None, self._as_plain(error)
            if trace.refusal:
                raise trace.refusal
            outside.note_changes()
            self.node = value.node if type(value) is TracedArray else None
            results = Results(trace, outside, _written_to(out, value) if has_out and not self.error else value)
            single = results.for_any_size()
            guards, counts = outside.finished_guards(has_any_size=single is not None), (len(args), len(kwargs))
            self.variant = Variant(counts, guards, outside.spacings(), trace.decisions, single or results.plan())
        except TypeError as error:
            if error is not trace.refusal:
                raise
            raise error.with_traceback(None) from None
        finally:
            THREAD.trace = outer

    def _as_plain(self, error: Exception) -> BaseException:
        """An error that the plain function would have raised too. Any other becomes a refusal."""
        frames = list(traceback.walk_tb(error.__traceback__))[::-1]
        is_usual = isinstance(error, (ValueError, IndexError, ArithmeticError, TypeError)) or not is_ours(frames[0][0])
        if isinstance(error, AttributeError):
            is_usual |= isinstance(error.obj, TracedValue) or library_of(type(error.obj)) != "standard"
        if self.trace.refusal is None and ("Traced" in str(error) or "StandIn" in str(error) or not is_usual):
            self.trace.refusal = TypeError(
                f"this line cannot be compiled: {OUTSIDE}{line_among(frames, self.trace.code)}"
            )
        return without_our_frames(error)

    def agrees_with(self, other: "_Call") -> bool:
        ours, theirs = (
            [x if isinstance(x, str) else x.tobytes() for x in call.trace.constants] for call in (self, other)
        )
        return ours == theirs and len(self.trace.events) == len(other.trace.events)


def _written_to(out: Any, value: Any) -> Any:
    """Writes the results to the arrays that a call gives as `out`."""
    pairs = list(zip(out, value)) if isinstance(value, tuple) and isinstance(out, (tuple, list)) else [(out, value)]
    if isinstance(value, (tuple, list)) and len(pairs) != len(value) or len(pairs) > 1 and len(out) != len(value):
        raise _NeedsFormula
    nodes = [node_of(own) for _, own in pairs]
    for at, ((target, _), node) in enumerate(zip(pairs, nodes)):
        if type(target) is not TracedArray or any(target.place.may_overlap(own.place) for own, _ in pairs[:at]):
            raise _NeedsFormula
        if not np.can_cast(node.dtype, target.dtype) and not kind_of(node.dtype) == kind_of(target.dtype) in "fc":
            raise _NeedsFormula
        target.assign(node)
    return tuple(out) if isinstance(value, tuple) else out


def _is_foreign(value: Any) -> bool:
    """Whether it is another library's array or table."""
    kind: type = type(value)
    return _dispatch.layer_of(value) is not None or _tables.may_be_table(kind) or isinstance(value, np.matrix)


def _as_array(name: str, value: Any) -> Any:
    """An argument as a plain array, if it is something else that NumPy takes for one. A copy is read-only."""
    if type(value) is np.ndarray or isinstance(value, (np.generic, type, str, bytes)):
        return value
    if isinstance(value, (list, tuple)):
        is_array = len(value) > _LONGEST_LIST and isinstance(value[0], (int, float, complex, np.number, list, tuple))
    else:
        is_array = isinstance(value, memoryview) or any(hasattr(type(value), key) for key in _WAYS_TO_BE_AN_ARRAY)
    if not is_array:
        return value
    array = _dispatch.plain(name, value)
    if array.base is None:
        # It may also be the object's own array, whose flag must stay as it is.
        array = array.view()
        array.flags.writeable = False
    return array


_WAYS_TO_BE_AN_ARRAY = ("__array__", "__array_interface__", "__dlpack__", "buffer_info")


def _code_of(source: Any) -> Any:
    source = getattr(source, "func", source)
    return getattr(source, "__code__", None) or getattr(type(source).__call__, "__code__", None)
