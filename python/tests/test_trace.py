"""Traced functions, against the same functions run by NumPy."""

import collections
import inspect
import math
import pickle
import random
import secrets
import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats

import pointfuse as pf


def in_place(x, y):
    total = x * 1
    alias = total
    for k in range(3):
        total += y**k
    return alias


FUNCTIONS = [
    lambda x, y: (2 - x) * y / 3 + x**2 - 2**y + x // y + x % y + abs(-x) + (+y),
    lambda x, y: np.where((x < y) & ~(x >= 0.5) | (y == 1) ^ (x != 2), np.arctan2(x, y), np.maximum(x, 0.3)),
    lambda x, y: (np.exp(1j * x) * y).real + np.conj(x + 1j).imag + np.angle(y + 2j),
    lambda x, y: x - x.mean(axis=0) + np.sum(y) + x.max() * np.min(x, 1, keepdims=True) + np.add.reduce(x),
    lambda x, y: x.sum(axis=np.int64(0)) * y,
    lambda x, y: x.std() + np.var(x, axis=0) + np.logaddexp(x, y) + np.sinc(x) + np.heaviside(x - 0.5, y),
    lambda x, y: np.clip(x, 0.2, 0.6) + y.clip(None, 0.5) + np.round(x, 2) + np.select([x < 0.2, x < 0.7], [1, y], 5),
    lambda x, y: (x * 100).astype(np.int32) + np.zeros_like(y) + np.ones_like(x) + np.reciprocal(y) + divmod(x, y)[1],
    lambda x, y: (
        scipy.special.jv(x, y) + scipy.special.airy(x)[2] + scipy.special.kn(2, y) + scipy.special.i0(x) + np.i0(y)
    ),
    lambda x, y: scipy.special.erf(x) + scipy.special.gammaln(y) + scipy.special.expit(x) + np.float_power(x, y),
    lambda x, y: np.polyval([2, 0, 1.5], x) * y,
    lambda x, y: np.nan_to_num(np.where(x < 0.5, np.nan, x)) + np.nextafter(x, y) + np.copy(x) + x.copy().astype(float),
    lambda x, y: np.expm1(x + 1j * y) + np.log1p(x * 1j) + np.log2(y - 1j) + np.ones_like(x, dtype=int) + x.round(-1),
    in_place,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_trace_computes_what_numpy_does(function, rng):
    x, y = rng.random((6, 5)), rng.random(5) + 0.1
    compiled = pf.compile(function)
    for f in [compiled, pf.compile(str(compiled))]:
        np.testing.assert_allclose(f(x=x, y=y), function(x, y), rtol=1e-13, strict=True)


def test_constants_promote_as_in_numpy():
    x = np.ones(2, np.float32)
    for function in [lambda x: x * math.pi, lambda x: np.sqrt(2) * x, lambda x: np.float32(2) * x, np.sin]:
        assert pf.compile(function)(x).dtype == function(x).dtype


def test_as_a_decorator():
    @pf.compile(backend="interpreter")
    def scaled(y, x, mode="plain", gain=2, *, bias=0.5):
        """Scales."""
        return (gain * (y - x) + bias if mode == "plain" else 0,)

    assert (scaled.__name__, scaled.__doc__, scaled.backend) == ("scaled", "Scales.", "interpreter")
    assert scaled.inputs == ("y", "x", "gain", "bias")
    assert "gain" in inspect.signature(scaled).parameters
    for f in [scaled, pickle.loads(pickle.dumps(scaled))]:
        assert (f(3, 1), f(3, 1, bias=0, gain=1), pf.evaluate(f, {"x": 1, "y": 3})) == ((4.5,), (2,), (4.5,))


def test_compiled_functions_are_inlined():
    triangle = pf.compile("s = 0; for i in 0..n { s = s + i }; s")

    @pf.compile
    def outer(n):
        return triangle(n + 1) + pf.evaluate("2*n")

    assert outer([1, 4]).tolist() == [3, 18]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, "numpy.where"),
        (lambda x: math.sin(x), "no number"),
        (lambda x: x @ x, "matmul"),
        (lambda x: x * np.ones(3), "make it a parameter"),
        (lambda x: np.add(x, 1, where=True), "plain call"),
        (lambda x: np.array([x, x]), "as a tuple"),
        (lambda x: np.emath.sqrt(x), "not in `numpy`"),
        (lambda x: None, "NoneType"),
    ],
)
def test_what_has_no_formula_is_refused_for_other_libraries(function, message):
    with pytest.raises(TypeError, match=f"(?s){message}.*NumPy's arrays.*lambda x"):
        pf.compile(function)(pd.Series([1.0, 2, 3]))


def test_a_value_is_of_no_use_after_its_trace():
    leaked = collections.deque()
    pf.compile(lambda x: leaked.append(x) or x)(2.0)
    assert list(leaked) == [2.0]
    for x in [np.ones(2), pd.Series([1.0])]:
        pf.compile(lambda x: setattr(threading.current_thread(), "leaked", x) or x)(x)
        with pytest.raises(pf.FormulaError, match="outside"):
            pf.compile(lambda y: y + threading.current_thread().leaked)(x)


GENERATOR, LEGACY = np.random.default_rng(0), np.random.RandomState(0)


class Model:
    def __init__(self):
        self.source = random.Random(0)

    def coin(self):
        return self.source.choice([1, 1, 1, 1, -1])

    def __call__(self, x):
        return x * self.coin()


def imports_by_itself(x):
    from random import choice

    return x + choice([0] * 99 + [1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.random.normal(),
        lambda x: x + random.random(),
        lambda x: x + GENERATOR.normal(),
        lambda x: x if GENERATOR.random() < 0.999 else -x,
        lambda x, source=LEGACY: x + source.randint(1000) // 999,
        lambda x: x + np.random.default_rng().normal(),
        lambda x: x + random.SystemRandom().random(),
        lambda x: x + secrets.randbits(52),
        lambda x: x + scipy.stats.bernoulli.rvs(0.001),
        lambda x: x + time.perf_counter_ns(),
        lambda x: x + pf.evaluate("normal()"),
        Model(),
        Model().__call__,
        imports_by_itself,
    ],
)
def test_a_draw_is_not_frozen(function):
    for x in [np.ones(2), pd.Series([1.0])]:
        with pytest.raises(TypeError, match="draws random numbers"):
            pf.compile(function)(x)


def test_draws_that_are_always_the_same_and_those_of_formulas_are_traced():
    def seeded(x):
        np.random.seed(3)
        return x + np.random.normal() + np.random.default_rng(4).normal()

    assert pf.compile(seeded)(1.0) == seeded(1.0)
    noisy = pf.compile("x + normal()")
    assert pf.compile(lambda x: 2 * noisy(x))(1.0, seed=5) == 2 * noisy(1.0, seed=5)
