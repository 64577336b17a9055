//! Keeps a caller's flush-to-zero or rounding mode away from formulas.

/// Puts this thread in the IEEE default mode until it is dropped.
///
/// Rust assumes that mode, but libraries built with fast-maths flags change it for whole processes.
pub(crate) struct StandardFloats(Option<Word>);

impl StandardFloats {
    #[inline]
    pub fn enter() -> StandardFloats {
        let callers = read();
        let differs = callers & CONTROL != DEFAULT;
        if differs {
            write(callers & !CONTROL | DEFAULT);
        }
        StandardFloats(differs.then_some(callers))
    }

    /// Whether the thread is in that mode already, but perhaps for which exceptions trap. It is for a job of a few
    /// nanoseconds, where entering would be most of the cost.
    #[cfg(feature = "dyn_cpu_backend")]
    #[inline(always)]
    pub fn are_in_force() -> bool {
        #[cfg(target_arch = "x86_64")]
        return arch::adds_as_by_default();
        #[cfg(not(target_arch = "x86_64"))]
        return read() & CONTROL == DEFAULT;
    }
}

impl Drop for StandardFloats {
    #[inline]
    fn drop(&mut self) {
        if let Some(callers) = self.0 {
            write(callers);
        }
    }
}

use arch::{CONTROL, DEFAULT, Word, read, write};

#[cfg(target_arch = "x86_64")]
mod arch {
    use std::arch::asm;

    pub type Word = u32;
    /// The bits of MXCSR for flushing, rounding and masking exceptions.
    pub const CONTROL: u32 = 0xffc0;
    pub const DEFAULT: u32 = 0x1f80;

    #[inline]
    pub fn read() -> u32 {
        let mut word = 0_u32;
        // SAFETY: it stores four bytes to a local of that size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    /// Reading MXCSR takes 4 ns on Zen 3, so this looks at its effect instead. A subnormal number survives, and the next
    /// two sums round opposite ways, only in the default mode.
    #[cfg(feature = "dyn_cpu_backend")]
    #[inline(always)]
    pub fn adds_as_by_default() -> bool {
        #[repr(align(16))]
        struct Rows(#[expect(dead_code, reason = "the assembly reads it")] [[f32; 4]; 3]);
        static TERMS_AND_SUMS: Rows =
            Rows([[1e-45, 1.0, 1.0, 0.0], [0.0, 9e-8, 3e-8, 0.0], [1e-45, 1.0 + f32::EPSILON, 1.0, 0.0]]);
        let equal_lanes: u32;
        // SAFETY: it reads those three rows, and every x86-64 has these instructions.
        unsafe {
            asm!(
                "movaps {sums}, [{rows}]",
                "addps {sums}, [{rows} + 16]",
                "pcmpeqd {sums}, [{rows} + 32]",
                "movmskps {equal_lanes:e}, {sums}",
                rows = in(reg) &TERMS_AND_SUMS,
                sums = out(xmm_reg) _,
                equal_lanes = lateout(reg) equal_lanes,
                options(nostack, readonly, preserves_flags),
            );
        }
        equal_lanes == 0b1111
    }

    pub fn write(word: u32) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the caller had already.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use std::arch::asm;

    pub type Word = u64;
    /// The bits of FPCR for flushing, rounding, trapping, and other rules for NaN and for `f16`.
    pub const CONTROL: u64 = 0x7c8_9f07;
    pub const DEFAULT: u64 = 0;

    #[inline]
    pub fn read() -> u64 {
        let word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    pub fn write(word: u64) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the caller had already.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub type Word = u32;
    pub const CONTROL: u32 = 1;
    pub const DEFAULT: u32 = 0;

    pub fn read() -> u32 {
        DEFAULT
    }

    pub fn write(_: u32) {}
}
