"""Scans and cumulative functions, against NumPy, pandas and plain loops: on plain, masked, labelled and chunked arrays."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import pointfuse as pf

ORACLES = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "cummin": lambda x, axis: np.minimum.accumulate(x.ravel() if axis is None else x, axis or 0),
    "cummax": lambda x, axis: np.maximum.accumulate(x.ravel() if axis is None else x, axis or 0),
    "nancumsum": np.nancumsum,
    "nancumprod": np.nancumprod,
}


def smoothed(x, axis, rate=0.25):
    """The exponential average that starts from the first slice."""
    out = np.moveaxis(np.array(x, float), axis, 0)
    for at in range(1, len(out)):
        out[at] = out[at - 1] + rate * (out[at] - out[at - 1])
    return np.moveaxis(out, 0, axis)


def smoothing(first, along):
    return f"level = {first}; scan({along}) {{ level += 0.25*(x - level) }}; level"


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "u8", "f4", "f8"])
def test_cumulative_functions_are_numpys(name, dtype, rng):
    x = rng.choice([0.5, 1, 1, 1, 1, 2], (3, 4, 5)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 2, 3] = np.nan
    for axis in (None, 0, 1, -1):
        assert_array_equal(pf.evaluate(f"{name}(x, axis={axis})", x=x.T), ORACLES[name](x.T, axis=axis), strict=True)


def test_long_sums_are_accurate_and_never_step_back(rng):
    x = (rng.random(1_000_000) ** 8).astype("f4")
    sums = pf.evaluate("cumsum(x)", x=x)
    assert np.all(np.diff(sums) >= 0)
    assert_allclose(sums, np.cumsum(x, dtype="f8"), rtol=3e-6)
    assert_array_equal(sums[:512], np.cumsum(x[:512]))


def test_a_scan_is_pickled_and_may_overwrite_its_input(rng):
    x, function = rng.normal(size=(40, 70)), pickle.loads(pickle.dumps(pf.compile(smoothing("x[:, 0]", "axis=1"))))
    expected = smoothed(x, 1)
    assert_array_equal(function(x, out=x), expected)


def test_numpy_code_is_traced(rng):
    def drawdown(returns):
        wealth = np.cumprod(1 + returns, axis=1)
        return 1 - wealth / np.maximum.accumulate(wealth, axis=1) + returns.cumsum(0) + np.nancumsum(returns)[-1]

    x = rng.normal(0, 0.01, (6, 50))
    assert_array_equal(pf.compile(drawdown)(x), drawdown(x))


def test_masked_steps_are_skipped(rng):
    x = np.ma.masked_greater(rng.normal(size=(5, 30)), 1)
    result = pf.evaluate("cumsum(x, axis=1)", x=x)
    assert_array_equal(result.mask, x.mask)
    assert_array_equal(result.filled(0), x.cumsum(axis=1).filled(0))
    level = pf.evaluate("level = 0; scan { level = 0.5*level + x }; level", x=x[0])
    assert_array_equal(level.mask, x.mask[0])
    assert_array_equal(level.compressed(), pf.evaluate("s = 0; scan { s = 0.5*s + x }; s", x=x[0].compressed()))


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cummin", "cummax"])
def test_tables_keep_their_holes(name):
    series = pd.Series([np.nan, 2, 3, np.nan, 1.5], list("abcde"))
    assert_series_equal(pf.evaluate(f"{name}(x)", x=series), getattr(series, name)())
    nullable = pd.Series([None, 2, 3, None, 1], dtype="Int64")
    assert_series_equal(pf.evaluate(f"{name}(x)", x=nullable), getattr(nullable, name)())
    frame = pd.DataFrame({"p": series, "q": series * 2 + 1})
    assert_frame_equal(pf.evaluate(f"{name}(x, axis=0)", x=frame), getattr(frame, name)())

    table = pl.DataFrame({"x": [None, 2, 3, None, 1, 4], "key": [0, 1, 0, 1, 0, 1]}).lazy()
    ours, theirs = pf.expr(f"{name}(x)").alias("x"), getattr(pl.col("x"), name.replace("cum", "cum_"))()
    for wrap in (lambda e: e, lambda e: e.over("key")):
        polars.testing.assert_frame_equal(table.select(wrap(ours)).collect(), table.select(wrap(theirs)).collect())


def test_dimensions_by_name(rng):
    x = xr.DataArray(rng.normal(size=(4, 9, 5)), {"time": np.arange(9)}, ("lat", "time", "lon"))
    xr.testing.assert_equal(pf.evaluate('cumsum(x, dim="time")', x=x), x.copy(data=x.data.cumsum(axis=1)))
    for along in ('dim="time"', "axis=1"):
        xr.testing.assert_equal(pf.evaluate(smoothing("x[:, 0]", along), x=x), x.copy(data=smoothed(x, 1)))

    # The first value and the rate go by their names too, whatever the order of their axes.
    start, rate = x.isel(time=0, drop=True).T, xr.DataArray(np.full(4, 0.25), dims="lat")
    function = pf.compile('level = start; scan(dim="time") { level += rate*(x - level) }; level')
    assert 'scan(dim="time")' in str(function)
    result = pickle.loads(pickle.dumps(function))(start=start, rate=rate, x=x)
    xr.testing.assert_equal(result.transpose(*x.dims), x.copy(data=smoothed(x, 1)))

    both = 's = 0; scan(dim="time") { s += x }; t = 0; scan(dim="lon", reverse=true) { t += s }; t'
    assert_array_equal(pf.evaluate(both, x=x.chunk(2)), x.data.cumsum(axis=1)[..., ::-1].cumsum(axis=2)[..., ::-1])
    with pytest.raises(ValueError, match="no dimension `day`"):
        pf.evaluate(smoothing(0, 'dim="day"'), x=x)


@pytest.mark.parametrize(
    "text",
    [
        "cumsum(x)",
        "cumsum(x, axis=0) + cummax(x, axis=-1)",
        "x - cumsum(x[0])",
        "sum(cummin(x - shift(x, 1, edge=0), axis=0), axis=0)",
        smoothing("x[0]", "axis=0"),
        smoothing("x[:, 0] * 2", "axis=-1, reverse=true"),
        smoothing("mean(x, axis=1)", "axis=1") + " - mean(x)",
    ],
)
def test_dask_gives_the_same_values_lazily(text, rng):
    x = rng.integers(0, 9, (20, 640)) / 8
    for data in (x, np.ma.masked_equal(x, 0.5)):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
            lazy = pf.evaluate(text, x=da.from_array(data, (7, 200), asarray=False))
        computed, expected = lazy.compute(), pf.evaluate(text, x=data)
        assert_array_equal(np.ma.getmaskarray(computed), np.ma.getmaskarray(expected))
        assert_allclose(np.ma.filled(computed, 0), np.ma.filled(expected, 0), rtol=1e-14)


@pytest.mark.parametrize(
    "text",
    [
        "cumsum(x)",
        "amax(1 - x / cummax(x + k))",
        "cumsum(int(9*x) - shift(int(k*x), 2, edge=0))",
        smoothing("x[1] + mean(floor(x))", ""),
    ],
)
def test_dask_hands_a_long_series_from_chunk_to_chunk(text, rng):
    x = rng.random(3000).astype("f4") * 4
    for data in (x, np.ma.masked_where(np.arange(3000) % 7 == 6, x)):
        arguments = {"k": 3} if "k" in pf.compile(text).inputs else {}
        with dask.config.set({"array.chunk-size": "4KiB"}, scheduler=lambda *_, **__: pytest.fail("it was computed")):
            lazy = pf.evaluate(text, x=da.from_array(data, 700, asarray=False), **arguments)
        computed, expected = lazy.compute(), pf.evaluate(text, x=data, **arguments)
        assert lazy.npartitions == (5 if lazy.ndim else 1)
        assert_array_equal(np.ma.getmaskarray(computed), np.ma.getmaskarray(expected))
        assert_array_equal(np.ma.filled(computed, 0), np.ma.filled(expected, 0), strict=True)


def test_dask_refuses_a_series_that_no_chunk_holds():
    with pytest.raises(ValueError, match="needs each series in one task"):
        pf.evaluate("cumsum(x, axis=1)", x=da.zeros((2, 10**9), chunks=(1, 10**7)))
    assert pf.evaluate("cumsum(x, axis=0)", x=da.zeros((10**4, 10**5), chunks=(100, 10**5))).npartitions > 10
