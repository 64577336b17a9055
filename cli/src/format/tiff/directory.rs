//! The directories of a TIFF file: lists of tags, each with some numbers or a text.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::{SIGNATURES, refuse};
use crate::input::Input;

/// The numbers of the tags, from TIFF 6.0, GeoTIFF 1.1 and GDAL.
pub mod tag {
    pub const SUBFILE_TYPE: u16 = 254;
    pub const WIDTH: u16 = 256;
    pub const HEIGHT: u16 = 257;
    pub const BITS: u16 = 258;
    pub const COMPRESSION: u16 = 259;
    pub const PHOTOMETRIC: u16 = 262;
    pub const FILL_ORDER: u16 = 266;
    pub const STRIP_OFFSETS: u16 = 273;
    pub const ORIENTATION: u16 = 274;
    pub const BANDS: u16 = 277;
    pub const STRIP_HEIGHT: u16 = 278;
    pub const STRIP_BYTES: u16 = 279;
    pub const PLANAR: u16 = 284;
    pub const PREDICTOR: u16 = 317;
    pub const TILE_WIDTH: u16 = 322;
    pub const TILE_HEIGHT: u16 = 323;
    pub const TILE_OFFSETS: u16 = 324;
    pub const TILE_BYTES: u16 = 325;
    pub const EXTRA_SAMPLES: u16 = 338;
    pub const SAMPLE_FORMAT: u16 = 339;
    pub const JPEG_TABLES: u16 = 347;
    pub const PIXEL_SCALE: u16 = 33550;
    pub const TIE_POINTS: u16 = 33922;
    pub const TRANSFORMATION: u16 = 34264;
    pub const GEO_KEYS: u16 = 34735;
    pub const GEO_DOUBLES: u16 = 34736;
    pub const GEO_TEXT: u16 = 34737;
    pub const METADATA: u16 = 42112;
    pub const NO_DATA: u16 = 42113;
    pub const RPC: u16 = 50844;
}

/// The types of a tag's values.
const BYTE: u64 = 1;
const TEXT: u64 = 2;
const SHORT: u64 = 3;
const LONG: u64 = 4;
const OPAQUE: u64 = 7;
const DOUBLE: u64 = 12;
const LONG_LONG: u64 = 16;

/// The most values of one tag. An image has two tags with one for each chunk, and both are held in memory.
pub const MOST_VALUES: u64 = 1 << 22;

/// A file starts with so many bytes, of which a classic one uses half.
pub const HEADER_BYTES: u64 = 16;

fn size_of_type(kind: u64) -> Option<u64> {
    match kind {
        BYTE | TEXT | OPAQUE => Some(1),
        SHORT => Some(2),
        LONG => Some(4),
        DOUBLE | LONG_LONG => Some(8),
        _ => None,
    }
}

/// How a file writes its numbers.
#[derive(Clone, Copy)]
pub struct Form {
    pub is_big_endian: bool,
    /// Whether it is a BigTIFF, whose offsets have 64 bits.
    pub is_big: bool,
}

impl Form {
    /// The bytes of an offset, and of the count of a tag's values.
    fn word(self) -> usize {
        if self.is_big { 8 } else { 4 }
    }

    /// The bytes of the count of a directory's entries.
    fn count_bytes(self) -> usize {
        if self.is_big { 8 } else { 2 }
    }

    /// An entry is a tag, a type, a count, and either the values or their offset.
    fn entry_bytes(self) -> usize {
        4 + 2 * self.word()
    }

    fn number(self, bytes: &[u8]) -> u64 {
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }

    fn put(self, number: u64, size: usize, out: &mut Vec<u8>) {
        match self.is_big_endian {
            true => out.extend_from_slice(&number.to_be_bytes()[8 - size..]),
            false => out.extend_from_slice(&number.to_le_bytes()[..size]),
        }
    }

    /// The start of a file whose first directory is at this offset.
    pub fn header(self, first: u64) -> Vec<u8> {
        let mut header = SIGNATURES[2 * usize::from(self.is_big) + usize::from(self.is_big_endian)].to_vec();
        if self.is_big {
            // The size of an offset, and a field that is reserved.
            [8, 0].into_iter().for_each(|number| self.put(number, 2, &mut header));
        }
        self.put(first, self.word(), &mut header);
        header
    }
}

pub struct Directory<'a> {
    pub input: &'a Arc<Input>,
    pub form: Form,
    /// What follows each tag in its entry.
    entries: BTreeMap<u16, Vec<u8>>,
    next: u64,
}

impl<'a> Directory<'a> {
    pub fn first(input: &'a Arc<Input>) -> io::Result<Directory<'a>> {
        let header = input.read(0, HEADER_BYTES)?;
        let Some(kind) = SIGNATURES.iter().position(|signature| header.starts_with(signature)) else {
            refuse!("it is not a TIFF file");
        };
        let form = Form { is_big_endian: kind % 2 == 1, is_big: kind >= 2 };
        Directory::at(input, form, form.number(&header[form.word()..][..form.word()]))
    }

    pub fn next(&self) -> io::Result<Option<Directory<'a>>> {
        (self.next != 0).then(|| Directory::at(self.input, self.form, self.next)).transpose()
    }

