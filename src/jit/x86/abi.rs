//! What compiled code and the Rust around it agree on.

use std::sync::atomic::AtomicBool;

use super::Width;
use super::encode::{Gpr, RBP, RBX};
use super::registers::REALS;

// These survive a call.
pub(super) const POOL: Gpr = RBX;
pub(super) const FRAME: Gpr = RBP;
pub(super) const CONTEXT: Gpr = 12;
pub(super) const PARAMS: Gpr = 13;
/// The steps that are done.
pub(super) const STEP: Gpr = 14;
pub(super) const ARRAYS: Gpr = 15;
/// The rounds that idle lanes have missed in a loop that may be suspended. It is saved around a call.
pub(super) const MISSED: Gpr = 9;
// These are loaded again after one.
pub(super) const LOOKAHEAD: Gpr = 8;
pub(super) const STREAMING: Gpr = 10;
pub(super) const CANCELLED: Gpr = 11;

/// The frame starts with 64 bytes for each real register, which hold them while a routine runs.
pub(super) const SAVE_AREA: u32 = 64 * REALS as u32;

/// `POOL` and `FRAME` point this far into their areas, so that more of them is within a short offset.
pub(super) const POOL_BIAS: i32 = 512;

pub(super) const fn frame_bias(width: Width) -> i32 {
    SAVE_AREA as i32 + 128 * if matches!(width, Width::Avx512) { 64 } else { 1 }
}

/// The one argument of compiled code, which returns 0, or one more than the number of the fault that a point raised.
#[repr(C)]
pub(super) struct Context {
    pub arrays: *const *mut u8,
    pub params: *const u64,
    pub pool: *const u8,
    pub frame: *mut u8,
    pub steps: usize,
    /// Not zero if whole vectors are to be stored past the cache.
    pub streaming: usize,
    pub lookahead: usize,
    pub cancelled: *const AtomicBool,
    /// Called with the number of a site whose mask is not empty.
    pub patch: unsafe extern "sysv64" fn(&Context, u32),
    pub loaded: *const super::Loaded,
}
