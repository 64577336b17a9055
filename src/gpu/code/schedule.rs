//! The two ways of sharing the points of an element-wise pass among threads.
//!
//! Each gives the bytes of local memory that it uses.

use pointfuse_dyn::ir::{Kernel, Op, Ty};

use super::body::{Body, Ports};
use super::loops::Loop;
use super::operands::{Operands, Point};
use super::writer::{Writer, int, long};
use super::{Id, Place, Step, Val, Vals};
use crate::gpu::layout::Word;
use crate::{DType, ExecutionMode};

/// The elements of some runs of neighbouring points.
struct Runs<'a> {
    operands: &'a Operands<'a>,
    width: usize,
    /// Each run's first point and, if that may only stand in for one past the end, whether it is real.
    runs: Vec<(Point, Option<Val>)>,
}

impl Ports for Runs<'_> {
    fn load(&mut self, w: &mut Writer, input: usize) -> Vec<Vals> {
        self.runs.iter().flat_map(|(point, _)| self.operands.load(w, input, point, self.width)).collect()
    }

    fn store(&mut self, w: &mut Writer, output: usize, elements: Vec<Vals>) {
        for ((point, real), elements) in self.runs.iter().zip(elements.chunks(self.width)) {
            let store = |w: &mut Writer| self.operands.store(w, output, point, long(0), elements);
            match real {
                Some(real) => w.when(*real, store),
                None => store(w),
            }
        }
    }
}

/// Each thread computes `rounds` runs of `width` points side by side. In each round, a group's runs adjoin.
pub(super) fn fixed(w: &mut Writer, operands: &Operands, width: u32, rounds: u32, mode: ExecutionMode) -> usize {
    let (thread, group) = (w.id(Id::Thread), w.id(Id::Group));
    let run = w.mul_add(group, int(operands.layout.group * rounds), thread);
    let first = w.op(Op::Mul, run, int(width));
    let count = (mode == ExecutionMode::Checked).then(|| w.word(Word::Count, Ty::I32));
    let work = |w: &mut Writer| {
        let run = |round: u32| {
            let index = w.op(Op::Add, first, int(round * operands.layout.group * width));
            let real = count.filter(|_| round > 0).map(|count| w.op(Op::Below, index, count));
            let index = real.map_or(index, |real| w.compute(Op::Select, Ty::I32, &[real, index, first]));
            (operands.point(w, index), real)
        };
        let mut runs = Runs { operands, width: width as usize, runs: (0..rounds).map(run).collect() };
        Body::new(operands.kernel, (width * rounds) as usize).write_all(w, &mut runs);
    };
    match count.map(|count| w.op(Op::Below, first, count)) {
        Some(within) => w.when(within, work),
        None => work(w),
    }
    0
}

/// Threads run the kernel's longest loop in bursts. Between bursts, each whose loop has ended stores
/// its results and starts on another point, so that it does not idle until its slowest neighbour ends.
///
/// Runs of points are dealt to the groups in turn, and each group's queue is a counter in its local
/// memory: one counter for the whole device would be slower than the work.
pub(super) fn persistent(w: &mut Writer, operands: &Operands) -> usize {
    const RUN_LEVELS: u32 = 5;
    let kernel = operands.kernel;
    let frame = longest_loop(kernel);
    let (thread, group, groups) = (w.id(Id::Thread), w.id(Id::Group), w.id(Id::Groups));
    let leads = w.op(Op::Eq, thread, int(0));
    w.when(leads, |w| w.store(Place::Local(int(0)), DType::U32, [int(0)]));
    w.push(Step::Barrier);

    let (count, index, going) = (w.word(Word::Count, Ty::I32), w.copy(int(0)), w.truth(false));
    let mut body = Body::new(kernel, 1);
    let ports = |w: &mut Writer| Runs { operands, width: 1, runs: vec![(operands.point(w, index), None)] };
    w.repeat(|w| {
        let idle = w.compute(Op::Not, Ty::Bool, &[going]);
        let mut before = w.when(idle, |w| {
            let ticket = w.var(Ty::I32);
            w.push(Step::Draw(ticket));
            let turn = w.op(Op::Shr, ticket, int(RUN_LEVELS));
            let (run, within) = (w.mul_add(turn, groups, group), w.op(Op::And, ticket, int((1 << RUN_LEVELS) - 1)));
            let drawn = w.mul_add(run, int(1 << RUN_LEVELS), within);
            w.set(index, drawn);
            w.go_on_if(index, Op::Below, count);
            let mut before = ports(w);
            body.write(w, &mut before, 0..frame.header);
            body.start(w, frame);
            before
        });
        body.burst(w, &mut before, frame, going);
        let ended = w.compute(Op::Not, Ty::Bool, &[going]);
        w.when(ended, |w| {
            let mut after = ports(w);
            body.write(w, &mut after, frame.end + 1..kernel.insts().len());
        });
    });
    4
}

fn longest_loop(kernel: &Kernel) -> Loop {
    let after = |from: usize| {
        let header = from + kernel.insts()[from..].iter().position(|inst| inst.op == Op::Loop)?;
        Some(Loop::at(kernel, header))
    };
    let loops = std::iter::successors(after(0), |previous| after(previous.end));
    loops.max_by_key(|frame| frame.end - frame.header).expect("only a kernel with a loop is persistent")
}
