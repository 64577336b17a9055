"""Arrow's PyCapsule interface, against pyarrow's own arithmetic and against calls on masked arrays."""

import datetime
import decimal
import gc
import re
from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sympy
from polars.testing import assert_series_equal

import pointfuse as pf

NUMBERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


class ForeignArray:
    """Has one method of the interface, and nothing else."""

    def __init__(self, data):
        self._data = data

    def __arrow_c_array__(self, requested_schema=None):
        return self._data.__arrow_c_array__()


class ForeignStream:
    def __init__(self, data):
        self._data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self._data.__arrow_c_stream__()


def column(rng, dtype, rows, nulls=0.3):
    values = rng.random(rows) < 0.5 if dtype == "bool" else rng.uniform(0, 100, rows).astype(dtype)
    return pa.array(values, mask=rng.random(rows) < nulls)


def chunked(rng, array, cuts):
    """The same values in chunks, some empty, each at its own offset in its own buffers."""
    bounds = [0, *sorted(rng.integers(0, len(array) + 1, cuts)), len(array)]
    chunks = []
    for start, stop in pairwise(bounds):
        lead = rng.integers(0, 20)
        chunks.append(pa.concat_arrays([pa.nulls(lead, array.type), array[start:stop]])[lead:])
    return pa.chunked_array(chunks, array.type)


def same(actual, expected):
    actual.validate(full=True)
    assert actual.type == expected.type
    assert actual.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_every_type_comes_back_as_it_went(rng, dtype):
    whole = column(rng, dtype, 300)
    for x in [whole, whole[3:], whole[64:131], whole[:1], whole[:0], whole.drop_null(), chunked(rng, whole, 5)]:
        same(pf.evaluate("x"), x)


@pytest.mark.parametrize("rows", [0, 1, 7, 64, 1000, 100_003])
def test_columns_may_be_chunked_differently(rng, rows):
    whole = {"a": column(rng, "float64", rows), "b": column(rng, "int32", rows, 0.001), "p": column(rng, "bool", rows)}
    a, b, p = (chunked(rng, array, cuts) for array, cuts in zip(whole.values(), [0, 3, 9], strict=True))
    w = rng.random(rows)
    chosen, test, total = pf.evaluate("(where(p, a*b, w), p | (a > b), b + 1)")
    same(chosen, pc.if_else(p, pc.multiply(a, b), w))
    same(test, pc.or_kleene(p, pc.greater(a, b)))
    same(total, pc.add(b, pa.scalar(1, pa.int64())))


@pytest.mark.parametrize("formula", ["(sum(a*b), mean(a), amax(b), a - mean(b))", "(a + normal(), uniform() < b)"])
def test_reductions_and_draws_do_not_depend_on_chunks(rng, formula):
    whole = {"a": column(rng, "float32", 70_001), "b": column(rng, "float64", 70_001)}
    as_masked = {name: np.ma.array(x.fill_null(0).to_numpy(), mask=x.is_null()) for name, x in whole.items()}
    expected = pf.evaluate(formula, as_masked, seed=3)
    for columns in [whole, {name: chunked(rng, x, 6) for name, x in whole.items()}]:
        for actual, wanted in zip(pf.evaluate(formula, columns, seed=3), expected, strict=True):
            assert (actual.to_pylist() if np.ndim(wanted) else actual) == wanted.tolist()


def test_chunks_get_different_draws_without_a_seed():
    assert len(set(pf.evaluate("x + uniform()", x=pa.chunked_array([[0, 0], [0, 0]])).to_pylist())) == 4


def test_a_column_of_one_row_broadcasts():
    a = pa.chunked_array([[1], [None, 3]])
    assert pf.evaluate("a + k", k=pa.array([10])).to_pylist() == [11, None, 13]
    assert pf.evaluate("coalesce(k, a)", k=pa.array([None], pa.int8())).to_pylist() == [1, None, 3]
    with pytest.raises(ValueError, match="do not broadcast"):
        pf.evaluate("a + k", k=pa.array([1, 2]))


