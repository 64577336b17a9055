//! Parses an expression by operator precedence, with an explicit stack.

use super::brackets::Bracket;
use super::code::{Module, Step};
use super::lex::Kind;
use super::statement::Parser;
use super::{CHOICE, COMPARISON, POWER, PREFIX, constant, habits, infix};
use crate::error::{FormulaError, Result, Span};
use crate::graph::{Node, Notation};
use crate::message::quoted;
use crate::operation::Op;

/// An operator or bracket whose right side is being read.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    /// `links` is the number of comparisons before this one in a chain.
    Infix {
        op: Op,
        precedence: u8,
        left: Form,
        links: u32,
    },
    Prefix {
        op: Op,
        precedence: u8,
        bang: bool,
    },
    /// The `?` of `c ? a : b`. Like a bracket, it stays until its `:` comes.
    Question,
    Colon,
    /// `in`, or `not in`.
    Among {
        negated: bool,
    },
    Bracket(Bracket),
}

/// How an operand was written, as far as the refusals care.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Closed,
    BitPattern,
    /// Joined by this operator, without brackets around it.
    Open(Op, Span),
}

/// What comes next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Want {
    Operand,
    Operator,
    Nothing,
}

impl Parser<'_> {
    /// Parses an expression. If `tuple`, it may be a bracketed tuple, and the last step of each
    /// item but the last goes to `self.items`.
    pub(super) fn expression(&mut self, tuple: bool) -> Result<()> {
        let mut want = Want::Operand;
        while want != Want::Nothing {
            if self.lexer.kind == Kind::Newline && (want == Want::Operand || self.brackets > 0) {
                self.lexer.skip_newlines()?;
            }
            want = if want == Want::Operand { self.operand()? } else { self.operator(tuple)? };
        }
        Ok(())
    }

    fn operand(&mut self) -> Result<Want> {
        // What is written counts even if it never runs, so that a long text is refused before its end.
        self.limits.check_operations(self.code.operations + self.pending.len() - self.brackets)?;
        self.limits.check_steps(self.code.steps.len())?;
        let span = self.lexer.span;
        self.form = Form::Closed;
        let pending = match self.lexer.kind {
            Kind::Name if self.lexer.is_word("None") && self.takes_none() => return self.notation(Notation::Nothing),
            Kind::Name | Kind::QuotedName => return self.name(),
            Kind::Number | Kind::BitPattern | Kind::Imaginary | Kind::NumberOrProduct => return self.number(),
            Kind::Operator(Op::Add) => return self.lexer.advance().map(|()| Want::Operand),
            Kind::Operator(Op::Sub) => Pending::Prefix { op: Op::Neg, precedence: PREFIX, bang: false },
            Kind::Operator(Op::Invert) => Pending::Prefix { op: Op::Invert, precedence: PREFIX, bang: false },
            kind @ (Kind::Operator(Op::Not) | Kind::Bang) => {
                Pending::Prefix { op: Op::Not, precedence: COMPARISON - 1, bang: kind == Kind::Bang }
            }
            Kind::Open => return self.open(Bracket::Group { items: 0 }, span),
            Kind::OpenSquare => return self.open(Bracket::List { items: 0 }, span),
            Kind::Ellipsis => return self.notation(Notation::Ellipsis),
            Kind::Word => return self.word(),
            _ => return self.without_operand().unwrap_or_else(|| Err(habits::no_value(&self.lexer))),
        };
        self.pending.push((pending, span));
        self.lexer.advance()?;
        Ok(Want::Operand)
    }

    fn number(&mut self) -> Result<Want> {
        let (kind, span) = (self.lexer.kind, self.lexer.span);
        if kind == Kind::Imaginary {
            self.code.push_literal(Node::float(0.0), span);
        }
        self.code.push_literal(self.lexer.number, span);
        match kind {
            Kind::Imaginary => self.code.push(Step::Apply(Op::Complex), span),
            Kind::BitPattern => self.form = Form::BitPattern,
            Kind::NumberOrProduct => self.doubtful_numbers.push(span),
            _ => {}
        }
        self.lexer.advance()?;
        Ok(Want::Operator)
    }

    /// A variable, a constant or the start of a call.
    fn name(&mut self) -> Result<Want> {
        if self.has_middle_dots {
            self.take_known_word();
        }
        let (span, quoted) = (self.lexer.span, self.lexer.kind == Kind::QuotedName);
        let symbol = self.code.intern(self.lexer.name());
        self.lexer.advance()?;
        if self.lexer.kind == Kind::Open {
            return self.open_call(symbol, None, 0, span);
        }
        if self.lexer.kind == Kind::Dot
            && let Some(module) = Module::named(self.code.text(symbol))
        {
            return self.member(module, span);
        }
        self.code.push(Step::Read { symbol, quoted }, span);
        Ok(Want::Operator)
    }

    /// What follows a prefix such as `np`.
    #[cold]
    fn member(&mut self, module: Module, start: Span) -> Result<Want> {
        self.lexer.advance()?;
        let (name, span) = (self.lexer.text(), start.to(self.lexer.span));
        self.lexer.expect(Kind::Name, "the name of a function")?;
        if self.lexer.kind == Kind::Open {
            let name = self.code.intern(name.into());
            return self.open_call(name, Some(module), 0, span);
        }
        if name == "newaxis" {
            self.code.push(Step::Notation(Notation::Nothing), span);
            return Ok(Want::Operator);
        }
        let unknown = || match name {
            "random" => FormulaError::new("there is no module `random`")
                .at(span)
                .with_hint("draws from 0 to 1 are `uniform()`, and standard normal ones are `normal()`"),
            _ => FormulaError::new(format!("there is no constant {}", quoted(name))).at(span),
        };
        self.code.push_literal(constant(name).ok_or_else(unknown)?, span);
        Ok(Want::Operator)
    }

    fn operator(&mut self, tuple: bool) -> Result<Want> {
        if let Kind::Operator(op) = self.lexer.kind
            && let Some((_, precedence)) = infix(op)
        {
            return self.infix(op, precedence);
        }
        match self.lexer.kind {
            Kind::Dot => return self.attribute(),
            Kind::OpenSquare => return self.open(Bracket::Index { items: 0, colons: 0 }, self.lexer.span),
            Kind::Name if self.lexer.is_word("in") => return self.among(),
            Kind::Operator(Op::Not) if self.lexer.precedes_word("in") => return self.among(),
            Kind::Superscript => return self.superscript(),
            Kind::Question => {
                // Choices group from the right, so an earlier `:` goes on waiting.
                self.reduce(CHOICE + 1)?;
                self.pending.push((Pending::Question, self.lexer.span));
                return self.lexer.advance().map(|()| Want::Operand);
            }
            _ => self.reduce(CHOICE)?,
        }
        match (self.lexer.kind, self.pending.last()) {
            (Kind::Colon, Some(&(Pending::Question, span))) => {
                self.pending.pop();
                self.pending.push((Pending::Colon, span));
                self.lexer.advance().map(|()| Want::Operand)
            }
            (Kind::Name | Kind::QuotedName | Kind::Number | Kind::BitPattern | Kind::Imaginary | Kind::Open, _)
                if !self.lexer.is_word("while") =>
            {
                let name = self.code.bare_name(self.code.here() - 1..self.code.here());
                Err(habits::no_operator(&self.lexer, name.map(|name| self.code.text(name))))
            }
            (_, Some((Pending::Question, _))) => Err(self.lexer.expected("the `:` of `condition ? a : b`")),
            (_, None) => Ok(Want::Nothing),
            (_, Some(&(Pending::Bracket(bracket), span))) => self.in_bracket(bracket, span, tuple),
            (_, Some(_)) => unreachable!("every operator has been applied"),
        }
    }

    /// Reads `in` or `not in`, which compare but do not chain.
    #[cold]
    fn among(&mut self) -> Result<Want> {
        let (span, negated) = (self.lexer.span, self.lexer.kind != Kind::Name);
        self.reduce(COMPARISON + 1)?;
        if matches!(
            self.pending.last(),
            Some((Pending::Among { .. } | Pending::Infix { precedence: COMPARISON, .. }, _))
        ) {
            return Err(chained_in(span));
        }
        self.pending.push((Pending::Among { negated }, span));
        (0..=u8::from(negated)).try_for_each(|_| self.lexer.advance())?;
        Ok(Want::Operand)
    }

    fn infix(&mut self, op: Op, precedence: u8) -> Result<Want> {
        if op == Op::Mod {
            habits::check_percent(&self.lexer)?;
        } else if precedence == POWER {
            self.check_power_chain()?;
        }
        // Powers group from the right, and comparisons chain.
        self.reduce(precedence + u8::from(precedence == POWER || precedence == COMPARISON))?;
        if let (COMPARISON, Some(&(Pending::Among { .. }, span))) = (precedence, self.pending.last()) {
            return Err(chained_in(span));
        }
        let mut links = 0;
        if let (COMPARISON, Some(&(Pending::Infix { op, precedence: COMPARISON, left, links: before }, span))) =
            (precedence, self.pending.last())
        {
            check_comparison(left)?;
            self.pending.pop();
            self.code.push(Step::Link(op), span);
            links = before + 1;
        }
        self.pending.push((Pending::Infix { op, precedence, left: self.form, links }, self.lexer.span));
        self.lexer.advance()?;
        Ok(Want::Operand)
    }

    /// Refuses a power of a power that is written with MATLAB's `.^`, which groups from the left there.
    fn check_power_chain(&self) -> Result<()> {
        let mut operators = self.pending.iter().rev().filter(|(pending, _)| !matches!(pending, Pending::Prefix { .. }));
        let Some(&(Pending::Infix { precedence: POWER, .. }, first)) = operators.next() else { return Ok(()) };
        if [first, self.lexer.span].iter().all(|span| &self.lexer.source()[span.range()] != ".^") {
            return Ok(());
        }
        let error = self.lexer.error("powers group from the left in MATLAB, and from the right elsewhere");
        Err(error.with_hint("add brackets: `(a.^b).^c` or `a.^(b.^c)`"))
    }

    /// Applies the pending operators that bind at least as tightly as `least`.
    #[inline(always)]
    fn reduce(&mut self, least: u8) -> Result<()> {
        while let Some(&(pending, span)) = self.pending.last() {
            match pending {
                Pending::Infix { op, precedence, left, links } if precedence >= least => {
                    if precedence == COMPARISON {
                        check_comparison(left).and(check_comparison(self.form))?;
                    } else if op == Op::Caret && self.form == Form::BitPattern {
                        return Err(super::maybe_xor("before a bit pattern").at(span));
                    }
                    self.code.push(Step::Apply(op), span);
                    (0..links).for_each(|_| self.code.push(Step::Apply(Op::And), span));
                    self.form = Form::Open(op, span);
                }
                Pending::Prefix { op, precedence, bang } if precedence >= least => {
                    if let (true, Form::Open(_, other)) = (bang, self.form) {
                        let error = FormulaError::new("`!` binds tightly in C and loosely as Python's `not`");
                        let symbol = self.lexer.source()[other.range()].to_owned();
                        let hint = format!("add brackets: `(!a) {symbol} b` or `!(a {symbol} b)`");
                        return Err(error.at(span.to(other)).with_hint(hint));
                    }
                    self.code.push(Step::Apply(op), span);
                }
                Pending::Among { negated } if COMPARISON >= least => {
                    self.code.push_built_in("isin", 2, span);
                    if negated {
                        self.code.push(Step::Apply(Op::Not), span);
                    }
                    self.form = Form::Closed;
                }
                Pending::Colon if least == CHOICE => {
                    self.code.push(Step::Apply(Op::Where), span);
                    self.form = Form::Closed;
                }
                _ => break,
            }
            self.pending.pop();
        }
        Ok(())
    }
}

fn chained_in(span: Span) -> FormulaError {
    FormulaError::new("`in` beside a comparison needs brackets").at(span)
}

/// Refuses an operand of a comparison that Python and C would group differently.
fn check_comparison(operand: Form) -> Result<()> {
    let Form::Open(op @ (Op::BitAnd | Op::BitOr), span) = operand else { return Ok(()) };
    let symbol = if op == Op::BitAnd { '&' } else { '|' };
    let error = FormulaError::new(format!("`{symbol}` beside a comparison needs brackets")).at(span);
    Err(error.with_hint(format!("write `(a < b) {symbol} c` or `a < (b {symbol} c)`")))
}
