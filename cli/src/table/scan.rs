//! Finds the rows and cells of delimited text without copying or changing them.
//!
//! A quote opens only at the start of a cell, after any padding. CR, LF and CRLF each end a row.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr3, memrchr2};

/// How a row is divided into cells.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Whether quotes enclose cells. Otherwise they are characters like any other.
    pub quotes: bool,
}

/// A quote that is never closed, and where it opens.
pub struct Unclosed(pub usize);

pub struct Scanner<'a> {
    pub text: &'a [u8],
    syntax: Syntax,
    /// Where the next row begins.
    pub at: usize,
    /// The cells of the last row, with their quotes and padding.
    pub cells: Vec<Range<usize>>,
    /// Whether the last row has a line break inside quotes.
    pub spans_lines: bool,
    /// The first cell that is not blank, with its quotes, of the row that [`next_row`](Self::next_row) found.
    pub label: &'a [u8],
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], syntax: Syntax) -> Scanner<'a> {
        Scanner { text, syntax, at: 0, cells: Vec::new(), spans_lines: false, label: b"" }
    }

    /// Moves to the next row, blank or not, and says whether there is one.
    #[inline(always)]
    pub fn next_row(&mut self) -> Result<bool, Unclosed> {
        if self.at == self.text.len() {
            return Ok(false);
        }
        self.row()?;
        let mut cells = self.cells.iter().map(|cell| self.text[cell.clone()].trim_ascii());
        self.label = cells.find(|cell| !cell.is_empty()).unwrap_or_default();
        Ok(true)
    }

    /// Moves to the next row that is not blank, and says whether there is one that can be read.
    pub fn next_filled_row(&mut self) -> bool {
        while let Ok(true) = self.next_row() {
            if !self.label.is_empty() {
                return true;
            }
        }
        false
    }

    /// Finds the cells of one row.
    #[inline]
    pub fn row(&mut self) -> Result<(), Unclosed> {
        let (text, delimiter, mut at) = (self.text, self.syntax.delimiter, self.at);
        self.cells.clear();
        self.spans_lines = false;
        loop {
            let start = at;
            while text.get(at) == Some(&b' ') && delimiter != b' ' {
                at += 1;
            }
            if text.get(at) == Some(&b'"') && self.syntax.quotes {
                at = past_quotes(text, at, &mut self.spans_lines).ok_or(Unclosed(at))?;
            }
            at = end_of_cell(text, at, delimiter);
            self.cells.push(start..at);
            if text.get(at) != Some(&delimiter) {
                self.at = text.len().min(at + 1 + usize::from(text[at..].starts_with(b"\r\n")));
                return Ok(());
            }
            at += 1;
        }
    }

    /// Where the last row is, without its line end.
    #[inline]
    pub fn place(&self) -> Range<usize> {
        self.cells[0].start..self.cells[self.cells.len() - 1].end
    }

    /// The number of cells in the last row, up to the last one that is filled.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !content(&self.text[cell.clone()]).is_empty()).map_or(0, |last| last + 1)
    }

    /// Where a cell of the last row begins whose quote runs over a line break and closes before the cell ends.
    /// No program writes that, so the two quotes belong to different cells.
    pub fn stray_quote(&self) -> Option<usize> {
        let is_stray = |cell: &[u8]| cell.iter().any(|byte| b"\r\n".contains(byte)) && !is_enclosed(cell);
        self.cells.iter().find(|&cell| is_stray(self.text[cell.clone()].trim_ascii())).map(|cell| cell.start)
    }

    /// The text of each cell of the last row.
    pub fn contents(&self) -> impl Iterator<Item = Cow<'a, [u8]>> {
        self.cells.iter().map(|cell| content(&self.text[cell.clone()]))
    }
}

/// The next delimiter or line break, or the end. Cells are too short to repay `memchr`, so this tests
/// eight bytes at a time.
#[inline]
fn end_of_cell(text: &[u8], mut at: usize, delimiter: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(&bytes) = text[at..].first_chunk() {
        // The lowest bit that this sets is in the first byte that equals `byte`.
        let equal = |byte: u8| {
            let differences = u64::from_le_bytes(bytes) ^ (ONES * u64::from(byte));
            differences.wrapping_sub(ONES) & !differences & (ONES << 7)
        };
        match equal(delimiter) | equal(b'\n') | equal(b'\r') {
            0 => at += 8,
            found => return at + found.trailing_zeros() as usize / 8,
        }
    }
    at + text[at..].iter().take_while(|byte| ![delimiter, b'\n', b'\r'].contains(byte)).count()
}

/// The position just past the quote that closes the one at `at`. It sets `spans_lines` if it passes a line break.
#[inline]
fn past_quotes(text: &[u8], mut at: usize, spans_lines: &mut bool) -> Option<usize> {
    while text.get(at) == Some(&b'"') {
        at += 1 + memchr3(b'"', b'\n', b'\r', &text[at + 1..])?;
        if text[at] != b'"' {
            *spans_lines = true;
            at += memchr(b'"', &text[at..])?;
        }
        at += 1;
    }
    Some(at)
}

/// Whether a cell without padding starts with a quote, and ends with the one that closes it.
pub fn is_enclosed(cell: &[u8]) -> bool {
    cell.starts_with(b"\"") && past_quotes(cell, 0, &mut false) == Some(cell.len())
}

/// A cell's text, without its padding and quotes.
pub fn content(cell: &[u8]) -> Cow<'_, [u8]> {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
            let parts: Vec<&[u8]> = inner.split(|&byte| byte == b'"').step_by(2).collect();
            parts.join(&b'"').into()
        }
        [b'"', inner @ .., b'"'] => inner.trim_ascii().into(),
        plain => plain.into(),
    }
}

/// The length of the whole rows at the start of `text`. It looks only at quotes and at the last line breaks.
pub fn whole_rows(text: &[u8], Syntax { delimiter, quotes }: Syntax) -> usize {
    // A CR at the end may be half of a CRLF, whose LF would look like a blank line in the next chunk.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let (mut length, mut at) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..]).map_or(text.len(), |found| at + found);
        length = memrchr2(b'\n', b'\r', &text[at..quote]).map_or(length, |found| at + found + 1);
        let before = text[..quote].iter().rfind(|&&byte| byte != b' ' || byte == delimiter);
        let opens = quotes && before.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
        match if opens { past_quotes(text, quote, &mut false) } else { Some(quote + 1) } {
            Some(next) if next < text.len() => at = next,
            _ => return length,
        }
    }
}
