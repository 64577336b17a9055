//! Runs parsed code to build a graph: names are resolved, and functions are expanded.

use super::callee::{Callee, check_plain_call};
use super::code::{Call, Code, Module, Step, Symbol};
use super::variables::Variables;
use crate::error::{FormulaError, Result};
use crate::graph::{Graph, Id, Interface};
use crate::message::quoted;
use crate::operation::{DIFF_HINT, Op};
use crate::{Function, ParseOptions};

/// What a call runs.
#[derive(Clone, Copy)]
enum Target<'a> {
    BuiltIn(Callee),
    /// The function at this position in [`Code::definitions`].
    Defined(usize),
    /// One that the options define.
    Given(&'a Function),
}

struct Machine<'a> {
    code: &'a Code<'a>,
    options: &'a ParseOptions,
    graph: Graph,
    variables: Variables<'a>,
    stack: Vec<Id>,
    /// For each call in progress, its definition and the step to return to.
    returns: Vec<(usize, usize)>,
    /// For each definition, whether a call of it is in progress.
    running: Vec<bool>,
}

pub(super) fn expand(code: &Code, options: &ParseOptions) -> Result<(Graph, Interface)> {
    let mut graph = Graph::new(options.limits, (code.steps.len() / 2).clamp(16, 1 << 13));
    let variables = Variables::new(code, options, &mut graph)?;
    let running = vec![false; code.definitions.len()];
    let mut machine =
        Machine { code, options, graph, variables, stack: Vec::with_capacity(16), returns: Vec::new(), running };
    if !code.definitions.is_empty() {
        // A mistake in a function is one even if nothing calls the function.
        for &(step, span) in &code.steps {
            if let Step::Call(position) = step {
                machine.resolve(&code.calls[position as usize]).map_err(|error| error.at(span))?;
            }
        }
    }
    let mut at = 0;
    while let Some(&(step, span)) = code.steps.get(at) {
        machine.graph.span = span;
        at = machine.run(step, at).map_err(|error| error.at(span))?;
    }
    let name = |symbol: &Option<Symbol>| symbol.map(|symbol| code.text(symbol).to_owned());
    let outputs = if let [only] = machine.stack[..]
        && let Some(items) = machine.graph.tuple_items(only)?
    {
        items.into_iter().map(|item| (None, item)).collect()
    } else {
        code.outputs.iter().map(name).zip(machine.stack).collect()
    };
    let inputs = machine.variables.into_inputs();
    Ok((machine.graph, Interface { inputs, ordered: code.declared.is_some(), outputs }))
}

impl<'a> Machine<'a> {
    #[inline]
    fn pop(&mut self) -> Id {
        self.stack.pop().expect("the parser left a value")
    }

    /// Runs the step at `at`, and gives the position of the next.
    #[inline]
    fn run(&mut self, step: Step, at: usize) -> Result<usize> {
        self.graph.count_steps(1)?;
        match step {
            Step::Literal(position) => self.stack.push(self.graph.literal(self.code.literals[position as usize])),
            Step::Read { symbol, quoted } => self.stack.push(self.variables.read(symbol, quoted, &mut self.graph)?),
            Step::Assign(symbol) => {
                let value = self.pop();
                self.variables.assign(symbol, value, &mut self.graph)?;
            }
            Step::Apply(op) => {
                let start = self.stack.len() - op.arity();
                if op == Op::Caret
                    && self.code.steps[at - 2..at].iter().all(|(step, _)| matches!(step, Step::Read { .. }))
                    && self.stack[start..].iter().all(|&id| self.graph[id].as_int().is_some())
                {
                    return Err(super::maybe_xor("between two integer variables"));
                }
                self.stack[start] = self.graph.apply(op, &self.stack[start..])?;
                self.stack.truncate(start + 1);
            }
            Step::Link(op) => {
                let start = self.stack.len() - 2;
                self.stack[start] = self.graph.apply(op, &self.stack[start..])?;
            }
            Step::Call(position) => return self.call(&self.code.calls[position as usize], at + 1),
            Step::Notation(notation) => {
                self.combine(notation.arity(), |graph, parts| graph.notation(notation, parts))?
            }
            Step::Tuple(items) => self.combine(items as usize, Graph::tuple)?,
            Step::List(items) => self.combine(items as usize, |graph, items| graph.stack(items, 0))?,
            Step::Index(indices) => self.combine(1 + indices as usize, |graph, all| graph.index(all[0], &all[1..]))?,
            Step::Unpack(count) => {
                let tuple = self.pop();
                self.stack.extend(self.graph.unpack(tuple, count as usize)?);
            }
            Step::Loop(position) => {
                let (hi, lo) = (self.pop(), self.pop());
                self.variables.begin_loop(&self.code.loops[position as usize], lo, hi, &mut self.graph)?;
            }
            Step::While => {
                let condition = self.pop();
                self.variables.set_condition(condition);
            }
            Step::Scan(position, course) => {
                self.variables.begin_scan(&self.code.loops[position as usize], course, &mut self.graph)?;
            }
            Step::Needs(count) => {
                self.combine(count as usize, Graph::needing)?;
                let condition = self.pop();
                self.variables.set_condition(condition);
            }
            Step::EndLoop => self.variables.end_loop(&mut self.graph)?,
            Step::Jump(to) => return Ok(to as usize),
            Step::Return => {
                let (definition, to) = self.returns.pop().expect("only a call reaches a function's body");
                self.running[definition] = false;
                self.variables.leave();
                return Ok(to);
            }
        }
        Ok(at + 1)
    }

