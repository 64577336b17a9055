//! Reads the numbers in cells, as programs and people write them.

use crate::failure::quoted;

/// Whole numbers beyond this may be rounded.
pub const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

/// What R, pandas, Julia, databases and spreadsheets write for a missing value. Case does not matter.
const MISSING: [&str; 9] = ["NA", "N/A", "#N/A", "#NA", "<NA>", "null", "None", "missing", "\\N"];

/// How a table writes its numbers.
pub struct Notation {
    pub decimal: u8,
    /// Whether the user or the formula's own columns settled the decimal mark, so that the other one groups digits.
    pub settled: bool,
    /// Whether `1.234` may well mean 1234, as it does in many tables with semicolons.
    pub doubtful: bool,
    /// Texts that the user says stand for an empty cell. They may look like numbers, as `-999` does.
    pub missing: Vec<String>,
}

impl Notation {
    /// The value of a cell that has no quotes and no padding, if it is written in the usual way.
    #[inline]
    pub fn plain(&self, cell: &[u8]) -> Option<f64> {
        let value: f64 = if self.decimal == b'.' {
            fast_float2::parse(cell).ok()?
        } else {
            let mut room = [0; 32];
            let swapped = room.get_mut(..cell.len())?;
            // A point becomes a comma, which then fails to parse.
            swapped
                .iter_mut()
                .zip(cell)
                .for_each(|(to, &byte)| *to = if matches!(byte, b',' | b'.') { byte ^ b',' ^ b'.' } else { byte });
            fast_float2::parse(swapped).ok()?
        };
        let is_doubtful = self.doubtful && cell.contains(&b'.');
        (!is_doubtful && value.abs() < EXACT_INTEGERS && !self.is_missing(cell)).then_some(value)
    }

    #[inline]
    fn is_missing(&self, text: &[u8]) -> bool {
        self.missing.iter().any(|missing| missing.as_bytes() == text)
    }

    /// The exact value of a cell's text, if it is a whole number. A large one must have all its digits, which
    /// `6.02e23` has not: that is a float.
    pub fn whole(&self, content: &[u8]) -> Option<i128> {
        let text = str::from_utf8(content).ok().filter(|_| !self.is_missing(content))?;
        if let Ok(plain) = text.parse() {
            return Some(plain);
        }
        let value = self.read(content).ok()??;
        if value.abs() < EXACT_INTEGERS {
            return (value.fract() == 0.0).then_some(value as i128);
        }
        let text = ungrouped(text.trim(), self.decimal)?;
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
        let (units, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let (more, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
        format!("{units}{more}").parse().ok().filter(|_| rest.bytes().all(|digit| digit == b'0'))
    }

    /// The value of any cell's text, which is `None` if it stands for a missing one, or why it cannot be read.
    pub fn read(&self, content: &[u8]) -> Result<Option<f64>, String> {
        if let Some(value) = self.plain(content) {
            return Ok(Some(value));
        }
        let text = String::from_utf8_lossy(content);
        let text = text.trim();
        if text.is_empty()
            || self.is_missing(text.as_bytes())
            || MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
        {
            return Ok(None);
        }
        if let Some(truth) = truth(text) {
            return Ok(Some(truth.into()));
        }
        let other = if self.decimal == b'.' { b',' } else { b'.' };
        let shown = || quoted(text);
        match (with_mark(text, self.decimal), with_mark(text, other)) {
            (Some(a), Some(b))
                if a != b && !a.is_nan() && (self.doubtful || !self.settled && content.contains(&other)) =>
            {
                Err(format!(
                    "{} may mean {a} or {b}; give the decimal mark with `--decimal .` or `--decimal ,`",
                    shown()
                ))
            }
            (Some(value), _) => Ok(Some(value)),
            (None, Some(_)) => {
                let (used, other) = (char::from(self.decimal), char::from(other));
                Err(format!(
                    "{} is not a number where the decimal mark is `{used}`; if the table's is `{other}`, pass `--decimal {other}`",
                    shown()
                ))
            }
            (None, None) => Err(format!("{} {}", shown(), why_no_number(text))),
        }
    }
}

fn truth(text: &str) -> Option<bool> {
    ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)).map(|at| at == 1)
}

