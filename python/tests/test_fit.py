"""Least-squares fits, against SciPy, exact arithmetic and the parameters that made the data."""

import pickle
import signal
import sys
import time

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sympy
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit, least_squares

import pointfuse as pf

DECAY = "a*exp(-k*t) + c"
START = {"a": 1, "k": 0.5, "c": 0}
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
# A short fit runs in one lane, and a long one in passes.
LENGTHS = [30, 700]


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def decays(shape, noise=0.02):
    random, t = np.random.default_rng(1), np.linspace(0, 4, shape[-1])
    a, k, c = (random.uniform(lo, hi, (*shape[:-1], 1)) for lo, hi in [(1, 3), (0.5, 1.5), (0.2, 1)])
    return t, decay(t, a, k, c) + noise * random.standard_normal(shape)


def values(fit):
    return np.stack([np.asarray(value) for value in fit.params.values()], -1)


def assert_same(fit, other):
    assert_array_equal(values(fit), values(other))
    assert_array_equal(fit.covariance, other.covariance)


def assert_fails(fit, outcome):
    assert (fit.converged, fit.outcome) == (False, outcome)
    assert np.isnan([*fit.params.values(), *fit.errors.values(), fit.rss, *fit.covariance.flat]).all()


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("weights", ["none", "relative", "absolute"])
def test_as_curve_fit(length, weights):
    t, y = decays((length,))
    options = {} if weights == "none" else {"sigma": 0.01 + 0.01 * t, "absolute_sigma": weights == "absolute"}
    fit = pf.fit(DECAY, y, {"t": t}, START, **options)
    expected, covariance = curve_fit(decay, t, y, list(START.values()), **options, **TIGHT)
    assert fit.converged is True and fit.observations == length and fit.iterations < 10
    assert_allclose(values(fit), expected, 1e-7)
    assert_allclose(fit.covariance, covariance, 1e-5)
    assert_allclose(list(fit.errors.values()), np.sqrt(np.diag(covariance)), 1e-5)
    assert_allclose(fit.rss, np.sum(((y - decay(t, *expected)) / options.get("sigma", 1)) ** 2), 1e-10)


def test_errors_are_as_large_as_they_claim(rng):
    t, lifetimes = np.linspace(0, 10, 24), np.linspace(1, 3, 100)
    stack = (200 + 3000 * np.exp(-t[:, None, None] / lifetimes) + rng.normal(0, 20, (24, 100, 100))).astype("u2")
    fit = pf.fit("c + a*exp(-t/tau)", stack, {"t": t}, {"c": 0, "a": stack[0], "tau": 2}, {"tau": (0.1, 20)}, axis=0)
    assert fit.converged.all() and 0.65 < np.mean(abs(fit.params["tau"] - lifetimes) < fit.errors["tau"]) < 0.69


# Each has a model, the span of x, the truth, a poor start, and the noise as a share of the largest value.
HARD = {
    "saturation": ("a*(1 - exp(-b*x))", (1, 10), [200, 0.5], [1, 1], 0.01),
    "tiny rate": ("a*(1 - (1 + b*x/2)**-2)", (70, 800), [340, 4e-4], [500, 1e-4], 1e-3),
    "curved valley": ("a*exp(b/(x + c))", (50, 125), [5e-3, 6000, 350], [0.05, 4000, 250], 1e-4),
    "flat valley": ("a*(b + x)**(-1/c)", (7, 12), [-2500, 45, 0.9], [-2000, 50, 0.8], 1e-5),
    "three rates": ("a*exp(-b*x) + c*exp(-d*x) + e*exp(-f*x)", (0, 1), [1, 1, 2, 4, 3, 9], [2, 0.5, 4, 5, 5, 8], 1e-7),
    "far peak": ("a/b*exp(-((x - c)/b)**2/2)", (400, 500), [1.5, 4, 450], [1, 10, 490], 0.01),
    "rational": ("(a + b*x + c*x*x)/(1 + d*x + e*x*x)", (10, 370), [2, -0.1, 3e-3, -2e-3, 2e-5], [1, 0, 0, 0, 0], 1e-3),
    "huge data": ("a*exp(-b*x) + c", (0, 5), [3e20, 0.8, 1e20], [1e19, 0.1, 0], 0.01),
    "tiny data": ("a*exp(-x/b) + c", (0, 1e-8), [3e-18, 2e-9, 1e-18], [1e-17, 1e-8, 0], 0.01),
    "from zeros": ("a*tanh(b*x) + c*x + d", (-3, 3), [2, 1.5, 0.3, 1], [0, 1, 0, 0], 0.01),
    "timestamps": ("a*exp(-((x - b)/c)**2)", (1.7e9, 1.7e9 + 60), [5, 1.7e9 + 25, 6], [1, 1.7e9 + 30, 10], 0.01),
}


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("name", HARD)
def test_hard_problems_from_poor_starts(name, length):
    text, span, truth, start, noise = HARD[name]
    names, x = "abcdef"[: len(truth)], np.linspace(*span, length)
    exact = eval(text, vars(np) | dict(zip(names, truth)), {"x": x})
    y = exact + noise * abs(exact).max() * np.random.default_rng(2).standard_normal(length)
    fit = pf.fit(text, y, {"x": x}, dict(zip(names, start)))

    # SciPy starts at the truth, and its derivatives come from complex steps.
    def residuals(steps):
        point = dict(zip(names, truth + steps * np.array(list(fit.errors.values()))))
        return (eval(text, vars(np) | point, {"x": x}) - y) / (noise * abs(exact).max())

    assert fit.converged
    best = least_squares(residuals, np.zeros(len(truth)), jac="cs", **TIGHT)
    assert_allclose((values(fit) - truth) / list(fit.errors.values()), best.x, atol=1e-4)
    assert_allclose(np.diag(np.linalg.inv(best.jac.T @ best.jac)) * 2 * best.cost / (length - len(truth)), 1, 1e-3)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(("degree", "span"), [(1, (1.7e9, 1.7e9 + 10)), (3, (1990, 2020)), (10, (-9, -3))])
