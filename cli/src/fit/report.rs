//! Writes the results of fits: a summary of one for people to read, and otherwise an array for each result.

use pointfuse::fit::Fits;
use pointfuse::{DType, Expr, Function, Limits, Operand};

use super::Roles;
use crate::args::{self, RasterOptions};
use crate::binding::{Binding, Value};
use crate::engine::Engine;
use crate::failure::{Result, fail, quoted};
use crate::format::{Format, arrays, text, tiff};
use crate::masks::Masks;
use crate::output::Output;
use crate::raster::{self, grid};
use crate::results::Results;

/// A number with so many significant digits, as C's `%g` has it.
pub fn rounded(number: f64, digits: usize) -> String {
    let scientific = format!("{number:.*e}", digits - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific.to_lowercase() };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match exponent.parse::<isize>().expect("an exponent is an integer") {
        power if (-4..digits.max(6) as isize).contains(&power) => {
            trimmed(&format!("{number:.*}", (digits as isize - 1 - power).max(0) as usize))
        }
        power => format!("{}e{power}", trimmed(mantissa)),
    }
}

/// `a = 2.5 ± 0.1` for each parameter of the first fit. A value has at least so many `digits`, and more if its
/// error is smaller than that shows.
pub fn estimates(fits: &Fits, digits: usize, digits_of_error: usize) -> Result<Vec<String>> {
    let estimate = |name: &String| {
        let (value, error) = (fits.values(name)?[0], fits.errors(name)?[0]);
        let certain = (value.abs().log10().floor() - error.log10().floor()) as usize;
        let digits = certain.saturating_add(2).clamp(digits, 15);
        Ok(format!("{name} = {} ± {}", rounded(value, digits), rounded(error, digits_of_error)))
    };
    fits.names().iter().map(estimate).collect()
}

pub(super) fn write(
    fits: &Fits,
    args: &args::Fit,
    roles: &Roles,
    bindings: &[Binding],
    engine: &Engine,
    output: &mut Output,
) -> Result<()> {
    let format = Format::of(args.output.as_deref())?;
    if format == Format::Text && fits.shape().is_empty() {
        let (observations, iterations) = (fits.observations().sum::<usize>(), fits.iterations().sum::<u32>());
        let totals =
            format!("rss = {}\nobservations = {observations}\niterations = {iterations}", rounded(fits.rss()[0], 8));
        return output.put(format!("{}\n{totals}\n", estimates(fits, 8, 6)?.join("\n")).as_bytes());
    }
    let (function, arrays) = as_function(fits, format)?;
    let engine = engine.with_function(&function, Masks::none(&function))?;
    let mut results = Results::of(&engine, &arrays, &[], format)?;
    match format {
        Format::Npz => arrays::write(&mut results, format, false, output),
        Format::Tiff => {
            let on_grid = raster::among(bindings).any(|(name, _)| name == roles.observed).then_some(roles.observed);
            let inherited = grid::inherited(bindings, None, fits.shape(), on_grid.or(Some(grid::NO_GRID)));
            tiff::write::write(&mut results, &RasterOptions::default(), inherited, output)
        }
        _ => text::write(&mut results, format, output),
    }
}

/// A function whose outputs are the results that a format holds, with its arguments. So they are written like those of
/// any formula.
fn as_function(fits: &Fits, format: Format) -> Result<(Function, Vec<Binding>)> {
    let (names, mut arrays) = (fits.names(), Vec::new());
    let function = Function::build_with(Limits::default().with("inputs", usize::MAX)?, || {
        let mut array = |values: Vec<f64>, dtype: DType| {
            let name = arrays.len().to_string();
            let shape = Vec::from_iter(fits.shape().iter().map(|&extent| Operand::from(extent as i64)));
            // The bands of a raster have one type.
            let array = Expr::input(&name).reshape(shape).cast(if format == Format::Tiff { DType::F64 } else { dtype });
            arrays.push(Binding { name, value: Value::Column(DType::F64, bytemuck::cast_vec(values)) });
            array
        };
        let mut outputs = Vec::new();
        for name in names {
            outputs.push((name.clone(), array(fits.values(name)?.into(), DType::F64)));
        }
        for name in names {
            outputs.push((format!("{name}_error"), array(fits.errors(name)?.into(), DType::F64)));
        }
        outputs.push(("rss".into(), array(fits.rss().into(), DType::F64)));
        outputs
            .push(("observations".into(), array(fits.observations().map(|count| count as f64).collect(), DType::I64)));
        outputs.push(("iterations".into(), array(fits.iterations().map(f64::from).collect(), DType::I64)));
        outputs.push(("converged".into(), array(fits.converged().map(f64::from).collect(), DType::Bool)));
        if format == Format::Npz {
            let mut row = |first: &String| {
                let entry = |second: &String| Ok(array(fits.covariances(first, second)?.into(), DType::F64));
                Ok(Expr::stack(&names.iter().map(entry).collect::<Result<Vec<_>>>()?, -1))
            };
            outputs
                .push(("covariance".into(), Expr::stack(&names.iter().map(&mut row).collect::<Result<Vec<_>>>()?, -2)));
        }
        if let Some((name, _)) = outputs[names.len()..].iter().find(|(name, _)| names.contains(name)) {
            fail!(Call, "{} is the name of a result of the fits: give that parameter another", quoted(name));
        }
        Ok(outputs)
    })?;
    Ok((function, arrays))
}
