"""Dask arrays: a task for each chunk of each part of a function, and a tree of tasks for each reduction."""

import math
import operator
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import dask.array as da
import numpy as np

from .. import _dispatch, _halves, _missing, _native, _outline
from .._compile import compile
from .._dispatch import Outs, Settings
from .._native import Function, Node, Step
from . import chunkwise, groups, moves, scans, stages
from .chunkwise import COPY, Halo, Work, is_chunked

_NEXT_AXIS = compile(
    "input place, within, size, start, stride; (place + (start + within % size)*stride, within // size)"
)
_IS_BEST = compile("input x, best; x == best or x != x")
_SCALED = compile("input x, exponent; times_power_of_two(x, exponent)")
_MEAN = compile("input total, count; where(count > 0, total / like(total, count), null)")


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    if out is not None:
        raise TypeError("`out` cannot be used with Dask arrays: pass the result to `dask.array.store`")
    if function._is_random and function._has_moves:
        raise ValueError(
            "over Dask arrays, random draws cannot stand beside views, look-ups, shifts or scans: draw in another call"
        )
    values = list(map(_argument, function.inputs, values))
    if settings.skips_nan:
        function = _missing.skipping_nan(function)
    if function._has_moves:
        function = groups.with_known_counts(function, values)
    seed = secrets.randbits(64) if function._is_random and settings.seed is None else settings.seed
    whole = Work(function, values, Settings(seed, settings.shape, gives_masks=settings.gives_masks))
    if function._is_element_wise:
        return chunkwise.run(whole)
    whole.describe()
    return _Call(replace(whole, function=scans.aligned(function, tuple(map(np.ndim, values))))).results()


def _argument(name: str, value: Any) -> Any:
    if not is_chunked(value):
        return _dispatch.shaped(name, value)
    if math.isnan(value.size):
        raise ValueError(f"the sizes of the chunks of `{name}` are unknown: call its `compute_chunk_sizes` first")
    return chunkwise.chunked(value)


