//! A formula as a graph that is generic over the types of its arguments.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use crate::error::{FormulaError, Result, Span};
use crate::graph::{self, Id, Move, Node};
use crate::ir::Closure;
use crate::message::{counted, quoted};
use crate::plan::{ArgType, Plan, Signature};
use crate::{DType, Limits, ParseOptions, Scalar, lower, syntax, types};

/// A formula, generic over the types and shapes of its arguments. Cloning it is cheap.
///
/// It is parsed from text, [built](Self::build) with operators, [traced](Self::trace) from Rust or
/// deserialised. It prints as text that parses back to an equal function.
///
/// ```
/// # use pointfuse_dyn::Function;
/// let function: Function = "area = pi * r^2; (area, area * h)".parse()?;
/// assert_eq!(function.inputs(), ["r", "h"]);
/// assert_eq!(function.outputs(), ["area", "result1"]);
/// assert_eq!(function.to_string().parse::<Function>()?, function);
/// # Ok::<(), pointfuse_dyn::FormulaError>(())
/// ```
#[derive(Clone)]
pub struct Function(Arc<Shared>);

struct Shared {
    parts: Parts,
    /// Whether the order of the inputs was chosen, or is the only one that a reader could expect.
    positional: bool,
    has_reductions: bool,
    has_moves: bool,
    measures_its_data: bool,
    has_loops: bool,
    is_random: bool,
    has_missing_words: bool,
    /// The closure of each call of one, which this keeps alive, and the place of that call.
    closures: Vec<(Arc<Closure>, Span)>,
    /// For each input, whether its value as a plain integer can decide a result's type.
    sizing_inputs: OnceLock<Vec<bool>>,
}

/// The graph of a function, in canonical order.
pub(crate) struct Parts {
    pub nodes: Vec<Node>,
    pub spans: Vec<Span>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The node of each output.
    pub results: Vec<Id>,
    pub limits: Limits,
}

impl Parts {
    /// The error for another number of arguments than it has inputs.
    pub fn wrong_count(&self, given: usize) -> FormulaError {
        FormulaError::new(format!("the formula has {}, not {given}", counted(self.inputs.len(), "input")))
    }
}

impl Function {
    pub(crate) fn new(parts: Parts, ordered: bool) -> Function {
        let letters = |name: &'_ String| name.chars().flat_map(char::to_lowercase).collect::<String>();
        let alphabetical = |a: &String, b: &String| match a.is_ascii() && b.is_ascii() {
            true => a.bytes().map(|c| c.to_ascii_lowercase()).cmp(b.bytes().map(|c| c.to_ascii_lowercase())),
            false => letters(a).cmp(&letters(b)),
        };
        Function(Arc::new(Shared {
            positional: ordered || parts.inputs.is_sorted_by(|a, b| alphabetical(a, b).then(a.cmp(b)).is_lt()),
            has_reductions: parts.nodes.iter().any(|node| matches!(node, Node::Reduce { .. })),
            has_moves: parts.nodes.iter().any(|node| matches!(node, Node::Move(..))),
            measures_its_data: parts.nodes.iter().any(|node| matches!(node, Node::Move(Move::GroupCount, _))),
            has_loops: parts.nodes.iter().any(|node| matches!(node, Node::Loop { .. })),
            is_random: parts.nodes.iter().any(|node| matches!(node, Node::Draw { .. })),
            has_missing_words: parts.nodes.iter().any(|node| node.is_about_missing()),
            closures: (parts.nodes.iter().zip(&parts.spans))
                .filter_map(|(&node, &span)| Some((graph::closure_of(&parts.nodes, node)?, span)))
                .collect(),
            sizing_inputs: OnceLock::new(),
            parts,
        }))
    }

    #[inline]
    pub(crate) fn parts(&self) -> &Parts {
        &self.0.parts
    }

    /// Parses a formula. [`str::parse`] does so with the default options.
    pub fn parse_with(text: &str, options: &ParseOptions) -> Result<Function> {
        syntax::parse(text, options)
    }

