//! The failures that only a run can find, and their messages.

use crate::error::{FormulaError, Span};
use crate::message::counted;
use crate::plan::Source;

/// Why a point may fail a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It needed more loop steps than [`Source::StepCap`].
    StepCap,
    /// An integer went beyond 64 bits, and no floating-point work could go on with it.
    Overflow(Overflow),
    /// An integer or a boolean was missing, and its output cannot be.
    Missing(FormulaError),
    /// An index was out of range. The [detail](crate::ir::Raised::detail) is that index.
    Index(BadIndex),
    /// A function was given a value that it does not take, such as a quantile's level beyond 1.
    Invalid(FormulaError),
}

/// An index that may be out of range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadIndex {
    pub(crate) span: Span,
    /// Whether its bits are those of a `u64`.
    pub(crate) is_unsigned: bool,
    /// Whether it is the key of a group, in which case the size is the number of groups.
    pub(crate) is_key: bool,
    pub(crate) size: Option<AxisSize>,
}

/// Where the size of the axis that is indexed can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AxisSize {
    Constant(u64),
    Given(Source),
}

impl BadIndex {
    /// What went wrong and where, given the detail that was reported and the value of each uniform source.
    pub fn error(&self, detail: i64, given: impl FnOnce(Source) -> u64) -> FormulaError {
        let index = if self.is_unsigned { i128::from(detail as u64) } else { detail.into() };
        let size = self.size.map(|size| match size {
            AxisSize::Constant(size) => size,
            AxisSize::Given(source) => given(source),
        });
        if self.is_key {
            let groups = size.filter(|_| index >= 0).map(|size| format!(" for {}", counted(size as usize, "group")));
            let error = FormulaError::new(format!("key {index} is out of range{}", groups.unwrap_or_default()));
            return error.with_hint("groups are numbered from 0; leave other keys out with `where=`").at(self.span);
        }
        let axis = size.map(|size| format!(" for an axis of size {size}")).unwrap_or_default();
        FormulaError::new(format!("index {index} is out of range{axis}")).at(self.span)
    }
}

/// An operation on integers that may overflow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overflow {
    pub(crate) operation: &'static str,
    pub(crate) cause: OverflowCause,
    pub(crate) span: Span,
}

/// Which integer may be beyond 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OverflowCause {
    Result,
    /// The result of a power, which may also be a fraction.
    ResultOrFraction,
    /// The result of a reduction, or a value on the way to one of its elements.
    ResultOrOperand,
    /// The index of a loop.
    Index,
    /// Any of them, because an argument is not as small as the plan assumes.
    LargeArgument,
}

impl Overflow {
    /// What went wrong and where, and what to write instead.
    pub fn error(&self) -> FormulaError {
        let name = self.operation;
        let problem = match self.cause {
            OverflowCause::Result => format!("the result of `{name}` does not fit 64 bits"),
            OverflowCause::ResultOrFraction => format!("the result of `{name}` does not fit 64 bits or is a fraction"),
            OverflowCause::ResultOrOperand => {
                format!("the result of `{name}`, or a value inside it, does not fit 64 bits")
            }
            OverflowCause::LargeArgument => "an argument is too large for a plan without checks".into(),
            OverflowCause::Index => format!("the index of `{name}` does not fit `i64`"),
        };
        let hint = match self.cause {
            OverflowCause::Index => "count from 0, and add the start to the index as a `u64` or an `f64`",
            _ => "convert an operand with `f64(...)` to round, or every operand with `u64(...)` to wrap",
        };
        FormulaError::new(format!("integer overflow: {problem}")).with_hint(hint).at(self.span)
    }
}
