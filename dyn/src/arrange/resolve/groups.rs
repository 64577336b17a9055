//! Resolves reductions by groups into [tallies](Tally), and the element-wise work before and after them.
//!
//! The axes that are not reduced make the *columns*. A table has an entry for each column of each group, and of one
//! more group, which takes the elements that are left out.

mod floats;

use smallvec::smallvec;

use super::lookups::by_value;
use super::{Resolved, Resolver, Stop, axis_from_last, shape_error};
use crate::DType;
use crate::arrange::items::{AxisBits, Kind, Reach, TRUTH, extent};
use crate::arrange::linear::Linear;
use crate::error::FormulaError;
use crate::graph::{Id, Node, Scope, axes_of_keys};
use crate::lower::float_sums::MOST_TERMS;
use crate::operation::Op;
use crate::plan::Tally;
use crate::shape::{self, Dims, Shown};
use crate::types::{Range, Strength, Type};

/// The most groups, times columns. A sum of floats then takes 13 GB.
const MOST_ENTRIES: i128 = 1 << 28;
/// Each number of groups that is found from the data runs all the work before it again, so there may be only so many.
pub(in crate::arrange) const MOST_MEASURED: usize = 64;

const SLOT: Type = integer(i32::MAX as i128);
const WIDE: Type = Type::new(DType::C128, Strength::Strong);
const RANK: Type = Type::new(DType::U64, Strength::Strong);

/// The type of the integers from 0 to `hi`.
const fn integer(hi: i128) -> Type {
    Type { range: Range { lo: 0, hi }, ..Type::new(DType::I64, Strength::Strong) }
}

/// How the terms of one reduction are dealt to the entries of a table.
struct Grouping {
    /// The group of each term, and the number of the group that is left out.
    group: Id,
    left_out: Id,
    /// The column of each term, if there are several, and how many there are.
    column: Option<Id>,
    columns: usize,
    entries: usize,
    terms: usize,
}

