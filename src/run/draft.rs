//! Turns the stages of a plan into passes over the arrays of a call. They are *drafts*: no device has seen them yet.
//!
//! The arrays of a run are numbered: first the arguments, then the outputs, then those that the run makes for itself.

use std::sync::Arc;

use foldhash::HashSet;
use pointfuse_dyn::arrange::{Domain, Region};
use pointfuse_dyn::ir::{self, Op, Ty};
use pointfuse_dyn::plan::{Array, Destination, Folded, Reduction, Sink, Source, Stage, Tallied};
use smallvec::SmallVec;

use super::alias::Aliasing;
use super::memory::OwnArray;
use super::prepared::check_count;
use super::schedule::OutLayout;
use super::specialise::{Form, StageKernel};
use super::{DeviceKernel, PassLayout, PassTable, Prepared, scan};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{self, Dims, Shown, dims};
use crate::array::{Space, Strided};
use crate::{DType, Error, Result};

/// A pass whose axes are still those of its stage.
pub(super) struct Draft {
    /// Its `reduced_axes` are not set.
    pub layout: PassLayout,
    /// For each axis, whether it is reduced.
    pub reduced: Dims<bool>,
    pub body: Arc<ir::Kernel>,
    pub loaded: Arc<dyn DeviceKernel>,
    /// Where each of the kernel's uniform inputs comes from.
    pub uniforms: Vec<Uniform>,
    /// The stage's kernel, unless the pass only copies or fills an array.
    pub kernel: Option<Arc<StageKernel>>,
}

/// A value that is the same at every point of a pass.
#[derive(Clone)]
pub(super) enum Uniform {
    /// One element of an array on the host.
    Element(Operand),
    /// How many terms a reduction has.
    Count(usize),
    /// A plain number, a size, a range's ends or a setting.
    Given(Source),
}

impl Draft {
    /// The arrays that it reads other than as operands: one element of each, or any element.
    pub fn other_reads(&self) -> impl Iterator<Item = usize> {
        let element =
            |uniform: &Uniform| if let Uniform::Element(operand) = uniform { Some(operand.array) } else { None };
        self.uniforms.iter().filter_map(element).chain(self.layout.tables.iter().map(|table| table.array))
    }

    /// Every array that it reads or writes.
    pub fn arrays(&self) -> impl Iterator<Item = usize> {
        self.layout.nest.operands.iter().map(|operand| operand.array).chain(self.other_reads())
    }

    /// Its layout with the reduced axes last, the others in the order of memory, and as few of each as can be. The
    /// first `fixed` axes stay as they are.
    pub fn simplified(mut layout: PassLayout, reduced: &[bool], fixed: usize) -> PassLayout {
        let (nest, rank) = (&mut layout.nest, reduced.len());
        // Tallies take the points in any order, as element-wise work does.
        let kept = reduced.iter().filter(|&&is_reduced| !is_reduced || !layout.tallies.is_empty()).count();
        // The last axis of a scan stays as it is.
        let kept = kept - usize::from(layout.states > 0);
        if !layout.reductions.is_empty() {
            if !reduced.is_sorted() {
                let mut order: Dims<usize> = (0..rank).collect();
                order.sort_by_key(|&axis| reduced[axis]);
                nest.permute(&order);
            }
            // Where no order changes the result, memory's own is the quickest.
            if !layout.reductions.iter().any(|reduction| reduction.order_matters()) {
                nest.sort(kept..rank);
            }
            layout.reduced_axes = nest.merge(kept..rank);
        }
        if kept == 0 || kept > fixed + 1 {
            // An input is read for each term, and an output is written only once.
            let terms: usize = if layout.reductions.is_empty() { 1 } else { nest.shape[kept..].iter().product() };
            nest.sort_by_visits(fixed..kept, |operand| if operand < layout.inputs { terms } else { 1 });
            nest.merge(fixed..kept);
        }
        layout
    }
}