    fn at(input: &'a Arc<Input>, form: Form, offset: u64) -> io::Result<Directory<'a>> {
        let count = form.number(&input.read(offset, form.count_bytes() as u64)?);
        if count > u16::MAX.into() {
            refuse!("it is damaged: a directory claims {count} tags");
        }
        let listed = count as usize * form.entry_bytes();
        let bytes = input.read(offset + form.count_bytes() as u64, (listed + form.word()) as u64)?;
        let entry = |entry: &[u8]| (form.number(&entry[..2]) as u16, entry[2..].to_vec());
        let entries = bytes[..listed].chunks(form.entry_bytes()).rev().map(entry).collect();
        Ok(Directory { input, form, entries, next: form.number(&bytes[listed..]) })
    }

    pub fn has(&self, tag: u16) -> bool {
        self.entries.contains_key(&tag)
    }

    /// The bytes of a tag's values, which have one of these types, and the size of each. An absent tag has none.
    fn values(&self, tag: u16, types: &[u64]) -> io::Result<(Vec<u8>, usize)> {
        let Some(entry) = self.entries.get(&tag) else { return Ok((Vec::new(), 1)) };
        let (count, field) = entry[2..].split_at(self.form.word());
        let (kind, count) = (self.form.number(&entry[..2]), self.form.number(count));
        let Some(size) = size_of_type(kind).filter(|_| types.contains(&kind)) else {
            refuse!("it is damaged: tag {tag} has the type {kind}");
        };
        if count > MOST_VALUES {
            refuse!("tag {tag} claims {count} values, and the limit is {MOST_VALUES}");
        }
        let bytes = match field.get(..(count * size) as usize) {
            Some(inline) => inline.to_vec(),
            None => self.input.read(self.form.number(field), count * size)?,
        };
        Ok((bytes, size as usize))
    }

    pub fn integers(&self, tag: u16) -> io::Result<Vec<u64>> {
        let (bytes, size) = self.values(tag, &[BYTE, SHORT, LONG, LONG_LONG])?;
        Ok(bytes.chunks(size).map(|bytes| self.form.number(bytes)).collect())
    }

    /// The value of a tag that has just one, or the same one for each band.
    pub fn integer(&self, tag: u16, default: u64) -> io::Result<u64> {
        let values = self.integers(tag)?;
        if values.iter().any(|&value| value != values[0]) {
            refuse!("its bands differ in tag {tag}, and must all have one type");
        }
        Ok(values.first().copied().unwrap_or(default))
    }

    pub fn doubles(&self, tag: u16) -> io::Result<Vec<f64>> {
        Ok(self.values(tag, &[DOUBLE])?.0.chunks(8).map(|bytes| f64::from_bits(self.form.number(bytes))).collect())
    }

    pub fn bytes(&self, tag: u16) -> io::Result<Vec<u8>> {
        Ok(self.values(tag, &[BYTE, TEXT, OPAQUE])?.0)
    }

    pub fn text(&self, tag: u16) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(tag)?).trim_end_matches('\0').into())
    }
}

/// The values of a tag that is to be written. A tag that has none is left out.
pub enum Values {
    Shorts(Vec<u64>),
    Longs(Vec<u64>),
    /// Places in the file.
    Offsets(Vec<u64>),
    Doubles(Vec<f64>),
    Text(Vec<u8>),
}

impl Values {
    /// Their type, and the bits of each.
    fn numbers(&self, form: Form) -> (u64, Vec<u64>) {
        match self {
            Values::Shorts(numbers) => (SHORT, numbers.clone()),
            Values::Offsets(numbers) if form.is_big => (LONG_LONG, numbers.clone()),
            Values::Longs(numbers) | Values::Offsets(numbers) => (LONG, numbers.clone()),
            Values::Doubles(numbers) => (DOUBLE, numbers.iter().map(|number| number.to_bits()).collect()),
            Values::Text(text) => {
                let end = text.last().filter(|&&last| last != 0).map(|_| 0);
                (TEXT, text.iter().copied().chain(end).map(u64::from).collect())
            }
        }
    }
}

pub type Tags = BTreeMap<u16, Values>;

/// A chain of directories with their values, which is to start at an even offset.
pub fn encode(directories: &[Tags], form: Form, start: u64) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, tags) in (1..).zip(directories) {
        let tags = tags.iter().map(|(&tag, values)| (tag, values.numbers(form)));
        let tags: Vec<_> = tags.filter(|(_, (_, numbers))| !numbers.is_empty()).collect();
        let listed = out.len() + form.count_bytes() + tags.len() * form.entry_bytes() + form.word();
        let (after, mut long_values) = (start + listed as u64, Vec::new());
        form.put(tags.len() as u64, form.count_bytes(), &mut out);
        for (tag, (kind, numbers)) in tags {
            let (size, mut field) = (size_of_type(kind).expect("the type is known") as usize, Vec::new());
            numbers.iter().for_each(|&number| form.put(number, size, &mut field));
            for (number, size) in [(tag.into(), 2), (kind, 2), (numbers.len() as u64, form.word())] {
                form.put(number, size, &mut out);
            }
            field.resize(field.len().next_multiple_of(2).max(form.word()), 0);
            if field.len() == form.word() {
                out.append(&mut field);
            } else {
                form.put(after + long_values.len() as u64, form.word(), &mut out);
                long_values.append(&mut field);
            }
        }
        form.put(if number < directories.len() { after + long_values.len() as u64 } else { 0 }, form.word(), &mut out);
        out.append(&mut long_values);
    }
    out
}
