//! Resolves the reductions that order their terms: order statistics, `argmin` and `argmax`.
//!
//! The terms of an order statistic are integers, called *keys*. Every way of finding one gives the same key, so the
//! planner may choose:
//!
//! | Way | For | How |
//! |---|---|---|
//! | Network | Few terms | A sorting network of `min` and `max` is written out, and runs across lanes |
//! | Selection | The CPU | One pass hands the keys and the rank to the device, which has an algorithm of its own |
//! | Counting | Any others | Each pass counts the keys below a few candidates, which settles the next bits of the answer |

use super::{Resolved, Resolver, SHORT_AXIS, shape_error};
use crate::DType;
use crate::arrange::items::{AxisBits, Kind, Reach, TRUTH, extent, long_axes};
use crate::arrange::linear::Linear;
use crate::graph::{Id, Node, Scope};
use crate::operation::Op;
use crate::shape::Dims;
use crate::types::{Range, Strength, Type};

/// The most terms that a network sorts. This one has 543 comparisons.
const LONGEST_NETWORK: usize = 64;
/// The same for a [stack](Resolver::is_stack), which a network can read where it is and a selection cannot.
const LONGEST_NETWORK_IN_STACKS: usize = 256;
/// Where it competes with selection, a network repays its compiling with so many results for each of its terms.
const RESULTS_PER_TERM: usize = 64;
/// The bits of an order statistic that one pass of counting settles. It has a count for each of their values but 0.
const BITS_PER_PASS: u32 = 2;

const NARROW: Type = Type::new(DType::I32, Strength::Strong);
const WIDE: Type = Type::new(DType::I64, Strength::Strong);

