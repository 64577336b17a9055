//! `pointfuse eval --table`: chooses between streaming the rows and reading whole columns.

use std::path::Path;

use pointfuse::Evaluate;

use crate::args::Eval;
use crate::binding::{self, Binding, Value};
use crate::engine::Engine;
use crate::failure::{Result, fail, quoted};
use crate::filter::KEPT;
use crate::format::Format;
use crate::formula::Formula;
use crate::output::Output;
use crate::progress::watch;
use crate::results::{Layout, Results};
use crate::table::groups::{self, Per};
use crate::table::{Table, Usage, Wanted};

/// The furthest that a formula may shift the columns of a table that is streamed. Each chunk reads so many rows again.
const WIDEST_MARGIN: usize = 10_000;

/// A formula that is to be computed with the columns of a table.
pub struct TableJob<'a> {
    pub args: &'a Eval,
    pub wanted: Wanted<'a>,
    pub engine: &'a Engine,
    /// The inputs that are not columns.
    pub bindings: &'a mut Vec<Binding>,
    /// The format of the output.
    pub format: Format,
    pub output: &'a mut Output,
}

impl TableJob<'_> {
    /// Computes with the table at `path`, a chunk at a time if the formula allows that.
    pub fn run(self, path: &Path, formula: &Formula) -> Result<()> {
        let TableJob { args, engine, format, .. } = self;
        let function = engine.program.function();
        if matches!(format, Format::Png | Format::Tiff) {
            fail!(Call, "a picture needs a result with two axes, and a table's columns have one");
        }
        if format.is_binary() && args.table.condition.is_some() {
            fail!(Call, "`--where` writes a table, with the rows that it keeps: name a .csv or .tsv file");
        }
        let only_numbers = self.bindings.iter().all(|binding| matches!(binding.value, Value::Number(_)));
        let may_stream = only_numbers && !format.is_binary();
        let margin = function.margin().filter(|&rows| may_stream && rows <= WIDEST_MARGIN);
        let is_column = |input: usize| binding::find(self.bindings, &function.inputs()[input]).is_none();
        let scans = may_stream && function.scans_in_pieces(is_column);
        let usage = Usage {
            rereads: margin.is_none() && !scans && !format.is_binary(),
            in_place: self.output.overwrites(path),
            by_position: format.is_binary(),
        };
        let mut table = Table::open(path, &args.table, formula, &self.wanted, usage)?;
        if let Some(margin) = margin {
            return table.append_computed(engine, self.bindings, margin, format, self.output);
        }
        if scans {
            return table.append_scanned(engine, self.bindings, format, self.output);
        }
        self.over_whole_columns(table, usage)
    }

    /// Reads whole columns and computes with them. The results are appended to the rows if they have a value for each, and
    /// are otherwise written alone.
    fn over_whole_columns(self, mut table: Table, usage: Usage) -> Result<()> {
        let TableJob { args, wanted, engine, bindings, format, output } = self;
        let function = engine.program.function();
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
            return super::write(args, engine, results, format, false, output);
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
}
