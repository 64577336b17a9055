//! Hints for text that is written as in another language, or as on paper.

use super::lex::{Kind, Lexer};
use crate::error::{FormulaError, Result};
use crate::message::quoted;
use crate::operation::Op;

/// The error for a token that follows an operand and is no operator. `name` is that operand, if it is a name.
#[cold]
pub(super) fn no_operator(lexer: &Lexer, name: Option<&str>) -> FormulaError {
    let error = lexer.expected("an operator");
    match (name.unwrap_or_default(), lexer.text()) {
        ("if", _) | (_, "if") => error.with_hint("to choose between values write `where(condition, a, b)`"),
        ("while", _) => error.with_hint("a loop has bounds: write `for i in 0..n while condition { ... }`"),
        ("def" | "function" | "lambda", _) => error.with_hint("to define a function write `fn name(x) = ...`"),
        ("let" | "var" | "const" | "double" | "float" | "int", _) => {
            error.with_hint("a variable needs no declaration: write `name = value`")
        }
        ("return", _) => error.with_hint("the last statement is the result, without `return`"),
        (name, _) if Op::by_name(name).is_some() => {
            error.with_hint(format!("to call it write `{name}(...)`; to multiply write `*`"))
        }
        _ => error.with_hint("to multiply write `*`; a name with spaces goes in backticks"),
    }
}

/// The error for a token that stands where an operand should.
#[cold]
pub(super) fn no_value(lexer: &Lexer) -> FormulaError {
    let (before, after) = lexer.source().split_at(lexer.span.start as usize);
    lexer.expected("a value").with_hint(match (before.trim_end().chars().next_back(), lexer.kind) {
        (Some('<'), Kind::Operator(Op::Greater)) => "write `!=`",
        (Some('='), Kind::Operator(Op::Greater | Op::Less)) => "write `>=` or `<=`",
        (Some('^'), Kind::Assign) => "write `**=`, or `x = xor(x, y)`",
        (Some('%'), _) => "`%` is the remainder; for a percentage divide by 100",
        (None, Kind::Assign) => "leave out the `=` that starts a spreadsheet's formula",
        (_, Kind::Operator(Op::BitOr)) => "for a magnitude write `abs(x)`",
        _ if after.starts_with("//") || after.starts_with("/*") => "a comment starts with `#`",
        _ => return lexer.expected("a value"),
    })
}

/// Refuses a comma between results that may be a decimal mark, or group the digits of a number.
pub(super) fn check_comma(lexer: &Lexer) -> Result<()> {
    let (before, after) = (&lexer.source()[..lexer.span.start as usize], &lexer.source()[lexer.span.end as usize..]);
    let stem = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let follows_number = stem.len() < before.len() && !stem.ends_with(|c: char| c.is_alphanumeric() || c == '_');
    if !follows_number || !after.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(());
    }
    let digits = after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    let number = format!("{},{digits}", &before[stem.len()..]);
    let error = lexer.error(format!("{} may be one number or two results", quoted(&number)));
    Err(error.with_hint("write numbers as `1.5` or `1_000`; between results, put a space after the comma"))
}
