//! A function called at one point at a time.

use std::marker::PhantomData;
use std::sync::Arc;

use pointfuse_dyn::plan::{ArgType, Fault, Signature, Sink, Source};

use super::{CpuProgram, Elements};
use crate::array::{CACHE_LINE, Scratch, load_lanes};
use crate::batch::{BoundStep, CpuOptions, Stop};
use crate::float_mode::StandardFloats;
use crate::run::fault_error;
use crate::{DType, Element, Error, Function, Result, fork};

/// A function compiled for single points, from `Args` to `O`. A call neither allocates nor locks.
///
/// `Args` is a tuple of [`Element`]s, or for [`call_slice`](Point::call_slice) a slice of one. `O` is an element, or
/// for [`try_point`](CpuProgram::try_point) a `Result` of one.
pub struct Point<Args: ?Sized, O> {
    step: BoundStep,
    faults: Vec<Fault>,
    /// Each input's two parameters. Inputs that the kernel does not read share a spare pair.
    slots: Box<[*mut [u64; 2]]>,
    outputs: usize,
    /// The first output's array, and the bytes from each to the next.
    first_output: *mut u8,
    output_bytes: usize,
    /// The code's scratch memory, the outputs, and the parameters.
    _memory: Scratch,
    types: PhantomData<fn(&Args) -> O>,
}

// SAFETY: its pointers address memory that it owns, and its step holds only those and code, which is `Send`.
unsafe impl<Args: ?Sized, O> Send for Point<Args, O> {}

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
    /// let mut point = Cpu.create_program(&function)?.point::<(f64, f64), f64>()?;
    /// assert_eq!(point.call((3.0, 4.0)), 5.0);
    /// # Ok::<(), pointfuse::Error>(())
    /// ```
    pub fn point<Args: Elements, O: Element>(&self) -> Result<Point<Args, O>> {
        let point: Point<Args, O> = self.compile_point(Args::DTYPES, O::DTYPE, Some(1))?;
        let Some(fault) = point.faults.first() else { return Ok(point) };
        let example = fault_error(fault, 0);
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
        let (_floats, function) = (StandardFloats::enter(), &self.function);
        let (inputs, outputs) = (function.inputs().len(), function.outputs().len());
        function.check_positional()?;
        if wanted.is_some_and(|wanted| wanted != outputs) {
            return Err(Error::Argument("the function has several outputs: use `slice_point`".into()));
        }
        if dtypes.len() != inputs {
            return Err(Error::Argument(format!("the function has {inputs} inputs, not {}", dtypes.len())));
        }
        if function.has_reductions() || function.is_random() {
            return Err(Error::Argument(
                "a function with reductions or random draws runs over arrays: use `map`".into(),
            ));
        }
        let args = dtypes.iter().copied().map(ArgType::Array).collect();
        let (plan, code) = fork::postpone(|| {
            let plan =
                function.specialize(&Signature { args, outputs: vec![stored; outputs], ..Signature::default() })?;
            let kernel = Arc::new(plan.stages[0].kernel.with_inputs_as_params());
            let code = self.parts().1.policy()?.code(&kernel, CpuOptions::OnePoint)?;
            code.prepare_rare_cases();
            Ok::<_, Error>((plan, code))
        })?;
        let (reads, Sink::Store(order)) = (&plan.stages[0].reads, &plan.stages[0].sink) else {
            unreachable!("element-wise outputs share one stage")
        };

        let scratch_bytes = code.scratch().next_multiple_of(CACHE_LINE);
        let output_bytes = (code.step() * stored.size()).next_multiple_of(size_of::<[u64; 2]>());
        let mut memory =
            Scratch::fresh(scratch_bytes + outputs * output_bytes + size_of::<[u64; 2]>() * (reads.len() + 1));
        let scratch = memory.bytes().as_mut_ptr();
        let first_output = scratch.wrapping_add(scratch_bytes);
        let pairs = first_output.wrapping_add(outputs * output_bytes).cast::<[u64; 2]>();
        let mut slots: Box<[_]> = vec![pairs.wrapping_add(reads.len()); inputs].into();
        for (slot, &source) in reads.iter().enumerate() {
            let Source::Input(input) = source else { unreachable!("the arguments are all arrays") };
            slots[input] = pairs.wrapping_add(slot);
        }
        let arrays = order.iter().map(|output| first_output.wrapping_add(output * output_bytes)).collect();
        // SAFETY: the code has two parameters for each read, each output has room for a step, and the memory lives as
        // long as the point.
        let step = unsafe { code.bind(arrays, std::ptr::slice_from_raw_parts(pairs.cast(), 2 * reads.len()), scratch) };
        Ok(Point {
            step,
            faults: plan.faults,
            slots,
            outputs,
            first_output,
            output_bytes,
            _memory: memory,
            types: PhantomData,
        })
    }
}

