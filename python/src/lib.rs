//! `pointfuse._native`: the compiled part of the Python module.
//!
//! It runs functions over NumPy arrays, DLPack capsules, Arrow's buffers and plain numbers. Any other argument goes to
//! `pointfuse._dispatch`, which unwraps it and calls back.

mod arrow;
mod compile;
mod constants;
mod detour;
mod devices;
mod dlpack;
mod error;
mod evaluate;
mod fit;
#[cfg(unix)]
mod fork;
mod function;
mod kept;
mod lent;
mod low_level;
mod memory;
mod missing;
mod operands;
mod outline;
mod pool;
mod results;
mod run;
mod signature;
mod sympy;
mod tables;
mod threads;
mod trace;
mod traced;

use pyo3::prelude::*;

// The module relies on the GIL. That keeps an array from changing its shape while it is read, and keeps a fork from
// happening while `kept` or `threads` holds a lock.
#[pymodule(name = "_native", gil_used = true)]
mod native {
    #[pymodule_init]
    #[cfg_attr(not(unix), expect(unused_variables))]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        #[cfg(unix)]
        crate::fork::watch(module)?;
        Ok(())
    }

    #[pymodule_export]
    use crate::{
        arrow::{Buffer, Column, read_column, read_table},
        compile::{load, parse},
        devices::devices,
        error::FormulaError,
        evaluate::evaluate,
        fit::{fit, outcomes},
        function::Compiled,
        missing::with_flags,
        outline::{Step, apply_by_steps, derive, outline},
        sympy::from_sympy,
        threads::{get_num_threads, set_num_threads},
        trace::{Node, ShapeOf, trace, tuple_functions},
        traced::{Plan, Traced, Variant},
    };

    #[pymodule_export]
    const FIRST_NAMED_AXIS: i32 = crate::detour::FIRST_NAMED_AXIS;

    #[pymodule_export]
    const LARGEST_MORSEL: usize = crate::arrow::LARGEST_MORSEL;

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
