"""NumPy code on NumPy's arrays and numbers: the same results, types and side effects as its plain run, or a refusal."""

import copy
import dataclasses
import functools
import gc
import inspect
import logging
import math
import pickle
import sys
import weakref
from collections import OrderedDict
from types import SimpleNamespace

import corpus
import corpus_of_kernels  # noqa: F401
import numpy as np
import pytest
import scipy.ndimage
import scipy.optimize
import scipy.special
import scipy.stats
from plainly import assert_same, check

import pointfuse as pf


@pytest.mark.parametrize("name", corpus.EXAMPLES)
def test_the_corpus(name):
    function, arguments = corpus.EXAMPLES[name]
    compiled = check(function, *arguments(corpus.Data(144)))
    check(function, *arguments(corpus.Data(144, seed=1)), compiled=compiled)
    assert compiled._traces <= 2
    check(function, *arguments(corpus.Data(4900)), compiled=compiled)


RNG = np.random.default_rng(18)
DATA = {
    "x": RNG.normal(size=(4, 6)),
    "v": RNG.normal(size=6).astype("f4"),
    "i": RNG.integers(0, 4, 6),
    "t": 0.75,
    "n": 3,
}
DATA |= {
    "z": RNG.normal(size=6) + 1j,
    "b": RNG.integers(0, 256, 6).astype("u1"),
    "s": np.float32(1.5),
    "m": DATA["x"] > 0,
}

