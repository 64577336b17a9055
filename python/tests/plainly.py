"""Compares a compiled function with its plain run: the results, their types, and what becomes of the arguments."""

import copy
import warnings

import numpy as np

import pointfuse as pf


def assert_same(actual, expected, tolerance=1e-9):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()), tolerance)
    elif isinstance(expected, (tuple, list)):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    elif isinstance(expected, (np.ndarray, np.generic, float, complex)):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "fc":
            tolerance = max(tolerance, 2e-5 * (expected.real.itemsize == 4))
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale / 100)
        else:
            np.testing.assert_array_equal(actual, expected)
    elif hasattr(expected, "__dict__") and not callable(expected):
        assert_same(vars(actual), vars(expected), tolerance)
    else:
        assert actual == expected


def check(function, *arguments, compiled=None, tolerance=1e-9):
    """Calls both on copies of the arguments, twice, so that the second call finds the first one's trace."""
    compiled = compiled or pf.compile(function)
    for _ in range(2):
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = function(*theirs)
        actual = compiled(*ours)
        assert_same(actual, expected, tolerance)
        assert_same(ours, theirs, tolerance)
        assert sharing(actual, ours) == sharing(expected, theirs)
    return compiled


def sharing(results, arguments):
    """Which of the results are one of the arrays before them, and which share memory with one."""
    results = results if isinstance(results, (tuple, list)) else [results]
    arrays = [value for value in (*arguments, *results) if isinstance(value, np.ndarray)]
    return [(a is b, np.shares_memory(a, b)) for at, a in enumerate(arrays) for b in arrays[:at]]
