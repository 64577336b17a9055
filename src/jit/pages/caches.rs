//! Makes new code visible to Arm's cores, whose instruction caches do not follow stores.

use std::arch::asm;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::AcqRel;

/// The place of some code among all that has been published, from 1.
pub struct Published(u64);

/// Writes the code out of the data cache, and drops from every core's instruction cache what was at its addresses.
pub fn publish(code: &[u8]) -> Published {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // SAFETY: systems let programs read the sizes of the caches' lines, and clean those of memory that they can read.
    // The code begins a page, and so a line.
    unsafe {
        let sizes: u64;
        asm!("mrs {}, ctr_el0", out(reg) sizes, options(nomem, nostack, preserves_flags));
        let [data_line, instruction_line] = [16, 0].map(|field| 4 << (sizes >> field & 15));
        for line in code.chunks(data_line) {
            asm!("dc cvau, {}", in(reg) line.as_ptr(), options(nostack, preserves_flags));
        }
        asm!("dsb ish", options(nostack, preserves_flags));
        for line in code.chunks(instruction_line) {
            asm!("ic ivau, {}", in(reg) line.as_ptr(), options(nostack, preserves_flags));
        }
        asm!("dsb ish", options(nostack, preserves_flags));
    }
    Published(COUNT.fetch_add(1, AcqRel) + 1)
}

impl Published {
    /// Drops the instructions that this thread's core has fetched ahead, unless it has done so since the code came.
    #[inline(always)]
    pub fn catch_up(&self) {
        thread_local!(static NEWEST_SEEN: Cell<u64> = const { Cell::new(0) });
        if NEWEST_SEEN.get() < self.0 {
            NEWEST_SEEN.set(self.0);
            // SAFETY: it only waits.
            unsafe { asm!("isb", options(nostack, preserves_flags)) };
        }
    }
}
