//! Combines the partial results of a *team*: neighbouring threads of one group, which are its *members*.
//!
//! Each member has a partial result for each of some *rounds*. In the reduction's tree, those of the first round come
//! first, in the order of the members. They are combined in local memory, a *level* at a time, with a barrier between.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::{Fold, Reduction};

use super::writer::{Writer, int};
use super::{Id, Location, Statement, Term, Terms, VECTOR_BYTES, translate};
use crate::DType;

/// The most partial results that a member combines to make one of the next level.
const RADIX: u32 = 8;
/// A level of up to so many is combined by one thread, which is quicker than another barrier.
const LAST_LEVEL: u32 = 16;
/// Several reductions share their barriers if their levels fit so many bytes. Every device has twice as many.
const SHARED_BYTES: usize = 16 << 10;

/// The fields of a partial result.
pub(super) type Partial = Vec<Terms>;

/// What one member brings to a reduction: its partial result for each round.
pub(super) struct Share {
    pub reduction: &'static Reduction,
    pub rounds: Vec<Partial>,
}

impl Share {
    /// Its result says whether `condition` holds in every member.
    pub fn in_all(condition: Term) -> Share {
        Share { reduction: Fold::All.over(DType::Bool), rounds: vec![vec![Terms::from_iter([condition])]] }
    }
}

/// A team, as one of its members sees it.
pub(super) struct Team {
    /// How many members it has, and how many threads the group has. Both are powers of two.
    size: u32,
    group: u32,
    /// Its number within the group.
    number: Term,
    /// This thread's number within the team.
    pub member: Term,
    /// The most local memory that the group has used.
    pub local_bytes: usize,
}

impl Team {
    pub fn new(w: &mut Writer, group: u32, size: u32) -> Team {
        let thread = w.id(Id::Thread);
        let (number, member) = (w.op(Op::Shr, thread, int(size.ilog2())), w.op(Op::And, thread, int(size - 1)));
        Team { size, group, number, member, local_bytes: 0 }
    }

    /// Its number within the launch.
    pub fn number_in_launch(&self, w: &mut Writer) -> Term {
        let group = w.id(Id::Group);
        w.mul_add(group, int(self.group / self.size), self.number)
    }

    /// The result of each reduction. If only some members are `readers`, it has no value in the others.
    ///
    /// Every thread of the group must come here.
    pub fn fold(&mut self, w: &mut Writer, mut shares: Vec<Share>, readers: Option<Term>) -> Vec<Partial> {
        for share in shares.iter_mut().filter(|share| self.size == 1 || !share.reduction.order_matters()) {
            share.rounds = vec![root(w, share.reduction, &share.rounds)];
        }
        if self.size == 1 {
            return shares.into_iter().flat_map(|share| share.rounds).collect();
        }
        let (mut results, mut left) = (Vec::new(), &shares[..]);
        while !left.is_empty() {
            let bytes = |share: &Share| local_bytes(share.reduction, self.group, self.size, share.rounds.len() as u32);
            let fit = |count: &usize| left[..*count].iter().map(bytes).sum::<usize>() <= SHARED_BYTES;
            let (together, later) = left.split_at((2..=left.len()).take_while(fit).last().unwrap_or(1));
            results.extend(self.fold_together(w, together, readers));
            left = later;
        }
        results
    }

    /// The same for reductions that are all in local memory at once.
    fn fold_together(&mut self, w: &mut Writer, shares: &[Share], readers: Option<Term>) -> Vec<Partial> {
        if self.local_bytes > 0 {
            // Others may still be reading the last results.
            w.push(Statement::Barrier);
        }
        let (mut trees, mut end) = (Vec::new(), 0);
        for Share { reduction, rounds } in shares {
            let counts = level_counts(self.size * rounds.len() as u32);
            let levels: Vec<Level> = counts.map(|count| Level::new(w, self, reduction, count, &mut end)).collect();
            for (round, partial) in (0..).zip(rounds) {
                let place = w.op(Op::Add, self.member, int(round * self.size));
                levels[0].write(w, place, partial);
            }
            trees.push(levels);
        }
        self.local_bytes = self.local_bytes.max(end);

        w.push(Statement::Barrier);
        for height in 1..trees.iter().map(Vec::len).max().unwrap_or(0) {
            for levels in trees.iter().filter(|levels| height < levels.len()) {
                self.fill(w, &levels[height], &levels[height - 1]);
            }
            w.push(Statement::Barrier);
        }
        let top = |w: &mut Writer, levels: &[Level]| {
            let last = &levels[levels.len() - 1];
            last.root(w, int(0), last.count)
        };
        w.when_some(readers, |w| trees.iter().map(|levels| top(w, levels)).collect())
    }

