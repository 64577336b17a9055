//! What a back end implements: running one kernel at every point of a shape, which is called a *pass*.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use pointfuse_dyn::ir::{self, Raised};
use pointfuse_dyn::plan::{Reduction, Tally};

use super::backlog::Backlog;
use crate::array::copy::{Run, gather, scatter};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::index_of;
use crate::array::{Space, Start, zeroed};
use crate::monitor::Control;
use crate::{DType, Error, Result};

/// Somewhere that kernels run. An [`Evaluator`](crate::Evaluator) does the rest of a back end's work.
pub trait Device: Send + Sync {
    /// Makes what the device keeps for a kernel, such as its compiled code. Passes of every layout share it.
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>>;
}

/// A kernel that a [`Device`] has loaded.
pub trait DeviceKernel: Send + Sync {
    /// Decides how to run the passes that have this layout.
    fn plan(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Launch>;

    /// The code that such passes run once they have come often, for people to read.
    fn listing(self: Arc<Self>, _layout: &Arc<PassLayout>) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Runs a pass of the layout that it was planned for, and returns when every output is written.
pub type Launch = Box<dyn Fn(&Pass) -> Result<()> + Send + Sync>;

/// All that is known of a pass before its addresses are.
///
/// Its points are numbered in row-major order. In a reduction, each run of [`terms`](Self::terms) points gives one
/// element of each output; otherwise each point does. In a scan, each point reads what the one before it along the last
/// axis has written: see [`states`](Self::states).
#[derive(Clone, Debug)]
pub struct PassLayout {
    /// The kernel's inputs, then its outputs. It has at least one point.
    pub(crate) nest: Nest,
    /// How many of the operands are inputs.
    pub(crate) inputs: usize,
    pub(crate) reductions: Vec<&'static Reduction>,
    /// How many of the last axes are reduced. Outputs have no stride along them. A reduction has at least one
    /// reduced axis and one other.
    pub(crate) reduced_axes: usize,
    /// How many of the first inputs, and of the first outputs, are the states of a scan. A scan has at least two axes.
    pub(crate) states: usize,
    /// Whether an output overwrites an input, so that no point may be computed twice. The two then have the same
    /// element at every point, and the kernel loads everything before it stores anything.
    pub(crate) in_place: bool,
    /// What the kernel [gathers](ir::Op::Gather) from. No output shares memory with one.
    pub(crate) tables: Vec<PassTable>,
    /// If there are any, the kernel's outputs go through these to the last of the tables, and the nest has only inputs.
    pub(crate) tallies: Vec<Tally>,
    /// What it must know of the rest, if it is only a few of the rows of a chain.
    pub(crate) band: Option<Band>,
}

/// How a pass over a few rows is to use the cache, for the sake of the whole chain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Band {
    /// Whether its outputs had better bypass the cache. The chain then sees to the fence.
    pub streams: bool,
    /// How many bytes past its inputs lie the rows that it is to prefetch, or 0.
    pub lookahead: usize,
}

/// Elements that lie side by side in the host's byte order, any of which a point may read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PassTable {
    /// The number of the run's array that holds them.
    pub array: usize,
    /// The host's memory or a device's.
    pub space: Space,
    /// The position of the first, counted from the [`Start`] of that array.
    pub origin: isize,
    pub dtype: DType,
    /// At least 1.
    pub count: usize,
}

impl PassTable {
    /// Its elements as an operand of the shape `[count]`.
    pub fn operand(&self) -> Operand {
        let PassTable { array, space, origin, dtype, .. } = *self;
        Operand { array, space, origin, dtype, swapped: false, strides: smallvec::smallvec![dtype.size() as isize] }
    }
}

impl PassLayout {
    /// That of element-wise work whose outputs overwrite none of the `inputs`, which are the nest's first operands.
    pub(crate) fn element_wise(nest: Nest, inputs: usize) -> PassLayout {
        PassLayout {
            nest,
            inputs,
            reductions: Vec::new(),
            reduced_axes: 0,
            states: 0,
            in_place: false,
            tables: Vec::new(),
            tallies: Vec::new(),
            band: None,
        }
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.nest.points()
    }

    /// The reductions, each of which takes as many of the kernel's outputs as it has fields. Element-wise work has none.
    pub fn reductions(&self) -> &[&'static Reduction] {
        &self.reductions
    }

    /// The tallies, each with the number of its [table](Self::tables). If there are any, the pass has no arrays for its
    /// outputs. Each tally takes [some](Tally::outputs) of them, and combines them with what its table holds.
    pub fn tallies(&self) -> impl ExactSizeIterator<Item = (usize, Tally)> {
        (self.tables.len() - self.tallies.len()..self.tables.len()).zip(self.tallies.iter().copied())
    }

    /// How many of the kernel's first inputs are the *states* of a scan. Any other pass has none.
    ///
    /// As many of its first outputs are the same arrays. They have one element for each *series*, which is a run of
    /// [`steps`](Self::steps) points. So each point of a series must be written before the next is read.
    pub fn states(&self) -> usize {
        self.states
    }

