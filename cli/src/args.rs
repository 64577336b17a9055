//! The command's arguments and its help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use pointfuse::{DType, Limits};

use crate::format::colour::Palette;
use crate::format::tiff::Compression;

const EXAMPLES: &str = "Examples:
  pointfuse eval '(N - R)/(N + R)' N=nir.npy R=red.npy -o ndvi.npy
  pointfuse eval '(N - R)/(N + R)' N=scene.tif:4 R=scene.tif:3 -o ndvi.tif
  pointfuse eval 'u8(255 * (p/255)^0.8)' p=photo.jpg -o brighter.png
  pointfuse eval @price.pf --table quotes.csv r=0.02 -o priced.csv
  pointfuse eval 'ret = price/shift(price, 1) - 1' --table prices.csv --where 'ret > 0.02'
  pointfuse eval 'sin(x*y)' x=-3:3:800 y=-2:2:600 -o wave.png
  pointfuse eval '4*mean(uniform()^2 + uniform()^2 < 1)' --count 1e9 --seed 1";

const FIT_EXAMPLES: &str = "Examples:
  pointfuse fit 'y = a*exp(-k*t) + c' --table decay.csv a=1 k=0.5 c=0 --plot fit.png
  pointfuse fit 'v = top*s/(half + s)' --table rates.csv top=10 half=1 --bounds half=0: --sigma error
  pointfuse fit 'y = a*exp(-k*t)' y=stack.npy t=0:4:32 a=1 k=0.5 --axis 0 -o maps.npz";

const RENDER_EXAMPLES: &str = "Examples:
  pointfuse render 'z*z - 0.8 + 0.156i' --size 1920x1080 --height 2.2 -o julia.png
  pointfuse render 'z*z + c' --center -0.745,0.113 --height 0.01 --iterations 2000 -o seahorses.png";

const EXPLAIN_EXAMPLES: &str = "Examples:
  pointfuse explain 'exp(-x*x)' x=f32 --emit asm
  pointfuse explain 'a*x + y' a=2.5 x=x.npy y=u16 --emit ir";

const SYNTAX: &str = "Formulas are written as in NumPy, and `pointfuse functions` lists what they can call:
  d = a - b; (d, d^2)                 Statements; the last gives the results
  fn lerp(a, b, t) = a + (b - a)*t    A function of your own
  `Strike Price`                      A name with spaces
  where(x > 0, x, null)               A choice; null is a missing value
  x[1:], t[i], shift(x, 1)            A slice, a look-up, and each element's predecessor
  mean(x, axis=0), sum(x, by=k)       Reductions, along an axis or in groups
  for i in 0..n while x > 1 { ... }   A loop, which each element leaves on its own
  s = 0; scan { s = 0.9*s + x }; s    A value that depends on the one before it
  diff(y, x)                          The exact derivative of y by x";

/// Evaluates a formula over arrays, rasters, pictures and tables in one fused pass
#[derive(Parser)]
#[command(name = "pointfuse", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Evaluate a formula over arrays, rasters, pictures, a table, ranges and numbers
    #[command(after_help = format!("{SYNTAX}\n\n{EXAMPLES}"))]
    Eval(Eval),
    /// Fit a model to a table or to arrays by least squares
    #[command(after_help = FIT_EXAMPLES)]
    Fit(Fit),
    /// Draw the escape-time fractal of a map of `z`
    #[command(after_help = RENDER_EXAMPLES)]
    Render(Render),
    /// Show what a formula compiles to
    #[command(after_help = EXPLAIN_EXAMPLES)]
    Explain(Explain),
    /// List the functions that formulas can call
    Functions,
    /// List the devices, and run a small kernel on each
    Devices,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn source(&self) -> Option<&FormulaOptions> {
        match self {
            Command::Eval(Eval { source, .. })
            | Command::Fit(Fit { source, .. })
            | Command::Render(Render { source, .. })
            | Command::Explain(Explain { source, .. }) => Some(source),
            Command::Functions | Command::Devices | Command::Completions { .. } => None,
        }
    }
}

