//! The usual case of correctly rounded `f32` quotients and square roots.
//!
//! NVIDIA's GPUs have only estimates of these. For `div.rn` and `sqrt.rn`, the driver refines the estimate with a few
//! fused steps, and branches to a slow routine for extreme numbers. With a branch for each, the points of a batch
//! cannot overlap. So a *set* of them takes the same steps itself, and has one branch: if any of its numbers is extreme,
//! it does them all again with the driver's instructions. Either way the results are correctly rounded. A sum of forces
//! between pairs of bodies is a fifth quicker so.

use std::fmt::{self, Display, Formatter};

use pointfuse_dyn::ir::{Op, Ty};

use crate::gpu::code::{Statement, Term};

/// The operands of a set keep their registers until its branch, so more than this would crowd them.
const MOST_TOGETHER: usize = 4;
/// 2^-100. If a dividend and its quotient are no smaller, no step underflows.
const LEAST_QUOTIENT: &str = "0f0D800000";
/// 2^-50. The same for a square root.
const LEAST_ROOT: &str = "0f26800000";

/// The result, the primitive and the operands of a statement that is such a quotient or root. Division by a constant is
/// left to the driver, which has a quicker way.
pub(super) fn parts(statement: &Statement) -> Option<(Term, Op, &[Term])> {
    let &Statement::Compute(to, op @ (Op::Div | Op::Sqrt), ref args) = statement else { return None };
    matches!(args.last(), Some(Term::Var(Ty::F32, _))).then_some((to, op, args))
}

/// The statements in order, each by itself or in a set that shares a branch.
pub(super) fn in_sets(statements: &[Statement]) -> impl Iterator<Item = &[Statement]> {
    let go_together = |first: &Statement, second: &Statement| parts(first).is_some() && parts(second).is_some();
    statements.chunk_by(go_together).flat_map(|neighbours| neighbours.chunks(MOST_TOGETHER))
}

/// Writes `a / b` or the root of `a`, and clears `%test` unless it is sure to be right. Operands that are too large,
/// subnormal or not finite leave NaN or zero, which fails the test too.
pub(super) fn write_usual_case<T: Display>(f: &mut Formatter, to: T, op: Op, a: T, b: T) -> fmt::Result {
    if op == Op::Sqrt {
        // With r close to 1/sqrt(a) and q = a*r, the root is q + (a - q*q) * r/2. A subnormal `a` is flushed in
        // both, or else a negative one would leave an infinity.
        write!(f, "    rsqrt.approx.ftz.f32 %r, {a}; mul.rn.ftz.f32 %q, {a}, %r; mul.rn.f32 %r, %r, 0f3F000000;")?;
        write!(f, " neg.f32 %e, %q; fma.rn.f32 %e, %e, %q, {a}; fma.rn.f32 {to}, %e, %r, %q;")?;
        return writeln!(f, " setp.ge.and.f32 %test, {to}, {LEAST_ROOT}, %test;");
    }
    // One step of Newton's method improves r = 1/b. With q = a*r, the quotient is q + (a - b*q) * r.
    write!(f, "    rcp.approx.ftz.f32 %r, {b}; neg.f32 %e, {b}; fma.rn.f32 %q, %e, %r, 0f3F800000;")?;
    write!(f, " fma.rn.f32 %r, %r, %q, %r; mul.rn.f32 %q, {a}, %r; fma.rn.f32 %e, %e, %q, {a};")?;
    write!(f, " fma.rn.f32 {to}, %r, %e, %q;")?;
    for number in [a, to] {
        write!(f, " abs.f32 %e, {number}; setp.ge.and.f32 %test, %e, {LEAST_QUOTIENT}, %test;")?;
    }
    writeln!(f)
}
