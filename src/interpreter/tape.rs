//! Turns a kernel into instructions on blocks of scratch memory, reusing each block once its value is dead.

use std::fmt;

use pointfuse_dyn::ir::{Inst, Kernel, Op, Ty, Value};

use super::CHUNK;
use crate::DType;
use crate::Tier;
use crate::batch::{CpuOptions, RoutineCall};

/// Where a value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Location {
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
    /// A computing primitive, with the type of its result and the type that its first operand is `from`.
    Compute {
        op: Op,
        ty: Ty,
        from: Ty,
    },
    /// Horner's rule: the first operand times the second, plus each of this run of `Tape::addends` in turn.
    Polynomial {
        ty: Ty,
        start: u32,
        end: u32,
    },
    Copy(Ty),
    Load {
        dtype: DType,
        imaginary: bool,
    },
    Store(DType),
    /// Goes to this instruction if no lane of the operand is true.
    Leave(u32),
    Repeat(u32),
    /// Runs this patch's routine for the true lanes of the operand.
    Patch(u32),
    /// Ends the batch with this fault if any lane of the operand is true.
    Raise(u32),
    /// The same, with the number and the detail in the next two operands, which have these types.
    Report([Ty; 2]),
}

/// The conjunction of two truth values.
const BOTH: Action = Action::Compute { op: Op::And, ty: Ty::Bool, from: Ty::Bool };

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub action: Action,
    pub dst: Location,
    pub src: [Location; 3],
}

/// What a uniform location is filled with.
#[derive(Clone, Copy, Debug)]
pub(super) enum Uniform {
    Bits(u64),
    Param(u32),
}

/// A call of a routine for the rare lanes.
pub(super) struct Patch {
    pub call: RoutineCall,
    /// The arguments, then the result.
    pub locations: Vec<Location>,
}

/// A kernel as the interpreter runs it.
#[derive(Default)]
pub struct Tape {
    pub(super) instructions: Vec<Instruction>,
    pub(super) uniforms: Vec<(Uniform, Ty)>,
    pub(super) patches: Vec<Patch>,
    /// Uniform locations.
    pub(super) addends: Vec<u32>,
    pub(super) blocks: usize,
    pub(super) block_points: usize,
}

/// A loop that has begun.
struct OpenLoop {
    running: Location,
    top: usize,
    leave: usize,
    /// The values from outside whose last use is inside.
    expiring: Vec<Value>,
    header: Value,
}

struct Writer<'a> {
    kernel: &'a Kernel,
    tape: Tape,
    locations: Vec<Location>,
    /// How many uses of each value are still to come.
    uses: Vec<u32>,
    /// How many live values each block holds.
    holders: Vec<u32>,
    free: Vec<u32>,
    loops: Vec<OpenLoop>,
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
        let tape = Tape { instructions: Vec::with_capacity(uses.len()), ..Tape::default() };
        let mut writer = Writer {
            kernel,
            tape,
            locations: vec![Location::None; uses.len()],
            uses,
            holders: Vec::new(),
            free: Vec::new(),
            loops: Vec::new(),
        };
        for (value, _) in kernel.values() {
            writer.locations[value.index()] = writer.instruction(value);
        }
        Tape { block_points: block_points(kernel, *options, writer.tape.blocks), ..writer.tape }
    }
}

/// The points in each of so many blocks: as many as let them all fit the first-level cache, within limits.
fn block_points(kernel: &Kernel, options: CpuOptions, blocks: usize) -> usize {
    const CACHE_BYTES: usize = 32 << 10;
    /// With more blocks than this, keeping them small matters more than sharing each dispatch among several chunks.
    const MANY_BLOCKS: usize = 1000;
    let most = match options {
        // A loop runs for the slowest lane of its block.
        CpuOptions::Arrays if kernel.has_loop() => 8 * CHUNK,
        CpuOptions::Arrays => 32 * CHUNK,
        CpuOptions::FewPoints | CpuOptions::OnePoint => CHUNK,
    };
    let fewest = if blocks > MANY_BLOCKS { CHUNK } else { 4 * CHUNK };
    let fitting = CACHE_BYTES / (size_of::<u64>() * blocks.max(1)) / CHUNK * CHUNK;
    fitting.max(fewest).min(most)
}

