//! Runs a function on arrays that have validity bitmaps.

use super::bind::{self, Values};
use super::{ArgRef, Evaluator};
use crate::array::zeroed;
use crate::{Array, Call, Error, Marker, Missing, Result, View, ViewMut};

/// An output of [`Evaluate::run_nullable`](crate::Evaluate::run_nullable).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NullableArray {
    /// The elements. A missing one is 0.
    pub values: Array,
    /// A bit for each element in row-major order, least significant first, that is set if the element is present.
    /// An output that cannot be missing has no bitmap.
    pub validity: Option<Vec<u8>>,
}

impl NullableArray {
    /// Whether the element at this row-major position is present.
    pub fn is_present(&self, position: usize) -> bool {
        self.validity.as_ref().is_none_or(|bitmap| bitmap[position / 8] >> (position % 8) & 1 == 1)
    }
}

impl Evaluator {
    pub(super) fn with_validities(&self, call: &Call, validities: &[(&str, View)]) -> Result<Vec<NullableArray>> {
        let (function, mut args) = (&self.function, Values::new());
        bind::in_input_order(function, call, &[], &mut args)?;
        let mut of_inputs = vec![None; args.len()];
        for (name, validity) in validities {
            let input = function.inputs().iter().position(|input| input == name);
            let input =
                input.ok_or_else(|| Error::Argument(format!("`{name}` has a validity, but is not an input")))?;
            if of_inputs[input].replace(ArgRef::from(validity)).is_some() {
                return Err(Error::Argument(format!("the validity of `{name}` is given twice")));
            }
        }
        let marker = |validity: &Option<ArgRef>| if validity.is_some() { Marker::Validity } else { Marker::Never };
        let missing =
            Missing { inputs: of_inputs.iter().map(marker).collect(), outputs: Marker::Validity, skips_nan: false };
        args.extend(of_inputs.into_iter().flatten());
        let marked = self.derived(&format!("{missing:?}"), |function| Ok(function.with_missing(&missing)?))?;
        let job = marked.job(&args, call, &[])?;

        let mut results = Vec::new();
        for ((dtype, shape), can_be_missing) in job.outputs().zip(function.missing_outputs(&missing)?) {
            let validity = can_be_missing.then(|| zeroed(shape.iter().product::<usize>().div_ceil(8))).transpose()?;
            results.push(NullableArray { values: Array::zeros(dtype, shape)?, validity });
        }
        let (mut outs, mut bitmaps) = (Vec::new(), Vec::new());
        for NullableArray { values, validity } in &mut results {
            bitmaps.extend(validity.as_mut().map(|bitmap| ViewMut::bits(bitmap, 0, values.shape())).transpose()?);
            outs.push(values.view_mut());
        }
        outs.append(&mut bitmaps);
        job.run_into(&mut outs)?;
        Ok(results)
    }
}
