//! The files beside a raster that GDAL takes for parts of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::directory::Directory;
use super::image::Image;
use super::refuse;
use crate::failure::tell;
use crate::input::Input;

/// No more of a text is looked at.
const LONGEST_TEXT: u64 = 1 << 22;

fn beside(raster: &Path, extension: &str) -> Option<PathBuf> {
    Some(raster.with_added_extension(extension)).filter(|path| path.is_file())
}

fn text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LONGEST_TEXT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

pub fn mask(raster: &Path) -> io::Result<Option<Image>> {
    let Some(path) = beside(raster, "msk") else { return Ok(None) };
    let open = || Image::new(&Directory::first(&Input::open(&path)?.into())?);
    open().map(Some).map_err(|error| io::Error::other(format!("its mask {}: {error}", path.display())))
}

/// The transform in a world file, which gives the centre of the first pixel.
pub fn world_file(raster: &Path) -> io::Result<Option<[f64; 6]>> {
    let paths = ["tfw", "TFW", "tifw", "tiffw", "wld"].map(|extension| raster.with_extension(extension));
    let Some(path) = paths.iter().find(|path| path.is_file()) else { return Ok(None) };
    let text = text(path)?.replace(',', ".");
    let numbers = text.trim_start_matches('\u{feff}').split_whitespace().take(6).map_while(|word| word.parse().ok());
    let [x_across, y_across, x_down, y_down, x, y] = numbers.collect::<Vec<f64>>()[..] else {
        refuse!("its world file {} does not start with six numbers", path.display());
    };
    Ok(Some([x, x_across, x_down, y, y_across, y_down]))
}

/// Warns if GDAL would take something that matters from a raster's `.aux.xml` file.
pub fn warn_of_overrides(raster: &Path) {
    let Some(path) = beside(raster, "aux.xml") else { return };
    let text = text(&path).unwrap_or_default();
    if ["<NoDataValue", "<Scale", "<Offset", "<GeoTransform", "<SRS", "<GCPList"].iter().any(|tag| text.contains(tag)) {
        tell(format_args!(
            "warning: {} has a no-data value, a scale or georeferencing, and is not read; `gdal_translate` moves them into the raster",
            path.display()
        ));
    }
}

/// Warns of files that were made for an earlier raster of this name.
pub fn warn_of_leftovers(output: &Path) {
    for path in ["msk", "ovr", "aux.xml"].into_iter().filter_map(|extension| beside(output, extension)) {
        tell(format_args!("warning: GDAL will take {} for a part of the new raster: delete it", path.display()));
    }
}
