"""The special functions and the draws, as users meet them. test_accuracy.py has their errors."""

import itertools
import pickle

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import pointfuse as pf

EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, 1e300, -1e300, np.inf, -np.inf, np.nan]
UNARY = "expit logit erfcx erfi dawsn log_ndtr digamma ellipk ellipe expi exp1 zeta sici"


@pytest.mark.parametrize("name", [*UNARY.split(), "xlogy", "xlog1py", "gammainc", "gammaincc", "betainc"])
def test_edges_are_scipys(name):
    count = getattr(getattr(special, name), "nin", 1)
    values = EDGES if count < 3 else [value for value in EDGES if not 1e9 < value < np.inf]
    arguments = np.transpose(list(itertools.product(values, repeat=count)))
    actual = pf.compile(f"{name}({', '.join('xyz'[:count])})")(*arguments)
    assert_allclose(actual, getattr(special, name)(*arguments), rtol=1e-13)


@pytest.mark.parametrize("name", ["beta", "betaln", "binom", "zeta"])
def test_poles_are_scipys(name):
    x, y = np.meshgrid(np.arange(-4, 4.5, 0.5), np.arange(-4, 4.5, 0.5))
    actual, expected = pf.evaluate(f"{name}(x, y)"), getattr(special, name)(x, y)
    assert_allclose(*[np.where(np.isinf(own), np.inf, own) for own in (actual, expected)], rtol=1e-13, atol=1e-13)


def test_exact_values():
    n, k = np.arange(51)[:, None], np.arange(53)
    assert_array_equal(pf.evaluate("binom(n, k)"), np.vectorize(special.comb, "d")(n, k, exact=True))
    assert pf.evaluate("lambertw(x), lambertw(x, k=-1), lambertw(x, -1)", x=-np.exp(-1)) == (-1, -1, -1)
    assert pf.evaluate("sinc(0), sinc(3), beta(1, 1), betaln(1, 1), zeta(0), zeta(-2)") == (1, 0, 1, 0, -0.5, 0)
    assert pf.evaluate("gammainc(1e308, 13), gammainc(1e308, 1e307), gammaincc(3, 1e308)") == (0, 0, 0)
    assert pf.evaluate("eval_chebyt(-3, 2), eval_legendre(-3, 3), eval_laguerre(-1, 2)") == (26, 13, 0)


@pytest.mark.parametrize(
    "call",
    """lambertw(-0.4); lambertw(0.1, -1); lambertw(0.1, one); zeta(0.5, 2); zeta(2.5, -0.5); ellipk(1.5); exp1(-1)
    eval_legendre(2.5, 0); eval_chebyt(1e7, 0); eval_hermite(-1, 0); voigt_profile(0, -1, 1); voigt_profile(0, 1, -1)
    wofz(1e8 - 1e8i); gamma(-2 + 0i); betainc(1, 1, 2); gammainc(-1, 1); standard_gamma(-1)""".replace("\n", ";").split(
        ";"
    ),
)
def test_what_cannot_be_done_well_is_nan(call):
    assert np.isnan(pf.evaluate(call, {"one": 1}))


