//! Runs the small batches of a Polars query without Python.
//!
//! A query makes a call for each group, or for each morsel that it streams, on all its threads at once. They would
//! queue for the GIL, and Python's part of a call takes longer than ten thousand rows do. So Python is asked just once
//! on each thread how to run columns of certain types, and its answer is a *shortcut*.

use std::cell::RefCell;
use std::rc::Rc;

use pointfuse::{ArgRef, DType, Evaluate, Monitor, Scalar};
use pyo3::prelude::*;

use super::column::Chunk;
use super::{Buffer, Column, can_hold};
use crate::error::{Result, warn_of_fallback};
use crate::function::Compiled;
use crate::memory;
use crate::operands::{Args, Outs};
use crate::run::not_native;

/// The most rows of a small batch. Polars streams about 100,000 at a time.
pub const LARGEST_MORSEL: usize = 1 << 18;
/// How many answers a thread keeps.
const MOST_KEPT: usize = 32;
/// The keywords of a call are longer than this only if they hold arrays, or a formula that takes far longer than Python.
const LONGEST_KEYWORDS: usize = 1 << 16;

/// `pointfuse._polars.Shortcut`, which says what the fields mean.
#[derive(FromPyObject)]
pub(super) struct Shortcut {
    function: Py<Compiled>,
    numbers: Vec<Option<Number>>,
    takes_validity: Vec<bool>,
    gives_validity: Vec<bool>,
    names: Vec<String>,
    pub is_struct: bool,
    seed: Option<u64>,
}

struct Number(Scalar);

impl<'py> FromPyObject<'_, 'py> for Number {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Number> {
        memory::scalar(&value)?.map(Number).ok_or_else(not_native)
    }
}

/// All that Python's answer depends on of one column.
#[derive(PartialEq)]
struct ColumnKind {
    dtype: DType,
    has_nulls: bool,
}

/// What Python has said of the batches that have these keywords and these kinds of column.
struct Answer {
    keywords: Vec<u8>,
    kinds: Vec<ColumnKind>,
    shortcut: Option<Rc<Shortcut>>,
}

thread_local! {
    /// The newest is last.
    static ANSWERS: RefCell<Vec<Answer>> = const { RefCell::new(Vec::new()) };
}

impl Shortcut {
    /// The shortcut for a batch, if there is one. `ask` gets it from Python.
    pub fn find(keywords: &[u8], columns: &[Column], ask: impl FnOnce() -> Option<Shortcut>) -> Option<Rc<Shortcut>> {
        let is_small = |column: &Column| matches!(&column.chunks[..], [only] if only.values.len() <= LARGEST_MORSEL);
        if keywords.len() > LONGEST_KEYWORDS || !columns.iter().all(is_small) {
            return None;
        }
        let kind = |column: &Column| ColumnKind { dtype: column.dtype, has_nulls: column.chunks[0].validity.is_some() };
        let kinds: Vec<ColumnKind> = columns.iter().map(kind).collect();
        let known = ANSWERS.with_borrow(|answers| {
            let found = answers.iter().rfind(|answer| answer.kinds == kinds && answer.keywords == keywords);
            found.map(|answer| answer.shortcut.clone())
        });
        known.unwrap_or_else(|| {
            let shortcut = ask().map(Rc::new);
            ANSWERS.with_borrow_mut(|answers| {
                if answers.len() == MOST_KEPT {
                    answers.remove(0);
                }
                answers.push(Answer { keywords: keywords.into(), kinds, shortcut: shortcut.clone() });
            });
            shortcut
        })
    }

    /// The results for columns that it was found for, unless they differ in shape or are more than columns.
    pub fn run(&self, columns: &[Column]) -> Result<Option<Vec<Column>>> {
        let compiled = self.function.get();
        let (args, monitor) = (self.arguments(columns)?, Monitor::new());
        let settings = self.seed.into_iter().fold(compiled.settings.clone(), |settings, seed| settings.seed(seed));
        let job = compiled.program.evaluator().job(&args, &settings, &[]).map_err(|error| compiled.raise(error))?;
        let (_, shape) = job.output(0).expect("a function has an output");
        if !can_hold(&compiled.results, &job) || job.outputs().any(|(_, own)| own != shape) {
            return Ok(None);
        }

        let (rows, is_number) = (shape.iter().product(), shape.is_empty());
        let mut buffers: Vec<Buffer> =
            job.outputs().map(|(dtype, _)| Buffer::allocate(dtype, rows)).collect::<PyResult<_>>()?;
        // SAFETY: the buffers are new, so nothing else can see them until they are returned.
        let mut outs: Outs =
            buffers.iter().map(|buffer| unsafe { buffer.as_output(is_number) }).collect::<Result<_>>()?;
        // The query keeps the other CPUs busy.
        job.alone().monitor(&monitor).write(&mut outs).map_err(|error| compiled.raise(error))?;
        drop(outs);
        if monitor.fallback().is_some() {
            Python::try_attach(|py| warn_of_fallback(py, &monitor)).transpose()?;
        }

        let mut validities = buffers.split_off(self.names.len()).into_iter();
        let column = |((values, name), &has_validity): ((Buffer, &String), &bool)| {
            let validity = if has_validity { validities.next() } else { None };
            Column { name: name.clone(), dtype: values.dtype, chunks: vec![Chunk { values, validity }] }
        };
        Ok(Some(buffers.into_iter().zip(&self.names).zip(&self.gives_validity).map(column).collect()))
    }

    /// The value of each input, and then the validity of those that take one.
    fn arguments<'a>(&self, columns: &'a [Column]) -> Result<Args<'a>> {
        // SAFETY: Polars never changes the columns that it has handed over.
        let read = |buffer: &'a Buffer| unsafe { buffer.as_argument() };
        let (mut args, mut validities, mut columns) = (Args::new(), Args::new(), columns.iter());
        for (number, &takes_validity) in self.numbers.iter().zip(&self.takes_validity) {
            if let Some(Number(number)) = *number {
                args.push(number.into());
                continue;
            }
            let Chunk { values, validity } = &columns.next().ok_or_else(not_native)?.chunks[0];
            args.push(read(values)?);
            if takes_validity {
                validities.push(validity.as_ref().map_or(Ok(ArgRef::from(Scalar::Bool(true))), read)?);
            }
        }
        args.append(&mut validities);
        Ok(args)
    }
}
