//! Cuts the results into pieces, and puts those in an order in which what they read of the rasters stays cached.

use std::ops::Range;

use crate::binding::npy_files;
use crate::failure::Result;
use crate::piece::Piece;
use crate::pipeline::workers_within_memory;
use crate::results::Results;
use crate::slicer::Slicer;
use crate::sources::CACHED_BYTES;

/// The side of a GeoTIFF's tiles, which is also GDAL's default.
const TILE_SIDE: usize = 256;
/// TIFF requires a tile's sides to be multiples of this.
const LEAST_SIDE: usize = 16;
/// The most tiles that a block has side by side.
const TILES_IN_BLOCK: usize = 4;
/// A block is made smaller until its windows and its results take at most so many bytes.
const BLOCK_BYTES: usize = 8 << 20;

/// Pieces, and how many threads are to work on them.
pub struct Order<'a> {
    pub pieces: Box<dyn Iterator<Item = Piece> + Send + 'a>,
    pub workers: usize,
}

impl<'a> Order<'a> {
    /// The results in row-major order. If they are `encoded`, they take many times their own bytes.
    pub fn by_rows(results: &Results<'a>, is_encoded: bool) -> Result<Order<'a>> {
        const EXPANSION: usize = 8;
        let (whole, engine) = (results.shape().to_vec(), results.engine);
        let (points, point_bytes) =
            (whole.iter().product::<usize>(), results.point_bytes() * if is_encoded { EXPANSION } else { 1 });
        let Some(slicer) = results.active_slicer().filter(|slicer| !slicer.sources.readers.is_empty() && points > 0)
        else {
            // The library shares each piece among the threads; a second worker only keeps the writing busy.
            let wanted =
                points.div_ceil((engine.piece_bytes() / point_bytes).max(1)).min(if is_encoded { 16 } else { 2 });
            let workers = if wanted > 1 { wanted.min(rayon::current_num_threads()) } else { 1 };
            return Ok(Order { pieces: Box::new(slabs(whole, move || engine.piece_bytes() / point_bytes)), workers });
        };
        let most = (engine.piece_bytes() / (point_bytes + slicer.sources.raster_bytes() / points)).max(LEAST_SIDE);
        let piece = Piece::typical(&whole, most);
        let workers = workers(Some(slicer), &piece, point_bytes).min(points.div_ceil(most));
        // The pieces that are in hand at once, and every column beside them, since all those come before the next rows.
        let mut windows = slicer.windows(&Piece::typical(&whole, most * workers.max(2)));
        for (binding, window) in slicer.sources.bindings.iter().zip(&mut windows) {
            let Some(raster) = binding.value.raster() else { continue };
            *window.last_mut().expect("a raster has columns") = 0..raster.image.shape[1];
            let reader = slicer.sources.reader(raster);
            if reader.has_many_interleaved_bands() && raster.shape().len() == 3 && window[0].len() < raster.image.bands
            {
                reader.unpack()?;
            }
        }
        slicer.sources.prepare_for(&[windows])?;
        npy_files(slicer.sources.bindings).for_each(|file| file.keep_releasing());
        Ok(Order::on_workers(slabs(whole, move || most), workers))
    }

    /// A worker has much to do besides computing. So if there is one for each thread, each computes its pieces alone.
    fn on_workers(pieces: impl Iterator<Item = Piece> + Send + 'a, workers: usize) -> Order<'a> {
        let has_one_thread = workers >= rayon::current_num_threads();
        Order { pieces: Box::new(pieces.map(move |piece| Piece { has_one_thread, ..piece })), workers }
    }
}

/// Consecutive pieces. `most` is asked before each one how many points it may have.
fn slabs(whole: Vec<usize>, most: impl Fn() -> usize) -> impl Iterator<Item = Piece> {
    let (points, mut next) = (whole.iter().product::<usize>(), 0);
    std::iter::from_fn(move || {
        let piece = (next < points).then(|| Piece::at(&whole, next, most()))?;
        next = piece.points.end;
        Some(piece)
    })
}

/// The bytes of a piece's results, and of the windows that are read for it.
fn bytes_of(slicer: Option<&Slicer>, piece: &Piece, point_bytes: usize) -> usize {
    let copied = slicer.filter(|slicer| !slicer.sources.maps_rasters);
    let windows = copied.map_or(0, |slicer| slicer.sources.window_bytes(&slicer.windows(piece)));
    piece.shape.iter().product::<usize>() * point_bytes + windows
}

/// How many workers can each have a piece like this one, in its decoded and its encoded forms.
fn workers(slicer: Option<&Slicer>, piece: &Piece, point_bytes: usize) -> usize {
    let readers = slicer.iter().flat_map(|slicer| &slicer.sources.readers);
    let decoding = readers.map(|reader| reader.decoding_bytes()).max().unwrap_or(0);
    workers_within_memory(bytes_of(slicer, piece, 2 * point_bytes) + decoding)
}

/// The order for a tiled raster. A *block* is a few tiles side by side, with all their bands. A *swath* is some columns
/// from top to bottom, few enough that the chunks which one row of blocks shares with the next stay cached.
pub struct Blocks {
    whole: Vec<usize>,
    /// The rows and columns of a tile.
    pub tile: [usize; 2],
    /// The columns of a block.
    width: usize,
    /// The columns of a swath.
    swath: usize,
    workers: usize,
}

impl Blocks {
    /// Plans the order of results whose last two axes are rows and columns, and gets their sources ready for it.
    pub fn of(results: &Results) -> Result<Blocks> {
        let (whole, slicer, point_bytes) = (results.shape().to_vec(), results.active_slicer(), results.point_bytes());
        let sides: [usize; 2] = *whole.last_chunk().expect("a raster has rows and columns");
        let tile = sides.map(|side| side.next_multiple_of(LEAST_SIDE).min(TILE_SIDE));
        // What needs whole rows would be computed again for each block beside the first.
        let needs_rows = slicer.is_some_and(|slicer| slicer.margin(whole.len() - 1).is_none());
        let width = if needs_rows { sides[1].next_multiple_of(tile[1]) } else { TILES_IN_BLOCK * tile[1] };
        let mut blocks = Blocks { whole, tile, width, swath: sides[1], workers: 1 };
        while bytes_of(slicer, &blocks.sample(blocks.width), point_bytes) > BLOCK_BYTES {
            let [height, side] = blocks.tile;
            match blocks.width / side {
                tiles @ 2.. if !needs_rows || height == LEAST_SIDE => blocks.width = tiles / 2 * side,
                _ if height > LEAST_SIDE => blocks.tile[0] = (height / 2).next_multiple_of(LEAST_SIDE),
                _ if side > LEAST_SIDE => {
                    (blocks.tile[1], blocks.width) = [(side / 2).next_multiple_of(LEAST_SIDE); 2].into()
                }
                _ => break,
            }
        }
        let count = sides[0].div_ceil(blocks.tile[0]) * sides[1].div_ceil(blocks.width);
        blocks.workers = workers(slicer, &blocks.sample(blocks.width), point_bytes).min(count);
        let Some(slicer) = slicer else { return Ok(blocks) };
        let in_hand =
            |swath: usize| [swath, blocks.width * blocks.workers].map(|width| slicer.windows(&blocks.sample(width)));
        let fits = |swath: &usize| {
            slicer.sources.cached_bytes(&in_hand(*swath)).into_iter().fold(0, usize::saturating_add) <= CACHED_BYTES
        };
        let halved = |swath: &usize| (*swath > blocks.width).then(|| (swath / 2).next_multiple_of(blocks.width));
        let swath =
            std::iter::successors(Some(sides[1].next_multiple_of(blocks.width)), halved).find(fits).unwrap_or(sides[1]);
        slicer.sources.prepare_for(&in_hand(swath))?;
        npy_files(slicer.sources.bindings).for_each(|file| file.keep_releasing());
        Ok(Blocks { swath, ..blocks })
    }

    /// The piece that has these rows and columns, cut off at the edges of the results.
    fn piece(&self, area: [Range<usize>; 2]) -> Piece {
        let mut piece = Piece { origin: vec![0; self.whole.len()], shape: self.whole.clone(), ..Piece::default() };
        for (axis, positions) in (self.whole.len() - 2..).zip(area) {
            (piece.origin[axis], piece.shape[axis]) =
                (positions.start, positions.end.min(self.whole[axis]) - positions.start);
        }
        piece
    }

    /// A piece of one tile's height and of this width, which has neighbours on all sides if there is room for them.
    fn sample(&self, width: usize) -> Piece {
        let place = |size: usize, axis: usize| {
            if 2 * size <= self.whole[self.whole.len() - 2 + axis] { size..2 * size } else { 0..size }
        };
        self.piece([place(self.tile[0], 0), place(width, 1)])
    }

    pub fn into_order<'a>(self) -> Order<'a> {
        let [rows, columns] = *self.whole.last_chunk().expect("a raster has rows and columns");
        let Blocks { tile: [height, _], width, swath, workers, .. } = self;
        let corners = (0..columns).step_by(swath).flat_map(move |first| {
            let across = (first..columns.min(first + swath)).step_by(width);
            (0..rows).step_by(height).flat_map(move |top| across.clone().map(move |left| (top, left)))
        });
        Order::on_workers(corners.map(move |(top, left)| self.piece([top..top + height, left..left + width])), workers)
    }
}
