//! `pointfuse._native`: the compiled part of the Python module.
//!
//! It runs functions over NumPy arrays, DLPack capsules and plain numbers. Any other argument goes to
//! `pointfuse._dispatch`, which unwraps it and calls back.

mod dlpack;
mod error;
mod evaluate;
mod flat;
mod function;
mod lent;
mod memory;
mod point;
mod results;
mod run;
mod signature;
mod stages;
mod sympy;
mod threads;
mod trace;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::{
        error::FormulaError,
        evaluate::evaluate,
        function::{Compiled, devices, load, parse},
        stages::Reduction,
        sympy::from_sympy,
        threads::{after_fork, get_num_threads, set_num_threads},
        trace::{Node, trace},
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
