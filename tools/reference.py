"""Writes seeded f64 and c128 test cases, with mpmath's values, for the functions that CORE-MATH lacks.

    python tools/reference.py > dyn/tests/maths/reference.txt

Each line is a name, the parts of the arguments, and the parts of the correctly rounded result.
"""

import argparse
import math
import random
from collections.abc import Callable, Iterator

from mpmath import mp, mpc, mpf

Draw = Callable[[random.Random], list[float]]


def part(rng: random.Random) -> float:
    """A number that is ordinary, extreme, or near a zero, a pole, a branch point or overflow."""
    near = 1 + rng.uniform(-1, 1) * 2 ** -rng.uniform(0, 52)
    size = rng.choice(
        [
            rng.uniform(0, 1),
            rng.uniform(0, 4),
            2 ** rng.uniform(-8, 8),
            2 ** rng.uniform(-60, 30),
            2 ** rng.uniform(-1074, 1023.99),
            near,
            rng.choice([1.0, near * rng.randint(1, 40) * math.pi / 2, rng.uniform(660, 750)]),
        ]
    )
    return rng.choice([size, -size])


def point(rng: random.Random) -> list[float]:
    x, y = part(rng), part(rng)
    angle = rng.uniform(-math.pi, math.pi)
    return rng.choice([[x, y], [x, y], [x, y], [x, x * rng.uniform(-1, 1)], [x * math.cos(angle), x * math.sin(angle)]])


def signed_fraction(rng: random.Random) -> list[float]:
    size = rng.choice([rng.random(), 1 - 2 ** -rng.uniform(0, 53), 2 ** -rng.uniform(0, 1074)])
    return [rng.choice([size, -size])]


def probability(rng: random.Random) -> list[float]:
    return [abs(signed_fraction(rng)[0])]


def deviate(rng: random.Random) -> list[float]:
    return [rng.choice([rng.uniform(-39, 9), rng.gauss(0, 2)])]


def order_and_argument(rng: random.Random) -> list[float]:
    return [rng.choice([0, 0, 1, 1, 2, 3, 6]), rng.choice([rng.uniform(-20, 20), 2 ** rng.uniform(-40, 40)])]


def ndtri(p: mpf) -> mpf:
    if p > 0.5:
        return -ndtri(1 - p)
    if p > 1e-3:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), -mp.sqrt(-2 * mp.log(p)), solver="newton")


def on_point(function: Callable[[mpc], mpc]) -> Callable[[mpf, mpf], mpc]:
    return lambda x, y: function(mpc(x, y))


def functions() -> Iterator[tuple[str, Draw, Callable[..., mpf | mpc]]]:
    circular = [inverse + name + h for inverse in ("", "a") for h in ("", "h") for name in ("sin", "cos", "tan")]
    for name in ["sqrt", "exp", "log", "log10", *circular]:
        yield name, point, on_point(getattr(mp, name))
    yield ("div", lambda rng: point(rng) + point(rng), lambda a, b, c, d: mpc(a, b) / mpc(c, d))
    yield ("pow", lambda rng: [rng.uniform(-2, 2) for _ in range(4)], lambda a, b, c, d: mpc(a, b) ** mpc(c, d))
    yield "erfinv", signed_fraction, mp.erfinv
    yield "ndtr", deviate, mp.ncdf
    yield "ndtri", probability, ndtri
    yield "polygamma", order_and_argument, lambda n, x: mp.psi(int(n), x)
    yield "expm1", point, on_point(mp.expm1)
    yield "log1p", point, on_point(lambda z: mp.log(1 + z))
    yield "log2", point, on_point(lambda z: mp.log(z, 2))
    for name in ["cot", "sec", "csc"]:
        yield name, point, on_point(getattr(mp, name))
        yield name, lambda rng: [part(rng)], getattr(mp, name)


def to_float(value: mpf) -> float:
    """Rounds once, also among the subnormal numbers."""
    if abs(value) < mp.ldexp(1, -1022):
        return math.ldexp(int(mp.nint(mp.ldexp(value, 1074))), -1074)
    return float(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100, help="cases for each function")
    count = parser.parse_args().count
    for name, draw, function in functions():
        rng = random.Random(name)
        for _ in range(count):
            args = draw(rng)
            # mpmath's complex formulas cancel by up to twice as many digits as the exponents differ from 0.
            spread = max(abs(math.frexp(arg)[1]) for arg in args) if draw is point else 0
            with mp.workprec(140 + 2 * spread):
                if draw is not point or all(args):
                    value = function(*map(mpf, args))
                    parts = [value.real, value.imag] if isinstance(value, mpc) else [value]
                    print(name, *args, *map(to_float, parts))


if __name__ == "__main__":
    main()
