"""A function's graph as a list of steps, and functions that are derived from it."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from . import _native
from ._native import Function, Node

T = TypeVar("T")

Replacements = dict[int, tuple[Sequence[int], Callable[[list[Node]], Node]]]
"""For some steps of a function, a list of earlier steps, and what makes the step's new value of theirs."""


class Step(NamedTuple):
    """`pointfuse::Step` says what the fields mean."""

    kind: Literal["element-wise", "reduction", "move", "notation"]
    name: str
    operands: list[int]
    number: int | None
    axis: int | None
    keepdims: bool
    within: int | None


class Outline:
    def __init__(self, function: Function) -> None:
        fields, self.outputs = _native.outline(function)
        self.steps = [Step(*step) for step in fields]
        self.has_moves = any(step.kind == "move" for step in self.steps)
        reads_reduction = self.propagate(lambda at, _: self.steps[at].kind == "reduction" or None, any)
        self.spans_run = [not self.has_moves and not reads_reduction[at] for at in self.outputs]
        """For each output, whether it has the shape of all the inputs, whichever of them it reads."""

    def propagate(self, special: Callable[[int, list[T]], T | None], meet: Callable[[list[T]], T]) -> list[T]:
        """Works out a property of each step, such as its number of axes.

        `special` is given a step and the properties of those before it. Where it returns None, the step has what `meet`
        makes of its operands'. What comes out of a loop has what `meet` makes of everything in the loop.
        """
        known: list[T] = []
        loops: dict[int, T] = {}
        for at, step in enumerate(self.steps):
            own = special(at, known)
            if own is None and step.name == "final":
                own = loops[self.steps[step.operands[0]].operands[0]]
            elif own is None:
                own = meet([known[operand] for operand in step.operands if operand < at])
            if step.within is not None:
                loops[step.within] = meet([loops.get(step.within, own), own])
            known.append(own)
        return known

    def ranks(self, of_inputs: Sequence[int]) -> list[int]:
        """The number of axes of each step."""

        def special(at: int, known: list[int]) -> int | None:
            step = self.steps[at]
            if step.name == "input":
                return of_inputs[step.number or 0]
            if step.name == "draw":
                return max(of_inputs, default=0)
            if step.kind == "reduction" and not step.keepdims:
                return 0 if step.axis is None else max(known[step.operands[0]] - 1, 0)
            return None

        return self.propagate(special, lambda ranks: max(ranks, default=0))

    def output_ranks(self, of_inputs: Sequence[int]) -> list[int]:
        ranks = self.ranks(of_inputs)
        return [max(of_inputs, default=0) if spans else ranks[at] for at, spans in zip(self.outputs, self.spans_run)]

    def reached(self, roots: Iterable[int], stops: Container[int] = ()) -> set[int]:
        """These steps and all that they are computed from, but not what the `stops` are computed from."""
        found = set(roots)
        pending = list(found)
        while pending:
            at = pending.pop()
            new = set() if at in stops else set(self.steps[at].operands) - found
            found |= new
            pending += new
        return found


_OUTLINES: WeakKeyDictionary[Function, Outline] = WeakKeyDictionary()


def of(function: Function) -> Outline:
    if function not in _OUTLINES:
        _OUTLINES[function] = Outline(function)
    return _OUTLINES[function]


def rewritten(function: Function, replacements: Replacements) -> Function:
    """The function with some steps replaced, and the same inputs and results."""

    def body(arguments: list[Node]) -> list[Node]:
        return _native.apply_by_steps(function, arguments, replacements, of(function).outputs)

    return _native.derive(function, function.inputs, body)._with_form(*function._form[:2])
