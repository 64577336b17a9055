//! Turns the stages of a plan into passes, for arguments and outputs whose layouts are known.
//!
//! The arrays of a run are numbered: first the arguments, then the outputs, then those that the run makes for itself.

use std::ops::Range;
use std::sync::Arc;

use pointfuse_dyn::ir::{self, Op, Ty};
use pointfuse_dyn::plan::{Folded, Reduction, ShapeRule, Sink, Source, Stage};
use smallvec::SmallVec;

use super::alias::Aliasing;
use super::prepared::{check_count, reduced_axes};
use super::specialise::{Form, StageKernel};
use super::{DeviceKernel, ExplainedPass, Launch, PassLayout, Prepared};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Dims, Shown, dims};
use crate::array::{Space, Strided};
use crate::{DType, Error, OutRef, Result};

/// The passes of a [`Prepared`] call, in order, for one layout of its outputs.
pub(super) struct Schedule {
    /// The layout of each view that is written, and how many of its axes are [stacked](OutRef::stacked).
    outs: Vec<(Strided, usize)>,
    aliasing: Aliasing,
    /// The arrays that the run makes for itself.
    pub own_arrays: Vec<OwnArray>,
    /// The bytes of those that are on the host, which share one block.
    pub host_bytes: usize,
    pub passes: Vec<ScheduledPass>,
    /// The points of all the passes.
    pub points: usize,
}

pub(super) enum OwnArray {
    /// So many bytes into the run's block of host memory.
    Host { offset: usize },
    /// A row-major array in the memory of a GPU.
    Resident { device: u64, dtype: DType, shape: Dims<usize> },
    /// A counter that gives each point's row-major position in the whole that the run is a shard of.
    Positions(Strided),
}

pub(super) struct ScheduledPass {
    pub layout: Arc<PassLayout>,
    pub launch: Launch,
    /// Where each of the kernel's uniform inputs comes from.
    pub uniforms: Vec<Uniform>,
    /// The kernel, unless the pass only copies or fills an array.
    pub kernel: Option<Arc<StageKernel>>,
}

/// A value that is the same at every point of a pass.
pub(super) enum Uniform {
    /// The only element of an array on the host.
    Element(Operand),
    /// How many terms a reduction has.
    Count(usize),
    /// A plain number, a range's ends or a setting, which each call gives.
    Given(Source),
}

impl Schedule {
    pub fn new(prepared: &Prepared, outs: Vec<(Strided, usize)>, aliasing: Aliasing) -> Result<Schedule> {
        let plan = &prepared.specialised.plan;
        let numbered = |(array, layout): (usize, &Option<Strided>)| Some(Part::whole(array, layout.as_ref()?));
        let mut scheduler = Scheduler {
            prepared,
            arguments: prepared.arrays.iter().enumerate().map(numbered).collect(),
            outputs: output_parts(prepared, &outs)?,
            temporaries: vec![None; plan.temporaries.len()],
            terms: vec![0; plan.temporaries.len()],
            positions: None,
            schedule: Schedule { outs, aliasing, own_arrays: Vec::new(), host_bytes: 0, passes: Vec::new(), points: 0 },
        };
        for input in scheduler.schedule.aliasing.copied.clone() {
            scheduler.copy_argument(input)?;
        }
        let stages = plan.stages.len() - usize::from(scheduler.reduce_straight_into_outputs());
        plan.stages[..stages].iter().enumerate().try_for_each(|(number, stage)| scheduler.add_stage(number, stage))?;
        Ok(scheduler.schedule)
    }

    /// Whether it was made for outputs like these, which share memory with the arguments in this way.
    #[inline]
    pub fn fits(&self, outs: &[OutRef], aliasing: &Aliasing) -> bool {
        let is_alike = |((layout, stacked), out): (&(Strided, usize), &OutRef)| {
            layout.has_layout_of(&out.array) && *stacked == out.stacked
        };
        self.outs.len() == outs.len() && self.outs.iter().zip(outs).all(is_alike) && self.aliasing.same_as(aliasing)
    }

    pub fn explain(&self) -> Result<Vec<ExplainedPass>> {
        let explain = |(pass, kernel): (&ScheduledPass, &Arc<StageKernel>)| {
            let setup = kernel.hoisted.as_ref().map(|hoisted| &hoisted.setup);
            Ok(ExplainedPass {
                reduces: !pass.layout.reductions.is_empty(),
                setup: setup.filter(|setup| !setup.outputs().is_empty()).map(ir::Kernel::to_string),
                kernel: kernel.body.clone(),
                code: kernel.loaded.clone().listing(&pass.layout)?,
            })
        };
        self.passes.iter().filter_map(|pass| Some((pass, pass.kernel.as_ref()?))).map(explain).collect()
    }
}

