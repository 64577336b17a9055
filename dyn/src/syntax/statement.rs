//! Parses statements and blocks, with an explicit stack.

use super::code::{Code, Definition, Loop, Step, Symbol};
use super::expression::{Form, Pending};
use super::lex::{Kind, Lexer, MIDDLE_DOT};
use super::{habits, is_reserved, scans, unequal_sides};
use crate::error::{FormulaError, Result, Span};
use crate::graph::Node;
use crate::message::quoted;
use crate::operation::Op;
use crate::{Definitions, Limits, ParseOptions};

pub(super) struct Parser<'a> {
    pub lexer: Lexer<'a>,
    pub code: Code<'a>,
    pub limits: Limits,
    pub pending: Vec<(Pending, Span)>,
    /// How the last complete operand was written.
    pub form: Form,
    /// The name of each option of the calls that are open, and where its `=` is.
    pub open_options: Vec<(Symbol, Span)>,
    /// The number of open brackets.
    pub brackets: usize,
    /// Whether the outermost of them holds a tuple.
    pub in_tuple: bool,
    /// The step that each item of the last list starts at, and then its end.
    pub items: Vec<u32>,
    /// Whether the text holds a [`MIDDLE_DOT`].
    pub has_middle_dots: bool,
    /// The tokens of [`Kind::NumberOrProduct`], which are checked once every name is known.
    pub doubtful_numbers: Vec<Span>,
    blocks: Vec<(Block, Span)>,
    last: Last,
    /// The names that the last assignment wrote.
    targets: Vec<(Symbol, Span)>,
}

/// What a pair of braces holds.
#[derive(Clone, Copy)]
enum Block {
    /// The body of a function, after the `Jump` at this step.
    Function(u32),
    /// The condition of the loop at this position.
    Condition(u32),
    Body(u32),
}

/// The last statement of the current block.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Nothing,
    Assignment,
    /// A function that is defined by an expression.
    Definition,
    Expression(Span),
    Other,
}

pub(super) fn parse<'a>(text: &'a str, options: &'a ParseOptions) -> Result<Code<'a>> {
    let limits = options.limits;
    limits.check_text(text.len())?;
    let mut parser = Parser {
        lexer: Lexer::new(text),
        code: Code::for_text(text.len()),
        limits,
        pending: Vec::with_capacity(16),
        form: Form::Closed,
        open_options: Vec::new(),
        brackets: 0,
        in_tuple: false,
        items: Vec::new(),
        has_middle_dots: !text.is_ascii() && text.contains(MIDDLE_DOT),
        doubtful_numbers: Vec::new(),
        blocks: Vec::new(),
        last: Last::Nothing,
        targets: Vec::new(),
    };
    let given_inputs = options.inputs.as_deref().map(|names| parser.given_inputs(names)).transpose()?;
    let Definitions { constants, functions } = &options.definitions;
    for name in
        options.bound.iter().chain(constants.keys()).chain(functions.keys()).filter(|name| name.contains(MIDDLE_DOT))
    {
        parser.code.intern(name.into());
    }
    while parser.next()? {}
    if let Some(&(_, span)) = parser.blocks.last() {
        return Err(FormulaError::new("this brace is never closed").at(span));
    }
    parser.result()?;
    let mut code = parser.code;
    if let Some(given) = given_inputs {
        // The given inputs were the first names, so theirs are the lowest symbols.
        if let Some(&(symbol, span)) =
            code.declared.iter().flatten().find(|(symbol, _)| *symbol as usize >= given.len())
        {
            return Err(FormulaError::new(format!("there is no input {}", quoted(code.text(symbol)))).at(span));
        }
        code.declared = Some(given);
    }
    parser.doubtful_numbers.iter().try_for_each(|&span| habits::check_number_or_product(text, span, &code))?;
    code.outputs = parser.items.windows(2).map(|item| code.bare_name(item[0]..item[1])).collect();
    code.loop_assignments.sort_unstable();
    Ok(code)
}

impl<'a> Parser<'a> {
    /// Takes in the inputs that the caller has chosen, before any other name.
    fn given_inputs(&mut self, names: &'a [String]) -> Result<Vec<(Symbol, Span)>> {
        let intern = |(position, name): (usize, &'a String)| match self.code.intern(name.into()) {
            symbol if symbol as usize == position => super::check_name(name).map(|()| (symbol, Span::default())),
            _ => Err(FormulaError::new(format!("the input {} is listed twice", quoted(name)))),
        };
        names.iter().enumerate().map(intern).collect()
    }

