//! `pointfuse eval`.

mod table_job;

use std::time::Instant;

use pointfuse::Function;

use crate::args::{Eval, RasterOptions};
use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Result, fail, quoted};
use crate::format::{Format, arrays, picture, text, tiff};
use crate::formula::{Formula, unbound};
use crate::masks::Masks;
use crate::output::Output;
use crate::progress::watch;
use crate::raster::{self, grid};
use crate::results::Results;
use crate::table::Wanted;
use table_job::TableJob;

pub fn run(args: &Eval, formula: &Formula) -> Result<()> {
    let began = Instant::now();
    let format = Format::of(args.output.as_deref())?;
    if args.range.is_some() && format != Format::Png {
        fail!(Call, "`--range` is for pictures: add `-o FILE.png`");
    }
    let RasterOptions { nodata, compress, bigtiff, grid, raw } = &args.raster;
    if (nodata.is_some() || compress.is_some() || *bigtiff) && format != Format::Tiff {
        fail!(Call, "`--nodata`, `--compress` and `--bigtiff` are for a raster that is written: add `-o FILE.tif`");
    }
    let mut bindings = binding::parse(&args.source.bindings, args.table.column_types())?;
    let function = formula.parse_where(&bindings, args.table.condition.as_deref())?;
    let typed: Vec<Binding> = bindings.extract_if(.., |binding| matches!(binding.value, Value::Type(_))).collect();
    let columns = unbound(&function, &bindings);
    if let (Some(name), None) = (columns.first(), &args.table.table) {
        let [file, number, range] = ["data.npy", "2.5", "0:1:100"].map(|value| quoted(&format!("{name}={value}")));
        let advice = format!("give it one, as in {file}, {number} or {range}");
        let known = bindings.iter().map(|binding| binding.name.as_str()).chain(["pi", "inf", "nan"]);
        return Err(formula.missing(name, known, advice));
    }
    grid::check(&bindings, grid.as_deref())?;
    let scaled = if *raw { function.clone() } else { raster::with_scalings(&function, &bindings)? };
    let (masked, masks) = Masks::add_to(&scaled, &columns, &mut bindings, format)?;
    let mut engine = Engine::new(&masked, masks, &args.source, &args.running, began)?;
    let inputs = binding::inputs(&bindings).map(|input| input.path.as_path());
    let mut output = Output::create(args.output.as_deref(), inputs.chain(args.table.table.as_deref()))?;
    if let Some(path) = &args.table.table {
        let wanted = Wanted::new(&function, &columns, &typed);
        TableJob { args, wanted, engine: &engine, bindings: &mut bindings, format, output: &mut output }
            .run(path, formula)?;
    } else {
        engine = raster::totals::take_out(engine, &mut bindings);
        let transposed = format.is_binary() && args.count.is_none() && transpose(&function, &mut bindings);
        let results = Results::of(&engine, &bindings, args.count.as_slice(), format)?;
        write(args, &engine, results, format, transposed, &mut output)?;
    }
    binding::inputs(&bindings).try_for_each(|input| input.check_unchanged())?;
    drop(bindings);
    output.commit()?;
    engine.finish();
    Ok(())
}

/// Reverses the axes of the files if all are in Fortran order, so that they are read in the order that
/// they are stored in. The results are then in Fortran order too, as NumPy's would be.
fn transpose(function: &Function, bindings: &mut [Binding]) -> bool {
    let mut files = Vec::new();
    for binding in bindings {
        match &mut binding.value {
            Value::File(file) if file.is_fortran() => files.push(file),
            Value::Number(_) => {}
            _ => return false,
        }
    }
    let have_one_rank = !files.is_empty() && files.iter().all(|file| file.shape().len() == files[0].shape().len());
    if !have_one_rank || !function.is_element_wise() || function.is_random() {
        return false;
    }
    files.into_iter().for_each(|file| file.transpose());
    true
}

fn write(
    args: &Eval,
    engine: &Engine,
    mut results: Results,
    format: Format,
    fortran: bool,
    output: &mut Output,
) -> Result<()> {
    let passes = if format == Format::Png { picture::passes(&results, args.range) } else { 1 };
    let total = results.comes_in_pieces().then(|| passes * results.layouts[0].points() as u64);
    let progress = || {
        let (done, announced) = engine.monitor.progress();
        (done, total.unwrap_or(announced))
    };
    watch(
        !(output.is_terminal() && results.layouts.iter().any(|layout| layout.points() > 1)),
        progress,
        || match format {
            Format::Npy | Format::Npz => arrays::write(&mut results, format, fortran, output),
            Format::Png => picture::write(&mut results, args.palette, args.range, output),
            Format::Tiff => {
                let slicer = results.slicer().expect("the results are those of a formula");
                let (bindings, dependence) = (slicer.sources.bindings, slicer.dependence.as_ref());
                let inherited = grid::inherited(bindings, dependence, results.shape(), args.raster.grid.as_deref());
                tiff::write::write(&mut results, &args.raster, inherited, output)
            }
            Format::Csv | Format::Tsv | Format::Text => text::write(&mut results, format, output),
        },
    )
}
