//! Calls whose shapes depend on their data, as the number of groups does if it is not given.
//!
//! Such a call is first prepared only as far as the number that it lacks. That much is run, to *measure* the number, and
//! the call is prepared again with it.

use std::sync::Arc;

use super::execute::seed_of;
use super::prepared::Held;
use super::{ArgRef, Evaluator, Job, Prepared};
use crate::monitor::Control;
use crate::{Call, DType, Error, Result};

/// A number that a call's shapes depend on, and the call that gave it.
#[derive(Clone)]
pub(super) struct Measurement {
    measuring: Arc<Prepared>,
    pub value: i64,
}

impl Prepared {
    /// The call that `prepare` gives once it has every measurement that it asks for.
    pub(super) fn with_measurements<P: Into<Arc<Prepared>> + std::borrow::Borrow<Prepared>>(
        (args, call, seed): (&[ArgRef], &Call, u64),
        prepare: impl Fn(&[Measurement]) -> Result<P>,
    ) -> Result<P> {
        let mut measurements = Vec::new();
        loop {
            let prepared = prepare(&measurements)?;
            if !prepared.borrow().geometry.is_measuring {
                return Ok(prepared);
            }
            let value = prepared.borrow().measure(args, call, seed)?;
            measurements.push(Measurement { measuring: prepared.into(), value });
        }
    }

    /// Runs a call that is measuring.
    fn measure(&self, args: &[ArgRef], call: &Call, seed: u64) -> Result<i64> {
        // Its points are not among those that a monitor is told of.
        let control = Control { monitor: None, ..call.control };
        let job = Job { prepared: Held::Borrowed(self), call, args: Held::Borrowed(args), control, seed: Some(seed) };
        Ok(job.map()?[0])
    }

    /// Refuses arguments that do not give the measurements that it was prepared with. Gives the seed that it used.
    #[cold]
    pub(super) fn check_measurements(&self, args: &[ArgRef], call: &Call) -> Result<u64> {
        let seed = seed_of(&self.function, call);
        for Measurement { measuring, value } in &self.measurements {
            if measuring.measure(args, call, seed)? != *value {
                let differs = "the call differs from the prepared one in its largest key: give `groups=` a value";
                return Err(Error::Argument(differs.into()));
            }
        }
        Ok(seed)
    }
}

impl<'a> Job<'a> {
    /// The same as [`Job::new`], for a function that [measures](crate::Function::measures_its_data).
    #[cold]
    pub(super) fn measured(
        evaluator: &'a Evaluator,
        args: Held<'a, [ArgRef<'a>]>,
        call: &'a Call,
        types: &[DType],
    ) -> Result<Self> {
        let seed = seed_of(&evaluator.function, call);
        let prepared = Prepared::with_measurements((&args, call, seed), |measurements| {
            let values = |measurements: &[Measurement]| Vec::from_iter(measurements.iter().map(|known| known.value));
            let fits = |known: &Prepared| {
                known.fits(call, &args, types) && values(&known.measurements) == values(measurements)
            };
            let make = || Prepared::plan(evaluator, &args, call, types, measurements);
            Ok(evaluator.prepared.find_or_make(fits, make)?.into_owned())
        })?;
        Ok(Job { prepared: Held::Shared(prepared), call, args, control: call.control, seed: Some(seed) })
    }
}
