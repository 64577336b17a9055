//! Runs a pass a piece at a time. Host arrays go through several threads, each with two pieces queued, so that
//! packing, both directions of the link and the kernels all overlap.

use std::ops::Range;
use std::sync::Mutex;

use super::launches::{Company, QueuedPiece, is_crowded};
use super::pieces::{GpuPass, Pieces};
use super::profile::floor_power;
use super::queue::Queue;
use super::tree::Tree;
use super::{GpuKernel, backlog};
use crate::array::nest::Operand;
use crate::lock::lock;
use crate::run::Pass;
use crate::{Error, Result, helpers};

/// A job is cut finer than the driver likes, down to this many host bytes, to give each thread two pieces.
const LEAST_STAGED_BYTES: usize = 1 << 20;
/// Pieces have at least this many points, however many operands there are.
const LEAST_STAGED_POINTS: usize = 1024;
/// One queue's staging memory is at most the device's divided by this, so that all the queues' is an eighth.
const STAGING_SHARE: usize = 256;
/// More threads than this copy no faster.
const MOST_THREADS: usize = 16;
/// Threads share a kernel with loops only if a launch of the right length has this many staged pieces. Otherwise
/// the copies are too small a part of its time, and so many launches at once would delay a cancel.
const PIECES_PER_LAUNCH: usize = 8;

/// Why a pass stopped, and what it left.
pub(crate) struct Failure {
    pub error: Error,
    /// The points of an element-wise pass whose host outputs are untouched. All the others are written.
    pub undone: Vec<Range<usize>>,
    /// The points that were reported as done.
    pub done: usize,
}

struct Pipeline<'a> {
    pass: &'a GpuPass<'a>,
    /// The most points whose host operands fit a queue's staging memory, unless all do.
    staged: Option<usize>,
    progress: Mutex<Progress<'a>>,
}

struct Progress<'a> {
    pieces: Pieces<'a>,
    /// The most points that make a launch short enough.
    limit: usize,
    done: usize,
    /// The queue for the first piece, if it has the work of earlier passes.
    backlog: Option<Queue>,
    tree: Tree,
    error: Option<Error>,
    /// The points of the pieces that failed.
    lost: Vec<Range<usize>>,
}

impl GpuKernel {
    /// Runs these points of an element-wise pass, or all of a reduction. If it `spares_compiling`, it compiles a
    /// faster form of the kernel only where this pass alone repays that.
    pub fn run(&self, pass: &Pass, points: Range<usize>, spares_compiling: bool) -> Result<(), Failure> {
        let untouched = |error| Failure { error, undone: vec![points.clone()], done: 0 };
        let backlog = backlog::take(self, pass).map_err(untouched)?;
        if backlog::has_room(self, pass, backlog.as_ref()) {
            return backlog::add(self, pass, backlog).map_err(untouched);
        }
        let pass = &GpuPass::new(self, pass, !spares_compiling).map_err(untouched)?;
        let (limit, pieces) = (self.profile.first_limit(pass.params, pass.nest()), Pieces::new(pass, points.clone()));
        let progress =
            Progress { pieces, limit, done: 0, backlog, tree: Tree::default(), error: None, lost: Vec::new() };
        let pipeline = Pipeline { pass, staged: staged_points(pass), progress: Mutex::new(progress) };
        pipeline.run();
        self.profile.record_run(pass.nest());
        let mut progress = lock(&pipeline.progress);
        pass.control.ran_on(self.gpu.backend(), Some(self.gpu.name()), progress.done);
        if !pass.layout.tallies.is_empty() {
            // Until they are sent home, the host's tables have none of the points.
            let send_home = || pass.layout.tallies().try_for_each(|(table, _)| pass.tables.send_home(self.gpu, table));
            let failure = progress.error.take().map_or_else(send_home, Err);
            return failure.map_err(|error| Failure { done: progress.done, ..untouched(error) });
        }
        let Some(error) = progress.error.take() else { return Ok(()) };
        let undone = progress.lost.iter().cloned().chain([progress.pieces.left()]).collect();
        Err(Failure { error, undone, done: progress.done })
    }
}

