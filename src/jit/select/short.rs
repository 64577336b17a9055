//! Computes small integers in *short lanes*, of 8 or 16 bits, so that a vector holds four or two times as many.
//!
//! A lane holds the low bits of its value. That is all that sums, products and work on bits need. Comparisons and right
//! shifts need the whole value, so the range of their operands must fit the lane, as signed or as unsigned numbers.
//! A truth value is 0 or 1.
//!
//! Extrema, `any` and `all` are combined in short lanes too, since their results are no larger than their terms.

use pointfuse_dyn::ir::{Inst, Kernel, Op, Ty, Value};
use pointfuse_dyn::plan::Reduction;

use super::{Selector, Vectors};
use crate::DType;
use crate::array::access::Access;
use crate::batch::{BatchLayout, Groups, largest_short_param};
use crate::jit::inst::{self, Action, NONE};

/// What a target does with two vectors of short lanes. Products are asked only of those of 16 bits.
#[derive(Clone, Copy)]
pub enum ShortOp {
    Add,
    Sub,
    Mul,
    /// The high half of the product of unsigned numbers.
    MulHigh,
    Min {
        signed: bool,
    },
    Max {
        signed: bool,
    },
    And,
    Or,
    Xor,
}

/// The least and the greatest value of an integer.
#[derive(Clone, Copy)]
struct Range(i64, i64);

impl Range {
    fn union(self, other: Range) -> Range {
        Range(self.0.min(other.0), self.1.max(other.1))
    }

    fn is_signed(self) -> bool {
        self.0 < 0
    }

    fn fits(self, bits: u32) -> bool {
        let half = 1 << (bits - 1);
        if self.is_signed() { -half <= self.0 && self.1 < half } else { self.1 < 2 * half }
    }
}

/// How a kernel fits short lanes.
pub struct ShortLanes<'a> {
    kernel: &'a Kernel,
    /// Whether they have 16 bits.
    wide: bool,
    /// Whether the outputs are terms that are combined in groups.
    is_grouped: bool,
    /// That of each value, if it is known and within 32 bits.
    ranges: Vec<Option<Range>>,
}

impl<'a> ShortLanes<'a> {
    /// The shortest lanes that `kernel` fits, if there are any and this layout can have them.
    pub fn of(kernel: &'a Kernel, layout: &BatchLayout) -> Option<Self> {
        let is_grouped = has_short_groups(layout);
        if !is_grouped && !layout.has_short_lanes {
            return None;
        }
        let stored = if is_grouped { &[] } else { kernel.outputs() };
        let mut bits = kernel.inputs().iter().chain(stored).map(|dtype| 8 * dtype.size() as u32).max()?;
        let mut lanes =
            ShortLanes { kernel, wide: false, is_grouped, ranges: Vec::with_capacity(kernel.insts().len()) };
        for inst in kernel.insts() {
            bits = bits.max(lanes.bits_for(inst)?);
            let range = lanes.range_of(inst).filter(|range| range.union(Range(-1, 0)).fits(32));
            lanes.ranges.push(range);
        }
        (bits <= 16).then_some(ShortLanes { wide: bits == 16, ..lanes })
    }

    fn range(&self, value: Value) -> Option<Range> {
        *self.ranges.get(value.index())?
    }

    /// The range that holds all of an instruction's operands.
    fn of_operands(&self, inst: &Inst) -> Option<Range> {
        inst.operands().iter().map(|&operand| self.range(operand)).reduce(|a, b| Some(a?.union(b?)))?
    }

