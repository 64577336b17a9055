//! Where a raster lies on the Earth.

use std::collections::BTreeMap;
use std::io;

use super::directory::{Directory, Tags, Values, tag};

/// The numbers of some of the keys that describe a coordinate system.
const MODEL: u64 = 1024;
const RASTER_TYPE: u64 = 1025;
const GEOGRAPHIC_SYSTEM: u64 = 2048;
const PROJECTED_SYSTEM: u64 = 3072;
const LINEAR_UNIT: u64 = 3076;
const FIRST_VERTICAL_KEY: u64 = 4096;
/// The value of a key that stands for no EPSG code, and leaves the matter to other keys.
const USER_DEFINED: u64 = 32767;

/// Grids are the same if their corners are within this part of a pixel.
const TOLERANCE: f64 = 1e-3;

#[derive(Clone, Default)]
pub struct Georeference {
    /// `[x, x_across, x_down, y, y_across, y_down]`: the place of the first pixel, and the steps to the next column and row.
    transform: Option<[f64; 6]>,
    /// Ground control points and rational polynomials, which place a raster that has not been rectified.
    control_points: Vec<f64>,
    polynomials: Vec<f64>,
    /// The coordinate system: a header and a list of keys, and the numbers and the text that keys refer to.
    keys: Vec<u64>,
    doubles: Vec<f64>,
    text: Vec<u8>,
}

/// How an axis of one grid runs through another grid.
#[derive(Clone, Copy, PartialEq)]
pub struct Sampling {
    /// Whether it is the other's rows that it counts.
    pub goes_down: bool,
    /// The position in the other of the centre of its first pixel, and the distance to the next.
    pub start: f64,
    pub step: f64,
}

