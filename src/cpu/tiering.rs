//! Which code runs a kernel, and when compiling it is worth the time.
//!
//! One rule decides: a kernel goes without some code until that has cost as much as compiling it would. So a
//! formula that is used once on a few rows never pays for machine code, and none loses more than half of its time.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir;
use pointfuse_dyn::plan::Reduction;

use super::refill::Refilling;
use super::threads::Cost;
use crate::batch::{BatchCode, BatchLayout, CpuOptions, Scanning};
use crate::interpreter::Tape;
use crate::memo::Memo;
use crate::{DType, Result, Tier, fork, jit};

// These times are in nanoseconds, as measured on one core of a Zen 5.
/// Planning a pass, which is done again at each run until its code is settled.
const PLANNING: f64 = 500.0;
/// Compiling: to start and to map the pages, and for each instruction.
const COMPILING: f64 = 12_000.0;
const COMPILING_EACH: f64 = 250.0;
/// The interpreter's dispatch of one instruction.
const DISPATCH: f64 = 5.0;
/// Moving one byte of a point's elements.
const TRAFFIC: f64 = 0.008;
/// What one point loses by going through a buffer instead of shaped code.
const BUFFERING: f64 = 0.1;
/// The same where the buffer transposes it.
const TRANSPOSING: f64 = 1.0;

/// A guess at how often a loop repeats. Runs with loops are timed, so it only decides how they begin.
const LOOP_ROUNDS: f64 = 100.0;
/// Shaped code has long steps, so fewer points than this would hardly use it.
const LEAST_SHAPED_POINTS: usize = 512;
/// Shaped code repeats a kernel for several vectors. With more instructions than this it outgrows the caches.
const MOST_SHAPED_INSTRUCTIONS: usize = 1500;

/// How a kernel may be run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Policy {
    pub tier: Tier,
    /// Whether the interpreter may stand in: until compiling pays, and if it fails.
    pub may_interpret: bool,
}

impl Policy {
    /// Code for packed arrays, made now.
    pub fn code(self, kernel: &Arc<ir::Kernel>, options: CpuOptions) -> Result<Arc<dyn BatchCode>> {
        let compiled = self.compile(kernel, options, &BatchLayout::default())?;
        Ok(compiled.unwrap_or_else(|| Arc::new(Tape::new(kernel, &options))))
    }

    /// Machine code, or nothing if that cannot be had and the interpreter may stand in.
    pub fn compile(
        self,
        kernel: &Arc<ir::Kernel>,
        options: CpuOptions,
        layout: &BatchLayout,
    ) -> Result<Option<Arc<dyn BatchCode>>> {
        if self.tier == Tier::Interpreter {
            return Ok(None);
        }
        let may_refill = options == CpuOptions::Arrays && layout.scanning.is_none();
        let refilling = if may_refill { Refilling::compile(kernel, self.tier) } else { None };
        match refilling.unwrap_or_else(|| jit::compile(kernel, self.tier, options, layout)) {
            Err(_) if self.may_interpret => Ok(None),
            compiled => compiled.map(Some),
        }
    }
}

/// What the CPU keeps for a kernel.
pub(super) struct CpuKernel {
    pub kernel: Arc<ir::Kernel>,
    pub policy: Policy,
    interpreted: OnceLock<Arc<dyn BatchCode>>,
    compiled: Memo<Compiled>,
    derived: Memo<Derived>,
}

/// Machine code for one use of a kernel, which may not exist yet.
struct Compiled {
    options: CpuOptions,
    layout: BatchLayout,
    /// The nanoseconds that have been lost for want of it.
    lost: AtomicU64,
    code: OnceLock<Result<Option<Arc<dyn BatchCode>>>>,
}

/// A way of making another kernel from one.
#[derive(Clone, PartialEq)]
pub(super) enum Rewrite {
    /// The work on the inputs that are marked is done first, and gives tables that are read as further inputs.
    Tabulated(Vec<bool>),
    /// So many terms of these reductions are computed and combined at each point. They all read the same element of
    /// the inputs that are marked as `shared`.
    Combining { terms: usize, shared: Vec<bool>, reductions: Vec<&'static Reduction> },
    /// Only these outputs are computed.
    Keeping(Vec<usize>),
    /// Where the inputs change so along a row, each [pick](ir::Kernel::picking) becomes a further input. Its offsets
    /// are found first, and go into a table.
    Picking(Vec<ir::Change>),
}

/// The result of a [`Rewrite`].
pub(super) struct Derived {
    rewrite: Rewrite,
    /// What runs at each point.
    pub main: CpuKernel,
    /// What fills the tables.
    pub tables: Option<CpuKernel>,
    /// The inputs that are left, if the rewrite drops those that it no longer reads.
    pub kept_inputs: Vec<usize>,
}

impl CpuKernel {
    pub fn new(kernel: Arc<ir::Kernel>, policy: Policy) -> CpuKernel {
        CpuKernel { kernel, policy, interpreted: OnceLock::new(), compiled: Memo::default(), derived: Memo::default() }
    }

