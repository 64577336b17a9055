"""Makes one formula of a Python function, for the arrays of other libraries than NumPy.

It calls the function with values that have no shape or type, and that record what is done to them. `builder` turns
each step into nodes as NumPy means it. If another library may mean something else by a step, `replay` builds the graph
again for each kind of call.
"""

import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ... import _native
from ..._compile import Options, parameters
from ..._dispatch import Outs, Settings
from ..._native import FormulaError, Function, Node
from .. import translations
from ..chance import DRAWS, Chance
from ..refusals import refuse_settings
from ..translations import ARITHMETIC, COMPARISONS, UNARY
from .builder import REDUCTIONS, Builder, Term, mapped
from .moves import MOVES, SHAPE_OF
from .steps import Recording, Replay, Slot, Step


class _Recorder:
    """Notes each step of one trace, and builds the graph for NumPy arrays as it goes."""

    def __init__(self) -> None:
        self.builder = Builder(None)
        self.steps: list[Step] = []
        self._slots = 0
        self._latest: dict[Term, Value] = {}
        """For each term that an operator changed in place, the value that the operator gave."""

    def value(self, term: Term) -> "Value":
        self._slots += 1
        return Value(self, Slot(self._slots - 1), term)

    def term(self, value: "Value") -> Term:
        if value._recorder is not self:
            raise FormulaError("a graph value is used outside the function that it was made for")
        if self._latest.get(value._term, value) is not value:
            # This is `a` after `x = a; x += 1`, which has changed if it is an array and has not if it is a number.
            self.builder.need(Replay.ALWAYS)
        return value._term

    def take(self, form: Any, name: str, args: Any, options: dict[str, Any]) -> list["Value"]:
        terms = options and {key: mapped(value, Value, self.term) for key, value in options.items()}
        results = list(map(self.value, self.builder.take(Step(form, name, mapped(args, Value, self.term), terms))))
        slots = options and {key: _stored(value) for key, value in options.items()}
        self.steps.append(Step(form, name, _stored(args), slots))
        if form == "in place":
            self._latest[results[0]._term] = results[0]
        return results


def _stored(value: Any) -> Any:
    """The value as a recording keeps it: with slots for traced values, and copies of arrays, which may change."""
    return mapped(value, (Value, np.ndarray), lambda part: part._slot if isinstance(part, Value) else part.copy())


