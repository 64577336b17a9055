//! Turns a chunk of rows into columns of numbers, and writes it back with results appended.

use std::ops::Range;

use pointfuse::Scalar;

use super::carried::Handover;
use super::cells::{Cells, InputColumn};
use super::doubt::{LITERAL_QUOTES, is_totals};
use super::number::Notation;
use super::omitted::{Omitted, Reason};
use super::scan::{Scanner, Syntax, Unclosed, content, is_enclosed};
use crate::args::{Quotes, RowChoice};
use crate::failure::{Failure, Result, quoted};
use crate::format::Column;
use crate::format::text::Style;

/// What is known of a table once its header is read.
pub struct Dialect {
    /// What messages call the table.
    pub name: String,
    pub syntax: Syntax,
    pub line_end: &'static [u8],
    pub notation: Notation,
    /// The name of every column.
    pub names: Vec<String>,
    pub inputs: Vec<InputColumn>,
    /// What the user chose for the rows and quotes that can be read in two ways.
    pub totals: Option<RowChoice>,
    pub empty_rows: Option<RowChoice>,
    pub quotes: Option<Quotes>,
    /// Whether the last result is the condition of `--where`. That is not written, but says which rows to keep.
    pub filters: bool,
}

/// Some whole rows, and what a worker makes of them.
#[derive(Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// The text of some rows on either side, if the formula reads its neighbours.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// The number of its first line in the file, and the index of its first row.
    pub line: usize,
    pub first_row: usize,
    /// Its link with its neighbours, for a formula that has a scan.
    pub handover: Option<Handover>,
    pub rows: Vec<Row>,
    /// The rows that are left out, and that the user is to be told of.
    pub omitted: Vec<Omitted>,
    /// The cells of each input.
    pub columns: Vec<Cells>,
    pub written: Vec<u8>,
}

pub struct Row {
    /// Where it is in its chunk's text.
    pub place: Range<usize>,
    /// How many fewer cells it has than the header.
    lacking: usize,
}

impl Dialect {
    /// Moves to the next row of data, and says whether there is one. `omit` is told of the rows on the way
    /// that may have been data too, with the position of each.
    #[inline(always)]
    pub fn next_row(&self, scanner: &mut Scanner, mut omit: impl FnMut(usize, Reason)) -> Result<bool, Unclosed> {
        while scanner.next_row()? {
            let is_one_cell = scanner.cells.len() == 1;
            match scanner.label {
                // A blank line is a row only in a table of one column.
                b"" if is_one_cell && self.names.len() > 1 => {}
                b"" => match self.empty_rows {
                    Some(RowChoice::Keep) => return Ok(true),
                    Some(RowChoice::Skip) => {}
                    None => omit(scanner.place().start, Reason::Empty),
                },
                // The end of a block of code in Markdown.
                b"```" if is_one_cell => {}
                label if self.totals == Some(RowChoice::Skip) && is_totals(label) => {
                    omit(scanner.place().start, Reason::Totals(shown(label)));
                }
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    /// The number of rows in a chunk's text.
    pub fn count_rows(&self, text: &[u8]) -> usize {
        let mut scanner = Scanner::new(text, self.syntax);
        std::iter::from_fn(|| self.next_row(&mut scanner, |_, _| ()).ok().filter(|&found| found)).count()
    }

    /// The number of line breaks in `text`.
    pub fn lines(&self, text: &[u8]) -> usize {
        memchr::memchr_iter(self.line_end[self.line_end.len() - 1], text).count()
    }

    /// Finds the rows of a chunk, and reads the cells of the formula's inputs.
    pub fn parse(&self, chunk: &mut Chunk) -> Result<()> {
        self.parse_columns(chunk, &self.inputs)
    }

    /// Finds the rows of a chunk, and reads the cells of these columns.
    pub fn parse_columns(&self, chunk: &mut Chunk, inputs: &[InputColumn]) -> Result<()> {
        let Chunk { text, line, rows, omitted, columns, .. } = chunk;
        let fault = |at: usize, why: String| {
            Failure::Job(format!("{}, line {}{why}", self.name, *line + self.lines(&text[..at])))
        };
        rows.clear();
        omitted.clear();
        columns.resize(inputs.len(), Cells::default());
        columns.iter_mut().for_each(Cells::clear);
        let (mut scanner, width) = (Scanner::new(text, self.syntax), self.names.len());
        let unclosed = |Unclosed(at)| fault(at, format!(": a quote is never closed; {LITERAL_QUOTES}"));
        while self.next_row(&mut scanner, |at, reason| omitted.push(Omitted { at, reason })).map_err(unclosed)? {
            let cells = &scanner.cells[..scanner.cells.len().min(width)];
            if (scanner.cells.len() != width || scanner.spans_lines || is_totals(scanner.label))
                && let Some(doubt) = self.doubt(&scanner)
            {
                return Err(fault(cells[0].start, format!(": {doubt}")));
            }
            let end = cells[cells.len() - 1].end;
            rows.push(Row { place: cells[0].start..end, lacking: width - cells.len() });
            for (values, input) in columns.iter_mut().zip(inputs) {
                let place = cells.get(input.position).cloned().unwrap_or(end..end);
                values.push(match input.plain(&text[place.clone()], &self.notation) {
                    Some(bits) => Some(bits),
                    None => input.read(&text[place.clone()], &self.notation).map_err(|why| {
                        let (number, name) = (input.position + 1, quoted(&self.names[input.position]));
                        let why = self.blame_row(&scanner, input).unwrap_or(why);
                        fault(place.start, format!(", column {number} ({name}): {why}"))
                    })?,
                });
            }
        }
        columns.iter_mut().for_each(Cells::complete_mask);
        Ok(())
    }

    /// Writes the rows of a chunk, each followed by its results. A chunk without rows needs no results.
    pub fn append(&self, chunk: &mut Chunk, results: &[Column], style: Style) {
        let out = &mut chunk.written;
        out.clear();
        if chunk.rows.is_empty() {
            return;
        }
        let (results, conditions) = results.split_at(results.len() - usize::from(self.filters));
        let is_kept = |&(row, _): &(usize, _)| conditions.iter().all(|kept| kept.get(row) == Some(Scalar::Bool(true)));
        for (row, Row { place, lacking }) in chunk.rows.iter().enumerate().filter(is_kept) {
            self.copy_row(&chunk.text[place.clone()], style, out);
            out.extend(std::iter::repeat_n(style.delimiter, *lacking));
            for column in results {
                out.push(style.delimiter);
                style.value(column, row, out);
            }
            out.extend_from_slice(self.line_end);
        }
    }

    /// Copies a row as it is, unless the style has another delimiter.
    #[inline]
    pub fn copy_row(&self, row: &[u8], style: Style, out: &mut Vec<u8>) {
        if style.delimiter == self.syntax.delimiter {
            return out.extend_from_slice(row);
        }
        let mut scanner = Scanner::new(row, self.syntax);
        assert!(scanner.row().is_ok(), "the row has been scanned before");
        for (at, place) in scanner.cells.into_iter().enumerate() {
            out.extend((at > 0).then_some(style.delimiter));
            match &row[place] {
                cell if self.syntax.quotes && is_enclosed(cell.trim_ascii()) => {
                    out.extend_from_slice(cell.trim_ascii())
                }
                cell => style.cell(cell, out),
            }
        }
    }
}

/// A cell's text, for a message.
pub fn shown(cell: &[u8]) -> String {
    quoted(&String::from_utf8_lossy(&content(cell)))
}
