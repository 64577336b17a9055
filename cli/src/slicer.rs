//! Computes a formula a piece of its results at a time.
//!
//! Where [`Dependence`] allows, the arguments are cut down to windows: the piece, and a margin for its shifts. What is
//! computed from them is then sliced to the piece. Along any other axis the arguments stay whole, and the planner does
//! only the work that the slice needs.

use std::ops::Range;
use std::sync::Arc;

use pointfuse::arrange::{Argument, Dependence, Reading, Request};
use pointfuse::plan::Signature;
use pointfuse::{Call, Evaluate, Evaluator, Expr, Function, Job, Operand, Scalar, ViewMut};

use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::Result;
use crate::format::Format;
use crate::piece::{Piece, Window};
use crate::results::Layout;
use crate::sources::Sources;

/// A job that reads and writes fewer bytes than this is done whole, unless it is element-wise.
pub const LEAST_BYTES: usize = 16 << 20;
/// All the pieces together may do this many times the work of the whole, for their edges and for small tables.
const MOST_REPETITION: usize = 4;

pub struct Slicer<'a> {
    engine: &'a Engine,
    pub sources: Sources<'a>,
    /// The arguments are broadcast with this shape, which is that of `--count` or of a table's columns.
    least_shape: &'a [usize],
    /// The shape of the first result.
    whole: Vec<usize>,
    /// It lists the bindings in their order. It is not worked out for a small job without rasters.
    pub dependence: Option<Dependence>,
    /// How a piece is computed. It is `None` if the results must be computed whole.
    method: Option<Method>,
}

enum Method {
    /// The function is element-wise, and runs on the windows as it is.
    Plain,
    /// This program gives a slice of each result. For each axis, two more inputs are the slice's start and end.
    Sliced { program: Arc<Evaluator>, bounds: Vec<[String; 2]> },
}

impl<'a> Slicer<'a> {
    /// The slicer for the engine's function, and the layouts of all its outputs, which are to be written in `format`.
    pub fn new(
        engine: &'a Engine,
        bindings: &'a [Binding],
        least_shape: &'a [usize],
        format: Format,
    ) -> Result<(Slicer<'a>, Vec<Layout>)> {
        let (program, function) = (&engine.program, engine.program.function());
        let describe = |call: Call| -> Result<(Vec<Layout>, usize)> {
            let job = program.prepare(&call, &[])?;
            let layout = |((dtype, shape), name): ((_, &[usize]), &String)| Layout {
                name: name.clone(),
                dtype,
                shape: shape.into(),
            };
            Ok((job.outputs().zip(function.outputs()).map(layout).collect(), job.points()))
        };
        // If the shapes depend on the data, stand-ins will not do.
        let (call, measured) =
            (engine.call().shape(least_shape), function.measures_its_data().then(|| Sources::new(bindings, None)));
        let (layouts, points) = match &measured {
            Some(sources) => sources.with_call(call, None, describe)?,
            None => describe(binding::bind(call, bindings, None)?)?,
        };
        let whole = layouts[0].shape.clone();
        let bytes = layouts.iter().map(Layout::bytes).fold(0, usize::saturating_add);
        let has_rasters = bindings.iter().any(|binding| binding.value.raster().is_some());
        let dependence = if function.is_element_wise() {
            let shapes: Vec<Vec<usize>> = bindings.iter().map(|binding| binding.value.shape()).collect();
            Some(Dependence::of_broadcast(shapes.iter().map(Vec::as_slice), &whole))
        } else if has_rasters || bytes >= LEAST_BYTES {
            dependence(function, bindings, least_shape)
        } else {
            None
        };
        let sources = measured.unwrap_or_else(|| Sources::new(bindings, dependence.as_ref()));
        let bytes = bytes.saturating_add(sources.raster_bytes());
        let mut slicer = Slicer { engine, sources, least_shape, whole, dependence, method: None };
        let is_large = bytes >= LEAST_BYTES && layouts[0].points() > 1;
        if function.is_element_wise() {
            (slicer.method, slicer.sources.maps_rasters) = (Some(Method::Plain), false);
        } else if is_large
            && !function.is_random()
            && !function.measures_its_data()
            && layouts.iter().all(|layout| layout.shape == slicer.whole)
        {
            // The sample has about an eighth of `LEAST_BYTES`. A piece of a GeoTIFF has every band, so those are not cut.
            let bands = usize::from(format == Format::Tiff && slicer.whole.len() == 3);
            let (bands, cut) = slicer.whole.split_at(bands);
            let part = Piece::typical(cut, cut.iter().product::<usize>() / (bytes / LEAST_BYTES * 8));
            let (origin, shape) = ([&vec![0; bands.len()], &part.origin[..]].concat(), [bands, &part.shape].concat());
            slicer.try_slicing(&Piece { origin, shape, ..Piece::default() }, points);
        }
        Ok((slicer, layouts))
    }

    /// Chooses the sliced method, unless a piece like `sample` would take far more than its share of the work. That
    /// happens if each piece needs a reduction of a large array, or a loop over one. Work is measured by the points of
    /// the largest pass, of which the whole job has `points`.
    fn try_slicing(&mut self, sample: &Piece, points: usize) {
        // No argument of a command can hold a zero byte, so these are the names of no other inputs.
        let bounds: Vec<_> = (0..sample.shape.len()).map(|axis| [0, 1].map(|end| format!("\0{axis} {end}"))).collect();
        let Ok(program) = self.engine.program.evaluator().derived("sliced", |function| sliced(function, &bounds))
        else {
            return;
        };
        self.method = Some(Method::Sliced { program, bounds });
        let (windows, pieces) =
            (self.windows(sample), self.whole.iter().product::<usize>() / sample.shape.iter().product::<usize>());
        let is_fair = |part: usize, whole: usize| part.saturating_mul(pieces) <= whole.saturating_mul(MOST_REPETITION);
        let planned = binding::bind(self.engine.call(), self.sources.bindings, Some(&windows)).and_then(|call| {
            let has_right_shapes = |job: &Job| job.outputs().all(|(_, shape)| shape == sample.shape);
            self.with_job(call, sample, |job| Ok(has_right_shapes(&job) && is_fair(job.points(), points)))
        });
        if planned.unwrap_or(false) {
            let whole_bytes = self
                .sources
                .window_bytes(&Vec::from_iter(self.sources.bindings.iter().map(|binding| binding.value.whole())));
            self.sources.maps_rasters = !is_fair(self.sources.window_bytes(&windows), whole_bytes);
        } else {
            self.method = None;
        }
    }

