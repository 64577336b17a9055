//! The schedule of a scan: a thread takes one series, and keeps its states in registers.
//!
//! Where an array has the steps of each series side by side, neighbouring threads would read far apart. So such an array
//! is *staged*: the whole group moves a *tile* of it through local memory, in runs that adjoin.

use pointfuse_dyn::ir::{Op, Ty};

use super::layout::{Batch, Staging, Word};
use super::operands::{Operands, Point};
use super::writer::{Writer, int, long};
use super::{Id, Location, Statement, Term, Terms, translate};
use crate::DType;

/// The bytes between the rows of a tile, which put them in different banks of local memory.
const GAP: u32 = 16;

/// One thread's series.
struct Series<'a> {
    operands: &'a Operands<'a>,
    /// Its number, its length, and how many of its steps have been taken.
    number: Term,
    length: Term,
    taken: Term,
    /// The variables that hold each state.
    states: Vec<Terms>,
    tile: Option<Tile>,
}

/// The part of local memory that has some steps of a group's series.
struct Tile {
    staging: Staging,
    /// This thread's number in its group.
    thread: Term,
    /// The group's first series, the launch's last, and the first step.
    first_series: Term,
    last_series: Term,
    first_step: Term,
    /// Where each staged operand's rows begin. They follow a flag for each series, which says that it has no fault.
    starts: Vec<Option<u32>>,
}

/// The kernel's first `states` inputs are read before the first step, and as many outputs written after the last.
/// Gives the bytes of local memory that it uses.
pub(super) fn walk(w: &mut Writer, operands: &Operands, states: usize, staging: Option<Staging>) -> usize {
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let in_group = int(staging.map_or(operands.layout.group, |staging| staging.series));
    let first_series = w.op(Op::Mul, group, in_group);
    let [count, length] = [Word::Count, Word::RowLength].map(|word| w.word(word, Ty::I32));
    let (own, last_series) = (w.op(Op::Add, first_series, thread), w.op(Op::Sub, count, int(1)));
    let (is_in_launch, is_in_group) = (w.op(Op::Below, own, count), w.op(Op::Below, thread, in_group));
    let is_real = w.op(Op::And, is_in_launch, is_in_group);
    let number = w.select(is_real, own, first_series);

    let (start, taken) = (operands.point_in_row(w, number, int(0), length), w.copy(int(0)));
    let state = |state| operands.load(w, state, &start, 1)[0].iter().map(|&part| w.copy(part)).collect();
    let states = (0..states).map(state).collect();
    let (starts, bytes) = staging.map(|staging| places(operands, staging)).unwrap_or_default();
    let tile =
        staging.map(|staging| Tile { staging, thread, first_series, last_series, first_step: w.copy(int(0)), starts });
    let series = Series { operands, number, length, taken, states, tile };
    match &series.tile {
        None => w.when(is_real, |w| series.take_steps(w, length)),
        Some(tile) => series.take_tiles(w, tile, is_real),
    }
    let is_faultless = w.is_faultless();
    let stores = w.both(Some(is_real), is_faultless);
    w.when_some(stores, |w| {
        for (state, value) in series.states.iter().enumerate() {
            operands.store(w, state, &start, long(0), std::slice::from_ref(value));
        }
    });
    bytes as usize
}

/// Where each staged operand's rows begin, and where they all end. An output overwrites an input of its size if it can.
fn places(operands: &Operands, staging: Staging) -> (Vec<Option<u32>>, u32) {
    let (inputs, mut end) = (operands.inputs.len(), (4 * staging.series).next_multiple_of(GAP));
    let mut unshared: Vec<(usize, u32)> = Vec::new();
    let place = |operand: usize| {
        let dtype = operands.dtype(operand);
        if !staging.has(operand) {
            return None;
        }
        if let Some(at) = unshared.iter().position(|&(size, _)| operand >= inputs && size == dtype.size()) {
            return Some(unshared.swap_remove(at).1);
        }
        unshared.extend((operand < inputs).then_some((dtype.size(), end)));
        let start = end;
        end += staging.series * row_bytes(staging, dtype);
        Some(start)
    };
    ((0..inputs + operands.kernel.outputs().len()).map(place).collect(), end)
}

