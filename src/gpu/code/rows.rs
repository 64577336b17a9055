//! The schedule of a kernel that reads the results of its own reductions along a row, as softmax does.
//!
//! A *team* of threads holds a whole row in its registers. In each round, its members take neighbouring runs of points.
//! To fold the row, each member combines its runs, and the team combines those through local memory, a *level* at a time.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::{Fold, Reduction};

use super::layout::{Batch, Word};
use super::operands::{Operands, Point};
use super::translate::{self, Elements, Translator};
use super::writer::{Writer, int, long};
use super::{Id, Location, Statement, Term, Terms};
use crate::DType;

/// The most partial results that a member combines to make one of the next level.
const RADIX: u32 = 8;
/// Every member combines a level of up to so many by itself, which is quicker than another barrier.
const LAST_LEVEL: u32 = 16;
/// The most bytes that one instruction moves.
const VECTOR: usize = 16;

/// The fields of a partial result.
type Partial = Vec<Terms>;

/// One thread's part in a row.
struct Member<'a> {
    operands: &'a Operands<'a>,
    /// The threads in a team.
    team: u32,
    /// The number of its team within the group, and its own within the team.
    team_number: Term,
    number: Term,
    /// Whether it has any points. If not, it computes stand-ins, since it must come to every barrier.
    has_points: Term,
    /// The first point of each round's run and, if that may only stand in for one past the end, whether it is real.
    runs: Vec<(Point, Option<Term>)>,
    /// The element of each of the operands that are inputs, at each of its points.
    inputs: Vec<Vec<Terms>>,
    /// The reductions that are still to come, the fields that the kernel has given of the next one's terms, and all
    /// the fields of the results so far.
    reductions: &'a [&'static Reduction],
    terms: Vec<Vec<Terms>>,
    results: Vec<Terms>,
    /// How many of the kernel's inputs are results, and how many of its outputs are terms.
    fields: usize,
    local_bytes: usize,
}

/// Each team computes a row. Gives the bytes of local memory that it uses.
pub(super) fn whole(w: &mut Writer, operands: &Operands, reductions: &[&'static Reduction], team: u32) -> usize {
    let (kernel, batch @ Batch { width, rounds }) = (operands.kernel, operands.layout.batch);
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let (team_number, number) = (w.op(Op::Shr, thread, int(team.ilog2())), w.op(Op::And, thread, int(team - 1)));
    let (row, first) =
        (w.mul_add(group, int(operands.layout.group / team), team_number), w.op(Op::Mul, number, int(width)));
    let [rows, length] = [Word::Count, Word::RowLength].map(|word| w.word(word, Ty::I32));
    let (has_row, has_column) = (w.op(Op::Below, row, rows), w.op(Op::Below, first, length));
    let has_points = w.op(Op::And, has_row, has_column);
    w.silence_unless(has_points);
    let [row, first] = [row, first].map(|index| w.compute(Op::Select, Ty::I32, &[has_points, index, int(0)]));
    let [row, first, length] = [row, first, length].map(|index| w.widen(index));

    let mut runs = Vec::new();
    for round in 0..rounds {
        let column = w.op(Op::Add, first, long((round * team * width) as usize));
        // There are as few rounds as cover the row, so only the last can pass its end.
        let real = (round + 1 == rounds).then(|| if round == 0 { has_points } else { w.op(Op::Below, column, length) });
        let column = real.map_or(column, |real| w.compute(Op::Select, Ty::I64, &[real, column, first]));
        runs.push((Point::in_row(w, row, column, length), real));
    }
    // All the loads come first, so that they overlap, and so that an output may overwrite an input.
    let load = |input: usize| match operands.stays(input) {
        true => vec![operands.load(w, input, &runs[0].0, 1).remove(0); batch.points()],
        false => runs.iter().flat_map(|(point, _)| operands.load(w, input, point, width as usize)).collect(),
    };
    let mut member = Member {
        inputs: (0..operands.inputs.len()).map(load).collect(),
        fields: kernel.inputs().len() - operands.inputs.len(),
        operands,
        team,
        team_number,
        number,
        has_points,
        runs,
        reductions,
        terms: Vec::new(),
        results: Vec::new(),
        local_bytes: 0,
    };
    Translator::new(kernel, batch.points()).write(w, &mut member, 0..kernel.insts().len());
    member.local_bytes
}

impl Elements for Member<'_> {
    fn load(&mut self, _: &mut Writer, input: usize) -> Vec<Terms> {
        match input.checked_sub(self.fields) {
            Some(operand) => self.inputs[operand].clone(),
            None => vec![self.results[input].clone(); self.operands.layout.batch.points()],
        }
    }

    fn store(&mut self, w: &mut Writer, output: usize, elements: Vec<Terms>) {
        if let Some(output) = output.checked_sub(self.fields) {
            return self.write_output(w, output, &elements);
        }
        self.terms.push(elements);
        if self.terms.len() == self.reductions[0].fields().len() {
            let reduction = self.reductions.split_off_first().expect("it has just been looked at");
            self.fold_row(w, reduction);
        }
    }
}

