//! Turns a kernel into steps on blocks of scratch memory, reusing each block once its value is dead.

use std::fmt;

use pointfuse_dyn::ir::{Kernel, Op, Ty, Value};

use super::CHUNK;
use crate::DType;
use crate::batch::Rare;
use crate::Tier;
use crate::batch::CpuOptions;

/// Where a value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Place {
    #[default]
    None,
    /// One chunk, which stands for every chunk.
    Uniform(u32),
    Block(u32),
    /// Not in the scratch memory, but in this array of elements of so many bytes.
    Array(u32, u8),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// A computing primitive, with the types of its result and of its first operand.
    Compute(Op, Ty, Ty),
    /// Horner's rule: the first operand times the second, plus each of this run of `Tape::addends` in turn.
    Polynomial(Ty, u32, u32),
    Copy(Ty),
    /// From this array, and whether it takes the imaginary part.
    Load(u32, DType, bool),
    Store(u32, DType),
    /// Goes to this step if no lane of the operand is true.
    Leave(u32),
    Repeat(u32),
    /// Runs this site's routine for the true lanes of the operand.
    Patch(u32),
    /// Ends the batch with this fault if any lane of the operand is true.
    Raise(u32),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub action: Action,
    pub dst: Place,
    pub src: [Place; 3],
}

/// What a uniform place is filled with.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fill {
    Bits(u64),
    Param(u32),
}

pub(super) struct Site {
    pub rare: Rare,
    pub output: u8,
    /// The arguments, then the result.
    pub places: Vec<Place>,
}

/// A kernel as the interpreter runs it.
#[derive(Default)]
pub struct Tape {
    pub(super) steps: Vec<Step>,
    pub(super) uniforms: Vec<(Fill, Ty)>,
    pub(super) sites: Vec<Site>,
    /// Uniform places.
    pub(super) addends: Vec<u32>,
    pub(super) blocks: usize,
    /// The points in a block.
    pub(super) block: usize,
}

/// A loop that has begun.
struct Open {
    running: Place,
    top: usize,
    leave: usize,
    /// The values from outside whose last use is inside.
    expiring: Vec<Value>,
    header: Value,
}

struct Writer<'a> {
    kernel: &'a Kernel,
    tape: Tape,
    places: Vec<Place>,
    /// How many uses of each value are still to come.
    uses: Vec<u32>,
    /// How many live values each block holds.
    holders: Vec<u32>,
    free: Vec<u32>,
    loops: Vec<Open>,
}

impl Tape {
    pub(crate) fn new(kernel: &Kernel, options: &CpuOptions) -> Tape {
        let mut uses = vec![0; kernel.insts().len()];
        for inst in kernel.insts().iter().filter(|inst| inst.op != Op::Pack) {
            for &arg in inst.operands() {
                match kernel[arg].op {
                    Op::Pack => kernel.unpack(arg).iter().for_each(|arg| uses[arg.index()] += 1),
                    _ => uses[arg.index()] += 1,
                }
            }
        }
        let tape = Tape { steps: Vec::with_capacity(uses.len()), ..Tape::default() };
        let mut writer = Writer {
            kernel,
            tape,
            places: vec![Place::None; uses.len()],
            uses,
            holders: Vec::new(),
            free: Vec::new(),
            loops: Vec::new(),
        };
        for (value, _) in kernel.values() {
            writer.places[value.index()] = writer.instruction(value);
        }
        // The blocks together should fit the first-level cache. A loop runs for the slowest lane of its block.
        let longest = if *options != CpuOptions::Arrays {
            CHUNK
        } else if kernel.has_loop() {
            128
        } else {
            512
        };
        let block = (32 << 10) / (8 * writer.tape.blocks.max(1)) / CHUNK * CHUNK;
        let least = if writer.tape.blocks > 1000 { CHUNK } else { 4 * CHUNK };
        Tape { block: block.max(least).min(longest), ..writer.tape }
    }
}

