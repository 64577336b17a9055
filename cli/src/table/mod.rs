//! CSV and TSV tables: their columns are inputs, and the results are appended to their rows.

mod carried;
pub mod cells;
mod columns;
mod doubt;
pub mod groups;
mod header;
mod margins;
mod number;
mod omitted;
mod reader;
mod rows;
mod scan;
mod source;

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pointfuse::plan::ArgType;
use pointfuse::{Call, DType, Evaluate};

use self::carried::{InPieces, handovers};
use self::cells::Cells;
pub use self::columns::Wanted;
use self::doubt::ALIGNED_COLUMNS;
use self::header::{Header, SAMPLED_ROWS};
use self::margins::Margins;
use self::omitted::Omissions;
use self::reader::Reader;
use self::rows::{Chunk, Dialect};
use self::scan::{Scanner, whole_rows};
use crate::args::TableOptions;
use crate::binding::{self, Binding, Value, bind};
use crate::engine::Engine;
use crate::failure::{Failure, Result, fail, listed, quoted, tell};
use crate::format::text::Style;
use crate::format::{Column, Format, signature};
use crate::formula::Formula;
use crate::masks::Masks;
use crate::output::Output;
use crate::pipeline::in_order;
use crate::progress::watch;

const BOM: &[u8] = "\u{feff}".as_bytes();

/// What a job does with its table.
#[derive(Clone, Copy)]
pub struct Usage {
    /// It goes over the rows twice.
    pub rereads: bool,
    /// Its output replaces the table, so whatever is left out is lost.
    pub in_place: bool,
    /// Its results are written without their rows, so only their positions tie them to the table.
    pub by_position: bool,
}

pub struct Table {
    reader: Reader,
    dialect: Dialect,
    /// Whether the text starts with a byte order mark.
    bom: bool,
    /// The lines above the header, if they are to be written again.
    title: Vec<u8>,
    /// The header as it was written.
    header: Vec<u8>,
    /// The position and the line of the first row.
    start: (u64, usize),
    /// The first pass over the rows takes this, so that a second does not repeat its notes.
    omissions: Option<Omissions>,
    margins: Margins,
}

impl Table {
    /// Reads as far as the header, and finds the `wanted` columns in it.
    pub fn open(
        path: &Path,
        options: &TableOptions,
        formula: &Formula,
        wanted: &Wanted,
        usage: Usage,
    ) -> Result<Table> {
        let mut reader = Reader::open(path, usage)?;
        let (name, bom) = (reader.name.clone(), reader.pending.starts_with(BOM));
        if bom {
            reader.take(BOM.len(), &mut Vec::new());
        }
        let text = &reader.pending;
        check_is_text(text, &name)?;
        let header = Header::find(text, wanted, options).map_err(|why| Failure::Job(format!("{name} {why}")))?;
        if header.end == text.len() && !reader.ended {
            fail!(Job, "the header of {name} does not end within its first {} bytes", text.len());
        }
        if header.syntax.delimiter == b' ' && header.names.iter().skip(1).rev().skip(1).any(String::is_empty) {
            fail!(Job, "the header of {name} has two spaces in a row, and each space starts a cell; {ALIGNED_COLUMNS}");
        }
        let inputs = wanted.locate(&header, &name, text, formula)?;
        let line_end: &[u8] = match &text[header.place.end..header.end] {
            b"\r\n" => b"\r\n",
            b"\r" => b"\r",
            _ => b"\n",
        };
        reader.line_break = line_end[line_end.len() - 1];
        let title = &text[..header.place.start];
        if !title.trim_ascii().is_empty() && options.header.is_none() {
            let (line, fate) = (header.line, if usage.in_place { "kept as they are" } else { "left out" });
            tell(format_args!("note: the header of {name} is on line {line}; the lines above it are {fate}"));
        }
        for constant in ["e", "pi", "π", "null"] {
            if header.names.iter().any(|name| name == constant) && formula.reads_constant(constant) {
                tell(format_args!(
                    "warning: `{constant}` is the constant here; to read that column of {name}, write it in backticks"
                ));
            }
        }
        let used: Vec<usize> = inputs.iter().map(|input| input.position).collect();
        let notation = header.notation(&text[header.end..], &used, options);
        let title = if usage.in_place { title.to_vec() } else { Vec::new() };
        let (written, Header { syntax, names, line, end, .. }) = (text[header.place.clone()].to_vec(), header);
        reader.take(end, &mut Vec::new());
        let TableOptions { totals, empty_rows, quotes, .. } = *options;
        let filters = options.condition.is_some();
        let mut dialect =
            Dialect { name, syntax, line_end, notation, names, inputs, totals, empty_rows, quotes, filters };
        let mut scanner = Scanner::new(&written, syntax);
        if let Some(doubt) = scanner.row().ok().and_then(|()| dialect.doubt_quotes(&scanner, true)) {
            fail!(Job, "{}, line {line}: {doubt}", dialect.name);
        }
        let whole = if reader.ended { reader.pending.len() } else { whole_rows(&reader.pending, syntax) };
        choose_types(&mut dialect, &reader.pending[..whole]);
        let keys = dialect.inputs.iter_mut().filter(|input| input.is_key && !input.declared);
        keys.filter(|input| input.dtype == DType::F64).for_each(|input| input.dtype = DType::I64);
        let omissions = Some(Omissions::new(usage.in_place || usage.by_position));
        let (start, margins) = ((reader.position, reader.line), Margins::default());
        Ok(Table { start, reader, dialect, bom, title, header: written, omissions, margins })
    }

