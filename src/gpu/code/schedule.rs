//! The ways of sharing the points of an element-wise pass among threads.
//!
//! Each gives the bytes of local memory that it uses.

use pointfuse_dyn::ir::{Op, Ty};

use super::layout::{Batch, OF_SCHEDULE, Schedule, Word};
use super::operands::{Operands, Point};
use super::suspend::Suspension;
use super::translate::{Elements, Translator};
use super::writer::{Writer, int, long};
use super::{Id, Location, Statement, Term, Terms};
use crate::{DType, ExecutionMode};

/// Some neighbouring points along the last axis: as many as a batch is wide.
pub(super) struct Run {
    /// The first of them.
    pub point: Point,
    /// Whether they are real, if they may only stand in for points past the end.
    pub is_real: Option<Term>,
}

/// The elements of a thread's batch.
pub(super) struct BatchElements<'a> {
    operands: &'a Operands<'a>,
    pub runs: Vec<Run>,
}

impl<'a> BatchElements<'a> {
    /// Runs that start `step` apart from the point `first`, which is real. The others are if they come before `end`.
    pub fn new(w: &mut Writer, operands: &'a Operands, first: Term, step: Term, end: Option<Term>) -> Self {
        Self::found_by(w, operands, (first, step, end), &|w, index| operands.point(w, index))
    }

    /// The same for positions that `point` knows the meaning of.
    pub fn found_by(
        w: &mut Writer,
        operands: &'a Operands,
        (first, step, end): (Term, Term, Option<Term>),
        point: &dyn Fn(&mut Writer, Term) -> Point,
    ) -> Self {
        let (mut runs, mut index) = (vec![Run { point: point(w, first), is_real: None }], first);
        for _ in 1..operands.layout.batch.rounds {
            index = w.op(Op::Add, index, step);
            let is_real = end.map(|end| w.op(Op::Below, index, end));
            let index = is_real.map_or(index, |is_real| w.select(is_real, index, first));
            runs.push(Run { point: point(w, index), is_real });
        }
        BatchElements { operands, runs }
    }

    fn compute(mut self, w: &mut Writer) {
        Translator::new(self.operands.kernel, self.operands.layout.batch.points()).write_all(w, &mut self);
    }
}

impl Elements for BatchElements<'_> {
    fn load(&mut self, w: &mut Writer, input: usize) -> Vec<Terms> {
        let width = self.operands.layout.batch.width as usize;
        self.runs.iter().flat_map(|run| self.operands.load(w, input, &run.point, width)).collect()
    }

    fn store(&mut self, w: &mut Writer, output: usize, elements: Vec<Terms>) {
        let width = self.operands.layout.batch.width as usize;
        let is_faultless = w.is_faultless();
        for (run, elements) in self.runs.iter().zip(elements.chunks(width)) {
            let stores = w.both(run.is_real, is_faultless);
            w.when_some(stores, |w| self.operands.store(w, output, &run.point, long(0), elements));
        }
    }
}

/// Each thread computes one batch. In each round, a group's runs adjoin.
pub(super) fn fixed(w: &mut Writer, operands: &Operands, mode: ExecutionMode) -> usize {
    let (size, Batch { width, rounds }) = (operands.layout.group, operands.layout.batch);
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let run = w.mul_add(group, int(size * rounds), thread);
    let first = w.op(Op::Mul, run, int(width));
    let count = (mode == ExecutionMode::Checked).then(|| w.word(Word::Count, Ty::I32));
    let within = count.map(|count| w.op(Op::Below, first, count));
    w.when_some(within, |w| BatchElements::new(w, operands, first, int(size * width), count).compute(w));
    0
}