    /// The fewest bits in which an instruction can be done, if short lanes can do it at all.
    fn bits_for(&self, inst: &Inst) -> Option<u32> {
        use Op::*;
        let has_short_count = || self.kernel.constant(inst.args[1]).is_some_and(|count| count < 16);
        let fits = |range: Range| [8, 16].into_iter().find(|&bits| range.fits(bits));
        match inst.op {
            _ if inst.ty.is_float() => None,
            // A reduction does not check its parameters, and it needs the whole of each term.
            Param(_) if self.is_grouped => None,
            Store(_) if self.is_grouped => fits(self.of_operands(inst)?),
            Const(_) | Param(_) | Load(_) | Store(_) | Convert | Widen | Select => Some(8),
            Add | Sub | Neg | And | Or | Xor | Not => Some(8),
            Min | Max | Abs | Eq | Ne | Lt | Le => fits(self.of_operands(inst)?),
            Mul => Some(16),
            Shl => has_short_count().then_some(16),
            Shr | Sar if self.high_product(inst).is_some() => Some(16),
            Shr | Sar => {
                let shifted = self.range(inst.args[0])?;
                (has_short_count() && shifted.fits(16) && (inst.op == Sar || !shifted.is_signed())).then_some(16)
            }
            _ => None,
        }
    }

    /// If an instruction shifts a product of 16-bit numbers right by 16 or more, its factors and the rest of the count.
    fn high_product(&self, shift: &Inst) -> Option<([Value; 2], u8)> {
        let (product, count) = (&self.kernel[shift.args[0]], self.kernel.constant(shift.args[1])?);
        let is_known = self.range(shift.args[0]).is_some() && (16..32).contains(&count);
        let factors = (product.op == Op::Mul && is_known).then(|| self.of_operands(product))??;
        (!factors.is_signed() && factors.fits(16)).then(|| ([product.args[0], product.args[1]], count as u8 - 16))
    }

    /// The range of the result of an instruction that short lanes can do.
    fn range_of(&self, inst: &Inst) -> Option<Range> {
        let [a, b, c] = inst.args.map(|arg| self.range(arg));
        let natural = |range: Option<Range>| range.filter(|range| !range.is_signed()).map(|range| range.1);
        let corners = |combine: fn(i64, i64) -> i64| {
            let (Range(a0, a1), Range(b0, b1)) = (a?, b?);
            let all = [combine(a0, b0), combine(a0, b1), combine(a1, b0), combine(a1, b1)];
            all.into_iter().map(|corner| Range(corner, corner)).reduce(Range::union)
        };
        match inst.op {
            _ if inst.ty == Ty::Bool => Some(Range(0, 1)),
            Op::Const(bits) => {
                let value = if inst.ty == Ty::I32 { (bits as i32).into() } else { bits as i64 };
                Some(Range(value, value))
            }
            Op::Param(_) => Some(Range(0, largest_short_param(self.kernel) as i64)),
            Op::Load(input) => {
                let dtype = self.kernel.inputs()[input as usize];
                let count = 1 << (8 * dtype.size().min(4));
                Some(if dtype.is_signed() { Range(-count / 2, count / 2 - 1) } else { Range(0, count - 1) })
            }
            Op::Convert => a,
            Op::Widen => a.filter(|range| !range.is_signed()),
            Op::Select => Some(b?.union(c?)),
            Op::Add => corners(|a, b| a + b),
            Op::Sub => corners(|a, b| a - b),
            Op::Mul => corners(|a, b| a * b),
            Op::Min => corners(i64::min),
            Op::Max => corners(i64::max),
            Op::Shl => corners(|a, count| a << count),
            Op::Shr | Op::Sar => corners(|a, count| a >> count),
            Op::Neg => a.map(|Range(lo, hi)| Range(-hi, -lo)),
            Op::Not => a.map(|Range(lo, hi)| Range(!hi, !lo)),
            Op::Abs => a.map(|Range(lo, hi)| Range(0, hi.max(-lo))),
            Op::And => natural(a).into_iter().chain(natural(b)).min().map(|most| Range(0, most)),
            Op::Or | Op::Xor => Some(Range(0, ((natural(a)? | natural(b)?) as u64 + 1).next_power_of_two() as i64 - 1)),
            _ => None,
        }
    }
}

/// Whether the groups of a layout may be combined in short lanes, from whole vectors of its inputs.
fn has_short_groups(layout: &BatchLayout) -> bool {
    let Some(Groups { reductions, length, share_results: true, .. }) = &layout.groups else { return false };
    length.is_multiple_of(size_of::<u32>())
        && layout.inputs.iter().all(|&access| access == Access::Packed)
        && reductions.iter().all(|reduction| combining(reduction, false).is_some())
}

