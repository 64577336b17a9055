"""The memory of large results is used again, and then given back."""

import time
import tracemalloc

import numpy as np
import polars as pl
import psutil
import pytest

import pointfuse as pf

# The C library hands anything so large straight back to the system.
ROWS = 5 << 20


def test_a_result_is_an_ordinary_array():
    x = np.arange(ROWS, dtype=float)
    first, second = pf.evaluate("x + 1"), pf.evaluate("x + 2")
    assert first.flags.owndata and first.base is None and not np.shares_memory(first, second)
    view = second[-2:]
    del second
    pf.evaluate("x + 3")
    assert view.tolist() == [ROWS, ROWS + 1]
    first.resize(ROWS + 1, refcheck=False)
    assert first[-2:].tolist() == [ROWS, 0]
    first.resize(2, refcheck=False)
    assert first.tolist() == [1, 2]
    assert np._core.multiarray.get_handler_name() == "default_allocator"


def test_tracemalloc_sees_a_result():
    x = np.zeros(ROWS)
    tracemalloc.start()
    try:
        pf.evaluate("x + 1")
        now, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert now < x.nbytes <= most


@pytest.mark.parametrize("make", [np.array, pl.Series])
def test_memory_is_used_again_and_then_given_back(make):
    x, process = make(np.ones(ROWS)), psutil.Process()

    def wait_until_below(limit):
        deadline = time.monotonic() + 60
        while process.memory_info().rss >= limit:
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def address(result):
        return np.asarray(result).ctypes.data

    results = [pf.evaluate("x + 1", x=x) for _ in range(10)]
    addresses, full = set(map(address, results)), process.memory_info().rss
    results.clear()
    assert process.memory_info().rss < full - 3 * 8 * ROWS
    assert address(pf.evaluate("x + 1", x=x)) in addresses
    wait_until_below(full - 9.5 * 8 * ROWS)
