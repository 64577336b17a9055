"""Kinds of arguments, and what each library makes of them.

Libraries disagree on what the same code means: `x.sum()` of a DataFrame leaves the columns, and `numpy.where` drops a
Series' labels. Rather than list such rules, this module tries each step on a small sample and looks at the result.
"""

import functools
import sys
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import _dispatch
from ..._dispatch import dtype_of
from ..._lazy import is_subclass

Library = Literal["python", "scalar", "numpy", "torch", "dask", "polars", "pandas", "xarray"]
"""Whose value it is. A `scalar` is one of NumPy's, and `numpy` covers any array that behaves like NumPy's."""

_LIBRARIES: dict[str | None, Library] = {
    "pointfuse._pandas": "pandas",
    "pointfuse._xarray": "xarray",
    "pointfuse._dask": "dask",
}


class Kind(NamedTuple):
    library: Library
    shape: tuple[int, ...]
    """The shape of its sample. In a call with labels, each dimension has a length of its own. Otherwise all are 1."""
    dtype: np.dtype[Any]
    name: int | None = None
    """The position of the first argument whose name it has."""

    @property
    def is_mutable(self) -> bool:
        """Whether `+=` changes it in place, rather than making a new value."""
        return self.library not in ("python", "scalar", "dask", "polars")

    @property
    def is_labelled(self) -> bool:
        return self.library in ("pandas", "xarray")


def library_of(value: Any) -> Library:
    kind: type = type(value)
    return _library_of_class(kind)


@functools.lru_cache(maxsize=256)
def _library_of_class(kind: type) -> Library:
    layer = _dispatch.layer_of_class(kind)
    if issubclass(kind, np.generic):
        return "scalar"
    if issubclass(kind, (int, float, complex)):
        return "python"
    if is_subclass(kind, "torch", "Tensor"):
        return "torch"
    if is_subclass(kind, "polars", "Series"):
        return "polars"
    return _LIBRARIES.get(layer, "numpy")


def name_of(value: Any) -> Hashable:
    """The name of a Series or a DataArray."""
    library = library_of(value)
    return getattr(value, "name", None) if library == "xarray" or library == "pandas" and value.ndim == 1 else None


class Samples(NamedTuple):
    """Makes the samples of one call, and reads kinds off them."""

    dims: tuple[Hashable, ...] = ()
    """The call's dimensions, if it has labels. In a sample, the first has the length 2, the next 3, and so on."""

    def dims_of(self, kind: Kind) -> list[Hashable]:
        """Its dimensions, without those that `keepdims` left."""
        return [self.dims[length - 2] for length in kind.shape if length > 1]

    def of_arguments(self, values: list[Any], own_dims: list[tuple[Hashable, ...] | None] | None) -> tuple[Kind, ...]:
        """The kinds of a call's arguments, given each one's dimensions if there are labels."""
        kinds, firsts = [], dict[Hashable, int]()
        for at, value in enumerate(values):
            own = own_dims[at] if own_dims else None
            shape = [1] * _dispatch.ndim(value) if own is None else [self.dims.index(dim) + 2 for dim in own]
            name = name_of(value)
            first = None if name is None else firsts.setdefault(name, at)
            kinds.append(Kind(library_of(value), tuple(shape), dtype_of(value), first))
        return tuple(kinds)

    def kind_of(self, sample: Any) -> Kind:
        """The kind of a literal, or of what a step made of samples."""
        shape = np.shape(sample)
        if max(shape, default=0) > len(self.dims) + 1 or len(set(shape) - {1}) < len(shape) - shape.count(1):
            raise ValueError("its operands' labels are joined, not matched")
        name = name_of(sample)
        return Kind(library_of(sample), shape, dtype_of(sample), name if isinstance(name, int) else None)

    def make(self, kind: Kind) -> Any:
        ones = np.ones(kind.shape, kind.dtype)
        if kind.library == "python":
            return ones.item()
        if kind.library == "scalar":
            return ones[()]
        if kind.library == "pandas":
            pd, labels = sys.modules["pandas"], [range(10 * length, 11 * length) for length in kind.shape]
            return pd.Series(ones, *labels, name=kind.name) if ones.ndim == 1 else pd.DataFrame(ones, *labels)
        if kind.library == "xarray":
            dims = [self.dims[length - 2] if length > 1 else ("kept", at) for at, length in enumerate(kind.shape)]
            return sys.modules["xarray"].DataArray(ones, dims=dims, name=kind.name)
        return ones
