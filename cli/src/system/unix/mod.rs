//! Linux, macOS and their kin.

pub mod files;
mod signals;

pub use signals::catch_lost_pages;
