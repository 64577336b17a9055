//! The *detour*: a call goes through `pointfuse._dispatch` although the compiled part could read its arguments, because
//! the function's graph may be wrong for them. Such a function names dimensions, or was traced into one formula.

use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::memory::{Memory, NumpyArray};

/// Axes from this one on stand for the names of dimensions; see `pointfuse._dims`. NumPy has no array with so many.
pub const FIRST_NAMED_AXIS: i32 = 64;

/// The calls that take the detour. Each level includes those before it. These are `Replay` in Python.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Level {
    /// Those with labelled arguments, which go that way for any function.
    #[default]
    Labels,
    /// Those with PyTorch's or CuPy's arrays.
    Tensors,
    /// Those whose arguments share memory.
    Overlaps,
    Always,
}

/// The parts of a function that its graph cannot hold.
#[derive(Default)]
pub struct Detour {
    /// The names of the dimensions that its reductions run along.
    pub dims: Vec<String>,
    /// If it was traced, its steps, which make another graph for other kinds of arguments.
    pub recording: Option<Py<PyAny>>,
    level: Level,
}

impl Detour {
    pub fn new(dims: Vec<String>, recording: Option<Bound<PyAny>>) -> PyResult<Detour> {
        let recorded = recording.as_ref().map(|recording| recording.getattr("level")?.extract::<u8>()).transpose()?;
        let level = match recorded {
            _ if !dims.is_empty() => Level::Always,
            None | Some(0) => Level::Labels,
            Some(1) => Level::Tensors,
            Some(2) => Level::Overlaps,
            Some(_) => Level::Always,
        };
        Ok(Detour { dims, recording: recording.map(Bound::unbind), level })
    }

    /// Whether the graph is right for these arguments, provided that they are numbers and NumPy arrays.
    #[inline]
    pub fn graph_suits(&self, values: &[Bound<PyAny>]) -> PyResult<bool> {
        Ok(self.level < Level::Overlaps || self.level == Level::Overlaps && !any_overlap(values)?)
    }

    /// Whether the graph is right for PyTorch's and CuPy's arrays.
    pub fn graph_suits_tensors(&self) -> bool {
        self.level < Level::Tensors
    }
}

fn any_overlap(values: &[Bound<PyAny>]) -> PyResult<bool> {
    let mut earlier: SmallVec<[Memory; 4]> = SmallVec::new();
    for value in values.iter().filter(|value| NumpyArray::of(value).is_some()) {
        // The run reports an array of a type that it cannot take.
        let Ok(Some(memory)) = Memory::of(value, "") else { continue };
        for other in &earlier {
            if memory.overlaps(other, value.py())? {
                return Ok(true);
            }
        }
        earlier.push(memory);
    }
    Ok(false)
}