/// All or some of one of the run's arrays.
#[derive(Clone)]
struct Part {
    array: usize,
    /// Its origin counts from the start of that array.
    layout: Strided,
}

impl Part {
    fn whole(array: usize, layout: &Strided) -> Part {
        Part { array, layout: Strided { origin: 0, ..layout.clone() } }
    }

    fn operand(&self, rank: usize) -> Operand {
        Operand { array: self.array, ..Operand::new(&self.layout, rank) }
    }
}

/// Where each of the function's outputs goes, once each view has been checked against its type and shape.
fn output_parts(prepared: &Prepared, outs: &[(Strided, usize)]) -> Result<Vec<Part>> {
    let results = |(view, stacked): &(Strided, usize)| view.shape[..*stacked].iter().product::<usize>();
    check_count(prepared.outputs().len(), outs.iter().map(results).fold(0, usize::saturating_add))?;
    let mut parts = Vec::with_capacity(prepared.outputs().len());
    for (number, out @ (view, stacked)) in outs.iter().enumerate() {
        let (stack, shape) = view.shape.split_at(*stacked);
        for result in 0..results(out) {
            let index = shape::index_of(stack, result);
            let origin = std::iter::zip(&index, &view.strides).map(|(&at, stride)| at as isize * stride).sum();
            let layout = Strided { origin, shape: dims(shape), strides: dims(&view.strides[*stacked..]), ..*view };
            parts.push(Part { array: prepared.arrays.len() + number, layout });
        }
    }
    for ((dtype, shape), Part { layout, .. }) in prepared.outputs().zip(&parts) {
        if dtype != layout.dtype || !shape::same(shape, &layout.shape) {
            let (wanted, given, stored) = (Shown(shape), Shown(&layout.shape), layout.dtype);
            let message =
                format!("the result is {dtype} of shape {wanted}, but the output is {stored} of shape {given}");
            return Err(Error::Shape(message));
        }
    }
    Ok(parts)
}

struct Scheduler<'a> {
    prepared: &'a Prepared,
    schedule: Schedule,
    /// What is read for each input, unless it is a plain number.
    arguments: Vec<Option<Part>>,
    outputs: Vec<Part>,
    /// Each of the plan's temporaries once it has a place, and how many terms go into each of its elements.
    temporaries: Vec<Option<Part>>,
    terms: Vec<usize>,
    positions: Option<Part>,
}

/// What a kernel's input reads.
enum Read {
    Uniform(Uniform),
    Array(Operand),
}

