//! A finished kernel, and the questions that back ends ask of it.

use std::hash::{Hash, Hasher};
use std::ops::Index;
use std::sync::{Arc, OnceLock, Weak};

use arrayvec::ArrayVec;

use super::{Closure, Cost, Inst, LoopExtent, Op, Ty, Value};
use crate::DType;
use crate::math::lane::Table;

/// The work done at one point. It holds no dead code, and it stores each output exactly once.
#[derive(Debug)]
pub struct Kernel {
    pub(super) insts: Vec<Inst>,
    pub(super) inputs: Vec<DType>,
    pub(super) params: Vec<Ty>,
    pub(super) outputs: Vec<DType>,
    closures: Vec<Arc<Closure>>,
    digest: OnceLock<[u8; 32]>,
    cost: OnceLock<Cost>,
    pub(super) loops: OnceLock<Vec<LoopExtent>>,
}

impl Kernel {
    pub(super) fn new(insts: Vec<Inst>, inputs: Vec<DType>, params: Vec<Ty>, outputs: Vec<DType>) -> Kernel {
        let closure = |inst: &Inst| if let Op::Patch(routine, _) = inst.op { routine.closure() } else { None };
        Kernel {
            closures: insts.iter().filter_map(closure).collect(),
            insts,
            inputs,
            params,
            outputs,
            digest: OnceLock::new(),
            cost: OnceLock::new(),
            loops: OnceLock::new(),
        }
    }

    /// The instructions, in order.
    #[inline]
    pub fn insts(&self) -> &[Inst] {
        &self.insts
    }

