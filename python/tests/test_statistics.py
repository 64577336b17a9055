"""Variances, medians, quantiles, the places of extremes and the `nan` forms, against NumPy."""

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

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = ["median", "nanmedian", "argmin", "argmax", "nanmin", "nanmax", "count_nonzero"]
ROUNDED = ["var", "std", "nanvar", "nanstd", "nansum", "nanprod", "nanmean"]
LEVELS = {"quantile": 0.3, "nanquantile": 0.875, "percentile": 99.5, "nanpercentile": 12}


def sample(rng, shape, dtype):
    """Values with many ties. Floats have both zeros and a few NaN."""
    x = rng.normal(0, 1, shape).round(int(rng.integers(1, 4)))
    if np.dtype(dtype).kind != "f":
        return np.abs(x * 30).astype(dtype)
    x[rng.random(shape) < 0.3 / max(shape)] = np.nan
    return x.astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i8"])
@pytest.mark.parametrize(
    "shape, axis",
    [((1001,), None), ((16, 40, 30), 0), ((300, 5), -1), ((7, 200), 1), ((90, 11), 0), ((6, 5, 40), (0, 2))],
)
def test_as_numpy(rng, shape, axis, dtype):
    x, keepdims = sample(rng, shape, dtype), bool(rng.integers(2))
    x = [x, np.asfortranarray(x), x[::-1], x.astype(x.dtype.newbyteorder())][rng.integers(4)]
    for name in [*EXACT, *ROUNDED, *LEVELS]:
        if "arg" in name and isinstance(axis, tuple) or name == "nanprod" and x.dtype.kind != "f":
            continue
        level = [LEVELS[name]] if name in LEVELS else []
        actual = pf.evaluate(
            f"{name}(x, {'q, ' * len(level)}axis={axis}, keepdims={keepdims})", x=x, **dict(zip("q", level))
        )
        if name in ("nanquantile", "nanpercentile") and axis is not None and dtype == "f4":
            # Along an axis NumPy works these out in f64, and for one row in f32.
            assert_allclose(actual, getattr(np, name)(x, *level, axis=axis, keepdims=keepdims), 1e-6, 1e-7)
            continue
        expected = getattr(np, name)(x, *level, axis=axis, keepdims=keepdims)
        if name in ROUNDED:
            assert_allclose(actual, expected, rtol=2e-4 if dtype == "f4" else 1e-11, atol=1e-5, err_msg=name)
        else:
            assert_array_equal(actual, expected, err_msg=name)
        assert actual.shape == np.shape(expected)
        assert actual.dtype == expected.dtype.newbyteorder("=") or name == "nansum" and dtype == "u1", name


def test_options(rng):
    x, mask = rng.normal(size=(20, 70)), rng.random(70) < 0.5
    assert_allclose(pf.evaluate("std(x, axis=1, ddof=k, where=m)", x=x, m=mask, k=2), x.std(1, ddof=2, where=mask))
    assert_allclose(pf.evaluate("var(z, axis=0)", z=x + 1j * x[::-1]), np.var(x + 1j * x[::-1], 0), strict=True)
    assert_array_equal(pf.evaluate("median(x, axis=1, where=m)", x=x, m=mask), np.median(x[:, mask], 1))
    assert_array_equal(pf.evaluate("quantile(x, [0.1, q], axis=1)", x=x, q=0.7), np.quantile(x, [0.1, 0.7], 1))
    assert pf.evaluate("(argmin(x[x > 0]), percentile(x[x > 0], 5))", x=x) == (
        np.argmin(x[x > 0]),
        np.percentile(x[x > 0], 5),
    )
    assert_array_equal(pf.evaluate("median(x, axis=0)", x=x[:0]), np.full(70, np.nan))


@pytest.mark.parametrize(
    "formula, words",
    [
        ("quantile(x, 1.5)", "from 0 to 1"),
        ("percentile(x, k)", "from 0 to 100"),
        ("quantile(x, x)", "one number"),
        ("quantile(x[:, None] + x[1:], x, axis=0)", "one number"),
        ("quantile(x)", "takes 2 arguments"),
        ("median(x, ddof=1)", "no option `ddof`"),
        ("var(x, 1)", "axis=0"),
        ("argmin(x[:0])", "`argmin` of no elements"),
        ("nanargmax(x * nan)", "missing"),
        ("median(x * 1j)", "real numbers"),
    ],
)
def test_refusals(formula, words):
    with pytest.raises(ValueError, match=words):
        pf.compile(f"input x, k; {formula}")(np.ones(3), -1)


def test_printed_and_pickled(rng):
    f, x = pf.compile("(nanpercentile(x, [5, 95], axis=0), x / std(x, ddof=1), argmax(x))"), rng.normal(size=(9, 4))
    for copy in (pickle.loads(pickle.dumps(f)), pf.compile(str(f))):
        for actual, expected in zip(copy(x), f(x), strict=True):
            assert_array_equal(actual, expected)