EXPRESSIONS = """v * t, v * s, v * np.float64(t), v * np.sqrt(t), v * math.sqrt(t), v * n, v * i, v + b, v * x[0, 0]
t * n, t // 2, n / 2, n // 2, n % 2, -n, n**2, n**-1, 2**n, t**n, (t > 0) + (n > 0), (t > 0) & (n > 5), divmod(t, 0.5)
s * t, s + n, s * np.int64(2), s > t, float(s), int(x[0, 0] * 9), complex(t, n), round(t), round(s, 1), round(t, 1), abs(-n)
max(t, 0.5), min(n, 7), max(n, t), min(x[0]), max(i), sum(v), sum(x), any(i > 2), all(m[0]), [0] * n, len(x)
math.floor(t), math.ceil(s), math.isnan(t), math.log(t, 2), math.hypot(t, n), math.factorial(n), math.isclose(t, 1)
m + m, m * m, ~m, m ^ m[0], m.sum(), m.mean(), m.any(0), m.max(), m.argmax(), m @ m.T, m * 2, m * t, np.sum(m, 0, float)
b // 2, b % 7, b >> 1, b & 15, ~b, b > 300, b == -1, b / 2, b.sum(), b.max(), np.minimum(b, 9), np.clip(b, -5, 300), b * t
i // 2, i % -3, i**2, -i, i << 2, i / 2, np.sqrt(i), np.sign(i), np.floor(i), i.prod(), i.var(), np.round(i * 7, -1)
np.sqrt(1 - (z.real + 3 + 0j)), np.sqrt(-1 * (z * 0 + 2)), z**2, z**0.5, 2**z, abs(z), np.angle(z), z.conj(), z.sum()
z.real, z.imag, (z * 2).imag, x.real, x.imag, np.vdot(z, z), np.linalg.norm(z), z.astype("c8") * v, np.sort(z), z.max()
x[1], x[1, 2], x[1, 2, ...], x[None, ..., 1], x[::-1, 5:0:-2], x[n:], x[:0], x[n - 1, n], x[i[0]], x[i[0], i[1]], x[9:].sum()
x[i], x[:, i], x[i, i], x[[0, 2]], x[[1], None, [2]], x[i[:, None], i], x[:, np.arange(6) % 2 == 0], x[[]], x[1, i]
x[m], x[m] * 2 + x[m], x[m].std(), x[m].size, x[m[:, 0]], x[m[:, 0]].sum(1), x[m[:, 0]].mean(0), x[m[:, 0]][:, 1]
x[m][x[m] > 0.5], v[i[i > 1]], np.nonzero(m), x[np.nonzero(m)], np.flatnonzero(m), np.median(x[m]), x[m] @ x[m]
x.T, x.reshape(2, -1), x.T.reshape(-1), x.ravel("F"), x.T.ravel("K"), x.flatten(), x[:, ::2].reshape(2, 2, 3), (x.T * 2).ravel()
np.squeeze(x[:1]), np.expand_dims(x, 1), np.moveaxis(x, 0, 1), np.flip(x), np.rot90(x), x.diagonal(1), np.trace(x), x.mT
np.split(x, 2), np.broadcast_to(v, (2, 6)), np.atleast_2d(v), np.tile(v, 2), np.repeat(x, 2, 0), v.repeat(2), np.tril(x)
np.array(x), np.asarray(x), np.asarray(v, float), np.array([t, n]), np.array([[s, s], [s, 1]]), np.asarray(t), np.float32(x)
np.zeros((n, 2), int), np.full_like(v, t), np.ones_like(i, bool), np.arange(n), np.eye(n), np.linspace(0, t, n), np.full(2, s)
np.concatenate([v, i]), np.vstack([x, v]), np.column_stack([v, i]), np.r_[t, v], np.c_[v, v], np.stack([v] * 20, 1)
np.pad(x, 2), np.pad(x, (1, 2), "reflect"), np.pad(v, 1, constant_values=7), np.pad(x, 1, "symmetric"), np.diff(x, 2, 0)
np.gradient(x, t, edge_order=2), np.gradient(v, np.arange(6) ** 2), np.diff(v, prepend=0), np.cumsum(x), x.cumprod(1), b.cumsum()
np.where(m, 1, 0), np.where(m, v, 0), np.where(t > 0, 1.0, n), np.select([v > 0], [v], 2), x.clip(0), np.clip(t, 0, 0.5)
np.nan_to_num(x / m, nan=2), np.isclose(x, 0, atol=t), np.allclose(x, x), np.sinc(v), np.polyval([1, 2], v), np.modf(x), np.isin(i, [1, 2])
x.sum((0, 1)), x.sum(()), x.max(1, keepdims=True), x.std(ddof=1), np.nanmean(x, 0), np.sum(x, where=m), x.max(initial=9)
np.quantile(x, t), np.percentile(x, [5, 50]), np.percentile(v, 50), np.quantile(x, 0.3, method="lower"), np.count_nonzero(m, 1), np.ptp(x), x.argmin(0)
np.add.reduce(x), np.subtract.reduce(x), np.logical_and.reduce([m, m]), np.subtract.accumulate(v), np.multiply.outer(v, i)
x @ v, x.T @ x, x[:, :4] @ x, v @ x.T, np.dot(t, v), np.inner(x, x), i @ i, np.linalg.norm(x, 1, axis=0), np.linalg.norm(x, 2)
np.interp(x, [0, 1], [2, 3]), np.searchsorted([0, 1], v), np.take(v, i + 9, mode="wrap"), np.take_along_axis(x, x.argsort(1), 1)
np.bincount(i, minlength=9), np.histogram(x, 3, (-1, 1)), np.histogram(v), np.histogram(i, [0, 1, 5], density=True), np.digitize(v, [0, 1])
np.convolve(v, x[0, :4]), np.convolve(v, x[0, :4], "same"), np.convolve(v, v[:3], "valid"), np.convolve(v, [1, 2], "same")
np.convolve(v[:2], v), np.convolve(i, i), np.convolve(v, v, "same"), np.convolve(v, [2.0]), x[:, :3] @ x[:3, :2], v[:2] @ x[:2, :3]
np.diag(v, -1), np.diag(x), np.insert(v, 0, t), np.delete(x, n, 1), np.block([[x, x]]), scipy.special.factorial(i)
np.linalg.inv(x[:, :4]), np.linalg.det(x[:, :4]), np.fft.rfft(x), scipy.ndimage.uniform_filter(x, 3), scipy.stats.gamma.pdf(x, n)
scipy.special.airy(v), scipy.special.airy(z), scipy.special.jv(n, x), scipy.special.yn(2, abs(v)), scipy.special.k1e(abs(v)), np.i0(x), np.i0(i), np.i0(t)
scipy.special.erf(v), scipy.special.expit(x), scipy.special.log_softmax(x), scipy.special.polygamma(1, abs(x)), scipy.special.erf(z)
isinstance(x, np.ndarray), isinstance(t, float), type(n) is int, np.isscalar(s), hasattr(t, "shape"), v.dtype == float, np.ndim(t)
x.tolist(), x.item(3), v.dtype.type is np.float32, f"{n} of {t}", {3: "a"}[n], np.finfo(v.dtype).eps, x.nbytes, None, 2 in i"""


@pytest.mark.parametrize("line", EXPRESSIONS.splitlines(), ids=lambda line: line[:30])
def test_expressions(line):
    check(eval(f"lambda {', '.join(DATA)}: ({line})"), *DATA.values())


