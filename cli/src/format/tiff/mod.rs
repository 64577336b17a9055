//! GeoTIFF files, as GDAL reads and writes them.
//!
//! A file is a chain of *directories* of tagged values. Each describes an *image*: the raster itself, its mask, or an
//! overview. An image is cut into *chunks*, which are strips or tiles, and each chunk is compressed alone.

mod codec;
mod directory;
pub mod georeference;
mod huffman;
pub mod image;
mod no_data;
mod samples;
mod sidecars;
pub mod write;

use std::io;
use std::path::Path;
use std::sync::Arc;

use pointfuse::{DType, Scalar};

pub use self::codec::Compression;
use self::directory::{Directory, tag};
use self::georeference::Georeference;
use self::image::Image;
use super::refuse;
use crate::failure::{quoted, tell};
use crate::input::Input;

/// The first bytes of a TIFF and of a BigTIFF file, in each byte order.
pub const SIGNATURES: [&[u8]; 4] = [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"];

/// A mask is searched for in so many directories. That leaves room for every overview to come first.
const MOST_DIRECTORIES: usize = 64;
/// The values of the tag `SUBFILE_TYPE` for an image that is no overview.
const PAGE: u64 = 2;
const MASK: u64 = 4;

/// What a file says of its first raster.
pub struct GeoTiff {
    pub image: Arc<Image>,
    pub holes: Option<Holes>,
    pub scalings: Vec<Scaling>,
    pub georeference: Georeference,
}

/// How missing pixels are marked. Of several marks the first in this list counts, as in GDAL.
pub enum Holes {
    /// By zeros in another image, which has one band, or one for each.
    Mask(Arc<Image>),
    NoData(Scalar),
    /// By zeros in the last band.
    Alpha,
}

/// A number that is stored in a band stands for `stored * scale + offset`.
#[derive(Clone, Copy, PartialEq)]
pub struct Scaling {
    pub scale: f64,
    pub offset: f64,
}

impl Scaling {
    pub const NONE: Scaling = Scaling { scale: 1.0, offset: 0.0 };
}

impl GeoTiff {
    pub fn open(input: Input) -> io::Result<GeoTiff> {
        let input = Arc::new(input);
        let first = Directory::first(&input)?;
        let mut image = Image::new(&first)?;
        let no_data = no_data_value(&first.text(tag::NO_DATA)?, image.dtype)?;
        image.fill = no_data.map_or([0; 16], |value| no_data::bytes_of(value, image.dtype));
        let has_alpha = matches!(first.integers(tag::EXTRA_SAMPLES)?[..], [.., 1 | 2])
            && matches!((image.bands, image.dtype), (2 | 4, DType::U8 | DType::U16));
        let mask = match inner_mask(&first, &input.path)? {
            None => sidecars::mask(&input.path)?,
            inner => inner,
        };
        if mask.as_ref().is_some_and(|mask| mask.shape != image.shape || ![1, image.bands].contains(&mask.bands)) {
            refuse!("its mask does not have its size");
        }
        let holes = mask.map(|mask| Holes::Mask(mask.into())).or(no_data.map(Holes::NoData));
        sidecars::warn_of_overrides(&input.path);
        Ok(GeoTiff {
            holes: holes.or(has_alpha.then_some(Holes::Alpha)),
            scalings: scalings(&first.text(tag::METADATA)?, image.bands)?,
            georeference: Georeference::read(&first, || sidecars::world_file(&input.path))?,
            image: image.into(),
        })
    }
}

/// The orientation in a photograph's Exif data, which has the form of a TIFF file. 1 is upright.
pub fn orientation(exif: Input) -> io::Result<u64> {
    Directory::first(&Arc::new(exif))?.integer(tag::ORIENTATION, 1)
}

/// The mask among the directories that follow the first.
fn inner_mask(first: &Directory, path: &Path) -> io::Result<Option<Image>> {
    let mut next = first.next()?;
    for _ in 1..MOST_DIRECTORIES {
        let Some(directory) = next else { break };
        match directory.integer(tag::SUBFILE_TYPE, 0)? {
            MASK => return Image::new(&directory).map(Some),
            0 | PAGE => {
                tell(format_args!("note: {} has several pages, and only the first is read", path.display()));
                break;
            }
            _ => next = directory.next()?,
        }
    }
    Ok(None)
}

/// The no-data value that this text gives, unless no pixel of the type can equal it.
fn no_data_value(text: &str, dtype: DType) -> io::Result<Option<Scalar>> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    let Some(number) = no_data::parse(text) else { refuse!("its no-data value {} is not a number", quoted(text)) };
    Ok(no_data::in_type(number, dtype))
}

/// The scaling of each band. GDAL keeps them as XML, in items like `<Item name="SCALE" sample="0" role="scale">2</Item>`.
fn scalings(metadata: &str, bands: usize) -> io::Result<Vec<Scaling>> {
    let mut scalings = vec![Scaling::NONE; bands];
    for (attributes, content) in metadata.split("<Item").skip(1).filter_map(|item| item.split_once('>')) {
        let attribute = |name: &str| attributes.split_once(&format!(" {name}=\""))?.1.split('"').next();
        let scaling = attribute("sample").and_then(|band| scalings.get_mut(band.parse::<usize>().ok()?));
        let (role, field) = match (attribute("role"), scaling) {
            (Some(role @ "scale"), Some(scaling)) => (role, &mut scaling.scale),
            (Some(role @ "offset"), Some(scaling)) => (role, &mut scaling.offset),
            _ => continue,
        };
        let text = content.split('<').next().unwrap_or_default();
        let Ok(number) = text.trim().parse() else { refuse!("its {role} {} is not a number", quoted(text)) };
        *field = number;
    }
    Ok(scalings)
}
