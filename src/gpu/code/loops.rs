//! Loops. A short counted one is unrolled, so that it tests its count and branches only now and then.

use std::ops::Range;

use pointfuse_dyn::ir::{Inst, Kernel, LoopExtent, Op, Ty, Value};

use super::translate::{Elements, Translator};
use super::writer::{Writer, int};
use super::{Statement, Term};

/// About how many instructions a persistent thread runs before it may be given another point. Fewer
/// would spend more on starting points; more would leave threads idle for longer.
const BURST: usize = 224;

/// A loop that goes on while `counter < bound` and `condition` holds, adding one to the counter each time.
#[derive(Clone, Copy)]
struct Counted {
    counter: Value,
    bound: Value,
    condition: Option<Value>,
}

impl Counted {
    /// The count of a loop, if it has one and steps past its end would be harmless and quick.
    fn of(kernel: &Kernel, frame: &LoopExtent) -> Option<Counted> {
        let insts = kernel.insts();
        let is_plain = insts[frame.header + 1..frame.updates.start].iter().all(|inst| match inst.op {
            Op::Loop | Op::Patch(..) => false,
            Op::State => inst.ty != Ty::Bool,
            _ => true,
        });
        let going = insts[frame.test].args[0];
        let tests = match kernel[going] {
            inst if inst.op == Op::And => [(inst.args[0], Some(inst.args[1])), (inst.args[1], Some(inst.args[0]))],
            _ => [(going, None); 2],
        };
        tests.into_iter().filter(|&(test, _)| is_plain && kernel[test].op == Op::Lt).find_map(|(test, condition)| {
            let [counter, bound, _] = kernel[test].args;
            let next = kernel[insts[frame.updates.clone()].iter().find(|update| update.args[0] == counter)?.args[1]];
            let adds_one = |a: usize, b: usize| next.args[a] == counter && kernel.constant(next.args[b]) == Some(1);
            let counts = next.op == Op::Add && next.ty.is_int() && (adds_one(0, 1) || adds_one(1, 0));
            (counts && bound.index() < frame.header).then_some(Counted { counter, bound, condition })
        })
    }
}

/// The steps of a loop that take about so many instructions: a power of two.
fn steps_in(frame: &LoopExtent, instructions: usize) -> u32 {
    1 << (instructions / (frame.updates.start - frame.states.end)).clamp(1, 32).ilog2()
}