    /// The kernel that copies arrays of these types, which every program shares.
    pub fn identity(dtypes: &[DType], policy: Policy) -> Result<Arc<CpuKernel>> {
        static ALL: Memo<CpuKernel> = Memo::new();
        let make = || Ok(CpuKernel::new(Arc::new(ir::Kernel::identity(dtypes)), policy));
        Ok(ALL.find_or_make(|known| known.kernel.inputs() == dtypes && known.policy == policy, make)?.into_owned())
    }

    pub fn derived(&self, rewrite: Rewrite) -> Result<Arc<Derived>> {
        let make = || {
            let (mut tables, mut kept_inputs) = (None, Vec::new());
            let main = match &rewrite {
                Rewrite::Tabulated(marked) => {
                    let [setup, main] = self.kernel.tabulate(marked).map(Arc::new);
                    tables = Some(CpuKernel::new(setup, self.policy));
                    main
                }
                Rewrite::Combining { terms, shared, reductions } => {
                    Arc::new(self.kernel.combining(*terms, shared, reductions))
                }
                Rewrite::Picking(changes) => {
                    let [finder, body] = self.kernel.picking(changes);
                    tables = Some(CpuKernel::new(Arc::new(finder), self.policy));
                    let main;
                    (main, kept_inputs) = body.keeping(&Vec::from_iter(0..body.outputs().len()));
                    Arc::new(main)
                }
                Rewrite::Keeping(outputs) => {
                    let main;
                    (main, kept_inputs) = self.kernel.keeping(outputs);
                    Arc::new(main)
                }
            };
            Ok(Derived { rewrite: rewrite.clone(), main: CpuKernel::new(main, self.policy), tables, kept_inputs })
        };
        Ok(self.derived.find_or_make(|known| known.rewrite == rewrite, make)?.into_owned())
    }

    /// How many copies of the kernel fit one piece of code.
    pub fn room_for_copies(&self) -> usize {
        // Each copy comes with a few instructions that move its values.
        MOST_SHAPED_INSTRUCTIONS / (self.kernel.insts().len() + 4)
    }

    /// What one point costs in machine code.
    pub fn compiled_cost(&self) -> Cost {
        self.cost(self.policy.tier)
    }

    /// What one point costs on a tier.
    fn cost(&self, tier: Tier) -> Cost {
        let (cost, dtypes) = (self.kernel.cost(), self.kernel.inputs().iter().chain(self.kernel.outputs()));
        let pace = match tier {
            Tier::Interpreter => 0.035,
            // This one is not measured: its vectors are half as wide as the next one's.
            Tier::Neon => 0.032,
            Tier::Avx2 => 0.016,
            Tier::Avx512 => 0.008,
        };
        let computing = cost.vector_work() as f64 * pace * if cost.has_loop { LOOP_ROUNDS } else { 1.0 };
        let bytes: usize = dtypes.map(|dtype| dtype.size()).sum();
        Cost { nanoseconds: computing + TRAFFIC * bytes as f64, is_guess: cost.has_loop }
    }
}

/// Picks the code for one plan.
#[derive(Default)]
pub(super) struct CodePicker {
    /// Whether some code was passed over because compiling it does not pay yet.
    pub is_provisional: bool,
    /// If it is given, nothing is passed over, and it gets the listing of all that is picked.
    pub listing: Option<String>,
}

impl CodePicker {
    pub fn for_listing() -> CodePicker {
        CodePicker { is_provisional: false, listing: Some(String::new()) }
    }

