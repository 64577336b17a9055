//! Pairs compiled code with its route.

use std::ops::Range;
use std::sync::Arc;

use super::{Edges, Route, RouteOptions, Walker};
use crate::Result;
use crate::array::CACHE_LINE;
use crate::array::nest::Nest;
use crate::batch::{Batch, BatchCode};
use crate::cpu::device::SharedPass;

/// Some code, and the route that feeds it.
pub(in crate::cpu) struct Fed {
    pub code: Arc<dyn BatchCode>,
    pub route: Route,
    /// How the code is to read memory, as a [`Batch`] gives it.
    pub lookahead: usize,
    pub streams: usize,
}

/// One thread's run of some code over a nest that has only inputs. The outputs go where the caller likes.
pub(in crate::cpu) struct Reader<'a> {
    pub fed: &'a Fed,
    pub pass: SharedPass<'a>,
    walker: Walker<'a>,
    scratch: &'a mut [u8],
}

impl Fed {
    /// For a nest that has only inputs.
    pub fn reading(code: Arc<dyn BatchCode>, inputs: Nest, options: RouteOptions) -> Fed {
        let count = inputs.operands.len();
        let route = Route::new(inputs, count, code.step(), options);
        Fed { lookahead: route.lookahead(), streams: 1, code, route }
    }

    /// The bytes that a reader needs: a whole number of cache lines.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.route.buffer_bytes() + self.code.scratch().next_multiple_of(CACHE_LINE)
    }

    /// A reader that takes so many bytes from `memory`. The route's inputs must be those of `pass`.
    #[inline]
    pub fn reader<'a>(&'a self, pass: SharedPass<'a>, memory: &mut &'a mut [u8]) -> Reader<'a> {
        let own = memory.split_off_mut(..self.bytes()).expect("the memory is as large as was asked");
        let (buffers, scratch) = own.split_at_mut(self.route.buffer_bytes());
        Reader { fed: self, pass, walker: self.route.walker(pass.starts, buffers), scratch }
    }
}

impl Reader<'_> {
    /// Runs the code on these points. For each batch, `aim` is given its places among them, which may go on past their
    /// end for less than a step. It sets the array of each output.
    ///
    /// # Safety
    ///
    /// The points must be the route's, and each of those arrays must have room for what the code stores for those places.
    #[inline]
    pub unsafe fn read(
        &mut self,
        points: Range<usize>,
        edges: Edges,
        mut aim: impl FnMut(&mut [*mut u8], Range<usize>),
    ) -> Result<()> {
        let Reader { fed, pass, ref mut walker, ref mut scratch } = *self;
        // SAFETY: the pass vouches for its inputs, and the walker gives an array of `padded` points for each.
        unsafe {
            walker.walk(points.clone(), edges, |arrays, batch| {
                let first = batch.first - points.start;
                aim(&mut arrays[fed.route.inputs()..], first..first + batch.padded);
                let &Fed { lookahead, streams, .. } = fed;
                let batch = Batch { lookahead, streams, ..pass.batch(arrays, batch.padded, scratch.as_mut_ptr()) };
                fed.code.run(&batch).map_err(|stop| stop.into_error(pass.faults))
            })
        }
    }

    /// Runs the code on arrays of the caller's.
    ///
    /// # Safety
    ///
    /// Each input's and each output's array must hold so many points, which are a whole number of steps.
    pub unsafe fn run_on(&mut self, arrays: &[*mut u8], points: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        let outcome = unsafe { self.fed.code.run(&self.pass.batch(arrays, points, self.scratch.as_mut_ptr())) };
        outcome.map_err(|stop| stop.into_error(self.pass.faults))
    }
}
