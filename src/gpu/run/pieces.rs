//! Cuts a pass into pieces, each small enough to stage, to index with 32 bits and to finish soon.

use std::ops::Range;

use super::profile::{LAUNCH_TIME, Looping};
use super::tables::DeviceTables;
use super::{GpuKernel, Specs};
use crate::Result;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, index_of};
use crate::array::{Slab, Space};
use crate::monitor::Control;
use crate::run::{Faults, Pass, PassLayout};

/// The most seconds that a launch may take, if all its loops take all their steps. Displays' watchdogs allow two or more.
const LONGEST_LAUNCH: f64 = 0.5;
/// Where neighbouring rows of a reduction are neighbours in memory, so many are taken together, for whole cache lines.
const ROWS_TOGETHER: usize = 256;

/// The seconds that a thread of a scan takes for an operation, which waits for the one before.
const LATENCY: f64 = 1e-8;
/// A piece of a scan is cut along its series only as far as that leaves each so many steps, and then at a multiple of it.
const STEPS_TOGETHER: usize = 64;

/// How a launch is kept from running for too long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Precaution {
    /// Its loops' bounds are known, and small enough.
    None,
    /// A point gives up if a loop of its would take more steps than this. Then the piece is run again, as below.
    Guard { steps: f64 },
    /// Threads suspend their loops after a while, and further launches resume them.
    Suspend,
}

/// A [`Pass`] that threads can share. Like that, it is proof that its elements are valid.
pub(super) struct GpuPass<'a> {
    pub kernel: &'a GpuKernel,
    pub layout: &'a PassLayout,
    /// The layout's nest, with addresses.
    nest: Nest,
    pub params: &'a [u64],
    pub tables: DeviceTables,
    pub control: Control<'a>,
    pub faults: &'a Faults<'a>,
    /// Whether threads take batches of points.
    pub batches: bool,
    looping: Looping,
}

impl<'a> GpuPass<'a> {
    pub fn new(kernel: &'a GpuKernel, pass: &Pass<'a>, counts_on_more: bool) -> Result<Self> {
        kernel.gpu.check(pass.layout())?;
        let tables = DeviceTables::new(kernel.gpu, pass)?;
        let (layout, params, specs) = (pass.layout(), pass.params(), kernel.gpu.specs());
        let batches = kernel.profile.batches(specs, layout.points(), counts_on_more);
        let (nest, looping) = (layout.nest.placed(pass.starts()), Looping::of(specs, &kernel.ir, params));
        let (control, faults) = (pass.control(), pass.faults());
        Ok(GpuPass { kernel, layout, nest, params, tables, control, faults, batches, looping })
    }

    pub fn nest(&self) -> &Nest {
        &self.nest
    }

    pub fn specs(&self) -> &'static Specs {
        self.kernel.gpu.specs()
    }

    /// The most steps of a scan that one launch may take. With a loop of unknown length, that is one.
    pub fn most_steps(&self) -> usize {
        let Looping::AtMost(in_loops) = self.looping else { return 1 };
        let cost = self.kernel.ir.cost();
        let operations = cost.operations as f64 * (1.0 + in_loops / self.specs().seconds(cost));
        ((LAUNCH_TIME.as_secs_f64() / (LATENCY * operations)) as usize).max(1)
    }

    /// What keeps a launch of so many points short. Fewer than fill the device may take as long as those.
    pub fn precaution(&self, points: usize) -> Precaution {
        let (seconds, kernel) = (LONGEST_LAUNCH / points.max(self.specs().threads) as f64, &self.kernel.ir);
        let is_resident = |output: &Operand| !output.space.is_host_memory();
        match self.looping {
            Looping::AtMost(most) if most <= seconds => Precaution::None,
            // A launch that has overwritten some of its inputs cannot be tried again.
            Looping::Varies if !(self.layout.in_place && self.layout.outputs().iter().any(is_resident)) => {
                Precaution::Guard { steps: seconds / self.specs().seconds(kernel.cost()) }
            }
            _ => Precaution::Suspend,
        }
    }
}

/// A box within a pass, whose elements that vouches for.
#[derive(Clone)]
pub(super) struct Piece<'a> {
    pass: &'a GpuPass<'a>,
    nest: Nest,
    span: Range<usize>,
    subtree: Option<Subtree>,
}

/// The points in each row that a piece of a reduction folds: the whole row, or a subtree of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Subtree {
    /// The position of the first in the whole row: a multiple of two to the power `level`.
    pub start: usize,
    /// Its position in the row of the piece's box.
    pub skipped: usize,
    /// Two to the power `level`, unless the row ends sooner.
    pub leaves: usize,
    pub level: u32,
}

impl<'a> Piece<'a> {
    pub fn pass(&self) -> &'a GpuPass<'a> {
        self.pass
    }

    pub fn nest(&self) -> &Nest {
        &self.nest
    }

    pub fn outputs(&self) -> &[Operand] {
        &self.nest.operands[self.pass.layout.inputs..]
    }

