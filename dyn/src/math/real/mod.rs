//! Functions of real numbers. `docs/accuracy.md` gives the measured error of each.
//!
//! Errors in comments are true errors, in units in the last place. A result is within one ULP of the
//! correctly rounded one if its true error is under 1.5, and within two if under 2.5.

mod erf;
mod exact;
pub(super) mod exp;
pub(super) mod gamma;
pub(super) mod hyperbolic;
mod inverse_trig;
pub(super) mod log;
mod logistic;
mod power;
mod reduce;
mod special;
pub(super) mod trig;

pub use self::{erf::*, exact::*, exp::*, gamma::*, hyperbolic::*, inverse_trig::*, log::*, power::*, trig::*};
pub use self::{logistic::*, special::*};
