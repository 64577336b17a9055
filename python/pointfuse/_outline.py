"""A function's graph as a list of steps, and functions that are derived from it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import _native
from ._memo import per_function
from ._native import Function, Node, Step

T = TypeVar("T")

Replacements = dict[int, tuple[Sequence[int], Callable[[list[Node]], Node]]]
"""For some steps of a function, a list of earlier steps, and what makes the step's new value of theirs."""

MEASURES = ("extent", "size", "ndim", "group_count", "bin_count")
"""The moves that give a number."""

CUMULATIVE = ("cumsum", "cumprod", "cummin", "cummax")
PLACES = ("argmin", "argmax")
"""The reductions that give a position."""


def has_keys(step: Step) -> bool:
    """Whether it is a reduction by groups, whose second operand is the step `keys`."""
    return step.kind == "reduction" and len(step.operands) == 2


class Outline:
    def __init__(self, function: Function) -> None:
        self.steps, self.outputs = _native.outline(function)
        self.has_open_edges = any(
            step.name == "shift" and step.word is None and self.steps[step.operands[2]].name == "None"
            for step in self.steps
        )
        """Whether a shift has no `edge`, so that what it finds outside depends on whether its data can be missing."""
        reads_reduction = self.propagate(lambda at, _: self.steps[at].kind == "reduction" or None, any)
        self.spans_run = [not function._has_moves and not reads_reduction[at] for at in self.outputs]
        """For each output, whether it has the shape of all the inputs, whichever of them it reads."""

    def propagate(self, special: Callable[[int, list[T]], T | None], meet: Callable[[list[T]], T]) -> list[T]:
        """Works out a property of each step, such as its number of axes.

        `special` is given a step and the properties of those before it. Where it returns None, the step has what `meet`
        makes of its operands'. A loop's variable depends on its own next value, so the steps are gone through again
        until no such value changes.
        """
        nexts = [step.operands[-1] for step in self.steps if step.name == "state"]
        earlier: dict[int, T] = {}
        for _ in range(len(nexts) + 2):
            known: list[T] = []
            for at, step in enumerate(self.steps):
                own = special(at, known)
                if own is None:
                    own = meet([known[x] if x < at else earlier[x] for x in step.operands if x < at or x in earlier])
                known.append(own)
            latest = {at: known[at] for at in nexts}
            if latest == earlier:
                break
            earlier = latest
        return known

    def reading(self, are_chosen: Sequence[bool]) -> list[bool]:
        """For each step, whether it is computed from any of the chosen inputs."""
        steps = self.steps
        return self.propagate(
            lambda at, _: are_chosen[steps[at].number or 0] if steps[at].name == "input" else None, any
        )

    def ranks(self, of_inputs: Sequence[int]) -> list[int]:
        """The number of axes of each step."""

        def special(at: int, known: list[int]) -> int | None:
            step = self.steps[at]
            if step.name == "input":
                return of_inputs[step.number or 0]
            if step.name == "draw":
                return max(of_inputs, default=0)
            if has_keys(step) and not step.keepdims:
                return 1 if step.axes is None else max(known[x] for x in step.operands) - len(step.axes) + 1
            if step.kind == "reduction" and not step.keepdims:
                return 0 if step.axes is None else max(known[step.operands[0]] - len(step.axes), 0)
            return self._rank_of_move(step, known) if step.kind == "move" else None

        return self.propagate(special, lambda ranks: max(ranks, default=0))

    def _rank_of_move(self, step: Step, ranks: list[int]) -> int | None:
        """It is None where that is the most that an operand has."""
        if step.name == "scan" or step.name in CUMULATIVE:
            return None if step.axes else 1
        first, last = step.operands[0], step.operands[-1]
        match step.name:
            case "index":
                items = self.items(last)
                positions = [ranks[item] for item in items if self.steps[item].kind != "notation"]
                new = sum(self.steps[item].name == "None" for item in items)
                return max(ranks[first] - len(positions), 0) + new + max(positions, default=0)
            case "take":
                return max(ranks[first] - 1, 0) + ranks[last]
            case "reshape" | "broadcast_to":
                return ranks[last] if self.steps[last].name == "shape" else len(self.items(last))
            case "stack":
                return ranks[first] + 1
            case "searchsorted":
                return ranks[last]
            case "arange":
                return 1
        return 0 if step.name in MEASURES else None

    def scan_of(self, step: Step) -> int | None:
        """The `scan` step of the scan that a `state` or a `while` belongs to, unless it belongs to a loop."""
        if step.name not in ("state", "while"):
            return None
        bound = self.steps[step.operands[0]].operands[-1]
        return bound if self.steps[bound].name == "scan" else None

    def items(self, at: int) -> list[int]:
        """The items of a tuple."""
        items = []
        while self.steps[at].name == "tuple":
            at, item = self.steps[at].operands
            items.append(item)
        return items[::-1]

    def indices(self, step: Step, ranks: list[int]) -> list[int] | None:
        """If the step finds one element of its first operand for each element of some other steps, those steps."""
        if step.name == "searchsorted" or step.name == "take" and ranks[step.operands[0]] == 1:
            return step.operands[1:]
        items = self.items(step.operands[1]) if step.name == "index" else []
        are_values = all(self.steps[item].kind != "notation" for item in items)
        return items if items and are_values and len(items) == ranks[step.operands[0]] else None

    def output_ranks(self, of_inputs: Sequence[int]) -> list[int]:
        ranks = self.ranks(of_inputs)
        return [max(of_inputs, default=0) if spans else ranks[at] for at, spans in zip(self.outputs, self.spans_run)]

    def reached(self, roots: Iterable[int], followed: Callable[[int], Iterable[int]] | None = None) -> set[int]:
        """These steps and all that they are computed from. `followed` gives those of a step's operands that count."""
        found = set(roots)
        pending = list(found)
        while pending:
            at = pending.pop()
            new = set(self.steps[at].operands if followed is None else followed(at)) - found
            found |= new
            pending += new
        return found