    /// Its shape, with one place along each reduced axis.
    pub fn result_shape(&self) -> Dims<usize> {
        let mut shape = self.nest.shape.clone();
        shape[self.pass.layout.kept_axes()..].fill(1);
        shape
    }

    /// Its points in row-major order; for a reduction, its rows, and for a scan, its series.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// What it folds, if it is of a reduction.
    pub fn subtree(&self) -> Option<Subtree> {
        self.subtree
    }

    /// The points that it computes.
    pub fn points(&self) -> usize {
        self.subtree.map_or(self.nest.points(), |subtree| self.span.len() * subtree.leaves)
    }
}

/// The part of a pass that has not been handed out yet.
pub(super) struct Pieces<'a> {
    pass: &'a GpuPass<'a>,
    /// The points, the rows of a reduction or the series of a scan that are left.
    left: Range<usize>,
    /// Rows that are being folded a subtree at a time or scanned in parts, and where the next one starts.
    open: Option<(Box<Piece<'a>>, usize)>,
}

impl<'a> Pieces<'a> {
    /// These points of an element-wise pass, or all of a reduction or a scan.
    pub fn new(pass: &'a GpuPass<'a>, points: Range<usize>) -> Self {
        let rows = pass.layout.points() / pass.layout.terms() / pass.layout.steps();
        let left = if pass.layout.reduced_axes == 0 { points.start..points.end.min(rows) } else { 0..rows };
        Pieces { pass, left, open: None }
    }

    pub fn left(&self) -> Range<usize> {
        self.left.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty() && self.open.is_none()
    }

    /// The next piece, of at most `most` points. The box around a reduction's subtrees may hold twice that.
    pub fn next(&mut self, mut most: usize) -> Option<Piece<'a>> {
        let (pass, kept, length) = (self.pass, self.pass.layout.kept_axes(), self.pass.layout.terms());
        if pass.layout.states > 0 {
            return self.next_of_scan(most);
        }
        if pass.layout.reduced_axes == 0 {
            return self.take(most);
        }
        if pass.kernel.chained_operations.is_some() {
            let whole = Subtree { start: 0, skipped: 0, leaves: length, level: length.next_power_of_two().ilog2() };
            return Some(Piece { subtree: Some(whole), ..self.take((most / length).max(1))? });
        }
        if pass.precaution(2 * most) != Precaution::None {
            // The terms of its whole box may have to be kept in scratch memory.
            let bytes: usize = pass.layout.outputs().iter().map(|output| output.dtype.size()).sum();
            most = most.min((pass.specs().most_scratch() / (2 * bytes)).max(1));
        }
        let least_rows = if rows_adjoin(&pass.nest, kept) { ROWS_TOGETHER.min(most) } else { 1 };
        let (mut piece, start) = match self.open.take() {
            Some((rows, start)) => (*rows, start),
            None => (self.take((most / length).max(least_rows))?, 0),
        };
        let (reduced, room) = (&pass.nest.shape[kept..], (most / piece.span.len()).max(1));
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
            self.open = Some((Box::new(piece.clone()), start + leaves));
        }
        piece.nest.narrow(kept, &cover.corner, &cover.extents);
        Some(Piece { subtree: Some(Subtree { start, skipped: cover.skipped, leaves, level }), ..piece })
    }

    /// The next steps of some series. They must not start until the piece before has ended.
    fn next_of_scan(&mut self, most: usize) -> Option<Piece<'a>> {
        let (pass, length) = (self.pass, self.pass.layout.steps());
        let filling = (most / STEPS_TOGETHER.min(pass.most_steps())).min(pass.specs().threads);
        let (mut piece, start) = match self.open.take() {
            Some((series, start)) => (*series, start),
            None => (self.take((most / length).max(filling).max(1))?, 0),
        };
        let mut steps = (most / piece.span.len()).min(pass.most_steps()).clamp(1, length - start);
        if start + steps < length {
            steps -= if steps > STEPS_TOGETHER { steps % STEPS_TOGETHER } else { 0 };
            self.open = Some((Box::new(piece.clone()), start + steps));
        }
        piece.nest.narrow(piece.nest.shape.len() - 1, &[start], &[steps]);
        Some(piece)
    }

    /// The largest box of the kept axes that starts where the last ended and has at most `most` places.
    fn take(&mut self, most: usize) -> Option<Piece<'a>> {
        let (pass, first) = (self.pass, self.left.clone().next()?);
        let axes = pass.layout.kept_axes() - usize::from(pass.layout.states > 0);
        let slab = Slab::new(&pass.nest.shape[..axes], first, most.min(self.left.len()));
        let mut nest = pass.nest.clone();
        nest.narrow(0, slab.corner(), slab.extents());
        self.left.start += slab.points();
        Some(Piece { pass, nest, span: first..self.left.start, subtree: None })
    }
}

/// Whether the inputs of a reduction move less in memory from row to row than along a row.
pub(super) fn rows_adjoin(nest: &Nest, kept: usize) -> bool {
    let last = nest.shape.len() - 1;
    let moving = nest.operands.iter().filter(|operand| operand.space != Space::Counter);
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
