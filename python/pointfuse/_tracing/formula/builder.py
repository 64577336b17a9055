"""Makes the graph of a traced function's steps, for arguments of given kinds."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import _dims, _missing, _native, _outline
from ..._native import Function, Node
from .. import translations
from ..translations import ARITHMETIC, COMBINING, COMPARISONS, RENAMED_REDUCTIONS, UNARY, apply
from . import moves
from .kinds import Kind, Samples
from .steps import Recording, Replay, Slot, Step

_OPERATORS = ARITHMETIC | COMPARISONS | UNARY

REDUCTIONS = {name: name for name in ["sum", "prod", "mean", "any", "all", "var", "std", "amin", "amax"]}
REDUCTIONS |= RENAMED_REDUCTIONS
"""The reductions that can be traced, each with its name in the language."""

# The operations that always give booleans, and those that give them for booleans.
_TESTS = {*COMPARISONS.values(), "isnan", "isinf", "isfinite", "signbit", "any", "all"}
_TESTS |= {"logical_and", "logical_or", "logical_xor", "logical_not"}
_KEEPING_BOOLEANS = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "multiply", "maximum", "minimum", "copy"}

# The libraries whose reductions pass over NaN, where those are not just pandas and xarray.
_SKIPPING_NAN = {name: ["pandas"] for name in ["any", "all"]}
_SKIPPING_NAN |= {name: ["pandas", "xarray", "polars"] for name in ["amin", "amax"]}


@dataclass(eq=False, slots=True)
class Term:
    """An object that the plain function would have made. An operator in place changes its node."""

    node: Node
    kind: Kind | None
    is_boolean: bool = False
    sharers: tuple["Term", ...] = ()
    """The other terms that may have the same memory."""
    is_argument: bool = False
    is_stale: bool = False
    """Whether a sharer has been changed, which the node does not show."""

    def share_with(self, other: "Term") -> None:
        for term in [other, *other.sharers]:
            term.sharers += (self,)
            self.sharers += (term,)


def mapped(value: Any, kind: type | tuple[type, ...], change: Callable[[Any], Any]) -> Any:
    """The value with each object of this class changed, also within tuples and lists, which become tuples."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, slice):
        return slice(*mapped((value.start, value.stop, value.step), kind, change))
    if not isinstance(value, (tuple, list)):
        return value
    return tuple([change(item) if isinstance(item, kind) else mapped(item, kind, change) for item in value])


def _terms_in(value: Any) -> list[Term]:
    found: list[Term] = []
    mapped(value, Term, found.append)
    return found


class _Reducing(NamedTuple):
    """How to reduce: along which axis, and by whose conventions."""

    axis: int | tuple[int, ...] | None
    keepdims: bool
    skips_nan: bool
    ddof: float

    def of(self, name: str, x: Node, where: Node | None, initial: Any) -> Node:
        """The reduction of the elements of `x` that `where` chooses, and of `initial` unless that is None."""
        if initial is not None and name in COMBINING:
            # In the place of those that are left out, `initial` changes no extreme.
            is_extreme = name in ("amin", "amax") and where is not None
            rest = (
                self.of(name, apply("where", where, x, initial), None, None)
                if is_extreme
                else self.of(name, x, where, None)
            )
            return apply(COMBINING[name], rest, initial)
        options: dict[str, Any] = {"axis": self.axis, "keepdims": self.keepdims}
        if where is not None:
            options["where"] = where
        if name in ("var", "std"):
            return Node.call_with(
                "nan" + name if self.skips_nan else name, x, **options, ddof=translations.node(self.ddof)
            )
        return Node.call_with(name, apply("skip_nan", x) if self.skips_nan else x, **options)


