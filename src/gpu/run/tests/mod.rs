//! What only a small or failing device shows.

mod cache;
mod rig;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::ir::{Kernel, Ty};

use self::rig::{Faults, MEMORY, benches};
use super::pieces::{GpuPass, Precaution};
use super::{Gpu, GpuKernel};
use crate::array::lane_bits;
use crate::cpu::CpuDevice;
use crate::device::auto::{Auto, AutoKernel, Fleet, Installed};
use crate::gpu::code::tests::{NESTED, NUMBERS, gathers, primitives};
use crate::prelude::*;
use crate::run::{Device, DeviceKernel, Launch, Pass, PassLayout};
use crate::{Arg, Array, Call, Cpu, DType, Error, Evaluator, Monitor, Range, Result, View, ViewMut};

/// What a test does with each pass.
type Handler = Arc<dyn Fn(&AutoKernel, &Pass) -> Result<()> + Send + Sync>;

/// A device that hands its passes to a test, with their kernels loaded on the CPU and on GPUs.
struct Handing(Handler);
struct Handed(Handler, AutoKernel);

impl Device for Handing {
    fn load(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        let auto = Auto { cpu: Arc::new(CpuDevice::Best), fleet: Arc::new(Installed) };
        Ok(Arc::new(Handed(self.0.clone(), auto.kernel(kernel)?)))
    }
}

impl DeviceKernel for Handed {
    fn plan(self: Arc<Self>, _: &Arc<PassLayout>) -> Result<Launch> {
        Ok(Box::new(move |pass| self.0(&self.1, pass)))
    }
}

fn handing(to: impl Fn(&AutoKernel, &Pass) -> Result<()> + Send + Sync + 'static) -> Handing {
    Handing(Arc::new(to))
}

fn sent(text: &str, device: impl Device + 'static) -> impl Evaluate {
    Evaluator::new(&text.parse().unwrap(), device)
}

fn on(gpu: Gpu, text: &str) -> impl Evaluate {
    gpu.create_program(&text.parse().unwrap()).unwrap()
}

#[track_caller]
fn assert_as_on_cpu(program: &impl Evaluate, call: &Call) {
    let expected = Cpu.create_program(program.function()).unwrap().run(call).unwrap();
    for (actual, expected) in program.run(call).unwrap().iter().zip(expected) {
        assert!(actual.bytes() == expected.bytes(), "{} differs in {actual:?}", program.function());
    }
}

fn scattered(count: usize) -> Vec<f32> {
    (0..count).map(|at| (at as f32).sin() * (1 << (at % 13)) as f32).collect()
}