STATEMENTS = """b += 200; b *= 3; b[:2] = i[:2] - 9
v += x[0]; v[0] = t; i[1:] = x[0, 1:] * 5; m[0] = v
z.real = v; z.imag[1:] *= 2; z[::2] **= 2
x[m] = 0; x[~m] *= x[~m]; x[:, v > 0] = t; x[m[:, 0]] = v; x[m[:, 1], 2] = 5
x[m] = np.arange(m.sum()); x[i[:2], 1] = 7; x[i[0], i[1]] += 1; v[i] = b
np.multiply(v, 2, v); np.sum(x, 0, out=v); np.clip(x, 0, 1, out=x); np.copyto(x, v, where=m); np.dot(x.T, x[:, 0], out=z.real.copy())
x.sort(); x[0].fill(n); np.fill_diagonal(x, 2); np.putmask(v, v > 0, 3); np.nan_to_num(x, copy=False); np.maximum.at(v, i, 1)
x[0], x[1] = x[1], x[0]; x[2, 0], x[3, 0] = x[3, 0], x[2, 0]; x[:] = x[::-1]; v[1:] += v[:-1]
y = x.reshape(-1); y[::5] = 0; y = x.T.reshape(-1); y[:] = 1; y = np.asarray(v); y += 1; y = v.astype(v.dtype); y += 1
t += 1; s *= 2; y = x[0, 0]; y += 1; y = x[0, 0, ...]; y += 1; x[1] = t, n, s, 0, 1, 2"""


@pytest.mark.parametrize("line", STATEMENTS.splitlines(), ids=lambda line: line[:30])
def test_changes_to_arguments(line):
    exec(f"def f({', '.join(DATA)}): {line}", scope := {"np": np})  # noqa: S102
    check(scope["f"], *DATA.values())


def test_narrow_integers_do_not_wrap_in_arithmetic():
    a = np.array([200, 100], np.uint8)
    assert_same(pf.compile(lambda a: (a + a, a[::-1] - a))(a), (np.array([400, 200]), np.array([-100, 100])))


@pytest.mark.parametrize(
    "x", [np.ones((3, 4)).T, np.arange(12.0)[::-2], np.ones(3, ">f8"), np.ones((0, 2)), np.array(2.0)]
)
def test_layouts(x):
    def f(x):
        y = x * 2
        x[...] = y + 1
        return y, x[..., None]

    check(f, x)
    assert pf.compile(f)(x)[0].strides == f(x)[0].strides or not x.size


def counted(function):
    compiled = pf.compile(function)

    def traces_after(*arguments):
        check(function, *arguments, compiled=compiled)
        return compiled._traces

    return traces_after


@pytest.mark.parametrize("function", [lambda x: x.max(initial=-1), lambda x: (x.sum(), x * 2), lambda x: x[:3] + 1])
def test_one_size_does_not_stand_for_another(function):
    for sizes in ([0, 1, 3, 5], [3, 5, 1, 0]):
        compiled = pf.compile(function)
        for size in sizes:
            check(function, np.arange(size, dtype=float), compiled=compiled)


def test_it_is_traced_again_only_for_what_it_looked_at():
    x = np.arange(6.0)
    traces = counted(lambda x, t, n: np.exp(x * t).sum() + n * math.cos(t))
    assert [traces(x, 1.0, 2), traces(x[:3], 2.5, 7), traces(x[::2], -1.0, 0), traces(x.astype("f4"), 1.0, 2)] == [
        1,
        1,
        1,
        2,
    ]
    assert traces(x, 1.0, 2**70) == 3
    traces = counted(lambda x, n: x[n:] / len(x))
    assert [traces(x, 1), traces(x + 1, 1), traces(x, 2), traces(x[1:], 1), traces(x, 1)] == [1, 1, 2, 3, 3]
    traces = counted(lambda x, t: x * t if t < 10 and x.min() >= 0 else -x)
    assert [traces(x, 1.0), traces(x + 1, 2.0), traces(x, 11.0), traces(x - 1, 2.0), traces(x, 3.0)] == [1, 1, 2, 3, 3]


GAIN, TABLE, SETTINGS = 2.0, np.arange(3.0), {"offset": 1, "steps": [1, 2]}


def helper(x):
    return x * GAIN + TABLE


class Base:
    scale = 1.0

    def __init__(self, shift):
        self.shift = shift

    def apply(self, x):
        return x * self.scale + self.shift + GAIN


class Derived(Base):
    def __init__(self, shift):
        super().__init__(2 * shift)

    def __call__(self, x):
        return super().apply(x) * SETTINGS["offset"]