impl Translator<'_> {
    /// Gives a loop's variables their first values.
    pub fn start(&mut self, w: &mut Writer, frame: &LoopExtent) {
        for at in frame.states.clone() {
            self.values[at] = w.copy(self.value(self.kernel.insts()[at].args[0], 0));
        }
    }

    /// Opens a loop that has been started, or writes all of it, and gives the next instruction to write.
    pub fn open(&mut self, w: &mut Writer, elements: &mut dyn Elements, frame: &LoopExtent) -> usize {
        w.push(Statement::Loop);
        w.stop_if_told((frame.end - frame.header).max(BURST / 2));
        // Neighbours often leave together and early, so unrolled runs are shorter than a persistent thread's.
        let steps = steps_in(frame, BURST / 2);
        let Some(counted) = Counted::of(self.kernel, frame).filter(|_| steps > 1) else { return frame.states.end };
        let going = w.var(Ty::Bool);
        self.unrolled(w, elements, frame, counted, steps, going);
        w.push(Statement::While(going));
        frame.end
    }

    /// Writes some steps of a loop that has been started, and sets `going` to whether there may be more.
    /// A stop leaves the caller's own loop.
    pub fn burst(&mut self, w: &mut Writer, elements: &mut dyn Elements, frame: &LoopExtent, going: Term) {
        w.stop_if_told((frame.end - frame.header).max(BURST));
        let steps = steps_in(frame, BURST);
        if let Some(counted) = Counted::of(self.kernel, frame).filter(|_| steps > 1) {
            return self.unrolled(w, elements, frame, counted, steps, going);
        }
        let taken = w.copy(int(0));
        w.repeat(|w| {
            self.step(w, elements, frame, going);
            w.update(taken, Op::Add, int(1));
            w.go_on_if(taken, Op::Below, int(steps));
        });
    }

    /// Writes one step inside a loop of the caller's. It sets `going` to the loop's condition, and leaves
    /// if that is false.
    fn step(&mut self, w: &mut Writer, elements: &mut dyn Elements, frame: &LoopExtent, going: Term) {
        self.write(w, elements, frame.states.end..frame.test);
        w.set(going, self.value(self.kernel.insts()[frame.test].args[0], 0));
        w.push(Statement::While(going));
        self.write(w, elements, frame.test + 1..frame.updates.start);
        self.advance(w, frame.updates.clone());
    }

    /// Writes `steps` steps without a branch if the count allows so many, and otherwise the rest of the loop.
    fn unrolled(
        &mut self,
        w: &mut Writer,
        elements: &mut dyn Elements,
        frame: &LoopExtent,
        count: Counted,
        steps: u32,
        going: Term,
    ) {
        let (counter, bound) = (self.value(count.counter, 0), self.value(count.bound, 0));
        let (within, left) = (w.op(Op::Lt, counter, bound), w.op(Op::Sub, bound, counter));
        let ample = w.op(Op::Below, Term::Const(counter.ty(), u64::from(steps) - 1), left);
        let has_room = w.op(Op::And, within, ample);
        w.when(has_room, |w| {
            self.straight(w, elements, frame, count, steps, going);
            w.push(Statement::Else);
            w.repeat(|w| self.step(w, elements, frame, going));
        });
    }

    /// A thread whose condition fails computes on regardless. Only the variables that are read after the
    /// loop need to freeze.
    fn straight(
        &mut self,
        w: &mut Writer,
        elements: &mut dyn Elements,
        frame: &LoopExtent,
        count: Counted,
        steps: u32,
        going: Term,
    ) {
        let insts = self.kernel.insts();
        let finals = insts[frame.finals.clone()].iter();
        let all = &insts[frame.updates.clone()];
        // A variable that starts as the counter does and has the same next value is the counter.
        let course = |next: &Inst| (self.kernel[next.args[0]].args[0], next.args[1]);
        let counting = all.iter().find(|next| next.args[0] == count.counter).map(course);
        let (twins, updates): (Vec<&Inst>, Vec<&Inst>) = all.iter().partition(|next| Some(course(next)) == counting);
        let twins: Vec<_> = twins.iter().map(|next| (next.args[0].index(), self.value(next.args[0], 0))).collect();
        let variables: Vec<Term> = updates.iter().map(|next| self.value(next.args[0], 0)).collect();
        let (counter, mut kept) = (self.value(count.counter, 0), variables.clone());
        let (mut alive, mut taken) = (w.truth(true), int(0));
        for step in 0..steps {
            let index = w.op(Op::Add, counter, Term::Const(counter.ty(), step.into()));
            twins.iter().for_each(|&(twin, _)| self.values[twin] = index);
            self.write(w, elements, frame.states.end..frame.test);
            if let Some(condition) = count.condition {
                alive = w.op(Op::And, alive, self.value(condition, 0));
            }
            self.write(w, elements, frame.test + 1..frame.updates.start);
            taken = w.compute(Op::Select, Ty::I32, &[alive, int(step + 1), taken]);
            let values: Vec<Term> = updates.iter().map(|next| self.value(next.args[1], 0)).collect();
            for ((next, value), kept) in updates.iter().zip(values).zip(&mut kept) {
                self.values[next.args[0].index()] = value;
                *kept = match finals.clone().any(|last| last.args[0] == next.args[0]) {
                    true => w.compute(Op::Select, value.ty(), &[alive, value, *kept]),
                    false => w.copy(value),
                };
            }
        }
        for ((next, variable), value) in updates.iter().zip(variables).zip(kept) {
            self.values[next.args[0].index()] = variable;
            w.set(variable, value);
        }
        let taken = if counter.ty().is_wide() { w.widen(taken) } else { taken };
        let reached = w.op(Op::Add, counter, taken);
        for (twin, variable) in twins {
            self.values[twin] = variable;
            w.set(variable, reached);
        }
        w.set(going, alive);
    }

    /// Assigns the variables of a loop all at once.
    pub fn advance(&mut self, w: &mut Writer, updates: Range<usize>) {
        let updates = &self.kernel.insts()[updates];
        let next: Vec<Term> = updates.iter().map(|update| w.copy(self.value(update.args[1], 0))).collect();
        for (update, value) in updates.iter().zip(next) {
            w.set(self.value(update.args[0], 0), value);
        }
    }
}