/// The drafts of a call whose outputs go to `outs`, and the arrays that they need besides.
pub(super) fn draft(
    prepared: &Prepared,
    outs: &[OutLayout],
    aliasing: &Aliasing,
) -> Result<(Vec<Draft>, Vec<OwnArray>)> {
    let plan = &prepared.specialised.plan;
    let numbered = |(array, layout): (usize, &Option<Strided>)| Some(Part::whole(array, layout.as_ref()?));
    let mut drafter = Drafter {
        prepared,
        in_place: aliasing.in_place,
        first_own: prepared.arrays.len() + outs.len(),
        arguments: prepared.arrays.iter().enumerate().map(numbered).collect(),
        outputs: output_parts(prepared, outs)?,
        temporaries: vec![None; plan.temporaries.len()],
        terms: vec![0; plan.temporaries.len()],
        hoisted: outs.iter().any(|out| out.array.space.device().is_some()).then(|| hoisted_temporaries(prepared)),
        device: prepared.arrays.iter().flatten().find_map(|array| array.space.device()),
        positions: None,
        zero: None,
        drafts: Vec::with_capacity(plan.stages.len()),
        own_arrays: Vec::new(),
    };
    aliasing.copied.iter().try_for_each(|&input| drafter.copy_argument(input))?;
    let stages = plan.stages.len() - usize::from(drafter.reduce_straight_into_outputs()?);
    (0..stages).try_for_each(|number| drafter.add_stage(number))?;
    Ok((drafter.drafts, drafter.own_arrays))
}

/// The temporaries that are better on the host if they are one number, so that the work which uses them is hoisted.
/// That makes the host wait for the GPU, which does not pay for a stage of one point, unless a GPU would be slow at it.
fn hoisted_temporaries(prepared: &Prepared) -> HashSet<usize> {
    let gains = |(stage, domain): &(&Stage, &Domain)| {
        let cost = stage.kernel.cost();
        domain.shape.iter().any(|&extent| extent > 1) || cost.has_loop || cost.doubles > 0
    };
    let temporary =
        |source: &Source| if let Source::Viewed(Array::Temporary(index), _) = *source { Some(index) } else { None };
    let stages = std::iter::zip(&prepared.specialised.plan.stages, &prepared.geometry.domains);
    stages.filter(gains).flat_map(|(stage, _)| &stage.reads).filter_map(temporary).collect()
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

    /// It, broadcast to so many axes.
    fn operand(&self, rank: usize) -> Operand {
        Operand { array: self.array, ..Operand::new(&self.layout, rank) }
    }
}

/// The lowest and the highest position of the elements that have these strides over a shape that is not empty.
pub(super) fn span(origin: isize, strides: &[isize], shape: &[usize]) -> [i128; 2] {
    let steps = || std::iter::zip(strides, shape).map(|(&stride, &extent)| stride as i128 * (extent as i128 - 1));
    [steps().filter(|&step| step < 0).sum::<i128>(), steps().filter(|&step| step > 0).sum()]
        .map(|end| origin as i128 + end)
}

