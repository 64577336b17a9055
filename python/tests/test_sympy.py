"""SymPy expressions, against SymPy's own arbitrary-precision values."""

import pickle
import random

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from sympy.codegen import cfunctions

import pointfuse as pf

x, y, z = sp.symbols("x y z")
UNARY = """sin cos tan sec csc cot asin acos atan acot sinh cosh tanh sech csch coth asinh atanh asech acsch exp log sqrt
cbrt Abs sign floor ceiling frac re im arg conjugate sinc erf erfc erfinv erfcinv gamma loggamma factorial digamma"""

EXPRESSIONS = [
    *(getattr(sp, name)(x) for name in UNARY.split()),
    sp.asec(y) + sp.acsc(y) + sp.acosh(y) + sp.acoth(y) + sp.atan2(x, y) + sp.erf2(x, y) + sp.log(x, y, evaluate=False),
    -x / y - 2 * x * y / 3 + sp.Rational(5, 7) - x / 8 - 1 / (x * y**2),
    -x - y,
    sp.besselj(0, x)
    + sp.bessely(1, y)
    + sp.besseli(x, y)
    + sp.besselk(sp.Rational(1, 3), x)
    + sp.besselj(-x, y).diff(y),
    sp.airyai(x) + sp.airybi(-y).diff(y) + sp.airyaiprime(y) + sp.hankel1(x, y) + 2 * sp.hankel2(1, x),
    x**-3 + x ** sp.Rational(3, 2) - 1 / sp.sqrt(y) + (-y) ** 5 + x**y + 2**-x + y**-0.3 + (x - y) ** -2,
    sp.pi * x + sp.E + sp.EulerGamma * sp.GoldenRatio + sp.sqrt(2) + sp.Float("1.5") + sp.Rational(10**30, 3**61),
    10**25 * x + 2**60,
    sp.exp(sp.I * x) / (y - 2 * sp.I),
    sp.Min(x, y, 0.5) + sp.Max(x, y, 1) + sp.Mod(y, x),
    sp.Piecewise(
        (1, sp.Eq(x, y)), (x, (x < 0.5) & (y >= 1) | ~(y > 0)), (-y, sp.Xor(x <= 2, sp.Ne(y, y + x))), (3, True)
    ),
    sp.Heaviside(x - 0.5) + sp.Heaviside(y - 1.5, 0.25) + sp.KroneckerDelta(y, 1.5),
    cfunctions.expm1(x) + cfunctions.log1p(x) + cfunctions.hypot(x, y) + cfunctions.fma(x, y, 2) + cfunctions.log2(y),
]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda expression: str(expression)[:20])
def test_values(expression):
    points = [(0.25, 1.5), (0.75, 2.75)]
    plain = expression.rewrite(sp.erfcinv, sp.erfinv).replace(sp.erf2, lambda a, b: sp.erf(b) - sp.erf(a))
    plain = plain.replace(cfunctions.hypot, lambda a, b: sp.sqrt(a * a + b * b)).expand(func=True)
    expected = [complex(plain.subs({x: sp.Float(a, 40), y: sp.Float(b, 40)}).evalf(30)) for a, b in points]
    assert_allclose(pf.compile(expression, [x, y])(*np.transpose(points)), expected, rtol=1e-14)


def test_special_values():
    assert pf.compile(x / 49)(49.0) == 1
    assert pf.compile(sp.Piecewise((-sp.oo, x < 0), (sp.oo, x > 0)))([-1, 1]).tolist() == [-np.inf, np.inf]
    assert np.isnan(pf.compile(sp.Piecewise((1, x < 0)))(1))
    assert pf.compile(x / 3 + sp.pi + sp.Rational(1, 7))(np.ones(2, "f4")).dtype == np.float32


