//! The columns that a formula reads: the type of each, and the values of its cells in that type.

use pointfuse::{DType, View};

use super::number::{EXACT_INTEGERS, Notation};
use super::scan::content;
use crate::failure::{Failure, quoted};

/// A column that is an input.
pub struct InputColumn {
    pub name: String,
    pub position: usize,
    /// `f64`, `i64` or `u64`.
    pub dtype: DType,
    /// Whether the user gave the type, and so allows `f64` to round.
    pub declared: bool,
    /// Whether it is the key of some groups, and so must hold integers.
    pub is_key: bool,
}

/// Consecutive cells of a column.
#[derive(Clone, Default)]
pub struct Cells {
    /// The bits of their values.
    pub words: Vec<u64>,
    /// Which of them are empty.
    pub mask: Vec<bool>,
}

impl Cells {
    /// Adds a cell. The mask goes only as far as the last empty one, until [`complete_mask`](Self::complete_mask).
    #[inline(always)]
    pub fn push(&mut self, bits: Option<u64>) {
        if bits.is_none() {
            self.complete_mask();
            self.mask.push(true);
        }
        self.words.push(bits.unwrap_or_default());
    }

    pub fn complete_mask(&mut self) {
        self.mask.resize(self.words.len(), false);
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.mask.clear();
    }

    /// Appends `more`, or fails where the allocator would abort.
    pub fn extend(&mut self, more: &Cells) -> Result<(), Failure> {
        let room = self.words.try_reserve(more.words.len()).and(self.mask.try_reserve(more.mask.len()));
        room.map_err(|_| Failure::Job("the columns do not fit in memory".into()))?;
        self.words.extend_from_slice(&more.words);
        self.mask.extend_from_slice(&more.mask);
        Ok(())
    }
}

/// The bits of some values of a column, as an argument.
pub fn view(dtype: DType, words: &[u64]) -> View<'_> {
    match dtype {
        DType::U64 => words.into(),
        DType::I64 => bytemuck::cast_slice::<_, i64>(words).into(),
        _ => bytemuck::cast_slice::<_, f64>(words).into(),
    }
}

fn shown(text: &[u8]) -> String {
    quoted(&String::from_utf8_lossy(text))
}

/// Whether `f64` would round this whole number.
fn is_rounded(whole: i128) -> bool {
    whole as f64 as i128 != whole
}

impl InputColumn {
    /// The bits of a cell's value, if it is a float that is written in the usual way.
    #[inline(always)]
    pub fn plain(&self, cell: &[u8], notation: &Notation) -> Option<u64> {
        if self.dtype == DType::F64 { notation.plain(cell).map(f64::to_bits) } else { None }
    }

    /// The bits of any cell's value, which are `None` if it is missing, or why it cannot be read.
    #[inline(never)]
    pub fn read(&self, cell: &[u8], notation: &Notation) -> Result<Option<u64>, String> {
        match self.dtype {
            DType::F64 => Ok(self.float(&content(cell), notation)?.map(f64::to_bits)),
            _ => self.integer(&content(cell), notation),
        }
    }

    fn float(&self, text: &[u8], notation: &Notation) -> Result<Option<f64>, String> {
        let Some(value) = notation.read(text)? else { return Ok(None) };
        if self.declared || value.abs() < EXACT_INTEGERS || !notation.whole(text).is_some_and(is_rounded) {
            return Ok(Some(value));
        }
        let (shown, [exact, rounded]) = (shown(text), ["i64", "f64"].map(|dtype| self.argument(dtype)));
        Err(format!("f64 would round {shown}; pass {exact} to read the column as integers, or {rounded} to round"))
    }

    fn integer(&self, text: &[u8], notation: &Notation) -> Result<Option<u64>, String> {
        let bits = notation.whole(text).and_then(|whole| match self.dtype {
            DType::I64 => i64::try_from(whole).ok().map(i64::cast_unsigned),
            _ => u64::try_from(whole).ok(),
        });
        if bits.is_some() || notation.read(text) == Ok(None) {
            return Ok(bits);
        }
        let advice = match self.is_key {
            true => {
                "the key of a group must be one, so number the groups, or compute a key as in `by=i64(x/10)`".into()
            }
            false => format!("pass {} to read the column as floats", self.argument("f64")),
        };
        Err(format!("{} is not an integer that {} holds; {advice}", shown(text), self.dtype))
    }

    fn argument(&self, dtype: &str) -> String {
        quoted(&format!("{}={dtype}", self.name))
    }
}

/// What the first rows show of a column that has only whole numbers and empty cells there.
#[derive(Clone, Copy, Default)]
struct WholeNumbers {
    /// The ends of a range that holds them all, and 0 too.
    least: i128,
    greatest: i128,
    has_any: bool,
    /// Whether `f64` would round one of them.
    has_rounded: bool,
}

impl WholeNumbers {
    fn with(self, whole: i128) -> WholeNumbers {
        let (least, greatest) = (self.least.min(whole), self.greatest.max(whole));
        WholeNumbers { least, greatest, has_any: true, has_rounded: self.has_rounded || is_rounded(whole) }
    }
}

/// If one column needs an integer type, gives one to every column that holds only whole numbers and empty cells in these
/// rows. Otherwise arithmetic with a column of floats would round the large numbers after all.
pub fn choose_types<'a>(inputs: &mut [InputColumn], rows: impl Iterator<Item = Vec<&'a [u8]>>, notation: &Notation) {
    let mut columns = vec![Some(WholeNumbers::default()); inputs.len()];
    for cells in rows {
        for (input, column) in inputs.iter().zip(&mut columns) {
            let text = content(cells.get(input.position).copied().unwrap_or_default());
            if notation.read(&text) != Ok(None) {
                *column = column.and_then(|seen| Some(seen.with(notation.whole(&text)?)));
            }
        }
        if columns.iter().all(Option::is_none) {
            return;
        }
    }
    let needs_integers = |(input, column): (&InputColumn, &Option<WholeNumbers>)| match input.declared {
        true => input.dtype != DType::F64,
        false => column.is_some_and(|seen| seen.has_rounded),
    };
    if !inputs.iter().zip(&columns).any(needs_integers) {
        return;
    }
    let is_unsigned = columns.iter().flatten().any(|seen| (1 << 63..1 << 64).contains(&seen.greatest))
        || inputs.iter().any(|input| input.dtype == DType::U64);
    for (input, column) in inputs.iter_mut().zip(columns).filter(|(input, _)| !input.declared) {
        // Nothing shows that a column of empty cells goes on with whole numbers.
        input.dtype = match column.filter(|seen| seen.has_any) {
            Some(seen) if is_unsigned && seen.least == 0 && seen.greatest <= u64::MAX.into() => DType::U64,
            Some(seen) if seen.least >= i64::MIN.into() && seen.greatest <= i64::MAX.into() => DType::I64,
            _ => DType::F64,
        };
    }
}
