//! Comparisons, truth values, bit operations and choice.
//!
//! With AVX-512 a truth value is in mask registers. With AVX2 it is a vector of all ones or zeros.

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::{self, Op, Ty, Value};

use super::super::opcodes::*;
use super::sign_bit;
use crate::jit::inst::{Action, Inst, MASK, NONE, TIED, Virtual};
use crate::jit::select::{Selector, Vectors};

/// The purpose, among those of [`Selector::derive`], of a mask's copy in wide lanes.
const WIDENED: usize = usize::MAX;

impl Selector<'_> {
    pub fn nonzero(&mut self, a: Vectors) -> Vectors {
        let zero = self.constant(0, a.wide);
        self.compare_vectors(Op::Ne, false, a, zero, false)
    }

    /// The same for lanes that are not negative. AVX2 has this comparison, and lacks that one.
    pub fn positive(&mut self, a: Vectors) -> Vectors {
        let zero = self.constant(0, a.wide);
        self.compare_vectors(Op::Lt, false, zero, a, false)
    }

    pub fn resized(&mut self, mask: Vectors, wide: bool) -> Vectors {
        match (mask.wide, wide, self.evex()) {
            (false, true, true) => self.each(true, true, |_, i| match i % 2 {
                0 => Inst::compute(KMOV[1], NONE, mask.part(i / 2)),
                _ => Inst::compute(KSHIFTRW.imm(8), NONE, mask.part(i / 2)),
            }),
            (true, false, true) => {
                self.each(false, true, |_, i| Inst::compute(KUNPCKBW, mask.part(2 * i + 1), mask.part(2 * i)))
            }
            (false, true, false) => self.derive(mask, WIDENED, |this| this.widen(PMOVSXDQ, mask)),
            (true, false, false) => self.low_halves(mask),
            _ => mask,
        }
    }

    pub fn compare(&mut self, inst: &ir::Inst, negated: bool) -> Vectors {
        let [a, b, _] = inst.args;
        self.compare_vectors(inst.op, self.kernel[a].ty.is_float(), self.vectors(a), self.vectors(b), negated)
    }

    pub fn compare_vectors(&mut self, op: Op, float: bool, a: Vectors, b: Vectors, negated: bool) -> Vectors {
        let (op, negated) = if op == Op::Ne { (Op::Eq, !negated) } else { (op, negated) };
        if !float && !self.evex() {
            return self.compare_integers_avx2(op, a, b, negated);
        }
        // Only the last source can be in memory. Bit 2 of a predicate negates it.
        let swapped = a.is_uniform();
        let (a, b) = if swapped { (b, a) } else { (a, b) };
        let (ops, predicates) = match (op, float) {
            (Op::Eq, true) => (CMP, [0, 0]),
            (Op::Lt, true) => (CMP, [0x11, 0x1e]),
            (_, true) => (CMP, [0x12, 0x1d]),
            (Op::Eq, _) => (PCMP, [0, 0]),
            (Op::Lt, _) => (PCMP, [1, 6]),
            (Op::Le, _) => (PCMP, [2, 5]),
            _ => (PCMPU, [1, 6]),
        };
        let (op, predicate) = (ops[usize::from(a.wide)], predicates[usize::from(swapped)] ^ (4 * u8::from(negated)));
        self.each(a.wide, true, |_, i| Inst::compute(op.imm(predicate), a.part(i), b.part(i)))
    }

    fn compare_integers_avx2(&mut self, op: Op, a: Vectors, b: Vectors, negated: bool) -> Vectors {
        let mask = match op {
            Op::Eq => self.binary(PCMPEQ, a, b),
            Op::Lt => self.binary(PCMPGT, b, a),
            Op::Le => self.binary(PCMPGT, a, b),
            _ => {
                let [a, b] = [a, b].map(|side| self.with_sign_flipped(side));
                self.binary(PCMPGT, b, a)
            }
        };
        if negated != (op == Op::Le) { self.with_constant(PXOR, mask, u64::MAX) } else { mask }
    }

    fn with_sign_flipped(&mut self, a: Vectors) -> Vectors {
        let flip = |this: &mut Self| this.with_constant(PXOR, a, sign_bit(a.wide));
        if a.is_uniform() { Vectors::uniform(self.on_one_vector(a.wide, flip).first, a.wide) } else { flip(self) }
    }

    /// With AVX2, the mask that this one was made from by negation. Most uses can take that one at no cost.
    fn negation_of(&self, mask: Vectors) -> Option<Vectors> {
        let ones = *self.constants.get(&(u64::MAX, mask.wide))?;
        let source = |part: u32| match self.definition(mask.part(part))? {
            Inst { action: Action::Compute(op), sources, .. } if PXOR.contains(&op) && sources[1] == ones => {
                Some(sources[0])
            }
            _ => None,
        };
        let negated = Vectors::new(source(0)?, mask.wide);
        (!self.evex() && (1..self.parts(mask.wide)).all(|part| source(part) == Some(negated.part(part))))
            .then_some(negated)
    }

    pub fn logic(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, _] = inst.args;
        if inst.ty != Ty::Bool {
            return self.bitwise(inst);
        }
        let wide = self.is_wide_mask(if self.vectors(a).first == NONE && inst.op != Op::Not { b } else { a });
        let is_comparison = |op| matches!(op, Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Below);
        if inst.op == Op::Not && is_comparison(self.kernel[a].op) && self.vectors(a).has_one_use {
            return self.compare(&self.kernel[a].clone(), true);
        }
        let left = self.mask(a, wide);
        if inst.op == Op::Not && !self.evex() {
            return self.with_constant(PXOR, left, u64::MAX);
        }
        if inst.op == Op::Not {
            return self.each(wide, true, |_, i| Inst::compute(KNOT[usize::from(wide)], NONE, left.part(i)));
        }
        let right = self.mask(b, wide);
        match inst.op {
            Op::And => self.both(left, right),
            Op::Or => self.on_masks([POR, KOR], left, right),
            _ => self.on_masks([PXOR, KXOR], left, right),
        }
    }

    /// Combines two masks with the first instruction for AVX2, or the second for AVX-512.
    fn on_masks(&mut self, ops: [Pair; 2], a: Vectors, b: Vectors) -> Vectors {
        let op = ops[usize::from(self.evex())][usize::from(a.wide)];
        self.each(a.wide, true, |_, i| Inst::compute(op, a.part(i), b.part(i)))
    }

    /// The conjunction of two masks. A comparison takes the other as its write mask.
    pub fn both(&mut self, a: Vectors, b: Vectors) -> Vectors {
        for (compared, other) in [(b, a), (a, b)] {
            if self.movable_comparison(compared, 0).is_some() {
                return self.each(a.wide, true, |this, i| {
                    this.movable_comparison(compared, i).expect("all parts are alike").with(MASK, other.part(i))
                });
            }
        }
        match (self.negation_of(a), self.negation_of(b)) {
            (Some(not_a), _) => self.binary(PANDN, not_a, b),
            (_, Some(not_b)) => self.binary(PANDN, not_b, a),
            _ => self.on_masks([PAND, KAND], a, b),
        }
    }

    /// The instruction that defines a part of a value, if it has this flag and can move to its only use here.
    fn movable(&self, value: Vectors, part: u32, flag: u8) -> Option<Inst> {
        let inst = self.is_local(value).then(|| self.out.insts[self.position(value.part(part))])?;
        (matches!(inst.action, Action::Compute(op) if op.has(flag)) && inst.sources[TIED..] == [NONE; 2])
            .then_some(inst)
    }

    fn movable_comparison(&self, mask: Vectors, part: u32) -> Option<Inst> {
        self.evex().then(|| self.movable(mask, part, MEMORY))?
    }

    /// The mask, compared just here if possible.
    pub fn recompared(&mut self, mask: Vectors) -> Vectors {
        match self.movable_comparison(mask, 0) {
            Some(_) => {
                self.each(mask.wide, true, |this, i| this.movable_comparison(mask, i).expect("all parts are alike"))
            }
            None => mask,
        }
    }

    /// An action that depends on whether any lane of `mask` is set.
    pub fn branch(&mut self, action: Action, mask: Vectors) {
        let mut left: smallvec::SmallVec<[_; 8]> = (0..self.parts(mask.wide)).map(|i| mask.part(i)).collect();
        let (or, tested) = if self.evex() { (KOR[0], 2) } else { (POR[0], 1) };
        while left.len() > tested {
            let either = self.one(true, Inst::compute(or, left[0], left[1]));
            left.drain(..2);
            left.push(either);
        }
        self.out.insts.push(Inst::new(action, left[0], left[left.len() - 1]));
    }

    /// Counts the lanes of a mask.
    pub fn tally(&mut self, mask: Vectors) {
        self.for_each_part(mask, |part| Action::Tally { wide: mask.wide, is_first: part == 0 });
    }

    /// A part of a mask, compared just here if possible, since there are only seven mask registers.
    fn mask_part(&mut self, mask: Vectors, part: u32) -> Virtual {
        self.movable_comparison(mask, part).map_or(mask.part(part), |inst| self.one(true, inst))
    }

    /// `yes` where `mask` is set and `no` elsewhere; both are numbers.
    pub fn blend(&mut self, mask: Vectors, yes: Vectors, no: Vectors) -> Vectors {
        let wide = usize::from(yes.wide);
        let zero = self.constants.get(&(0, yes.wide)).copied();
        if !self.evex() {
            let (mask, yes, no) = self.negation_of(mask).map_or((mask, yes, no), |negated| (negated, no, yes));
            return match zero {
                Some(zero) if zero == no.first => self.binary(PAND, mask, yes),
                Some(zero) if zero == yes.first => self.binary(PANDN, mask, no),
                _ => self.each(yes.wide, false, |_, i| {
                    Inst::compute(BLENDV[wide], no.part(i), yes.part(i)).with(MASK, mask.part(i))
                }),
            };
        }
        self.each(yes.wide, false, |this, i| {
            let inst = match this.movable(yes, i, LANEWISE) {
                Some(inst @ Inst { action: Action::Compute(op), .. }) if zero == Some(no.first) => {
                    Inst { action: Action::Compute(op.form(Form::Zeroing)), ..inst }
                }
                Some(inst) => inst.with(TIED, no.part(i)),
                None => Inst::compute(BLENDM[wide], no.part(i), yes.part(i)),
            };
            inst.with(MASK, this.mask_part(mask, i))
        })
    }

    /// The same for truth values.
    pub fn blend_masks(&mut self, mask: Vectors, yes: Vectors, no: Vectors) -> Vectors {
        let (taken, kept) = (self.on_masks([PAND, KAND], mask, yes), self.on_masks([PANDN, KANDN], mask, no));
        self.on_masks([POR, KOR], taken, kept)
    }

    fn bitwise(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, _] = inst.args.map(|arg| self.vectors(arg));
        let mut leaves = ArrayVec::new();
        if self.evex()
            && let Some(table) = self.truth_table(inst, &mut leaves, 2)
            && leaves.len() == 3
        {
            return self.ternary(table, &leaves);
        }
        let under_not = |value: Value| self.under(Op::Not, value).map(|inner| self.vectors(inner));
        match (inst.op, under_not(inst.args[0]), under_not(inst.args[1])) {
            (Op::And, Some(not), _) => self.binary(PANDN, not, b),
            (Op::And, _, Some(not)) => self.binary(PANDN, not, a),
            (Op::And, ..) => self.binary(PAND, a, b),
            (Op::Or, ..) => self.binary(POR, a, b),
            (Op::Xor, ..) => self.binary(PXOR, a, b),
            _ => self.with_constant(PXOR, a, u64::MAX),
        }
    }

    /// The truth table of a tree of bit operations, `depth` levels deep at most, over up to three leaves.
    fn truth_table(&mut self, inst: &ir::Inst, leaves: &mut ArrayVec<Vectors, 3>, depth: u32) -> Option<u8> {
        let sign = matches!(inst.op, Op::Neg | Op::Abs).then(|| self.constant(inst.ty.sign_bit(), inst.ty.is_wide()));
        let mut inputs = [0; 2];
        for (position, &arg) in inst.operands().iter().enumerate() {
            let mut inner = self.kernel[arg];
            if inner.op == Op::Bitcast {
                inner = self.kernel[inner.args[0]];
            }
            let is_bitwise = matches!(inner.op, Op::And | Op::Or | Op::Xor | Op::Not)
                || inner.ty.is_float() && matches!(inner.op, Op::Neg | Op::Abs);
            let (vectors, before) = (self.vectors(arg), leaves.len());
            let opened = (is_bitwise && self.is_local(vectors) && depth > 0)
                .then(|| self.truth_table(&inner, leaves, depth - 1));
            inputs[position] = match opened.flatten() {
                Some(table) => table,
                None => {
                    leaves.truncate(before);
                    leaf(leaves, vectors)?
                }
            };
        }
        let [a, b] = inputs;
        Some(match inst.op {
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Not => !a,
            Op::Neg => a ^ leaf(leaves, sign?)?,
            _ => a & !leaf(leaves, sign?)?,
        })
    }

    fn ternary(&mut self, table: u8, leaves: &[Vectors]) -> Vectors {
        // The first is overwritten, and the last may be in memory.
        let mut order = [0, 1, 2];
        order.sort_by_key(|&at| (leaves[at].is_uniform(), !leaves[at].has_one_use));
        let source_row = |row: u8| (0..3).fold(0, |source, at| source | (row >> (2 - at) & 1) << (2 - order[at]));
        let table = (0..8).fold(0, |bits, row| bits | (table >> source_row(row) & 1) << row);
        let [tied, first, last] = order.map(|at| leaves[at]);
        let op = PTERNLOG[usize::from(tied.wide)];
        self.each(tied.wide, false, |_, i| {
            Inst::compute(op.imm(table), first.part(i), last.part(i)).with(TIED, tied.part(i))
        })
    }
}

/// The column of a three-input truth table that stands for `vectors`.
fn leaf(leaves: &mut ArrayVec<Vectors, 3>, vectors: Vectors) -> Option<u8> {
    let known = leaves.iter().position(|leaf| leaf.first == vectors.first);
    let at = known.or_else(|| leaves.try_push(vectors).ok().map(|()| leaves.len() - 1))?;
    Some([0xf0, 0xcc, 0xaa][at])
}
