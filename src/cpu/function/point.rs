//! A function called at one point at a time.

use std::marker::PhantomData;
use std::sync::Arc;

use pointfuse_dyn::plan::{ArgType, Signature, Source};

use super::CpuOptions;
use super::body::{Batch, Body};
use crate::cpu::scratch::Scratch;
use crate::cpu::{CpuProgram, Elements, Tier};
use crate::data::lane_bits;
use crate::float_mode::StandardFloats;
use crate::{DType, Element, Error, Function, Result};

/// A function compiled for single points, from `Args` to `O`. A call neither allocates nor locks.
///
/// `Args` is a tuple of [`Element`]s, or for [`call_slice`](Point::call_slice) a slice of one.
pub struct Point<Args: ?Sized, O> {
    body: Arc<dyn Body>,
    /// The first of each input's two parameters. Inputs that the kernel does not read share a spare pair.
    slots: Box<[usize]>,
    params: Box<[u64]>,
    /// An array for each input, which is not used, and for each output.
    arrays: Box<[*mut u8]>,
    outputs: usize,
    /// The first output's array, and the bytes from each to the next.
    first: *mut u8,
    column: usize,
    step: usize,
    memory: Scratch,
    types: PhantomData<fn(&Args) -> O>,
}

// SAFETY: its pointers address memory that it owns.
unsafe impl<Args: ?Sized, O> Send for Point<Args, O> {}

impl CpuProgram<Function> {
    /// Compiles the function for single points of these types, with arguments in the order of its inputs.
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
        self.function.check_positional()?;
        if self.function.outputs().len() != 1 {
            return Err(Error::Argument("the function has several outputs: use `slice_point`".into()));
        }
        self.compile_point(Args::DTYPES)
    }

    /// The same for any number of inputs of one type, and any number of outputs.
    pub fn slice_point<T: Element, O: Element>(&self) -> Result<Point<[T], O>> {
        self.compile_point(&vec![T::DTYPE; self.function.inputs().len()])
    }

    fn compile_point<Args: ?Sized, O: Element>(&self, dtypes: &[DType]) -> Result<Point<Args, O>> {
        let _floats = StandardFloats::enter();
        let (inputs, outputs) = (self.function.inputs().len(), self.function.outputs().len());
        if dtypes.len() != inputs {
            return Err(Error::Argument(format!("the function has {inputs} inputs, not {}", dtypes.len())));
        }
        if self.function.has_reductions() || self.function.is_random() {
            return Err(Error::Argument(
                "a function with reductions or random draws runs over arrays: use `map`".into(),
            ));
        }
        let args = dtypes.iter().copied().map(ArgType::Array).collect();
        let plan =
            self.function.specialize(&Signature { args, outputs: vec![O::DTYPE; outputs], ..Signature::default() })?;
        let [stage] = &plan.stages[..] else { unreachable!("element-wise outputs share one stage") };
        let tier = self.engine.tier.map_or_else(Tier::best, Ok)?;
        let body = tier.compile(&stage.kernel, &CpuOptions::OnePoint);
        body.prepare_rare_cases();

        let mut slots = vec![2 * stage.reads.len(); inputs];
        for (slot, &source) in stage.reads.iter().enumerate() {
            let Source::Input(input) = source else { unreachable!("the arguments are all arrays") };
            slots[input] = 2 * slot;
        }
        let (scratch, column) =
            (body.scratch().next_multiple_of(64), (body.step() * size_of::<O>()).next_multiple_of(64));
        let memory = Scratch::fresh(scratch + outputs * column);
        let pointfuse_dyn::plan::Sink::Store(order) = &stage.sink else { unreachable!("there is no reduction") };
        let columns = order.iter().map(|output| memory.start().wrapping_add(scratch + output * column));
        let arrays: Box<[_]> = stage.reads.iter().map(|_| std::ptr::null_mut()).chain(columns).collect();
        let params = vec![0; 2 * stage.reads.len() + 2].into();
        let first = memory.start().wrapping_add(scratch);
        Ok(Point {
            step: body.step(),
            body,
            slots: slots.into(),
            params,
            arrays,
            outputs,
            first,
            column,
            memory,
            types: PhantomData,
        })
    }
}

impl<Args: ?Sized, O: Element> Point<Args, O> {
    #[inline(always)]
    fn set(&mut self, input: usize, dtype: DType, bytes: &[u8]) {
        let parts = 1 + usize::from(dtype.is_complex());
        self.params[self.slots[input]..][..parts].copy_from_slice(&lane_bits(dtype, bytes, false)[..parts]);
    }

    #[inline(always)]
    fn run(&mut self) {
        let _floats = StandardFloats::enter_briefly();
        let (arrays, params, scratch) = (&*self.arrays, &*self.params, self.memory.start());
        // SAFETY: the body reads its inputs from the parameters, and each output has room for a step.
        unsafe { self.body.run(&Batch::plain(arrays, params, self.step, scratch)) }
    }

    /// # Safety
    ///
    /// The body must have run, and have this output.
    #[inline(always)]
    unsafe fn get(&self, output: usize) -> O {
        // SAFETY: the output's column starts with an element.
        O::from_raw(unsafe { self.first.add(output * self.column).cast::<O::Raw>().read() })
    }
}

impl<Args: Elements, O: Element> Point<Args, O> {
    /// The result at one point.
    #[inline]
    pub fn call(&mut self, args: Args) -> O {
        let mut inputs = 0..;
        args.visit(|dtype, bytes| self.set(inputs.next().unwrap_or_default(), dtype, bytes));
        self.run();
        // SAFETY: it has just run, and every function has an output.
        unsafe { self.get(0) }
    }
}

impl<T: Element, O: Element> Point<[T], O> {
    /// Writes the results at one point. There must be a value for each input and room for each output.
    #[inline]
    pub fn call_slice(&mut self, args: &[T], results: &mut [O]) -> Result<()> {
        if (args.len(), results.len()) != (self.slots.len(), self.outputs) {
            return Err(Error::Argument(format!(
                "the function has {} inputs and {} outputs",
                self.slots.len(),
                self.outputs
            )));
        }
        args.iter().enumerate().for_each(|(input, arg)| self.set(input, T::DTYPE, bytemuck::bytes_of(arg)));
        self.run();
        // SAFETY: it has just run, and has that many outputs.
        results.iter_mut().enumerate().for_each(|(output, result)| *result = unsafe { self.get(output) });
        Ok(())
    }
}
