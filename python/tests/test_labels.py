"""pandas and xarray, against their own arithmetic."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal, assert_series_equal
from xarray.testing import assert_allclose, assert_identical

import pointfuse as pf


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.random((3, 3)), index=["p", "q", "r"], columns=["a", "b", "e"])


@pytest.fixture
def cube(rng):
    coords = {"y": [1, 2, 3], "x": [10, 20, 30], "area": ("x", [4, 5, 6]), "run": 1}
    return xr.DataArray(rng.random((3, 3, 2)), coords, dims=["y", "x", "t"], name="heat")


def test_a_frame_is_a_mapping(frame):
    assert_series_equal(pf.evaluate("a*b + k", frame, k=2), frame.a * frame.b + 2)
    with pytest.warns(UserWarning, match="`e` is the constant"):
        assert_series_equal(pf.evaluate("a*e", frame), frame.a * math.e)
    assert_series_equal(pf.evaluate("a*`e`", frame), frame.a * frame.e)
    assert_series_equal(pf.evaluate("input a, e; a*e", frame), frame.a * frame.e)
    assert pf.evaluate("amax(a)", frame) == frame.a.max()
    with pytest.raises(pf.FormulaError, match="no `c`"):
        pf.evaluate("c", frame)


def test_frames_and_series_broadcast_by_label(frame):
    row = frame.iloc[0]
    assert_frame_equal(pf.evaluate("row*frame + k", k=pd.Index([1, 2, 3])), row * frame + [1, 2, 3])
    assert_series_equal(pf.evaluate("sum(frame, axis=0)"), frame.sum(axis=0))
    assert_frame_equal(pf.evaluate("frame - mean(frame, axis=1)"), frame.sub(frame.mean(axis=1), axis=0))


def test_different_labels_are_refused(frame, cube):
    for a, b in [
        (frame.a, frame.b[::-1]),
        (frame.a, frame.b[:1]),
        (frame, frame.a),
        (frame, frame[["b", "a", "e"]]),
        (cube, cube[::-1]),
        (cube, cube[:, :1]),
    ]:
        with pytest.raises(ValueError, match="labels"):
            pf.evaluate("a + b", a=a, b=b)
    with pytest.raises(TypeError, match="labels cannot be matched"):
        pf.evaluate("a + b", a=frame.a, b=cube[0, :, 0])


def test_nullable_columns_keep_their_gaps():
    table = pd.DataFrame({"n": pd.array([1, None, 3], "Int64"), "x": pd.array([None, 2.0, 0.5], "Float64")})
    assert_series_equal(pf.evaluate("n*x", table), table.n * table.x)
    assert_series_equal(pf.evaluate("n > 1", table), table.n > 1)
    assert_frame_equal(pf.evaluate("table*0.5"), table * 0.5)
    assert pf.evaluate("mean(n)", table) == 2
    assert pf.evaluate("mean(n*x)", table[:2]) is pd.NA


def test_columns_that_are_not_numbers_are_refused():
    for column in [["a"], pd.to_datetime(["2020-01-01"]), pd.array(["a"], "string[pyarrow]")]:
        with pytest.raises(TypeError, match="`x` holds"):
            pf.evaluate("x + 1", pd.DataFrame({"x": column}))


def test_data_arrays_broadcast_by_name(cube):
    across, flipped = cube[0, :, 0].drop_vars("y"), cube.transpose()
    assert_identical(pf.evaluate("across*cube + flipped"), across * cube + flipped)
    assert_identical(pf.evaluate("k*cube", k=[1, 2]), cube * [1, 2])
    assert_identical(pf.evaluate("heat*2", cube.to_dataset()), cube * 2)


def test_reductions_drop_the_right_dimension(cube):
    assert_allclose(pf.evaluate("sum(cube, axis=1)"), cube.sum("x"))
    assert_allclose(pf.evaluate("amax(cube)"), cube.max())
    for keepdims in ["true", "false"]:
        assert_allclose(pf.evaluate(f"cube - mean(cube, axis=1, keepdims={keepdims})"), cube - cube.mean("x"))


def test_out(frame, cube):
    out = xr.zeros_like(cube.transpose())
    assert pf.evaluate("cube + 1", out=out) is out
    assert_identical(out, (cube + 1).transpose())
    assert pf.evaluate("a + 1", frame, out=np.zeros(3)).tolist() == (frame.a + 1).tolist()
    with pytest.raises(TypeError, match="assign"):
        pf.evaluate("a + 1", frame, out=frame.b)


def test_a_derivative_through_a_reduction_is_by_a_scalar_only(frame):
    assert pf.evaluate("diff(sum(k*k*a), k)", frame, k=3.0) == pytest.approx(6 * frame.a.sum())
    for a in [frame.a, np.ma.array(frame.a), frame.a.to_xarray().chunk()]:
        with pytest.raises(ValueError, match="only by a scalar"):
            pf.evaluate("diff(sum(a*a), a)")


def test_a_dimension_can_be_named(cube):
    f = pf.compile("""a = mean(cube, dim="x")  # not dim="t"\n(a, cube - amax(cube, dim='t', keepdims=true))""")
    for g in [f, pickle.loads(pickle.dumps(f)), pf.compile(str(f)), pf.compile(f, backend="cpu")]:
        for data in [cube, cube.transpose(), cube.chunk(2)]:
            mean, gap = g(data)
            assert_allclose(mean, data.mean("x"))
            assert_allclose(gap, data - data.max("t"))
    with pytest.raises(ValueError, match="no dimension `x`"):
        f(cube.rename(x="z"))
    with pytest.raises(ValueError, match="no argument has a dimension named `x`"):
        f(cube.values)
    with pytest.raises(pf.FormulaError, match=r'dim="é"\) \+ sine\(x\)\n {29}\^{4}$'):
        pf.compile('mean(x, dim="é") + sine(x)')


