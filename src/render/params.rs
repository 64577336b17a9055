//! The view and the limits of an escape-time picture.

use std::ops::Range;

use crate::{DType, Error, Result};

/// What to [render](super::Render): a grid of square pixels over the complex plane, and when to stop iterating.
///
/// The top row has the largest imaginary part. Each pixel stands for the point at its centre. A view is
/// refused if its pixels are so close that neighbours would be the same point.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Params {
    size: [u32; 2],
    height: f64,
    center: [f64; 2],
    radius: f64,
    max_iterations: u32,
    precision: Option<DType>,
    /// The columns and the rows to render.
    window: [Range<u32>; 2],
}

impl Params {
    /// The radius that [`new`](Self::new) sets.
    pub const DEFAULT_RADIUS: f64 = 3.0;
    /// The limit on steps that [`new`](Self::new) sets.
    pub const DEFAULT_ITERATIONS: u32 = 255;

    /// A picture of `[width, height]` pixels whose view is `view_height` high and centred on 0.
    pub fn new(size: [u32; 2], view_height: f64) -> Params {
        Params {
            size,
            height: view_height,
            center: [0.0; 2],
            radius: Self::DEFAULT_RADIUS,
            max_iterations: Self::DEFAULT_ITERATIONS,
            precision: None,
            window: size.map(|pixels| 0..pixels),
        }
    }

    /// Centres the view on the point `[re, im]`.
    pub fn with_center(self, center: [f64; 2]) -> Params {
        Params { center, ..self }
    }

    /// Counts a point as escaped once it is further than this from 0.
    pub fn with_radius(self, radius: f64) -> Params {
        Params { radius, ..self }
    }

    /// Stops each pixel after this many steps: fewer than 2^31, and for smooth counts at most 2^24.
    pub fn with_max_iterations(self, max_iterations: u32) -> Params {
        Params { max_iterations, ..self }
    }

    /// Iterates a `Function` in `F32` or `F64`. A closure has the precision of its argument.
    ///
    /// Choosing `F32` here accepts that neighbouring pixels may be rounded to the same point.
    pub fn with_precision(self, precision: DType) -> Params {
        Params { precision: Some(precision), ..self }
    }

    /// Renders only these rows, counted from the top. They get the values that they have in the whole.
    pub fn with_rows(mut self, rows: Range<u32>) -> Params {
        self.window[1] = rows;
        self
    }

    /// Renders only these columns, counted from the left.
    pub fn with_columns(mut self, columns: Range<u32>) -> Params {
        self.window[0] = columns;
        self
    }

    /// The numbers of rows and of columns that are rendered.
    pub fn shape(&self) -> [usize; 2] {
        [self.window[1].len(), self.window[0].len()]
    }

    /// The precision of a `Function`: the chosen one, or else `F32` unless the pixels are too close or
    /// the numbers too large for it.
    pub fn precision(&self) -> DType {
        /// Neighbouring pixels are at least this many `f32` values apart.
        const MARGIN: f64 = 16.0;
        // Orbits pass through numbers of about 1 even where the view is close around 0.
        let largest = self.reach(0).max(self.reach(1)).max(1.0);
        let fits = self.pitch() >= MARGIN * f64::from(f32::EPSILON) * largest
            && largest.max(self.radius) <= largest_radius(DType::F32);
        self.precision.unwrap_or(if fits { DType::F32 } else { DType::F64 })
    }

    /// The distance between neighbouring pixels.
    fn pitch(&self) -> f64 {
        self.height / f64::from(self.size[1].max(1))
    }

    /// The largest magnitude of a coordinate along this axis of the view.
    fn reach(&self, axis: usize) -> f64 {
        self.center[axis].abs() + self.pitch() * (f64::from(self.size[axis]) / 2.0)
    }

