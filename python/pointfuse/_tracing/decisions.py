"""Real values, for a function that branches on what it has computed or hands it to code that is not traced.

The value is worked out for the call that is being traced. A later call uses the trace only if it gives the same one.
"""

from typing import Any

import numpy as np

from .._native import Plan
from .graph import ARGUMENT, CAPTURED, Node, Store, Trace, Update
from .places import Place
from .refusals import OUTSIDE, refuse
from .runs import Slots
from .schedule import Scheduler, live_events

MOST_DECISIONS = 8
"""Each is computed from the arguments before a call starts, so many would cost more than the plain function."""

MOST_COMPARED = 4096
"""The elements of a captured array that each call may have to compare with those that the trace saw."""

# What working out one value counts for, beside the operations of the trace.
_OPERATIONS_FOR_A_VALUE = 20


def is_constant(trace: Trace, node: Node) -> bool:
    return not node.origin & ~trace.fixed


def value_of(trace: Trace, node: Node, is_branch: bool = False) -> np.ndarray[Any, Any]:
    """The elements of a node. For a branch, the numbers that it comes from may change as long as it does not."""
    if node in trace.known:
        return trace.known[node]  # type: ignore[no-any-return]
    if node.kind in ("literal", "number"):
        trace.fixed |= node.origin
        return np.array(node.detail if node.kind == "literal" else trace.found[node.detail], node.dtype)
    is_element = node.kind == "view" and not node.shape
    if is_element and is_constant(trace, node) and np.prod(node.viewed.shape) <= MOST_COMPARED:
        # A loop over a constant array works it out just once.
        return value_of(trace, node.viewed)[(*node.detail.starts, ...)]
    reads_arrays = node.origin & (ARGUMENT | CAPTURED)
    has_room = len(trace.decisions) < MOST_DECISIONS
    if reads_arrays and not has_room:
        refuse(
            f"the function branches on the contents of its arrays more than {MOST_DECISIONS} times",
            "write `np.where` for an `if` on each element, or compile one step and keep the loop with its test outside",
        )
    plan = _plan_for(trace, node)
    value: np.ndarray[Any, Any] = plan.run(trace.found)
    if reads_arrays or is_branch and has_room and not is_constant(trace, node):
        trace.decisions.append((plan, value.tobytes()))
    else:
        trace.fixed |= node.origin
    trace.known[node] = value
    return value


def _plan_for(trace: Trace, node: Node) -> Plan:
    trace.count(_OPERATIONS_FOR_A_VALUE + len(trace.events) // 100)
    result, slots = Store(Place.new(node.shape, node.dtype), (node,)), Slots()
    events = live_events([*trace.events, result], [result.place.buffer])
    for event in events:
        places = event.places if isinstance(event, Update) else [event.place] if isinstance(event, Store) else []
        if any(place.buffer.source for place in places):
            refuse(
                "this needs a real value from an argument that the function has already changed",
                f"compile one step and keep the test outside it, or {OUTSIDE}",
            )
    returned = ("whole", slots.for_result(result.place))
    return slots.plan(Scheduler(trace, events, [result]).runs(), returned, trace.found)
