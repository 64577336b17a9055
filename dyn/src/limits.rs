//! How large a formula may be.

use crate::error::{FormulaError, Result};

/// The largest formula that is accepted. Past a limit the refusal is quick and names it.
///
/// Text takes them from [`ParseOptions`](crate::ParseOptions), and the builder from
/// [`Function::build_with`](crate::Function::build_with). To load a stored function with them, use them
/// as a serde `DeserializeSeed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// Bytes of text.
    pub text_bytes: usize,
    /// Operations and calls, once functions and derivatives are expanded.
    pub operations: usize,
    /// Levels of brackets, loops or calls inside each other.
    pub nesting: usize,
    /// Inputs.
    pub inputs: usize,
    /// Primitive instructions in all passes. A maths function takes up to a few hundred where it is inlined,
    /// and a few in a formula so large that it is called instead.
    pub instructions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { text_bytes: 1 << 26, operations: 1 << 21, nesting: 1 << 14, inputs: 1 << 12, instructions: 1 << 26 }
    }
}

/// Positions are kept in 32 bits, so no limit counts for more than this.
const CEILING: usize = 1 << 30;

#[inline]
fn check(count: usize, limit: usize, name: &'static str, what: &str) -> Result<()> {
    let limit = limit.min(CEILING);
    if count <= limit { Ok(()) } else { Err(FormulaError::past_limit(name, limit, what)) }
}

impl Limits {
    /// The same limits, with the one of this name changed.
    pub fn with(mut self, name: &str, value: usize) -> Result<Limits> {
        *match name {
            "text_bytes" => &mut self.text_bytes,
            "operations" => &mut self.operations,
            "nesting" => &mut self.nesting,
            "inputs" => &mut self.inputs,
            "instructions" => &mut self.instructions,
            _ => {
                return Err(FormulaError::new(
                    "the limits are text_bytes, operations, nesting, inputs and instructions",
                ));
            }
        } = value;
        Ok(self)
    }

    pub(crate) fn check_text(&self, bytes: usize) -> Result<()> {
        check(bytes, self.text_bytes, "text_bytes", "bytes of text")
    }

    #[inline]
    pub(crate) fn check_operations(&self, count: usize) -> Result<()> {
        check(count, self.operations, "operations", "operations")
    }

    /// Bounds the small steps that come with operations, such as reading a name or visiting a node
    /// again, so that no formula takes much longer to compile than the largest plain one.
    #[inline]
    pub(crate) fn check_steps(&self, steps: usize) -> Result<()> {
        check(steps / 8, self.operations, "operations", "operations, counting an eighth for each step of repeated work")
    }

    #[inline]
    pub(crate) fn check_nesting(&self, depth: usize) -> Result<()> {
        check(depth, self.nesting, "nesting", "levels of nesting")
    }

    pub(crate) fn check_inputs(&self, count: usize) -> Result<()> {
        check(count, self.inputs, "inputs", "inputs")
    }

    #[inline]
    pub(crate) fn check_instructions(&self, count: usize) -> Result<()> {
        check(count, self.instructions, "instructions", "primitive instructions")
    }
}
