//! The CPU as a [`Device`].

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir;

use super::map::{Map, Picked, Rows, Small};
use super::reduce::{Reduce, Turned};
use super::scan::Scan;
use super::select::Select;
use super::tables::Tabulated;
use super::tally::Tallies;
use super::tiering::{CodePicker, CpuKernel, Policy};
use super::{Cpu, CpuProgram, Kept};
use crate::array::Start;
use crate::batch::{Batch, HostTable, Stop, cancel_flag};
use crate::monitor::Control;
use crate::program::takes_function_by_value;
use crate::run::{Device, DeviceKernel, Faults, Launch, Pass, PassLayout, Target};
use crate::{Backend, Error, Evaluate, Evaluator, Function, Result, Tier, fork};

/// The CPU, and how it is to run kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CpuDevice {
    /// In whichever way is quickest and works.
    Best,
    /// On this tier or not at all.
    Named(Tier),
}

impl CpuDevice {
    pub(super) fn policy(self) -> Result<Policy> {
        Ok(match self {
            CpuDevice::Best => Policy { tier: Tier::best()?, may_interpret: true },
            CpuDevice::Named(tier) => Policy { tier, may_interpret: false },
        })
    }

    fn program(self, function: &Function) -> CpuProgram<Function> {
        let evaluator = Arc::new(Evaluator::on(
            function,
            Target {
                plan_chain: Some(Arc::new(super::plan_bands)),
                can_select: true,
                calls_closures: true,
                ..Target::built_in(self)
            },
        ));
        CpuProgram { function: function.clone(), kept: Kept::Function(evaluator, self) }
    }
}

impl Backend<&Function> for Cpu {
    type Error = Infallible;
    type Program = CpuProgram<Function>;

    fn create_program(&self, function: &Function) -> Result<Self::Program, Infallible> {
        Ok(CpuDevice::Best.program(function))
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
        Ok(CpuDevice::Named(*self).program(function))
    }
}

takes_function_by_value!(Cpu);
takes_function_by_value!(Tier);

impl CpuProgram<Function> {
    pub(super) fn parts(&self) -> (&Evaluator, CpuDevice) {
        match &self.kept {
            Kept::Function(evaluator, device) => (evaluator, *device),
            Kept::Closure(_) => unreachable!("a function is not a closure"),
        }
    }
}

impl Evaluate for CpuProgram<Function> {
    fn evaluator(&self) -> &Evaluator {
        self.parts().0
    }
}

impl Device for CpuDevice {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(CpuKernel::new(kernel.clone(), self.policy()?)))
    }
}

impl DeviceKernel for CpuKernel {
    fn plan(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Launch> {
        layout.check_on_host()?;
        debug_assert!(self.kernel.tables() <= layout.tables.len());
        let (layout, settled) = (layout.clone(), OnceLock::<Plan>::new());
        // While better code is still to come, each run counts towards it and plans afresh.
        Ok(Box::new(move |pass| match settled.get() {
            Some(plan) => plan.run(pass),
            None => {
                let mut picker = CodePicker::default();
                let plan = Plan::new(&self, &layout, &mut picker)?;
                if picker.is_provisional { plan.run(pass) } else { fork::once(&settled, || plan).run(pass) }
            }
        }))
    }

    fn listing(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Option<String>> {
        let mut picker = CodePicker::for_listing();
        Plan::new(&self, layout, &mut picker)?;
        Ok(picker.listing)
    }
}

/// How the CPU runs the passes of one kernel and one layout.
pub(super) enum Plan {
    Small(Small),
    Map(Map),
    Rows(Rows),
    Picked(Box<Picked>),
    Reduce(Box<Reduce>),
    Turned(Box<Turned>),
    Tallies(Box<Tallies>),
    Scan(Box<Scan>),
    Select(Box<Select>),
    Tabulated(Box<Tabulated>),
}

impl Plan {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Plan> {
        if layout.states > 0 {
            return Ok(Plan::Scan(Box::new(Scan::new(kernel, layout, picker)?)));
        }
        if layout.selects() {
            return Ok(Plan::Select(Box::new(Select::new(kernel, layout, picker)?)));
        }
        let is_element_wise = layout.tallies.is_empty() && layout.reductions.is_empty();
        if is_element_wise && let Some(picked) = Picked::new(kernel, layout, picker)? {
            return Ok(Plan::Picked(Box::new(picked)));
        }
        Ok(match Tabulated::new(kernel, layout, picker)? {
            Some(tabulated) => Plan::Tabulated(Box::new(tabulated)),
            None if !layout.tallies.is_empty() => Plan::Tallies(Box::new(Tallies::new(kernel, layout, picker)?)),
            None if !layout.reductions.is_empty() => match Turned::new(kernel, layout, picker)? {
                Some(turned) => Plan::Turned(Box::new(turned)),
                None => Plan::Reduce(Box::new(Reduce::new(kernel, layout, picker)?)),
            },
            None => match Rows::new(kernel, layout, picker)? {
                Some(rows) => Plan::Rows(rows),
                None => {
                    let map = Map::new(kernel, layout, picker)?;
                    map.as_small().map_or(Plan::Map(map), Plan::Small)
                }
            },
        })
    }

    #[inline]
    pub fn run(&self, pass: &Pass) -> Result<()> {
        match self {
            Plan::Small(small) => small.run(pass),
            Plan::Map(map) => map.run(pass),
            Plan::Rows(rows) => rows.run(pass),
            Plan::Picked(picked) => picked.run(pass),
            Plan::Reduce(reduce) => reduce.run(pass),
            Plan::Turned(turned) => turned.run(pass),
            Plan::Tallies(tallies) => tallies.run(pass),
            Plan::Scan(scan) => scan.run(pass),
            Plan::Select(select) => select.run(pass),
            Plan::Tabulated(tabulated) => tabulated.run(pass),
        }
    }
}

/// What the threads share of a pass. Its inputs and tables are readable.
#[derive(Clone, Copy)]
pub(super) struct SharedPass<'a> {
    pub starts: &'a [Start],
    pub params: &'a [u64],
    pub tables: &'a [HostTable],
    pub control: Control<'a>,
    pub faults: &'a Faults<'a>,
}

impl<'a> SharedPass<'a> {
    /// `tables` are [the pass's](HostTable::all_of).
    #[inline]
    pub fn new(pass: &Pass<'a>, tables: &'a [HostTable]) -> Self {
        SharedPass {
            starts: pass.starts(),
            params: pass.params(),
            tables,
            control: pass.control(),
            faults: pass.faults(),
        }
    }

    /// A batch of the pass that neither streams nor prefetches.
    #[inline]
    pub fn batch(&self, arrays: &'a [*mut u8], points: usize, scratch: *mut u8) -> Batch<'a> {
        let plain = Batch::plain(arrays, self.params, points, scratch);
        Batch { tables: self.tables, cancelled: cancel_flag(self.control), ..plain }
    }
}

impl Stop {
    #[cold]
    pub(super) fn into_error(self, faults: &Faults) -> Error {
        match self {
            Stop::Cancelled => Error::Cancelled,
            Stop::Raised(raised) => faults(raised),
        }
    }
}
