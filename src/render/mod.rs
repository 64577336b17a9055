//! Escape-time pictures of complex maps.

#[cfg(feature = "function")]
mod function;
mod params;

pub use params::Params;
#[cfg(feature = "cpu_backend")]
pub(crate) use params::{Axis, Scene};

use crate::array::shape::{self, Shown};
use crate::array::zeroed;
use crate::{Call, Dynamic, Element, Error, RealNumber, Result, ViewMut};

/// A complex map that can be iterated from the centre of every pixel. The marker `M` is always inferred.
///
/// A pixel's count is the number of steps, up to the limit, whose result was finite and within the radius.
/// It is implemented by the programs of closures over `Complex32` or `Complex64`, and by those of
/// `Function`s on every back end. In a function `z` is the moving point, and `c`, unless it is bound, is
/// the pixel's centre. Results are in row-major order.
///
/// ```
/// # #[cfg(feature = "dyn_cpu_backend")] {
/// use pointfuse::{Complex32, Cpu, Function, Params, prelude::*};
///
/// let params = Params::new([5, 1], 1.0).with_radius(2.0).with_max_iterations(50);
/// let mandelbrot: Function = "z*z + c".parse()?;
/// assert_eq!(Cpu.create_program(&mandelbrot)?.render(&params)?, [50, 50, 50, 1, 0]);
/// assert_eq!(Cpu.create_program(|z: Complex32| z * z)?.render(&params)?, [0, 50, 50, 50, 0]);
/// # }
/// # Ok::<(), pointfuse::Error>(())
/// ```
pub trait Render<M = Dynamic> {
    /// Writes counts to a view of `u8`, `u16` or `u32`, or smooth counts to one of `f32`. It has
    /// [`Params::shape`], or one axis of as many elements.
    ///
    /// `call` holds a function's other inputs, by name, and the run's settings, such as its monitor.
    fn render_into(&self, params: &Params, call: &Call, out: ViewMut) -> Result<()>;

    /// The count at every pixel.
    fn render(&self, params: &Params) -> Result<Vec<u32>> {
        collect(self, params)
    }

    /// The same as bytes, for a limit of at most 255 steps.
    fn render_u8(&self, params: &Params) -> Result<Vec<u8>> {
        collect(self, params)
    }

    /// The count at every pixel, plus the part of the next step that was needed to reach the radius.
    /// It changes smoothly from pixel to pixel, and is the limit where the point never escapes.
    fn render_smooth(&self, params: &Params) -> Result<Vec<f32>> {
        collect(self, params)
    }
}

fn collect<M, T: Element + bytemuck::Zeroable>(program: &(impl Render<M> + ?Sized), params: &Params) -> Result<Vec<T>> {
    let mut counts: Vec<T> = zeroed(shape::count(&params.shape())?)?;
    program.render_into(params, &Call::new(), counts.as_mut_slice().into())?;
    Ok(counts)
}

/// The output with an axis for rows and one for columns.
pub(crate) fn as_picture<'a>(out: ViewMut<'a>, params: &Params) -> Result<ViewMut<'a>> {
    let (shape, out) = (params.shape(), out.in_rows(params.shape()));
    if out.shape() != shape {
        let (wanted, given) = (Shown(&shape), Shown(out.shape()));
        return Err(Error::Shape(format!("the picture has the shape {wanted}, but the output has {given}")));
    }
    Ok(out)
}

/// How far through its last step a point passed the radius, given the squared magnitudes of the point
/// before that step, of the radius and of the point after it. It is 0 where that has no answer.
///
/// A polynomial raises a large point to a fixed power, so `log(log(·))` grows evenly whatever the degree.
#[inline(always)]
pub(crate) fn fraction<T: RealNumber>(before: T, bound: T, after: T) -> T {
    let (zero, nearly_one) = (T::constant(0.0), T::constant(1.0 - 1.0 / 1024.0));
    let start = level(before);
    let part = (level(bound) - start) / (level(after) - start);
    bound.if_less(before, zero, zero.if_less(part, part.min(nearly_one), zero))
}

#[inline(always)]
fn level<T: RealNumber>(square: T) -> T {
    (square + T::constant(2.0)).log2().log2()
}
