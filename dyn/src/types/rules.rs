//! The type of each operation's result.

use super::{Origin, Overflow, Range, Reading, Strength, Type};
use crate::DType;
use crate::graph::Node;
use crate::operation::{Domain, Op, Rule};
use crate::plan::Fold;

fn is_strong(ty: &Type) -> bool {
    ty.strength == Strength::Strong
}

fn is_signed_array(ty: &Type) -> bool {
    is_strong(ty) && ty.dtype.is_signed() || ty.strength == Strength::Chosen && ty.range.lo < 0
}

fn are_booleans(types: &[&Type]) -> bool {
    types.iter().all(|ty| ty.dtype == DType::Bool)
}

fn strongest(types: &[&Type]) -> Strength {
    types.iter().fold(Strength::Weak, |strength, ty| strength.max(ty.strength))
}

fn float(single: bool, complex: bool) -> DType {
    [[DType::F64, DType::C128], [DType::F32, DType::C64]][usize::from(single)][usize::from(complex)]
}

/// The float or complex type that NumPy promotes these to, but `f64` for integers alone.
#[inline]
fn inexact(types: &[&Type]) -> DType {
    let (mut single, mut double, mut complex) = (false, false, false);
    for ty in types {
        complex |= ty.dtype.is_complex();
        single |= is_strong(ty) && ty.dtype.part() == DType::F32;
        double |= is_strong(ty) && ty.dtype.part() != DType::F32 && ty.dtype.size() > 2;
    }
    float(single && !double, complex)
}

/// The promoted type, if any of these is a float or a complex number.
#[inline]
pub(crate) fn promoted(types: &[&Type]) -> Option<DType> {
    types.iter().any(|ty| !ty.is_whole()).then(|| inexact(types))
}

/// The type of arithmetic.
#[inline]
fn widened(types: &[&Type]) -> DType {
    promoted(types).unwrap_or_else(|| {
        let signed = types.iter().any(|ty| is_signed_array(ty));
        if !signed && types.iter().any(|ty| ty.dtype == DType::U64) { DType::U64 } else { DType::I64 }
    })
}

/// The narrowest type that holds all of these; for integers that none holds, `f64`.
fn common(types: &[&Type], strength: Strength) -> DType {
    if let Some(dtype) = promoted(types) {
        return dtype;
    }
    if are_booleans(types) {
        return DType::Bool;
    }
    let has_u64 = types.iter().any(|ty| ty.dtype == DType::U64);
    let held = |ty: &&Type| match ty.strength {
        Strength::Weak | Strength::Chosen => ty.range,
        Strength::Counting if has_u64 => ty.range,
        _ => Range::of(ty.dtype),
    };
    let range = types[1..].iter().map(held).fold(held(&types[0]), Range::union);
    match range.narrowest() {
        Some(DType::I64) if has_u64 && range.lo >= 0 => DType::U64,
        Some(dtype) if strength != Strength::Strong && dtype != DType::U64 => DType::I64,
        dtype => dtype.unwrap_or(DType::F64),
    }
}

/// The strength of a choice among `values`, given that of all its operands. An array of booleans or
/// a condition says nothing of how wide integers are, so beside those alone they stay weak.
fn strength_of_choice(values: &[&Type], strength: Strength) -> Strength {
    let integers = values.iter().filter(|ty| ty.dtype != DType::Bool).map(|ty| ty.strength).max();
    match integers {
        Some(integers) if strength == Strength::Strong && promoted(values).is_none() => integers.max(Strength::Chosen),
        _ => strength,
    }
}

/// What a result of `dtype` is made of, if it is arithmetic on `values` or a choice among them.
fn origin(values: &[&Type], dtype: DType) -> Origin {
    let all = |holds: fn(&Type) -> bool| values.iter().all(|ty| holds(ty));
    match dtype {
        DType::I64 if all(Type::is_of_booleans) => Origin::Booleans,
        DType::U64 if all(|ty| !ty.wraps()) => Origin::LargeIntegers,
        DType::F64 if all(Type::is_of_integers) => Origin::LargeIntegers,
        _ => Origin::Ordinary,
    }
}