class _Call:
    """Works out the value of each cut in turn. One that reads no Dask array is computed at once."""

    def __init__(self, whole: Work) -> None:
        self._whole = whole
        ranks = tuple(map(np.ndim, whole.values))
        self._cuts = stages.cuts_of(whole.function, ranks, tuple(map(is_chunked, whole.values)))
        self._outline, self._known = self._cuts.outline, dict[int, Any]()

    def results(self) -> list[Any]:
        for at in sorted(self._cuts.cuts):
            step = self._outline.steps[at]
            if step.kind != "reduction":
                self._known[at] = self._move(at)
            else:
                self._known[at] = self._group(at, step) if _outline.has_keys(step) else self._reduce(at, step)
        return list(map(self._result, self._outline.outputs, self._outline.spans_run, self._whole.output_types()))

    def _result(self, at: int, spans_run: bool, dtype: np.dtype[Any]) -> Any:
        # What is passed from part to part may be missing, even where the call's results cannot be.
        gives_masks = self._whole.settings.gives_masks or (None if self._whole.has_masks else False)
        work = self._work(at, spans_run)
        if _halves.is_half(dtype):
            work = work.stored_as([dtype])
        return chunkwise.run(replace(work, settings=work.settings._replace(gives_masks=gives_masks)))[0]

    def _value(self, at: int) -> Any:
        """The value of any step that is outside the loops."""
        step = self._outline.steps[at]
        if step.name == "input":
            return self._whole.values[step.number or 0]
        if step.name == "literal" and step.number is not None:
            return step.number
        if at not in self._known:
            work = _passed_on(self._work(at))
            self._known[at] = chunkwise.run(work)[0] if _is_lazy(work) else _at_once(work)
        return self._known[at]

    def _work(self, at: int, spans_run: bool = False) -> Work:
        """The part that gives a step, with its arguments."""
        part, settings = self._cuts.part(at), Settings(self._whole.settings.seed)
        if spans_run or part.function._is_random:
            shape = np.broadcast_shapes(self._whole.settings.shape, *map(np.shape, self._whole.values))
            settings = settings._replace(shape=shape)
        tables = [moves.whole(self._value(table)) for table in part.tables]
        work = Work(part.function, list(map(self._value, part.reads)), settings, tables)
        work = scans.prepared(work, self._cuts, part)
        halos = self._halos(part) if work.function is part.function else {}
        return replace(work, function=_trimmed(part.function, list(halos)), halos=halos) if halos else work

    def _halos(self, part: stages.Part) -> dict[int, Halo]:
        """What the shifts of a part need. One shift of another needs the sum of what they each do."""
        steps, needs = self._outline.steps, dict[int, dict[int, Halo]]()
        for at in part.steps:
            step, needs[at] = steps[at], {}
            for operand in step.operands:
                for axis, halo in needs.get(operand, {}).items():
                    needs[at][axis] = _joined(needs[at].get(axis), halo, max)
            if step.name == "shift" and step.axes:
                axis = step.axes[0] - (self._cuts.ranks[step.operands[0]] if step.axes[0] >= 0 else 0)
                is_repeated = any(
                    steps[read].name == "state" for read in self._outline.reached(step.operands, self._in_loops)
                )
                offsets = None if is_repeated else self._range(step.operands[1])
                halo = Halo(offsets and max(map(abs, offsets)), step.word == "wrap")
                needs[at][axis] = _joined(needs[at].get(axis), halo, operator.add)
        halos: dict[int, Halo] = {}
        for axis, halo in (need for own in needs.values() for need in own.items()):
            halos[axis] = _joined(halos.get(axis), halo, max)
        return halos

    def _in_loops(self, at: int) -> list[int]:
        step = self._outline.steps[at]
        return [] if step.within is None else step.operands

    def _range(self, at: int) -> tuple[int, int] | None:
        """The least and the greatest value of an offset, if they follow from numbers and the indices of loops."""
        step = self._outline.steps[at]
        if step.within is None:
            value = self._value(at)
            return None if is_chunked(value) or _dispatch.is_masked(value) else (int(np.min(value)), int(np.max(value)))
        if step.name != "for" and step.name not in _ON_RANGES:
            return None
        ranges = [self._range(operand) for operand in step.operands[-2:]]
        known = [own for own in ranges if own is not None]
        if len(known) < len(ranges):
            return None
        if step.name == "for":
            return known[0][0], max(known[0][0], known[1][1] - 1)
        ends = [_ON_RANGES[step.name](*ends) for ends in product(*known)]
        return min(ends), max(ends)

    def _move(self, at: int) -> Any:
        function, reads = self._cuts.alone(at)
        work = _passed_on(Work(function, list(map(self._value, reads)), Settings()))
        step = self._outline.steps[at]
        if _is_lazy(work) or step.name in ("arange", "broadcast_to"):
            return moves.move(self._outline, step, self._value, work, reads)
        result = _at_once(work)
        # A size is a plain number, which takes the type of what is beside it.
        return int(result) if step.name in _outline.MEASURES else result

    def _group(self, at: int, step: Step) -> Any:
        function, reads = self._cuts.alone(at)
        whole = _passed_on(Work(function, list(map(self._value, reads)), Settings()))
        if not _is_lazy(whole):
            return _at_once(whole)
        terms, keys, count = map(self._value, [step.operands[0], *self._outline.steps[step.operands[1]].operands[:2]])
        shape = np.broadcast_shapes(np.shape(terms), np.shape(keys))
        axes = sorted(axis % len(shape) for axis in step.axes or range(len(shape)))
        if not shape:
            raise ValueError(f"over Dask arrays, `{step.name}` by groups needs an axis")
        if whole.output_types() == [_halves.SINGLE] and _halves.is_half(terms.dtype):
            terms = terms.astype(_halves.SINGLE)
        grouping = groups.Grouping(function, terms, keys, int(count), shape, tuple(axes), _run_keeping_holes)
        table = grouping.table(step.name)
        if _halves.kind_of(table.dtype) in "fc" and not self._has_holes(step.operands[0]):
            table = chunkwise.run(Work(COPY, [table], Settings(gives_masks=False)))[0]
        return grouping.for_each_element(table) if step.keepdims else grouping.for_each_group(table)

    def _has_holes(self, terms: int) -> bool:
        """Whether terms can be missing, apart from those that a reduction is told to skip. If not, it gives NaN for none."""
        while self._outline.steps[terms].name in ("only_where", "skip_nan"):
            terms = self._outline.steps[terms].operands[-1]
        return self._work(terms).flagged().has_flags[0]

    def _reduce(self, at: int, step: Step) -> Any:
        operand = self._work(step.operands[0])
        along = {"axis": None if step.axes is None else tuple(step.axes)}

        def then(finish: Callable[[Node], list[Node]]) -> Work:
            return replace(operand, function=stages.followed_by(operand.function, [], finish))

        whole = _passed_on(then(lambda x: [Node.call_with(step.name, x, **along, keepdims=step.keepdims)]))
        if not _is_lazy(whole):
            return _at_once(whole)
        [(terms, shape)] = operand.describe()
        name = "prod_fraction" if step.name == "prod" and _halves.kind_of(terms) in "fc" else step.name
        shares = _passed_on(then(lambda x: _shares(name, x, along, operand.flagged().has_flags[0])))
        axes = tuple(range(len(shape))) if step.axes is None else tuple(axis % len(shape) for axis in step.axes)
        # An order statistic cannot be put together from those of parts.
        lists = chunkwise.map_chunks(shares, shape, axes if step.name == "order_statistic" else ())
        chunks = tuple((1,) * len(sizes) if axis in axes else sizes for axis, sizes in enumerate(lists.chunks))
        parts = [
            chunkwise.pick(lists, position, dtype, chunks) for position, (dtype, _) in enumerate(shares.describe())
        ]
        if step.name == "order_statistic":
            return parts[0] if step.keepdims else parts[0].squeeze(axes)
        if step.name in _outline.PLACES:
            return _place(step, parts, lists.chunks, axes, bool(whole.settings.gives_masks))
        if name == "prod_fraction":
            return _product(operand.function, parts, axes, step.keepdims, bool(whole.settings.gives_masks))
        combiner = _Combiner.of(operand.function, "sum" if step.name == "mean" else step.name, along, shares.settings)
        totals = [
            da.reduction(own, combiner, combiner, axes, step.keepdims, own.dtype, name="pointfuse", meta=own._meta)
            for own in parts
        ]
        if step.name != "mean" and shares.settings.gives_masks == whole.settings.gives_masks:
            return totals[0]
        last = Settings(gives_masks=bool(whole.settings.gives_masks))
        return chunkwise.run(Work(_MEAN if step.name == "mean" else COPY, totals, last))[0]