#[derive(Args)]
pub struct FormulaOptions {
    /// The formula, or @FILE to read it from a file
    #[arg(allow_hyphen_values = true)]
    pub formula: OsString,
    /// The value of an input: a file (.npy, .npz:NAME, .tif, .tif:BAND, .png, .jpg), a number, or the range LO:HI:COUNT. For a table's column, the type to read it as: f64, i64 or u64
    #[arg(value_name = "NAME=VALUE")]
    pub bindings: Vec<OsString>,
    /// Compute a*b + c as a fused multiply-add, which rounds once instead of twice
    #[arg(long)]
    pub contract: bool,
    /// Change a limit on the formula: text_bytes, operations, nesting, inputs or instructions; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = limit)]
    limit: Vec<(String, usize)>,
}

impl FormulaOptions {
    pub fn limits(&self) -> Limits {
        let change = |limits: Limits, (name, value): &(String, usize)| limits.with(name, *value);
        self.limit.iter().try_fold(Limits::default(), change).expect("the names were checked as they were read")
    }
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct RunOptions {
    /// Where to run; every back end gives the same bits
    #[arg(long, default_value = "auto", value_parser = pointfuse::DeviceBackend::NAMES)]
    pub backend: String,
    /// The back end's device: its number in `pointfuse devices`, or a part of its name
    #[arg(long)]
    pub device: Option<String>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub threads: Option<u16>,
    /// Make random draws repeatable with this seed [default: a fresh one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Fail if an element needs more loop steps than this
    #[arg(long, value_name = "N", value_parser = count)]
    pub step_cap: Option<usize>,
    /// Report on standard error where the job ran and how long it took
    #[arg(long)]
    pub timing: bool,
}

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    pub source: FormulaOptions,
    /// Write to a .npy, .npz, .csv, .tsv, .txt, .tif or .png file [default: standard output]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// How many random numbers each draw makes, if no input is an array
    #[arg(long, value_name = "N", value_parser = count, conflicts_with = "table")]
    pub count: Option<usize>,
    #[command(flatten)]
    pub table: TableOptions,
    #[command(flatten)]
    pub raster: RasterOptions,
    /// The colours of a picture of real values
    #[arg(long, value_enum, default_value = "viridis", help_heading = "Pictures")]
    pub palette: Palette,
    /// The values at the ends of the palette [default: the least and greatest finite ones]
    #[arg(long, value_name = "LO:HI", value_parser = range, allow_hyphen_values = true, help_heading = "Pictures")]
    pub range: Option<[f64; 2]>,
    #[command(flatten)]
    pub running: RunOptions,
}

