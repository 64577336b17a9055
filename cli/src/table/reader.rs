//! Reads a table in chunks of whole rows.

use std::path::Path;

use super::Usage;
use super::doubt::LITERAL_QUOTES;
use super::scan::{Syntax, whole_rows};
use super::source::Source;
use crate::failure::{Failure, Result, fail};

/// Small enough that a chunk, its numbers and its results stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;
/// A quote that is never closed must not draw the rest of a file into memory.
const LONGEST_ROW: usize = 32 << 20;

pub struct Reader {
    /// What messages call the table.
    pub name: String,
    source: Source,
    /// The bytes of text in all, or zero if that is not known.
    pub size: u64,
    /// Whether rows may be added to the file during the run.
    may_grow: bool,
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
    /// Opens a table, or standard input for `-`, and reads its start.
    pub fn open(path: &Path, usage: Usage) -> Result<Reader> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let (source, size) = Source::open(path, usage.rereads).map_err(|error| Failure::reading(&name, error))?;
        let may_grow = !usage.rereads && !usage.in_place;
        let mut reader = Reader {
            name,
            source,
            size,
            may_grow,
            pending: Vec::new(),
            ended: false,
            position: 0,
            line: 1,
            line_break: b'\n',
        };
        reader.read_more(4 * CHUNK_BYTES)?;
        Ok(reader)
    }

    fn read_more(&mut self, bytes: usize) -> Result<()> {
        self.pending.reserve(bytes);
        let ended = self.source.read(bytes, &mut self.pending, self.may_grow);
        self.ended = ended.map_err(|error| Failure::reading(&self.name, error))?;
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
    pub fn next(&mut self, syntax: Syntax, chunk: &mut Vec<u8>) -> Result<bool> {
        let length = loop {
            if !self.ended {
                self.read_more(CHUNK_BYTES.max(self.pending.len()))?;
            }
            match if self.ended { self.pending.len() } else { whole_rows(&self.pending, syntax) } {
                0 if self.pending.len() > LONGEST_ROW => {
                    let (name, line, limit) = (&self.name, self.line, LONGEST_ROW >> 20);
                    fail!(
                        Job,
                        "{name}, line {line}: the row is longer than {limit} MiB, so a quote may not be closed; {LITERAL_QUOTES}"
                    );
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
        self.source.seek(position).map_err(|error| Failure::reading(&self.name, error))?;
        (self.position, self.line) = (position, line);
        self.pending.clear();
        self.read_more(CHUNK_BYTES)
    }
}