def test_empty_columns_and_the_null_type():
    empty = pa.chunked_array([], pa.float32())
    same(pf.evaluate("empty * 2"), pa.array([], pa.float32()))
    assert pf.evaluate("(sum(empty), count(empty), mean(empty), amax(empty))") == (0, 0, None, None)
    x = pa.array([1, 2], pa.int8())
    for nothing in [pa.nulls(2), pl.Series([None, None])]:
        same(pa.chunked_array(ForeignStream(pl.Series(pf.evaluate("coalesce(nothing, x)")))), x)
        assert pa.array(pf.evaluate("sin(nothing) - x")).null_count == 2


def test_each_library_gets_its_own_objects():
    columns = {"a": [1.0, None], "b": [2, 3]}
    f, table = pf.compile("total = a*b + 1; total"), pa.table(columns)
    for call in [f, lambda data: pf.evaluate(f, data)]:
        assert_series_equal(call(pl.DataFrame(columns)), pl.Series("total", [3.0, None]))
        for data in [table, table.to_batches()[0], table.to_reader()]:
            result = call(data)
            assert isinstance(result, pa.Array) and result.to_pylist() == [3, None]
        for data in [ForeignStream(table), ForeignArray(table.to_batches()[0]), duckdb.from_arrow(table)]:
            result = call(data)
            assert (type(result), result.name, result.dtype, len(result)) == (pf.Column, "total", np.float64, 2)
            assert pl.Series(result).to_list() == pa.chunked_array(ForeignStream(result)).to_pylist() == [3, None]
            assert pa.field(result) == pa.field("total", pa.float64())
            np.testing.assert_array_equal(result, [3, np.nan])
    assert pa.array(pf.compile("x + 1")(ForeignStream(table["b"]))).to_pylist() == [3, 4]


def test_a_function_takes_its_columns_from_a_table():
    columns = {"y": [1.0, 2], "x": [10.0, 20], "gain": [3.0, 3], "note": ["a", "b"]}
    f, traced = pf.compile("y*k - x"), pf.compile(lambda x, y, gain=2, bias=1: gain * (x - y) + bias)
    for table in [
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        pa.table(columns),
        duckdb.from_arrow(pa.table(columns)),
    ]:
        assert np.asarray(f(table, k=2)).tolist() == [-8, -16]
        assert np.asarray(f(table, k=2, x=0)).tolist() == [2, 4]
        assert np.asarray(traced(table)).tolist() == [28, 55]
        with pytest.raises(TypeError, match="no column `k`"):
            f(table)
        with pytest.raises(pf.FormulaError, match="no `k`"):
            pf.evaluate(f, table)
    with pytest.warns(UserWarning, match="`e` is the constant"):
        pf.evaluate("x * e", pa.table({**columns, "e": ["p", "q"]}).to_reader())


def test_a_data_frame_is_still_one_argument_where_that_completes_the_call():
    frame, f = pd.DataFrame({"x": [1, 2], "y": [3, 4]}), pf.compile("k * v", ["v", "k"])
    pd.testing.assert_frame_equal(f(frame, k=2), frame * 2)
    with pytest.warns(UserWarning, match="`x` is the whole DataFrame"):
        pd.testing.assert_frame_equal(pf.compile("2 * x")(frame), frame * 2)
    assert pf.compile("2 * x")(pl.DataFrame({"x": [1, 2]})).to_list() == [2, 4]


def test_a_query_is_run_once():
    query = duckdb.sql("select r, r as s, i::varchar as note from (select random() as r, i from range(300000) t(i))")
    assert pf.evaluate("(amax(abs(r - s)), count(r))", query) == (0, 300_000)
    holes = duckdb.sql("select i, nullif(i % 3, 0) as k, i % 2 = 0 as even from range(5000) t(i)")
    expected = holes.select("case when even then i * k else k end").to_arrow_table().column(0)
    same(pa.array(pf.evaluate("where(even, i*k, k)", holes)), expected)


def test_a_slice_of_a_struct_is_a_table(rng):
    rows = pa.StructArray.from_arrays([column(rng, "int8", 40)[5:], column(rng, "bool", 35)], ["a", "p"])[9:30]
    same(pa.array(pf.evaluate("where(p, a, null)", ForeignArray(rows))), pc.if_else(rows.field(1), rows.field(0), None))
    with pytest.raises(ValueError, match="whole rows"):
        pf.evaluate("a", ForeignArray(pa.array([{"a": 1}, None])))