impl Resolver<'_> {
    /// The number of groups that `keys` have, given the `largest` of them. It must be measured before the rest is planned.
    pub(super) fn measured_count(&mut self, largest: Id, keys: Id) -> Resolved {
        if self[largest].facts.scope != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        if self[keys].size() == 0 {
            return self.own_size(0);
        }
        let hint = "give their number with `groups=`";
        if self.measured == MOST_MEASURED {
            let message = format!("a call can find the number of groups from the keys only {MOST_MEASURED} times");
            return Err(FormulaError::new(message).with_hint(hint).into());
        }
        let &largest = self.request.measured.get(self.measured).ok_or(Stop::NeedsValue(largest))?;
        self.measured += 1;
        if i128::from(largest) >= MOST_ENTRIES {
            let more = if largest == i64::MAX { " or more" } else { "" };
            let message =
                format!("the largest key is {largest}{more}, and a result can have only {MOST_ENTRIES} groups");
            return Err(FormulaError::new(message).with_hint("number the groups from 0, without large gaps").into());
        }
        self.own_size((largest + 1).max(0))
    }

    /// The number of a histogram's bins.
    pub(super) fn bin_count(&mut self, bins: Id) -> Resolved {
        let count = match self[bins].shape[..] {
            [] if self[bins].ty.is_whole() => self.required(bins, "the number of bins")?,
            [edges] => edges as i128 - 1,
            _ => return Err(FormulaError::new("`bins` must be an integer, or edges along one axis").into()),
        };
        if !(1..=MOST_ENTRIES).contains(&count) {
            return Err(FormulaError::new(format!("a histogram has from 1 to {MOST_ENTRIES} bins, not {count}")).into());
        }
        self.own_size(count as i64)
    }

    /// The item of a `Keys` node whose elements are in these groups.
    pub(super) fn groups_as_slots(&mut self, groups: Id) -> Resolved {
        self.same_as(groups, SLOT)
    }

    /// The reduction `op` of `terms`, by the `Keys` node `keys`.
    pub(super) fn reduce_by_groups(&mut self, op: Op, terms: Id, keys: Id, keepdims: bool) -> Resolved {
        let Node::Move(_, [_, count, _]) = self.parts.nodes[keys.index()] else { unreachable!("they are keys") };
        let (group, count) = (self.of(keys), self.required(self.of(count), "the number of groups")?);
        if self[terms].facts.union(self[group].facts).scope != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        let (whole, reduced) = self.grouped_axes(terms, group, axes_of_keys(&self.parts.nodes, keys))?;

        // The result has the groups in the place of the first reduced axis.
        let (mut shape, mut in_table, mut column, mut columns) = (Dims::new(), Linear::default(), Linear::default(), 1);
        let (mut column_shape, mut group_axis) = (whole.clone(), 0);
        for axis in 0..whole.len() {
            if reduced >> axis & 1 == 1 {
                (column_shape[whole.len() - 1 - axis], group_axis) = (1, shape.len());
                continue;
            }
            column = column.plus(columns as i64, &Linear::axis(axis));
            columns *= extent(&whole, axis);
            shape.insert(0, extent(&whole, axis));
        }
        check_size(count, columns, shape::count(&whole)?)?;
        let mut stride = 1;
        for axis in 0..shape.len() {
            in_table = in_table.plus(stride, &Linear::axis(axis + usize::from(axis >= group_axis)));
            stride *= extent(&shape, axis) as i64;
        }
        in_table = in_table.plus(columns as i64, &Linear::axis(group_axis));
        shape.insert(shape.len() - group_axis, count as usize);

        let mut grouping = Grouping {
            group,
            left_out: self.size(count as i64, SLOT)?,
            column: None,
            columns,
            entries: (count as usize + 1) * columns,
            terms: shape::count(&whole)?,
        };
        if columns > 1 {
            let positions = self.coordinates(&[columns], 0, SLOT)?;
            grouping.column = Some(self.view(positions, column_shape, vec![column], Reach::Whole)?);
        }
        let table = match self.shared.tables.get(&(op, terms, group)) {
            Some(&known) => known,
            None => self.table_of(op, terms, &grouping)?,
        };
        self.shared.tables.insert((op, terms, group), table);
        if !keepdims {
            return self.view(table, shape, vec![in_table], Reach::Part);
        }
        let slot = self.slot(grouping.group, &grouping)?;
        self.view(table, whole, vec![by_value(slot)], Reach::Part)
    }

    /// The shape of the terms with their keys, and the axes of it that are reduced.
    fn grouped_axes(&mut self, terms: Id, keys: Id, axes: Option<Vec<i32>>) -> Resolved<(Dims<usize>, AxisBits)> {
        let (own, of_keys) = (&self[terms].shape, &self[keys].shape);
        let misfit = |problem: &str| {
            let (own, of_keys) = (Shown(own), Shown(of_keys));
            let advice = "to group the rows of a table, write `by=k[:, None], axis=0`";
            shape_error(format!("keys of shape {of_keys} {problem} values of shape {own}: {advice}"))
        };
        let Ok(whole) = self.broadcast(&[terms, keys]) else { return misfit("cannot be broadcast with") };
        let Some(axes) = axes else { return Ok((whole, AxisBits::MAX)) };
        let mut reduced: AxisBits = 0;
        for axis in axes {
            reduced |= 1 << axis_from_last(&whole, axis.into(), "reduce")?;
        }
        if !of_keys.is_empty() && reduced.trailing_zeros() as usize >= of_keys.len() {
            return misfit("do not reach the reduced axis of");
        }
        Ok((whole, reduced))
    }

    /// The result for each entry.
    fn table_of(&mut self, op: Op, terms: Id, grouping: &Grouping) -> Resolved {
        let Type { dtype, origin, range, .. } = self.types[self.current.index()];
        let result = Type { origin, range, ..Type::new(dtype, Strength::Strong) };
        match op {
            Op::Sum if self[terms].ty.dtype == DType::Bool => self.count_of(terms, grouping),
            Op::Sum if result.is_whole() => self.integer_sums(terms, grouping, result),
            Op::Sum if result.dtype.is_float() => self.float_sums(terms, grouping, result),
            Op::Sum => {
                let real = Type::new(result.dtype.part(), Strength::Strong);
                let mut sums = |part: Op| {
                    let terms = self.apply(part, &[terms], real)?;
                    self.float_sums(terms, grouping, real)
                };
                let parts = [sums(Op::Re)?, sums(Op::Im)?];
                self.apply(Op::Complex, &parts, result)
            }
            Op::Any | Op::All => {
                let test = if op == Op::Any { Op::Bool } else { Op::Not };
                let decides = self.apply(test, &[terms], TRUTH)?;
                let count = self.count_of(decides, grouping)?;
                self.apply(test, &[count], TRUTH)
            }
            _ => {
                let is_reversed = self.literal(Node::Bool(matches!(op, Op::Amin | Op::AminOfAny)))?;
                let ranks = self.apply(Op::Rank, &[terms, is_reversed], RANK)?;
                let slot = self.slot(grouping.group, grouping)?;
                let highest = self.tally(Tally::Max, [slot, ranks], grouping.entries, RANK)?;
                self.apply(Op::OfRank, &[highest, is_reversed], result)
            }
        }
    }

    /// How many of these booleans are true.
    fn count_of(&mut self, flags: Id, grouping: &Grouping) -> Resolved {
        let group = self.apply(Op::Where, &[flags, grouping.group, grouping.left_out], SLOT)?;
        let slot = self.slot(group, grouping)?;
        self.tally(Tally::Count, [slot, slot], grouping.entries, self.width.count())
    }

    fn integer_sums(&mut self, terms: Id, grouping: &Grouping, result: Type) -> Resolved {
        let (slot, ty) = (self.slot(grouping.group, grouping)?, self[terms].ty);
        // A term that has overflowed fails here, since only its low bits are known.
        let exact = Type { range: ty.range, ..Type::new(result.dtype, Strength::Strong) };
        let terms = self.apply(if result.dtype == DType::U64 { Op::U64 } else { Op::I64 }, &[terms], exact)?;
        // A power of two, so that a new number of terms seldom changes the plan.
        let most_terms = Range::only(grouping.terms.next_power_of_two().max(1 << 31) as i128);
        if result.wraps() || (ty.range * most_terms).fits(result.dtype) {
            return self.tally(Tally::Add, [slot, terms], grouping.entries, result);
        }
        let terms = self.apply(Op::Widened, &[terms], WIDE)?;
        let totals = self.tally(Tally::WideAdd, [slot, terms], grouping.entries, WIDE)?;
        self.apply(Op::Narrowed, &[totals], self.types[self.current.index()])
    }

    /// A table of so many entries of type `ty`, into which each point tallies a slot and an amount.
    fn tally(&mut self, tally: Tally, slot_and_amount: [Id; 2], entries: usize, ty: Type) -> Resolved {
        let entry = self.apply(Op::Entry, &slot_and_amount, SLOT)?;
        let table = self.add(Kind::Tally { tally, entry }, smallvec![entries], ty, None)?;
        let facts = &mut self.items[table.index()].facts;
        // A sum of similar floats waits for its sample. A count waits as long, so that the two can share a pass.
        let waited = facts.depth.max(self.request.assumes_similar_floats.into());
        (facts.depth, facts.has_neighbours) = (waited + 1, false);
        Ok(table)
    }

    /// The slot of each term, if it is in this group.
    fn slot(&mut self, group: Id, grouping: &Grouping) -> Resolved {
        grouping.column.map_or(Ok(group), |column| self.times_plus(group, grouping.columns, column))
    }

    fn times_plus(&mut self, value: Id, factor: usize, addend: Id) -> Resolved {
        let factor = self.size(factor as i64, SLOT)?;
        let product = self.apply(Op::Mul, &[value, factor], SLOT)?;
        self.apply(Op::Add, &[product, addend], SLOT)
    }

    /// The coordinate along one axis of a shape.
    fn coordinates(&mut self, shape: &[usize], axis: usize, ty: Type) -> Resolved {
        self.add(Kind::Position(axis), shape.into(), ty, None)
    }

    /// An item in another type, which holds its values.
    fn same_as(&mut self, item: Id, ty: Type) -> Resolved {
        let always = self.literal(Node::Bool(true))?;
        self.apply(Op::Where, &[always, item, item], ty)
    }
}

fn check_size(groups: i128, columns: usize, terms: usize) -> Result<(), FormulaError> {
    let problem = match groups {
        ..0 => format!("the number of groups cannot be {groups}"),
        _ if groups.max(1) * columns.max(1) as i128 > MOST_ENTRIES => {
            let each = if columns > 1 { format!(" of {columns} columns") } else { String::new() };
            format!("{groups} groups{each} are too many: a result by groups can have only {MOST_ENTRIES} elements")
        }
        _ if terms as u64 > MOST_TERMS => {
            format!("a reduction by groups can have only {MOST_TERMS} terms, not {terms}")
        }
        _ => return Ok(()),
    };
    Err(FormulaError::new(problem))
}