def test_columns_that_are_parallel_to_nine_digits(degree, span, length):
    x = np.linspace(*span, length)
    y = np.sin(np.linspace(0, 4, length)) + 0.01 * np.random.default_rng(3).standard_normal(length)
    names = [f"b{power}" for power in range(degree + 1)]
    fit = pf.fit(" + ".join(f"b{n} * x**{n}" for n in range(degree + 1)), y, {"x": x}, dict.fromkeys(names, 0))
    with mpmath.workdps(80):
        powers = np.array([mpmath.mpf(own) for own in x])[:, None] ** np.arange(degree + 1).astype(object)
        inverse = np.array((mpmath.matrix((powers.T @ powers).tolist()) ** -1).tolist())
        expected = inverse @ (y @ powers)
        variance = sum((y - powers @ expected) ** 2) / (length - degree - 1)
    assert_allclose(values(fit), expected.astype(float), 1e-5)
    assert_allclose(fit.covariance, (inverse * variance).astype(float), 1e-3)


@pytest.mark.parametrize("length", LENGTHS)
def test_bounds(length):
    t, y = decays((12, length))
    random = np.random.default_rng(4)
    lower = random.uniform([0, 0, -1], [2.5, 1.2, 0.8], (12, 3))
    upper = lower + random.uniform(0.1, 2, (12, 3))
    # A third of the starts are on each bound.
    start = np.choose(random.integers(0, 3, (12, 3)), [lower, upper, (lower + upper) / 2])
    fit = pf.fit(DECAY, y, {"t": t}, dict(zip("akc", start.T)), dict(zip("akc", zip(lower.T, upper.T))))
    assert ((lower <= values(fit)) & (values(fit) <= upper)).all() and (values(fit) == lower).any()
    for at in range(12):
        # Bounds can make a second minimum in another corner, so SciPy starts a little way from ours.
        nearby = 0.95 * values(fit)[at] + 0.05 * (lower[at] + upper[at]) / 2
        expected, covariance = curve_fit(decay, t, y[at], nearby, bounds=(lower[at], upper[at]), **TIGHT)
        assert_allclose(values(fit)[at], expected, atol=1e-6)
        assert_allclose(fit.covariance[at], covariance, 1e-4)


def test_a_start_on_a_bound_where_the_model_has_no_slope():
    x = np.linspace(1, 9, 20)
    fit = pf.fit("sqrt(d*x) + c", np.sqrt(3 * x) + 1, {"x": x}, {"d": 0, "c": 0}, {"d": (0, None)})
    assert_allclose(values(fit), [3, 1])


@pytest.mark.parametrize("length", [3, *LENGTHS])
def test_exact_data(length):
    t = np.linspace(0, 4, length)
    fit = pf.fit(DECAY, decay(t, 2, 1.25, 0), {"t": t}, START)
    assert_allclose(values(fit), [2, 1.25, 0], atol=1e-13)
    assert fit.rss < 1e-27 and (fit.errors["k"] == np.inf if length == 3 else fit.errors["k"] < 1e-14)
    assert_allclose(values(pf.fit("a*t + b", np.zeros(length), {"t": t}, {"a": 1, "b": 1})), 0, atol=1e-100)
    assert pf.fit(DECAY, decay(t, 1, 0.5, 0), {"t": t}, START).iterations == 1


