//! Reduction of an angle to within an eighth of a turn of zero.

use std::f64::consts::{FRAC_2_PI, TAU};

use crate::math::fitted::{HALF_PI, TURNS};
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::{Int, Real};
use crate::math::wide::Wide;

/// An angle as k pi/2 + r.
#[derive(Clone, Copy)]
pub struct Angle<R: Real> {
    /// Ends with k.
    pub quarters: R::Int,
    /// What is left of the angle.
    pub r: R,
    /// What rounding took from r, where that was kept.
    pub tail: R,
}

impl<R: Real> Angle<R> {
    /// The largest angle that [`near`](Self::near) reduces. `TURNS` starts here.
    pub const NEAR: f64 = two_to(if R::SINGLE { 17 } else { 28 });

    /// Cody and Waite's reduction, with no tail. The first step is exact, and the last matters only
    /// if r is tiny.
    #[inline(always)]
    pub fn near(x: R) -> Self {
        let ((k, quarters), [first, second, third]) = (x.nearest_multiple(FRAC_2_PI, 0), R::of(HALF_PI));
        Angle { quarters, r: k.fma(lit(-third), k.fma(lit(-second), k.fma(lit(-first), x))), tail: lit(0.0) }
    }

    /// Reduces any angle, closely enough for its sine and cosine. An infinite one gives NaN.
    #[inline(always)]
    pub fn of(x: R) -> Self {
        Self::near(x).or_far(x)
    }

    /// Reduces any angle, rounding r only once and keeping the tail.
    #[inline(always)]
    pub fn precise(x: R) -> Self {
        let ((k, quarters), [first, second, third]) = (x.nearest_multiple(FRAC_2_PI, 0), R::of(HALF_PI));
        let middle = Wide::product(k, lit(second));
        let rough = Wide::ordered_sum(k.fma(lit(-first), x), -middle.hi);
        let r = Wide::ordered_sum(rough.hi, -(k.fma(lit(third), middle.lo) - rough.lo));
        Angle { quarters, r: r.hi, tail: r.lo }.or_far(x)
    }

    /// Reduces an angle of up to 2^45 (2^16 in `f32`) that has twice the precision, with no tail.
    #[inline(always)]
    pub fn of_wide(x: Wide<R>) -> Self {
        let ((k, quarters), [first, second, _]) = (x.rounded().nearest_multiple(FRAC_2_PI, 0), R::of(HALF_PI));
        Angle { quarters, r: k.fma(lit(-first), x.hi) + k.fma(lit(-second), x.lo), tail: lit(0.0) }
    }

    /// Reduces the sum of any angle `x` and one that [`of_wide`](Self::of_wide) takes.
    #[inline(always)]
    pub fn of_sum(x: R, more: Wide<R>) -> Self {
        let first = Angle { quarters: Int::lit(0), r: x, tail: lit(0.0) }.or_far(x);
        let rest = Self::of_wide(more + Wide { hi: first.r, lo: first.tail });
        Angle { quarters: first.quarters + rest.quarters, ..rest }
    }

    #[inline(always)]
    fn or_far(self, x: R) -> Self {
        let [quarters, r, tail] = patch!(x.abs().over(Self::NEAR), self.numbers(), [x], |[x]| Self::far(x).numbers());
        Angle { quarters: quarters.to_bits(), r, tail }
    }

    #[inline(always)]
    fn numbers(self) -> [R; 3] {
        [R::from_bits(self.quarters), self.r, self.tail]
    }

    /// Payne and Hanek's reduction, in floating point. The angle is a whole number m times 2^n, with n
    /// from a short list, so whole turns can be dropped from 2^n / 2pi before it is multiplied by m.
    #[inline(always)]
    fn far(x: R) -> Self {
        let group = R::FRACTION + if R::SINGLE { 3 } else { 5 };
        let above = x.to_bits() - R::pattern(Self::NEAR);
        let m = R::from_bits((above & (R::SIGN | ((1 << group) - 1))) + R::pattern(two_to(R::FRACTION as i32)));
        let (row, parts) = (above >> group, R::of(TURNS));
        let first = Wide::product(m, R::entry(&parts[0], row));
        let second = Wide::product(m, R::entry(&parts[1], row));
        let third = Wide::product(m, R::entry(&parts[2], row));

        // The parts have fixed binary places, which makes each plain sum here exact but the last.
        let coarse = Wide::sum(part_turn(part_turn(first.hi) + part_turn(first.lo)), part_turn(second.hi));
        let (k, quarters) = coarse.hi.nearest_multiple(4.0, 0);
        let middle = Wide::sum(k.fma(lit(-0.25), coarse.hi), second.lo);
        let turns = Wide::sum(middle.hi, third.hi).plus(coarse.lo + middle.lo);
        let turns = Wide { hi: turns.hi, lo: turns.lo + m.fma(R::entry(&parts[3], row), third.lo) };

        let [hi, lo, _] = R::of(HALF_PI);
        let small = turns.hi.fma(lit(4.0 * lo), turns.lo.fma(lit(TAU), x * 0.0));
        let r = turns.hi.fma(lit(4.0 * hi), small);
        Angle { quarters, r, tail: turns.hi.fma(lit(4.0 * hi), -r) + small }
    }
}

#[inline(always)]
fn part_turn<R: Real>(turns: R) -> R {
    turns - turns.round()
}