    /// The names of the inputs: as an `input` statement lists them, or else as they first appear.
    pub fn inputs(&self) -> &[String] {
        &self.parts().inputs
    }

    /// The names of the outputs. One that is not a variable is `result`, or `result0` and so on.
    pub fn outputs(&self) -> &[String] {
        &self.parts().outputs
    }

    /// The limits that it was made with. They hold for specialising it too.
    pub fn limits(&self) -> Limits {
        self.parts().limits
    }

    /// Checks that arguments may be bound by position: that an `input` statement fixes their order,
    /// or that they first appear in alphabetical order.
    pub fn check_positional(&self) -> Result<()> {
        if self.0.positional {
            return Ok(());
        }
        let statement = format!("input {}", self.inputs().join(", "));
        Err(FormulaError::new("the order of the inputs is ambiguous: they do not first appear in alphabetical order")
            .with_hint(format!(
                "bind them by name, or start the formula with a statement such as {}",
                quoted(&statement)
            )))
    }

    /// Checks that it calls no [closure](ParseOptions::with_closure), so that any back end can run it and it can be stored.
    pub fn check_portable(&self) -> Result<()> {
        self.0.closures.first().map_or(Ok(()), |(closure, span)| Err(closure.not_portable().at(*span)))
    }

    /// Whether it has a reduction, such as `sum`.
    pub fn has_reductions(&self) -> bool {
        self.0.has_reductions
    }

    /// Whether it has a view, a look-up or a shift, or asks about a shape.
    pub fn has_moves(&self) -> bool {
        self.0.has_moves
    }

    /// Whether each element of its results depends only on the same element of its broadcast arguments.
    pub fn is_element_wise(&self) -> bool {
        !self.has_reductions() && !self.has_moves()
    }

    /// Whether a shape in it depends on the values of its arguments, as the number of groups does if it is not given.
    /// Preparing a call then reads them.
    #[inline]
    pub fn measures_its_data(&self) -> bool {
        self.0.measures_its_data
    }

    pub(crate) fn has_loops(&self) -> bool {
        self.0.has_loops
    }

    /// Does `work` with the graph that is planned and lowered for this signature. In that graph `x[mask]` and missing
    /// values have been rewritten as ordinary operations.
    pub(crate) fn with_plain_parts<T, E: From<FormulaError>>(
        &self,
        signature: &Signature,
        work: impl FnOnce(&Parts) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.has_moves()
            && let Some(unselected) = graph::without_selections(self.parts(), &signature.args)?
        {
            return work(graph::split(unselected.parts(), signature)?.parts());
        }
        if self.has_missing_words() { work(graph::split(self.parts(), signature)?.parts()) } else { work(self.parts()) }
    }

    /// Whether it draws random numbers.
    pub fn is_random(&self) -> bool {
        self.0.is_random
    }

    /// Whether it makes missing values or asks about them, as `null`, `isnull`, `coalesce` and `count` do.
    pub fn has_missing_words(&self) -> bool {
        self.0.has_missing_words
    }

    /// The type to specialise for when the input at this position is a plain number.
    ///
    /// Integers fall into few classes, so that changing one seldom needs another kernel.
    pub fn scalar_type(&self, input: usize, value: Scalar) -> ArgType {
        self.scalar_type_beside(input, value, false)
    }

    /// The same, given whether the call has long arrays of 8- or 16-bit integers. If it has, integers fall into finer classes, so that
    /// `x + n` can stay in narrow lanes when `n` is small. The results have the same types and values either way.
    pub fn scalar_type_beside(&self, input: usize, value: Scalar, has_small_integers: bool) -> ArgType {
        let integer = match value {
            Scalar::Bool(_) => return ArgType::Weak(DType::Bool),
            Scalar::Float(_) => return ArgType::Weak(DType::F64),
            Scalar::RoundedInt(_) => return ArgType::Rounded,
            Scalar::Complex(_) => return ArgType::Weak(DType::C128),
            Scalar::Int(value) => value.into(),
            Scalar::UInt(value) => value.into(),
        };
        let sizing = self.0.sizing_inputs.get_or_init(|| types::inputs_that_size_results(self.parts()));
        types::integer_class(integer, has_small_integers || sizing.get(input) == Some(&true))
    }

