//! A function called at one point at a time.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::Kernel;
use pointfuse_dyn::plan::{ArgType, Fault, Signature, Source};

use super::tiering::Policy;
use super::{CpuProgram, Elements};
use crate::array::{CACHE_LINE, element_of_lanes, load_lanes, with_memory};
use crate::batch::{BatchCode, CpuOptions, Direct, Stop};
use crate::float_mode::StandardFloats;
use crate::run::fault_error;
use crate::{DType, Element, Error, Function, Result, Tier, fork};

/// The cache lines of working memory that a call has in its own frame. They are less than a page, so that the stack
/// need not be probed, and enough for machine code that spills a dozen values.
const FRAME_LINES: usize = 56;

/// A function compiled for single points, from `Args` to `O`. Any number of threads may call it at once.
///
/// `Args` is a tuple of [`Element`]s, or a slice of one. `O` is an element, or for
/// [`try_point`](CpuProgram::try_point) a `Result` of one.
///
/// A call that succeeds neither allocates, locks nor compiles. It works on the stack, and takes up to 64 KiB of that. A
/// formula with hundreds of values alive at once needs more, and then uses memory that the calling thread keeps.
pub struct Point<Args: ?Sized, O> {
    code: PointCode,
    /// It points into `code`.
    direct: Option<Direct>,
    inputs: usize,
    outputs: usize,
    function: Function,
    faults: Arc<[Fault]>,
    types: PhantomData<fn(&Args) -> O>,
}

/// The code of a kernel for one point, and how it uses its working memory. That has room for a step of each output,
/// then the addresses of those, and then the code's scratch memory.
#[derive(Clone)]
pub(super) struct PointCode {
    code: Arc<dyn BatchCode>,
    output_bytes: usize,
    addresses_at: usize,
    scratch_at: usize,
    bytes: usize,
}

impl PointCode {
    /// Compiles a kernel that has no parameters and no tables, with all its rare cases.
    pub fn new(kernel: &Kernel, policy: Policy) -> Result<PointCode> {
        let code = policy.code(&Arc::new(kernel.with_parts_as_params()), CpuOptions::OnePoint)?;
        prepare_for_real_time(&*code);
        let (outputs, largest) = (kernel.outputs().len(), kernel.outputs().iter().map(|dtype| dtype.size()).max());
        let output_bytes = (code.step() * largest.unwrap_or(0)).next_multiple_of(size_of::<u64>());
        let addresses_at = outputs * output_bytes;
        let scratch_at = (addresses_at + outputs * size_of::<usize>()).next_multiple_of(CACHE_LINE);
        Ok(PointCode { bytes: scratch_at + code.scratch(), code, output_bytes, addresses_at, scratch_at })
    }

    /// The bytes of working memory that it needs.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Runs the kernel, and gives `take` the number and the address of each of its outputs.
    ///
    /// # Safety
    ///
    /// `lanes` must have a word for each part of each input, and `outputs` must be the number of those. `memory` must be
    /// [`bytes`](Self::bytes) long and start on a cache line.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        lanes: &[u64],
        outputs: usize,
        memory: *mut u8,
        mut take: impl FnMut(usize, *const u8),
    ) -> Result<(), Stop> {
        // SAFETY: all these places are within the memory, and aligned.
        unsafe {
            let addresses = memory.add(self.addresses_at).cast::<*mut u8>();
            let place = |output: usize| memory.add(output * self.output_bytes);
            (0..outputs).for_each(|output| addresses.add(output).write(place(output)));
            self.code.run_point(std::slice::from_raw_parts(addresses, outputs), lanes, memory.add(self.scratch_at))?;
            (0..outputs).for_each(|output| take(output, place(output)));
        }
        Ok(())
    }
}

/// Does now all that a run of `code` would otherwise do the first time that it is needed.
pub(super) fn prepare_for_real_time(code: &dyn BatchCode) {
    code.prepare_rare_cases();
    // The interpreter asks for this even when it was chosen by name.
    drop(Tier::best());
}

impl CpuProgram<Function> {
    /// Compiles the function for single points of these types, with arguments in the order of its inputs.
    ///
    /// It refuses a function that could fail at some point, as arithmetic on `i64` can. [`try_point`](Self::try_point)
    /// takes those.
    ///
    /// ```
    /// use pointfuse::{Cpu, Function, prelude::*};
    ///
    /// let function: Function = "hypot(x, y)".parse()?;
    /// let point = Cpu.create_program(function)?.point::<(f64, f64), f64>()?;
    /// assert_eq!(point.call((3.0, 4.0)), 5.0);
    /// # Ok::<(), pointfuse::Error>(())
    /// ```
    pub fn point<Args: Elements, O: Element>(&self) -> Result<Point<Args, O>> {
        let point: Point<Args, O> = self.compile_point(Args::DTYPES, O::DTYPE, Some(1))?;
        if point.faults.is_empty() {
            return Ok(point);
        }
        let example = point.error(Stop::Raised(0.into()));
        Err(Error::Argument(format!("with these types a call could fail, so use `try_point`: {example}")))
    }