impl Writer<'_> {
    fn instruction(&mut self, value: Value) -> Location {
        let inst = self.kernel[value];
        let [a, b, c] = inst.args;
        let src = [0, 1, 2].map(|i| inst.operands().get(i).map_or(Location::None, |arg| self.locations[arg.index()]));
        let dst = match inst.op {
            Op::Const(bits) => self.uniform(Uniform::Bits(bits), inst.ty),
            Op::Unfinished | Op::Suspended => self.uniform(Uniform::Bits(0), inst.ty),
            Op::Param(index) => self.uniform(Uniform::Param(index), inst.ty),
            Op::Load(slot) | Op::LoadIm(slot) => {
                let (imaginary, dtype) = (matches!(inst.op, Op::LoadIm(_)), self.kernel.inputs()[slot as usize]);
                // With several outputs, one might overwrite the array before another reads it.
                let array = Location::Array(slot, dtype.size() as u8);
                match is_lane(dtype) && self.kernel.outputs().len() == 1 {
                    true => array,
                    false => self.fresh(Action::Load { dtype, imaginary }, one(array)),
                }
            }
            Op::Store(output) | Op::StorePair(output) => {
                let dtype = self.kernel.outputs()[output as usize];
                let array = Location::Array(self.kernel.inputs().len() as u32 + output, dtype.size() as u8);
                let is_fresh = a.index() + 1 == value.index() && self.is_last_use(a) && is_lane(dtype);
                // A look-up needs an aligned location for its result.
                let is_fresh =
                    is_fresh && !matches!(self.kernel[a].op, Op::Lookup(_) | Op::Gather { .. } | Op::Bitcast);
                match self.tape.instructions.last_mut() {
                    Some(Instruction { action: Action::Compute { .. } | Action::Polynomial { .. }, dst, .. })
                        if is_fresh && *dst == src[0] =>
                    {
                        *dst = array
                    }
                    _ => _ = self.push(Action::Store(dtype), array, src),
                }
                Location::None
            }
            Op::Pack | Op::Next => return Location::None,
            // A variable's block changes under its readers.
            Op::Bitcast if self.kernel[a].op != Op::State => self.shared(src[0]),
            Op::Bitcast | Op::State | Op::Final => {
                let dst = self.copied(a, inst.op == Op::State);
                if let (Op::State, Some(inner)) = (inst.op, self.loops.last_mut()) {
                    inner.top = self.tape.instructions.len();
                }
                return dst;
            }
            Op::Patch(routine, output) => {
                let rare = match self.loops.last() {
                    Some(inner) => self.fresh(BOTH, [src[0], inner.running, Location::None]),
                    None => src[0],
                };
                let (dst, args) = (self.copied(b, false), self.kernel.unpack(inst.args[2]));
                let locations = args.iter().map(|arg| self.locations[arg.index()]).chain([dst]).collect();
                self.push(Action::Patch(self.tape.patches.len() as u32), Location::None, one(rare));
                let call = RoutineCall::new(routine, vec![output], Tier::Interpreter, super::compile);
                self.tape.patches.push(Patch { call, locations });
                if rare != src[0] {
                    self.release(rare);
                }
                args.into_iter().chain([a]).for_each(|arg| self.used(arg));
                return dst;
            }
            Op::Loop => {
                let outer = self.loops.last().map(|outer| outer.running);
                let all = outer.unwrap_or_else(|| self.uniform(Uniform::Bits(1), Ty::Bool));
                let running = self.fresh(Action::Copy(Ty::Bool), one(all));
                self.loops.push(OpenLoop {
                    running,
                    top: self.tape.instructions.len(),
                    leave: 0,
                    expiring: Vec::new(),
                    header: value,
                });
                Location::None
            }
            Op::While => {
                let inner = self.loops.last_mut().expect("a test is in a loop");
                let running = inner.running;
                inner.leave = self.tape.instructions.len() + 1;
                self.push(BOTH, running, [running, src[0], Location::None]);
                self.push(Action::Leave(0), Location::None, one(running))
            }
            Op::End => self.end(),
            Op::Raise(fault) => self.push(Action::Raise(fault), Location::None, src),
            Op::Report => self.push(Action::Report([b, c].map(|arg| self.kernel[arg].ty)), Location::None, src),
            op => {
                let extended = if op == Op::Fma { self.extend_polynomial([a, b], src, inst.ty) } else { None };
                extended
                    .unwrap_or_else(|| self.fresh(Action::Compute { op, ty: inst.ty, from: self.kernel[a].ty }, src))
            }
        };
        inst.operands().iter().for_each(|&arg| self.used(arg));
        dst
    }

    fn end(&mut self) -> Location {
        let (kernel, &OpenLoop { running, header, .. }) =
            (self.kernel, self.loops.last().expect("an end closes a loop"));
        let nexts = || kernel.insts()[kernel.loop_at(header.index()).updates.clone()].iter();
        // The updates take effect at once, so a variable that another takes its value from is copied first.
        let mut values = Vec::new();
        for &Inst { args: [_, value, _], .. } in nexts() {
            let (from, is_state) = (self.locations[value.index()], kernel[value].op == Op::State);
            let copy = is_state.then(|| self.fresh(Action::Copy(kernel[value].ty), one(from)));
            values.push((from, copy));
        }
        for (next, &(from, copy)) in nexts().zip(&values) {
            let (state, ty) = (self.locations[next.args[0].index()], kernel[next.args[0]].ty);
            self.push(
                Action::Compute { op: Op::Select, ty, from: Ty::Bool },
                state,
                [running, copy.unwrap_or(from), state],
            );
        }
        values.into_iter().filter_map(|(_, copy)| copy).for_each(|copy| self.release(copy));
        nexts().flat_map(|next| next.operands()).for_each(|&arg| self.used(arg));
        let inner = self.loops.pop().expect("an end closes a loop");
        self.push(Action::Repeat(inner.top as u32), Location::None, [Location::None; 3]);
        self.tape.instructions[inner.leave].action = Action::Leave(self.tape.instructions.len() as u32);
        inner.expiring.into_iter().for_each(|value| self.release(self.locations[value.index()]));
        self.release(running);
        Location::None
    }

    /// A block that holds `value` and can be written: its own if this is its last use.
    fn copied(&mut self, value: Value, for_state: bool) -> Location {
        let from = self.locations[value.index()];
        let repeating = &self.loops[..self.loops.len() - usize::from(for_state)];
        let is_local = repeating.last().is_none_or(|inner| inner.header < value);
        if is_local && self.is_last_use(value) {
            return from;
        }
        let dst = self.fresh(Action::Copy(self.kernel[value].ty), one(from));
        self.used(value);
        dst
    }

    /// Joins a multiply-add to the instruction before it, if both are rounds of Horner's rule for one polynomial.
    fn extend_polynomial(&mut self, factors: [Value; 2], [a, b, addend]: [Location; 3], ty: Ty) -> Option<Location> {
        let Instruction { action, dst, src } = *self.tape.instructions.last()?;
        let (sum, x) = if dst == a { (factors[0], b) } else { (factors[1], a) };
        let (Location::Uniform(addend), true) = (addend, self.locations[sum.index()] == dst && self.is_last_use(sum))
        else {
            return None;
        };
        let (start, src) = match (action, src) {
            (Action::Polynomial { start, .. }, [_, same, _]) if same == x => (start, src),
            (Action::Compute { op: Op::Fma, .. }, [p, q, Location::Uniform(first)]) if p == x || q == x => {
                self.tape.addends.push(first);
                (self.tape.addends.len() as u32 - 1, [if p == x { q } else { p }, x, Location::None])
            }
            _ => return None,
        };
        self.tape.addends.push(addend);
        *self.tape.instructions.last_mut()? =
            Instruction { action: Action::Polynomial { ty, start, end: self.tape.addends.len() as u32 }, dst, src };
        Some(self.shared(dst))
    }

    /// Whether the value is in a block that nothing needs after this use.
    fn is_last_use(&self, value: Value) -> bool {
        let is_alone =
            matches!(self.locations[value.index()], Location::Block(block) if self.holders[block as usize] == 1);
        is_alone && self.uses[value.index()] == 1
    }

    /// Lets one more value be in this location.
    fn shared(&mut self, location: Location) -> Location {
        if let Location::Block(block) = location {
            self.holders[block as usize] += 1;
        }
        location
    }

    fn used(&mut self, value: Value) {
        self.uses[value.index()] -= 1;
        if self.uses[value.index()] == 0 {
            let outermost = self.loops.partition_point(|open| open.header < value);
            match self.loops.get_mut(outermost) {
                Some(open) => open.expiring.push(value),
                None => self.release(self.locations[value.index()]),
            }
        }
    }

    fn release(&mut self, location: Location) {
        if let Location::Block(block) = location {
            self.holders[block as usize] -= 1;
            if self.holders[block as usize] == 0 {
                self.free.push(block);
            }
        }
    }

    fn uniform(&mut self, uniform: Uniform, ty: Ty) -> Location {
        self.tape.uniforms.push((uniform, ty));
        Location::Uniform(self.tape.uniforms.len() as u32 - 1)
    }

    /// Adds an instruction whose result goes to a free block.
    fn fresh(&mut self, action: Action, src: [Location; 3]) -> Location {
        let block = self.free.pop().unwrap_or_else(|| {
            self.holders.push(0);
            self.tape.blocks += 1;
            self.tape.blocks as u32 - 1
        });
        let dst = self.shared(Location::Block(block));
        self.push(action, dst, src)
    }

    fn push(&mut self, action: Action, dst: Location, src: [Location; 3]) -> Location {
        self.tape.instructions.push(Instruction { action, dst, src });
        dst
    }
}

/// The sources of an instruction that has one.
fn one(source: Location) -> [Location; 3] {
    [source, Location::None, Location::None]
}

/// Whether elements of this type are lanes as they stand.
fn is_lane(dtype: DType) -> bool {
    dtype.size() >= 4 && !dtype.is_complex()
}

impl fmt::Display for Tape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "; {} blocks of {} points", self.blocks, self.block_points)?;
        for (at, Instruction { action, dst, src }) in self.instructions.iter().enumerate() {
            let locations: Vec<_> =
                [dst].into_iter().chain(src).filter(|&&location| location != Location::None).collect();
            writeln!(f, "{at:6}  {action:?} {locations:?}")?;
        }
        Ok(())
    }
}
