//! Splits a formula's text into tokens.

use std::borrow::Cow;

use unicode_ident::{is_xid_continue, is_xid_start};

use super::habits;
use crate::error::{FormulaError, Result, Span};
use crate::graph::Node;
use crate::message::quoted;
use crate::operation::Op;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Name,
    /// A name in backticks, which is never a keyword or a built-in constant.
    QuotedName,
    Number,
    /// A number in base 2, 8 or 16.
    BitPattern,
    Imaginary,
    /// A number such as `2d1`, which is Fortran's 20 unless it means `2*d1`.
    NumberOrProduct,
    /// An exponent such as `²` or `⁻¹`.
    Superscript,
    /// An operator. `-` is `Sub` wherever it stands.
    Operator(Op),
    /// `!`, which differs from `not` in what it refuses.
    Bang,
    Assign,
    /// `+=` and its like.
    Update(Op),
    Open,
    Close,
    OpenBrace,
    CloseBrace,
    OpenSquare,
    CloseSquare,
    /// A word in quotes.
    Word,
    Ellipsis,
    Comma,
    Question,
    Colon,
    Dot,
    DotDot,
    Semicolon,
    Newline,
    End,
}

/// The current token of a text, and the way to the next.
#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    source: &'a str,
    pub kind: Kind,
    pub span: Span,
    /// The value of the last number.
    pub number: Node,
}

/// It multiplies, but may also be part of a name.
pub(super) const MIDDLE_DOT: char = '·';

const SUPERSCRIPT_DIGITS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹";

/// For each byte, whether it is an ASCII character that a name may hold.
static IN_NAME: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

/// Whether `name` reads as one name without backticks.
pub(super) fn is_plain_name(name: &str) -> bool {
    let mut lexer = Lexer::new(name);
    lexer.advance().is_ok() && lexer.kind == Kind::Name && lexer.text() == name
}

impl<'a> Lexer<'a> {
    /// A lexer that stands before the first token.
    pub fn new(source: &'a str) -> Self {
        Lexer { source, kind: Kind::Semicolon, span: Span::default(), number: Node::Bool(false) }
    }