def wofz(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    return wofz(mp.mpc(x, gamma) / (sigma * mp.sqrt(2))).real / (sigma * mp.sqrt(2 * mp.pi))


SLOPES = {
    "sinc(x)": (mp.sincpi, [1e-9, 0.17, 0.18, 1e6 + 0.25]),
    "erfcx(x)": (lambda x: wofz(1j * x).real, [-9, 15, 17, 1e9]),
    "dawsn(x)": (lambda x: x * mp.hyp1f1(1, 1.5, -x * x), [0, -15, 17, 1e9]),
    "wofz(x)": (wofz, [1j, 17 + 0j, 30 - 2j, 12 - 12j, 1e6 + 1e6j]),
    "log_ndtr(x)": (lambda x: mp.log(mp.ncdf(x)), [-1e6, -40, 9]),
    "ellipk(x)": (mp.ellipk, [0, 1e-9, 0.029, -0.031, 1 - 1e-9, -1e9]),
    "ellipe(x)": (mp.ellipe, [0, 1e-9, 0.029, -0.031, 1 - 1e-9, -1e9]),
    "zeta(x)": (mp.zeta, [-20.5, -2, -1, -0.4, 0, 0.999, 3, 60]),
    "zeta(x, 7.5)": (lambda s: mp.zeta(s, 7.5), [1.001, 4]),
    "jv(2.5, x)": (lambda x: mp.besselj(2.5, x), [1e-9, 3, 1e6]),
    "kv(-0.25, x)": (lambda x: mp.besselk(0.25, x), [1e-3, 200]),
    "gammainc(x, 0.3)": (lambda a: mp.gammainc(a, 0, 0.3, regularized=True), [1e-9, 0.7, 30]),
    "gammaincc(x, 40)": (lambda a: mp.gammainc(a, 40, regularized=True), [0.01, 3.5, 15.5, 18.5, 40, 60.5]),
    "gammainc(300, x)": (lambda x: mp.gammainc(300, 0, x, regularized=True), [100, 300]),
    "betainc(30, 0.5, x)": (lambda x: mp.betainc(30, 0.5, 0, x, regularized=True), [0.01, 0.999]),
    "binom(x, 4)": (lambda n: mp.binomial(n, 4), [0, 2, 4, 9.5]),
    "binom(4, x)": (lambda k: mp.binomial(4, k), [-3, 1, 5, 6]),
    "voigt_profile(x, 1, 0.5)": (lambda x: voigt(x, 1, 0.5), [1, 30, 1e5]),
    "voigt_profile(3, x, 0.5)": (lambda sigma: voigt(3, sigma, 0.5), [1e-6, 0.05, 2]),
    "voigt_profile(3, 1, x)": (lambda gamma: voigt(3, 1, gamma), [0, 1, 1e5]),
    "eval_legendre(7, x)": (lambda x: mp.legendre(7, x), [-1, 0, 1]),
    "eval_chebyt(7, x)": (lambda x: mp.chebyt(7, x), [-1, 0, 1]),
    "eval_laguerre(7, x)": (lambda x: mp.laguerre(7, 0, x), [0, 3]),
}


@pytest.mark.parametrize("call", SLOPES)
def test_slopes_where_the_usual_formulas_cancel(call):
    exact, points = SLOPES[call]
    with mp.workdps(90):
        step = mp.mpf(10) ** -25
        expected = [
            complex((exact(mp.mpmathify(x) + step) - exact(mp.mpmathify(x) - step)) / (2 * step)) for x in points
        ]
    assert_allclose(pf.evaluate(f"diff({call}, x)", x=np.array(points) + 0.0), expected, rtol=1e-12)


def test_a_slope_that_is_not_known_is_refused():
    with pytest.raises(pf.FormulaError, match="`betainc` by its second argument"):
        pf.compile("diff(betainc(a, b, x), b)")


def test_the_names_are_still_free():
    f = pf.compile("fn sinc(x) = sin(x) / x; fn beta(t) = 2 * t; zeta = beta(beta) + sinc(poisson); zeta + psi")
    for own in [f, pickle.loads(pickle.dumps(f))]:
        assert own(beta=1, poisson=2.0, psi=3) == 2 + np.sin(2) / 2 + 3
    assert pf.evaluate("y0 + k1 * y0(j0)", y0=1, k1=2, j0=0.5) == 1 + 2 * pf.evaluate("y0(0.5)")


def everything(x, y, n):
    one = [getattr(special, name)(x) for name in UNARY.split() if name != "sici"]
    two = [
        getattr(special, name)(x, y)
        for name in ["xlogy", "xlog1py", "beta", "betaln", "binom", "gammainc", "gammaincc"]
    ]
    polynomials = [special.eval_legendre(n, x), special.eval_chebyt(3, x), special.eval_hermite(n, y)]
    polynomials += [special.eval_laguerre(n, y)]
    others = [special.zeta(y + 1, x), special.betainc(y, 2, x), special.voigt_profile(x, y, 0.5), *special.sici(y)]
    others += [np.sinc(x), np.logaddexp(x, y), special.lambertw(y), special.lambertw(-x / 3, -1).real, special.wofz(x)]
    z = x + 1j * y
    complexes = [special.wofz(z), special.erf(z), special.gamma(z), np.sinc(z), special.xlogy(x, z)]
    return *one, *two, *polynomials, *others, *complexes


def test_both_tracers_compile_them(rng):
    x, y, n = rng.uniform(0.1, 0.9, 9), rng.uniform(0.5, 4, 9), np.arange(9)
    traced = pf.compile(everything)
    for f in [traced, pf.compile(str(traced), ["x", "y", "n"])]:
        for actual, expected in zip(f(x, y, n), everything(x, y, n), strict=True):
            assert_allclose(actual, expected, rtol=1e-12, strict=True)
    # Where the two differ in their last digits, the digits are ours.
    assert traced(x + 0, y + 0, n)[0].tolist() == pf.evaluate("expit(x)").tolist()
    assert pf.compile(lambda x: special.lambertw(x[:] * x.shape[0], -1))(np.array([-1e-320])).real > -800


def test_scipy_does_what_formulas_lack():
    def f(x):
        x = x[: x.shape[0]]
        return special.lambertw(x + 1j), special.lambertw(x, 2), special.eval_legendre(x, 0.3), special.psi(x * 1j)

    x = np.array([0.5, 1.5])
    assert_array_equal(pf.compile(f)(x), f(x))


def test_sympy():
    x, y = sp.symbols("x y")
    n = sp.Symbol("n", integer=True)
    expressions = [
        sp.LambertW(y),
        sp.LambertW(-x / 2, -1),
        sp.Ei(x),
        sp.E1(x),
        sp.li(y),
        sp.Si(y),
        sp.Ci(y),
        sp.erfi(x),
    ]
    expressions += [sp.zeta(x), sp.zeta(y, x), sp.elliptic_k(x), sp.elliptic_e(x), sp.beta(x, y), sp.harmonic(y)]
    expressions += [sp.binomial(y, x), sp.binomial(-n, n + 1), sp.lowergamma(x, y), sp.uppergamma(x, y)]
    expressions += [sp.betainc(x, y, 0.25, x), sp.betainc_regularized(x, y, 0, x), sp.erf(x + sp.I), sp.gamma(x + sp.I)]
    expressions += [family(n, x) for family in (sp.legendre, sp.chebyshevt, sp.hermite, sp.laguerre)]
    expected = [
        complex(own.subs({x: sp.Float(0.625, 30), y: sp.Float(2.5, 30), n: 4}).evalf(30)) for own in expressions
    ]
    assert_allclose(pf.compile(expressions, [x, y, n])(0.625, 2.5, 4), expected, rtol=1e-14)
    with pytest.raises(TypeError, match="order 1"):
        pf.compile(sp.expint(2, x))


COUNT = 200_000


def assert_follows(draws, distribution):
    """The chi-squared test on cells of about equal chance, and the first two moments, at five standard deviations."""
    edges = np.unique(distribution.ppf(np.linspace(0, 1, 201)[1:-1]))
    chances = np.diff(distribution.cdf(edges), prepend=0, append=1)
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(chances))
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * COUNT).pvalue > 3e-7
    scores = (draws - distribution.mean()) / distribution.std()
    assert abs(scores.mean()) < 5 / COUNT**0.5
    assert abs((scores**2).mean() - 1) <= 5 * (scores**2).std() / COUNT**0.5
    assert abs(np.corrcoef(scores[1:], scores[:-1])[0, 1]) < 5 / COUNT**0.5