_ON_RANGES: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
}
"""The operations whose least and greatest results come from their operands' least and greatest values."""


def _joined(known: Halo | None, other: Halo, join: Callable[[int, int], int]) -> Halo:
    """What serves two shifts along one axis. No halo serves both one that wraps and one that does not."""
    if known is None:
        return other
    if known.depth is None or other.depth is None or known.wraps != other.wraps:
        return Halo(None, False)
    return Halo(join(known.depth, other.depth), known.wraps)


def _trimmed(function: Function, axes: list[int]) -> Function:
    """The function with two more inputs for each of these axes, which are the bounds of a slice of its result."""

    def finish(result: Node, *bounds: Node) -> list[Node]:
        slices = dict(zip(axes, map(slice, bounds[::2], bounds[1::2]), strict=True))
        return [result.at((..., *(slices.get(axis, slice(None)) for axis in range(min(axes), 0))))]

    return stages.followed_by(function, [f"{end} {-axis}" for axis in axes for end in ("start", "stop")], finish)


def _is_lazy(work: Work) -> bool:
    return bool(work.settings.shape) or any(map(is_chunked, work.values + work.tables))


def _at_once(work: Work) -> Any:
    return _dispatch.run(work.function, work.whole_arguments(), None, work.settings)[0]


def _passed_on(work: Work) -> Work:
    """The work with results that a later part can read: unrounded, and masked if they can be missing.

    Even a single number is then an array, and keeps its type.
    """
    gives_masks = work.has_masks or any(work.flagged().has_flags) or None
    return replace(work.unrounded(), settings=work.settings._replace(gives_masks=gives_masks))


def _run_keeping_holes(function: Function, values: list[Any]) -> Any:
    settings = _passed_on(Work(function, values, Settings())).settings
    return run(function, values, None, settings)[0]


