//! The columns that a formula reads: the type of each, and the values of its cells in that type.

use pointfuse::{DType, View};

use super::number::{EXACT_INTEGERS, Notation};
use super::scan::content;
use crate::failure::quoted;

/// A column that is an input.
pub struct Input {
    pub name: String,
    pub position: usize,
    /// `f64`, `i64` or `u64`.
    pub dtype: DType,
    /// Whether the user gave the type, and so allows `f64` to round.
    pub declared: bool,
}

/// The bits of some values of a column, as an argument.
pub fn view(dtype: DType, words: &[u64]) -> View<'_> {
    match dtype {
        DType::U64 => words.into(),
        DType::I64 => bytemuck::cast_slice::<_, i64>(words).into(),
        _ => bytemuck::cast_slice::<_, f64>(words).into(),
    }
}

/// Whether `f64` lacks this whole number.
fn is_rounded(whole: i128) -> bool {
    whole as f64 as i128 != whole
}

impl Input {
    /// The bits of a cell's value, if it is a float that is written in the usual way.
    #[inline(always)]
    pub fn plain(&self, cell: &[u8], notation: &Notation) -> Option<u64> {
        if self.dtype == DType::F64 { notation.plain(cell).map(f64::to_bits) } else { None }
    }

    /// The bits of any cell's value, or why it has none.
    #[inline(never)]
    pub fn read(&self, cell: &[u8], notation: &Notation) -> Result<u64, String> {
        match self.dtype {
            DType::F64 => self.float(&content(cell), notation).map(f64::to_bits),
            _ => self.integer(&content(cell), notation),
        }
    }

    fn float(&self, text: &[u8], notation: &Notation) -> Result<f64, String> {
        let value = notation.read(text)?;
        if self.declared || value.abs() < EXACT_INTEGERS || !notation.whole(text).is_some_and(is_rounded) {
            return Ok(value);
        }
        let (shown, [exact, rounded]) = (self.shown(text), ["i64", "f64"].map(|dtype| self.argument(dtype)));
        Err(format!("f64 would round {shown}; pass {exact} to read the column as integers, or {rounded} to round"))
    }

    fn integer(&self, text: &[u8], notation: &Notation) -> Result<u64, String> {
        let bits = notation.whole(text).and_then(|whole| match self.dtype {
            DType::I64 => i64::try_from(whole).ok().map(i64::cast_unsigned),
            _ => u64::try_from(whole).ok(),
        });
        bits.ok_or_else(|| {
            let (shown, dtype, floats) = (self.shown(text), self.dtype, self.argument("f64"));
            format!("{shown} is not an integer that {dtype} holds; pass {floats} to read the column as floats")
        })
    }

    fn shown(&self, text: &[u8]) -> String {
        if text.is_empty() { "an empty cell".into() } else { quoted(&String::from_utf8_lossy(text)) }
    }

    fn argument(&self, dtype: &str) -> String {
        quoted(&format!("{}={dtype}", self.name))
    }
}

/// Gives integer types to the columns that hold only whole numbers in these rows, if `f64` is too
/// narrow for one of them. Beside a float the large ones would be rounded after all.
pub fn choose_types<'a>(inputs: &mut [Input], rows: impl Iterator<Item = Vec<&'a [u8]>>, notation: &Notation) {
    // The least and the greatest number of each column, and whether `f64` lacks any.
    let mut spans = vec![Some((0_i128, 0_i128, false)); inputs.len()];
    for cells in rows {
        for (input, span) in inputs.iter().zip(&mut spans) {
            *span = span.and_then(|(lo, hi, rounded)| {
                let whole = notation.whole(&content(cells.get(input.position)?))?;
                Some((lo.min(whole), hi.max(whole), rounded || is_rounded(whole)))
            });
        }
        if spans.iter().all(Option::is_none) {
            return;
        }
    }
    let is_wide = |(input, span): (&Input, &Option<(i128, i128, bool)>)| match input.declared {
        true => input.dtype != DType::F64,
        false => matches!(span, Some((_, _, true))),
    };
    if !inputs.iter().zip(&spans).any(is_wide) {
        return;
    }
    let is_unsigned = spans.iter().flatten().any(|&(_, hi, _)| (1 << 63..1 << 64).contains(&hi))
        || inputs.iter().any(|input| input.dtype == DType::U64);
    for (input, span) in inputs.iter_mut().zip(spans).filter(|(input, _)| !input.declared) {
        input.dtype = match span {
            Some((0, hi, _)) if is_unsigned && hi <= u64::MAX.into() => DType::U64,
            Some((lo, hi, _)) if lo >= i64::MIN.into() && hi <= i64::MAX.into() => DType::I64,
            _ => DType::F64,
        };
    }
}
