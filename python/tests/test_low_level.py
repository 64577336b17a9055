"""Functions as C code that SciPy calls."""

import gc
import math

import numpy as np
import pytest
import sympy
from scipy import LowLevelCallable, integrate, ndimage

import pointfuse as pf


def test_quad_and_its_relatives():
    bell = pf.compile("input x, a; exp(-a * x**2)").low_level()
    gc.collect()
    assert isinstance(bell, LowLevelCallable)
    assert integrate.quad(bell, -np.inf, np.inf, args=(2,))[0] == pytest.approx(math.sqrt(math.pi / 2))
    fourier = integrate.quad(bell, 0, np.inf, args=(1,), weight="cos", wvar=2)[0]
    assert fourier == pytest.approx(math.sqrt(math.pi) / 2 / math.e)
    powers = pf.compile("x * y**2 * z**3", backend="interpreter").low_level()
    assert integrate.nquad(powers, [(0, 1), (0, 2), (0, 3)])[0] == pytest.approx(1 / 2 * 8 / 3 * 81 / 4)
    assert integrate.tplquad(powers, 0, 3, 0, 2, 0, 1)[0] == pytest.approx(1 / 2 * 8 / 3 * 81 / 4)
    assert integrate.dblquad(powers, 0, 2, 0, lambda y: y, args=(1,))[0] == pytest.approx(32 / 10)


def test_any_source():
    x = sympy.Symbol("x")
    for source in ["sin(x)", sympy.sin(x), lambda x: np.sin(x)]:
        assert integrate.quad(pf.compile(source).low_level(), 0, math.pi)[0] == pytest.approx(2)


def test_ndimage():
    picture = np.arange(30.0).reshape(5, 6) ** 2
    spread = pf.compile("max(a, b, c) - b").low_level("generic_filter")
    expected = ndimage.generic_filter(picture, lambda window: max(window) - window[1], size=(1, 3))
    np.testing.assert_array_equal(ndimage.generic_filter(picture, spread, size=(1, 3)), expected)
    shear = pf.compile("(i / 2, j + i / 4)").low_level("geometric_transform")
    expected = ndimage.geometric_transform(picture, lambda at: (at[0] / 2, at[1] + at[0] / 4))
    np.testing.assert_array_equal(ndimage.geometric_transform(picture, shear), expected)
    with pytest.raises(ValueError, match="3 inputs"):
        ndimage.generic_filter(picture, spread, size=2)


def test_a_failure_inside_quad_is_not_lost():
    for text, words in [("x * y", "2 inputs"), ("i64(x) ** 3 % 7", "overflow")]:
        with pytest.raises(SystemError) as raised:
            integrate.quad(pf.compile(text).low_level(), 0, 1e9)
        assert words in str(raised.value.__cause__)


@pytest.mark.parametrize(
    ("text", "options", "caller", "words"),
    [
        ("x", {}, "odeint", "'quad'"),
        ("x", {"max_steps": 9}, "quad", "max_steps"),
        ("sum(x)", {}, "quad", "single numbers"),
        ("(x, x)", {}, "quad", "one output"),
        ("y - x", {}, "quad", "ambiguous"),
        ("x * 1i", {}, "quad", "could lose values"),
    ],
)
def test_refusals(text, options, caller, words):
    with pytest.raises(ValueError, match=words):
        pf.compile(text, **options).low_level(caller)
