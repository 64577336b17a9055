//! The values of names while code runs.
//!
//! A name becomes a variable of a loop when it is first used there, if the loop assigns to it
//! anywhere. A function sees its own names, and otherwise those of the top level as they are now.

use super::code::{Code, Loop, Symbol};
use super::{constant, is_reserved};
use crate::ParseOptions;
use crate::error::{FormulaError, Result};
use crate::graph::{Course, Graph, Id, Node, Scope};
use crate::message::quoted;

#[derive(Clone, Copy)]
struct Binding {
    value: Id,
    /// The call that it belongs to; 0 is the top level.
    frame: u32,
    /// How many loops were open where it was made, and the innermost of them.
    depth: u32,
    scope: Scope,
}

struct OpenLoop<'a> {
    code: &'a Loop,
    header: Id,
    frame: u32,
    condition: Option<Id>,
    /// The names that it carries from step to step, with their states, which are in order.
    carried: Vec<(Symbol, Id)>,
    /// In a scan, the names that have been bound directly inside it, each time.
    bound: Vec<Symbol>,
}

impl OpenLoop<'_> {
    fn is_in_condition(&self) -> bool {
        self.code.index.is_some() && self.condition.is_none()
    }

    fn is_state_of(&self, symbol: Symbol, value: Id) -> bool {
        self.carried.binary_search_by_key(&value, |&(_, state)| state).is_ok_and(|at| self.carried[at].0 == symbol)
    }
}

/// A call in progress.
struct Frame {
    id: u32,
    /// How many loops were open, and how many bindings were hidden, when it began.
    depth: usize,
    hidden: usize,
}

pub(super) struct Variables<'a> {
    code: &'a Code<'a>,
    options: &'a ParseOptions,
    /// The constants that a derivative is taken by, as variables that precede every loop.
    constants: Vec<(Symbol, Id)>,
    globals: Vec<Option<Binding>>,
    locals: Vec<Option<Binding>>,
    /// The locals of outer calls that those of inner ones have replaced.
    hidden: Vec<(Symbol, Option<Binding>)>,
    frames: Vec<Frame>,
    calls: u32,
    loops: Vec<OpenLoop<'a>>,
    /// Each input, after the place in the text where it was first read.
    inputs: Vec<(u32, Symbol, Id)>,
}

impl<'a> Variables<'a> {
    pub fn new(code: &'a Code<'a>, options: &'a ParseOptions, graph: &mut Graph) -> Result<Self> {
        let mut variables = Variables {
            code,
            options,
            constants: Vec::new(),
            globals: vec![None; code.names.len()],
            locals: vec![None; if code.definitions.is_empty() { 0 } else { code.names.len() }],
            hidden: Vec::new(),
            frames: Vec::new(),
            calls: 0,
            loops: Vec::new(),
            inputs: Vec::new(),
        };
        for (symbol, name) in (0..).zip(&code.names).filter(|(_, name)| name.is_differentiated) {
            if let Some(value) = variables.constant(&name.text, false, graph)? {
                variables.constants.push((symbol, graph.variable(value)));
            }
        }
        for &(symbol, span) in code.declared.iter().flatten() {
            graph.span = span;
            let value = variables.input(symbol, graph)?;
            variables.bind(0, symbol, value, 0);
        }
        Ok(variables)
    }

    /// The inputs in order of first appearance.
    pub fn into_inputs(mut self) -> Vec<(String, Id)> {
        self.inputs.sort_unstable();
        self.inputs.into_iter().map(|(_, symbol, id)| (self.code.text(symbol).to_owned(), id)).collect()
    }

    fn input(&mut self, symbol: Symbol, graph: &mut Graph) -> Result<Id> {
        let id = graph.input(self.inputs.len())?;
        self.inputs.push((graph.span.start, symbol, id));
        Ok(id)
    }

    #[inline]
    fn frame(&self) -> u32 {
        self.frames.last().map_or(0, |frame| frame.id)
    }

    #[inline]
    fn binding(&self, frame: u32, symbol: Symbol) -> Option<Binding> {
        let bindings = if frame == 0 { &self.globals } else { &self.locals };
        bindings[symbol as usize].filter(|binding| binding.frame == frame)
    }

    #[inline]
    fn scope(&self, depth: usize) -> Scope {
        self.loops[..depth].last().map_or(Scope::TOP, |open| Scope::of(open.header))
    }

