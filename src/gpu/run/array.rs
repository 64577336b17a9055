//! Arrays that stay on a device between calls.

use std::fmt;
use std::sync::OnceLock;

use super::Gpu;
use super::memory::{Memory, release_spares};
use super::slot::Slot;
use super::task::{GpuKernel as Variant, Task as Pass};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Shown};
use crate::array::{Strided, reserve};
use crate::monitor::Control;
use crate::{Arg, Array, DType, Element, Error, Job, Result, View, ViewMut};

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
        let mut slot = Slot::take(self.shared)?;
        // SAFETY: the block is this device's, and outlives the slot, which waits even if it is dropped.
        unsafe { slot.queue.zero(array.memory.address, array.memory.bytes)? };
        slot.wait(Control::default())?;
        slot.release();
        Ok(array)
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
        let idle = std::mem::take(&mut *super::lock(&self.shared.idle));
        drop(idle);
        release_spares(self.shared, 0);
    }

    /// Copies between operands of one type, of which at least one is on this device.
    pub(super) fn transfer(&self, from: Operand, to: Operand, shape: &[usize]) -> Result<()> {
        static COPIES: [OnceLock<Variant>; DType::ALL.len()] = [const { OnceLock::new() }; DType::ALL.len()];
        if shape.contains(&0) {
            return Ok(());
        }
        let variant = COPIES[from.dtype as usize].get_or_init(|| Variant::identity(&[from.dtype]));
        let mut nest = Nest { shape: shape.into(), operands: [from, to].into_iter().collect() };
        nest.merge(0..shape.len());
        self.launch(&Pass {
            raised: &|_| unreachable!("the kernel raises nothing"),
            variant,
            params: &[],
            nest,
            reductions: &[],
            reduced_axes: 0,
            in_place: false,
            control: Control::default(),
        })
    }
}

impl DeviceArray {
    /// An array that holds whatever its memory held before.
    pub(super) fn unwritten(gpu: Gpu, dtype: DType, shape: &[usize]) -> Result<DeviceArray> {
        let memory = Memory::new(gpu.shared, shape::count(shape)? * dtype.size())?;
        let (space, origin) = memory.at(0);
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
        self.exchange(&data.into().0, &self.array)
    }

    /// Writes it to a slice or a view of the same type and shape.
    pub fn copy_to<'a>(&self, out: impl Into<ViewMut<'a>>) -> Result<()> {
        self.exchange(&self.array, &out.into().0)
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
        self.exchange(&self.array, &Strided::host(out.as_mut_ptr(), T::DTYPE, self.shape()))?;
        // SAFETY: the copy wrote every element, and a kernel stores only valid values, even of `bool`.
        unsafe { out.set_len(count) };
        Ok(out)
    }

    fn exchange(&self, from: &Strided, to: &Strided) -> Result<()> {
        if (from.dtype, &from.shape) != (to.dtype, &to.shape) {
            let [from, to] = [from, to].map(|array| format!("{} of shape {}", array.dtype, Shown(&array.shape)));
            return Err(Error::Shape(format!("{from} cannot be copied to {to}")));
        }
        let rank = from.shape.len();
        self.gpu.transfer(Operand::new(from, rank), Operand::new(to, rank), &from.shape)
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