    /// Passes each chunk to `work`, several at once, and then in order to `give`. `numbered` says that
    /// chunks need the index of their first row.
    fn each_chunk(
        &mut self,
        shows_progress: bool,
        numbered: bool,
        work: impl Fn(&Dialect, &mut Chunk) -> Result<()> + Sync,
        mut give: impl FnMut(&mut Chunk) -> Result<()> + Send,
    ) -> Result<()> {
        let mut omissions = self.omissions.take();
        let Table { reader, dialect, margins, .. } = self;
        let (dialect, size, done, mut rows) = (&*dialect, reader.size, AtomicU64::new(0), 0);
        let workers = if reader.ended { 1 } else { rayon::current_num_threads() };
        let mut handovers = handovers();
        let take = |chunk: &mut Chunk| {
            (chunk.first_row, chunk.handover) = (rows, handovers.next());
            done.store(reader.position, Relaxed);
            let found = margins.next(reader, dialect, chunk)?;
            rows += if numbered { dialect.count_rows(&chunk.text) } else { 0 };
            Ok(found)
        };
        let give = |chunk: &mut Chunk| {
            omissions.iter_mut().try_for_each(|omissions| omissions.record(dialect, chunk))?;
            give(chunk)
        };
        let run = || in_order(workers, take, |chunk| work(dialect, chunk), give);
        watch(shows_progress, || (done.load(Relaxed), size), run)?;
        omissions.inspect(|omissions| omissions.report(dialect));
        Ok(())
    }

    /// The number of rows, and the whole of each column that the formula reads, with its mask.
    pub fn read_columns(&mut self, masks: &Masks) -> Result<(usize, Vec<Binding>)> {
        let (mut rows, mut columns) = (0, vec![Cells::default(); self.dialect.inputs.len()]);
        let gather = |chunk: &mut Chunk| {
            rows += chunk.rows.len();
            columns.iter_mut().zip(&chunk.columns).try_for_each(|(column, cells)| column.extend(cells))
        };
        self.each_chunk(true, false, |dialect, chunk| dialect.parse(chunk), gather)?;
        let mut bindings = Vec::new();
        for ((input, mask_name), Cells { words, mask }) in self.dialect.inputs.iter().zip(&masks.inputs).zip(columns) {
            bindings.push(Binding { name: input.name.clone(), value: Value::Column(input.dtype, words) });
            bindings.push(Binding { name: mask_name.clone(), value: Value::Mask(mask) });
        }
        Ok((rows, bindings))
    }

