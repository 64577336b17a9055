//! Windows.

mod exceptions;
pub mod files;

pub use exceptions::catch_lost_pages;
