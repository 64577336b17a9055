//! `pointfuse eval`.

use std::path::Path;
use std::time::Instant;

use pointfuse::{DType, Evaluate, Function};

use crate::args::{Eval, RasterOptions};
use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Result, fail, quoted};
use crate::filter::KEPT;
use crate::format::{Format, arrays, picture, text, tiff};
use crate::formula::{Formula, unbound};
use crate::masks::Masks;
use crate::output::Output;
use crate::progress::watch;
use crate::raster::{self, grid};
use crate::results::{Layout, Results};
use crate::table::groups::{self, Each};
use crate::table::{Table, Usage, Wanted};

/// The furthest that a formula may shift the columns of a table that is streamed. Each chunk reads so many rows again.
const WIDEST_MARGIN: usize = 10_000;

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
    let types: &[DType] = if args.table.table.is_some() { &[DType::F64, DType::I64, DType::U64] } else { &[] };
    let mut bindings = binding::parse(&args.source.bindings, types)?;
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
    let inputs = bindings.iter().filter_map(|binding| Some(binding.value.input()?.path.as_path()));
    let mut output = Output::create(args.output.as_deref(), inputs.chain(args.table.table.as_deref()))?;
    if let Some(path) = &args.table.table {
        let wanted = Wanted::new(&function, &columns, &typed);
        over_table(path, args, formula, &wanted, &engine, &mut bindings, &mut output)?;
    } else {
        engine = raster::totals::take_out(engine, &mut bindings);
        let transposed = format.is_binary() && args.count.is_none() && transpose(&function, &mut bindings);
        let results = Results::of(&engine, &bindings, args.count.as_slice(), format)?;
        write(args, &engine, results, format, transposed, &mut output)?;
    }
    bindings.iter().filter_map(|binding| binding.value.input()).try_for_each(|input| input.check_unchanged())?;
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
    let pays = function.is_element_wise() && !function.is_random() && !files.is_empty();
    let allowed = pays && files.iter().all(|file| file.axes() == files[0].axes());
    files.into_iter().filter(|_| allowed).for_each(|file| file.transpose());
    allowed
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
                let strips = results.formula().expect("the results are those of a formula");
                let (bindings, dependence) = (strips.sources.bindings, strips.dependence.as_ref());
                let heritage = grid::heritage(bindings, dependence, results.shape(), args.raster.grid.as_deref());
                tiff::write::write(&mut results, &args.raster, heritage, output)
            }
            Format::Csv | Format::Tsv | Format::Text => text::write(&mut results, format, output),
        },
    )
}

fn over_table(
    path: &Path,
    args: &Eval,
    formula: &Formula,
    wanted: &Wanted,
    engine: &Engine,
    bindings: &mut Vec<Binding>,
    output: &mut Output,
) -> Result<()> {
    let (function, format) = (engine.program.function(), Format::of(args.output.as_deref())?);
    if matches!(format, Format::Png | Format::Tiff) {
        fail!(Call, "a picture needs a result with two axes, and a table's columns have one");
    }
    if format.is_binary() && args.table.condition.is_some() {
        fail!(Call, "`--where` writes a table, with the rows that it keeps: name a .csv or .tsv file");
    }
    let only_numbers = bindings.iter().all(|binding| matches!(binding.value, Value::Number(_)));
    let margin = function.margin().filter(|&rows| rows <= WIDEST_MARGIN && only_numbers && !format.is_binary());
    let is_column = |input: usize| bindings.iter().all(|binding| binding.name != function.inputs()[input]);
    let scans = only_numbers && !format.is_binary() && function.scans_in_pieces(is_column);
    let usage = Usage {
        rereads: margin.is_none() && !scans && !format.is_binary(),
        in_place: output.overwrites(path),
        by_position: format.is_binary(),
    };
    let mut table = Table::open(path, &args.table, formula, wanted, usage)?;
    if let Some(margin) = margin {
        return table.append_computed(engine, bindings, margin, format, output);
    }
    if scans {
        return table.append_scanned(engine, bindings, format, output);
    }
    let names: Vec<&str> = wanted.columns.iter().map(|&(name, _)| name).collect();
    let each = groups::results(function, &names);
    let (rows, columns) = table.read_columns(&engine.masks)?;
    bindings.extend(columns);
    let shape = [rows];
    let mut results = Results::of(engine, bindings, &shape, format)?;
    let is_for = |at: usize, what: Each| each.as_ref().map(|each| each[at] == what);
    let stands_alone = |(at, layout): (usize, &Layout)| {
        layout.shape.is_empty() || layout.name == KEPT || is_for(at, Each::Row) == Some(false)
    };
    if format.is_binary() || results.layouts.iter().enumerate().all(stands_alone) {
        if args.table.condition.is_some() {
            fail!(
                Call,
                "`--where` keeps rows, and single numbers and groups have none: to reduce some rows, write `where=` in the call"
            );
        }
        if usage.in_place {
            fail!(
                Call,
                "the results would replace the table in {}, without its rows: write them to another file",
                output.name()
            );
        }
        return write(args, engine, results, format, false, output);
    }
    let mut arrays = results.layouts.iter().enumerate().filter(|(_, layout)| !layout.shape.is_empty());
    if let Some((_, odd)) = arrays.find(|&(at, _)| is_for(at, Each::Group) == Some(true)) {
        let name = quoted(if odd.name == KEPT { "--where" } else { &odd.name });
        fail!(Call, "{name} has a value for each group, and others one for each row: give it `keepdims=true`");
    }
    if let Some(odd) = results.layouts.iter().find(|layout| layout.points() != 1 && layout.shape != shape) {
        let name = quoted(if odd.name == KEPT { "--where" } else { &odd.name });
        fail!(Job, "{name} has the shape {:?}, which does not fit a table of {rows} rows", odd.shape);
    }
    watch(true, || engine.monitor.progress(), || results.hold().map(drop))?;
    table.append_held(&function.outputs()[..engine.masks.results()], &results.hold()?, format, output)
}
