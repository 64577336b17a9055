//! Writes results as a tiled GeoTIFF. The tiles come first, as they are ready, and the directories last.

use std::path::Path;

use pointfuse::{DType, Scalar};

use super::codec::{Compression, Encoder};
use super::directory::{self, Form, HEADER_BYTES, Tags, Values, tag};
use super::georeference::Georeference;
use super::image::{LONGEST_SIDE, sample_format};
use super::no_data::NoData;
use super::samples::{Predictor, predict};
use super::{MASK, sidecars};
use crate::args::RasterOptions;
use crate::failure::{Failure, Result, fail, listed};
use crate::format::{Column, refuse_bf16};
use crate::order::Blocks;
use crate::output::Output;
use crate::piece::Piece;
use crate::results::{Layout, Results};

/// What the inputs hand on to a raster that is made of them.
#[derive(Default)]
pub struct Inherited {
    pub georeference: Georeference,
    pub no_data_values: Vec<Scalar>,
}

/// All that is known of the file before its first tile.
struct FileLayout {
    dtype: DType,
    bands: usize,
    shape: [usize; 2],
    tile: [usize; 2],
    compression: Compression,
    predictor: Predictor,
    no_data: Option<NoData>,
    /// Whether a mask marks the missing pixels, because no number can.
    has_mask: bool,
}

/// The tiles of one block of the results, and what a worker keeps from one block to the next.
#[derive(Default)]
struct Tiles {
    stored: Vec<u8>,
    /// The number of each tile, and its length. Those of the mask are numbered like one more band.
    listed: Vec<(usize, usize)>,
    has_holes: bool,
    encoder: Encoder,
    row: Vec<u8>,
    tile: Vec<u8>,
}

/// An error in `inherited` is reported only if the results have the shape and type of a raster, which is the more basic need.
pub fn write(
    results: &mut Results,
    options: &RasterOptions,
    inherited: Result<Inherited>,
    output: &mut Output,
) -> Result<()> {
    let ((dtype, bands, shape), inherited) = (bands_of(&results.layouts)?, inherited?);
    let can_be_missing = results.masks().any_can_be_missing();
    let no_data = match &options.nodata {
        Some(text) => Some(NoData::given(text, dtype)?),
        None if dtype.part().is_float() => Some(NoData::nan(dtype)),
        None if can_be_missing => NoData::outside(&results.masks().ranges, dtype, &inherited.no_data_values),
        None => None,
    };
    let compression = options.compress.unwrap_or_default();
    let predictor = match dtype {
        _ if !compression.codec.takes_predictor() || dtype.is_complex() => Predictor::None,
        _ if dtype.is_float() => Predictor::Bytes,
        _ => Predictor::Samples,
    };
    let blocks = Blocks::of(results)?;
    let (tile, has_mask) = (blocks.tile, can_be_missing && no_data.is_none());
    let file = FileLayout { dtype, bands, shape, tile, compression, predictor, no_data, has_mask };
    let count = file.tiles_in_band() * (bands + 1);
    let too_many = |()| Failure::Job(format!("out of memory: the raster has {count} tiles"));
    let table = || bytemuck::try_zeroed_vec::<u64>(count).map_err(too_many);
    let (mut offsets, mut lengths, mut end, mut has_holes) = (table()?, table()?, HEADER_BYTES, false);

    output.allow_any_order()?;
    output.put(&[0; HEADER_BYTES as usize])?;
    let encode = |block: &Piece, columns: &[Column], tiles: &mut Tiles| file.encode(block, columns, tiles);
    results.visit(blocks.into_order(), encode, |_, tiles| {
        for &(number, length) in &tiles.listed {
            (offsets[number], lengths[number], end) = (end, length as u64, end + length as u64);
        }
        has_holes |= tiles.has_holes;
        output.put(&tiles.stored)
    })?;

    let [mask_offsets, mask_lengths] =
        [&mut offsets, &mut lengths].map(|all| all.split_off(count - file.tiles_in_band()));
    let mut directories = vec![file.tags(offsets, lengths, &results.layouts)];
    inherited.georeference.write(&mut directories[0]);
    directories.extend(has_holes.then(|| file.mask_tags(mask_offsets, mask_lengths)));
    let (start, mut form) =
        (end.next_multiple_of(2), Form { is_big_endian: cfg!(target_endian = "big"), is_big: false });
    form.is_big =
        options.bigtiff || start + directory::encode(&directories, form, start).len() as u64 > u32::MAX.into();
    output.put(&[0][..(start - end) as usize])?;
    output.put(&directory::encode(&directories, form, start))?;
    output.put_at(0, &form.header(start))?;
    sidecars::warn_of_leftovers(Path::new(output.name()));
    Ok(())
}

