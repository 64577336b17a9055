//! NumPy's .npy format: a header that is a Python dictionary, then the elements.

use std::ops::Range;

use pointfuse::{DType, View};

use super::signature;
use crate::binding::MOST_AXES;
use crate::failure::{Failure, Result, quoted};
use crate::input::Input;
use crate::mapping::Mapping;
use crate::piece::{row_major, strided_window};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// No header of a plain array comes near this many bytes.
const LONGEST_HEADER: usize = 1 << 16;

/// An array in a file, mapped into memory.
pub struct Npy {
    pub input: Input,
    mapping: Mapping,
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
    /// The array that fills a file.
    pub fn new(input: Input) -> Result<Npy> {
        let size = input.size() as usize;
        Npy::within(input, 0..size)
    }

    /// The array that fills these bytes of a file.
    pub fn within(input: Input, bytes: Range<usize>) -> Result<Npy> {
        let mapping = Mapping::of(&input).map_err(|error| input.failure(error))?;
        let mut header = Header::read(mapping.bytes().get(bytes.clone()).unwrap_or_default())
            .map_err(|why| Failure::Job(format!("{} {why}", input.path.display())))?;
        header.start += bytes.start;
        Ok(Npy { input, mapping, header })
    }

    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    pub fn dtype(&self) -> DType {
        self.header.dtype
    }

    pub fn is_fortran(&self) -> bool {
        self.header.fortran
    }

    /// Reverses the order of the axes.
    pub fn transpose(&mut self) {
        self.header.shape.reverse();
        self.header.fortran ^= true;
    }

    /// Releases the pages that were probably read for these `elements` of a result of the shape `whole`. The guess is that
    /// the first tenth of the result reads the first tenth of a row-major file, and so on. A wrong guess only costs time.
    pub fn release(&self, whole: &[usize], elements: Range<usize>) {
        let Header { dtype, fortran, ref shape, start, .. } = self.header;
        if !fortran && shape.len() == whole.len() && shape.first() != Some(&1) {
            let [own, all] = [&shape[..], whole].map(|shape| shape.iter().product::<usize>() as u128);
            let place = |element: usize| start + (element as u128 * own / all.max(1)) as usize * dtype.size();
            self.mapping.release(place(elements.start)..place(elements.end));
        }
    }

    /// See [`Mapping::keep_releasing`].
    pub fn keep_releasing(&self) {
        self.mapping.keep_releasing();
    }

    /// The part that has these positions along each axis.
    pub fn view(&self, window: &[Range<usize>]) -> Result<View<'_>> {
        let Header { dtype, swapped, fortran, ref shape, start } = self.header;
        let strides = match fortran {
            true => row_major(&shape.iter().rev().copied().collect::<Vec<_>>(), dtype).into_iter().rev().collect(),
            false => row_major(shape, dtype),
        };
        let view = strided_window(&self.mapping.bytes()[start..], dtype, &strides, window)?;
        Ok(if swapped { view.byte_swapped() } else { view })
    }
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
            None => {
                return Err(match signature::describe(file) {
                    Some(kind) => format!(
                        "is {kind}; an array is read from a .npy, .npz, GeoTIFF, PNG or JPEG file, and a table with `--table`"
                    ),
                    None => {
                        "is not a .npy file, a GeoTIFF or a picture; a CSV or TSV file is read with `--table`".into()
                    }
                });
            }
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
        let given = descr.trim_start_matches(['<', '>', '|', '=']);
        let dtype = DType::ALL.into_iter().find(|&dtype| code(dtype).is_some_and(|code| code == given));
        let dtype = dtype.ok_or_else(|| {
            let advice = match given {
                "V2" => "if that stands for bfloat16, which the format cannot name, save it as float32",
                _ => "convert it to bool, an integer type, float16, float32, float64, complex64 or complex128",
            };
            format!("holds the NumPy type {}; {advice}", quoted(descr))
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

/// NumPy's code for a type, without the byte order. It has none for `bf16`.
fn code(dtype: DType) -> Option<String> {
    (dtype != DType::BF16).then(|| format!("{}{}", &dtype.name()[..1], dtype.size()))
}

/// The header of an array in this machine's byte order.
pub fn header(dtype: DType, shape: &[usize], fortran: bool) -> Vec<u8> {
    let order = match dtype.size() {
        1 => '|',
        _ if cfg!(target_endian = "little") => '<',
        _ => '>',
    };
    let (code, fortran) = (code(dtype).expect("bf16 has been refused"), if fortran { "True" } else { "False" });
    let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
    let shape = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': {fortran}, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:<0$}\n", length - 1).as_bytes()].concat()
}
