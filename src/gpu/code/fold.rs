//! The schedule of a reduction: each launch computes whole subtrees of the fixed tree of a [`Reduction`].

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::Reduction;

use super::layout::{LEAF_LEVELS, Neighbours, Word};
use super::operands::{Operands, Point};
use super::schedule::BatchElements;
use super::translate::Elements;
use super::writer::{Writer, int, long};
use super::{Id, Location, Statement, Term, Terms, translate};
use crate::DType;

/// How many fields a team folds at a time. Four need 16 KiB of local memory, and every device has 32.
const SHARED_FIELDS: usize = 4;
/// The bytes of the widest field.
const FIELD_BYTES: u32 = 16;

/// The fields of a partial result.
type Partial = Vec<Terms>;

/// The variables in which a thread keeps the partial result of one reduction.
struct Accumulator {
    reduction: &'static Reduction,
    value: Partial,
}

impl Accumulator {
    fn new(w: &mut Writer, reduction: &'static Reduction) -> Accumulator {
        let zeros = |&dtype: &DType| (0..dtype.parts()).map(|_| w.zero(Ty::of(dtype))).collect();
        Accumulator { reduction, value: reduction.fields().iter().map(zeros).collect() }
    }

    /// The type and the variables of each field.
    fn fields(&self) -> impl Iterator<Item = (DType, &Terms)> {
        self.reduction.fields().iter().copied().zip(&self.value)
    }

    fn parent(&self, w: &mut Writer, left: &[Terms], right: &[Terms]) -> Partial {
        translate::inline(w, self.reduction.combine(), &[left, right].concat())
    }

    /// Makes it hold the parent of these two.
    fn combine(&self, w: &mut Writer, left: &[Terms], right: &[Terms]) {
        let parent = self.parent(w, left, right);
        assign(w, &self.value, &parent);
    }

    /// The root over a power of two of leaves. Each comes with whether it is real, unless it is as real as the one before.
    fn root(&self, w: &mut Writer, leaves: &[(Partial, Option<Term>)]) -> Partial {
        let (left, right) = leaves.split_at(leaves.len() / 2);
        let real = right[0].1;
        if left.is_empty() {
            return right[0].0.clone();
        }
        let (left, right) = (self.root(w, left), self.root(w, right));
        let root: Partial = left.iter().map(|field| field.iter().map(|&part| w.copy(part)).collect()).collect();
        let parent = self.parent(w, &left, &right);
        w.when_some(real, |w| assign(w, &root, &parent));
        root
    }
}

fn assign(w: &mut Writer, variables: &[Terms], values: &[Terms]) {
    variables.iter().flatten().zip(values.iter().flatten()).for_each(|(&variable, &value)| w.set(variable, value));
}

