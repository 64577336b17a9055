"""A traced function gives what the plain one does for the same kind of arguments, or is refused."""

import copy
import pickle
import random
import re

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pointfuse as pf

NAN = np.nan


def fresh(arguments):
    return [copy.deepcopy(argument) for argument in arguments]


def assert_same(actual, expected):
    """Compares values, and labels where the plain result has them."""
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected, check_dtype=False, rtol=1e-10)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-10)
    else:
        if isinstance(expected, xr.DataArray):
            assert (actual.dims, actual.name) == (expected.dims, expected.name)
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-10, atol=1e-12)


def check(function, *arguments):
    assert_same(pf.compile(function)(*fresh(arguments)), function(*fresh(arguments)))


def newton(a):
    x = a
    for _ in range(6):
        x -= (x * x - a) / (2 * x)
    return x


def test_an_operator_in_place_rebinds_a_number_and_changes_an_array():
    f = pf.compile(newton)
    for g in [f, pickle.loads(pickle.dumps(f)), pf.compile(f, backend="cpu"), pf.compile(lambda a: f(a))]:
        for _ in range(3):
            assert g(2.0) == g(np.float64(2)) == pytest.approx(2**0.5)
            assert g(np.array([2.0])) == g(np.array(2.0)) == g(pd.Series([2.0]))[0] == newton(np.array([2.0]))
        assert g(da.full(1, 2.0)).compute() == pytest.approx(2**0.5)


def reduced(x):
    total = x.sum(axis=0)
    before = total
    total *= 2
    return before


def chosen(x):
    y = np.where(x > 0, x, 0)
    z = y
    y += 1
    return z


def looped(x):
    parts = [x * 1, x * 2]
    for part in parts:
        part **= 2
    return parts[0] + parts[1]


def copied(x):
    kept = copy.copy(x), copy.deepcopy(x), +x
    x //= 2
    return sum(kept) + x


def written(x):
    y = np.zeros_like(x)
    np.add(1, 2, out=y)
    return y.sum()


@pytest.mark.parametrize("function", [reduced, chosen, looped, copied, written])
@pytest.mark.parametrize("x", [np.array([1.0, 2]), np.array([[1.0, 2], [3, 4]])], ids=np.ndim)
def test_what_other_names_see_of_a_change(function, x):
    check(function, x)
    if function is not reduced:
        check(function, x.flat[0])


def test_a_change_to_memory_that_is_read_under_another_name_is_refused():
    def bump(x, y):
        x += 1
        return x * y

    def through_a_view(z):
        part = z.real
        part += 1
        return z

    def conjugated(z):
        w = z.conj()
        w *= 2
        return w * z

    s, f = pd.Series(np.arange(4.0)), pf.compile(bump)
    assert f(s, s * 2).tolist() == [0, 4, 12, 24]
    check(conjugated, xr.DataArray(s + 1j))
    assert pf.compile(lambda x: f(x, x))(s).tolist() == [1, 4, 9, 16]
    with pytest.raises(TypeError, match="shares its memory"):
        f(s, s)
    for function in [through_a_view, conjugated]:
        with pytest.raises(TypeError, match="shares its memory"):
            pf.compile(function)(xr.DataArray(s))


def test_the_formula_is_made_again_only_if_what_it_captured_changes():
    calls, gain = [], 2

    @pf.compile
    def spread(x):
        calls.append(1)
        return gain * x.std()

    assert (spread(pd.Series([1, 2, 3])), spread(xr.DataArray([1, 3])), len(calls)) == (2, 2, 1)
    gain = 100
    assert (spread(pd.Series([1, 2, 3])), len(calls)) == (100, 2)


SERIES = pd.Series([1.0, NAN, 3, 8], name="s")
FRAME = pd.DataFrame([[1, 10, 5], [2, NAN, 7], [6, 30, NAN]], index=list("pqr"), columns=list("abc"), dtype=float)
CUBE = xr.DataArray(np.stack([FRAME, FRAME**2, -FRAME]), dims=["time", "y", "x"], name="heat")
LAND = xr.DataArray(np.eye(3) == 0, dims=["y", "x"])


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "min", "max", "any", "all"])
@pytest.mark.parametrize("x", [SERIES, SERIES * NAN, pd.Series([1, 2, 3]), FRAME, CUBE, FRAME.values], ids=np.ndim)
def test_reductions_have_the_defaults_of_the_arguments_library(name, x):
    check(lambda x: getattr(x, name)(), x)
    last = x.ndim - 1
    check(lambda x: getattr(x, name)(axis=last), x)
    check(lambda x: getattr(np, name)(x), x)
    check(lambda x: getattr(np, name)(x, axis=0), x)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda x: x - x.mean(), [FRAME]),
        (lambda x: (x - x.mean()) / x.std(ddof=0) + x.var(axis="index"), [FRAME]),
        (lambda x: x.sum(skipna=False), [SERIES]),
        (lambda x: np.add.reduce(x), [SERIES]),
        (lambda x: np.where(x > 2, x, 0).std(), [SERIES]),
        (lambda x: x.std(ddof=1) + np.var(x, axis=0, ddof=2), [np.arange(12.0).reshape(4, 3)]),
        (lambda x: x.std(), [pd.Series([5.0])]),
        (lambda x: x.std(), [pd.Series([1, None, 3, 8], dtype="Int64")]),
        (lambda x: x.max() - 2**53, [pd.Series([2**53 + 1])]),
        (lambda x, low: x.clip(low, 5), [SERIES.fillna(0), SERIES[::-1].set_axis(SERIES.index)]),
        (lambda x: np.clip(x, 5, 2), [SERIES]),
        (lambda x, y: (x * 2, y * 2, x * y), [SERIES, SERIES.rename("t")]),
        (lambda land, y: np.where(land, y, 0).mean(axis=0), [LAND, CUBE]),
        (lambda land, y: (land * y).mean(axis=0), [LAND, CUBE]),
        (lambda land, y: (y * land).mean(axis=0), [LAND, CUBE]),
        (lambda land, y: y * land - y.mean("time") + y.std(dim="x"), [LAND, CUBE]),
        (lambda x, y: (x > 0) + (y > 0), [np.array([1, -1]), np.array([1, 1])]),
        (lambda x, y: (x > 0) + (y > 0), [1.0, 1.0]),
        (lambda x: np.sum(a=x) + np.clip(a=x, a_min=0, a_max=2), [SERIES]),
        (lambda x: np.polyval([2.0], x).sum(), [np.ones(3)]),
    ],
)
def test_as_the_plain_function(function, arguments):
    check(function, *arguments)


