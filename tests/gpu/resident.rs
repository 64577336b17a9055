//! Arrays that stay on the device.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Complex64, Cpu, DType, DeviceBackend, Error, Gpu, Monitor, View, ViewMut};

use crate::{assert_same, downloaded, numbers, on_cpu, program};

pub fn arrays_go_there_and_back(gpu: Gpu) {
    let waves: Vec<Complex64> = numbers(5).into_iter().map(|x| Complex64::new(x, -x)).collect();
    assert_eq!(gpu.upload(&waves[..]).unwrap().to_vec::<Complex64>().unwrap(), waves);

    #[cfg(feature = "half")]
    {
        let halves = gpu.upload(&[0.5, -3.0].map(half::bf16::from_f32)[..]).unwrap();
        let (square, call) = (program(gpu, "x * x"), Call::new().arg(&halves));
        let squares = gpu.run_resident(&square.prepare(&call, &[]).unwrap()).unwrap();
        assert_eq!(squares[0].to_vec::<half::bf16>().unwrap(), [0.25, 9.0].map(half::bf16::from_f32));
    }

    let big_endian = [1_u16, 2, 3, 4, 5, 6].map(u16::swap_bytes);
    let array = gpu.upload(View::strided(&big_endian, 0, &[3, 2], &[1, 3]).unwrap().byte_swapped()).unwrap();
    assert_eq!((array.dtype(), array.shape(), array.gpu()), (DType::U16, &[3, 2][..], gpu));
    let mut backwards = [0_u16; 6];
    array.copy_to(ViewMut::strided(&mut backwards, 5, &[3, 2], &[-2, -1]).unwrap()).unwrap();
    assert_eq!(backwards, [6, 3, 5, 2, 4, 1]);

    // This takes the memory that the last array has given back.
    drop(array);
    assert_eq!(gpu.zeros(DType::U16, &[6]).unwrap().to_vec::<u16>().unwrap(), [0; 6]);
    assert_eq!(gpu.zeros(DType::U16, &[0, 3]).unwrap().download().unwrap().shape(), [0, 3]);
    assert_eq!(gpu.upload(View::new(&[7_u16], &[]).unwrap()).unwrap().to_vec::<u16>().unwrap(), [7]);
}

pub fn results_stay_between_calls(gpu: Gpu) {
    let (values, row) = (numbers(300 * 70), numbers(70));
    let matrix = View::new(&values, &[300, 70]).unwrap();
    let text = "input x, r; (x - mean(x, axis=0)) * r / sum(x)";
    let (resident, centre) = (gpu.upload(matrix.clone()).unwrap(), program(gpu, text));
    let mut results = gpu.run_resident(&centre.prepare(&(&resident, &row).into(), &[]).unwrap()).unwrap();
    let expected = on_cpu(text, (matrix, &row));
    assert_same(&downloaded(&results), &expected);

    // The automatic choice follows the data, however small the job.
    let (monitor, double) = (Monitor::new(), DeviceBackend::auto_detect().create_program(&"x + x".parse().unwrap()));
    let call = Call::new().arg(Arg::output(0)).monitor(&monitor);
    double.unwrap().run_into(&call, &mut [results[0].view_mut()]).unwrap();
    assert_same(&downloaded(&results), &on_cpu("2*x", &expected[0]));
    assert_eq!(monitor.places().iter().map(|place| place.device).collect::<Vec<_>>(), [Some(gpu.name())]);
}

/// A small launch that comes again and again takes a shorter way, on which each must still see its own arguments.
pub fn small_launches_are_repeated(gpu: Gpu) {
    let (step, total) = (program(gpu, "input x, k; x + k"), program(gpu, "sum(x)"));
    let repeat = |length: usize| {
        let mut arrays = [length, 7 * length].map(|length| gpu.zeros(DType::I64, &[length]).unwrap());
        for round in 1..=300_i64 {
            for array in &mut arrays {
                step.run_into(&(Arg::output(0), round).into(), &mut [array.view_mut()]).unwrap();
                let sum: Vec<i64> = total.map(&*array).unwrap();
                assert_eq!(sum, [array.shape()[0] as i64 * round * (round + 1) / 2]);
            }
        }
    };
    std::thread::scope(|scope| [2, 143, 1000].map(|length| scope.spawn(move || repeat(length))).map(drop));
}

pub fn misuse_is_refused(gpu: Gpu) {
    let (mut array, function) = (gpu.upload(&[1_u16, 2][..]).unwrap(), "x + 1".parse::<pointfuse::Function>().unwrap());
    let on_host = Cpu.create_program(&function).unwrap().run(&(&array).into());
    assert!(matches!(on_host, Err(Error::Argument(_))), "{on_host:?}");
    let swapped = program(gpu, "x + 1").run(&array.view().byte_swapped().into());
    assert!(swapped.unwrap_err().to_string().contains("byte-swapped"));
    let message = array.copy_from(&[1_u16][..]).unwrap_err().to_string();
    assert_eq!(message, "u16 of shape (1,) cannot be copied to u16 of shape (2,)");
    assert!(array.to_vec::<f32>().is_err());

    let too_large = gpu.zeros(DType::F64, &[gpu.memory()]);
    assert!(matches!(&too_large, Err(Error::OutOfMemory(message)) if message.contains(gpu.name())), "{too_large:?}");
    assert_eq!(array.to_vec::<u16>().unwrap(), [1, 2]);
}

#[cfg(feature = "cuda_backend")]
#[test]
fn cuda_takes_raw_pointers() {
    let Some(cuda) = crate::require::available("cuda", pointfuse::Cuda::new()) else { return };
    let array = cuda.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0][..]).unwrap();
    let first = cuda.address(&array).unwrap();
    // SAFETY: the views lie within the array, which outlives them, and the stream is the default one.
    let (input, output, misaligned) = unsafe {
        cuda.wait_for_stream(1).unwrap();
        let input = cuda.view(first + 16, DType::F32, &[3], &[-8]).unwrap();
        (input, cuda.view_mut(first, DType::F32, &[3], &[4]).unwrap(), cuda.view(first + 2, DType::F32, &[1], &[4]))
    };
    program(*cuda, "10*x").run_into(&input.into(), &mut [output]).unwrap();
    assert_eq!(array.to_vec::<f32>().unwrap(), [50.0, 30.0, 10.0, 4.0, 5.0, 6.0]);
    assert!(misaligned.unwrap_err().to_string().contains("aligned"));
}

/// A kernel that faults never signals its end. The fault spoils CUDA for the whole process.
#[cfg(feature = "cuda_backend")]
#[test]
fn a_fault_in_a_small_launch_is_reported() {
    let Some(cuda) = crate::require::available("cuda", pointfuse::Cuda::new()) else { return };
    if crate::passes_alone("resident::a_fault_in_a_small_launch_is_reported", |_| {}) {
        return;
    }
    let (program, mut out) = (program(*cuda, "x + 1"), cuda.zeros(DType::F32, &[1000]).unwrap());
    let valid = cuda.zeros(DType::F32, &[1000]).unwrap();
    (0..50).for_each(|_| program.run_into(&(&valid).into(), &mut [out.view_mut()]).unwrap());
    // SAFETY: nothing is mapped there, so the device faults and touches no memory.
    let unmapped = unsafe { cuda.view(4096, DType::F32, &[1000], &[4]) }.unwrap();
    let outcome = program.run_into(&unmapped.into(), &mut [out.view_mut()]);
    assert!(matches!(outcome, Err(Error::Device { .. })), "{outcome:?}");
}
