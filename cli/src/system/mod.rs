//! What the command needs of Unix and of Windows, under the same names.

mod lost_pages;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod native;

pub use lost_pages::MappingGuard;
pub use native::files::*;