@per_function
def of(function: Function) -> Outline:
    return Outline(function)


def remade(step: Step, operands: Sequence[Node], axes: Sequence[int] | None, keepdims: bool = False) -> Node:
    """The same reduction or move of other operands, along other axes."""
    if step.name == "index":
        return operands[0].at(operands[1])
    if step.name == "scan" and axes:
        return Node.scan_step(axes[0], step.word == "reverse")
    options: dict[str, Any] = {}
    if step.kind == "reduction":
        options = {"axis": axes if axes is None else tuple(axes), "keepdims": keepdims}
        if has_keys(step):
            *operands, options["by"] = operands
    elif step.name == "shift":
        *operands, fill = operands
        options = {"edge": step.word or fill}
    elif step.name == "searchsorted":
        options = {"side": step.word}
    if step.kind == "move" and axes:
        options["axis"] = axes[0]
    return Node.call_with(step.name, *operands, **options)


def with_axes(function: Function, change: Callable[[int], int]) -> Replacements:
    """What changes the number of every axis that a function works along."""

    def replacement(step: Step) -> Callable[[list[Node]], Node]:
        return lambda operands: remade(step, operands, list(map(change, step.axes or ())), step.keepdims)

    return {at: (step.operands, replacement(step)) for at, step in enumerate(of(function).steps) if step.axes}


def rewritten(function: Function, replacements: Replacements, dims: Sequence[str] = ()) -> Function:
    """The function with some steps replaced, and the same inputs and results. `dims` are the names that it still uses."""

    def body(arguments: list[Node]) -> list[Node]:
        return _native.apply_by_steps(function, arguments, replacements, of(function).outputs)

    return _native.derive(function, function.inputs, body)._with_form(function._leading, function._several, dims=dims)
