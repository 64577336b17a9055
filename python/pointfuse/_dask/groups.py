"""Reductions of Dask arrays by groups.

Each chunk gives a *table*: an array with the groups along a new first axis, and the length 1 along the reduced axes.
Reducing those axes once more then joins the chunks' tables.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from .. import _dispatch, _native, _outline
from .._compile import compile
from .._dispatch import Settings, Shape
from .._native import Function
from . import chunkwise, moves
from .chunkwise import Work, is_chunked

# A sum of floats is exact until it is rounded at the end. To keep that across chunks, it is passed on in three parts:
# a centre times the count, what rounding takes from that product, and the sum of the deviations from the centre.
# The centre is the mean, unless that is so small beside the terms that their sum would leave it out.
_PARTS_OF_SUMS = """x = f64(x); size = f64(count(x, {by})); centre = coalesce(sum(x, {by}) / size, 0)
    centre = where(isfinite(centre*size) and abs(centre) > coalesce(amax(abs(x), {by}), 0) * 2^-60, centre, 0)
    each = valid_where(not isnull(x), take_along_axis(centre{gaps}, i64(k), 0)[0])
    table = [centre*size, fma(centre, size, -(centre*size)), sum([x, -each], {by})]"""


def with_known_counts(function: Function, values: list[Any]) -> Function:
    """The function without any number of groups that only computing could give. For `bincount` it is `minlength`."""
    outline = _outline.of(function)
    steps, is_lazy = outline.steps, outline.reading(list(map(is_chunked, values)))
    unknown = {at for at, step in enumerate(steps) if step.name == "group_count" and is_lazy[at]}
    counts = [step.operands[1] for step in steps if step.name == "keys"]
    with_least = {at for at in counts if steps[at].name == "max" and steps[at].operands[0] in unknown}
    if unknown & outline.reached(outline.outputs, lambda at: steps[at].operands[at in with_least :]):
        raise ValueError(
            "over Dask arrays, the number of groups cannot come from the keys: give `groups=`, or `bincount` its `minlength=`"
        )
    least: _outline.Replacements = {at: (steps[at].operands[1:], lambda nodes: nodes[0]) for at in with_least}
    return _outline.rewritten(function, least) if least else function


@dataclass
class Grouping:
    """Terms and their keys, of which at least one is a Dask array."""

    model: Function
    """Its back end does the work."""
    terms: Any
    keys: Any
    count: int
    shape: Shape
    """That of the terms and the keys together."""
    axes: Shape
    """Those that are reduced, in order."""
    run: Callable[[Function, list[Any]], Any]
    """Calls a function on Dask arrays, and keeps what is missing so."""

    def table(self, reduction: str) -> Any:
        """The table of all the chunks."""
        dtype = np.result_type(getattr(self.terms, "dtype", self.terms))
        if reduction == "mean":
            sums = self.table("sum") if dtype.kind in "fc" else self._float_sums(np.dtype(float))
            quotient = self._function("input total, n; where(n > 0, like(total, total / n), null)")
            return self.run(quotient, [sums, self._joined("count(x, {by})", "sum")])
        if reduction == "sum" and dtype.kind == "f":
            return self._float_sums(dtype)
        if reduction in ("amin", "amax"):
            # A chunk that has nothing to offer must be told from one whose extreme is NaN.
            return self._joined("valid_where(count(x, {by}), " + reduction + "(x, {by}))", reduction)
        return self._joined(reduction + "(x, {by})", reduction)

    def for_each_group(self, table: Any) -> Any:
        return da.moveaxis(table.squeeze(_after(1, self.axes)), 0, self.axes[0])

    def for_each_element(self, table: Any) -> Any:
        keys = chunkwise.chunked(self.keys)[(None,) * (table.ndim - np.ndim(self.keys))]
        found = self.run(self._function("input table, k; take_along_axis(table, i64(k), 0)[0]"), [table, keys])
        return moves.broadcast(found, self.shape)

    def _joined(self, share: str, reduction: str) -> Any:
        """The table that a `reduction` makes of each chunk's `share`."""
        tables = self._of_chunks("table = " + share, (), gives_masks=reduction in ("amin", "amax"))
        return self.run(self._function(f"{reduction}(x, axis={_after(1, self.axes)}, keepdims=true)"), [tables])

    def _float_sums(self, dtype: np.dtype[Any]) -> Any:
        parts = self._of_chunks(_PARTS_OF_SUMS, (3,), gives_masks=False)
        axes = (0, *_after(2, self.axes))
        joining, rounding = (
            _Joining(self._function(_tabling(text, axes, parts.ndim, 0)))
            for text in (_PARTS_OF_SUMS, f"table = [{dtype.name}(sum(x, {{by}}))]")
        )
        meta = chunkwise.meta(parts.ndim, dtype, False)
        return da.reduction(parts, _as_they_are, rounding, axes, True, dtype, combine=joining, meta=meta)[0]

    def _of_chunks(self, text: str, front: Shape, gives_masks: bool) -> Any:
        """The table that some statements give for each chunk. It may have more axes in `front`."""
        function = self._function(_tabling(text, self.axes, len(self.shape), np.ndim(self.keys)))
        work = Work(function, [self.terms, self.keys, self.count], Settings(gives_masks=gives_masks))
        lists, [(dtype, _)] = chunkwise.map_chunks(work, self.shape), work.describe()
        chunks = [(1,) * len(sizes) if axis in self.axes else sizes for axis, sizes in enumerate(lists.chunks)]
        return chunkwise.pick(lists, 0, dtype, (*((extent,) for extent in (*front, self.count)), *chunks))

    def _function(self, text: str) -> Function:
        return _native.derive(self.model, _parsed(text).inputs, _parsed(text)._apply)


def _after(count: int, axes: Shape) -> Shape:
    """The numbers that these axes have behind so many new ones."""
    return tuple(axis + count for axis in axes)


def _tabling(statements: str, axes: Shape, rank: int, rank_of_keys: int) -> str:
    """The formula that gives the `table` of some statements, which group the terms `x` with the options `{by}`.

    The keys `k` get a new first axis, which is reduced too. So the groups come first.
    """
    by = f"by=k, groups=n, axis={(0, *_after(1, axes))}"
    gaps = "[..., " + ", ".join("None" if axis in axes else ":" for axis in range(rank)) + "]"
    new_axes = ", ".join(["None"] * (1 + rank - rank_of_keys))
    return f"input x, k, n; k = k[{new_axes}]; {statements.format(by=by, gaps=gaps)}; table{gaps}"


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Function:
    return compile(text, backend="cpu")


def _as_they_are(parts: Any, axis: Shape, keepdims: bool) -> Any:
    return parts


@dataclass
class _Joining:
    """Adds up the parts of several tables, which Dask has laid side by side. All have the key 0."""

    function: Function

    def __call__(self, parts: Any, axis: Shape, keepdims: bool) -> Any:
        return _dispatch.run(self.function, [parts, 0, 1], None, Settings())[0][:, 0, 0]