def _shares(reduction: str, x: Node, along: dict[str, Any], can_be_missing: bool) -> list[Node]:
    """What one chunk adds to a reduction, with the reduced axes kept."""

    def reduced(name: str, operand: Node) -> Node:
        return Node.call_with(name, operand, **along, keepdims=True)

    if reduction == "mean":
        return [reduced("sum", Node.call("like", [x, x])), reduced("count", x)]
    if reduction == "prod_fraction":
        return [reduced(reduction, x), reduced("prod_exponent", x)]
    if reduction in _outline.PLACES:
        return [*_shares(reduction.replace("arg", "a"), x, along, can_be_missing), reduced(reduction, x)]
    if reduction in ("amin", "amax") and can_be_missing:
        # A chunk that has nothing to offer must be told from one whose extreme is NaN.
        return [Node.call("valid_where", [reduced("count", x), reduced(reduction, x)])]
    return [reduced(reduction, x)]


def _product(model: Function, parts: list[Any], axes: tuple[int, ...], keepdims: bool, gives_masks: bool) -> Any:
    """A product of floats, on the back end of `model`. Its `parts` are the fraction and the exponent of each chunk."""

    def join(nodes: list[Node]) -> list[Node]:
        fraction, exponent = _shares("prod_fraction", nodes[0], {"axis": axes}, False)
        return [fraction, Node.call("add", [exponent, Node.call_with("sum", nodes[1], axis=axes, keepdims=True)])]

    joiner = partial(_join_factors, _native.derive(model, ["fractions", "exponents"], join))
    pairs = da.stack(parts).rechunk({0: 2})
    pair = da.reduction(pairs, joiner, joiner, [axis + 1 for axis in axes], True, pairs.dtype, meta=pairs._meta)
    total = chunkwise.run(Work(_SCALED, [pair[0], pair[1]], Settings(gives_masks=gives_masks)))[0]
    return total if keepdims else total.squeeze(axes)


def _join_factors(function: Function, pairs: Any, axis: Any, keepdims: bool) -> Any:
    return np.stack(_dispatch.run(function, list(np.ma.getdata(pairs)), None, Settings()))


def _place(step: Step, parts: list[Any], chunks: chunkwise.Chunks, axes: tuple[int, ...], gives_masks: bool) -> Any:
    """An `argmin` or an `argmax` along some axes of an array that has these chunks.

    Its `parts` are the extreme of each chunk, and its position within that chunk.
    """
    extremes, within = parts
    # Each reduced axis, from the last, takes its share of that position and adds it to one in the whole array.
    place, stride = 0, 1
    for axis in sorted(axes, reverse=True):
        sizes = np.reshape(chunks[axis], (-1,) + (1,) * (len(chunks) - 1 - axis))
        starts = np.cumsum(sizes, axis=0) - sizes
        values = [place, within, da.from_array(sizes, 1), da.from_array(starts, 1), stride]
        place, within = chunkwise.run(Work(_NEXT_AXIS, values, Settings()))
        stride *= sum(chunks[axis])

    def first(nodes: list[Node]) -> list[Node]:
        best = Node.call_with(step.name.replace("arg", "a"), nodes[0], axis=axes, keepdims=True)
        [is_best] = _IS_BEST._apply([nodes[0], best])
        return [Node.call_with("amin", nodes[1], axis=axes, keepdims=step.keepdims, where=is_best)]

    function = _native.derive(COPY, ["extremes", "places"], first)
    return run(function, [extremes, place], None, Settings(gives_masks=gives_masks))[0]


@dataclass
class _Combiner:
    """Combines the shares of several chunks, which Dask has laid side by side."""

    keeping: Function
    dropping: Function
    """The reduction with the reduced axes kept, and without them."""
    settings: Settings

    @classmethod
    def of(cls, model: Function, reduction: str, along: dict[str, Any], settings: Settings) -> "_Combiner":
        """It runs on the back end of `model`."""

        def function(keepdims: bool) -> Function:
            return _native.derive(
                model, ["shares"], lambda x: [Node.call_with(reduction, *x, **along, keepdims=keepdims)]
            )

        return cls(function(True), function(False), Settings(gives_masks=settings.gives_masks))

    def __call__(self, shares: Any, axis: Any, keepdims: bool) -> Any:
        return _dispatch.run(self.keeping if keepdims else self.dropping, [shares], None, self.settings)[0]
