"""Finding and binding arguments, options, errors and pickling."""

import copy
import math
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest

import pointfuse as pf

offset = 100


def test_the_callers_variables():
    x = np.arange(2)
    assert pf.evaluate("x + offset").tolist() == (x + offset).tolist()
    assert pf.evaluate("x + offset", offset=1).tolist() == [1, 2]
    assert [pf.evaluate("k + 1") for k in range(2)] == [1, 2]
    with pytest.raises(pf.FormulaError, match="no `x` in `variables`"):
        pf.evaluate("x", {})
    with pytest.raises(pf.FormulaError, match="no `absent` among"):
        pf.evaluate("absent")


def test_reading_the_callers_variables_keeps_none_alive():
    x = np.zeros(3)
    alive = weakref.ref(x)
    pf.evaluate("x + 1")
    del x
    assert alive() is None


def test_only_an_explicit_binding_replaces_a_constant():
    e = 5
    assert pf.evaluate("e") == pf.evaluate("e", {}) == pf.compile("e")() == math.e
    assert pf.evaluate("e", {"e": e}) == pf.evaluate("e", e=e) == pf.evaluate("input e; e") == 5
    assert pf.compile("e*pi + x")(x=1, e=2, pi=3) == pf.compile("e*pi + x", ["x", "e", "pi"])(1, 2, 3) == 7
    assert (pf.evaluate("π"), pf.evaluate("2·π", π=3), pf.compile("2·π")(π=4)) == (np.pi, 6, 8)


def test_binding_by_name_and_position():
    f = pf.compile("difference = a - b")
    assert (f.inputs, f.outputs, f.backend) == (("a", "b"), ("difference",), "auto")
    assert f(5, 2) == f(5, b=2) == f(b=2, a=5) == pf.evaluate(f, {"a": 5, "b": 2}, backend="cpu") == 3
    for args, kwargs, message in [
        ((1,), {}, "no value is given for `b`"),
        ((1, 2, 3), {}, "too many"),
        ((1, 2), {"a": 1}, "twice"),
        ((1, 2), {"ot": None}, "`ot` is neither"),
    ]:
        with pytest.raises(TypeError, match=message):
            f(*args, **kwargs)


def test_an_ambiguous_order_needs_names():
    with pytest.raises(pf.FormulaError, match="ambiguous"):
        pf.compile("y - x")(1, 2)
    assert pf.compile("y - x", ["x", "y"])(1, 3) == pf.compile("input x, y; y - x")(1, 3) == 2
    with pytest.raises(pf.FormulaError, match="`x`, which is not among"):
        pf.compile("y - x", ["y"])


def test_an_input_may_have_the_name_of_an_option():
    assert pf.compile("seed + out")(seed=1, out=2) == pf.evaluate("seed + out", {"seed": 1, "out": 2}) == 3


def test_a_thousand_inputs():
    values = {f"x{k}": np.full(3, k) for k in range(1000)}
    assert pf.compile("+".join(values))(**values).tolist() == [499_500] * 3


def test_the_cache_forgets_without_mixing_up():
    assert all(pf.evaluate(f"x + {k}", x=1) == k + 1 for k in [*range(2500), 0])


def test_an_error_points_at_its_place():
    with pytest.raises(ValueError) as caught:
        pf.evaluate("é = 1\né + sine(x)")
    assert caught.type is pf.FormulaError
    assert str(caught.value).splitlines() == [
        "there is no function `sine`; did you mean `sin`?",
        "  line 2: é + sine(x)",
        "              ^^^^",
    ]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "formula", ["open('{}', 'w')", "__import__('os').mkdir('{}')", "x.__class__", "[x for x in x]", ""]
)
def test_text_is_never_python(formula, tmp_path):
    with pytest.raises(pf.FormulaError):
        pf.evaluate(formula.format(tmp_path / "made"), {"x": 1})
    assert not list(tmp_path.iterdir())


