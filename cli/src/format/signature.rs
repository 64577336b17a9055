//! Names a file's format by its first bytes, for the message that refuses it.

use super::npy;

pub const GZIP: &[u8] = b"\x1f\x8b";
pub const PNG: &[u8] = b"\x89PNG";
pub const JPEG: &[u8] = b"\xff\xd8\xff";

const SIGNATURES: &[(&[u8], &str)] = &[
    (b"PAR1\x15", "a Parquet file"),
    (b"ARROW1\0", "an Arrow or Feather file"),
    (b"\x89HDF", "an HDF5 or NetCDF file"),
    (b"SQLite format 3\0", "an SQLite database"),
    (npy::MAGIC, "a .npy file"),
    (PNG, "a PNG picture"),
    (JPEG, "a JPEG picture"),
    (b"II*\0", "a TIFF file"),
    (b"MM\0*", "a TIFF file"),
    (b"\0\0\0\x0cjP", "a JPEG 2000 picture"),
    (b"CDF\x01", "a NetCDF file"),
    (b"CDF\x02", "a NetCDF file"),
    (b"<VRTDataset", "a virtual raster of GDAL's"),
    (b"PK\x03\x04", "a ZIP archive, as .npz, .xlsx and .ods files are"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"{\"", "JSON"),
    (b"[{", "JSON"),
    (b"\xff\xfe", "UTF-16 text"),
    (b"\xfe\xff", "UTF-16 text"),
    (GZIP, "compressed with gzip"),
    (b"BZh9", "compressed with bzip2"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
];

/// What a file that starts with these bytes is, to follow the words "it is".
pub fn describe(start: &[u8]) -> Option<&'static str> {
    SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)).map(|&(_, name)| name)
}
