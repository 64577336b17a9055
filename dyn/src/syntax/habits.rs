//! Hints for text that is written as in another language, or as on paper.

use super::code::Code;
use super::lex::{Kind, Lexer};
use crate::error::{FormulaError, Result, Span};
use crate::message::quoted;
use crate::operation::{Op, Operation};

const PERCENTAGE: &str = "`%` is the remainder, as in `a % b`; for a percentage divide by 100";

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
        (name, _) if Operation::listed(name).is_some() => {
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
        (Some('%'), _) => PERCENTAGE,
        (None, Kind::Assign) => "leave out the `=` that starts a spreadsheet's formula",
        (_, Kind::Operator(Op::BitOr)) => "for a magnitude write `abs(x)`",
        _ if after.starts_with("//") || after.starts_with("/*") => "a comment starts with `#`",
        _ => return lexer.expected("a value"),
    })
}

/// The digits that `text` ends in, unless they are part of a name.
fn last_digits(text: &str) -> Option<&str> {
    let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.len() < text.len() && !stem.ends_with(|c: char| c.is_alphanumeric() || c == '_')).then(|| &text[stem.len()..])
}

/// Refuses a comma between results that may be a decimal mark, or group the digits of a number.
pub(super) fn check_comma(lexer: &Lexer) -> Result<()> {
    let (before, after) = (&lexer.source()[..lexer.span.start as usize], &lexer.source()[lexer.span.end as usize..]);
    let Some(whole) = last_digits(before).filter(|_| after.starts_with(|c: char| c.is_ascii_digit())) else {
        return Ok(());
    };
    let digits = after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    let number = format!("{whole},{digits}");
    let error = lexer.error(format!("{} may be one number or two results", quoted(&number)));
    Err(error.with_hint("write numbers as `1.5` or `1_000`; between results, put a space after the comma"))
}

/// Refuses a `%` that may be a percent sign, as in `price*20% - off`. Spaced as in `20 % -off`, it is a remainder.
pub(super) fn check_percent(lexer: &Lexer) -> Result<()> {
    let (before, after) = (&lexer.source()[..lexer.span.start as usize], &lexer.source()[lexer.span.end as usize..]);
    let follows_number = last_digits(before.trim_end()).is_some();
    let (space_before, space_after) = (before.ends_with(char::is_whitespace), after.starts_with(char::is_whitespace));
    let is_ambiguous = match after.trim_start().strip_prefix(['+', '-', '−']) {
        Some(operand) if space_before => follows_number && operand.starts_with(char::is_whitespace),
        Some(_) => follows_number || space_after,
        None => follows_number && !space_before && space_after,
    };
    if is_ambiguous { Err(lexer.error("this `%` may be a percent sign").with_hint(PERCENTAGE)) } else { Ok(()) }
}

/// The error for letters that follow a number.
#[cold]
pub(super) fn number_with_suffix(lexer: &Lexer, digits: &str, suffix: &str) -> FormulaError {
    let error = lexer.error(format!("{} is neither a number nor a name", quoted(lexer.text())));
    let product = format!("to multiply write {}", quoted(&format!("{digits}*{suffix}")));
    let is_type = ["f", "l", "u", "ul", "ll", "ull", "f32", "f64"].contains(&&*suffix.to_ascii_lowercase());
    error.with_hint(match is_type || suffix.starts_with('_') {
        true => format!("a number needs no suffix for its type: write {}", quoted(digits)),
        false => product,
    })
}

/// Refuses the number at `span`, such as `2d1`, if the formula has the name `d1`.
pub(super) fn check_number_or_product(source: &str, span: Span, code: &Code) -> Result<()> {
    let text = &source[span.range()];
    let (factor, name) = text.split_at(text.find(['d', 'D']).expect("the number has such an exponent"));
    if !code.knows(name) {
        return Ok(());
    }
    let [product, number] = [format!("{factor}*{name}"), format!("{factor}e{}", &name[1..])].map(|text| quoted(&text));
    let error = FormulaError::new(format!("{} may be a number or a product", quoted(text))).at(span);
    Err(error.with_hint(format!("write {number} or {product}")))
}