def test_options():
    x = 1 + 2.0**-30
    assert pf.compile("x*x - y", contract=True)(x, x * x) == 2.0**-60
    assert pf.compile("x*x - y")(x, x * x) == 0
    count = pf.compile("s = 0; for i in 0..n { s = s + i }; s", max_steps=10)
    assert count(10) == 45
    with pytest.raises(RuntimeError, match="10 loop steps"):
        count(11)
    halve = pf.compile("for i in 0..99 while x > 1 { x = x/2 }; x", max_steps=3)
    assert halve(4.0) == halve(8.0) == 1
    with pytest.raises(RuntimeError, match="3 loop steps"):
        halve(16.0)


def test_pickles_keep_everything():
    f = pf.compile("input y, `a b`; r = `a b`*y + uniform(); (r, y)", backend="interpreter", contract=True)
    for twin in [pickle.loads(pickle.dumps(f)), copy.deepcopy(f)]:
        assert (twin.inputs, twin.outputs, twin.backend) == (f.inputs, f.outputs, "interpreter")
        assert twin(0.1, 0.7, seed=3) == f(0.1, 0.7, seed=3)
    assert pf.compile(str(f))(1, 2, seed=3) == f(1, 2, seed=3)


def test_limits_can_be_lowered_and_raised():
    for source in ["x*x + x*x*x + 1", lambda x: x * x + x * x * x + 1]:
        with pytest.raises(pf.FormulaError, match="(?s)limit of 2 operations.*`limits`"):
            pf.compile(source, limits={"operations": 2})(1.0)
    with pytest.raises(ValueError, match="the limits are"):
        pf.compile("x", limits={"depth": 2})
    text = "+".join(f"x{i}" for i in range(5000))
    with pytest.raises(pf.FormulaError, match="4096 inputs"):
        pf.compile(text)
    wide = pickle.loads(pickle.dumps(pf.compile(text, limits={"inputs": 5000})))
    assert pf.evaluate(wide, dict.fromkeys(wide.inputs, 2.0), backend="interpreter") == 10_000


def test_a_stored_pickle_opens():
    f = pickle.loads((Path(__file__).parent / "function-v1.pickle").read_bytes())
    assert (f.inputs, f.backend, f(3.0)) == (("x", "slope"), "cpu", (0.75, 3.0))


def test_names_are_matched_as_python_spells_them():
    # The micro sign, which Python reads as the Greek letter in the code below.
    formula, f = "\xb5*2", pf.compile("\xb5*2")
    μ = 3.0
    assert pf.evaluate(formula) == pf.evaluate(formula, μ=3.0) == pf.evaluate(formula, locals()) == f(μ=3.0) == 6
    assert pf.evaluate(formula, {"\xb5": 3, "μ": 0}) == f(µ=3) == 6
    with pytest.raises(pf.FormulaError, match="no `x²`"):
        pf.evaluate("`x²`", {"x2": 1})


def test_repeated_calls_type_their_arguments_as_the_first_did():
    f = pf.compile("x + ~where(x > 0, 5, 6)")
    assert [f(1.0) for _ in range(100)] == [-5] * 100


@pytest.mark.parametrize("text", ["a + ~where(b > 0, 5, 6)", "f32(a)*b", "a - sum(a*b)", "max(a, b)"])
def test_a_function_that_has_run_gives_what_a_new_one_does(text):
    rng = np.random.default_rng(0)
    row = np.arange(1.0, 7.0)
    values = [1.5, 2, -300, True, np.float32(2), np.float64(2), row[:3], row[::2], row[:3].astype("u1"), row[:2, None]]
    kept = pf.compile(text)
    for _ in range(200):
        a, b = (values[at] for at in rng.integers(len(values), size=2))
        expected = pf.compile(text, backend="interpreter")(a, b)
        for result in [kept(a, b) for _ in range(4)]:
            assert (type(result), result.dtype, result.shape) == (type(expected), expected.dtype, expected.shape)
            assert np.array_equal(result, expected)
