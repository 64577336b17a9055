//! Separates the work that is the same at every point from the work that is not.

use std::sync::Arc;

use super::{Builder, Inst, Kernel, Op, Ty, Value};

/// A kernel in two parts.
#[derive(Debug)]
pub struct Hoisted {
    /// Runs once, on the uniform inputs in order and the kernel's own parameters. Its outputs are the parameters of the body.
    pub setup: Kernel,
    /// Runs at every point, on the other inputs in order.
    pub body: Arc<Kernel>,
}

impl Kernel {
    /// Splits a kernel, given which inputs hold one value for all points.
    pub fn hoist(self: &Arc<Self>, uniform: &[bool]) -> Hoisted {
        if !uniform.contains(&true) && self.params.is_empty() {
            return Hoisted { setup: Builder::with_capacity(0).finish(), body: self.clone() };
        }
        let [setup, body] = self.split(uniform, false);
        Hoisted { setup, body: Arc::new(body) }
    }

    /// Splits a kernel into one that runs on the `repeated` inputs, and one that runs on the other
    /// inputs followed by the first one's outputs. Both have the kernel's parameters.
    pub fn tabulate(&self, repeated: &[bool]) -> [Kernel; 2] {
        self.split(repeated, true)
    }

    fn split(&self, uniform: &[bool], through_inputs: bool) -> [Kernel; 2] {
        let mut split = Split {
            kernel: self,
            through_inputs,
            setup: Builder::with_capacity(32),
            body: Builder::with_capacity(self.insts.len()),
            in_setup: vec![None; self.insts.len()],
            in_body: vec![None; self.insts.len()],
        };
        split.body.copy_outputs(self);
        for &ty in &self.params {
            split.setup.param(ty);
            if through_inputs {
                split.body.param(ty);
            }
        }
        let slots: Vec<u32> = std::iter::zip(&self.inputs, uniform)
            .map(|(&dtype, &once)| if once { &mut split.setup } else { &mut split.body }.input(dtype))
            .collect();
        for (value, &inst) in self.values() {
            let (op, once) = match inst.op {
                op if split.is_in_both(op) => continue,
                Op::Load(slot) => (Op::Load(slots[slot as usize]), uniform[slot as usize]),
                Op::LoadIm(slot) => (Op::LoadIm(slots[slot as usize]), uniform[slot as usize]),
                // The host, which computes parameters, has no tables.
                op @ Op::Gather { .. } if !through_inputs => (op, false),
                op => (op, !op.is_pinned() && inst.operands().iter().all(|&arg| split.is_uniform(arg))),
            };
            let inst = Inst { op, ..inst }.map(|arg| split.operand(arg, once));
            match once {
                true => split.in_setup[value.index()] = Some(split.setup.copy(inst)),
                false => split.in_body[value.index()] = Some(split.body.copy(inst)),
            }
        }
        [split.setup.finish(), split.body.finish()]
    }
}

struct Split<'a> {
    kernel: &'a Kernel,
    /// Whether values cross from the setup to the body as inputs, rather than as parameters.
    through_inputs: bool,
    setup: Builder,
    body: Builder,
    in_setup: Vec<Option<Value>>,
    in_body: Vec<Option<Value>>,
}

impl Split<'_> {
    /// Whether each part makes its own copy of such an instruction.
    fn is_in_both(&self, op: Op) -> bool {
        matches!(op, Op::Const(_) | Op::Pack) || self.through_inputs && matches!(op, Op::Param(_))
    }

    fn is_uniform(&self, value: Value) -> bool {
        match self.kernel[value].op {
            Op::Const(_) | Op::Param(_) => true,
            Op::Pack => self.kernel.unpack(value).iter().all(|&arg| self.is_uniform(arg)),
            _ => self.in_setup[value.index()].is_some(),
        }
    }

    /// `value` in the setup or in the body.
    fn operand(&mut self, value: Value, once: bool) -> Value {
        let inst = self.kernel[value];
        if self.is_in_both(inst.op) {
            let inst = inst.map(|arg| self.operand(arg, once));
            return if once { &mut self.setup } else { &mut self.body }.copy(inst);
        }
        match (self.in_setup[value.index()], self.in_body[value.index()]) {
            (Some(hoisted), _) if once => hoisted,
            (_, Some(copied)) => copied,
            (hoisted, None) => {
                debug_assert_ne!(inst.ty, Ty::Unit);
                self.setup.store(inst.ty.dtype(), &[hoisted.expect("an operand is defined first")]);
                let input = self.through_inputs.then(|| self.body.input(inst.ty.dtype()));
                let crossed = match input {
                    Some(input) => self.body.load(input),
                    None => self.body.param(inst.ty),
                };
                *self.in_body[value.index()].insert(crossed)
            }
        }
    }
}

impl Hoisted {
    /// The body's parameters, given the uniform inputs and the kernel's parameters as [`Kernel::eval`] takes them.
    pub fn params(&self, uniforms: &[[u64; 2]], params: &[u64]) -> smallvec::SmallVec<[u64; 8]> {
        let mut outputs: smallvec::SmallVec<[[u64; 2]; 8]> = smallvec::smallvec![[0; 2]; self.setup.outputs.len()];
        self.setup.eval(uniforms, params, &mut outputs);
        outputs.iter().map(|output| output[0]).collect()
    }
}
