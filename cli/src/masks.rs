//! Tells a function which elements of its inputs are missing, and learns which of its results are.

use std::ops::RangeInclusive;

use pointfuse::{Array, Function, Marker, Missing};

use crate::binding::{self, Binding};
use crate::failure::Result;
use crate::format::{Column, Format};

/// The masks that a function has been given, each of which is true where a value is missing.
#[derive(Clone)]
pub struct Masks {
    /// The names of the inputs that take the masks of the table's columns, in the order of the columns' own inputs.
    pub inputs: Vec<String>,
    /// For each of the formula's results, the output that is its mask, if it has one.
    outputs: Vec<Option<usize>>,
    /// For a raster of integers, the values that each result can have. Its no-data value is chosen outside them.
    pub ranges: Vec<RangeInclusive<i128>>,
}

impl Masks {
    /// The function to run for a formula that reads these `columns` of a table, and whose results go to `format`.
    /// What marks the missing pixels of rasters is added to `bindings`.
    pub fn add_to(
        formula: &Function,
        columns: &[&str],
        bindings: &mut Vec<Binding>,
        format: Format,
    ) -> Result<(Function, Masks)> {
        let mark = |input: &String| match binding::find(bindings, input) {
            _ if columns.contains(&input.as_str()) => Some((Marker::Mask, None)),
            value => value?.raster()?.marker().map(|(marker, value)| (marker, Some(value))),
        };
        let marks: Vec<_> = formula.inputs().iter().map(mark).collect();
        if marks.iter().all(Option::is_none) && !formula.has_missing_words() {
            return Ok((formula.clone(), Masks::none(formula)));
        }
        let inputs = marks.iter().map(|mark| mark.as_ref().map_or(Marker::Never, |mark| mark.0)).collect();
        let mut missing = Missing { inputs, ..Missing::default() };
        let (mut function, mut masks) = (formula.with_missing(&missing)?, Masks::none(formula));
        for (name, (_, value)) in
            function.inputs()[formula.inputs().len()..].iter().cloned().zip(marks.into_iter().flatten())
        {
            match value {
                Some(value) => bindings.push(Binding { name, value }),
                None => masks.inputs.push(name),
            }
        }
        if format == Format::Tiff {
            masks.ranges =
                function.output_ranges(&binding::types(&function, bindings))?.into_iter().flatten().collect();
        }
        // In a raster of floats, as in a .npy file, what is missing is NaN.
        if !format.is_binary() && (format != Format::Tiff || !masks.ranges.is_empty()) {
            missing.outputs = Marker::Mask;
            (function, masks.outputs) = with_output_masks(formula, &missing)?;
        }
        Ok((function, masks))
    }

    /// The function with a mask for each result that can be missing. Its inputs must have their markers already.
    pub fn add_to_outputs(function: &Function) -> Result<(Function, Masks)> {
        let (masked, outputs) = with_output_masks(function, &Missing { outputs: Marker::Mask, ..Missing::default() })?;
        Ok((masked, Masks { outputs, ..Masks::none(function) }))
    }

    /// No masks, for a function that runs as it is.
    pub fn none(function: &Function) -> Masks {
        Masks { inputs: Vec::new(), outputs: vec![None; function.outputs().len()], ranges: Vec::new() }
    }

    /// How many of the function's outputs are results. The masks follow them.
    pub fn results(&self) -> usize {
        self.outputs.len()
    }

    pub fn any_can_be_missing(&self) -> bool {
        self.outputs.iter().any(Option::is_some)
    }

    /// The results among all the outputs, each with its mask.
    pub fn columns<'a>(&self, outputs: &'a [Array]) -> Vec<Column<'a>> {
        self.paired(&outputs.iter().map(Column::from).collect::<Vec<_>>())
    }

    /// The same for outputs that are plain columns.
    pub fn paired<'a>(&self, outputs: &[Column<'a>]) -> Vec<Column<'a>> {
        let column =
            |(&values, mask): (_, &Option<usize>)| Column { mask: mask.map(|mask| outputs[mask].bytes), ..values };
        outputs.iter().zip(&self.outputs).map(column).collect()
    }
}

/// The function with its markers, and for each result the output that is its mask.
fn with_output_masks(formula: &Function, missing: &Missing) -> Result<(Function, Vec<Option<usize>>)> {
    let mut masks = formula.outputs().len()..;
    let mask = |can_be_missing: bool| can_be_missing.then(|| masks.next()).flatten();
    Ok((formula.with_missing(missing)?, formula.missing_outputs(missing)?.into_iter().map(mask).collect()))
}
