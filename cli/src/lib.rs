//! The `pointfuse` command, as a function that its fuzz target can call too.

mod args;
mod binding;
mod buffer;
mod engine;
mod eval;
mod explain;
mod failure;
mod filter;
mod fit;
mod format;
mod formula;
mod input;
mod listing;
mod mapping;
mod masks;
mod order;
mod output;
mod piece;
mod pipeline;
mod progress;
mod raster;
mod render;
mod results;
mod slicer;
mod sources;
mod stamp;
mod system;
mod table;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::failure::Result;
use crate::formula::Formula;

/// Runs the command with these arguments, the first being its name. Wrong ones end the process.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = Cli::parse_from(arguments).command;
    let mut formula = Formula::default();
    match run(&command, &mut formula) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            formula.report(&failure);
            failure.status()
        }
    }
}

/// Runs a command, leaving its text in `formula` for an error to point into.
fn run(command: &Command, formula: &mut Formula) -> Result<()> {
    if let Some(source) = command.source() {
        *formula = Formula::read(source)?;
    }
    match command {
        Command::Eval(args) => eval::run(args, formula),
        Command::Fit(args) => fit::run(args, formula),
        Command::Render(args) => render::run(args, formula),
        Command::Explain(args) => output::print(explain::text(args, formula)?.as_bytes()),
        Command::Functions => output::print(listing::functions().as_bytes()),
        Command::Devices => output::print(listing::devices().as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "pointfuse", &mut script);
            output::print(&script)
        }
    }
}
