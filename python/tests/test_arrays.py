"""NumPy arrays and numbers, in and out."""

import array
import collections
import fractions
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pointfuse as pf

DTYPES = [np.dtype(code) for code in "?bhilqBHILQfdFD"]


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


def field(values):
    records = np.zeros(values.shape, [("pad", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "plain": np.copy,
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda a: np.repeat(a, 3, axis=1)[:, ::3],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "packed field": field,
    "swapped field": lambda a: field(a.astype(a.dtype.newbyteorder())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_type_in_every_layout(layout, rng):
    for dtype in DTYPES:
        a, b = (rng.uniform(0, 100, (2, 7, 19)) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)
        c = rng.random(a.shape) < 0.5
        arrange = LAYOUTS[layout]
        values = {"c": arrange(c), "a": arrange(a), "b": arrange(b)}
        same(pf.evaluate("where(c, a, b)", values), np.where(c, a, b))
        out = arrange(np.zeros_like(a))
        assert pf.evaluate("where(c, a, b)", values, out=out) is out
        assert_array_equal(out, np.where(c, a, b))


@pytest.mark.parametrize("backend", ["auto", "cpu", "interpreter"])
@pytest.mark.parametrize("length", [0, 1, 17, 100_003])
def test_arithmetic_equals_numpy_bit_for_bit(backend, length, rng):
    a, b = rng.random((2, length))
    same(pf.evaluate("(a*b + 1)/sqrt(a) - b", backend=backend), (a * b + 1) / np.sqrt(a) - b)


def test_broadcasting(rng):
    a, b, c = rng.random((4, 1, 3)), rng.random((5, 1)), np.broadcast_to(2.0, (3,))
    same(pf.evaluate("a*b + c"), a * b + c)
    with pytest.raises(ValueError, match=r"\(4, 1, 3\) and \(2,\)"):
        pf.evaluate("a + b", a=a, b=np.zeros(2))


def test_a_result_follows_the_layout_of_its_inputs(rng):
    a = rng.random((3, 4, 5))
    for view in [a, a.T, a.transpose(1, 0, 2), a[::-1, ::2]]:
        assert pf.evaluate("view + 1").strides == (view + 1).strides


def test_arrays_are_not_copied():
    a = np.ones(1 << 20)
    views = {"a": a[::-1], "b": a.astype(">f8"), "c": field(a)}
    out = np.empty_like(a)
    tracemalloc.start()
    pf.evaluate("a + b + c", views, out=out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 16
    assert (out == 3).all()


def test_lists_buffers_and_subclasses(tmp_path):
    mapped = np.memmap(tmp_path / "mapped", "f8", "w+", shape=3)
    for x in [[0, 0, 0], (0, 0, 0), array.array("d", [0, 0, 0]), mapped]:
        assert pf.evaluate("x + y", x=x, y=range(3)).tolist() == [0, 1, 2]
    assert pf.evaluate("x + 1", x=mapped, out=mapped) is mapped
    assert mapped.tolist() == [1, 1, 1]


def test_plain_numbers_are_weak_and_numpy_scalars_are_not():
    x = np.ones(3, np.float32)
    for k in [2, 2.5, True, 1j, 10**30, np.float32(2), np.float64(2), np.int64(2), np.array(2.0)]:
        same(pf.evaluate("k*x"), k * x)


def test_numbers_alone_give_a_numpy_scalar():
    f = pf.compile("a*b + 1")
    for a, b in [(2.0, 3.5), (4.0, 0.5), (np.float64(1), 7.0), (2, 3), (np.float32(2), 3.0), (1j, 2.0), (5.0, 6.0)]:
        result, expected = f(a, b), np.asarray(a * b + 1)[()]
        assert (type(result), result) == (type(expected), expected)


@pytest.mark.parametrize(
    "formula",
    ["sin(a)*exp(b)", "f64(f32(a)*b)", "a < b", "(a + b, a*b, 3)", "for i in 0..9 while a < 2 { a = a + b }; a"],
)
def test_repeated_calls_on_floats_keep_their_bits(formula):
    f = pf.compile(formula)
    for a, b in [(0.1, 0.7), (1e22, 0.3), (np.float64(2.5), 1.1)] * 2:
        assert repr(f(a, b)) == repr(pf.compile(formula, backend="interpreter")(a, b))


@pytest.mark.parametrize(
    "value",
    [
        np.zeros(2, "M8[s]"),
        np.zeros(2, "i4,i4"),
        np.array([None]),
        [np.ma.masked_all(2)],
        "text",
        None,
        {},
        fractions.Fraction(1, 2),
        np.zeros(2).view(type("Quantity", (np.ndarray,), {"__array_ufunc__": None})),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_unsupported_type_is_named(value):
    with pytest.raises(TypeError, match="`speed`"):
        pf.evaluate("speed + 1", speed=value)


def test_out_may_overlap_inputs():
    v = np.array([1.0, 2, 3, 4])
    pf.evaluate("a + b", a=v[1:], b=v[:-1], out=v[1:])
    assert v.tolist() == [1, 3, 5, 7]
    a, b = np.arange(100_003.0), np.ones(100_003)
    pf.evaluate("(b, a)", a=a[::-1], b=b, out=(a, b))
    same(b, np.arange(100_003.0)[::-1])
    assert (a == 1).all()


def test_several_outputs():
    x, table = np.arange(3.0), np.zeros((3, 2))
    total, doubled = pf.evaluate("(sum(x), 2*x)")
    assert (total, doubled.tolist()) == (3, [0, 2, 4])
    pf.evaluate("(x, -x)", out=(table[:, 0], table[:, 1]))
    assert table.tolist() == [[0, 0], [1, -1], [2, -2]]


def test_inputs_broadcast_to_out():
    assert pf.evaluate("x + 1", x=[1, 2], out=np.zeros((2, 2))).tolist() == [[2, 3], [2, 3]]


def test_out_may_be_a_narrower_float():
    same(pf.evaluate("x/3", x=np.ones(2), out=np.zeros(2, np.float32)), np.full(2, 1 / 3, np.float32))


def test_a_wrong_out_is_refused_and_left_alone():
    x, shared = np.full(3, 0.5), np.zeros(4)
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    repeating = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    for formula, out, message in [
        ("x", np.zeros(3, int), "could lose values"),
        ("x*1j", np.zeros(3), "could lose values"),
        ("x", np.zeros(1), "shape"),
        ("x", np.zeros(4), "broadcast"),
        ("x", frozen, "read-only"),
        ("x", repeating, "overlap"),
        ("(x, x)", (shared[1:], shared[:-1]), "overlap"),
        ("(x, x)", np.zeros(3), "an array for each result"),
        ("x", [0, 0, 0], "must be an array"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pf.evaluate(formula, {"x": x}, out=out)
        assert not np.any(out)


def test_a_result_too_large_for_memory_is_an_error():
    with pytest.raises(MemoryError):
        pf.evaluate("x + 1", x=np.broadcast_to(1.0, (1 << 28, 1 << 28)))


def test_seeds_and_shapes():
    f = pf.compile("uniform()")
    first = f(shape=(2, 500), seed=1)
    same(first, pf.evaluate("uniform()", out=np.empty((2, 500)), seed=1))
    assert abs(first.mean() - 0.5) < 0.05
    assert len({f(seed=1), f(seed=2), f(), f()}) == 4
    for options in [{"seed": -1}, {"seed": 0.5}, {"shape": -1}]:
        with pytest.raises(ValueError, match="must be"):
            f(**options)


def test_any_mapping_or_record_array_holds_variables():
    records = np.array([(1, 2.5)], [("a", "i2"), ("b", "f8")])
    for variables in [records, collections.ChainMap({"a": [1]}, {"b": 2.5})]:
        assert pf.evaluate("a + b", variables).tolist() == [3.5]


@pytest.mark.parametrize("shape", [(1,), (5,), (70,), (3, 43)])
def test_repeated_small_calls_equal_the_first(shape, rng):
    f, a, b = pf.compile("a*2 - b"), rng.random(shape), rng.random(shape)
    for _ in range(40):
        for x, y in [(a, b), (a, 0.25), (a.astype("f4"), b.astype("f4")), (a.astype(">f8"), b), (a[..., ::-1], b)]:
            np.testing.assert_array_equal(f(x, y), x * 2 - y, strict=True)
        in_place, shifted = a.copy(), np.append(a, 1.0)
        assert f(in_place, b, out=in_place) is in_place
        f(shifted[:-1].reshape(shape), b, out=shifted[1:].reshape(shape))
        np.testing.assert_array_equal([in_place, shifted[1:].reshape(shape)], [a * 2 - b] * 2)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        f(b, b, out=a)


@pytest.mark.parametrize("length", [3, 40])
def test_a_reduction_keeps_the_order_of_its_argument(length):
    a = np.arange(length * 30.0).reshape(length, 6, 5).T
    result = pf.evaluate("sum(a, axis=2)", a=a)
    assert result.strides == a.sum(2).strides and np.array_equal(result, a.sum(2))
