//! Turns the instructions of the IR into statements, for one point or for several side by side.

use std::ops::Range;

use pointfuse_dyn::ir::{Inst, Kernel, Op, Ty, Value};

use super::layout::Word;
use super::suspend::Suspension;
use super::writer::{Writer, int};
use super::{Statement, Term, Terms};

/// Where a kernel's elements come from and go to. There is one element for each point.
pub(super) trait Elements {
    fn load(&mut self, w: &mut Writer, input: usize) -> Vec<Terms>;
    fn store(&mut self, w: &mut Writer, output: usize, elements: Vec<Terms>);
}

/// Writes `kernel` for one point whose inputs are at hand, and gives its outputs.
pub(super) fn inline(w: &mut Writer, kernel: &Kernel, inputs: &[Terms]) -> Vec<Terms> {
    outputs_of(w, kernel, 1, |_, input| vec![inputs[input].clone()]).concat()
}

/// Writes `kernel` for some points whose inputs `load` gives, and gives each output at each of them.
pub(super) fn outputs_of(
    w: &mut Writer,
    kernel: &Kernel,
    points: usize,
    load: impl FnMut(&mut Writer, usize) -> Vec<Terms>,
) -> Vec<Vec<Terms>> {
    struct Kept<F> {
        load: F,
        outputs: Vec<Vec<Terms>>,
    }
    impl<F: FnMut(&mut Writer, usize) -> Vec<Terms>> Elements for Kept<F> {
        fn load(&mut self, w: &mut Writer, input: usize) -> Vec<Terms> {
            (self.load)(w, input)
        }
        fn store(&mut self, _: &mut Writer, output: usize, elements: Vec<Terms>) {
            self.outputs[output] = elements;
        }
    }
    let mut elements = Kept { load, outputs: vec![Vec::new(); kernel.outputs().len()] };
    Translator::new(kernel, points).write_all(w, &mut elements);
    elements.outputs
}

pub(super) struct Translator<'a> {
    pub kernel: &'a Kernel,
    /// How many points are computed side by side. It is 1 if the kernel has a loop.
    points: usize,
    /// For each instruction, its value at each point.
    pub values: Vec<Term>,
    loaded: Vec<Option<Vec<Terms>>>,
    /// For each instruction, whether its bits may be looked at, rather than only computed with.
    shows_bits: Vec<bool>,
    /// What lets its loops go on in another launch, if they may.
    pub suspension: Option<&'a Suspension>,
}

impl<'a> Translator<'a> {
    /// Inputs that are read before any work, so that their latencies overlap. More would crowd the registers.
    const EARLY_LOADS: usize = 12;

    pub fn new(kernel: &'a Kernel, points: usize) -> Self {
        let values = vec![int(0); kernel.insts().len() * points];
        let mut shows_bits = vec![false; kernel.insts().len()];
        for (at, inst) in kernel.insts().iter().enumerate().rev() {
            let shows = match inst.op {
                Op::Select | Op::Neg | Op::Min | Op::Max => shows_bits[at],
                op => op.is_pinned() || matches!(op, Op::Bitcast | Op::Pack | Op::Patch(..)),
            };
            inst.operands().iter().for_each(|arg| shows_bits[arg.index()] |= shows);
        }
        Translator { kernel, points, values, loaded: vec![None; kernel.inputs().len()], shows_bits, suspension: None }
    }

    pub fn value(&self, value: Value, point: usize) -> Term {
        self.values[value.index() * self.points + point]
    }

    /// Whether a truth value is true at any of the points.
    fn at_any_point(&self, w: &mut Writer, truth: Value) -> Term {
        (1..self.points).fold(self.value(truth, 0), |any, point| w.op(Op::Or, any, self.value(truth, point)))
    }

    pub fn write_all(&mut self, w: &mut Writer, elements: &mut dyn Elements) {
        let inputs = self.kernel.insts().iter().filter_map(|inst| match inst.op {
            Op::Load(input) | Op::LoadIm(input) => Some(input as usize),
            _ => None,
        });
        for input in inputs.take(Self::EARLY_LOADS) {
            self.loaded[input].get_or_insert_with(|| elements.load(w, input));
        }
        self.write(w, elements, 0..self.kernel.insts().len());
    }

