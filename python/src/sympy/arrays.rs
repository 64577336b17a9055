//! Elements of arrays, and the sums and products that run over them.

use std::mem::take;

use pointfuse::Expr;
use pyo3::prelude::*;

use super::Walk;
use crate::error::Result;

/// A variable, and the first and the last of its values.
type Limit<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, Bound<'py, PyAny>);

impl<'py> Walk<'py> {
    pub(super) fn element(&mut self, object: &Bound<'py, PyAny>) -> Result<Expr> {
        if self.listed.contains(object)? {
            return Ok(self.input(object)?);
        }
        let parts = object.py().import("pointfuse._sympy")?.call_method1("array_and_indices", (object,))?;
        let (array, is_vector, indices): (Bound<PyAny>, bool, Vec<Bound<PyAny>>) = parts.extract()?;
        let indices = indices.into_iter().map(|index| self.value(index)).collect::<Result<Vec<_>>>()?;
        let array = self.input(&array)?;
        self.has_arrays = true;
        Ok(if is_vector { array.reshape(-1) } else { array }.at(indices).check()?)
    }

    /// A `Sum` or a `Product`, as loops.
    pub(super) fn series(&mut self, object: &Bound<'py, PyAny>, is_product: bool) -> Result<Expr> {
        let limits = object.py().import("pointfuse._sympy")?.call_method1("limits_of", (object,))?;
        self.nested_loops(&object.getattr("function")?, &limits.extract::<Vec<Limit>>()?, is_product)
    }

    /// The outermost of the `limits` is last.
    fn nested_loops(&mut self, term: &Bound<'py, PyAny>, limits: &[Limit<'py>], is_product: bool) -> Result<Expr> {
        let Some(((variable, first, last), inner)) = limits.split_last() else { return self.value(term.clone()) };
        let (start, stop) = (self.value(first.clone())?, self.value(last.clone())? + 1);
        let mut failure = None;
        let step = |index, [so_far]: [Expr; 1]| {
            // The same object has another value inside the loop than outside it.
            let outside = (take(&mut self.terms), take(&mut self.constants));
            self.indices.push((variable.clone(), index));
            let term = self.nested_loops(term, inner, is_product).map_err(|error| failure.replace(error));
            self.indices.pop();
            (self.terms, self.constants) = outside;
            [term.map_or(so_far, |term| if is_product { so_far * term } else { so_far + term })]
        };
        let (low, high) = (Expr::call("min", &[start, stop])?, Expr::call("max", &[start, stop])?);
        let empty = if is_product { 1.0.into() } else { 0.into() };
        let (_, [whole]) = Expr::for_loop(low, high, [empty], |_, _| true.into(), step);
        // As in SymPy, limits that are the wrong way round undo the terms between them.
        let undone = if is_product { 1 / whole } else { -whole };
        failure.map_or_else(|| Ok(stop.lt(start).select(undone, whole).check()?), Err)
    }
}

/// The outputs, each with the shape of them all. Beside a look-up each would otherwise keep its own.
pub(super) fn broadcast_together(outputs: Vec<Expr>) -> Result<Vec<Expr>> {
    let mut any = Expr::from(false);
    for &output in &outputs {
        any |= Expr::call("isnan", &[output])?;
    }
    Ok(outputs.into_iter().map(|output| any.select(output, output)).collect())
}
