//! Checks that rasters lie on one grid, and finds where on that grid a formula's results lie.

use pointfuse::arrange::{Dependence, Follows};

use super::{Raster, among};
use crate::binding::Binding;
use crate::failure::{Result, fail, quoted};
use crate::format::tiff::Holes;
use crate::format::tiff::georeference::{Georeference, Sampling};
use crate::format::tiff::write::Inherited;

/// The word for `--grid` that leaves the results without georeferencing.
pub const NO_GRID: &str = "none";
/// A result has no one place on the map if it combines views that are more than so many pixels apart. Where one of its
/// own pixels is wider than that, as in a mean of large blocks, that width is the limit.
const WIDEST_STENCIL: i64 = 32;

fn georeferenced(bindings: &[Binding]) -> impl Iterator<Item = (&str, &Raster)> {
    among(bindings).filter(|(_, raster)| raster.file.georeference.is_known())
}

/// Refuses rasters on different grids, unless `--grid` has `chosen` one.
pub fn check(bindings: &[Binding], chosen: Option<&str>) -> Result<()> {
    if let Some(chosen) = chosen {
        if chosen != NO_GRID && among(bindings).all(|(name, _)| name != chosen) {
            fail!(
                Call,
                "`--grid` takes the name of an input that is a raster, or `{NO_GRID}`, and {} is neither",
                quoted(chosen)
            );
        }
        return Ok(());
    }
    let mut rasters = georeferenced(bindings).map(|(_, raster)| (&raster.file.georeference, &raster.image));
    let Some((place, image)) = rasters.next() else { return Ok(()) };
    for (other_place, other) in rasters {
        let sizes = || [image, other].map(|image| format!("{} rows of {}", image.shape[0], image.shape[1]));
        let (what, [first, second]) = match place.other_system(other_place) {
            Some(systems) => ("coordinate systems", systems),
            None if image.shape != other.shape => ("grids", sizes()),
            None => match place.other_grid(other_place, image.shape) {
                Some(grids) => ("grids", grids),
                None => continue,
            },
        };
        let [a, b] = [image, other].map(|image| image.input.path.display());
        fail!(
            Job,
            "{a} and {b} have different {what}: {first}, and {second}; warp one onto the other, or if their pixels do match name one input with `--grid`"
        );
    }
    Ok(())
}

/// What results of this `shape` inherit from the rasters. `dependence` lists the bindings in their order.
pub fn inherited(
    bindings: &[Binding],
    dependence: Option<&Dependence>,
    shape: &[usize],
    chosen: Option<&str>,
) -> Result<Inherited> {
    let no_data =
        |(_, raster): (_, &Raster)| if let Some(Holes::NoData(value)) = raster.file.holes { Some(value) } else { None };
    let georeference = match (among(bindings).find(|&(name, _)| Some(name) == chosen), georeferenced(bindings).next()) {
        (Some((name, raster)), _) if !shape.ends_with(&raster.image.shape) => {
            fail!(Call, "the result has the shape {shape:?}, which is not the grid of {}", quoted(name))
        }
        (Some((_, raster)), _) => raster.file.georeference.clone(),
        (None, Some((_, raster))) if chosen.is_none() && shape.len() >= 2 => {
            let axes = dependence
                .ok_or("its results differ in shape")
                .and_then(|known| sampling(bindings, known, shape.len()));
            let sampled = |axes| raster.file.georeference.sampled(axes).ok_or("control points cannot follow a view");
            match axes.and_then(sampled) {
                Ok(georeference) => georeference,
                Err(why) => fail!(
                    Call,
                    "the result cannot be georeferenced: {why}; `--grid NAME` puts it on an input's grid, and `--grid {NO_GRID}` on none"
                ),
            }
        }
        (None, _) => Georeference::default(),
    };
    Ok(Inherited { georeference, no_data_values: among(bindings).filter_map(no_data).collect() })
}

/// How the rows and the columns of results with so many axes run through the rasters' grid.
fn sampling(bindings: &[Binding], dependence: &Dependence, rank: usize) -> Result<[Sampling; 2], &'static str> {
    const SCATTERED: &str = "it combines pixels from different places";
    // For the rasters' rows and for their columns, the axis of the results that follows them.
    let mut followed: [Option<Follows>; 2] = [None; 2];
    for (binding, readings) in bindings.iter().zip(&dependence.arguments) {
        if binding.value.raster().is_some_and(|raster| raster.file.georeference.is_known()) {
            for (all, reading) in followed.iter_mut().zip(&readings[readings.len() - 2..]) {
                *all = match (*all, reading.follows) {
                    (Some(a), Some(b)) if (a.axis, a.step) != (b.axis, b.step) => return Err(SCATTERED),
                    (Some(a), Some(b)) => Some(Follows { first: a.first.min(b.first), last: a.last.max(b.last), ..a }),
                    (a, b) => a.or(b),
                };
            }
        }
    }
    let along = |axis: usize| {
        let found = followed
            .iter()
            .zip([true, false])
            .find_map(|(own, goes_down)| Some((own.filter(|own| own.axis == axis)?, goes_down)));
        let (Follows { step, first, last, .. }, goes_down) =
            found.ok_or("its last two axes are not the rows and columns of a raster")?;
        if last - first > WIDEST_STENCIL.max(step.abs()) {
            return Err(SCATTERED);
        }
        Ok(Sampling { goes_down, start: (first + last) as f64 / 2.0, step: step as f64 })
    };
    Ok([along(rank - 2)?, along(rank - 1)?])
}