/// A choice among the elements of one half is such an element. So it is beside `null`, which is a boolean.
fn origin_of_choice(values: &[&Type]) -> Origin {
    let origins = values.iter().filter(|ty| ty.dtype != DType::Bool).map(|ty| ty.origin);
    origins.reduce(|a, b| if a == b { a } else { Origin::Ordinary }).unwrap_or(Origin::Ordinary)
}

/// The type of a power. That of two integers is an integer, unless the exponent is plainly negative.
fn power(base: &Type, exponent: &Type, exponent_node: &Node) -> DType {
    let Range { lo, hi } = exponent.range;
    let is_negative = lo < 0 && (hi <= 0 || matches!(exponent_node, Node::Apply(Op::Neg, _)));
    if is_negative || !base.is_whole() || !exponent.is_whole() {
        inexact(&[base, exponent])
    } else if lo < 0 {
        DType::I64
    } else {
        widened(&[base])
    }
}

/// A type that holds the values of both, for a variable of a loop.
pub(super) fn widest(a: &Type, b: &Type) -> Type {
    if a == b {
        return *a;
    }
    let strength = strongest(&[a, b]).max(Strength::Counting);
    let mut ty = Type::new(common(&[a, b], strength), strength);
    ty.imaginary = a.imaginary && b.imaginary;
    ty.origin = origin(&[a, b], ty.dtype);
    if ty.is_whole() {
        ty.range = a.range.union(b.range);
    }
    if Reading::by_arithmetic(&ty) == Reading::Carried {
        ty.overflow = a.overflow.either(b.overflow);
    }
    ty
}

/// A short way to [`apply`] for the commonest case: floats in, and their promoted type out.
#[inline(always)]
pub(super) fn among_floats(op: Op, types: [&Type; 3]) -> Option<Type> {
    let row = op.row();
    let promotes = matches!(row.rule, Rule::Widened | Rule::Inexact | Rule::Common | Rule::Magnitude);
    let floats = types.iter().fold(true, |all, ty| all & ty.dtype.is_float() & (ty.origin == Origin::Ordinary));
    let single = types.iter().fold(false, |any, ty| any | (ty.dtype == DType::F32));
    let double = types.iter().fold(false, |any, ty| any | (ty.dtype == DType::F64) & is_strong(ty));
    (promotes & floats & (row.domain != Domain::Whole) & (op != Op::Polygamma)).then(|| Type {
        dtype: if single & !double { DType::F32 } else { DType::F64 },
        ..Type::new(DType::F64, strongest(&types))
    })
}

