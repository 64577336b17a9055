"""Masked arrays, against `numpy.ma`."""

import warnings

import numpy as np
import pytest

import pointfuse as pf


def same(actual, expected):
    np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected), strict=True)
    if expected is not np.ma.masked:
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(np.ma.filled(actual, 0), np.ma.filled(expected, 0), rtol=1e-6)


@pytest.fixture
def x(rng):
    """It has NaN beneath its mask, and a row that is all masked."""
    data = rng.uniform(1, 3, (4, 5))
    data[rng.random(data.shape) < 0.3] = data[2] = np.nan
    return np.ma.masked_invalid(data)


def test_an_element_is_masked_if_what_it_reads_is(x):
    y, z = np.ma.array(np.arange(5.0), mask=[0, 1, 0, 0, 0]), np.ones((3, 1, 1))
    same(pf.evaluate("x*y + z"), x * y + z)
    first, second = pf.evaluate("(x, y)")
    same(first, x)
    same(second, y + np.zeros(x.shape))
    first[0] = np.ma.masked
    assert not x[0].mask.all() and not second[0].mask.all()
    assert pf.evaluate("k + 1", k=np.ma.masked) is np.ma.masked


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "amin", "amax", "any", "all"])
def test_reductions_skip_masked_elements(x, name, dtype):
    x = x.astype(dtype) if dtype[0] == "f" else np.ma.array((x.filled(9) - 1).astype("i8").astype(dtype), mask=x.mask)
    method, identities = name.replace("am", "m"), {"sum": 0, "prod": 1, "any": 0, "all": 1}
    for options in [{}, {"axis": 0}, {"axis": -1, "keepdims": True}]:
        formula = f"{name}(x{''.join(f', {key}={value}' for key, value in options.items())})"
        expected = getattr(x if name not in identities else x.filled(identities[name]), method)(**options)
        same(pf.evaluate(formula), expected.astype(dtype) if dtype == "f4" and name == "mean" else expected)
    of_nothing = pf.evaluate(f"{name}(x)", x=x[2])
    assert of_nothing == identities[name] if name in identities else of_nothing is np.ma.masked


def test_reductions_inside_formulas(x):
    y = np.ma.array([1.0, 2, 4], mask=[0, 0, 1])
    same(pf.evaluate("x - mean(x, axis=1, keepdims=true)"), x - x.mean(1, keepdims=True))
    same(pf.evaluate("sqrt(mean((x - mean(x))^2))"), x.std())
    same(pf.evaluate("amin(sum(x, axis=1)) + sum(y)"), x.filled(0).sum(1).min() + y.sum())
    same(pf.evaluate("sum(x)", x=np.ma.array([1.0, 2])), np.float64(3))


def test_draws_are_those_of_plain_arrays(x):
    formula = "u = uniform(); (normal() + 0*x, sum(u + 0*x), u)"
    masked, (normal, _, uniform) = pf.evaluate(formula, seed=4), pf.evaluate(formula, x=x.filled(0), seed=4)
    same(masked[2], np.ma.array(uniform))
    same(masked[0], np.ma.array(normal, mask=x.mask))
    same(masked[1], uniform[~x.mask].sum())


def test_out(x):
    expected = x * 2, x - x.mean()
    out = np.ma.masked_all(x.shape)
    assert pf.evaluate("x*2", out=out) is out
    same(out, expected[0])
    pf.evaluate("(x*2, x - mean(x))", out=(x, out))
    same(x, expected[0])
    same(out, expected[1])
    assert pf.evaluate("1.0", out=out).count() == out.size
    with pytest.raises(TypeError, match="all must be"):
        pf.evaluate("(x, x)", out=(out, np.zeros(x.shape)))


def test_an_out_without_a_mask_gets_one_and_a_hard_mask_stays():
    x = np.ma.array([1.0, 2, 3], mask=[1, 0, 0])
    assert pf.evaluate("x", out=np.ma.zeros(3)).tolist() == [None, 2, 3]
    assert pf.evaluate("x", out=np.ma.array(np.zeros(3), mask=[0, 1, 0], hard_mask=True)).tolist() == [None, None, 3]


def test_the_fill_value_is_kept_if_the_type_holds_it():
    m, usual = np.ma.masked_equal(np.array([5, -9999], "i2"), -9999), np.ma.array([1, 1], "i2")
    assert pf.evaluate("i16(usual*m*2)").filled().tolist() == [10, -9999]
    assert [result.fill_value for result in pf.evaluate("(m/2, m > 0, u32(m))")] == [-9999, True, 999_999]
    m = np.ma.array([1.0], fill_value=np.nan)
    assert np.isnan(pf.evaluate("f32(m)").fill_value) and pf.evaluate("int(m)").fill_value == 999_999


def test_a_mask_inside_lists_is_not_lost(x):
    for nested in [[x], [[x[0]], [x[1]]], ([1.0] * 5, x[0]), [[1.0, np.ma.masked]]]:
        with pytest.raises(TypeError, match="lose their masks"), warnings.catch_warnings(action="ignore"):
            pf.evaluate("nested")
