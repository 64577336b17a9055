//! The schedules of a reduction. Each launch computes *parts* of each row: whole subtrees of the fixed tree of a
//! [`Reduction`]. The results of a row's parts go at even distances from its element of each output.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::Reduction;

use super::layout::{Batch, LEAF_LEVELS, Neighbours, OF_SCHEDULE, Word};
use super::operands::{Operands, Point};
use super::schedule::BatchElements;
use super::team::{self, Partial, Share, Team, assign, identity, root};
use super::translate::{self, Elements};
use super::writer::{Writer, int, long};
use super::{Id, Statement, Term, Terms};

/// The part that a thread works on.
struct Part {
    row: Term,
    /// Its number within the row.
    number: Term,
    /// Whether the launch has such a part.
    is_real: Term,
}

impl Part {
    /// Writes the result of each reduction.
    fn store(&self, w: &mut Writer, operands: &Operands, results: &[Partial]) {
        let [row_length, stride] = [Word::RowLength, Word::PartStride].map(|word| w.word(word, Ty::I32));
        let (point, place) =
            (operands.point_in_row(w, self.row, int(0), row_length), w.op(Op::Mul, self.number, stride));
        let place = w.widen(place);
        for (output, value) in results.iter().flatten().enumerate() {
            let offset = w.op(Op::Mul, place, long(operands.kernel.outputs()[output].size()));
            operands.store(w, output, &point, offset, std::slice::from_ref(value));
        }
    }
}

