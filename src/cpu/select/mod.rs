//! Runs a pass that finds order statistics.
//!
//! For each statistic, the kernel gives an integer *key* at every point, and the *rank* of the key that is wanted. The
//! points that go into one result are a *row*. Several statistics may have the same keys, which are then called a *set*.
//!
//! | File | Job |
//! |---|---|
//! | `source` | Runs the kernel, for the keys alone or for the ranks alone |
//! | `long_rows` | Narrows a row that is too long for the cache down to the keys that may be wanted |
//! | `search` | Finds the wanted keys among keys that are in memory |
//! | `vectors` | The inner loops of both |

mod long_rows;
mod search;
mod source;
mod vectors;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use pointfuse_dyn::ir::{Op, Value};
use pointfuse_dyn::plan::Reduction;

use self::search::{find, room_for};
use self::source::Source;
use self::vectors::{Key, Wanted};
use super::device::{Plan, SharedPass};
use super::threads::{Cost, Work};
use super::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::array::Scratch;
use crate::array::copy::{Run, scatter};
use crate::array::nest::Operand;
use crate::array::shape::{Dims, dims, index_of};
use crate::batch::HostTable;
use crate::monitor::Control;
use crate::run::{Pass, PassLayout};
use crate::{DType, Result, Tier};

/// The keys of a row are all held at once if they have at most so many bytes. With the room for the search, that is
/// the size of a second-level cache.
const LONGEST_HELD: usize = 384 << 10;
/// The bytes of keys that are computed at once, if rows are shorter than that.
const BLOCK_BYTES: usize = 8 << 10;
/// With fewer long rows than this for each thread, the threads share each row.
const LONG_ROWS_EACH: usize = 4;
/// The nanoseconds that a search takes for each row, and for each byte of its keys.
const SEARCHING: f64 = 80.0;
const SEARCHING_EACH: f64 = 0.04;

/// The plan of a pass that has order statistics among its reductions.
pub(super) struct Select {
    layout: Arc<PassLayout>,
    narrow: Option<Statistics<i32>>,
    wide: Option<Statistics<i64>>,
    /// A pass for its other reductions.
    others: Option<(Arc<PassLayout>, Plan)>,
}

/// The order statistics of a pass that have one type of key.
struct Statistics<K> {
    tier: Tier,
    /// The shape of the results, and the points of each row.
    shape: Dims<usize>,
    terms: usize,
    /// It has an output for each set.
    keys: Source,
    /// It has a point for each row, and an output for each statistic.
    ranks: Source,
    /// The numbers of the statistics of each set.
    sets: Vec<Vec<usize>>,
    /// Where each statistic goes.
    outputs: Vec<Operand>,
    key_type: PhantomData<K>,
}

/// The reductions of a pass, each with the kernel's outputs that are its fields.
fn fields_of(layout: &PassLayout) -> impl Iterator<Item = (&'static Reduction, Range<usize>)> {
    layout.reductions.iter().scan(0..0, |fields, &reduction| {
        *fields = fields.end..fields.end + reduction.fields().len();
        Some((reduction, fields.clone()))
    })
}

impl Select {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Select> {
        let (reductions, fields): (Vec<_>, Vec<_>) = fields_of(layout).filter(|(own, _)| !own.selects()).unzip();
        let mut others = None;
        if !reductions.is_empty() {
            let outputs = Vec::from_iter(fields.into_iter().flatten());
            let derived = kernel.derived(Rewrite::Keeping(outputs.clone()))?;
            let mut part = PassLayout { reductions, inputs: derived.kept_inputs.len(), ..(**layout).clone() };
            let operands = derived.kept_inputs.iter().copied().chain(outputs.iter().map(|at| layout.inputs + at));
            part.nest.operands = operands.map(|at| layout.nest.operands[at].clone()).collect();
            let part = Arc::new(part);
            others = Some((part.clone(), Plan::new(&derived.main, &part, picker)?));
        }
        let narrow = Statistics::new(DType::I32, kernel, layout, picker)?;
        let wide = Statistics::new(DType::I64, kernel, layout, picker)?;
        Ok(Select { layout: layout.clone(), narrow, wide, others })
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        // The monitor expects the points once, and each part goes over them.
        let parts = [self.narrow.is_some(), self.wide.is_some(), self.others.is_some()];
        pass.control().expect((parts.into_iter().filter(|&is_there| is_there).count() - 1) * self.layout.points());
        if let Some((layout, plan)) = &self.others {
            // SAFETY: the layout has some of the pass's operands, over the same points.
            plan.run(&unsafe { Pass::new(layout, pass.starts(), pass.params(), pass.control(), pass.faults()) })?;
        }
        let tables = HostTable::all_of(pass);
        let shared = SharedPass::new(pass, &tables);
        self.narrow.iter().try_for_each(|statistics| statistics.run(shared))?;
        self.wide.iter().try_for_each(|statistics| statistics.run(shared))
    }
}