    /// The same, with calls that give a `Result`.
    pub fn try_point<Args: Elements, O: Element>(&self) -> Result<Point<Args, Result<O>>> {
        self.compile_point(Args::DTYPES, O::DTYPE, Some(1))
    }

    /// The same for any number of inputs of one type, and any number of outputs.
    pub fn slice_point<T: Element, O: Element>(&self) -> Result<Point<[T], O>> {
        self.compile_point(&vec![T::DTYPE; self.function.inputs().len()], O::DTYPE, None)
    }

    fn compile_point<Args: ?Sized, O>(
        &self,
        dtypes: &[DType],
        stored: DType,
        wanted: Option<usize>,
    ) -> Result<Point<Args, O>> {
        let (_floats, function) = (StandardFloats::enter(), self.function.clone());
        let (inputs, outputs) = (function.inputs().len(), function.outputs().len());
        function.check_positional()?;
        if wanted.is_some_and(|wanted| wanted != outputs) {
            return Err(Error::Argument("the function has several outputs: use `slice_point`".into()));
        }
        if dtypes.len() != inputs {
            return Err(Error::Argument(format!("the function has {inputs} inputs, not {}", dtypes.len())));
        }
        if !function.is_element_wise() || function.is_random() {
            return Err(Error::Argument(
                "a function with reductions, views, look-ups or random draws runs over arrays: use `map`".into(),
            ));
        }
        let args = dtypes.iter().copied().map(ArgType::Array).collect();
        fork::postpone(|| {
            let plan =
                function.specialize(&Signature { args, outputs: vec![stored; outputs], ..Signature::default() })?;
            let stage = &plan.stages[0];
            if stage.kernel.tables() > 0 {
                return Err(Error::Argument("a function with look-ups runs over arrays: use `map`".into()));
            }
            let position = |source: &Source| match *source {
                Source::Input(position) => position,
                _ => unreachable!("the arguments are all arrays"),
            };
            let reads: Vec<usize> = stage.reads.iter().map(position).collect();
            let kernel = stage.kernel.rewired(dtypes, &reads, &plan.kernel_outputs());
            let code = PointCode::new(&kernel, self.parts().1.policy()?)?;
            let direct = code.code.direct();
            Ok(Point { code, direct, inputs, outputs, function, faults: plan.faults.into(), types: PhantomData })
        })
    }
}

impl<Args: ?Sized, O> Point<Args, O> {
    /// The function that it computes.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Writes the results, unless the point raises a fault.
    ///
    /// # Safety
    ///
    /// `lanes` must have a word for each part of each input, and `results` an element of the right type for each output.
    #[inline(always)]
    unsafe fn run<T: Element>(&self, lanes: &[u64], results: &mut [T]) -> Result<(), Stop> {
        // SAFETY: as the caller promises.
        unsafe {
            if let [only] = results
                && let Some(result) = self.run_directly(lanes)
            {
                *only = result;
                return Ok(());
            }
            self.run_in_memory(lanes, results)
        }
    }

    /// The one result, if there is a direct function and it does not give up.
    #[inline(always)]
    unsafe fn run_directly<T: Element>(&self, lanes: &[u64]) -> Option<T> {
        let direct = self.direct.filter(|_| StandardFloats::are_in_force())?;
        // SAFETY: `self.code` keeps it alive, and the lanes are its parameters.
        let bits = unsafe { direct.call(lanes) }?;
        // The parts of a `c64` lie side by side.
        Some(element_of_lanes([bits, bits >> 32]))
    }

    /// Writes the results by the ordinary code. It is apart so that a direct call needs no large frame.
    #[inline(never)]
    unsafe fn run_in_memory<T: Element>(&self, lanes: &[u64], results: &mut [T]) -> Result<(), Stop> {
        let _floats = (!StandardFloats::are_in_force()).then(StandardFloats::enter);
        with_memory::<FRAME_LINES, _>(
            self.code.bytes,
            #[inline(always)]
            // SAFETY: as the caller promises.
            move |memory| unsafe {
                self.code.run(lanes, results.len(), memory, |at, output| {
                    results[at] = T::from_raw(output.cast::<T::Raw>().read())
                })
            },
        )
    }

