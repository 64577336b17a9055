//! The coefficients and tables that `tools/fit.py` writes.
//!
//! They are constants and not statics, so that the optimiser sees their contents in other crates.

#![allow(clippy::approx_constant)]

#[rustfmt::skip]
mod airy;
#[rustfmt::skip]
mod bessel;
#[rustfmt::skip]
mod bessel_orders;
#[rustfmt::skip]
mod circular;
#[rustfmt::skip]
mod exponentials;
#[rustfmt::skip]
mod logarithms;
#[rustfmt::skip]
mod piecewise;
#[rustfmt::skip]
mod series;
#[rustfmt::skip]
mod special;

pub use airy::*;
pub use bessel::*;
pub use bessel_orders::*;
pub use circular::*;
pub use exponentials::*;
pub use logarithms::*;
pub use piecewise::*;
pub use series::*;
pub use special::*;

use super::float::Both;
use super::lane::{Table, Words};
use super::special::Pieces;
