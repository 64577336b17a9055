//! The schedule of a scan: each thread takes one series, and keeps its states in registers.

use pointfuse_dyn::ir::{Op, Ty};

use super::layout::{Batch, Word};
use super::operands::{Operands, Point};
use super::writer::{Writer, int, long};
use super::{Id, Statement, Term, Terms, translate};

/// One thread's series.
struct Series<'a> {
    operands: &'a Operands<'a>,
    /// Its number, its length, and how many of its steps have been taken.
    number: Term,
    length: Term,
    taken: Term,
    /// The variables that hold each state.
    states: Vec<Terms>,
}

/// The kernel's first `states` inputs are read before the first step, and as many outputs written after the last.
/// It uses no local memory.
pub(super) fn walk(w: &mut Writer, operands: &Operands, states: usize) -> usize {
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let number = w.mul_add(group, int(operands.layout.group), thread);
    let [count, length] = [Word::Count, Word::RowLength].map(|word| w.word(word, Ty::I32));
    let is_real = w.op(Op::Below, number, count);
    w.when(is_real, |w| {
        let (start, taken) = (operands.point_in_row(w, number, int(0), length), w.copy(int(0)));
        let state = |state| operands.load(w, state, &start, 1)[0].iter().map(|&part| w.copy(part)).collect();
        let series = Series { operands, number, length, taken, states: (0..states).map(state).collect() };
        let batch = operands.layout.batch;
        series.take_batches(w, batch);
        if batch.rounds > 1 {
            series.take_batches(w, Batch { rounds: 1, ..batch });
        }
        let is_faultless = w.is_faultless();
        w.when_some(is_faultless, |w| {
            for (state, value) in series.states.iter().enumerate() {
                operands.store(w, state, &start, long(0), std::slice::from_ref(value));
            }
        });
    });
    0
}

impl Series<'_> {
    /// Takes a batch of steps at a time, for as long as a whole one is left. All its loads come first, so that their
    /// latencies overlap.
    fn take_batches(&self, w: &mut Writer, batch: Batch) {
        let (kernel, states, width) = (self.operands.kernel, self.states.len(), batch.width as usize);
        w.repeat(|w| {
            let end = w.op(Op::Add, self.taken, int(batch.points() as u32));
            w.go_on_if(end, Op::Le, self.length);
            w.is_faultless().inspect(|&is_faultless| w.push(Statement::While(is_faultless)));
            let start_of_run = |round: u32| {
                let step = w.op(Op::Add, self.taken, int(round * batch.width));
                self.operands.point_in_row(w, self.number, step, self.length)
            };
            let runs: Vec<Point> = (0..batch.rounds).map(start_of_run).collect();
            let load = |input| runs.iter().flat_map(|run| self.operands.load(w, input, run, width)).collect();
            let inputs: Vec<Vec<Terms>> = (states..kernel.inputs().len()).map(load).collect();

            let mut current = self.states.clone();
            for (round, run) in runs.iter().enumerate() {
                let mut outputs = vec![Vec::new(); kernel.outputs().len() - states];
                for step in round * width..(round + 1) * width {
                    current.extend(inputs.iter().map(|input| input[step].clone()));
                    current = translate::inline(w, kernel, &current);
                    outputs.iter_mut().zip(current.drain(states..)).for_each(|(output, element)| output.push(element));
                }
                let is_faultless = w.is_faultless();
                w.when_some(is_faultless, |w| {
                    for (output, elements) in (states..).zip(&outputs) {
                        self.operands.store(w, output, run, long(0), elements);
                    }
                });
            }
            // One state's new value may be another's old one.
            let new: Vec<Term> = current.iter().flatten().map(|&part| w.copy(part)).collect();
            self.states.iter().flatten().zip(new).for_each(|(&variable, value)| w.set(variable, value));
            w.set(self.taken, end);
        });
    }
}
