"""`pf.expr`, against Polars' own expressions."""

import gc
import io
import weakref

import numpy as np
import polars as pl
import pytest
import sympy
from polars.testing import assert_frame_equal

import pointfuse as pf
from pointfuse import _polars

a, b, n, p = map(pl.col, "abnp")

ENGINES = {
    "eager": lambda frame, query: query(frame),
    "lazy": lambda frame, query: query(frame.lazy()).collect(engine="in-memory"),
    "streaming": lambda frame, query: query(frame.lazy()).collect(engine="streaming"),
}


def make_frame(rng, rows):
    def holed(values):
        return pl.Series(values).set(pl.Series(rng.random(rows) < 0.2), None)

    columns = {"a": rng.random(rows), "b": rng.normal(size=rows), "n": rng.integers(-9, 9, rows)}
    columns |= {"p": rng.random(rows) < 0.5, "key": rng.integers(0, 7, rows)}
    frame = pl.DataFrame({name: holed(values) for name, values in columns.items()})
    return pl.concat([frame[: rows // 3], frame[rows // 3 :]], rechunk=False)[1:]


@pytest.fixture
def frame(rng):
    # In one group, `a` is all null.
    return make_frame(rng, 3000).with_columns(a=pl.when(pl.col("key") != 3).then(a))


@pytest.fixture(params=ENGINES)
def check(request, frame):
    def compare(query, ours, theirs, frame=frame):
        with pl.Config(streaming_chunk_size=500):
            actual = ENGINES[request.param](frame, lambda data: query(data, ours))
        assert_frame_equal(actual, query(frame, theirs), rel_tol=1e-12, abs_tol=1e-12)

    return compare


ELEMENT_WISE = [
    (pf.expr("a*b + 1"), a * b + 1),
    (pf.expr("sin(a)*exp(d) - r", r=0.02, d=b / 2), a.sin() * (b / 2).exp() - 0.02),
    (pf.expr("x*x + 1", x="n"), n * n + 1),
    (pf.expr("p | (a > b)"), p | (a > b)),
    (pf.expr("coalesce(a, b, 0)"), pl.coalesce(a, b, 0)),
    (pf.expr("where(isnull(p), null, n)"), pl.when(p.is_not_null()).then(n)),
    (pf.expr("e*k", e="a", k=pl.lit(2.0)), a * 2),
    (pf.expr(lambda a, b, gain=3: gain * np.sqrt(a) + b), 3 * a.sqrt() + b),
    (pf.expr(sympy.Symbol("a") ** 2), a**2),
    (pf.compile("x - y")(a, 2), a - 2),
    (pf.expr("s = a + b; (s, s > n)"), pl.struct(s=a + b, result1=a + b > n)),
]
WHOLE = [
    (pf.expr("a - mean(a)"), a - a.mean()),
    (pf.expr("n / sum(abs(n)) + amax(b)"), n / n.abs().sum() + b.max()),
    (pf.expr("a - m", m=b.mean()), a - b.mean()),
    (pf.expr(lambda b: (b - b.mean()) / b.std()), (b - b.mean()) / b.std()),
    (pf.expr("top = amax(a); gap = top - a; (top, gap)"), pl.struct(top=a.max(), gap=a.max() - a)),
]
REDUCTIONS = [
    (pf.expr("mean(a*b)"), (a * b).mean()),
    (pf.expr("s = 0; for i in 1..3 { s += sum(n*i) }; s"), 3 * n.sum()),
    (pf.expr("sum(n) + count(p)"), n.sum() + p.count()),
    (pf.expr("lo = amin(a); hi = amax(n); (lo, hi)"), pl.struct(lo=a.min(), hi=n.max())),
]


@pytest.mark.parametrize(("ours", "theirs"), ELEMENT_WISE + WHOLE + REDUCTIONS)
def test_as_polars_own(check, frame, ours, theirs):
    check(lambda data, e: data.select(r=e), ours, theirs)
    check(lambda data, e: data.with_columns(r=e), ours, theirs)
    check(lambda data, e: data.with_columns(r=e.over("key")), ours, theirs)
    check(lambda data, e: data.group_by("key").agg(r=e).sort("key"), ours, theirs)
    check(lambda data, e: data.with_columns(r=e).filter(n > 0).head(50), ours, theirs)


@pytest.mark.parametrize(("ours", "theirs"), ELEMENT_WISE + WHOLE + REDUCTIONS)
def test_an_empty_frame(check, frame, ours, theirs):
    check(lambda data, e: data.select(r=e), ours, theirs, frame.clear())


@pytest.mark.parametrize("nulls", [True, False])
def test_many_groups_run_without_python(rng, monkeypatch, nulls):
    """They have more lengths than a function keeps plans for, and only some have nulls."""
    keys = np.repeat(np.arange(600), np.arange(600) + 1)
    values = pl.Series(rng.random(len(keys))).set(pl.Series(rng.random(len(keys)) < 0.01 * nulls), None)
    frame = pl.DataFrame({"key": rng.permutation(keys), "a": values})
    through_python, results = [], _polars.Batch.results
    monkeypatch.setattr(_polars.Batch, "results", lambda *args: through_python.append(1) or results(*args))
    for ours, theirs in [
        (pf.expr("exp(k*a) / sum(exp(k*a))", k=2), (2 * a).exp() / (2 * a).exp().sum()),
        (pf.expr("any(a > 0.99)"), (a > 0.99).any()),
        (pf.expr("shift(a, 1)"), a.shift(1)),
    ]:
        assert_frame_equal(frame.select(r=ours.over("key")), frame.select(r=theirs.over("key")), rel_tol=1e-12)
    assert len(through_python) < 10
    with pytest.raises(pl.exceptions.ComputeError, match="IndexError"):
        frame.select(pf.expr("a[100]").over("key"))


def test_the_schema_is_known_before_the_query_runs(frame):
    query = frame.lazy().select(pf.expr("f32(a)"), pf.expr("big = n > 2; big"), pf.expr("total = sum(n); total"))
    assert query.collect_schema() == {"a": pl.Float32, "big": pl.Boolean, "total": pl.Int64}


def test_no_value_is_made_up_to_find_the_type():
    frame = pl.LazyFrame({"k": [3, 4]})
    endless_below_three = pf.expr("s = 0; for i in 0..(k < 3) * 2^62 { s = sin(s) }; k")
    assert frame.select(endless_below_three, big=pf.expr("k + (k < 3) * 2^62 * 4")).collect().rows() == [(3, 3), (4, 4)]


def test_an_element_wise_formula_streams(rng):
    """A query that needs only its first rows never computes the one that would overflow."""
    frame = pl.LazyFrame({"n": [1] * 100 + [2**62]})
    assert frame.select(pf.expr("n*n")).head(2).collect(engine="streaming").rows() == [(1,), (1,)]
    with pytest.raises(pl.exceptions.ComputeError, match="OverflowError"):
        frame.select(pf.expr("n*n")).collect(engine="streaming")


@pytest.mark.parametrize("engine", ENGINES)
def test_draws_and_arrays_go_by_the_number_of_the_row(frame, engine):
    w = np.arange(len(frame))
    columns = {"u": pf.expr("uniform()", seed=5), "v": pf.expr("w + 0*k", w=w, k=n.fill_null(0))}
    with pl.Config(streaming_chunk_size=500):
        result = ENGINES[engine](frame, lambda data: data.select(**columns))
    np.testing.assert_array_equal(result["u"], pf.evaluate("uniform()", shape=len(frame), seed=5))
    np.testing.assert_array_equal(result["v"], w)


def test_two_equal_expressions_draw_different_numbers(frame):
    draws = frame.lazy().select(u=pf.expr("uniform()") * 2, v=pf.expr("uniform()") * 2).collect()
    assert (draws["u"] != draws["v"]).all()


def test_the_columns_are_released():
    values = np.ones(1000)
    alive = weakref.ref(values)
    frame = pl.DataFrame({"a": pl.Series(values)})
    result = frame.select(pf.expr("(a + 1, sum(a))"))
    with pytest.raises(pl.exceptions.ComputeError):
        frame.select(pf.expr("a[5000]"))
    del values, frame
    gc.collect()
    pl.Series([1]).sum()
    assert alive() is None and result.item(0, 0) == {"result0": 2, "result1": 1000}


def test_a_query_can_be_stored(frame):
    stored = frame.lazy().select(pf.expr("a*b + k", k=2)).serialize()
    assert_frame_equal(pl.LazyFrame.deserialize(io.BytesIO(stored)).collect(), frame.select(a * b + 2))


def test_mistakes_are_named(frame):
    with pytest.raises(pf.FormulaError, match="sine"):
        pf.expr("sine(a)")
    with pytest.raises(TypeError, match="`c` is not an input"):
        pf.expr("a", c=1)
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match="nowhere"):
        frame.select(pf.expr("nowhere"))
    with pytest.raises(pl.exceptions.ComputeError, match="`s` holds strings"):
        frame.select(pf.expr("s + 1", s=n.cast(str)))
    with pytest.raises(pl.exceptions.ComputeError, match="complex"):
        frame.select(pf.expr("a * 1j"))
