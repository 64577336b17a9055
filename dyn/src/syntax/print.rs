//! Prints a function as text that parses back to the same graph.

use std::fmt::{self, Write};

use super::lex::is_plain_name;
use super::{COMPARISON, POWER, PREFIX, infix, is_reserved};
use crate::function::Parts;
use crate::graph::{
    Axis, Course, Edge, Id, Move, Node, Notation, closure_arguments, closure_of, course_of, header_of, is_scan,
    items_of, needed_values,
};
use crate::operation::Op;

/// The precedence of a name, a call or anything in brackets.
const ATOM: u8 = POWER + 1;
/// An expression longer than this is given a name.
const LONGEST: usize = 72;

/// How a node is written where it is used.
#[derive(Clone, Default)]
struct Text {
    text: String,
    precedence: u8,
}

struct OpenLoop {
    header: Id,
    states: Vec<Id>,
    /// The start of the `for` line, until it is written.
    head: Option<String>,
}

struct Printer<'a> {
    function: &'a Parts,
    out: &'a mut dyn Write,
    note: Option<&'a dyn Fn(Id) -> String>,
    uses: Vec<u32>,
    texts: Vec<Text>,
    /// What the names of intermediate values start with, and how many there are.
    prefix: String,
    names: usize,
    loops: Vec<OpenLoop>,
    /// The `call` that a draw would get if it did not state one.
    next_draw: u32,
}

/// Writes `function`. With `note`, each operation has a line, which ends in that comment.
pub(crate) fn print(function: &Parts, out: &mut dyn Write, note: Option<&dyn Fn(Id) -> String>) -> fmt::Result {
    let mut uses = vec![0; function.nodes.len()];
    let operands = function.nodes.iter().flat_map(|node| node.operands());
    operands.chain(function.results.iter().copied()).for_each(|id| uses[id.index()] += 1);
    let (texts, prefix) = (Vec::with_capacity(uses.len()), unused_prefix(function));
    let mut printer = Printer { function, out, note, uses, texts, prefix, names: 0, loops: Vec::new(), next_draw: 0 };
    if !function.inputs.is_empty() {
        writeln!(printer.out, "input {}", join(function.inputs.iter().map(|name| spell(name))))?;
    }
    for (index, node) in function.nodes.iter().enumerate() {
        if let (Node::Input(position), Some(note)) = (node, note) {
            let name = spell(&function.inputs[*position as usize]);
            writeln!(printer.out, "# {}: {}", name.escape_debug(), note(Id(index as u32)))?;
        }
    }
    for index in 0..function.nodes.len() {
        let text = printer.node(Id(index as u32))?;
        printer.texts.push(text);
    }
    let values = join(function.results.iter().map(|&id| printer.operand(id, 0)));
    match (&function.outputs[..], function.nodes[function.results[0].index()]) {
        ([name], node) if name == "result" && printer.texts[function.results[0].index()].is_expression(node) => {
            out.write_str(&values)
        }
        (names, _) => write!(out, "{} = {values}", join(names.iter().map(|name| spell(name)))),
    }
}

impl Text {
    fn atom(text: String) -> Text {
        Text { text, precedence: ATOM }
    }