def test_inputs():
    assert pf.compile(sp.Add(*sp.symbols("x10 x2 B a"))).inputs == ("a", "B", "x2", "x10")
    assert pf.compile(x - y, [y, z, x])(1, 0, 5) == pf.compile(x - y, ["y", "x"])(1, 5) == 4
    first, second, odd = sp.Dummy("d"), sp.Dummy("d"), sp.Symbol(r"\alpha_{1}; pi")
    assert pickle.loads(pickle.dumps(pf.compile(first - second + odd, [first, second, odd])))(5, 3, 1) == 3
    assert pf.compile(sp.Symbol("pi") + sp.pi)(pi=1) == 1 + np.pi
    q, v = sp.Function("q")(x), sp.MatrixSymbol("v", 2, 1)
    assert pf.compile(q * q.diff(x) + v[1, 0], [q, q.diff(x), v])(2, 3, [0, 1]) == 7


def test_a_list_among_the_inputs_is_one_argument():
    f = pf.compile(sp.Matrix([y * z, x]), [x, [y, z]])
    assert f(1.0, np.array([2.0, 3.0])).tolist() == f(1.0, [2.0, 3.0]).tolist() == [[6], [1]]
    with pytest.raises(ValueError, match="needs 2 values"):
        f(1.0, [2.0])


def test_lists_and_matrices():
    f = pf.compile([x + 1, sp.Matrix([[x, 0], [1, x * y]]), [x > y, 2]], [x, y])
    for g in [f, f, pickle.loads(pickle.dumps(f))]:
        first, matrix, row = g(2.0, 3.0)
        assert (first, matrix.tolist(), row.tolist()) == (3, [[2, 0], [1, 6]], [0, 2])
    for values, dtype in [(np.ones(4, "f4"), "f4"), (np.ones(4, "i4"), "f8"), (np.ones(4, "c8"), "c8")]:
        matrix = pf.compile(sp.Matrix([[x, 0], [1, y]]))(values, 2.0)
        assert (matrix.dtype, matrix.shape, matrix[..., 3].tolist()) == (dtype, (2, 2, 4), [[1, 0], [1, 2]])


def test_a_matrix_is_written_to_one_array():
    f, out = pf.compile(sp.Matrix([[x, 2 * x, 0]])), np.empty((2, 1, 3))
    f([1, 2], out=out.transpose(1, 2, 0))
    assert out.tolist() == [[[1, 2, 0]], [[2, 4, 0]]]
    with pytest.raises(ValueError, match="must start with"):
        f([1, 2], out=out)


def test_a_jacobian(rng):
    v = sp.symbols("v:6")
    jacobian = sp.Matrix(
        [sp.sin(a * b) / sp.sqrt(1 + c**2) for a, b, c in zip(v, v[1:], v[2:], strict=False)]
    ).jacobian(v)
    f, peer, points = pf.compile(jacobian, v), sp.lambdify(v, jacobian), rng.random((3, 6))
    assert_allclose(np.moveaxis(f(*points.T), -1, 0), [peer(*point) for point in points], rtol=1e-14)
    for point in points:
        np.testing.assert_array_equal(f(*point), f(*point[:, None])[..., 0])


def test_depth_needs_no_recursion_and_sharing_no_time():
    deep, expected = x, 0.5
    for _ in range(50_000):
        deep, expected = sp.Basic.__new__(sp.Add, deep, sp.Basic.__new__(sp.Mul, deep, y)), expected + expected * 1e-5
    assert pf.compile(deep)(0.5, 1e-5) == expected


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (sp.mathieus(1, 2, x), "mathieus"),
        (sp.polylog(x, y), "`polylog` cannot be compiled: formulas have nothing like it$"),
        (sp.Integral(x, x), "doit"),
        (sp.Derivative(x**2, x), "doit"),
        (sp.Sum(x**y, (y, 0, sp.oo)), "last term"),
        (sp.Function("sin")(x), "list it among"),
        ([x, "y + 1"], "`str`"),
    ],
)
def test_what_formulas_lack_is_named(source, message):
    with pytest.raises(TypeError, match=message):
        pf.compile(source)