class Builder:
    """Adds steps to the graph that is being built.

    Without `samples`, it takes every value for a NumPy array, and `level` says which calls need another graph.
    """

    def __init__(self, samples: Samples | None) -> None:
        self._samples = samples
        self._outcomes: dict[Any, Any] = {}
        self._changed_arguments: list[Term] = []
        self.level = Replay.LABELS
        self.dims: list[str] = []
        """The names of the dimensions that reductions run along."""

    @property
    def changes_arguments(self) -> bool:
        return bool(self._changed_arguments)

    def need(self, level: Replay) -> None:
        self.level = max(self.level, level)

    def replay(self, recording: Recording, arguments: list[Term]) -> list[Any]:
        """The outputs of a recording, as terms and constants."""
        slots = list(arguments)

        def filled(value: Any) -> Any:
            return mapped(value, Slot, lambda slot: slots[slot.number])

        for step in recording.steps:
            options = {key: filled(value) for key, value in step.options.items()}
            slots += self.take(Step(step.form, step.name, filled(step.args), options))
        return list(filled(recording.outputs))

    def read(self, value: Any) -> Any:
        """The value with each term's node in its place."""
        return mapped(value, Term, self._node)

    def _node(self, term: Term) -> Node:
        if term.is_stale and self._samples is not None:
            raise TypeError(
                "the traced function changes an array in place, and then reads another that shares its memory: "
                "write `x = x + y` for `x += y`, or change a copy"
            )
        if term.is_stale:
            self.need(Replay.ALWAYS)
        if term.is_argument and self._changed_arguments not in ([], [term]):
            self.need(Replay.OVERLAPS)
        return term.node

    def take(self, step: Step) -> list[Term]:
        """The results of a step whose slots have been replaced by terms."""
        if step.form == "compiled":
            return self._inline(step)
        name = _OPERATORS[step.name] if step.form in ("operator", "in place") else step.name
        if step.form == "reduce" or step.form in ("function", "method") and name in REDUCTIONS:
            return [self._reduce(step, *step.args, **step.options)]
        if step.form in ("function", "method", "attribute") and name in moves.MOVES:
            return [self._move(step)]
        first, target = step.args[0], step.options.get("out")
        kind = self._outcome(step)[0]
        of_booleans = _are_booleans(step.args)
        adds_booleans = of_booleans and name == "add" and not (kind and kind.library in ("python", "polars"))
        nodes = self._compute(step, "logical_or" if adds_booleans else name, kind)
        if isinstance(nodes, tuple):
            return [Term(node, kind) for node in nodes]
        if adds_booleans:
            # NumPy's sum of two booleans is their `|`, and Python's and Polars' is a count.
            self.need(Replay.ALWAYS)
        is_boolean = adds_booleans or name in _TESTS or of_booleans and name in _KEEPING_BOOLEANS
        if step.form == "in place" and (first.kind is None or first.kind.is_mutable):
            target = first
        if target is not None:
            covers = any(operand is target for operand in step.args)
            node = nodes if covers else translations.broadcast(nodes, target.node)
            return [self._change(target, Term(node, kind, is_boolean and target.is_boolean))]
        result = Term(nodes, kind, is_boolean)
        if _is_view(step):
            result.share_with(first)
        return [result]

    def _move(self, step: Step) -> Term:
        def kinds(value: Any) -> Any:
            return mapped(
                value, Term, lambda term: term.kind._replace(dtype=np.dtype(bool)) if term.is_boolean else term.kind
            )

        first, kind = step.args[0], None
        if self._samples is not None:
            kind = moves.kind_of(step.name, kinds(step.args), {key: kinds(x) for key, x in step.options.items()})
        options = {key: self.read(value) for key, value in step.options.items()}
        node = moves.MOVES[step.name](*self.read(step.args), **options)
        moved = tuple(_terms_in(first))
        chooses_elements = step.name not in ("extent", "size", "searchsorted", "interp")
        keeps_booleans = chooses_elements and bool(moved) and _are_booleans(moved)
        result = Term(node, kind, step.name == "isin" or keeps_booleans)
        # An index that is an array gives a copy.
        copies = step.name == "getitem" and any(term.kind and term.kind.shape for term in _terms_in(step.args[1:]))
        if step.name in moves.VIEWS and isinstance(first, Term) and (kind is None or kind.is_mutable) and not copies:
            result.share_with(first)
        return result

    def _compute(self, step: Step, name: str, kind: Kind | None) -> Any:
        """The node, or the nodes, of an element-wise step."""
        args = self.read(step.args)
        options = step.options and {key: self.read(value) for key, value in step.options.items() if key != "out"}
        if step.form == "builtin" and name == "round" and 0 < args[1] <= translations.MOST_EXACT_DIGITS:
            self.need(Replay.ALWAYS)
            if kind and kind.library == "python" and kind.dtype == float:
                return translations.round_as_python(*args)
        if name == "clip" and _library(step.args[0]) == "pandas":
            bounds = _terms_in((step.args[1:], *step.options.values()))
            sorts = all(term.kind and not term.kind.shape for term in bounds)
            options = {"a_" + key.removeprefix("a_"): bound for key, bound in options.items()}
            return translations.clip_as_pandas(*args, **options, sorts=sorts)
        if step.form == "function" and name not in translations.ELEMENTWISE:
            raise TypeError(f"`numpy.{name}` cannot be traced: formulas lack it")
        return translations.operation(name, *args, **options)

    def _change(self, target: Term, new: Term) -> Term:
        target.node, target.kind, target.is_boolean = new.node, new.kind, new.is_boolean
        for term in [target, *target.sharers]:
            term.is_stale = term is not target
            if term.is_argument and term not in self._changed_arguments:
                self._changed_arguments.append(term)
        return target

    def _reduce(
        self,
        step: Step,
        a: Term,
        axis: Any = None,
        *,
        dim: Any = None,
        keepdims: bool = False,
        ddof: float | None = None,
        skipna: bool | None = None,
        dtype: None = None,
        where: Any = True,
        initial: Any = None,
    ) -> Term:
        name = (translations.REDUCING_UFUNCS if step.form == "reduce" else REDUCTIONS)[step.name]
        axis = mapped(axis if dim is None else dim, np.integer, int)
        if dtype is not None or not isinstance(a, Term):
            raise TypeError(f"`{name}` can be traced of a traced value, and without `dtype`")
        # Where the library would refuse the call, it keeps NumPy's meaning.
        [kind] = self._outcome(step, lambda shape: np.ones(shape).sum(axis, keepdims=keepdims).shape)
        if a.kind and not a.kind.shape and axis in (0, -1):
            # NumPy lets a single number be reduced along these.
            axis = None
        elif self._samples and a.kind and kind and self._samples.dims_of(a.kind):
            own, kept = self._samples.dims_of(a.kind), self._samples.dims_of(kind)
            if own == kept:
                raise TypeError(f"`{name}` cannot be traced along an axis that `keepdims` left on a labelled array")
            # One axis goes by its name. Several go by position, which the call checks to be beyond doubt.
            gone = [at for at, dim in enumerate(own) if dim not in kept]
            axis = None if not kept else str(own[gone[0]]) if len(gone) == 1 else tuple(gone)
        if isinstance(axis, tuple) and any(isinstance(name, str) for name in axis):
            # Only a call with labels can tell which axes these are, and this graph serves no other.
            _dims.axis_of(next(name for name in axis if isinstance(name, str)), self.dims)
            self.need(Replay.ALWAYS)
            axis = None
        if isinstance(axis, str):
            axis = _dims.axis_of(axis, self.dims)
            self.need(Replay.ALWAYS)
        if ddof is None and name in ("var", "std") and step.form == "method":
            self.need(Replay.TENSORS)
            ddof = int(_library(a) in ("pandas", "polars", "torch"))
        if skipna is None:
            skipna = step.form != "reduce" and _library(a) in _SKIPPING_NAN.get(name, ["pandas", "xarray"])
        reducing = _Reducing(axis, bool(keepdims), bool(skipna), (ddof or 0) if name in ("var", "std") else 0)
        counted = None if where is True else translations.node(self.read(where))
        return Term(reducing.of(name, self._node(a), counted, self.read(initial)), kind, name in _TESTS)

    def _inline(self, step: Step) -> list[Term]:
        """The outputs of a compiled function, one for each entry of a matrix."""
        function: Function = step.args[0]
        recording, arguments = function._recording, step.args[1:]
        nodes = list(map(translations.node, self.read(arguments)))
        if recording is not None and self._samples is not None:
            # A compiled function changes none of its arguments, so its steps get terms of their own.
            terms = [Term(node, self._kind(argument)) for node, argument in zip(nodes, arguments, strict=True)]
            for at, argument in enumerate(arguments):
                for earlier, term in zip(arguments[:at], terms, strict=False):
                    if isinstance(argument, Term) and (earlier is argument or earlier in argument.sharers):
                        terms[at].share_with(term)
            return [Term(translations.node(self.read(out)), self._kind(out)) for out in self.replay(recording, terms)]
        if recording is not None:
            self.need(Replay.ALWAYS if recording.level >= Replay.OVERLAPS else recording.level)
        if function._dims:
            self.need(Replay.ALWAYS)
        axes = {_native.FIRST_NAMED_AXIS + at: _dims.axis_of(name, self.dims) for at, name in enumerate(function._dims)}
        is_labelled = any(_library(argument) in ("pandas", "xarray") for argument in arguments)
        inlined = _missing.skipping_nan(function) if is_labelled else function
        if axes:
            inlined = _outline.rewritten(inlined, _outline.with_axes(inlined, lambda axis: axes.get(axis, axis)))
        outputs = inlined._apply(nodes)
        if function._has_moves and self._samples is not None:
            if is_labelled:
                raise TypeError(
                    "a formula with views or look-ups cannot be traced on labelled arrays: call it directly"
                )
            # Its slices may not fit the samples, so it is not tried on them.
            ranks = _outline.of(function).output_ranks([len(self._kind(argument).shape) for argument in arguments])
            return [
                Term(node, Kind("numpy" if rank else "scalar", (1,) * rank, np.dtype(float)))
                for node, rank in zip(outputs, ranks)
            ]
        kinds = self._outcome(step)
        return [Term(node, kinds[at % len(kinds)]) for at, node in enumerate(outputs)]

    def _kind(self, value: Any) -> Any:
        assert self._samples is not None
        return value.kind if isinstance(value, Term) else self._samples.kind_of(value)

    def _outcome(self, step: Step, shape_rule: Callable[..., Any] = np.broadcast_shapes) -> Sequence[Kind | None]:
        """The kinds of a step's results, if kinds are known. If the library refuses it, `shape_rule` decides."""
        if self._samples is None:
            return (None,)
        if step.form not in ("operator", "in place", "ufunc") or step.options:
            return _try(step, self._samples, shape_rule)
        key = (step.form, step.name, *map(self._kind, step.args))
        if key not in self._outcomes:
            self._outcomes[key] = _try(step, self._samples, shape_rule)
        outcome: list[Kind] = self._outcomes[key]
        return outcome


