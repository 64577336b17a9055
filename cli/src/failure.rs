//! Why the command stops early, and the status that it then exits with.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use pointfuse::{Error, FormulaError};
pub use pointfuse_dyn::message::{nearest, quoted};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Failure {
    /// The call is wrong, whatever the data.
    Call(String),
    /// The formula is wrong, perhaps at a place in its text.
    Formula { message: String, place: Option<std::ops::Range<usize>>, hint: Option<String> },
    /// The data made an integer overflow, go missing or be out of range as an index, at a place in the formula.
    Value(FormulaError),
    /// A file or a device let the job down.
    Job(String),
    /// Whoever reads the output has stopped.
    Closed,
}

/// Returns early with a [`Failure`] of this kind and a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::failure::Failure::$kind(format!($($message)*)))
    };
}

pub(crate) use fail;

impl Failure {
    pub fn status(&self) -> ExitCode {
        ExitCode::from(match self {
            Failure::Closed => 0,
            Failure::Job(_) | Failure::Value(_) => 1,
            Failure::Call(_) | Failure::Formula { .. } => 2,
        })
    }

    pub fn reading(name: impl Display, error: io::Error) -> Failure {
        Failure::Job(format!("cannot read {name}: {error}"))
    }

    pub fn writing(name: impl Display, error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::Closed,
            _ => Failure::Job(format!("cannot write {name}: {error}")),
        }
    }
}

impl From<FormulaError> for Failure {
    fn from(error: FormulaError) -> Failure {
        let hint = match error.limit() {
            Some(name) => Some(format!("split it up, or raise `--limit {name}`")),
            None => error.hint().map(String::from),
        };
        Failure::Formula { message: error.message().into(), place: error.span(), hint }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Formula(error) => error.into(),
            Error::Overflow(error) | Error::Index(error) | Error::Missing(error) => Failure::Value(error),
            Error::Argument(message) => Failure::Call(message),
            other => Failure::Job(other.to_string()),
        }
    }
}

/// Writes a line to standard error. If that is closed there is nobody to tell.
pub fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// The first few of these names, for a message.
pub fn listed<S: AsRef<str>>(names: &[S]) -> String {
    const MOST: usize = 20;
    let shown: Vec<String> = names.iter().take(MOST).map(|name| quoted(name.as_ref())).collect();
    shown.join(", ") + if names.len() > MOST { ", …" } else { "" }
}
