//! The arguments and outputs of one call, as the library takes them.

use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use pointfuse::{ArgRef, OutRef, View, ViewMut};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::arrow::Buffer;
use crate::error::Result;
use crate::memory::{self, Memory, NumpyArray};

pub type Args<'a> = SmallVec<[ArgRef<'a>; 6]>;
pub type Outs<'a> = SmallVec<[OutRef<'a>; 2]>;

/// What [`Args`] and [`Outs`] borrow.
#[derive(Default)]
pub struct Store<'a> {
    /// Room for the shapes and strides of NumPy's arrays. They are copied, since another thread may reshape an array
    /// while the call runs without the GIL.
    numbers: [usize; 24],
    /// The room for a call that has more axes than fit there.
    more_numbers: Vec<usize>,
    lent: Vec<Lent<View<'a>>>,
    lent_outs: Vec<Lent<ViewMut<'a>>>,
}

/// An array that is not NumPy's.
enum Lent<V> {
    DlPack(V),
    Arrow(Buffer),
}

impl<'s> Store<'s> {
    /// Adds the `values` of the inputs with these `names` to `args`, and the arrays of `out` to `outs`. It gives false
    /// instead if one is of another library's type. NumPy's scalars among `values` become arrays.
    ///
    /// # Safety
    ///
    /// `values` and `out` must hold the arrays for `'s`. As with NumPy's own operations, the program must not write to
    /// them meanwhile.
    #[inline(always)]
    pub unsafe fn take<'a>(
        &'a mut self,
        names: &[String],
        values: &mut [Bound<PyAny>],
        out: &[Bound<PyAny>],
        args: &mut Args<'a>,
        outs: &mut Outs<'a>,
    ) -> Result<bool> {
        let mut axes = 0;
        for (value, name) in values.iter_mut().zip(names) {
            if let Some(array) = NumpyArray::of(value) {
                axes += array.shape().len();
            } else if memory::is_scalar(value) {
            } else if let Some(array) = memory::scalar_as_array(value)? {
                *value = array;
            } else if let Ok(buffer) = value.cast_exact::<Buffer>() {
                self.lent.push(Lent::Arrow(buffer.get().clone()));
            } else {
                let Some(lent) = Memory::of(value, name)? else { return Ok(false) };
                // SAFETY: as the caller promises.
                self.lent.push(Lent::DlPack(unsafe { lent.view()? }));
            }
        }
        for (at, value) in out.iter().enumerate() {
            if let Some(array) = NumpyArray::of(value) {
                axes += array.shape().len();
            } else if let Ok(buffer) = value.cast_exact::<Buffer>() {
                self.lent_outs.push(Lent::Arrow(buffer.get().clone()));
            } else {
                let Some(lent) = Memory::of(value, "out")? else { return Ok(false) };
                // SAFETY: as the caller promises.
                self.lent_outs.push(Lent::DlPack(unsafe { lent.view_mut()? }));
            }
            if at > 0 {
                check_apart(value, &out[..at])?;
            }
        }

        let mut room = &mut self.numbers[..];
        if room.len() < 2 * axes {
            self.more_numbers = vec![0; 2 * axes];
            room = &mut self.more_numbers;
        }
        let (mut lent, mut lent_outs) = (self.lent.iter(), self.lent_outs.iter_mut());
        let mut geometry = |array: NumpyArray| -> (&'a [usize], &'a [isize]) {
            let (from_shape, from_strides) = (array.shape(), array.strides());
            let kept = room.split_off_mut(..2 * from_shape.len()).expect("the axes were counted");
            let (shape, strides) = kept.split_at_mut(from_shape.len());
            for axis in 0..shape.len() {
                // Without this, the loop would become two calls of `memcpy`, which take far longer.
                (shape[axis], strides[axis]) = (std::hint::black_box(from_shape[axis]), from_strides[axis] as usize);
            }
            (shape, bytemuck::cast_slice(strides))
        };
        for (value, name) in values.iter().zip(names) {
            args.push(if let Some(array) = NumpyArray::of(value) {
                let (dtype, (shape, strides)) = (array.supported_dtype(name)?, geometry(array));
                // SAFETY: NumPy describes its elements truly, and the caller keeps the array alive.
                unsafe { ArgRef::from_raw(array.first(), dtype, array.is_swapped(), shape, strides) }
            } else if let Some(number) = memory::scalar(value)? {
                number.into()
            } else {
                match lent.next().expect("it was lent") {
                    Lent::DlPack(view) => view.into(),
                    // SAFETY: as the caller promises.
                    Lent::Arrow(buffer) => unsafe { buffer.as_argument()? },
                }
            });
        }
        for value in out {
            outs.push(match NumpyArray::of(value) {
                Some(array) if !array.has(NPY_ARRAY_WRITEABLE) => return Err(memory::read_only().into()),
                Some(array) => {
                    let (dtype, (shape, strides)) = (array.supported_dtype("out")?, geometry(array));
                    // SAFETY: likewise, and it allows writing and shares no byte with another output.
                    unsafe { OutRef::from_raw(array.first(), dtype, array.is_swapped(), shape, strides) }
                }
                None => match lent_outs.next().expect("it was lent") {
                    Lent::DlPack(view) => view.into(),
                    // SAFETY: only `pointfuse._arrow` has such outputs, and it makes a new buffer for each.
                    Lent::Arrow(buffer) => unsafe { buffer.as_output(false)? },
                },
            });
        }
        Ok(true)
    }
}

fn check_apart(array: &Bound<PyAny>, others: &[Bound<PyAny>]) -> PyResult<()> {
    let Some(memory) = Memory::of(array, "out")? else { return Ok(()) };
    for other in memory::arrays_among(others) {
        if memory.overlaps(&other, array.py())? {
            return Err(PyValueError::new_err("the arrays of `out` overlap one another"));
        }
    }
    Ok(())
}
