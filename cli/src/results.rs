//! The results of a job, computed a piece at a time where the formula allows.

use pointfuse::{Array, Call, DType, Evaluate, Slab, ViewMut};

use crate::binding::{Binding, Piece, bind, files};
use crate::engine::Engine;
use crate::failure::Result;
use crate::format::Column;
use crate::pipeline::in_order;
use crate::strips::Strips;

/// The name, type and shape of one result.
#[derive(Clone)]
pub struct Layout {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Layout {
    pub fn points(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.points().saturating_mul(self.dtype.size())
    }

    /// A row-major view of `bytes` as an array like this one.
    pub fn view_mut<'a>(&self, bytes: &'a mut [u8]) -> Result<ViewMut<'a>> {
        Ok(ViewMut::from_bytes(bytes, self.dtype, 0, &self.shape, &row_major(&self.shape, self.dtype))?)
    }
}

/// The strides, in bytes, of a row-major array.
pub fn row_major(shape: &[usize], dtype: DType) -> Vec<isize> {
    (1..=shape.len()).map(|axis| (shape[axis..].iter().product::<usize>() * dtype.size()) as isize).collect()
}

/// Computes a piece of every result, or without a piece all of them.
pub type Compute<'a> = Box<dyn Fn(Option<&Piece>, Vec<ViewMut>) -> Result<()> + Sync + 'a>;

/// Appends a form of some consecutive values of every result.
pub type Encode<'a> = dyn Fn(&[Column], &mut Vec<u8>) + Sync + 'a;

pub struct Results<'a> {
    pub layouts: Vec<Layout>,
    /// Those of the results' masks, which are computed after them.
    mask_layouts: Vec<Layout>,
    compute: Compute<'a>,
    engine: &'a Engine,
    in_pieces: bool,
    /// The whole results, once they are in memory.
    held: Option<Vec<Array>>,
}

/// What a worker keeps from one piece to the next.
#[derive(Default)]
struct Batch {
    piece: Piece,
    arrays: Vec<Array>,
    encoded: Vec<u8>,
}

