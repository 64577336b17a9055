"""Dask arrays, against the same calls on whole arrays."""

import os
import time

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import sympy as sp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pointfuse as pf

CHUNKINGS = [-1, (4, 5), ((1, 0, 8), (11, 1, 1))]


@pytest.fixture
def x(rng):
    return rng.uniform(0.5, 1.5, (9, 13))


def computed(lazy):
    """Its value, which must be as it was announced."""
    assert isinstance(lazy, da.Array)
    value = lazy.compute(scheduler="sync")
    assert (value.shape, value.dtype) == (lazy.shape, lazy.dtype)
    return value


def test_nothing_runs_until_it_is_asked_for():
    never = da.from_delayed(dask.delayed(pytest.fail)("computed"), (10**6, 10**6), "f4")
    result = pf.evaluate("x - mean(x, axis=0)*k", x=never, k=2.0)
    assert (result.shape, result.dtype) == (never.shape, np.float32)


@pytest.mark.parametrize("chunks", CHUNKINGS)
def test_elements_and_draws_do_not_depend_on_chunks(x, chunks):
    f = pf.compile("(sin(x)*row + column + k + normal(), uniform() < 0.5)")
    values = {"x": x, "row": x[0], "column": x[:, :1], "k": 2}
    lazy = values | {"x": da.from_array(x, chunks), "row": da.from_array(x[0], 6)}
    for shape in [(), (2, 1, 1)]:
        for actual, expected in zip(f(**lazy, seed=5, shape=shape), f(**values, seed=5, shape=shape), strict=True):
            assert_array_equal(computed(actual), expected, strict=True)


def test_a_fresh_seed_belongs_to_the_result():
    first, second = (pf.evaluate("x + uniform()", x=da.zeros(6, chunks=2)) for _ in range(2))
    assert_array_equal(computed(first), computed(first))
    assert len({*computed(first), *computed(second)}) == 12


@pytest.mark.parametrize("chunks", CHUNKINGS[1:])
@pytest.mark.parametrize(
    "formula",
    [
        "(sum(x), prod(x, axis=0), mean(f32(x), axis=-1, keepdims=true), mean(u8(9*x)), sum(x > 1), mean(x*1j))",
        "(amin(x), amax(u8(9*x), axis=1), any(x > 1.45, axis=0), all(x > 0.6, axis=1))",
        "(x - mean(x, axis=0), sqrt(mean((x - mean(x))^2)), sum(sum(x)), 1.5)",
        "u = uniform(); (mean(u), normal() + u - amax(u*x, axis=0))",
    ],
)
def test_reductions_are_combined(x, chunks, formula):
    lazy = pf.evaluate(formula, x=da.from_array(x, chunks), seed=1)
    for actual, expected in zip(lazy, pf.evaluate(formula, x=x, seed=1), strict=True):
        assert_allclose(computed(actual), expected, rtol=1e-6 if expected.dtype == "f4" else 1e-12, strict=True)


def test_masked_chunks(x):
    masked = np.ma.masked_less(x, 0.9)
    result = computed(pf.evaluate("x - mean(x, axis=0)", x=da.from_array(masked, 3, asarray=False)))
    assert_allclose(result.filled(9), (masked - masked.mean(0)).filled(9), atol=1e-15)


def test_inside_xarray(x):
    array = xr.DataArray(x, dims=["a", "b"])
    result = pf.evaluate("x - mean(x, axis=1)", x=array.chunk(4))
    assert_allclose(computed(result.data), array - array.mean("b"), atol=1e-15)


def test_matrices(x):
    f = pf.compile(sp.Matrix([[sp.Symbol("x"), 1]]))
    assert_array_equal(computed(f(da.from_array(x, 4))), f(x))


def test_wrong_calls_fail_at_once(x):
    lazy = da.from_array(x, 4)
    with pytest.raises(ValueError, match="no axis 2"):
        pf.evaluate("sum(lazy, axis=2)")
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        pf.evaluate("x", x=lazy[lazy > 1])
    with pytest.raises(TypeError, match="store"):
        pf.evaluate("lazy", out=x)


def test_a_cluster_survives_the_death_of_a_worker(tmp_path, rng):
    marker = tmp_path / "killed"

    def die_once(block, block_id):
        if block_id == (9,) and not marker.exists():
            marker.touch()
            os._exit(1)
        time.sleep(0.01)
        return block

    x = rng.random(16_000)
    f = pf.compile("y = sin(x) + normal(); (y, mean(y))")
    lazy = f(da.from_array(x, 1000).map_blocks(die_once, meta=x[:0]), seed=9)
    with (
        distributed.LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        distributed.Client(cluster) as client,
    ):
        values, mean = client.gather(client.compute(lazy))
    assert marker.exists()
    assert_array_equal(values, f(x, seed=9)[0])
    assert mean == pytest.approx(values.mean(), rel=1e-12)


def test_partial_sums_and_products_of_integers_do_not_wrap():
    a = da.from_array(np.full((2, 2), 2**62), chunks=1)
    assert pf.evaluate("sum(a // 4)").compute() == 2**62
    for formula in ("sum(a)", "sum(a, axis=1)", "prod(a, axis=0)"):
        with pytest.raises(OverflowError):
            pf.evaluate(formula, a=a).compute()


def test_partial_products_of_floats_stay_in_range():
    x = np.repeat([2.0**900, 3.0, 2.0**-900], [40, 2, 40])
    table = np.stack([x, np.arange(82.0) ** 40], axis=1)
    assert pf.evaluate("prod(x)", x=da.from_array(x, 3)).compute() == 9
    assert pf.evaluate("prod(x * 1j)", x=da.from_array(x, 3)).compute() == -9
    assert_array_equal(pf.evaluate("prod(x, axis=0)", x=da.from_array(table, (5, 1))).compute(), [9, 0])
    assert pf.evaluate("prod(x)", x=da.from_array(np.ma.masked_equal(x, 3.0), 7)).compute() == 1
