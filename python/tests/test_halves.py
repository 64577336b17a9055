"""Arrays of `float16` and `bfloat16`. The oracle is the same work in `float32`, rounded once by NumPy or `ml_dtypes`."""

import subprocess
import sys

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
import xarray as xr
from plainly import check

import pointfuse as pf

F16, BF16, F32 = map(np.dtype, [np.float16, ml_dtypes.bfloat16, np.float32])


@pytest.fixture(params=[F16, BF16], ids=str)
def half(request):
    return request.param


@pytest.fixture
def x(half, rng):
    values = rng.uniform(-4, 4, 240).astype(half)
    values[::7] = 0.1
    return values


def assert_bits(actual, expected):
    """Equal types, holes and values."""
    assert (actual.dtype, np.shape(actual)) == (expected.dtype, np.shape(expected))
    holes = np.ma.getmaskarray(expected)
    np.testing.assert_array_equal(np.ma.getmaskarray(actual), holes)
    np.testing.assert_array_equal(*(np.ma.getdata(own)[~holes].astype(float) for own in (actual, expected)))


def test_arrays_are_computed_in_single_precision(x, half):
    wide = x.astype(F32)
    assert_bits(pf.evaluate("x * 1e6 / 3e5 + 0.1"), (wide * 1e6 / 3e5 + 0.1).astype(half))
    assert_bits(pf.evaluate("f32(x / 3)"), wide / 3)
    assert_bits(pf.evaluate("x[::-3] == 0.1"), x[::-3] == half.type(0.1))
    assert_bits(pf.evaluate(f"{half.name}(wide / 3)"), (wide / 3).astype(half))
    swapped = x.astype(F16).astype(F16.newbyteorder())
    assert_bits(pf.evaluate("swapped / 3"), (swapped.astype(F32) / 3).astype(F16))


def test_scalars_keep_their_types(x, half):
    third = half.type(1 / 3)
    assert_bits(pf.evaluate("x * third"), (x.astype(F32) * np.float32(third)).astype(half))
    total = pf.evaluate("sum(ones)", ones=np.ones(4096, half))
    assert type(total) is half.type and total == 4096
    assert type(pf.evaluate("third + 1")) is half.type


def test_out_is_rounded_once(x, half):
    narrow, wide = np.empty_like(x), np.empty(x.shape, F32)
    pf.evaluate("(x / 3, x / 3)", out=(narrow, wide))
    assert_bits(wide, x.astype(F32) / 3)
    assert_bits(narrow, wide.astype(half))
    with pytest.raises(pf.FormulaError, match="could lose values"):
        pf.evaluate("n + 1", n=np.arange(240), out=narrow)
    with pytest.raises(ValueError, match="overlap"):
        pf.evaluate("(1.0, 2.0)", out=(narrow[1:], narrow[:-1]))


def test_other_added_types_are_refused():
    for dtype in [ml_dtypes.float8_e5m2, "V2", np.dtypes.StringDType()]:
        with pytest.raises(TypeError, match="not supported"):
            pf.evaluate("x", x=np.zeros(2, dtype))


