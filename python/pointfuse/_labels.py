"""Arrays whose axes have names, which broadcast and reduce by name. pandas and xarray are built on it."""

import string
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _axes, _dispatch
from ._axes import Argument, Dims
from ._dispatch import Outs, Settings
from ._native import Function

Wrap = Callable[[Any, Dims, Hashable], Any]
"""Makes a library's object of a result, its dimensions and its name."""


@dataclass
class Labelled:
    data: Any
    dims: Dims
    is_ordered: bool = False
    """Whether it is xarray's, whose order of dimensions a result follows."""
    is_table: bool = False
    """Whether it goes to the function as it is, apart from the call's dimensions. `pointfuse._axes` has the terms."""

    @property
    def argument(self) -> Argument:
        if self.is_table:
            return Argument((), rank=_dispatch.ndim(self.data), has_labels=bool(self.dims))
        return Argument(self.dims, self.is_ordered)

    def along(self, dims: Dims) -> Any:
        """A view with these axes, of length 1 where the array lacks one."""
        if self.is_table or self.dims in ((), dims):
            return self.data
        ordered = self.data.transpose([self.dims.index(dim) for dim in dims if dim in self.dims])
        return ordered[tuple(slice(None) if dim in self.dims else None for dim in dims)]


def run(
    function: Function,
    values: list[Any],
    out: Outs,
    settings: Settings,
    dims: Dims,
    wrap: Wrap,
    names: list[Hashable],
    match: Callable[[int, int], bool],
) -> list[Any]:
    """Runs over values of which some are `Labelled`.

    `names` has each result's name. `match` tells whether the arguments at two positions have the same labels.
    """
    if settings.shape:
        raise TypeError("`shape` cannot be given with labelled arrays, whose labels decide the shape")
    labelled, settings = label_all(function, values, dims), settings.skipping_nan()
    if function._is_element_wise:
        plan = _axes.Plan(function, dims, [dims] * len(function._leading))
    else:
        plan = _axes.plan(function, dims, tuple(value.argument for value in labelled))
    for a, b in plan.pairs:
        if not match(a, b):
            raise ValueError(
                f"`{function.inputs[a]}` and `{function.inputs[b]}` have different labels: align them first"
            )
    arguments = [value.along(plan.order) for value in labelled]
    if out is not None:
        targets = [_target(array, own, plan.order) for array, own in zip(out, plan.results, strict=True)]
        _dispatch.run(plan.function, arguments, targets, settings)
        return out

    def entries(data: Any, leading: int, own: Dims | None, name: Hashable) -> Any:
        """A matrix becomes nested tuples, since its axes have no labels."""
        if leading:
            return tuple(entries(row, leading - 1, own, name) for row in data)
        return data if own is None else wrap(_only(data, plan.order, own), own, name)

    results = _dispatch.run(plan.function, arguments, None, settings)
    return list(map(entries, results, map(len, function._leading), plan.results, names))


def _only(data: Any, order: Dims, own: Dims) -> Any:
    """A result that has an axis for each of `order`, or none at all, with just the axes of its own dimensions."""
    if own in (order, ()):
        return data
    kept = [dim for dim in order if dim in own]
    return data[tuple(slice(None) if dim in own else 0 for dim in order)].transpose(list(map(kept.index, own)))


def _target(array: Any, own: Dims | None, order: Dims) -> Any:
    """An array of `out` with the axes that the engine's result has."""
    if own is None:
        return array.data if isinstance(array, Labelled) else array
    if isinstance(array, Labelled) and set(array.dims) != set(own):
        raise ValueError(f"`out` must have the dimensions {own}")
    if not isinstance(array, Labelled) and own != order and getattr(array, "ndim", None) != len(own):
        raise ValueError(f"`out` must be an array with an axis for each of the dimensions {own}")
    return (array if isinstance(array, Labelled) else Labelled(array, own)).along(order)


def result_names(function: Function, given: Mapping[str, Hashable]) -> list[Hashable]:
    """The name of each result, given those of the labelled arguments by input.

    A result has the name of its variable. One without a variable has the name that the arguments share, if they do.
    """
    shared = next(iter(given.values())) if len(set(given.values())) == 1 else None

    def name(output: str) -> Hashable:
        if output in function.inputs:
            return given.get(output)
        return shared if output.rstrip(string.digits) == "result" else output

    return list(map(name, function.outputs))


def label_all(function: Function, values: list[Any], dims: Dims) -> list[Labelled]:
    """The arguments, of which those without labels get the last of `dims`, as in NumPy, unless there are moves."""
    orders = [value.dims for value in values if isinstance(value, Labelled) and value.is_ordered]
    if function._has_moves:
        return [
            value if isinstance(value, Labelled) else _positional(name, value)
            for name, value in zip(function.inputs, values, strict=True)
        ]
    return [_label(name, value, dims, orders) for name, value in zip(function.inputs, values, strict=True)]


def tables(function: Function, values: list[Any]) -> set[int]:
    """The positions of the arguments that the function only looks up in, slices or measures."""
    return _axes.tables(function, list(map(_dispatch.ndim, values))) if function._has_moves else set()


def _positional(name: str, value: Any) -> Labelled:
    if hasattr(value, "dims") or hasattr(value, "axes"):
        raise TypeError(f"`{name}` is a {type(value).__name__}, whose labels cannot be matched to the other inputs'")
    return Labelled(_dispatch.shaped(name, value), (), is_table=True)


def layout(function: Function, values: list[Any], dims: Dims) -> list[Dims | None]:
    """The dimensions of each argument, or None for one that goes by position."""
    return [None if value.is_table else value.dims for value in label_all(function, values, dims)]


def _label(name: str, value: Any, dims: Dims, orders: list[Dims]) -> Labelled:
    if isinstance(value, Labelled):
        return value
    data = _positional(name, value).data
    ndim = getattr(data, "ndim", 0)
    if ndim > len(dims):
        raise ValueError(f"`{name}` has {ndim} axes, and there are labels for only {len(dims)}")
    own, most = dims[len(dims) - ndim :], max(map(len, orders), default=0)
    if ndim and data.size > 1 and any(order[-ndim:] != own for order in orders if len(order) == most):
        raise ValueError(
            f"`{name}` has no labels, and the order of the other inputs would decide which dimensions it lies along: "
            "make it a DataArray"
        )
    return Labelled(data, own)
