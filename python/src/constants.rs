//! The names that stand for constants unless a call gives them values.

use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::kept::Kept;

/// Only a keyword or a mapping replaces one of the first three. Any variable or column named `null` replaces that.
const NAMES: [&str; 4] = ["pi", "e", "π", NULL];
pub const NULL: &str = "null";

/// Some of those names.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Constants {
    /// One bit for each of [`NAMES`].
    pub bits: u8,
}

impl Constants {
    pub const ALL: Constants = Constants { bits: (1 << NAMES.len()) - 1 };

    /// Those that a formula's text might read.
    pub fn mentioned_in(text: &str) -> Constants {
        let words = || text.split(|c: char| !c.is_ascii_alphabetic());
        Constants::ALL
            .filter(|name| if name.is_ascii() { words().any(|word| word == name) } else { text.contains(name) })
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.bits == 0
    }

    pub fn contains(self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.entries().map(|(_, name)| name)
    }

    /// Those that are keys of a mapping.
    pub fn bound_in(self, mapping: &Bound<PyAny>) -> PyResult<Constants> {
        static KEYS: Kept<[Py<PyString>; NAMES.len()]> = Kept::new();
        let py = mapping.py();
        let keys = KEYS.get_or_init(py, || NAMES.map(|name| PyString::intern(py, name).unbind()));
        let bit_if_bound = |(bit, _): (u8, _)| Ok(if mapping.contains(&keys[bit.ilog2() as usize])? { bit } else { 0 });
        Ok(Constants { bits: self.entries().map(bit_if_bound).sum::<PyResult<u8>>()? })
    }

    pub fn filter(self, mut keeps: impl FnMut(&str) -> bool) -> Constants {
        Constants { bits: self.entries().filter(|(_, name)| keeps(name)).map(|(bit, _)| bit).sum() }
    }

    fn entries(self) -> impl Iterator<Item = (u8, &'static str)> {
        NAMES.into_iter().enumerate().map(|(at, name)| (1 << at, name)).filter(move |(bit, _)| self.bits & bit != 0)
    }
}
