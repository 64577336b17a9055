//! A prepared call with the values for one run.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::alias::Aliasing;
use super::schedule::{OutLayout, Schedule};
use super::{ArgRef, Evaluator, OutRef, Prepared};
use crate::float_mode::StandardFloats;
use crate::monitor::Control;
use crate::{Call, DType, Error, Monitor, Result, ViewMut};

/// A [`Prepared`] call with the values for one run. It knows its outputs' types and shapes, and has not run yet.
pub struct Job<'a> {
    pub(super) prepared: Held<'a, Prepared>,
    pub(super) call: &'a Call<'a>,
    pub(super) args: Held<'a, [ArgRef<'a>]>,
    pub(super) control: Control<'a>,
    /// The seed, if a part of the call has run with it already.
    pub(super) seed: Option<u64>,
}

/// Something that a job borrows, or else keeps alive.
pub(super) enum Held<'a, T: ?Sized> {
    Borrowed(&'a T),
    Shared(Arc<T>),
}

impl<T: ?Sized> std::ops::Deref for Held<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Held::Borrowed(borrowed) => borrowed,
            Held::Shared(shared) => shared,
        }
    }
}

impl<'a> Job<'a> {
    /// Makes or finds the `Prepared` for these arguments and the settings of `call`.
    #[inline]
    pub(super) fn new(
        evaluator: &'a Evaluator,
        args: Held<'a, [ArgRef<'a>]>,
        call: &'a Call,
        types: &[DType],
    ) -> Result<Self> {
        let (found, seed) = evaluator.prepared_for(&args, call, types)?;
        let prepared = match found {
            Cow::Borrowed(prepared) => Held::Borrowed(&**prepared),
            Cow::Owned(prepared) => Held::Shared(prepared),
        };
        Ok(Job { prepared, call, args, control: call.control, seed })
    }

    #[inline]
    pub(super) fn prepared(&self) -> &Prepared {
        &self.prepared
    }

    /// The type and shape of each output.
    #[inline]
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = (DType, &[usize])> {
        self.prepared().outputs()
    }

    /// The same for the output with this number, if there is one.
    #[inline]
    pub fn output(&self, number: usize) -> Option<(DType, &[usize])> {
        let prepared = self.prepared();
        prepared.specialised.plan.outputs.get(number).map(|output| prepared.describe(output))
    }

    /// The number of points in its largest pass.
    #[inline]
    pub fn points(&self) -> usize {
        self.prepared().points
    }

    /// The same as [`Call::monitor`], for a caller that first wants to see how large the job is.
    #[must_use]
    pub fn monitor(mut self, monitor: &'a Monitor) -> Self {
        self.control.monitor = Some(monitor);
        self
    }

    /// The same as [`Call::pool`].
    #[cfg(any(feature = "cpu_backend", feature = "gpu"))]
    #[must_use]
    pub fn pool(mut self, pool: &'a rayon::ThreadPool) -> Self {
        self.control.pool = Some(pool);
        self
    }

    /// Keeps the run on the calling thread, so that it starts no pool.
    #[inline]
    #[must_use]
    pub fn alone(mut self) -> Self {
        self.control.is_alone = true;
        self
    }

    /// Runs, writing each output to a view of exactly its type and shape.
    #[inline]
    pub fn run_into(&self, outs: &mut [ViewMut]) -> Result<()> {
        self.write_views(outs)
    }

    /// The same for a caller that has `outs` to itself, but may have lent them to the job as arguments too.
    #[inline]
    pub(super) fn write_views(&self, outs: &[ViewMut]) -> Result<()> {
        self.write(&mut outs.iter().map(|out| OutRef::wrap(out.0.borrowed())).collect::<SmallVec<[_; 2]>>())
    }

    /// The same for outputs that borrow their shapes and strides.
    pub fn write(&self, outs: &mut [OutRef]) -> Result<()> {
        let (_floats, prepared) = (StandardFloats::enter(), self.prepared());
        let aliasing = Aliasing::find(&self.args, outs, prepared.geometry.can_work_in_place);
        // A run that overwrites its arguments cannot be done again.
        if let Some(quicker) = prepared.quicker().filter(|_| !aliasing.in_place && aliasing.copied.is_empty()) {
            let job = Job { prepared: Held::Borrowed(quicker), args: Held::Borrowed(&self.args), ..*self };
            match self.control.attempt(|| job.write_as_planned(outs, &aliasing)) {
                Err(Error::Overflow(_)) => prepared.has_met_others.store(true, Relaxed),
                outcome => return outcome,
            }
        }
        self.write_as_planned(outs, &aliasing)
    }

    #[inline]
    fn write_as_planned(&self, outs: &[OutRef], aliasing: &Aliasing) -> Result<()> {
        let prepared = self.prepared();
        let make = || {
            let checked =
                |out: &OutRef| Ok(OutLayout { array: out.array.checked()?.writable()?, stacked: out.stacked });
            Schedule::new(prepared, outs.iter().map(checked).collect::<Result<_>>()?, aliasing.clone())
        };
        let schedule = prepared.schedules.find_or_make(|schedule| schedule.fits(outs, aliasing), make)?;
        self.execute(&schedule, outs)
    }
}
