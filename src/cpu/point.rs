//! A function called at one point at a time.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use pointfuse_dyn::plan::{ArgType, Array, Destination, Fault, Signature, Sink, Source};

use super::{CpuProgram, Elements};
use crate::array::{Scratch, load_lanes};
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
    /// The kernel's parameters: a pair for each input that it reads, and a spare pair that the others share.
    params: Vec<[Cell<u64>; 2]>,
    /// The position of each input's pair.
    slots: Box<[usize]>,
    outputs: usize,
    /// The outputs' arrays, and how many of these words each one takes.
    results: Vec<Cell<u128>>,
    output_words: usize,
    _scratch: Scratch,
    types: PhantomData<fn(&Args) -> O>,
}

// SAFETY: its step holds only code, which is `Send`, and the addresses of memory that the point owns.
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
        let (_floats, function) = (StandardFloats::enter(), &self.function);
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
        let (plan, code) = fork::postpone(|| {
            let plan =
                function.specialize(&Signature { args, outputs: vec![stored; outputs], ..Signature::default() })?;
            let kernel = Arc::new(plan.stages[0].kernel.with_inputs_as_params());
            if kernel.tables() > 0 {
                return Err(Error::Argument("a function with look-ups runs over arrays: use `map`".into()));
            }
            let code = self.parts().1.policy()?.code(&kernel, CpuOptions::OnePoint)?;
            code.prepare_rare_cases();
            Ok((plan, code))
        })?;
        let (reads, Sink::Store(order)) = (&plan.stages[0].reads, &plan.stages[0].sink) else {
            unreachable!("element-wise outputs share one stage")
        };

        let output_words = (code.step() * stored.size()).div_ceil(size_of::<u128>());
        let (results, mut scratch) = (vec![Cell::new(0); outputs * output_words], Scratch::fresh(code.scratch()));
        let params = vec![<[Cell<u64>; 2]>::default(); reads.len() + 1];
        let mut slots: Box<[_]> = vec![reads.len(); inputs].into();
        for (slot, &source) in reads.iter().enumerate() {
            let Source::Input(input) = source else { unreachable!("the arguments are all arrays") };
            slots[input] = slot;
        }
        let place = |destination: &Destination| {
            let Array::Output(output) = destination.array else { unreachable!("nothing is kept") };
            results[output * output_words..].as_ptr().cast_mut().cast()
        };
        let arrays = order.iter().map(place).collect();
        let words = std::ptr::slice_from_raw_parts(params.as_ptr().cast(), 2 * reads.len());
        // SAFETY: the code has two parameters for each read, each output has cells for a step, and the memory lives as
        // long as the point.
        let step = unsafe { code.bind(arrays, words, scratch.bytes().as_mut_ptr()) };
        Ok(Point {
            step,
            faults: plan.faults,
            params,
            slots,
            outputs,
            results,
            output_words,
            _scratch: scratch,
            types: PhantomData,
        })
    }
}

impl<Args: ?Sized, O> Point<Args, O> {
    #[inline(always)]
    fn set(&mut self, input: usize, dtype: DType, bytes: &[u8]) {
        let cells = &self.params[self.slots[input]][..dtype.parts()];
        cells.iter().zip(load_lanes(dtype, bytes)).for_each(|(cell, bits)| cell.set(bits));
    }

    #[inline(always)]
    fn run(&mut self) -> Result<(), Stop> {
        let _floats = StandardFloats::enter_briefly();
        (self.step)()
    }

    /// The value of an output, whose type is `T`.
    #[inline(always)]
    fn get<T: Element>(&self, output: usize) -> T {
        let bytes = self.results[output * self.output_words].get().to_ne_bytes();
        T::from_raw(bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()]))
    }

    #[cold]
    fn error(&self, stop: Stop) -> Error {
        let faults = &self.faults;
        stop.into_error(&|raised| fault_error(faults, raised, |_| unreachable!("all that a point reads is an array")))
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
