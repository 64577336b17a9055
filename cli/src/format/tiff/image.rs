//! One image of a TIFF file: where its chunks are, and how to decode one.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use pointfuse::DType;

use super::codec::Codec;
use super::directory::{Directory, tag};
use super::refuse;
use super::samples::{Predictor, RowFormat};
use crate::format::photo;
use crate::input::Input;

/// The most pixels along a side, as in GDAL.
pub const LONGEST_SIDE: usize = i32::MAX as usize;
/// The most bytes of all the bands, and of one row of a chunk.
const MOST_BYTES: u128 = 1 << 44;
const LONGEST_ROW: usize = 32 << 20;
/// A chunk of up to so many bytes is decoded in one piece.
pub const LARGEST_WHOLE_CHUNK: usize = 16 << 20;
/// A larger chunk is decoded in batches of rows, each of about so many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// The values of the tag `SAMPLE_FORMAT`.
pub fn sample_format(dtype: DType) -> u64 {
    match dtype {
        _ if dtype.is_complex() => 6,
        _ if dtype.is_float() => 3,
        _ if dtype.is_signed() => 2,
        _ => 1,
    }
}

pub struct Image {
    pub input: Arc<Input>,
    /// The rows and the columns, of the whole and of a chunk.
    pub shape: [usize; 2],
    pub chunk_shape: [usize; 2],
    pub bands: usize,
    pub dtype: DType,
    /// The element that a chunk is full of if it is *sparse*: if the file leaves it out.
    pub fill: [u8; 16],
    format: RowFormat,
    codec: Codec,
    /// What is left out of each JPEG chunk, and whether its colours are stored as luma and chroma.
    jpeg_tables: Vec<u8>,
    is_luma_and_chroma: bool,
    /// Where each chunk is in the file, and how long. They go by band if bands are apart, then by row and column.
    offsets: Vec<u64>,
    lengths: Vec<u64>,
}

impl Image {
    pub fn new(directory: &Directory) -> io::Result<Image> {
        const LUMA_AND_CHROMA: u64 = 6;
        let size = |tag: u16, default: u64, what: &str, most: usize| match directory.integer(tag, default)? {
            size if (1..=most as u64).contains(&size) => Ok(size as usize),
            size => refuse!("it claims {size} {what}, and may have from 1 to {most}"),
        };
        let shape = [size(tag::HEIGHT, 0, "rows", LONGEST_SIDE)?, size(tag::WIDTH, 0, "columns", LONGEST_SIDE)?];
        let (bands, is_tiled) = (size(tag::BANDS, 1, "bands", u16::MAX.into())?, directory.has(tag::TILE_WIDTH));
        let chunk_shape = match is_tiled {
            true => [
                size(tag::TILE_HEIGHT, 0, "rows in a tile", LONGEST_SIDE)?,
                size(tag::TILE_WIDTH, 0, "columns in a tile", LONGEST_SIDE)?,
            ],
            false => [size(tag::STRIP_HEIGHT, u32::MAX.into(), "rows in a strip", usize::MAX)?.min(shape[0]), shape[1]],
        };
        let codec = Codec::of(directory.integer(tag::COMPRESSION, Codec::None as u64)?)?;
        let format = row_format(directory, codec, bands)?;
        let is_luma_and_chroma = directory.integer(tag::PHOTOMETRIC, 0)? == LUMA_AND_CHROMA;
        if is_luma_and_chroma && codec != Codec::Jpeg {
            refuse!("it holds YCbCr colours, which are read only with JPEG compression");
        }
        let [offsets, lengths] = match directory.has(tag::TILE_OFFSETS) {
            true => [tag::TILE_OFFSETS, tag::TILE_BYTES],
            false => [tag::STRIP_OFFSETS, tag::STRIP_BYTES],
        };
        let image = Image {
            input: directory.input.clone(),
            shape,
            chunk_shape,
            bands,
            dtype: format.dtype,
            fill: [0; 16],
            format,
            codec,
            jpeg_tables: directory.bytes(tag::JPEG_TABLES)?,
            is_luma_and_chroma,
            offsets: directory.integers(offsets)?,
            lengths: directory.integers(lengths)?,
        };
        image.check()?;
        Ok(image)
    }

