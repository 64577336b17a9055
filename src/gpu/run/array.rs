//! Arrays that stay on a device between calls.

use std::fmt;
use std::sync::Arc;

use pointfuse_dyn::ir;

use super::memory::{Memory, release_spares};
use super::queue::Queue;
use super::{Gpu, GpuKernel};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Shown};
use crate::array::{Strided, reserve};
use crate::lock::lock;
use crate::monitor::Control;
use crate::run::{Pass, PassLayout, PassTable, Resident};
use crate::{Arg, Array, DType, Element, Error, Job, Result, View, ViewMut, fork};

/// A row-major array in a GPU's memory. Its views are arguments and outputs like any others.
pub struct DeviceArray {
    array: Strided,
    gpu: Gpu,
    memory: Memory,
}

impl Gpu {
    /// An array of zeros on this device.
    pub fn zeros(&self, dtype: DType, shape: &[usize]) -> Result<DeviceArray> {
        let array = DeviceArray::unwritten(*self, dtype, shape)?;
        Ok(DeviceArray { memory: Queue::take(self.state)?.zero(array.memory)?, ..array })
    }

    /// A copy on this device of a slice or a view.
    pub fn upload<'a>(&self, data: impl Into<View<'a>>) -> Result<DeviceArray> {
        let view = data.into();
        let mut array = DeviceArray::unwritten(*self, view.dtype(), view.shape())?;
        array.copy_from(view)?;
        Ok(array)
    }

    /// Runs a job of one of this device's programs, leaving its outputs here.
    pub fn run_resident(&self, job: &Job) -> Result<Vec<DeviceArray>> {
        let make = |(dtype, shape)| DeviceArray::unwritten(*self, dtype, shape);
        let mut arrays: Vec<DeviceArray> = job.outputs().map(make).collect::<Result<_>>()?;
        job.run_into(&mut arrays.iter_mut().map(DeviceArray::view_mut).collect::<Vec<_>>())?;
        Ok(arrays)
    }

    /// Gives the memory that is kept for reuse back to the driver, for other libraries to have.
    pub fn release_memory(&self) {
        if self.state.check_process().is_ok() {
            let idle = std::mem::take(&mut *lock(&self.state.idle));
            drop(idle);
            release_spares(self.state, 0);
        }
    }

    /// Copies between arrays of one type and shape, of which at least one is on this device.
    pub(super) fn copy(&self, from: View, to: ViewMut) -> Result<()> {
        if (from.dtype(), from.shape()) != (to.dtype(), to.shape()) {
            let [from, to] = [&from.0, &to.0].map(|array| format!("{} of shape {}", array.dtype, Shown(&array.shape)));
            return Err(Error::Shape(format!("{from} cannot be copied to {to}")));
        }
        let (dtype, gpu) = (from.dtype(), self.with_loops(Default::default()));
        let make = || GpuKernel::new(gpu, Arc::new(ir::Kernel::identity(&[dtype])));
        fork::once(&self.state.copies[dtype as usize], make).run_over(&[from], &[], &[to])
    }
}

impl GpuKernel {
    /// Runs a kernel that has no parameters and raises nothing, over arrays of its types that all have one shape. Its
    /// `tables` have one axis, and are packed.
    pub(super) fn run_over(&self, inputs: &[View], tables: &[View], outputs: &[ViewMut]) -> Result<()> {
        let arrays = || inputs.iter().map(|input| &input.0).chain(outputs.iter().map(|output| &output.0));
        let (shape, dtypes) = (&outputs[0].0.shape, self.ir.inputs().iter().chain(self.ir.outputs()));
        let fits = inputs.len() == self.ir.inputs().len()
            && arrays().map(|array| array.dtype.in_kernels()).eq(dtypes.copied());
        assert!(fits && arrays().all(|array| array.shape == *shape), "the arrays fit the kernel and one another");
        if shape.contains(&0) {
            return Ok(());
        }
        let operands = arrays().enumerate().map(|(number, array)| Operand::planned(number, array, shape.len()));
        let mut nest = Nest { shape: shape.clone(), operands: operands.collect() };
        nest.merge(0..shape.len());
        let mut layout = PassLayout::element_wise(nest, inputs.len());
        let mut starts: Vec<_> = arrays().map(Strided::start).collect();
        for table @ &Strided { space, dtype, ref shape, .. } in tables.iter().map(|table| &table.0) {
            assert!(table.strides[..] == [dtype.size() as isize] && shape[0] > 0, "a table is packed, and not empty");
            layout.tables.push(PassTable {
                array: starts.len(),
                space,
                origin: 0,
                dtype: dtype.in_kernels(),
                count: shape[0],
            });
            starts.push(table.start());
        }
        // SAFETY: the layout has just the elements of the views, which borrow them to read and to write.
        let pass =
            unsafe { Pass::new(&layout, &starts, &[], Control::default(), &|_| unreachable!("it raises nothing")) };
        self.run(&pass, 0..layout.points(), false).map_err(|failure| failure.error)
    }
}

/// A row-major array on the device with this number, for passes to write and then read.
pub(crate) fn allocate_resident(device: u64, dtype: DType, shape: &[usize]) -> Result<Resident> {
    let array = DeviceArray::unwritten(Gpu::with_id(device), dtype, shape)?;
    Ok(Resident { start: array.array.start(), _owner: Box::new(array) })
}

impl DeviceArray {
    /// An array that holds whatever its memory held before.
    fn unwritten(gpu: Gpu, dtype: DType, shape: &[usize]) -> Result<DeviceArray> {
        let memory = Memory::new(gpu.state, shape::count(shape)? * dtype.size())?;
        let (space, origin) = (gpu.space(memory.address().buffer), memory.address().offset);
        Ok(DeviceArray { array: Strided::packed(space, origin, dtype, shape), gpu, memory })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.array.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.array.shape
    }

    /// The device that holds it.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// The array as an argument.
    pub fn view(&self) -> View<'_> {
        View::wrap(self.array.clone())
    }

    /// The array as an output.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::wrap(self.array.clone())
    }

    /// Overwrites it with a slice or a view of the same type and shape.
    pub fn copy_from<'a>(&mut self, data: impl Into<View<'a>>) -> Result<()> {
        self.gpu().copy(data.into(), self.view_mut())
    }

    /// Writes it to a slice or a view of the same type and shape.
    pub fn copy_to<'a>(&self, out: impl Into<ViewMut<'a>>) -> Result<()> {
        self.gpu.copy(self.view(), out.into())
    }

    /// A copy in host memory.
    pub fn download(&self) -> Result<Array> {
        let mut array = Array::zeros(self.dtype(), self.shape())?;
        self.copy_to(array.view_mut())?;
        Ok(array)
    }

    /// The elements in row-major order, or an error if they are not of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let count = self.shape().iter().product();
        let mut out: Vec<T> = reserve(count)?;
        self.copy_to(ViewMut::wrap(Strided::host(out.as_mut_ptr(), T::DTYPE, self.shape())))?;
        // SAFETY: the copy wrote every element, and a kernel stores only valid values, even of `bool`.
        unsafe { out.set_len(count) };
        Ok(out)
    }
}

impl<'a> From<&'a DeviceArray> for Arg<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        array.view().into()
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceArray({}, {}, on {:?})", self.dtype(), Shown(self.shape()), self.gpu)
    }
}
