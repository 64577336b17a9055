//! The results of a job, computed a piece at a time where the formula allows.

use pointfuse::{DType, ViewMut};

use crate::binding::Binding;
use crate::buffer::Buffer;
use crate::engine::Engine;
use crate::failure::{Failure, Result};
use crate::format::{Column, Format};
use crate::input::in_temporary_folder;
use crate::mapping::Scratch;
use crate::masks::Masks;
use crate::order::Order;
use crate::piece::Piece;
use crate::pipeline::in_order;
use crate::slicer::Slicer;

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
}

/// Computes a piece of every result. Without a piece, it computes the whole of each.
pub type Compute<'a> = Box<dyn Fn(Option<&Piece>, Vec<ViewMut>) -> Result<()> + Sync + 'a>;

/// Turns some consecutive values of every result into the bytes of a file, such as text or pixels, and appends those.
pub type Encode<'a> = dyn Fn(&[Column], &mut Vec<u8>) + Sync + 'a;

pub struct Results<'a> {
    pub layouts: Vec<Layout>,
    /// The layouts of the results' masks, which are computed after them.
    mask_layouts: Vec<Layout>,
    maker: Maker<'a>,
    pub engine: &'a Engine,
    /// The whole results and their masks, once they have been computed.
    held: Option<Vec<Buffer>>,
}

