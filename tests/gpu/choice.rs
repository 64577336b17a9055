//! Choosing a back end, and the kernel layer on it.

use std::process::Command;

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DeviceBackend, Error, Gpu, HelloBackend, Monitor, VectorAdd, VectorAddInput};

pub fn kernels_are_dispatched(gpu: Gpu) {
    let input = VectorAddInput { a: &[1.0, 2.5], b: &[0.5, -4.0] };
    assert_eq!(VectorAdd::run_on(&gpu, input).unwrap(), [1.5, -1.5]);
    assert_eq!(KernelDispatch::<VectorAdd>::dispatch(&DeviceBackend::from(gpu), input).unwrap(), [1.5, -1.5]);
    assert!(matches!(VectorAdd::run_on(&gpu, VectorAddInput { b: &[1.0], ..input }), Err(Error::Shape(_))));
    assert_eq!(HelloBackend::run_on(&gpu, ()).unwrap(), format!("Hello from {} ({})", gpu.backend(), gpu.name()));
}

pub fn devices_are_listed_and_selected(gpu: Gpu) {
    let devices = pointfuse::devices();
    let listed = devices.iter().find(|info| (info.backend, &*info.name) == (gpu.backend(), gpu.name())).unwrap();
    assert!(listed.hello.as_ref().unwrap().contains(gpu.name()));
    for selector in [listed.index.unwrap().to_string(), gpu.name().to_uppercase()] {
        assert_eq!(DeviceBackend::by_name(gpu.backend(), Some(&selector)).unwrap().gpu(), Some(gpu));
    }
    let message = DeviceBackend::by_name(gpu.backend(), Some("abacus")).unwrap_err().to_string();
    assert!(message.contains("`abacus`") && message.contains(gpu.name()), "{message}");
}

#[test]
fn names_are_checked() {
    assert_eq!("interpreter".parse::<DeviceBackend>().unwrap().name(), "interpreter");
    assert!("gpu".parse::<DeviceBackend>().unwrap_err().to_string().contains("auto, cpu, interpreter, cuda, opencl"));
    assert!(matches!("cpu:0".parse::<DeviceBackend>(), Err(Error::Argument(_))));
}

#[test]
fn small_jobs_stay_on_the_cpu() {
    let (values, monitor) = (vec![4.0_f32; 100_000], Monitor::new());
    let program = DeviceBackend::auto_detect().create_program(&"sqrt(x)".parse().unwrap()).unwrap();
    let roots: Vec<f32> = program.map(Call::from(&values).monitor(&monitor)).unwrap();
    assert_eq!(roots, vec![2.0; 100_000]);
    assert_eq!(
        monitor.places().iter().map(|place| (place.backend, place.points)).collect::<Vec<_>>(),
        [("cpu", 100_000)]
    );
    assert_eq!(HelloBackend::run_on(&Cpu, ()).unwrap(), "Hello from cpu");
}

/// Runs itself again in a process from which the drivers' own variables hide every device.
#[test]
fn missing_drivers_are_clear_errors() {
    let empty = tempfile::tempdir().unwrap();
    let hide = |again: &mut Command| {
        again.env("OCL_ICD_VENDORS", empty.path()).env_remove("OCL_ICD_FILENAMES").env("CUDA_VISIBLE_DEVICES", "");
    };
    if crate::passes_alone("choice::missing_drivers_are_clear_errors", hide) {
        return;
    }
    for name in ["opencl", "cuda"] {
        let error = name.parse::<DeviceBackend>().unwrap_err();
        assert!(error.to_string().starts_with(&format!("{name} is not available: ")), "{error}");
    }
    let usable: Vec<_> = pointfuse::devices().iter().map(|info| (info.backend, info.hello.is_ok())).collect();
    assert_eq!(usable, [("cpu", true), ("cuda", false), ("opencl", false)]);
    assert_eq!(HelloBackend::run_on(&DeviceBackend::auto_detect(), ()).unwrap(), "Hello from cpu");
}
