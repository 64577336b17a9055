//! What each reduction is. Back ends know no reduction by name: they run the kernel that is defined here.
//!
//! A reduction turns many *partial results* into one. A partial result is a tuple of numbers, its *fields*. The
//! first field is the answer so far, and any others are what the reduction must remember besides.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use crate::graph::Node;
use crate::ir::{Builder, Kernel, Op, Ty, Value};
use crate::math::float::two_to;
use crate::types::Range;
use crate::{DType, Operation, operation};

/// The kinds of reduction that a pass can run. Every reduction of the language is made of these.
///
/// Sums, products and extrema are over `i64`, `u64`, `f32` and `f64`, sums and products also over complex numbers,
/// sums and extrema also over `i32`, and `Any` and `All` over `bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// A sum. One of integers wraps.
    Sum,
    /// A product of floats or complex numbers is a *fraction* times a power of two, whose exponent is the second
    /// field. So no partial product overflows or vanishes, and a zero beside huge factors gives zero.
    Prod,
    /// The least value, or NaN if there is one.
    Min,
    /// The greatest value, or NaN if there is one.
    Max,
    /// The position of the first NaN, or else of the first least value. That value is the second field, and the
    /// position is an integer of its width.
    Argmin,
    /// The same for the greatest value.
    Argmax,
    /// The `i32` or `i64` that would be at some position if all were sorted. That *rank* is the second field.
    /// See [`Reduction::selects`].
    Select,
    /// Carries a fault and its detail through another reduction. They are two `u64`s, which have the place of the
    /// parts of a `c128`, and the greatest pair wins.
    Flaw,
    /// Whether any value is true.
    Any,
    /// Whether every value is true.
    // It stays last, since `COUNT` is taken from it.
    All,
}

/// The definition of a reduction over one type.
struct Row {
    name: &'static str,
    /// The type of each field, and its value in the identity. An infinity stands for an integer type's extreme.
    fields: Vec<(DType, f64)>,
    combine: Combine,
    /// The operation of the language that does what `combine` does, if there is one.
    combiner: Option<operation::Op>,
    /// The answer for no elements, if there is one.
    of_nothing: Option<f64>,
    /// Whether combining in another order could change the bits of the answer.
    order_matters: bool,
}

/// Gives the numbers of a partial result from those of two neighbours. A complex field is two numbers.
type Combine = fn(&mut Builder, left: &[Value], right: &[Value]) -> Vec<Value>;

impl Fold {
    const COUNT: usize = Fold::All as usize + 1;

    fn row(self, dtype: DType) -> Row {
        use operation::Op::{Add, And, Max, Min, Or};
        let (rounds, is_unsigned) = (dtype.part().is_float(), dtype == DType::U64);
        let row = |name, identity, combine: Combine| {
            let fields = vec![(dtype, identity)];
            Row { name, fields, combine, combiner: None, of_nothing: None, order_matters: false }
        };
        let pair = |name, fields: [_; 2], combine: Combine| Row {
            fields: fields.into(),
            order_matters: true,
            ..row(name, 0.0, combine)
        };
        let position = (if dtype.size() == 4 { DType::I32 } else { DType::I64 }, 0.0);
        let [lowest, highest] = [f64::NEG_INFINITY, f64::INFINITY].map(|extreme| [position, (dtype, extreme)]);
        match self {
            Fold::Sum => Row {
                combiner: Some(Add),
                of_nothing: Some(0.0),
                order_matters: rounds,
                // Adding +0 would turn -0 into +0, so the identity is -0.
                ..row("sum", -0.0, |b, x, y| each_part(b, Op::Add, x, y))
            },
            // Multiplying by 1 + 0i would turn an infinity into NaN, so that identity is passed over. Its mark is an
            // exponent of NaN.
            Fold::Prod if dtype.is_complex() => {
                Row { of_nothing: Some(1.0), ..pair("prod", [(dtype, 1.0), (dtype.part(), f64::NAN)], complex_product) }
            }
            Fold::Prod if rounds => {
                Row { of_nothing: Some(1.0), ..pair("prod", [(dtype, 1.0), (dtype, 0.0)], real_product) }
            }
            Fold::Prod => Row { of_nothing: Some(1.0), ..row("prod", 1.0, |b, x, y| each_part(b, Op::Mul, x, y)) },
            Fold::Min if is_unsigned => row("amin", f64::INFINITY, |b, x, y| if_below(b, [x[0], y[0]], x, y)),
            Fold::Max if is_unsigned => row("amax", f64::NEG_INFINITY, |b, x, y| if_below(b, [x[0], y[0]], y, x)),
            Fold::Min => {
                Row { combiner: Some(Min), ..row("amin", f64::INFINITY, |b, x, y| each_part(b, Op::Min, x, y)) }
            }
            Fold::Max => {
                Row { combiner: Some(Max), ..row("amax", f64::NEG_INFINITY, |b, x, y| each_part(b, Op::Max, x, y)) }
            }
            Fold::Argmin if is_unsigned => pair("argmin", highest, |b, x, y| if_below(b, [y[1], x[1]], y, x)),
            Fold::Argmax if is_unsigned => pair("argmax", lowest, |b, x, y| if_below(b, [x[1], y[1]], y, x)),
            Fold::Argmin => pair("argmin", highest, |b, x, y| left_if_in_order(b, [x[1], y[1]], x, y)),
            Fold::Argmax => pair("argmax", lowest, |b, x, y| left_if_in_order(b, [y[1], x[1]], x, y)),
            Fold::Select => pair("order_statistic", [(dtype, 0.0), (DType::I64, 0.0)], |_, x, _| x.into()),
            Fold::Flaw => Row { of_nothing: Some(0.0), ..row("flaw", 0.0, greater_pair) },
            Fold::Any => Row {
                combiner: Some(Or),
                of_nothing: Some(0.0),
                ..row("any", 0.0, |b, x, y| each_part(b, Op::Or, x, y))
            },
            Fold::All => Row {
                combiner: Some(And),
                of_nothing: Some(1.0),
                ..row("all", 1.0, |b, x, y| each_part(b, Op::And, x, y))
            },
        }
    }