    /// Parses a statement or the end of a block, unless the text has ended.
    fn next(&mut self) -> Result<bool> {
        let mut may_continue = matches!(self.last, Last::Assignment | Last::Definition);
        while matches!(self.lexer.kind, Kind::Newline | Kind::Semicolon) {
            may_continue &= self.lexer.kind == Kind::Newline;
            self.lexer.advance()?;
        }
        let opened = match (self.lexer.kind, self.last) {
            (Kind::End, _) => return Ok(false),
            (Kind::CloseBrace, _) => self.close_block()?,
            (Kind::Operator(Op::Add | Op::Sub), _) if may_continue => {
                let error = self.lexer.error("this line may be the rest of the one before it");
                return Err(error.with_hint("put brackets around the whole expression, or around this line"));
            }
            (_, Last::Expression(span)) => return Err(unused(span)),
            _ => self.statement()?,
        };
        let braced = opened || self.last == Last::Other;
        if !braced && !matches!(self.lexer.kind, Kind::Newline | Kind::Semicolon | Kind::CloseBrace | Kind::End) {
            return Err(self.lexer.expected("the end of the statement"));
        }
        Ok(true)
    }

    /// Parses a statement, and says whether it opened a block.
    fn statement(&mut self) -> Result<bool> {
        if let (Kind::Name, keyword @ ("input" | "fn" | "for")) = (self.lexer.kind, self.lexer.text()) {
            // These words are keywords only before a name, so they can be names themselves.
            let (span, mut ahead) = (self.lexer.span, self.lexer);
            ahead.advance()?;
            if ahead.is_name() {
                self.lexer = ahead;
                return match keyword {
                    "input" => self.inputs(span).map(|()| false),
                    "fn" => self.definition(span),
                    _ => self.for_loop().map(|()| true),
                };
            }
        }
        if self.lexer.is_word("scan") && scans::starts_scan(self.lexer) {
            return self.scan().map(|()| true);
        }
        if self.lexer.is_word("needs") && self.is_in_scan() && scans::starts_needs(self.lexer) {
            return self.needs().map(|()| false);
        }
        if self.has_middle_dots {
            self.note_targets();
        }
        let start = self.lexer.span;
        if self.lexer.is_name() && self.lexer.precedes_assignment() {
            // The commonest statement needs no look at what a list of names might have been.
            let target = self.binder()?;
            self.targets.clear();
            self.targets.push(target);
            return self.assigned_values().map(|()| false);
        }
        self.list(false)?;
        match self.lexer.kind {
            Kind::Assign | Kind::Update(_) => self.assignment()?,
            _ => {
                let end = self.lexer.source()[..self.lexer.span.start as usize].trim_end().len() as u32;
                self.last = Last::Expression(Span { start: start.start, end });
            }
        }
        Ok(false)
    }

    /// Parses expressions between commas, with or without brackets around them all. If they are `assigned`,
    /// the names say how many there are.
    fn list(&mut self, assigned: bool) -> Result<()> {
        self.items.clear();
        self.items.push(self.code.here());
        self.expression(true)?;
        let bracketed = self.items.len() > 1;
        while !bracketed && self.lexer.kind == Kind::Comma {
            if !assigned {
                habits::check_comma(&self.lexer)?;
            }
            self.items.push(self.code.here());
            self.lexer.advance()?;
            self.expression(false)?;
        }
        self.items.push(self.code.here());
        Ok(())
    }

    fn assignment(&mut self) -> Result<()> {
        let start = self.items[0];
        self.targets.clear();
        for &(step, name_span) in &self.code.steps[start as usize..] {
            let Step::Read { symbol, quoted } = step else {
                return Err(self
                    .lexer
                    .error("only names can be assigned")
                    .with_hint("to compare write `==`; to define a function write `fn name(x) = ...`"));
            };
            check_bindable(self.code.text(symbol), quoted, name_span)?;
            self.targets.push((symbol, name_span));
        }
        if self.lexer.kind == Kind::Assign {
            self.code.steps.truncate(start as usize);
        }
        self.assigned_values()
    }