def _are_booleans(operands: tuple[Any, ...]) -> bool:
    return all(x.is_boolean if isinstance(x, Term) else isinstance(x, (bool, np.bool_)) for x in operands)


def _library(value: Any) -> str | None:
    return value.kind.library if isinstance(value, Term) and value.kind else None


def _is_view(step: Step) -> bool:
    """Whether its result may have the memory of its operand. A real array's `conj()` is that very array."""
    if step.name not in ("real", "imag") and not (step.form == "method" and step.name in ("conj", "conjugate")):
        return False
    kind = step.args[0].kind
    return kind is None or kind.is_mutable and (step.name in ("real", "imag") or kind.dtype.kind != "c")


def _try(step: Step, samples: Samples, shape_rule: Callable[..., Any]) -> list[Kind]:
    """The kinds of what a step gives for samples of its operands."""
    operands = [term.kind for term in _terms_in((step.args, *step.options.values())) if term.kind]

    def sampled(value: Any) -> Any:
        return mapped(value, Term, lambda term: samples.make(term.kind))

    # `ddof` changes no kind, and NumPy would warn that the samples are too short for it.
    options = {key: sampled(value) for key, value in step.options.items() if key != "ddof"}
    try:
        with np.errstate(all="ignore"):
            kinds = list(map(samples.kind_of, _plainly(step, sampled(step.args), options)))
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as refusal:
        try:
            shape = shape_rule(*(kind.shape for kind in operands))
        except (TypeError, ValueError):
            raise TypeError(_mismatch(step, operands, samples, refusal)) from None
        is_array = shape or any(kind.is_mutable and not kind.shape for kind in operands)
        alike = [kind for kind in operands if kind.is_labelled and kind.shape == shape]
        kinds = [Kind(alike[0].library if alike else "numpy" if is_array else "scalar", shape, np.dtype(float))]
    # NumPy's arrays are the samples for these libraries, whose results are their own.
    for library in ("dask", "torch"):
        if any(kind.library == library for kind in operands):
            return [kind if kind.is_labelled else kind._replace(library=library) for kind in kinds]
    # So are those of Polars, except that its reductions give numbers, and NumPy's functions convert it.
    if step.form != "function" and any(kind.library == "polars" for kind in operands):
        return [kind._replace(library="polars") if kind.library == "numpy" else kind for kind in kinds]
    return kinds


