//! NumPy's .npy format: a header that is a Python dictionary, then the elements.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use pointfuse::{DType, View};

use super::signature;
use crate::binding::MOST_AXES;
use crate::failure::{Failure, Result, quoted};
use crate::results::row_major;
#[cfg(unix)]
use crate::signals::MappingGuard;
use crate::stamp::Stamp;

const MAGIC: &[u8] = b"\x93NUMPY";
/// No header of a plain array comes near this many bytes.
const LONGEST_HEADER: usize = 1 << 16;

/// An array in a file, mapped into memory.
pub struct Npy {
    path: PathBuf,
    #[cfg(unix)]
    _guard: MappingGuard,
    map: Mmap,
    stamp: Stamp,
    header: Header,
}

struct Header {
    dtype: DType,
    swapped: bool,
    fortran: bool,
    shape: Vec<usize>,
    /// Where the elements begin.
    start: usize,
}

impl Npy {
    pub fn open(path: &Path) -> Result<Npy> {
        let name = path.display();
        let (map, stamp) = map(path).map_err(|error| Failure::reading(&name, error))?;
        #[cfg(unix)]
        let _guard = MappingGuard::new(
            &map,
            &format!("cannot read {name}: it was cut short during the run, or its disk failed"),
        );
        let header = Header::read(&map).map_err(|why| Failure::Job(format!("{name} {why}")))?;
        Ok(Npy {
            path: path.into(),
            #[cfg(unix)]
            _guard,
            map,
            stamp,
            header,
        })
    }

    /// Fails if the file has changed since it was opened, because the results may then mix old and new values.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(false).map_err(|error| Failure::reading(self.path.display(), error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dtype(&self) -> DType {
        self.header.dtype
    }

    pub fn axes(&self) -> usize {
        self.header.shape.len()
    }

    pub fn is_fortran(&self) -> bool {
        self.header.fortran
    }

    /// Reverses the order of the axes.
    pub fn transpose(&mut self) {
        self.header.shape.reverse();
        self.header.fortran ^= true;
    }

    /// Unmaps the pages that these elements of a result of the shape `whole` have probably read: those that lie as far
    /// into the file, if it is row-major. They stay in the system's cache, but no longer count as this process's memory.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub fn release(&self, whole: &[usize], elements: Range<usize>) {
        let Header { dtype, fortran, ref shape, start, .. } = self.header;
        #[cfg(unix)]
        if !fortran && shape.len() == whole.len() && shape.first() != Some(&1) {
            let [own, all] = [&shape[..], whole].map(|shape| shape.iter().product::<usize>() as u128);
            let place = |element: usize| start + (element as u128 * own / all.max(1)) as usize * dtype.size();
            let (offset, bytes) = (place(elements.start), place(elements.end) - place(elements.start));
            // SAFETY: the map is of a file and never written to, so its pages read the same if they are needed again.
            let _ = unsafe { self.map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, bytes) };
        }
    }

    /// The part that `positions` picks, given each axis, counted from the last, and its extent.
    pub fn view(&self, positions: impl Fn(usize, usize) -> Range<usize>) -> Result<View<'_>> {
        let Header { dtype, swapped, fortran, ref shape, mut start } = self.header;
        let mut shape = shape.clone();
        let strides = match fortran {
            true => row_major(&shape.iter().rev().copied().collect::<Vec<_>>(), dtype).into_iter().rev().collect(),
            false => row_major(&shape, dtype),
        };
        for (axis, (extent, &stride)) in shape.iter_mut().zip(&strides).rev().enumerate() {
            let picked = positions(axis, *extent);
            start += picked.start * stride as usize;
            *extent = picked.len();
        }
        let view = View::from_bytes(&self.map, dtype, start, &shape, &strides)?;
        Ok(if swapped { view.byte_swapped() } else { view })
    }
}

/// Maps a file. What comes from a pipe is first copied to a temporary file.
fn map(path: &Path) -> io::Result<(Mmap, Stamp)> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        let (mut copy, mut start) = (tempfile::tempfile()?, Vec::new());
        file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start)?;
        io::copy(&mut start.as_slice().chain(file.take(if start == MAGIC { u64::MAX } else { 0 })), &mut copy)?;
        file = copy;
    }
    // SAFETY: this process never writes to the file: an output of the same name replaces it by rename.
    // If another process does, the stamp or the guard on the mapping makes the job fail.
    let map = unsafe { Mmap::map(&file) }?;
    Ok((map, Stamp::new(file)?))
}

