//! Cuts a pass into pieces, each small enough to stage, to index with 32 bits and to finish soon.

use std::ops::Range;

use crate::Slab;
use crate::array::copy::index_of;
use crate::array::nest::Nest;
use crate::array::shape::Dims;

/// A box within a pass's nest.
pub(crate) struct Piece {
    pub nest: Nest,
    /// Its points in row-major order; for a reduction, its rows.
    pub span: Range<usize>,
    pub(super) run: Option<Run>,
}

/// The points in each row that a piece of a reduction folds: the whole row, or a subtree of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    /// The position of the first in the whole row: a multiple of two to the power `level`.
    pub start: usize,
    /// Its position in the row of the piece's box.
    pub skipped: usize,
    /// Two to the power `level`, unless the row ends sooner.
    pub leaves: usize,
    pub level: u32,
}

impl Piece {
    /// The points that it computes.
    pub fn points(&self) -> usize {
        self.span.len() * self.run.map_or(1, |run| run.leaves)
    }
}

/// The part of a pass that has not been handed out yet.
pub(crate) struct Pieces<'a> {
    nest: &'a Nest,
    /// How many axes are not reduced.
    kept: usize,
    /// The points, or the rows of a reduction, that are left.
    pub left: Range<usize>,
    /// The fewest rows to take together, where neighbouring rows are neighbours in memory.
    least_rows: usize,
    /// Rows that are being folded a run at a time, and where the next run starts.
    open: Option<(Nest, Range<usize>, usize)>,
}

impl<'a> Pieces<'a> {
    /// These points of an element-wise pass.
    pub fn of_points(nest: &'a Nest, points: Range<usize>) -> Self {
        Pieces { nest, kept: nest.shape.len(), left: points, least_rows: 1, open: None }
    }

    /// All of a reduction.
    pub(super) fn of_rows(nest: &'a Nest, kept: usize) -> Self {
        let least_rows = if rows_adjoin(nest, kept) { 256 } else { 1 };
        Pieces { nest, kept, left: 0..nest.shape[..kept].iter().product(), least_rows, open: None }
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty() && self.open.is_none()
    }

    /// The next piece, of at most `most` points. The box of a reduction's run may hold twice that.
    pub fn next(&mut self, most: usize) -> Option<Piece> {
        if self.kept == self.nest.shape.len() {
            return self.take(most).map(|(nest, span)| Piece { nest, span, run: None });
        }
        let reduced = &self.nest.shape[self.kept..];
        let length: usize = reduced.iter().product();
        let (mut nest, span, start) = match self.open.take() {
            Some(open) => open,
            None => self.take((most / length).max(self.least_rows.min(most))).map(|(nest, span)| (nest, span, 0))?,
        };
        let room = (most / span.len()).max(1);
        let mut level = if length <= room { length.next_power_of_two().ilog2() } else { room.ilog2() };
        level = level.min(start.trailing_zeros());
        let (leaves, cover) = loop {
            let leaves = (length - start).min(1 << level);
            let cover = Cover::new(reduced, start..start + leaves);
            if cover.extents.iter().product::<usize>() <= 2 * room {
                break (leaves, cover);
            }
            level -= 1;
        };
        if start + leaves < length {
            self.open = Some((nest.clone(), span.clone(), start + leaves));
        }
        nest.narrow(self.kept, &cover.corner, &cover.extents);
        Some(Piece { nest, span, run: Some(Run { start, skipped: cover.skipped, leaves, level }) })
    }

    /// The largest box of the kept axes that starts where the last ended and has at most `most` places.
    fn take(&mut self, most: usize) -> Option<(Nest, Range<usize>)> {
        let most = Some(most.min(self.left.len())).filter(|&most| most > 0)?;
        let slab = Slab::new(&self.nest.shape[..self.kept], self.left.start, most);
        let (mut nest, count) = (self.nest.clone(), slab.points());
        nest.narrow(0, slab.corner(), slab.extents());
        self.left.start += count;
        Some((nest, self.left.start - count..self.left.start))
    }
}

/// Whether the inputs of a reduction move less in memory from row to row than along a row.
pub(super) fn rows_adjoin(nest: &Nest, kept: usize) -> bool {
    let last = nest.shape.len() - 1;
    let moving = nest.operands.iter().filter(|operand| operand.space != crate::array::Space::Counter);
    let steps = moving.map(|operand| [kept - 1, last].map(|axis| operand.strides[axis].unsigned_abs()));
    nest.shape[kept - 1] > 1 && steps.into_iter().any(|[across, along]| 0 < across && across < along)
}

/// The smallest box that holds a range of row-major positions and is itself such a range.
struct Cover {
    corner: Dims<usize>,
    extents: Dims<usize>,
    /// The places in the box before the range.
    skipped: usize,
}

impl Cover {
    fn new(shape: &[usize], range: Range<usize>) -> Cover {
        let (mut corner, last) = (index_of(shape, range.start), index_of(shape, range.end - 1));
        let split = (0..shape.len()).find(|&axis| corner[axis] != last[axis]).unwrap_or(shape.len() - 1);
        let extent = |axis: usize| if axis <= split { last[axis] - corner[axis] + 1 } else { shape[axis] };
        let extents = (0..shape.len()).map(extent).collect();
        corner[split + 1..].fill(0);
        Cover { corner, extents, skipped: range.start % shape[split + 1..].iter().product::<usize>() }
    }
}