#[derive(PartialEq)]
enum Key<'a> {
    Code(u64),
    Numbers(&'a [f64]),
    Text(&'a [u8]),
}

impl Georeference {
    pub(super) fn read(
        directory: &Directory,
        world_file: impl FnOnce() -> io::Result<Option<[f64; 6]>>,
    ) -> io::Result<Georeference> {
        let (scale, ties) = (directory.doubles(tag::PIXEL_SCALE)?, directory.doubles(tag::TIE_POINTS)?);
        let transform = match (&scale[..], &ties[..], &directory.doubles(tag::TRANSFORMATION)?[..]) {
            // Like GDAL, it takes north to be up whatever the sign of the scale is.
            (&[across, down, ..], &[column, row, _, x, y, ..], _) if across != 0.0 && down != 0.0 => {
                Some([x - column * across, across, 0.0, y + row * down.abs(), 0.0, -down.abs()])
            }
            (_, _, &[x_across, x_down, _, x, y_across, y_down, _, y, ..]) => {
                Some([x, x_across, x_down, y, y_across, y_down])
            }
            _ => None,
        };
        let mut own = Georeference {
            transform,
            control_points: if transform.is_none() { ties } else { Vec::new() },
            polynomials: directory.doubles(tag::RPC)?,
            keys: directory.integers(tag::GEO_KEYS)?,
            doubles: directory.doubles(tag::GEO_DOUBLES)?,
            text: directory.bytes(tag::GEO_TEXT)?,
        };
        if transform.is_none() {
            own.transform = world_file()?.map(|centred| moved(centred, [-own.centre(); 2]));
        }
        Ok(own)
    }

    pub(super) fn write(&self, tags: &mut Tags) {
        let (scale, ties, matrix) = match self.transform {
            Some([x, across, 0.0, y, 0.0, down]) if across > 0.0 && down < 0.0 => {
                (vec![across, -down, 0.0], vec![0.0, 0.0, 0.0, x, y, 0.0], Vec::new())
            }
            Some([x, x_across, x_down, y, y_across, y_down]) => {
                let rows = [[x_across, x_down, 0.0, x], [y_across, y_down, 0.0, y], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
                (Vec::new(), Vec::new(), rows.concat())
            }
            None => (Vec::new(), self.control_points.clone(), Vec::new()),
        };
        tags.extend([
            (tag::PIXEL_SCALE, Values::Doubles(scale)),
            (tag::TIE_POINTS, Values::Doubles(ties)),
            (tag::TRANSFORMATION, Values::Doubles(matrix)),
            (tag::RPC, Values::Doubles(self.polynomials.clone())),
            (tag::GEO_KEYS, Values::Shorts(self.keys.clone())),
            (tag::GEO_DOUBLES, Values::Doubles(self.doubles.clone())),
            (tag::GEO_TEXT, Values::Text(self.text.clone())),
        ]);
    }

    /// Whether it says where any pixel is.
    pub fn is_known(&self) -> bool {
        self.transform.is_some() || !self.control_points.is_empty() || !self.polynomials.is_empty()
    }

    /// How far the centre of a pixel is from the point that the transform places: its corner, or the centre itself.
    fn centre(&self) -> f64 {
        const PIXEL_IS_POINT: u64 = 2;
        if self.keys().get(&RASTER_TYPE) == Some(&Key::Code(PIXEL_IS_POINT)) { 0.0 } else { 0.5 }
    }

    fn keys(&self) -> BTreeMap<u64, Key<'_>> {
        let key = |&[key, place, count, value]: &[u64; 4]| {
            let part = value as usize..value.saturating_add(count) as usize;
            Some(match u16::try_from(place) {
                Ok(tag::GEO_DOUBLES) => (key, Key::Numbers(self.doubles.get(part)?)),
                Ok(tag::GEO_TEXT) => (key, Key::Text(self.text.get(part)?)),
                _ => (key, Key::Code(value)),
            })
        };
        self.keys.as_chunks().0.iter().skip(1).filter_map(key).collect()
    }

    /// The EPSG code of the horizontal coordinate system, if it has one.
    fn code(&self) -> Option<u64> {
        const GEOGRAPHIC_MODEL: u64 = 2;
        let keys = self.keys();
        let is_geographic = keys.get(&MODEL) == Some(&Key::Code(GEOGRAPHIC_MODEL));
        match keys.get(if is_geographic { &GEOGRAPHIC_SYSTEM } else { &PROJECTED_SYSTEM }) {
            Some(&Key::Code(code @ 1..USER_DEFINED)) => Some(code),
            _ => None,
        }
    }

    /// The keys that define the horizontal coordinate system. A text is only a name, unless it holds a whole definition.
    fn definition(&self) -> BTreeMap<u64, Key<'_>> {
        let mut keys = self.keys();
        keys.retain(|&key, value| match value {
            Key::Text(text) => text.starts_with(b"ESRI PE String"),
            _ => key != RASTER_TYPE && key < FIRST_VERTICAL_KEY,
        });
        keys
    }

    /// The two coordinate systems, in words, if they differ.
    pub fn other_system(&self, other: &Georeference) -> Option<[String; 2]> {
        let [own, others] = [self, other].map(Georeference::definition);
        let has_other_unit = own.get(&LINEAR_UNIT).zip(others.get(&LINEAR_UNIT)).is_some_and(|(a, b)| a != b);
        let is_same = own == others || self.code().is_some() && self.code() == other.code() && !has_other_unit;
        let words = |place: &Georeference| match place.code() {
            Some(code) => format!("EPSG:{code}"),
            None if place.definition().is_empty() => "none".into(),
            None => "one without an EPSG code".into(),
        };
        (!is_same).then(|| [self, other].map(words))
    }

    /// The two grids, in words, if they differ. Both have so many rows and columns.
    pub fn other_grid(&self, other: &Georeference, [rows, columns]: [usize; 2]) -> Option<[String; 2]> {
        let cornered = |place: &Georeference| Some(moved(place.transform?, [place.centre() - 0.5; 2]));
        let is_same = match (cornered(self), cornered(other)) {
            (Some(own), Some(others)) => [[0, 0], [rows, 0], [0, columns]].into_iter().all(|corner| {
                let [a, b] = [own, others].map(|transform| moved(transform, corner.map(|position| position as f64)));
                (a[0] - b[0]).hypot(a[3] - b[3]) <= TOLERANCE * a[1].hypot(a[4]).min(a[2].hypot(a[5]))
            }),
            (None, None) => (&self.control_points, &self.polynomials) == (&other.control_points, &other.polynomials),
            _ => false,
        };
        let words = |place: &Georeference| match cornered(place) {
            Some([x, across, 0.0, y, 0.0, down]) => format!("pixels of {across} by {down} from ({x}, {y})"),
            Some(transform) => format!("the transform {transform:?}"),
            None => "control points of its own".into(),
        };
        (!is_same).then(|| [self, other].map(words))
    }

    /// The georeferencing of a grid whose rows and columns run through this one as `axes` say. Unless that is the same grid,
    /// it needs a transform: control points cannot be moved.
    pub fn sampled(&self, axes: [Sampling; 2]) -> Option<Georeference> {
        if axes == [true, false].map(|goes_down| Sampling { goes_down, start: 0.0, step: 1.0 }) {
            return Some(self.clone());
        }
        let (old, centre, mut origin) = (self.transform?, self.centre(), [0.0; 2]);
        let [[x_down, y_down], [x_across, y_across]] = axes.map(|Sampling { goes_down, start, step }| {
            origin[usize::from(!goes_down)] = start + centre - step * centre;
            [1, 4].map(|part| old[part + usize::from(goes_down)] * step)
        });
        let [x, _, _, y, ..] = moved(old, origin);
        let transform = Some([x, x_across, x_down, y, y_across, y_down]);
        Some(Georeference { transform, control_points: Vec::new(), polynomials: Vec::new(), ..self.clone() })
    }
}

/// The transform that starts at this row and column of another.
fn moved([x, x_across, x_down, y, y_across, y_down]: [f64; 6], [row, column]: [f64; 2]) -> [f64; 6] {
    [x + column * x_across + row * x_down, x_across, x_down, y + column * y_across + row * y_down, y_across, y_down]
}
