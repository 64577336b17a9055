//! Runs closures: rustc vectorises a loop around them for each instruction set, and the CPU picks one.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range as Span;

use super::plan::{Plan, PlannedCall};
use super::tuple::Inputs;
use super::tuple::sealed::Tuple;
use crate::array::copy::stream::{self, Fence};
use crate::array::{Line, reserve};
use crate::cpu::{Cpu, CpuProgram, Kept};
use crate::isa::vectorised;
use crate::memo::Memo;
use crate::program::check_room;
use crate::run::Kind;
use crate::run::bind::{self, Values};
use crate::{Arg, Backend, Call, ComputePoint, Error, Program, Result, Static};

impl<Args, F: ComputePoint<Args>> Backend<F, Static<Args>> for Cpu {
    type Error = Infallible;
    type Program = CpuProgram<F>;

    fn create_program(&self, function: F) -> Result<CpuProgram<F>, Infallible> {
        Ok(CpuProgram { function, kept: Kept::Closure(Default::default()) })
    }
}

impl<'a, Args, I, O, F> Program<I, O, Static<Args>> for CpuProgram<F>
where
    Args: Tuple,
    I: Inputs<'a, Args>,
    O: Copy + Send,
    F: ComputePoint<Args, Output = O>,
{
    fn map(&self, inputs: I) -> Result<Vec<O>> {
        let mut out = Vec::new();
        let points = self.fill(&inputs.split_all(), |points| {
            out = reserve(points)?;
            Ok(Room::unwritten(&mut out.spare_capacity_mut()[..points]))
        })?;
        // SAFETY: `fill` has succeeded, so it has written so many results.
        unsafe { out.set_len(points) };
        Ok(out)
    }

    fn map_into(&self, inputs: I, out: &mut [O]) -> Result<()> {
        self.fill(&inputs.split_all(), |_| Ok(Room::over(out))).map(drop)
    }
}

/// Memory that is lent to be filled with results.
struct Room<'a, O> {
    first: *mut O,
    len: usize,
    lent: PhantomData<&'a mut [O]>,
}

impl<'a, O> Room<'a, O> {
    fn over(old: &'a mut [O]) -> Self {
        Room { first: old.as_mut_ptr(), len: old.len(), lent: PhantomData }
    }

    fn unwritten(spare: &'a mut [MaybeUninit<O>]) -> Self {
        Room { first: spare.as_mut_ptr().cast(), len: spare.len(), lent: PhantomData }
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
    fn fill<'a, Args: Tuple, O: Copy + Send + 'a>(
        &self,
        (call, records): &(Call, Args::Arrays<'_>),
        room: impl FnOnce(usize) -> Result<Room<'a, O>>,
    ) -> Result<usize>
    where
        F: ComputePoint<Args, Output = O>,
    {
        let dtypes = Args::dtypes();
        if call.names().any(|name| name.is_some()) || call.names().count() != dtypes.len() {
            return Err(Error::Argument(format!("the closure takes {} arguments, by position", dtypes.len())));
        }
        let mut values = Values::new();
        bind::in_given_order(call.args.iter(), &[], true, &mut values)?;
        let planned = PlannedCall::new(self.plans(), call, &values, &dtypes)?;
        let plan = planned.plan();
        let is_short = |(_, arg): &(_, Arg)| matches!(&arg.0, Kind::Slice(slice) if slice.shape()[0] != plan.points);
        if Args::has_records() && call.args.iter().any(is_short) {
            return Err(Error::Shape("a slice of structs cannot be broadcast to more points than it has".into()));
        }
        let room = room(plan.points)?;
        check_room(room.len, plan.points)?;
        let out = room.first.expose_provenance();
        let streams = stream::pays(plan.bytes.saturating_add(plan.points * size_of::<O>()));
        planned.run(&|arrays, points: Span<usize>| {
            let first = std::ptr::with_exposed_provenance_mut::<MaybeUninit<O>>(out).wrapping_add(points.start);
            // SAFETY: the batches are disjoint parts of the room, and `write` leaves only results there.
            let results = unsafe { std::slice::from_raw_parts_mut(first, points.len()) };
            write::<Args, F>(&self.function, Args::arrays(arrays, *records, points), results, streams)
        })?;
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

/// Writes a result for each point so that vectors do not straddle cache lines, and past the cache if it `streams`.
fn write<Args: Tuple, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays<'_>,
    out: &mut [MaybeUninit<F::Output>],
    streams: bool,
) {
    let (count, size, mut staged) = (out.len(), size_of::<F::Output>(), MaybeUninit::<[Line; 16]>::uninit());
    let (out, streams) = (out.as_mut_ptr(), streams && (1..=64).contains(&size));
    let (_fence, piece) = if streams { (Some(Fence), size_of_val(&staged) / size) } else { (None, count) };
    let head = Some(out.align_offset(64)).filter(|&head| head <= (count / 32).min(piece)).unwrap_or(0);
    let mut points = 0..if head > 0 { head } else { piece.min(count) };
    while !points.is_empty() {
        let arrays = Args::part(arrays, points.clone());
        // SAFETY: these points are among those of `out`, and the staging lines have room for a piece.
        unsafe {
            let to = if streams { staged.as_mut_ptr().cast() } else { out.add(points.start) };
            let results = std::slice::from_raw_parts_mut(to, points.len());
            vectorised(
                #[inline(always)]
                move || {
                    // LLVM inlines a large closure only into its sole caller. So the loop hides behind a pointer
                    // until it has absorbed the closure, and only then is copied for each instruction set.
                    let mut hidden: fn(_, _, _) = |_, _, _| unreachable!();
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

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "with one index and one length, LLVM drops every check of bounds")]
fn each_point<Args: Tuple, F: ComputePoint<Args>>(
    function: &F,
    arrays: Args::Arrays<'_>,
    out: &mut [MaybeUninit<F::Output>],
) {
    let arrays = Args::part(arrays, 0..out.len());
    for index in 0..out.len() {
        out[index].write(function.compute_point(Args::read(arrays, index)));
    }
}