    /// Whether neighbouring pixels are different points once they are rounded to `precision`.
    fn separates_pixels(&self, precision: DType) -> bool {
        let gap_at = |value: f64| match precision {
            DType::F32 => f64::from((value as f32).next_up() - value as f32),
            _ => (value.next_up() - value).max(f64::MIN_POSITIVE),
        };
        (0..2).all(|axis| self.size[axis] <= 1 || self.pitch() > gap_at(self.reach(axis)))
    }

    /// Checks the parameters for arithmetic in `precision`, and for counts of type `count`.
    pub(crate) fn check(&self, precision: DType, count: DType) -> Result<Scene> {
        let Params { size, height, center, radius, max_iterations, ref window, .. } = *self;
        let most_steps = match count {
            DType::U8 | DType::U16 | DType::U32 => (u32::MAX >> (32 - 8 * count.size())).min(i32::MAX as u32),
            DType::F32 => 1 << f32::MANTISSA_DIGITS,
            _ => return Err(Error::Argument(format!("counts are u8, u16 or u32, and smooth ones f32, not {count}"))),
        };
        let is_within = |axis: usize| window[axis].start <= window[axis].end && window[axis].end <= size[axis];
        let fault = if !matches!(precision, DType::F32 | DType::F64) {
            format!("the precision is f32 or f64, not {precision}")
        } else if self.precision.is_some_and(|chosen| chosen != precision) {
            format!("the closure works in {precision}, which is not the precision asked for")
        } else if !(height > 0.0 && height.is_finite()) {
            format!("the height of the view must be positive and finite, not {height}")
        } else if !center.iter().all(|part| part.is_finite()) {
            format!("the centre of the view must be finite, not {center:?}")
        } else if !(radius > 0.0 && radius <= largest_radius(precision)) {
            format!(
                "the radius must be positive and at most {:e} in {precision}, not {radius:?}",
                largest_radius(precision)
            )
        } else if max_iterations > most_steps {
            format!("{max_iterations} iterations are too many for counts in {count}: the most is {most_steps}")
        } else if size.iter().any(|&pixels| i32::try_from(pixels).is_err()) {
            format!("a picture has at most {} pixels a side", i32::MAX)
        } else if !is_within(0) || !is_within(1) {
            format!("columns {:?} and rows {:?} are not within {} by {} pixels", window[0], window[1], size[0], size[1])
        } else if !(self.reach(0).is_finite() && self.reach(1).is_finite()) {
            "the edges of the view are beyond the largest f64".into()
        } else if !self.separates_pixels(DType::F64) {
            format!("the pixels are too close for f64, at {:e} apart: use a higher view or fewer pixels", self.pitch())
        } else if self.precision.is_none() && !self.separates_pixels(precision) {
            format!("the pixels are too close for f32, at {:e} apart: use a closure over `Complex64`", self.pitch())
        } else {
            let axis = |axis: usize, step: f64| Axis {
                pixels: window[axis].start as i32..window[axis].end as i32,
                #[cfg(feature = "function")]
                whole: size[axis] as usize,
                middle: (f64::from(size[axis]) - 1.0) / 2.0,
                step,
                center: center[axis],
            };
            let (columns, rows) = (axis(0, self.pitch()), axis(1, -self.pitch()));
            return Ok(Scene { columns, rows, bound: radius * radius, limit: max_iterations as i32 });
        };
        Err(Error::Argument(fault))
    }
}

/// The square of the radius has to be finite.
fn largest_radius(precision: DType) -> f64 {
    if precision == DType::F32 { 1e18 } else { 1e150 }
}

/// Checked parameters, as the iteration uses them.
pub(crate) struct Scene {
    pub columns: Axis,
    pub rows: Axis,
    /// The square of the radius.
    pub bound: f64,
    pub limit: i32,
}

/// The pixel `i` is at `(i - middle) * step + center`, worked out in `f64` and then rounded.
pub(crate) struct Axis {
    pub pixels: Range<i32>,
    /// The number of pixels in the whole picture.
    #[cfg(feature = "function")]
    pub whole: usize,
    pub middle: f64,
    pub step: f64,
    pub center: f64,
}
