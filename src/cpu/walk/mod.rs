//! Presents a loop nest of any layout as batches of packed arrays.
//!
//! An operand whose elements lie side by side is *direct*: it is used where it is. Any other goes through a buffer
//! that stays in the cache, as do the few points that do not fill a step. A [`Route`] holds those decisions, and each
//! thread follows it with a [`Walker`].

#[cfg(feature = "dyn_cpu_backend")]
mod fed;
mod route;
mod walker;

#[cfg(feature = "dyn_cpu_backend")]
pub(super) use fed::{Fed, Reader};
pub(super) use route::{PANEL_BYTES, PANEL_ROWS, Route, RouteOptions, is_crosswise};
pub(super) use walker::{Edges, Walker};
