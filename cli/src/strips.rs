//! Computes a formula with views, look-ups or shifts a piece at a time.
//!
//! Its arguments cannot be cut up, so its results are: the planner then does only the work that a slice of them needs.

use std::sync::Arc;

use pointfuse::{Call, Evaluate, Evaluator, Expr, Function, Operand, ViewMut};

use crate::binding::Piece;
use crate::failure::Result;

/// A piece may have a pass with this many times its own points, for its edges and for small tables.
const MOST_POINTS_PER_POINT: usize = 4;

/// The program of a slice of each result.
pub struct Strips {
    program: Arc<Evaluator>,
    /// For each axis, the names of the inputs that are the start and the end of the slice.
    bounds: Vec<[String; 2]>,
}

impl Strips {
    /// The strips of `whole`, unless a piece like `sample` takes far more than its share of the work. It does if it
    /// waits for a reduction of a large array, or for a loop that steps one.
    pub fn new(whole: &Evaluator, call: &Call, sample: &Piece) -> Option<Strips> {
        // No argument of a command can hold a zero byte, so these are the names of no other inputs.
        let bounds: Vec<_> = (0..sample.shape.len()).map(|axis| [0, 1].map(|end| format!("\0{axis} {end}"))).collect();
        let strips = Strips { program: whole.derived("strips", |function| sliced(function, &bounds)).ok()?, bounds };
        let points = strips.program.prepare(&strips.call(call, sample), &[]).ok()?.points();
        (points <= MOST_POINTS_PER_POINT * sample.points.len()).then_some(strips)
    }

    /// Computes one piece of the results of `call`.
    pub fn run(&self, call: &Call, piece: &Piece, outs: &mut [ViewMut]) -> Result<()> {
        Ok(self.program.prepare(&self.call(call, piece), &[])?.run_into(outs)?)
    }

    fn call<'a>(&'a self, whole: &Call<'a>, piece: &Piece) -> Call<'a> {
        let slices = self.bounds.iter().zip(&piece.origin).zip(&piece.shape);
        slices.fold(whole.clone(), |call, (([start, end], &first), &extent)| {
            call.bind(start, first as i64).bind(end, (first + extent) as i64)
        })
    }
}

fn sliced(function: &Function, bounds: &[[String; 2]]) -> pointfuse::Result<Function> {
    Function::build_with(function.limits(), || {
        let inputs: Vec<Expr> = function.inputs().iter().map(|name| Expr::input(name)).collect();
        let slices: Vec<Operand> =
            bounds.iter().map(|[start, end]| (Expr::input(start)..Expr::input(end)).into()).collect();
        Ok(Vec::from_iter(function.apply(&inputs)?.into_iter().map(|result| result.at(slices.clone()))))
    })
}
