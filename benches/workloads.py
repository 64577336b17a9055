"""The formulas and the arrays that the benchmarks run."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

import pointfuse as pf
from libraries import Work

LARGE = 1 << 23
OPTION = (
    "S = 50 + 50*a; K = 50 + 50*b; T = c + 0.25; s = 0.3*sqrt(T); d = (log(S/K) + 0.065*T)/s;"
    "0.5*S*(1 + erf(d*0.7071067811865476)) - 0.5*K*exp(-0.02*T)*(1 + erf((d - s)*0.7071067811865476))"
)
NAMED = {
    "add": ("float32", "a+b"),
    "poly": ("float64", "((0.25*x+0.75)*x-1.5)*x-2+a*x"),
    "bands": ("uint16", "(a-b)/(a+b)"),
    "trig": ("float64", "sin(a)**2+cos(b)**2*exp(-a*b)"),
    "haversine": ("float64", "12742*arcsin(sqrt(sin((c-a)/2)**2+cos(a)*cos(c)*sin((d-b)/2)**2))"),
    "option": ("float64", OPTION),
    "gelu": ("float32", "0.5*x*(1+tanh(0.7978845608*(x+0.044715*x**3)))"),
    "wave": ("float32", "exp(-0.1*sqrt(x*x+y*y))*sin(4*arctan2(y,x)+3*log(1+x*x+y*y))"),
    "pow": ("float64", "a**b+log(a)*tanh(b)"),
    "complex": ("complex128", "exp(z)*(z*z+1)/(z-2)+sqrt(z)"),
    "loss": ("float64", "sum((y-2*exp(-0.3*x)*cos(3*x))**2)"),
}
ARITHMETIC = {
    "three operations": ("float64", "a*b+2*c"),
    "ten operations": ("float64", "(a*b+c)*(a-b)+(b*c-1.5)*a+c*0.5"),
}

# For each kind of number, the forms with one operand and with two. K is a random constant. Values stay moderate.
FORMS = {
    "f": (
        ["sin({})", "cos({})", "tanh({})", "arctan({})", "exp(-abs({}))", "log(1+abs({}))", "sqrt(abs({}))", "K*({})"],
        ["({}+{})", "({}-{})", "({}*{})", "({}*{})", "({}/(1+abs({})))"],
    ),
    "c": (
        ["exp(0.1*{})", "sqrt({})", "log(4+{})", "sin(0.3*{})", "tanh(0.2*{})", "K*({})"],
        ["({}+{})", "({}-{})", "(0.5*{}*{})", "({}/(8+{}))"],
    ),
    "i": (
        ["({}//K)", "({}%K)", "({}>>3)", "({}&K)", "abs({})", "K*({})"],
        ["({}+{})", "({}-{})", "({}*{})", "({}|{})", "minimum({},{})", "where(a>b,{},{})"],
    ),
}


def uniform(dtype: str, shape: int | tuple[int, ...], seed: int = 0) -> Any:
    values = 1 - np.random.default_rng(seed).random(shape)
    if dtype.startswith("complex"):
        values = values + 1j * uniform("float64", shape, seed + 100)
    return (values * min(10_000, np.iinfo(dtype).max - 1) + 1 if "int" in dtype else values).astype(dtype)


def work(dtype: str, formula: str, count: int, fresh: bool = False) -> Work:
    inputs = pf.compile(formula).inputs
    return Work(formula, {name: uniform(dtype, count, seed) for seed, name in enumerate(inputs)}, fresh)


def random_formula(rng: random.Random, kind: str, operations: int) -> str:
    if operations <= 0:
        return rng.choice("abc")
    unary, binary = FORMS[kind]
    if rng.random() < 0.4:
        constant = str(rng.randrange(3, 1000)) if kind == "i" else f"{rng.random():.3f}"
        return rng.choice(unary).replace("K", constant).format(random_formula(rng, kind, operations - 1))
    left = rng.randrange(operations)
    return rng.choice(binary).format(random_formula(rng, kind, left), random_formula(rng, kind, operations - 1 - left))


def array(*shape: int, seed: int = 0) -> Any:
    return uniform("float64", shape, seed)


def channels(formula: str, picture: Any) -> Work:
    return Work(formula, {"a": picture[..., 0], "b": picture[..., 1]})


LAYOUTS: dict[str, Callable[[], Work]] = {
    "strided": lambda: Work("a*b+1", {"a": array(LARGE)[::2], "b": array(LARGE // 2)}),
    "two channels of RGB, u8": lambda: channels("(a-b)/(a+b)", uniform("uint8", (2048, 2048, 3))),
    "the larger of two bytes": lambda: work("uint8", "maximum(a,b)", LARGE),
    "and of two booleans": lambda: Work("a&b", {"a": array(LARGE) > 1, "b": array(LARGE, seed=1) > 1}),
    "10 of 12 columns": lambda: Work("a*b+1", {"a": array(400_000, 12)[:, :10], "b": array(400_000, 10)}),
    "transposed": lambda: Work("a*b+1", {"a": array(2048, 2048).T, "b": array(2048, 2048, seed=1)}),
    "row and column": lambda: Work("sin(a)*cos(b)", {"a": array(2048), "b": array(2048, 1)}),
    "inner axis of 3": lambda: Work("a*b+1", {"a": array(1 << 20, 3), "b": array(3)}),
    "column beside 3": lambda: Work("a*b+1", {"a": array(1 << 20, 3), "b": array(1 << 20, 1)}),
    "column beside 50": lambda: Work("a*b+1", {"a": array(1 << 16, 50), "b": array(1 << 16, 1)}),
}
REDUCTIONS: dict[str, Callable[[], Work]] = {
    "sum": lambda: Work("sum(a*a)", {"a": array(LARGE)}),
    "dot product, f32": lambda: work("float32", "sum(a*b)", LARGE),
    "rows of 2048": lambda: Work("sum(a*a, axis=1)", {"a": array(2048, 2048)}),
    "rows of 333": lambda: Work("sum(a*a, axis=1)", {"a": array(12_000, 333)}),
    "rows of 50": lambda: Work("sum(a*a, axis=1)", {"a": array(1 << 16, 50)}),
    "rows of 3": lambda: Work("sum(a*a, axis=1)", {"a": array(1 << 20, 3)}),
    "2048 columns": lambda: Work("sum(a*a, axis=0)", {"a": array(2048, 2048)}),
    "333 columns": lambda: Work("sum(a*a, axis=0)", {"a": array(12_000, 333)}),
    "50 columns": lambda: Work("sum(a*a, axis=0)", {"a": array(1 << 16, 50)}),
    "3 columns": lambda: Work("sum(a*a, axis=0)", {"a": array(1 << 20, 3)}),
    "the mean of 5 pictures": lambda: Work("sum(a*0.2, axis=0)", {"a": array(5, 900, 900)}),
    "a transposed matrix": lambda: Work("sum(a*a)", {"a": array(2000, 2000).T}),
    "the middle of three axes": lambda: Work("sum(a*a, axis=1)", {"a": array(160, 160, 160)}),
    "a matrix times a vector": lambda: Work("sum(a*b, axis=1)", {"a": array(2000, 2000), "b": array(2000)}),
    "distances in 3 dimensions": lambda: Work("sum((a-b)**2, axis=2)", {"a": array(1024, 1, 3), "b": array(1024, 3)}),
}
# Calls on about 1,000 elements that make their own outputs.
SMALL_LAYOUTS: dict[str, Callable[[], Work]] = {
    "a row added to a matrix": lambda: Work("a+b", {"a": array(32, 32), "b": array(32)}, True),
    "a matrix times a column": lambda: Work("a*b", {"a": array(32, 32), "b": array(32, 1)}, True),
    "every other element": lambda: Work("a+b", {"a": array(2000)[::2], "b": array(1000)}, True),
    "a sum": lambda: Work("sum(a)", {"a": array(1000)}, True),
    "a sum of products": lambda: Work("sum(a*b)", {"a": array(1000), "b": array(1000)}, True),
    "sums of rows": lambda: Work("sum(a, axis=1)", {"a": array(32, 32)}, True),
    "sums of columns": lambda: Work("sum(a, axis=0)", {"a": array(32, 32)}, True),
    "centring": lambda: Work("a-mean(a)", {"a": array(1000)}, True),
}
