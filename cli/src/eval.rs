//! `pointfuse eval`.

use std::path::Path;
use std::time::Instant;

use pointfuse::{Evaluate, Function};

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
use crate::table::groups::{self, Per};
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
        over_table(path, args, formula, &wanted, &engine, &mut bindings, &mut output)?;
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

/// Computes with the columns of a table, a chunk at a time if the formula allows that.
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
    let may_stream = only_numbers && !format.is_binary();
    let margin = function.margin().filter(|&rows| may_stream && rows <= WIDEST_MARGIN);
    let is_column = |input: usize| binding::find(bindings, &function.inputs()[input]).is_none();
    let scans = may_stream && function.scans_in_pieces(is_column);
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
    over_whole_table(table, usage, args, wanted, engine, bindings, output)
}

/// Reads whole columns and computes with them. The results are appended to the rows if they have a value for each, and
/// are otherwise written alone.
fn over_whole_table(
    mut table: Table,
    usage: Usage,
    args: &Eval,
    wanted: &Wanted,
    engine: &Engine,
    bindings: &mut Vec<Binding>,
    output: &mut Output,
) -> Result<()> {
    let (function, format) = (engine.program.function(), Format::of(args.output.as_deref())?);
    let names: Vec<&str> = wanted.columns.iter().map(|&(name, _)| name).collect();
    let per = groups::results(function, &names);
    let (rows, columns) = table.read_columns(&engine.masks)?;
    bindings.extend(columns);
    let shape = [rows];
    let mut results = Results::of(engine, bindings, &shape, format)?;
    let kind = |at: usize| per.as_ref().map(|per| per[at]);
    let stands_alone = |(at, layout): (usize, &Layout)| {
        layout.shape.is_empty() || layout.name == KEPT || kind(at).is_some_and(|per| per != Per::Row)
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
    let name_of = |layout: &Layout| quoted(if layout.name == KEPT { "--where" } else { &layout.name });
    let mut arrays = results.layouts.iter().enumerate().filter(|(_, layout)| !layout.shape.is_empty());
    if let Some((_, odd)) = arrays.find(|&(at, _)| kind(at) == Some(Per::Group)) {
        let name = name_of(odd);
        fail!(Call, "{name} has a value for each group, and others one for each row: give it `keepdims=true`");
    }
    if let Some(odd) = results.layouts.iter().find(|layout| layout.points() != 1 && layout.shape != shape) {
        let name = name_of(odd);
        fail!(Job, "{name} has the shape {:?}, which does not fit a table of {rows} rows", odd.shape);
    }
    watch(true, || engine.monitor.progress(), || results.hold().map(drop))?;
    table.append_held(&function.outputs()[..engine.masks.results()], &results.hold()?, format, output)
}