    pub fn has_pieces(&self) -> bool {
        self.method.is_some()
    }

    /// The margin along an axis of the results, if the arguments can be cut along it.
    pub fn margin(&self, axis: usize) -> Option<usize> {
        self.dependence.as_ref()?.margins[axis]
    }

    /// The positions that a piece has along an axis, with its margin on each side.
    fn widened(&self, piece: &Piece, axis: usize) -> Range<usize> {
        let (margin, start) = (self.margin(axis).unwrap_or(self.whole[axis]), piece.origin[axis]);
        start.saturating_sub(margin)..self.whole[axis].min(start + piece.shape[axis] + margin)
    }

    /// What a piece reads of each argument.
    pub fn windows(&self, piece: &Piece) -> Vec<Window> {
        let mut windows: Vec<Window> = self.sources.bindings.iter().map(|binding| binding.value.whole()).collect();
        let readings = self.dependence.iter().flat_map(|known| known.arguments.iter().flatten());
        for (positions, Reading { follows, .. }) in windows.iter_mut().flatten().zip(readings) {
            if let Some(follows) = follows.filter(|follows| self.margin(follows.axis).is_some()) {
                let (kept, step) = (self.widened(piece, follows.axis), follows.step as usize);
                *positions = step * kept.start..positions.end - step * (self.whole[follows.axis] - kept.end);
            }
        }
        windows
    }

    /// Does `work` with the job for a piece, given a call whose arguments are its windows.
    fn with_job<T>(&self, call: Call, piece: &Piece, work: impl FnOnce(Job) -> Result<T>) -> Result<T> {
        let Some(Method::Sliced { program, bounds }) = &self.method else {
            let call = call.shape(&piece.shape).shard(&piece.origin, &self.whole);
            return work(self.engine.program.prepare(&call, &[])?);
        };
        let call = bounds.iter().enumerate().fold(call.shape(self.least_shape), |call, (axis, [start, end])| {
            let first = piece.origin[axis] - self.widened(piece, axis).start;
            call.bind(start, first as i64).bind(end, (first + piece.shape[axis]) as i64)
        });
        work(program.prepare(&call, &[])?)
    }

    /// Computes a piece of every result. Without a piece, it computes the whole of each.
    pub fn run(&self, piece: Option<&Piece>, outs: &mut [ViewMut]) -> Result<()> {
        let Some(piece) = piece else {
            let call = self.engine.call().shape(self.least_shape);
            return self
                .sources
                .with_call(call, None, |call| Ok(self.engine.program.prepare(&call, &[])?.run_into(outs)?));
        };
        let run = |job: Job| Ok(if piece.has_one_thread { job.alone() } else { job }.run_into(outs)?);
        self.sources
            .with_call(self.engine.call(), Some(&self.windows(piece)), |call| self.with_job(call, piece, run))?;
        binding::npy_files(self.sources.bindings).for_each(|file| file.release(&self.whole, piece.points.clone()));
        Ok(())
    }
}

/// How a function's results depend on the bindings, which it lists in their order.
fn dependence(function: &Function, bindings: &[Binding], least_shape: &[usize]) -> Option<Dependence> {
    let position = |name: &String| bindings.iter().position(|binding| binding.name == *name);
    let positions: Vec<usize> = function.inputs().iter().map(position).collect::<Option<_>>()?;
    let shapes: Vec<Vec<usize>> = positions.iter().map(|&at| bindings[at].value.shape()).collect();
    let argument = |(&at, shape): (&usize, _)| {
        let integer = match bindings[at].value {
            Value::Number(Scalar::Int(integer)) => Some(integer.into()),
            Value::Number(Scalar::UInt(integer)) => Some(integer.into()),
            _ => None,
        };
        Argument { shape, integer, ..Argument::default() }
    };
    let arguments = positions.iter().zip(shapes.iter().map(Vec::as_slice)).map(argument).collect();
    let signature = Signature { args: binding::types(function, bindings), ..Signature::default() };
    let Dependence { arguments: of_inputs, mut margins } =
        function.dependence(&signature, &Request { arguments, least_shape, ..Request::default() }).ok()?;
    let mut arguments = vec![Vec::new(); bindings.len()];
    positions.into_iter().zip(of_inputs).for_each(|(at, readings)| arguments[at] = readings);
    if !least_shape.is_empty() {
        margins.fill(None);
    }
    Some(Dependence { arguments, margins })
}

fn sliced(function: &Function, bounds: &[[String; 2]]) -> pointfuse::Result<Function> {
    Function::build_with(function.limits(), || {
        let inputs: Vec<Expr> = function.inputs().iter().map(|name| Expr::input(name)).collect();
        let slices: Vec<Operand> =
            bounds.iter().map(|[start, end]| (Expr::input(start)..Expr::input(end)).into()).collect();
        Ok(Vec::from_iter(function.apply(&inputs)?.into_iter().map(|result| result.at(slices.clone()))))
    })
}