/// The type of the file's samples, how many bands it has, and their shape.
fn bands_of(layouts: &[Layout]) -> Result<(DType, usize, [usize; 2])> {
    refuse_bf16(layouts, "a GeoTIFF")?;
    let Layout { dtype, shape, .. } = &layouts[0];
    let names = || listed(&layouts.iter().map(|layout| &layout.name).collect::<Vec<_>>());
    if layouts.iter().any(|layout| layout.shape != *shape) {
        fail!(Call, "the bands of a GeoTIFF have one shape, and {} do not", names());
    }
    if layouts.iter().any(|layout| layout.dtype != *dtype) {
        fail!(Call, "the bands of a GeoTIFF have one type, and {} do not: cast them, as in `f32(x)`", names());
    }
    let (bands, sides) = match shape[..] {
        [rows, columns] => (layouts.len(), [rows, columns]),
        [bands, rows, columns] if columns > 4 || bands <= 4 => (layouts.len().saturating_mul(bands), [rows, columns]),
        [_, _, _] => fail!(
            Call,
            "a GeoTIFF has its bands first, and the shape {shape:?} seems to have them last: write `transpose(x, (2, 0, 1))`"
        ),
        _ => fail!(
            Call,
            "a GeoTIFF is (rows, columns) or (bands, rows, columns), and the result has the shape {shape:?}"
        ),
    };
    if !(1..=u16::MAX.into()).contains(&bands) || !sides.iter().all(|side| (1..=LONGEST_SIDE).contains(side)) {
        fail!(
            Call,
            "a GeoTIFF has from 1 to {} bands and from 1 to {LONGEST_SIDE} pixels a side, not {shape:?}",
            u16::MAX
        );
    }
    Ok((if *dtype == DType::Bool { DType::U8 } else { *dtype }, bands, sides))
}

impl FileLayout {
    fn tiles_in_band(&self) -> usize {
        self.shape[0].div_ceil(self.tile[0]) * self.shape[1].div_ceil(self.tile[1])
    }

    /// Encodes a block, which has every band and is one tile high.
    fn encode(&self, block: &Piece, results: &[Column], tiles: &mut Tiles) -> Result<()> {
        let (&[.., top, left], &[.., rows, columns]) = (&block.origin[..], &block.shape[..]) else {
            unreachable!("a block has rows and columns")
        };
        let (points, width) = (rows * columns, self.tile[1]);
        let bands =
            results.iter().flat_map(|all| (0..all.len()).step_by(points).map(move |at| all.part(at..at + points)));
        let bands: Vec<Column> = bands.collect();
        let number = |band: usize, start: usize| {
            band * self.tiles_in_band() + top / self.tile[0] * self.shape[1].div_ceil(width) + (left + start) / width
        };
        tiles.stored.clear();
        tiles.listed.clear();
        for start in (0..columns).step_by(width) {
            let row_of = |band: usize, row: usize| {
                bands[band].part(row * columns + start..row * columns + columns.min(start + width))
            };
            for band in 0..self.bands {
                self.gather((0..rows).map(|row| row_of(band, row)), tiles).map_err(|[row, column]| {
                    let (value, row, column) = (self.no_data.map(|own| own.text()).unwrap_or_default(), top + row, left + start + column);
                    Failure::Job(format!("the result at row {row}, column {column} would read back as no-data: give another `--nodata` than {value}"))
                })?;
                tiles.add(number(band, start), self.compression)?;
            }
            if self.has_mask {
                self.gather_mask((0..rows).map(|row| row_of(0, row)), tiles);
                tiles.add(number(self.bands, start), Compression::default())?;
            }
        }
        let have_same_holes = |band: &Column| match (band.mask, bands[0].mask) {
            (Some(only), None) | (None, Some(only)) => only.iter().all(|&is_missing| is_missing == 0),
            (own, first) => own == first,
        };
        if self.has_mask && !bands[1..].iter().all(have_same_holes) {
            fail!(
                Job,
                "the bands are missing at different pixels, and any {} may be a result: give `--nodata`, or cast to a wider type",
                self.dtype
            );
        }
        Ok(())
    }