def test_a_minimum_at_a_corner():
    random, x = np.random.default_rng(5), np.linspace(0, 10, 21)
    y = 2 * np.maximum(x - 4, 0) + 0.5 * random.standard_normal((200, 21))
    fit = pf.fit("a*max(x - b, 0)", y, {"x": x}, {"a": 1, "b": 3})
    assert fit.converged.all() and (abs(fit.params["b"] - 4) < 1e-6).any() and abs(fit.params["b"] - 4).max() < 0.5


def test_a_minimum_at_which_two_columns_meet():
    """At the minimum of Jennrich and Sampson's problem both rates are equal, so the errors are huge."""
    x = np.arange(1.0, 11)
    fit = pf.fit("exp(a*x) + exp(b*x)", 2 + 2 * x, {"x": x}, {"a": 0.3, "b": 0.4})
    rate = least_squares(lambda rate: 2 * np.exp(rate * x) - 2 - 2 * x, 0.3, **TIGHT).x[0]
    assert_allclose(values(fit), rate, 1e-6)
    assert fit.errors["a"] > 1000


def test_two_terms_that_merge_are_singular(rng):
    t = np.linspace(0, 4, 30)
    y = 2 * np.exp(-t) + rng.normal(0, 0.02, (100, 30))
    fit = pf.fit("a*exp(-k*t) + b*exp(-m*t)", y, {"t": t}, {"a": 1, "k": 0.5, "b": 1, "m": 2})
    assert (fit.outcome == "singular").sum() > 30 and np.nanmax(fit.errors["a"]) < 1e7


@pytest.mark.parametrize("length", LENGTHS)
def test_failures_are_never_answers(length):
    t, y = decays((length,))
    few = np.where(np.arange(length) < 2, y, np.nan)
    for data in (few, y * np.nan, np.ma.masked_all(length)):
        assert_fails(pf.fit(DECAY, data, {"t": t}, START), "too few observations")
    assert_fails(pf.fit(DECAY, y[:0], {"t": t[:0]}, START), "too few observations")
    assert_fails(pf.fit(DECAY, np.where(t == 0, np.inf, y), {"t": t}, START), "not finite")
    assert_fails(pf.fit(DECAY, y, {"t": t}, START | {"k": np.nan}), "not finite")
    assert_fails(pf.fit(DECAY, y, {"t": t}, START, sigma=t), "not finite")
    assert_fails(pf.fit(DECAY, y, {"t": t}, START, max_iterations=2), "unfinished")
    assert_fails(pf.fit(DECAY, y, {"t": np.full(length, 2.0)}, START), "singular")
    for level in (0, 0.1, 5):
        assert_fails(pf.fit(DECAY, np.full(length, level), {"t": t}, START), "singular")
    for model in ("a*c*exp(-k*t)", "a*exp(c - k*t)", "a*exp(-k*t) + 0*c", "a + c + k*t", "a*t + k*(t + 1) + c"):
        assert_fails(pf.fit(model, y, {"t": t}, START | {"c": 1}), "singular")
    assert not pf.fit("a*exp(-(t - k)^2) + c", y, {"t": t}, START | {"k": 20}).converged


@pytest.mark.parametrize("shape", [(40, 20), (50, 100, 12), (9, 5000)])
def test_each_fit_is_as_it_would_be_alone(shape):
    t, y = decays(shape)
    rows = y.reshape(-1, shape[-1])
    rows[1], rows[2], rows[3, 0], rows[4, 1::2] = np.nan, 1, np.inf, np.nan
    # These need hundreds of iterations.
    slow, rows[5::997] = np.arange(5, len(rows), 997), decay(t, 300, 0.004, -298)
    starts = START | {"a": np.linspace(1, 2, len(rows)).reshape(shape[:-1])}
    fit = pf.fit(DECAY, y, {"t": t}, starts)
    assert fit.converged.sum() == len(rows) - 3 and fit.iterations.flat[slow].min() > 32
    for at in [*range(9), *slow]:
        alone = pf.fit(DECAY, rows[at], {"t": t}, starts | {"a": starts["a"].flat[at]})
        assert_array_equal(values(fit).reshape(-1, 3)[at], values(alone))
        assert (fit.outcome.flat[at], fit.iterations.flat[at]) == (alone.outcome, alone.iterations)