    /// Parses the rest of an assignment to `self.targets`, from its operator on.
    #[inline]
    fn assigned_values(&mut self) -> Result<()> {
        let (kind, span) = (self.lexer.kind, self.lexer.span);
        self.lexer.advance()?;
        let mut values = 1;
        if let Kind::Update(op) = kind {
            self.expression(false)?;
            self.code.push(Step::Apply(op), span);
        } else {
            self.list(true)?;
            values = self.items.len() - 1;
        }
        if values == 1 && self.targets.len() > 1 && kind == Kind::Assign {
            values = self.targets.len();
            self.code.push(Step::Unpack(values as u32), span);
        } else if values != self.targets.len() {
            return Err(unequal_sides(self.targets.len(), values).at(span));
        }
        for position in (0..values).rev() {
            let (symbol, span) = self.targets[position];
            self.note_assignment(symbol);
            self.code.push(Step::Assign(symbol), span);
        }
        self.last = Last::Assignment;
        Ok(())
    }

    fn note_assignment(&mut self, symbol: Symbol) {
        if matches!(self.blocks.last(), Some((Block::Body(_) | Block::Condition(_), _))) {
            self.code.loop_assignments.push((symbol, self.code.here()));
        }
    }

    /// Steps over a name that is being given a value.
    #[inline(always)]
    fn binder(&mut self) -> Result<(Symbol, Span)> {
        if !self.lexer.is_name() {
            return Err(self.lexer.expected("a name"));
        }
        self.lexer.take_middle_dots();
        let (name, span) = (self.lexer.name(), self.lexer.span);
        check_bindable(&name, self.lexer.kind == Kind::QuotedName, span)?;
        self.lexer.advance()?;
        Ok((self.code.intern(name), span))
    }

    /// Parses distinct names between commas.
    fn binders(&mut self) -> Result<Vec<(Symbol, Span)>> {
        let (mut names, mut seen) = (Vec::new(), foldhash::HashSet::default());
        loop {
            let (symbol, span) = self.binder()?;
            if !seen.insert(symbol) {
                return Err(FormulaError::new(format!("{} is listed twice", quoted(self.code.text(symbol)))).at(span));
            }
            names.push((symbol, span));
            self.limits.check_inputs(names.len())?;
            if self.lexer.kind != Kind::Comma {
                return Ok(names);
            }
            self.lexer.advance()?;
            self.lexer.skip_newlines()?;
        }
    }

    fn inputs(&mut self, keyword: Span) -> Result<()> {
        if !self.code.steps.is_empty() || self.code.declared.is_some() {
            return Err(FormulaError::new("`input` must be the first statement").at(keyword));
        }
        self.code.declared = Some(self.binders()?);
        Ok(())
    }

    fn definition(&mut self, keyword: Span) -> Result<bool> {
        if !self.blocks.is_empty() {
            return Err(FormulaError::new("a function cannot be defined inside braces").at(keyword));
        }
        let (name, span) = self.binder()?;
        if self.code.names[name as usize].definition.replace(self.code.definitions.len() as u32).is_some() {
            return Err(FormulaError::new(format!("{} is defined twice", quoted(self.code.text(name)))).at(span));
        }
        self.lexer.expect(Kind::Open, "`(`")?;
        self.lexer.skip_newlines()?;
        let parameters = if self.lexer.kind == Kind::Close { Vec::new() } else { self.binders()? };
        self.lexer.skip_newlines()?;
        self.lexer.expect(Kind::Close, "`,` or `)`")?;
        let jump = self.code.here();
        self.code.push(Step::Jump(0), span);
        let parameters = parameters.into_iter().map(|(symbol, _)| symbol).collect();
        self.code.definitions.push(Definition { parameters, start: jump + 1 });
        if self.lexer.kind != Kind::Assign {
            return self.open_block(Block::Function(jump), "`=` or `{`").map(|()| true);
        }
        self.lexer.advance()?;
        self.expression(false)?;
        self.end_function(jump);
        self.last = Last::Definition;
        Ok(false)
    }

    fn end_function(&mut self, jump: u32) {
        self.code.push(Step::Return, self.lexer.span);
        self.code.steps[jump as usize].0 = Step::Jump(self.code.here());
    }