    /// Writes these instructions, which hold whole loops or the start of one.
    pub fn write(&mut self, w: &mut Writer, elements: &mut dyn Elements, range: Range<usize>) {
        let insts = self.kernel.insts();
        let mut at = range.start;
        while at < range.end {
            let inst = &insts[at];
            let run = |alike: &dyn Fn(&Inst) -> bool| at + insts[at..range.end].iter().take_while(|i| alike(i)).count();
            let mut next = at + 1;
            match inst.op {
                Op::Pack => {}
                Op::Store(output) | Op::StorePair(output) => {
                    let element = |point| inst.operands().iter().map(|&part| self.value(part, point)).collect();
                    elements.store(w, output as usize, (0..self.points).map(element).collect());
                }
                Op::Raise(number) => {
                    let condition = self.at_any_point(w, inst.args[0]);
                    w.raise(condition, int(number), None);
                }
                Op::Report => {
                    let anywhere = self.at_any_point(w, inst.args[0]);
                    w.when(anywhere, |w| {
                        for point in 0..self.points {
                            let [condition, number, detail] = inst.args.map(|arg| self.value(arg, point));
                            w.raise(condition, number, Some(detail));
                        }
                    });
                }
                Op::Patch(routine, _) => {
                    let same_call = |other: &Inst| (other.args[0], other.args[2]) == (inst.args[0], inst.args[2]);
                    next = run(&|other| matches!(other.op, Op::Patch(r, _) if r == routine) && same_call(other));
                    self.patch(w, at..next);
                }
                Op::Loop => {
                    let frame = self.kernel.loop_at(at);
                    self.start(w, frame);
                    next = self.open(w, elements, frame);
                }
                Op::While => w.push(Statement::While(self.value(inst.args[0], 0))),
                Op::Next => {
                    next = run(&|other| other.op == Op::Next);
                    self.advance(w, at..next);
                }
                Op::End => self.close(w),
                _ => (0..self.points).for_each(|point| self.define(w, elements, at, point)),
            }
            at = next;
        }
    }

    fn define(&mut self, w: &mut Writer, elements: &mut dyn Elements, at: usize, point: usize) {
        let inst = &self.kernel.insts()[at];
        self.values[at * self.points + point] = match inst.op {
            Op::Load(input) | Op::LoadIm(input) => {
                let elements = self.loaded[input as usize].get_or_insert_with(|| elements.load(w, input as usize));
                elements[point][usize::from(inst.op == Op::LoadIm(input))]
            }
            // What is the same at every point is computed once.
            _ if point > 0 && inst.operands().iter().all(|&arg| self.value(arg, point) == self.value(arg, 0)) => {
                self.values[at * self.points]
            }
            Op::Const(bits) if inst.ty == Ty::Bool => w.truth(bits != 0),
            Op::Const(bits) => Term::Const(inst.ty, bits),
            Op::Param(slot) => w.word(Word::Param(slot as usize), inst.ty),
            Op::Gather { table, dtype, imaginary } => {
                w.gather(table as usize, dtype, imaginary, self.value(inst.args[0], point))
            }
            Op::Final => self.value(inst.args[0], point),
            // NVIDIA's `abs` keeps the sign of a NaN.
            Op::Abs if inst.ty.is_float() && self.shows_bits[at] => {
                let word = if inst.ty.is_wide() { Ty::I64 } else { Ty::I32 };
                let bits = w.compute(Op::Bitcast, word, &[self.value(inst.args[0], point)]);
                let magnitude = w.op(Op::And, bits, Term::Const(word, word.sign_bit() - 1));
                w.compute(Op::Bitcast, inst.ty, &[magnitude])
            }
            op => match self.doubled(inst) {
                Some(half) => {
                    let two = Term::Const(inst.ty, inst.ty.bits_of(2.0));
                    w.compute(Op::Fma, inst.ty, &[self.value(half, point), two, self.value(inst.args[1], point)])
                }
                None => {
                    let args: Terms = inst.operands().iter().map(|&arg| self.value(arg, point)).collect();
                    w.compute(op, inst.ty, &args)
                }
            },
        };
    }

    /// The `x` of a float sum `2*x + c`, if fusing it keeps the bits. Doubling is exact unless it overflows,
    /// and a constant below 2^100 is too small to undo that.
    fn doubled(&self, sum: &Inst) -> Option<Value> {
        if sum.op != Op::Add {
            return None;
        }
        let (ty, Inst { op, args: [x, other, _], .. }) = (sum.ty, self.kernel[sum.args[0]]);
        let doubles =
            op == Op::Add && x == other || op == Op::Mul && self.kernel.constant(other) == Some(ty.bits_of(2.0));
        let is_small = self.kernel.constant(sum.args[1])? & !ty.sign_bit() < ty.bits_of(2_f64.powi(100));
        (ty.is_float() && doubles && is_small).then_some(x)
    }

    /// Writes patches that are outputs of one call. All the points pass them with one branch.
    fn patch(&mut self, w: &mut Writer, patches: Range<usize>) {
        let insts = self.kernel.insts();
        let Inst { op: Op::Patch(routine, _), ty, args: [rare, _, list] } = insts[patches.start] else { return };
        for at in patches.clone() {
            for point in 0..self.points {
                self.values[at * self.points + point] = w.copy(self.value(insts[at].args[1], point));
            }
        }
        let call = |w: &mut Writer, point: usize| {
            let results: Vec<Term> = routine.kernel().outputs().iter().map(|_| w.var(ty)).collect();
            let args = self.kernel.unpack(list).iter().map(|&arg| self.value(arg, point)).collect();
            w.call(results.clone(), routine, args);
            for at in patches.clone() {
                if let Op::Patch(_, output) = insts[at].op {
                    w.set(self.values[at * self.points + point], results[usize::from(output)]);
                }
            }
        };
        let any = self.at_any_point(w, rare);
        w.when(any, |w| match self.points {
            1 => call(w, 0),
            _ => (0..self.points).for_each(|point| w.when(self.value(rare, point), |w| call(w, point))),
        });
    }
}
