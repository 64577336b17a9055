//! Reads one array of a .npz archive.

use std::io::{self, Read};
use std::ops::Range;

use rawzip::{CompressionMethod, ZipArchive};

use super::refuse;
use crate::failure::{listed, quoted};
use crate::input::Input;
use crate::mapping::Mapping;

/// Finds the .npy file with the `wanted` name, or else the only one. It gives a file and the bytes that the array has in
/// it. That file is the archive itself, or a temporary one if the array is compressed.
pub fn member(input: Input, wanted: Option<&str>) -> io::Result<(Input, Range<usize>)> {
    let damaged = |error: rawzip::Error| io::Error::other(format!("it is a damaged archive: {error}"));
    let mapping = Mapping::of(&input)?;
    let archive = ZipArchive::from_slice(mapping.bytes()).map_err(damaged)?;
    let (mut entries, mut names, mut found) = (archive.entries(), Vec::new(), Vec::new());
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        let file_name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        let Some(name) = file_name.strip_suffix(".npy") else { continue };
        if wanted.is_none_or(|wanted| wanted == name || wanted == file_name) {
            found.push((entry.wayfinder(), entry.compression_method(), entry.uncompressed_size_hint()));
        }
        names.push(name.to_owned());
    }
    let (place, method, size) = match (&found[..], wanted) {
        _ if names.is_empty() => {
            refuse!("it is a ZIP archive that has no .npy file; a table is read from CSV, with `--table`")
        }
        (&[only], _) | (&[.., only], Some(_)) => only,
        (_, Some(wanted)) => refuse!("it has no array {}, only {}", quoted(wanted), listed(&names)),
        (_, None) => {
            let example = quoted(&format!("{}:{}", input.path.display(), names[0]));
            refuse!("it has the arrays {}: name one, as in {example}", listed(&names))
        }
    };
    let entry = archive.get_entry(place).map_err(damaged)?;
    match method {
        CompressionMethod::STORE => {
            let (start, end) = entry.compressed_data_range();
            Ok((input, start as usize..end as usize))
        }
        CompressionMethod::DEFLATE => {
            let contents = entry.verifying_reader(flate2::bufread::DeflateDecoder::new(entry.data()));
            let copy = input
                .converted(|mut file| io::copy(&mut contents.take(size.saturating_add(1)), &mut file).map(drop))?;
            let size = copy.size() as usize;
            Ok((copy, 0..size))
        }
        _ => refuse!("its array is compressed otherwise than with Deflate, which NumPy uses"),
    }
}
