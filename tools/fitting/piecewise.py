"""The special functions that are piecewise polynomials: error and exponential integrals, digamma, zeta and others."""

from collections.abc import Iterator

from mpmath import mp, mpf

from .minimax import Curve, horner, nearest
from .pieces import Layout, Tail, pieces
from .writing import double_constant, double_polynomial


def error_functions() -> Iterator[str]:
    def erfcx(x: mpf) -> mpf:
        return mp.erfc(x) * mp.exp(x * x)

    def dawson(x: mpf) -> mpf:
        return x * mp.hyp1f1(1, 1.5, -x * x)

    layout = Layout(offset=4, bits=3, count=16)
    tail = Tail(lambda x: x * erfcx(x), 2, 1 / mp.sqrt(mp.pi))
    yield pieces("ERFCX", "exp(x^2) erfc(x).", layout, lambda _: erfcx, tail)
    yield pieces("DAWSON", "Dawson's integral.", layout, lambda _: dawson, Tail(lambda x: x * dawson(x), 2, mpf(0.5)))
    yield double_constant("TWO_OVER_SQRT_PI", "2 / sqrt(pi)", 2 / mp.sqrt(mp.pi))


def elliptic_integrals() -> Iterator[str]:
    def integral(name: str, of_parameter: Curve, series: list[mpf]) -> Iterator[str]:
        rounded = [nearest(term, 53) for term in series]

        def smooth(t: mpf) -> mpf:
            return of_parameter(1 - t) + mp.log(t) * horner(rounded, t)

        yield double_polynomial(f"{name}_LOG", "The first terms of the factor of -log(t), where t = 1 - m.", rounded)
        yield pieces(name, "The integral without those terms, in t.", Layout(1, 4, 16), lambda _: smooth)

    squares = [(mp.rf(0.5, n) / mp.factorial(n)) ** 2 / 2 for n in range(8)]
    yield from integral("ELLIPK", mp.ellipk, squares)
    yield from integral("ELLIPE", mp.ellipe, [term * n / (n - mpf(0.5)) for n, term in enumerate(squares)])


def exponential_integrals() -> Iterator[str]:
    root = mp.findroot(mp.ei, 0.37)

    def side(name: str, about: str, sign: int, roots: list[mpf]) -> str:
        def logless(x: mpf) -> mpf:
            return mp.ei(sign * x) - mp.log(x / root)

        def scaled(x: mpf) -> mpf:
            return mp.ei(sign * x) * mp.exp(-sign * x)

        tail = Tail(lambda x: x * scaled(x), 1, mpf(sign))
        return pieces(name, about, Layout(0.25, 2, 32), lambda low: logless if low < 0.75 else scaled, tail, roots)

    yield double_constant("EXPI_INVERSE_ROOT", "The inverse of the root of Ei", 1 / root)
    yield side("EXPI", "Ei(x) - log(x / root), and from 0.75 on exp(-x) Ei(x).", 1, [root])
    yield side("EXPI_NEGATIVE", "Ei(-x) - log(x / root), and from 0.75 on exp(x) Ei(-x).", -1, [])


def circular_integrals() -> Iterator[str]:
    root, layout = mp.findroot(mp.ci, 0.6), Layout(2, 2, 16)

    def f(x: mpf) -> mpf:
        return mp.ci(x) * mp.sin(x) - (mp.si(x) - mp.pi / 2) * mp.cos(x)

    def g(x: mpf) -> mpf:
        return -mp.ci(x) * mp.cos(x) - (mp.si(x) - mp.pi / 2) * mp.sin(x)

    def logless(x: mpf) -> mpf:
        return mp.ci(x) - mp.log(x / root)

    yield double_constant("COSINT_INVERSE_ROOT", "The inverse of the first root of Ci", 1 / root)
    about = "Si(x), and from 2 on the f in Ci(x) = f sin(x) - g cos(x)."
    yield pieces("SININT", about, layout, lambda low: mp.si if low < 2 else f, Tail(lambda x: x * f(x), 2, mpf(1)))
    about, tail = "Ci(x) - log(x / root), and from 2 on that g.", Tail(lambda x: x * x * g(x), 2, mpf(1))
    yield pieces("COSINT", about, layout, lambda low: logless if low < 2 else g, tail, [root])


def definitions() -> Iterator[str]:
    for family in (error_functions, elliptic_integrals, exponential_integrals, circular_integrals):
        yield from family()
    yield pieces(
        "DIGAMMA",
        "x (x + 1) digamma(x) from -1 on, and in the last piece digamma(x) - log(x).",
        Layout(1, 2, 16),
        lambda _: lambda x: x * (x + 1) * mp.digamma(x + 2) - 2 * x - 1,
        Tail(lambda x: mp.digamma(x) - mp.log(x), 1, mpf(0)),
        [mp.findroot(mp.digamma, -0.5), mp.findroot(mp.digamma, 1.5)],
        start=-1,
    )
    yield pieces("ZETA", "(s - 1) zeta(s).", Layout(4, 2, 16), lambda _: lambda s: (s - 1) * mp.zeta(s))