/// The one operation that combines the narrow terms of a reduction, if short lanes have it.
fn combining(reduction: &Reduction, signed: bool) -> Option<ShortOp> {
    let [_, _, operation, _] = reduction.combine().insts() else { return None };
    match (operation.op, operation.ty) {
        (Op::Min, Ty::I32) => Some(ShortOp::Min { signed }),
        (Op::Max, Ty::I32) => Some(ShortOp::Max { signed }),
        (Op::And, Ty::Bool) => Some(ShortOp::And),
        (Op::Or, Ty::Bool) => Some(ShortOp::Or),
        _ => None,
    }
}

impl Selector<'_> {
    /// Writes out one step.
    pub(super) fn in_short_lanes(&mut self, lanes: &ShortLanes) {
        // For each output that is combined in groups, a vector of what its terms so far come to.
        let mut totals = vec![None; lanes.kernel.outputs().len()];
        for done in (0..self.shape.step).step_by(self.shape.interleaved) {
            self.done = done;
            for (value, inst) in lanes.kernel.values() {
                match (inst.op, &self.layout.groups) {
                    (Op::Store(output), Some(groups)) => {
                        self.short_terms(inst, groups, lanes, &mut totals[output as usize])
                    }
                    _ => self.values[value.index()] = self.short_primitive(inst, lanes),
                }
            }
        }
    }

    /// Combines the terms that `store` has with the `total` of the earlier ones, and writes that after the step's last.
    fn short_terms(&mut self, store: &Inst, groups: &Groups, lanes: &ShortLanes, total: &mut Option<Vectors>) {
        let Op::Store(output) = store.op else { unreachable!("it is a store") };
        let (terms, signed) = (self.vectors(store.args[0]), lanes.of_operands(store).is_some_and(Range::is_signed));
        let op = combining(groups.reductions[output as usize], signed).expect("the reduction was checked");
        let parts = (0..self.parts(lanes.wide)).map(|part| Vectors::new(terms.part(part), lanes.wide));
        let is_last = self.done + self.shape.interleaved == self.shape.step;
        self.on_one_vector(lanes.wide, |this| {
            *total = total.take().into_iter().chain(parts).reduce(|a, b| this.short_operation(op, a, b));
        });
        let Some(mut total) = total.filter(|_| is_last) else { return };

        // The short lanes within each 32 bits are combined into the highest of them, which then becomes a whole lane.
        let shifts: &[_] = if lanes.wide { &[16] } else { &[16, 8] };
        for &count in shifts {
            let shifted =
                self.on_one_vector(false, |this| this.shift(Op::Shl, Vectors { wide: false, ..total }, count));
            total = self.on_one_vector(lanes.wide, |this| this.short_operation(op, total, shifted));
        }
        let dtype = [[DType::U8, DType::I8], [DType::U16, DType::I16]][usize::from(lanes.wide)][usize::from(signed)];
        self.on_one_vector(false, |this| {
            let results = this.top_of_lanes(Vectors { wide: false, ..total }, dtype);
            this.write_output(output as usize, 0, [results; 2]);
        });
    }

    fn short_primitive(&mut self, inst: &Inst, lanes: &ShortLanes) -> Vectors {
        let ([a, b, c], wide) = (inst.args.map(|arg| self.vectors(arg)), lanes.wide);
        let signed = lanes.of_operands(inst).is_some_and(Range::is_signed);
        let [zero, one, ones] = [0, 1, u64::MAX].map(|bits| self.short_constant(bits, wide));
        let mut apply = |op, a, b| self.short_operation(op, a, b);
        match inst.op {
            Op::Convert | Op::Widen => a,
            Op::Add => apply(ShortOp::Add, a, b),
            Op::Sub => apply(ShortOp::Sub, a, b),
            Op::Mul => apply(ShortOp::Mul, a, b),
            Op::And => apply(ShortOp::And, a, b),
            Op::Or => apply(ShortOp::Or, a, b),
            Op::Xor => apply(ShortOp::Xor, a, b),
            Op::Min => apply(ShortOp::Min { signed }, a, b),
            Op::Max => apply(ShortOp::Max { signed }, a, b),
            Op::Neg => apply(ShortOp::Sub, zero, a),
            Op::Not => apply(ShortOp::Xor, a, if inst.ty == Ty::Bool { one } else { ones }),
            Op::Abs if !signed => a,
            Op::Abs => {
                let negated = apply(ShortOp::Sub, zero, a);
                apply(ShortOp::Max { signed }, a, negated)
            }
            Op::Eq | Op::Ne | Op::Lt | Op::Le => {
                // `a < b` where `a` differs from the larger of the two, and `a <= b` where `b` does not.
                let is_order = matches!(inst.op, Op::Lt | Op::Le);
                let larger = apply(ShortOp::Max { signed }, a, b);
                let difference =
                    apply(ShortOp::Xor, if is_order { larger } else { a }, if inst.op == Op::Lt { a } else { b });
                let differs = apply(ShortOp::Min { signed: false }, difference, one);
                if matches!(inst.op, Op::Lt | Op::Ne) { differs } else { apply(ShortOp::Xor, differs, one) }
            }
            Op::Select if (b.first, c.first) == (one.first, zero.first) => a,
            Op::Select => {
                let (mask, difference) = (apply(ShortOp::Sub, zero, a), apply(ShortOp::Xor, b, c));
                if c.first == zero.first {
                    return apply(ShortOp::And, mask, b);
                }
                let change = apply(ShortOp::And, mask, difference);
                apply(ShortOp::Xor, c, change)
            }
            Op::Shl | Op::Shr | Op::Sar => self.shift_in_short_lanes(inst, lanes),
            Op::Const(bits) => self.short_constant(bits, wide),
            Op::Param(index) => {
                let in_32_bits = self.param(index, false);
                self.short_copies(in_32_bits.first, wide)
            }
            Op::Load(input) => self.short_load(input, wide),
            Op::Store(output) => {
                let is_narrower = wide && self.kernel.outputs()[output as usize].size() == 1;
                let stored = if is_narrower { self.low_bytes(a) } else { a };
                // Whole vectors are stored as if they had ordinary lanes.
                self.write(self.kernel.inputs().len() as u32 + output, DType::U32, 0, [stored; 2]);
                stored
            }
            other => unreachable!("{other:?} does not fit short lanes"),
        }
    }

    fn shift_in_short_lanes(&mut self, inst: &Inst, lanes: &ShortLanes) -> Vectors {
        if let Some(([x, y], count)) = lanes.high_product(inst) {
            let high = self.short_operation(ShortOp::MulHigh, self.vectors(x), self.vectors(y));
            return if count == 0 { high } else { self.short_shift(Op::Shr, high, count) };
        }
        let is_signed = lanes.range(inst.args[0]).is_some_and(Range::is_signed);
        let direction = if inst.op == Op::Sar && !is_signed { Op::Shr } else { inst.op };
        let count = self.kernel.constant(inst.args[1]).expect("the count was checked");
        self.short_shift(direction, self.vectors(inst.args[0]), count as u8)
    }

    fn short_load(&mut self, array: u32, wide: bool) -> Vectors {
        let (dtype, bytes) = (self.kernel.inputs()[array as usize], self.shape.unit.bytes() as i32);
        let start = (self.done * dtype.size()) as i32;
        let whole = |part: u32| Action::Load { array, offset: start + part as i32 * bytes, dtype: DType::U32 };
        let mut elements = self.each(dtype.size() == 2, false, |_, part| inst::Inst::new(whole(part), NONE, NONE));
        if dtype == DType::Bool {
            let one = self.short_constant(1, false);
            elements = self.short_operation(ShortOp::Min { signed: false }, elements, one);
        }
        if elements.wide == wide { elements } else { self.widen_bytes(elements, dtype.is_signed()) }
    }

    /// The low bits of `bits` in every short lane.
    pub fn short_constant(&mut self, bits: u64, wide: bool) -> Vectors {
        let repeated = if wide { (bits & 0xffff) * 0x1_0001 } else { (bits & 0xff) * 0x0101_0101 };
        Vectors { wide, ..self.constant(repeated, false) }
    }
}
