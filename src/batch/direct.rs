//! The quickest call of code for one point.

/// What a direct function returns, in two registers.
#[repr(C)]
pub(crate) struct Returned {
    /// The result is the low bytes of this.
    lane: f64,
    is_done: bool,
}

/// The machine code of a [`Direct`]. It takes the kernel's parameters, and its own constants.
#[cfg(target_arch = "x86_64")]
pub(crate) type DirectEntry = unsafe extern "sysv64" fn(params: *const u64, pool: *const u8) -> Returned;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) type DirectEntry = unsafe extern "C" fn(params: *const u64, pool: *const u8) -> Returned;

/// A second copy of a kernel's code for one point, as a plain function that returns its one result.
///
/// It has no batch to read, saves no registers and calls nothing, which takes 9 ns off a call on Zen 3. So it gives up
/// at a rare case or a fault, and the caller then runs the ordinary code from the start.
#[derive(Clone, Copy)]
pub(crate) struct Direct {
    pub entry: DirectEntry,
    pub pool: *const u8,
}

// SAFETY: the code and its constants never change.
unsafe impl Send for Direct {}
// SAFETY: likewise.
unsafe impl Sync for Direct {}

impl Direct {
    /// The bits of the result, least significant first, unless it gives up. Those past the result's size are arbitrary.
    ///
    /// # Safety
    ///
    /// The code that gave this must be alive, and there must be a value for each of its parameters.
    #[inline(always)]
    pub unsafe fn call(self, params: &[u64]) -> Option<u64> {
        // SAFETY: as the caller promises.
        let Returned { lane, is_done } = unsafe { (self.entry)(params.as_ptr(), self.pool) };
        is_done.then_some(lane.to_bits())
    }
}
