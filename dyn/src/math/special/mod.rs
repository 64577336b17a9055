//! Special functions that are written for `f64` alone, which is the lane type `D`. `real/special.rs` gives them to `f32`.
//!
//! Their exponents reach 700, so those are [`Wide`](super::wide::Wide) numbers: one rounding there would cost hundreds of ULP.

mod airy;
mod bessel;
mod beta;
mod digamma;
mod elliptic;
mod error;
mod incomplete_beta;
mod incomplete_gamma;
mod integrals;
mod lambert;
mod pieces;
mod polynomials;
pub mod stirling;
mod temme;
mod zeta;

pub use self::{
    airy::*, bessel::*, beta::*, digamma::*, elliptic::*, error::*, incomplete_beta::*, incomplete_gamma::*,
    integrals::*, lambert::*, pieces::Pieces, polynomials::*, zeta::*,
};
pub(super) use super::complex::erf::voigt_profile;
