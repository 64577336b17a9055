"""The short fits, series and constants of the other special functions."""

from collections.abc import Iterator

from mpmath import mp, mpf

from .minimax import fit
from .writing import double_constant, double_polynomial, double_ratio, fitted


def lambert() -> Iterator[str]:
    def upper(log: mpf) -> mpf:
        return mp.lambertw((mp.expm1(log) ** 2 / 2 - 1) / mp.e).real

    def lower(root: mpf) -> mpf:
        return mp.lambertw(-mp.exp(-1 - root**2), -1).real

    def upper_weight(log: mpf) -> mpf:
        return log / min(1 + upper(log), max(abs(upper(log)), 0.02))

    yield double_constant("INVERSE_E", "1 / e", 1 / mp.e)
    guess = fit(lambda log: (1 + upper(log)) / log, upper_weight, (0, 357), 53, 7, 6, focus=-1)
    yield double_ratio("LAMBERT_UPPER", "Roughly, (1 + W) / L, in L = log(1 + sqrt(2 (e x + 1))).", guess)
    guess = fit(lambda s: -(1 + lower(s)) / s, lambda s: s / (1 + lower(s)), (0, 27.3), 53, 5, 3, focus=-1)
    yield double_ratio("LAMBERT_LOWER", "Roughly, -(1 + W) / s on the lower branch, in s = sqrt(-1 - log(-x)).", guess)


def temme(count: int) -> list[mpf]:
    """It solves f - z f' = f^3 + z f^2."""
    f, square = [mpf(1)], [mpf(1)]
    for n in range(1, count):
        of_square, of_cube = (mp.fsum(f[j] * other[n - j] for j in range(1, n)) for other in (f, square))
        f.append(-(square[n - 1] + of_square + of_cube) / (n + 2))
        square.append(2 * f[n] + of_square)
    return f


def definitions() -> Iterator[str]:
    yield from lambert()

    def sinc_rest(z: mpf) -> mpf:
        return (mp.sincpi(mp.sqrt(z)) - 1) / z

    about = "(sin(pi x) / (pi x) - 1) / x^2, in x^2, up to x = 1/2."
    yield fitted("SINC", about, lambda form: fit(sinc_rest, lambda z: z, (0, 0.25), form.bits, form.pick(4, 8)))

    def stirling_rest(w: mpf) -> mpf:
        y = 1 / mp.sqrt(w)
        return ((mp.loggamma(y) - (y - 0.5) * mp.log(y) + y - mp.log(2 * mp.pi) / 2) * y - mpf(1) / 12) / w

    rest = fit(stirling_rest, lambda w: w**1.5, (0, 1), 53, 8, 8, focus=-0.03)
    yield double_ratio("STIRLING_FROM_ONE", "R in Stirling's remainder (1/12 + R / y^2) / y, in 1/y^2.", rest)
    terms = [mp.bernoulli(n) / (n * (n - 1)) for n in range(2, 22, 2)]
    yield double_polynomial("STIRLING_SERIES", "y times Stirling's remainder, in 1/y^2.", terms)
    terms = [mp.bernoulli(n) / mp.factorial(n) for n in range(2, 22, 2)]
    yield double_polynomial("EULER_MACLAURIN", "The Bernoulli numbers B2, B4, ... over 2!, 4!, ...", terms)
    yield double_polynomial("TEMME", "The series of f(z) = z / u, where z^2 / 2 = u - log(1 + u).", temme(30))

    terms = [2 / mp.sqrt(mp.pi) * (-1) ** n / (mp.factorial(n) * (2 * n + 1)) for n in range(12)]
    yield double_polynomial("ERF_SERIES", "erf(z) / z, in z^2.", terms)
    weights = [mp.exp(-((mpf(n) / 4) ** 2)) / (mp.pi if n else 2 * mp.pi) for n in range(28)]
    yield double_polynomial("FADDEEVA_WEIGHTS", "exp(-t^2) / pi at each quarter from 0, where it is halved.", weights)
    yield double_constant("INVERSE_SQRT_2", "1 / sqrt(2)", 1 / mp.sqrt(2))
