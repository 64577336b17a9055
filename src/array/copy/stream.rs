//! Stores that bypass the cache, and so spare it reading what they overwrite.

/// Whether a pass that moves so many bytes would only flush the cache with its outputs.
pub(crate) fn pays(bytes: usize) -> bool {
    cfg!(target_arch = "x86_64") && bytes > 24 << 20
}

/// Whether code streams outputs of this type. Narrower ones, such as masks, are always stored in the usual way.
pub(crate) fn takes(dtype: crate::DType) -> bool {
    dtype.size() >= size_of::<f32>()
}

/// When dropped, orders this thread's streaming stores before its later ones.
pub(crate) struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has it.
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}

/// Copies bytes, streaming the whole cache lines among them. They need not be initialised.
///
/// # Safety
///
/// As for `copy_nonoverlapping`. A [`Fence`] must be dropped before anything else uses the destination.
#[inline]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    let head = to.align_offset(64).min(bytes);
    let end = bytes - (bytes - head) % 64;
    // SAFETY: every access is within `bytes`.
    unsafe {
        lines(from.add(head), to.add(head), end - head);
        for rest in [0..head, end..bytes].into_iter().filter(|rest| !rest.is_empty()) {
            to.add(rest.start).copy_from_nonoverlapping(from.add(rest.start), rest.len());
        }
    }
}

/// The same for a destination that is whole cache lines.
///
/// # Safety
///
/// As for [`copy`].
#[inline(always)]
pub(crate) unsafe fn lines(from: *const u8, to: *mut u8, bytes: usize) {
    /// Streams one line, with the instructions whose names have this prefix.
    #[cfg(target_arch = "x86_64")]
    macro_rules! stream {
        ($prefix:literal, $from:expr, $to:expr) => {
            std::arch::asm!(
                ".irp part, 0, 16, 32, 48",
                concat!($prefix, "movups {word}, [{from} + \\part]"),
                concat!($prefix, "movntps [{to} + \\part], {word}"),
                ".endr",
                from = in(reg) $from,
                to = in(reg) $to,
                word = out(xmm_reg) _,
                options(nostack, preserves_flags),
            )
        };
    }
    #[cfg(target_arch = "x86_64")]
    if crate::isa::tier_of_rust_loops() == crate::Tier::Avx512 {
        // SAFETY: the CPU has the instructions, and the caller vouches for the lines.
        return unsafe { whole_lines(from, to, bytes) };
    }
    for line in (0..bytes).step_by(64) {
        // SAFETY: the line is within `bytes`, and aligned as streaming needs.
        unsafe {
            #[cfg(not(target_arch = "x86_64"))]
            to.add(line).copy_from_nonoverlapping(from.add(line), 64);
            // Some processors stall at each change between the older encoding and that of AVX.
            #[cfg(target_arch = "x86_64")]
            if is_x86_feature_detected!("avx") {
                stream!("v", from.add(line), to.add(line));
            } else {
                stream!("", from.add(line), to.add(line));
            }
        }
    }
}

/// The same with one store for each line, which leaves more room for others in the processor's queue.
///
/// # Safety
///
/// As for [`copy`].
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn whole_lines(from: *const u8, to: *mut u8, bytes: usize) {
    for line in (0..bytes).step_by(64) {
        // SAFETY: the line is within `bytes`, and aligned as streaming needs. This register is out of reach of the older
        // encodings, so using it stalls none.
        unsafe {
            std::arch::asm!(
                "vmovups zmm16, [{from}]",
                "vmovntps [{to}], zmm16",
                from = in(reg) from.add(line),
                to = in(reg) to.add(line),
                out("zmm16") _,
                options(nostack, preserves_flags),
            );
        }
    }
}
