//! Maths for closures, with the same bits as in a formula on any back end.
//!
//! The functions take `f32` and `f64` and, where it makes sense, complex numbers. The elementary ones are
//! inlined and free of calls, so the loop around a closure that uses them can still be vectorised.
//!
//! ```
//! # use pointfuse_dyn::math;
//! use num_complex::Complex64;
//!
//! assert_eq!(math::sin(1e22), -0.8522008497671888);
//! assert_eq!(math::log10(1000.0_f32), 3.0);
//! assert_eq!(math::sqrt(Complex64::new(-9.0, -0.0)), Complex64::new(0.0, -3.0));
//! ```

/// Defines functions that are always inlined, so that a loop around them can be vectorised.
macro_rules! inlined {
    ($(fn $name:ident($($params:tt)*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name($($params)*) -> $result $body
    )*};
}

/// [`Lane::patch`](lane::Lane::patch) with a routine that is always inlined: a call, even one that
/// is never made, keeps rustc from vectorising the loop around it.
macro_rules! patch {
    ($rare:expr, $usual:expr, $args:expr, |$params:pat_param| $body:expr) => {
        $crate::math::lane::Lane::patch(
            $rare,
            $usual,
            $args,
            #[inline(always)]
            |$params| $body,
        )
    };
}

#[macro_use]
mod table;

pub mod complex;
mod fitted;
pub(crate) mod float;
pub mod half;
pub mod integer;
pub mod lane;
mod native;
mod precise;
pub mod random;
pub mod real;
pub mod sampling;
mod scalar;
mod special;
mod wide;

pub use native::Native;
pub use scalar::*;
