//! The schedule of a kernel that reads the results of its own reductions along a row, as softmax does.
//!
//! A [team](super::team) holds a whole row in its registers. In each round, its members take neighbouring runs of points.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::Reduction;

use super::layout::{Batch, Word};
use super::operands::{Operands, Point};
use super::schedule::Run;
use super::team::{Share, Team, roots_of_runs};
use super::translate::{Elements, Translator};
use super::writer::{Writer, int, long};
use super::{Term, Terms};

/// One thread's part in a row.
struct Member<'a> {
    operands: &'a Operands<'a>,
    team: Team,
    /// Whether it has any points. If not, it computes stand-ins, since it must come to every barrier.
    has_points: Term,
    /// Its points in each round.
    runs: Vec<Run>,
    /// The element of each of the operands that are inputs, at each of its points.
    inputs: Vec<Vec<Terms>>,
    /// The reductions whose terms are still to come, and the fields that the kernel has given of the next one's.
    reductions: &'a [&'static Reduction],
    terms: Vec<Vec<Terms>>,
    /// The reductions that have their terms. They are folded together once the kernel reads a result.
    unfolded: Vec<Share>,
    /// The fields of the results so far.
    results: Vec<Terms>,
    /// How many of the kernel's inputs are results, and how many of its outputs are terms.
    fields: usize,
}

/// Each team of so many threads computes a row. Gives the bytes of local memory that it uses.
pub(super) fn whole(w: &mut Writer, operands: &Operands, reductions: &[&'static Reduction], size: u32) -> usize {
    let (kernel, batch @ Batch { width, rounds }) = (operands.kernel, operands.layout.batch);
    let team = Team::new(w, operands.layout.group, size);
    let (row, first) = (team.number_in_launch(w), w.op(Op::Mul, team.member, int(width)));
    let [rows, length] = [Word::Count, Word::RowLength].map(|word| w.word(word, Ty::I32));
    let (has_row, has_column) = (w.op(Op::Below, row, rows), w.op(Op::Below, first, length));
    let has_points = w.op(Op::And, has_row, has_column);
    w.silence_unless(has_points);
    let [row, first] = [row, first].map(|index| w.select(has_points, index, int(0)));
    let [row, first, length] = [row, first, length].map(|index| w.widen(index));

    let mut runs = Vec::new();
    for round in 0..rounds {
        let column = w.op(Op::Add, first, long((round * size * width) as usize));
        // There are as few rounds as cover the row, so only the last can pass its end.
        let is_real =
            (round + 1 == rounds).then(|| if round == 0 { has_points } else { w.op(Op::Below, column, length) });
        let column = is_real.map_or(column, |is_real| w.select(is_real, column, first));
        runs.push(Run { point: Point::in_row(w, row, column, length), is_real });
    }
    // All the loads come first, so that they overlap, and so that an output may overwrite an input.
    let load = |input: usize| match operands.stays(input) {
        true => vec![operands.load(w, input, &runs[0].point, 1).remove(0); batch.points()],
        false => runs.iter().flat_map(|run| operands.load(w, input, &run.point, width as usize)).collect(),
    };
    let mut member = Member {
        inputs: (0..operands.inputs.len()).map(load).collect(),
        fields: kernel.inputs().len() - operands.inputs.len(),
        operands,
        team,
        has_points,
        runs,
        reductions,
        terms: Vec::new(),
        unfolded: Vec::new(),
        results: Vec::new(),
    };
    Translator::new(kernel, batch.points()).write(w, &mut member, 0..kernel.insts().len());
    member.team.local_bytes
}

impl Elements for Member<'_> {
    fn load(&mut self, w: &mut Writer, input: usize) -> Vec<Terms> {
        if let Some(operand) = input.checked_sub(self.fields) {
            return self.inputs[operand].clone();
        }
        if input >= self.results.len() {
            self.fold(w);
        }
        vec![self.results[input].clone(); self.operands.layout.batch.points()]
    }

    fn store(&mut self, w: &mut Writer, output: usize, elements: Vec<Terms>) {
        if let Some(output) = output.checked_sub(self.fields) {
            return self.write_output(w, output, &elements);
        }
        self.terms.push(elements);
        if self.terms.len() == self.reductions[0].fields().len() {
            let &reduction = self.reductions.split_off_first().expect("it has just been looked at");
            let are_real = self.runs.iter().map(|run| run.is_real);
            let rounds = roots_of_runs(w, reduction, &std::mem::take(&mut self.terms), are_real);
            self.unfolded.push(Share { reduction, rounds });
        }
    }
}

impl Member<'_> {
    fn write_output(&self, w: &mut Writer, output: usize, elements: &[Terms]) {
        let (operands, is_faultless) = (self.operands, w.is_faultless());
        let stores = w.both(Some(self.has_points), is_faultless);
        w.when_some(stores, |w| {
            if operands.stays(operands.inputs.len() + output) {
                let leads = w.op(Op::Eq, self.team.member, int(0));
                return w.when(leads, |w| operands.store(w, output, &self.runs[0].point, long(0), &elements[..1]));
            }
            for (run, elements) in self.runs.iter().zip(elements.chunks(operands.layout.batch.width as usize)) {
                w.when_some(run.is_real, |w| operands.store(w, output, &run.point, long(0), elements));
            }
        });
    }

    /// Combines the terms that the kernel has given with those of the other members.
    fn fold(&mut self, w: &mut Writer) {
        let mut shares = std::mem::take(&mut self.unfolded);
        let reductions = shares.len();
        // One member's fault spoils the results of all.
        shares.extend(w.has_nothing_to_tell().map(Share::in_all));
        let results = self.team.fold(w, shares, None);
        let (results, are_sound) = results.split_at(reductions);
        self.results.extend(results.concat());
        are_sound.iter().for_each(|all| w.silence_unless(all[0][0]));
    }
}
