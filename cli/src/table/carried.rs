//! Runs a scan down a table a chunk at a time. Each chunk hands the scan's variables on to the next.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use pointfuse::plan::ArgType;
use pointfuse::{Array, Call, Evaluate, Evaluator, Scalar};

use crate::failure::{Result, fail};
use crate::format::Column;

/// What one chunk hands to the next. The first is handed no numbers.
type Carried = Vec<Scalar>;

/// A chunk's link with its neighbours. If it is dropped unused, the next chunk fails instead of waiting.
pub struct Handover {
    from_earlier: Receiver<Carried>,
    to_later: Sender<Carried>,
}

/// The handovers of a table's chunks, in order.
pub fn handovers() -> impl Iterator<Item = Handover> {
    let (start, mut waiting) = channel();
    start.send(Carried::new()).expect("the receiver is at hand");
    std::iter::repeat_with(move || {
        let (to_later, next) = channel();
        Handover { from_earlier: std::mem::replace(&mut waiting, next), to_later }
    })
}

/// A program that has been rewritten by [`pointfuse::Function::in_pieces`].
pub struct InPieces {
    program: Arc<Evaluator>,
    /// How many inputs and outputs it had before.
    inputs: usize,
    outputs: usize,
}

impl InPieces {
    pub fn new(whole: &Evaluator, types: &[ArgType]) -> Result<InPieces> {
        let is_column = |input: usize| matches!(types[input], ArgType::Array(_));
        let program = whole.derived("pieces", |function| Ok(function.in_pieces(types, is_column)?))?;
        Ok(InPieces { program, inputs: types.len(), outputs: whole.function().outputs().len() })
    }

    /// Waits for the chunk before, and then gives the outputs of `call`. A chunk without rows has no call.
    pub fn run(&self, call: Option<Call>, handover: Handover) -> Result<Vec<Array>> {
        let Ok(mut carried) = handover.from_earlier.recv() else { fail!(Job, "an earlier part of the table failed") };
        let mut outputs = Vec::new();
        if let Some(call) = call {
            let (is_first, names) =
                self.program.function().inputs()[self.inputs..].split_first().expect("it has a flag");
            let numbers = carried.iter().copied().chain(std::iter::repeat(Scalar::Bool(false)));
            let call = call.bind(is_first, carried.is_empty());
            outputs = self
                .program
                .run(&names.iter().zip(numbers).fold(call, |call, (name, number)| call.bind(name, number)))?;
            carried = outputs.drain(self.outputs..).filter_map(|single| Column::from(&single).get(0)).collect();
        }
        // There may be no later chunk.
        handover.to_later.send(carried).ok();
        Ok(outputs)
    }
}
