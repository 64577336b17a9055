//! The arguments of a job, whole or a window of each at a time.

use std::borrow::Cow;
use std::sync::Arc;

use pointfuse::arrange::Dependence;
use pointfuse::{Call, View};

use crate::binding::Binding;
use crate::failure::Result;
use crate::format::tiff::image::Image;
use crate::mapping::Scratch;
use crate::piece::{Window, row_major, shape_of, window_of};
use crate::raster::Raster;
use crate::raster::reader::Reader;

/// The most bytes of decoded chunks that are kept, for all the rasters together.
pub const CACHED_BYTES: usize = 96 << 20;
/// Whole rasters of up to so many bytes are decoded into memory, and larger ones into temporary files.
const LARGEST_COPY: usize = 16 << 20;

pub struct Sources<'a> {
    pub bindings: &'a [Binding],
    /// One for each image, however many of its bands are bound.
    pub readers: Vec<Reader>,
    /// Whether rasters are unpacked and mapped, so that a window of any size takes no memory.
    pub maps_rasters: bool,
}

impl<'a> Sources<'a> {
    /// `dependence` lists the bindings in their order. Without one, the job reads all of each.
    pub fn new(bindings: &'a [Binding], dependence: Option<&Dependence>) -> Sources<'a> {
        let covered = |at: usize| match dependence {
            Some(known) => known.arguments[at].iter().map(|reading| reading.covered.clone()).collect(),
            None => bindings[at].value.whole(),
        };
        let mut sources = Sources { bindings, readers: Vec::new(), maps_rasters: true };
        for (_, raster) in crate::raster::among(bindings) {
            if !sources.readers.iter().any(|reader| Arc::ptr_eq(&reader.image, &raster.image)) {
                let parts = sources.rasters_of(&raster.image).map(|(at, raster)| raster.locate(&covered(at)));
                sources.readers.push(Reader::new(raster.image.clone(), &parts.collect::<Vec<_>>()));
            }
        }
        sources
    }

    /// The bindings that are bands of an image, each with its position.
    fn rasters_of(&self, image: &Image) -> impl Iterator<Item = (usize, &'a Raster)> + use<'a> {
        let address = std::ptr::from_ref(image);
        let rasters = self.bindings.iter().enumerate().filter_map(|(at, binding)| Some((at, binding.value.raster()?)));
        rasters.filter(move |(_, raster)| Arc::as_ptr(&raster.image) == address)
    }

    pub fn reader(&self, raster: &Raster) -> &Reader {
        self.readers.iter().find(|reader| Arc::ptr_eq(&reader.image, &raster.image)).expect("each image has a reader")
    }

    /// The raster that a binding is, unless the job reads none of its elements.
    fn read_raster<'b>(&self, binding: &'b Binding) -> Option<&'b Raster> {
        binding.value.raster().filter(|raster| self.reader(raster).reads_any_of(raster.bands()))
    }

    /// The bytes of all that the job reads of the rasters.
    pub fn raster_bytes(&self) -> usize {
        self.readers.iter().map(Reader::bytes).sum()
    }

    /// The bytes of the rasters' windows.
    pub fn window_bytes(&self, windows: &[Window]) -> usize {
        let bytes = |(binding, window): (&Binding, &Window)| {
            Some(shape_of(window).iter().product::<usize>() * self.read_raster(binding)?.image.dtype.size())
        };
        self.bindings.iter().zip(windows).filter_map(bytes).sum()
    }

    /// For each reader, the bytes of the chunks that it needs for several sets of windows together.
    pub fn cached_bytes(&self, sets: &[Vec<Window>]) -> Vec<usize> {
        let of_set = |reader: &Reader, windows: &Vec<Window>| {
            let read = self.rasters_of(&reader.image).filter(|(_, raster)| reader.reads_any_of(raster.bands()));
            let areas = read.map(|(at, raster)| raster.locate(&windows[at]).1);
            areas.map(|area| reader.cached_bytes(&area)).max().unwrap_or(0)
        };
        let of_all = |reader| sets.iter().map(|windows| of_set(reader, windows)).fold(0, usize::saturating_add);
        self.readers.iter().map(of_all).collect()
    }

    /// Makes each reader's cache large enough for the chunks of these windows, which are all in use at one time. A raster
    /// whose chunks would take too much memory is unpacked instead.
    pub fn prepare_for(&self, sets: &[Vec<Window>]) -> Result<()> {
        if self.maps_rasters {
            return self
                .readers
                .iter()
                .filter(|reader| reader.bytes() > 0)
                .try_for_each(|reader| reader.whole().map(drop));
        }
        let (mut needs, mut left) =
            (Vec::from_iter(self.cached_bytes(sets).into_iter().zip(&self.readers)), CACHED_BYTES);
        needs.sort_by_key(|&(bytes, _)| bytes);
        for (bytes, reader) in needs {
            if bytes <= left {
                left -= bytes;
                reader.set_cached_bytes(bytes);
            } else {
                reader.unpack()?;
            }
        }
        Ok(())
    }

    /// Does `work` with a call that has these windows as its arguments. Without `windows`, it has the whole of each.
    pub fn with_call<T>(
        &self,
        call: Call,
        windows: Option<&[Window]>,
        work: impl FnOnce(Call) -> Result<T>,
    ) -> Result<T> {
        let wholes = || self.bindings.iter().map(|binding| binding.value.whole()).collect::<Vec<_>>().into();
        let (is_piece, windows) = (windows.is_some(), windows.map_or_else(wholes, Cow::Borrowed));
        let is_small =
            || self.window_bytes(&windows) <= LARGEST_COPY && self.readers.iter().all(Reader::has_small_chunks);
        let is_mapped = if is_piece { self.maps_rasters } else { !is_small() };
        let read = |(binding, window): (&Binding, &Window)| match self.read_raster(binding).filter(|_| !is_mapped) {
            Some(raster) => {
                let (bands, area) = raster.locate(window);
                self.reader(raster).read(bands, &area)
            }
            None => Ok(Vec::new()),
        };
        let copies = self.bindings.iter().zip(&*windows).map(read).collect::<Result<Vec<_>>>()?;
        let mut call = if is_mapped && !self.readers.is_empty() { call.workspace(Scratch::workspace) } else { call };
        for ((binding, window), copy) in self.bindings.iter().zip(&*windows).zip(&copies) {
            let arg = match self.read_raster(binding) {
                None => binding.value.arg(window)?,
                Some(raster) if is_mapped => {
                    let Image { shape: [rows, columns], dtype, .. } = *raster.image;
                    let bands = &self.reader(raster).whole()?[raster.bands().start * rows * columns * dtype.size()..];
                    window_of(bands, dtype, &raster.shape(), window)?.into()
                }
                Some(raster) => {
                    let (dtype, shape) = (raster.image.dtype, shape_of(window));
                    View::from_bytes(copy, dtype, 0, &shape, &row_major(&shape, dtype))?.into()
                }
            };
            call.push(Some(&binding.name), arg);
        }
        work(call)
    }
}
