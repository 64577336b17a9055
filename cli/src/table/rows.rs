//! Turns a chunk of rows into columns of numbers, and writes it back with results appended.

use std::ops::Range;

use super::cells::Input;
use super::number::Notation;
use super::scan::{Scanner, Unclosed, content};
use crate::args::Totals;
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
    /// The name of every column.
    pub names: Vec<String>,
    pub inputs: Vec<Input>,
    pub totals: Option<Totals>,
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
    /// The bits of the values of each input.
    pub columns: Vec<Vec<u64>>,
    pub written: Vec<u8>,
}

/// Whether a row's first filled cell is what spreadsheets and people write beside sums.
#[inline(always)]
fn is_totals(label: &[u8]) -> bool {
    #[cold]
    fn is_listed(label: &[u8]) -> bool {
        let text = content(label);
        let labels = "total,totals,totale,totaal,total général,subtotal,sum,summe,grand total,gesamt";
        labels.split(',').any(|word| text.strip_suffix(b":").unwrap_or(&text).eq_ignore_ascii_case(word.as_bytes()))
    }
    // Three letters rule out nearly every row.
    let ([b'"', a, b, c, ..] | [a, b, c, ..]) = *label else { return false };
    matches!(&[a | b' ', b | b' ', c | b' '], b"tot" | b"sub" | b"sum" | b"gra" | b"ges") && is_listed(label)
}

impl Dialect {
    /// Moves to the next row that is not left out, and says whether there is one.
    #[inline(always)]
    pub fn next_row(&self, scanner: &mut Scanner) -> Result<bool, Unclosed> {
        while scanner.next_row()? {
            if self.totals != Some(Totals::Skip) || !is_totals(scanner.label) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The number of rows in a chunk's text.
    pub fn count_rows(&self, text: &[u8]) -> usize {
        let mut scanner = Scanner::new(text, self.delimiter);
        std::iter::from_fn(|| self.next_row(&mut scanner).ok().filter(|&found| found)).count()
    }

    /// Finds the rows of a chunk, and reads their numbers if `numbers` says so.
    pub fn parse(&self, chunk: &mut Chunk, numbers: bool) -> Result<()> {
        let Chunk { text, line, rows, columns, .. } = chunk;
        let fault = |at: usize, why: String| {
            let breaks = memchr::memchr_iter(self.line_end[self.line_end.len() - 1], &text[..at]).count();
            Failure::Job(format!("{}, line {}{why}", self.name, *line + breaks))
        };
        rows.clear();
        columns.resize(if numbers { self.inputs.len() } else { 0 }, Vec::new());
        columns.iter_mut().for_each(Vec::clear);
        let (mut scanner, width) = (Scanner::new(text, self.delimiter), self.names.len());
        while self.next_row(&mut scanner).map_err(|Unclosed(at)| fault(at, ": a quote is never closed".into()))? {
            let cells = &scanner.cells[..scanner.cells.len().min(width)];
            if (scanner.cells.len() != width || is_totals(scanner.label))
                && let Some(doubt) = self.doubt(&scanner)
            {
                return Err(fault(cells[0].start, doubt));
            }
            rows.push((cells[0].start..cells[cells.len() - 1].end, width - cells.len()));
            for (values, input) in columns.iter_mut().zip(&self.inputs) {
                let end = cells[cells.len() - 1].end;
                let place = cells.get(input.position).cloned().unwrap_or(end..end);
                values.push(match input.plain(&text[place.clone()], &self.notation) {
                    Some(bits) => bits,
                    None => input.read(&text[place.clone()], &self.notation).map_err(|why| {
                        let (number, name) = (input.position + 1, quoted(&self.names[input.position]));
                        fault(place.start, format!(", column {number} ({name}): {why}"))
                    })?,
                });
            }
        }
        Ok(())
    }

    /// Why the scanner's row may not be a row of data, as the end of a message.
    #[inline(never)]
    fn doubt(&self, scanner: &Scanner) -> Option<String> {
        let (cells, width) = (scanner.cells.len(), self.names.len());
        let label = || quoted(&String::from_utf8_lossy(&content(scanner.label)));
        if cells > width && !scanner.contents().skip(width).all(|cell| cell.is_empty()) {
            Some(self.too_many(cells))
        } else if self.totals.is_none() && is_totals(scanner.label) {
            let advice = "pass `--totals skip` to leave such rows out, or `--totals keep` if they are data";
            Some(format!(": the row {} may hold the totals of others; {advice}", label()))
        } else if cells == 1 && width > 1 && self.notation.read(&content(scanner.label)).is_err() {
            let advice = "remove the line if it is a note, or give it its empty cells";
            Some(format!(": {} stands alone, and the header has {width} cells; {advice}", label()))
        } else {
            None
        }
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