def test_masked_arrays(rng):
    x = np.ma.masked_array(rng.integers(0, 9, (80, 6)), rng.random((80, 6)) < 0.4)
    x[:, 2] = np.ma.masked
    median, var, place = pf.evaluate("(median(x, axis=0), var(x, axis=0, ddof=1), argmax(x, axis=0))", x=x)
    assert median.tolist() == np.ma.median(x, 0).tolist()
    assert_allclose(var.filled(-1), x.var(0, ddof=1).filled(-1))
    assert place.tolist() == np.ma.masked_array(x.argmax(0), x.mask.all(0)).tolist()


def test_pandas_and_xarray_skip_nan(rng):
    x = sample(rng, (70, 8), "f8")
    x[:3, 0] = np.nan
    s = pd.Series(x[:, 0])
    actual = pf.evaluate("(median(s), quantile(s, 0.2), std(s, ddof=1), argmin(s))", s=s)
    assert_allclose(actual, [s.median(), s.quantile(0.2), s.std(), s.argmin()], rtol=1e-14)
    assert np.isnan(pf.evaluate("var(s)", s=pd.Series([1, np.inf, 2])))

    a = xr.DataArray(x, dims=["time", "x"], coords={"x": np.arange(8) * 2})
    for name in ["median", "var", "argmax"]:
        xr.testing.assert_allclose(pf.evaluate(f'{name}(a, dim="time")', a=a), getattr(a, name)("time"))
    xr.testing.assert_equal(pf.evaluate('a - median(a, dim="x")', a=a), a - a.median("x"))
    assert_allclose(pf.evaluate('quantile(a, [0.1, 0.9], dim="time")', a=a), a.quantile([0.1, 0.9], "time"))
    assert pf.evaluate("argmax(a)", a=a.T) == np.nanargmax(x.T)
    with pytest.raises(ValueError, match="write `where=mask`"):
        pf.evaluate("argmax(a[a < 1])", a=a)


def test_several_dimensions(rng):
    a = xr.DataArray(rng.normal(size=(5, 6, 7)), dims=["y", "time", "x"], coords={"time": np.arange(6) * 2})
    f = pf.compile("""(median(a, dim=("x", "y")), a / std(a, dim=['y', "x",]), var(a, dim=["x"]))""")
    expected = a.median(["x", "y"]), a / a.std(["x", "y"]), a.var("x")
    for copy in (f, pf.compile(str(f)), pickle.loads(pickle.dumps(f))):
        for actual, wanted in zip(copy(a), expected, strict=True):
            xr.testing.assert_allclose(actual, wanted)
    for dims, words in [('("x", "z")', "no dimension `z`"), ('("x", "x")', "twice")]:
        with pytest.raises(ValueError, match=words):
            pf.evaluate(f"var(a, dim={dims})", a=a)


def test_polars_groups():
    frame = pl.DataFrame({"k": [0, 1, 0, 1, 0, 2], "a": [5, None, 1, 4, 2, None]})
    a = pl.col("a")
    ours = [pf.expr(text).alias(text) for text in ("median(a)", "quantile(a, 0.25)", "argmin(a)", "var(a)")]
    theirs = [a.median(), a.quantile(0.25, "linear"), a.arg_min(), a.var(0)]
    actual = frame.group_by("k").agg(ours).sort("k")
    expected = frame.group_by("k").agg(expr.alias(str(at)) for at, expr in enumerate(theirs)).sort("k")
    for column, wanted in zip(actual.iter_columns(), expected.iter_columns(), strict=True):
        assert column.to_list() == pytest.approx(wanted.to_list())


@pytest.mark.parametrize("chunks", [(4, 5, 3), ((1, 0, 8), -1, 2)])
@pytest.mark.parametrize("options", ["", ", axis=0", ", axis=(0, 2), keepdims=true", ", axis=-2, where=x > -1"])
@pytest.mark.parametrize("masked", [False, True])
def test_over_dask(rng, chunks, options, masked):
    x = rng.integers(-2, 9, (9, 13, 4)).astype("f4")
    x[2, 3, 1] = np.nan
    x = np.ma.masked_array(x, (x == 8) | (np.arange(13) == 5)[:, None]) if masked else x
    names = ["median", "nanmedian", "argmax", "nanargmin", "nanmax", "count_nonzero", "nanstd"]
    f = pf.compile(f"({''.join(f'{name}(x{options}), ' for name in names)} nanquantile(x, [0.1, 0.5]{options}))")
    lazy = f(da.from_array(x, chunks, asarray=False))
    for announced, actual, expected in zip(lazy, dask.compute(*lazy, scheduler="sync"), f(x), strict=True):
        assert (announced.shape, announced.dtype) == (np.shape(expected), np.asarray(expected).dtype)
        assert_allclose(np.ma.filled(actual, -7), np.ma.filled(expected, -7), rtol=1e-6)


def test_a_median_over_dask_is_lazy_or_refused():
    never = da.map_blocks(pytest.fail, da.empty((100, 10**4, 10**4), chunks=(1, -1, -1)), meta=np.zeros((0, 0, 0)))
    composite = pf.evaluate("median(x, axis=0)", x=never)
    assert np.prod(composite.chunksize) * 100 * 8 <= 128 << 20
    with pytest.raises(ValueError, match="a median or a quantile needs all"):
        pf.evaluate("median(x)", x=never)