impl Resolver<'_> {
    /// Whether an order statistic of `operand` along these axes would be found by a network.
    pub(super) fn suits_network(&self, operand: Id, axes: AxisBits) -> bool {
        let (terms, item) = (self.count_terms(operand, axes), &self[operand]);
        if terms <= SHORT_AXIS || !self.request.can_select || item.facts.scope != Scope::TOP {
            return terms <= LONGEST_NETWORK;
        }
        terms <= if self.is_stack(operand, axes) { LONGEST_NETWORK_IN_STACKS } else { LONGEST_NETWORK }
            && item.size() / terms >= RESULTS_PER_TERM * terms
    }

    /// The order statistic of an operand that has terms, and is `with_rank(rank, keys)`.
    pub(super) fn order_statistic(&mut self, operand: Id, axes: AxisBits) -> Resolved {
        let Kind::Node(Node::Apply(Op::WithRank, [rank, keys, _])) = self[operand].kind else {
            unreachable!("splitting leaves the rank outermost")
        };
        if long_axes(&self[rank].shape) & axes != 0 {
            return shape_error("the rank of an order statistic cannot change along the axes that it reduces".into());
        }
        let keys = self.spread(keys, &self[operand].shape.clone())?;
        let key = match self.suits_network(keys, axes) {
            true => self.by_network(keys, rank, axes)?,
            false if self.request.can_select => self.with_field(Op::OrderStatistic, keys, rank, axes)?,
            false => self.counted(keys, rank, axes)?,
        };
        self.choose_own(key)
    }

    fn by_network(&mut self, keys: Id, rank: Id, axes: AxisBits) -> Resolved {
        let (sorted, ty) = (self.sorted(keys, axes)?, self[keys].ty.copied());
        let within = |rank: i128| rank.clamp(0, sorted.len() as i128 - 1) as usize;
        // What no rank can reach is never computed.
        let Range { lo, hi } = self[rank].range;
        let (lowest, highest) = (within(lo), within(hi));
        (lowest + 1..=highest).try_fold(sorted[lowest], |key, place| {
            let place_item = self.literal(Node::int(place as i128))?;
            let is_before = self.apply(Op::Less, &[rank, place_item], TRUTH)?;
            self.apply(Op::Where, &[is_before, key, sorted[place]], ty)
        })
    }

    /// An item for each of the keys along the axes, from the smallest to the largest.
    fn sorted(&mut self, keys: Id, axes: AxisBits) -> Resolved<Vec<Id>> {
        if let Some(sorted) = self.shared.sorted.get(&(keys, axes)) {
            return Ok(sorted.clone());
        }
        let (mut wires, ty) = (self.terms(keys, axes)?, self[keys].ty.copied());
        for (low, high) in sorting_network(wires.len()) {
            let pair = [wires[low], wires[high]];
            (wires[low], wires[high]) = (self.apply(Op::Min, &pair, ty)?, self.apply(Op::Max, &pair, ty)?);
        }
        self.shared.sorted.insert((keys, axes), wires.clone());
        Ok(wires)
    }

    /// The key of a rank, by counting. A rank that is another plus a step of 0 or 1 starts from the other's key.
    fn counted(&mut self, keys: Id, rank: Id, axes: AxisBits) -> Resolved {
        let lower = self.without_step(rank).unwrap_or(rank);
        let key = match self.shared.counted.get(&(keys, lower, axes)) {
            Some(&known) => known,
            None => self.by_counting(keys, lower, axes)?,
        };
        self.shared.counted.insert((keys, lower, axes), key);
        if lower == rank { Ok(key) } else { self.same_or_next(keys, key, rank, axes) }
    }

    /// The `x` of an integer `x + step`, where the step can only be 0 or 1.
    fn without_step(&self, sum: Id) -> Option<Id> {
        let Kind::Node(Node::Apply(Op::Add, [x, step, _])) = self[sum].kind else { return None };
        let is_step = |item: Id| 0 <= self[item].range.lo && self[item].range.hi <= 1;
        [(x, step), (step, x)].into_iter().find_map(|(x, step)| is_step(step).then_some(x))
    }

    /// The answer is the largest integer that has no more than `rank` keys below it. Its bits are found from the top.
    fn by_counting(&mut self, keys: Id, rank: Id, axes: AxisBits) -> Resolved {
        let range = self[keys].ty.range;
        let ty = if range.fits(DType::I32) { NARROW } else { WIDE };
        let bits = (i128::BITS - (range.hi - range.lo).leading_zeros()).max(1).next_multiple_of(BITS_PER_PASS);
        // Every candidate must fit the type.
        let mut answer = self.size(range.lo.min(ty.range.hi + 1 - (1 << bits)) as i64, ty)?;
        for shift in (0..bits).step_by(BITS_PER_PASS as usize).rev() {
            let start = answer;
            for digit in 1_i64..1 << BITS_PER_PASS {
                // As parameters, the steps let all the passes share a kernel. A step may wrap, and its sum wraps back.
                let step = if ty == NARROW { i64::from((digit << shift) as i32) } else { digit << shift };
                let step = self.size(step, ty)?;
                let candidate = self.apply(Op::Add, &[start, step], ty)?;
                let is_below = self.apply(Op::Less, &[keys, candidate], TRUTH)?;
                let below = self.pass(Op::Sum, is_below, axes, self.width.count())?;
                let is_reached = self.apply(Op::LessEqual, &[below, rank], TRUTH)?;
                answer = self.apply(Op::Where, &[is_reached, candidate, answer], ty)?;
            }
            // A reduction over no axes stores it. Otherwise each pass would work it out from all the earlier counts.
            answer = self.pass(Op::Amax, answer, 0, ty)?;
        }
        Ok(answer)
    }

    /// The key that has this `rank`, if that is the rank of `key` or the next. It takes one pass instead of 16 or 32.
    fn same_or_next(&mut self, keys: Id, key: Id, rank: Id, axes: AxisBits) -> Resolved {
        let ty = self[key].ty.copied();
        let is_not_above = self.apply(Op::LessEqual, &[keys, key], TRUTH)?;
        let not_above = self.pass(Op::Sum, is_not_above, axes, self.width.count())?;
        let largest = self.literal(Node::int(ty.range.hi))?;
        let above = self.apply(Op::Where, &[is_not_above, largest, keys], ty)?;
        let next = self.pass(Op::Amin, above, axes, ty)?;
        let is_same = self.apply(Op::Less, &[rank, not_above], TRUTH)?;
        self.apply(Op::Where, &[is_same, key, next], ty)
    }

    /// `argmin`, `argmax` or `first_true` of an operand that has terms.
    pub(super) fn place_of_extreme(&mut self, op: Op, operand: Id, axes: AxisBits) -> Resolved {
        let op = if op == Op::Argmin { op } else { Op::Argmax };
        let place = if self.count_terms(operand, axes) <= SHORT_AXIS || self.is_shallow_stack(operand, axes) {
            self.by_comparing(op, operand, axes)?
        } else if let Some(blocks) = self.blocks_to_search(operand, axes) {
            self.by_blocks(op, operand, axes, blocks)?
        } else {
            self.by_one_pass(op, operand, axes)?
        };
        self.choose_own(place)
    }

    /// The same in a pass that carries each term's position along with it.
    pub(super) fn by_one_pass(&mut self, op: Op, operand: Id, axes: AxisBits) -> Resolved {
        let positions = self.positions(operand, axes)?;
        self.with_field(op, positions, operand, axes)
    }

    /// The same for a few terms, written out.
    fn by_comparing(&mut self, op: Op, operand: Id, axes: AxisBits) -> Resolved {
        let (terms, ty) = (self.terms(operand, axes)?, self[operand].ty.copied());
        let is_no_better = if op == Op::Argmin { Op::GreaterEqual } else { Op::LessEqual };
        let (mut best, mut place) = (terms[0], self.literal(Node::int(0))?);
        for (position, &term) in (0..).zip(&terms) {
            let loses = self.apply(is_no_better, &[term, best], TRUTH)?;
            let follows_nan = self.apply(Op::IsNan, &[best], TRUTH)?;
            let loses = self.apply(Op::Or, &[loses, follows_nan], TRUTH)?;
            let position = self.literal(Node::int(position))?;
            best = self.apply(Op::Where, &[loses, best, term], ty)?;
            place = self.apply(Op::Where, &[loses, place, position], self.width.count())?;
        }
        Ok(place)
    }

    /// The pass of a reduction that has two fields. Its result is one of the values of the `first`.
    fn with_field(&mut self, op: Op, first: Id, second: Id, axes: AxisBits) -> Resolved {
        let ty = self[first].ty.copied();
        let terms = self.apply(Op::WithField, &[second, first], ty)?;
        self.pass(op, terms, axes, ty)
    }

    /// The row-major position of each element of `operand` among the terms along these axes.
    fn positions(&mut self, operand: Id, axes: AxisBits) -> Resolved {
        let whole = self[operand].shape.clone();
        let (mut shape, mut position, mut count) = (Dims::from_elem(1, whole.len()), Linear::default(), 1);
        for axis in (0..whole.len()).filter(|axis| (axes & long_axes(&whole)) >> axis & 1 == 1) {
            shape[whole.len() - 1 - axis] = extent(&whole, axis);
            position = position.plus(count as i64, &Linear::axis(axis));
            count *= extent(&whole, axis);
        }
        let naturals = self.add(Kind::Position(0), smallvec::smallvec![count], self.width.count(), None)?;
        self.view(naturals, shape, vec![position], Reach::Whole)
    }
}

/// The pairs of places whose values are put in order, one pair after another, to sort so many. It is Batcher's
/// odd-even merge sort, without the places that are past the end.
fn sorting_network(count: usize) -> Vec<(usize, usize)> {
    /// Merges two sorted halves of the `length` places from `first` on, of which it looks at every `step`th.
    fn merge(first: usize, length: usize, step: usize, pairs: &mut Vec<(usize, usize)>) {
        if 2 * step >= length {
            return pairs.push((first, first + step));
        }
        merge(first, length, 2 * step, pairs);
        merge(first + step, length, 2 * step, pairs);
        pairs.extend((first + step..first + length - step).step_by(2 * step).map(|low| (low, low + step)));
    }

    fn sort(first: usize, length: usize, pairs: &mut Vec<(usize, usize)>) {
        if length > 1 {
            sort(first, length / 2, pairs);
            sort(first + length / 2, length / 2, pairs);
            merge(first, length, 1, pairs);
        }
    }

    let mut pairs = Vec::new();
    sort(0, count.next_power_of_two(), &mut pairs);
    pairs.retain(|&(_, high)| high < count);
    pairs
}