impl<K: Key> Statistics<K> {
    /// Those whose keys have the type `dtype`, if there are any.
    fn new(dtype: DType, kernel: &CpuKernel, layout: &PassLayout, picker: &mut CodePicker) -> Result<Option<Self>> {
        let own = fields_of(layout).filter(|(reduction, _)| reduction.selects() && reduction.fields()[0] == dtype);
        let key_outputs = Vec::from_iter(own.map(|(_, fields)| fields.start));
        if key_outputs.is_empty() {
            return Ok(None);
        }
        let mut stored = vec![Value::default(); layout.outputs().len()];
        for inst in kernel.kernel.insts() {
            if let Op::Store(output) = inst.op {
                stored[output as usize] = inst.args[0];
            }
        }
        let (mut sets, mut set_outputs, mut set_of) = (Vec::<Vec<usize>>::new(), Vec::new(), HashMap::default());
        for (number, &output) in key_outputs.iter().enumerate() {
            let set = *set_of.entry(stored[output]).or_insert(sets.len());
            if set == sets.len() {
                sets.push(Vec::new());
                set_outputs.push(output);
            }
            sets[set].push(number);
        }

        let (shape, kept) = (&layout.nest.shape, layout.kept_axes());
        let result = |output: &Operand| Operand { strides: dims(&output.strides[..kept]), ..*output };
        Ok(Some(Statistics {
            tier: kernel.policy.tier,
            shape: dims(&shape[..kept]),
            terms: layout.terms(),
            keys: Source::new(kernel, layout, set_outputs, shape.len(), picker)?,
            ranks: Source::new(kernel, layout, key_outputs.iter().map(|output| output + 1).collect(), kept, picker)?,
            sets,
            outputs: key_outputs.iter().map(|&output| result(&layout.outputs()[output])).collect(),
            key_type: PhantomData,
        }))
    }

    /// `pass` must have the layout that they were planned for.
    fn run(&self, pass: SharedPass) -> Result<()> {
        let (rows, row_bytes) = (self.shape.iter().product::<usize>(), self.terms * size_of::<K>());
        let searching = self.sets.len() as f64 * (SEARCHING + SEARCHING_EACH * row_bytes as f64);
        let block = (BLOCK_BYTES / row_bytes).clamp(1, rows);
        let nanoseconds = block as f64 * (searching + self.keys.cost.nanoseconds * self.terms as f64);
        let (mut among_rows, mut within_row) = (pass.control, Control { is_alone: true, ..pass.control });
        let is_held = row_bytes <= LONGEST_HELD;
        if !is_held && rows < LONG_ROWS_EACH * pass.control.threads() {
            std::mem::swap(&mut among_rows, &mut within_row);
        }
        let (held, spare) = if is_held { (block * self.terms, room_for(self.terms)) } else { (0, 0) };
        let bytes = self.ranks.bytes(block) + self.keys.bytes(held) + spare * size_of::<K>();

        Work::new(rows.div_ceil(block), Cost { nanoseconds, ..self.keys.cost }, among_rows).share(|claims| {
            let (_floats, mut memory) = (claims.standard_floats(), Scratch::take(bytes)?);
            let mut memory = &mut memory.bytes()[..bytes];
            let mut ranks = self.ranks.reader::<i64>(pass, block, &mut memory);
            let mut keys = self.keys.reader::<K>(pass, held, &mut memory);
            let (spare, mut wanted) = (bytemuck::cast_slice_mut(memory), Vec::new());
            // For each statistic, its key in each row of the block.
            let mut found = vec![K::MIN; self.outputs.len() * block];
            for first in claims.flatten().map(|number| number * block) {
                let count = block.min(rows - first);
                ranks.read(first..first + count)?;
                let mut want = |row: usize, set: usize, wanted: &mut Vec<Wanted<K>>| {
                    wanted.clear();
                    for &number in &self.sets[set] {
                        let rank = ranks.columns.column(number)[row].clamp(0, self.terms as i64 - 1) as usize;
                        wanted.push(Wanted { rank, number, key: K::MIN });
                    }
                    wanted.sort_unstable_by_key(|wanted| wanted.rank);
                };
                if is_held {
                    keys.read(first * self.terms..(first + count) * self.terms)?;
                    for set in 0..self.sets.len() {
                        for (row, keys) in keys.columns.column(set).chunks_mut(self.terms).take(count).enumerate() {
                            want(row, set, &mut wanted);
                            find(self.tier, keys, &mut wanted, spare);
                            wanted.iter().for_each(|wanted| found[wanted.number * block + row] = wanted.key);
                        }
                    }
                    pass.control.advance(count * self.terms);
                } else {
                    let mut sets = vec![Vec::new(); self.sets.len()];
                    sets.iter_mut().enumerate().for_each(|(set, wanted)| want(0, set, wanted));
                    self.long_row(SharedPass { control: within_row, ..pass }, first).find(&sets, &mut found)?;
                }
                let run = Run { shape: &self.shape, index: &index_of(&self.shape, first), count };
                for (output, keys) in self.outputs.iter().zip(found.chunks_mut(block)) {
                    // SAFETY: the pass vouches for the output, whose elements are keys, and only this thread has these rows.
                    unsafe { scatter(&output.placed(pass.starts), run, keys.as_mut_ptr().cast()) };
                }
            }
            Ok(())
        })
    }
}
