//! Runs a fit in each lane. The whole search is one kernel, with a loop over the observations inside its own.
//!
//! A lane whose fit has ended waits for its neighbours, and a hopeless fit takes hundreds of times as long as a good one.
//! So many fits run in *heats*. The first allows only a few iterations. Those that need more are run again side by side,
//! with a higher limit each time. They start afresh, so the heats change no result.

use std::iter::zip;

use super::Outcome;
use super::data::{Data, Datum, NewInputs, Observations, Parameter};
use super::search::Search;
use super::sums::{Model, Reading, Sums};
use super::values::Values;
use crate::array::Strided;
use crate::array::shape::index_of;
use crate::{
    Arg, ArgRef, Array, Call, DType, Evaluate, Evaluator, Expr, Function, Operand, OutRef, Result, Scalar, View,
    ViewMut,
};

/// In one lane, a fit of this many observations takes about as long as it does in passes.
const FEW_OBSERVATIONS: usize = 256;
/// A vector has up to this many fits, which take no longer than one.
const LANES: usize = 16;
/// This many fits fill the lanes of many threads, however long each is.
const MANY_FITS: usize = 1024;
/// Fewer fits than this do not repay compiling more: a short loop over the observations written out, or a second heat.
const VERY_MANY_FITS: usize = 4096;
/// The iterations that the first heat allows, and how many times as many each later one does.
const FIRST_HEAT: u32 = 32;
const HEAT_GROWTH: u32 = 8;

/// Whether to run fits in this way. The two ways add in different orders, so the back end has no say.
pub(super) fn suit(model: &Function, data: &Data, settings: &Call) -> bool {
    let [fits, observations] = [&data.fits, &data.extents].map(|shape| shape.iter().product::<usize>());
    let is_quicker = observations <= FEW_OBSERVATIONS * fits.min(LANES) || fits >= MANY_FITS;
    // A cap is on the steps of the model's own loops.
    is_quicker && model.is_element_wise() && settings.step_cap.is_none()
}

pub(super) fn run(model: &Evaluator, data: &Data, settings: &Call, mut table: ViewMut) -> Result<()> {
    let kernel = Kernel { model, data, settings };
    let has_heats = data.fits.iter().product::<usize>() >= VERY_MANY_FITS;
    let mut limit = if has_heats { data.max_iterations.min(FIRST_HEAT) } else { data.max_iterations };
    kernel.run(None, limit, &mut table)?;
    if limit == data.max_iterations {
        return Ok(());
    }
    let mut left = unfinished(model, &table.0, settings)?;
    while limit < data.max_iterations && !left.is_empty() {
        limit = limit.saturating_mul(HEAT_GROWTH).min(data.max_iterations);
        let mut results = Array::zeros(DType::F64, &[table.shape()[0], left.len()])?;
        kernel.run(Some(&left), limit, &mut results.view_mut())?;
        scatter(model, &results, &left, settings, &mut table)?;
        left = unfinished(model, &results.view().0, settings)?.into_iter().map(|column| left[column]).collect();
    }
    Ok(())
}

/// The row-major positions of the fits in a table that ran out of iterations.
fn unfinished(model: &Evaluator, table: &Strided, settings: &Call) -> Result<Vec<usize>> {
    let program =
        model.derived("fit unfinished", |_| Ok(format!("outcome == {}", Outcome::Unfinished as u8).parse()?))?;
    let outcomes = View::wrap(table.at(&[table.shape[0] - 1]));
    let flags = program.run(&settings.clone().arg(outcomes))?;
    let mut positions = Vec::new();
    // Few are set, so whole runs are passed over.
    for (first, run) in zip((0..).step_by(64), flags[0].bytes().chunks(64)).filter(|(_, run)| *run != [0; 64]) {
        positions.extend(zip(first.., run).filter(|&(_, &flag)| flag != 0).map(|(position, _)| position));
    }
    Ok(positions)
}

