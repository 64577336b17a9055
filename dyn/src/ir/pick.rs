//! Finds the gathers that read consecutive elements along a row of points, as `v[k]` does in each row of a matrix.
//!
//! Such a gather is a *pick*. Given its offset at the start of the row, it is an ordinary input.

use super::{Builder, Inst, Kernel, Op, Value};

/// How a value changes from each point of a row to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It stays the same.
    Steady,
    /// It is an integer that grows by one, and may wrap.
    Counting,
    /// In any way.
    Unknown,
}

impl Kernel {
    /// The table of each pick, given how each input changes.
    pub fn picked_tables(&self, inputs: &[Change]) -> Vec<u32> {
        let changes = self.changes(inputs);
        self.insts.iter().filter_map(|inst| picked_table(inst, &changes)).collect()
    }

    /// Splits a kernel that has no loop. The first part runs at the start of each row, on just the inputs whose change is
    /// known. It gives the offset of each pick, and raises the faults that hold for the whole row. The second does the
    /// rest, with a further input in place of each pick. Both have the kernel's parameters.
    pub fn picking(&self, inputs: &[Change]) -> [Kernel; 2] {
        let changes = self.changes(inputs);
        let [mut finder, mut body] = [(); 2].map(|()| Builder::with_capacity(self.insts.len()));
        body.copy_outputs(self);
        for &ty in &self.params {
            finder.param(ty);
            body.param(ty);
        }
        let mut slots = Vec::new();
        for (&dtype, &change) in std::iter::zip(&self.inputs, inputs) {
            body.input(dtype);
            slots.push(if change == Change::Unknown { u32::MAX } else { finder.input(dtype) });
        }
        let [mut in_finder, mut in_body] = [(); 2].map(|()| vec![Value::default(); self.insts.len()]);
        for (value, inst) in self.values() {
            if changes[value.index()] != Change::Unknown {
                let op = match inst.op {
                    Op::Load(input) => Op::Load(slots[input as usize]),
                    Op::LoadIm(input) => Op::LoadIm(slots[input as usize]),
                    op => op,
                };
                in_finder[value.index()] = finder.copy(Inst { op, ..*inst }.map(|arg| in_finder[arg.index()]));
            }
            in_body[value.index()] = match (inst.op, inst.args[0]) {
                (Op::Gather { dtype, .. }, offset) if picked_table(inst, &changes).is_some() => {
                    finder.store(self[offset].ty.dtype(), &[in_finder[offset.index()]]);
                    body.load_new(dtype)[0]
                }
                (op, _) if op.raises() && changes[value.index()] == Change::Steady => continue,
                _ => body.copy(inst.map(|arg| in_body[arg.index()])),
            };
        }
        [finder.finish(), body.finish()]
    }

    /// How each value changes.
    fn changes(&self, inputs: &[Change]) -> Vec<Change> {
        use Change::*;
        let mut changes: Vec<Change> = Vec::with_capacity(self.insts.len());
        for inst in &self.insts {
            let of = |operand: usize| changes[inst.args[operand].index()];
            changes.push(match inst.op {
                Op::Load(input) | Op::LoadIm(input) => inputs[input as usize],
                op if op.is_pinned() && !op.raises() => Unknown,
                _ if (0..inst.operands().len()).all(|operand| of(operand) == Steady) => Steady,
                Op::Add | Op::Sub if (of(0), of(1)) == (Counting, Steady) => Counting,
                Op::Add if (of(0), of(1)) == (Steady, Counting) => Counting,
                _ => Unknown,
            });
        }
        changes
    }
}

/// The table that `inst` reads, if it is a pick.
fn picked_table(inst: &Inst, changes: &[Change]) -> Option<u32> {
    let Op::Gather { table, dtype, .. } = inst.op else { return None };
    (changes[inst.args[0].index()] == Change::Counting && !dtype.is_complex()).then_some(table)
}
