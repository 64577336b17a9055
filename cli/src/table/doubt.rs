//! Rows that may not be what they seem, and what to tell the user about them.

use super::cells::InputColumn;
use super::columns::same_but_for_case;
use super::number::is_number;
use super::rows::{Dialect, shown};
use super::scan::{Scanner, Syntax, content};

pub const LITERAL_QUOTES: &str = "if quotes are plain characters in this table, pass `--quotes literal`";
pub const ALIGNED_COLUMNS: &str = "if several spaces line the columns up, first replace each run of them with one tab";

/// Whether a row's first filled cell is what spreadsheets and people write beside sums.
#[inline(always)]
pub fn is_totals(label: &[u8]) -> bool {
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
    /// Why the scanner's row may not be one row of data.
    #[inline(never)]
    pub fn doubt(&self, row: &Scanner) -> Option<String> {
        let (cells, width) = (row.cells.len(), self.names.len());
        if let Some(doubt) = self.doubt_quotes(row, false) {
            Some(doubt)
        } else if cells > width && row.filled_width() > width || cells < width && self.syntax.delimiter == b' ' {
            Some(self.wrong_width(cells))
        } else if self.totals.is_none() && is_totals(row.label) {
            let advice = "pass `--totals skip` to leave such rows out, or `--totals keep` if they are data";
            Some(format!("the row {} may hold the totals of others; {advice}", shown(row.label)))
        } else if cells == 1 && width > 1 && self.notation.read(&content(row.label)).is_err() {
            let advice = "remove the line if it is a note, or give it its empty cells";
            Some(format!("{} stands alone, and the header has {width} cells; {advice}", shown(row.label)))
        } else {
            None
        }
    }

    /// Why the quotes of the scanner's row, which may be the header, may not enclose one cell.
    pub fn doubt_quotes(&self, row: &Scanner, is_header: bool) -> Option<String> {
        (self.quotes.is_none() && self.has_swallowing_quote(row, is_header)).then(|| {
            let swallowed = if row.spans_lines { "rows" } else { "cells" };
            let advice = format!("{LITERAL_QUOTES}, or `--quotes enclose` if this is one cell");
            format!("a quote here seems to swallow the {swallowed} up to the next quote; {advice}")
        })
    }

    /// Whether the row's quotes are more likely characters of different cells, as in `"Big` and `12"`, than
    /// the two ends of one. They are if its lines, read without quotes, are rows that fit the table.
    fn has_swallowing_quote(&self, row: &Scanner, is_header: bool) -> bool {
        let (text, width) = (&row.text[row.place()], self.names.len());
        let fits = row.cells.len() == width;
        if fits && !row.spans_lines || !text.contains(&b'"') {
            return false;
        }
        if row.spans_lines && row.stray_quote().is_some() {
            return true;
        }
        let lines = || Scanner::new(text, Syntax { quotes: false, ..self.syntax });
        if width == 1 || !all_rows(lines(), |line| line.cells.len() == width) {
            return false;
        }
        if !fits || self.syntax.delimiter == b'\t' {
            return true;
        }
        // Prose has commas and semicolons, so by chance it may have as many as a row. Then the lines must
        // also have their numbers in the right columns.
        let mut numeric: Vec<usize> = self.inputs.iter().map(|input| input.position).collect();
        numeric.extend((0..).zip(row.contents()).filter(|(_, cell)| is_number(cell)).map(|(column, _)| column));
        let has_numbers = |line: &Scanner| {
            let is_readable = |&column: &usize| self.notation.read(&content(&text[line.cells[column].clone()])).is_ok();
            is_header && line.place().start == 0 || numeric.iter().all(is_readable)
        };
        !numeric.is_empty() && all_rows(lines(), has_numbers)
    }

    fn wrong_width(&self, cells: usize) -> String {
        let advice = match (self.names.len(), self.syntax.delimiter) {
            (1, b',') => "if the comma is a decimal mark, pass `--decimal ,`".into(),
            (_, b' ') => format!("each space starts a cell, so {ALIGNED_COLUMNS}"),
            (_, b'\t') => "a cell that holds a tab needs quotes".into(),
            (_, delimiter) => format!("a cell that holds a `{}` needs quotes", char::from(delimiter)),
        };
        let width = self.names.len();
        format!(
            "the row has {cells} cells, and the header has {width}; {advice}; if the header is another line, name it with `--header`"
        )
    }

    /// Why the cell of `input` is not a number, if the cause is that its whole row is not data.
    #[cold]
    pub fn blame_row(&self, row: &Scanner, input: &InputColumn) -> Option<String> {
        let cell = row.contents().nth(input.position)?;
        let text = String::from_utf8_lossy(&cell);
        if same_but_for_case(text.trim_start_matches('\u{feff}'), &self.names[input.position]) {
            Some(
                "the header is repeated here; remove the line, or name it with `--header` if the table starts here"
                    .into(),
            )
        } else if row.cells.len() > 2 && !row.contents().any(|cell| cell.iter().any(u8::is_ascii_digit)) {
            let advice = "remove the line if it holds units or a note, or name the text with `--missing`";
            Some(format!("{} is not a number, nor is any cell of its row; {advice}", shown(&cell)))
        } else {
            None
        }
    }
}

/// Whether every row that is not blank passes the test.
fn all_rows(mut rows: Scanner, test: impl Fn(&Scanner) -> bool) -> bool {
    while rows.next_filled_row() {
        if !test(&rows) {
            return false;
        }
    }
    true
}
