//! Parses what follows an operand and binds more tightly than any operator: `.real`, `.T`, `.astype(float)` and `²`.

use super::code::{Module, Step};
use super::expression::{Form, Want};
use super::lex::Kind;
use super::statement::Parser;
use crate::error::Result;
use crate::message::quoted;
use crate::operation::{Op, Operation, Rule};

impl Parser<'_> {
    #[cold]
    pub(super) fn superscript(&mut self) -> Result<Want> {
        self.code.push_literal(self.lexer.number, self.lexer.span);
        self.apply_postfix(Op::Pow)
    }

    /// An attribute or a method of a NumPy array, from its dot on.
    #[cold]
    pub(super) fn attribute(&mut self) -> Result<Want> {
        self.lexer.advance()?;
        let (name, span) = (self.lexer.text(), self.lexer.span);
        match name {
            "real" => self.apply_postfix(Op::Re),
            "imag" => self.apply_postfix(Op::Im),
            "astype" => self.astype(),
            "T" => self.call_postfix("transpose"),
            "shape" => self.call_postfix("shape"),
            "size" => self.call_postfix("size"),
            "ndim" => self.call_postfix("ndim"),
            "clip" | "conj" | "conjugate" | "copy" | "round" | "ravel" | "reshape" | "transpose" => {
                self.lexer.advance()?;
                if self.lexer.kind != Kind::Open {
                    return Err(self.lexer.expected("`(`"));
                }
                let function = self.code.intern(name.into());
                self.open_call(function, Some(Module::NumPy), 1, span)
            }
            _ if !self.lexer.is_name() => Err(self.lexer.expected("the name of an attribute")),
            _ => Err(self.lexer.error(format!("there is no attribute or method {}", quoted(name))).with_hint(
                "a function is called by its name alone, with the value in brackets; a name with a dot goes in backticks",
            )),
        }
    }

    fn astype(&mut self) -> Result<Want> {
        self.lexer.advance()?;
        self.lexer.expect(Kind::Open, "`(`")?;
        if self.lexer.is_word("np") || self.lexer.is_word("numpy") {
            self.lexer.advance()?;
            self.lexer.expect(Kind::Dot, "`.`")?;
        }
        let name = if self.lexer.is_word("complex") { "c128" } else { self.lexer.text() };
        let cast = Operation::listed(name).filter(|row| matches!(row.rule, Rule::Cast(_)));
        let cast = cast.ok_or_else(|| self.lexer.expected("a type, such as `float` or `np.int32`"))?;
        self.lexer.advance()?;
        if self.lexer.kind != Kind::Close {
            return Err(self.lexer.expected("`)`"));
        }
        self.apply_postfix(cast.op)
    }

    /// Applies `op`, and steps over the last token of its spelling.
    fn apply_postfix(&mut self, op: Op) -> Result<Want> {
        self.code.push(Step::Apply(op), self.lexer.span);
        self.end_postfix()
    }

    /// The same for a built-in function.
    fn call_postfix(&mut self, name: &'static str) -> Result<Want> {
        self.code.push_built_in(name, 1, self.lexer.span);
        self.end_postfix()
    }

    fn end_postfix(&mut self) -> Result<Want> {
        self.limits.check_operations(self.code.operations)?;
        self.form = Form::Closed;
        self.lexer.advance()?;
        Ok(Want::Operator)
    }
}
