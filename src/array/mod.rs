//! Arrays and their geometry: views, ranges, loop nests, boxes, and copies between layouts.

#[cfg(feature = "cpu_backend")]
pub(crate) mod access;
mod boxes;
pub(crate) mod copy;
mod element;
pub(crate) mod nest;
mod owned;
mod range;
#[cfg(feature = "cpu_backend")]
mod scratch;
pub(crate) mod shape;
mod strided;
mod view;

pub use boxes::Slab;
#[cfg(feature = "dyn_cpu_backend")]
pub(crate) use element::element_of_lanes;
#[cfg(feature = "function")]
pub(crate) use element::lane_bits;
#[cfg(feature = "function")]
pub use element::load_lanes;
pub use element::{Element, store_lanes};
pub(crate) use element::{dtype_of, scalar_lanes};
pub use owned::Array;
#[cfg(any(feature = "function", feature = "cpu_backend"))]
pub(crate) use owned::no_room;
pub(crate) use owned::{reserve, zeroed};
pub use range::Range;
#[cfg(feature = "cpu_backend")]
pub(crate) use scratch::{CACHE_LINE, Line, Scratch, with_memory};
pub(crate) use strided::{Space, Start, Strided, StridedRef};
pub use view::{View, ViewMut};