    fn call(&mut self, call: &Call, next: usize) -> Result<usize> {
        let start = self.stack.len() - (call.count + call.options) as usize;
        match self.resolve(call)? {
            Target::BuiltIn(callee) => {
                let (operands, values) = self.stack[start..].split_at(call.count as usize);
                let options: Vec<_> = self.code.options_of(call).zip(values.iter().copied()).collect();
                let result = match *operands {
                    // As a method, NumPy lets these list the axes without brackets.
                    [x, _, _, ..] if self.lists_axes(call) => {
                        let axes = self.graph.tuple(&operands[1..])?;
                        callee.call(&mut self.graph, &[x, axes], &options)?
                    }
                    _ => callee.call(&mut self.graph, operands, &options)?,
                };
                self.stack.truncate(start);
                self.stack.push(result);
                Ok(next)
            }
            Target::Given(function) => {
                self.combine(call.count as usize, |graph, arguments| graph.call_function(function, arguments))?;
                Ok(next)
            }
            Target::Defined(position) => {
                if std::mem::replace(&mut self.running[position], true) {
                    let error = FormulaError::new(format!("{} calls itself", quoted(self.code.text(call.name))));
                    return Err(error.with_hint("functions cannot be recursive; use a `for` loop"));
                }
                self.returns.push((position, next));
                self.graph.limits.check_nesting(self.returns.len())?;
                self.graph.count_operation()?;
                let definition = &self.code.definitions[position];
                self.variables.enter();
                for (&parameter, value) in definition.parameters.iter().zip(self.stack.drain(start..)) {
                    self.variables.pass(parameter, value, &mut self.graph);
                }
                Ok(definition.start as usize)
            }
        }
    }

    /// Replaces the last `count` values by what `make` makes of them.
    fn combine(&mut self, count: usize, make: impl FnOnce(&mut Graph, &[Id]) -> Result<Id>) -> Result<()> {
        let start = self.stack.len() - count;
        let result = make(&mut self.graph, &self.stack[start..])?;
        self.stack.truncate(start);
        self.stack.push(result);
        Ok(())
    }

    fn lists_axes(&self, call: &Call) -> bool {
        call.module.is_some() && matches!(self.code.text(call.name), "reshape" | "transpose")
    }

    /// Finds the function that is called, and checks the form of the call.
    fn resolve(&self, call: &Call) -> Result<Target<'a>> {
        let (name, count) = (self.code.text(call.name), call.count as usize);
        let options = self.code.options_of(call);
        let given = &self.options.definitions.functions;
        let own = match self.code.names[call.name as usize].definition.map(|position| position as usize) {
            _ if call.module.is_some() => None,
            Some(position) => Some((Target::Defined(position), self.code.definitions[position].parameters.len())),
            None => given.get(name).map(|function| (Target::Given(function), function.inputs().len())),
        };
        if let Some((target, wanted)) = own {
            return check_plain_call(name, wanted, count, options).map(|()| target);
        }
        let defined = self.code.names.iter().filter(|name| name.definition.is_some()).map(|name| &*name.text);
        let defined = defined.chain(given.keys().map(String::as_str));
        let callee = Callee::built_in(name, defined)?;
        let Callee::Operation(row) = callee else {
            callee.check(if self.lists_axes(call) { count.min(2) } else { count }, options)?;
            return Ok(Target::BuiltIn(callee));
        };
        match (row.op, call.module == Some(Module::NumPy)) {
            (Op::Min | Op::Max, true) if name == row.name() => {
                return Err(row.ambiguous_extreme(format!("`np.{name}` reduces an array, but `{name}` does not")));
            }
            (Op::Mod, false) if name == "remainder" => {
                let error = FormulaError::new("`remainder` means one thing in C and another in NumPy");
                return Err(error.with_hint("write `x % y`, `fmod(x, y)` or `x - y*round(x/y)`"));
            }
            (Op::Diff, true) => {
                let error = FormulaError::new("`np.diff` subtracts neighbours, but `diff` is a derivative");
                return Err(error.with_hint(DIFF_HINT));
            }
            _ => callee.check(count, options)?,
        }
        match row.op {
            Op::Diff if !call.ends_in_name => Err(FormulaError::new("the second argument of `diff` must be a name")
                .with_hint("assign the expression to a name, and write the first argument in terms of it")),
            _ => Ok(Target::BuiltIn(callee)),
        }
    }
}
