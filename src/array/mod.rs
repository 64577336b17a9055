//! What programs read and write: arrays, views of them, ranges and the arguments of a call.

mod call;
#[cfg(any(feature = "cpu_backend", feature = "gpu"))]
pub(crate) mod copy;
mod element;
pub(crate) mod nest;
mod owned;
mod range;
pub(crate) mod shape;
mod view;

pub(crate) use call::Kind;
pub use call::{Arg, Call};
pub use element::Element;
#[cfg(feature = "function")]
pub(crate) use element::lane_bits;
pub use owned::Array;
pub(crate) use owned::reserve;
pub use range::Range;
pub(crate) use view::{Space, Strided};
pub use view::{View, ViewMut};
