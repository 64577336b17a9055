//! Arithmetic on literals alone, which is exact for integers, as in Python.

use super::Node;
use crate::number::product;
use crate::operation::Op;

/// The literal that `op` gives. A unary operation ignores `b`.
pub(crate) fn fold(op: Op, a: Node, b: Node) -> Option<Node> {
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int())
        && let Some(result) = integers(op, a, b)
    {
        return Some(result);
    }
    let (a, b) = (a.as_float()?, b.as_float()?);
    // What might be subnormal is left to the run, which sets the floating-point mode.
    let extremes = [5e-324_f64..1e-150, 1e150..f64::INFINITY].map(|span| span.start.to_bits()..span.end.to_bits());
    let is_moderate = |x: f64| !extremes.iter().any(|span| span.contains(&x.abs().to_bits()));
    if op != Op::Neg && !(is_moderate(a) && is_moderate(b)) {
        return None;
    }
    Some(Node::float(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Neg => -a,
        Op::Square => a * a,
        _ => return None,
    }))
}

fn integers(op: Op, a: i128, b: i128) -> Option<Node> {
    let floor_mod = || if b == 0 { 0 } else { (a % b + b) % b };
    Some(Node::int(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.checked_mul(b)?,
        Op::Square | Op::Abs2 => a.checked_mul(a)?,
        Op::Neg => -a,
        Op::Abs => a.abs(),
        Op::Min | Op::Fmin => a.min(b),
        Op::Max | Op::Fmax => a.max(b),
        Op::Mod => floor_mod(),
        Op::FloorDiv => (a - floor_mod()).checked_div(b).unwrap_or(0),
        Op::Pow if b >= 0 => return Some(scaled_power(1, a, b)),
        Op::Shl if b >= 0 => return Some(scaled_power(a, 2, b)),
        Op::Shr if b >= 0 => a >> b.min(127),
        Op::BitAnd => a & b,
        Op::BitOr => a | b,
        Op::Xor => a ^ b,
        Op::Invert => !a,
        _ => return None,
    }))
}

/// `scale * base**exponent`; past 127 bits, the nearest float.
fn scaled_power(scale: i128, base: i128, exponent: i128) -> Node {
    // Beyond this many factors every power is infinite, or repeats itself in twos.
    let factors = exponent.min(1100 + exponent % 2) as u32;
    if let Some(exact) = base.checked_pow(factors).and_then(|power| power.checked_mul(scale)) {
        return Node::int(exact);
    }
    if scale == 0 {
        return Node::int(0);
    }
    // Numbers are kept as the sum of two floats, so that the result is rounded once, in effect.
    let split = |value: i128| (value as f64, (value - value as f64 as i128) as f64);
    let times = |(a, a_low): (f64, f64), (b, b_low): (f64, f64)| match a * b {
        high if high.is_finite() => (high, a.mul_add(b, -high) + a_low * b + a * b_low),
        infinite => (infinite, 0.0),
    };
    let (high, low) = times(split(scale), product(split(base), factors.into(), times).unwrap_or((1.0, 0.0)));
    Node::float(high + low)
}