impl<Args: ?Sized, O> Point<Args, O> {
    #[inline(always)]
    fn set(&mut self, input: usize, dtype: DType, bytes: &[u8]) {
        // SAFETY: the slot is a pair in the point's own memory.
        unsafe {
            self.slots[input].cast::<u64>().copy_from_nonoverlapping(load_lanes(dtype, bytes).as_ptr(), dtype.parts())
        };
    }

    #[inline(always)]
    fn run(&mut self) -> Result<(), Stop> {
        let _floats = StandardFloats::enter_briefly();
        (self.step)()
    }

    /// The value of an output, whose type is `T`.
    #[inline(always)]
    fn get<T: Element>(&self, output: usize) -> T {
        assert!(output < self.outputs);
        // SAFETY: each output has at least 16 aligned bytes of the point's own memory, and any bytes make a `Raw`.
        T::from_raw(unsafe { self.first_output.add(output * self.output_bytes).cast::<T::Raw>().read() })
    }

    #[cold]
    fn error(&self, stop: Stop) -> Error {
        let faults = &self.faults;
        stop.into_error(&|number| fault_error(&faults[number as usize], 0))
    }
}

impl<Args: Elements, O> Point<Args, O> {
    #[inline(always)]
    fn run_on(&mut self, args: Args) -> Result<(), Stop> {
        let mut inputs = 0..;
        args.visit(|dtype, bytes| self.set(inputs.next().unwrap_or_default(), dtype, bytes));
        self.run()
    }
}

impl<Args: Elements, O: Element> Point<Args, O> {
    /// The result at one point.
    #[inline]
    pub fn call(&mut self, args: Args) -> O {
        let outcome = self.run_on(args);
        debug_assert_eq!(outcome, Ok(()), "a function that can fail was refused");
        self.get(0)
    }
}

impl<Args: Elements, O: Element> Point<Args, Result<O>> {
    /// The result at one point, or why there is none.
    #[inline]
    pub fn call(&mut self, args: Args) -> Result<O> {
        self.run_on(args).map(|()| self.get(0)).map_err(|stop| self.error(stop))
    }
}

impl<T: Element, O: Element> Point<[T], O> {
    /// Writes the results at one point. There must be a value for each input and room for each output.
    #[inline]
    pub fn call_slice(&mut self, args: &[T], results: &mut [O]) -> Result<()> {
        let (inputs, outputs) = (self.slots.len(), self.outputs);
        if (args.len(), results.len()) != (inputs, outputs) {
            return Err(Error::Argument(format!("the function has {inputs} inputs and {outputs} outputs")));
        }
        args.iter().enumerate().for_each(|(input, arg)| self.set(input, T::DTYPE, bytemuck::bytes_of(arg)));
        self.run().map_err(|stop| self.error(stop))?;
        results.iter_mut().enumerate().for_each(|(output, result)| *result = self.get(output));
        Ok(())
    }
}
