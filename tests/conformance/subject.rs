//! The back end under test.

use pointfuse::prelude::*;
use pointfuse::{Array, Call, Error, Expr, Function, Result, Tier};

use crate::column::Column;
use crate::require;

type Compile = dyn Fn(&Function) -> Result<Box<dyn Evaluate>>;

pub struct Subject {
    compile: Box<Compile>,
    /// Whether a kernel takes so long to compile that formulas are joined into one, and samples are smaller.
    pub compiles_slowly: bool,
}

/// A function with an argument for each input.
pub type Task = (Function, Vec<Column>);

#[track_caller]
pub fn parse(text: &str) -> Function {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

impl Subject {
    pub fn new<B, P>(backend: B, compiles_slowly: bool) -> Subject
    where
        B: for<'a> Backend<&'a Function, Program = P, Error: Into<Error>> + 'static,
        P: Evaluate + 'static,
    {
        let compile = move |function: &Function| match backend.create_program(function) {
            Ok(program) => Ok(Box::new(program) as Box<dyn Evaluate>),
            Err(error) => Err(error.into()),
        };
        Subject { compile: Box::new(compile), compiles_slowly }
    }

    pub fn tier(tier: Tier) -> Result<Subject> {
        let absent = || Error::Unavailable { backend: tier.name(), reason: "this CPU lacks it".into() };
        // An emulator translates each kernel again, and runs the oracles slowly too.
        let is_emulated = std::env::var_os("POINTFUSE_EMULATED").is_some();
        tier.is_supported().then(|| Subject::new(tier, is_emulated)).ok_or_else(absent)
    }

    /// The subject if it is there. One that is not is skipped, unless `POINTFUSE_REQUIRE` lists its name.
    pub fn open(name: &str, opened: Result<Subject>) -> Option<Subject> {
        if let Err(error) = &opened {
            assert!(matches!(error, Error::Unavailable { .. }), "{name} is there, but fails: {error}");
        }
        require::available(name, opened)
    }

    /// All the `cases`. But where kernels compile slowly, it is one in each `stride`, unless `POINTFUSE_SEEDS` asks for a long run.
    pub fn affordable<T>(&self, stride: usize, cases: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        let is_hurried = self.compiles_slowly && std::env::var_os("POINTFUSE_SEEDS").is_none();
        Vec::from_iter(cases).into_iter().rev().step_by(if is_hurried { stride } else { 1 })
    }

    #[track_caller]
    pub fn compile(&self, function: &Function) -> Box<dyn Evaluate> {
        (self.compile)(function).unwrap()
    }

    #[track_caller]
    pub fn program(&self, text: &str) -> Box<dyn Evaluate> {
        self.compile(&parse(text))
    }

    #[track_caller]
    pub fn run<'a>(&self, text: &str, call: impl Into<Call<'a>>) -> Vec<Array> {
        self.program(text).run(&call.into()).unwrap_or_else(|error| panic!("{text}: {error}"))
    }

    /// Runs element-wise tasks with their arguments repeated to each of `lengths`, and gives `check` the
    /// position of each task with its outputs.
    pub fn run_each(&self, tasks: &[Task], lengths: &[usize], settings: &Call, check: impl Fn(usize, &[Array])) {
        let group = if self.compiles_slowly { tasks.len() } else { 1 };
        for (number, group_tasks) in tasks.chunks(group).enumerate() {
            let (function, columns) = join(group_tasks);
            let program = self.compile(&function);
            for &length in lengths {
                let columns: Vec<Column> = columns.iter().map(|column| column.repeated(length)).collect();
                let call =
                    columns.iter().fold(settings.clone().shape(&[length]), |call, column| call.arg(column.arg()));
                let outputs = program.run(&call).unwrap_or_else(|error| panic!("{function}\n{error}"));
                let mut rest = &outputs[..];
                for (position, (function, _)) in group_tasks.iter().enumerate() {
                    check(number * group + position, rest.split_off(..function.outputs().len()).unwrap());
                }
            }
        }
    }
}

/// One task with the outputs of all these. Equal arguments become one input.
fn join(tasks: &[Task]) -> Task {
    let mut columns: Vec<Column> = Vec::new();
    let mut input = |column: &Column| {
        let position = columns.iter().position(|known| known == column).unwrap_or_else(|| {
            columns.push(column.clone());
            columns.len() - 1
        });
        Expr::input(&format!("x{position}"))
    };
    let outputs =
        |(function, arguments): &Task| function.apply(&arguments.iter().map(&mut input).collect::<Vec<_>>()).unwrap();
    let function = Function::build(|| tasks.iter().map(outputs).collect::<Vec<_>>()).unwrap();
    (function, columns)
}
