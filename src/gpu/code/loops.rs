//! Loops. A short counted one is unrolled, so that it tests its count and branches only now and then.

use std::ops::Range;

use pointfuse_dyn::ir::{Inst, Kernel, LoopExtent, Op, Ty, Value};

use super::layout::{TOO_LONG, Word};
use super::translate::{Elements, Translator};
use super::writer::{Writer, int};
use super::{Statement, Term};

/// About how many instructions a persistent thread runs before it may be given another point. Fewer
/// would spend more on starting points; more would leave threads idle for longer.
const BURST: usize = 224;
/// The same for an unrolled run of any other thread. It is shorter, since neighbours often leave together and early.
const UNROLLED: usize = BURST / 2;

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
        tests.into_iter().filter(|_| is_plain).find_map(|(test, condition)| {
            counter_and_bound(kernel, frame, test).map(|(counter, bound)| Counted { counter, bound, condition })
        })
    }
}

/// The operands of `test`, if it is `counter < bound` for a counter that goes up by one and a bound that stays.
fn counter_and_bound(kernel: &Kernel, frame: &LoopExtent, test: Value) -> Option<(Value, Value)> {
    let Inst { op: Op::Lt, args: [counter, bound, _], .. } = kernel[test] else { return None };
    let next = kernel[kernel.insts()[frame.updates.clone()].iter().find(|update| update.args[0] == counter)?.args[1]];
    let adds_one = |a: usize, b: usize| next.args[a] == counter && kernel.constant(next.args[b]) == Some(1);
    let counts = next.op == Op::Add && next.ty.is_int() && (adds_one(0, 1) || adds_one(1, 0));
    (counts && bound.index() < frame.header).then_some((counter, bound))
}

/// The first value of a loop's counter, and the bound that it stays below.
pub(crate) fn count_of(kernel: &Kernel, frame: &LoopExtent) -> Option<[Value; 2]> {
    // The test of the count is the condition or a part of it, or a part of that if there is a cap on steps.
    let parts =
        |test: Value| if kernel[test].op == Op::And { [kernel[test].args[0], kernel[test].args[1]] } else { [test; 2] };
    let mut tests = parts(kernel.insts()[frame.test].args[0]).into_iter().flat_map(parts);
    tests
        .find_map(|test| counter_and_bound(kernel, frame, test))
        .map(|(counter, bound)| [kernel[counter].args[0], bound])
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
        if let Some(suspension) = self.suspension {
            suspension.enter(w, frame, &mut self.values[frame.states.clone()]);
        }
        if let Some(left) = w.steps_left {
            self.guard(w, frame, left);
        }
    }

    /// Takes all the steps of a loop from those that are `left`, and gives up if they are too few.
    fn guard(&self, w: &mut Writer, frame: &LoopExtent, left: Term) {
        if frame.depth == 0 {
            let allowed = w.word(Word::Fuel, Ty::I64);
            w.set(left, allowed);
        }
        let [first, bound] =
            count_of(self.kernel, frame).expect("a guarded loop has a count").map(|value| self.value(value, 0));
        let last = w.op(Op::Max, first, bound);
        let steps = w.op(Op::Sub, last, first);
        let steps = if steps.ty().is_wide() { steps } else { w.widen(steps) };
        let are_too_many = w.op(Op::Below, left, steps);
        w.raise(are_too_many, int(TOO_LONG), None);
        w.update(left, Op::Sub, steps);
    }

    /// Whether a loop that has been started is to run, unless it always is. It is not if it ended in an earlier launch,
    /// or if the point has given up.
    pub fn is_to_run(&self, w: &mut Writer, frame: &LoopExtent) -> Option<Term> {
        match self.suspension {
            Some(suspension) => Some(suspension.is_unfinished(w, frame)),
            None => w.steps_left.and_then(|_| w.is_faultless()),
        }
    }

    /// Opens a loop that has been started, or writes all of it, and gives the next instruction to write.
    pub fn open(&mut self, w: &mut Writer, elements: &mut dyn Elements, frame: &LoopExtent) -> usize {
        w.push(Statement::Loop);
        let steps = steps_in(frame, UNROLLED);
        self.is_to_run(w, frame).inspect(|&is_to_run| w.push(Statement::While(is_to_run)));
        self.suspension.inspect(|suspension| suspension.pay(w, frame, (frame.end - frame.header).max(UNROLLED)));
        let Some(counted) = Counted::of(self.kernel, frame).filter(|_| steps > 1) else { return frame.states.end };
        let going = w.var(Ty::Bool);
        self.unrolled(w, elements, frame, counted, steps, going);
        w.push(Statement::While(going));
        frame.end
    }

    /// Closes the innermost loop. A thread that was suspended in it leaves the one around it too.
    pub fn close(&self, w: &mut Writer) {
        w.push(Statement::EndLoop);
        self.suspension.inspect(|suspension| suspension.leave_if_stopped(w));
    }

    /// Writes some steps of a loop that has been started, and sets `going` to whether there may be more.
    /// A thread that is suspended leaves the caller's own loop.
    pub fn burst(&mut self, w: &mut Writer, elements: &mut dyn Elements, frame: &LoopExtent, going: Term) {
        self.suspension.inspect(|suspension| suspension.pay(w, frame, (frame.end - frame.header).max(BURST)));
        let steps = steps_in(frame, BURST);
        if let Some(counted) = Counted::of(self.kernel, frame).filter(|_| steps > 1) {
            return self.unrolled(w, elements, frame, counted, steps, going);
        }
        let taken = w.copy(int(0));
        w.push(Statement::Loop);
        self.step(w, elements, frame, going);
        w.update(taken, Op::Add, int(1));
        w.go_on_if(taken, Op::Below, int(steps));
        self.close(w);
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
            taken = w.select(alive, int(step + 1), taken);
            let values: Vec<Term> = updates.iter().map(|next| self.value(next.args[1], 0)).collect();
            for ((next, value), kept) in updates.iter().zip(values).zip(&mut kept) {
                self.values[next.args[0].index()] = value;
                *kept = match finals.clone().any(|last| last.args[0] == next.args[0]) {
                    true => w.select(alive, value, *kept),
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