#[test]
fn primitives_match_their_definitions() {
    let floats = [0.0, -0.0, 1.0, -1.5, 2.5, 1e-40, -1e-310, 3e38, 0.1, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let integers = [0, 1, 31, 32, 63, 64, 1 << 31, (1 << 32) + 1, (1 << 60) + (1 << 36) + 1, 1 << 63, u64::MAX];
    for (gpu, ty) in benches().map(|bench| bench.rig(None).0).flat_map(|gpu| NUMBERS.map(|ty| (gpu, ty))) {
        let special: Vec<u64> = if ty.is_int() { integers.into() } else { floats.map(|x| ty.bits_of(x)).into() };
        let (kernel, count) = (GpuKernel::new(gpu, Arc::new(primitives(ty))), special.len());
        let axis = |strides| View::from_bytes(bytemuck::cast_slice(&special), ty.dtype(), 0, &[count; 2], strides);
        let zeros = |&dtype| Array::zeros(dtype, &[count; 2]).unwrap();
        let mut outputs: Vec<Array> = kernel.ir.outputs().iter().map(zeros).collect();
        let inputs = [axis(&[8, 0]), axis(&[0, 8])].map(Result::unwrap);
        kernel.run_over(&inputs, &[], &outputs.iter_mut().map(Array::view_mut).collect::<Vec<_>>()).unwrap();
        for at in 0..count * count {
            let (args, mut expected) =
                ([at / count, at % count].map(|i| [special[i] & ty.ones(), 0]), vec![[0; 2]; outputs.len()]);
            kernel.ir.eval(&args, &[], &mut expected);
            for (output, (array, [expected, _])) in outputs.iter().zip(expected).enumerate() {
                let (dtype, size) = (array.dtype(), array.dtype().size());
                let [actual, _] = lane_bits(dtype, &array.bytes()[at * size..][..size], false);
                let lane = Ty::of(dtype);
                let is_nan = |bits: u64| lane.is_float() && bits & !lane.sign_bit() > lane.bits_of(f64::INFINITY);
                let same = actual == expected || is_nan(actual) && is_nan(expected);
                assert!(same, "{gpu:?}: output {output} of {args:x?} is {actual:x}, not {expected:x}\n{}", kernel.ir);
            }
        }
    }
}

/// There are more tables than a kernel has buffers for, and the points take several pieces.
#[test]
fn tables_of_every_type_are_read() {
    const COUNT: usize = 5;
    let wild = [0, 1, 3, 4, 5, 255, 1 << 31, u32::MAX.into(), 1 << 32, (1 << 32) + 2, 1 << 63, u64::MAX];
    let offsets: Vec<u64> = wild.into_iter().cycle().take(3000).collect();
    let bytes = |dtype: DType| (0..COUNT * dtype.size()).map(move |at| (at * 101 % 120 * 2 / dtype.size()) as u8);
    let tables = DType::ALL.map(|dtype| (dtype, bytes(dtype).collect::<Vec<u8>>()));
    for (gpu, ty) in benches().map(|bench| bench.rig(None).0).flat_map(|gpu| [(gpu, Ty::I32), (gpu, Ty::I64)]) {
        let kernel = GpuKernel::new(gpu, Arc::new(gathers(ty)));
        let on_host = tables
            .each_ref()
            .map(|(dtype, bytes)| View::from_bytes(bytes, *dtype, 0, &[COUNT], &[dtype.size() as isize]).unwrap());
        let uploaded: Vec<_> = on_host.iter().map(|table| gpu.upload(table.clone()).unwrap()).collect();
        for views in [on_host.to_vec(), uploaded.iter().map(|table| table.view()).collect()] {
            let input =
                View::from_bytes(bytemuck::cast_slice(&offsets), ty.dtype(), 0, &[offsets.len()], &[8]).unwrap();
            let mut outputs = DType::ALL.map(|dtype| Array::zeros(dtype, &[offsets.len()]).unwrap());
            kernel.run_over(&[input], &views, &outputs.each_mut().map(Array::view_mut)).unwrap();
            for (output, (dtype, table)) in outputs.iter().zip(&tables) {
                let element =
                    |bytes: &[u8], at: usize| lane_bits(*dtype, &bytes[at * dtype.size()..][..dtype.size()], false);
                for (at, offset) in offsets.iter().enumerate() {
                    let wanted = element(table, (offset & ty.ones()).min(COUNT as u64 - 1) as usize);
                    assert_eq!(element(output.bytes(), at), wanted, "{gpu:?}: {dtype} at {offset:#x} as {ty:?}");
                }
            }
        }
    }
}

#[test]
fn jobs_are_larger_than_the_device() {
    let values = scattered(MEMORY / 2);
    for (gpu, _) in benches().map(|bench| bench.rig(None)) {
        assert!(matches!(gpu.upload(&values[..]), Err(Error::OutOfMemory(_))));
        let message = gpu.zeros(DType::U8, &[MEMORY / 2 + 1]).unwrap_err().to_string();
        assert!(message.ends_with("one array on it may have at most 524288"), "{message}");
        assert_as_on_cpu(&on(gpu, "x - mean(x)"), &(&values).into());
        // Rows that are longer than a piece and do not adjoin, so that subtrees straddle them.
        let ragged = View::strided(&values, 0, &[3, 5, 4099], &[30_000, 5000, 1]).unwrap();
        assert_as_on_cpu(&on(gpu, "sum(x)"), &ragged.into());
        let transposed = View::strided(&values, 0, &[1001, 67], &[1, 1001]).unwrap();
        assert_as_on_cpu(&on(gpu, "sum(x)"), &transposed.into());
        // No input takes memory, but the result does.
        let grid = (Range::from(0..2), Range::from(0..300_000).along(1));
        assert_as_on_cpu(&on(gpu, "sum(a + b, axis=1)"), &grid.into());
        // A result that stays on the device, from rows that are folded in parts.
        let (tall, weights) =
            (View::new(&values[..300 * 700], &[700, 300]).unwrap(), gpu.upload(&values[..300]).unwrap());
        let text = "input x, w; sum(x*w, axis=0)";
        let expected: Vec<f32> = sent(text, CpuDevice::Best).map((tall.clone(), &values[..300])).unwrap();
        assert_eq!(Program::<_, f32>::map(&on(gpu, text), (tall, &weights)).unwrap(), expected);
    }
}

#[test]
fn the_host_seldom_waits_between_resident_passes() {
    let (text, values) = ("for i in 0..20 { x = x - sum(x, axis=0)/64 }; x", scattered(30 * 50));
    let matrix = View::new(&values, &[30, 50]).unwrap();
    let expected: Vec<f32> = sent(text, CpuDevice::Best).map(matrix.clone()).unwrap();
    for (gpu, faults) in benches().map(|bench| bench.rig(None)) {
        let (program, mut x) = (on(gpu, text), gpu.upload(matrix.clone()).unwrap());
        let mut run = || {
            faults.launches.store(0, Relaxed);
            faults.waits.store(0, Relaxed);
            program.run_into(&Arg::output(0).into(), &mut [x.view_mut()])?;
            let counts = [&faults.launches, &faults.waits].map(|count| count.load(Relaxed));
            Ok((counts, x.to_vec::<f32>()?))
        };
        let ([launches, waits], centred) = run().unwrap();
        assert_eq!(centred, expected);
        assert!(launches > 20 && (2..=1 + launches / 16).contains(&waits), "{launches} launches and {waits} waits");
        faults.fatal_launch.store(2, Relaxed);
        assert!(matches!(run(), Err(Error::Device { .. })));
    }
}

#[test]
fn a_kernel_may_need_smaller_groups_than_the_device() {
    let values = scattered(10_000);
    for (gpu, _) in
        benches().map(|bench| bench.rig_with(Faults { needs_small_groups: true, ..Faults::default() }, None))
    {
        assert_as_on_cpu(&on(gpu, "x - mean(x)"), &(&values).into());
    }
}

/// The first launches have fuel for a step or so, and the points' loops differ, so threads stop in every one of them.
#[test]
fn any_loop_can_be_suspended() {
    let steps: Vec<i32> = (0..1500).map(|at| at * at % 101).collect();
    for (gpu, faults) in benches().map(|bench| bench.rig_with(Faults { is_slow: true, ..Faults::default() }, None)) {
        assert_as_on_cpu(&on(gpu, NESTED), &(&steps).into());
        assert!(faults.launches.load(Relaxed) >= 8);
        let rows = View::new(&steps, &[30, 50]).unwrap();
        let text = "z = 0.1i; for i in 0..n while abs2(z) < 4 { z = z*z + n/300 }; (prod(z, axis=0), sum(i, axis=0))";
        assert_as_on_cpu(&on(gpu, text), &rows.into());
    }
}

#[test]
fn only_loops_that_may_be_long_get_precautions() {
    for (gpu, _) in benches().map(|bench| bench.rig(None)) {
        let taken = |call: Call| {
            let (sender, receiver) = std::sync::mpsc::channel();
            let note = handing(move |kernel, pass| {
                let precaution = GpuPass::new(&*kernel.on(gpu)?, pass, false)?.precaution(1000);
                sender.send(precaution).map(|()| Ok(())).unwrap()
            });
            sent("input c, limit; z = c; for n in 0..limit while z < 4 { z = z*z + c }; n", note).run(&call).unwrap();
            receiver.recv().unwrap()
        };
        let c = Range::linspace(0.0, 1.0, 1000);
        assert_eq!(taken((c, 4096).into()), Precaution::None);
        assert_eq!(taken(Call::from((c, 4096)).step_cap(99)), Precaution::None);
        assert_eq!(taken((c, 1_i64 << 50).into()), Precaution::Suspend);
        assert!(matches!(taken((c, 0..1000).into()), Precaution::Guard { .. }));
    }
}

#[test]
fn the_cpu_finishes_what_a_device_leaves() {
    for (bench, fatal) in benches().flat_map(|bench| std::iter::repeat_n(Arc::new(bench), 2).zip([1, 20])) {
        let ((gpu, faults), monitor) = (bench.rig(None), Monitor::new());
        faults.fatal_launch.store(fatal, Relaxed);
        let resuming = || handing(move |kernel, pass| kernel.finish_on(gpu, pass, 0..pass.layout().points()));
        let mut values: Vec<f32> = (0..100_000).map(|at| at as f32).collect();
        let out = ViewMut::strided(&mut values, 0, &[100, 999], &[1000, 1]).unwrap();
        sent("x + 1", resuming()).run_into(&Call::new().arg(Arg::output(0)).monitor(&monitor), &mut [out]).unwrap();
        assert!(values.iter().enumerate().all(|(at, &x)| x == (at + usize::from(at % 1000 != 999)) as f32));
        assert_eq!(monitor.progress(), (99_900, 99_900));
        assert_eq!(monitor.places().iter().any(|place| place.device == Some("rig")), fatal > 1);
        assert!(monitor.fallback().unwrap().to_string().contains("fell off the bus"));

        faults.launches.store(0, Relaxed);
        assert_as_on_cpu(&sent("sum(x)", resuming()), &(&values).into());
        // Asked for by name, it does not fall back.
        assert!(matches!(on(gpu, "x + 1").run(&(&values).into()), Err(Error::Device { .. })));
    }
}

#[test]
fn failures_are_clear() {
    for bench in benches() {
        let ((gpu, faults), (other, _)) = (bench.rig(None), bench.rig(None));
        let foreign = other.zeros(DType::F32, &[4]).unwrap();
        assert!(on(gpu, "-x").run(&(&foreign).into()).unwrap_err().to_string().contains("on another device"));
        faults.spoils_source.store(true, Relaxed);
        let message = on(gpu, "-x").run(&(0..4).into()).unwrap_err().to_string();
        assert!(message.contains("did not build") && message.contains("nonsense"), "{message}");
    }
}

/// One GPU, and how often it was woken.
struct Asleep(Gpu, AtomicUsize);
impl Fleet for Asleep {
    fn may_have_gpu(&self) -> bool {
        true
    }
    fn awake(&self) -> Option<Gpu> {
        None
    }
    fn wake(&self) -> Option<Gpu> {
        self.1.fetch_add(1, Relaxed);
        Some(self.0)
    }
}

#[test]
fn only_long_jobs_wake_a_gpu() {
    for (gpu, faults) in benches().map(|bench| bench.rig(None)) {
        let fleet = Arc::new(Asleep(gpu, AtomicUsize::new(0)));
        let values = scattered(1 << 20);
        assert_as_on_cpu(
            &sent("sin(x)", Auto { cpu: Arc::new(CpuDevice::Best), fleet: fleet.clone() }),
            &(&values).into(),
        );
        assert_eq!(fleet.1.load(Relaxed), 0);

        // A loop starts on the CPU, which here turns out to be very slow.
        let slow = handing(|kernel, pass| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            pass.run_part(&kernel.cpu, 0..pass.layout().points())
        });
        let halving = sent(
            "y = x; for n in 0..99 while y > 1 { y = y / 2 }; n",
            Auto { cpu: Arc::new(slow), fleet: fleet.clone() },
        );
        assert_as_on_cpu(&halving, &Range::linspace(0.0, 1e6, 50_000).into());
        assert_eq!(fleet.1.load(Relaxed), 1);
        assert!(faults.launches.load(Relaxed) > 0);
    }
}

