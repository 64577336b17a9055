//! Kernels that are made of copies of another.

use arrayvec::ArrayVec;

use super::{Builder, Kernel, Op, Ty, Value};
use crate::DType;
use crate::plan::Reduction;

/// The numbers of one element: one value or, if it is complex, two.
pub type Element = ArrayVec<Value, 2>;

impl Builder {
    /// Adds the work of `kernel` on these inputs, and gives its outputs without storing them. Its parameters are
    /// declared next, and its tables are numbered from `first_table` on.
    pub fn append(&mut self, kernel: &Kernel, inputs: &[Element], first_table: u32) -> Vec<Element> {
        let params: Vec<Value> = kernel.params.iter().map(|&ty| self.param(ty)).collect();
        self.inline(kernel, inputs, &params, first_table)
    }

    /// The same with parameters that are at hand.
    fn inline(&mut self, kernel: &Kernel, inputs: &[Element], params: &[Value], first_table: u32) -> Vec<Element> {
        let mut copies = vec![Value::default(); kernel.insts.len()];
        let mut outputs = vec![Element::new(); kernel.outputs.len()];
        for (value, inst) in kernel.values() {
            let mut inst = inst.map(|operand| copies[operand.index()]);
            if let Op::Gather { table, .. } = &mut inst.op {
                *table += first_table;
            }
            match inst.op {
                Op::Load(input) => copies[value.index()] = inputs[input as usize][0],
                Op::LoadIm(input) => copies[value.index()] = inputs[input as usize][1],
                Op::Param(param) => copies[value.index()] = params[param as usize],
                Op::Store(output) | Op::StorePair(output) => {
                    outputs[output as usize].extend(inst.operands().iter().copied())
                }
                _ => copies[value.index()] = self.copy(inst),
            }
        }
        outputs
    }

    fn finish_storing(mut self, dtypes: &[DType], elements: &[Element]) -> Kernel {
        std::iter::zip(dtypes, elements).for_each(|(&dtype, element)| self.store(dtype, element));
        self.finish()
    }
}

impl Kernel {
    /// The kernel whose outputs are its inputs.
    pub fn identity(dtypes: &[DType]) -> Kernel {
        let mut builder = Builder::with_capacity(3 * dtypes.len());
        let elements: Vec<Element> = dtypes.iter().map(|&dtype| builder.load_new(dtype)).collect();
        builder.finish_storing(dtypes, &elements)
    }

    /// The same work with no inputs. Each becomes two parameters, which hold its element as [`eval`](Self::eval)
    /// takes it. The kernel must have no parameters of its own.
    pub fn with_inputs_as_params(&self) -> Kernel {
        self.with_params_for_inputs(|_| 2)
    }

    /// The same with one parameter for each real input, and two for each complex one.
    pub fn with_parts_as_params(&self) -> Kernel {
        self.with_params_for_inputs(DType::parts)
    }

    fn with_params_for_inputs(&self, count: fn(DType) -> usize) -> Kernel {
        let mut builder = Builder::with_capacity(self.insts.len() + 2 * self.inputs.len());
        let params = |&dtype: &DType| (0..count(dtype)).map(|_| builder.param(Ty::of(dtype))).collect();
        let inputs: Vec<Element> = self.inputs.iter().map(params).collect();
        let outputs = builder.append(self, &inputs, 0);
        builder.finish_storing(&self.outputs, &outputs)
    }

    /// The same work in a kernel that has other `inputs`: what was input `i` becomes input `reads[i]`. Its output `j` is
    /// what was output `order[j]`, and all are stored last.
    pub fn rewired(&self, inputs: &[DType], reads: &[usize], order: &[usize]) -> Kernel {
        let mut builder = Builder::with_capacity(self.insts.len() + inputs.len());
        let inputs: Vec<Element> = inputs.iter().map(|&dtype| builder.load_new(dtype)).collect();
        let outputs = builder.append(self, &Vec::from_iter(reads.iter().map(|&input| inputs[input].clone())), 0);
        order.iter().for_each(|&output| builder.store(self.outputs[output], &outputs[output]));
        builder.finish()
    }

    /// The kernel that has just these of the outputs, in this order. It has just the inputs that it still reads, and
    /// their old positions are returned with it. It has the same parameters, and raises the same faults.
    pub fn keeping(&self, outputs: &[usize]) -> (Kernel, Vec<usize>) {
        let with_inputs = |is_kept: &[bool]| {
            let mut builder = Builder::with_capacity(self.insts.len());
            let input = |(&dtype, &is_kept): (&DType, &bool)| match is_kept {
                true => builder.load_new(dtype),
                false => [builder.constant(Ty::of(dtype), 0); 2].into(),
            };
            let inputs: Vec<Element> = self.inputs.iter().zip(is_kept).map(input).collect();
            let all = builder.append(self, &inputs, 0);
            outputs.iter().for_each(|&output| builder.store(self.outputs[output], &all[output]));
            builder.finish()
        };
        let mut is_read = vec![false; self.inputs.len()];
        for inst in with_inputs(&vec![true; self.inputs.len()]).insts {
            if let Op::Load(input) | Op::LoadIm(input) = inst.op {
                is_read[input as usize] = true;
            }
        }
        (with_inputs(&is_read), (0..is_read.len()).filter(|&input| is_read[input]).collect())
    }

    /// The kernel that computes `count` neighbouring terms of `reductions` and combines them, in the order of their
    /// tree. Its inputs are those that all the terms `share`, then the others for the first term, then for the second,
    /// and so on.
    pub fn combining(&self, count: usize, share: &[bool], reductions: &[&Reduction]) -> Kernel {
        let mut builder = Builder::with_capacity(count * (self.insts.len() + 4));
        let params: Vec<Value> = self.params.iter().map(|&ty| builder.param(ty)).collect();
        let shared = Vec::from_iter(
            self.inputs.iter().zip(share).map(|(&dtype, is_shared)| is_shared.then(|| builder.load_new(dtype))),
        );
        let root = self.subtree(&mut builder, count, reductions, &params, &shared);
        builder.finish_storing(&self.outputs, &root)
    }

    fn subtree(
        &self,
        builder: &mut Builder,
        count: usize,
        reductions: &[&Reduction],
        params: &[Value],
        shared: &[Option<Element>],
    ) -> Vec<Element> {
        if count == 1 {
            let input = |(&dtype, shared): (&DType, &Option<Element>)| {
                shared.clone().unwrap_or_else(|| builder.load_new(dtype))
            };
            let inputs: Vec<Element> = self.inputs.iter().zip(shared).map(input).collect();
            return builder.inline(self, &inputs, params, 0);
        }
        let left_count = count.next_power_of_two() / 2;
        let [mut left, mut right] = [left_count, count - left_count]
            .map(|count| self.subtree(builder, count, reductions, params, shared).into_iter());
        let combine = |reduction: &&Reduction| {
            let fields = reduction.fields().len();
            let both: Vec<Element> = left.by_ref().take(fields).chain(right.by_ref().take(fields)).collect();
            builder.append(reduction.combine(), &both, 0)
        };
        reductions.iter().flat_map(combine).collect()
    }
}