/// Copies each column of `results` to the fit at its position in the table.
fn scatter(
    model: &Evaluator,
    results: &Array,
    positions: &[usize],
    settings: &Call,
    table: &mut ViewMut,
) -> Result<()> {
    const FORMULA: &str = "input old, new, column; where(column < 0, old, take(new, column, axis=1, mode=\"clip\"))";
    let shape = table.shape()[1..].to_vec();
    let mut columns = vec![-1_i64; shape.iter().product()];
    zip(0.., positions).for_each(|(column, &position)| columns[position] = column);
    let call = settings.clone().arg(Arg::output(0)).arg(results).arg(View::new(&columns, &shape)?);
    let program = model.derived("fit scatter", |_| Ok(FORMULA.parse()?))?;
    program.run_into(&call, std::slice::from_mut(table))
}

/// The axes that an argument varies along, which are the only ones that the kernel sees it with.
#[derive(Debug)]
struct Form {
    is_float: bool,
    /// Those of the fits. If all the fits run, it keeps every one of those instead, and is broadcast.
    fit_axes: Vec<usize>,
    /// Those of the observations, counted from 0.
    axes: Vec<usize>,
}

impl Form {
    /// An argument's elements for these fits, or for all without any indices, at one position among their observations.
    fn read(&self, array: Expr, fits: &[Expr], position: &[Expr]) -> Expr {
        let indices = self.fit_axes.iter().map(|&axis| fits[axis]).chain(self.axes.iter().map(|&axis| position[axis]));
        // No index is out of range, but only this shows the planner that, and spares the checks.
        let within = |(axis, index): (i32, Expr)| index.min(array.extent(axis) - 1).max(0).into();
        let count = (self.fit_axes.len() + self.axes.len()) as i32;
        let indices = [Operand::Ellipsis].into_iter().chain(zip(-count.., indices).map(within));
        if count == 0 { array } else { array.at(Vec::from_iter(indices)) }
    }
}

struct Kernel<'a> {
    model: &'a Evaluator,
    data: &'a Data,
    settings: &'a Call<'a>,
}

impl Kernel<'_> {
    /// Runs the fits at these row-major positions, or all, for at most `limit` iterations.
    fn run(&self, chosen: Option<&[usize]>, limit: u32, table: &mut ViewMut) -> Result<()> {
        let (data, rank) = (self.data, self.data.fits.len());
        let with_form = |datum: &Datum| {
            let (is_float, Datum::Aligned(array)) = (datum.is_float(), datum) else {
                return (Form { is_float: datum.is_float(), fit_axes: Vec::new(), axes: Vec::new() }, datum.clone());
            };
            let is_kept = |&axis: &usize| array.shape[axis] != 1 || axis < rank && chosen.is_none();
            let kept = (0..array.shape.len()).filter(is_kept);
            let fit_axes = kept.clone().filter(|&axis| axis < rank && chosen.is_some()).collect();
            let axes = kept.clone().filter_map(|axis| axis.checked_sub(rank)).collect();
            (Form { is_float, fit_axes, axes }, Datum::Aligned(array.with_axes(kept)))
        };
        let parameters = Vec::from_iter(data.parameters.iter().map(|parameter| parameter.map(with_form)));
        let observations = data.observations.map(with_form);
        let fits = chosen.map_or(data.fits.iter().product(), <[usize]>::len);
        let indices = chosen.map_or(Vec::new(), |chosen| indices_of(chosen, &data.fits));
        // Writing the trip out halves the time on a CPU, and lets a GPU take host arrays in pieces. But on a GPU's own
        // arrays, a loop takes a third less time. The order of the sums is the same either way.
        let is_on_host = matches!(&data.observations.observed, Datum::Aligned(array) if array.space.is_host_memory());
        let outline = Outline {
            parameters: parameters.iter().map(|parameter| parameter.map(|(form, _)| form)).collect(),
            observations: observations.map(|(form, _)| form),
            index_count: indices.len(),
            loop_count: data.extents.len(),
            may_unroll: is_on_host && (chosen.is_some() || fits >= VERY_MANY_FITS),
            is_sigma_absolute: data.is_sigma_absolute,
        };
        let program =
            data.program(self.model, format_args!("{outline:?}"), |model, inputs| outline.build(model, inputs))?;

        let arrays =
            parameters.iter().flat_map(Parameter::iter).chain(observations.iter()).map(|(_, datum)| datum.arg());
        let indices = Vec::from_iter(indices.iter().map(|indices| View::from(&indices[..])));
        let extents = data.extents.iter().map(|&extent| Scalar::Int(extent as i64));
        let numbers = extents.chain([Scalar::Float(limit.into())]).map(ArgRef::from);
        let args = Vec::from_iter(arrays.chain(indices.iter().map(ArgRef::from)).chain(numbers));
        program.job(&args, self.settings, &[])?.write(&mut [OutRef::from(table).stacked(1)])
    }
}

