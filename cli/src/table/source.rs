//! The bytes of a table: from a file or a pipe, compressed or not.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use crate::format::signature::GZIP;
use crate::stamp::Stamp;
use crate::system;

/// Where the text comes from.
pub struct Source {
    text: Text,
    /// The state of the file that the user named.
    stamp: Option<Stamp>,
}

enum Text {
    /// A regular file that can be read again.
    File(File),
    Stream(Box<dyn Read + Send>),
}

impl Source {
    /// Opens a file, or standard input for `-`, and gives the size of its text if that is known. A pipe or
    /// a compressed file that is to be read twice is first copied to a temporary file.
    pub fn open(path: &Path, rereads: bool) -> io::Result<(Source, u64)> {
        let file = (path != "-").then(|| File::open(path)).transpose()?;
        let (mut stream, stamp): (Box<dyn Read + Send>, _) = match &file {
            Some(file) => (Box::new(file.try_clone()?), Some(Stamp::new(file.try_clone()?)?)),
            None => (Box::new(io::stdin()), system::standard_input().ok().map(Stamp::new).transpose()?),
        };
        let mut start = Vec::new();
        stream.by_ref().take(GZIP.len() as u64).read_to_end(&mut start)?;
        let is_compressed = start == GZIP;
        stream = Box::new(io::Cursor::new(start).chain(stream));
        let mut size = stamp.as_ref().map_or(0, |stamp| stamp.size);
        if is_compressed {
            (stream, size) = (Box::new(MultiGzDecoder::new(stream)), 0);
        }
        let mut text = match file {
            Some(file) if size > 0 => Text::File(file),
            _ if rereads => {
                let mut copy = tempfile::tempfile()?;
                size = io::copy(&mut stream, &mut copy)?;
                Text::File(copy)
            }
            _ => Text::Stream(stream),
        };
        if let Text::File(file) = &mut text {
            file.rewind()?;
        }
        Ok((Source { text, stamp }, size))
    }

    /// Appends so many bytes, or all that are left, and says whether the text has ended.
    pub fn read(&mut self, bytes: usize, pending: &mut Vec<u8>, may_grow: bool) -> io::Result<bool> {
        let text: &mut dyn Read = match &mut self.text {
            Text::File(file) => file,
            Text::Stream(stream) => stream,
        };
        let ended = text.take(bytes as u64).read_to_end(pending).map(|read| read < bytes);
        // A file that was cut short ends like any other, so only its size tells.
        if !matches!(ended, Ok(false)) {
            self.stamp.iter().try_for_each(|stamp| stamp.check(may_grow))?;
        }
        ended
    }

    /// Goes back to a position, in a text that was opened to be read twice.
    pub fn seek(&mut self, position: u64) -> io::Result<()> {
        let Text::File(file) = &mut self.text else { unreachable!("a table that is read twice is a file") };
        file.seek(SeekFrom::Start(position)).map(drop)
    }
}
