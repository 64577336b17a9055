"""Least-squares fits."""

import functools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from . import _native, _tables
from ._compile import default_options, for_backend
from ._fit_arrays import Frame, frame_of
from ._lazy import load
from ._native import Function

_OUTCOMES = np.array(_native.outcomes())


@dataclass(frozen=True, eq=False)
class Fit:
    """The results of `fit`: a number for one fit, and otherwise an array with an element for each.

    Where a fit has not converged, its `params`, `errors`, `covariance` and `rss` are NaN.
    """

    params: dict[str, Any]
    """The value of each parameter, in the order of `start`."""
    errors: dict[str, Any]
    """The standard error of each."""
    covariance: Any = field(repr=False)
    """Their covariances, along two last axes."""
    rss: Any
    """The sum of the squared residuals, each of which was first divided by its `sigma`."""
    converged: Any
    """Whether the fit has found a minimum. If not, `outcome` says why."""
    iterations: Any
    """How many times the model and its derivatives were evaluated."""
    observations: Any
    """How many observations were not skipped."""
    _outcome: Any = field(repr=False)

    @property
    def outcome(self) -> Any:
        """In words, how each fit ended: `converged`, `too few observations`, `not finite`, `singular`, `stalled` or
        `unfinished`."""
        numbers = self._outcome.tolist() if hasattr(self._outcome, "__dlpack__") else self._outcome
        words = _OUTCOMES[np.asarray(numbers, int)]
        return words if words.ndim else str(words)


class Given(NamedTuple):
    """A problem as the compiled part takes it."""

    observed: Any
    variables: list[tuple[str, Any]]
    starts: list[tuple[str, Any]]
    bounds: list[tuple[str, Any, Any]]
    sigma: Any
    validity: Any
    absolute_sigma: bool
    axes: list[int]
    max_iterations: int | None


def fit(
    model: Any,
    y: Any,
    variables: Any = None,
    start: Mapping[Any, Any] | None = None,
    bounds: Mapping[Any, tuple[Any, Any]] | None = None,
    sigma: Any = None,
    axis: Hashable | Sequence[Hashable] = -1,
    *,
    absolute_sigma: bool = False,
    max_iterations: int | None = None,
    backend: str = "auto",
) -> Fit:
    """Fits a model to the observations `y` by least squares, with exact derivatives.

    Observations that are missing or NaN are skipped. A fit that fails says so in `converged`, and spoils no other.

    Args:
        model: Anything that `compile` takes.
        y: The observations: an array of NumPy, pandas, xarray, Polars, Arrow, CuPy or PyTorch.
        variables: A mapping or a table with the model's other inputs. They broadcast to `y`, except that one with a
            single axis lies along `axis`.
        start: The parameters by name, each with its first value: a number, or an array with one for each fit.
        bounds: A pair for any of the parameters, in which None is no bound.
        sigma: The standard deviation of each observation, which its residual is divided by.
        axis: The axis or the dimension that holds the observations, or a tuple of them. Every other position of `y`
            is a fit of its own.
        absolute_sigma: Whether the errors follow from `sigma` alone, instead of being scaled by the residuals.
        max_iterations: How many times a fit may evaluate the model; by default 5000.
        backend: As for `compile`.
    """
    if not isinstance(start, Mapping) or not isinstance(bounds, Mapping | None):
        raise TypeError("`start` and `bounds` map the names of parameters to values, as in `start={'a': 1}`")
    if isinstance(variables, np.ndarray | Sequence) and not getattr(getattr(variables, "dtype", 0), "names", 0):
        raise TypeError("`variables` maps names to arrays, as in `{'x': x}`")
    if max_iterations is not None and not 0 <= operator.index(max_iterations) < 2**32:
        raise ValueError(f"`max_iterations` must be from 0 to 2**32 - 1, not {max_iterations}")
    frame = frame_of(y, axis)
    starts = {str(key): frame.array(str(key), value, is_for_fits=True) for key, value in start.items()}
    if isinstance(variables, dict):
        variables = {str(key): value for key, value in variables.items()}
        if twice := starts.keys() & variables.keys():
            raise ValueError(f"`{min(twice)}` is both a parameter and a variable")
    named = (*starts, *(variables if isinstance(variables, dict) else ()))
    function = _compiled(model, named, backend)
    values = _variables(function, starts, variables, frame)
    if type(function) is not Function:
        function, values = load("pointfuse._tracing.models").as_formula(function, list(starts), values)

    observed, validity = frame.observed()
    given = Given(
        observed,
        list(values.items()),
        list(starts.items()),
        [_bounds(str(key), pair, frame) for key, pair in (bounds or {}).items()],
        None if sigma is None else frame.array("sigma", sigma),
        validity,
        bool(absolute_sigma),
        frame.axes,
        max_iterations,
    )
    return _results(_native.fit(function, given), list(starts), frame)


def _compiled(model: Any, named: tuple[str, ...], backend: str) -> Function:
    """A function keeps the code of its fits, so one that is made here is kept too."""
    if isinstance(model, Function) and backend in ("auto", model.backend):
        return model
    return (_compile if isinstance(model, Hashable) else _compile.__wrapped__)(model, named, backend)


@functools.lru_cache(maxsize=32)
def _compile(model: Any, named: tuple[str, ...], backend: str) -> Function:
    if not isinstance(model, str):
        return for_backend(model, backend)
    return _native.parse(model, default_options(backend), named)


def _variables(function: Function, starts: dict[str, Any], table: Any, frame: Frame) -> dict[str, Any]:
    """The value of each input that is not a parameter, as far as there is one."""
    wanted = [name for name in function.inputs if name not in starts]
    sources = [{} if table is None else _tables.opened(table, wanted), frame.coordinates, function._defaults]
    values = {}
    for name in wanted:
        for source in sources:
            try:
                value = source[name]
            except KeyError:
                continue
            values[name] = frame.array(name, value)
            break
    return values


def _bounds(name: str, pair: Any, frame: Frame) -> tuple[str, Any, Any]:
    try:
        lower, upper = pair
    except (TypeError, ValueError):
        raise TypeError(f"the bounds of `{name}` must be a pair, such as `(0, None)`") from None
    ends = [-np.inf if lower is None else lower, np.inf if upper is None else upper]
    lower, upper = (frame.array(name, end, is_for_fits=True) for end in ends)
    return name, lower, upper


def _results(table: Any, names: list[str], frame: Frame) -> Fit:
    """The table has a row for each parameter, for each error and for each covariance, and then four more."""
    count, shape = len(names), tuple(table.shape[1:])
    covariance = table[2 * count : -4].reshape(count, count, *shape)
    # This moves the first two axes to the end, in a way that every library has.
    for at in range(len(shape)):
        covariance = covariance.swapaxes(at + 1, at + 2).swapaxes(at, at + 1)
    is_one = isinstance(table, np.ndarray) and not shape
    rows = table.tolist() if is_one else table
    rss, observations, iterations, outcome = rows[-4:]
    whole: Callable[[Any], Any] = int if is_one else lambda row: row.long() if hasattr(row, "long") else row.astype(int)
    return Fit(
        params={name: frame.labelled(rows[at], name) for at, name in enumerate(names)},
        errors={name: frame.labelled(rows[count + at], name) for at, name in enumerate(names)},
        covariance=frame.labelled_matrices(covariance, names),
        rss=frame.labelled(rss, "rss"),
        converged=frame.labelled(outcome == 0, "converged"),
        iterations=frame.labelled(whole(iterations), "iterations"),
        observations=frame.labelled(whole(observations), "observations"),
        _outcome=outcome,
    )