    #[inline(always)]
    fn bind(&mut self, frame: u32, symbol: Symbol, value: Id, depth: usize) -> Binding {
        let binding = Binding { value, frame, depth: depth as u32, scope: self.scope(depth) };
        if let Some(open) =
            self.loops[..depth].last_mut().filter(|open| open.code.index.is_none() && open.frame == frame)
        {
            open.bound.push(symbol);
        }
        if frame == 0 {
            self.globals[symbol as usize] = Some(binding);
        } else {
            let old = self.locals[symbol as usize].replace(binding);
            if old.is_none_or(|old| old.frame != frame) {
                self.hidden.push((symbol, old));
            }
        }
        binding
    }

    /// Whether no loop that `binding` was made in has ended.
    #[inline]
    fn is_current(&self, binding: &Binding) -> bool {
        binding.depth as usize <= self.loops.len() && self.scope(binding.depth as usize) == binding.scope
    }

    /// The value of a name, once it is a variable of each open loop that assigns to it.
    #[inline]
    fn carry(&mut self, symbol: Symbol, mut binding: Binding, graph: &mut Graph) -> Result<Id> {
        while let Some(open) = self.loops.get_mut(binding.depth as usize)
            && open.frame == binding.frame
            && self.code.assigns(symbol, &open.code.steps)
        {
            let state = graph.state(open.header, binding.value)?;
            open.carried.push((symbol, state));
            binding = self.bind(binding.frame, symbol, state, binding.depth as usize + 1);
        }
        Ok(binding.value)
    }

    #[inline]
    pub fn read(&mut self, symbol: Symbol, is_quoted: bool, graph: &mut Graph) -> Result<Id> {
        let (name, frame) = (self.code.text(symbol), self.frame());
        match self.binding(frame, symbol) {
            _ if !is_quoted && is_reserved(name) => Ok(graph.literal(constant(name).expect("it is reserved"))),
            Some(binding) if binding.depth == 0 && self.loops.is_empty() => Ok(binding.value),
            _ => self.read_in(frame, symbol, is_quoted, graph),
        }
    }

    fn read_in(&mut self, frame: u32, symbol: Symbol, is_quoted: bool, graph: &mut Graph) -> Result<Id> {
        let binding = match (self.binding(frame, symbol), self.frames.last()) {
            (Some(binding), _) if self.is_current(&binding) => binding,
            (Some(_), _) => {
                let name = quoted(self.code.text(symbol));
                let error = FormulaError::new(format!("{name} has no value if its loop takes no step"));
                return Err(error.with_hint("give it a value before the loop"));
            }
            (None, Some(&Frame { depth, .. })) if frame != 0 => {
                let value = self.read_in(0, symbol, is_quoted, graph)?;
                self.bind(frame, symbol, value, depth)
            }
            (None, _) => {
                let value = self.unassigned(symbol, is_quoted, graph)?;
                self.bind(0, symbol, value, 0)
            }
        };
        self.carry(symbol, binding, graph)
    }

    /// The value of a name that is read before it is assigned.
    fn unassigned(&mut self, symbol: Symbol, is_quoted: bool, graph: &mut Graph) -> Result<Id> {
        let name = self.code.text(symbol);
        let is_bound = || self.code.declared.is_none() && self.options.bound.iter().any(|bound| bound == name);
        if let Some(value) = self.constant(name, is_quoted, graph)?.filter(|_| !is_bound()) {
            let variable = self.constants.iter().find(|&&(known, _)| known == symbol);
            return Ok(variable.map_or(value, |&(_, variable)| variable));
        }
        if name == "null" && !is_quoted && !is_bound() {
            return graph.null();
        }
        if self.code.declared.is_none() {
            return self.input(symbol, graph);
        }
        let known = self.code.names.iter().zip(&self.globals).filter(|(_, binding)| binding.is_some());
        let constants = self.options.definitions.constants.keys().map(String::as_str);
        let error = FormulaError::new(format!("{} is neither an input nor assigned yet", quoted(name)));
        let error =
            if self.options.inputs.is_none() { error.with_hint("add it to the `input` statement") } else { error };
        Err(error.suggest(name, known.map(|(name, _)| &*name.text).chain(constants)))
    }

    /// The caller's constant with this name, or else the built-in one, which quotes rule out.
    fn constant(&self, name: &str, is_quoted: bool, graph: &mut Graph) -> Result<Option<Id>> {
        match self.options.definitions.constants.get(name) {
            Some(constant) => graph.call_function(constant, &[]).map(Some),
            None => Ok(constant(name).filter(|_| !is_quoted).map(|literal| graph.literal(literal))),
        }
    }

