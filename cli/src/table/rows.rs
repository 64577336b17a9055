//! Turns a chunk of rows into columns of numbers, and writes it back with results appended.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::number::{EXACT_INTEGERS, Notation};
use super::scan::{Scanner, Unclosed, content};
use crate::failure::{Failure, Result, quoted};
use crate::format::Column;
use crate::format::text::Style;

/// What is known of a table once its header is read.
pub struct Dialect {
    /// What messages call the table.
    pub name: String,
    pub delimiter: u8,
    pub line_end: &'static [u8],
    pub notation: Notation,
    /// The name of every column, and the positions of those that the formula reads.
    pub names: Vec<String>,
    pub used: Vec<usize>,
    /// Whether a whole number has been met that `f64` may not hold.
    pub rounded: AtomicBool,
}

/// Some whole rows, and what a worker makes of them.
#[derive(Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// The number of its first line in the file, and the index of its first row.
    pub line: usize,
    pub first_row: usize,
    /// Each row's text, and how many cells it lacks.
    pub rows: Vec<(Range<usize>, usize)>,
    /// The values of the columns that the formula reads.
    pub columns: Vec<Vec<f64>>,
    pub written: Vec<u8>,
}

impl Dialect {
    /// The number of rows in a chunk's text.
    pub fn count_rows(&self, text: &[u8]) -> usize {
        let mut scanner = Scanner::new(text, self.delimiter);
        std::iter::from_fn(|| scanner.next_row().ok().filter(|&found| found)).count()
    }

    /// Finds the rows of a chunk, and reads their numbers if `numbers` says so.
    pub fn parse(&self, chunk: &mut Chunk, numbers: bool) -> Result<()> {
        let Chunk { text, line, rows, columns, .. } = chunk;
        let fault = |at: usize, why: String| {
            let breaks = memchr::memchr_iter(self.line_end[self.line_end.len() - 1], &text[..at]).count();
            Failure::Job(format!("{}, line {}{why}", self.name, *line + breaks))
        };
        rows.clear();
        columns.resize(if numbers { self.used.len() } else { 0 }, Vec::new());
        columns.iter_mut().for_each(Vec::clear);
        let (mut scanner, width) = (Scanner::new(text, self.delimiter), self.names.len());
        while scanner.next_row().map_err(|Unclosed(at)| fault(at, ": a quote is never closed".into()))? {
            let cells = &scanner.cells[..scanner.cells.len().min(width)];
            if scanner.cells.len() > width && !scanner.contents().skip(width).all(|cell| cell.is_empty()) {
                return Err(fault(cells[0].start, self.too_many(scanner.cells.len())));
            }
            rows.push((cells[0].start..cells[cells.len() - 1].end, width - cells.len()));
            for (values, &column) in columns.iter_mut().zip(&self.used) {
                let place = cells.get(column).cloned().unwrap_or_default();
                values.push(match self.notation.plain(&text[place.clone()]) {
                    Some(value) => value,
                    None => self.unusual(&text[place.clone()]).map_err(|why| {
                        fault(place.start, format!(", column {} ({}): {why}", column + 1, quoted(&self.names[column])))
                    })?,
                });
            }
        }
        Ok(())
    }

    fn unusual(&self, cell: &[u8]) -> Result<f64, String> {
        let text = content(cell);
        let value = self.notation.read(&text)?;
        let exact = || str::from_utf8(&text).ok()?.parse::<i128>().ok();
        if value.abs() >= EXACT_INTEGERS && exact().is_some_and(|exact| exact != value as i128) {
            self.rounded.store(true, Relaxed);
        }
        Ok(value)
    }

    fn too_many(&self, cells: usize) -> String {
        let advice = match (self.names.len(), self.delimiter) {
            (1, b',') => "if the comma is a decimal mark, pass `--decimal ,`".into(),
            (_, b'\t') => "a cell that holds a tab needs quotes".into(),
            (_, delimiter) => format!("a cell that holds a `{}` needs quotes", char::from(delimiter)),
        };
        format!(": the row has {cells} cells, and the header has {}; {advice}", self.names.len())
    }

    /// Writes the rows of a chunk, each followed by its results.
    pub fn append(&self, chunk: &mut Chunk, results: &[Column], style: Style) {
        let out = &mut chunk.written;
        out.clear();
        for (row, (place, lacking)) in chunk.rows.iter().enumerate() {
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
        if style.delimiter == self.delimiter {
            return out.extend_from_slice(row);
        }
        let mut scanner = Scanner::new(row, self.delimiter);
        assert!(scanner.row().is_ok(), "the row has been scanned before");
        for (at, place) in scanner.cells.into_iter().enumerate() {
            out.extend((at > 0).then_some(style.delimiter));
            match &row[place] {
                cell if cell.trim_ascii().starts_with(b"\"") => out.extend_from_slice(cell),
                cell => style.cell(cell, out),
            }
        }
    }
}