def test_the_order_of_operands_decides_no_axis(rng):
    land = xr.DataArray(rng.random((3, 3)) < 0.5, dims=["y", "x"])
    Y = xr.DataArray(rng.random((3, 3, 3)), dims=["time", "y", "x"])
    assert_allclose(pf.evaluate('mean(where(land, Y, 0), dim="time")'), Y.where(land, 0).mean("time"))
    assert_allclose(pf.evaluate("sum((mean(Y, axis=0) - Y)^2, axis=0)"), 3 * Y.var("time"))
    assert_allclose(pf.evaluate("sum(first*Y, axis=1)", first=Y[:, 0, 0]), (Y * Y[:, 0, 0]).sum("y"))
    for formula in ["mean(where(land, Y, 0), axis=0)", "sum(Y*land, axis=-1)"]:
        with pytest.raises(ValueError, match='ambiguous.*dim="time"'):
            pf.evaluate(formula)
    with pytest.raises(ValueError, match="`k` has no labels"):
        pf.evaluate("land*Y*k", k=[1, 2, 3])


def test_reductions_inside_loops(cube):
    row, total, y = cube[0, :, 0].drop_vars("y"), 0, cube[0, :, 0].drop_vars("y")
    for _ in range(3):
        y = cube + y - y.mean("x")
        total += y.sum()
    formula = 'y = row; total = 0; for i in 0..3 { y = cube + y - mean(y, dim="x"); total += sum(y) }; (y, total)'
    actual, actual_total = pf.evaluate(formula)
    assert_allclose(actual.transpose(*y.dims), y)
    assert_allclose(actual_total, total)


def test_results_have_the_names_of_their_variables(cube):
    for px in [pd.Series([1.0, 2], name="price"), cube.rename("price")]:
        results = pf.evaluate("a = px*2; b = px*3; (a, b, px, px + 1)")
        assert [result.name for result in results] == ["a", "b", "price", "price"]


@pytest.mark.parametrize("other", ["uint64", "float64", "float32", "bool", "UInt64"])
def test_each_column_of_a_frame_keeps_its_type(other):
    big = [2**53 + 1, 3]
    table = pd.DataFrame({"a": big, "b": pd.array([1, 0], other), "c": big})
    k = pd.Series([1, 2, 3], table.columns)
    assert_frame_equal(pf.evaluate("table*k + w", w=[0, 1, 2])[["a", "c"]], (table * k + [0, 1, 2])[["a", "c"]])
    assert pf.evaluate("table + 1").to_dict("list") == (table + 1).to_dict("list")
    with pytest.raises(TypeError, match="rounds the integers of `a`|holds object"):
        pf.evaluate("amax(table, axis=0)")


def test_categories_are_not_compared_in_the_wrong_order():
    grade = pd.Series(pd.Categorical([1, 2, 3], categories=[3, 1, 2], ordered=True))
    for x in [grade, grade.array, grade.to_frame(), pd.Index(grade), xr.DataArray(grade.array)]:
        with pytest.raises(TypeError, match="order of their own"):
            pf.evaluate("x > 1")
    rising = grade.cat.reorder_categories([1, 2, 3])
    assert_series_equal(pf.evaluate("rising > 1"), rising > 1)
