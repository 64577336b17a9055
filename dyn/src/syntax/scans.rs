//! Parses the head of a `scan` block, and its `needs` statement.

use super::lex::{Kind, Lexer};
use crate::error::Result;
use crate::graph::Course;
use crate::operation::Op;

/// Whether a statement that starts here is a scan. Unless a block follows, `scan` is a name like any other.
pub(super) fn starts_scan(mut ahead: Lexer) -> bool {
    let mut find_block = || -> Result<bool> {
        ahead.advance()?;
        let mut brackets = 0;
        while ahead.kind == Kind::Open || brackets > 0 && ahead.kind != Kind::End {
            brackets += i32::from(ahead.kind == Kind::Open) - i32::from(ahead.kind == Kind::Close);
            ahead.advance()?;
        }
        ahead.skip_newlines()?;
        Ok(ahead.kind == Kind::OpenBrace)
    };
    find_block().unwrap_or(false)
}

/// Whether a statement in a scan that starts here lists what the steps need. Any other use of the word assigns to it.
pub(super) fn starts_needs(mut ahead: Lexer) -> bool {
    ahead.advance().is_ok() && !matches!(ahead.kind, Kind::Assign | Kind::Update(_) | Kind::Comma)
}

/// Parses `scan` and its options.
pub(super) fn course(lexer: &mut Lexer) -> Result<Course> {
    let (mut axis, mut reverse) = (None, None);
    lexer.advance()?;
    if lexer.kind == Kind::Open {
        loop {
            lexer.advance()?;
            lexer.skip_newlines()?;
            if lexer.is_word("axis") && axis.is_none() {
                axis = Some(option(lexer, small_integer)?);
            } else if lexer.is_word("reverse") && reverse.is_none() {
                reverse = Some(option(lexer, truth)?);
            }
            if lexer.kind != Kind::Comma {
                break;
            }
        }
        let with_form = |error: crate::FormulaError| error.with_hint("write `scan(axis=-1, reverse=false) { ... }`");
        lexer.expect(Kind::Close, "`axis`, `reverse` or `)`").map_err(with_form)?;
    }
    Ok(Course { axis: axis.unwrap_or(-1), reverse: reverse.unwrap_or(false) })
}

/// Steps over an option's name, its `=` and its value.
fn option<T>(lexer: &mut Lexer, value: fn(&mut Lexer) -> Result<T>) -> Result<T> {
    lexer.advance()?;
    lexer.expect(Kind::Assign, "`=`")?;
    let value = value(lexer)?;
    lexer.advance()?;
    lexer.skip_newlines().map(|()| value)
}

fn small_integer(lexer: &mut Lexer) -> Result<i8> {
    let is_negative = lexer.kind == Kind::Operator(Op::Sub);
    if is_negative {
        lexer.advance()?;
    }
    let magnitude = lexer.number.as_int().filter(|_| lexer.kind == Kind::Number);
    let number = magnitude.and_then(|magnitude| i8::try_from(if is_negative { -magnitude } else { magnitude }).ok());
    number.ok_or_else(|| lexer.error("an axis must be a small integer literal"))
}

fn truth(lexer: &mut Lexer) -> Result<bool> {
    match lexer.text() {
        "true" | "True" => Ok(true),
        "false" | "False" => Ok(false),
        _ => Err(lexer.expected("`true` or `false`")),
    }
}