    /// The type of each output, for arguments of these types.
    pub fn output_types(&self, args: &[ArgType]) -> Result<Vec<DType>> {
        let parts = self.parts();
        Ok(types::of_outputs(parts, &types::infer(parts, args)?, &types::halves_of_outputs(parts, args)?))
    }

    /// The same, but `f32` for an output that would be rounded to a half. A caller that cuts a function into parts
    /// passes values from one to the next in these types, and so gets the bits of the whole.
    pub fn unrounded_output_types(&self, args: &[ArgType]) -> Result<Vec<DType>> {
        let types = types::infer(self.parts(), args)?;
        Ok(self.parts().results.iter().map(|result| types[result.index()].unrounded()).collect())
    }

    /// The least and the greatest value that each output can have, for arguments of these types, if it is an integer or
    /// a boolean.
    pub fn output_ranges(&self, args: &[ArgType]) -> Result<Vec<Option<std::ops::RangeInclusive<i128>>>> {
        let types = types::infer(self.parts(), args)?;
        let range = |ty: &types::Type| ty.is_whole().then_some(ty.range.lo..=ty.range.hi);
        Ok(self.parts().results.iter().map(|result| range(&types[result.index()])).collect())
    }

    /// The kernels that compute the function for arguments of these types. Unless it is element-wise, the signature
    /// needs the structure that [`arrange`](Self::arrange) gives.
    ///
    /// It refuses operands of the wrong type, and an output type that could lose values, except a
    /// narrower float.
    pub fn specialize(&self, signature: &Signature) -> Result<Plan> {
        let halves = types::halves_of_outputs(self.parts(), &signature.args)?;
        match &signature.structure {
            Some(structure) => lower::plan(&structure.parts, signature, structure.types.clone(), &halves),
            None if self.is_element_wise() => self.with_plain_parts(signature, |parts| {
                lower::plan(parts, signature, types::infer(parts, &signature.args)?, &halves)
            }),
            None => Err(FormulaError::new(
                "the function is not element-wise, so its kernels depend on the shapes of a call",
            )),
        }
    }

    /// A quicker plan than the `general` one for the same signature, if there is one that assumes small integers.
    ///
    /// Instead of checking each operation for overflow, it tests that the arguments are small enough for none to
    /// overflow. If they are not it raises an overflow, and the general plan must run. If they are, it gives the same bits.
    pub fn specialize_for_small_integers(&self, signature: &Signature, general: &Plan) -> Option<Plan> {
        let quicker =
            |parts: &Parts| Ok::<_, FormulaError>(lower::specialize_for_small_integers(parts, signature, general));
        self.with_plain_parts(signature, quicker).ok()?
    }

    /// The graph as text, one operation a line, each with its type for these arguments.
    pub fn explain(&self, signature: &Signature) -> Result<String> {
        let (types, mut text) = (types::infer(self.parts(), &signature.args)?, String::new());
        let results = self.parts().results.iter().copied().zip(self.output_types(&signature.args)?);
        let rounded: foldhash::HashMap<Id, DType> =
            results.filter(|&(id, stored)| stored != types[id.index()].unrounded()).collect();
        let described = |id: Id| match rounded.get(&id) {
            Some(half) => format!("{}, stored as {half}", types[id.index()]),
            None => types[id.index()].to_string(),
        };
        syntax::print(self.parts(), &mut text, Some(&described)).expect("a string takes any text");
        Ok(text)
    }
}

impl FromStr for Function {
    type Err = FormulaError;

    fn from_str(text: &str) -> Result<Function> {
        Function::parse_with(text, &ParseOptions::default())
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        syntax::print(self.parts(), f, None)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Function").field(&self.to_string()).finish()
    }
}

/// Two functions are equal if they have the same graph, inputs and outputs.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Function {
    fn identity(&self) -> (&[Node], &[Id], &[String], &[String]) {
        let Parts { nodes, results, inputs, outputs, .. } = self.parts();
        (nodes, results, inputs, outputs)
    }
}
