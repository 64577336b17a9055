//! Functions, on the JIT or the interpreter.

mod body;
mod device;
mod fold;
mod hoist;
mod interpreter;
mod map;
mod point;
mod prompt;
#[cfg(test)]
mod random_kernels;
mod rare;
mod refill;
mod tile;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use body::CpuOptions;
pub(super) use device::Engine;
pub use interpreter::{Tape, TapeCompiler};
pub use point::Point;
#[cfg(target_arch = "x86_64")]
pub use x86::{MachineCode, X86Compiler};