/// Where each of the function's outputs goes, once each view has been checked against its type and shape.
fn output_parts(prepared: &Prepared, outs: &[OutLayout]) -> Result<Vec<Part>> {
    let results = |out: &OutLayout| out.array.shape[..out.stacked].iter().product::<usize>();
    check_count(prepared.outputs().len(), outs.iter().map(results).fold(0, usize::saturating_add))?;
    let mut parts = Vec::with_capacity(prepared.outputs().len());
    for (number, out @ OutLayout { array: view, stacked }) in outs.iter().enumerate() {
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

struct Drafter<'a> {
    prepared: &'a Prepared,
    /// Whether an output overwrites an argument.
    in_place: bool,
    /// The number of the first array that the run makes for itself.
    first_own: usize,
    /// What is read for each input, unless it is a plain number.
    arguments: Vec<Option<Part>>,
    outputs: Vec<Part>,
    /// Each of the plan's temporaries, once it has a place.
    temporaries: Vec<Option<Part>>,
    /// For each temporary that a reduction gives, how many terms go into each of its elements.
    terms: Vec<usize>,
    /// If an output is on a GPU, the [temporaries that the host had better have](hoisted_temporaries). Otherwise it has
    /// every temporary that is one number.
    hoisted: Option<HashSet<usize>>,
    /// The GPU that an argument is on, if one is.
    device: Option<u64>,
    /// The arrays of [`OwnArray::Positions`] and of [`OwnArray::Zero`], once they are needed.
    positions: Option<Part>,
    zero: Option<usize>,
    drafts: Vec<Draft>,
    own_arrays: Vec<OwnArray>,
}

impl Drafter<'_> {
    fn add_stage(&mut self, number: usize) -> Result<()> {
        let (stage, domain) = (&self.prepared.specialised.plan.stages[number], &self.prepared.geometry.domains[number]);
        let (mut operands, mut uniforms, mut is_uniform) =
            (SmallVec::<[Operand; 4]>::new(), Vec::new(), SmallVec::new());
        for &source in &stage.reads {
            let uniform = match self.read(source, domain)? {
                Some(operand)
                    if is_state(&source) || operand.space.device().is_some() || !stays_put(&operand, &domain.shape) =>
                {
                    operands.push(operand);
                    None
                }
                Some(operand) => Some(Uniform::Element(operand)),
                None => Some(match source {
                    Source::Count(index) => Uniform::Count(self.terms[index]),
                    _ => Uniform::Given(source),
                }),
            };
            is_uniform.push(uniform.is_some());
            uniforms.extend(uniform);
        }
        let (inputs, mut reductions, mut tallies, mut tables) =
            (operands.len(), Vec::new(), Vec::new(), stage.tables.clone());
        match &stage.sink {
            Sink::Store(destinations) => {
                for &Destination { array, view } in destinations {
                    operands.push(self.seen(array, view, domain)?);
                }
            }
            Sink::Fold(folds) => {
                for folded in folds {
                    reductions.push(folded.reduction);
                    self.add_results(folded, domain, &mut operands)?;
                }
            }
            Sink::Tally(all) => {
                for &Tallied { tally, temporary } in all {
                    let table = self.add_temporary(temporary, true);
                    self.add_extra_pass(constant(tally.dtype(), [0; 2]), &[&table])?;
                    tallies.push(tally);
                    tables.push(Array::Temporary(temporary));
                }
            }
        }
        if domain.shape.contains(&0) {
            return Ok(());
        }
        let tables = tables.into_iter().map(|array| self.table(array)).collect::<Result<_>>()?;
        let nest = Nest { shape: domain.shape.clone(), operands };
        let stores_outputs =
            matches!(&stage.sink, Sink::Store(all) if matches!(all[all.len() - 1].array, Array::Output(_)));
        let in_place = self.in_place && stores_outputs;
        // At a lone point all the work is uniform, and compiled code does it sooner than the host's plain evaluator.
        let is_lone_point =
            inputs == 0 && nest.points() == 1 && nest.operands.iter().all(|output| output.space.device().is_none());
        let form = Form {
            uniform: is_uniform,
            hoists: !is_lone_point,
            stores_last: in_place && stage.kernel.outputs().len() > 1,
        };
        let kernel = self.prepared.specialised.kernel(number, form, &*self.prepared.target.device)?;
        let whole = PassLayout { reductions, in_place, tables, tallies, ..PassLayout::element_wise(nest, inputs) };
        let in_region = |region: &Region| {
            let mut layout = whole.clone();
            layout.nest.narrow(0, &region.corner, &region.extents);
            layout
        };
        let layouts = match (domain.walk, stage.reads.iter().take_while(|source| is_state(source)).count()) {
            (Some(walk), states @ 1..) => scan::passes(PassLayout { states, in_place: true, ..whole }, walk),
            _ => domain.regions.iter().map(in_region).collect(),
        };
        for layout in layouts {
            self.drafts.push(Draft {
                reduced: (0..layout.nest.shape.len()).map(|axis| layout.states == 0 && domain.reduces(axis)).collect(),
                layout,
                body: kernel.body.clone(),
                loaded: kernel.loaded.clone(),
                uniforms: uniforms.clone(),
                kernel: Some(kernel.clone()),
            });
        }
        Ok(())
    }

    /// Adds a pass that is not one of the plan's, over parts of one shape. The last is its output.
    fn add_extra_pass(&mut self, kernel: ir::Kernel, parts: &[&Part]) -> Result<()> {
        let shape = parts[0].layout.shape.clone();
        if shape.contains(&0) {
            return Ok(());
        }
        let (reduced, body) = (shape::zeros(shape.len()), Arc::new(kernel));
        let nest = Nest { operands: parts.iter().map(|part| part.operand(shape.len())).collect(), shape };
        let (layout, loaded) =
            (PassLayout::element_wise(nest, parts.len() - 1), self.prepared.target.device.load(&body)?);
        self.drafts.push(Draft { layout, reduced, body, loaded, uniforms: Vec::new(), kernel: None });
        Ok(())
    }

    /// The array that a kernel's input reads, unless it is a number that the call gives.
    fn read(&mut self, source: Source, domain: &Domain) -> Result<Option<Operand>> {
        match source {
            Source::Input(input) if self.arguments[input].is_some() => self.seen(Array::Input(input), None, domain),
            Source::State(index) => self.seen(Array::Temporary(index), None, domain),
            Source::Element => self.seen(Array::Elements, None, domain),
            Source::Viewed(array, view) => self.seen(array, Some(view), domain),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// An array as a stage sees it: through a view, or else broadcast.
    fn seen(&mut self, array: Array, view: Option<u32>, domain: &Domain) -> Result<Operand> {
        let part = self.part(array)?;
        let Some(view) = view else { return Ok(part.operand(domain.shape.len())) };
        let own = part.operand(part.layout.shape.len());
        let (offset, strides) = self.prepared.geometry.views[view as usize].apply(&own.strides, domain.shape.len());
        let operand = Operand { origin: own.origin.wrapping_add(offset), strides, ..own.clone() };
        // A pass vouches for its elements, so a slip of the planner's must not get as far as one.
        let [first, last] = span(own.origin, &own.strides, &part.layout.shape);
        for region in domain.regions.iter().filter(|_| own.space != Space::Counter && !domain.shape.contains(&0)) {
            let [low, high] = span(operand.position(&region.corner), &operand.strides, &region.extents);
            assert!(first <= low && high <= last && !part.layout.shape.contains(&0), "a view lies within its array");
        }
        Ok(operand)
    }

    fn part(&mut self, array: Array) -> Result<Part> {
        Ok(match array {
            Array::Input(input) => self.arguments[input].clone().expect("only an array is viewed"),
            Array::Output(output) => self.outputs[output].clone(),
            Array::Temporary(index) => match &self.temporaries[index] {
                Some(part) => part.clone(),
                None => self.add_temporary(index, true),
            },
            Array::Elements => self.positions()?,
            Array::Naturals(dtype) => {
                let array = self.own(OwnArray::Naturals);
                Part { array, layout: Strided::packed(Space::Counter, 0, dtype, &[2]) }
            }
        })
    }

    /// An array as a table to look up.
    fn table(&mut self, array: Array) -> Result<PassTable> {
        let Part { array, layout: Strided { space, origin, dtype, shape, strides, .. } } = self.part(array)?;
        let dtype = dtype.in_kernels();
        if shape.contains(&0) {
            // Every index of it is an error, but lanes read before they raise one.
            let array = self.zero.unwrap_or_else(|| self.own(OwnArray::Zero));
            return Ok(PassTable { array: *self.zero.insert(array), space: Space::Host, origin: 0, dtype, count: 1 });
        }
        let [low, high] = span(origin, &strides, &shape);
        Ok(PassTable { array, space, origin: low as isize, dtype, count: (high - low) as usize / dtype.size() + 1 })
    }

    /// Gives a temporary a place. It may be on a GPU if it `is_computed` there.
    fn add_temporary(&mut self, index: usize, is_computed: bool) -> Part {
        let (prepared, buffer) = (self.prepared, self.prepared.specialised.plan.temporaries[index]);
        let shape = &prepared.geometry.shapes[buffer.shape];
        let is_hoisted = self.hoisted.as_ref().is_none_or(|hoisted| hoisted.contains(&index));
        let stays_resident = is_computed && shape.iter().product::<usize>() > usize::from(is_hoisted);
        let device = self.device.filter(|_| stays_resident);
        let part = self.new_array(Strided::packed(Space::Host, 0, buffer.dtype, shape), device);
        self.temporaries[index].insert(part).clone()
    }

    /// Gives each field of a reduction a place, and adds it to `operands`.
    fn add_results(
        &mut self,
        &Folded { reduction, temporary, view }: &Folded,
        domain: &Domain,
        operands: &mut SmallVec<[Operand; 4]>,
    ) -> Result<()> {
        let reduced = (0..domain.shape.len()).filter(|&axis| domain.reduces(axis));
        let terms = reduced.map(|axis| domain.shape[axis]).product();
        for index in temporary..temporary + reduction.fields().len() {
            let part = self.temporaries[index].clone().unwrap_or_else(|| self.add_temporary(index, terms > 0));
            if terms == 0 {
                self.add_extra_pass(field_of_nothing(reduction, index - temporary)?, &[&part])?;
            }
            operands.push(self.seen(Array::Temporary(index), Some(view), domain)?);
            self.terms[index] = terms;
        }
        Ok(())
    }

    /// If the plan is one stage of reductions and one that only copies their results out, makes the outputs the
    /// temporaries, and says that the second stage is not needed.
    fn reduce_straight_into_outputs(&mut self) -> Result<bool> {
        let (plan, geometry) = (&self.prepared.specialised.plan, &self.prepared.geometry);
        let [reducing, Stage { kernel, reads, sink: Sink::Store(destinations), .. }] = &plan.stages[..] else {
            return Ok(false);
        };
        // The time of a loop is found by reducing some of its points first, and such results must not be seen.
        let is_suited = matches!(reducing.sink, Sink::Fold(_)) && !reducing.kernel.has_loop();
        // With a load and a store for each output and nothing else, no two share a load.
        let only_copies = reads.len() == self.outputs.len() && kernel.insts().len() == 2 * self.outputs.len();
        if !is_suited || !only_copies || !geometry.can_work_in_place || self.in_place {
            return Ok(false);
        }
        let mut temporaries = vec![None; plan.temporaries.len()];
        for store in kernel.insts().iter().filter(|inst| inst.op.is_store()) {
            let (Op::Store(slot), Op::Load(input)) = (store.op, kernel[store.args[0]].op) else { return Ok(false) };
            let (Source::Viewed(Array::Temporary(index), view), Array::Output(output)) =
                (reads[input as usize], destinations[slot as usize].array)
            else {
                return Ok(false);
            };
            let (Part { array, layout: out }, buffer) = (&self.outputs[output], plan.temporaries[index]);
            let mut layout = Strided::packed(out.space, out.origin, buffer.dtype, &geometry.shapes[buffer.shape]);
            // The CPU writes results wherever they go.
            if !self.prepared.target.is_gpu && out.space == Space::Host {
                let given = std::iter::zip(&out.shape, &out.strides).filter(|&(&extent, _)| extent > 1);
                let own = std::iter::zip(&layout.shape, &mut layout.strides).filter(|&(&extent, _)| extent > 1);
                own.zip(given).for_each(|((_, own), (_, &given))| *own = given);
            }
            let strides = |layout: &Strided| Operand::new(layout, layout.shape.len()).strides;
            let is_alike = geometry.views[view as usize].apply(&strides(&layout), out.shape.len()) == (0, strides(out))
                && (layout.dtype, false, shape::count(&layout.shape)?)
                    == (out.dtype, out.swapped, shape::count(&out.shape)?);
            if !is_alike || temporaries[index].replace(Part { array: *array, layout }).is_some() {
                return Ok(false);
            }
        }
        self.temporaries = temporaries;
        Ok(true)
    }

    /// Has later passes read a copy of this argument.
    fn copy_argument(&mut self, input: usize) -> Result<()> {
        let mut original = self.arguments[input].take().expect("only an array shares memory");
        let Strided { dtype, space, .. } = original.layout;
        let shape = original.layout.shape.clone();
        let mut layout = Strided::packed(Space::Host, 0, dtype, &shape);
        // The offsets of look-ups were worked out for the argument's own strides.
        if !self.prepared.function.is_element_wise() && original.layout.element_strides().is_some() {
            layout.strides = original.layout.strides.clone();
            // Along an axis that repeats its elements, one of them is copied.
            for (extent, &stride) in std::iter::zip(&mut original.layout.shape, &layout.strides) {
                if stride == 0 {
                    *extent = 1.min(*extent);
                }
            }
        }
        let copy = self.new_array(layout, space.device());
        let written =
            Part { array: copy.array, layout: Strided { shape: original.layout.shape.clone(), ..copy.layout.clone() } };
        self.add_extra_pass(ir::Kernel::identity(&[dtype]), &[&original, &written])?;
        self.arguments[input] = Some(copy);
        Ok(())
    }

    /// An array of the run's own, with the type, shape and strides of `layout`. It is on `device` if there is one and
    /// the back end can allocate there.
    fn new_array(&mut self, layout: Strided, device: Option<u64>) -> Part {
        let device = device.filter(|_| self.prepared.target.allocate_resident.is_some());
        let (dtype, [low, high]) = (layout.dtype, span(0, &layout.strides, &layout.shape));
        let count = if layout.shape.contains(&0) { 0 } else { (high - low) as usize / dtype.size() + 1 };
        let array = self.own(OwnArray::Unplaced { device, dtype, count });
        let space = device.map_or(Space::Host, |device| Space::Device { device, buffer: 0 });
        Part { array, layout: Strided { space, origin: if count == 0 { 0 } else { -low as isize }, ..layout } }
    }

    /// Adds an array of the run's own, and gives its number.
    fn own(&mut self, array: OwnArray) -> usize {
        self.own_arrays.push(array);
        self.first_own + self.own_arrays.len() - 1
    }

    fn positions(&mut self) -> Result<Part> {
        if self.positions.is_none() {
            let shape = &self.prepared.geometry.run;
            let whole = self.prepared.whole_shape().unwrap_or(shape);
            shape::count(whole)?;
            let layout = Strided { shape: shape.clone(), ..Strided::packed(Space::Counter, 0, DType::I64, whole) };
            self.positions = Some(Part { array: self.own(OwnArray::Positions(layout.clone())), layout });
        }
        Ok(self.positions.clone().expect("it was just made"))
    }
}

fn is_state(source: &Source) -> bool {
    matches!(source, Source::State(_))
}

/// Whether an operand has one element for all the points of a shape.
fn stays_put(operand: &Operand, shape: &[usize]) -> bool {
    std::iter::zip(&operand.strides, shape).all(|(&stride, &extent)| stride == 0 || extent == 1)
}

/// The kernel that stores one field of a reduction of no elements.
fn field_of_nothing(reduction: &Reduction, field: usize) -> Result<ir::Kernel> {
    let no_value = || Error::Shape(format!("`{}` of no elements has no value", reduction.name()));
    let answer = reduction.of_nothing().ok_or_else(no_value)?;
    Ok(constant(reduction.fields()[field], if field == 0 { answer } else { [0; 2] }))
}

/// The kernel that stores an element with these lanes.
fn constant(dtype: DType, lanes: [u64; 2]) -> ir::Kernel {
    let mut builder = ir::Builder::with_capacity(4);
    let parts = lanes.map(|bits| builder.constant(Ty::of(dtype), bits));
    builder.store(dtype, &parts[..dtype.parts()]);
    builder.finish()
}
