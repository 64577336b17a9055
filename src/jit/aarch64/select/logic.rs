//! Comparisons, truth values, bit operations and choice. A truth value is a vector of all ones or zeros.

use pointfuse_dyn::ir::{self, Op, Ty, Value};

use super::super::opcodes::*;
use crate::jit::inst::{Action, Inst, NONE, TIED, Virtual};
use crate::jit::select::{Selector, Vectors};

/// The purpose, among those of [`Selector::derive`], of a mask's copy in wide lanes.
const WIDENED: usize = usize::MAX;

impl Selector<'_> {
    pub fn nonzero(&mut self, a: Vectors) -> Vectors {
        self.binary(CMTST, a, a)
    }

    /// The same for lanes that are not negative.
    pub fn positive(&mut self, a: Vectors) -> Vectors {
        self.nonzero(a)
    }

    pub fn resized(&mut self, mask: Vectors, wide: bool) -> Vectors {
        match (mask.wide, wide) {
            (false, true) => self.derive(mask, WIDENED, |this| {
                this.each(true, false, |_, i| Inst::compute(ZIP[i as usize % 2], mask.part(i / 2), mask.part(i / 2)))
            }),
            (true, false) => self.low_halves(mask),
            _ => mask,
        }
    }

    pub fn compare(&mut self, inst: &ir::Inst) -> Vectors {
        let [left, right, _] = inst.args;
        let (a, b, is_float) = (self.vectors(left), self.vectors(right), self.kernel[left].ty.is_float());
        let op = match (inst.op, is_float, self.magnitude(left).zip(self.magnitude(right))) {
            (Op::Eq | Op::Ne, ..) => return self.equality(left, right, inst.op == Op::Ne),
            (Op::Lt, true, Some((a, b))) => return self.binary(FACGT, b, a),
            (Op::Le, true, Some((a, b))) => return self.binary(FACGE, b, a),
            (Op::Lt, true, _) => FCMGT,
            (Op::Le, true, _) => FCMGE,
            (Op::Lt, ..) => CMGT,
            (Op::Le, ..) => CMGE,
            _ => CMHI,
        };
        self.binary(op, b, a)
    }

    /// A float whose magnitude `value` is, if one is known.
    fn magnitude(&self, value: Value) -> Option<Vectors> {
        let is_positive = self.kernel.constant(value).is_some_and(|bits| bits < self.kernel[value].ty.sign_bit());
        self.under(Op::Abs, value).or(is_positive.then_some(value)).map(|inner| self.vectors(inner))
    }

    fn equality(&mut self, left: Value, right: Value, negated: bool) -> Vectors {
        let (a, b, inner) = (self.vectors(left), self.vectors(right), self.kernel[left]);
        let is_zero_test = inner.ty.is_int() && self.kernel.constant(right) == Some(0);
        let (mask, means_unequal) = match inner.op {
            Op::And if is_zero_test => {
                (self.binary(CMTST, self.vectors(inner.args[0]), self.vectors(inner.args[1])), true)
            }
            _ if is_zero_test && negated => (self.nonzero(a), true),
            _ => (self.binary(if inner.ty.is_float() { FCMEQ } else { CMEQ }, a, b), false),
        };
        if means_unequal == negated { mask } else { self.not(mask) }
    }

    pub fn logic(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, _] = inst.args;
        let wide = self.is_wide_mask(if self.vectors(a).first == NONE && inst.op != Op::Not { b } else { a });
        let mut operand = |value| if inst.ty == Ty::Bool { self.mask(value, wide) } else { self.vectors(value) };
        let left = operand(a);
        if inst.op == Op::Not {
            return self.not(left);
        }
        let right = operand(b);
        match inst.op {
            Op::And => self.both(left, right),
            Op::Or => self.each(left.wide, false, |this, i| this.combined([ORR, ORN], left.part(i), right.part(i))),
            _ => self.apply(EOR, left, right),
        }
    }

    /// The register whose complement this is, if there is one.
    fn complemented(&self, register: Virtual) -> Option<Virtual> {
        self.sources_of(MVN, register).map(|[inner, _]| inner)
    }

    fn not(&mut self, a: Vectors) -> Vectors {
        // An integer is not greater than another just if that is at least as great.
        let opposites = [(CMGT, CMGE), (CMGE, CMGT), (CMHI, CMHS), (CMHS, CMHI)];
        self.each(a.wide, false, |this, i| {
            let reversed = |(op, opposite): (Opcode, Opcode)| {
                let [first, last] = this.sources_of(op.sized(a.wide), a.part(i)).filter(|_| a.has_one_use)?;
                Some(Inst::compute(opposite.sized(a.wide), last, first))
            };
            match this.complemented(a.part(i)) {
                Some(inner) => Inst::copy(Action::Copy, inner),
                None => opposites.into_iter().find_map(reversed).unwrap_or(Inst::compute(MVN, a.part(i), NONE)),
            }
        })
    }

    /// The first instruction on two registers, or the second, which complements its last source.
    fn combined(&self, [plain, complementing]: [Opcode; 2], a: Virtual, b: Virtual) -> Inst {
        match (self.complemented(a), self.complemented(b)) {
            (_, Some(inner)) => Inst::compute(complementing, a, inner),
            (Some(inner), _) => Inst::compute(complementing, b, inner),
            _ => Inst::compute(plain, a, b),
        }
    }

    pub fn both(&mut self, a: Vectors, b: Vectors) -> Vectors {
        self.each(a.wide, false, |this, i| this.combined([AND, BIC], a.part(i), b.part(i)))
    }

    /// Masks are as plentiful as vectors, so none is worth comparing again.
    pub fn recompared(&mut self, mask: Vectors) -> Vectors {
        mask
    }

    /// An action that depends on whether any lane of `mask` is set. It tests just 64 bits, into which all are joined.
    pub fn branch(&mut self, action: Action, mask: Vectors) {
        let last = self.parts(mask.wide) - 1;
        let join = |this: &mut Self, so_far, i| this.one(false, this.combined([ORR, ORN], so_far, mask.part(i)));
        let others = (1..last).fold(mask.first, |so_far, i| join(self, so_far, i));
        // The high byte of the sum of two masks is set if either is.
        let halved = self.one(false, Inst::compute(ADDHN, others, mask.part(last)));
        self.out.insts.push(Inst::new(action, halved, NONE));
    }

    /// Counts the lanes of a mask, by adding them up.
    pub fn tally(&mut self, mask: Vectors) {
        let parts = self.parts(mask.wide);
        let add = |sum, i| self.one(false, Inst::compute(ADD.sized(mask.wide), sum, mask.part(i)));
        let sums = (1..parts).fold(mask.first, add);
        let sum = self.one(false, Inst::compute(ADD_ACROSS[usize::from(mask.wide)], sums, NONE));
        self.out.insts.push(Inst::new(Action::Tally { wide: mask.wide, is_first: true }, sum, NONE));
    }

    /// `yes` where `mask` is set and `no` elsewhere. There is an instruction for overwriting each of the three, so it
    /// takes one that is likely to be done with.
    pub fn blend(&mut self, mask: Vectors, yes: Vectors, no: Vectors) -> Vectors {
        let zero = self.constants.get(&(0, yes.wide)).copied();
        let is_variable =
            |value: Vectors| matches!(self.out.insts[self.position(value.first)].action, Action::Variable);
        let is_spent = |value: Vectors| self.is_local(value) || !value.is_uniform() && is_variable(value);
        let overwritten = [no, yes].into_iter().find(|&value| is_spent(value));
        let overwrites_mask = overwritten.is_none() && self.is_local(mask);
        // A constant is loaded straight into the result.
        let keeps_no = overwritten.map_or(!yes.is_uniform(), |value| value.first == no.first);
        self.each(yes.wide, false, |this, i| {
            let (mask, yes, no, keeps_no) = match this.complemented(mask.part(i)) {
                Some(inner) => (inner, no.part(i), yes.part(i), !keeps_no),
                None => (mask.part(i), yes.part(i), no.part(i), keeps_no),
            };
            match zero {
                Some(zero) if zero == no => Inst::compute(AND, yes, mask),
                Some(zero) if zero == yes => Inst::compute(BIC, no, mask),
                _ if overwrites_mask => Inst::compute(BSL, yes, no).with(TIED, mask),
                _ if keeps_no => Inst::compute(BIT, yes, mask).with(TIED, no),
                _ => Inst::compute(BIF, no, mask).with(TIED, yes),
            }
        })
    }

    /// The same for truth values.
    pub fn blend_masks(&mut self, mask: Vectors, yes: Vectors, no: Vectors) -> Vectors {
        self.blend(mask, yes, no)
    }
}