/// For each axis of a shape, the index of each of these row-major positions.
fn indices_of(positions: &[usize], shape: &[usize]) -> Vec<Vec<i64>> {
    let along = |axis: usize| positions.iter().map(|&position| index_of(shape, position)[axis] as i64).collect();
    (0..shape.len()).map(along).collect()
}

/// All that the kernel depends on besides the model.
#[derive(Debug)]
struct Outline<'a> {
    parameters: Vec<Parameter<&'a Form>>,
    observations: Observations<&'a Form>,
    /// How many arrays of indices choose the fits, and how many axes the observations have.
    index_count: usize,
    loop_count: usize,
    /// Whether the planner may write a short loop over the observations out, step by step.
    may_unroll: bool,
    is_sigma_absolute: bool,
}

impl Outline<'_> {
    fn build(&self, model: &Function, inputs: &mut NewInputs) -> Result<Vec<Expr>> {
        let parameters = Vec::from_iter(self.parameters.iter().map(|own| own.map(|&form| (form, inputs.real()))));
        let arrays = self.observations.map(|&form| (form, inputs.any()));
        let [fits, extents] =
            [self.index_count, self.loop_count].map(|count| (0..count).map(|_| inputs.any()).collect());
        let trip = Trip { model: Model::new(model, &parameters)?, arrays, fits, extents, may_unroll: self.may_unroll };
        let read = |own: &Parameter<(&Form, Expr)>| own.map(|&(form, array)| form.read(array, &trip.fits, &[]));
        let parameters = Vec::from_iter(parameters.iter().map(read));

        let none = Sums::zero(parameters.len());
        let (iterations, search) = Search::new(&parameters).repeat(
            inputs.any().cast(DType::I64),
            |_, search| search.is_unfinished(),
            |_, search| search.advance(&parameters, &trip.add(none, &search, &[])?),
        )?;
        Ok(search.report(iterations, self.is_sigma_absolute))
    }
}

/// One trip over the observations, as a loop for each of their axes.
struct Trip<'a> {
    model: Model,
    arrays: Observations<(&'a Form, Expr)>,
    fits: Vec<Expr>,
    extents: Vec<Expr>,
    may_unroll: bool,
}

impl Trip<'_> {
    /// Adds the observations whose position starts with `position` to `sums`.
    fn add(&self, mut sums: Sums, search: &Search, position: &[Expr]) -> Result<Sums> {
        if let Some(&extent) = self.extents.get(position.len()) {
            // The planner leaves a loop that has a condition as it is.
            let goes_on = |index: Expr, _| if self.may_unroll { true.into() } else { index.lt(extent) };
            let step = |index, sums| self.add(sums, search, &[position, &[index]].concat());
            return Ok(sums.repeat(extent, goes_on, step)?.1);
        }
        let readings = self.arrays.map(|&(form, array)| Reading {
            value: form.read(array, &self.fits, position),
            is_float: form.is_float,
            is_aligned: true,
        });
        let (point, basis) = search.point_and_basis();
        sums.add(&self.model.row(&readings, point, &basis)?);
        sums.tie();
        Ok(sums)
    }
}