impl Scheduler<'_> {
    fn add_stage(&mut self, number: usize, stage: &Stage) -> Result<()> {
        let shape = &self.prepared.shapes[stage.shape];
        let (mut operands, mut uniforms, mut uniform) = (SmallVec::new(), Vec::new(), SmallVec::new());
        for &source in &stage.reads {
            let read = self.read(source, shape.len())?;
            uniform.push(matches!(read, Read::Uniform(_)));
            match read {
                Read::Uniform(value) => uniforms.push(value),
                Read::Array(operand) => operands.push(operand),
            }
        }
        let (inputs, mut reductions, mut reduced) = (operands.len(), Vec::new(), 0..0);
        match &stage.sink {
            Sink::Store(outputs) => operands.extend(outputs.iter().map(|&at| self.outputs[at].operand(shape.len()))),
            Sink::Fold { axis, folds } => {
                reduced = reduced_axes(shape, *axis)?;
                for folded in folds {
                    reductions.push(folded.reduction);
                    self.add_results(folded, shape, reduced.clone(), &mut operands)?;
                }
            }
        }
        if shape.contains(&0) {
            return Ok(());
        }
        let nest = Nest { shape: dims(shape), operands };
        let in_place = self.schedule.aliasing.in_place && reductions.is_empty();
        // At a lone point all the work is uniform, and compiled code does it sooner than the host's plain evaluator.
        let is_lone_point =
            inputs == 0 && nest.points() == 1 && nest.operands.iter().all(|output| output.space == Space::Host);
        let form = Form { uniform, hoists: !is_lone_point, stores_last: in_place && stage.kernel.outputs().len() > 1 };
        let kernel = self.prepared.specialised.kernel(number, form, &*self.prepared.target.device)?;
        let layout = simplified(PassLayout { reductions, in_place, ..PassLayout::element_wise(nest, inputs) }, reduced);
        self.add_pass(layout, kernel.loaded.clone(), uniforms, Some(kernel))
    }

    fn add_pass(
        &mut self,
        layout: PassLayout,
        loaded: Arc<dyn DeviceKernel>,
        uniforms: Vec<Uniform>,
        kernel: Option<Arc<StageKernel>>,
    ) -> Result<()> {
        let layout = Arc::new(layout);
        let launch = loaded.plan(&layout)?;
        self.schedule.points = self.schedule.points.saturating_add(layout.points());
        self.schedule.passes.push(ScheduledPass { layout, launch, uniforms, kernel });
        Ok(())
    }

    /// Adds a pass that is not one of the plan's, over parts of one shape. The last is its output.
    fn add_extra_pass(&mut self, kernel: ir::Kernel, parts: &[&Part]) -> Result<()> {
        let shape = parts[0].layout.shape.clone();
        if shape.contains(&0) {
            return Ok(());
        }
        let nest = Nest { operands: parts.iter().map(|part| part.operand(shape.len())).collect(), shape };
        let layout = PassLayout::element_wise(nest, parts.len() - 1);
        let loaded = self.prepared.target.device.load(&Arc::new(kernel))?;
        self.add_pass(simplified(layout, 0..0), loaded, Vec::new(), None)
    }

    fn read(&mut self, source: Source, rank: usize) -> Result<Read> {
        let part = match source {
            Source::Input(input) => self.arguments[input].as_ref(),
            Source::Temporary(index) => self.temporaries[index].as_ref(),
            Source::Element => Some(self.positions()?),
            Source::Count(index) => return Ok(Read::Uniform(Uniform::Count(self.terms[index]))),
            _ => None,
        };
        Ok(match part {
            None => Read::Uniform(Uniform::Given(source)),
            Some(part) if part.layout.is_single() && part.layout.space.device().is_none() => {
                Read::Uniform(Uniform::Element(part.operand(0)))
            }
            Some(part) => Read::Array(part.operand(rank)),
        })
    }

    /// Gives each field of a reduction over the `reduced` axes of `shape` a place, and adds it to `operands`.
    fn add_results(
        &mut self,
        &Folded { reduction, temporary }: &Folded,
        shape: &[usize],
        reduced: Range<usize>,
        operands: &mut SmallVec<[Operand; 4]>,
    ) -> Result<()> {
        let (prepared, terms) = (self.prepared, shape[reduced.clone()].iter().product());
        let result_shape = &prepared.shapes[prepared.specialised.plan.temporaries[temporary].shape];
        // One number is better on the host, where later stages hoist the work that uses it.
        let stays_resident = terms > 0 && result_shape.iter().product::<usize>() > 1;
        let device = prepared.arrays.iter().flatten().find_map(|array| array.space.device()).filter(|_| stays_resident);
        let mut kept = dims(shape);
        kept[reduced].fill(1);
        for (index, &dtype) in (temporary..).zip(reduction.fields()) {
            let part = self.temporaries[index].take().unwrap_or_else(|| self.new_array(dtype, result_shape, device));
            let layout = Strided::packed(part.layout.space, part.layout.origin, dtype, &kept);
            operands.push(Part { layout, ..part }.operand(shape.len()));
            if terms == 0 && index == temporary {
                self.add_extra_pass(result_of_nothing(reduction)?, &[&part])?;
            }
            (self.temporaries[index], self.terms[index]) = (Some(part), terms);
        }
        Ok(())
    }

    /// If the plan is one stage of reductions and one that only copies their results out, makes the outputs the
    /// temporaries, and says that the second stage is not needed.
    fn reduce_straight_into_outputs(&mut self) -> bool {
        let plan = &self.prepared.specialised.plan;
        let [reducing, Stage { kernel, reads, sink: Sink::Store(outputs), .. }] = &plan.stages[..] else {
            return false;
        };
        // The time of a loop is found by reducing some of its points first, and such results must not be seen.
        let is_suited = matches!(reducing.sink, Sink::Fold { .. }) && !reducing.kernel.has_loop();
        // With a load and a store for each output and nothing else, no two share a temporary.
        let only_copies = reads.len() == outputs.len() && kernel.insts().len() == 2 * outputs.len();
        if !is_suited || !only_copies || self.schedule.aliasing.in_place {
            return false;
        }
        let destination = |store: &ir::Inst| {
            let (Op::Store(slot), Op::Load(input)) = (store.op, kernel[store.args[0]].op) else { return None };
            let Source::Temporary(index) = reads[input as usize] else { return None };
            let (out, buffer) = (&self.outputs[outputs[slot as usize]], plan.temporaries[index]);
            let packed = Strided::packed(out.layout.space, 0, buffer.dtype, &self.prepared.shapes[buffer.shape]);
            out.layout.has_layout_of(&packed.borrowed()).then(|| (index, out.clone()))
        };
        let stores = kernel.insts().iter().filter(|inst| inst.op.is_store());
        let Some(destinations) = stores.map(destination).collect::<Option<Vec<_>>>() else { return false };
        destinations.into_iter().for_each(|(index, out)| self.temporaries[index] = Some(out));
        true
    }

    /// Has later passes read a copy of this argument.
    fn copy_argument(&mut self, input: usize) -> Result<()> {
        let original = self.arguments[input].take().expect("only an array shares memory");
        let Strided { dtype, ref shape, space, .. } = original.layout;
        let copy = self.new_array(dtype, shape, space.device());
        self.add_extra_pass(ir::Kernel::identity(&[dtype]), &[&original, &copy])?;
        self.arguments[input] = Some(copy);
        Ok(())
    }

    /// A row-major array of the run's own: on `device` if there is one and the back end can allocate there.
    fn new_array(&mut self, dtype: DType, shape: &[usize], device: Option<u64>) -> Part {
        if let Some(device) = device.filter(|_| self.prepared.target.allocate_resident.is_some()) {
            let layout = Strided::packed(Space::Device { device, buffer: 0 }, 0, dtype, shape);
            return self.own(OwnArray::Resident { device, dtype, shape: dims(shape) }, &layout);
        }
        let (offset, bytes) = (self.schedule.host_bytes, shape.iter().product::<usize>() * dtype.size());
        self.schedule.host_bytes = offset.saturating_add(bytes.next_multiple_of(size_of::<u128>()));
        self.own(OwnArray::Host { offset }, &Strided::packed(Space::Host, 0, dtype, shape))
    }

    fn own(&mut self, array: OwnArray, layout: &Strided) -> Part {
        self.schedule.own_arrays.push(array);
        Part::whole(self.arguments.len() + self.schedule.outs.len() + self.schedule.own_arrays.len() - 1, layout)
    }

    fn positions(&mut self) -> Result<&Part> {
        if self.positions.is_none() {
            let shape = self.prepared.shape(&ShapeRule::Run)?;
            let whole = self.prepared.whole_shape().unwrap_or(&shape);
            shape::count(whole)?;
            let layout = Strided { shape: dims(&shape), ..Strided::packed(Space::Counter, 0, DType::I64, whole) };
            self.positions = Some(self.own(OwnArray::Positions(layout.clone()), &layout));
        }
        Ok(self.positions.as_ref().expect("it was just made"))
    }
}

