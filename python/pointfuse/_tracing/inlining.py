"""Calls of a compiled formula from a traced function."""

from typing import Any

import numpy as np

from .._dispatch import Outs, Settings
from .._native import Function
from . import builders
from .real import real, run_at_each_call, settled
from .refusals import refuse_settings
from .values import DTYPES_OF_NUMBERS, TracedScalar, active, node_of, result


def run(function: Function, values: list[Any], out: Outs, settings: Settings) -> list[Any]:
    refuse_settings(out, settings)
    trace = active()
    trace.has_seen_sizes = True
    # A formula's types and shapes may follow from the values of plain integers.
    values = [
        real(x) if type(x) is TracedScalar and x.plain_class is int and function._has_moves else x for x in values
    ]
    values = list(map(settled, values))
    nodes = [None if type(value) in DTYPES_OF_NUMBERS else node_of(value) for value in values]
    is_python = [type(value) is TracedScalar and value.is_python for value in values]
    samples = [
        value if node is None else value.plain_class(1) if is_plain else np.broadcast_to(node.dtype.type(1), node.shape)
        for value, node, is_plain in zip(values, nodes, is_python)
    ]
    described = function._describe(samples, ())
    # As nodes, Python's numbers would have 64 bits, and widen the narrower types beside them.
    has_narrow_types = any(node.dtype.itemsize < 8 or node.dtype == np.complex64 for node in nodes if node)
    if function._is_random or any(is_python) and has_narrow_types or function._has_matrix:
        # Its draws must be made just once, its plain numbers stay plain, and a matrix is one array.
        like = [np.broadcast_to(dtype.type(0), shape) if shape else dtype.type(0) for dtype, shape in described]
        return list(run_at_each_call(lambda *own: function._run(own, None, None, (), None), values, {}, like))
    literals = tuple(None if node else (value, repr(value)) for value, node in zip(values, nodes))
    operands = tuple(node for node in nodes if node)
    return [
        result(trace.add("move", (builders.output_of, function, at, literals, dtype, shape), operands, shape, dtype))
        for at, (dtype, shape) in enumerate(described)
    ]