    /// An image like this one, whose bands lie plainly in `input`, one after another.
    pub fn unpacked(&self, input: Arc<Input>) -> Image {
        let (dtype, predictor) = (self.dtype, Predictor::None);
        let format = RowFormat { dtype, bits: 8 * dtype.size(), interleaved: 1, predictor, is_swapped: false };
        let lengths = vec![(self.shape[0] * format.bytes(self.shape[1])) as u64; self.bands];
        let offsets = (0..self.bands as u64).map(|band| band * lengths[0]).collect();
        let (chunk_shape, codec) = (self.shape, Codec::None);
        Image { input, chunk_shape, format, codec, jpeg_tables: Vec::new(), offsets, lengths, ..*self }
    }

    /// Refuses sizes that the file cannot hold, before any memory is set aside for them.
    fn check(&self) -> io::Result<()> {
        let ([rows, columns], bands) = (self.shape, self.bands);
        let product = |factors: [usize; 4]| factors.into_iter().map(|factor| factor as u128).product::<u128>();
        let (size, [chunk_rows, chunk_columns], interleaved) =
            (self.dtype.size(), self.chunk_shape, self.interleaved());
        if product([rows, columns, bands, size]).max(product([chunk_rows, chunk_columns, interleaved, size]))
            > MOST_BYTES
        {
            refuse!(
                "it claims {bands} by {rows} by {columns} elements, in chunks of {chunk_rows} by {chunk_columns}, and the limit is 16 TiB"
            );
        }
        if chunk_columns * interleaved * size > LONGEST_ROW {
            refuse!(
                "it claims {chunk_columns} pixels in a row of a strip or tile, and such a row may have {LONGEST_ROW} bytes"
            );
        }
        let [down, across] = self.chunk_counts();
        let (count, listed) = (down * across * (bands / interleaved), self.offsets.len().min(self.lengths.len()));
        if listed < count {
            refuse!(
                "it is damaged: it claims {rows} by {columns} pixels, which need {count} strips or tiles, and it lists {listed}"
            );
        }
        if self.chunk_bytes() > LARGEST_WHOLE_CHUNK && self.lengths[..count].contains(&0) {
            refuse!("it claims a strip or tile of {} bytes, and stores none of them", self.chunk_bytes());
        }
        for chunk in (0..count).filter(|&chunk| self.lengths[chunk] > 0) {
            self.input.check_holds(self.offsets[chunk], self.lengths[chunk])?;
            let (stored, needed) = (self.lengths[chunk], self.area_of(chunk)[0].len() * self.row_bytes());
            if stored.saturating_mul(self.codec.greatest_ratio()) < needed as u64 {
                refuse!("it is damaged: it claims that {stored} bytes hold a strip or tile of {needed}");
            }
        }
        Ok(())
    }

    /// How many bands a chunk has: one, or all.
    pub fn interleaved(&self) -> usize {
        self.format.interleaved
    }

    fn row_bytes(&self) -> usize {
        self.format.bytes(self.chunk_shape[1])
    }

    /// The bytes of a chunk once it is decoded.
    pub fn chunk_bytes(&self) -> usize {
        self.chunk_shape[0] * self.chunk_shape[1] * self.interleaved() * self.dtype.size()
    }

