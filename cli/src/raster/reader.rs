//! Reads windows of an image, for a job that is computed in pieces.
//!
//! Chunks are decoded as they are needed, and cached. Where that would take too much memory, or the job needs the whole
//! image at once, the image is first *unpacked*: decoded into a temporary file, from which any window is cheap to read.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::cache::Cache;
use crate::failure::{Failure, Result};
use crate::format::tiff::image::{Image, LARGEST_WHOLE_CHUNK};
use crate::input::{At, zeros};
use crate::mapping::Mapping;
use crate::pipeline::{in_order, workers_within_memory};

/// Some rows and columns.
pub type Area = [Range<usize>; 2];

pub struct Reader {
    pub image: Arc<Image>,
    /// All that the job reads of it. Other elements of a window are left as zeros.
    bands: Vec<usize>,
    area: Area,
    cache: Cache,
    unpacked: OnceLock<Image>,
    mapping: OnceLock<Mapping>,
}

fn overlap(a: &Area, b: &Area) -> Area {
    [0, 1].map(|axis| a[axis].start.max(b[axis].start)..a[axis].end.min(b[axis].end))
}

impl Reader {
    /// The reader for a job that reads these `parts`: some bands, each within an area.
    pub fn new(image: Arc<Image>, parts: &[(Range<usize>, Area)]) -> Reader {
        let parts = parts.iter().filter(|(_, area)| !area.iter().any(Range::is_empty));
        let bands: BTreeSet<usize> = parts.clone().flat_map(|(bands, _)| bands.clone()).collect();
        let hull = |axis: usize| {
            let ranges = parts.clone().map(|(_, area)| area[axis].clone());
            ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
        };
        let (cache, unpacked, mapping) = Default::default();
        Reader { image, bands: bands.into_iter().collect(), area: [hull(0), hull(1)], cache, unpacked, mapping }
    }

    /// The bytes of all that the job reads.
    pub fn bytes(&self) -> usize {
        self.bands.len() * self.area[0].len() * self.area[1].len() * self.image.dtype.size()
    }

    pub fn reads_any_of(&self, bands: Range<usize>) -> bool {
        self.bands.get(self.bands.partition_point(|&band| band < bands.start)).is_some_and(|band| bands.contains(band))
    }

    /// The bands that the job reads, in groups that share their chunks.
    fn groups(&self) -> impl Iterator<Item = &[usize]> {
        self.bands.chunks(self.image.interleaved())
    }

    /// Whether reading one of its bands after another would decode each chunk many times.
    pub fn has_many_interleaved_bands(&self) -> bool {
        self.groups().any(|bands| bands.len() > 4)
    }

    /// Whether a window can be read without unpacking it first.
    pub fn has_small_chunks(&self) -> bool {
        self.needs_no_cache() || self.image.chunk_bytes() <= LARGEST_WHOLE_CHUNK
    }

    fn needs_no_cache(&self) -> bool {
        self.image.is_plain() || self.unpacked.get().is_some()
    }

    /// The memory that a thread takes to decode a chunk.
    pub fn decoding_bytes(&self) -> usize {
        if self.needs_no_cache() { 0 } else { 2 * self.image.chunk_bytes().min(LARGEST_WHOLE_CHUNK) }
    }

    /// The most bytes of chunks that one area touches, if the image is cut into areas of this size and alignment.
    pub fn cached_bytes(&self, area: &Area) -> usize {
        let touched = |axis: usize| {
            let (Range { start, end }, side) = (area[axis].clone(), self.image.chunk_shape[axis]);
            let period = side.min(end - start).max(1);
            let is_aligned = [start, end, side].iter().all(|position| position % period == 0);
            let count = if is_aligned { (end - start).div_ceil(side) } else { (end - start - 1).div_ceil(side) + 1 };
            count.min(self.image.chunk_counts()[axis])
        };
        if self.needs_no_cache() || area.iter().any(Range::is_empty) {
            0
        } else if self.has_small_chunks() {
            touched(0) * touched(1) * self.band_bytes_of_chunk() * self.bands.len()
        } else {
            usize::MAX
        }
    }

    fn band_bytes_of_chunk(&self) -> usize {
        self.image.chunk_bytes() / self.image.interleaved()
    }

    pub fn set_cached_bytes(&self, bytes: usize) {
        let group = self.groups().next().map_or(1, <[usize]>::len);
        self.cache.set_capacity(bytes / (self.band_bytes_of_chunk() * group));
    }

