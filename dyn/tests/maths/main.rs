//! The maths library against independent oracles. The ignored tests are the full accuracy sweep.

mod bessel;
mod complex;
mod exact;
mod measure;
mod random;
mod real;
#[cfg(feature = "function")]
mod recorded;
mod reference;
mod samples;