    #[inline(always)]
    pub fn text(&self) -> &'a str {
        &self.source[self.span.range()]
    }

    pub fn source(&self) -> &'a str {
        self.source
    }

    /// The name that the current token spells.
    #[inline(always)]
    pub fn name(&self) -> Cow<'a, str> {
        let unquoted = |text: &str| text[1..text.len() - 1].replace("``", "`");
        if self.kind == Kind::QuotedName { unquoted(self.text()).into() } else { self.text().into() }
    }

    /// Whether the token after this one is `=`.
    #[inline]
    pub fn precedes_assignment(&self) -> bool {
        let next = self.skip(self.span.end as usize, |byte| byte == b' ');
        self.byte(next) == b'=' && self.byte(next + 1) != b'='
    }

    /// Extends a name over middle dots, to the end of its word.
    pub fn take_middle_dots(&mut self) {
        if self.kind == Kind::Name && !self.byte(self.span.end as usize).is_ascii() {
            self.span.end = self.run_end(self.span.end as usize, is_xid_continue) as u32;
        }
    }

    pub fn is_word(&self, word: &str) -> bool {
        self.kind == Kind::Name && self.text() == word
    }

    /// Whether the token after this one is `word`.
    pub fn precedes_word(mut self, word: &str) -> bool {
        self.advance().is_ok() && self.is_word(word)
    }

    pub fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Name | Kind::QuotedName)
    }

    /// An error at the current token.
    pub fn error(&self, message: impl Into<String>) -> FormulaError {
        FormulaError::new(message).at(self.span)
    }

    /// The error for a token that stands where `wanted` should.
    pub fn expected(&self, wanted: &str) -> FormulaError {
        self.error(match self.kind {
            Kind::End => format!("expected {wanted}, but the formula ends"),
            Kind::Newline => format!("expected {wanted}, but the line ends"),
            _ => format!("expected {wanted}, found {}", quoted(self.text())),
        })
    }

    /// Steps over a token that must be of this kind.
    pub fn expect(&mut self, kind: Kind, wanted: &str) -> Result<()> {
        if self.kind == kind { self.advance() } else { Err(self.expected(wanted)) }
    }

    pub fn skip_newlines(&mut self) -> Result<()> {
        while self.kind == Kind::Newline {
            self.advance()?;
        }
        Ok(())
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.source.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline]
    fn skip(&self, mut at: usize, accept: impl Fn(u8) -> bool) -> usize {
        while at < self.source.len() && accept(self.byte(at)) {
            at += 1;
        }
        at
    }

    #[inline]
    fn set(&mut self, kind: Kind, start: usize, end: usize) {
        self.kind = kind;
        self.span = Span { start: start as u32, end: end as u32 };
    }

    /// Moves to the next token.
    pub fn advance(&mut self) -> Result<()> {
        use Kind::*;
        let mut at = self.span.end as usize;
        at += usize::from(self.byte(at) == b' ');
        let (kind, length) = loop {
            let next = self.byte(at + 1);
            let end_of_word = |lexer: &Self| lexer.skip(at + 1, |byte| byte.is_ascii_alphabetic());
            break match self.byte(at) {
                b' ' | b'\t' => {
                    at += 1;
                    continue;
                }
                b'#' => {
                    at = self.skip(at, |byte| byte != b'\n' && byte != b'\r');
                    continue;
                }
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.word(at),
                b'0'..=b'9' => return self.number(at),
                b'.' if next.is_ascii_digit() => return self.number(at),
                b'.' if next == b'.' && self.byte(at + 2) == b'.' => (Ellipsis, 3),
                b'.' if next == b'.' => (DotDot, 2),
                b'.' if next == b'*' => (Operator(Op::Mul), 2),
                b'.' if next == b'/' => (Operator(Op::Div), 2),
                b'.' if next == b'^' => (Operator(Op::Pow), 2),
                b'.' => (Dot, 1),
                b'?' => (Question, 1),
                b':' => (Colon, 1),
                b'\n' | b'\r' => (Newline, 1),
                b'(' => (Open, 1),
                b')' => (Close, 1),
                b'{' => (OpenBrace, 1),
                b'}' => (CloseBrace, 1),
                b'[' => (OpenSquare, 1),
                b']' => (CloseSquare, 1),
                quote @ (b'"' | b'\'') if self.byte(end_of_word(self)) == quote => (Word, end_of_word(self) + 1 - at),
                b',' => (Comma, 1),
                b';' => (Semicolon, 1),
                b'~' => (Operator(Op::Invert), 1),
                b'=' if next == b'=' => (Operator(Op::Equal), 2),
                b'=' => (Assign, 1),
                b'!' if next == b'=' => (Operator(Op::NotEqual), 2),
                b'!' => (Bang, 1),
                b'<' if next == b'<' => self.updatable(Op::Shl, at, 2),
                b'<' if next == b'=' => (Operator(Op::LessEqual), 2),
                b'<' => (Operator(Op::Less), 1),
                b'>' if next == b'>' => self.updatable(Op::Shr, at, 2),
                b'>' if next == b'=' => (Operator(Op::GreaterEqual), 2),
                b'>' => (Operator(Op::Greater), 1),
                b'&' if next == b'&' => (Operator(Op::And), 2),
                b'&' => self.updatable(Op::BitAnd, at, 1),
                b'|' if next == b'|' => (Operator(Op::Or), 2),
                b'|' => self.updatable(Op::BitOr, at, 1),
                b'*' if next == b'*' => self.updatable(Op::Pow, at, 2),
                b'*' => self.updatable(Op::Mul, at, 1),
                b'/' if next == b'/' => self.updatable(Op::FloorDiv, at, 2),
                b'/' => self.updatable(Op::Div, at, 1),
                b'+' => self.updatable(Op::Add, at, 1),
                b'-' => self.updatable(Op::Sub, at, 1),
                b'%' => self.updatable(Op::Mod, at, 1),
                b'^' => (Operator(Op::Caret), 1),
                b'`' => return self.quoted(at),
                _ => match self.source[at..].chars().next() {
                    None => (End, 0),
                    Some(c) if c.is_whitespace() || c == '\u{feff}' => {
                        at += c.len_utf8();
                        continue;
                    }
                    Some(c) if is_xid_start(c) => self.word(at),
                    Some(c) => return self.symbol(c, at),
                },
            };
        };
        self.set(kind, at, at + length);
        Ok(())
    }

    #[inline]
    fn updatable(&self, op: Op, at: usize, length: usize) -> (Kind, usize) {
        if self.byte(at + length) == b'=' { (Kind::Update(op), length + 1) } else { (Kind::Operator(op), length) }
    }

    /// The end of the run of a name's characters that starts at `start`.
    #[inline(always)]
    fn word_end(&self, start: usize) -> usize {
        let end = self.skip(start, |byte| IN_NAME[usize::from(byte)]);
        if self.byte(end).is_ascii() { end } else { self.unicode_word_end(end) }
    }

    #[cold]
    fn unicode_word_end(&self, end: usize) -> usize {
        self.run_end(end, |c| is_xid_continue(c) && c != MIDDLE_DOT)
    }

    /// The end of the characters from `start` on that `accept` takes.
    fn run_end(&self, start: usize, accept: impl Fn(char) -> bool) -> usize {
        self.source[start..].find(|c| !accept(c)).map_or(self.source.len(), |length| start + length)
    }

    #[inline(always)]
    fn word(&self, start: usize) -> (Kind, usize) {
        let word = &self.source.as_bytes()[start..self.word_end(start)];
        let kind = match word {
            b"and" | b"or" | b"not" if self.source[start + word.len()..].starts_with(MIDDLE_DOT) => Kind::Name,
            b"and" => Kind::Operator(Op::And),
            b"or" => Kind::Operator(Op::Or),
            b"not" => Kind::Operator(Op::Not),
            _ => Kind::Name,
        };
        (kind, word.len())
    }

    #[cold]
    fn quoted(&mut self, start: usize) -> Result<()> {
        let mut end = start;
        while self.byte(end) == b'`' {
            end = self.skip(end + 1, |byte| byte != b'`') + 1;
        }
        self.set(Kind::QuotedName, start, end.min(self.source.len()));
        if end > self.source.len() {
            return Err(self.error("this name has no closing backtick"));
        }
        super::check_name(&self.source[start + 1..end - 1]).map_err(|error| error.at(self.span))
    }

    /// Reads a mathematical symbol, as pasted from a paper.
    #[cold]
    fn symbol(&mut self, c: char, at: usize) -> Result<()> {
        let (kind, length) = match c {
            '−' => self.updatable(Op::Sub, at, c.len_utf8()),
            '×' | MIDDLE_DOT | '⋅' | '∙' | '∗' => (Kind::Operator(Op::Mul), c.len_utf8()),
            '÷' => (Kind::Operator(Op::Div), c.len_utf8()),
            '≤' | '⩽' => (Kind::Operator(Op::LessEqual), c.len_utf8()),
            '≥' | '⩾' => (Kind::Operator(Op::GreaterEqual), c.len_utf8()),
            '≠' => (Kind::Operator(Op::NotEqual), c.len_utf8()),
            _ => {
                let start = if c == '⁻' { at + c.len_utf8() } else { at };
                let end = self.run_end(start, |c| SUPERSCRIPT_DIGITS.contains(c));
                let digit =
                    |c| SUPERSCRIPT_DIGITS.chars().zip('0'..).find(|&(raised, _)| raised == c).map(|pair| pair.1);
                let digits: String = self.source[start..end].chars().filter_map(digit).collect();
                let exponent: i128 = digits.parse().map_err(|_| self.stray(c, at))?;
                self.number = Node::int(if start > at { -exponent } else { exponent });
                (Kind::Superscript, end - at)
            }
        };
        self.set(kind, at, at + length);
        Ok(())
    }

    #[cold]
    fn stray(&mut self, c: char, at: usize) -> FormulaError {
        self.set(Kind::End, at, at + c.len_utf8());
        let error = self.error(format!("unexpected character {}", quoted(self.text())));
        error.with_hint(match c {
            '"' | '\'' => "there is no text in a formula; a name with spaces goes in backticks",
            '–' => "write `-`",
            '√' => "write `sqrt(x)`",
            '⁻' | '⁺' => "write a power with `^`",
            '\\' => "to continue on the next line, end this one with an operator or use brackets",
            _ => "a name with such characters goes in backticks",
        })
    }

    #[inline(never)]
    fn number(&mut self, start: usize) -> Result<()> {
        let radix = match (self.byte(start), self.byte(start + 1).to_ascii_lowercase()) {
            (b'0', b'x') => 16,
            (b'0', b'o') => 8,
            (b'0', b'b') => 2,
            _ => return self.decimal(start),
        };
        self.set(Kind::BitPattern, start, self.word_end(start));
        let value = i128::from_str_radix(&self.text()[2..].replace('_', ""), radix);
        let message = || format!("{} is not a base-{radix} number of at most 127 bits", quoted(self.text()));
        self.number = Node::int(value.map_err(|_| self.error(message()))?);
        Ok(())
    }

    /// The end of the digits at `at`, which single underscores may separate.
    #[inline]
    fn digits_end(&self, mut at: usize) -> usize {
        while self.byte(at).is_ascii_digit() {
            at += if self.byte(at + 1) == b'_' && self.byte(at + 2).is_ascii_digit() { 2 } else { 1 };
        }
        at
    }

    fn decimal(&mut self, start: usize) -> Result<()> {
        let whole_end = self.digits_end(start);
        let mut end = whole_end;
        if self.byte(end) == b'.' && self.byte(end + 1) != b'.' {
            end = self.digits_end(end + 1);
        }
        let mut kind = Kind::Number;
        if let letter @ (b'e' | b'E' | b'd' | b'D') = self.byte(end) {
            let rest = &self.source[end + 1..];
            let sign = rest.len() - rest.strip_prefix(['+', '-', '−']).unwrap_or(rest).len();
            if self.byte(end + 1 + sign).is_ascii_digit() {
                end = self.digits_end(end + 1 + sign);
                if sign == 0 && letter.eq_ignore_ascii_case(&b'd') {
                    kind = Kind::NumberOrProduct;
                }
            }
        }
        let (digits, suffix) = (&self.source[start..end], &self.source[end..self.word_end(end)]);
        let imaginary = matches!(suffix, "i" | "j" | "J");
        self.set(if imaginary { Kind::Imaginary } else { kind }, start, end + suffix.len());
        if !imaginary && !suffix.is_empty() {
            return Err(habits::number_with_suffix(self, digits, suffix));
        }
        let digits: Cow<str> = match digits.bytes().any(|byte| matches!(byte, b'_' | b'd' | b'D' | 0x80..)) {
            true => digits.replace('_', "").replace(['d', 'D'], "e").replace('−', "-").into(),
            false => digits.into(),
        };
        let is_integer = end == whole_end && !imaginary;
        if is_integer && digits.starts_with('0') && digits.bytes().any(|digit| digit != b'0') {
            let error = self.error("an integer with a leading zero is octal in C and an error in Python");
            return Err(error.with_hint("drop the zero, or write `0o` before an octal number"));
        }
        self.number = match is_integer.then(|| digits.parse()) {
            Some(Ok(value)) => Node::int(value),
            _ => Node::float(digits.parse().expect("these digits have the form of a float")),
        };
        Ok(())
    }
}
