//! Variances, medians, quantiles and `logsumexp`. All are written over other reductions.
//!
//! A median or a quantile is made of *order statistics*: `order_statistic(with_rank(r, x))` is the element that would
//! be at position `r` if `x` were sorted. Each reads two of them, and writes the second rank as the first plus a step
//! of 0 or 1. A GPU finds such a neighbour in one pass more, where any other rank takes 16 or 32.

use super::template::template;
use super::{Graph, Id, Node, Over};
use crate::error::{FormulaError, Result};
use crate::operation::Op;

/// Each largest element gives exactly 1. Adding those apart from the rest keeps the digits of a result near 0.
pub(crate) const LOG_SUM_EXP: &str = "
    x = like(x, x); largest = amax(x, keepdims=true); is_largest = x == largest
    rest = sum(exp(where(is_largest and isinf(largest), 0, x - largest)) - is_largest)
    amax(x) + log1p(rest + like(rest, sum(is_largest) - 1))";

/// The mean is taken first, so that nothing cancels. The deviations from it would add up to 0 if it were exact, and
/// what they do add up to takes its rounding out of their squares.
const VARIANCE: &str = "
    input x, ddof, if_too_few
    deviations = x - mean(x, keepdims=true); n = count(x)
    squares = sum(abs2(deviations)); excess = abs2(sum(deviations) / n) * n
    corrected = where(isinf(squares), squares, where(squares < excess, 0, squares - excess))
    like(squares, where(isfinite(mean(x)), corrected / where(n > ddof, n - ddof, if_too_few), nan))";

/// It rounds as `numpy.median` does, but the sum of the two middle elements cannot overflow.
pub(crate) const MEDIAN: &str = "
    n = count(x, keepdims=true); rank = (n - 1) >> 1; step = clip((n >> 1) - rank, 0, 1)
    low = order_statistic(with_rank(rank, x)); low = like(low, low)
    high = order_statistic(with_rank(rank + step, x)); high = like(high, high)
    middle = where(isinf(low + high), low/2 + high/2, (low + high)/2)
    like(low, where(count(x), middle, nan))";

/// It rounds as `numpy.quantile` does. Where that would subtract infinities or overflow, it weighs the two elements.
/// The first line refuses an array of levels, before its shape can meet another.
const QUANTILE: &str = "
    input x, level
    level = like(checked_level(f64(level)), f64(level))
    last = count(x, keepdims=true) - 1; rank = min(max(i64(last * level), 0), last); step = clip(last - rank, 0, 1)
    low = order_statistic(with_rank(rank, x)); high = order_statistic(with_rank(rank + step, x))
    place = (count(x) - 1) * checked_level(level); onward = place - floor(place)
    to_high = like(low, onward); to_low = like(low, 1 - onward); gap = like(low, high - low)
    between = where(onward < 0.5, low + gap*to_high, high - gap*to_low)
    beside_infinity = where(onward == 0, low, low*to_low + high*to_high)
    like(low, where(count(x), where(isfinite(gap), between, beside_infinity), nan))";

impl Graph {
    /// `var`, `std` or one of their `nan` forms, for which `x` is marked already.
    pub(super) fn spread(&mut self, op: Op, x: Id, ddof: Option<Id>, axes: Over) -> Result<Id> {
        let ddof = ddof.unwrap_or_else(|| self.literal(Node::int(0)));
        // Without degrees of freedom NumPy's `var` divides by 0, and its `nanvar` is NaN.
        let if_too_few = self.literal(Node::float(if op.keeping_nan() == op { 0.0 } else { f64::NAN }));
        let variance = self.fill_over(template!(VARIANCE), &[x, ddof, if_too_few], axes)?;
        if op.keeping_nan() == Op::Std { self.apply(Op::Sqrt, &[variance]) } else { Ok(variance) }
    }

    /// `quantile` or `percentile`. A list of levels gives a result for each, along a new first axis.
    pub(super) fn quantiles(&mut self, op: Op, x: Id, levels: Id, axes: Over) -> Result<Id> {
        let Some(levels) = self.listed_items(levels)? else { return self.quantile(op, x, levels, axes) };
        let each = levels.into_iter().map(|level| self.quantile(op, x, level, axes)).collect::<Result<Vec<_>>>()?;
        self.stack(&each, 0)
    }

    /// One quantile or percentile.
    fn quantile(&mut self, op: Op, x: Id, level: Id, axes: Over) -> Result<Id> {
        let highest = if op == Op::Percentile { 100.0 } else { 1.0 };
        if self[self.value(level)?].as_float().is_some_and(|level| !(0.0..=highest).contains(&level)) {
            return Err(FormulaError::level_out_of_range());
        }
        let level = if op == Op::Percentile { self.fill(template!("f64(x) / 100"), &[level])? } else { level };
        self.fill_over(template!(QUANTILE), &[x, level], axes)
    }
}

impl FormulaError {
    pub(crate) fn level_out_of_range() -> FormulaError {
        FormulaError::new("a quantile must be from 0 to 1, and a percentile from 0 to 100")
    }
}