    /// Has the members share the work of making a level from the one below.
    fn fill(&self, w: &mut Writer, level: &Level, below: &Level) {
        let radix = below.count / level.count;
        for done in (0..level.count).step_by(self.size as usize) {
            let place = w.op(Op::Add, self.member, int(done));
            let is_needed = (done + self.size > level.count).then(|| w.op(Op::Below, place, int(level.count)));
            w.when_some(is_needed, |w| {
                let first = w.op(Op::Mul, place, int(radix));
                let parent = below.root(w, first, radix);
                level.write(w, place, &parent);
            });
        }
    }
}

/// The root of the reduction's tree over these leaves.
pub(super) fn root(w: &mut Writer, reduction: &Reduction, leaves: &[Partial]) -> Partial {
    if let [only] = leaves {
        return only.clone();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    let children = [root(w, reduction, left), root(w, reduction, right)].concat();
    translate::inline(w, reduction.combine(), &children)
}

/// The root over each run of `width` points, given each field of the `terms` at each point. A run that says whether it
/// is real gives the identity where it is not.
pub(super) fn roots_of_runs(
    w: &mut Writer,
    reduction: &Reduction,
    terms: &[Vec<Terms>],
    are_real: impl ExactSizeIterator<Item = Option<Term>>,
) -> Vec<Partial> {
    let width = terms[0].len() / are_real.len();
    let term = |point: usize| terms.iter().map(|field| field[point].clone()).collect();
    let of_run = |(run, is_real): (usize, Option<Term>)| {
        let own = root(w, reduction, &Vec::from_iter((run * width..(run + 1) * width).map(term)));
        let Some(is_real) = is_real else { return own };
        let chosen = identity(w, reduction);
        w.when(is_real, |w| assign(w, &chosen, &own));
        chosen
    };
    are_real.enumerate().map(of_run).collect()
}

/// New variables that hold a reduction's identity.
pub(super) fn identity(w: &mut Writer, reduction: &Reduction) -> Partial {
    let field = |(&dtype, lanes): (&DType, &[u64; 2])| {
        let variable = |&bits: &u64| match Ty::of(dtype) {
            Ty::Bool => w.truth(bits != 0),
            ty => w.copy(Term::Const(ty, bits)),
        };
        lanes[..dtype.parts()].iter().map(variable).collect()
    };
    reduction.fields().iter().zip(reduction.identity()).map(field).collect()
}

pub(super) fn assign(w: &mut Writer, variables: &[Terms], values: &[Terms]) {
    variables.iter().flatten().zip(values.iter().flatten()).for_each(|(&variable, &value)| w.set(variable, value));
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
    (dtype.size() * (count * teams) as usize).next_multiple_of(VECTOR_BYTES)
}

/// The local memory in which a group folds `reduction`, if its teams have so many threads and take so many rounds.
pub(crate) fn local_bytes(reduction: &Reduction, group: u32, team: u32, rounds: u32) -> usize {
    let counts = level_counts(team * if reduction.order_matters() { rounds } else { 1 }).filter(|_| team > 1);
    counts.flat_map(|count| reduction.fields().iter().map(move |&dtype| field_bytes(dtype, count, group / team))).sum()
}

/// So many partial results of one team, in local memory.
struct Level {
    reduction: &'static Reduction,
    count: u32,
    /// The type of each field, and where its values start.
    fields: Vec<(DType, Term)>,
}

impl Level {
    /// The group's teams take the memory for their levels from `*end` on, and move that.
    fn new(w: &mut Writer, team: &Team, reduction: &'static Reduction, count: u32, end: &mut usize) -> Level {
        let place = |&dtype: &DType| {
            let start = w.mul_add(team.number, int(count * dtype.size() as u32), int(*end as u32));
            *end += field_bytes(dtype, count, team.group / team.size);
            (dtype, start)
        };
        Level { reduction, count, fields: reduction.fields().iter().map(place).collect() }
    }

    fn write(&self, w: &mut Writer, place: Term, partial: &Partial) {
        for (&(dtype, start), value) in self.fields.iter().zip(partial) {
            let position = w.mul_add(place, int(dtype.size() as u32), start);
            w.store(Location::Local(position), dtype, value.clone());
        }
    }

    /// The root over so many partial results from the place `first` on. Both that and the level's count are multiples
    /// of `count`.
    fn root(&self, w: &mut Writer, first: Term, count: u32) -> Partial {
        let mut partials = vec![Partial::new(); count as usize];
        for &(dtype, start) in &self.fields {
            let together = (VECTOR_BYTES / dtype.size().max(4)).min(1 << count.trailing_zeros());
            let start = w.mul_add(first, int(dtype.size() as u32), start);
            for (done, some) in (0..).step_by(together).zip(partials.chunks_mut(together)) {
                let position = w.op(Op::Add, start, int(done * dtype.size() as u32));
                let values = w.load_elements(Location::Local(position), dtype, together);
                some.iter_mut().zip(values).for_each(|(partial, value)| partial.push(value));
            }
        }
        root(w, self.reduction, &partials)
    }
}