#[derive(Args)]
#[command(
    mut_arg("formula", |arg| arg.help("The model, assigned to the name of the observations, or @FILE to read it from a file")),
    mut_arg("bindings", |arg| arg.help("A number for a parameter to start from, or data: a file or a range, as for `eval`")),
    mut_arg("table", |arg| arg.help("Take the data from the columns of a CSV or TSV file, which may be gzipped (- for standard input)")),
    mut_arg("condition", |arg| arg.help("Fit only the rows for which this formula of the columns is true")),
    mut_arg("seed", |arg| arg.hide(true))
)]
pub struct Fit {
    #[command(flatten)]
    pub source: FormulaOptions,
    /// Write the results to a .csv, .tsv, .txt, .npz or .tif file [default: standard output]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// Draw the data, the curve and the residuals in a .png file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub plot: Option<PathBuf>,
    /// Keep a parameter within bounds, either of which may be left out; may be repeated
    #[arg(long, value_name = "NAME=LO:HI", value_parser = bounds)]
    pub bounds: Vec<(String, [f64; 2])>,
    /// Keep this number as it is, instead of fitting it; may be repeated
    #[arg(long, value_name = "NAME")]
    pub fix: Vec<String>,
    /// Fit this input, whose value is an array with a start for each fit; may be repeated
    #[arg(long, value_name = "NAME")]
    pub free: Vec<String>,
    /// The standard deviations of the observations: the name of a column or an array, or one number for all
    #[arg(long, value_name = "NAME")]
    pub sigma: Option<String>,
    /// Let the errors follow from sigma alone, instead of scaling them by the residuals
    #[arg(long, requires = "sigma")]
    pub absolute_sigma: bool,
    /// The axis that the observations of each fit lie along; may be repeated
    #[arg(long, value_name = "N", default_value = "-1", allow_negative_numbers = true)]
    pub axis: Vec<isize>,
    /// Give a fit up once it has evaluated the model so many times
    #[arg(long, value_name = "N", default_value_t = pointfuse::fit::Problem::DEFAULT_MAX_ITERATIONS)]
    pub max_iterations: u32,
    #[command(flatten)]
    pub table: TableOptions,
    #[command(flatten)]
    pub running: RunOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
pub struct TableOptions {
    /// Take inputs from the columns of a CSV or TSV file, which may be gzipped (- for standard input), and append the results
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub table: Option<PathBuf>,
    /// Keep only the rows for which this formula is true; it may read columns and results
    #[arg(long = "where", value_name = "FORMULA", allow_hyphen_values = true, requires = "table")]
    pub condition: Option<String>,
    /// The line that the header is on [default: the first, unless it is a title]
    #[arg(long, value_name = "LINE", value_parser = clap::value_parser!(u32).range(1..), requires = "table")]
    pub header: Option<u32>,
    /// The character between cells, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHAR", value_parser = delimiter, requires = "table")]
    pub delimiter: Option<u8>,
    /// The decimal mark, `.` or `,` [default: found from the numbers]
    #[arg(long, value_name = "CHAR", value_parser = decimal, requires = "table")]
    pub decimal: Option<u8>,
    /// A text that stands for an empty cell, besides NA, N/A, null and the like; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, requires = "table")]
    pub missing: Vec<String>,
    /// What to do with a row whose label is Total or the like [default: stop]
    #[arg(long, value_enum, requires = "table")]
    pub totals: Option<RowChoice>,
    /// What to do with a row whose cells are all empty [default: leave it out with a note, or stop if the output is .npy, .npz or the table itself]
    #[arg(long, value_enum, requires = "table")]
    pub empty_rows: Option<RowChoice>,
    /// What a quote at the start of a cell means [default: it encloses the cell, but stop if it seems to swallow others]
    #[arg(long, value_enum, requires = "table")]
    pub quotes: Option<Quotes>,
}

impl TableOptions {
    /// The types that `NAME=TYPE` can give a column. Without a table there are none.
    pub fn column_types(&self) -> &'static [DType] {
        if self.table.is_some() { &[DType::F64, DType::I64, DType::U64] } else { &[] }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Rasters")]
pub struct RasterOptions {
    /// Write this value for missing pixels; a result that equals it is an error [default: NaN, or an integer that no result can be]
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true)]
    pub nodata: Option<String>,
    /// none, lzw, deflate or zstd; the last two may have a level, as in zstd:9 [default: deflate]
    #[arg(long, value_name = "CODEC[:LEVEL]")]
    pub compress: Option<Compression>,
    /// Write a BigTIFF, even if the file is smaller than 4 GiB
    #[arg(long)]
    pub bigtiff: bool,
    /// Give the result the georeferencing of this input, or `none`, and do not check that the inputs' grids agree
    #[arg(long, value_name = "NAME")]
    pub grid: Option<String>,
    /// Read the numbers that are stored, without the file's scale and offset
    #[arg(long)]
    pub raw: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Quotes {
    /// It encloses the cell, which may then hold delimiters and line breaks
    Enclose,
    /// It is a character like any other
    Literal,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RowChoice {
    /// Leave it out
    Skip,
    /// Compute it like any other row
    Keep,
}

#[derive(Args)]
#[command(mut_arg("bindings", |arg| arg.help("The value of an input other than `z`: a number")))]
pub struct Render {
    #[command(flatten)]
    pub source: FormulaOptions,
    /// Write a picture to a .png file, or the counts to a .npy, .npz, .tif, .csv or .txt file [default: standard output]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub output: Option<PathBuf>,
    /// The size in pixels
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "1280x720", value_parser = size)]
    pub size: [u32; 2],
    /// The point in the middle of the view
    #[arg(long, value_name = "RE,IM", default_value = "0,0", value_parser = pair, allow_hyphen_values = true)]
    pub center: [f64; 2],
    /// The height of the view in the complex plane
    #[arg(long, default_value_t = 2.5, allow_negative_numbers = true)]
    pub height: f64,
    /// How far from 0 a point has escaped
    #[arg(long, default_value_t = pointfuse::Params::DEFAULT_RADIUS, allow_negative_numbers = true)]
    pub radius: f64,
    /// The most steps for one pixel
    #[arg(long, value_name = "N", default_value_t = pointfuse::Params::DEFAULT_ITERATIONS)]
    pub iterations: u32,
    /// The type of the arithmetic [default: f32, unless the pixels are too close for it]
    #[arg(long, value_enum)]
    pub precision: Option<Precision>,
    /// The colours, from the quickest escape to the slowest
    #[arg(long, value_enum, default_value = "inferno", help_heading = "Pictures")]
    pub palette: Palette,
    /// The counts at the ends of the palette [default: fitted to the view]
    #[arg(long, value_name = "LO:HI", value_parser = range, help_heading = "Pictures")]
    pub range: Option<[f64; 2]>,
    /// Average N by N points for each pixel [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16), help_heading = "Pictures")]
    pub supersample: Option<u32>,
    #[command(flatten)]
    pub running: RunOptions,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Precision {
    F32,
    F64,
}

#[derive(Args)]
#[command(mut_arg("bindings", |arg| arg.help("The type of an input array, such as f32, or a value as for `eval` [default: f64]")))]
pub struct Explain {
    #[command(flatten)]
    pub source: FormulaOptions,
    /// The stage to show
    #[arg(long, value_enum, default_value = "graph")]
    pub emit: Stage,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Stage {
    /// The operations, each with its type
    Graph,
    /// The primitives that every back end reads
    Ir,
    /// The primitives, with the number of points that the JIT computes at once
    Vectorised,
    /// The machine's instructions that the JIT selects, before registers are allocated
    Selected,
    /// Those instructions after registers are allocated
    Allocated,
    /// This CPU's machine code, or the interpreter's instructions where there is no JIT
    Asm,
    /// OpenCL C
    Opencl,
    /// PTX, for NVIDIA GPUs
    Ptx,
}

/// A whole number, which may be written `1_000_000` or `1e6`.
pub fn count(text: &str) -> Result<usize, String> {
    let digits = text.trim().replace('_', "");
    let exact = |value: &f64| value.fract() == 0.0 && (0.0..=9e15).contains(value);
    (digits.parse().ok())
        .or_else(|| digits.parse().ok().filter(exact).map(|value| value as usize))
        .ok_or_else(|| "expected a whole number that is not negative".into())
}

fn limit(text: &str) -> Result<(String, usize), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=N, as in operations=1000")?;
    Limits::default().with(name, 0).map_err(|error| error.to_string())?;
    Ok((name.into(), count(value)?))
}

fn bounds(text: &str) -> Result<(String, [f64; 2]), String> {
    let end = |text: &str, none: f64| if text.trim().is_empty() { Some(none) } else { text.trim().parse().ok() };
    let read = |(name, ends): (&str, &str)| {
        let (lower, upper) = ends.split_once([':', ','])?;
        Some((name.trim().into(), [end(lower, f64::NEG_INFINITY)?, end(upper, f64::INFINITY)?]))
    };
    text.rsplit_once('=').and_then(read).ok_or_else(|| "expected NAME=LO:HI, as in k=0:10 or k=0:".into())
}

fn pair(text: &str) -> Result<[f64; 2], String> {
    let finite = |text: &str| text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    (text.split_once([',', ':']).and_then(|(first, second)| Some([finite(first)?, finite(second)?])))
        .ok_or_else(|| "expected two finite numbers".into())
}

fn range(text: &str) -> Result<[f64; 2], String> {
    pair(text).and_then(|[lo, hi]| if lo == hi { Err("the two ends must differ".into()) } else { Ok([lo, hi]) })
}

fn size(text: &str) -> Result<[u32; 2], String> {
    let positive = |text: &str| text.trim().parse().ok().filter(|&pixels| pixels > 0);
    (text.split_once(['x', 'X', '×', ',']).and_then(|(width, height)| Some([positive(width)?, positive(height)?])))
        .ok_or_else(|| "expected two positive whole numbers, as in 1920x1080".into())
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n.+-".contains(&byte) => Ok(byte),
        _ => Err("expected `tab`, or one character that is no quote and no part of a number".into()),
    }
}

fn decimal(text: &str) -> Result<u8, String> {
    match text {
        "." | "point" => Ok(b'.'),
        "," | "comma" => Ok(b','),
        _ => Err("expected `.` or `,`".into()),
    }
}