/// Each team, or each thread if there are none, folds an aligned run of one row. The results of a row
/// go at even distances from its element of each output. Gives the bytes of local memory that it uses.
pub(super) fn reduce(
    w: &mut Writer,
    operands: &Operands,
    reductions: &[&'static Reduction],
    neighbours: Neighbours,
) -> usize {
    let accumulators: Vec<_> = reductions.iter().map(|reduction| Accumulator::new(w, reduction)).collect();
    let [count, row_length, skipped, leaves, leaf_levels, team_levels] =
        [Word::Count, Word::RowLength, Word::Skipped, Word::Leaves, Word::LeafLevels, Word::TeamLevels]
            .map(|word| w.word(word, Ty::I32));
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let number = w.mul_add(group, int(operands.layout.group), thread);
    let (quotient, remainder) = w.divide(number, 0);
    let (mut real, full) = (w.op(Op::Below, number, count), w.op(Op::Shl, int(1), leaf_levels));
    let (row, run) = match neighbours {
        Neighbours::Team => (quotient, remainder),
        Neighbours::Rows | Neighbours::Pairs => (remainder, quotient),
        Neighbours::Lines => {
            let length = w.word(Word::Extent(operands.layout.rank - 1), Ty::I32);
            let before = w.op(Op::Mul, remainder, length);
            let start = w.op(Op::Sub, before, skipped);
            let (end, start) = (w.op(Op::Add, start, length), w.op(Op::Max, start, int(0)));
            let past = w.op(Op::Add, start, full);
            let past = w.op(Op::Sub, past, int(1));
            let earliest = w.op(Op::Shr, past, leaf_levels);
            let run = w.op(Op::Add, earliest, quotient);
            let first = w.op(Op::Shl, run, leaf_levels);
            let starts_here = w.op(Op::Lt, first, end);
            real = w.op(Op::And, real, starts_here);
            (w.copy(int(0)), run)
        }
    };
    let first = w.op(Op::Shl, run, leaf_levels);
    // The leaves from this thread's first to the end of the row: none, or fewer, if it has no work.
    let left = w.op(Op::Sub, leaves, first);
    let left = w.compute(Op::Select, Ty::I32, &[real, left, int(0)]);

    let row_start = w.op(Op::Mul, row, row_length);
    let (column, own) = (w.op(Op::Add, skipped, first), w.op(Op::Min, left, full));
    if neighbours == Neighbours::Pairs {
        let point = |w: &mut Writer, column| operands.point_in_row(w, row, column, row_length);
        // Even a thread that has no work has a real row.
        let first = point(w, int(0));
        let hold = |input| operands.stays(input).then(|| operands.load(w, input, &first, 1).remove(0));
        let held: Vec<_> = (0..operands.inputs.len()).map(hold).collect();
        fold_run(w, operands, &accumulators, Run { start: column, count: own, point: &point, held: &held });
    } else {
        let (start, point) = (w.op(Op::Add, row_start, column), |w: &mut Writer, index| operands.point(w, index));
        fold_run(w, operands, &accumulators, Run { start, count: own, point: &point, held: &[] });
    }

    let team = w.op(Op::Shl, int(1), team_levels);
    let (mut is_faultless, mut local_bytes) = (w.is_faultless(), 0);
    if neighbours == Neighbours::Team {
        is_faultless = is_faultless.map(|own| in_whole_group(w, own));
        let most_fields = reductions.iter().map(|reduction| reduction.fields().len()).max().unwrap_or(1);
        for some in accumulators.chunks((SHARED_FIELDS / most_fields).max(1)) {
            local_bytes =
                local_bytes.max(fold_teams(w, some, operands.layout.group, [thread, team, left, leaf_levels]));
        }
    }
    let mask = w.op(Op::Sub, team, int(1));
    let member = w.op(Op::And, thread, mask);
    let (leads, works) = (w.op(Op::Eq, member, int(0)), w.op(Op::Lt, int(0), left));
    let stores = w.op(Op::And, leads, works);
    let stores = w.both(Some(stores), is_faultless);
    w.when_some(stores, |w| {
        let (point, part) = (operands.point(w, row_start), w.op(Op::Shr, run, team_levels));
        let stride = w.word(Word::PartStride, Ty::I32);
        let part = w.op(Op::Mul, part, stride);
        let part = w.widen(part);
        for (output, (dtype, value)) in accumulators.iter().flat_map(Accumulator::fields).enumerate() {
            let offset = w.op(Op::Mul, part, long(dtype.size()));
            operands.store(w, output, &point, offset, std::slice::from_ref(value));
        }
    });
    local_bytes
}

/// Whether `condition` holds in every thread of the group. It uses the start of local memory for a moment.
fn in_whole_group(w: &mut Writer, condition: Term) -> Term {
    let (flag, fails) = (Location::Local(int(0)), w.compute(Op::Not, Ty::Bool, &[condition]));
    w.in_first_thread(|w| w.store(flag, DType::U32, [int(1)]));
    w.push(Statement::Barrier);
    w.when(fails, |w| w.store(flag, DType::U32, [int(0)]));
    w.push(Statement::Barrier);
    let held = w.load(flag, DType::U32, 1)[0];
    w.push(Statement::Barrier);
    w.op(Op::Ne, held, int(0))
}

/// The points that one thread folds.
struct Run<'a> {
    start: Term,
    count: Term,
    /// Finds the point at a position.
    point: &'a dyn Fn(&mut Writer, Term) -> Point,
    /// The element of each input that is the same for all of them, if it is loaded already.
    held: &'a [Option<Terms>],
}

