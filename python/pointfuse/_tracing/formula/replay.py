"""Calls of a traced function whose first graph, made for NumPy arrays, may not fit the arguments.

The Python function is not called again, since what it captured may have changed. Its recorded steps are.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ... import _dispatch, _native
from ..._dispatch import Outs, Settings
from ..._lazy import load
from ..._memo import per_function
from ..._native import Column, Function, Node
from .. import translations
from .builder import Builder, Term
from .kinds import Kind, Samples, library_of, name_of
from .steps import Recording, Replay

# A sample with so many dimensions has 3.6 million elements.
_MOST_DIMS = 9


class _Case(NamedTuple):
    """All that decides a graph."""

    samples: Samples
    kinds: tuple[Kind, ...]
    overlaps: tuple[tuple[int, int], ...]
    """The positions of each two arguments that share memory."""


class _Variant(NamedTuple):
    function: Function
    results: list[Kind | None]


def run(function: Function, recording: Recording, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if any(isinstance(value, np.matrix) for value in values):
        raise TypeError("a traced function cannot take a `numpy.matrix`, whose `*` is a matrix product: pass its `.A`")
    libraries = set(map(library_of, values))
    labelling = next((library for library in ("xarray", "pandas") if library in libraries), None)
    if labelling is None and "polars" not in libraries and recording.level == Replay.LABELS:
        return _dispatch.run(function, values, out, settings)
    values = list(map(_dispatch.array_like, function.inputs, values))
    dims, own_dims = load(f"pointfuse._{labelling}").layout(function, values) if labelling else ((), None)
    if len(dims) > _MOST_DIMS:
        raise ValueError(f"a traced function takes at most {_MOST_DIMS} labelled dimensions: pass the arrays' `.data`")
    samples = Samples(dims)
    variant = _variant(function, recording, values, samples, samples.of_arguments(values, own_dims))
    # Each of its reductions says for itself whether it skips NaN.
    results = _dispatch.run(variant.function, values, out, settings._replace(skips_nan=False))
    if out is not None or labelling is None:
        return results
    return [_relabel(result, kind, samples, values) for result, kind in zip(results, variant.results, strict=True)]


def fitted_to_polars(function: Function, recording: Recording, values: list[Any]) -> Function:
    """The graph for arguments among which each `Column` stands for a Series of Polars."""
    kinds = zip(Samples().of_arguments(values, None), values, strict=True)
    as_polars = tuple(kind._replace(library="polars") if isinstance(x, Column) else kind for kind, x in kinds)
    return _variant(function, recording, values, Samples(), as_polars).function


def _variant(
    function: Function, recording: Recording, values: list[Any], samples: Samples, kinds: tuple[Kind, ...]
) -> _Variant:
    pairs = combinations(range(len(values)), 2) if recording.level >= Replay.OVERLAPS else ()
    overlaps = tuple((a, b) for a, b in pairs if _share_memory(values[a], values[b]))
    return _build(function, _Case(samples, kinds, overlaps))


def _share_memory(a: Any, b: Any) -> bool:
    a, b = (value.data if library_of(value) == "xarray" else value for value in (a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.shares_memory(a, b)
    if library_of(a) == library_of(b) == "torch":
        return a.untyped_storage() is b.untyped_storage()
    return a is b


@per_function
def _build(function: Function, case: _Case) -> _Variant:
    builder, recording = Builder(case.samples), function._recording
    assert recording is not None
    results: list[Kind | None] = []

    def body(nodes: list[Node]) -> list[Node]:
        arguments = list(map(Term, nodes, case.kinds))
        for a, b in case.overlaps:
            arguments[a].sharers += (arguments[b],)
            arguments[b].sharers += (arguments[a],)
        outputs = builder.replay(recording, arguments)
        results.extend(output.kind if isinstance(output, Term) else None for output in outputs)
        return list(map(translations.node, builder.read(outputs)))

    traced = _native.trace(function.inputs, body, function._options)
    return _Variant(traced._with_form(function._leading, function._several, dims=builder.dims), results)


def _relabel(result: Any, kind: Kind | None, samples: Samples, values: list[Any]) -> Any:
    """Gives a result the name and the order of dimensions that the plain function's has."""
    library = library_of(result)
    if kind is None or library not in ("pandas", "xarray"):
        return result
    name = None if kind.name is None else name_of(values[kind.name])
    if kind.is_labelled and name is not name_of(result) and (library == "xarray" or result.ndim == 1):
        result.name = name
    dims = tuple(samples.dims_of(kind))
    return result.transpose(..., *dims) if library == "xarray" and result.dims != dims else result