fn staged_points(pass: &GpuPass) -> Option<usize> {
    let (layout, specs) = (pass.layout, pass.specs());
    let most = specs.staging.min(specs.memory / STAGING_SHARE);
    // An operand that is small as a whole, such as a row that is broadcast, need not make the pieces small.
    let small = most.min(LEAST_STAGED_BYTES) / layout.nest.operands.len().max(1);
    let large = |operand: &&Operand| operand.space.is_host_memory() && operand.bytes(&layout.nest.shape) > small;
    // Many terms share an element of a reduction's output.
    let shared_by = |output: &Operand| if output.strides.last() == Some(&0) { layout.terms() } else { 1 };
    let inputs = layout.inputs().iter().filter(large).map(|input| input.dtype.size() as f64);
    let outputs =
        layout.outputs().iter().filter(large).map(|output| output.dtype.size() as f64 / shared_by(output) as f64);
    let each: f64 = inputs.chain(outputs).sum();
    let share = (each * layout.points() as f64) as usize / (2 * MOST_THREADS);
    let room = share.max(LEAST_STAGED_BYTES).min(most) as f64;
    (each > 0.0).then(|| floor_power((room / each) as usize).max(LEAST_STAGED_POINTS))
}

impl<'a> Pipeline<'a> {
    fn run(&self) {
        // Pieces go one at a time until the kernel is compiled and known to be quicker than the copies.
        while let Some(piece) = self.start(Company::Alone) {
            self.finish(piece);
            let Some(staged) = self.staged else { continue };
            let progress = lock(&self.progress);
            let is_quick = !self.pass.kernel.profile.cost.has_loop || progress.limit / PIECES_PER_LAUNCH >= staged;
            // A piece of a scan goes on from where the one before it ended.
            let is_in_order = self.pass.layout.states > 0;
            if is_quick && !is_in_order && !progress.pieces.is_empty() && !is_crowded(self.pass.nest()) {
                let pieces = (self.pass.layout.points() - progress.done) / staged;
                drop(progress);
                return self.spread(pieces.div_ceil(2).min(MOST_THREADS));
            }
        }
    }

    fn spread(&self, threads: usize) {
        let control = self.pass.control;
        helpers::share(control.pool, threads.clamp(1, control.threads()), &|_| {
            let mut next = self.start(Company::Followed);
            while let Some(piece) = next {
                next = self.start(Company::Followed);
                self.finish(piece);
            }
        });
    }

    /// Queues the next piece, unless there is none or the pass has failed.
    fn start(&self, company: Company) -> Option<QueuedPiece<'a>> {
        let (piece, backlog) = {
            let mut progress = lock(&self.progress);
            if progress.error.is_some() || progress.pieces.is_empty() {
                return None;
            }
            progress.error = self.pass.control.check().err();
            let most = progress.limit.min(self.staged.unwrap_or(usize::MAX));
            (if progress.error.is_some() { None } else { progress.pieces.next(most) }?, progress.backlog.take())
        };
        let span = piece.span();
        let queue = backlog.map_or_else(|| Queue::take(self.pass.kernel.gpu.state), Ok);
        queue.and_then(|queue| QueuedPiece::start(piece, queue, company)).map_err(|error| self.fail(span, error)).ok()
    }

    fn finish(&self, queued: QueuedPiece) {
        let (pass, span) = (self.pass, queued.piece().span());
        let finished = queued.finish().and_then(|(piece, time, partial)| {
            let mut progress = lock(&self.progress);
            progress.limit =
                pass.kernel.profile.next_limit(pass.params, pass.nest(), progress.limit, piece.points(), time);
            progress.done += piece.points();
            pass.control.advance(piece.points());
            let whole = partial.and_then(|partial| progress.tree.add(&piece, partial));
            drop(progress);
            whole.map_or(Ok(()), |whole| whole.deliver(&piece))
        });
        finished.unwrap_or_else(|error| self.fail(span, error));
    }

    fn fail(&self, span: Range<usize>, error: Error) {
        let mut progress = lock(&self.progress);
        progress.error.get_or_insert(error);
        progress.lost.push(span);
    }
}
