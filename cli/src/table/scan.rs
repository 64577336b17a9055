//! Finds the rows and cells of delimited text without copying or changing them.
//!
//! A quote opens only at the start of a cell, after any padding. CR, LF and CRLF each end a row.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memrchr2};

/// A quote that is never closed, and where it opens.
pub struct Unclosed(pub usize);

pub struct Scanner<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Where the next row begins.
    pub at: usize,
    /// The cells of the last row, with their quotes and padding.
    pub cells: Vec<Range<usize>>,
    /// The first cell that is not blank, with its quotes, of the row that [`next_row`](Self::next_row) found.
    pub label: &'a [u8],
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], delimiter: u8) -> Scanner<'a> {
        Scanner { text, delimiter, at: 0, cells: Vec::new(), label: b"" }
    }

    /// Moves to the next row that is neither blank nor a Markdown fence, and says whether there is one.
    #[inline(always)]
    pub fn next_row(&mut self) -> Result<bool, Unclosed> {
        while self.at < self.text.len() {
            self.row()?;
            let mut cells = self.cells.iter().map(|cell| self.text[cell.clone()].trim_ascii());
            self.label = cells.find(|cell| !cell.is_empty()).unwrap_or_default();
            match self.label {
                b"" => {}
                b"```" if self.cells.len() == 1 => {}
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Reads one row, blank or not.
    #[inline]
    pub fn row(&mut self) -> Result<(), Unclosed> {
        let (text, delimiter, mut at) = (self.text, self.delimiter, self.at);
        self.cells.clear();
        loop {
            let start = at;
            while text.get(at) == Some(&b' ') && delimiter != b' ' {
                at += 1;
            }
            if text.get(at) == Some(&b'"') {
                at = past_quotes(text, at).ok_or(Unclosed(at))?;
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

/// The position just past the quote that closes the one at `at`.
fn past_quotes(text: &[u8], mut at: usize) -> Option<usize> {
    while text.get(at) == Some(&b'"') {
        at += memchr(b'"', &text[at + 1..])? + 2;
    }
    Some(at)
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
pub fn whole_rows(text: &[u8], delimiter: u8) -> usize {
    let (mut length, mut at) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..]).map_or(text.len(), |found| at + found);
        length = memrchr2(b'\n', b'\r', &text[at..quote]).map_or(length, |found| at + found + 1);
        let before = text[..quote].iter().rfind(|&&byte| byte != b' ' || byte == delimiter);
        let opens = before.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte));
        match if opens { past_quotes(text, quote) } else { Some(quote + 1) } {
            Some(next) if next < text.len() => at = next,
            _ => return length,
        }
    }
}
