//! The one error type.

use std::convert::Infallible;
use std::fmt;

use pointfuse_dyn::shape::ShapeError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// Outputs are untouched if the call was refused. If it was cancelled, met an overflow, a bad index, a missing integer
/// or the step cap, or a device failed midway, each of their elements holds its old value or its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The formula is wrong, does not fit its arguments' types, or exceeds a limit.
    #[cfg(feature = "function")]
    Formula(pointfuse_dyn::FormulaError),
    /// An argument or an output is missing, unknown, or of a kind that cannot be used.
    Argument(String),
    /// Lengths, shapes or axes do not fit together.
    Shape(String),
    /// The job needs more memory than there is.
    OutOfMemory(String),
    /// The run's [`Monitor`](crate::Monitor) stopped it.
    Cancelled,
    /// An element needed more loop steps than the caller allowed.
    StepCap(u64),
    /// An integer went beyond 64 bits. The error names the operation and gives its place in the formula.
    #[cfg(feature = "function")]
    Overflow(pointfuse_dyn::FormulaError),
    /// An integer or a boolean was missing, and its output has no [`Marker`](crate::Marker) to say so.
    #[cfg(feature = "function")]
    Missing(pointfuse_dyn::FormulaError),
    /// An index was out of range. The error gives it and the size of its axis, and its place in the formula.
    #[cfg(feature = "function")]
    Index(pointfuse_dyn::FormulaError),
    /// A back end or device cannot be used here, or lacks what the kernel needs.
    #[allow(missing_docs)]
    Unavailable { backend: &'static str, reason: String },
    /// A device or its compiler failed.
    #[allow(missing_docs)]
    Device { backend: &'static str, message: String },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(feature = "function")]
            Error::Formula(error) | Error::Overflow(error) | Error::Missing(error) | Error::Index(error) => {
                error.fmt(f)
            }
            Error::Argument(message) | Error::Shape(message) => f.write_str(message),
            Error::OutOfMemory(what) => write!(f, "out of memory: {what}"),
            Error::Cancelled => f.write_str("the run was cancelled"),
            Error::StepCap(steps) => write!(f, "an element needed more than the {steps} loop steps allowed"),
            Error::Unavailable { backend, reason } => write!(f, "{backend} is not available: {reason}"),
            Error::Device { backend, message } => write!(f, "{backend} failed: {message}"),
        }
    }
}

impl std::error::Error for Error {}

#[cfg(feature = "function")]
impl From<pointfuse_dyn::FormulaError> for Error {
    fn from(error: pointfuse_dyn::FormulaError) -> Self {
        Error::Formula(error)
    }
}

impl From<ShapeError> for Error {
    fn from(ShapeError(message): ShapeError) -> Self {
        Error::Shape(message)
    }
}

#[cfg(feature = "function")]
impl From<pointfuse_dyn::arrange::Refusal> for Error {
    fn from(refusal: pointfuse_dyn::arrange::Refusal) -> Self {
        match refusal {
            pointfuse_dyn::arrange::Refusal::Formula(error) => error.into(),
            pointfuse_dyn::arrange::Refusal::Shape(error) => error.into(),
        }
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
