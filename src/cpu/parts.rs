//! What a pass needs in order to run as two smaller ones, of which the first leaves arrays for the second.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::array::nest::Operand;
use crate::array::{CACHE_LINE, Space, Start, Strided, no_room, with_memory};
use crate::monitor::Control;
use crate::pool::Block;
use crate::run::{Pass, PassLayout};
use crate::{DType, Result};

/// Intermediates of up to so many bytes are not allocated. That would wait for the streamed stores of a chain's last band.
const MOST_ON_STACK: usize = 32 << 10;

/// One of the smaller passes.
pub(super) struct Part<P> {
    pub layout: Arc<PassLayout>,
    pub plan: P,
}

/// The arrays between the parts. They lie one after another, in memory that counts as one more array of the run.
pub(super) struct Intermediates {
    whole: Arc<PassLayout>,
    /// The number of that array, and its bytes.
    array: usize,
    bytes: usize,
}

/// A run of the whole pass, with memory for its intermediates.
pub(super) struct Placed<'a> {
    pass: &'a Pass<'a>,
    starts: SmallVec<[Start; 12]>,
}

impl Intermediates {
    /// There are none at first.
    pub fn beside(whole: &Arc<PassLayout>) -> Intermediates {
        let arrays = whole.nest.operands.iter().map(|operand| operand.array);
        let array = arrays.chain(whole.tables.iter().map(|table| table.array)).max().map_or(0, |last| last + 1);
        Intermediates { whole: whole.clone(), array, bytes: 0 }
    }

    /// Makes room for a packed array.
    pub fn add(&mut self, dtype: DType, shape: &[usize]) -> Operand {
        let packed = Strided::packed(Space::Host, self.bytes as isize, dtype, shape);
        self.bytes += (shape.iter().product::<usize>() * dtype.size()).next_multiple_of(CACHE_LINE);
        Operand { array: self.array, ..Operand::new(&packed, shape.len()) }
    }

    /// Does `work` with memory for the intermediates.
    pub fn with_memory(&self, pass: &Pass, work: impl FnOnce(Placed) -> Result<()>) -> Result<()> {
        pass.assert_layout(&self.whole);
        let mut starts: SmallVec<[Start; 12]> = pass.starts()[..self.array].into();
        let work_at = |first: *mut u8| {
            starts.push(Start::on_host(first));
            work(Placed { pass, starts })
        };
        if self.bytes <= MOST_ON_STACK {
            return with_memory::<16, _>(self.bytes, work_at);
        }
        let block = Block::new(self.bytes).ok_or_else(|| no_room(self.bytes))?;
        work_at(block.first())
    }
}

impl Placed<'_> {
    /// The part that has as many points as the whole pass, and tells its monitor of them.
    ///
    /// # Safety
    ///
    /// Each operand of `layout` must be one of the whole's, over all or some of its points, or else an intermediate. One
    /// that is read must have been written.
    pub unsafe fn main_part<'a>(&'a self, layout: &'a PassLayout) -> Pass<'a> {
        // SAFETY: as the caller promises.
        unsafe { Pass::new(layout, &self.starts, self.pass.params(), self.pass.control(), self.pass.faults()) }
    }

    /// The other part, whose points no monitor expects.
    ///
    /// # Safety
    ///
    /// As for [`main_part`](Self::main_part).
    pub unsafe fn side_part<'a>(&'a self, layout: &'a PassLayout) -> Pass<'a> {
        let control = Control { monitor: None, ..self.pass.control() };
        // SAFETY: as the caller promises.
        unsafe { Pass::new(layout, &self.starts, self.pass.params(), control, self.pass.faults()) }
    }
}
