"""Cuts a function into parts that can each run on one chunk of their arguments at a time.

A *cut* is a step whose value is worked out on its own and is then an input of later parts: a reduction, a view, or the
table of a look-up. What is left in a part is element-wise work, shifts, scans, and look-ups of single elements.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from .. import _native, _outline
from .._memo import per_function
from .._native import Function, Node, Step

_IN_PARTS = ("shift", "scan", *_outline.CUMULATIVE)


@dataclass
class Part:
    """The function that gives one step's value."""

    function: Function
    """Its inputs are the values of `reads` and then those of `tables`."""
    reads: list[int]
    """The inputs and cuts that it reads element by element."""
    tables: list[int]
    """The steps that it looks up in, and needs the whole of."""
    steps: list[int]
    """The steps that it computes, in order."""


class Cuts:
    """The cuts of a function for arguments that have so many axes, and of which these are in chunks."""

    def __init__(self, function: Function, ranks: Sequence[int], are_chunked: Sequence[bool]) -> None:
        # A reference from here to the function would keep it in the cache for ever.
        self._function = function._with_form(function._leading, function._several)
        self.outline = outline = _outline.of(function)
        self.ranks = outline.ranks(ranks)
        steps = outline.steps
        is_chunked = outline.reading(are_chunked)
        self._indices: dict[int, list[int]] = {}
        """The indices of each look-up that stays in its part."""
        for at, step in enumerate(steps):
            indices = outline.indices(step, self.ranks) if step.kind == "move" else None
            if indices is not None and (step.within is not None or any(is_chunked[index] for index in indices)):
                self._indices[at] = indices
        self.cuts = {at for at, step in enumerate(steps) if step.kind in ("reduction", "move")}
        self.cuts -= {*self._indices, *(at for at, step in enumerate(steps) if step.name in (*_IN_PARTS, "keys"))}
        for at in self.cuts | {steps[at].operands[0] for at in self._indices}:
            if steps[at].within is not None:
                what = f"`{steps[at].name}`" if at in self.cuts else "the table of a look-up"
                raise ValueError(f"over Dask arrays, {what} cannot change inside a loop: move it out, or compute them")
        self._parts: dict[int, Part] = {}
        self._steps: dict[int, tuple[Function, list[int]]] = {}

    def is_given(self, at: int) -> bool:
        """Whether a step is an input of the parts that read it."""
        return at in self.cuts or self.outline.steps[at].name == "input"

    def part(self, root: int) -> Part:
        if root not in self._parts:
            self._parts[root] = self._cut_out(root)
        return self._parts[root]

    def _cut_out(self, root: int) -> Part:
        steps = self.outline.steps
        reached = sorted(
            self.outline.reached(
                [root], lambda at: [] if self.is_given(at) else self._indices.get(at, steps[at].operands)
            )
        )
        # As a literal, a number of axes spares the branch of a `where` that it rules out.
        ranks = {at: self.ranks[steps[at].operands[0]] for at in reached if steps[at].name == "ndim"}
        reads = [at for at in reached if self.is_given(at) and at not in ranks]
        look_ups = [at for at in reached if at in self._indices]
        tables = sorted({steps[at].operands[0] for at in look_ups})

        def body(nodes: list[Node]) -> list[Node]:
            whole = dict(zip(tables, nodes[len(reads) :], strict=True))
            looking_up: _outline.Replacements = {
                at: (steps[at].operands[1:], partial(_look_up, steps[at], whole)) for at in look_ups
            }
            given = dict(zip(reads, nodes, strict=False)) | {at: Node(rank) for at, rank in ranks.items()}
            return self._apply(given, looking_up, root)

        function = _native.derive(self._function, [f"#{at}" for at in range(len(reads) + len(tables))], body)
        return Part(function, reads, tables, [at for at in reached if not self.is_given(at)])

    def alone(self, at: int) -> tuple[Function, list[int]]:
        """The function that takes just one step, and the steps whose values are its inputs."""
        if at not in self._steps:
            steps = self.outline.steps

            def is_written_out(operand: int) -> bool:
                return steps[operand].kind == "notation" or steps[operand].name in ("literal", "keys")

            reached = self.outline.reached(
                [at], lambda step: steps[step].operands if step == at or is_written_out(step) else []
            )
            reads = sorted(step for step in reached if step != at and not is_written_out(step))

            def body(nodes: list[Node]) -> list[Node]:
                return self._apply(dict(zip(reads, nodes, strict=True)), {}, at)

            self._steps[at] = _native.derive(self._function, [f"#{read}" for read in reads], body), reads
        return self._steps[at]

    def _apply(self, given: dict[int, Node], replacements: _outline.Replacements, wanted: int) -> list[Node]:
        """The value of a step, if these others have these values."""
        steps, arguments = self.outline.steps, [Node(0)] * len(self._function.inputs)
        for at, node in given.items():
            if steps[at].name == "input":
                arguments[steps[at].number or 0] = node
            else:
                replacements[at] = [], partial(_constant, node)
        return _native.apply_by_steps(self._function, arguments, replacements, [wanted])


def _constant(node: Node, _operands: list[Node]) -> Node:
    return node


def _look_up(step: Step, tables: dict[int, Node], indices: list[Node]) -> Node:
    return _outline.remade(step, [tables[step.operands[0]], *indices], step.axes)


@per_function
def cuts_of(function: Function, ranks: tuple[int, ...], are_chunked: tuple[bool, ...]) -> Cuts:
    return Cuts(function, ranks, are_chunked)


def followed_by(function: Function, more: Sequence[str], finish: Callable[..., list[Node]]) -> Function:
    """The function that gives what `finish` makes of the output of `function`, and of these further inputs."""
    count = len(function.inputs)

    def body(nodes: list[Node]) -> list[Node]:
        return finish(*function._apply(nodes[:count]), *nodes[count:])

    return _native.derive(function, [*function.inputs, *more], body)