    /// The elements of a window, by band, row and column.
    pub fn read(&self, bands: Range<usize>, window: &Area) -> Result<Vec<u8>> {
        let read = || {
            let size = self.image.dtype.size();
            let mut window = WindowBuffer { bands, area: window, size, elements: Vec::new() };
            window.elements = zeros(window.bands.len() * window.band_bytes())?;
            match self.unpacked.get().unwrap_or(&self.image) {
                image if image.is_plain() => self.read_plain(image, &mut window)?,
                _ => self.read_cached(&mut window)?,
            }
            Ok(window.elements)
        };
        read().map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Failure {
        self.image.input.failure(error)
    }

    fn read_plain(&self, image: &Image, window: &mut WindowBuffer) -> io::Result<()> {
        let (wanted, mut stored) = (overlap(window.area, &self.area), Vec::new());
        let bands: Vec<usize> = self.bands.iter().copied().filter(|band| window.bands.contains(band)).collect();
        for group in bands.chunks(image.interleaved()) {
            for chunk in image.chunks_of(group[0], &wanted) {
                let [rows, columns] = overlap(&image.area_of(chunk), &wanted);
                for row in rows {
                    let is_present = image.read_row(chunk, row, columns.clone(), &mut stored)?;
                    for &band in group {
                        image.extract(is_present.then_some(&stored), band, window.row(band, row, &columns));
                    }
                }
            }
        }
        Ok(())
    }

    fn read_cached(&self, window: &mut WindowBuffer) -> io::Result<()> {
        let (image, wanted) = (&self.image, overlap(window.area, &self.area));
        let groups = self.groups().filter(|group| group.iter().any(|band| window.bands.contains(band)));
        let chunks: Vec<usize> = groups.flat_map(|group| image.chunks_of(group[0], &wanted)).collect();
        let decode = |chunk: usize| {
            let mut whole = Vec::new();
            image.decode(chunk, self.bands_in(chunk), |_, elements| {
                whole = elements;
                Ok(())
            })?;
            Ok(whole)
        };
        self.cache.read(&chunks, decode, |at, elements| {
            let (own, bands) = (image.area_of(chunks[at]), self.bands_in(chunks[at]));
            let [rows, columns] = overlap(&own, &wanted);
            let (planes, asked) = (elements.chunks(elements.len() / bands.len()), window.bands.clone());
            for (&band, elements) in bands.iter().zip(planes).filter(|(band, _)| asked.contains(band)) {
                for row in rows.clone() {
                    let first = ((row - own[0].start) * own[1].len() + columns.start - own[1].start) * window.size;
                    let out = window.row(band, row, &columns);
                    out.copy_from_slice(&elements[first..][..out.len()]);
                }
            }
        })
    }

    /// The bands of a chunk that the job reads.
    fn bands_in(&self, chunk: usize) -> &[usize] {
        let all = self.image.bands_of(chunk);
        let [first, end] = [all.start, all.end].map(|band| self.bands.partition_point(|&own| own < band));
        &self.bands[first..end]
    }

    /// Decodes what the job reads into a temporary file, unless that has been done. The first call must not overlap another.
    pub fn unpack(&self) -> Result<&Image> {
        if let Some(unpacked) = self.unpacked.get() {
            return Ok(unpacked);
        }
        let (image, size) = (&*self.image, self.image.dtype.size());
        let [row_bytes, band_bytes] = [image.shape[1], image.shape[0] * image.shape[1]].map(|count| count * size);
        let copy = |file: &std::fs::File, chunk: usize| {
            let (bands, [_, columns]) = (self.bands_in(chunk), image.area_of(chunk));
            image.decode(chunk, bands, |rows, elements| {
                // Whole rows follow one another in the file.
                let rows_at_once = if columns.len() == image.shape[1] { rows.len() } else { 1 };
                let starts =
                    bands.iter().flat_map(|band| rows.clone().step_by(rows_at_once).map(move |row| (band, row)));
                starts.zip(elements.chunks(rows_at_once * columns.len() * size)).try_for_each(|((band, row), run)| {
                    At { file, offset: (band * band_bytes + row * row_bytes + columns.start * size) as u64 }
                        .write_all(run)
                })
            })
        };
        let input = image.input.converted(|file| {
            file.set_len((image.bands * band_bytes) as u64)?;
            let mut chunks = self.groups().flat_map(|group| image.chunks_of(group[0], &self.area));
            let take = |chunk: &mut usize| Ok(chunks.next().map(|next| *chunk = next).is_some());
            let workers = workers_within_memory(3 * image.chunk_bytes().min(LARGEST_WHOLE_CHUNK));
            in_order(workers, take, |chunk| copy(file, *chunk), |_| Ok(()))
        });
        let unpacked = image.unpacked(input.map_err(|error| self.failure(error))?.into());
        Ok(self.unpacked.get_or_init(|| unpacked))
    }

    /// The elements of all its bands, once it is unpacked and mapped into memory. The first call must not overlap another.
    pub fn whole(&self) -> Result<&[u8]> {
        if self.mapping.get().is_none() {
            let mapping = Mapping::of(&self.unpack()?.input).map_err(|error| self.failure(error))?;
            self.mapping.get_or_init(|| mapping).keep_releasing();
        }
        Ok(self.mapping.get().expect("it has been mapped").bytes())
    }
}

/// A window that is being read.
struct WindowBuffer<'a> {
    bands: Range<usize>,
    area: &'a Area,
    /// The bytes of an element.
    size: usize,
    elements: Vec<u8>,
}

impl WindowBuffer<'_> {
    fn band_bytes(&self) -> usize {
        self.area[0].len() * self.area[1].len() * self.size
    }

    /// The place of these columns of a row of the image.
    fn row(&mut self, band: usize, row: usize, columns: &Range<usize>) -> &mut [u8] {
        let within = (row - self.area[0].start) * self.area[1].len() + columns.start - self.area[1].start;
        let start = (band - self.bands.start) * self.band_bytes() + within * self.size;
        &mut self.elements[start..][..columns.len() * self.size]
    }
}