    /// The instructions, each with the value that it defines.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = (Value, &Inst)> {
        self.values_from(Value(0))
    }

    /// The same, from `first` on.
    pub fn values_from(&self, first: Value) -> impl DoubleEndedIterator<Item = (Value, &Inst)> {
        self.values_in(first.index()..self.insts.len())
    }

    /// The element type of each input.
    #[inline]
    pub fn inputs(&self) -> &[DType] {
        &self.inputs
    }

    /// The type of each run-time parameter.
    #[inline]
    pub fn params(&self) -> &[Ty] {
        &self.params
    }

    /// The element type of each output.
    #[inline]
    pub fn outputs(&self) -> &[DType] {
        &self.outputs
    }

    /// The bits of `value`, if it is a constant.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The values in the argument list of a `Patch`.
    pub fn unpack(&self, list: Value) -> ArrayVec<Value, 4> {
        unpack(&self.insts, list)
    }

    /// The same kernel with its stores moved to the end.
    pub fn storing_last(&self) -> Kernel {
        let is_store = |(_, inst): &(Value, &Inst)| inst.op.is_store();
        let (stores, rest): (Vec<_>, Vec<_>) = self.values().partition(is_store);
        let mut moved = vec![Value::default(); self.insts.len()];
        rest.iter().enumerate().for_each(|(at, (value, _))| moved[value.index()] = Value(at as u32));
        let insts = rest.into_iter().chain(stores).map(|(_, inst)| inst.map(|arg| moved[arg.index()])).collect();
        Kernel::new(insts, self.inputs.clone(), self.params.clone(), self.outputs.clone())
    }

    /// What it costs at one point.
    pub fn cost(&self) -> Cost {
        *self.cost.get_or_init(|| Cost::of(&self.insts))
    }

    /// Whether it has a [`Raise`](Op::Raise) or a [`Report`](Op::Report).
    pub fn can_raise(&self) -> bool {
        self.insts.iter().any(|inst| inst.op.raises())
    }

    /// How many tables a pass must give it: one more than the highest that it [gathers](Op::Gather) from.
    pub fn tables(&self) -> usize {
        let needed = |inst: &Inst| if let Op::Gather { table, .. } = inst.op { table as usize + 1 } else { 0 };
        self.insts.iter().map(needed).max().unwrap_or(0)
    }

    /// The closure of each of its patches that calls one. A compiler that cannot call those must refuse the kernel.
    pub fn closures(&self) -> &[Arc<Closure>] {
        &self.closures
    }

    /// Every routine that the kernel can reach, each after those that it calls.
    pub fn routines(&self) -> Vec<&'static Routine> {
        let mut found: Vec<&'static Routine> = Vec::new();
        for inst in &self.insts {
            let Op::Patch(routine, _) = inst.op else { continue };
            if !found.contains(&routine) {
                let callees = routine.kernel().routines();
                for reached in callees.into_iter().chain([routine]) {
                    if !found.contains(&reached) {
                        found.push(reached);
                    }
                }
            }
        }
        found
    }

    /// Every constant table that the kernel or its routines [look up](Op::Lookup).
    pub fn constant_tables(&self) -> Vec<&'static Table> {
        let routines = self.routines().into_iter().map(Routine::kernel);
        let mut found = Vec::new();
        for inst in routines.chain([self]).flat_map(Kernel::insts) {
            if let Op::Lookup(table) = inst.op
                && !found.contains(&table)
            {
                found.push(table);
            }
        }
        found
    }

    /// A cryptographic hash of all that the kernel computes, the same in every process.
    pub fn digest(&self) -> &[u8; 32] {
        self.digest.get_or_init(|| {
            let mut transcript = Transcript::with_capacity(32 * self.insts.len());
            (&self.inputs, &self.params, &self.outputs, self.insts.len()).hash(&mut transcript);
            for inst in &self.insts {
                inst.hash(&mut transcript);
                if let Op::Patch(routine, _) = inst.op {
                    transcript.write(routine.kernel().digest());
                }
                transcript.condense();
            }
            self.constant_tables().iter().for_each(|table| table.words.hash(&mut transcript));
            transcript.digest()
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Kernel) -> bool {
        self.insts == other.insts
            && (&self.inputs, &self.params, &self.outputs) == (&other.inputs, &other.params, &other.outputs)
    }
}

impl Index<Value> for Kernel {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}

pub(super) fn unpack(insts: &[Inst], mut list: Value) -> ArrayVec<Value, 4> {
    let mut values = ArrayVec::new();
    while let Inst { op: Op::Pack, args, .. } = insts[list.index()] {
        values.push(args[1]);
        list = args[0];
    }
    values.push(list);
    values.reverse();
    values
}

/// A cryptographic hash of `value`, the same in every process of one build.
pub fn digest(value: &impl Hash) -> [u8; 32] {
    let mut transcript = Transcript::with_capacity(256);
    value.hash(&mut transcript);
    transcript.digest()
}

/// Collects the bytes that `Hash` feeds to it, since BLAKE3 is slow on a few at a time.
struct Transcript {
    bytes: Vec<u8>,
    /// What has taken in the earlier bytes, if there were many.
    earlier: Option<Box<blake3::Hasher>>,
}

impl Transcript {
    const LONGEST: usize = 256 << 10;

    fn with_capacity(bytes: usize) -> Transcript {
        Transcript { bytes: Vec::with_capacity(bytes.min(Self::LONGEST + 256)), earlier: None }
    }

    /// Hashes the bytes so far, if they are many.
    #[inline]
    fn condense(&mut self) {
        if self.bytes.len() >= Self::LONGEST {
            self.earlier.get_or_insert_default().update(self.bytes.drain(..Self::LONGEST).as_slice());
        }
    }

    fn digest(self) -> [u8; 32] {
        self.earlier.map_or_else(|| blake3::hash(&self.bytes), |mut all| all.update(&self.bytes).finalize()).into()
    }
}

impl Hasher for Transcript {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.bytes.len() as u64
    }
}

/// The rare cases of a maths function or, in a huge formula, all of it: a kernel whose inputs and outputs all have one lane type.
///
/// There is one for each `patch` in the source and each type, shared by the whole process. Its
/// kernel is recorded when it is first needed, so a run that meets no rare case does not pay for it.
pub struct Routine {
    pub(super) name: String,
    pub(super) record: Box<dyn Fn() -> Kernel + Send + Sync>,
    pub(super) kernel: OnceLock<Arc<Kernel>>,
    pub(super) closure: Option<Weak<Closure>>,
}

impl Routine {
    /// The function that it belongs to and its type, such as `sin.f64`. Two routines may share a name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The embedder's closure that it stands for, if any. Its kernel then gives only its types.
    #[inline]
    pub fn closure(&self) -> Option<Arc<Closure>> {
        self.closure.as_ref()?.upgrade()
    }

    /// What it computes.
    #[inline]
    pub fn kernel(&self) -> &Kernel {
        self.shared()
    }

    /// The same, to share.
    #[inline]
    pub fn shared(&self) -> &Arc<Kernel> {
        self.kernel.get_or_init(|| Arc::new((self.record)()))
    }
}

impl std::fmt::Debug for Routine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Routine {}

impl Hash for Routine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