def _mismatch(step: Step, operands: list[Kind], samples: Samples, refusal: Exception) -> str:
    if len(operands) == 1 or not samples.dims:
        return f"the traced function's `{step.name}` does not fit these arguments: {refusal}"
    dims = " and ".join(str(tuple(samples.dims_of(kind))) for kind in operands if kind.shape)
    return (
        f"the traced function's `{step.name}` would line up the dimensions {dims} by position, not by name: "
        "write it as a formula, which goes by name"
    )


def _as_scipy(*args: Any, **options: Any) -> Any:
    """Gives the kind that a ufunc of SciPy's would, which a stored function must do without SciPy."""
    return np.exp(functools.reduce(np.true_divide, args), **options)


def _plainly(step: Step, args: tuple[Any, ...], options: dict[str, Any]) -> Iterator[Any]:
    """The results that the plain function would get from this step."""
    match step.form:
        case "operator" | "in place":
            result = getattr(operator, f"__{'i' * (step.form == 'in place')}{step.name}__")(*args)
        case "builtin":
            result = round(*args) if step.name == "round" else divmod(args[0], args[1])
        case "ufunc" | "function":
            function = getattr(np, step.name, _as_scipy)
            if step.form == "ufunc" and not isinstance(function, np.ufunc):
                # `i0` is a ufunc in SciPy, and a plain function in NumPy.
                function = _as_scipy
            result = function(*args, **options)
        case "reduce":
            result = getattr(np, step.name).reduce(*args, **options)
        case "method":
            result = getattr(args[0], step.name)(*args[1:], **options)
        case "attribute":
            result = getattr(args[0], step.name)
        case "compiled":
            function, results = args[0], args[0](**dict(zip(args[0].inputs, args[1:], strict=True)))
            for leading, array in zip(function._leading, results if function._several else [results], strict=True):
                yield from [functools.reduce(operator.getitem, [0] * len(leading), array)] * int(np.prod(leading))
            return
    yield result[0] if isinstance(result, tuple) else result
