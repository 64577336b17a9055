//! Runs one fit at a time, with a pass over its observations for each trip. The host holds the search between those.
//!
//! That shares a long fit among lanes and threads, and lets a model see whole arrays.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::data::{Data, Datum, NewInputs, Parameter};
use super::search::Search;
use super::sums::{Model, Reading, Sums};
use super::values::Values;
use crate::array::Strided;
use crate::array::shape::index_of;
use crate::monitor::Control;
use crate::{ArgRef, Call, Evaluate, Evaluator, Expr, Operand, OutRef, Result, Scalar, ViewMut, helpers};

/// With this many fits for each thread, each had better take whole fits.
const FITS_FOR_A_THREAD: usize = 4;

/// The parts of a search. Each takes the starts and the bounds first.
struct Programs {
    begin: Arc<Evaluator>,
    /// From the search and the observations to the sums.
    measure: Arc<Evaluator>,
    /// From the search and the sums to the next search.
    advance: Arc<Evaluator>,
    /// From the search and its count of iterations to the rows of the table.
    report: Arc<Evaluator>,
}

pub(super) fn run(model: &Evaluator, data: &Data, settings: &Call, table: ViewMut) -> Result<()> {
    let (programs, fits) = (Programs::new(model, data)?, data.fits.iter().product::<usize>());
    let run_fit = |fit: usize, settings: &Call| programs.run(data, &index_of(&data.fits, fit), settings, &table.0);
    if fits < FITS_FOR_A_THREAD || fits < FITS_FOR_A_THREAD * settings.control.threads() {
        return (0..fits).try_for_each(|fit| run_fit(fit, settings));
    }
    let (next, failure) = (AtomicUsize::new(0), OnceLock::new());
    let alone = Call { control: Control { is_alone: true, ..settings.control }, ..settings.clone() };
    helpers::share(settings.control.pool, settings.control.threads(), &|_| {
        let mut claims = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&fit| fit < fits);
        if let Err(error) = claims.try_for_each(|fit| run_fit(fit, &alone)) {
            next.store(fits, Relaxed);
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

impl Programs {
    fn new(model: &Evaluator, data: &Data) -> Result<Programs> {
        let bounded = Vec::from_iter(data.parameters.iter().map(|parameter| parameter.map(|_| ())));
        let new_parameters =
            |inputs: &mut NewInputs| Vec::from_iter(bounded.iter().map(|own| own.map(|()| inputs.real())));
        let new_search = |inputs: &mut NewInputs| {
            let parameters = new_parameters(inputs);
            (Search::new(&parameters).map(|_| inputs.real()), parameters)
        };
        let forms = data.observations.map(|datum| (datum.is_float(), matches!(datum, Datum::Aligned(_))));
        let is_absolute = data.is_sigma_absolute;

        let begin = data.program(model, format_args!("begin {bounded:?}"), |_, inputs| {
            Ok(Search::new(&new_parameters(inputs)).values())
        })?;
        let measure = data.program(model, format_args!("measure {bounded:?} {forms:?}"), |model, inputs| {
            let (search, parameters) = new_search(inputs);
            let readings = forms.map(|&(is_float, is_aligned)| Reading { value: inputs.any(), is_float, is_aligned });
            let ((point, basis), mut terms) = (search.point_and_basis(), Sums::zero(parameters.len()));
            terms.add(&Model::new(model, &parameters)?.row(&readings, point, &basis)?);
            // This also refuses a model that has more values than there are observations.
            let shape = Operand::ShapeOf(readings.observed.value);
            let spread = |term: Expr| Expr::call_with("broadcast_to", &[term.into(), shape.clone()], &[]);
            terms.values().into_iter().map(|term| Ok(spread(term)?.sum())).collect()
        })?;
        let advance = data.program(model, format_args!("advance {bounded:?}"), |_, inputs| {
            let (search, parameters) = new_search(inputs);
            Ok(search.advance(&parameters, &Sums::zero(parameters.len()).map(|_| inputs.real()))?.values())
        })?;
        let report = data.program(model, format_args!("report {bounded:?} {is_absolute}"), |_, inputs| {
            Ok(new_search(inputs).0.report(inputs.real(), is_absolute))
        })?;
        Ok(Programs { begin, measure, advance, report })
    }

    /// Runs the fit at this position, and writes its column of the table.
    fn run(&self, data: &Data, position: &[usize], settings: &Call, table: &Strided) -> Result<()> {
        let own = |datum: &Datum| match datum {
            Datum::Aligned(array) => Datum::Aligned(array.at(position)),
            shared => shared.clone(),
        };
        let parameters = Vec::from_iter(data.parameters.iter().flat_map(Parameter::iter).map(own));
        let observations = Vec::from_iter(data.observations.iter().map(own));
        let write = |program: &Evaluator, numbers: &[&[f64]], arrays: &[Datum], settings: &Call, out: &mut ViewMut| {
            let numbers = numbers.concat().into_iter().map(|number| ArgRef::from(Scalar::Float(number)));
            let args = parameters.iter().map(Datum::arg).chain(numbers).chain(arrays.iter().map(Datum::arg));
            program.job(&Vec::from_iter(args), settings, &[])?.write(&mut [OutRef::from(out).stacked(1)])
        };
        let compute = |program: &Evaluator, numbers: &[&[f64]], arrays: &[Datum], settings: &Call| {
            let mut results = vec![0.0; program.function().outputs().len()];
            write(program, numbers, arrays, settings, &mut results.as_mut_slice().into()).map(|()| results)
        };

        // Only the trips count as work, and only the model's loops count against a cap on steps.
        let aside = Call {
            control: Control { is_alone: true, ..Control::default() },
            ..Call::new().contract(settings.contract)
        };
        let (mut search, mut iterations) = (compute(&self.begin, &[], &[], &aside)?, 0);
        while iterations < data.max_iterations && Search::is_unfinished_in(&search) {
            settings.control.check()?;
            let sums = compute(&self.measure, &[&search], &observations, settings)?;
            (search, iterations) = (compute(&self.advance, &[&search, &sums], &[], &aside)?, iterations + 1);
        }
        let column = table.with_axes((1..table.shape.len()).chain([0])).at(position);
        write(&self.report, &[&search, &[iterations.into()]], &[], &aside, &mut ViewMut::wrap(column))
    }
}