/// The type of an element-wise operation's result, given its operands' types and nodes.
#[inline]
pub(super) fn apply(op: Op, types: &[&Type], nodes: &[&Node]) -> Type {
    let (x, mut strength) = (types[0], strongest(types));
    let values = if op.row().rule == Rule::Choice { &types[1..] } else { types };
    let dtype = match op.row().rule {
        Rule::Widened if op == Op::Mul && are_booleans(types) => DType::Bool,
        Rule::Widened => widened(types),
        Rule::Inexact => inexact(types),
        // A mask that only a `u64` holds takes the bits of a signed integer, as in Python.
        Rule::Common if op == Op::BitAnd && promoted(types).is_none() && common(types, strength) == DType::F64 => {
            DType::U64
        }
        Rule::Common | Rule::Choice => {
            strength = strength_of_choice(values, strength);
            common(values, strength)
        }
        Rule::Truth if op == Op::TruthLike => return Type::new(DType::Bool, x.strength),
        Rule::Truth => DType::Bool,
        Rule::Position => DType::I64,
        Rule::Same => x.dtype,
        Rule::Part => x.dtype.part(),
        Rule::Magnitude => widened(types).part(),
        Rule::Angle => inexact(types).part(),
        Rule::Pair => float(inexact(types).part() == DType::F32, true),
        Rule::Power => power(x, types[1], nodes[1]),
        Rule::Like => {
            strength = x.strength;
            float(inexact(&[x]).part() == DType::F32, inexact(types).is_complex())
        }
        Rule::Second => return Type { overflow: Overflow::NEVER, ..*types[1] },
        Rule::Marked => return *types[types.len() - 1],
        Rule::Cast(half) if half.is_half() => return Type::of_elements(half),
        Rule::Cast(dtype) => {
            strength = Strength::Strong;
            dtype
        }
        Rule::Recast => {
            let pairs = [(DType::F32, DType::I32), (DType::F64, DType::I64), (DType::I32, DType::F32)];
            let recast = pairs.into_iter().find(|&(from, _)| from == x.dtype).map_or(DType::F64, |(_, to)| to);
            return Type::new(recast, Strength::Strong);
        }
        Rule::Folded(_) | Rule::Composite(_) | Rule::Drawn => unreachable!("{op:?} is not element-wise"),
    };
    let mut result = Type::new(dtype, strength);
    result.origin = match op.row().rule {
        // Work on bits is how a hash begins, so a `u64` wraps from there on.
        _ if dtype == DType::U64 && matches!(op, Op::BitAnd | Op::BitOr | Op::Xor | Op::Invert) => Origin::Ordinary,
        _ if dtype == DType::F32 && (op.row().rule == Rule::Choice || op == Op::Coalesce) => origin_of_choice(values),
        // No reader takes one of these for a boolean, and `-p & q` is a common way to mask bits.
        _ if dtype == DType::I64 && matches!(op, Op::Neg | Op::FloorDiv | Op::Mod | Op::Fmod | Op::Shl | Op::Shr) => {
            Origin::Ordinary
        }
        // A large float among the choices is only a mark for missing data.
        Rule::Common | Rule::Choice if promoted(values).is_some() => Origin::Ordinary,
        Rule::Widened | Rule::Magnitude | Rule::Common | Rule::Choice | Rule::Same | Rule::Part => {
            origin(values, dtype)
        }
        Rule::Power if result.is_whole() || !x.is_whole() && types[1].is_whole() => origin(&[x], dtype),
        _ => Origin::Ordinary,
    };
    if dtype.is_complex() {
        result.imaginary = is_imaginary(op, types, nodes);
    } else if result.is_whole() && dtype != DType::Bool {
        narrow(op, types, nodes, &mut result);
    }
    result
}

/// Narrows the range of an integer result, and notes how it may overflow.
fn narrow(op: Op, types: &[&Type], nodes: &[&Node], result: &mut Type) {
    let x = types[0];
    let ranges = std::array::from_fn(|i| types.get(i).unwrap_or(&x).range);
    let range = match op {
        Op::Invert if is_strong(x) && x.dtype.is_unsigned() => Some(Range::only(result.range.hi) - x.range),
        Op::Invert => Some(Range::only(-1) - x.range),
        Op::KeyOrLast => Some(Range { lo: 0, hi: i32::MAX.into() }),
        Op::DrawnPoisson => Some(Range { lo: 0, hi: 1 << 50 }),
        Op::DrawnInteger => {
            Some(Range { lo: ranges[1].lo, hi: ranges[1].lo.max(ranges[2].hi - 1) }.clamped(DType::I64))
        }
        _ if !x.is_whole() && op != Op::Where => None,
        _ => Range::apply(op, ranges),
    };
    let Some(range) = range else { return };
    let suits_i64 = match result.origin {
        Origin::LargeIntegers => range.hi <= i64::MAX.into() && (range.lo < 0 || !is_strong(result)),
        _ => range.fits(DType::I64) && !is_strong(result),
    };
    if suits_i64 && result.dtype == DType::U64 {
        *result = Type::new(DType::I64, result.strength);
    }
    if result.wraps() {
        result.range = if range.fits(DType::U64) { range } else { result.range };
        return;
    }

    // The same again, with the true values of the operands that may have overflowed already.
    let may_be_fraction = op.row().rule == Rule::Power && ranges[1].lo < 0;
    let (mut true_ranges, mut loses_bits) = (ranges, may_be_fraction);
    for (position, ty) in types.iter().enumerate().filter(|(_, ty)| ty.overflow.is_possible()) {
        if Reading::of(op, position, types, nodes, result) == Reading::Carried {
            true_ranges[position] = ty.true_range();
            loses_bits |= ty.overflow.loses_bits;
        }
    }
    let true_range = match Range::apply(op, true_ranges) {
        _ if may_be_fraction => Range::UNBOUNDED,
        Some(true_range) if true_ranges != ranges => true_range,
        _ => range,
    };
    let all = Range::of(result.dtype);
    result.range = true_range.clamped(result.dtype);
    result.overflow = Overflow {
        below: true_range.lo < all.lo,
        above: true_range.hi > all.hi,
        loses_bits,
        starts_here: may_be_fraction || !range.fits(result.dtype),
    };
}

