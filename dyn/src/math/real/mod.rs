//! Functions of real numbers. `docs/accuracy.md` gives the measured error of each.
//!
//! Errors in comments are true errors, in units in the last place. A result is within one ULP of the
//! correctly rounded one if its true error is under 1.5, and within two if under 2.5.

mod erf;
mod exact;
pub(super) mod exp;
mod gamma;
pub(super) mod hyperbolic;
mod inverse_trig;
pub(super) mod log;
mod power;
mod reduce;
pub(super) mod trig;

pub use erf::{erf, erfc, erfinv, ndtr, ndtri};
pub use exact::{
    copysign, div, floor_div, floor_mod, fmax, fmin, fmod, isfinite, isinf, isnan, max, min, sign, signbit, sqrt,
};
pub use exp::{exp, exp2, expm1};
pub use gamma::{gamma, lgamma, polygamma};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use inverse_trig::{acos, asin, atan, atan2};
pub use log::{log, log1p, log2, log10};
pub use power::{cbrt, hypot, pow};
pub use trig::{cos, sin, sin_cos, tan};