/// Folds a run, a batch at a time. Finished subtrees wait for their right siblings,
/// one to a level, like the digits of a binary counter; the last batch gathers all that still wait.
fn fold_run(w: &mut Writer, operands: &Operands, accumulators: &[Accumulator], Run { start, count, point, held }: Run) {
    let level = |_| accumulators.iter().map(|own| Accumulator::new(w, own.reduction).value).collect();
    let waiting: Vec<Vec<Partial>> = (0..LEAF_LEVELS).map(level).collect();
    let (batch, leaf, end) = (operands.layout.batch, w.copy(int(0)), w.op(Op::Add, start, count));
    let points = batch.points() as u32;
    w.repeat(|w| {
        w.go_on_if(leaf, Op::Lt, count);
        let first = w.op(Op::Add, start, leaf);
        let mut runs = BatchElements::found_by(w, operands, (first, int(batch.width), Some(end)), point);
        let outputs = translate::outputs_of(w, operands.kernel, batch.points(), |w, input| match held.get(input) {
            Some(Some(element)) => vec![element.clone(); batch.points()],
            _ => runs.load(w, input),
        });
        let real =
            |point: u32| runs.runs[(point / batch.width) as usize].1.filter(|_| point.is_multiple_of(batch.width));
        let mut outputs = &outputs[..];
        for own in accumulators {
            let fields = outputs.split_off(..own.value.len()).expect("the kernel has an output for each field");
            let leaf = |point: u32| (fields.iter().map(|field| field[point as usize].clone()).collect(), real(point));
            let root = own.root(w, &(0..points).map(leaf).collect::<Vec<_>>());
            assign(w, &own.value, &root);
        }
        let next = w.op(Op::Add, leaf, int(points));
        let last = w.op(Op::Le, count, next);
        for (level, waiting) in waiting.iter().enumerate() {
            let digit = w.op(Op::And, leaf, int(points << level));
            let is_right = w.op(Op::Ne, digit, int(0));
            w.when(is_right, |w| {
                accumulators.iter().zip(waiting).for_each(|(own, slot)| own.combine(w, slot, &own.value));
                w.push(Statement::Else);
                accumulators.iter().zip(waiting).for_each(|(own, slot)| assign(w, slot, &own.value));
            });
            let climbs = w.op(Op::Or, is_right, last);
            w.push(Statement::If(climbs));
        }
        waiting.iter().for_each(|_| w.push(Statement::EndIf));
        w.set(leaf, next);
    });
}

/// Folds the values of each team into its first thread's, through local memory, and gives how much it uses.
///
/// The levels are written out, since PoCL 3 miscompiles a barrier in a loop that is left from its middle.
fn fold_teams(
    w: &mut Writer,
    accumulators: &[Accumulator],
    group: u32,
    [thread, team, left, leaf_levels]: [Term; 4],
) -> usize {
    let fields: Vec<_> = accumulators.iter().flat_map(Accumulator::fields).collect();
    // Where the thread that is `distance` further on keeps a field.
    let location = |w: &mut Writer, field: usize, distance: u32| {
        let size = fields[field].0.size() as u32;
        Location::Local(w.mul_add(thread, int(size), int(field as u32 * FIELD_BYTES * group + distance * size)))
    };
    let publish = |w: &mut Writer| {
        for (field, &(dtype, value)) in fields.iter().enumerate() {
            let own = location(w, field, 0);
            w.store(own, dtype, value.clone());
        }
    };
    publish(w);
    for distance in (0..group.ilog2()).map(|level| 1 << level) {
        w.push(Statement::Barrier);
        let (low, reach) = (w.op(Op::And, thread, int(2 * distance - 1)), w.op(Op::Shl, int(distance), leaf_levels));
        let (is_left, in_team) = (w.op(Op::Eq, low, int(0)), w.op(Op::Below, int(distance), team));
        let (is_parent, has_sibling) = (w.op(Op::And, is_left, in_team), w.op(Op::Lt, reach, left));
        let combines = w.op(Op::And, is_parent, has_sibling);
        w.when(combines, |w| {
            let mut sibling = Vec::new();
            for (field, &(dtype, _)) in fields.iter().enumerate() {
                let theirs = location(w, field, distance);
                sibling.push(w.load(theirs, dtype, 1));
            }
            for own in accumulators {
                own.combine(w, &own.value, sibling.drain(..own.value.len()).as_slice());
            }
            publish(w);
        });
    }
    w.push(Statement::Barrier);
    fields.len() * (FIELD_BYTES * group) as usize
}