fn row_bytes(staging: Staging, dtype: DType) -> u32 {
    (staging.steps * dtype.size() as u32).next_multiple_of(GAP) + GAP
}

impl Tile {
    /// Where a staged operand has its element for a `row` and a `column` of the tile.
    fn place(&self, w: &mut Writer, start: u32, dtype: DType, [row, column]: [Term; 2]) -> Location {
        let row_start = w.mul_add(row, int(row_bytes(self.staging, dtype)), int(start));
        Location::Local(w.mul_add(column, int(dtype.size() as u32), row_start))
    }

    fn flag(&self, w: &mut Writer, row: Term) -> Location {
        Location::Local(w.op(Op::Mul, row, int(4)))
    }
}

/// A run of steps that one thread moves.
struct MovedRun {
    /// Its row and its first column in the tile.
    within: [Term; 2],
    /// Its first point. If it is not real, that is one that may be read in its place.
    point: Point,
    is_real: Term,
}

impl Series<'_> {
    /// Goes through the tiles with the rest of the group. A thread that has no series only helps to move them.
    fn take_tiles(&self, w: &mut Writer, tile: &Tile, has_series: Term) {
        let (operands, width) = (self.operands, self.operands.layout.batch.width as usize);
        let staged = || tile.starts.iter().enumerate().filter_map(|(operand, start)| Some((operand, (*start)?)));
        let inputs = operands.inputs.len();
        w.repeat(|w| {
            w.go_on_if(tile.first_step, Op::Below, self.length);
            // All the loads come first, so that their latencies overlap.
            let (runs, mut loaded) = (self.runs(w, tile), Vec::new());
            for (input, start) in staged().filter(|&(operand, _)| operand < inputs) {
                loaded.extend(runs.iter().map(|run| (input, start, run, operands.load(w, input, &run.point, width))));
            }
            for (input, start, run, elements) in loaded {
                let place = tile.place(w, start, operands.dtype(input), run.within);
                w.store(place, operands.dtype(input), elements.into_iter().flatten());
            }
            w.push(Statement::Barrier);

            let next = w.op(Op::Add, tile.first_step, int(tile.staging.steps));
            w.when(has_series, |w| {
                let is_last = w.op(Op::Below, self.length, next);
                let end = w.select(is_last, self.length, next);
                self.take_steps(w, end);
                if let Some(is_faultless) = w.is_faultless() {
                    let flag = tile.flag(w, tile.thread);
                    w.store(flag, DType::Bool, [is_faultless]);
                }
            });
            w.push(Statement::Barrier);

            // A thread reads here only the places that it writes in the next round, so no barrier need follow.
            for run in self.runs(w, tile).iter().filter(|_| staged().any(|(operand, _)| operand >= inputs)) {
                w.when(run.is_real, |w| {
                    let is_faultless = w.is_faultless().map(|_| {
                        let flag = tile.flag(w, run.within[0]);
                        w.load(flag, DType::Bool, 1)[0]
                    });
                    w.when_some(is_faultless, |w| {
                        for (output, start) in staged().filter(|&(operand, _)| operand >= inputs) {
                            let elements = self.read_tile(w, tile, output, start, run.within);
                            operands.store(w, output - inputs, &run.point, long(0), &elements);
                        }
                    });
                });
            }
            w.set(tile.first_step, next);
        });
    }

    /// The runs of the tile that this thread moves. In each round, those of the group adjoin.
    fn runs(&self, w: &mut Writer, tile: &Tile) -> Vec<MovedRun> {
        let (group, width) = (self.operands.layout.group, self.operands.layout.batch.width);
        let in_row = tile.staging.steps / width;
        let run = |round: u32| {
            let number = w.op(Op::Add, tile.thread, int(round * group));
            let (row, place) = (w.op(Op::Shr, number, int(in_row.ilog2())), w.op(Op::And, number, int(in_row - 1)));
            let column = w.op(Op::Mul, place, int(width));
            let (series, step) = (w.op(Op::Add, tile.first_series, row), w.op(Op::Add, tile.first_step, column));
            let (has_series, has_step) = (w.op(Op::Le, series, tile.last_series), w.op(Op::Below, step, self.length));
            let series = w.select(has_series, series, tile.last_series);
            let step = w.select(has_step, step, int(0));
            let point = self.operands.point_in_row(w, series, step, self.length);
            MovedRun { within: [row, column], point, is_real: w.op(Op::And, has_series, has_step) }
        };
        (0..tile.staging.series * in_row / group).map(run).collect()
    }

    /// The elements of a run of a staged operand.
    fn read_tile(&self, w: &mut Writer, tile: &Tile, operand: usize, start: u32, within: [Term; 2]) -> Vec<Terms> {
        let dtype = self.operands.dtype(operand);
        let place = tile.place(w, start, dtype, within);
        w.load_elements(place, dtype, self.operands.layout.batch.width as usize)
    }

    /// If an operand is staged: the tile, where the operand begins in it, and the row and the column of this `step`.
    fn in_tile(&self, w: &mut Writer, operand: usize, step: Term) -> Option<(&Tile, u32, [Term; 2])> {
        let tile = self.tile.as_ref()?;
        Some((tile, tile.starts[operand]?, [tile.thread, w.op(Op::Sub, step, tile.first_step)]))
    }

    /// An input's elements for the run that begins at `step`.
    fn load(&self, w: &mut Writer, input: usize, step: Term) -> Vec<Terms> {
        if let Some((tile, start, within)) = self.in_tile(w, input, step) {
            return self.read_tile(w, tile, input, start, within);
        }
        let point = self.operands.point_in_row(w, self.number, step, self.length);
        self.operands.load(w, input, &point, self.operands.layout.batch.width as usize)
    }

    fn store(&self, w: &mut Writer, output: usize, step: Term, elements: &[Terms]) {
        let operand = self.operands.inputs.len() + output;
        if let Some((tile, start, within)) = self.in_tile(w, operand, step) {
            let place = tile.place(w, start, self.operands.dtype(operand), within);
            return w.store(place, self.operands.dtype(operand), elements.iter().flatten().copied());
        }
        let point = self.operands.point_in_row(w, self.number, step, self.length);
        self.operands.store(w, output, &point, long(0), elements);
    }

    /// Takes the steps before `end`, unless one raises a fault.
    fn take_steps(&self, w: &mut Writer, end: Term) {
        let batch = self.operands.layout.batch;
        self.take_batches(w, batch, end);
        if batch.rounds > 1 {
            self.take_batches(w, Batch { rounds: 1, ..batch }, end);
        }
    }

    /// Takes a batch of steps at a time, for as long as a whole one is left. All its loads come first, so that their
    /// latencies overlap.
    fn take_batches(&self, w: &mut Writer, batch: Batch, end: Term) {
        let (kernel, states, width) = (self.operands.kernel, self.states.len(), batch.width as usize);
        w.repeat(|w| {
            let after = w.op(Op::Add, self.taken, int(batch.points() as u32));
            w.go_on_if(after, Op::Le, end);
            w.is_faultless().inspect(|&is_faultless| w.push(Statement::While(is_faultless)));
            let runs: Vec<Term> =
                (0..batch.rounds).map(|round| w.op(Op::Add, self.taken, int(round * batch.width))).collect();
            let load = |input| runs.iter().flat_map(|&run| self.load(w, input, run)).collect();
            let inputs: Vec<Vec<Terms>> = (states..kernel.inputs().len()).map(load).collect();

            let mut current = self.states.clone();
            for (round, &run) in runs.iter().enumerate() {
                let mut outputs = vec![Vec::new(); kernel.outputs().len() - states];
                for step in round * width..(round + 1) * width {
                    current.extend(inputs.iter().map(|input| input[step].clone()));
                    current = translate::inline(w, kernel, &current);
                    outputs.iter_mut().zip(current.drain(states..)).for_each(|(output, element)| output.push(element));
                }
                let is_faultless = w.is_faultless();
                w.when_some(is_faultless, |w| {
                    (states..).zip(&outputs).for_each(|(output, elements)| self.store(w, output, run, elements));
                });
            }
            // One state's new value may be another's old one.
            let new: Vec<Term> = current.iter().flatten().map(|&part| w.copy(part)).collect();
            self.states.iter().flatten().zip(new).for_each(|(&variable, value)| w.set(variable, value));
            w.set(self.taken, after);
        });
    }
}
