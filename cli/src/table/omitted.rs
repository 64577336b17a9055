//! Tells the user of the rows that are left out, since any of them may have been data.

use super::rows::{Chunk, Dialect};
use crate::failure::{Result, fail, tell};

/// A note lists the lines of this many empty rows.
const LISTED_LINES: usize = 20;

/// A row that is left out.
pub struct Omitted {
    /// Where it begins in its chunk's text.
    pub at: usize,
    pub reason: Reason,
}

pub enum Reason {
    /// All its cells are empty. A spreadsheet saves a blank row like that, and pandas a row of NaN.
    Empty,
    /// It has this label, which is one for totals.
    Totals(String),
}

/// What has been left out of a table so far.
pub struct Omissions {
    /// Whether an empty row above a row of data is an error.
    refuses_gaps: bool,
    /// The number of empty rows, and the lines of the first ones.
    empty_rows: usize,
    empty_lines: Vec<usize>,
}

impl Omissions {
    pub fn new(refuses_gaps: bool) -> Omissions {
        Omissions { refuses_gaps, empty_rows: 0, empty_lines: Vec::new() }
    }

    /// Takes note of what was left out of the next chunk.
    pub fn record(&mut self, dialect: &Dialect, chunk: &Chunk) -> Result<()> {
        let (table, last_row) = (&dialect.name, chunk.rows.last().map(|row| row.place.start));
        let mut has_gap = self.empty_rows > 0 && last_row.is_some();
        let (mut line, mut counted_to) = (chunk.line, 0);
        for Omitted { at, reason } in &chunk.omitted {
            line += dialect.lines(&chunk.text[counted_to..*at]);
            counted_to = *at;
            match reason {
                Reason::Totals(label) => {
                    tell(format_args!("note: {table}, line {line}: the row {label} is left out as a row of totals"))
                }
                Reason::Empty => {
                    has_gap |= last_row > Some(*at);
                    self.empty_rows += 1;
                    self.empty_lines.extend((self.empty_rows <= LISTED_LINES).then_some(line));
                }
            }
        }
        if has_gap && self.refuses_gaps {
            let advice = "pass `--empty-rows keep` if such rows are data, or `--empty-rows skip` to leave them out";
            fail!(
                Job,
                "{table}, line {}: the row is empty, and leaving it out would move the rows below it; {advice}",
                self.empty_lines[0]
            );
        }
        Ok(())
    }

    /// Mentions the empty rows, once the table has been read.
    pub fn report(&self, dialect: &Dialect) {
        let Some((first, others)) = self.empty_lines.split_first() else { return };
        let mut note = format!("note: {}, line {first}: an empty row is left out", dialect.name);
        others.iter().for_each(|line| note += &format!(", and one on line {line}"));
        if self.empty_rows > LISTED_LINES {
            note += &format!(", and {} more", self.empty_rows - LISTED_LINES);
        }
        tell(format_args!("{note}; pass `--empty-rows keep` if such rows are data"));
    }
}
