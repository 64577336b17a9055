//! Finds a table's header, delimiter and decimal mark from its first rows.
//!
//! The header is the first row, unless a later one shows that the lines above it are a title. Those lines are
//! left out, so the evidence has to be good: a row of data that is taken for the header loses the rows above it.

use std::ops::Range;

use super::columns::Wanted;
use super::doubt::LITERAL_QUOTES;
use super::number::{Notation, evidence, is_number};
use super::scan::{Scanner, Syntax};
use crate::args::{Quotes, TableOptions};

/// The header is searched for in this many lines.
pub const SEARCHED_LINES: usize = 100;
/// A header has numbers within this many rows below it.
const ROWS_TO_NUMBERS: usize = 10;
/// The rows that the decimal mark and the types of the columns are judged by.
pub const SAMPLED_ROWS: usize = 2000;

/// A line of the table, read as its header.
pub struct Header {
    pub syntax: Syntax,
    pub names: Vec<String>,
    pub line: usize,
    /// Where it is in the table's text, and where the row after it begins.
    pub place: Range<usize>,
    pub end: usize,
    /// How many of the formula's columns it names.
    found: usize,
    /// The number of its cells, up to the last one that is filled.
    width: usize,
    /// Whether it has a quote that does not close properly, and so was read without quotes.
    has_stray_quote: bool,
}

impl Header {
    /// The header of a table that starts with `text`. An error is the rest of a sentence about the table.
    pub fn find(text: &[u8], wanted: &Wanted, options: &TableOptions) -> Result<Header, String> {
        // Excel reads the delimiter from a first line such as `sep=;`, and some programs write one for it.
        let declared = match *text {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(delimiter),
            _ => None,
        };
        let usual: &[u8] = if options.decimal == Some(b',') { b";\t,|" } else { b",\t;|" };
        let given = options.delimiter.or(declared);
        let delimiters = if given.is_some() { given.as_slice() } else { usual };
        let quotes = options.quotes != Some(Quotes::Literal);
        let read = |(line, start)| {
            let read = |&delimiter| Header::at(text, line, start, Syntax { delimiter, quotes }, wanted);
            delimiters.iter().map(read).collect::<Vec<_>>()
        };
        let mut lines = line_starts(text);
        let header = if let Some(line) = options.header {
            let readings = lines.nth(line as usize - 1).map(read);
            let header = readings.map(|readings| best_reading(readings, text).1).filter(|header| header.width > 0);
            header.ok_or_else(|| format!("has no header on line {line}, or not within its first MiB"))?
        } else {
            let is_text =
                |&(_, start): &(usize, usize)| !b"\r\n".contains(&text[start]) && !text[start..].starts_with(b"```");
            let lines = lines.skip(declared.iter().len()).filter(is_text).take(SEARCHED_LINES).map(read);
            search(lines.filter(|readings| readings.iter().all(|header| header.width > 0)), text, wanted)?
        };
        if header.has_stray_quote {
            return Err(format!(
                "has a quote in its header, on line {}, that is not closed; {LITERAL_QUOTES}",
                header.line
            ));
        }
        Ok(header)
    }

    fn at(text: &[u8], line: usize, start: usize, syntax: Syntax, wanted: &Wanted) -> Header {
        let mut scanner = Scanner::new(text, syntax);
        scanner.at = start;
        if scanner.row().is_err() || scanner.stray_quote().is_some() {
            return Header {
                has_stray_quote: true,
                ..Header::at(text, line, start, Syntax { quotes: false, ..syntax }, wanted)
            };
        }
        let names: Vec<String> = scanner.contents().map(|name| String::from_utf8_lossy(&name).trim().into()).collect();
        Header {
            syntax,
            found: wanted.count_among(&names),
            names,
            line,
            place: scanner.place(),
            end: scanner.at,
            width: scanner.filled_width(),
            has_stray_quote: false,
        }
    }

    fn numbers(&self) -> usize {
        self.names.iter().filter(|name| is_number(name.as_bytes())).count()
    }

    /// Whether it has several cells, and the row below has no more.
    fn fits_next_row(&self, text: &[u8]) -> bool {
        let mut scanner = Scanner::new(&text[self.end..], self.syntax);
        self.names.len() > 1 && (!scanner.next_filled_row() || scanner.filled_width() <= self.names.len())
    }