    /// This kind of reduction over values of `dtype`.
    pub fn over(self, dtype: DType) -> &'static Reduction {
        static ALL: [[OnceLock<Reduction>; DType::ALL.len()]; Fold::COUNT] =
            [const { [const { OnceLock::new() }; DType::ALL.len()] }; Fold::COUNT];
        ALL[self as usize][dtype as usize].get_or_init(|| Reduction::new(self, dtype))
    }

    /// The row of `f64`, which stands for all types in the questions that name none.
    fn usual_row(self) -> Row {
        self.row(DType::F64)
    }

    /// Its name in a formula, such as `amin`.
    pub fn name(self) -> &'static str {
        self.usual_row().name
    }

    /// The element-wise operation that merges its answers for two neighbouring runs of terms, as `add` does for `sum`.
    /// There is none if merging needs more than the answers, as for `argmax` and for `prod` of floats.
    pub fn combiner(self) -> Option<&'static Operation> {
        self.usual_row().combiner.map(operation::Op::row)
    }

    /// Whether it has no answer for no terms, as `amin` has none.
    pub fn needs_terms(self) -> bool {
        self.usual_row().of_nothing.is_none()
    }

    /// The literal that leaves every answer as it is, as one more term of type `dtype`.
    pub(crate) fn identity(self, dtype: DType) -> Node {
        literal(self.row(dtype).fields[0].1, dtype)
    }

    /// The literal that is its answer for no terms of type `dtype`, if it has one.
    pub(crate) fn of_nothing(self, dtype: DType) -> Option<Node> {
        self.row(dtype).of_nothing.map(|value| literal(value, dtype))
    }
}

/// A number from a [`Row`], as a literal that does not widen the values of `dtype` beside it.
fn literal(value: f64, dtype: DType) -> Node {
    let is_zero_or_one = value == 1.0 || value.to_bits() == 0;
    match value {
        _ if dtype.part().is_float() && !is_zero_or_one => Node::float(value),
        // Every other type absorbs a boolean.
        _ if dtype == DType::Bool || value == 0.0 || value == 1.0 => Node::Bool(value > 0.0),
        f64::INFINITY => Node::int(Range::of(dtype).hi),
        f64::NEG_INFINITY => Node::int(Range::of(dtype).lo),
        _ => Node::int(value as i128),
    }
}

fn each_part(builder: &mut Builder, op: Op, left: &[Value], right: &[Value]) -> Vec<Value> {
    std::iter::zip(left, right).map(|(&a, &b)| builder.emit(op, builder.inst(a).ty, &[a, b])).collect()
}

fn choose(builder: &mut Builder, condition: Value, then: &[Value], otherwise: &[Value]) -> Vec<Value> {
    let choose = |(&a, &b)| builder.emit(Op::Select, builder.inst(a).ty, &[condition, a, b]);
    std::iter::zip(then, otherwise).map(choose).collect()
}

/// `then` where the first of a `pair` is below the second as an unsigned number, and `otherwise` elsewhere.
fn if_below(builder: &mut Builder, pair: [Value; 2], then: &[Value], otherwise: &[Value]) -> Vec<Value> {
    let is_below = builder.emit(Op::Below, Ty::Bool, &pair);
    choose(builder, is_below, then, otherwise)
}