    /// How many chunks there are down the image, and across it.
    pub fn chunk_counts(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.shape[axis].div_ceil(self.chunk_shape[axis]))
    }

    /// The numbers of the chunks that hold these rows and columns of a band.
    pub fn chunks_of(&self, band: usize, area: &[Range<usize>; 2]) -> impl Iterator<Item = usize> + use<> {
        let [rows, columns] = [0, 1].map(|axis| match area[axis].is_empty() {
            true => 0..0,
            false => area[axis].start / self.chunk_shape[axis]..area[axis].end.div_ceil(self.chunk_shape[axis]),
        });
        let ([down, across], plane) = (self.chunk_counts(), band / self.interleaved());
        rows.flat_map(move |row| columns.clone().map(move |column| (plane * down + row) * across + column))
    }

    /// The bands that a chunk has.
    pub fn bands_of(&self, chunk: usize) -> Range<usize> {
        let [down, across] = self.chunk_counts();
        let first = chunk / (down * across) * self.interleaved();
        first..first + self.interleaved()
    }

    /// The rows and the columns of the image that a chunk has.
    pub fn area_of(&self, chunk: usize) -> [Range<usize>; 2] {
        let [down, across] = self.chunk_counts();
        [(0, chunk / across % down), (1, chunk % across)].map(|(axis, position)| {
            position * self.chunk_shape[axis]..self.shape[axis].min((position + 1) * self.chunk_shape[axis])
        })
    }

    /// Whether any part of a row can be [read](Self::read_row) without the rest of its chunk.
    pub fn is_plain(&self) -> bool {
        self.codec == Codec::None && !self.format.is_packed()
    }

    /// Reads these columns of one row of a chunk of a [plain](Self::is_plain) image, unless the chunk is sparse.
    pub fn read_row(&self, chunk: usize, row: usize, columns: Range<usize>, stored: &mut Vec<u8>) -> io::Result<bool> {
        if self.lengths[chunk] == 0 {
            return Ok(false);
        }
        let [own_rows, own_columns] = self.area_of(chunk);
        let skipped = (row - own_rows.start) * self.row_bytes() + self.format.bytes(columns.start - own_columns.start);
        stored.resize(self.format.bytes(columns.len()), 0);
        self.input.read_into(self.offsets[chunk] + skipped as u64, stored)?;
        self.format.restore(stored);
        Ok(true)
    }

    /// Fills `out` with one band of a row that has been read. A sparse chunk has no `row`, and gives the fill value.
    pub fn extract(&self, row: Option<&[u8]>, band: usize, out: &mut [u8]) {
        match row {
            Some(row) => self.format.extract(row, band % self.interleaved(), out),
            None => self.fill_in(out),
        }
    }

    fn fill_in(&self, out: &mut [u8]) {
        let size = self.dtype.size();
        out.chunks_exact_mut(size).for_each(|element| element.copy_from_slice(&self.fill[..size]));
    }

    /// Decodes some `bands` of a chunk. `give` gets a batch of the image's rows, and their elements by band, row and
    /// column. There is one batch, unless the chunk is larger than [`LARGEST_WHOLE_CHUNK`].
    pub fn decode(
        &self,
        chunk: usize,
        bands: &[usize],
        mut give: impl FnMut(Range<usize>, Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let ([rows, columns], row_bytes) = (self.area_of(chunk), self.row_bytes());
        let damaged = |error: io::Error| {
            let why =
                if error.kind() == io::ErrorKind::UnexpectedEof { "it ends early".into() } else { error.to_string() };
            io::Error::other(format!(
                "the strip or tile at row {}, column {} is damaged: {why}",
                rows.start, columns.start
            ))
        };
        let (offset, length) = (self.offsets[chunk], self.lengths[chunk]);
        let is_whole = self.chunk_bytes() <= LARGEST_WHOLE_CHUNK;
        let batch_rows = if is_whole { self.chunk_shape[0] } else { BATCH_BYTES.div_ceil(row_bytes) };
        let (mut stored, mut decoder) = (vec![0; batch_rows * row_bytes], None);
        if length > 0 {
            // Nothing grows by much when it is compressed.
            let is_short = is_whole && length <= 2 * stored.len() as u64 + (1 << 16);
            let decoded = match is_short {
                true => self.decode_at_once(&self.input.read(offset, length)?, &mut stored).map_err(damaged)?,
                false => None,
            };
            match decoded {
                Some(bytes) if bytes < rows.len() * row_bytes => {
                    return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
                }
                Some(_) => {}
                None => {
                    let part = BufReader::with_capacity(length.min(1 << 16) as usize, self.input.part(offset, length));
                    decoder = Some(self.codec.decoder(part).map_err(damaged)?);
                }
            }
        }
        for first in rows.clone().step_by(batch_rows) {
            let batch = first..rows.end.min(first + batch_rows);
            let stored = &mut stored[..batch.len() * row_bytes];
            decoder.iter_mut().try_for_each(|decoder| decoder.read_exact(stored)).map_err(damaged)?;
            let mut elements = vec![0; bands.len() * batch.len() * columns.len() * self.dtype.size()];
            match length {
                0 => self.fill_in(&mut elements),
                _ => self.separate(stored, bands, &mut elements),
            }
            give(batch, elements)?;
        }
        if let Some(decoder) = decoder.filter(|_| self.codec.has_checksum()) {
            io::copy(&mut decoder.take(self.chunk_bytes() as u64), &mut io::sink()).map_err(damaged)?;
        }
        Ok(())
    }

    fn decode_at_once(&self, stored: &[u8], out: &mut [u8]) -> io::Result<Option<usize>> {
        if self.codec != Codec::Jpeg {
            return self.codec.decode_at_once(stored, out);
        }
        // The tables are a JPEG file too. Its last marker and the chunk's first are dropped.
        let whole = match (self.jpeg_tables.split_last_chunk::<2>(), stored.get(2..)) {
            (Some((tables, _)), Some(rest)) => [tables, rest].concat(),
            _ => stored.to_vec(),
        };
        photo::decode_jpeg_chunk(&whole, [self.chunk_shape[1], self.interleaved()], self.is_luma_and_chroma, out)
            .map(Some)
    }

    /// Turns stored rows into the elements of some bands.
    fn separate(&self, stored: &mut [u8], bands: &[usize], elements: &mut [u8]) {
        let rows = stored.len() / self.row_bytes();
        let width = elements.len() / bands.len() / rows;
        for (number, row) in stored.chunks_exact_mut(self.row_bytes()).enumerate() {
            self.format.restore(row);
            for (plane, band) in bands.iter().enumerate() {
                self.extract(Some(row), *band, &mut elements[(plane * rows + number) * width..][..width]);
            }
        }
    }
}

