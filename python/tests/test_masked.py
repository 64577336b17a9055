"""Masked arrays, against `numpy.ma`."""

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


def test_an_element_is_masked_if_any_inputs_is(x):
    y, z = np.ma.array(np.arange(5.0), mask=[0, 1, 0, 0, 0]), np.ones((3, 1, 1))
    same(pf.evaluate("x*y + z"), x * y + z)
    first, second = pf.evaluate("(x, y)")
    same(first, x + 0 * y)
    same(second, y + 0 * x)
    first[0] = np.ma.masked
    assert not x[0].mask.all() and not second[0].mask.all()
    assert pf.evaluate("k + 1", k=np.ma.masked) is np.ma.masked


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "amin", "amax", "any", "all"])
def test_reductions_skip_masked_elements(x, name, dtype):
    x = x.astype(dtype) if dtype[0] == "f" else np.ma.array((x.filled(9) - 1).astype("i8").astype(dtype), mask=x.mask)
    method = name.replace("am", "m")
    for options in [{}, {"axis": 0}, {"axis": -1, "keepdims": True}]:
        formula = f"{name}(x{''.join(f', {key}={value}' for key, value in options.items())})"
        expected = getattr(x, method)(**options)
        same(pf.evaluate(formula), expected.astype(dtype) if dtype == "f4" and name == "mean" else expected)
    assert pf.evaluate(f"{name}(x)", x=x[2]) is np.ma.masked


def test_reductions_inside_formulas(x):
    y = np.ma.array([1.0, 2, 4], mask=[0, 0, 1])
    same(pf.evaluate("x - mean(x, axis=1, keepdims=true)"), x - x.mean(1, keepdims=True))
    same(pf.evaluate("sqrt(mean((x - mean(x))^2))"), x.std())
    same(pf.evaluate("amin(sum(x, axis=1)) + sum(y)"), x.sum(1).min() + y.sum())
    same(pf.evaluate("sum(x)", x=np.ma.array([1.0, 2])), np.float64(3))


def test_draws_are_those_of_plain_arrays(x):
    formula = "u = uniform(); (normal() + 0*x, sum(u + 0*x), u)"
    masked, (normal, _, uniform) = pf.evaluate(formula, seed=4), pf.evaluate(formula, x=x.filled(0), seed=4)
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
    with pytest.raises(TypeError, match="mask would be lost"):
        pf.evaluate("x", out=np.zeros(x.shape))