    /// How many points each series of a scan has. In any other pass it is 1.
    pub fn steps(&self) -> usize {
        if self.states > 0 { self.nest.shape[self.nest.shape.len() - 1] } else { 1 }
    }

    /// Whether the operand with this number is a state, as an input or as an output.
    pub(crate) fn is_state(&self, operand: usize) -> bool {
        operand.checked_sub(self.inputs).unwrap_or(operand) < self.states
    }

    /// How many points go into each element of an output.
    pub fn terms(&self) -> usize {
        self.nest.shape[self.kept_axes()..].iter().product()
    }

    /// The type of the elements of each table that the kernel may [gather](ir::Op::Gather) from, and their number.
    pub fn tables(&self) -> impl ExactSizeIterator<Item = (DType, usize)> {
        self.tables.iter().map(|table| (table.dtype, table.count))
    }

    /// Where each of its operands and tables is.
    pub(crate) fn spaces(&self) -> impl Iterator<Item = Space> {
        self.nest.operands.iter().map(|operand| operand.space).chain(self.tables.iter().map(|table| table.space))
    }

    /// The bytes of all its tables.
    #[cfg(feature = "gpu")]
    pub(crate) fn table_bytes(&self) -> usize {
        self.tables().map(|(dtype, count)| dtype.size() * count).sum()
    }

    /// Whether its outputs had better bypass the cache.
    #[cfg(feature = "dyn_cpu_backend")]
    pub(crate) fn streams(&self) -> bool {
        let is_large = crate::array::copy::stream::pays(self.nest.bytes());
        !self.in_place && self.band.map_or(is_large, |band| band.streams)
    }

    /// Whether it has a reduction that only the CPU can run.
    #[cfg(any(feature = "dyn_cpu_backend", feature = "gpu"))]
    pub(crate) fn selects(&self) -> bool {
        self.reductions.iter().any(|reduction| reduction.selects())
    }

    /// How many of the first axes are not reduced.
    pub(crate) fn kept_axes(&self) -> usize {
        self.nest.shape.len() - self.reduced_axes
    }

    pub(crate) fn inputs(&self) -> &[Operand] {
        &self.nest.operands[..self.inputs]
    }

    pub(crate) fn outputs(&self) -> &[Operand] {
        &self.nest.operands[self.inputs..]
    }

    /// Refuses arrays that the CPU cannot reach.
    pub(crate) fn check_on_host(&self) -> Result<()> {
        self.nest.operands.iter().try_for_each(Operand::check_on_host)?;
        self.tables.iter().try_for_each(|table| table.operand().check_on_host())
    }
}

/// One run of a kernel, with the memory that it reads and writes.
///
/// Holding a `Pass` is proof that every element of its layout is valid, and that nothing else uses its outputs.
pub struct Pass<'a> {
    layout: &'a PassLayout,
    starts: &'a [Start],
    params: &'a [u64],
    control: Control<'a>,
    faults: &'a Faults<'a>,
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    backlog: Option<&'a Backlog>,
    /// `write` takes `&self`, so threads must not share a pass.
    one_thread: PhantomData<Cell<()>>,
}

/// Gives the error for whatever a kernel may raise.
pub(crate) type Faults<'a> = dyn Fn(Raised) -> Error + Sync + 'a;

