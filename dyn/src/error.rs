//! Why a formula was refused.

use std::fmt;
use std::ops::Range;

use crate::message::{nearest, quoted};

pub(crate) type Result<T, E = FormulaError> = std::result::Result<T, E>;

/// A formula was refused: for its syntax, its types or its size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FormulaError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    limit: Option<&'static str>,
    message: String,
    span: Span,
    hint: Option<String>,
}

/// Whether a formula is wrong or only too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FormulaErrorKind {
    /// The formula has no meaning, or none for these arguments.
    Invalid,
    /// The formula is past one of its [`Limits`](crate::Limits).
    Limit,
}

/// A range of bytes in a formula's text. The default is no place at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl FormulaError {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        FormulaError(Box::new(Details { limit: None, message: message.into(), span: Span::default(), hint: None }))
    }

    /// The formula has more of `what` than the field `name` of its limits allows.
    #[cold]
    pub(crate) fn past_limit(name: &'static str, limit: usize, what: &str) -> Self {
        let mut error = Self::new(format!("the formula exceeds the limit of {limit} {what}"));
        error.0.limit = Some(name);
        error.with_hint(format!("split it up, or raise `Limits::{name}`"))
    }

    /// The error for a derivative through a reduction or a move by `variable`, which is not a scalar.
    pub fn by_array(variable: &str) -> Self {
        Self::new(format!(
            "`diff` goes through a reduction, a view or a look-up only by a scalar, and {variable} is an array"
        ))
        .with_hint("differentiate the reduction's operand instead, or by the name of the view or the look-up")
    }

    /// Points at `span`, unless the error has a place already.
    pub(crate) fn at(mut self, span: Span) -> Self {
        if self.0.span == Span::default() {
            self.0.span = span;
        }
        self
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Suggests the one of `known` that `name` is most likely a misspelling of, if any is.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        match nearest(name, known) {
            Some(meant) => self.with_hint(format!("did you mean {}?", quoted(meant))),
            None => self,
        }
    }

    /// Whether the formula is wrong or only too large.
    pub fn kind(&self) -> FormulaErrorKind {
        if self.0.limit.is_some() { FormulaErrorKind::Limit } else { FormulaErrorKind::Invalid }
    }

    /// The name of the field of [`Limits`](crate::Limits) that the formula exceeds, if that is what is wrong.
    pub fn limit(&self) -> Option<&'static str> {
        self.0.limit
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The bytes of the formula's text that are at fault. It is empty if the text ends too soon.
    pub fn span(&self) -> Option<Range<usize>> {
        (self.0.span != Span::default()).then(|| self.0.span.range())
    }

    /// What to write instead.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

impl fmt::Display for FormulaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}