impl Member<'_> {
    fn write_output(&self, w: &mut Writer, output: usize, elements: &[Terms]) {
        let (operands, is_faultless) = (self.operands, w.is_faultless());
        let stores = w.both(Some(self.has_points), is_faultless);
        w.when_some(stores, |w| {
            if operands.stays(operands.inputs.len() + output) {
                let leads = w.op(Op::Eq, self.number, int(0));
                return w.when(leads, |w| operands.store(w, output, &self.runs[0].0, long(0), &elements[..1]));
            }
            for ((point, real), run) in self.runs.iter().zip(elements.chunks(operands.layout.batch.width as usize)) {
                w.when_some(*real, |w| operands.store(w, output, point, long(0), run));
            }
        });
    }

    /// Combines the terms that the kernel has given with those of the other members.
    fn fold_row(&mut self, w: &mut Writer, reduction: &'static Reduction) {
        let (terms, width) = (std::mem::take(&mut self.terms), self.operands.layout.batch.width as usize);
        let mut own = Vec::new();
        for (round, (_, real)) in self.runs.iter().enumerate() {
            let term = |point: usize| terms.iter().map(|field| field[point].clone()).collect();
            let run = root(w, reduction, &(round * width..(round + 1) * width).map(term).collect::<Vec<_>>());
            own.push(real.map_or(run.clone(), |real| or_identity(w, reduction, &run, real)));
        }
        let result = self.fold_team(w, reduction, own);
        self.results.extend(result);
        if let Some(is_sound) = w.has_nothing_to_tell() {
            // One member's fault spoils the result for all.
            let all = self.fold_team(w, Fold::All.over(DType::Bool), vec![vec![Terms::from_iter([is_sound])]]);
            w.silence_unless(all[0][0]);
        }
    }

    /// The root over the partial result of each member in each round. Every member gets it.
    fn fold_team(&mut self, w: &mut Writer, reduction: &'static Reduction, mut own: Vec<Partial>) -> Partial {
        if self.team == 1 || !reduction.order_matters() {
            own = vec![root(w, reduction, &own)];
        }
        if self.team == 1 {
            return own.remove(0);
        }
        if self.local_bytes > 0 {
            // Others may still be reading the last result.
            w.push(Statement::Barrier);
        }
        let (teams, mut end) = (self.operands.layout.group / self.team, 0);
        let new_level = |count: u32| Level::new(w, reduction, count, self.team_number, teams, &mut end);
        let levels: Vec<Level> = level_counts(self.team * own.len() as u32).map(new_level).collect();
        self.local_bytes = self.local_bytes.max(end);

        for (round, partial) in (0..).zip(&own) {
            let place = w.op(Op::Add, self.number, int(round * self.team));
            levels[0].write(w, place, partial);
        }
        for [below, above] in levels.array_windows() {
            w.push(Statement::Barrier);
            let radix = below.count / above.count;
            for done in (0..above.count).step_by(self.team as usize) {
                let place = w.op(Op::Add, self.number, int(done));
                let is_needed = (done + self.team > above.count).then(|| w.op(Op::Below, place, int(above.count)));
                w.when_some(is_needed, |w| {
                    let first = w.op(Op::Mul, place, int(radix));
                    let children = below.read(w, first, radix);
                    let parent = root(w, reduction, &children);
                    above.write(w, place, &parent);
                });
            }
        }
        w.push(Statement::Barrier);
        let last = &levels[levels.len() - 1];
        let children = last.read(w, int(0), last.count);
        root(w, reduction, &children)
    }
}