    #[inline(always)]
    pub fn assign(&mut self, symbol: Symbol, value: Id, graph: &mut Graph) -> Result<()> {
        if !self.loops.is_empty() {
            self.prepare_assignment(symbol, graph)?;
        }
        let value = match self.code.names[symbol as usize].is_differentiated {
            true => graph.assigned(value, self.binding(self.frame(), symbol).map(|old| old.value)),
            false => value,
        };
        self.bind(self.frame(), symbol, value, self.loops.len());
        Ok(())
    }

    /// Gives a parameter of the call that has just been entered its value.
    pub fn pass(&mut self, symbol: Symbol, value: Id, graph: &mut Graph) {
        let value = if self.code.names[symbol as usize].is_differentiated { graph.variable(value) } else { value };
        self.bind(self.frame(), symbol, value, self.loops.len());
    }

    /// Lets the open loops carry the old value of a name that is about to be assigned.
    fn prepare_assignment(&mut self, symbol: Symbol, graph: &mut Graph) -> Result<()> {
        let frame = self.frame();
        let Some(old) = self.binding(frame, symbol).filter(|old| self.is_current(old)) else { return Ok(()) };
        let name = || quoted(self.code.text(symbol));
        if self.loops[..old.depth as usize]
            .last()
            .is_some_and(|open| open.frame == frame && open.code.index == Some(symbol))
        {
            return Err(FormulaError::new(format!(
                "{} is the index of a loop, and cannot be assigned inside it",
                name()
            )));
        }
        let value = self.carry(symbol, old, graph)?;
        match (self.loops.last(), graph[value]) {
            (Some(open), Node::State { .. }) if open.is_in_condition() && open.is_state_of(symbol, value) => {
                Err(FormulaError::new(format!("a loop's condition cannot change {}", name())))
            }
            _ => Ok(()),
        }
    }

    pub fn enter(&mut self) {
        self.calls += 1;
        self.frames.push(Frame { id: self.calls, depth: self.loops.len(), hidden: self.hidden.len() });
    }

    pub fn leave(&mut self) {
        let frame = self.frames.pop().expect("a call is in progress");
        for (symbol, binding) in self.hidden.drain(frame.hidden..) {
            self.locals[symbol as usize] = binding;
        }
    }

    pub fn begin_loop(&mut self, code: &'a Loop, lo: Id, hi: Id, graph: &mut Graph) -> Result<()> {
        let index = code.index.expect("a loop has an index");
        self.prepare_assignment(index, graph)?;
        let header = graph.begin_loop(lo, hi)?;
        self.open(code, header);
        self.bind(self.frame(), index, header, self.loops.len());
        Ok(())
    }

    pub fn begin_scan(&mut self, code: &'a Loop, course: Course, graph: &mut Graph) -> Result<()> {
        self.open(code, graph.begin_scan(course)?);
        Ok(())
    }

    fn open(&mut self, code: &'a Loop, header: Id) {
        let frame = self.frame();
        self.loops.push(OpenLoop { code, header, frame, condition: None, carried: Vec::new(), bound: Vec::new() });
    }

    pub fn set_condition(&mut self, condition: Id) {
        self.loops.last_mut().expect("a loop is open").condition = Some(condition);
    }

    pub fn end_loop(&mut self, graph: &mut Graph) -> Result<()> {
        let OpenLoop { code, header, frame, condition, mut carried, bound } = self.loops.pop().expect("a loop is open");
        let value_of = |symbol: Symbol| self.binding(frame, symbol).expect("the name is bound").value;
        carried.iter().for_each(|&(symbol, state)| graph.set_next(state, value_of(symbol)));
        // After a scan, every name that it assigned is an array, whether or not it had a value before.
        let mut known: foldhash::HashSet<Symbol> = carried.iter().map(|&(symbol, _)| symbol).collect();
        for symbol in bound.into_iter().filter(|&symbol| known.insert(symbol)) {
            if graph.value(value_of(symbol)).is_ok() {
                carried.push((symbol, graph.record(header, value_of(symbol))?));
            }
        }
        let condition = match condition {
            Some(condition) => condition,
            None => graph.needing(&Vec::from_iter(carried.iter().map(|&(symbol, _)| value_of(symbol))))?,
        };
        let test = graph.end_loop(condition)?;
        for (symbol, variable) in carried.into_iter().chain(code.index.map(|index| (index, header))) {
            self.bind(frame, symbol, graph.last(test, variable), self.loops.len());
        }
        Ok(())
    }
}