def test_what_it_captures_may_change(monkeypatch):
    this, x, model, power, options = sys.modules[__name__], np.ones(3), Derived(1.0), 2, OrderedDict(bias=1.0)

    def f(x, bound=[0.0]):  # noqa: B006
        from numpy import asarray

        log.debug("called")
        x = x + f.extra + ("raised" in modes)
        total = helper(asarray(x)) ** power + model(x) + Derived(3.0)(x) + sum(SETTINGS["steps"]) + bound[0]
        return (
            total
            + getattr(model, "extra", 0)
            + corpus.EARTH_RADIUS
            + options["bias"]
            + np.linalg.inv(np.diag(TABLE + 1))[0]
        )

    monkeypatch.setattr(this, "TABLE", TABLE.copy())
    f.extra, modes, log = 0.0, {"plain"}, logging.getLogger(__name__)
    compiled = check(f, x)
    for change in [
        lambda: monkeypatch.setattr(this, "GAIN", -3.0),
        lambda: TABLE.fill(5),
        lambda: monkeypatch.setattr(this, "TABLE", np.arange(3)),
        lambda: monkeypatch.setitem(SETTINGS, "offset", 4),
        lambda: monkeypatch.setitem(SETTINGS, "steps", [1, 2, 3]),
        lambda: monkeypatch.setattr(this, "helper", np.sin),
        lambda: monkeypatch.setattr(Base, "scale", 9.0),
        lambda: monkeypatch.setattr(Base, "apply", lambda self, x: -x * self.shift),
        lambda: monkeypatch.setattr(corpus, "EARTH_RADIUS", 1),
        lambda: setattr(model, "shift", np.arange(3.0)),
        lambda: setattr(model, "extra", 8),
        lambda: options.update(bias=-4.0),
        lambda: setattr(f, "extra", 0.5),
        lambda: modes.add("raised"),
        lambda: f.__defaults__[0].insert(0, 7.0),
    ]:
        before = f(x)
        change()
        assert not np.array_equal(f(x), before)
        check(f, x, compiled=compiled)
    power = 3
    check(f, x, compiled=compiled)
    assert compiled._traces <= 17


def test_a_captured_number_that_keeps_changing_costs_one_more_trace():
    traces = counted(lambda x: x * rate)
    for rate in [1.0, 2.0, 3.0, 4.0]:
        count = traces(np.ones(2))
    assert count == 2


def test_a_captured_array_may_be_changed_and_may_overlap_an_argument():
    state = np.zeros(4)

    @pf.compile
    def add(x):
        state[1:] += x
        return x.sum()

    assert (add(np.ones(3)), add(state[:3]), add(np.ones(3)), state.tolist()) == (3, 3, 3, [0, 2, 3, 3])


@dataclasses.dataclass(frozen=True)
class Point:
    x: np.ndarray
    y: float


def test_objects_as_arguments_and_results():
    traces = counted(lambda p, f: Point(f(p.x), p.y + 1) if isinstance(p, Point) else p)
    assert [traces(Point(np.ones(2) * k, k / 2), lambda x, k=2: x * k) for k in range(3)] == [1, 1, 1]
    check(functools.partial(lambda x, k: x * k, k=2.0), np.ones(2))
    check(lambda *xs, **_: sum(xs), np.ones(2), 3)

    class Solver:
        def __init__(self):
            self.u, self.time = np.ones(3), 0.0

        @pf.compile
        def step(self, dt):
            self.u *= 1 - dt
            self.time += dt
            return self.time

    solver = Solver()
    assert ([solver.step(0.5), solver.step(0.5)], solver.time, solver.u.tolist()) == ([0.5, 1], 1, [0.25] * 3)


def test_lists_are_sequences_and_arrays():
    check(lambda y, shape: ([y[1], -y[0]] + [0.0], np.zeros(shape + (1,)), y[0] * np.ones(2, "f4")), [1.0, 2], (2, 3))
    f = pf.compile(lambda x: 2 * x + x.mean())
    assert (f([1, 3]).tolist(), f([1.0] * 100).tolist()) == ([4, 8], [3] * 100)

    def changes(y):
        y[0] += 1

    check(changes, [1.0, 2.0])


def test_its_own_errors_come_after_what_it_had_done():
    def f(x, y):
        x += 1
        if y.min() < 0:
            raise KeyError("negative")
        return x + y

    compiled, x = pf.compile(f), np.zeros(2)
    compiled(x, np.ones(2))
    with pytest.raises(KeyError, match="negative"):
        compiled(x, -np.ones(2))
    with pytest.raises(ValueError, match="broadcast"):
        compiled(x, np.ones(3))
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, np.ones(2))
    assert x.tolist() == [3, 3]


