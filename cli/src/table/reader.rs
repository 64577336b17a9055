//! Reads a table in chunks of whole rows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::scan::whole_rows;
use crate::failure::{Failure, Result, fail};

/// Small enough that a chunk, its numbers and its results stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;
/// A quote that is never closed must not draw the rest of a file into memory.
const LONGEST_ROW: usize = 32 << 20;

pub struct Reader {
    /// What messages call the table.
    pub name: String,
    /// Without a file it is standard input.
    file: Option<File>,
    /// The size of a regular file, or else zero.
    pub size: u64,
    /// What has been read and not handed out.
    pub pending: Vec<u8>,
    pub ended: bool,
    /// The position of `pending` in the file, and the number of its first line.
    pub position: u64,
    pub line: usize,
    /// The byte that lines are counted by.
    pub line_break: u8,
}

impl Reader {
    /// Opens a file, or standard input for `-`, and reads its start. A pipe that is to be read
    /// twice is first copied to a temporary file.
    pub fn open(path: &Path, rereads: bool) -> Result<Reader> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let open = || {
            let mut file = (path != "-").then(|| File::open(path)).transpose()?;
            if rereads && !file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|about| about.is_file())) {
                let mut copy = tempfile::tempfile()?;
                io::copy(&mut source(&mut file), &mut copy)?;
                copy.rewind()?;
                file = Some(copy);
            }
            Ok((file.as_ref().map(File::metadata).transpose()?.map_or(0, |about| about.len()), file))
        };
        let (size, file) = open().map_err(|error| Failure::reading(&name, error))?;
        let mut reader =
            Reader { name, file, size, pending: Vec::new(), ended: false, position: 0, line: 1, line_break: b'\n' };
        reader.read_more(4 * CHUNK_BYTES)?;
        Ok(reader)
    }

    fn read_more(&mut self, bytes: usize) -> Result<()> {
        self.pending.reserve(bytes);
        let read = source(&mut self.file).take(bytes as u64).read_to_end(&mut self.pending);
        self.ended = read.map_err(|error| Failure::reading(&self.name, error))? < bytes;
        Ok(())
    }

    /// The number of line breaks in `text`.
    pub fn lines(&self, text: &[u8]) -> usize {
        memchr::memchr_iter(self.line_break, text).count()
    }

    /// Hands out the first bytes that are pending.
    pub fn take(&mut self, bytes: usize, chunk: &mut Vec<u8>) {
        std::mem::swap(&mut self.pending, chunk);
        self.pending.clear();
        self.pending.extend_from_slice(&chunk[bytes..]);
        chunk.truncate(bytes);
        self.position += bytes as u64;
        self.line += self.lines(chunk);
    }

    /// Hands out the next rows, and says whether there were any.
    pub fn next(&mut self, delimiter: u8, chunk: &mut Vec<u8>) -> Result<bool> {
        let length = loop {
            if !self.ended {
                self.read_more(CHUNK_BYTES.max(self.pending.len()))?;
            }
            match if self.ended { self.pending.len() } else { whole_rows(&self.pending, delimiter) } {
                0 if self.pending.len() > LONGEST_ROW => {
                    let (name, line, limit) = (&self.name, self.line, LONGEST_ROW >> 20);
                    fail!(Job, "{name}, line {line}: the row is longer than {limit} MiB; is a quote not closed?");
                }
                0 if !self.ended => {}
                length => break length,
            }
        };
        self.take(length, chunk);
        Ok(length > 0)
    }

    /// Goes back to a position and its line, in a table that was opened to be read twice.
    pub fn rewind(&mut self, position: u64, line: usize) -> Result<()> {
        let file = self.file.as_mut().expect("a table that is read twice is a file");
        file.seek(SeekFrom::Start(position)).map_err(|error| Failure::reading(&self.name, error))?;
        (self.position, self.line) = (position, line);
        self.pending.clear();
        self.read_more(CHUNK_BYTES)
    }
}

fn source(file: &mut Option<File>) -> Box<dyn Read + '_> {
    match file {
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    }
}
