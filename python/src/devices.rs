//! `pointfuse.devices`.

use pointfuse::DeviceInfo;
use pyo3::prelude::*;

use crate::threads;

/// For each device: its back end, number, name and memory, and why it cannot be used, if it cannot.
#[pyfunction]
#[allow(clippy::type_complexity)]
pub fn devices(py: Python) -> Vec<(&'static str, Option<usize>, String, Option<usize>, Option<String>)> {
    let row = |info: DeviceInfo| {
        (info.backend, info.index, info.name, info.memory, info.hello.err().map(|error| error.to_string()))
    };
    threads::detached(py, pointfuse::devices).into_iter().map(row).collect()
}