def exact(expression, **values):
    """SymPy's value at numbers that floats hold exactly."""
    numbers = {name: sp.Rational(v.real) + sp.I * sp.Rational(v.imag) for name, v in values.items()}
    return complex(expression.subs(numbers).evalf(30))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (sp.Rational("3.14159265358979") * x, 100_000),
        (sp.Rational("3.14159265358979") * x, np.array([100_000, 2**62])),
        (sp.Rational("3.14159265358979") * x, np.float32([1e25, 1e38, 1e-37])),
        (2 * x / 3, np.array([1.7e308])),
        (1 / (10**15 * x), np.float32([1e-9])),
        (x / (10**15 * sp.Max(x, 1)), np.float32([1e30])),
        (x ** sp.Rational(5, 2), 10**10),
        (x ** sp.Rational(5, 2) + x ** sp.Rational(-9, 2), np.array([10**10])),
        (x**-2, 10**10),
        (x**-2, np.array([10**10])),
        (sp.floor(3 * x / 11), np.arange(0.0, 1100, 11)),
        (sp.cbrt(-8) * x, 1.5),
        ((sp.asin(2) + sp.acosh(-3) + sp.atanh(5) + sp.sqrt(1 - sp.pi) + sp.loggamma(-sp.pi)) * x, 1.5),
        (x * sp.sin(10**30) + sp.exp(sp.Rational(1, 10**20)) * x, 1.5),
        (sp.asech(x), -0.5 + 0j),
        (sp.atan2(-x, -1), 0.0),
        (sp.acot(x * (x - 1)), 0.0),
    ],
    ids=lambda part: str(part)[:24],
)
def test_numbers_and_powers_have_sympys_values(expression, value):
    expected = [exact(expression, x=element) for element in np.ravel(value).tolist()]
    tolerance = 1e-6 if getattr(value, "dtype", None) == np.float32 else 1e-15
    assert_allclose(np.ravel(pf.compile(expression)(value)), expected, rtol=tolerance)


CUT = "sqrt log arg asin acos atan asec acsc acot asinh acosh atanh asech acsch acoth cbrt"


@pytest.mark.parametrize("name", CUT.split())
def test_a_branch_cut_has_sympys_side_whatever_the_sign_of_zero(name):
    expression = getattr(sp, name)(x)
    points = [complex(*pair[::turn]) for v in [-2, -0.5, 0.5, 2] for pair in [(v, 0.0), (v, -0.0)] for turn in [1, -1]]
    points += [0j] * (name in ("acot", "acoth", "sqrt", "cbrt"))
    expected = [exact(expression, x=point) for point in points]
    assert_allclose(pf.compile(expression)(points), expected, rtol=1e-14)


def test_what_is_complex_for_a_real_argument_is_nan_and_not_another_number():
    for expression in [sp.sqrt(x), sp.loggamma(x), sp.im(sp.log(x), evaluate=False), sp.cbrt(x)]:
        assert np.isnan(pf.compile(expression)(-2.5))


def test_a_difference_of_error_functions_does_not_cancel():
    f, expected = pf.compile(sp.erf2(x, y)), float((sp.erfc(10) - sp.erfc(11)).evalf(30))
    assert_allclose(f([10, -10], [11, -11]), [expected, -expected], rtol=1e-14)


def test_symbols_of_one_name_are_not_merged():
    positive = sp.Symbol("x", positive=True)
    assert pf.compile(x - positive, [x, positive])(5, 3) == 2
    assert pf.compile(2 * positive, [x])(5) == 10
    for expression, inputs in [
        (x - positive, None),
        (x - positive, [x]),
        (x - positive, ["x"]),
        (sp.Symbol("x", real=True), [x, positive]),
        (sp.Symbol("A") - sp.IndexedBase("A")[0], None),
    ]:
        with pytest.raises(TypeError, match="two different symbols"):
            pf.compile(expression, inputs)


def random_expression(choose, depth):
    if depth == 0:
        constants = [sp.Rational(choose.randint(-9, 9), choose.randint(1, 9)), sp.pi, sp.cbrt(-3), sp.I]
        return choose.choice([x, y, x, y, -x, *constants])
    a, b = random_expression(choose, depth - 1), random_expression(choose, choose.randrange(depth))
    function = getattr(sp, choose.choice([*CUT.split(), "exp", "sin", "cot", "sech", "Abs", "conjugate", "re", "im"]))
    power = sp.Rational(choose.randint(-7, 7), choose.choice([1, 2, 3]))
    return choose.choice([lambda: a + b, lambda: a * b, lambda: a / b, lambda: a**power, *[lambda: function(a)] * 3])()