def test_nothing_is_copied(rng):
    values = rng.random(1000)
    column = pf._native.read_column(pa.array(values), "x", print, True)
    values[0] = 7
    assert np.asarray(column)[0] == 7
    result = pf.evaluate("2*x", x=column)
    addresses = {pa.array(result).buffers()[1].address, pl.Series(result).to_arrow().buffers()[1].address}
    assert len(addresses) == 1


def test_memory_is_released_but_not_while_it_is_in_use():
    gc.collect()
    before = pa.total_allocated_bytes()
    table = pa.table({"a": pa.array([1.0, None] * 5000), "note": ["x"] * 10_000})
    result = pf.evaluate("a + 1", table.to_reader())
    with pytest.raises(TypeError):
        pf.evaluate("a + note", table.to_reader())
    unread = pf.evaluate("a", ForeignStream(table)).__arrow_c_stream__()
    del table
    gc.collect()
    assert pa.total_allocated_bytes() == before
    assert result[-2:].to_pylist() == [2, None]


def test_a_failing_stream_gives_its_message():
    def batches():
        yield pa.record_batch({"a": [1]})
        raise OSError("the disk is on fire")

    with pytest.raises(RuntimeError, match="on fire"):
        pf.evaluate("a", pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches()))


def test_two_columns_with_one_name_are_refused():
    table = pa.table([[1], [2], [3]], ["a", "a", "b"])
    for data in [table, ForeignStream(table)]:
        assert np.asarray(pf.evaluate("b", data)) == 3
        with pytest.raises((TypeError, ValueError), match="two columns named `a`"):
            pf.evaluate("a", data)


@pytest.mark.parametrize(
    ("array", "holds"),
    [
        (pa.array(["1"]), "strings"),
        (pa.array([decimal.Decimal("1.0")]), "decimals"),
        (pa.array([datetime.date(1970, 1, 2)]), "dates"),
        (pa.array([1], pa.timestamp("ms")), "timestamps"),
        (pa.array([1], pa.duration("ms")), "durations"),
        (pa.array(["1"]).dictionary_encode(), "categories"),
        (pa.array([1], pa.int8()).cast(pa.bool8()), "the extension type `arrow.bool8`"),
    ],
)
def test_other_types_are_refused_with_a_cast_that_works(array, holds):
    with pytest.raises(TypeError, match=f"`x` holds {holds}") as refusal:
        pf.evaluate("x", x=array)
    [cast] = re.findall(r"write `(.*)`", str(refusal.value))
    assert pf.evaluate("x", x=eval("array" + cast, {"array": array, "pyarrow": pa})).to_pylist() == [1]


def test_the_cast_is_in_the_users_own_library():
    for x in [pl.Series(["1"]), pl.Series([1], dtype=pl.Int128), pl.Series([[1]]), pl.Series([object()])]:
        with pytest.raises(TypeError, match=r'`x` holds .*pl.col\("x"\).cast\(pl.Float64\)'):
            pf.evaluate("x")
    with pytest.raises(TypeError, match=r"decimals.*CAST\(x AS DOUBLE\)"):
        pf.evaluate("x", duckdb.sql("select 1.5 as x"))
    with pytest.raises(TypeError, match="one of its columns"):
        pf.evaluate("x", x=pl.DataFrame({"x": [1]}))
    with pytest.raises(TypeError, match="pointfuse.expr"):
        pf.evaluate("x", pl.LazyFrame({"x": [1]}))
    with pytest.raises(TypeError, match="assign"):
        pf.evaluate("x", x=[1], out=pl.Series([1]))


def test_results_that_arrow_cannot_hold_are_masked_arrays():
    a = pa.chunked_array([[1.0], [None]])
    assert pf.evaluate("a * 1j").tolist() == [1j, None]
    assert pf.evaluate("a * k", k=[[1], [2]]).tolist() == [[1, None], [2, None]]
    assert pf.evaluate("a + m", m=np.ma.array([1, 1])).tolist() == [2, None]
    assert pf.compile(sympy.Matrix([sympy.Symbol("a"), 3]))(a).tolist() == [[[1, None]], [[3, 3]]]
    assert pf.evaluate("a + s", s=pd.Series([1, 2], ["p", "q"])).to_dict() == {"p": 2, "q": None}
