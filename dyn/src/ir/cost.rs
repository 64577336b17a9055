//! What instructions cost at one point. Every estimate of time starts from this count.

use super::{Inst, Op, Ty};

/// A count of *operations*: an addition is one, and an instruction that needs no work is none.
///
/// The body of a loop counts once, since only running it tells how often it repeats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// All the operations.
    pub operations: usize,
    /// Those of them that give an `i64` or an `f64`.
    pub wide: usize,
    /// Those of them that give an `f64`.
    pub doubles: usize,
    /// Those of them that load an input or store an output.
    pub accesses: usize,
    /// Whether some of them are in a loop.
    pub has_loop: bool,
}

impl Cost {
    /// A division or a square root takes about as long as this many additions.
    pub(crate) const DIVISION: usize = 8;
    /// Reading a table takes a load for each lane, and so about as long as this many.
    pub(crate) const GATHER: usize = 6;
    /// A closure is called for one lane at a time. This is a guess that makes it some nanoseconds.
    pub(crate) const CLOSURE: usize = 400;

    /// The cost of these instructions.
    pub fn of(insts: &[Inst]) -> Cost {
        let mut cost = Cost::default();
        for inst in insts {
            let operations = match inst.op {
                Op::Const(_) | Op::Param(_) | Op::Pack | Op::Bitcast => 0,
                Op::Div | Op::Sqrt => Cost::DIVISION,
                Op::Gather { .. } => Cost::GATHER,
                Op::Patch(routine, _) if routine.closure.is_some() => Cost::CLOSURE,
                _ => 1,
            };
            cost.operations += operations;
            cost.wide += if inst.ty.is_wide() { operations } else { 0 };
            cost.doubles += if inst.ty == Ty::F64 { operations } else { 0 };
            cost.accesses += usize::from(inst.op.is_load() || inst.op.is_store());
            cost.has_loop |= inst.op == Op::Loop;
        }
        cost
    }

    /// The work for a processor's vectors, which hold half as many wide numbers as narrow ones.
    pub fn vector_work(&self) -> usize {
        self.operations + self.wide
    }
}
