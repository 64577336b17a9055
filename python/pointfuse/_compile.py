"""Makes a `Function` from each kind of source."""

import functools
import inspect
import keyword
import operator
import pickle
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, cast, overload

import numpy as np

from . import _native
from ._lazy import load
from ._native import Function


class Options(TypedDict):
    backend: str
    contract: bool
    max_steps: int | None
    limits: list[tuple[str, int]]


def default_options(backend: str) -> Options:
    return Options(backend=backend, contract=False, max_steps=None, limits=[])


@overload
def compile(
    *, backend: str = ..., contract: bool = ..., max_steps: int | None = ..., limits: Mapping[str, int] = ...
) -> Callable[[Callable[..., Any]], Function]: ...
@overload
def compile(
    source: Any,
    inputs: Iterable[Any] | None = ...,
    *,
    backend: str = ...,
    contract: bool = ...,
    max_steps: int | None = ...,
    limits: Mapping[str, int] = ...,
) -> Function: ...
def compile(
    source: Any = None,
    inputs: Iterable[Any] | None = None,
    *,
    backend: str = "auto",
    contract: bool = False,
    max_steps: int | None = None,
    limits: Mapping[str, int] | None = None,
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compiles a formula's text, SymPy expressions, or a Python function that is written for NumPy.

    It also works as a decorator, with or without options. A Python function is traced at its first call: its code runs
    once, and what it did to the arrays is compiled. Code that cannot be traced raises a `TypeError` that says what to write.

    Args:
        source: Text, a SymPy expression or matrix or a list of those, or a function.
        inputs: The names or SymPy symbols of the inputs, in the order of positional arguments. For SymPy,
            a list among them is one argument that holds several inputs.
        backend: `auto`, `cpu`, `interpreter`, `opencl` or `cuda`; `cuda:1` chooses a device.
        contract: Whether to compute `a*b + c` as a fused multiply-add, which rounds once.
        max_steps: The call fails if any element needs more loop steps than this.
        limits: Changes to the limits on its size: `text_bytes`, `operations`, `nesting`, `inputs` or `instructions`.
    """
    limits = dict(limits or {})
    if source is None:
        return lambda function: compile(
            function, inputs, backend=backend, contract=contract, max_steps=max_steps, limits=limits
        )
    if not isinstance(backend, str):
        raise TypeError(f"`backend` must be a name such as 'cpu', not {backend!r}")
    for name, count in [("max_steps", max_steps or 0), *limits.items()]:
        if not 0 <= operator.index(count) < 2**64:
            raise ValueError(f"`{name}` must be from 0 to 2**64 - 1, not {count}")
    options = Options(backend=backend, contract=bool(contract), max_steps=max_steps, limits=list(limits.items()))
    if isinstance(source, str):
        names = [inputs] if isinstance(inputs, str) else None if inputs is None else list(map(str, inputs))
        return _native.parse(source, options, names or [], names)
    if "sympy" in sys.modules and _is_symbolic(source):
        return cast(Function, load("pointfuse._sympy").compile_expressions(source, inputs, options))
    if not callable(source):
        raise TypeError(f"text, SymPy expressions or a function can be compiled, not {type(source).__name__}")
    if inputs is not None:
        raise TypeError("a function's parameters are its inputs, so `inputs` cannot be given")
    if type(source) is Function:
        return source._with_form(*source._form, options=options)
    source = getattr(source, "__wrapped__", source) if isinstance(source, Function) else source
    return cast(Function, load("pointfuse._tracing").TracedFunction(source, options))


def expr(formula: Any, /, *, backend: str = "auto", seed: int | None = None, **inputs: Any) -> Any:
    """A formula as a Polars expression, for eager, lazy and streaming queries.

    `formula` is text, or anything else that `compile` takes. A keyword gives an input as a number, an expression or
    the name of a column. Any other input is the column with its name. Several outputs come as a struct.
    `backend` and `seed` are as for `evaluate`.

    A reduction, a shift or a scan works on the whole column, or on each group under `over` and `group_by`.
    """
    if isinstance(formula, str):
        function = _native.parse(formula, default_options(backend), list(inputs))
    else:
        function = formula if isinstance(formula, Function) and backend == "auto" else for_backend(formula, backend)
        function = function if type(function) is Function else function._formula()  # type: ignore[attr-defined]
    return load("pointfuse._polars").expr(function, seed, inputs)


def _is_symbolic(source: object) -> bool:
    sympy = sys.modules["sympy"]
    return isinstance(source, (list, tuple, sympy.Basic, sympy.MatrixBase, sympy.NDimArray))


def as_identifier(name: str) -> str:
    """The spelling that Python gives a name in its own code, where the micro sign becomes the Greek letter."""
    return unicodedata.normalize("NFKC", name) if name.isidentifier() else name


def signature_of(source: Callable[..., Any]) -> inspect.Signature:
    if not isinstance(source, np.ufunc):
        return inspect.signature(source)
    return inspect.Signature([inspect.Parameter(x, inspect.Parameter.POSITIONAL_ONLY) for x in "xyzuvw"[: source.nin]])


def parameters(source: Callable[..., Any]) -> tuple[list[str], dict[str, Any], list[str]]:
    """The parameters that are inputs, their defaults, and those of them to pass by name.

    A parameter whose default is not a number is an option of the function, and no input.
    """
    names, defaults, keywords = [], {}, []
    skipped = False
    for name, parameter in signature_of(source).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is not parameter.empty:
            if not isinstance(parameter.default, (int, float, complex, np.number)):
                skipped = True
                continue
            defaults[name] = parameter.default
        names.append(name)
        if skipped or parameter.kind == parameter.KEYWORD_ONLY:
            keywords.append(name)
    return names, defaults, keywords


def attribute(function: Function, name: str) -> Any:
    """A `__signature__` or a `__name__` for a function that has none, which libraries for fitting ask a model for."""
    if name == "__name__":
        return "formula"
    if name != "__signature__":
        raise AttributeError(f"'Function' object has no attribute '{name}'")
    if "__wrapped__" in vars(function):
        return signature_of(vars(function)["__wrapped__"])
    inputs, groups, defaults = iter(function.inputs), iter(function._groups), function._defaults
    names: list[str] = []
    by_position = 0
    for own in inputs:
        # An argument that holds several inputs, or whose name Python cannot spell, is given by position.
        count, own = next(groups, None), as_identifier(own)
        if count is not None or not own.isidentifier() or keyword.iskeyword(own):
            own, by_position = f"argument{len(names) + 1}", len(names) + 1
            for _ in range(1, count or 1):
                next(inputs, None)
        names.append(own)
    # Only the last arguments can have defaults.
    optional = next((at for at in range(len(names)) if all(own in defaults for own in names[at:])), len(names))
    kinds = [inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.POSITIONAL_ONLY]
    return inspect.Signature(
        [
            inspect.Parameter(own, kinds[at < by_position], **({"default": defaults[own]} if at >= optional else {}))
            for at, own in enumerate(names)
        ]
    )


def for_backend(source: Any, backend: str) -> Function:
    """What `evaluate` runs for a source that is not text."""
    if source is None:
        raise TypeError("the formula is None")
    options: dict[str, Any] = dict(source._options) if isinstance(source, Function) else {}
    options["backend"] = backend
    compiled: Function = compile(source, **options)
    return compiled


def restore(stored: str, options: Options, form: tuple[Any, ...]) -> Function:
    """Unpickles a function. A worker that is sent one with every task compiles it once."""
    return _restore(stored, pickle.dumps((options, form)))


@functools.lru_cache(maxsize=64)
def _restore(stored: str, settings: bytes) -> Function:
    options, form = pickle.loads(settings)
    return _native.load(stored, options)._with_form(*form)
