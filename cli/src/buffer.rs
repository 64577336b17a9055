//! Memory for the elements of one result, or of a piece of it.

use memmap2::MmapMut;
use pointfuse::{Array, DType, ViewMut};

use crate::failure::Result;
use crate::mapping::Scratch;
use crate::piece::row_major;

const HUGE_PAGE: usize = 2 << 20;
/// A buffer of at least so many bytes gets huge pages. So it never takes more than twice its size.
const LEAST_HUGE: usize = HUGE_PAGE / 2;

pub enum Buffer {
    Array(Array),
    Huge(HugePages),
    Scratch(Scratch),
    /// Elements that have been computed elsewhere.
    Copy(Vec<u8>),
}

impl Buffer {
    /// Room in memory for an array of this type and shape.
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Buffer> {
        let bytes = shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent));
        match bytes.filter(|&bytes| cfg!(target_os = "linux") && bytes >= LEAST_HUGE).and_then(HugePages::new) {
            Some(pages) => Ok(Buffer::Huge(pages)),
            None => Ok(Buffer::Array(Array::zeros(dtype, shape)?)),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Buffer::Array(array) => array.bytes(),
            Buffer::Huge(HugePages { map, used }) => &map[used.clone()],
            Buffer::Scratch(scratch) => scratch.bytes(),
            Buffer::Copy(bytes) => bytes,
        }
    }

    /// The buffer as an output. It must have been made for this type and shape.
    pub fn view_mut(&mut self, dtype: DType, shape: &[usize]) -> Result<ViewMut<'_>> {
        let bytes = match self {
            Buffer::Array(array) => return Ok(array.view_mut()),
            Buffer::Huge(HugePages { map, used }) => &mut map[used.clone()],
            Buffer::Scratch(scratch) => scratch.as_mut(),
            Buffer::Copy(bytes) => bytes,
        };
        row_major_view(bytes, dtype, shape)
    }
}

pub fn row_major_view<'a>(bytes: &'a mut [u8], dtype: DType, shape: &[usize]) -> Result<ViewMut<'a>> {
    Ok(ViewMut::from_bytes(bytes, dtype, 0, shape, &row_major(shape, dtype))?)
}

/// Memory that lies wholly in huge pages, if the system has them.
///
/// The command touches most of its memory only once, so page faults are much of a short job: those of two buffers of
/// 2 MiB took a quarter of the time of `a + b` on a million elements.
pub struct HugePages {
    map: MmapMut,
    used: std::ops::Range<usize>,
}

impl HugePages {
    fn new(bytes: usize) -> Option<HugePages> {
        // There is room to start at a huge page, and to end with a whole one. Pages that are not touched cost nothing.
        let map = MmapMut::map_anon(bytes.checked_add(2 * HUGE_PAGE)?).ok()?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        Some(HugePages { map, used: start..start + bytes })
    }
}