    /// Whether a row of its own shape with a number in it comes soon below it, before any wider row.
    fn heads_numbers(&self, text: &[u8]) -> bool {
        let mut scanner = Scanner::new(&text[self.end..], self.syntax);
        for _ in 0..ROWS_TO_NUMBERS {
            if !scanner.next_filled_row() || scanner.filled_width() > self.width {
                return false;
            }
            if scanner.cells.len() >= self.width && scanner.contents().any(|cell| is_number(&cell)) {
                return true;
            }
        }
        false
    }

    /// How the numbers below the header are written. The `used` columns are believed before the others.
    pub fn notation(&self, rows: &[u8], used: &[usize], options: &TableOptions) -> Notation {
        // The cells that prove a point and those that prove a comma, in the other columns and in the used ones.
        let mut votes = [[0_usize; 2]; 2];
        let mut scanner = Scanner::new(rows, self.syntax);
        for _ in 0..SAMPLED_ROWS {
            if options.decimal.is_some() || votes[1][0] + votes[1][1] >= 50 || !scanner.next_filled_row() {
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
            [[0, commas], _] if commas > 0 && self.syntax.delimiter != b',' => Some(b','),
            _ => None,
        };
        let decimal = options.decimal.or(proved);
        Notation {
            decimal: decimal.unwrap_or(b'.'),
            settled: options.decimal.is_some() || votes[1] != [0, 0],
            doubtful: decimal.is_none() && self.syntax.delimiter == b';',
            missing: options.missing.clone(),
        }
    }
}

/// The number of each line, and where it begins.
fn line_starts(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let breaks = memchr::memchr2_iter(b'\n', b'\r', text).filter(|&at| !text[at..].starts_with(b"\r\n"));
    (1..).zip(std::iter::once(0).chain(breaks.map(|at| at + 1))).filter(|&(_, start)| start < text.len())
}

/// Of the readings of one line, each with another delimiter, the one most like a header, and its index.
fn best_reading(readings: Vec<Header>, text: &[u8]) -> (usize, Header) {
    // Of equals the last is chosen, so the usual delimiters go last.
    let readings = readings.into_iter().enumerate().rev();
    readings
        .max_by_key(|(_, header)| (header.found, header.fits_next_row(text), header.names.len()))
        .expect("there is a delimiter")
}

/// Chooses the header among the lines that are not blank, given the readings of each.
fn search(mut lines: impl Iterator<Item = Vec<Header>>, text: &[u8], wanted: &Wanted) -> Result<Header, String> {
    let widths = |readings: &[Header]| readings.iter().map(|header| header.width).collect::<Vec<_>>();
    let first = lines.next().ok_or("has no header")?;
    // For each delimiter, the width of the widest line so far.
    let mut widest = widths(&first);
    let mut chosen = best_reading(first, text).1;
    // A later line that may be the header as well as the chosen one.
    let mut rival = None;
    let mut last_line = chosen.line;
    loop {
        let chosen_has_data = chosen.heads_numbers(text);
        if chosen_has_data && chosen.found > 0 && chosen.found == wanted.columns.len() {
            break;
        }
        let Some(readings) = lines.next() else { break };
        let line_widths = widths(&readings);
        let (delimiter, row) = best_reading(readings, text);
        // Three signs tell a header below a title from a row of data.
        let is_wider = row.width > widest[delimiter];
        let has_names = row.numbers() == 0 || row.found > 1;
        let has_data = row.heads_numbers(text);
        // Naming a column that the formula reads makes up for one of them.
        let signs = [is_wider, has_names, has_data, row.found > 0].into_iter().filter(|&sign| sign).count();
        let is_better = row.found > chosen.found || row.found == chosen.found && is_wider && !chosen_has_data;
        let follows_blank_line = std::mem::replace(&mut last_line, row.line) + 1 < row.line;
        if is_better && signs >= 3 {
            (chosen, rival) = (row, None);
        } else if is_wider && (has_names || !chosen_has_data) || follows_blank_line && has_names && has_data {
            rival = Some(row.line);
        }
        widest.iter_mut().zip(line_widths).for_each(|(widest, width)| *widest = width.max(*widest));
    }
    let line = chosen.line;
    match rival {
        Some(rival) if wanted.columns.is_empty() => Err(format!(
            "may have its header on line {line} or on line {rival}; say which with `--header {line}` or `--header {rival}`"
        )),
        _ if chosen.found == 0 && chosen.numbers() == chosen.width => Err(format!(
            "has no header: line {line} holds only numbers; add a line of names, or pass `--header {line}` if those are the names"
        )),
        _ => Ok(chosen),
    }
}
