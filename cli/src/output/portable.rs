//! The functions of `unix.rs`, for systems that have no named descriptors and no owners of that kind.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

pub fn open_descriptor(_path: &Path) -> Option<io::Result<File>> {
    None
}

pub fn copy_access(old: &File, new: &File) -> io::Result<()> {
    new.set_permissions(old.metadata()?.permissions())
}

/// The standard library tells no file's identity here. Taking two files for one only makes the command more careful.
pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    let marks = |about: &Metadata| (about.len(), about.created().ok(), about.modified().ok());
    marks(a) == marks(b)
}

pub fn close(_file: File) -> io::Result<()> {
    Ok(())
}
