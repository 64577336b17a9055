//! Parses what stands in brackets: the arguments and options of calls, tuples, lists and indices.

use super::code::{Call, Module, Step, Symbol};
use super::expression::{Form, Pending, Want};
use super::lex::Kind;
use super::statement::Parser;
use crate::error::{FormulaError, Result, Span};
use crate::graph::{Notation, Word};

/// An open bracket. `items` counts what has been finished in it.
#[derive(Clone, Copy)]
pub(super) enum Bracket {
    /// Round brackets that group a value, or hold a tuple once they have a comma.
    Group {
        items: u32,
    },
    /// `start` is the first step of the current argument, which may be the value of an option.
    Call {
        call: Call,
        start: u32,
        in_option: bool,
    },
    List {
        items: u32,
    },
    /// `colons` counts those of the current index.
    Index {
        items: u32,
        colons: u8,
    },
}

impl Bracket {
    fn closer(self) -> Kind {
        if matches!(self, Bracket::List { .. } | Bracket::Index { .. }) { Kind::CloseSquare } else { Kind::Close }
    }
}

impl Parser<'_> {
    /// The innermost bracket, unless an operator in it is pending.
    fn bracket(&mut self) -> Option<&mut Bracket> {
        if let Some((Pending::Bracket(bracket), _)) = self.pending.last_mut() { Some(bracket) } else { None }
    }

    /// Opens a call that has `count` arguments already, as a method has.
    pub(super) fn open_call(&mut self, name: Symbol, module: Option<Module>, count: u32, span: Span) -> Result<Want> {
        let call = Call::new(name, module, count);
        self.open(Bracket::Call { call, start: self.code.here(), in_option: false }, span)
    }

    pub(super) fn open(&mut self, bracket: Bracket, span: Span) -> Result<Want> {
        self.brackets += 1;
        self.limits.check_nesting(self.brackets).map_err(|error| error.at(span))?;
        self.pending.push((Pending::Bracket(bracket), span));
        self.lexer.advance()?;
        Ok(Want::Operand)
    }

    /// Whether `None` is notation here, rather than a name: in an index, or as the value of an option.
    pub(super) fn takes_none(&self) -> bool {
        matches!(
            self.pending.last(),
            Some((Pending::Bracket(Bracket::Index { .. } | Bracket::Call { in_option: true, .. }), _))
        )
    }

    /// Steps over a token that is this notation.
    pub(super) fn notation(&mut self, notation: Notation) -> Result<Want> {
        self.code.push(Step::Notation(notation), self.lexer.span);
        self.lexer.advance().map(|()| Want::Operator)
    }

    pub(super) fn word(&mut self) -> Result<Want> {
        let text = self.lexer.text();
        let word = Word::named(&text[1..text.len() - 1]).map_err(|error| error.at(self.lexer.span))?;
        self.notation(Notation::Word(word))
    }

    /// Handles a token that stands where an operand should, if the innermost bracket lets the operand be left out.
    pub(super) fn without_operand(&mut self) -> Option<Result<Want>> {
        let (kind, is_outermost) = (self.lexer.kind, self.pending.len() == 1);
        let bracket = *self.bracket()?;
        match (bracket, kind) {
            (Bracket::Index { .. }, Kind::Colon)
            | (Bracket::Index { colons: 1.., .. }, Kind::Comma | Kind::CloseSquare) => {
                self.code.push(Step::Notation(Notation::Nothing), self.lexer.span);
                Some(Ok(Want::Operator))
            }
            _ if kind != bracket.closer() => None,
            (Bracket::Group { .. }, _) if self.in_tuple && is_outermost => {
                self.items.pop();
                Some(self.close())
            }
            (Bracket::Group { items: 0 }, _) if !is_outermost => {
                self.code.push(Step::Notation(Notation::EmptyTuple), self.lexer.span);
                Some(self.close())
            }
            (
                Bracket::Group { items: 0 } | Bracket::Index { items: 0, .. } | Bracket::Call { in_option: true, .. },
                _,
            ) => None,
            // The list is empty, or has a trailing comma.
            _ => Some(self.close()),
        }
    }

    /// Handles the token after an operand, where no operator in the innermost bracket is pending. If `tuple`, the
    /// outermost round brackets hold the results of a statement.
    pub(super) fn in_bracket(&mut self, bracket: Bracket, span: Span, tuple: bool) -> Result<Want> {
        match (self.lexer.kind, bracket) {
            (Kind::Close, Bracket::Group { items: 0 }) => return self.close(),
            (kind, _) if kind == bracket.closer() => return self.end_item().and_then(|()| self.close()),
            (Kind::Comma, Bracket::Group { .. }) if tuple && self.pending.len() == 1 => {
                self.in_tuple = true;
                self.items.push(self.code.here());
            }
            (Kind::Comma, _) => self.end_item()?,
            (Kind::Colon, Bracket::Index { items, colons: colons @ ..2 }) => {
                *self.bracket().expect("it is open") = Bracket::Index { items, colons: colons + 1 };
            }
            (Kind::Assign, Bracket::Call { .. }) => self.begin_option()?,
            (Kind::End, _) => return Err(FormulaError::new("this bracket is never closed").at(span)),
            _ => return Err(self.no_closer(bracket)),
        }
        self.lexer.advance().map(|()| Want::Operand)
    }

    fn no_closer(&self, bracket: Bracket) -> FormulaError {
        let wanted = if bracket.closer() == Kind::Close { "an operator or `)`" } else { "an operator or `]`" };
        let error = self.lexer.expected(wanted);
        if self.lexer.kind == Kind::Assign { error.with_hint("to compare write `==`") } else { error }
    }

    /// Counts the item that has just been read in the innermost bracket.
    fn end_item(&mut self) -> Result<()> {
        let Some((Pending::Bracket(bracket), span)) = self.pending.last_mut() else { unreachable!("one is open") };
        match bracket {
            Bracket::Group { items } | Bracket::List { items } | Bracket::Index { items, colons: 0 } => *items += 1,
            Bracket::Index { items, colons } => {
                if std::mem::take(colons) == 1 {
                    self.code.push(Step::Notation(Notation::Nothing), *span);
                }
                self.code.push(Step::Notation(Notation::Slice), *span);
                *items += 1;
            }
            Bracket::Call { start, in_option: in_option @ true, .. } => {
                (*start, *in_option) = (self.code.here(), false)
            }
            Bracket::Call { call, .. } if call.options > 0 => {
                let error = FormulaError::new("options such as `axis=0` come after the other arguments");
                let (_, equals_sign) = self.open_options[self.open_options.len() - 1];
                return Err(error.at(equals_sign).with_hint("to compare write `==`"));
            }
            Bracket::Call { call, start, .. } => {
                let name = self.code.bare_name(*start..self.code.here());
                (call.count, call.ends_in_name, *start) = (call.count + 1, name.is_some(), self.code.here());
                if let (2, Some(name), "diff") = (call.count, name, self.code.text(call.name)) {
                    self.code.names[name as usize].is_differentiated = true;
                }
            }
        }
        Ok(())
    }

    /// Begins an option such as `axis=1`, whose name was taken for a variable.
    #[cold]
    fn begin_option(&mut self) -> Result<()> {
        let bracket = *self.bracket().expect("a call is open");
        let Bracket::Call { call, start, in_option: false } = bracket else { return Err(self.no_closer(bracket)) };
        let name = self.code.bare_name(start..self.code.here()).ok_or_else(|| self.no_closer(bracket))?;
        self.code.steps.pop();
        self.open_options.push((name, self.lexer.span));
        let call = Call { options: call.options + 1, ..call };
        *self.bracket().expect("a call is open") = Bracket::Call { call, start, in_option: true };
        Ok(())
    }

    fn close(&mut self) -> Result<Want> {
        self.brackets -= 1;
        let Some((Pending::Bracket(bracket), span)) = self.pending.pop() else { unreachable!("one is open") };
        match bracket {
            Bracket::Group { items: 0 } => {}
            Bracket::Group { items } => self.code.push(Step::Tuple(items), span),
            Bracket::List { items } => self.code.push(Step::List(items), span),
            Bracket::Index { items, .. } => self.code.push(Step::Index(items), span.to(self.lexer.span)),
            Bracket::Call { call, .. } => {
                let options = self.open_options.drain(self.open_options.len() - call.options as usize..);
                self.code.push_call(call, options.map(|(name, _)| name), span);
            }
        }
        if !matches!((bracket, self.form), (Bracket::Group { .. }, Form::BitPattern)) {
            self.form = Form::Closed;
        }
        self.lexer.advance()?;
        let ends_tuple = self.pending.is_empty() && std::mem::take(&mut self.in_tuple);
        Ok(if ends_tuple { Want::Nothing } else { Want::Operator })
    }
}
