"""Views, look-ups and shifts, against NumPy: from text and traced, on plain, masked, labelled and chunked arrays."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import pointfuse as pf

RNG = np.random.default_rng(16)
DATA = {
    "x": RNG.normal(size=(7, 6)),
    "c": RNG.integers(-50, 50, (4, 7, 6)).astype("i2"),
    "v": RNG.normal(size=6).astype("f4"),
    "t": np.sort(RNG.normal(size=9)),
    "f": RNG.normal(size=9),
    "i": RNG.integers(-4, 4, (7, 6)),
    "j": RNG.integers(0, 4, 5).astype("u1"),
    "n": 2,
}

# Each is both a formula and Python code.
AS_IN_NUMPY = """x[1:-1, ::2]
x[::-1] - x[0]
x[n:] - x[:-n]
x[..., 3] * x[-1, -2]
x[:, None] * v[None, :, None][..., 0]
(x * 2)[5:1:-2, 10:]
x.T + x[:, 0]
np.transpose(c, (2, 0, 1))
np.reshape(c, (2, 2, 7, 3, 2))
c.reshape(6, -1) + c.shape[1]
np.ravel(x.T) / x.size
v / v.shape[0]
np.broadcast_to(v, x.shape)
np.stack([x, x * 2, x[::-1]], axis=-1)
np.stack([v, v + 1])
t[i]
t[i] * x + f[j[0]]
(t * 2)[i + 1]
x[i, i[0]]
x[i]
x[:, j]
x[[0, 2, -1]]
c[j, :, j]
c[..., j, j]
c[1, :, j]
c[:, i, 2]
np.take(t, 5 * i, mode="clip")
np.take(t, 5 * i, mode="wrap")
np.take(x, j, axis=1)
np.take(x, i)
np.take_along_axis(x, i, axis=0)
np.searchsorted(t, x)
np.searchsorted(t, t, side="right")
np.interp(x, t, f)
np.interp(v, [-1, 0, 2], [5, 6, 9], left=0)
np.isin(i, [3, -1])
np.isin(i, j)
np.roll(x, 2)
np.roll(x, -1, axis=0) + np.roll(x, 1, axis=0)
np.roll(c, (1, 20), axis=(0, 2))
np.sum(c, axis=(0, 1))
x - np.mean(c, axis=(0, -1), keepdims=True)
np.amax(c[1:] - x, axis=(1, 2))
np.sum(x, where=i > 0)
np.mean(x, axis=0, where=i != 0)
np.sum(t[i], axis=0)[::2]
np.mean(x[i > 0])""".splitlines()


def traced(code):
    names = [name for name in DATA if name in compile(code, "", "eval").co_names]
    return eval(f"lambda {', '.join(names)}: {code}", {"np": np}), {name: DATA[name] for name in names}


def same(actual, expected):
    assert (np.shape(actual), actual.dtype.kind) == (
        np.shape(expected),
        expected.dtype.kind.replace("u", actual.dtype.kind),
    )
    assert_allclose(actual, expected, rtol=1e-6 if expected.dtype == "f4" else 1e-13)


@pytest.mark.parametrize("code", AS_IN_NUMPY)
def test_as_in_numpy(code):
    function, arguments = traced(code)
    expected, compiled = function(**arguments), pf.compile(function)
    same(pf.evaluate(code, DATA), expected)
    for f in [compiled, pickle.loads(pickle.dumps(compiled)), pf.compile(str(compiled))]:
        same(f(**arguments), expected)


def in_chunks(value, size):
    return da.from_array(value, size, asarray=False) if np.ndim(value) else value


def computed(lazy):
    assert isinstance(lazy, da.Array)
    value = lazy.compute(scheduler="sync")
    assert value is np.ma.masked or (value.shape, value.dtype) == (lazy.shape, lazy.dtype)
    return value


SHIFTS = [
    *(
        f"shift(x, {k}, axis=0, edge={edge})"
        for k in [1, -4, 9]
        for edge in ["0.5", '"edge"', '"reflect"', '"symmetric"', '"wrap"']
    ),
    "shift(i, n) - shift(i, -n, axis=0)",
    'shift(shift(x * v, (1, -1), edge="reflect") + x, -1, axis=0, edge="reflect")',
    's = 0; for a in 0..3 { for b in 0..3 { s += c[0, a, b] * shift(x, (1 - a, 1 - b), edge="symmetric") } }; s',
    "sum(abs(x - shift(x, 1, edge=0)), axis=0) + shift(v, 1, edge=0)",
    "t[shift(j, 1, edge=0)] * arange(len(j))",
]


@pytest.mark.parametrize("formula", AS_IN_NUMPY + SHIFTS)
def test_over_dask(formula):
    f = pf.compile(formula)
    arguments = {name: DATA[name] for name in f.inputs}
    masked = {
        name: np.ma.array(x, mask=RNG.random(x.shape) < 0.2) if name in "xcvi" else x for name, x in arguments.items()
    }
    for given, lazy_names in [(arguments, f.inputs), (arguments, f.inputs[:1]), (masked, f.inputs)]:
        lazy = {name: in_chunks(value, 3) if name in lazy_names else value for name, value in given.items()}
        actual, expected = computed(f(**lazy)), f(**given)
        assert np.shape(actual) == np.shape(expected) and actual.dtype == expected.dtype
        assert np.array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        assert_allclose(np.ma.filled(actual, 0), np.ma.filled(expected, 0), rtol=1e-13, atol=1e-15)


def test_over_dask_nothing_runs_and_no_task_takes_the_whole():
    def never(block):
        pytest.fail("computed")

    z = da.zeros((10**5, 10**5), chunks=10**4).map_blocks(never, meta=np.zeros((0, 0)))
    result = pf.evaluate('(shift(z, 1, edge="edge") - z.T)[1:] + t[int(z[1:])] * arange(z.shape[1])', z=z, t=DATA["t"])
    assert result.shape == (10**5 - 1, 10**5) and max(result.chunksize) <= 10**4


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x[1:] + normal()", "random draws"),
        ("s = 0; for k in 0..3 { s += x[k] }; s", "`index` cannot change inside a loop"),
        ("s = 0; for k in 0..3 { s += sum(x*k) }; s", "`sum` cannot change inside a loop"),
        ("shift(x, i)", "how far a `shift`"),
        ('shift(x, 1) + shift(x, 1, edge="wrap")', "how far a `shift`"),
        ("sum(x[x[:, 0] > 0])", "a mask like"),
        ("sum(x[i > 0] + x)", "size|mask"),
        ("x[i, i]", "whole table"),
    ],
)
def test_what_cannot_be_done_in_chunks_is_refused(formula, message):
    with pytest.raises(ValueError, match=message), dask.config.set({"array.chunk-size": "100B"}):
        pf.evaluate(formula, {name: in_chunks(value, 3) for name, value in DATA.items()})


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("k", [-15, -1, 0, 3, 6, 14])
def test_edges_are_those_of_numpy_pad(mode, k):
    x = DATA["x"]
    same(pf.evaluate(f'shift(x, k, edge="{mode}")'), np.pad(x, ((0, 0), (20, 20)), mode)[:, 20 - k : 26 - k])


def test_bounds_may_be_numpy_integers_and_may_change():
    f, x = pf.compile("input x, n; x[n:]"), np.arange(5)
    assert [f(x, n).tolist() for n in [3, np.int64(4), np.array(2, "u1"), -1]] == [[3, 4], [4], [2, 3, 4], [4]]


def test_a_bad_index_is_an_index_error_unless_it_is_missing():
    t, i = np.arange(3.0), np.array([1, 99])
    with pytest.raises(IndexError, match="99"):
        pf.evaluate("t[i]")
    assert pf.evaluate("t[i]", i=np.ma.masked_equal(i, 99)).tolist() == [1, None]


def test_out_may_be_the_input():
    x = np.arange(1000.0)
    pf.evaluate("shift(x, 1, edge=0) + x[::-1]", out=x)
    assert x.tolist() == [999] + [998] * 999


def test_outside_a_shift_is_missing_for_data_that_can_be():
    for make in [np.ma.array, pd.array, pl.Series, lambda items: pa.chunked_array([items[:1], items[1:]])]:
        result = pf.evaluate("a - shift(a, 1)", a=make([2**53, 2**53 + 1, 5]))
        assert pa.array(result).to_pylist() == [None, 1, 4 - 2**53]
    assert pf.evaluate("shift(a, 1) + m", a=pl.Series([1, 2]), m=np.ma.array([0, 0])).tolist() == [None, 1]
    assert_series_equal(pf.evaluate("shift(a, 1)", a=pd.Series([1, 2])), pd.Series([1, 2]).shift(1))


def test_tracing_on_chunks_refuses_what_it_cannot_follow():
    def assigns(x):
        x[0] = 1

    def accumulates(x):
        total = x[0]
        total += x[1]
        return total * x

    for function, message in [(assigns, "assign"), (lambda x: sum(x), "no length")]:
        with pytest.raises(TypeError, match=message):
            pf.compile(function)(da.ones(3))
    assert pf.compile(accumulates)(da.from_array([1, 2])).compute().tolist() == [3, 6]


def test_a_traced_function_may_capture_a_small_table():
    knots, heights, picks = np.array([0.0, 1, 3]), np.array([1, 5, 2], "f4"), np.array([[0, 1], [5, 5]])

    def f(x, i):
        return np.interp(x, knots, heights) + x[0, picks].sum() + np.max(x, where=i > 0, initial=-1)

    same(pf.compile(f)(DATA["x"], DATA["i"] // 2), f(DATA["x"], DATA["i"] // 2))


PRICE = pd.Series([2.0, np.nan, 8, 4], list("pqrs"), name="price")
CURVE = pd.DataFrame({"years": [0.0, 5, 10], "rate": [1.0, 2, 4]}, [7, 8, 9])
CUBE = xr.DataArray(DATA["c"] * 1.0, {"time": [1, 2, 3, 4], "x": list("abcdef")}, ["time", "y", "x"], "heat")


def test_pandas_keeps_labels_where_each_element_keeps_its_place():
    s, frame, k = PRICE, PRICE.to_frame().assign(twice=2 * PRICE), pd.Series([2, 0, 1, 1], PRICE.index)
    assert_series_equal(pf.evaluate("s / shift(s, 1) - s[0]"), s / s.shift(1) - s.iloc[0])
    assert_series_equal(
        pf.evaluate("roll(s, 1) * arange(len(s))"),
        s.iloc[[3, 0, 1, 2]].set_axis(s.index) * range(4),
    )
    assert_series_equal(
        pf.evaluate("interp(s, years, rate)", CURVE, s=s),
        pd.Series(np.interp(s, CURVE.years, CURVE.rate), s.index, name="price"),
    )
    assert_series_equal(pf.evaluate("rate[k] * (k in [1, 2])", CURVE, k=k), pd.Series([4.0, 0, 2, 2], s.index))
    assert_frame_equal(pf.evaluate('shift(frame, 1, dim="index") - frame[0]'), frame.shift(1) - frame.iloc[0])
    assert_series_equal(pf.evaluate("frame[:, 1]"), frame.twice, check_names=False)
    assert pf.evaluate("sum(frame, axis=(0, 1))") == 42
    assert pf.evaluate("mean(s[s < 5])") == pf.evaluate(lambda s: s[s < 5].mean()) == 3


def test_xarray_keeps_labels_where_each_element_keeps_its_place():
    cube, weights = CUBE, xr.DataArray(DATA["x"].T, {"x": CUBE.x}, ["x", "y"])
    for data in [cube, cube.chunk(2)]:
        for formula, expected in [
            ('weights * (data - shift(data, 1, dim="time"))', weights * (cube - cube.shift(time=1))),
            ("data - data[0] + data[..., -1]", cube - cube[0].drop_vars("time") + cube[..., -1].drop_vars("x")),
            ("data * weights[0] / weights.shape[0]", cube * weights[0].drop_vars("x") / 6),
            ("data - mean(data, axis=(1, 2))", cube - cube.mean(["y", "x"])),
            ('mean(data, dim="time")[1, 2] * weights', cube.mean("time")[1, 2].item() * weights),
        ]:
            xr.testing.assert_allclose(pf.evaluate(formula), expected)


def test_draws_beside_views_have_the_labels_of_what_they_meet():
    expected = CUBE[0].drop_vars("time") + pf.evaluate("normal()", shape=(7, 6), seed=1)
    xr.testing.assert_equal(pf.evaluate("cube[0] + normal()", cube=CUBE, seed=1), expected)


def test_other_views_have_no_labels():
    s, cube = PRICE, CUBE
    for formula, expected in [
        ("s[1:] - s[:-1]", np.diff(s)),
        ("cube.T", cube.values.T),
        ("stack([cube, cube * 2], axis=-1)", np.stack([cube, cube * 2], -1)),
        ("[[1, 2], [3, 4]][int(cube > 0)]", np.array([[1, 2], [3, 4]])[1 * (cube.values > 0)]),
    ]:
        result = pf.evaluate(formula)
        assert type(result) is np.ndarray
        same(result, expected)


@pytest.mark.parametrize(
    ("formula", "a", "b"),
    [
        ("a + a[::-1] + b", PRICE, 1),
        ("a[1:] * b[1:]", PRICE, PRICE[::-1]),
        ("(a * b)[1:]", CUBE[0, :6], CUBE[0, :6].T),
        ("stack([a, b])", CUBE[0, :6], CUBE[0, :6].T),
        ("a + b + stack([a, b])[0, 0, 0]", CUBE[0, :6], CUBE[0, :6].T),
        ("shift(a * b, 1)", CUBE[0, :6], CUBE[0, :6].T),
        ("(a * b)[0]", CUBE[0, :6], CUBE[0, :6].T),
        ("a * b * arange(6)", CUBE[0, :6], CUBE[0, :6].T),
        ("sum(a[b > 2])", PRICE, PRICE[::-1]),
        ('take(a, [0], dim="x") + b', CUBE, 1),
        ("a + roll(b, 1)", CUBE[0, :6], CUBE[0, :6].T),
        ("a + broadcast_to(b, a.shape)", CUBE[0, :6], CUBE[0, :6, 0]),
        ("a + reshape(b, a.shape)", PRICE, PRICE[::-1]),
        ("interp(1, a, b)", CURVE.years, CURVE.rate[::-1]),
    ],
)
def test_what_would_mix_up_labels_is_refused(formula, a, b):
    with pytest.raises(ValueError, match="label|order|ambiguous|position"):
        pf.evaluate(formula)


def test_tracing_on_labelled_arrays():
    s, t = PRICE.fillna(1), DATA["t"]
    for function in [
        lambda s, t: s - np.roll(s, 1),
        lambda s, t: (s * np.interp(s, t, t**2) + t[0]) / (s * t[:4]).std(),
    ]:
        assert_series_equal(pf.compile(function)(s, t), function(s, t))
    for function in [lambda c: c - c[0].mean("x"), lambda c: c / c.sum(dim=("y", "x"))]:
        xr.testing.assert_allclose(pf.compile(function)(CUBE), function(CUBE))
    for function in [lambda s: s[1:] - s[:-1], lambda s: s[0], lambda s: s.T.std()]:
        with pytest.raises(TypeError, match="goes by label"):
            pf.compile(function)(s)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_polars_expressions_see_the_whole_column_or_group(engine):
    frame = pl.DataFrame({"n": RNG.integers(0, 9, 2000), "key": RNG.integers(0, 3, 2000)})
    n, t = pl.col("n"), DATA["t"]
    for ours, theirs in [
        (pf.expr("n - shift(n, 1)"), n - n.shift(1)),
        (pf.expr("n[::-1] - n[5]"), n.reverse() - n.get(5)),
        (pf.expr("n[-1] * len(n)"), n.last() * pl.len()),
        (pf.expr("t[n]", t=t), pl.lit(pl.Series(t)).implode().list.get(n)),
        (pf.expr(lambda n: np.isin(n, [1, 2])), n.is_in([1, 2])),
    ]:
        for query in [lambda e: frame.lazy().select(r=e), lambda e: frame.lazy().select(r=e.over("key"))]:
            with pl.Config(streaming_chunk_size=300):
                pl.testing.assert_frame_equal(query(ours).collect(engine=engine), query(theirs).collect())
