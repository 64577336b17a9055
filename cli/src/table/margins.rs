//! Gives each chunk the text of a few rows on either side, for a formula that shifts its columns.

use std::collections::VecDeque;

use super::reader::Reader;
use super::rows::{Chunk, Dialect};
use super::scan::whole_rows;
use crate::failure::Result;

/// The bytes that are first searched for the rows of a margin.
const FIRST_GUESS: usize = 1024;

/// Hands out the chunks of a table with their margins.
#[derive(Default)]
pub struct Margins {
    /// The fewest rows in a margin, unless the table ends sooner.
    rows: usize,
    /// The last rows that have been handed out.
    before: Vec<u8>,
    /// The chunks that have been read and not handed out: the first line of each, and its text.
    ahead: VecDeque<(usize, Vec<u8>)>,
}

impl Margins {
    pub fn new(rows: usize) -> Margins {
        Margins { rows, ..Margins::default() }
    }

    /// Gives `chunk` its line, its text and its margins, and says whether the table had any more rows.
    pub fn next(&mut self, reader: &mut Reader, dialect: &Dialect, chunk: &mut Chunk) -> Result<bool> {
        if let Some(read) = self.ahead.pop_front() {
            (chunk.line, chunk.text) = read;
        } else {
            chunk.line = reader.line;
            if !reader.next(dialect.syntax, &mut chunk.text)? {
                return Ok(false);
            }
        }
        if self.rows > 0 {
            chunk.before.clone_from(&self.before);
            self.before.extend_from_slice(self.last_rows(&chunk.text, dialect));
            self.before = self.last_rows(&self.before, dialect).to_vec();
            self.look_ahead(reader, dialect, &mut chunk.after)?;
        }
        Ok(true)
    }

    fn look_ahead(&mut self, reader: &mut Reader, dialect: &Dialect, after: &mut Vec<u8>) -> Result<()> {
        after.clear();
        for next in 0.. {
            if next == self.ahead.len() {
                let (line, mut text) = (reader.line, Vec::new());
                if !reader.next(dialect.syntax, &mut text)? {
                    break;
                }
                self.ahead.push_back((line, text));
            }
            after.extend_from_slice(self.first_rows(&self.ahead[next].1, dialect));
            if dialect.count_rows(after) >= self.rows {
                break;
            }
        }
        Ok(())
    }

    fn first_rows<'a>(&self, text: &'a [u8], dialect: &Dialect) -> &'a [u8] {
        self.enough(text, dialect, |bytes| &text[..whole_rows(&text[..bytes], dialect.syntax)])
    }

    fn last_rows<'a>(&self, text: &'a [u8], dialect: &Dialect) -> &'a [u8] {
        self.enough(text, dialect, |bytes| &text[whole_rows(&text[..text.len() - bytes], dialect.syntax)..])
    }

    /// Tries ever longer parts of `text`, and gives the first that has enough rows for a margin, or else all of it.
    fn enough<'a>(&self, text: &'a [u8], dialect: &Dialect, part_of_about: impl Fn(usize) -> &'a [u8]) -> &'a [u8] {
        let sizes = std::iter::successors(Some(FIRST_GUESS), |bytes| Some(4 * bytes));
        let mut parts = sizes.take_while(|&bytes| bytes < text.len()).map(part_of_about);
        parts.find(|part| dialect.count_rows(part) >= self.rows).unwrap_or(text)
    }
}

impl Dialect {
    /// Adds the cells of a chunk's margins to those of its own rows, and gives how many come before those.
    pub fn parse_margins(&self, chunk: &mut Chunk) -> Result<usize> {
        if chunk.before.is_empty() && chunk.after.is_empty() {
            return Ok(0);
        }
        // An error in the rows before has been reported with their own chunk.
        let mut before = Chunk { text: chunk.before.clone(), ..Chunk::default() };
        let mut after =
            Chunk { text: chunk.after.clone(), line: chunk.line + self.lines(&chunk.text), ..Chunk::default() };
        self.parse(&mut before)?;
        self.parse(&mut after)?;
        for ((all, own), after) in before.columns.iter_mut().zip(&chunk.columns).zip(&after.columns) {
            all.extend(own)?;
            all.extend(after)?;
        }
        chunk.columns = before.columns;
        Ok(before.rows.len())
    }
}
