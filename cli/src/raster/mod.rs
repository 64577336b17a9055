//! Rasters as the inputs of a formula.

mod cache;
pub mod grid;
pub mod reader;
pub mod totals;

use std::ops::Range;
use std::sync::Arc;

use pointfuse::{DType, Expr, Function, Marker, Operand, View};

use crate::binding::{Binding, Value};
use crate::failure::{Result, fail, quoted, tell};
use crate::format::tiff::image::Image;
use crate::format::tiff::{GeoTiff, Holes, Scaling};
use crate::piece::shape_of;

/// One band of an image in a GeoTIFF file, or all of them.
#[derive(Clone)]
pub struct Raster {
    pub file: Arc<GeoTiff>,
    pub image: Arc<Image>,
    /// The band, from 0. Without one, the bands are the first of three axes.
    band: Option<usize>,
}

impl Raster {
    /// `band` is the text after the colon in `scene.tif:4`.
    pub fn new(file: Arc<GeoTiff>, band: Option<&str>) -> Result<Raster> {
        let (image, bands) = (file.image.clone(), file.image.bands);
        let band = match band.map(|text| (text, text.parse::<usize>())) {
            None => (bands == 1).then_some(0),
            Some((_, Ok(number))) if (1..=bands).contains(&number) => Some(number - 1),
            Some((text, _)) => {
                fail!(
                    Call,
                    "{} has no band {}: its bands are numbered from 1 to {bands}",
                    image.input.path.display(),
                    quoted(text)
                )
            }
        };
        Ok(Raster { file, image, band })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.band.is_none().then_some(self.image.bands).into_iter().chain(self.image.shape).collect()
    }

    pub fn bands(&self) -> Range<usize> {
        self.band.map_or(0..self.image.bands, |band| band..band + 1)
    }

    /// The bands, and the rows and columns, that these positions along each of its axes are in.
    pub fn locate(&self, window: &[Range<usize>]) -> (Range<usize>, [Range<usize>; 2]) {
        let area = window.last_chunk().expect("a raster has rows and columns").clone();
        (self.band.map_or(window[0].clone(), |band| band..band + 1), area)
    }

    /// Zeros in the place of a window, for a call that is planned and not run.
    pub fn stand_in(&self, window: &[Range<usize>]) -> Result<View<'static>> {
        let shape = shape_of(window);
        Ok(View::from_bytes(&[0; 16], self.image.dtype, 0, &shape, &vec![0; shape.len()])?)
    }

    /// How its missing pixels are marked, and the argument that marks them.
    pub fn marker(&self) -> Option<(Marker, Value)> {
        let validity = |image: &Arc<Image>, band| {
            Some((Marker::Validity, Value::Raster(Raster { file: self.file.clone(), image: image.clone(), band })))
        };
        let last = Some(self.image.bands - 1);
        match self.file.holes.as_ref()? {
            &Holes::NoData(value) => Some((Marker::NoData, Value::Number(value))),
            Holes::Mask(mask) => validity(mask, if mask.bands == 1 { Some(0) } else { self.band }),
            Holes::Alpha if self.band == last => None,
            Holes::Alpha => validity(&self.image, last),
        }
    }

    /// The scaling of each of its bands, or one for all.
    fn scalings(&self) -> &[Scaling] {
        let own = &self.file.scalings[self.bands()];
        if own.iter().all(|scaling| *scaling == own[0]) { &own[..1] } else { own }
    }
}

/// The rasters among the bindings, each with its name.
pub fn among(bindings: &[Binding]) -> impl Iterator<Item = (&str, &Raster)> + Clone {
    bindings.iter().filter_map(|Binding { name, value }| Some((name.as_str(), value.raster()?)))
}

/// The formula with each raster's stored numbers turned into those that they stand for.
pub fn with_scalings(formula: &Function, bindings: &[Binding]) -> Result<Function> {
    let scaled: Vec<_> = among(bindings).filter(|(_, raster)| raster.scalings() != [Scaling::NONE]).collect();
    if scaled.is_empty() {
        return Ok(formula.clone());
    }
    for (name, raster) in &scaled {
        let (name, path) = (quoted(name), raster.image.input.path.display());
        let what = match raster.scalings() {
            [Scaling { scale, offset }] => format!("the scale {scale} and the offset {offset}"),
            _ => "the scales and offsets".into(),
        };
        tell(format_args!("note: {name} is read with {what} of {path}; `--raw` gives the stored numbers"));
    }
    let argument = |name: &String| {
        let stored = Expr::input(name);
        let Some((_, raster)) = scaled.iter().find(|(own, _)| own == name) else { return stored };
        // Whoever scales halves does so because the true numbers do not fit them.
        let stored = if raster.image.dtype.is_half() { stored.cast(DType::F32) } else { stored };
        let by_band = |part: fn(&Scaling) -> f64| {
            let each = Vec::from_iter(raster.scalings().iter().map(part).map(Expr::from));
            match each[..] {
                [only] => only,
                _ => Expr::stack(&each, 0).at([Operand::Ellipsis, Operand::None, Operand::None]),
            }
        };
        stored * by_band(|scaling| scaling.scale) + by_band(|scaling| scaling.offset)
    };
    Function::build_with(formula.limits(), || {
        let results = formula.apply(&Vec::from_iter(formula.inputs().iter().map(argument)))?;
        Ok(Vec::from_iter(formula.outputs().iter().map(String::as_str).zip(results)))
    })
}
