//! Matches the inputs of a formula with the names in a header.

use pointfuse::{DType, Function};

use super::cells::InputColumn;
use super::doubt::ALIGNED_COLUMNS;
use super::groups;
use super::header::{Header, SEARCHED_LINES};
use crate::binding::{self, Binding, Value};
use crate::failure::{Failure, Result, fail, listed, quoted};
use crate::formula::Formula;

/// What a formula needs from a table.
pub struct Wanted<'a> {
    /// The inputs that have no value yet, each with its type if the user gave one.
    pub columns: Vec<(&'a str, Option<DType>)>,
    /// The names of all inputs, with a value or without.
    pub inputs: &'a [String],
    /// Those that are the keys of groups, and so must be integers.
    pub keys: Vec<&'a str>,
}

pub fn same_but_for_case(a: &str, b: &str) -> bool {
    // In capitals, since `ß` becomes `SS` there.
    a.chars().flat_map(char::to_uppercase).eq(b.chars().flat_map(char::to_uppercase))
}

impl<'a> Wanted<'a> {
    /// These inputs of `function`, some of which have a type among the `typed` bindings.
    pub fn new(function: &'a Function, columns: &[&'a str], typed: &[Binding]) -> Self {
        let column = |&name: &&'a str| match binding::find(typed, name) {
            Some(&Value::Type(dtype)) => (name, Some(dtype)),
            _ => (name, None),
        };
        Wanted {
            columns: columns.iter().map(column).collect(),
            inputs: function.inputs(),
            keys: groups::keys(function),
        }
    }

    /// The positions of the `names` that equal `input`. If there are none, case is ignored, unless the
    /// formula shows that it matters by having both `t` and `T`.
    fn places(&self, input: &str, names: &[String]) -> Vec<usize> {
        let those =
            |same: fn(&str, &str) -> bool| Vec::from_iter((0..names.len()).filter(|&at| same(&names[at], input)));
        let exact = those(|a, b| a == b);
        if !exact.is_empty() {
            return exact;
        }
        let mut similar = those(same_but_for_case);
        similar.retain(|_| !self.inputs.iter().any(|other| other != input && same_but_for_case(other, input)));
        similar
    }

    /// How many of the columns are among these names.
    pub fn count_among(&self, names: &[String]) -> usize {
        self.columns.iter().filter(|(input, _)| !self.places(input, names).is_empty()).count()
    }

    /// Finds each column in the header of the table that is called `table` and starts with `text`.
    pub fn locate(&self, header: &Header, table: &str, text: &[u8], formula: &Formula) -> Result<Vec<InputColumn>> {
        let locate = |&(name, dtype): &(&str, Option<DType>)| match self.places(name, &header.names)[..] {
            [] => Err(absent(name, header, table, text, formula)),
            [position] => {
                let (declared, is_key) = (dtype.is_some(), self.keys.contains(&name));
                Ok(InputColumn { name: name.into(), position, dtype: dtype.unwrap_or(DType::F64), declared, is_key })
            }
            [first, second, ..] => {
                fail!(
                    Job,
                    "columns {} and {} of {table} are both named {}: rename one",
                    first + 1,
                    second + 1,
                    quoted(name)
                )
            }
        };
        self.columns.iter().map(locate).collect()
    }
}

/// The error for a column that the header lacks, with the likeliest cause.
fn absent(name: &str, header: &Header, table: &str, text: &[u8], formula: &Formula) -> Failure {
    let names = &header.names;
    if !name.is_ascii() && str::from_utf8(&text[header.place.clone()]).is_err() {
        let advice = format!("the header of {table} is not UTF-8 text, but perhaps Latin-1; save it as \"CSV UTF-8\"");
        return formula.missing(name, [], advice);
    }
    if names.len() == 1 && has_spaced_header(text, name) {
        let advice = format!("{table} has spaces between its columns: pass `--delimiter ' '`; {ALIGNED_COLUMNS}");
        return formula.missing(name, [], advice);
    }
    let mut advice = format!("the columns of {table} are {}", listed(names));
    if names.iter().any(|name| name.contains(|c: char| !c.is_alphanumeric() && c != '_')) {
        advice += "; a name that is not plain keeps its backticks in the formula";
    }
    advice += &format!("; if line {} is not the header, name that with `--header`", header.line);
    formula.missing(name, names.iter().map(String::as_str), advice)
}

/// Whether one of the first lines has `name` among several words, and the next line has as many.
fn has_spaced_header(text: &[u8], name: &str) -> bool {
    let text = String::from_utf8_lossy(text);
    // `numpy.savetxt` starts its header with `#`.
    let lines = text.split(['\r', '\n']).map(|line| Vec::from_iter(line.trim_start_matches('#').split_whitespace()));
    let lines: Vec<_> = lines.filter(|words| words.len() > 1).take(SEARCHED_LINES).collect();
    let has_name = |words: &[&str]| words.iter().any(|word| same_but_for_case(word.trim_matches('"'), name));
    lines.windows(2).any(|pair| has_name(&pair[0]) && pair[0].len() == pair[1].len())
}
