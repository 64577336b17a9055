//! Where each of a kernel's loops lies among its instructions.

use std::ops::Range;

use super::{Inst, Kernel, Op, Value};

/// The positions of the parts of one loop, in the order that they come.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoopExtent {
    /// Its `Loop`.
    pub header: usize,
    /// Its `State`s.
    pub states: Range<usize>,
    /// Its `While`.
    pub test: usize,
    /// Its `Next`s.
    pub updates: Range<usize>,
    /// Its `End`.
    pub end: usize,
    /// The `Final`, `Unfinished` and `Suspended` instructions that follow it.
    pub finals: Range<usize>,
    /// How many loops are around it.
    pub depth: usize,
}

impl Kernel {
    /// Every loop outside the kernel's routines, in the order that they begin.
    pub fn loops(&self) -> &[LoopExtent] {
        self.loops.get_or_init(|| find_loops(&self.insts))
    }

    /// Whether the kernel has a loop outside its routines.
    pub fn has_loop(&self) -> bool {
        !self.loops().is_empty()
    }

    /// The loop whose `Loop` instruction is at the position `header`.
    pub fn loop_at(&self, header: usize) -> &LoopExtent {
        let loops = self.loops();
        &loops[loops.partition_point(|extent| extent.header < header)]
    }

    /// The instructions at these positions, each with the value that it defines.
    pub fn values_in(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = (Value, &Inst)> {
        (positions.start as u32..positions.end as u32).map(Value).zip(&self.insts[positions])
    }
}

fn find_loops(insts: &[Inst]) -> Vec<LoopExtent> {
    let run_after = |position: usize, belongs: fn(Op) -> bool| {
        let first = position + 1;
        first..first + insts[first..].iter().take_while(|inst| belongs(inst.op)).count()
    };
    let mut loops: Vec<LoopExtent> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    for (position, inst) in insts.iter().enumerate() {
        match (inst.op, open.last()) {
            (Op::Loop, _) => {
                let states = run_after(position, |op| op == Op::State);
                loops.push(LoopExtent { header: position, states, depth: open.len(), ..LoopExtent::default() });
                open.push(loops.len() - 1);
            }
            (Op::While, Some(&innermost)) => loops[innermost].test = position,
            (Op::End, Some(&innermost)) => {
                let extent = &mut loops[innermost];
                extent.updates = position - extent.states.len()..position;
                extent.end = position;
                extent.finals = run_after(position, |op| matches!(op, Op::Final | Op::Unfinished | Op::Suspended));
                open.pop();
            }
            _ => {}
        }
    }
    loops
}
