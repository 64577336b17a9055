//! `pointfuse fit`.

mod canvas;
mod data;
mod plot;
mod report;

use std::time::Instant;

use pointfuse::fit::{Fit, Fits, Outcome, Problem};
use pointfuse::{Error, Function};

use self::data::Data;
use crate::args;
use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Failure, Result, fail, listed, quoted, tell};
use crate::format::Format;
use crate::formula::Formula;
use crate::masks::Masks;
use crate::output::Output;
use crate::progress::watch;

/// What each name in a command stands for.
struct Roles<'a> {
    /// The observations, which the model's result is named after.
    observed: &'a str,
    parameters: Vec<&'a str>,
    /// The model's other inputs.
    variables: Vec<&'a str>,
}

impl<'a> Roles<'a> {
    fn new(args: &args::Fit, model: &'a Function, bindings: &'a [Binding]) -> Result<Roles<'a>> {
        let is_input = |name: &str| model.inputs().iter().any(|input| input == name);
        let observed = match model.outputs() {
            [name] if name != "result" && !is_input(name) => name,
            _ => fail!(Call, "a model gives one result, which is named after the observations: write `y = …`"),
        };
        let is_bound = |name: &&String| is_input(name) && binding::find(bindings, name).is_some();
        if let Some(name) = args.fix.iter().chain(&args.free).find(|name| !is_bound(name)) {
            fail!(Call, "`--fix` and `--free` take an input that is given a value, and {} is none", quoted(name));
        }
        let is_parameter = |Binding { name, value }: &&Binding| match value {
            Value::Number(_) => is_input(name) && !args.fix.contains(name),
            _ => args.free.contains(name),
        };
        let parameters = Vec::from_iter(bindings.iter().filter(is_parameter).map(|binding| binding.name.as_str()));
        if parameters.is_empty() {
            fail!(Call, "there is nothing to fit: give each parameter a value to start from, as in `a=1`");
        }
        let variables = model.inputs().iter().map(String::as_str).filter(|name| !parameters.contains(name)).collect();
        Ok(Roles { observed, parameters, variables })
    }
}

pub fn run(args: &args::Fit, formula: &Formula) -> Result<()> {
    let (began, format) = (Instant::now(), Format::of(args.output.as_deref())?);
    if matches!(format, Format::Png | Format::Npy) {
        fail!(Call, "fits have several results: write a .csv, .tsv, .npz or .tif file, or draw one with `--plot`");
    }
    if args.plot.is_some() && !matches!(Format::of(args.plot.as_deref()), Ok(Format::Png)) {
        fail!(Call, "`--plot` writes a .png file");
    }
    let mut bindings = binding::parse(&args.source.bindings, args.table.column_types())?;
    // `--sigma 2` binds the number 2 to the name `2`, so that it is looked up like any other name.
    let number =
        |text: &String| Some(Binding { name: text.clone(), value: Value::Number(text.parse::<f64>().ok()?.into()) });
    bindings.extend(args.sigma.as_ref().and_then(number));
    let model = formula.parse_with(bindings.iter().map(|binding| binding.name.clone()).collect())?;
    let roles = Roles::new(args, &model, &bindings)?;
    let engine = Engine::new(&model, Masks::none(&model), &args.source, &args.running, began)?;

    let paths = || binding::inputs(&bindings).map(|input| input.path.as_path()).chain(args.table.table.as_deref());
    let mut output = Output::create(args.output.as_deref(), paths())?;
    let mut picture = args.plot.as_deref().map(|path| Output::create(Some(path), paths())).transpose()?;
    if let Some(path) = paths().find(|path| output.overwrites(path) || picture.iter().any(|own| own.overwrites(path))) {
        fail!(Call, "the results would replace the data in {}: write them to another file", path.display());
    }
    let data = Data::read(args, formula, &roles, &bindings, &engine)?;
    let problem = problem(args, &roles, &data)?;
    let are_many = problem.table_shape()?.len() > 1;
    if picture.is_some() && are_many {
        fail!(Call, "`--plot` draws one fit, and {} has the observations of several", quoted(roles.observed));
    }
    let call = data.bind(engine.call(), &roles.variables)?;
    let fits = watch(true, || engine.monitor.progress(), || engine.program.fit(&problem, &call));
    let fits = fits.map_err(|error| match error {
        Error::Shape(_) if are_many => Failure::Job(format!("{error}; `--axis` says where those of one fit lie")),
        other => other.into(),
    })?;
    check_outcomes(&fits, args.max_iterations)?;

    report::write(&fits, args, &roles, &bindings, &engine, &mut output)?;
    if let Some(picture) = &mut picture {
        plot::draw(&fits, args, &roles, &data, &engine, picture)?;
    }
    binding::inputs(&bindings).try_for_each(|input| input.check_unchanged())?;
    picture.into_iter().chain([output]).try_for_each(Output::commit)?;
    engine.finish();
    Ok(())
}

fn problem<'a>(args: &'a args::Fit, roles: &Roles<'a>, data: &'a Data) -> Result<Problem<'a>> {
    let mut problem = Problem::new(data.arg(roles.observed)?).axes(&args.axis);
    problem = problem.absolute_sigma(args.absolute_sigma).max_iterations(args.max_iterations);
    for &name in &roles.parameters {
        problem = problem.start(name, data.arg(name)?);
    }
    for (name, [lower, upper]) in &args.bounds {
        problem = problem.bounds(name, *lower, *upper);
    }
    if let Some(name) = &args.sigma {
        problem = problem.sigma(data.arg(name)?);
    }
    Ok(data.kept()?.into_iter().fold(problem, Problem::validity))
}

/// Fails if no fit has converged, and warns if some have not.
fn check_outcomes(fits: &Fits, max_iterations: u32) -> Result<()> {
    let count = |outcome: Outcome| fits.outcomes().filter(|&own| own == outcome).count();
    let (all, converged) = (fits.outcomes().len(), count(Outcome::Converged));
    if let (Some(outcome), 1, 0) = (fits.outcomes().next(), all, converged) {
        let why = match outcome {
            Outcome::TooFewObservations => {
                format!("it has {} observations for {}", fits.observations().sum::<usize>(), listed(fits.names()))
            }
            Outcome::NotFinite => {
                "the data, the model or a derivative is infinite or NaN, or a sigma is 0; try other starts".into()
            }
            Outcome::Singular => "the data do not determine every parameter; try other starts, or `--fix` one".into(),
            Outcome::Unfinished => format!("it has reached `--max-iterations {max_iterations}`; try other starts"),
            _ => "no step brings it nearer; try other starts".into(),
        };
        fail!(Job, "the fit has not converged: {why}");
    }
    let failures = Outcome::ALL.into_iter().filter(|&outcome| outcome != Outcome::Converged && count(outcome) > 0);
    let failures = Vec::from_iter(failures.map(|outcome| format!("{} {outcome}", count(outcome)))).join(", ");
    match converged {
        _ if converged == all => {}
        0 => fail!(Job, "none of the {all} fits has converged: {failures}"),
        _ => tell(format_args!("warning: {} of the {all} fits have not converged: {failures}", all - converged)),
    }
    Ok(())
}
