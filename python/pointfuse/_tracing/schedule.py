"""Cuts a trace into runs of compiled functions, and chooses the values that stay in memory between them.

Consecutive writes of one shape make a *batch*, which is one run. A run reads all that it needs before it writes. A value
that is in memory has a *home* there, and any other is computed by each run that needs it.
"""

import math
from collections.abc import Iterable, Sequence

from . import builders, runs
from .graph import ARGUMENT, CAPTURED, Event, Node, Store, Trace, Update
from .places import Buffer, Place, Region, without
from .runs import Run
from .translations import COMPARISONS

# A run ends after so many writes, or so many operations. A long loop then repeats a few functions.
_MOST_STORES = 16
_MOST_NODES = 400
# A run ends before it would take the neighbours of neighbours more deeply than this, since each level multiplies the work.
_MOST_DEPTH = 2
# A value that a later run needs is computed again there if it takes no more operations than this.
_MOST_REPEATED = 8
_CHEAP = {"add", "subtract", "multiply", "negative", "where", "absolute", "maximum", "minimum", "square"}
_CHEAP |= {"float32", "float64", "bitwise_and", "bitwise_or", "invert", *COMPARISONS.values()}
# So many later writes to an array are searched for those that make an earlier one needless.
_MOST_COVERS = 8
# A smaller fill or copy is done whole, rather than as the strips that later writes leave of it.
_LEAST_TRIMMED = 4096


def live_events(events: Sequence[Event], lasting: Iterable[Buffer]) -> list[Event]:
    """The events that have an effect on the `lasting` buffers. A fill or a copy leaves out what is overwritten."""
    live: list[Event] = []
    wanted: set[Node] = set()
    read = set(lasting)
    covers: dict[Buffer, list[Place]] = {}

    def note_read(place: Place) -> None:
        read.update(place.buffer.sharers)
        for sharer in place.buffer.sharers:
            if sharer in covers:
                covers[sharer] = [cover for cover in covers[sharer] if not cover.may_overlap(place)]

    for event in reversed(events):
        if isinstance(event, Node):
            if event not in wanted:
                continue
            if event.kind == "load":
                note_read(event.detail)
            live.append(event)
        elif isinstance(event, Update):
            if read.isdisjoint(place.buffer for place in event.places):
                continue
            for place in event.places:
                note_read(place)
            live.append(event)
        else:
            later = covers.get(event.place.buffer, [])
            if event.place.buffer not in read or not (parts := _uncovered(event, later)):
                continue
            covers[event.place.buffer] = [*later[1 - _MOST_COVERS :], event.place]
            live += reversed(parts)
            wanted.add(event.operands[0].viewed)
            if parts[0] is not event:
                continue
        wanted.update(event.operands)
    return live[::-1]


def _uncovered(store: Store, covers: list[Place]) -> list[Event]:
    """What must be done of a store, given the places that are written before they are next read."""
    place, [node] = store
    covers = [cover for cover in covers if cover.may_overlap(place)]
    if any(cover.is_same(place) for cover in covers):
        return []
    if not covers or not place.region:
        return [store]
    boxes = [place.region.ranges()]
    for cover in covers:
        if cover.region:
            boxes = [part for box in boxes for part in without(box, cover.region.ranges())]
    size, left = math.prod(place.shape), sum(math.prod(map(len, box)) for box in boxes)
    is_worth_it = size >= _LEAST_TRIMMED and 2 * left < size and node.viewed.kind in ("literal", "load")
    if boxes and not (is_worth_it and place.is_whole):
        return [store]
    events: list[Event] = []
    for region in map(Region.of_ranges, boxes):
        own = node.detail.select(region) if node.kind == "view" else region
        part = Node("view", own, (node.viewed,), region.shape, node.dtype)
        events += [part, Store(place.select(region), (part,))]
    return events


