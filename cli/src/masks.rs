//! Tells a function which cells of its columns are empty, and learns which of its results are missing.

use pointfuse::{Array, Function, Marker, Missing};

use crate::failure::Result;
use crate::format::{Column, Format};

/// The masks that a function has been given, each of which is true where a value is missing.
pub struct Masks {
    /// The names of the inputs that take the masks of the table's columns, in the order of the columns' own inputs.
    pub inputs: Vec<String>,
    /// For each of the formula's results, the output that is its mask, if it has one.
    outputs: Vec<Option<usize>>,
}

impl Masks {
    /// The function to run for a formula that reads these `columns` of a table, and whose results go to `format`.
    pub fn add_to(formula: &Function, columns: &[&str], format: Format) -> Result<(Function, Masks)> {
        if columns.is_empty() && !formula.has_missing_words() {
            return Ok((formula.clone(), Masks::none(formula)));
        }
        let marker = |is_masked: bool| if is_masked { Marker::Mask } else { Marker::Never };
        let inputs = formula.inputs().iter().map(|input| marker(columns.contains(&input.as_str()))).collect();
        let missing = Missing { inputs, outputs: marker(!format.is_binary()), skips_nan: false };
        let (function, mut masks) = (formula.with_missing(&missing)?, formula.outputs().len()..);
        let mask = |can_be_missing: bool| (can_be_missing && !format.is_binary()).then(|| masks.next()).flatten();
        let outputs = formula.missing_outputs(&missing)?.into_iter().map(mask).collect();
        let inputs = function.inputs()[formula.inputs().len()..].to_vec();
        Ok((function, Masks { inputs, outputs }))
    }

    /// Those of a function that runs as it is.
    pub fn none(function: &Function) -> Masks {
        Masks { inputs: Vec::new(), outputs: vec![None; function.outputs().len()] }
    }

    /// How many of the function's outputs are results. The masks follow them.
    pub fn results(&self) -> usize {
        self.outputs.len()
    }

    /// The results among all the outputs, each with its mask.
    pub fn columns<'a>(&self, outputs: &'a [Array]) -> Vec<Column<'a>> {
        let column = |(values, mask): (&'a Array, &Option<usize>)| Column {
            mask: mask.map(|mask| outputs[mask].bytes()),
            ..Column::from(values)
        };
        outputs.iter().zip(&self.outputs).map(column).collect()
    }
}