def test_random_expressions():
    choose, compared = random.Random(1), 0
    for _ in range(200):
        expression = random_expression(choose, 2)
        has_real_parts = expression.has(sp.re, sp.im, sp.arg, sp.Abs)
        # The first point is on the branch cuts.
        for point in [(-2.5 + 0j, 0.375j), (0.75 - 1.25j, -1.5 + 0.25j), (0.375, -1.75), (3, 7)]:
            expected = exact(expression, x=point[0], y=point[1])
            actual = pf.compile(expression, [x, y])(*point)
            leaves_real_domain = np.isnan(actual) and (np.isrealobj(point) or has_real_parts)
            if np.isfinite(expected) and not leaves_real_domain:
                assert_allclose(actual, expected, rtol=1e-9, atol=1e-13, err_msg=f"{expression} at {point}")
                compared += 1
    assert compared > 600


def test_sums_and_products_are_loops():
    i, j, n = sp.symbols("i j n", integer=True)
    for expression in [
        sp.Sum(x**i / sp.factorial(i), (i, 0, n + 9)) + sp.Sum(i * x, (i, 1, n)),
        sp.Product(1 + x / (i + 9), (i, 1, n)),
        sp.Sum(x * i + j**2, (j, 0, i), (i, 1, n)) * sp.Sum(sp.Product(x + j + 9, (j, 1, i)), (i, 0, 2)),
    ]:
        f = pf.compile(expression, [x, n])
        for count in [-3, 0, 1, 6]:
            expected = [float(expression.subs(n, count).doit().subs(x, value)) for value in (0.5, 2)]
            assert_allclose(f(np.array([0.5, 2]), count), expected, rtol=1e-13)
    assert pf.compile(i + sp.Sum(i, (i, 1, i)))(4) == 14


def test_indexed_and_matrix_symbols_are_arrays(rng):
    a, n, k = sp.IndexedBase("a"), sp.Symbol("n", integer=True), sp.Idx("k")
    m, v = sp.MatrixSymbol("m", 2, 2), sp.MatrixSymbol("v", 2, 1)
    series, matrix, vector, points = rng.random(4), rng.random((2, 2)), rng.random(2), rng.random(5)
    polynomial = pf.compile(sp.Sum(a[k] * x**k, (k, 0, n - 1)), [a, x, n])
    assert_allclose(polynomial(series, points, 4), np.polyval(series[::-1], points))
    with pytest.raises(IndexError):
        polynomial(series, points, 5)
    assert_allclose(pf.compile(a[0, 1] - a[1, n])(matrix, 0), matrix[0, 1] - matrix[1, 0])
    f = pf.compile([m * v, sp.Trace(m) + sp.Determinant(m)], [m, v])
    for column in [vector, vector[:, None]]:
        product, number = f(matrix, column)
        assert_allclose([*product[:, 0], number], [*matrix @ vector, np.trace(matrix) + np.linalg.det(matrix)])
    assert_allclose(
        pf.compile(sp.Matrix([a[0] * x, 1]), [a, x])(series, points)[:, 0], [series[0] * points, np.ones(5)]
    )
    assert pf.compile(a[0] - a[1], [a[1], a[0]])(1, 5) == 4


def test_any_constant_that_evalf_knows():
    k = sp.Symbol("k", integer=True)
    constants = [sp.zeta(3), sp.besselj(0, 1), sp.Sum(1 / k**2, (k, 1, sp.oo)), sp.Integral(sp.exp(-y), (y, 0, 1))]
    for constant in [*constants, sp.LambertW(-1), sp.sqrt(sp.elliptic_k(sp.S.Half)), sp.CRootOf(y**5 - y - 1, 0)]:
        assert pf.compile(constant * x)(2.0) == pytest.approx(2 * complex(constant.evalf(30)), rel=1e-15)