/// Each group computes a tile, so that it uses whole cache lines of a transposed operand as well as of the
/// others. A row of the tile has `across` threads, and each round takes the next rows.
pub(super) fn tiled(w: &mut Writer, operands: &Operands, across: u32) -> usize {
    let (down, Batch { width, rounds }) = (operands.layout.group / across, operands.layout.batch);
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let [count, row_length] = [Word::Count, Word::RowLength].map(|word| w.word(word, Ty::I32));
    let (band, tile) = w.divide(group, OF_SCHEDULE);
    let (row, run) = (w.op(Op::Shr, thread, int(across.ilog2())), w.op(Op::And, thread, int(across - 1)));
    let (row, run) = (w.mul_add(band, int(down * rounds), row), w.mul_add(tile, int(across), run));
    let column = w.op(Op::Mul, run, int(width));
    let first = w.mul_add(row, row_length, column);
    let (in_row, in_pass) = (w.op(Op::Below, column, row_length), w.op(Op::Below, first, count));
    let within = w.op(Op::And, in_row, in_pass);
    w.when(within, |w| {
        let mut runs = vec![Run { point: operands.point_in_row(w, row, column, row_length), is_real: None }];
        for round in 1..rounds {
            let later = w.op(Op::Add, row, int(round * down));
            let index = w.mul_add(later, row_length, column);
            let is_real = w.op(Op::Below, index, count);
            let later = w.select(is_real, later, row);
            runs.push(Run { point: operands.point_in_row(w, later, column, row_length), is_real: Some(is_real) });
        }
        BatchElements { operands, runs }.compute(w)
    });
    0
}

/// Threads run the kernel's longest loop in bursts. Between bursts, each whose loop has ended stores
/// its results and starts on another point, so that it does not idle until its slowest neighbour ends.
///
/// Runs of points are dealt to the groups in turn, and each group's queue is a counter in its local
/// memory: one counter for the whole device would be slower than the work.
pub(super) fn persistent(w: &mut Writer, operands: &Operands) -> usize {
    /// A run is a warp's worth of neighbours, which read neighbouring memory and often take as many steps.
    const RUN_LEVELS: u32 = 5;
    let kernel = operands.kernel;
    let outermost = kernel.loops().iter().filter(|frame| frame.depth == 0);
    let frame =
        outermost.max_by_key(|frame| frame.end - frame.header).expect("only a kernel with a loop is persistent");
    let (group, groups) = (w.id(Id::Group), w.id(Id::Groups));
    let (count, index, going) = (w.word(Word::Count, Ty::I32), w.copy(int(0)), w.truth(false));
    let queue = Location::Local(int(0));
    w.in_first_thread(|w| w.store(queue, DType::U32, [int(0)]));
    let suspension =
        (operands.layout.schedule == Schedule::Resumable).then(|| Suspension::new(w, kernel, index, queue));
    // A thread that resumes has a point already, which is past the end if it had run out of them.
    let needs_point = suspension.as_ref().map(|suspension| w.compute(Op::Not, Ty::Bool, &[suspension.resumes]));
    w.push(Statement::Barrier);

    let draw = |w: &mut Writer| {
        let ticket = w.draw(queue);
        let turn = w.op(Op::Shr, ticket, int(RUN_LEVELS));
        let (run, within) = (w.mul_add(turn, groups, group), w.op(Op::And, ticket, int((1 << RUN_LEVELS) - 1)));
        let drawn = w.mul_add(run, int(1 << RUN_LEVELS), within);
        w.set(index, drawn);
    };
    let mut translator = Translator::new(kernel, 1);
    translator.suspension = suspension.as_ref();
    let elements = |w: &mut Writer| BatchElements::new(w, operands, index, int(0), None);
    w.repeat(|w| {
        let idle = w.compute(Op::Not, Ty::Bool, &[going]);
        let mut before = w.when(idle, |w| {
            w.is_faultless().inspect(|&is_faultless| w.push(Statement::While(is_faultless)));
            w.when_some(needs_point, draw);
            w.go_on_if(index, Op::Below, count);
            if let Some((suspension, needs_point)) = suspension.as_ref().zip(needs_point) {
                let yes = w.truth(true);
                w.set(needs_point, yes);
                suspension.begin_point(w, kernel.insts().len());
            }
            let mut before = elements(w);
            translator.write(w, &mut before, 0..frame.header);
            translator.start(w, frame);
            before
        });
        let is_to_run = translator.is_to_run(w, frame);
        if is_to_run.is_some() {
            // A loop that is not to run has ended, even if its last burst went on.
            let no = w.truth(false);
            w.set(going, no);
        }
        w.when_some(is_to_run, |w| translator.burst(w, &mut before, frame, going));
        let ended = w.compute(Op::Not, Ty::Bool, &[going]);
        w.when(ended, |w| {
            let mut after = elements(w);
            translator.write(w, &mut after, frame.end + 1..kernel.insts().len());
        });
    });
    suspension.inspect(|suspension| suspension.finish(w, index, queue));
    size_of::<u32>()
}