impl<'a> Pass<'a> {
    /// This is the step at which addresses are vouched for. All that takes a `Pass` relies on it.
    ///
    /// # Safety
    ///
    /// With these `starts`, every element of the layout's inputs and tables must be readable for `'a`, and every
    /// element of its outputs and tallied tables writable and used by nothing else. An output may share memory with an input only if the
    /// layout is in place, and then only as that describes.
    #[inline]
    pub(crate) unsafe fn new(
        layout: &'a PassLayout,
        starts: &'a [Start],
        params: &'a [u64],
        control: Control<'a>,
        faults: &'a Faults<'a>,
    ) -> Pass<'a> {
        Pass { layout, starts, params, control, faults, backlog: None, one_thread: PhantomData }
    }

    /// Lets a GPU leave the pass's work in a backlog.
    ///
    /// # Safety
    ///
    /// The pass's elements on a device must stay valid until that work has ended or the backlog is dropped.
    #[inline]
    pub(crate) unsafe fn with_backlog(self, backlog: &'a Backlog) -> Pass<'a> {
        Pass { backlog: Some(backlog), ..self }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn backlog(&self) -> Option<&'a Backlog> {
        self.backlog
    }

    /// Its layout.
    #[inline]
    pub fn layout(&self) -> &'a PassLayout {
        self.layout
    }

    /// The bits of each of the kernel's parameters.
    #[inline]
    pub fn params(&self) -> &'a [u64] {
        self.params
    }

    /// The error to give when a point [raises](ir::Op::Raise) a fault.
    pub fn fault(&self, raised: impl Into<Raised>) -> Error {
        (self.faults)(raised.into())
    }

    /// Tells the run's [`Monitor`](crate::Monitor) that so many more points are done. It fails if the run was cancelled.
    pub fn advance(&self, points: usize) -> Result<()> {
        self.control.advance(points);
        self.control.check()
    }

    /// The elements of one of the kernel's inputs at these points, packed and in the host's byte order.
    pub fn read(&self, input: usize, points: Range<usize>) -> Result<Vec<u8>> {
        self.read_from(self.layout.inputs().get(input), &self.layout.nest.shape, points)
    }

    /// All the elements of one of the layout's [tables](PassLayout::tables), likewise.
    pub fn read_table(&self, table: usize) -> Result<Vec<u8>> {
        let table = self.layout.tables.get(table);
        let count = table.map_or(0, |table| table.count);
        self.read_from(table.map(PassTable::operand).as_ref(), &[count], 0..count)
    }

    /// `operand` must be one that the pass vouches for over `shape`.
    fn read_from(&self, operand: Option<&Operand>, shape: &[usize], points: Range<usize>) -> Result<Vec<u8>> {
        let operand = self.reach(operand, shape, &points)?;
        let (count, bytes) = (points.len(), points.len() * operand.dtype.size());
        let mut buffer: Vec<u128> = zeroed(bytes.div_ceil(16))?;
        let run = Run { shape, index: &index_of(shape, points.start), count };
        // SAFETY: the pass vouches for the operand, the run lies within it, and the aligned buffer has room for the run.
        unsafe { gather(&operand, run, buffer.as_mut_ptr().cast(), count) };
        Ok(bytemuck::cast_slice(&buffer)[..bytes].to_vec())
    }

    /// Writes packed elements to one of the kernel's outputs, from its element number `first` on.
    pub fn write(&self, output: usize, first: usize, elements: &[u8]) -> Result<()> {
        let shape = &self.layout.nest.shape[..self.layout.kept_axes()];
        self.write_to(self.layout.outputs().get(output), shape, first, elements)
    }

    /// Writes all the elements of the table of one of the layout's [tallies](PassLayout::tallies), likewise.
    pub fn write_table(&self, table: usize, elements: &[u8]) -> Result<()> {
        let table = self.layout.tallies().find(|&(own, _)| own == table).map(|_| self.layout.tables[table]);
        let count = table.map_or(0, |table| table.count);
        self.write_to(table.as_ref().map(PassTable::operand).as_ref(), &[count], 0, elements)
    }

    /// `operand` must be one that the pass may write over `shape`.
    fn write_to(&self, operand: Option<&Operand>, shape: &[usize], first: usize, elements: &[u8]) -> Result<()> {
        let count = operand.map_or(0, |operand| elements.len() / operand.dtype.size());
        let mut operand = self.reach(operand, shape, &(first..first.saturating_add(count)))?;
        operand.strides.truncate(shape.len());
        let mut buffer: Vec<u128> = zeroed(elements.len().div_ceil(16))?;
        for (to, &byte) in bytemuck::cast_slice_mut::<_, u8>(&mut buffer).iter_mut().zip(elements) {
            *to = if operand.dtype == DType::Bool { u8::from(byte != 0) } else { byte };
        }
        // SAFETY: the pass vouches for the operand, the run lies within it, and the aligned buffer holds valid elements.
        unsafe { scatter(&operand, Run { shape, index: &index_of(shape, first), count }, buffer.as_mut_ptr().cast()) };
        Ok(())
    }

    /// The operand with its address, if there is one, the CPU can reach it, and `elements` are some of those of `shape`.
    fn reach(&self, operand: Option<&Operand>, shape: &[usize], elements: &Range<usize>) -> Result<Operand> {
        match operand {
            Some(operand) if !elements.is_empty() && elements.end <= shape.iter().product() => {
                operand.check_on_host().map(|()| operand.placed(self.starts))
            }
            _ => Err(Error::Argument(format!("the pass has no such array, or not its elements {elements:?}"))),
        }
    }

    /// Panics unless this is the very layout that the pass has, and so vouches for.
    #[inline]
    pub(crate) fn assert_layout(&self, planned: &PassLayout) {
        assert!(std::ptr::eq(self.layout, planned), "a pass is launched with the plan of another");
    }

    /// Where each array of the run starts.
    #[inline]
    pub(crate) fn starts(&self) -> &'a [Start] {
        self.starts
    }

    #[inline]
    pub(crate) fn control(&self) -> Control<'a> {
        self.control
    }

    #[inline]
    pub(crate) fn faults(&self) -> &'a Faults<'a> {
        self.faults
    }

    /// Runs some of the points with `kernel`. Of a reduction, that leaves in the outputs the results for those points alone.
    #[cfg(feature = "gpu")]
    pub(crate) fn run_part(&self, kernel: &Arc<dyn DeviceKernel>, mut points: Range<usize>) -> Result<()> {
        while !points.is_empty() {
            let slab = crate::Slab::new(&self.layout.nest.shape, points.start, points.len());
            let mut layout = self.layout.clone();
            layout.nest.narrow(0, slab.corner(), slab.extents());
            let layout = Arc::new(layout);
            // A box has only elements of the whole, so this pass vouches for it.
            kernel.clone().plan(&layout)?(&Pass { layout: &layout, ..*self })?;
            points.start += slab.points();
        }
        Ok(())
    }
}