/// The root of the reduction's tree over these leaves.
fn root(w: &mut Writer, reduction: &Reduction, leaves: &[Partial]) -> Partial {
    if let [only] = leaves {
        return only.clone();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    let children = [root(w, reduction, left), root(w, reduction, right)].concat();
    translate::inline(w, reduction.combine(), &children)
}

/// `partial` where it is `real`, and elsewhere the identity.
fn or_identity(w: &mut Writer, reduction: &Reduction, partial: &Partial, real: Term) -> Partial {
    let mut choose = |value: Term, bits: u64| {
        let chosen = if value.ty() == Ty::Bool { w.truth(bits != 0) } else { w.copy(Term::Const(value.ty(), bits)) };
        w.when(real, |w| w.set(chosen, value));
        chosen
    };
    let field =
        |(parts, bits): (&Terms, &[u64; 2])| parts.iter().zip(bits).map(|(&part, &bits)| choose(part, bits)).collect();
    partial.iter().zip(reduction.identity()).map(field).collect()
}

/// How many partial results each level has, given the first. Each is made of whole subtrees of the one before.
fn level_counts(first: u32) -> impl Iterator<Item = u32> {
    let radix = |count: u32| RADIX.min(1 << count.trailing_zeros());
    std::iter::successors(Some(first), move |&count| {
        (count > LAST_LEVEL && count % 2 == 0).then(|| count / radix(count))
    })
}

/// The bytes of one field of one level, for all the teams of a group.
fn field_bytes(dtype: DType, count: u32, teams: u32) -> usize {
    (dtype.size() * (count * teams) as usize).next_multiple_of(VECTOR)
}

/// The local memory in which a group folds `reduction`, if its teams have so many threads and take so many rounds.
#[cfg(feature = "gpu")]
pub(crate) fn local_bytes(reduction: &Reduction, group: u32, team: u32, rounds: u32) -> usize {
    let counts = level_counts(team * if reduction.order_matters() { rounds } else { 1 }).filter(|_| team > 1);
    counts.flat_map(|count| reduction.fields().iter().map(move |&dtype| field_bytes(dtype, count, group / team))).sum()
}

/// So many partial results of one team, in local memory.
struct Level {
    count: u32,
    /// The type of each field, and where its values start.
    fields: Vec<(DType, Term)>,
}

impl Level {
    /// The level of the team with this number, among so many. It takes their memory from `*end` on, and moves that.
    fn new(w: &mut Writer, reduction: &Reduction, count: u32, team_number: Term, teams: u32, end: &mut usize) -> Level {
        let place = |&dtype: &DType| {
            let start = w.mul_add(team_number, int(count * dtype.size() as u32), int(*end as u32));
            *end += field_bytes(dtype, count, teams);
            (dtype, start)
        };
        Level { count, fields: reduction.fields().iter().map(place).collect() }
    }

    fn write(&self, w: &mut Writer, place: Term, partial: &Partial) {
        for (&(dtype, start), value) in self.fields.iter().zip(partial) {
            let position = w.mul_add(place, int(dtype.size() as u32), start);
            w.store(Location::Local(position), dtype, value.clone());
        }
    }

    /// So many partial results from the place `first` on. Both that and the level's count are multiples of `count`.
    fn read(&self, w: &mut Writer, first: Term, count: u32) -> Vec<Partial> {
        let mut partials = vec![Partial::new(); count as usize];
        for &(dtype, start) in &self.fields {
            let together = (VECTOR / dtype.size().max(4)).min(1 << count.trailing_zeros());
            let start = w.mul_add(first, int(dtype.size() as u32), start);
            for (done, some) in (0..).step_by(together).zip(partials.chunks_mut(together)) {
                let position = w.op(Op::Add, start, int(done * dtype.size() as u32));
                let lanes = w.load(Location::Local(position), dtype, together);
                let values = lanes.chunks(dtype.parts()).map(|parts| parts.iter().copied().collect());
                some.iter_mut().zip(values).for_each(|(partial, value)| partial.push(value));
            }
        }
        partials
    }
}