class Value:
    """Stands for an argument, or for something made from one, while a function is traced."""

    __slots__ = ("_recorder", "_slot", "_term")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, recorder: _Recorder, slot: Slot, term: Term) -> None:
        self._recorder, self._slot, self._term = recorder, slot, term

    def _step(self, form: str, name: str, /, *args: Any, **options: Any) -> Any:
        results = self._recorder.take(form, name, args, options)
        return results[0] if len(results) == 1 else tuple(results)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *operands: Any, **options: Any) -> Any:
        name = _name_of(ufunc)
        if method == "reduce" and name in translations.REDUCING_UFUNCS:
            return self._step("reduce", name, *operands, **{"axis": 0, **options})
        targets = options.pop("out", ())
        if method != "__call__" or options or list(map(type, targets)) not in ([], [Value]):
            raise TypeError(f"`{name}` can be traced only as a plain call, with no options and no array as `out`")
        if not targets:
            return self._step("ufunc", name, *operands)
        self._step("ufunc", name, *operands, out=targets[0])
        return targets[0]

    def __array_function__(self, function: Callable[..., Any], _types: Any, args: Any, kwargs: Any) -> Any:
        name = _name_of(function)
        if "out" in kwargs:
            raise TypeError(f"`numpy.{name}` cannot be traced with `out`")
        args = args or [kwargs.pop(next(iter(inspect.signature(function).parameters)))]
        options = {key: _with_shapes(value) for key, value in kwargs.items()}
        return self._step("function", name, *_with_shapes(args), **options)

    def __getitem__(self, index: Any) -> Any:
        return self._step("method", "getitem", self, *(index if isinstance(index, tuple) else [index]))

    def __setitem__(self, _index: Any, _value: Any) -> NoReturn:
        raise TypeError("a traced function cannot assign to a part of an array: build the result with `numpy.where`")

    def __iter__(self) -> NoReturn:
        raise TypeError(
            "a traced value has no length yet: index it, as in `x[0]`, or write `x.shape[0]` for its length"
        )

    @property
    def shape(self) -> "_Shape":
        return _Shape(self)

    def reshape(self, *shape: Any) -> Any:
        return self._step("method", "reshape", self, _with_shapes(shape[0] if len(shape) == 1 else shape))

    def transpose(self, *axes: Any) -> Any:
        return self._step("method", "transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def __getattr__(self, name: str) -> Any:
        """An array's methods, such as `sum` and `clip`, are NumPy's functions of the same names."""
        if name in ("real", "imag", "size", "T"):
            return self._step("attribute", "transpose" if name == "T" else name, self)
        if not hasattr(np.ndarray, name) or not any(
            name in known for known in (REDUCTIONS, translations.ELEMENTWISE, MOVES)
        ):
            raise AttributeError(f"a traced value has no `{name}`: it stands for arrays of any shape and type")

        def method(*args: Any, **options: Any) -> Any:
            if "out" in options:
                raise TypeError(f"`{name}` cannot be traced with `out`")
            return self._step("method", name, self, *args, **options)

        return method

    def __round__(self, ndigits: int | None = None) -> Any:
        return self._step("builtin", "round", self, ndigits or 0)

    def __divmod__(self, other: Any) -> Any:
        return self._step("builtin", "divmod", self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self._step("builtin", "divmod", other, self)

    def __copy__(self, _memo: Any = None) -> Any:
        return self._step("operator", "pos", self)

    __deepcopy__ = __copy__

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError(
            "a traced value has no number yet: write `numpy.where` for `if`, `&` and `|` for `and` and `or`, "
            "and NumPy's functions for those of `math` and for `min` and `max`. "
            "If it is an index, make the array that it looks up in a parameter"
        )

    __bool__ = __float__ = __complex__ = __index__ = _refuse

    def __array__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError(
            "a traced value cannot go into an array: use it as it is, and return several as a tuple. "
            "If it is an index, make the array that it looks up in a parameter"
        )


class _Shape:
    """The shape of a traced value, whose number of axes is not known."""

    def __init__(self, of: Value) -> None:
        self.of = of

    def __getitem__(self, axis: int) -> Any:
        return self.of._step("attribute", "extent", self.of, operator.index(axis))

    def __iter__(self) -> NoReturn:
        raise TypeError("a traced value stands for arrays with any number of axes: write `x.shape[0]` and so on")


def _with_shapes(value: Any) -> Any:
    return mapped(value, _Shape, lambda shape: (SHAPE_OF, shape.of))


def _add_operators(name: str) -> None:
    setattr(Value, f"__{name}__", lambda self, *other: self._step("operator", name, self, *other))
    if name in ARITHMETIC:
        setattr(Value, f"__r{name}__", lambda self, other: self._step("operator", name, other, self))
        setattr(Value, f"__i{name}__", lambda self, other: self._step("in place", name, self, other))


for _name in ARITHMETIC | COMPARISONS | UNARY:
    _add_operators(_name)


def _name_of(function: Any) -> str:
    """The name of one of NumPy's or SciPy's functions. Another library's may mean something else by the same name."""
    name: str = function.__name__
    # SciPy's `zeta` and `lambertw` are Python functions around ufuncs that it does not list.
    modules = ("numpy", "scipy.special", "scipy.special._ufuncs")
    if not any(getattr(sys.modules.get(module), name, None) is function for module in modules):
        raise TypeError(f"`{name}` cannot be traced: it is not in `numpy` or `scipy.special`")
    return name


def compile_function(source: Callable[..., Any], copy: Callable[..., Any], options: Options) -> Function:
    """The formula of a function. `copy` is what to call in its place."""
    compiled = _trace(source, copy, options)
    # Looked for only now, since the first call may have imported or made a generator.
    chance = Chance(source)
    if chance.is_possible:
        states = chance.states()
        if str(_trace(source, copy, options)) != str(compiled) or chance.states() != states:
            raise TypeError(DRAWS)
    return compiled


def _trace(source: Callable[..., Any], copy: Callable[..., Any], options: Options) -> Function:
    names, defaults, keywords = parameters(source)
    recorder, outputs, several = _Recorder(), (), False

    def body(nodes: list[Node]) -> list[Node]:
        nonlocal outputs, several
        arguments = [recorder.value(Term(node, None, is_argument=True)) for node in nodes]
        values = dict(zip(names, arguments, strict=True))
        named = {name: values.pop(name) for name in keywords}
        result = copy(*values.values(), **named)
        several = isinstance(result, (tuple, list))
        results = result if several else [result]
        outputs = _stored(results)
        return list(map(translations.node, recorder.builder.read(mapped(results, Value, recorder.term))))

    traced = _native.trace(names, body, options)
    recording = Recording(recorder.steps, outputs, recorder.builder.level, recorder.builder.changes_arguments)
    return traced._with_form([()] * len(outputs), several, [], defaults, recorder.builder.dims, recording)


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    """Inlines a compiled function that a traced one calls."""
    refuse_settings(out, settings)
    recorder = next(value for value in values if isinstance(value, Value))._recorder
    outputs = iter(recorder.take("compiled", "call of a compiled function", (function, *values), {}))

    def entries(axes: tuple[int, ...]) -> Any:
        return tuple(entries(axes[1:]) for _ in range(axes[0])) if axes else next(outputs)

    return list(map(entries, function._leading))