/// The kernel that stores the result of a reduction of no elements.
fn result_of_nothing(reduction: &Reduction) -> Result<ir::Kernel> {
    let no_value = || Error::Shape(format!("`{}` of no elements has no value", reduction.name()));
    let (dtype, mut builder) = (reduction.fields()[0], ir::Builder::with_capacity(4));
    let parts = reduction.of_nothing().ok_or_else(no_value)?.map(|bits| builder.constant(Ty::of(dtype), bits));
    builder.store(dtype, &parts[..dtype.parts()]);
    Ok(builder.finish())
}

/// The same pass with its `reduced` axes last, the others in the order of memory, and as few of each as can be.
fn simplified(mut layout: PassLayout, reduced: Range<usize>) -> PassLayout {
    let nest = &mut layout.nest;
    let rank = nest.shape.len();
    let kept = rank - reduced.len();
    if !layout.reductions.is_empty() {
        // Where no order changes the result, memory's own is the quickest.
        if kept == 0 && !layout.reductions.iter().any(|reduction| reduction.order_matters()) {
            nest.sort(rank);
        }
        if reduced.end < rank {
            nest.permute(&(0..reduced.start).chain(reduced.end..rank).chain(reduced).collect::<Dims<_>>());
        }
        layout.reduced_axes = nest.merge(kept..rank);
    }
    if kept != 1 {
        nest.sort(kept);
        nest.merge(0..kept);
    }
    layout
}
