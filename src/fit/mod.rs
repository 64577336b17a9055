//! Least-squares fits of a [`Function`](crate::Function) to data: one, or a million at once.
//!
//! ```
//! # #[cfg(feature = "dyn_cpu_backend")] {
//! use pointfuse::fit::{Outcome, Problem};
//! use pointfuse::{Call, Cpu, Function, View, prelude::*};
//!
//! let model = Cpu.create_program(&"a * 2^(-t/half_life)".parse::<Function>()?)?;
//! let rows = [8.0, 4.0, 2.0, 1.0, 27.0, 9.0, f64::NAN, 1.0];
//! let problem = Problem::new(View::new(&rows, &[2, 4])?).start("a", 1.0).start("half_life", 2.0);
//! let fits = model.fit(&problem, &Call::new().bind("t", &[0, 1, 2, 3]))?;
//! assert!(fits.outcomes().all(|outcome| outcome == Outcome::Converged));
//! assert!((fits.values("a")?[1] - 27.0).abs() < 1e-12);
//! # }
//! # Ok::<(), pointfuse::Error>(())
//! ```

// The method is that of Levenberg and Marquardt, with a trust region. It is written with the graph builder, so no back
// end knows of it.
//
// | File | Job |
// |---|---|
// | `problem`, `results` | What a caller gives and gets |
// | `data` | Checks the arguments, and puts the axes of the observations last |
// | `values` | Lets structures of graph values be the variables of loops |
// | `sums` | What one trip over the observations adds up |
// | `triangle` | The linear model that those sums give, as a triangular system |
// | `step` | The step that is best for that model, within the trust region and the bounds |
// | `search` | Judges each step, and decides when and how a fit ends |
// | `lanes`, `passes` | Two ways to run all that: a fit in each lane, or a pass for each trip |

mod data;
mod lanes;
mod passes;
mod problem;
mod results;
mod search;
mod step;
mod sums;
mod triangle;
mod values;

use self::data::Data;
pub use self::problem::Problem;
pub use self::results::{Fits, Outcome};
use crate::array::shape::Shown;
use crate::{Array, Call, DType, Error, Evaluate, Result, ViewMut};

/// Fits the function of a program to data, on that program's back end.
pub trait Fit {
    /// Runs every fit of `problem`. `call` binds the model's other inputs by name, and has the settings of the run.
    ///
    /// A fit that fails is no error: its [`Outcome`] says why.
    fn fit(&self, problem: &Problem, call: &Call) -> Result<Fits> {
        let mut table = Array::zeros(DType::F64, &problem.table_shape()?)?;
        self.fit_into(problem, call, table.view_mut())?;
        Ok(Fits::new(problem.names().map(String::from).collect(), table))
    }

    /// The same into a [table](Problem::table_shape) of `f64`, which may be on a GPU.
    fn fit_into(&self, problem: &Problem, call: &Call, table: ViewMut) -> Result<()>;
}

impl<P: Evaluate + ?Sized> Fit for P {
    fn fit_into(&self, problem: &Problem, call: &Call, table: ViewMut) -> Result<()> {
        let (data, shape) = (Data::new(self.evaluator(), problem, call)?, problem.table_shape()?);
        if (table.dtype(), table.shape()) != (DType::F64, &shape[..]) {
            let (wanted, dtype, given) = (Shown(&shape), table.dtype(), Shown(table.shape()));
            return Err(Error::Shape(format!("the results are f64 of shape {wanted}, not {dtype} of shape {given}")));
        }
        let settings = Call { step_cap: call.step_cap, control: call.control, ..Call::new().contract(call.contract) };
        match lanes::suit(self.function(), &data, &settings) {
            true => lanes::run(self.evaluator(), &data, &settings, table),
            false => passes::run(self.evaluator(), &data, &settings, table),
        }
    }
}
