"""The rules for missing values, in each kind of container that can hold them."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import pointfuse as pf

NAN = np.nan


def masked(items, hidden=0):
    return np.ma.array([hidden if item is None else item for item in items], mask=[item is None for item in items])


def masked_like(items):
    return masked(items, next((item for item in items if item is not None), False))


def in_chunks(items):
    whole = pa.array(items, None if any(item is not None for item in items) else pa.bool_())
    return pa.chunked_array([whole[:1], whole[1:]])


def nullable(items):
    return pd.array(items, None if any(item is not None for item in items) else "boolean")


CONTAINERS = {
    "masked": masked_like,
    "dask": lambda items: da.from_array(masked_like(items), 2, asarray=False),
    "pandas array": nullable,
    "pandas index": lambda items: pd.Index(nullable(items)),
    "pandas": lambda items: pd.Series(nullable(items)),
    "pandas on arrow": lambda items: pd.Series(pd.arrays.ArrowExtensionArray(in_chunks(items))),
    "polars": pl.Series,
    "pyarrow": in_chunks,
}


def plainly(result):
    """A list or a number, with None for what is missing."""
    if isinstance(result, tuple):
        return tuple(map(plainly, result))
    if isinstance(result, da.Array):
        result = result.compute(scheduler="sync")
    if result is None or result is np.ma.masked or result is pd.NA:
        return None
    if isinstance(result, (pa.Array, pl.Series, pd.Series, pd.api.extensions.ExtensionArray)):
        return pa.array(result, from_pandas=False).to_pylist()
    return result.tolist()


@pytest.fixture(params=CONTAINERS)
def run(request):
    make = CONTAINERS[request.param]
    return lambda formula, **columns: plainly(pf.evaluate(formula, {k: make(v) for k, v in columns.items()}))


def test_a_value_is_missing_if_what_it_reads_is(run):
    assert run("(a*2, b*2, a + b)", a=[4, None, 6], b=[None, 2, 9]) == ([8, None, 12], [None, 4, 18], [None, None, 15])


def test_the_branch_not_taken_has_no_effect(run):
    assert run("where(c, a, b)", a=[4, None, 6], b=[None, 2, 9], c=[1, 0, 1]) == [4, 2, 6]
    assert run("where(ok, q, 0)", ok=[True, None], q=[1, 2]) == [1, None]


def test_logic_has_three_values(run):
    assert run("(p | q, p & q)", p=[True, False], q=[None, None]) == ([True, None], [None, False])


def test_the_words_for_missing_values(run):
    columns = {"a": [4, None, 6], "b": [None, 2, 9]}
    assert run("(coalesce(a, b, 0), fmin(a, b))", **columns) == ([4, 2, 6], [4, 2, 6])
    assert run("(isnull(a), isnan(b))", **columns) == ([False, True, False], [True, False, False])
    assert run("where(a > 5, null, a)", **columns) == [4, None, None]
    assert run("where(a > 5, null, a)", a=[4, 5, 6]) == [4, 5, None]


def test_reductions_skip_it(run):
    assert run("p / sum(p)", p=[None, 1.0, 3.0]) == [None, 0.25, 0.75]
    assert run("(count(p), mean(p), amin(p), amax(p), prod(p))", p=[None, None, 2, 6]) == (2, 4, 2, 6, 12)
    assert run("x = where(p > 9, p, null); (sum(x), count(x), mean(x), amax(x))", p=[None, 1.0]) == (0, 0, None, None)


def test_a_reduction_of_nothing_keeps_its_type(run):
    assert run("coalesce(amax(where(p > 9, p, null)), q)", p=[None, 1], q=[2**53 + 1, 0]) == [2**53 + 1, 0]


def test_it_is_not_a_number(run):
    assert run("(int(q), q > 0)", q=[None, 1.5]) == ([None, 1], [None, True])


def test_integers_stay_exact(run):
    assert run("q + 2", q=[2**53 + 1, None]) == [2**53 + 3, None]


def test_it_runs_no_loop_and_raises_no_error():
    n = masked([3, None], hidden=2**62)
    for column in [n, pd.arrays.IntegerArray(n.data, n.mask), pa.array(n.data, mask=n.mask)]:
        assert plainly(pf.evaluate("s = 0; for i in 0..n { s += i }; (s, n*n*n)", n=column)) == ([3, None], [27, None])


def test_an_output_that_cannot_be_missing_has_nan_or_is_refused():
    for make in [masked, nullable, pl.Series, lambda items: pd.Series(nullable(items))]:
        a = make([1, None])
        np.testing.assert_array_equal(pf.evaluate("a / 2", out=np.zeros(2)), [0.5, NAN])
        with pytest.raises(ValueError, match="coalesce"):
            pf.evaluate("a + 1", out=np.zeros(2, int))
        assert pf.evaluate("coalesce(a + 1, -1)", out=np.zeros(2, int)).tolist() == [2, -1]
    np.testing.assert_array_equal(pf.evaluate("where(x > 1, null, x)", x=[1.0, 2]), [1, NAN])


def test_a_traced_function_keeps_them(run):
    def standardised(x, y):
        return np.where(y > 0, (x - x.mean()) / x.std(ddof=1), x.max())

    assert run(standardised, x=[1.0, None, 3, 5], y=[1, 1, None, 0]) == [-1, None, None, 5]
    assert run(lambda x: x.var(ddof=0) + x.sum(), x=[1, None, 3]) == 5


@pytest.mark.parametrize(
    "make", [pd.Series, xr.DataArray, lambda items: xr.DataArray(items).chunk(1)], ids=["pandas", "xarray", "dask"]
)
def test_pandas_and_xarray_skip_nan_in_reductions(make):
    a = make([1, NAN, 3])
    np.testing.assert_array_equal(pf.evaluate("a - mean(a)"), [-1, NAN, 1])
    totals = pf.evaluate("(sum(a), prod(a), amin(a), amax(a), count(a), mean(sqrt(a - 2)), mean(a*nan), amax(a*nan))")
    np.testing.assert_array_equal(list(map(float, totals)), [4, 3, 1, 3, 2, 1, NAN, NAN])
    np.testing.assert_array_equal(pf.evaluate("coalesce(a, 0) + (a > 0)"), [2, 0, 4])
    assert np.isnan(float(pf.evaluate("sum(a)", a=make([np.inf, -np.inf, 1]))))


def test_other_data_does_not_skip_nan():
    for make in [np.array, np.ma.array, pl.Series, pa.array, da.from_array]:
        assert np.isnan(plainly(pf.evaluate("sum(a)", a=make([1.0, NAN]))))


def test_a_sum_that_is_nan_in_one_chunk_is_not_skipped():
    assert np.isnan(pf.evaluate("sum(a)", a=xr.DataArray([np.inf, -np.inf, 1, 2]).chunk(2)))


def test_null_in_plain_chunks_is_skipped_across_them():
    x = da.from_array(np.arange(6.0), 2)
    formula = "y = where(x < 2, null, x); (amin(y), y - mean(y), isnull(mean(where(x > 9, x, null))))"
    least, centred, is_null = da.compute(*pf.evaluate(formula))
    assert (least, is_null, type(centred)) == (2, True, np.ndarray)
    np.testing.assert_array_equal(centred, [NAN, NAN, -1.5, -0.5, 0.5, 1.5])


@pytest.mark.parametrize("formula", ["a / a", "coalesce(a, 1) / coalesce(a, 1)", lambda a: a / a])
def test_nan_in_a_nullable_pandas_result_is_na(formula):
    for a in [pd.array([0, 2]), pd.Series([0, 2], dtype="Int64")]:
        result = pf.evaluate(formula, a=a)
        assert (str(result.dtype), list(result.isna())) == ("Float64", [True, False])


def test_a_variable_or_a_column_may_be_named_null():
    null = np.array([2.0])
    assert pf.evaluate("null + 1") == pf.evaluate("null + 1", {"null": null}) == 3
    for table in [pd.DataFrame, pl.DataFrame, lambda columns: pa.table(columns).to_reader()]:
        assert plainly(pf.evaluate("null + 1", table({"null": null}))) == [3]
    f = pf.compile("a + null")
    assert f(1, 2) == f(1, null=2) == f(a=1, null=2) == 3