    /// Writes the table with the results of a function that reads no further than `margin` rows from each one.
    pub fn append_computed(
        &mut self,
        engine: &Engine,
        numbers: &[Binding],
        margin: usize,
        format: Format,
        output: &mut Output,
    ) -> Result<()> {
        let compute = |dialect: &Dialect, chunk: &Chunk| {
            with_call(engine, numbers, dialect, chunk, |call| Ok(engine.program.run(&call)?))
        };
        // A formula that does not fit its types is refused even if the table has no rows.
        compute(
            &self.dialect,
            &Chunk { columns: vec![Cells::default(); self.dialect.inputs.len()], ..Chunk::default() },
        )?;
        self.margins = Margins::new(margin);
        let function = engine.program.function();
        let names = &function.outputs()[..engine.masks.results()];
        self.append(names, function.is_random(), format, output, |dialect, chunk, style| {
            dialect.parse(chunk)?;
            let first = dialect.parse_margins(chunk)?;
            let (results, own_rows) = (compute(dialect, chunk)?, first..first + chunk.rows.len());
            let columns = engine.masks.columns(&results).into_iter().map(|column| column.part(own_rows.clone()));
            dialect.append(chunk, &columns.collect::<Vec<_>>(), style);
            Ok(())
        })
    }

    /// Writes the table with the results of a function that [scans in pieces](pointfuse::Function::scans_in_pieces).
    pub fn append_scanned(
        &mut self,
        engine: &Engine,
        numbers: &[Binding],
        format: Format,
        output: &mut Output,
    ) -> Result<()> {
        let function = engine.program.function();
        let type_of = |(position, name): (usize, &String)| {
            let column = self.dialect.inputs.iter().find(|input| input.name == *name);
            match binding::find(numbers, name) {
                Some(&Value::Number(number)) => function.scalar_type(position, number),
                _ => ArgType::Array(column.map_or(DType::Bool, |column| column.dtype)),
            }
        };
        let types: Vec<ArgType> = function.inputs().iter().enumerate().map(type_of).collect();
        let pieces = InPieces::new(engine.program.evaluator(), &types)?;
        let names = &function.outputs()[..engine.masks.results()];
        self.append(names, function.is_random(), format, output, |dialect, chunk, style| {
            let handover = chunk.handover.take().expect("each chunk has one");
            dialect.parse(chunk)?;
            let has_rows = !chunk.rows.is_empty();
            let results =
                with_call(engine, numbers, dialect, chunk, |call| pieces.run(has_rows.then_some(call), handover))?;
            let columns = if has_rows { engine.masks.columns(&results) } else { Vec::new() };
            let columns: Vec<_> = columns.into_iter().map(|column| column.part(0..chunk.rows.len())).collect();
            dialect.append(chunk, &columns, style);
            Ok(())
        })
    }

    /// Reads the table again, and writes it with results that have a value for each row, or one for all.
    pub fn append_held(
        &mut self,
        names: &[String],
        results: &[Column],
        format: Format,
        output: &mut Output,
    ) -> Result<()> {
        self.reader.rewind(self.start.0, self.start.1)?;
        self.append(names, true, format, output, |dialect, chunk, style| {
            dialect.parse_columns(chunk, &[])?;
            let (rows, columns) = (chunk.first_row..chunk.first_row + chunk.rows.len(), results.iter());
            if columns.clone().any(|column| column.len() != 1 && column.len() < rows.end) {
                fail!(Job, "{} changed while it was read", dialect.name);
            }
            dialect.append(chunk, &columns.map(|column| column.part(rows.clone())).collect::<Vec<_>>(), style);
            Ok(())
        })
    }

