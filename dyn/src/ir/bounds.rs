//! What is known of the size of a float, so that tests of it which cannot come true are left out.
//!
//! The maths functions test for arguments that overflow, or are negative or subnormal. Those of `exp(-x*x)` and
//! `log(1 + abs(x))` cannot be.

use super::{Builder, Inst, Op, Ty, Value};

/// How many operations back bounds are followed.
const DEPTH: u32 = 5;

/// Two numbers that a float lies between, unless it is NaN. They do not tell the zeros apart.
#[derive(Clone, Copy, PartialEq)]
struct Bounds {
    low: f64,
    high: f64,
}

impl Bounds {
    const ANY: Bounds = Bounds { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// Those of some numbers, among which any NaN is ignored.
    fn around(numbers: &[f64]) -> Bounds {
        let extreme = |pick: fn(f64, f64) -> f64| numbers.iter().copied().fold(f64::NAN, pick);
        let (low, high) = (extreme(f64::min), extreme(f64::max));
        if low.is_nan() { Bounds::ANY } else { Bounds { low, high } }
    }

    /// Those of an operation that only rises or only falls with each operand. Rounding keeps that so.
    fn combined(self, other: Bounds, operation: fn(f64, f64) -> f64) -> Bounds {
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| operation(a, b)));
        Bounds::around(corners.as_flattened())
    }

    fn magnitude(self) -> Bounds {
        Bounds { low: self.low.max(-self.high).max(0.0), high: self.high.max(-self.low) }
    }
}

impl Builder {
    /// The result of a comparison of a float with a constant, or of the smaller or the larger of the two, if the
    /// float's bounds settle it. They never show that a comparison is true, since the float may be NaN.
    pub(super) fn settled_by_bounds(&mut self, Inst { op, args: [a, b, _], .. }: Inst) -> Option<Value> {
        let is_test = matches!(op, Op::Lt | Op::Le | Op::Eq | Op::Min | Op::Max) && self.inst(a).ty.is_float();
        if !is_test || self.bits(a).or(self.bits(b)).is_none() {
            return None;
        }
        let [left, right] = [a, b].map(|value| self.bounds(value, DEPTH));
        let (is_below, is_above) = (left.high < right.low, left.low > right.high);
        match op {
            Op::Min => is_below.then_some(a),
            Op::Max => is_above.then_some(a),
            Op::Lt => (left.low >= right.high).then(|| self.constant(Ty::Bool, 0)),
            _ => (is_above || is_below && op == Op::Eq).then(|| self.constant(Ty::Bool, 0)),
        }
    }

    fn bounds(&self, value: Value, depth: u32) -> Bounds {
        let Inst { op, ty, args: [a, b, c] } = *self.inst(value);
        let of = |operand: Value| self.bounds(operand, depth - 1);
        let exact = match op {
            Op::Const(bits) if ty == Ty::F32 => Bounds::around(&[f32::from_bits(bits as u32).into()]),
            Op::Const(bits) => Bounds::around(&[f64::from_bits(bits)]),
            _ if depth == 0 => Bounds::ANY,
            Op::Neg => of(a).combined(Bounds::around(&[-1.0]), |a, b| a * b),
            Op::Abs => of(a).magnitude(),
            Op::Sqrt => {
                let Bounds { low, high } = of(a);
                Bounds::around(&[low.max(0.0).sqrt(), high.sqrt()])
            }
            Op::Add => of(a).combined(of(b), |a, b| a + b),
            Op::Sub => of(a).combined(of(b), |a, b| a - b),
            Op::Mul if a == b => {
                let size = of(a).magnitude();
                size.combined(size, |a, b| a * b)
            }
            // As in `-x * x`.
            Op::Mul if self.under(Op::Neg, a) == Some(b) || self.under(Op::Neg, b) == Some(a) => {
                Bounds { high: 0.0, ..Bounds::ANY }
            }
            Op::Mul => of(a).combined(of(b), |a, b| a * b),
            Op::Div => match of(b) {
                divisor if divisor.magnitude().low > 0.0 => of(a).combined(divisor, |a, b| a / b),
                _ => Bounds::ANY,
            },
            Op::Min => of(a).combined(of(b), f64::min),
            Op::Max => of(a).combined(of(b), f64::max),
            Op::Select => {
                let (yes, no) = (of(b), of(c));
                Bounds::around(&[yes.low, yes.high, no.low, no.high])
            }
            Op::Convert if self.inst(a).ty.is_float() => of(a),
            _ => Bounds::ANY,
        };
        // For these operations, rounding to `f64` first does not change what a result rounds to in `f32`.
        let rounded = |bound: f64| if ty == Ty::F32 { f64::from(bound as f32) } else { bound };
        Bounds { low: rounded(exact.low), high: rounded(exact.high) }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::ir::eval::compute;

    const NUMBERS: [f64; 12] =
        [0.0, 5e-324, 1e-45, 1e-30, 0.1, 1.0, 1.0000001, 3.0, 3e38, 1e308, f64::INFINITY, f64::NAN];

    /// Each value is also computed without the builder, and must then lie within its bounds and give what is settled.
    #[test]
    fn bounds_hold() {
        use Op::*;
        let (mut rng, mut settled) = (SmallRng::seed_from_u64(0), 0);
        for ty in [Ty::F32, Ty::F64].repeat(5000) {
            let number = |rng: &mut SmallRng| {
                ty.bits_of(*NUMBERS.choose(rng).unwrap()) ^ if rng.random() { ty.sign_bit() } else { 0 }
            };
            let mut builder = Builder::default();
            let mut values = Vec::from_iter((0..2).map(|_| (builder.load_new(ty.dtype())[0], number(&mut rng))));
            for _ in 0..10 {
                let op = *[Neg, Abs, Abs, Sqrt, Add, Sub, Mul, Mul, Div, Min, Max].choose(&mut rng).unwrap();
                let bits = number(&mut rng);
                let constant = (builder.constant(ty, bits), bits);
                let [a, b] = [(); 2].map(|()| *values.iter().chain([&constant; 2]).choose(&mut rng).unwrap());
                let value = builder.intern(Inst::new(op, ty, &[a.0, b.0][..op.arity()]));
                let bits = compute(op, ty, ty, [a.1, b.1, 0]);
                let float =
                    |bits: u64| if ty == Ty::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
                let Bounds { low, high } = builder.bounds(value, DEPTH);
                assert!(float(bits).is_nan() || (low..=high).contains(&float(bits)), "{op:?} in {low}..={high}");
                values.push((value, bits));

                for (test, result) in [(Lt, Ty::Bool), (Le, Ty::Bool), (Eq, Ty::Bool), (Min, ty), (Max, ty)] {
                    let Some(known) = builder.settled_by_bounds(Inst::new(test, result, &[value, constant.0])) else {
                        continue;
                    };
                    let expected = compute(test, result, ty, [bits, constant.1, 0]);
                    let found = if known == value { bits } else { builder.bits(known).unwrap() };
                    assert!(
                        found == expected || float(found).is_nan() && float(expected).is_nan(),
                        "{test:?} of {op:?}"
                    );
                    settled += 1;
                }
            }
        }
        assert!(settled > 10_000, "{settled}");
    }
}