@pytest.mark.parametrize("length", LENGTHS)
def test_what_is_missing_is_skipped(length):
    t, y = decays((length,))
    is_hole = np.arange(length) % 7 == 2
    expected = values(pf.fit(DECAY, y[~is_hole], {"t": t[~is_hole]}, START))

    def with_holes(array):
        nans = np.where(is_hole, np.nan, array)
        masked = np.ma.masked_array(np.where(is_hole, 1e9, array), is_hole)
        return [nans, masked, pd.Series(nans, dtype="Float64"), pa.array(array, mask=is_hole), pl.Series(nans)]

    fits = [pf.fit(DECAY, holed, {"t": t}, START) for holed in with_holes(y)]
    fits += [pf.fit(DECAY, y, {"t": holed}, START) for holed in with_holes(t)]
    fits += [pf.fit(DECAY, y, {"t": t}, START, sigma=np.where(is_hole, hole, 1)) for hole in (np.nan, np.inf)]
    fits += [pf.fit(f"where(hole, null, {DECAY})", y, {"t": t, "hole": is_hole}, START)]
    for fit in fits:
        assert fit.observations == length - is_hole.sum()
        assert_allclose(values(fit), expected, 1e-9)


def test_layouts_and_types():
    t, y = decays((5, 6, 24))
    expected = pf.fit(DECAY, y, {"t": t}, START)
    assert expected.covariance.shape == (5, 6, 3, 3) and expected.converged.all()
    stack = np.moveaxis(y, -1, 0).copy()
    assert_same(pf.fit(DECAY, stack, {"t": t}, START, axis=0), expected)
    assert_same(pf.fit(DECAY, stack, {"t": t[:, None, None]}, START | {"c": np.zeros((1, 5, 6))}, axis=0), expected)
    assert_same(pf.fit(DECAY, y.swapaxes(1, 2), {"t": list(t)}, START | {"a": np.ones(6, int)}, axis=1), expected)
    assert_same(pf.fit(DECAY, y.astype(">f8"), {"t": np.tile(t, (5, 6, 1))}, START), expected)
    assert_same(pf.fit(DECAY, y.reshape(5, 6, 4, 6), {"t": t.reshape(4, 6)}, START, axis=(2, 3)), expected)
    for narrow in (y.astype("f4"), (y * 50).astype("u1")):
        steps = np.arange(24, dtype=narrow.dtype)
        wide = pf.fit(DECAY, narrow.astype(float), {"t": steps.astype(float)}, START)
        assert_same(pf.fit(DECAY, narrow, {"t": steps}, START), wide)
    assert pf.fit(DECAY, y[:0], {"t": t}, START).covariance.shape == (0, 6, 3, 3)


def test_variables_that_differ_from_fit_to_fit():
    random = np.random.default_rng(6)
    u, v, gain = random.normal(size=(4, 30)), random.normal(size=30), random.uniform(1, 2, (4, 1))
    y = gain * (2 * u - 3 * v) + 0.1 * random.normal(size=(4, 30))
    fit = pf.fit("gain * (e*u + pi*v)", y, {"u": u, "v": v, "gain": gain, "spare": None}, {"e": 0, "pi": 0})
    assert_allclose(values(fit), [np.linalg.lstsq(gain[at] * np.c_[u[at], v], y[at])[0] for at in range(4)])


def test_twenty_parameters():
    x = np.linspace(0, 70, 1500)
    truth = {f"{name}{n}": value for n in range(6) for name, value in zip("hmw", (1 + n, 10 + 10 * n, 2))}
    truth |= {"p": 0.5, "q": 0.01}
    text = " + ".join(f"h{n}*exp(-((x - m{n})/w{n})^2)" for n in range(6)) + " + p + q*x"
    fit = pf.fit(text, pf.evaluate(text, truth | {"x": x}), {"x": x}, {name: own + 0.7 for name, own in truth.items()})
    assert_allclose(values(fit), list(truth.values()), 1e-12)


