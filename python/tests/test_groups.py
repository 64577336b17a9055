"""Reductions by groups and histograms, against NumPy and pandas."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pointfuse as pf

REDUCTIONS = {"sum": "sum", "count": "count", "mean": "mean", "amin": "min", "amax": "max", "var": "var", "std": "std"}


@pytest.fixture
def frame(rng):
    x = rng.normal(0, 1, 500) * 10.0 ** rng.integers(-3, 4, 500)
    return pd.DataFrame({"x": np.where(rng.random(500) < 0.1, np.nan, x), "k": rng.integers(0, 7, 500)}).set_axis(
        rng.permutation(500)
    )


@pytest.mark.parametrize("name", REDUCTIONS)
def test_as_pandas_and_polars(frame, name):
    options = "by=k, ddof=1" if name in ("var", "std") else "by=k"
    groups, table = frame.groupby("k").x, pl.DataFrame(frame.to_dict("list")).fill_nan(None)
    for source in (frame, frame.convert_dtypes(), table):
        assert_allclose(np.asarray(pf.evaluate(f"{name}(x, {options})", source)), groups.agg(REDUCTIONS[name]), 1e-11)
    for text in (f"{name}(x, {options})[k]", f"{name}(x, {options}, keepdims=true)"):
        expected = groups.transform(REDUCTIONS[name])
        pd.testing.assert_series_equal(pf.evaluate(text, frame), expected, check_names=False)
        assert_allclose(table.lazy().with_columns(y=pf.expr(text)).collect()["y"], expected, 1e-11)


def test_missing_keys_and_empty_groups():
    table = pl.DataFrame({"x": [1, 2, None, 2**53 + 1], "k": [0, None, 1, 3]})
    results = pf.evaluate("(sum(x, by=k), amax(x, by=k), count(x, by=k, keepdims=true))", table)
    assert [x.to_list() for x in results] == [[1, 0, 0, 2**53 + 1], [1, None, None, 2**53 + 1], [1, None, 0, 1]]
    assert table.select(pf.expr("bincount(k)")).to_series().to_list() == [1, 1, 0, 1]


def test_labels_line_up_terms_and_keys(frame, rng):
    with pytest.raises(ValueError, match="different labels"):
        pf.evaluate("mean(x, by=k)[k]", x=frame.x, k=frame.k.sort_index())
    assert_array_equal(pf.evaluate("bincount(k[x > 0])", frame), np.bincount(frame.k[frame.x > 0]))
    edges = frame.x.quantile([0, 0.3, 1])
    assert_array_equal(pf.evaluate("histogram(x, b)", x=frame.x, b=edges)[0], np.histogram(frame.x.dropna(), edges)[0])

    heat = xr.DataArray(rng.random((3, 8, 2)), dims=["y", "time", "x"])
    month = xr.DataArray(np.arange(8) % 3, dims=["time"], name="month")
    means = pf.compile('input t, month; mean(t, by=month, dim="time")')
    assert_allclose(pickle.loads(pickle.dumps(means))(heat, month), heat.groupby(month).mean().transpose("y", ..., "x"))
    anomaly = pf.evaluate('t - mean(t, by=month, dim="time", keepdims=true)', t=heat, month=month)
    xr.testing.assert_allclose(anomaly, (heat.groupby(month) - heat.groupby(month).mean()).drop_vars("month"))


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i8"])
def test_histograms_as_numpy(rng, dtype):
    x = np.abs(rng.normal(0, 30, (50, 41))).round(1).astype(dtype)
    for bins, ends in [(10, None), (257, None), (30, (0.1, 60.1)), (1, (5, 5)), (np.array([0, 0.1, 7, 7, 50]), None)]:
        for w in (None, rng.random(x.shape)):
            text = f"histogram(x, bins, range={ends}, weights={'None' if w is None else 'w'})"
            counts, edges = pf.evaluate(text, {"x": x, "bins": bins, "w": w})
            expected = np.histogram(x, bins, ends, weights=w)
            assert_array_equal(edges, expected[1], strict=True)
            assert_allclose(counts, expected[0], 1e-9, strict=True)


LAZY = [
    "sum(x, by=k, groups=6), mean(x, by=k, groups=6), std(x, by=k, groups=6), sum(f32(x), by=k, groups=6)",
    "sum(x, by=k[:, :1], groups=6, axis=0), amin(x, by=k[0], groups=6, axis=1), count(x, by=k, groups=6, axis=-1)",
    "x - mean(x, by=k, groups=6)[k], amax(x, by=k[:, :1], groups=6, keepdims=true)",
    "mean(k, by=x > 0, groups=2), any(x > 9, by=k, groups=6), sum(1 / (k - 2), by=k, groups=6, where=x > 0)",
    "bincount(k, minlength=6), bincount(k[x > 0], x[x > 0], 6)",
    "histogram(x, 7)",
    "histogram(x, [-1, 0, 5], weights=k)",
]


@pytest.mark.parametrize("text", LAZY)
def test_over_dask_with_the_same_bits(rng, text):
    x, k = rng.normal(0, 1, (60, 7)) * 10.0 ** rng.integers(-3, 4, (60, 7)), rng.integers(0, 5, (60, 7))
    function = pf.compile("input x, k; " + text)
    for data in (x, np.ma.masked_greater(x, 50)):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
            lazy = function(da.from_array(data, (11, 4), asarray=False), da.from_array(k, (22, 7)))
        for ours, whole in zip(dask.compute(*lazy, scheduler="sync"), function(data, k), strict=True):
            assert_array_equal(np.ma.getmaskarray(ours), np.ma.getmaskarray(whole))
            assert_array_equal(np.ma.filled(ours, 0), np.ma.filled(whole, 0), strict=True)


def test_over_dask_the_number_of_groups_is_given():
    keys = np.arange(10) % 3
    with pytest.raises(ValueError, match="give `groups=`"):
        pf.evaluate("sum(1, by=k)", k=da.from_array(keys, 4))
    with pytest.raises(IndexError, match="key 2 is out of range for 2 groups"):
        pf.evaluate("bincount(k, minlength=2)", k=da.from_array(keys, 4)).compute()
    assert pf.evaluate("sum(x, by=k)", x=da.ones(10, chunks=4), k=keys).compute().tolist() == [4, 3, 3]
