//! The CPU as a device for functions: which tier runs a pass, and when compiling is worth it.

use std::convert::Infallible;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir::{self, Op};

use super::body::{Body, Layout, NO_FAULT};
use super::interpreter::Tape;
use super::prompt::Packed;
use super::refill::Refilling;
#[cfg(target_arch = "x86_64")]
use super::x86::{Loaded, X86Compiler};
use super::{CpuOptions, fold, hoist, map, tile};
use crate::cpu::parallel::Cost;
use crate::cpu::walk::check_on_host;
use crate::cpu::{Cpu, CpuProgram, Tier};
use crate::run::{Device, Pass, Plans, Runner, Variant};
use crate::{Backend, Error, Evaluate, Function, Result};

/// What a program of a function keeps beside it.
#[derive(Debug, Default)]
pub(crate) struct Engine {
    plans: Plans,
    /// The tier that was asked for, if one was.
    pub tier: Option<Tier>,
}

impl Backend<&Function> for Cpu {
    type Error = Infallible;
    type Program = CpuProgram<Function>;

    fn create_program(&self, function: &Function) -> Result<Self::Program, Infallible> {
        Ok(CpuProgram::new(function.clone()))
    }
}

impl Backend<&Function> for Tier {
    type Error = Error;
    type Program = CpuProgram<Function>;

    fn create_program(&self, function: &Function) -> Result<Self::Program> {
        if !self.is_supported() {
            return Err(Error::Unavailable {
                backend: self.name(),
                reason: "this CPU lacks those instructions".into(),
            });
        }
        Ok(CpuProgram {
            engine: Engine { tier: Some(*self), ..Engine::default() },
            ..CpuProgram::new(function.clone())
        })
    }
}

impl Evaluate for CpuProgram<Function> {
    fn runner(&self) -> Runner<'_> {
        let device: &dyn Device = match &self.engine.tier {
            Some(tier) => tier,
            None => &Cpu,
        };
        Runner { function: &self.function, plans: &self.engine.plans, device }
    }
}

impl Device for Cpu {
    fn launch(&self, pass: &Pass) -> Result<()> {
        launch(pass, Choice { tier: Tier::best()?, patient: true })
    }
}

impl Device for Tier {
    fn launch(&self, pass: &Pass) -> Result<()> {
        launch(pass, Choice { tier: *self, patient: false })
    }
}

fn launch(pass: &Pass, choice: Choice) -> Result<()> {
    check_on_host(&pass.nest)?;
    hoist::tabulate(pass, &|pass| match pass.folds {
        [] => tile::tiled(pass, &|pass| map::run(pass, choice)),
        _ => fold::run(pass, choice),
    })?;
    match pass.flag.load(Relaxed) {
        NO_FAULT => Ok(()),
        number => Err((pass.raised)(number)),
    }
}

impl Tier {
    /// A body for long batches of `kernel`.
    pub(super) fn compile_for_arrays(self, kernel: &Arc<ir::Kernel>) -> Arc<dyn Body> {
        match (self != Tier::Interpreter).then(|| Refilling::new(kernel, self)).flatten() {
            Some(refilling) => Arc::new(refilling),
            None => self.compile(kernel, &CpuOptions::default()),
        }
    }

    /// A body for `kernel`. Where the JIT cannot run, it is the interpreter's.
    pub(super) fn compile(self, kernel: &Arc<ir::Kernel>, options: &CpuOptions) -> Arc<dyn Body> {
        #[cfg(target_arch = "x86_64")]
        if let Some(Ok(loaded)) = self.compiler().map(|compiler| Loaded::cached(kernel, compiler, options)) {
            return loaded;
        }
        Arc::new(Tape::new(kernel, options))
    }

    /// A body for arrays of this layout, if the JIT can make one.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(super) fn compile_shaped(self, kernel: &ir::Kernel, layout: &Layout) -> Option<Arc<dyn Body>> {
        #[cfg(target_arch = "x86_64")]
        if let Some(Ok(loaded)) = self.compiler().map(|compiler| Loaded::shaped(kernel, compiler, layout)) {
            return Some(Arc::new(loaded));
        }
        None
    }

    #[cfg(target_arch = "x86_64")]
    fn compiler(self) -> Option<X86Compiler> {
        [None, Some(X86Compiler::Avx2), Some(X86Compiler::Avx512)][self as usize].filter(|_| self.is_supported())
    }
}

/// How to pick the body for a pass.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    tier: Tier,
    /// Whether to interpret until that has cost as much as compiling would.
    patient: bool,
}