/// `left` where the first of a `pair` is at most the second, or where its own second field is NaN. Elsewhere `right`.
fn left_if_in_order(builder: &mut Builder, pair: [Value; 2], left: &[Value], right: &[Value]) -> Vec<Value> {
    let mut left_wins = builder.emit(Op::Le, Ty::Bool, &pair);
    if builder.inst(left[1]).ty.is_float() {
        let is_nan = builder.emit(Op::Ne, Ty::Bool, &[left[1], left[1]]);
        left_wins = builder.emit(Op::Or, Ty::Bool, &[left_wins, is_nan]);
    }
    choose(builder, left_wins, left, right)
}

fn greater_pair(builder: &mut Builder, left: &[Value], right: &[Value]) -> Vec<Value> {
    let [a, b, c, d] = [left[0], left[1], right[0], right[1]].map(|part| builder.emit(Op::Bitcast, Ty::I64, &[part]));
    let [by_first, ties, by_second] = [(Op::Below, [a, c]), (Op::Eq, [a, c]), (Op::Below, [b, d])]
        .map(|(op, pair)| builder.emit(op, Ty::Bool, &pair));
    let by_second = builder.emit(Op::And, Ty::Bool, &[ties, by_second]);
    let right_wins = builder.emit(Op::Or, Ty::Bool, &[by_first, by_second]);
    (0..2).map(|part| builder.emit(Op::Select, Ty::F64, &[right_wins, right[part], left[part]])).collect()
}

/// The parts of a number as the fields of a product: those of a fraction, and then an exponent. The product of two such
/// fractions neither overflows nor underflows. Everyday numbers are their own fractions.
pub(crate) fn as_factor(builder: &mut Builder, parts: &[Value]) -> Vec<Value> {
    let ty = builder.inst(parts[0]).ty;
    // One step brings any finite number, however large or small, to within the reach of 1.
    let (reach, step) = if ty == Ty::F32 { (56, 96) } else { (448, 768) };
    let sizes = Vec::from_iter(parts.iter().map(|&part| builder.emit(Op::Abs, ty, &[part])));
    let size = sizes.into_iter().reduce(|re, im| builder.emit(Op::Max, ty, &[re, im])).expect("a number has a part");
    let [least, most] = [-reach, reach].map(|exponent| builder.constant(ty, ty.bits_of(two_to(exponent))));
    let [is_small, is_large] = [[size, least], [most, size]].map(|pair| builder.emit(Op::Lt, Ty::Bool, &pair));
    let [scale, exponent] = [[two_to(step), 1.0, two_to(-step)], [-step, 0, step].map(f64::from)].map(|choices| {
        let [if_small, usual, if_large] = choices.map(|choice| builder.constant(ty, ty.bits_of(choice)));
        let unless_large = builder.emit(Op::Select, ty, &[is_small, if_small, usual]);
        builder.emit(Op::Select, ty, &[is_large, if_large, unless_large])
    });
    parts.iter().map(|&part| builder.emit(Op::Mul, ty, &[part, scale])).chain([exponent]).collect()
}

/// The fields of a product, given the product of two fractions and their exponents.
fn joined_factors(builder: &mut Builder, product: &[Value], exponents: [Value; 2]) -> Vec<Value> {
    let (mut fields, ty) = (as_factor(builder, product), builder.inst(product[0]).ty);
    let given = builder.emit(Op::Add, ty, &exponents);
    fields[product.len()] = builder.emit(Op::Add, ty, &[given, fields[product.len()]]);
    fields
}

fn real_product(builder: &mut Builder, left: &[Value], right: &[Value]) -> Vec<Value> {
    let product = each_part(builder, Op::Mul, &left[..1], &right[..1]);
    joined_factors(builder, &product, [left[1], right[1]])
}

fn complex_product(builder: &mut Builder, left: &[Value], right: &[Value]) -> Vec<Value> {
    let (&[a, b, left_exponent], &[c, d, right_exponent]) = (left, right) else { unreachable!("it has two fields") };
    let ty = builder.inst(a).ty;
    let [ac, bd, ad, bc] = [[a, c], [b, d], [a, d], [b, c]].map(|factors| builder.emit(Op::Mul, ty, &factors));
    let product = [builder.emit(Op::Sub, ty, &[ac, bd]), builder.emit(Op::Add, ty, &[ad, bc])];
    let both = joined_factors(builder, &product, [left_exponent, right_exponent]);
    let right_is_identity = builder.emit(Op::Ne, Ty::Bool, &[right_exponent, right_exponent]);
    choose(builder, right_is_identity, left, &both)
}

/// A reduction over one type.
///
/// Partial results are combined as a balanced binary tree in row-major order: neighbours `2j` and `2j + 1` first, an
/// odd one out passing up unchanged, and so on until one is left. Any aligned run of a power of two is a subtree, so
/// threads may split the work there and get the same bits.
#[derive(Debug)]
pub struct Reduction {
    name: &'static str,
    identity: Vec<[u64; 2]>,
    of_nothing: Option<[u64; 2]>,
    order_matters: bool,
    selects: bool,
    combine: Arc<Kernel>,
}

