//! Chooses machine instructions for one step of a kernel.
//!
//! A step has several vectors of points, and each primitive is written out for all of them before the next, so that
//! their latencies overlap. Lanes are *narrow*, with 32 bits, or *wide*, and a wide value takes twice as many vectors.
//!
//! The target adds these methods to [`Selector`]:
//!
//! - for numbers, `compute`, `gather`, `gather_by_bytes`, `shift` and `write`;
//! - for masks, `nonzero`, `positive`, `resized`, `both`, `recompared`, `blend`, `blend_masks`, `branch` and `tally`;
//! - to move lanes, `pick`, `quickest_order`, `zip` and `unzip`;
//! - for short lanes, `short_operation`, `short_shift`, `short_copies`, `widen_bytes` and `low_bytes`.

mod control;
mod fold;
mod memory;
mod scan;
mod short;
mod uniform;

use std::cell::OnceCell;

use arrayvec::ArrayVec;
use foldhash::HashMap;
use pointfuse_dyn::ir::{self, Kernel, Op, Table, Ty, Value};
pub use short::{ShortLanes, ShortOp};

use super::inst::{Action, Inst, Memory, NONE, Patch, Virtual};
use super::vectorise::Vectorised;
use crate::batch::BatchLayout;

/// The instructions of one step.
pub struct Selected {
    pub insts: Vec<Inst>,
    pub virtuals: Vec<Definition>,
    pub pool: Vec<u8>,
    pub patches: Vec<Patch>,
}

/// Where a virtual register's value comes from.
#[derive(Clone, Copy, Default)]
pub struct Definition {
    /// The place of a constant or a parameter.
    pub memory: Option<Memory>,
    /// For any other value, the position of its instruction.
    position: u32,
    /// Whether it needs a mask register.
    pub is_mask: bool,
}

/// The virtual registers that hold one value for all the interleaved points. Each is a *part* of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vectors {
    pub first: Virtual,
    /// The distance between its registers: 0 if one serves for all.
    pub stride: u8,
    /// A truth value has the lanes of the numbers that it came from.
    pub wide: bool,
    pub has_one_use: bool,
}

impl Vectors {
    pub fn new(first: Virtual, wide: bool) -> Vectors {
        Vectors { first, stride: 1, wide, has_one_use: false }
    }

    pub fn uniform(first: Virtual, wide: bool) -> Vectors {
        Vectors { stride: 0, ..Vectors::new(first, wide) }
    }

    pub fn part(self, index: u32) -> Virtual {
        self.first + u32::from(self.stride) * index
    }

    pub fn is_uniform(self) -> bool {
        self.stride == 0
    }
}

/// For each lane of a vector, the register and the lane that it comes from.
pub type Picks = ArrayVec<(Virtual, usize), 16>;