    #[cold]
    fn error(&self, stop: Stop) -> Error {
        let faults = &self.faults;
        stop.into_error(&|raised| fault_error(faults, raised, |_| unreachable!("all that a point reads is an array")))
    }
}

impl<Args: Elements, O> Point<Args, O> {
    /// # Safety
    ///
    /// `T` must be the type of its one output.
    #[inline(always)]
    unsafe fn run_on<T: Element>(&self, args: Args) -> Result<T, Stop> {
        let (mut lanes, mut result) = (ArrayVec::<u64, 24>::new(), [T::zero()]);
        args.visit(|dtype, bytes| load_lanes(dtype, bytes)[..dtype.parts()].iter().for_each(|&lane| lanes.push(lane)));
        // SAFETY: the code was compiled for the types of `Args`.
        unsafe { self.run(&lanes, &mut result) }.map(|()| result[0])
    }
}

impl<Args: Elements, O: Element> Point<Args, O> {
    /// The result at one point.
    #[inline]
    pub fn call(&self, args: Args) -> O {
        // SAFETY: `point` compiled it for one output of this type.
        unsafe { self.run_on(args) }.unwrap_or_else(|_| unreachable!("a function that can fail was refused"))
    }
}

impl<Args: Elements, O: Element> Point<Args, Result<O>> {
    /// The result at one point, or why there is none.
    #[inline]
    pub fn call(&self, args: Args) -> Result<O> {
        // SAFETY: `try_point` compiled it for one output of this type.
        unsafe { self.run_on(args) }.map_err(|stop| self.error(stop))
    }
}

impl<T: Element, O: Element> Point<[T], O> {
    /// The result at one point, of a function that has one output. There must be a value for each input.
    #[inline(always)]
    pub fn call(&self, args: &[T]) -> Result<O> {
        let mut result = [O::zero()];
        self.call_slice(args, &mut result).map(|()| result[0])
    }

    /// Writes the results at one point. There must be a value for each input and room for each output.
    #[inline(always)]
    pub fn call_slice(&self, args: &[T], results: &mut [O]) -> Result<()> {
        if args.len() != self.inputs || results.len() != self.outputs {
            return Err(self.wrong_counts(args.len(), results.len()));
        }
        let (parts, words) = (T::DTYPE.parts(), args.len() * T::DTYPE.parts());
        // SAFETY: the counts were checked, and the types are those that it was compiled for. The lanes of numbers
        // with 64 bits are those numbers as they lie, and any others are all written before they are read.
        let outcome = unsafe {
            if size_of::<T>() == parts * size_of::<u64>() && align_of::<T>() >= align_of::<u64>() {
                self.run(std::slice::from_raw_parts(args.as_ptr().cast(), words), results)
            } else {
                with_memory::<4, _>(words * size_of::<u64>(), |memory| {
                    let lanes = memory.cast::<u64>();
                    for (at, arg) in args.iter().enumerate() {
                        lanes.add(at * parts).copy_from(load_lanes(T::DTYPE, bytemuck::bytes_of(arg)).as_ptr(), parts);
                    }
                    self.run(std::slice::from_raw_parts(lanes, words), results)
                })
            }
        };
        outcome.map_err(|stop| self.error(stop))
    }

    #[cold]
    fn wrong_counts(&self, args: usize, results: usize) -> Error {
        let Point { inputs, outputs, .. } = self;
        Error::Argument(format!("the function has {inputs} inputs and {outputs} outputs, not {args} and {results}"))
    }
}

impl Point<[f64], f64> {
    /// The result, if it is quick to get. If not, [`call`](Self::call) gives it. This cannot fail or panic, so that the C
    /// library can call it with nothing around it: there, the handling of errors would double the time of a short formula.
    ///
    /// # Safety
    ///
    /// There must be a value for each input.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn call_directly(&self, args: &[f64]) -> Option<f64> {
        // SAFETY: as the caller promises. Only a function with one output has a direct function.
        unsafe { self.run_directly(bytemuck::cast_slice(args)) }
    }
}

impl<Args: ?Sized, O> Clone for Point<Args, O> {
    fn clone(&self) -> Self {
        Point { code: self.code.clone(), function: self.function.clone(), faults: self.faults.clone(), ..*self }
    }
}

impl<Args: ?Sized, O> fmt::Debug for Point<Args, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Point").field("function", &self.function).finish_non_exhaustive()
    }
}
