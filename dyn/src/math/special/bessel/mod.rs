//! Bessel functions.
//!
//! J and Y are the *ordinary* functions, and I and K the *modified* ones. J and I are of the *first kind*, which is finite
//! at zero, and Y and K are of the *second*. A number after DLMF is a formula in NIST's Digital Library of Mathematical
//! Functions.
//!
//! | File | Holds |
//! |---|---|
//! | `ordinary`, `modified` | The orders 0 and 1, by fitted polynomials. They are inlined, so a closure that uses them is vectorised |
//! | `any_order` | The choice among the methods below, each of which is a routine |
//! | `series` | Power series, for small arguments |
//! | `surfaces` | Polynomials in both the order and the argument, for moderate arguments |
//! | `debye` | Debye's expansions, for a large order or argument |
//! | `recurrence` | The steps from an order that a method has to the one that is wanted |

mod any_order;
mod debye;
mod modified;
mod ordinary;
mod recurrence;
mod series;
mod surfaces;

pub use self::{any_order::*, modified::*, ordinary::*};
use crate::math::float::{Float, lit};
use crate::math::lane::Real;

/// The `value` of a function of the second kind, which is `pole` at zero and NaN below.
#[inline(always)]
fn with_pole<D: Real>(x: D, value: D, pole: f64) -> D {
    D::select(x.over(0.0), value, D::select(x.is(0.0), lit(pole), lit(f64::NAN)))
}