    /// Whether it can stand alone on the last line, and gives the output no name there.
    fn is_expression(&self, node: Node) -> bool {
        !matches!(node, Node::Input(_)) && !is_plain_name(&self.text) && !self.text.starts_with('-')
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn spell(name: &str) -> String {
    if is_plain_name(name) && !is_reserved(name) && name != "None" {
        name.into()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// A prefix that, followed by digits, is no input's name.
fn unused_prefix(function: &Parts) -> String {
    let stems = function.inputs.iter().map(|name| (name, name.trim_end_matches(|c: char| c.is_ascii_digit())));
    let taken: Vec<&str> = stems.filter(|(name, stem)| stem.len() < name.len()).map(|(_, stem)| stem).collect();
    let mut candidates = std::iter::once("t".to_owned()).chain((0..).map(|number| format!("t{number}_")));
    candidates.find(|prefix| !taken.contains(&&**prefix)).expect("the candidates never end")
}

impl Printer<'_> {
    /// The text of an operand, in brackets if it binds less tightly than `least`.
    fn operand(&self, id: Id, least: u8) -> String {
        let Text { text, precedence } = &self.texts[id.index()];
        if *precedence < least { format!("({text})") } else { text.clone() }
    }

    fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("{}{}", self.prefix, self.names)
    }

    fn write_line(&mut self, depth: usize, line: &str) -> fmt::Result {
        writeln!(self.out, "{:1$}{line}", "", 4 * depth.min(8))
    }

    /// Writes a statement. One that a loop's condition needs opens a block for that condition.
    fn statement(&mut self, line: &str) -> fmt::Result {
        if let Some(head) = self.loops.last_mut().and_then(|open| open.head.take()) {
            self.write_line(self.loops.len() - 1, &format!("{head} while {{"))?;
        }
        self.write_line(self.loops.len(), line)
    }

    fn assign(&mut self, id: Id, text: &str) -> Result<Text, fmt::Error> {
        let name = self.fresh_name();
        let comment = self.note.map(|note| format!("  # {}", note(id))).unwrap_or_default();
        self.statement(&format!("{name} = {text}{comment}"))?;
        Ok(Text::atom(name))
    }

    fn node(&mut self, id: Id) -> Result<Text, fmt::Error> {
        let text = match self.function.nodes[id.index()] {
            Node::Input(position) => match spell(&self.function.inputs[position as usize]) {
                // Spelt out at every use, it could make the text far longer than the one that was parsed.
                long if long.len() > LONGEST && self.uses[id.index()] > 1 => return self.assign(id, &long),
                name => return Ok(Text::atom(name)),
            },
            literal @ (Node::Bool(_) | Node::Int { .. } | Node::Float(_)) => return Ok(literal_text(literal)),
            // These are written as parts of their scans.
            Node::Apply(Op::TruthLike, _) | Node::Move(Move::Steps(_), _) => return Ok(Text::default()),
            // These are written by the calls that take them.
            Node::Apply(Op::Arguments, _) => return Ok(Text::default()),
            node @ Node::Apply(Op::Closure, operands) => {
                let closure = closure_of(&self.function.nodes, node).expect("it is a call of one");
                let arguments = closure_arguments(&self.function.nodes, &closure, &operands).into_iter();
                Text::atom(format!("{}({})", spell(closure.name()), join(arguments.map(|id| self.operand(id, 0)))))
            }
            Node::Apply(op, args) => self.apply(op, &args[..op.arity()]),
            Node::Reduce { op, operand, axis, keepdims } => {
                let options = match axis {
                    Axis::All => None,
                    Axis::By(keys) => Some(self.operand(keys, 0)),
                    _ => Some(format!("axis={axis}")),
                };
                let options = options.into_iter().chain(keepdims.then(|| "keepdims=true".into()));
                Text::atom(format!(
                    "{}({})",
                    op.row().name(),
                    join([self.operand(operand, 0)].into_iter().chain(options))
                ))
            }
            // They are the options of each reduction that reads them.
            Node::Move(kind @ Move::Keys, operands) => return Ok(Text::atom(self.moved(kind, operands))),
            Node::Move(kind, operands) => Text::atom(self.moved(kind, operands)),
            // It is written out wherever it is used.
            Node::Notation(..) => return Ok(Text::default()),
            Node::Draw { op, call, .. } => {
                let option = if call == self.next_draw { String::new() } else { format!("call={call}") };
                self.next_draw = self.next_draw.max(call + 1);
                return self.assign(id, &format!("{}({option})", op.row().name()));
            }
            Node::Loop { lo, hi, .. } => return self.begin_loop(id, lo, hi),
            Node::State { .. } => {
                let open = self.loops.last().expect("a state follows its loop");
                let offset = id.index() - open.header.index();
                return Ok(Text::atom(format!("{}{}", self.prefix, self.names - open.states.len() + offset - 1)));
            }
            Node::While { header, condition } if is_scan(&self.function.nodes, header) => {
                let needed = needed_values(&self.function.nodes, condition).into_iter();
                self.statement(&format!("needs {}", join(needed.map(|value| self.operand(value, ATOM)))))?;
                return Ok(Text::default());
            }
            Node::While { condition, .. } => return self.test(condition).map(|()| Text::default()),
            Node::Final { test, variable } => {
                self.end_loop(header_of(&self.function.nodes, test))?;
                return Ok(self.texts[variable.index()].clone());
            }
            Node::Variable(_) | Node::Planned(..) => unreachable!("a function has no such node"),
        };
        let inline = self.uses[id.index()] == 1 && text.text.len() <= LONGEST && self.note.is_none();
        if inline { Ok(text) } else { self.assign(id, &text.text) }
    }

    fn apply(&self, op: Op, args: &[Id]) -> Text {
        if let Some((symbol, precedence)) = infix(op) {
            let (left, right) = match precedence {
                POWER => (ATOM, PREFIX),
                // `&` and `|` are bracketed as well, as the parser demands.
                COMPARISON => (COMPARISON + 3, COMPARISON + 3),
                _ => (precedence, precedence + 1),
            };
            let text = format!("{} {symbol} {}", self.operand(args[0], left), self.operand(args[1], right));
            return Text { text, precedence };
        }
        let (symbol, precedence) = match op {
            Op::ValidWhere
                if args.iter().all(|id| self.function.nodes[id.index()] == Node::Bool(false))
                    && !self.function.inputs.iter().any(|name| name == "null") =>
            {
                return Text::atom("null".into());
            }
            Op::Neg => ("-", PREFIX),
            Op::Invert => ("~", PREFIX),
            Op::Not => ("not ", COMPARISON - 1),
            _ => {
                return Text::atom(format!(
                    "{}({})",
                    op.row().name(),
                    join(args.iter().map(|&id| self.operand(id, 0)))
                ));
            }
        };
        Text { text: format!("{symbol}{}", self.operand(args[0], PREFIX + 1)), precedence }
    }

    fn moved(&self, kind: Move, [first, second, third]: [Id; 3]) -> String {
        let (x, y) = (self.notation(first), || self.notation(second));
        // A number's digits would run into a dot after them.
        let subject =
            if self.function.nodes[first.index()].is_literal() { format!("({x})") } else { self.operand(first, ATOM) };
        match kind {
            Move::Index => format!("{subject}[{}]", self.items(second)),
            Move::Transpose if self.is_nothing(second) => format!("{subject}.T"),
            Move::Transpose => format!("transpose({x}, {})", y()),
            Move::Reshape => format!("reshape({x}, {})", y()),
            Move::Broadcast => format!("broadcast_to({x}, {})", y()),
            Move::Stack { axis: 0 } => format!("[{}]", self.items(first)),
            Move::Stack { axis } => format!("stack({x}, axis={axis})"),
            Move::Shift { axis, edge } => {
                let named = Edge::NAMED.iter().find(|&&(_, named)| named == edge);
                let edge = named.map_or_else(|| self.notation(third), |(word, _)| format!("\"{}\"", word.text()));
                format!("shift({x}, {}, axis={axis}, edge={edge})", y())
            }
            Move::Take { axis } => format!("take({x}, {}, axis={axis})", y()),
            Move::TakeAlong { axis } => format!("take_along_axis({x}, {}, axis={axis})", y()),
            Move::Search { after_equal: false } => format!("searchsorted({x}, {})", y()),
            Move::Search { after_equal: true } => format!("searchsorted({x}, {}, side=\"right\")", y()),
            Move::Arange => format!("arange({x})"),
            Move::Extent => format!("{subject}.shape[{}]", y()),
            Move::Size => format!("{subject}.size"),
            Move::Rank => format!("{subject}.ndim"),
            Move::Cumulate { function, axis: None } => format!("{}({x})", function.name()),
            Move::Cumulate { function, axis: Some(axis) } => format!("{}({x}, axis={axis})", function.name()),
            Move::Steps(_) => unreachable!("it is written with its scan"),
            Move::BinCount => format!("bin_count({x})"),
            Move::GroupCount => format!("group_count({x})"),
            Move::Keys => {
                let is_default = matches!(self.function.nodes[second.index()], Node::Move(Move::GroupCount, [keys, ..]) if keys == first);
                let groups = (!is_default).then(|| format!("groups={}", y()));
                let axes = items_of(&self.function.nodes, third).map(|axes| match axes[..] {
                    [only] => format!("axis={}", self.notation(only)),
                    _ => format!("axis={}", self.notation(third)),
                });
                join([format!("by={x}")].into_iter().chain(groups).chain(axes))
            }
            Move::AlongIndices | Move::Measured => unreachable!("a function has no such move"),
        }
    }

    fn is_nothing(&self, id: Id) -> bool {
        matches!(self.function.nodes[id.index()], Node::Notation(Notation::Nothing, _))
    }

    /// The items of a tuple, between commas.
    fn items(&self, tuple: Id) -> String {
        match items_of(&self.function.nodes, tuple).expect("the move has a tuple") {
            items if items.is_empty() => "()".into(),
            items => join(items.into_iter().map(|item| self.notation(item))),
        }
    }

    /// The text of some notation, or of a value in its place.
    fn notation(&self, id: Id) -> String {
        let Node::Notation(notation, operands) = self.function.nodes[id.index()] else { return self.operand(id, 0) };
        match notation {
            Notation::Nothing => "None".into(),
            Notation::Ellipsis => "...".into(),
            Notation::Slice => {
                let [start, stop, step] =
                    operands.map(|part| if self.is_nothing(part) { String::new() } else { self.operand(part, 0) });
                if step.is_empty() { format!("{start}:{stop}") } else { format!("{start}:{stop}:{step}") }
            }
            Notation::EmptyTuple => "()".into(),
            Notation::Tuple => format!("({},)", self.items(id)),
            Notation::ShapeOf => format!("shape({})", self.operand(operands[0], 0)),
            Notation::Word(_) => unreachable!("a move has taken in its words"),
        }
    }

    /// Gives the states that follow `header` their first values and names, then names the index.
    fn begin_loop(&mut self, header: Id, lo: Id, hi: Id) -> Result<Text, fmt::Error> {
        let mut states = Vec::new();
        while let id = Id(header.0 + 1 + states.len() as u32)
            && let Node::State { first, .. } = self.function.nodes[id.index()]
        {
            self.assign(id, &self.operand(first, 0))?;
            states.push(id);
        }
        if self.loops.last().is_some_and(|open| open.head.is_some()) {
            self.statement("# The condition has a loop of its own.")?;
        }
        let index = self.fresh_name();
        if let Some(Course { axis, reverse }) = course_of(&self.function.nodes, header) {
            self.statement(&format!("scan(axis={axis}{}) {{", if reverse { ", reverse=true" } else { "" }))?;
            self.loops.push(OpenLoop { header, states, head: None });
            return Ok(Text::default());
        }
        let head = format!("for {index} in {}..{}", self.operand(lo, ATOM), self.operand(hi, ATOM));
        self.loops.push(OpenLoop { header, states, head: Some(head) });
        Ok(Text::atom(index))
    }

    fn test(&mut self, condition: Id) -> fmt::Result {
        let depth = self.loops.len() - 1;
        match self.loops[depth].head.take() {
            Some(head) if self.function.nodes[condition.index()] == Node::Bool(true) => {
                self.write_line(depth, &format!("{head} {{"))
            }
            Some(head) => self.write_line(depth, &format!("{head} while {} {{", self.operand(condition, 0))),
            None => {
                self.write_line(depth + 1, &format!("({})", self.operand(condition, 0)))?;
                self.write_line(depth, "} {")
            }
        }
    }

    /// Ends the loop at `header`, unless an earlier one of its finals has.
    fn end_loop(&mut self, header: Id) -> fmt::Result {
        let Some(open) = self.loops.pop_if(|open| open.header == header) else { return Ok(()) };
        if !open.states.is_empty() {
            let next = |state: &Id| self.operand(self.function.nodes[state.index()].next_value(), 0);
            let names = join(open.states.iter().map(|&state| self.operand(state, 0)));
            self.write_line(self.loops.len() + 1, &format!("{names} = {}", join(open.states.iter().map(next))))?;
        }
        self.write_line(self.loops.len(), "}")
    }
}

fn literal_text(literal: Node) -> Text {
    let text = match (literal, literal.as_int()) {
        (_, Some(value)) => value.to_string(),
        (Node::Float(bits), _) => format!("{:?}", f64::from_bits(bits)).to_lowercase(),
        _ => (literal == Node::Bool(true)).to_string(),
    };
    Text { precedence: if text.starts_with('-') { PREFIX } else { ATOM }, text }
}