impl Writer<'_> {
    fn instruction(&mut self, value: Value) -> Place {
        let inst = self.kernel[value];
        let [a, b, _] = inst.args;
        let src = [0, 1, 2].map(|i| inst.operands().get(i).map_or(Place::None, |arg| self.places[arg.index()]));
        let dst = match inst.op {
            Op::Const(bits) => self.uniform(Fill::Bits(bits), inst.ty),
            Op::Unfinished | Op::Suspended => self.uniform(Fill::Bits(0), inst.ty),
            Op::Param(index) => self.uniform(Fill::Param(index), inst.ty),
            Op::Load(slot) | Op::LoadIm(slot) => {
                let (imaginary, dtype) = (matches!(inst.op, Op::LoadIm(_)), self.kernel.inputs()[slot as usize]);
                // With several outputs, one might overwrite the array before another reads it.
                match is_lane(dtype) && self.kernel.outputs().len() == 1 {
                    true => Place::Array(slot, dtype.size() as u8),
                    false => self.fresh(Action::Load(slot, dtype, imaginary), src),
                }
            }
            Op::Store(output) | Op::StorePair(output) => {
                let array = self.kernel.inputs().len() as u32 + output;
                let dtype = self.kernel.outputs()[output as usize];
                let is_fresh = a.index() + 1 == value.index() && self.is_last_use(a) && is_lane(dtype);
                // A look-up needs an aligned place for its result.
                let is_fresh = is_fresh && !matches!(self.kernel[a].op, Op::Lookup(_) | Op::Bitcast);
                match self.tape.steps.last_mut() {
                    Some(Step { action: Action::Compute(..) | Action::Polynomial(..), dst, .. })
                        if is_fresh && *dst == src[0] =>
                    {
                        *dst = Place::Array(array, dtype.size() as u8);
                        Place::None
                    }
                    _ => self.push(Action::Store(array, dtype), Place::None, src),
                }
            }
            Op::Pack | Op::Next => return Place::None,
            // A variable's block changes under its readers.
            Op::Bitcast if self.kernel[a].op != Op::State => self.shared(src[0]),
            Op::Fma if let Some(dst) = self.continued([a, b], src, inst.ty) => dst,
            Op::Bitcast | Op::State | Op::Final => {
                let dst = self.copied(a, inst.op == Op::State);
                if let (Op::State, Some(inner)) = (inst.op, self.loops.last_mut()) {
                    inner.top = self.tape.steps.len();
                }
                return dst;
            }
            Op::Patch(routine, output) => {
                let rare = match self.loops.last() {
                    Some(inner) => {
                        self.fresh(Action::Compute(Op::And, Ty::Bool, Ty::Bool), [src[0], inner.running, Place::None])
                    }
                    None => src[0],
                };
                let (dst, args) = (self.copied(b, false), self.kernel.unpack(inst.args[2]));
                let places = args.iter().map(|arg| self.places[arg.index()]).chain([dst]).collect();
                self.push(Action::Patch(self.tape.sites.len() as u32), Place::None, [rare, Place::None, Place::None]);
                self.tape.sites.push(Site { rare: Rare::new(routine, Tier::Interpreter), output, places });
                if rare != src[0] {
                    self.release(rare);
                }
                args.into_iter().chain([a]).for_each(|arg| self.used(arg));
                return dst;
            }
            Op::Loop => {
                let outer = self.loops.last().map(|outer| outer.running);
                let all = outer.unwrap_or_else(|| self.uniform(Fill::Bits(1), Ty::Bool));
                let running = self.fresh(Action::Copy(Ty::Bool), [all, Place::None, Place::None]);
                self.loops.push(Open {
                    running,
                    top: self.tape.steps.len(),
                    leave: 0,
                    expiring: Vec::new(),
                    header: value,
                });
                Place::None
            }
            Op::While => {
                let inner = self.loops.last_mut().expect("a test is in a loop");
                let running = inner.running;
                inner.leave = self.tape.steps.len() + 1;
                self.push(Action::Compute(Op::And, Ty::Bool, Ty::Bool), running, [running, src[0], Place::None]);
                self.push(Action::Leave(0), Place::None, [running, Place::None, Place::None])
            }
            Op::End => self.end(value),
            Op::Raise(fault) => self.push(Action::Raise(fault), Place::None, src),
            op => self.fresh(Action::Compute(op, inst.ty, self.kernel[a].ty), src),
        };
        inst.operands().iter().for_each(|&arg| self.used(arg));
        dst
    }

    fn end(&mut self, end: Value) -> Place {
        let kernel = self.kernel;
        let nexts = || kernel.insts()[..end.index()].iter().rev().take_while(|inst| inst.op == Op::Next);
        let running = self.loops.last().expect("an end closes a loop").running;
        // The updates take effect at once, so a variable that another takes its value from is copied first.
        let mut values = Vec::new();
        for &pointfuse_dyn::ir::Inst { args: [_, value, _], .. } in nexts() {
            let (from, is_state) = (self.places[value.index()], kernel[value].op == Op::State);
            let copy = is_state.then(|| self.fresh(Action::Copy(kernel[value].ty), [from, Place::None, Place::None]));
            values.push((from, copy));
        }
        for (next, &(from, copy)) in nexts().zip(&values) {
            let (state, ty) = (self.places[next.args[0].index()], kernel[next.args[0]].ty);
            self.push(Action::Compute(Op::Select, ty, Ty::Bool), state, [running, copy.unwrap_or(from), state]);
        }
        values.into_iter().filter_map(|(_, copy)| copy).for_each(|copy| self.release(copy));
        nexts().flat_map(|next| next.operands()).for_each(|&arg| self.used(arg));
        let inner = self.loops.pop().expect("an end closes a loop");
        self.push(Action::Repeat(inner.top as u32), Place::None, [Place::None; 3]);
        self.tape.steps[inner.leave].action = Action::Leave(self.tape.steps.len() as u32);
        inner.expiring.into_iter().for_each(|value| self.release(self.places[value.index()]));
        self.release(running);
        Place::None
    }

    /// A block that holds `value` and can be written: its own if this is its last use.
    fn copied(&mut self, value: Value, for_state: bool) -> Place {
        let from = self.places[value.index()];
        let repeating = &self.loops[..self.loops.len() - usize::from(for_state)];
        let is_local = repeating.last().is_none_or(|inner| inner.header < value);
        if is_local && self.is_last_use(value) {
            return from;
        }
        let dst = self.fresh(Action::Copy(self.kernel[value].ty), [from, Place::None, Place::None]);
        self.used(value);
        dst
    }

    /// Joins a multiply-add to the step before it, if both are rounds of Horner's rule for one polynomial.
    fn continued(&mut self, factors: [Value; 2], [a, b, addend]: [Place; 3], ty: Ty) -> Option<Place> {
        let Step { action, dst, src } = *self.tape.steps.last()?;
        let (sum, x) = if dst == a { (factors[0], b) } else { (factors[1], a) };
        let (Place::Uniform(addend), true) = (addend, self.places[sum.index()] == dst && self.is_last_use(sum)) else {
            return None;
        };
        let (start, src) = match (action, src) {
            (Action::Polynomial(_, start, _), [_, same, _]) if same == x => (start, src),
            (Action::Compute(Op::Fma, ..), [p, q, Place::Uniform(first)]) if p == x || q == x => {
                self.tape.addends.push(first);
                (self.tape.addends.len() as u32 - 1, [if p == x { q } else { p }, x, Place::None])
            }
            _ => return None,
        };
        self.tape.addends.push(addend);
        *self.tape.steps.last_mut()? =
            Step { action: Action::Polynomial(ty, start, self.tape.addends.len() as u32), dst, src };
        Some(self.shared(dst))
    }

    /// Whether the value is in a block that nothing needs after this use.
    fn is_last_use(&self, value: Value) -> bool {
        let is_alone = matches!(self.places[value.index()], Place::Block(block) if self.holders[block as usize] == 1);
        is_alone && self.uses[value.index()] == 1
    }

    /// Lets one more value be in this place.
    fn shared(&mut self, place: Place) -> Place {
        if let Place::Block(block) = place {
            self.holders[block as usize] += 1;
        }
        place
    }

    fn used(&mut self, value: Value) {
        self.uses[value.index()] -= 1;
        if self.uses[value.index()] == 0 {
            let outermost = self.loops.partition_point(|open| open.header < value);
            match self.loops.get_mut(outermost) {
                Some(open) => open.expiring.push(value),
                None => self.release(self.places[value.index()]),
            }
        }
    }

    fn release(&mut self, place: Place) {
        if let Place::Block(block) = place {
            self.holders[block as usize] -= 1;
            if self.holders[block as usize] == 0 {
                self.free.push(block);
            }
        }
    }

    fn uniform(&mut self, fill: Fill, ty: Ty) -> Place {
        self.tape.uniforms.push((fill, ty));
        Place::Uniform(self.tape.uniforms.len() as u32 - 1)
    }

    /// Adds a step whose result goes to a free block.
    fn fresh(&mut self, action: Action, src: [Place; 3]) -> Place {
        let block = self.free.pop().unwrap_or_else(|| {
            self.holders.push(0);
            self.tape.blocks += 1;
            self.tape.blocks as u32 - 1
        });
        let dst = self.shared(Place::Block(block));
        self.push(action, dst, src)
    }

    fn push(&mut self, action: Action, dst: Place, src: [Place; 3]) -> Place {
        self.tape.steps.push(Step { action, dst, src });
        dst
    }
}

/// Whether elements of this type are lanes as they stand.
fn is_lane(dtype: DType) -> bool {
    dtype.size() >= 4 && !dtype.is_complex()
}

impl fmt::Display for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "; {} blocks of {} points", self.blocks, self.block)?;
        for (at, Step { action, dst, src }) in self.steps.iter().enumerate() {
            let places: Vec<_> = [dst].into_iter().chain(src).filter(|&&place| place != Place::None).collect();
            writeln!(f, "{at:6}  {action:?} {places:?}")?;
        }
        Ok(())
    }
}