impl Reduction {
    fn new(fold: Fold, dtype: DType) -> Reduction {
        let row = fold.row(dtype);
        let bits = |dtype: DType, value: f64| match dtype {
            DType::I32 => u64::from(value as i32 as u32),
            DType::U64 => value as u64,
            _ => Ty::of(dtype).bits_of(value),
        };
        // The imaginary part of the identity is a zero of the same sign as the real part.
        let lanes = |&(dtype, value): &(DType, f64)| {
            [bits(dtype, value), if dtype.is_complex() { bits(dtype, 0.0_f64.copysign(value)) } else { 0 }]
        };
        let fields: Vec<DType> = row.fields.iter().map(|&(dtype, _)| dtype).collect();

        let mut builder = Builder::with_capacity(32);
        let [left, right]: [Vec<Value>; 2] =
            [(); 2].map(|()| fields.iter().flat_map(|&field| builder.load_new(field)).collect());
        let combined = (row.combine)(&mut builder, &left, &right);
        let mut numbers = &combined[..];
        for &field in &fields {
            builder.store(field, numbers.split_off(..field.parts()).expect("there are numbers for each field"));
        }
        Reduction {
            name: row.name,
            identity: row.fields.iter().map(lanes).collect(),
            of_nothing: row.of_nothing.map(|value| [bits(dtype, value), 0]),
            selects: fold == Fold::Select,
            order_matters: row.order_matters,
            combine: Arc::new(builder.finish()),
        }
    }

    /// Its name in a formula, such as `amin`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The type of each field of a partial result.
    pub fn fields(&self) -> &[DType] {
        self.combine.outputs()
    }

    /// The kernel that combines two neighbouring partial results. Its inputs are the fields of the left one and then
    /// those of the right one, and its outputs are the fields of both together. It has no loop and raises nothing.
    pub fn combine(&self) -> &Arc<Kernel> {
        &self.combine
    }

    /// The partial result that, as the right operand, leaves every bit of the left one's answer as it is. A back end may
    /// pad the end of a row with it. Each field is given as [`Kernel::eval`] takes it.
    pub fn identity(&self) -> &[[u64; 2]] {
        &self.identity
    }

    /// The answer for no elements, if there is one. Any other field is then zero.
    pub fn of_nothing(&self) -> Option<[u64; 2]> {
        self.of_nothing
    }

    /// Whether the order of the tree must be kept. If not, any order gives the same bits.
    pub fn order_matters(&self) -> bool {
        self.order_matters
    }

    /// Whether it is a [`Fold::Select`], which no tree can compute: its kernel and its identity mean nothing. A plan
    /// has one only if its [request](crate::arrange::Request::can_select) allows that.
    pub fn selects(&self) -> bool {
        self.selects
    }
}

impl PartialEq for Reduction {
    fn eq(&self, other: &Reduction) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Reduction {}

impl Hash for Reduction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.combine.digest().hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_reduction() -> Vec<&'static Reduction> {
        let numbers = [DType::I64, DType::U64, DType::F32, DType::F64];
        let ordered = [Fold::Sum, Fold::Prod, Fold::Min, Fold::Max, Fold::Argmin, Fold::Argmax]
            .map(|fold| numbers.map(|dtype| fold.over(dtype)));
        let complex = [Fold::Sum, Fold::Prod].map(|fold| [DType::C64, DType::C128].map(|dtype| fold.over(dtype)));
        let logical = [Fold::Any, Fold::All].map(|fold| fold.over(DType::Bool));
        [ordered.as_flattened(), complex.as_flattened(), &logical, &[Fold::Flaw.over(DType::C128)]].concat()
    }

    #[test]
    fn the_identity_changes_no_bit() {
        for reduction in every_reduction() {
            let field = usize::from(reduction.name().starts_with("arg"));
            let dtype = reduction.fields()[field];
            let ty = Ty::of(dtype);
            let numbers = [0.0, -0.0, 1.0, -1.0, 2.5, f64::INFINITY, f64::NEG_INFINITY].map(|value| ty.bits_of(value));
            for (re, im) in numbers.into_iter().flat_map(|re| numbers.map(|im| (re, im))) {
                let mut left = vec![[ty.bits_of(1.0), 0]; reduction.fields().len()];
                left[field] = [re, if dtype.is_complex() { im } else { 0 }];
                let mut combined = vec![[0; 2]; left.len()];
                reduction.combine().eval(&[&left, reduction.identity()].concat(), &[], &mut combined);
                // The exponent of a product that is zero or infinite means nothing.
                let counting = if reduction.name() == "prod" { 1 } else { left.len() };
                assert_eq!(combined[..counting], left[..counting], "{} over {dtype}", reduction.name());
            }
        }
    }
}