impl<'a> Results<'a> {
    /// `compute` fills outputs that have these `layouts`: the results, and then any masks.
    pub fn new(engine: &'a Engine, mut layouts: Vec<Layout>, compute: Compute<'a>) -> Results<'a> {
        let mask_layouts = layouts.split_off(engine.masks.results());
        let in_pieces = engine.program.function().is_element_wise();
        Results { layouts, mask_layouts, compute, engine, in_pieces, held: None }
    }

    /// The outputs of the engine's function, for a run that is broadcast to `shape` too.
    pub fn of(engine: &'a Engine, bindings: &'a [Binding], shape: &'a [usize]) -> Result<Results<'a>> {
        let (program, call) = (&engine.program, bind(engine.call().shape(shape), bindings, None)?);
        let layout = |((dtype, shape), name): ((DType, &[usize]), &String)| Layout {
            name: name.clone(),
            dtype,
            shape: shape.into(),
        };
        let layouts: Vec<Layout> =
            program.prepare(&call, &[])?.outputs().zip(program.function().outputs()).map(layout).collect();
        let whole = layouts[0].shape.clone();
        let strips = strips(engine, &call, &layouts);
        let has_strips = strips.is_some();
        let compute = move |piece: Option<&Piece>, mut outs: Vec<ViewMut>| {
            let Some(piece @ Piece { origin, shape, points }) = piece else {
                return Ok(program.prepare(&call, &[])?.run_into(&mut outs)?);
            };
            if let Some(strips) = &strips {
                strips.run(&call, piece, &mut outs)?;
            } else {
                let call = bind(engine.call().shape(shape).shard(origin, &whole), bindings, Some(piece))?;
                program.prepare(&call, &[])?.run_into(&mut outs)?;
            }
            files(bindings).for_each(|file| file.release(&whole, points.clone()));
            Ok(())
        };
        let results = Results::new(engine, layouts, Box::new(compute));
        Ok(Results { in_pieces: results.in_pieces || has_strips, ..results })
    }

    /// Whether the results have one shape, and each piece of it can be computed alone.
    pub fn comes_in_pieces(&self) -> bool {
        self.in_pieces
    }

    pub fn bytes(&self) -> usize {
        self.layouts.iter().map(Layout::bytes).fold(0, usize::saturating_add)
    }

    /// Computes every result whole.
    pub fn compute_into(&self, outs: Vec<ViewMut>) -> Result<()> {
        (self.compute)(None, outs)
    }

    /// Computes every result whole and keeps it in memory, unless that has been done.
    pub fn hold(&mut self) -> Result<Vec<Column<'_>>> {
        if self.held.is_none() {
            let mut arrays = self.zeros(None)?;
            self.compute_into(views(&mut arrays))?;
            self.held = Some(arrays);
        }
        Ok(self.engine.masks.columns(self.held.as_deref().unwrap_or_default()))
    }

    fn zeros(&self, shape: Option<&[usize]>) -> Result<Vec<Array>> {
        let layouts = self.layouts.iter().chain(&self.mask_layouts);
        layouts.map(|layout| Ok(Array::zeros(layout.dtype, shape.unwrap_or(&layout.shape))?)).collect()
    }

    /// Passes the results on in row-major pieces: to `encode`, several at once, and then in order to
    /// `write`, with what `encode` made of them. The results have one shape, or a single element that repeats.
    pub fn stream(
        &mut self,
        encode: Option<&Encode>,
        mut write: impl FnMut(&[Column], &[u8]) -> Result<()> + Send,
    ) -> Result<()> {
        /// Text takes many times the bytes of the values that it shows.
        const EXPANSION: usize = 8;
        if !self.comes_in_pieces() {
            self.hold()?;
        }
        let whole = &self.layouts.iter().find(|layout| layout.points() != 1).unwrap_or(&self.layouts[0]).shape;
        let point_bytes: usize = self.layouts.iter().map(|layout| layout.dtype.size()).sum();
        let most = || (self.engine.piece_bytes() / if encode.is_some() { EXPANSION } else { 1 } / point_bytes).max(1);
        let (points, mut next) = (whole.iter().product::<usize>(), 0);
        // The library shares each piece among the threads; a second worker only keeps the writing busy.
        let wanted = points.div_ceil(most()).min(if encode.is_some() { 16 } else { 2 });
        let workers = if wanted > 1 { wanted.min(rayon::current_num_threads()) } else { 1 };
        let take = |batch: &mut Batch| {
            if next == points {
                return Ok(false);
            }
            batch.piece = piece_at(whole, next, most());
            next = batch.piece.points.end;
            Ok(true)
        };
        let work = |batch: &mut Batch| {
            if self.held.is_none() {
                if batch.arrays.first().is_none_or(|array| array.shape() != batch.piece.shape) {
                    batch.arrays = self.zeros(Some(&batch.piece.shape))?;
                }
                let compute = || (self.compute)(Some(&batch.piece), views(&mut batch.arrays));
                self.engine.paced(batch.piece.points.len() * point_bytes, compute)?;
            }
            batch.encoded.clear();
            encode.inspect(|encode| encode(&self.columns(&batch.arrays, &batch.piece.points), &mut batch.encoded));
            Ok(())
        };
        in_order(workers, take, work, |batch| write(&self.columns(&batch.arrays, &batch.piece.points), &batch.encoded))
    }

    fn columns<'s>(&'s self, computed: &'s [Array], points: &std::ops::Range<usize>) -> Vec<Column<'s>> {
        match &self.held {
            Some(held) => self.engine.masks.columns(held).into_iter().map(|all| all.part(points.clone())).collect(),
            None => self.engine.masks.columns(computed),
        }
    }
}

/// The strips of a call that has views, look-ups or shifts, if its outputs are large and can be cut up alike.
fn strips(engine: &Engine, call: &Call, layouts: &[Layout]) -> Option<Strips> {
    /// Smaller results are computed whole.
    const LEAST_BYTES: usize = 16 << 20;
    let (function, whole) = (engine.program.function(), &layouts[0]);
    let bytes = layouts.iter().map(Layout::bytes).fold(0, usize::saturating_add);
    let have_one_shape = layouts.iter().all(|layout| layout.shape == whole.shape);
    if !function.has_moves() || function.is_random() || bytes < LEAST_BYTES || !have_one_shape {
        return None;
    }
    let sample = piece_at(&whole.shape, 0, whole.points() / (bytes / LEAST_BYTES * 8));
    Strips::new(engine.program.evaluator(), call, &sample)
}

fn views(arrays: &mut [Array]) -> Vec<ViewMut<'_>> {
    arrays.iter_mut().map(Array::view_mut).collect()
}

/// The largest box of at most `most` consecutive points that starts at the point `first`.
fn piece_at(whole: &[usize], first: usize, most: usize) -> Piece {
    let slab = Slab::new(whole, first, most);
    Piece { origin: slab.corner().into(), shape: slab.extents().into(), points: first..first + slab.points() }
}