def test_every_kind_of_model():
    t, y = decays((3, 25))
    expected = values(pf.fit(DECAY, y, {"t": t}, START))
    symbols = a, k, c, time = sympy.symbols("a k c t")
    fits = [pf.fit(model, y, {"t": t}, START) for model in (decay, pf.compile(decay), pf.compile(DECAY))]
    fits += [pf.fit(a * sympy.exp(-k * time) + c, y, {time: t}, dict(zip(symbols, START.values())))]
    fits += [pf.fit(DECAY, y, table({"t": t, "a": t}), START) for table in (pd.DataFrame, pl.DataFrame, pa.table)]
    fits += [pf.fit(lambda t, a, k, c, one=1.0: decay(t, a, k, c) * one, y, {"t": t}, START)]

    def unpacking(pair, a, k, c):
        first, second = pair
        return decay(first - second, a, k, c)

    fits += [pf.fit(unpacking, y, {"pair": (t + 1, np.ones(25))}, START)]
    fits += [pf.fit(lambda a, k, c: decay(t, a, k, c), y, start=START)]
    # These see whole arrays.
    fits += [pf.fit("a*exp(-k*(x[0] - x[1, 0])) + c", y, {"x": np.stack([t + 1, np.ones(25)])}, START)]
    fits += [pf.fit("s = a*exp(k*dt); scan { needs t; s = s*exp(-k*dt) }; s + c", y, {"t": t, "dt": t[1]}, START)]
    fits += [pf.fit("a*exp(-k*(t - amin(t))) + c", y, {"t": t + np.arange(3)[:, None]}, START)]
    for fit in fits:
        assert_allclose(values(fit), expected, 1e-7)
    assert_same(pickle.loads(pickle.dumps(fits[0])), fits[0])


def test_labels():
    t, y = decays((4, 5, 16))
    expected = pf.fit(DECAY, y, {"t": t}, START)
    cube = xr.DataArray(y, {"t": t, "row": list("pqrs")}, ["row", "column", "t"]).transpose("t", ...)
    fit = pf.fit(DECAY, cube, start=START | {"a": xr.ones_like(cube[0]).T}, axis="t")
    assert_same(fit, expected)
    assert fit.params["k"].dims == ("row", "column") and list(fit.converged.row) == list("pqrs")
    assert_allclose(fit.covariance.sel(cov_i="k", cov_j="k"), expected.errors["k"] ** 2)

    frame = pd.DataFrame(y[0].T, range(100, 116), list("vwxyz"))
    fit = pf.fit(DECAY, frame, {"t": pd.Series(t, frame.index)}, START | {"c": frame.min() * 0}, axis=0)
    assert fit.params["k"].to_dict() == dict(zip("vwxyz", expected.params["k"][0]))
    with pytest.raises(ValueError, match="labels of `t` differ"):
        pf.fit(DECAY, frame["v"], {"t": pd.Series(t)}, START)
    with pytest.raises(ValueError, match="labels of `t` differ"):
        pf.fit(DECAY, cube, {"t": cube.t[::-1]}, START, axis="t")


T = np.arange(5.0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"start": {"a": 1, "k": 1}}, ValueError, "`c` has no value"),
        ({"start": START | {"q": 1}}, ValueError, "`q` is given a value, but"),
        ({"start": [1, 2, 3]}, TypeError, "map the names"),
        ({"start": START | {"a": np.ones(3)}}, ValueError, r"`a` has the shape \[?\(?3"),
        ({"variables": T}, TypeError, "maps names to arrays"),
        ({"variables": {"t": T[1:]}}, ValueError, "`t` has the shape"),
        ({"variables": {"t": T, "a": 1}}, ValueError, "both a parameter and a variable"),
        ({"bounds": {"t": (0, 1)}}, ValueError, "`t` has bounds, but no start"),
        ({"bounds": {"k": (1, 2)}}, ValueError, "starts at 0.5, outside"),
        ({"bounds": {"k": (1, 0)}}, ValueError, "must be below the upper"),
        ({"bounds": {"k": 0}}, TypeError, "must be a pair"),
        ({"axis": 1}, ValueError, "no axis 1"),
        ({"axis": "t"}, TypeError, "no dimension named"),
        ({"y": 1.0}, ValueError, "no axis -1"),
        ({"y": T * 1j}, ValueError, "is complex"),
        ({"model": "a*exp(1i*k*t) + c"}, ValueError, "real numbers"),
        ({"model": "(a*t, k + c)"}, ValueError, "one result"),
        ({"model": "a*t + k*c*normal()"}, ValueError, "random"),
        ({"model": "a*t[:, None] + k*t + c"}, ValueError, "broadcast"),
        ({"model": lambda t, *p: p[0] * t}, ValueError, "`a` must be a named argument"),
        ({"model": lambda t, a, k, c: a * t + c if k > 0 else t}, TypeError, "one formula"),
    ],
)
def test_refusals(change, error, message):
    with pytest.raises(error, match=message):
        pf.fit(**{"model": DECAY, "y": T, "variables": {"t": T}, "start": START} | change)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no timer that sends a signal")
@pytest.mark.parametrize("length", LENGTHS)
def test_a_signal_stops_a_fit(length):
    t, y = decays((length,))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        started = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            pf.fit("for i in 0..n { t = sin(t*k) }; a*t + c", y, {"t": t, "n": 10**15}, START, backend="cpu")
        assert time.monotonic() - started < 30
    finally:
        signal.signal(signal.SIGALRM, previous)