impl Header {
    /// Checks the header against the file's size. An error is the rest of a sentence about the file.
    fn read(file: &[u8]) -> Result<Header, String> {
        let cut = || String::from("is cut short inside its header");
        let (length, rest) = match file.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ref rest @ ..]) => (usize::from(u16::from_le_bytes([a, b])), rest),
            Some(&[2 | 3, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
            Some([] | [1..=3, ..]) => return Err(cut()),
            Some([version, ..]) => return Err(format!("is in version {version} of the .npy format, which is unknown")),
            None if file.starts_with(b"PK") => return Err("is an archive, not a .npy file: unzip it first".into()),
            None if let Some(kind) = signature::describe(file) => {
                return Err(format!("is {kind}; an array is read from a plain .npy file, and a table with `--table`"));
            }
            None => return Err("is not a .npy file; a CSV or TSV file is read with `--table`".into()),
        };
        if length > LONGEST_HEADER {
            return Err(format!("claims a header of {length} bytes, and the limit is {LONGEST_HEADER}"));
        }
        let (text, elements) = rest.split_at_checked(length).ok_or_else(cut)?;
        let text = String::from_utf8_lossy(text).replace('"', "'");
        let text: String = text.split_whitespace().collect();
        let damaged = |key: &str| format!("has a damaged header: its `{key}` is missing or wrong");
        let value =
            |key: &str| text.split_once(&format!("'{key}':")).map(|(_, value)| value).ok_or_else(|| damaged(key));
        let between = |key, open, close| {
            Ok::<_, String>(
                value(key)?.strip_prefix(open).and_then(|text| text.split_once(close)).ok_or_else(|| damaged(key))?.0,
            )
        };
        if value("descr")?.starts_with('[') {
            return Err("holds records: save each field as an array of its own".into());
        }
        let descr = between("descr", '\'', '\'')?;
        let dtype = DType::ALL.into_iter().find(|&dtype| descr.trim_start_matches(['<', '>', '|', '=']) == code(dtype));
        let dtype = dtype.ok_or_else(|| {
            format!("holds the NumPy type {}; convert it to bool, an integer type, float32, float64, complex64 or complex128", quoted(descr))
        })?;
        let fortran = match value("fortran_order")?.split([',', '}']).next() {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(damaged("fortran_order")),
        };
        // Python 2 wrote an `L` after each extent.
        let extents =
            between("shape", '(', ')')?.split_terminator(',').map(|extent| extent.trim_end_matches('L').parse());
        let shape: Vec<usize> = extents.collect::<Result<_, _>>().map_err(|_| damaged("shape"))?;
        let size = shape.iter().try_fold(dtype.size(), |size, &extent| size.checked_mul(extent.max(1)));
        let size = size
            .filter(|&size| size <= isize::MAX as usize && shape.len() <= MOST_AXES)
            .ok_or_else(|| damaged("shape"))?;
        let size = if shape.contains(&0) { 0 } else { size };
        // `numpy.save` can be called again on an open file; anything else after the elements is a lie.
        if elements.get(size..).is_none_or(|after| !after.is_empty() && !after.starts_with(MAGIC)) {
            let (fault, held) = (if elements.len() < size { "is cut short" } else { "is too long" }, elements.len());
            return Err(format!("{fault}: its header promises {size} bytes of elements, and it has {held}"));
        }
        let swapped = descr.starts_with(if cfg!(target_endian = "little") { '>' } else { '<' });
        Ok(Header { dtype, swapped, fortran, shape, start: file.len() - elements.len() })
    }
}

/// NumPy's code for a type, without the byte order.
fn code(dtype: DType) -> String {
    format!("{}{}", &dtype.name()[..1], dtype.size())
}

/// The header of an array in this machine's byte order.
pub fn header(dtype: DType, shape: &[usize], fortran: bool) -> Vec<u8> {
    let order = match dtype.size() {
        1 => '|',
        _ if cfg!(target_endian = "little") => '<',
        _ => '>',
    };
    let (code, fortran) = (code(dtype), if fortran { "True" } else { "False" });
    let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
    let shape = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': {fortran}, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:<0$}\n", length - 1).as_bytes()].concat()
}