enum Maker<'a> {
    Formula(Slicer<'a>),
    Other(Compute<'a>),
}

/// What a worker keeps from one piece to the next.
#[derive(Default)]
struct Batch<S> {
    piece: Piece,
    buffers: Vec<Buffer>,
    /// The shape that the buffers have.
    shape: Option<Vec<usize>>,
    /// What `work` made of the piece.
    made: S,
}

impl<'a> Results<'a> {
    /// The result that `compute` fills any piece of.
    pub fn new(engine: &'a Engine, layout: Layout, compute: Compute<'a>) -> Results<'a> {
        Results { layouts: vec![layout], mask_layouts: Vec::new(), maker: Maker::Other(compute), engine, held: None }
    }

    /// The outputs of the engine's function, which are to be written in `format`. The arguments are broadcast with `shape`.
    pub fn of(engine: &'a Engine, bindings: &'a [Binding], shape: &'a [usize], format: Format) -> Result<Results<'a>> {
        let (slicer, mut layouts) = Slicer::new(engine, bindings, shape, format)?;
        let mask_layouts = layouts.split_off(engine.masks.results());
        Ok(Results { layouts, mask_layouts, maker: Maker::Formula(slicer), engine, held: None })
    }

    pub fn masks(&self) -> &Masks {
        &self.engine.masks
    }

    /// What computes the results of a formula, whether or not it can do so in pieces.
    pub fn slicer(&self) -> Option<&Slicer<'a>> {
        if let Maker::Formula(slicer) = &self.maker { Some(slicer) } else { None }
    }

    /// The slicer, if it will compute the pieces. It will not once the results are held whole.
    pub fn active_slicer(&self) -> Option<&Slicer<'a>> {
        self.slicer().filter(|slicer| slicer.has_pieces() && self.held.is_none())
    }

    /// Whether the results have one shape, and each piece of it can be computed alone.
    pub fn comes_in_pieces(&self) -> bool {
        self.slicer().is_none_or(Slicer::has_pieces)
    }

    /// The shape of the results. They must all have the same one, apart from single numbers, which repeat.
    pub fn shape(&self) -> &[usize] {
        &self.layouts.iter().find(|layout| layout.points() != 1).unwrap_or(&self.layouts[0]).shape
    }

    /// The bytes of one element of every result.
    pub fn point_bytes(&self) -> usize {
        self.layouts.iter().map(|layout| layout.dtype.size()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.layouts.iter().map(Layout::bytes).fold(0, usize::saturating_add)
    }

    pub fn reads_rasters(&self) -> bool {
        self.slicer().is_some_and(|slicer| !slicer.sources.readers.is_empty())
    }

    fn outputs(&self) -> impl Iterator<Item = &Layout> {
        self.layouts.iter().chain(&self.mask_layouts)
    }

    /// Computes a piece of every result. Without a piece, it computes the whole of each.
    pub fn compute_into(&self, piece: Option<&Piece>, mut outs: Vec<ViewMut>) -> Result<()> {
        match &self.maker {
            Maker::Formula(slicer) => slicer.run(piece, &mut outs),
            Maker::Other(compute) => compute(piece, outs),
        }
    }

    fn fill(&self, piece: Option<&Piece>, buffers: &mut [Buffer]) -> Result<()> {
        let views = buffers
            .iter_mut()
            .zip(self.outputs())
            .map(|(buffer, layout)| buffer.view_mut(layout.dtype, piece.map_or(&layout.shape, |piece| &piece.shape)));
        self.compute_into(piece, views.collect::<Result<_>>()?)
    }

    /// Computes every result whole and keeps it, unless that has been done.
    pub fn hold(&mut self) -> Result<Vec<Column<'_>>> {
        if self.held.is_none() && self.reads_rasters() && self.comes_in_pieces() {
            // In pieces, the rasters need not be unpacked.
            let mut gathered = vec![Vec::new(); self.outputs().count()];
            self.stream(None, |columns, _| {
                let outputs =
                    columns.iter().map(|column| column.bytes).chain(columns.iter().filter_map(|column| column.mask));
                gathered.iter_mut().zip(outputs).for_each(|(all, piece)| all.extend_from_slice(piece));
                Ok(())
            })?;
            self.held = Some(gathered.into_iter().map(Buffer::Copy).collect());
        } else if self.held.is_none() {
            let no_room =
                |error| Failure::Job(format!("the result is computed whole, and {}", in_temporary_folder(error)));
            let room = |layout: &Layout| match self.reads_rasters() && self.bytes() > Scratch::LEAST_BYTES {
                true => Scratch::new(layout.bytes()).map(Buffer::Scratch).map_err(no_room),
                false => Buffer::new(layout.dtype, &layout.shape),
            };
            let mut buffers = self.outputs().map(room).collect::<Result<Vec<_>>>()?;
            self.fill(None, &mut buffers)?;
            self.held = Some(buffers);
        }
        Ok(self.columns(self.held.as_deref().unwrap_or_default()))
    }

    fn columns<'s>(&self, buffers: &'s [Buffer]) -> Vec<Column<'s>> {
        let column =
            |(buffer, layout): (&'s Buffer, &Layout)| Column { dtype: layout.dtype, bytes: buffer.bytes(), mask: None };
        self.masks().paired(&buffers.iter().zip(self.outputs()).map(column).collect::<Vec<_>>())
    }

    /// Passes the results on in row-major pieces: to `encode`, several at once, and then in order to
    /// `write`, with what `encode` made of them. The results must have one [shape](Self::shape).
    pub fn stream(
        &mut self,
        encode: Option<&Encode>,
        mut write: impl FnMut(&[Column], &[u8]) -> Result<()> + Send,
    ) -> Result<()> {
        let work = |_: &Piece, columns: &[Column], encoded: &mut Vec<u8>| {
            encoded.clear();
            encode.inspect(|encode| encode(columns, encoded));
            Ok(())
        };
        self.visit(Order::by_rows(self, encode.is_some())?, work, |columns, encoded| write(columns, encoded))
    }

    /// Passes each piece to `work`, several at once, and then in order to `give`, with what `work` made of it.
    pub fn visit<S: Default>(
        &mut self,
        Order { mut pieces, workers }: Order,
        work: impl Fn(&Piece, &[Column], &mut S) -> Result<()> + Sync,
        mut give: impl FnMut(&[Column], &mut S) -> Result<()> + Send,
    ) -> Result<()> {
        if !self.comes_in_pieces() {
            self.hold()?;
        }
        let take = |batch: &mut Batch<S>| Ok(pieces.next().map(|piece| batch.piece = piece).is_some());
        let work = |Batch { piece, buffers, shape, made }: &mut Batch<S>| {
            match &self.held {
                Some(_) if piece.is_consecutive() => {}
                Some(held) => {
                    *buffers = held.iter().zip(self.outputs()).map(|(all, layout)| copy(all, layout, piece)).collect()
                }
                None => {
                    if shape.replace(piece.shape.clone()).as_ref() != Some(&piece.shape) {
                        let room = |layout: &Layout| Buffer::new(layout.dtype, &piece.shape);
                        *buffers = self.outputs().map(room).collect::<Result<_>>()?;
                    }
                    // Decoding is slow too, and a GPU would not help with it.
                    match self.reads_rasters() || !piece.is_consecutive() {
                        true => self.fill(Some(piece), buffers)?,
                        false => self
                            .engine
                            .timed(piece.points.len() * self.point_bytes(), || self.fill(Some(piece), buffers))?,
                    }
                }
            }
            work(piece, &self.columns_of(piece, buffers), made)
        };
        in_order(workers, take, work, |batch| give(&self.columns_of(&batch.piece, &batch.buffers), &mut batch.made))
    }

    fn columns_of<'s>(&'s self, piece: &Piece, buffers: &'s [Buffer]) -> Vec<Column<'s>> {
        match self.held.as_ref().filter(|_| piece.is_consecutive()) {
            Some(held) => self.columns(held).into_iter().map(|all| all.part(piece.points.clone())).collect(),
            None => self.columns(buffers),
        }
    }
}

/// A block of a whole output: some rows and columns of its last two axes, and all of any other.
fn copy(whole: &Buffer, layout: &Layout, block: &Piece) -> Buffer {
    let [[height, width], [top, left], [rows, columns]] = [&layout.shape, &block.origin, &block.shape]
        .map(|sizes| *sizes.last_chunk().expect("a block has rows and columns"));
    let (size, mut bytes) = (layout.dtype.size(), Vec::new());
    for band in whole.bytes().chunks(height * width * size) {
        (top..top + rows)
            .for_each(|row| bytes.extend_from_slice(&band[(row * width + left) * size..][..columns * size]));
    }
    Buffer::Copy(bytes)
}
