//! Lets a persistent thread stop in the middle of any loop and go on in the next launch, so that no launch is long.
//!
//! Each launch gives a thread some *fuel*, which is a count of instructions. When that runs out, the thread leaves
//! all its loops and saves its point, the loop that it was in, and the variables of every loop. In the next launch it
//! *replays* that point: it computes everything outside loops again, skips the loops that had ended, and enters the
//! others with their saved variables. A loop is known by the position of its header.

use pointfuse_dyn::ir::{Kernel, LoopExtent, Op, Ty};

use super::layout::{OwnBuffer, UNFINISHED, Word};
use super::writer::{Writer, int, long};
use super::{Id, Location, Statement, Term};
use crate::DType;

/// A thread saves each number in a slot of this many bytes. One slot of all the threads lies side by side.
const SLOT_BYTES: usize = 8;
/// The slots, of which only a group's first thread uses the one for the group's queue.
const POINT: usize = 0;
const LOOP: usize = 1;
const QUEUE: usize = 2;
const FIRST_VARIABLE: usize = 3;
/// Stands for no loop, and is less than any.
const NO_LOOP: Term = int(u32::MAX);

/// The bytes that each thread of `kernel` saves.
#[cfg(feature = "gpu")]
pub(crate) fn saved_bytes(kernel: &Kernel) -> usize {
    SLOT_BYTES * (FIRST_VARIABLE + kernel.loops().iter().map(|frame| frame.states.len()).sum::<usize>())
}

pub(super) struct Suspension {
    /// Whether this launch goes on from an earlier one.
    pub resumes: Term,
    fuel: Term,
    /// The loop that the replay has yet to reach, and the one in which the fuel ran out.
    replaying_to: Term,
    stopped_in: Term,
    /// The variable of each `State` instruction, with that instruction's position, in order.
    variables: Vec<(usize, Term)>,
}

impl Suspension {
    /// Starts the thread. If it resumes, `point` and the group's `queue` get what they held before.
    pub fn new(w: &mut Writer, kernel: &Kernel, point: Term, queue: Location) -> Suspension {
        let states = kernel.loops().iter().flat_map(|frame| frame.states.clone());
        let variables = states.map(|at| (at, w.zero(kernel.insts()[at].ty))).collect();
        let (resumes, fuel) = (w.word(Word::Resumes, Ty::Bool), w.word(Word::Fuel, Ty::I32));
        let [fuel, replaying_to, stopped_in] = [fuel, NO_LOOP, NO_LOOP].map(|first| w.copy(first));
        w.when(resumes, |w| {
            restore(w, POINT, point);
            restore(w, LOOP, replaying_to);
            w.in_first_thread(|w| {
                let drawn = w.var(Ty::I32);
                restore(w, QUEUE, drawn);
                w.store(queue, DType::U32, [drawn]);
            });
        });
        Suspension { resumes, fuel, replaying_to, stopped_in, variables }
    }

    /// Pays for a point's instructions outside loops. Forgetting the last point's variables frees their registers.
    pub fn begin_point(&self, w: &mut Writer, instructions: usize) {
        w.update(self.fuel, Op::Sub, int(instructions as u32));
        for &(_, variable) in &self.variables {
            let zero = w.zero(variable.ty());
            w.set(variable, zero);
        }
    }

    /// Moves the `first` values of a loop's variables to where they can be saved. A replay gets the saved ones
    /// instead, and a full tank, so that it always gets further than the launch before.
    pub fn enter(&self, w: &mut Writer, frame: &LoopExtent, first: &mut [Term]) {
        let earlier = self.variables.partition_point(|&(at, _)| at < frame.header);
        for (value, &(_, variable)) in first.iter_mut().zip(&self.variables[earlier..]) {
            w.set(variable, std::mem::replace(value, variable));
        }
        let was_begun = w.op(Op::Le, int(frame.header as u32), self.replaying_to);
        w.when(was_begun, |w| {
            (FIRST_VARIABLE + earlier..).zip(&*first).for_each(|(slot, &variable)| restore(w, slot, variable));
            let full = w.word(Word::Fuel, Ty::I32);
            w.set(self.fuel, full);
            let has_arrived = w.op(Op::Eq, int(frame.header as u32), self.replaying_to);
            w.when(has_arrived, |w| w.set(self.replaying_to, NO_LOOP));
        });
    }

    /// Whether a loop is to run, rather than having ended in an earlier launch.
    pub fn is_unfinished(&self, w: &mut Writer, frame: &LoopExtent) -> Term {
        w.op(Op::Lt, self.replaying_to, int(frame.end as u32))
    }

    /// Pays for some steps of a loop. Without fuel, it leaves the innermost loop instead.
    pub fn pay(&self, w: &mut Writer, frame: &LoopExtent, instructions: usize) {
        let is_empty = w.op(Op::Le, self.fuel, int(0));
        w.when(is_empty, |w| w.set(self.stopped_in, int(frame.header as u32)));
        self.leave_if_stopped(w);
        w.update(self.fuel, Op::Sub, int(instructions as u32));
    }

    /// Leaves the innermost loop if the thread has run out of fuel.
    pub fn leave_if_stopped(&self, w: &mut Writer) {
        w.go_on_if(self.stopped_in, Op::Eq, NO_LOOP);
    }

    /// Saves what the next launch needs, and tells the host if there must be one. Every thread comes here.
    pub fn finish(&self, w: &mut Writer, point: Term, queue: Location) {
        save(w, POINT, point);
        save(w, LOOP, self.stopped_in);
        let has_stopped = w.op(Op::Ne, self.stopped_in, NO_LOOP);
        w.when(has_stopped, |w| {
            (FIRST_VARIABLE..).zip(&self.variables).for_each(|(slot, &(_, variable))| save(w, slot, variable));
            let flag = w.locate(OwnBuffer::Status, long(UNFINISHED));
            w.store(flag, DType::U32, [int(1)]);
        });
        w.push(Statement::Barrier);
        w.in_first_thread(|w| {
            let drawn = w.load(queue, DType::U32, 1)[0];
            save(w, QUEUE, drawn);
        });
    }
}

fn locate(w: &mut Writer, slot: usize) -> Location {
    let [thread, group, groups, size] = [Id::Thread, Id::Group, Id::Groups, Id::Threads].map(|id| w.id(id));
    let row = w.mul_add(groups, int(slot as u32), group);
    let index = w.mul_add(row, size, thread);
    let index = w.widen(index);
    let offset = w.op(Op::Mul, index, long(SLOT_BYTES));
    w.locate(OwnBuffer::Saved, offset)
}

fn save(w: &mut Writer, slot: usize, variable: Term) {
    let location = locate(w, slot);
    w.store(location, variable.ty().dtype(), [variable]);
}

fn restore(w: &mut Writer, slot: usize, variable: Term) {
    let location = locate(w, slot);
    let saved = w.load(location, variable.ty().dtype(), 1)[0];
    w.set(variable, saved);
}