/// For each reduction, the root over each run of a batch. `held` has the element of each input that is loaded already.
fn fold_runs(
    w: &mut Writer,
    operands: &Operands,
    reductions: &[&'static Reduction],
    mut batch: BatchElements,
    held: &[Option<Terms>],
) -> Vec<Vec<Partial>> {
    let points = operands.layout.batch.points();
    let outputs = translate::outputs_of(w, operands.kernel, points, |w, input| match held.get(input) {
        Some(Some(element)) => vec![element.clone(); points],
        _ => batch.load(w, input),
    });
    let mut outputs = &outputs[..];
    let of_reduction = |reduction: &&Reduction| {
        let terms = outputs.split_off(..reduction.fields().len()).expect("the kernel has an output for each field");
        team::roots_of_runs(w, reduction, terms, batch.runs.iter().map(|run| run.is_real))
    };
    reductions.iter().map(of_reduction).collect()
}

/// Each [team](super::team) of so many threads folds a part, of which each member computes one batch. In each round,
/// their runs adjoin. Gives the bytes of local memory that it uses.
pub(super) fn in_teams(
    w: &mut Writer,
    operands: &Operands,
    reductions: &[&'static Reduction],
    size: u32,
    rows_first: bool,
) -> usize {
    let Batch { width, rounds } = operands.layout.batch;
    let [parts, row_length, skipped, leaves] =
        [Word::Count, Word::RowLength, Word::Skipped, Word::Leaves].map(|word| w.word(word, Ty::I32));
    let mut team = Team::new(w, operands.layout.group, size);
    let number = team.number_in_launch(w);
    let (quotient, remainder) = w.divide(number, OF_SCHEDULE);
    let (row, in_row) = if rows_first { (remainder, quotient) } else { (quotient, remainder) };
    let part = Part { row, number: in_row, is_real: w.op(Op::Below, number, parts) };

    let run = w.mul_add(part.number, int(size * rounds), team.member);
    let (first, end) = (w.mul_add(run, int(width), skipped), w.op(Op::Add, skipped, leaves));
    let is_in_row = w.op(Op::Below, first, end);
    let has_points = w.op(Op::And, part.is_real, is_in_row);
    let nothing = |&reduction| Share { reduction, rounds: (0..rounds).map(|_| identity(w, reduction)).collect() };
    let mut shares: Vec<Share> = reductions.iter().map(nothing).collect();
    w.when(has_points, |w| {
        let point = |w: &mut Writer, column| operands.point_in_row(w, row, column, row_length);
        let batch = BatchElements::found_by(w, operands, (first, int(size * width), Some(end)), &point);
        for (share, roots) in shares.iter().zip(fold_runs(w, operands, reductions, batch, &[])) {
            assign(w, &share.rounds.concat(), &roots.concat());
        }
    });

    // One member's fault spoils the results of all.
    shares.extend(w.is_faultless().map(Share::in_all));
    let leads = w.op(Op::Eq, team.member, int(0));
    let stores = w.op(Op::And, leads, part.is_real);
    let results = team.fold(w, shares, Some(stores));
    let (results, is_faultless) = results.split_at(reductions.len());
    w.when(stores, |w| w.when_some(is_faultless.first().map(|all| all[0][0]), |w| part.store(w, operands, results)));
    team.local_bytes
}

/// Each thread folds a part by itself, a batch at a time. It uses no local memory.
pub(super) fn alone(w: &mut Writer, operands: &Operands, reductions: &[&'static Reduction], neighbours: Neighbours) {
    let [count, row_length, skipped, leaves, leaf_levels] =
        [Word::Count, Word::RowLength, Word::Skipped, Word::Leaves, Word::LeafLevels].map(|word| w.word(word, Ty::I32));
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let number = w.mul_add(group, int(operands.layout.group), thread);
    let (in_row, row) = w.divide(number, OF_SCHEDULE);
    let mut part = Part { row, number: in_row, is_real: w.op(Op::Below, number, count) };
    if neighbours == Neighbours::Lines {
        part = part_in_line(w, operands, part);
    }
    let (first, most) = (w.op(Op::Shl, part.number, leaf_levels), w.op(Op::Shl, int(1), leaf_levels));
    let is_in_row = w.op(Op::Lt, first, leaves);
    let has_points = w.op(Op::And, part.is_real, is_in_row);
    w.when(has_points, |w| {
        let (column, left) = (w.op(Op::Add, skipped, first), w.op(Op::Sub, leaves, first));
        let point = |w: &mut Writer, column| operands.point_in_row(w, part.row, column, row_length);
        let own = point(w, column);
        let is_held = |input| neighbours == Neighbours::Pairs && operands.stays(input);
        let hold = |input| is_held(input).then(|| operands.load(w, input, &own, 1).remove(0));
        let held: Vec<_> = (0..operands.inputs.len()).map(hold).collect();
        let leaves = Leaves { first: column, count: w.op(Op::Min, left, most), point: &point, held: &held };
        let results = fold_leaves(w, operands, reductions, leaves);
        let is_faultless = w.is_faultless();
        w.when_some(is_faultless, |w| part.store(w, operands, &results));
    });
}

/// The part of the only row that a thread takes if its neighbours have [other lines](Neighbours::Lines). `place` has
/// its line where the row would be, and counts only the parts that start in that line.
fn part_in_line(w: &mut Writer, operands: &Operands, place: Part) -> Part {
    let [length, skipped, leaf_levels] =
        [Word::Extent(operands.layout.rank - 1), Word::Skipped, Word::LeafLevels].map(|word| w.word(word, Ty::I32));
    let before = w.op(Op::Mul, place.row, length);
    let start = w.op(Op::Sub, before, skipped);
    let (end, start) = (w.op(Op::Add, start, length), w.op(Op::Max, start, int(0)));
    let just_before = w.op(Op::Sub, start, int(1));
    let (part_before, later) = (w.op(Op::Sar, just_before, leaf_levels), w.op(Op::Add, place.number, int(1)));
    let number = w.op(Op::Add, part_before, later);
    let first = w.op(Op::Shl, number, leaf_levels);
    let starts_here = w.op(Op::Lt, first, end);
    Part { row: int(0), number, is_real: w.op(Op::And, place.is_real, starts_here) }
}

/// The points that one thread folds. There is at least one.
struct Leaves<'a> {
    /// The position of the first in its row.
    first: Term,
    count: Term,
    /// Finds the point at a position.
    point: &'a dyn Fn(&mut Writer, Term) -> Point,
    /// The element of each input that is the same for all of them, if it is loaded already.
    held: &'a [Option<Terms>],
}

/// Folds a batch at a time. Finished subtrees wait for their right siblings, one to a level, like the digits of a
/// binary counter. The last batch gathers all that still wait.
fn fold_leaves(w: &mut Writer, operands: &Operands, reductions: &[&'static Reduction], leaves: Leaves) -> Vec<Partial> {
    let variables = |w: &mut Writer| Vec::from_iter(reductions.iter().map(|reduction| identity(w, reduction)));
    let (results, waiting) = (variables(w), Vec::from_iter((0..LEAF_LEVELS).map(|_| variables(w))));
    let (batch, done, end) = (operands.layout.batch, w.copy(int(0)), w.op(Op::Add, leaves.first, leaves.count));
    let points = batch.points() as u32;
    w.repeat(|w| {
        w.go_on_if(done, Op::Lt, leaves.count);
        let first = w.op(Op::Add, leaves.first, done);
        let batch = BatchElements::found_by(w, operands, (first, int(batch.width), Some(end)), leaves.point);
        let runs = fold_runs(w, operands, reductions, batch, leaves.held);
        for ((reduction, result), runs) in reductions.iter().zip(&results).zip(runs) {
            let own = root(w, reduction, &runs);
            assign(w, result, &own);
        }
        let next = w.op(Op::Add, done, int(points));
        let is_last = w.op(Op::Le, leaves.count, next);
        for (level, siblings) in waiting.iter().enumerate() {
            let digit = w.op(Op::And, done, int(points << level));
            let is_right = w.op(Op::Ne, digit, int(0));
            w.when(is_right, |w| {
                for ((reduction, result), sibling) in reductions.iter().zip(&results).zip(siblings) {
                    let parent = root(w, reduction, &[sibling.clone(), result.clone()]);
                    assign(w, result, &parent);
                }
                w.push(Statement::Else);
                assign(w, &siblings.concat(), &results.concat());
            });
            let climbs = w.op(Op::Or, is_right, is_last);
            w.push(Statement::If(climbs));
        }
        waiting.iter().for_each(|_| w.push(Statement::EndIf));
        w.set(done, next);
    });
    results
}
