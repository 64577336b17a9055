//! Runs closures: rustc vectorises a loop around them for each instruction set, and the CPU picks one.

use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::ops::Range as Span;

use super::Plan;
use super::tuple::{Elements, Inputs};
use crate::array::copy::stream::{self, Fence};
use crate::array::{Line, reserve};
use crate::cpu::{Cpu, CpuProgram, Kept};
use crate::isa::vectorised;
use crate::memo::Memo;
use crate::program::check_room;
use crate::run::bind::{self, Values};
use crate::{Backend, Call, ComputePoint, Error, Program, Result, Static};

impl<Args, F: ComputePoint<Args>> Backend<F, Static<Args>> for Cpu {
    type Error = Infallible;
    type Program = CpuProgram<F>;

    fn create_program(&self, function: F) -> Result<CpuProgram<F>, Infallible> {
        Ok(CpuProgram { function, kept: Kept::Closure(Memo::default()) })
    }
}

impl<'a, Args, I, O, F> Program<I, O, Static<Args>> for CpuProgram<F>
where
    Args: Elements,
    I: Inputs<'a, Args>,
    O: Copy + Send,
    F: ComputePoint<Args, Output = O>,
{
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        let mut out = Vec::new();
        // SAFETY: the vector has room for the points, and once `fill` has succeeded it has written them all.
        unsafe {
            let points = self.fill(&inputs.into(), |points| {
                out = reserve(points)?;
                Ok(out.as_mut_ptr())
            })?;
            out.set_len(points);
        }
        Ok(out)
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        // SAFETY: the slice is given only if it has just that room.
        unsafe {
            self.fill(&inputs.into(), |points| check_room(out.len(), points).map(|()| out.as_mut_ptr())).map(drop)
        }
    }
}

impl<F> CpuProgram<F> {
    /// The result at one point.
    #[inline(always)]
    pub fn call<Args>(&self, args: Args) -> F::Output
    where
        F: ComputePoint<Args>,
    {
        self.function.compute_point(args)
    }

    /// Writes the result at each point to the memory that `room` gives for that many, and counts them.
    ///
    /// # Safety
    ///
    /// That memory must be writable.
    unsafe fn fill<Args: Elements, O: Copy + Send>(
        &self,
        call: &Call,
        room: impl FnOnce(usize) -> Result<*mut O>,
    ) -> Result<usize>
    where
        F: ComputePoint<Args, Output = O>,
    {
        if call.names().any(|name| name.is_some()) || call.names().count() != Args::DTYPES.len() {
            return Err(Error::Argument(format!("the closure takes {} arguments, by position", Args::DTYPES.len())));
        }
        let mut values = Values::new();
        bind::in_given_order(call, &[], &mut values)?;
        let plan = self
            .plans()
            .find_or_make(|plan| plan.fits(call, &values, Args::DTYPES), || Plan::new(call, &values, Args::DTYPES))?;
        let out = room(plan.points)?.expose_provenance();
        let streams = stream::pays(plan.bytes.saturating_add(plan.points * size_of::<O>()));
        // SAFETY: the plan fits. Its batches are disjoint parts of the output, and each array holds its batch.
        unsafe {
            plan.run(call, &values, &|arrays, points: Span<usize>| {
                let first = std::ptr::with_exposed_provenance_mut::<O>(out).wrapping_add(points.start);
                write::<Args, F>(&self.function, Args::arrays(arrays), first, points.len(), streams)
            })?;
        }
        Ok(plan.points)
    }

    #[inline]
    fn plans(&self) -> &Memo<Plan> {
        match &self.kept {
            Kept::Closure(plans) => plans,
            #[cfg(feature = "dyn_cpu_backend")]
            Kept::Function(..) => unreachable!("a closure is not a function"),
        }
    }
}

/// Writes the results of `count` points so that vectors do not straddle cache lines, and past the cache if it `streams`.
///
/// # Safety
///
/// Each array must hold `count` elements, and `out` must have room for as many.
unsafe fn write<Args: Elements, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays,
    out: *mut F::Output,
    count: usize,
    streams: bool,
) {
    let (size, mut staged) = (size_of::<F::Output>(), MaybeUninit::<[Line; 16]>::uninit());
    let streams = streams && (1..=64).contains(&size);
    let (_fence, piece) = if streams { (Some(Fence), size_of_val(&staged) / size) } else { (None, count) };
    let head = Some(out.align_offset(64)).filter(|&head| head <= (count / 32).min(piece)).unwrap_or(0);
    let mut points = 0..if head > 0 { head } else { piece.min(count) };
    while !points.is_empty() {
        // SAFETY: these points are among the caller's, and the staging lines have room for a piece.
        unsafe {
            let to = if streams { staged.as_mut_ptr().cast() } else { out.add(points.start) };
            let results = std::slice::from_raw_parts_mut(to.cast(), points.len());
            let arrays = Args::skip(arrays, points.start);
            vectorised(
                #[inline(always)]
                move || {
                    // LLVM inlines a large closure only into its sole caller. So the loop hides behind a pointer
                    // until it has absorbed the closure, and only then is copied for each instruction set.
                    let mut hidden: unsafe fn(_, _, _) = |_, _, _| unreachable!();
                    Args::assign(&mut hidden, each_point::<Args, F>);
                    hidden(function, arrays, results)
                },
            );
            if streams {
                stream::copy(to.cast(), out.add(points.start).cast(), points.len() * size);
            }
        }
        points = points.end..count.min(points.end + piece);
    }
}

/// # Safety
///
/// Each array must hold an element for each of `out`.
#[inline(always)]
unsafe fn each_point<Args: Elements, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays,
    out: &mut [MaybeUninit<F::Output>],
) {
    for (index, slot) in out.iter_mut().enumerate() {
        // SAFETY: as the caller promises.
        slot.write(function.compute_point(unsafe { Args::read(arrays, index) }));
    }
}
