//! Histograms. Each is a sum by groups, whose keys are the bins of the elements.

use super::template::template;
use super::{Axis, Graph, Id, Node, Over};
use crate::error::{FormulaError, Result};
use crate::operation::Op;

/// The bin of each element, the edges, whether the edges of each bin are sound, and the number of keys. The last key is
/// for elements in no bin. `bins` is a number or the edges, and the planner leaves out the work for whichever it is not.
///
/// Even edges round as NumPy's do. Arithmetic finds the nearest one, and one comparison then tells on which side an
/// element lies. That is exact if each edge is the nearest to itself, which fails only for bins as narrow as a rounding.
const BINNING: &str = "
    input x, bins, lo, hi
    n = bin_count(bins); has_edges = ndim(bins); listed = ravel(bins)
    lo, hi = where(lo == hi, like(lo, lo) - 0.5, like(lo, lo)), where(lo == hi, like(hi, hi) + 0.5, like(hi, hi))
    width = (hi - lo) / n
    fn edge(i) = like(width, i) * width + lo
    fn nearest(v) = floor(fma(f64(v), 1 / f64(width), fma(-f64(lo), 1 / f64(width), 0.5)))

    near = nearest(x)
    even_bin = where(x < where(near == n, nextafter(like(x, hi), inf), like(x, edge(near))), near - 1, near)
    listed_bin = where(amin(listed) <= x <= amax(listed), searchsorted(listed[1:-1], x, side=\"right\"), n)
    keys = key_or_last(where(has_edges, listed_bin, even_bin), n + 1)

    i = arange(n + 1)
    edges = where(has_edges, listed, like(sum(x), where(i == n, hi, edge(i))))
    is_found = where(has_edges, true, nearest(edges) == i)
    (keys, edges, is_found[:-1] and is_found[1:] and edges[:-1] <= edges[1:], n + 1)";

/// The arguments of `histogram`. All but the first may be `None`.
pub(super) struct Histogram {
    pub x: Id,
    pub bins: Id,
    pub range: Id,
    pub density: Id,
    pub weights: Id,
}

impl Graph {
    /// The tuple of the counts and the edges.
    pub(super) fn histogram(&mut self, Histogram { x, bins, range, density, weights }: Histogram) -> Result<Id> {
        let listed = self.listed_items(bins)?;
        let bins = match &listed {
            Some(edges) => self.stack(edges, 0)?,
            None if self.is_nothing(bins) => self.literal(Node::int(10)),
            None => self.value(bins)?,
        };
        let [lo, hi] = self.range_of_bins(x, range)?;
        let binning = self.fill_all(template!(BINNING), &[x, bins, lo, hi], Over::default())?;
        let [keys, edges, are_sound, count] = binning.into_inner().expect("the template has four results");
        let edges = if listed.is_some() { bins } else { edges };

        let terms = if self.is_nothing(weights) { self.literal(Node::Bool(true)) } else { self.value(weights)? };
        let axis = self.by_keys(keys, Some(count), None, Axis::All)?;
        let totals = self.reduce(Op::Sum, terms, Over { axis, keepdims: false })?;
        let checked = template!("input totals, are_sound; where(checked_edges(are_sound), totals[:-1], 0)");
        let mut totals = self.fill(checked, &[totals, are_sound])?;
        match self[density] {
            Node::Bool(true) => {
                let per_width = template!("input totals, edges; totals / f64(edges[1:] - edges[:-1]) / sum(totals)");
                totals = self.fill(per_width, &[totals, edges])?;
            }
            _ if self[density] == Node::Bool(false) || self.is_nothing(density) => {}
            _ => {
                let error = FormulaError::new("`density` must be `true` or `false`");
                return Err(error.with_hint("give weights by name, as in `weights=w`"));
            }
        }
        self.tuple(&[totals, edges])
    }

    /// The first and the last of even edges: those that `range` gives, or else the extremes of `x`.
    fn range_of_bins(&mut self, x: Id, range: Id) -> Result<[Id; 2]> {
        let ends = match self.listed_items(range)? {
            Some(ends) => ends.into(),
            // As data that could have holes, no elements give missing extremes, and not an error.
            None if self.is_nothing(range) => {
                let extremes = template!("x = valid_where(true, x); (coalesce(amin(x), 0), coalesce(amax(x), 1))");
                self.fill_all(extremes, &[x], Over::default())?
            }
            None if self[self.value(range)?].is_literal() => Default::default(),
            None => self.fill_all(template!("x = reshape(x, 2); (x[0], x[1])"), &[range], Over::default())?,
        };
        let [lo, hi] = ends[..] else {
            return Err(FormulaError::new("`range` must be a pair").with_hint("write `range=(lo, hi)`"));
        };
        Ok([self.value(lo)?, self.value(hi)?])
    }
}

impl FormulaError {
    pub(crate) fn unsound_edges() -> FormulaError {
        FormulaError::new("the edges of a histogram must increase, and its range must be finite and not too narrow")
            .with_hint("if the data has NaN or infinities, give `range=(lo, hi)`")
    }
}
