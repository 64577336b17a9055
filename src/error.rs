//! The one error type.

use std::convert::Infallible;

use pointfuse_dyn::shape::ShapeError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// Outputs are untouched if the call was refused. If it was cancelled, met an overflow, a bad index, a missing integer
/// or the step cap, or a device failed midway, each of their elements holds its old value or its result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The formula is wrong, does not fit its arguments' types, or exceeds a limit.
    #[cfg(feature = "function")]
    #[error(transparent)]
    Formula(#[from] pointfuse_dyn::FormulaError),
    /// An argument or an output is missing, unknown, or of a kind that cannot be used.
    #[error("{0}")]
    Argument(String),
    /// Lengths, shapes or axes do not fit together.
    #[error("{0}")]
    Shape(String),
    /// The job needs more memory than there is.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The run's [`Monitor`](crate::Monitor) stopped it.
    #[error("the run was cancelled")]
    Cancelled,
    /// An element needed more loop steps than the caller allowed.
    #[error("an element needed more than the {0} loop steps allowed")]
    StepCap(u64),
    /// An integer went beyond 64 bits. The error names the operation and gives its place in the formula.
    #[cfg(feature = "function")]
    #[error(transparent)]
    Overflow(pointfuse_dyn::FormulaError),
    /// An integer or a boolean was missing, and its output has no [`Marker`](crate::Marker) to say so.
    #[cfg(feature = "function")]
    #[error(transparent)]
    Missing(pointfuse_dyn::FormulaError),
    /// An index was out of range. The error gives it and the size of its axis, and its place in the formula.
    #[cfg(feature = "function")]
    #[error(transparent)]
    Index(pointfuse_dyn::FormulaError),
    /// A back end or device cannot be used here, or lacks what the kernel needs.
    #[error("{backend} is not available: {reason}")]
    #[allow(missing_docs)]
    Unavailable { backend: &'static str, reason: String },
    /// A device or its compiler failed.
    #[error("{backend} failed: {message}")]
    #[allow(missing_docs)]
    Device { backend: &'static str, message: String },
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

impl From<std::sync::Arc<Error>> for Error {
    fn from(shared: std::sync::Arc<Error>) -> Self {
        std::sync::Arc::unwrap_or_clone(shared)
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}
