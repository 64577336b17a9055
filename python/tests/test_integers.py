"""Integers and booleans, against Python's own."""

import numpy as np
import pytest

import pointfuse as pf


@pytest.mark.parametrize("distance", [149597870700, np.array([149597870700]), 10**19])
def test_an_overflow_goes_on_in_floats(distance):
    pull = pf.evaluate("G*m/r**2", G=6.674e-11, m=1.989e30, r=distance)
    assert pull == 6.674e-11 * 1.989e30 / int(np.ravel(distance)[0]) ** 2


def test_an_output_of_floats_takes_the_true_value():
    out = np.empty(1)
    pf.compile("a*a")(np.array([4 * 10**9]), out=out)
    assert out[0] == 16e18


@pytest.mark.parametrize("large", [4 * 10**9, np.array([1, 4 * 10**9])])
def test_any_other_overflow_is_an_error_at_every_call(large):
    square = pf.compile("1 + a*a")
    for _ in range(3):
        assert np.all(square(large // large) == 2)
        with pytest.raises(OverflowError, match=r"(?s)`\*`.*f64.*u64.*1 \+ a\*a\n +\^"):
            square(large)


def test_powers():
    assert pf.evaluate("a**3 % 10", a=np.array([300001])).tolist() == [300001**3 % 10]
    assert [pf.evaluate("a**k", a=3, k=k) for k in (39, -1)] == [3**39, 3**-1]
    assert pf.evaluate("z**k", z=3 + 4j, k=2) == (3 + 4j) ** 2


def test_a_sum_that_fits_is_right():
    values = [2**63 - 1, 2**63 - 1, -(2**63), 5 - 2**63]
    assert pf.evaluate("sum(a)", a=np.array(values)) == sum(values)
    with pytest.raises(OverflowError, match="`sum`"):
        pf.evaluate("sum(a)", a=np.array(values[:2]))


def test_a_choice_of_integers_is_signed_at_every_call():
    assert (2 * pf.evaluate("where(x > 0, 1, 0)", x=np.array([1.0, -1.0])) - 1).tolist() == [1, -1]
    function = pf.compile("x + ~where(x > 0, 5, 6)")
    assert [function(1.0) for _ in range(3)] == [-5.0] * 3


def test_what_lies_under_a_mask_does_not_overflow():
    a, b = np.ma.array([5, -(2**63), 2], mask=[0, 1, 0]), np.array([3, 2**62, 2])
    assert pf.evaluate("a - 1 + b*b").tolist() == [13, None, 5]
    pf.evaluate("a - 1", out=a)
    assert a.tolist() == [4, None, 1]
    with pytest.raises(OverflowError):
        pf.evaluate("a << 62")


def test_a_number_beyond_64_bits_has_no_remainder():
    k = 10**20 + 1
    assert pf.evaluate("k / 4", k=k) == k / 4
    for formula in ["k % 7", "(k + 1) % 7"]:
        with pytest.raises(pf.FormulaError, match="lost to rounding"):
            pf.evaluate(formula, k=k)
