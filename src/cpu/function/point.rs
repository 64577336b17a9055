//! A function called at one point at a time.

use std::marker::PhantomData;

use pointfuse_dyn::plan::{ArgType, Signature, Sink, Source};

use super::CpuOptions;
use crate::array::lane_bits;
use crate::cpu::scratch::Scratch;
use crate::cpu::{CpuProgram, Elements, Tier};
use crate::float_mode::StandardFloats;
use crate::{DType, Element, Error, Function, Result};

/// A function compiled for single points, from `Args` to `O`. A call neither allocates nor locks.
///
/// `Args` is a tuple of [`Element`]s, or for [`call_slice`](Point::call_slice) a slice of one.
pub struct Point<Args: ?Sized, O> {
    run: Box<dyn Fn()>,
    /// Each input's two parameters. Inputs that the kernel does not read share a spare pair.
    slots: Box<[*mut [u64; 2]]>,
    outputs: usize,
    /// The first output's array, and the bytes from each to the next.
    first: *mut u8,
    column: usize,
    /// The body's scratch memory, the outputs, and the parameters.
    _memory: Scratch,
    types: PhantomData<fn(&Args) -> O>,
}

// SAFETY: its pointers address memory that it owns, and its call holds only those and a body, which is `Send`.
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

        let (scratch, column) =
            (body.scratch().next_multiple_of(64), (body.step() * size_of::<O>()).next_multiple_of(64));
        let memory = Scratch::fresh(scratch + outputs * column + 16 * (stage.reads.len() + 1));
        let first = memory.start().wrapping_add(scratch);
        let pairs = first.wrapping_add(outputs * column).cast::<[u64; 2]>();
        let mut slots: Box<[_]> = vec![pairs.wrapping_add(stage.reads.len()); inputs].into();
        for (slot, &source) in stage.reads.iter().enumerate() {
            let Source::Input(input) = source else { unreachable!("the arguments are all arrays") };
            slots[input] = pairs.wrapping_add(slot);
        }
        let Sink::Store(order) = &stage.sink else { unreachable!("there is no reduction") };
        let columns = order.iter().map(|output| first.wrapping_add(output * column));
        let arrays = stage.reads.iter().map(|_| std::ptr::null_mut()).chain(columns).collect();
        // SAFETY: the body reads its inputs from the parameters, each output has room for a step, and the
        // memory lives as long as the call.
        let run = unsafe {
            pairs.write_bytes(0, stage.reads.len());
            body.bind(arrays, std::ptr::slice_from_raw_parts(pairs.cast(), 2 * stage.reads.len()), memory.start())
        };
        Ok(Point { run, slots, outputs, first, column, _memory: memory, types: PhantomData })
    }
}

impl<Args: ?Sized, O: Element> Point<Args, O> {
    #[inline(always)]
    fn set(&mut self, input: usize, dtype: DType, bytes: &[u8]) {
        let (bits, parts) = (lane_bits(dtype, bytes, false), 1 + usize::from(dtype.is_complex()));
        // SAFETY: the slot is a pair in the point's own memory.
        unsafe { self.slots[input].cast::<u64>().copy_from_nonoverlapping(bits.as_ptr(), parts) };
    }

    #[inline(always)]
    fn run(&mut self) {
        let _floats = StandardFloats::enter_briefly();
        (self.run)();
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
