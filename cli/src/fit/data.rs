//! Gets the arrays of a fit. Columns and rasters are read whole, as `f64` with NaN for what is missing.

use pointfuse::{Arg, Call, DType, Evaluate, Expr, Function, Limits, View};

use super::Roles;
use crate::args;
use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Failure, Result, fail, quoted};
use crate::filter::{KEPT, with_condition};
use crate::format::Format;
use crate::formula::{Formula, unbound};
use crate::masks::Masks;
use crate::raster::{self, grid};
use crate::results::Results;
use crate::table::{Table, Usage, Wanted};

/// An array that has been read.
struct Held {
    name: String,
    shape: Vec<usize>,
    values: Vec<f64>,
}

/// The value of every name in a command.
pub struct Data<'a> {
    bindings: &'a [Binding],
    held: Vec<Held>,
}

impl<'a> Data<'a> {
    pub(super) fn read(
        args: &args::Fit,
        formula: &Formula,
        roles: &Roles,
        bindings: &'a [Binding],
        engine: &Engine,
    ) -> Result<Data<'a>> {
        let others = roles.variables.iter().chain(&roles.parameters).copied();
        let mut names = Vec::from_iter([roles.observed].into_iter().chain(others));
        names.extend(args.sigma.as_deref().filter(|sigma| !names.contains(sigma)));
        let has_value = |name: &&str| !matches!(binding::value_of(bindings, name), Value::Type(_));
        let columns = Vec::from_iter(names.iter().copied().filter(|name| !has_value(name)));

        let mut reader = as_doubles(&columns)?;
        if let Some(condition) = &args.table.condition {
            reader = with_condition(&reader, condition, bindings.iter().map(|own| own.name.clone()).collect())?;
        }
        let is_used = |own: &&Binding| names.contains(&own.name.as_str()) || reader.inputs().contains(&own.name);
        if let Some(unused) = bindings.iter().find(|own| !is_used(own)) {
            return Err(formula.unused(&unused.name, engine.program.function(), bindings));
        }
        let mut data = Data { bindings, held: Vec::new() };
        match (&args.table.table, columns.first()) {
            (Some(_), None) => fail!(Call, "every name has a value, so nothing is read from the table"),
            (Some(_), Some(_)) => data.read_table(&reader, args, formula, engine)?,
            (None, Some(name)) => {
                let [start, file] = ["1", "data.npy"].map(|value| quoted(&format!("{name}={value}")));
                return Err(formula.missing(
                    name,
                    [],
                    format!("give it a start, as in {start}, or data: {file} or `--table`"),
                ));
            }
            (None, None) => {}
        }
        grid::check(bindings, None)?;
        for (name, raster) in raster::among(bindings) {
            let mut own = vec![Binding { name: name.into(), value: Value::Raster(raster.clone()) }];
            let scaled = raster::with_scalings(&as_doubles(&[name])?, &own)?;
            let (masked, masks) = Masks::add_to(&scaled, &[], &mut own, Format::Npy)?;
            data.hold(&engine.with_function(&masked, masks)?, &own, &[])?;
        }
        Ok(data)
    }

    /// Holds the results of `reader`, whose inputs are the columns of the table and plain numbers.
    fn read_table(&mut self, reader: &Function, args: &args::Fit, formula: &Formula, engine: &Engine) -> Result<()> {
        let number = |Binding { name, value }: &Binding| match *value {
            Value::Number(number) if reader.inputs().contains(name) => {
                Some(Binding { name: name.clone(), value: Value::Number(number) })
            }
            _ => None,
        };
        let mut own = Vec::from_iter(self.bindings.iter().filter_map(number));
        let columns = unbound(reader, &own);
        let (masked, masks) = Masks::add_to(reader, &columns, &mut own, Format::Npy)?;
        // A parameter's name counts too, in deciding whether the case of a column's name matters.
        let model = engine.program.function();
        let inputs = [reader.inputs(), model.inputs()].concat();
        let wanted = Wanted { inputs: &inputs, ..Wanted::new(reader, &columns, self.bindings) };
        let path = args.table.table.as_deref().expect("there is a table");
        let usage = Usage { rereads: false, in_place: false, by_position: false };
        let mut table = Table::open(path, &args.table, formula, &wanted, usage).map_err(|mut failure| {
            let is_about_input = |message: &str| model.inputs().iter().any(|name| message.starts_with(&quoted(name)));
            if let Failure::Formula { message, hint: Some(hint), .. } = &mut failure
                && is_about_input(message)
            {
                hint.insert_str(0, "if it is a parameter, give it a start as NAME=1; otherwise, ");
            }
            failure
        })?;
        let (rows, cells) = table.read_columns(&masks)?;
        own.extend(cells);
        self.hold(&engine.with_function(&masked, masks)?, &own, &[rows])
    }

    fn hold(&mut self, engine: &Engine, bindings: &[Binding], shape: &[usize]) -> Result<()> {
        let mut results = Results::of(engine, bindings, shape, Format::Npy)?;
        for (layout, column) in results.layouts.clone().into_iter().zip(results.hold()?) {
            let values = match column.dtype {
                DType::Bool => column.bytes.iter().map(|&truth| truth.into()).collect(),
                _ => bytemuck::pod_collect_to_vec(column.bytes),
            };
            self.held.push(Held { name: layout.name, shape: layout.shape, values });
        }
        Ok(())
    }

    /// The value of a name, which is a column, a raster or any other binding.
    pub fn arg(&self, name: &str) -> Result<Arg<'_>> {
        if let Some(Held { shape, values, .. }) = self.held.iter().find(|held| held.name == name) {
            return Ok(View::new(values, shape)?.into());
        }
        let value = binding::value_of(self.bindings, name);
        value.arg(&value.whole())
    }

    /// Whether a name stands for a plain number.
    pub fn is_number(&self, name: &str) -> bool {
        matches!(binding::value_of(self.bindings, name), Value::Number(_))
    }

    /// Which rows of the table `--where` keeps, if it is given.
    pub fn kept(&self) -> Result<Option<Arg<'_>>> {
        self.held.iter().any(|held| held.name == KEPT).then(|| self.arg(KEPT)).transpose()
    }

    /// Adds the values of these names to a call.
    pub fn bind<'s>(&'s self, call: Call<'s>, names: &[&'s str]) -> Result<Call<'s>> {
        names.iter().try_fold(call, |call, name| Ok(call.bind(name, self.arg(name)?)))
    }
}

/// The function that gives each of these inputs as `f64`. Without any, it gives 0.
fn as_doubles(names: &[&str]) -> Result<Function> {
    Function::build_with(Limits::default(), || {
        let copies = Vec::from_iter(names.iter().map(|&name| (name, Expr::input(name).cast(DType::F64))));
        Ok(if copies.is_empty() { vec![("nothing", 0.into())] } else { copies })
    })
}
