//! Which vector instructions to use on this CPU.

use std::sync::LazyLock;

use crate::{Error, Result};

/// A way of running functions on the CPU. [`Cpu`](crate::Cpu) picks the best; as a back end, a tier
/// runs every job in its own way, however small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// The block interpreter, which runs anywhere.
    Interpreter,
    /// Machine code for NEON, on 64-bit Arm.
    Neon,
    /// Machine code for AVX2 with FMA.
    Avx2,
    /// Machine code for AVX-512.
    Avx512,
}

/// The best tier that the CPU has.
static HARDWARE: LazyLock<Tier> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("f16c") && has!("popcnt") {
            let avx512 = has!("avx512f") && has!("avx512dq") && has!("avx512bw") && has!("avx512vl");
            return if avx512 { Tier::Avx512 } else { Tier::Avx2 };
        }
    }
    let has_neon = cfg!(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"));
    if has_neon { Tier::Neon } else { Tier::Interpreter }
});

static BEST: LazyLock<Result<Tier>> = LazyLock::new(|| {
    let cap = std::env::var_os("POINTFUSE_ISA").unwrap_or_default();
    let cap = match cap.to_string_lossy().to_lowercase().as_str() {
        "" | "avx512" => Tier::Avx512,
        "avx2" => Tier::Avx2,
        "neon" => Tier::Neon,
        "portable" => Tier::Interpreter,
        other => {
            let choices = "avx512, avx2, neon or portable";
            return Err(Error::Argument(format!("POINTFUSE_ISA is `{other}`: set it to {choices}")));
        }
    };
    Ok(Tier::supported().take_while(|&tier| tier <= cap).last().unwrap_or(Tier::Interpreter))
});

impl Tier {
    /// The best tier that this CPU has and the variable `POINTFUSE_ISA` allows.
    pub fn best() -> Result<Tier> {
        BEST.clone()
    }

    /// Whether this CPU has the tier.
    pub fn is_supported(self) -> bool {
        self == Tier::Interpreter || self == *HARDWARE || (self, *HARDWARE) == (Tier::Avx2, Tier::Avx512)
    }

    /// The tiers that this CPU has, from the interpreter to the best.
    pub fn supported() -> impl Iterator<Item = Tier> {
        [Tier::Interpreter, Tier::Neon, Tier::Avx2, Tier::Avx512].into_iter().filter(|tier| tier.is_supported())
    }

    /// `interpreter`, `neon`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self {
            Tier::Interpreter => "interpreter",
            Tier::Neon => "neon",
            Tier::Avx2 => "avx2",
            Tier::Avx512 => "avx512",
        }
    }
}

/// The tier whose instructions Rust's own loops may use. Only a cap of AVX2 holds them back: the interpreter still needs
/// `fma` in hardware.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn tier_of_rust_loops() -> Tier {
    static TIER: LazyLock<Tier> =
        LazyLock::new(|| if matches!(*BEST, Ok(Tier::Avx2)) { Tier::Avx2 } else { *HARDWARE });
    *TIER
}

/// Runs `work` compiled for this CPU's vectors. It must be marked `#[inline(always)]`, as must
/// whatever it calls in its loops.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        let tier = tier_of_rust_loops();
        if tier != Tier::Interpreter {
            // SAFETY: the CPU was found to have the tier's features.
            return unsafe { if tier == Tier::Avx512 { avx512(work) } else { avx2(work) } };
        }
    }
    work()
}