fn is_imaginary(op: Op, types: &[&Type], nodes: &[&Node]) -> bool {
    let scaled = |a: &Type, b: &Type| a.imaginary && !b.dtype.is_complex();
    match op {
        Op::Complex => *nodes[0] == Node::float(0.0) && nodes[1].is_literal(),
        Op::Add | Op::Sub | Op::Neg | Op::Conj => types.iter().all(|ty| ty.imaginary),
        Op::Mul => scaled(types[0], types[1]) || scaled(types[1], types[0]),
        Op::Div => scaled(types[0], types[1]),
        _ => false,
    }
}

/// The type of the result of a reduction that has no more than `most_terms`.
pub(super) fn reduce(op: Op, operand: &Type, most_terms: u64) -> Type {
    match op.fold() {
        _ if is_count(op, operand) => {
            Type { range: Range { lo: 0, hi: most_terms.into() }, ..Type::new(DType::I64, Strength::Strong) }
        }
        // Integers that have overflowed are in order only as floats.
        _ if op == Op::OrderStatistic && operand.overflow.is_possible() => Type::new(DType::F64, Strength::Strong),
        _ if op == Op::Mean => Type::new(inexact(&[operand]), Strength::Strong),
        Fold::Min | Fold::Max | Fold::Select => {
            // The lanes of an element that has overflowed do not order as its true value does.
            let overflow =
                Overflow { loses_bits: operand.overflow.is_possible(), starts_here: false, ..operand.overflow };
            Type { strength: Strength::Strong, overflow, ..*operand }
        }
        Fold::Any | Fold::All => Type::new(DType::Bool, Strength::Strong),
        Fold::Argmin | Fold::Argmax | Fold::Flaw => unreachable!("{op:?} is a count, or has no result of its own"),
        Fold::Sum | Fold::Prod => {
            let mut total = Type::new(widened(&[operand]), Strength::Strong);
            if operand.origin == Origin::LargeIntegers && total.dtype == operand.dtype {
                total.origin = operand.origin;
            }
            if Reading::by_arithmetic(&total) == Reading::Carried {
                total.overflow = Overflow { below: true, above: true, starts_here: true, ..operand.overflow };
            }
            total
        }
    }
}

/// Whether the result of a reduction counts some of its terms, or is a position among them.
pub(crate) fn is_count(op: Op, operand: &Type) -> bool {
    matches!(op, Op::Argmin | Op::Argmax | Op::FirstTrue) || op == Op::Sum && operand.dtype == DType::Bool
}

/// The type of a loop's index, in its steps or `after` them.
pub(crate) fn index_type(lo: &Type, hi: &Type, after: bool) -> Type {
    let most = Range::of(DType::I64).hi;
    let last = lo.range.hi.max(hi.range.hi - i128::from(!after));
    let range = Range { lo: lo.range.lo.min(most), hi: last.min(most) };
    Type { range, ..Type::new(DType::I64, strongest(&[lo, hi]).max(Strength::Counting)) }
}
