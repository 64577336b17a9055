//! Finds a table's header, delimiter and decimal mark from its first rows.

use std::cmp::Reverse;
use std::ops::Range;

use super::number::{Notation, evidence};
use super::scan::Scanner;
use crate::args::TableOptions;

/// The header is within this many lines of the start.
const SEARCHED_LINES: usize = 100;
/// The rows that the decimal mark and the types of the columns are judged by.
pub const SAMPLED_ROWS: usize = 2000;

pub struct Header {
    pub delimiter: u8,
    pub names: Vec<String>,
    /// Its cells in the table's text.
    pub cells: Vec<Range<usize>>,
    /// Where the row after it begins.
    pub end: usize,
}

impl Header {
    /// The row of `text` that most looks like a header with the `wanted` columns: the first that has the
    /// most of them. Lines above it are a title. There is none if the text is blank.
    pub fn find(text: &[u8], wanted: &[&str], options: &TableOptions) -> Option<Header> {
        // Excel reads the delimiter from a first line such as `sep=;`, and some programs write one for it.
        let (declared, first) = match *text {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (Some(delimiter), 6),
            _ => (None, 0),
        };
        let usual: &[u8] = if options.decimal == Some(b',') { b";\t,|" } else { b",\t;|" };
        let given = options.delimiter.or(declared);
        let delimiters = if given.is_some() { given.as_slice() } else { usual };
        let starts = std::iter::once(first).chain(memchr::memchr2_iter(b'\n', b'\r', text).map(|at| at + 1));
        let starts = starts.filter(|&at| at >= first && text.get(at).is_some_and(|byte| !b"\r\n".contains(byte)));
        let mut candidates = Vec::new();
        for start in starts.take(SEARCHED_LINES) {
            for header in delimiters.iter().filter_map(|&delimiter| Header::at(text, start, delimiter)) {
                let found = wanted.iter().filter(|&name| !header.places(name).is_empty()).count();
                let looks = (found, found > 0 || header.has_names(), header.fits_next_row(text));
                candidates.push(((looks, Reverse(start), header.names.len()), header));
            }
            if candidates.iter().any(|((looks, ..), _)| *looks == (wanted.len(), true, true)) {
                break;
            }
        }
        // Of equals, the last is chosen.
        candidates.into_iter().rev().max_by_key(|&(rank, _)| rank).map(|(_, header)| header)
    }

    /// The positions of the columns with this name or else, for a word, with it in another case. The case of
    /// a symbol matters too often for that: `t` is not `T`.
    pub fn places(&self, name: &str) -> Vec<usize> {
        let those =
            |same: &dyn Fn(&str) -> bool| Vec::from_iter((0..self.names.len()).filter(|&at| same(&self.names[at])));
        match those(&|known| known == name) {
            none if none.is_empty() && name.chars().count() > 2 => {
                those(&|known| known.chars().flat_map(char::to_lowercase).eq(name.chars().flat_map(char::to_lowercase)))
            }
            exact => exact,
        }
    }

    /// Whether it has several cells, half of them filled, and no number.
    fn has_names(&self) -> bool {
        let filled = self.names.iter().filter(|name| !name.is_empty()).count();
        (2..=2 * filled).contains(&self.names.len()) && self.names.iter().all(|name| name.parse::<f64>().is_err())
    }

    fn at(text: &[u8], start: usize, delimiter: u8) -> Option<Header> {
        let mut scanner = Scanner::new(text, delimiter);
        scanner.at = start;
        scanner.row().ok()?;
        let names: Vec<String> = scanner.contents().map(|name| String::from_utf8_lossy(&name).trim().into()).collect();
        names.iter().any(|name| !name.is_empty()).then_some(Header {
            delimiter,
            names,
            end: scanner.at,
            cells: scanner.cells,
        })
    }

    /// Whether it is unlike a title: it has several cells, and the row below has no more.
    fn fits_next_row(&self, text: &[u8]) -> bool {
        let mut scanner = Scanner::new(&text[self.end..], self.delimiter);
        let has_row = matches!(scanner.next_row(), Ok(true));
        !has_row || self.names.len() > 1 && scanner.contents().skip(self.names.len()).all(|cell| cell.is_empty())
    }

    /// How the numbers below the header are written. The `used` columns are believed before the others.
    pub fn notation(&self, rows: &[u8], used: &[usize], options: &TableOptions) -> Notation {
        // The cells that prove a point and those that prove a comma, in the other columns and in the used ones.
        let mut votes = [[0_usize; 2]; 2];
        let mut scanner = Scanner::new(rows, self.delimiter);
        for _ in 0..SAMPLED_ROWS {
            if options.decimal.is_some() || votes[1][0] + votes[1][1] >= 50 || !matches!(scanner.next_row(), Ok(true)) {
                break;
            }
            for (column, mark) in scanner.contents().enumerate().filter_map(|(at, cell)| Some((at, evidence(&cell)?))) {
                votes[usize::from(used.contains(&column))][usize::from(mark == b',')] += 1;
            }
        }
        let proved = match votes {
            [_, [points, commas]] if points + commas > 0 => Some(if commas > points { b',' } else { b'.' }),
            [[points, 0], _] if points > 0 => Some(b'.'),
            // Between commas, a quoted `1,2` in another column is more likely a list than a number.
            [[0, commas], _] if commas > 0 && self.delimiter != b',' => Some(b','),
            _ => None,
        };
        let decimal = options.decimal.or(proved);
        Notation {
            decimal: decimal.unwrap_or(b'.'),
            settled: options.decimal.is_some() || votes[1] != [0, 0],
            doubtful: decimal.is_none() && self.delimiter == b';',
            missing: options.missing.clone(),
        }
    }
}
