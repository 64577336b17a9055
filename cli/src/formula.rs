//! The formula's text, and errors that point into it.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use pointfuse::{Function, Limits, ParseOptions};

use crate::args::FormulaOptions;
use crate::binding::{self, Binding};
use crate::failure::{Failure, Result, fail, listed, nearest, quoted, tell};

#[derive(Default)]
pub struct Formula {
    text: String,
    /// The file that it came from.
    path: Option<String>,
    limits: Limits,
}

impl Formula {
    /// The formula that an argument holds, or that it names as `@FILE`.
    pub fn read(source: &FormulaOptions) -> Result<Formula> {
        let limits = source.limits();
        let Some(text) = source.formula.to_str() else { fail!(Call, "the formula is not UTF-8 text") };
        let is_word = |word: &str| word.len() > 1 && word.bytes().all(|c| c.is_ascii_lowercase() || c == b'-');
        if text.strip_prefix("--").and_then(|option| option.split('=').next()).is_some_and(is_word) {
            fail!(Call, "there is no option {}; `--help` lists them", quoted(text));
        }
        let Some(path) = text.strip_prefix('@') else { return Ok(Formula { text: text.into(), path: None, limits }) };
        // The parser refuses what is past its limit, so there is no need to read much more.
        let (most, mut bytes) = ((limits.text_bytes as u64).saturating_add(8), Vec::new());
        (File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)))
            .map_err(|error| Failure::reading(path, error))?;
        if bytes.len() as u64 == most {
            // The cut may fall inside a character.
            bytes.fill(b' ');
        }
        let Ok(mut text) = String::from_utf8(bytes) else { fail!(Job, "{path} is not UTF-8 text: save it as such") };
        text.drain(..if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 });
        Ok(Formula { text, path: Some(path.into()), limits })
    }

    /// Parses the formula, and refuses a binding that it does not use.
    pub fn parse(&self, bindings: &[Binding]) -> Result<Function> {
        self.parse_where(bindings, None)
    }

    /// The same, with [one more output](crate::filter) if `--where` gives a condition.
    pub fn parse_where(&self, bindings: &[Binding], condition: Option<&str>) -> Result<Function> {
        let names = || bindings.iter().map(|binding| binding.name.clone());
        let mut function = self.parse_with(names().collect())?;
        if let Some(condition) = condition {
            function = crate::filter::with_condition(&function, condition, names().collect())?;
        }
        match names().find(|name| !function.inputs().contains(name)) {
            Some(name) => Err(self.unused(&name, &function, bindings)),
            None => Ok(function),
        }
    }

    /// The error for a binding that `function` does not use.
    pub fn unused(&self, name: &str, function: &Function, bindings: &[Binding]) -> Failure {
        let message = format!("{} is given a value, but the formula has no such input", quoted(name));
        let (place, hint) = match nearest(name, unbound(function, bindings)) {
            Some(meant) => (self.place_of(meant), format!("did you mean {}?", quoted(meant))),
            None if function.inputs().is_empty() => (None, "it has no inputs at all".into()),
            None => (None, format!("its inputs are {}", listed(function.inputs()))),
        };
        Failure::Formula { message, place, hint: Some(hint) }
    }

    /// Parses the formula. `bound` are the names that have been given values.
    pub fn parse_with(&self, bound: Vec<String>) -> Result<Function> {
        let options = ParseOptions { bound, limits: self.limits, ..ParseOptions::default() };
        Function::parse_with(&self.text, &options).map_err(|error| match Path::new(&self.text).is_file() {
            true => Failure::Call(format!("to read the formula from that file, write `@{}`", self.text)),
            false => error.into(),
        })
    }

    /// Whether it reads the constant of this name, which a value would replace.
    pub fn reads_constant(&self, name: &str) -> bool {
        let is_input =
            |bound| self.parse_with(bound).is_ok_and(|parsed| parsed.inputs().iter().any(|input| input == name));
        is_input(vec![name.into()]) && !is_input(Vec::new())
    }

    /// The error for an input without a value. It suggests the nearest of `known`, or else gives `advice`.
    pub fn missing<'a>(&self, name: &str, known: impl IntoIterator<Item = &'a str>, advice: String) -> Failure {
        let hint = match nearest(name, known) {
            _ if self.has_variable(name) => "only the formula can read its own variables: make it a result".into(),
            Some(meant) => format!("did you mean {}?", quoted(meant)),
            None => advice,
        };
        Failure::Formula {
            message: format!("{} has no value", quoted(name)),
            place: self.place_of(name),
            hint: Some(hint),
        }
    }

    /// Whether it assigns to this name, which is neither an input nor a result.
    fn has_variable(&self, name: &str) -> bool {
        let is_assigned = |place: Range<usize>| self.text[place.end..].trim_start().starts_with('=');
        let is_inner = |function: Function| !function.inputs().iter().chain(function.outputs()).any(|own| own == name);
        self.place_of(name).is_some_and(is_assigned) && self.parse_with(Vec::new()).is_ok_and(is_inner)
    }

    /// Where a name first stands as a word that is not called and not in a comment.
    fn place_of(&self, name: &str) -> Option<Range<usize>> {
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut start = 0;
        self.text.split_inclusive('\n').find_map(|line| {
            let code = line.split('#').next().unwrap_or_default();
            let is_word = |&at: &usize| {
                !code[..at].ends_with(in_word) && !code[at + name.len()..].starts_with(|c| in_word(c) || c == '(')
            };
            let found = code.match_indices(name).map(|(at, _)| at).find(is_word).map(|at| start + at);
            start += line.len();
            found.map(|at| at..at + name.len())
        })
    }

    /// Explains a failure on standard error.
    pub fn report(&self, failure: &Failure) {
        let (message, place, hint) = match failure {
            Failure::Closed => return,
            Failure::Call(message) | Failure::Job(message) => (message, &None, &None),
            Failure::Formula { message, place, hint } => (message, place, hint),
            Failure::Value(error) => return self.report(&error.clone().into()),
        };
        let mut group = Group::with_title(Level::ERROR.primary_title(message));
        if let Some(place) = place.clone().filter(|place| self.text.get(place.clone()).is_some()) {
            let snippet = Snippet::source(&self.text).path(self.path.as_deref());
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(place)));
        }
        group = group.elements(hint.iter().map(|hint| Level::HELP.message(hint)));
        let coloured = io::stderr().is_terminal()
            && !anstyle_query::no_color()
            && anstyle_query::windows::enable_ansi_colors() != Some(false);
        tell(if coloured { Renderer::styled() } else { Renderer::plain() }.render(&[group]));
    }
}

/// The inputs that no binding gives a value to.
pub fn unbound<'a>(function: &'a Function, bindings: &[Binding]) -> Vec<&'a str> {
    let names = function.inputs().iter().map(String::as_str);
    names.filter(|&name| binding::find(bindings, name).is_none()).collect()
}