class Scheduler:
    """Walks the live events in order. `results` are the last stores, which fill new arrays."""

    def __init__(self, trace: Trace, events: list[Event], results: Sequence[Store]) -> None:
        self._options, self._events = trace.options, events
        self._results = {store.place.buffer for store in results}
        self._destinations = {store.operands[0]: store.place for store in results}
        self._runs: list[Run] = []
        self._homes: dict[Node, Place] = {}
        self._residents: dict[Buffer, list[Node]] = {}
        """The nodes whose homes are in each buffer, and that a write may have to move."""
        self._depths: dict[Node, int] = {}
        self._batch: list[Store] = []
        self._start = self._end = 0
        """The first event that no run has dealt with, and the one after the batch's last store."""
        self._last_use: dict[Node, int] = {}
        self._last_write: dict[Buffer, int] = {}
        for at, event in enumerate(events):
            for operand in event.operands:
                self._last_use[operand] = self._last_use[operand.viewed] = at
            if not isinstance(event, Node):
                for place in event.places if isinstance(event, Update) else [event.place]:
                    self._last_write.update(dict.fromkeys(place.buffer.sharers, at))

    def runs(self) -> list[Run]:
        for at, event in enumerate(self._events):
            if isinstance(event, Node):
                self._meet_node(event, at)
            elif isinstance(event, Update):
                self._update(event, at)
            elif self._homes.get(event.operands[0]) is not event.place:
                if not self._joins_batch(event.place):
                    self._flush(self._end)
                self._batch.append(event)
                self._end = at + 1
        self._flush(self._end)
        return self._runs

    def _joins_batch(self, place: Place) -> bool:
        if len(self._batch) >= _MOST_STORES or any(store.place.may_overlap(place) for store in self._batch):
            return False
        are_results = all(own.buffer in self._results for own in [place, *(store.place for store in self._batch)])
        return are_results or all(store.place.shape == place.shape for store in self._batch)

    def _meet_node(self, node: Node, at: int) -> None:
        if node.kind == "load":
            needs_batch = any(store.place.may_overlap(node.detail) for store in self._batch)
        else:
            needs_batch = node.kind != "map" and any(store.operands[0] in node.operands for store in self._batch)
        if needs_batch:
            self._flush(self._end)
        for end in (self._end, at):
            if self._depth(node) > _MOST_DEPTH or at - self._start > _MOST_NODES:
                self._flush(end, keeps_all=True)
        self._depths[node] = self._depth(node)

    def _depth(self, node: Node) -> int:
        """How many times over it takes the neighbours of values that are not in memory."""
        depth = max([self._depths.get(operand, 0) for operand in node.operands if not self._home(operand)], default=0)
        if node.kind == "move" and node.detail[0] is builders.roll:
            return depth + _MOST_DEPTH
        if node.kind == "view" and not self._home(node):
            source = node.operands[0].shape
            return depth + any(step and 1 < n < source[axis] for (axis, step), n in zip(node.detail.axes, node.shape))
        return depth

    def _home(self, node: Node) -> Place | None:
        home = self._homes.get(node)
        if home is None and node.kind == "load":
            return node.detail  # type: ignore[no-any-return]
        if home is None and node.kind == "view" and (whole := self._home(node.operands[0])):
            return whole.select(node.detail)
        return home

    def _update(self, update: Update, at: int) -> None:
        self._flush(self._end)
        self._flush(at, keeps_all=True)
        self._start = at + 1
        self._keep([node for node in dict.fromkeys(update.operands) if not self._home(node)])
        self._rescue(update.places, at)
        self._runs.append(Run(update.function, [self._home(x) or 0 for x in update.operands], list(update.places)))
        self._evict(update.places, at + 1)

    def _flush(self, end: int, keeps_all: bool = False) -> None:
        """Runs the batch, and keeps what events from `end` on will need of the nodes before it."""
        if end <= self._start:
            return
        batch = [store for store in self._batch if self._homes.get(store.operands[0]) is not store.place]
        stored = {store.operands[0]: store.place for store in batch}
        kept: list[Node] = []
        for node in self._events[self._start : end]:
            if not isinstance(node, Node) or self._last_use[node] < end:
                continue
            is_computed = node.operands and node.kind != "view" and node not in stored
            if node.kind == "load":
                self._residents.setdefault(node.detail.buffer, []).append(node)
            elif is_computed and (keeps_all and node.shape or not self._can_wait(node, stored, kept, end)):
                kept.append(node)
        self._rescue([store.place for store in batch], end)
        beside = [node for node in kept if batch and node.shape == batch[0].place.shape]
        self._keep([node for node in kept if node not in beside])
        outputs = [(store.operands[0], store.place) for store in batch] + [(x, self._room_for(x)) for x in beside]
        if outputs:
            self._run(outputs)
        self._evict([store.place for store in batch], end)
        for node, place in outputs:
            if node.kind in ("map", "move", "reduction") and node not in self._homes:
                self._homes[node] = place
                self._residents.setdefault(place.buffer, []).append(node)
        self._batch, self._start = [], end

    def _can_wait(self, node: Node, stored: dict[Node, Place], kept: list[Node], end: int) -> bool:
        """Whether a later run can compute a node: that is cheap, and nothing that it reads is going to change."""
        cost, seen, pending = 0.0, {node}, [node]
        while pending:
            part = pending.pop()
            if home := self._home(part):
                if self._last_write.get(home.buffer, -1) >= self._start and home.buffer not in self._results:
                    return False
            elif part in stored and part.kind != "view":
                if self._last_write[stored[part].buffer] >= end:
                    return False
            elif part not in kept:
                cost += _cost(part)
                if cost > _MOST_REPEATED:
                    return False
                pending += [operand for operand in part.operands if operand not in seen]
                seen.update(part.operands)
        return True

    def _rescue(self, places: Sequence[Place], end: int) -> None:
        """Copies the values that are about to be overwritten, and that events from `end` on still need."""
        for place in places:
            for sharer in place.buffer.sharers:
                residents = self._residents.get(sharer, [])
                for node in list(residents):
                    if self._last_use[node] >= end and (home := self._home(node)) and home.may_overlap(place):
                        residents.remove(node)
                        self._keep([node])

    def _evict(self, places: Sequence[Place], end: int) -> None:
        """Forgets the homes of values that are no longer needed, in buffers that have been written."""
        for buffer in {sharer for place in places for sharer in place.buffer.sharers}:
            for node in self._residents.pop(buffer, ()):
                if self._last_use[node] >= end:
                    self._residents.setdefault(buffer, []).append(node)
                elif node.kind != "load":
                    del self._homes[node]

    def _room_for(self, node: Node) -> Place:
        home = self._home(node)
        return self._destinations.get(node) or Place.new(node.shape, node.dtype, home and home.order())

    def _keep(self, nodes: list[Node]) -> None:
        if nodes:
            outputs = [(node, self._room_for(node)) for node in nodes]
            self._run(outputs)
            self._homes.update(outputs)

    def _run(self, outputs: list[tuple[Node, Place]]) -> None:
        run = runs.compiled([node for node, _ in outputs], self._home, self._options)
        read = [place for place in run.inputs if not isinstance(place, int)]
        copies = []
        for node, place in outputs:
            # The engine copies each input that an output may overwrite. Copying the one output may be less work.
            in_danger = sum(math.prod(own.shape) for own in read if own.interleaves(place) and not own.is_same(place))
            if in_danger > math.prod(place.shape):
                copies.append((Place.new(place.shape, node.dtype, place.order()), place))
                place = copies[-1][0]
            run.outputs.append(place)
        self._runs.append(run)
        for temporary, place in copies:
            load = Node("load", temporary, (), place.shape, temporary.buffer.dtype)
            self._runs.append(runs.compiled([load], self._home, self._options)._replace(outputs=[place]))


def _cost(node: Node) -> float:
    if node.kind in ("move", "reduction"):
        return math.inf if node.operands else 0
    if node.kind != "map":
        return 0
    if not node.shape and not node.origin & (ARGUMENT | CAPTURED):
        return 0.25
    return 1 if node.detail[1] in _CHEAP else _MOST_REPEATED / 2
