//! Looks up the `Prepared` for a call.
//!
//! A call's shapes may depend on its data, as the number of groups does if it is not given. Such a call is first
//! prepared only as far as the number that it lacks. That much is run, to *measure* the number, and the call is
//! prepared again with it.

use std::sync::Arc;

use super::execute::seed_of;
use super::job::Held;
use super::{ArgRef, Evaluator, Job, Prepared};
use crate::memo::Found;
use crate::monitor::Control;
use crate::{Call, DType, Error, Result};

/// A number that a call's shapes depend on, and the call that gave it.
#[derive(Clone)]
pub(super) struct Measurement {
    measuring: Arc<Prepared>,
    pub value: i64,
}

impl PartialEq for Measurement {
    fn eq(&self, other: &Measurement) -> bool {
        self.value == other.value
    }
}

impl Evaluator {
    /// Finds or makes the `Prepared` for these arguments and the settings of `call`. If a part of the call had to run
    /// first, it also gives the seed that was used.
    #[inline]
    pub(super) fn prepared_for(
        &self,
        args: &[ArgRef],
        call: &Call,
        types: &[DType],
    ) -> Result<(Found<'_, Prepared>, Option<u64>)> {
        let (mut measurements, mut seed) = (Vec::new(), None);
        loop {
            let found = self.prepared.find_by_key_or_make(
                || key_of_shapes(args),
                |known| known.fits(call, args, types, &measurements),
                || Prepared::plan(self, args, call, types, &measurements),
            )?;
            if !found.geometry.is_measuring {
                return Ok((found, seed));
            }
            let value = found.measure(args, call, *seed.get_or_insert_with(|| seed_of(&self.function, call)))?;
            measurements.push(Measurement { measuring: found.into_owned(), value });
        }
    }
}

/// A number that is the same for arguments of the same shapes, and seldom for others.
fn key_of_shapes(args: &[ArgRef]) -> usize {
    let extents = args.iter().filter_map(ArgRef::shape).flatten();
    extents.fold(0, |key, &extent| key.wrapping_mul(1_000_003).wrapping_add(extent))
}

impl Prepared {
    /// Runs a call that is measuring.
    #[cold]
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