def test_a_result_of_bfloat16_asks_for_its_package():
    code = """if True:
        import sys; sys.modules["ml_dtypes"] = None
        import pointfuse as pf
        print(pf.evaluate("f32(bf16(x))", x=[257.0]))
        pf.evaluate("bf16(x)", x=[257.0])"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.stdout == "[256.]\n" and "install `ml_dtypes`" in done.stderr


def test_a_matrix_is_single(x):
    u = sympy.Symbol("u")
    matrix = pf.compile(sympy.Matrix([u / 3, 100_000]))(x)
    assert matrix.dtype == F32 and np.all(matrix[1] == 100_000)


@pytest.mark.filterwarnings("error")
def test_masked_arrays(x, half):
    m = np.ma.MaskedArray(x, x > 2)
    assert_bits(pf.evaluate("m / 3"), np.ma.MaskedArray((x.astype(F32) / 3).astype(half), x > 2))
    assert_bits(pf.evaluate("mean(m)"), pf.evaluate("mean(f32(m))").astype(half))
    assert pf.evaluate("amin(m, where=m > 0.099) == 0.1") == (x[x > 0.099].min() == half.type(0.1))
    m.fill_value = half.type(-8)
    assert pf.evaluate("m + 1").fill_value == -8


def test_labels(x, half):
    x[3] = np.nan
    wide = x.astype(F32)
    expected = pf.evaluate("(wide - nanmean(wide)) / 3").astype(half)
    for labelled in [pd.Series(x), xr.DataArray(x)]:
        assert_bits(pf.evaluate("(v - mean(v)) / 3", v=labelled).to_numpy(), expected)
        assert_bits(pf.compile(lambda v: v * 1e6 / 3e5)(labelled).to_numpy(), (wide * 1e6 / 3e5).astype(half))
    beside = pf.evaluate("v / n", v=pd.Series(x[:2]), n=pd.Series([3, None], dtype="Int8"))
    assert beside.dtype == "Float32" and beside.tolist() == [float((wide[:1] / 3).astype(half)[0]), pd.NA]


def test_arrow_and_polars():
    values, nulls = np.array([0.1, 7, 60_000], F16), np.array([False, True, False])
    column = pa.array(values, mask=nulls)
    expected = pa.array((values.astype(F32) * 1000 / 3000).astype(F16), mask=nulls)
    f, series = pf.compile("x * 1000 / 3000"), pl.Series("x", column)
    assert f(column) == f(pa.chunked_array([column[:1], column[1:]])) == expected
    assert f(series).to_arrow() == expected
    assert series.to_frame().lazy().select(f(pl.col("x"))).collect()["x"].to_arrow() == expected
    assert f(pd.Series(pd.arrays.ArrowExtensionArray(column))).array.__arrow_array__().combine_chunks() == expected

    for given in [column, pa.chunked_array([column[:1], column[1:]])]:
        assert_bits(pf.evaluate("bf16(given)"), np.ma.MaskedArray(values.astype(F32).astype(BF16), nulls))
    with pytest.raises(pl.exceptions.ComputeError, match=r"write `f32\(\.\.\.\)`"):
        series.to_frame().select(pf.expr("bf16(x)"))


OVER_CHUNKS = [
    "x / 3",
    "(x / 3)[::-1] * 3 - x",
    "(x[::-1] == 0.1, amin(x, where=x > 0.099) == 0.1, shift(x, 1) == 0.1)",
    "amax(x / 3) - x",
    "(argmax(x / 3 + 100), argmin(x), amax(x))",
    "stack([x / 3, x, 0.1])[0] - x * 0.33",
    "(x / 3)[k] - x[k] * 0.33",
    "median(x / 3) - x",
    "cumsum(x / 3) - cummax(x)",
    "level = x[0] / 3; scan { level += (x - level) / 3 }; level",
    "(mean(x / 3, by=k, groups=4)[k] - x, sum(x, by=k, groups=4) / 3, amax(x, by=k, groups=5))",
    # These totals are exact in `float32`, whatever their order, and far beyond the digits of a half.
    "n = round(x * 30); (sum(n) + 1, mean(n) - n, f32(sum(n)), sum(f16(n)) - 0.25, prod(where(k == 0, 2, 1) + 0*x) / 2^50)",
]


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("formula", OVER_CHUNKS)
def test_dask_gives_the_bits_of_one_call(x, formula, is_masked):
    given = {
        "x": np.ma.MaskedArray(x, np.arange(240) % 11 == 5, fill_value=0) if is_masked else x,
        "k": np.arange(240) % 4,
    }
    f = pf.compile(formula)
    expected = f(**{name: given[name] for name in f.inputs})
    # A series is then too long for one task.
    with dask.config.set({"array.chunk-size": "200B" if "cum" in formula or "scan" in formula else "1MiB"}):
        lazy = f(**{name: da.from_array(given[name], 100, asarray=False) for name in f.inputs})
    lazy, expected = (own if isinstance(own, tuple) else (own,) for own in (lazy, expected))
    for own, found, wanted in zip(lazy, dask.compute(*lazy, scheduler="sync"), expected, strict=True):
        assert own.dtype == wanted.dtype
        assert_bits(found, wanted)


def stencil(x):
    for _ in range(7):
        x = (x[:-2] + x[2:] + x[1:-1]) / 3
    return x


def beside_plain_code(x):
    y = x / 3
    return (np.roll(y, 1) + y[np.argsort(x)] + np.stack([y, x])[0]) / 7 - y.reshape(12, 20).ravel()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 1e6 / 3e5 + 0.1,
        lambda x: (x / 3, x / 3 - x * 0.33, (x / 3).max(), np.round(x * 1e5 / 7e4, 1) / 3),
        lambda x: np.where(x > 0, np.maximum(x / 3, 0.7), -x / 7) * 3,
        lambda x: np.cumsum(np.round(x * 30)) - np.round(x * 30).sum() + np.max(x / 3, initial=0.5),
        stencil,
        beside_plain_code,
    ],
)
def test_numpy_code_rounds_once(x, half, function):
    with np.errstate(all="ignore"):
        types, wide, found = function(x), function(x.astype(F32)), pf.compile(function)(x)
    for model, exact, own in zip(*(own if isinstance(own, tuple) else [own] for own in (types, wide, found))):
        assert type(own) is type(model)
        assert_bits(own, exact.astype(model.dtype))


def stored(x, y):
    y[:] = x / 3
    return y.astype(F32), (x / 3).astype(x.dtype).astype(F32), np.sort(x / 3), (x * x).astype(x.dtype) - 1


def test_numpy_code_rounds_what_it_stores(x, half):
    y, third = np.zeros_like(x), (x.astype(F32) / 3).astype(half)
    found = pf.compile(stored)(x, y)
    square = (x.astype(F32) ** 2).astype(half).astype(F32)
    for own, wanted in zip([y, *found], [third, *[third.astype(F32)] * 2, np.sort(third), (square - 1).astype(half)]):
        assert_bits(own, wanted.astype(own.dtype))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x == 0.1, x[:3] + np.ones(3, "u1"), x[:3] * np.ones(3, "i2"), x + F16.type(2), x * np.float64(3)),
        lambda x: (np.nextafter(x, x + x), np.argmax(x), np.abs(x).min(axis=0), np.full_like(x, 0.1)),
        lambda x: (np.round(x[:4]) @ np.round(x[:4]), np.dot(np.round(x[:4]), np.round(x[:4]))),
        lambda x: (np.round(x).sum(dtype=F32), np.add(x.astype(F32), 1, dtype=F16), x[x > 0].max(), max(x)),
        lambda x: (np.nan_to_num(x.astype(F16) * 60_000), np.histogram(x.astype(F16), 7)),
    ],
)
def test_numpy_code_has_its_types(x, function):
    check(function, x, tolerance=0)


def test_a_new_scalar_is_not_traced_again(x, half):
    calls = []

    @pf.compile
    def scaled(x, a):
        calls.append(1)
        return x * a

    for a in map(half.type, [2, 3, 5, 7]):
        assert_bits(scaled(x, a), x * a)
    assert len(calls) <= 2
