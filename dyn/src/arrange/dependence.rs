//! Finds which elements of its arguments each element of a function's results is made of.
//!
//! A front end needs that to compute a job a piece at a time from parts of its arguments, and to tell where on a map
//! the results lie. Here the public types count axes from the first, as shapes do.

mod survey;

use std::ops::Range;

use survey::Survey;

use super::{Argument, Request, Result, resolve};
use crate::Function;
use crate::plan::Signature;
use crate::shape::Dims;

/// How the results of a call, which have one shape, depend on its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// For each argument, how each of its axes is read.
    pub arguments: Vec<Vec<Reading>>,
    /// For each axis of the results, its *margin*, if the call can be cut short along that axis.
    ///
    /// To cut `n` positions off an end of the results, cut `n` steps off that end of every axis that
    /// [follows](Reading::follows) it. The results are then right, but for those within the margin of the cut.
    pub margins: Vec<Option<usize>>,
}

/// How one axis of an argument is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// No position outside these is read.
    pub covered: Range<usize>,
    /// The axis of the results that it runs along, if there is just one.
    pub follows: Option<Follows>,
}

/// The position `p` along `axis` of the results lies over the positions from `step*p + first` to `step*p + last` of an
/// argument. Views decide that, and shifts do not: they move values, and leave positions where they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Follows {
    /// The axis of the results.
    pub axis: usize,
    /// How far the argument's position moves for each position of the results. It is 2 for `x[::2]`.
    pub step: i64,
    /// The lowest position under the first result.
    pub first: i64,
    /// The highest. It is `first + 1` for `x[:-1] + x[1:]`.
    pub last: i64,
}

impl Dependence {
    /// That of an element-wise function, whose arguments have these shapes and are broadcast to `results`.
    pub fn of_broadcast<'a>(arguments: impl IntoIterator<Item = &'a [usize]>, results: &[usize]) -> Dependence {
        let reading = |(&extent, axis): (&usize, usize)| Reading {
            covered: 0..extent,
            follows: (extent == results[axis]).then_some(Follows { axis, step: 1, first: 0, last: 0 }),
        };
        let readings = |shape: &[usize]| shape.iter().zip(results.len() - shape.len()..).map(reading).collect();
        Dependence { arguments: arguments.into_iter().map(readings).collect(), margins: vec![Some(0); results.len()] }
    }
}

impl Function {
    /// How the results depend on the arguments. If the results differ in shape, nothing follows any of their axes.
    ///
    /// A number of groups that is [found from the data](Self::measures_its_data) is taken to be 1.
    pub fn dependence(&self, signature: &Signature, request: &Request) -> Result<Dependence> {
        if request.arguments.len() != self.inputs().len() {
            return Err(self.parts().wrong_count(request.arguments.len()).into());
        }
        let whole = self.survey(signature, request)?;
        let arguments = whole.readings(request);
        // A slice such as `x[10:20]`, or a use of a size, may mean something else once the arguments are cut short.
        let survives = |axis: usize, kept: usize| {
            let cut = whole.shape[axis].saturating_sub(kept);
            let shorter = |(&extent, reading): (&usize, &Reading)| match reading.follows {
                Some(follows) if follows.axis == axis => extent.saturating_sub(cut * follows.step as usize),
                _ => extent,
            };
            let shapes = std::iter::zip(&request.arguments, &arguments);
            let shapes: Vec<Dims<usize>> =
                shapes.map(|(given, readings)| given.shape.iter().zip(readings).map(shorter).collect()).collect();
            let argument =
                |(given, shape): (&Argument, _)| Argument { shape, integer: given.integer, ..Argument::default() };
            let arguments = request.arguments.iter().zip(shapes.iter().map(|shape| &shape[..])).map(argument).collect();
            let part = self.survey(signature, &Request { arguments, ..*request });
            let mut expected = whole.shape.clone();
            expected[axis] -= cut;
            part.is_ok_and(|part| part.shape == expected && part.has_pattern_of(&whole))
        };
        let margin = |axis: usize| {
            let margin = whole
                .margin(axis)
                .filter(|_| !self.is_random() && !self.measures_its_data() && whole.shape[axis] > 2)?;
            (survives(axis, whole.shape[axis] - 1) && survives(axis, 2 * margin + 2)).then_some(margin)
        };
        let margins = (0..whole.shape.len()).map(margin).collect();
        Ok(Dependence { arguments, margins })
    }

    fn survey(&self, signature: &Signature, request: &Request) -> Result<Survey> {
        let request = Request { measured: &[0; resolve::MOST_MEASURED], ..request.clone() };
        self.with_plain_parts(signature, |parts| Ok(Survey::of(resolve::resolve(parts, signature, &request)?)))
    }
}