    fn append(
        &mut self,
        names: &[String],
        numbered: bool,
        format: Format,
        output: &mut Output,
        work: impl Fn(&Dialect, &mut Chunk, Style) -> Result<()> + Sync,
    ) -> Result<()> {
        let dialect = &self.dialect;
        if let Some(taken) = names.iter().find(|name| dialect.names.contains(name)) {
            let (table, taken) = (&dialect.name, quoted(taken));
            fail!(Call, "{table} already has a column {taken}: give the result another name, as in `other = …`");
        }
        let delimiter = match (format, dialect.syntax.delimiter) {
            (Format::Tsv, _) => b'\t',
            (Format::Csv, b'\t') => b',',
            (_, same) => same,
        };
        let style = Style { delimiter, decimal: dialect.notation.decimal, blank_nan: true };
        // A spreadsheet needs the mark to read the file as UTF-8; the next program in a pipe does not.
        let mut header = if self.bom && output.regular_file().is_some() { BOM.to_vec() } else { Vec::new() };
        header.extend_from_slice(&self.title);
        dialect.copy_row(&self.header, style, &mut header);
        for name in &names[..names.len() - usize::from(dialect.filters)] {
            header.push(delimiter);
            style.name(name, &mut header);
        }
        header.extend_from_slice(dialect.line_end);
        // The header waits for the first rows, so that a table that is refused at once prints nothing.
        let shows_progress = !output.is_terminal();
        let give =
            |chunk: &mut Chunk| output.put(&std::mem::take(&mut header)).and_then(|()| output.put(&chunk.written));
        self.each_chunk(shows_progress, numbered, |dialect, chunk| work(dialect, chunk, style), give)?;
        output.put(&header)
    }
}

/// Does `work` with the call whose arguments are the cells of a chunk, and these plain `numbers`.
fn with_call<T>(
    engine: &Engine,
    numbers: &[Binding],
    dialect: &Dialect,
    chunk: &Chunk,
    work: impl FnOnce(Call) -> Result<T>,
) -> Result<T> {
    /// A chunk is computed as a part of a run of this length, which is longer than any table. So a random draw depends
    /// only on its row's index, and not on where the chunks are cut.
    const ENDLESS: [usize; 1] = [usize::MAX >> 6];
    let (origin, rows) = ([chunk.first_row], chunk.columns.first().map_or(chunk.rows.len(), |all| all.words.len()));
    let mut call = bind(engine.call().shape(&[rows]).shard(&origin, &ENDLESS), numbers, None)?;
    for ((input, mask_name), cells) in dialect.inputs.iter().zip(&engine.masks.inputs).zip(&chunk.columns) {
        call = call.bind(&input.name, cells::view(input.dtype, &cells.words)).bind(mask_name, &cells.mask);
    }
    work(call)
}

/// Chooses the types of the inputs by the first of these rows, and mentions those that are not `f64`.
fn choose_types(dialect: &mut Dialect, rows: &[u8]) {
    let (mut inputs, mut scanner) = (std::mem::take(&mut dialect.inputs), Scanner::new(rows, dialect.syntax));
    let next = || {
        let found = matches!(dialect.next_row(&mut scanner, |_, _| ()), Ok(true));
        found.then(|| scanner.cells.iter().map(|cell| &rows[cell.clone()]).collect())
    };
    cells::choose_types(&mut inputs, std::iter::from_fn(next).take(SAMPLED_ROWS), &dialect.notation);
    let chosen = inputs.iter().filter(|input| !input.declared && input.dtype != DType::F64);
    let chosen: Vec<String> = chosen.map(|input| format!("{}={}", input.name, input.dtype)).collect();
    if !chosen.is_empty() {
        let (name, chosen) = (&dialect.name, listed(&chosen));
        tell(format_args!("note: {name} has whole numbers beyond 2^53, so it is read with {chosen}"));
    }
    dialect.inputs = inputs;
}

/// Refuses a file that is in another format, or whose first line is not text.
fn check_is_text(start: &[u8], name: &str) -> Result<()> {
    let first_line = start.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    match signature::describe(start) {
        Some(kind) => {
            fail!(Job, "{name} is {kind}; `--table` reads CSV or TSV in UTF-8, plain or gzipped, so convert it to that")
        }
        None if first_line.contains(&0) => fail!(Job, "{name} is not a table in UTF-8 text: save it as \"CSV UTF-8\""),
        None => Ok(()),
    }
}