/// The bodies of one kernel, and what it costs.
struct Bodies {
    by_tier: [OnceLock<Arc<dyn Body>>; 3],
    /// Its primitives, with 64-bit ones counting twice and those in loops many times.
    work: f64,
    has_loop: bool,
    /// The nanoseconds that one thread takes to move the bytes of one point.
    traffic: f64,
    /// The nanoseconds that the interpreter has spent on it.
    interpreted: AtomicU64,
}

/// The nanoseconds that one unit of [`Bodies::work`] takes at one point, for each tier.
const PACE: [f64; 3] = [0.035, 0.016, 0.008];

/// The nanoseconds that planning a pass takes, which a brief job is spared once its kernel is compiled.
const PLANNING: f64 = 500.0;

/// The nanoseconds that compiling takes.
fn to_compile(primitives: usize) -> f64 {
    12_000.0 + 250.0 * primitives as f64
}

impl Bodies {
    fn new(kernel: &ir::Kernel) -> Bodies {
        let (mut work, mut depth) = (0.0, 0);
        for inst in kernel.insts() {
            depth += i32::from(inst.op == Op::Loop) - i32::from(inst.op == Op::End);
            if !matches!(inst.op, Op::Const(_) | Op::Param(_) | Op::Bitcast) {
                work += f64::from(1 + u8::from(inst.ty.is_wide())) * [1.0, 100.0, 3000.0][depth.min(2) as usize];
            }
        }
        let bytes: usize = kernel.inputs().iter().chain(kernel.outputs()).map(|dtype| dtype.size()).sum();
        let (traffic, has_loop) = (0.008 * bytes as f64, kernel.has_loop());
        Bodies { by_tier: Default::default(), work, has_loop, traffic, interpreted: AtomicU64::new(0) }
    }
}

/// The body of one kernel for one layout.
struct Shaped {
    tier: Tier,
    layout: Layout,
    /// The points that have gone without it.
    missed: AtomicU64,
    body: OnceLock<Option<Arc<dyn Body>>>,
}

/// The most vectors that a shaped body of this kernel may be written out for.
pub(super) fn room_for_shaping(kernel: &ir::Kernel) -> usize {
    1500 / (kernel.insts().len() + 4)
}

impl Choice {
    /// A body that does the copying or folding of this layout itself, with the layout, once that has cost as much as compiling it.
    pub fn shaped(
        self,
        variant: &Variant,
        points: usize,
        layout: impl FnOnce() -> Option<Layout>,
    ) -> Option<(Arc<dyn Body>, Layout)> {
        let (kernel, tier) = (&variant.kernel, self.tier);
        if points < 512 || tier == Tier::Interpreter || variant.once(|| Bodies::new(kernel)).has_loop {
            return None;
        }
        let layout = layout()?;
        let vectors = layout.unit(16) / 16;
        if vectors > room_for_shaping(kernel) {
            return None;
        }
        let make = || Ok(Shaped { tier, layout: layout.clone(), missed: AtomicU64::new(0), body: OnceLock::new() });
        let shaped = variant.made(|known: &Shaped| known.tier == tier && known.layout == layout, make).ok()?;
        if self.patient && shaped.body.get().is_none() {
            let lost = 0.1 * (shaped.missed.fetch_add(points as u64, Relaxed) as f64 + points as f64);
            if lost < to_compile(kernel.insts().len() * vectors.div_ceil(4)) {
                return None;
            }
        }
        Some((crate::fork::once(&shaped.body, || tier.compile_shaped(kernel, &layout)).clone()?, layout))
    }

    /// The body for a pass of so many points, and what it costs at each.
    pub fn pick(self, variant: &Variant, points: usize) -> (&dyn Body, Cost) {
        let (kernel, mut tier) = (&variant.kernel, self.tier);
        let bodies = variant.once(|| Bodies::new(kernel));
        // A loop may take any time, so it is always compiled.
        if self.patient && !bodies.has_loop && bodies.by_tier[tier as usize].get().is_none() {
            let primitives = kernel.insts().len() as f64;
            let to_interpret = bodies.work * PACE[0] * points as f64 + 5.0 * primitives + PLANNING;
            let to_compile = to_compile(kernel.insts().len());
            let before = bodies.interpreted.fetch_add(to_interpret.min(to_compile) as u64, Relaxed);
            if before as f64 + to_interpret < to_compile {
                tier = Tier::Interpreter;
            }
        }
        let cost = Cost { nanoseconds: bodies.work * PACE[tier as usize] + bodies.traffic, is_guess: bodies.has_loop };
        let body = crate::fork::once(&bodies.by_tier[tier as usize], || {
            let body = tier.compile_for_arrays(kernel);
            if tier == self.tier {
                variant.prompt.get_or_init(|| Box::new(Packed::new(kernel, body.clone(), cost.brief_units())));
            }
            body
        });
        (&**body, cost)
    }
}