#[test]
fn no_job_waits_for_a_compiler_that_is_slower_than_the_cpu() {
    for (gpu, faults) in benches().filter(|bench| bench.0 == "opencl").map(|bench| bench.rig(None)) {
        // The CPU is expected to take 4 s, and the driver would compile for several times as long.
        let (text, fleet) =
            (format!("s = x\n{}s", "s = max(s*x, 0.5)\n".repeat(4000)), Arc::new(Asleep(gpu, AtomicUsize::new(0))));
        let idle = Arc::new(handing(|_, _| Ok(())));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let call = Call::new().arg(Range::linspace(0.0, 1.0, 1 << 25)).pool(&pool);
        let mut untouched = vec![0_f32; 1 << 25];
        sent(&text, Auto { cpu: idle, fleet: fleet.clone() }).map_into(call, &mut untouched).unwrap();
        assert_eq!((fleet.1.load(Relaxed), faults.builds.load(Relaxed)), (1, 0));
    }
}

#[test]
fn a_kernel_counts_as_compiled_only_for_its_layout() {
    let values = scattered(64);
    for (gpu, _) in benches().map(|bench| bench.rig(None)) {
        let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
        let noted = seen.clone();
        let program = sent(
            "-x",
            handing(move |kernel, pass| {
                let kernel = kernel.on(gpu)?;
                noted.lock().unwrap().push(kernel.is_compiled(pass.layout()));
                kernel.run(pass, 0..pass.layout().points(), false).map_err(|failure| failure.error)
            }),
        );
        for (shape, strides) in [([8, 8], [8, 1]), ([4, 8], [8, 1]), ([8, 8], [0, 1])] {
            program.run(&View::strided(&values, 0, &shape, &strides).unwrap().into()).unwrap();
        }
        assert_eq!(*seen.lock().unwrap(), [false, true, false]);
    }
}