DRAWS = {"exponential()": stats.expon()}
DRAWS |= {f"standard_gamma({shape})": stats.gamma(shape) for shape in (0.05, 0.9, 1, 2.5, 300, 1e9)}
DRAWS |= {f"poisson({mean})": stats.poisson(mean) for mean in (0.05, 3, 9.99, 10, 37.5, 1e4)}
DRAWS |= {"poisson(1e14)": stats.norm(1e14, 1e7), "standard_gamma(1e20)": stats.norm(1e20, 1e10)}
DRAWS |= {"integers(-3, 4)": stats.randint(-3, 4), "integers(0, 3 * 2**61) % 3": stats.randint(0, 3)}
DRAWS |= {"integers(-2**63, 2**63 - 1)": stats.uniform(-(2.0**63), 2.0**64)}
DRAWS |= {"integers(-2**63, 2**63 - 1) & 255": stats.randint(0, 256)}


@pytest.mark.parametrize("call", DRAWS)
def test_draws_follow_their_distributions(call):
    draws = pf.evaluate(call, shape=COUNT, seed=1)
    assert draws.dtype == (np.int64 if call.startswith(("poisson", "integers")) else np.float64)
    assert_follows(draws, DRAWS[call])
    assert_array_equal(draws[:100], pf.evaluate(call, shape=100, seed=1, backend="interpreter"))


def test_parameters_of_draws():
    mean = np.ma.array([0, 1e6, -1], mask=[0, 0, 1])
    drawn = pf.evaluate("poisson(mean)")
    assert drawn.mask.tolist() == [False, False, True] and drawn[0] == 0 and abs(drawn[1] - 1e6) < 1e4
    assert pf.evaluate("integers(n, n + 1)", n=np.arange(-2, 3)).tolist() == [-2, -1, 0, 1, 2]
    assert pf.evaluate("where(m > 0, poisson(m) * 0, 7)", m=np.array([1.0, -1.0])).tolist() == [0, 7]
    assert pf.evaluate("standard_gamma(k)", k=np.array([0, np.inf])).tolist() == [0, np.inf]
    for call, value, message in [
        ("poisson(x)", [1, -1], "from 0 to 1e15"),
        ("sum(poisson(x))", [1, np.nan], "from 0 to 1e15"),
        ("poisson(x)", [1j], "`poisson` takes real numbers"),
        ("integers(2, x)", [3, 2], "below `hi`"),
        ("integers(0, x)", [2**63], "fit i64"),
        ("integers(0, x)", [2.5], "`integers` takes integers"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            pf.evaluate(call, x=np.array(value))


def test_the_slope_of_a_gamma_draw_is_that_of_its_quantile():
    draws, slopes = pf.evaluate("g = standard_gamma(k); (g, diff(g, k))", k=np.full(20, 2.5), seed=1)
    above, below = (special.gammaincinv(2.5 + step, special.gammainc(2.5, draws)) for step in (1e-5, -1e-5))
    assert_allclose(slopes, (above - below) / 2e-5, rtol=1e-7)