@pytest.mark.parametrize(
    "code",
    ["x[9]", "v[i + 6]", "x @ x", "x.sum(2)", "i.__iadd__(v)", "b.__iadd__(300)", "x[x > 9].max()", "x[t]", "x.nope"],
)
def test_errors_are_numpys(code):
    function = eval(f"lambda {', '.join(DATA)}: {code}")
    with pytest.raises(Exception) as plain:
        function(*copy.deepcopy(DATA).values())
    kind = next(kind for kind in type(plain.value).__mro__ if kind.__module__ == "builtins")
    with pytest.raises(kind):
        pf.compile(function)(*copy.deepcopy(DATA).values())


def swallows(x):
    try:
        return np.unique(x)
    except Exception:  # noqa: BLE001
        return x


def until_small(x):
    while x.max() > 1e-9:
        x = x / 2
    return x


def keeps(x, state=SimpleNamespace()):  # noqa: B008
    state.last = x * 2


def over_time(u, steps=10**9):
    for _ in range(steps):
        u = u + 0.1 * u * u


@pytest.mark.parametrize(
    ("function", "advice", "line"),
    [
        (lambda x: x if x > 0 else -x, "np.where", "if x > 0"),
        (lambda x: math.sin(x), "NumPy's function", "math.sin"),
        (lambda x: x[x > 1] + x[x > 2], "np.where", "x[x > 2]"),
        (lambda x: x.view(np.int64), "`view`.*outside", "x.view"),
        (lambda x: x.astype("m8[s]"), "float64", "m8"),
        (lambda x: scipy.optimize.brentq(lambda t: t - x[1], x[0], x[2]), "brentq.*outside", "brentq"),
        (lambda x: memoryview(x), "outside", "memoryview"),
        (lambda x: (own for own in x), "return arrays", "for own in x"),
        (lambda x: np.einsum("i->i", x).fill(0), "shares its memory", "einsum"),
        (swallows, "`numpy.unique`", "return np.unique(x)"),
        (until_small, "one step", "while x.max()"),
        (keeps, "return the result", "state.last = "),
        (over_time, "50,000 operations.*one time step", "u = u + 0.1"),
    ],
)
def test_a_refusal_gives_the_line_and_what_to_write(function, advice, line):
    x = np.arange(4.0)
    with pytest.raises(TypeError, match=advice) as refusal:
        pf.compile(function)(x)
    _, place, shown = str(refusal.value).splitlines()
    assert __file__ in place and line in shown and "Traced" not in str(refusal.value)
    assert x.tolist() == [0, 1, 2, 3]


def test_out_and_evaluate():
    f, x, out = pf.compile(lambda x, k=2: np.diff(x) * k), np.arange(4.0) ** 2, np.zeros(3, "f4")
    assert f(x, out=out) is out and out.tolist() == pf.evaluate(f).tolist() == [2, 6, 10]
    assert pf.evaluate(f, k=1, out=x[1:]).tolist() == [1, 3, 5]
    with pytest.raises(ValueError, match="i64|int"):
        pf.compile(lambda x: x / 2)(x, out=np.zeros(4, int))


@pf.compile
def doubles(x):
    x[1:] *= 2


def test_pickling_keeps_its_side_effects():
    x = np.ones(3)
    pickle.loads(pickle.dumps(doubles))(x)
    assert x.tolist() == [1, 2, 2]
    function, arguments = corpus.EXAMPLES["heat_step"]
    check(function, *arguments(corpus.Data(144)), compiled=pickle.loads(pickle.dumps(pf.compile(function))))


def test_a_function_is_collected():
    def make():
        f = pf.compile(lambda x, n: f(x + 1, n - 1) if n else x)
        assert f(np.zeros(2), 2).tolist() == [2, 2]
        return weakref.ref(f)

    reference = make()
    gc.collect()
    assert reference() is None


def test_a_model_has_a_signature_to_fit_by():
    t = np.linspace(0, 2, 20)
    traced = pf.compile(lambda t, a, k: a * np.exp(-k * t))
    for model in [traced, pf.compile("a*exp(-k*t)", ["t", "a", "k"])]:
        assert (str(inspect.signature(model)), type(model.__name__)) == ("(t, a, k)", str)
        np.testing.assert_allclose(scipy.optimize.curve_fit(model, t, 3 * np.exp(-2 * t))[0], [3, 2])
    assert (
        str(inspect.signature(pf.compile("`a b` + lambda + z", ["a b", "lambda", "z"])))
        == "(argument1, argument2, /, z)"
    )


def test_an_array_that_an_argument_hands_out_stays_writable():
    class Holder:
        def __init__(self):
            self.values = np.ones(3)

        def __array__(self, dtype=None, copy=None):
            return self.values

    holder = Holder()
    np.testing.assert_array_equal(pf.compile(lambda x: x + 1)(holder), [2, 2, 2])
    assert holder.values.flags.writeable