pub struct Selector<'a> {
    pub kernel: &'a Kernel,
    layout: &'a BatchLayout,
    pub shape: Vectorised,
    /// The points of the step that come before the interleaved ones.
    done: usize,
    /// For each value of the kernel, how often it is used, and its registers.
    uses: Vec<u32>,
    values: Vec<Vectors>,
    /// Whether each is the same in every lane. It is worked out only for a kernel that gathers.
    uniform: OnceCell<Vec<bool>>,
    pub out: Selected,
    pub constants: HashMap<(u64, bool), Virtual>,
    constant_vectors: HashMap<[u8; 64], Virtual>,
    /// The tables in the pool, with their offsets.
    tables: Vec<(&'static Table, u32)>,
    /// The same for tables whose entries have been put side by side, in rows.
    row_tables: HashMap<[&'static Table; 2], u32>,
    /// Instructions before this position lie beyond a loop's edge, and are neither moved here nor shared.
    fence: usize,
    /// What the target has made of a register since the fence, by that register and by purpose.
    derived: HashMap<(Virtual, usize), Vectors>,
    loops: Vec<control::OpenLoop<'a>>,
    trees: Vec<fold::Tree>,
    held: scan::Held,
}

/// Whether there can be code of `kernel` for batches of this layout.
pub(crate) fn supports(kernel: &Kernel, layout: &BatchLayout) -> bool {
    if layout.has_short_lanes { ShortLanes::of(kernel, layout).is_some() } else { fold::supports(kernel, layout) }
}

pub fn select(kernel: &Kernel, layout: &BatchLayout, shape: Vectorised) -> Selected {
    let mut uses = vec![0; kernel.insts().len()];
    kernel.insts().iter().flat_map(ir::Inst::operands).for_each(|arg| uses[arg.index()] += 1);
    let room = (uses.len() + 8) * (64 * shape.interleaved / shape.unit.bits).min(6);
    let mut virtuals = Vec::with_capacity(room);
    virtuals.push(Definition::default());
    let mut selector = Selector {
        kernel,
        layout,
        shape,
        done: 0,
        values: vec![Vectors::default(); uses.len()],
        uses,
        uniform: OnceCell::new(),
        out: Selected { insts: Vec::with_capacity(room), virtuals, pool: Vec::new(), patches: Vec::new() },
        constants: HashMap::default(),
        constant_vectors: HashMap::default(),
        tables: Vec::new(),
        fence: 0,
        derived: HashMap::default(),
        loops: Vec::new(),
        trees: fold::trees(layout),
        held: scan::Held::default(),
        row_tables: HashMap::default(),
    };
    if let Some(lanes) = ShortLanes::of(kernel, layout) {
        selector.in_short_lanes(&lanes);
        return selector.out;
    }
    if let Some(scanning) = layout.scanning {
        selector.scan(scanning);
        return selector.out;
    }
    loop {
        kernel.values().for_each(|(value, inst)| selector.primitive(value, inst));
        if selector.done + shape.interleaved >= shape.step {
            return selector.out;
        }
        selector.done = (selector.done + shape.interleaved).min(shape.step - shape.interleaved);
        selector.values.fill(Vectors::default());
    }
}

impl Selector<'_> {
    fn primitive(&mut self, value: Value, inst: &ir::Inst) {
        let [a, b, _] = inst.args;
        let result = match inst.op {
            // It has been written along with an earlier instruction.
            _ if self.vectors(value).first != NONE => return,
            Op::Const(_) | Op::Param(_) if inst.ty == Ty::Bool => return,
            Op::Const(bits) => self.constant(bits, inst.ty.is_wide()),
            Op::Param(index) => self.param(index, inst.ty.is_wide()),
            Op::Load(slot) => self.load(slot, false),
            Op::LoadIm(slot) => self.load(slot, true),
            Op::Gather { table, dtype, imaginary } => self.element_of(table, dtype, imaginary, a),
            Op::Store(slot) | Op::StorePair(slot) => return self.store(slot as usize, a, b),
            Op::Bitcast => {
                self.uses[value.index()] += u32::from(!self.vectors(a).has_one_use);
                self.vectors(a)
            }
            Op::Pack | Op::State | Op::Next | Op::Final | Op::Unfinished | Op::Suspended => return,
            Op::Patch(..) | Op::Raise(_) | Op::Report | Op::Loop | Op::While | Op::End => {
                return self.control(value, inst);
            }
            _ => self.compute(value, inst),
        };
        self.define(value, result);
    }

    pub fn define(&mut self, value: Value, vectors: Vectors) {
        self.values[value.index()] = Vectors { has_one_use: self.uses[value.index()] == 1, ..vectors };
    }

    pub fn vectors(&self, value: Value) -> Vectors {
        self.values[value.index()]
    }

    /// The operand of `value`, if `op` gives that.
    pub fn under(&self, op: Op, value: Value) -> Option<Value> {
        (self.kernel[value].op == op).then_some(self.kernel[value].args[0])
    }

    /// How many instructions use a value.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "no pattern of NEON's looks ahead"))]
    pub fn uses(&self, value: Value) -> u32 {
        self.uses[value.index()]
    }

    /// Adds an action that has no sources and no result.
    fn mark(&mut self, action: Action) {
        self.out.insts.push(Inst::new(action, NONE, NONE));
    }

    /// The position of the instruction that defines a register.
    pub fn position(&self, register: Virtual) -> usize {
        self.out.virtuals[register as usize].position as usize
    }

    /// The instruction that defines a register, unless that is a constant or lies beyond a loop's edge.
    pub fn definition(&self, register: Virtual) -> Option<Inst> {
        let is_computed = self.out.virtuals[register as usize].memory.is_none();
        (is_computed && self.position(register) >= self.fence).then(|| self.out.insts[self.position(register)])
    }

    /// Whether the instructions that compute a value may move here, to its only use.
    pub fn is_local(&self, value: Vectors) -> bool {
        value.has_one_use && !value.is_uniform() && self.position(value.first) >= self.fence
    }

    /// The vectors that a value takes.
    pub fn parts(&self, wide: bool) -> u32 {
        (self.shape.interleaved >> self.lanes(wide).trailing_zeros()) as u32
    }

    pub fn lanes(&self, wide: bool) -> usize {
        self.shape.unit.bits >> (self.shape.narrow_bits.trailing_zeros() + u32::from(wide))
    }

    /// Does `work` with values of one vector each.
    pub fn on_one_vector<T>(&mut self, wide: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let interleaved = self.shape.interleaved;
        self.shape.interleaved = self.lanes(wide);
        let result = work(self);
        self.shape.interleaved = interleaved;
        result
    }

    /// Whether the interleaved points are a whole number of narrow vectors.
    pub fn has_narrow_lanes(&self) -> bool {
        self.parts(true).is_multiple_of(2)
    }

    /// So many new registers, to be defined by [`put`](Self::put).
    #[inline]
    fn fresh(&mut self, count: u32, is_mask: bool) -> Virtual {
        let (first, is_mask) = (self.out.virtuals.len(), is_mask && self.shape.unit.mask_registers != 0);
        self.out.virtuals.resize(first + count as usize, Definition { is_mask, ..Definition::default() });
        first as Virtual
    }

    #[inline]
    fn put(&mut self, result: Virtual, inst: Inst) -> Virtual {
        self.out.virtuals[result as usize].position = self.out.insts.len() as u32;
        self.out.insts.push(Inst { result, ..inst });
        result
    }

    /// One instruction, into a new register.
    pub fn one(&mut self, is_mask: bool, inst: Inst) -> Virtual {
        let result = self.fresh(1, is_mask);
        self.put(result, inst)
    }

    /// A value whose parts are each defined by the instruction that `make` gives.
    #[inline]
    pub fn each(&mut self, wide: bool, is_mask: bool, mut make: impl FnMut(&mut Self, u32) -> Inst) -> Vectors {
        let value = Vectors::new(self.fresh(self.parts(wide), is_mask), wide);
        for part in 0..self.parts(wide) {
            let inst = make(self, part);
            self.put(value.part(part), inst);
        }
        value
    }

    /// The value in registers of its own. It costs nothing where the original has no later use.
    fn copy(&mut self, action: Action, value: Vectors) -> Vectors {
        let is_mask = self.out.virtuals[value.first as usize].is_mask;
        self.each(value.wide, is_mask, |_, i| Inst::copy(action, value.part(i)))
    }

    /// What `make` derives from a value, such as an index that the look-ups in several tables share.
    pub fn derive(&mut self, index: Vectors, purpose: usize, make: impl FnOnce(&mut Self) -> Vectors) -> Vectors {
        if let Some(&known) = self.derived.get(&(index.first, purpose)) {
            return known;
        }
        let made = make(self);
        self.derived.insert((index.first, purpose), made);
        made
    }

    /// A truth value as a mask over lanes of the given width.
    pub fn mask(&mut self, value: Value, wide: bool) -> Vectors {
        match self.kernel[value].op {
            Op::Const(bits) => self.constant_mask(bits != 0, wide),
            Op::Param(index) => {
                let flag = self.param(index, wide);
                self.nonzero(flag)
            }
            _ => self.resized(self.vectors(value), wide),
        }
    }

    /// Whether a truth value's lanes are wide. One that has no registers suits the kernel's numbers.
    pub fn is_wide_mask(&self, value: Value) -> bool {
        match self.vectors(value) {
            Vectors { first: NONE, .. } => !self.has_narrow_lanes(),
            vectors => vectors.wide,
        }
    }

    fn constant_mask(&mut self, value: bool, wide: bool) -> Vectors {
        let flag = self.constant(value.into(), wide);
        self.nonzero(flag)
    }
}