/// What is wrong with a cell that is not a number, and what to do about it.
fn why_no_number(text: &str) -> &'static str {
    if is_date_or_time(text) {
        "is a date or a time, which a formula cannot read; save the column as a number, such as of days or seconds"
    } else if text.starts_with('#') {
        "is a spreadsheet's error; mend it there, or name it with `--missing` to read it as an empty cell"
    } else if text.contains(|c: char| c.is_numeric() && !c.is_ascii()) {
        "is not a number; write it with the digits 0 to 9"
    } else if text.contains(char::is_numeric) {
        "is not a number; save the column as plain numbers, with any minus in front, and without units, brackets or signs such as % and $"
    } else {
        "is not a number; if it stands for a missing value, name it with `--missing`"
    }
}

/// Whether it is like `2024-01-31`, `1/31/24`, `31 Jan 2024` or `09:30`.
fn is_date_or_time(text: &str) -> bool {
    const MONTHS: &str = "january february march april may june july august september october november december";
    let has_parts = |separator: char, least: usize| {
        let is_digits = |part: &&str| (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
        text.split([' ', 'T']).any(|word| word.split(separator).take_while(is_digits).count() >= least)
    };
    let is_month =
        |word: &str| word.len() >= 3 && MONTHS.split(' ').any(|month| month.starts_with(&word.to_lowercase()));
    let names_month = text.split(|c: char| !c.is_alphabetic()).any(is_month) && text.contains(char::is_numeric);
    names_month || has_parts('-', 2) || has_parts('/', 3) || has_parts('.', 3) || has_parts(':', 2)
}

/// Whether a cell is a number with either decimal mark, or a truth value. `inf` and `nan` may well be names.
pub fn is_number(content: &[u8]) -> bool {
    str::from_utf8(content).is_ok_and(|text| {
        let has_digits = text.contains(|c: char| c.is_ascii_digit());
        truth(text).is_some() || has_digits && [b'.', b','].iter().any(|&mark| with_mark(text, mark).is_some())
    })
}

/// The decimal mark that a cell proves its table to have, if it proves one.
pub fn evidence(content: &[u8]) -> Option<u8> {
    let text = str::from_utf8(content).ok().filter(|text| text.contains(['.', ',']))?.trim();
    match (with_mark(text, b'.'), with_mark(text, b',')) {
        (Some(_), None) => Some(b'.'),
        (None, Some(_)) => Some(b','),
        _ => None,
    }
}

/// The value of a number with this decimal mark, whose digits may be grouped in threes.
fn with_mark(text: &str, decimal: u8) -> Option<f64> {
    fast_float2::parse(ungrouped(text, decimal)?).ok()
}

/// The same number as a program would write it.
fn ungrouped(text: &str, decimal: u8) -> Option<String> {
    let (mark, other) = if decimal == b'.' { ('.', ',') } else { (',', '.') };
    let (sign, digits) =
        text.strip_prefix(['-', '−']).map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest));
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let is_group = |(at, group): (usize, &&str)| {
        let fits = if at == 0 { (1..=3).contains(&group.len()) && !group.starts_with('0') } else { group.len() == 3 };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    if groups.len() > 1 && !groups.iter().enumerate().all(is_group) || whole.starts_with(['+', '-']) {
        return None;
    }
    let fraction = fraction.map(|digits| format!(".{digits}")).unwrap_or_default();
    // Fortran starts the exponent of a double with `D`.
    Some(format!("{sign}{}{fraction}", groups.concat()).replace(['D', 'd'], "e").replace('−', "-"))
}
