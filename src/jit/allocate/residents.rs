//! Keeps constants and parameters in registers from one step to the next, where instructions cannot read memory.
//!
//! Such a *resident* takes a register that the other values can spare, and the rest of allocation never sees that.

use std::cmp::Reverse;

use super::Allocator;
use super::liveness::{Liveness, NEVER};
use crate::jit::inst::{Action, Inst, Memory, NONE, Register, TIED, Virtual};

/// The registers that are left for loading the constants that are not resident.
const TRANSIENT: usize = 2;
/// One instruction may need nearly so many.
const LEAST_REGISTERS: usize = 6;

impl Allocator {
    /// Gives the highest registers to the most used of them.
    pub fn settle_residents(&mut self, insts: &[Inst], liveness: &mut Liveness) {
        let (most_live, mut candidates) = self.census(insts, liveness);
        let needed = (most_live + TRANSIENT).max(LEAST_REGISTERS);
        candidates.sort_by_key(|&(_, worth)| Reverse(worth));
        candidates.truncate(self.unit.vector_registers.saturating_sub(needed));
        for &(value, _) in &candidates {
            self.unit.vector_registers -= 1;
            let register = self.unit.vector_registers as Register;
            self.copy(register, value);
            self.out.insts.last_mut().expect("it was in memory").action = Action::Resident;
            let status = &mut self.status[value as usize];
            (status.memory, status.register) = (None, Some(register));
        }
        // A resident is never done with, so nothing overwrites it.
        for (inst, uses) in insts.iter().zip(&mut liveness.uses).filter(|_| !candidates.is_empty()) {
            for (&source, next_use) in inst.sources.iter().zip(uses.iter_mut().flat_map(|uses| &mut uses.sources)) {
                if *next_use == NEVER && self.register(source).is_some() {
                    *next_use = insts.len() as u32;
                }
            }
        }
    }

    /// The most other values that are live at once, and each constant or parameter with what a register is worth to it.
    fn census(&self, insts: &[Inst], liveness: &Liveness) -> (usize, Vec<(Virtual, u32)>) {
        let (mut is_live, mut worth) = (vec![false; self.status.len()], vec![0_u32; self.status.len()]);
        let (mut live, mut most_live, mut depth) = (0, 0, 0);
        for (inst, _) in insts.iter().zip(&liveness.uses).rev().filter(|(_, uses)| uses.is_some()) {
            match inst.action {
                Action::End { .. } => depth += 1,
                Action::Begin => depth -= 1,
                _ => {}
            }
            live -= usize::from(is_live[inst.result as usize]);
            for (position, &source) in inst.sources.iter().enumerate().filter(|&(_, &source)| source != NONE) {
                match self.status[source as usize].memory {
                    None => live += usize::from(!std::mem::replace(&mut is_live[source as usize], true)),
                    // What is overwritten must be copied anyway, and one load does that without a vector pipe.
                    Some(Memory::Pool(_)) if position == TIED => {}
                    Some(_) => worth[source as usize] += 1 << (3 * depth.min(2)),
                }
            }
            most_live = most_live.max(live);
        }
        (most_live, (0..).zip(worth).filter(|&(_, worth)| worth > 0).collect())
    }
}