    /// The code for so many points in packed arrays, and what it costs at each.
    pub fn plain(&mut self, kernel: &CpuKernel, points: usize) -> Result<(Arc<dyn BatchCode>, Cost)> {
        let is_lone_point = points == 1 && kernel.kernel.inputs().is_empty();
        let options = if is_lone_point { CpuOptions::OnePoint } else { CpuOptions::Arrays };
        let interpreting = kernel.cost(Tier::Interpreter);
        let lost = match interpreting.is_guess {
            // A loop may take any time.
            true => f64::INFINITY,
            false => interpreting.nanoseconds * points as f64 + DISPATCH * kernel.kernel.insts().len() as f64,
        };
        let (code, cost) = match self.compiled(kernel, options, &BatchLayout::default(), lost, 1)? {
            Some(code) => (code, kernel.compiled_cost()),
            None => {
                let interpret = || Arc::new(Tape::new(&kernel.kernel, &CpuOptions::Arrays)) as Arc<dyn BatchCode>;
                (fork::once(&kernel.interpreted, interpret).clone(), interpreting)
            }
        };
        self.list("packed arrays", &*code);
        Ok((code, cost))
    }

    /// Code that reads or reduces so many points of this layout by itself, if there is such code and it pays.
    pub fn shaped(
        &mut self,
        kernel: &CpuKernel,
        layout: &BatchLayout,
        points: usize,
    ) -> Result<Option<Arc<dyn BatchCode>>> {
        const LANES: usize = 16;
        let copies = layout.unit(LANES) / LANES;
        if points < LEAST_SHAPED_POINTS || copies > kernel.room_for_copies() || !jit::supports(&kernel.kernel, layout) {
            return Ok(None);
        }
        // Plain code is written out for about four vectors too.
        let code = self.compiled(kernel, CpuOptions::Arrays, layout, BUFFERING * points as f64, copies.div_ceil(4))?;
        let purpose = match layout {
            BatchLayout { groups: Some(_), .. } => "groups of terms",
            BatchLayout { has_short_lanes: true, .. } => "small integers, in short lanes",
            _ => "arrays that are not packed, or bytes as offsets",
        };
        code.iter().for_each(|code| self.list(purpose, &**code));
        Ok(code)
    }

    /// Code that takes many steps of a scan of so many points, if there is such code and it pays.
    pub fn scanning(
        &mut self,
        kernel: &CpuKernel,
        scanning: Scanning,
        points: usize,
    ) -> Result<Option<Arc<dyn BatchCode>>> {
        let (lost, copies) = match (scanning.rows, kernel.kernel.has_loop()) {
            // Without it, each step is a call of the interpreter.
            (0, false) => ((points / scanning.most_series * kernel.kernel.insts().len()) as f64 * DISPATCH, 1),
            (0, true) => (f64::INFINITY, 1),
            (_, false) if Scanning::LONGEST_ROUND <= kernel.room_for_copies() => {
                (TRANSPOSING * points as f64, Scanning::LONGEST_ROUND)
            }
            _ => return Ok(None),
        };
        let layout = BatchLayout { scanning: Some(scanning), ..BatchLayout::default() };
        let code = self.compiled(kernel, CpuOptions::Arrays, &layout, lost, copies)?;
        let purpose = if scanning.rows == 0 { "the steps of a scan" } else { "the steps of a scan along rows" };
        code.iter().for_each(|code| self.list(purpose, &**code));
        Ok(code)
    }

    /// The machine code for a use, if it pays once `lost` more nanoseconds would be lost without it. It is
    /// `length` times as long as plain code.
    fn compiled(
        &mut self,
        CpuKernel { kernel, policy, compiled, .. }: &CpuKernel,
        options: CpuOptions,
        layout: &BatchLayout,
        lost: f64,
        length: usize,
    ) -> Result<Option<Arc<dyn BatchCode>>> {
        if policy.tier == Tier::Interpreter {
            return Ok(None);
        }
        let wanted = compiled.find_or_make(
            |known| known.options == options && known.layout == *layout,
            || Ok(Compiled { options, layout: layout.clone(), lost: AtomicU64::new(0), code: OnceLock::new() }),
        )?;
        if policy.may_interpret && self.listing.is_none() && wanted.code.get().is_none() {
            let compiling = COMPILING + COMPILING_EACH * (length * kernel.insts().len()) as f64;
            let lost = (lost + PLANNING).min(compiling) as u64;
            if wanted.lost.fetch_add(lost, Relaxed) + lost < compiling as u64 {
                self.is_provisional = true;
                return Ok(None);
            }
        }
        fork::once(&wanted.code, || policy.compile(kernel, options, layout)).clone()
    }

    /// Adds a line to the listing, if there is one.
    pub fn note(&mut self, text: impl FnOnce() -> String) {
        if let Some(listing) = &mut self.listing {
            *listing += &format!("; {}\n", text().trim_end());
        }
    }

    fn list(&mut self, purpose: &str, code: &dyn BatchCode) {
        self.note(|| format!("for {purpose}\n{}", code.listing()));
    }
}