fn row_format(directory: &Directory, codec: Codec, bands: usize) -> io::Result<RowFormat> {
    const UNSIGNED: u64 = 1;
    const UNTYPED: u64 = 4;
    let (bits, kind) = (directory.integer(tag::BITS, 1)?, directory.integer(tag::SAMPLE_FORMAT, UNSIGNED)?);
    let kind = if kind == UNTYPED { UNSIGNED } else { kind };
    let size = if kind == UNSIGNED && (1..16).contains(&bits) { bits.next_multiple_of(8) } else { bits };
    let fits = |dtype: &DType| {
        !matches!(dtype, DType::Bool | DType::BF16) && sample_format(*dtype) == kind && 8 * dtype.size() as u64 == size
    };
    let Some(dtype) = DType::ALL.into_iter().find(fits).filter(|_| codec != Codec::Jpeg || bits == 8) else {
        let kind = ["unsigned integers", "integers", "floats", "", "complex integers", "complex numbers"]
            .get((kind as usize).wrapping_sub(1))
            .unwrap_or(&"numbers of an unknown kind");
        refuse!("it holds {bits}-bit {kind}; convert it, as with `gdal_translate -ot`");
    };
    let predictor = match directory.integer(tag::PREDICTOR, 1)? {
        number if number == 1 || !codec.takes_predictor() => Predictor::None,
        2 if size == bits && !dtype.is_complex() => Predictor::Samples,
        3 if dtype.is_float() => Predictor::Bytes,
        number => refuse!("it has the predictor {number}, which is not read for {bits}-bit samples of {dtype}"),
    };
    if directory.integer(tag::FILL_ORDER, 1)? != 1 {
        refuse!("the bits of its bytes are reversed; convert it, as with `gdal_translate`");
    }
    let interleaved = if directory.integer(tag::PLANAR, 1)? == 1 { bands } else { 1 };
    let is_swapped = directory.form.is_big_endian != cfg!(target_endian = "big");
    Ok(RowFormat { dtype, bits: bits as usize, interleaved, predictor, is_swapped })
}