def test_a_number_is_rounded_as_python_does():
    f = pf.compile(lambda x: round(x, 2))
    numbers = [k / 1000 for k in range(-995, 3000, 10)] + [1e300, 7]
    assert [f(x) for x in numbers] == [round(x, 2) for x in numbers]
    assert [f(x) for x in np.array(numbers)] == [round(x, 2) for x in np.array(numbers)]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda x: x - x.mean(axis=1), [FRAME]),
        (lambda a, b: np.where(a > 0, b, 0), [CUBE, CUBE.transpose()]),
        (lambda x: x - np.where(x > 0, x, 0).mean(axis=2), [CUBE]),
    ],
)
def test_lining_up_other_dimensions_by_position_is_refused(function, arguments):
    with pytest.raises(TypeError, match="by position"):
        pf.compile(function)(*arguments)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_refused():
    with pytest.raises(TypeError, match="matrix product"):
        pf.compile(lambda x: x * x)(np.matrix(np.ones((2, 2))))


def test_compiled_functions_keep_their_meaning_inside_a_traced_one():
    spread, anomaly = pf.compile(lambda x: x.std()), pf.compile('x - mean(x, dim="time")')
    check(lambda x: x / spread(x), FRAME)
    check(lambda x: x.sum("y") + anomaly(x).max("y"), CUBE.fillna(0))


LINES = """{new} = {a} + {b}
{new} = {a} * {b} / 3
{new} = np.tanh({a}) - 1
{new} = np.maximum({a}, 0.5)
{new} = np.where({a} > 0.3, {b}, 0.25)
{new} = np.clip({a}, -1, 1.5)
{new} = {a}
{new} = {a}
{a} += {b}
{a} *= 0.5
{a} -= np.sin({b})
{new} = {a} - {b}.mean()
{new} = {a} + np.sum({b})
{new} = {a} * {b}.std()
{new} = {a} - np.var({b}, axis=0)
{new} = {a} + {b}.max(axis=-1)
{new} = {a}.sum(axis=0)""".splitlines()


def random_function(choose):
    names, lines = ["x", "y"], []
    for _ in range(choose.randint(2, 6)):
        line, new = choose.choice(LINES), f"v{len(names)}"
        lines.append(line.format(new=new, a=choose.choice(names), b=choose.choice(names)))
        names += [new] * line.startswith("{new}")
    # The result reads both arguments, so that it has the shape of the whole call.
    source = "def f(x, y):\n " + "\n ".join([*lines, f"return {' + '.join(choose.sample(names, len(names)))}"])
    scope = {"np": np}
    exec(source, scope)  # noqa: S102
    return scope["f"], source


def random_arguments(kind, rng):
    a, b = rng.random((2, 3, 3))
    if kind in ("series", "frames", "data arrays"):
        a[rng.integers(3), 0] = NAN
    return {
        "numbers": lambda: (float(a[0, 0]), b[0, 0]),
        "an array and a number": lambda: (a[0], float(b[0, 0])),
        "arrays": lambda: (a, b[0]),
        "series": lambda: (pd.Series(a[:, 0], name="a"), pd.Series(b[0], name="b")),
        "frames": lambda: (pd.DataFrame(a, list("pqr")), pd.Series(b[0])),
        "data arrays": lambda: (xr.DataArray(b[0], dims="x"), xr.DataArray(a, dims=["t", "x"], name="a")),
    }[kind]()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["numbers", "an array and a number", "arrays", "series", "frames", "data arrays"])
def test_random_functions(kind, rng):
    choose, compared = random.Random(kind), 0
    for _ in range(150):
        (function, source), arguments = random_function(choose), random_arguments(kind, rng)
        try:
            expected = function(*fresh(arguments))
        except (AttributeError, TypeError, ValueError):
            continue
        try:
            assert_same(pf.compile(function)(*arguments), expected)
            compared += 1
        except (AssertionError, TypeError, ValueError) as error:
            error.add_note(source)
            if not re.search("by position|to reduce in the shape [(][)]", str(error)):
                raise
    assert compared > 40