    fn for_loop(&mut self) -> Result<()> {
        let (index, span) = self.binder()?;
        if !self.lexer.is_word("in") {
            return Err(self.lexer.expected("`in`"));
        }
        self.lexer.advance()?;
        let with_form = |error: FormulaError| error.with_hint("write `for i in 0..n { ... }`");
        if self.lexer.source()[self.lexer.span.start as usize..].starts_with("range(") {
            return Err(with_form(self.lexer.expected("a loop's bounds")));
        }
        self.expression(false)?;
        self.lexer.expect(Kind::DotDot, "`..`").map_err(with_form)?;
        self.expression(false)?;
        self.note_assignment(index);
        let position = self.code.loops.len() as u32;
        self.code.push(Step::Loop(position), span);
        self.code.loops.push(Loop { index: Some(index), steps: self.code.here()..0 });
        self.lexer.skip_newlines()?;
        if self.lexer.is_word("while") {
            self.lexer.advance()?;
            if self.lexer.kind == Kind::OpenBrace {
                return self.open_block(Block::Condition(position), "`{`");
            }
            self.expression(false)?;
        } else {
            self.code.push_literal(Node::Bool(true), span);
        }
        self.open_body(position)
    }

    fn scan(&mut self) -> Result<()> {
        let (position, span) = (self.code.loops.len() as u32, self.lexer.span);
        let course = scans::course(&mut self.lexer)?;
        self.code.push(Step::Scan(position, course), span);
        self.code.loops.push(Loop { index: None, steps: self.code.here()..0 });
        self.open_block(Block::Body(position), "`{`")
    }

    /// Whether the innermost block is a scan's.
    fn is_in_scan(&self) -> bool {
        matches!(self.blocks.last(), Some(&(Block::Body(at), _)) if self.code.loops[at as usize].index.is_none())
    }

    fn needs(&mut self) -> Result<()> {
        let span = self.lexer.span;
        self.lexer.advance()?;
        self.list(true)?;
        self.code.push(Step::Needs(self.items.len() as u32 - 1), span);
        self.last = Last::Assignment;
        Ok(())
    }

    fn open_body(&mut self, position: u32) -> Result<()> {
        self.code.push(Step::While, self.lexer.span);
        self.open_block(Block::Body(position), "`{`")
    }

    fn open_block(&mut self, block: Block, wanted: &str) -> Result<()> {
        self.lexer.skip_newlines()?;
        self.blocks.push((block, self.lexer.span));
        self.limits.check_nesting(self.blocks.len()).map_err(|error| error.at(self.lexer.span))?;
        self.last = Last::Nothing;
        self.lexer.expect(Kind::OpenBrace, wanted)
    }

    /// Parses a closing brace, and says whether another block opened after it.
    fn close_block(&mut self) -> Result<bool> {
        let (block, _) = self.blocks.pop().ok_or_else(|| self.lexer.error("this brace closes nothing"))?;
        match (block, self.last) {
            (Block::Body(_), Last::Expression(span)) => return Err(unused(span)),
            (Block::Body(position), _) => {
                self.code.loops[position as usize].steps.end = self.code.here();
                self.code.push(Step::EndLoop, self.lexer.span);
            }
            _ => {
                self.result()?;
                if self.items.len() > 2 {
                    self.code.push(Step::Tuple(self.items.len() as u32 - 1), self.lexer.span);
                }
            }
        }
        if let Block::Function(jump) = block {
            self.end_function(jump);
        }
        self.lexer.advance()?;
        self.last = Last::Other;
        match block {
            Block::Condition(position) => self.open_body(position).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Leaves the values of the block's last statement on the stack, as `self.items`.
    fn result(&mut self) -> Result<()> {
        match self.last {
            Last::Expression(_) => {}
            Last::Assignment => {
                self.items = (0..=self.targets.len() as u32).map(|item| self.code.here() + item).collect();
                for &(symbol, span) in &self.targets {
                    self.code.push(Step::Read { symbol, quoted: true }, span);
                }
            }
            _ => return Err(self.lexer.expected("a result").with_hint("end with an expression or an assignment")),
        }
        Ok(())
    }
}

fn unused(span: Span) -> FormulaError {
    FormulaError::new("this value is not used: only the last statement can be a bare expression")
        .at(span)
        .with_hint("assign it to a name; to continue a line, end it with an operator or use brackets")
}

#[inline]
fn check_bindable(name: &str, quoted: bool, span: Span) -> Result<()> {
    if quoted || !is_reserved(name) {
        return Ok(());
    }
    let error = FormulaError::new(format!("`{name}` is a constant")).at(span);
    Err(error.with_hint("choose another name, or put this one in backticks"))
}