    /// Makes a tile of these rows. It fails with the row and the column of a result that equals the no-data value.
    fn gather<'a>(&self, rows: impl Iterator<Item = Column<'a>>, tiles: &mut Tiles) -> Result<(), [usize; 2]> {
        let (row_bytes, mut filled) = (self.tile[1] * self.dtype.size(), 0);
        tiles.tile.resize(self.tile[0] * row_bytes, 0);
        for (number, (row, out)) in rows.zip(tiles.tile.chunks_exact_mut(row_bytes)).enumerate() {
            tiles.row.clear();
            tiles.row.extend_from_slice(row.bytes);
            self.no_data
                .map_or(Ok(()), |no_data| no_data.fill(&mut tiles.row, row.mask))
                .map_err(|column| [number, column])?;
            tiles.row.resize(row_bytes, 0);
            predict(self.predictor, self.dtype, &tiles.row, out);
            filled += row_bytes;
        }
        tiles.tile[filled..].fill(0);
        Ok(())
    }

    /// Makes a tile with a bit for each pixel, which is 1 where it is present.
    fn gather_mask<'a>(&self, rows: impl Iterator<Item = Column<'a>>, tiles: &mut Tiles) {
        tiles.tile.clear();
        tiles.tile.resize(self.tile[0] * self.tile[1] / 8, u8::MAX);
        for (row, out) in rows.zip(tiles.tile.chunks_exact_mut(self.tile[1] / 8)) {
            for (pixels, byte) in row.mask.unwrap_or_default().chunks(8).zip(out) {
                *byte = !pixels.iter().rev().fold(0, |bits, &is_missing| bits >> 1 | u8::from(is_missing != 0) << 7);
                tiles.has_holes |= *byte != u8::MAX;
            }
        }
    }

    /// The tags that the raster and its mask share.
    fn tiling_tags(&self, offsets: Vec<u64>, lengths: Vec<u64>) -> Tags {
        let sizes = [tag::HEIGHT, tag::WIDTH, tag::TILE_HEIGHT, tag::TILE_WIDTH]
            .into_iter()
            .zip([self.shape, self.tile].concat());
        let places = [(tag::TILE_OFFSETS, Values::Offsets(offsets)), (tag::TILE_BYTES, Values::Longs(lengths))];
        sizes.map(|(tag, size)| (tag, Values::Longs(vec![size as u64]))).chain(places).collect()
    }

    fn tags(&self, offsets: Vec<u64>, lengths: Vec<u64>, layouts: &[Layout]) -> Tags {
        const GREY: u64 = 1;
        const RGB: u64 = 2;
        const BANDS_APART: u64 = 2;
        let (photometric, colours) = if (self.bands, self.dtype) == (3, DType::U8) { (RGB, 3) } else { (GREY, 1) };
        let shorts = [
            (tag::BANDS, vec![self.bands as u64]),
            (tag::BITS, vec![8 * self.dtype.size() as u64; self.bands]),
            (tag::SAMPLE_FORMAT, vec![sample_format(self.dtype); self.bands]),
            (tag::COMPRESSION, vec![self.compression.codec as u64]),
            (tag::PREDICTOR, if self.predictor == Predictor::None { Vec::new() } else { vec![self.predictor as u64] }),
            (tag::PHOTOMETRIC, vec![photometric]),
            (tag::EXTRA_SAMPLES, vec![0; self.bands - colours]),
            (tag::PLANAR, vec![BANDS_APART]),
        ];
        let mut tags = self.tiling_tags(offsets, lengths);
        tags.extend(shorts.map(|(tag, numbers)| (tag, Values::Shorts(numbers))));
        tags.extend(self.no_data.map(|no_data| (tag::NO_DATA, Values::Text(no_data.text().into()))));
        if layouts.len() == self.bands && layouts[0].name != "result" {
            tags.insert(tag::METADATA, Values::Text(descriptions(layouts).into()));
        }
        tags
    }

    fn mask_tags(&self, offsets: Vec<u64>, lengths: Vec<u64>) -> Tags {
        const TRANSPARENCY: u64 = 4;
        let shorts =
            [(tag::BITS, 1), (tag::COMPRESSION, Compression::default().codec as u64), (tag::PHOTOMETRIC, TRANSPARENCY)];
        let mut tags = self.tiling_tags(offsets, lengths);
        tags.extend(shorts.map(|(tag, number)| (tag, Values::Shorts(vec![number]))));
        tags.insert(tag::SUBFILE_TYPE, Values::Longs(vec![MASK]));
        tags
    }
}

impl Tiles {
    /// Compresses the tile that has been gathered.
    fn add(&mut self, number: usize, compression: Compression) -> Result<()> {
        let start = self.stored.len();
        (self.encoder.encode(compression, &self.tile, &mut self.stored))
            .map_err(|error| Failure::Job(format!("cannot compress a tile: {error}")))?;
        self.listed.push((number, self.stored.len() - start));
        Ok(())
    }
}

/// GDAL's XML that names each band after its result. GDAL unescapes a text twice.
fn descriptions(layouts: &[Layout]) -> String {
    let item = |(band, layout): (usize, &Layout)| {
        let name = layout.name.replace('&', "&amp;amp;").replace('<', "&amp;lt;").replace('>', "&amp;gt;");
        format!(r#"<Item name="DESCRIPTION" sample="{band}" role="description">{name}</Item>"#)
    };
    format!("<GDALMetadata>{}</GDALMetadata>", layouts.iter().enumerate().map(item).collect::<String>())
}
