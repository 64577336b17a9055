//! Drivers in processes where they are hard to find or to use.

use pointfuse::prelude::*;
use pointfuse::{Call, DeviceBackend, Error, Monitor};

use crate::{passes_alone, program, require::available};

/// A toolkit's `libcuda.so` is a stub for linking, whose calls all fail. The mock driver is told from it by its age.
#[cfg(feature = "cuda_backend")]
#[test]
fn a_stub_does_not_hide_the_driver() {
    let folder = tempfile::tempdir().unwrap();
    let stub = "int cuInit(unsigned flags) { return 34; }";
    let driver = "int cuInit(unsigned flags) { return 0; } int cuDriverGetVersion(int *to) { *to = 10020; return 0; }";
    let install = |again: &mut std::process::Command| {
        for (name, source) in [("libcuda.so", stub), ("libcuda.so.1", driver)] {
            std::fs::write(folder.path().join("mock.c"), source).unwrap();
            let mut compiler = std::process::Command::new("cc");
            assert!(
                compiler
                    .args(["-shared", "-fPIC", "mock.c", "-o", name])
                    .current_dir(&folder)
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let others = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
        again.env("LD_LIBRARY_PATH", format!("{}:{others}", folder.path().display()));
    };
    if !passes_alone("drivers::a_stub_does_not_hide_the_driver", install) {
        let message = pointfuse::Cuda::new().unwrap_err().to_string();
        assert!(message.contains("older than CUDA 11"), "{message}");
    }
}

#[test]
fn a_forked_child_leaves_the_device_alone() {
    let open = |name| available(name, name.parse::<DeviceBackend>())?.gpu();
    let gpus: Vec<_> = ["opencl", "cuda"].into_iter().filter_map(open).collect();
    if passes_alone("drivers::a_forked_child_leaves_the_device_alone", |_| {}) {
        return;
    }
    for gpu in gpus {
        let (mut array, negate) = (Some(gpu.upload(&[1.0, 2.0][..]).unwrap()), program(gpu, "-x"));
        assert_eq!(Program::<_, f64>::map(&negate, array.as_ref().unwrap()).unwrap(), [-1.0, -2.0]);
        let in_child = std::panic::AssertUnwindSafe(|| {
            let array = array.take().unwrap();
            let auto = |text: &str| DeviceBackend::auto_detect().create_program(&text.parse().unwrap()).unwrap();
            let refusals = [
                negate.run(&(&[1.0][..]).into()).unwrap_err(),
                auto("-x").run(&(&array).into()).unwrap_err(),
                array.download().unwrap_err(),
                gpu.upload(&[1.0][..]).unwrap_err(),
                gpu.backend().parse::<DeviceBackend>().unwrap_err(),
            ];
            assert!(
                refusals
                    .iter()
                    .all(|error| matches!(error, Error::Unavailable { reason, .. } if reason.contains("forked")))
            );
            drop(array);
            gpu.release_memory();

            DeviceBackend::wake_gpu();
            let (long, monitor) = (auto("s = f32(x); for i in 0..2000 { s = s/2 + 1 }; s"), Monitor::new());
            let limits: Vec<f32> = long.map(Call::new().arg(0..100_000).monitor(&monitor)).unwrap();
            assert!(limits.iter().all(|&limit| limit == 2.0) && monitor.fallback().is_none());
            assert!(monitor.places().iter().all(|place| place.backend == "cpu"));
        });
        let mut status = -1;
        // SAFETY: the child ends without returning, by itself or, if it hangs, by the alarm.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(120);
                libc::_exit(std::panic::catch_unwind(in_child).is_err().into());
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
        assert_eq!(array.unwrap().to_vec::<f64>().unwrap(), [1.0, 2.0]);
    }
}
