//! Resolves the sums of floats by groups that [`float_sums`](crate::lower::float_sums) defines. There are three ways to
//! them, which give the same bits.

use smallvec::smallvec;

use super::{Grouping, SLOT, WIDE, integer};
use crate::arrange::items::{AxisBits, Reach};
use crate::arrange::linear::Linear;
use crate::arrange::resolve::lookups::by_value;
use crate::arrange::resolve::{Resolved, Resolver};
use crate::graph::{Id, Node};
use crate::ir::Ty;
use crate::lower::float_sums::{COUNTED_BANDS, Format};
use crate::lower::similar_floats;
use crate::operation::Op;
use crate::plan::Tally;
use crate::shape::Dims;
use crate::types::Type;

/// Floats are added in one pass if their table, with an entry for each class, has at most so many entries,
const MOST_CLASS_ENTRIES: usize = 1 << 18;
/// and there are so many terms for each. Clearing and searching a larger table costs more than a second pass.
const TERMS_PER_CLASS_ENTRY: usize = 2;
/// A shorter sum does not repay a second plan, which assumes similar floats.
const LEAST_ASSUMED_TERMS: usize = 1 << 12;
/// About so many terms are sampled to tell the size of the rest.
const SAMPLED_TERMS: f64 = 64.0;

impl Resolver<'_> {
    pub(super) fn float_sums(&mut self, terms: Id, grouping: &Grouping, result: Type) -> Resolved {
        let terms = self.same_as(terms, result)?;
        let could_assume = grouping.terms >= LEAST_ASSUMED_TERMS;
        self.could_assume_similar_floats |= could_assume;
        if could_assume && self.request.assumes_similar_floats {
            self.sums_of_similar_floats(terms, grouping, result)
        } else {
            self.sums_of_any_floats(terms, grouping, result)
        }
    }

    /// The sums by way of [`similar_floats`]. The table has each band's entries in turn, so that the usual band's are together.
    fn sums_of_similar_floats(&mut self, terms: Id, grouping: &Grouping, result: Type) -> Resolved {
        let (largest, entries) = (self.largest_in_sample(terms)?, grouping.entries);
        let band = self.apply(Op::SimilarBand, &[terms, largest], integer(COUNTED_BANDS as i128 - 1))?;
        let digits = self.apply(Op::SimilarDigits, &[terms, largest], WIDE)?;
        let slot = self.slot(grouping.group, grouping)?;
        let slot = self.times_plus(band, entries, slot)?;
        let table = self.tally(similar_floats::tally(result.dtype), [slot, digits], COUNTED_BANDS * entries, WIDE)?;

        let mut totals = Vec::new();
        for band in 0..COUNTED_BANDS {
            let place = Linear::constant((band * entries) as i64).plus(1, &Linear::axis(0));
            let own = self.view(table, smallvec![entries], vec![place], Reach::Part)?;
            totals.push(totals.last().map_or(Ok(own), |&below| self.apply(Op::WithCarry, &[own, below], WIDE))?);
        }
        let highest = totals.pop().expect("there are bands");
        let remainders = self.apply(Op::Remainders, &totals, WIDE)?;
        self.apply(Op::RoundedBands, &[highest, remainders, largest], result)
    }

    /// The largest magnitude among a few `terms`, which are evenly spaced along each axis.
    fn largest_in_sample(&mut self, terms: Id) -> Resolved {
        let (whole, ty) = (self[terms].shape.clone(), self[terms].ty);
        if self[terms].size() == 1 {
            let only = self.view(terms, Dims::new(), vec![Linear::default(); whole.len()], Reach::Whole)?;
            return self.apply(Op::Abs, &[only], ty);
        }
        let long_axes = whole.iter().filter(|&&extent| extent > 1).count();
        let along_each = SAMPLED_TERMS.powf(1.0 / long_axes as f64).round() as usize;
        let shape: Dims<usize> = whole.iter().map(|&extent| extent.min(along_each.max(2))).collect();
        let spaced = |(axis, (all, few)): (usize, (&usize, &usize))| {
            Linear::default().plus(((all - 1) / (few - 1).max(1)) as i64, &Linear::axis(axis))
        };
        let map = whole.iter().zip(&shape).rev().enumerate().map(spaced).collect();
        let sample = self.view(terms, shape, map, Reach::Part)?;
        let magnitudes = self.apply(Op::Abs, &[sample], ty)?;
        let largest = self.pass(Op::Amax, magnitudes, AxisBits::MAX >> (AxisBits::BITS as usize - whole.len()), ty)?;
        self.view(largest, Dims::new(), vec![Linear::default(); whole.len()], Reach::Whole)
    }

    fn sums_of_any_floats(&mut self, terms: Id, grouping: &Grouping, result: Type) -> Resolved {
        let (classes, entries) = (Format::of(Ty::of(result.dtype)).classes(), grouping.entries);
        let (class_type, mut slot) = (integer(classes as i128 - 1), self.slot(grouping.group, grouping)?);
        let mut class = self.apply(Op::FloatClass, &[terms], class_type)?;
        let mut magnitude = self.apply(Op::FloatMagnitude, &[terms], WIDE)?;
        let (top, own_top);
        if (1..=MOST_CLASS_ENTRIES.min(grouping.terms / TERMS_PER_CLASS_ENTRY)).contains(&(classes * entries)) {
            // One pass adds up each class of each entry. The totals of the classes that count then stand for the terms.
            let by_class = self.times_plus(class, entries, slot)?;
            let totals = self.tally(Tally::WideAdd, [by_class, magnitude], classes * entries, WIDE)?;
            top = self.highest_classes(totals, entries, class_type)?;
            (own_top, slot, class) = (top, self.coordinates(&[entries], 0, SLOT)?, self.counted_classes(top)?);
            let place = Linear::axis(0).plus(entries as i64, &by_value(class));
            magnitude = self.view(totals, self[class].shape.clone(), vec![place], Reach::Part)?;
        } else {
            top = self.tally(Tally::Max, [slot, class], entries, class_type)?;
            own_top = self.view(top, self[slot].shape.clone(), vec![by_value(slot)], Reach::Part)?;
        }
        let mut total = |part: Op| {
            let amount = self.apply(part, &[magnitude, class, own_top], WIDE)?;
            self.tally(Tally::WideAdd, [slot, amount], entries, WIDE)
        };
        let parts = [total(Op::HighPart)?, total(Op::LowPart)?, top];
        self.apply(Op::RoundedParts, &parts, result)
    }

    /// The top of each entry, given the `totals` of each class in turn.
    fn highest_classes(&mut self, totals: Id, entries: usize, class_type: Type) -> Resolved {
        let classes = self[totals].size() / entries;
        let place = Linear::axis(0).plus(entries as i64, &Linear::axis(1));
        let rows = self.view(totals, smallvec![classes, entries], vec![place], Reach::Whole)?;
        let class = self.coordinates(&[classes, 1], 1, class_type)?;
        let used = self.apply(Op::ClassIfUsed, &[rows, class], class_type)?;
        let top = self.pass(Op::Amax, used, 0b10, class_type)?;
        self.view(top, smallvec![entries], vec![Linear::axis(0)], Reach::Whole)
    }

    /// A row for each of the classes that count under these tops. None is negative.
    fn counted_classes(&mut self, top: Id) -> Resolved {
        let (ty, rows) = (self[top].ty, 2 * COUNTED_BANDS);
        let [one, least] = [1, rows - 1].map(|number| self.literal(Node::int(number as i128)));
        let highest = self.apply(Op::BitOr, &[top, one?], ty)?;
        let highest = self.apply(Op::Max, &[highest, least?], ty)?;
        let row = self.coordinates(&[rows, 1], 1, ty)?;
        self.apply(Op::Sub, &[highest, row], ty)
    }
}
