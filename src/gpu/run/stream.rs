//! Runs a pass a piece at a time. Host arrays go through several threads, each with two pieces in
//! flight, so that packing, both directions of the link and the kernels all overlap.

use std::ops::Range;
use std::sync::Mutex;

use super::flight::{Flight, Route, is_crowded};
use super::pieces::{Piece, Pieces};
use super::profile::{Profile, floor_power};
use super::task::Task as Pass;
use super::tree::{Node, Tree};
use super::{Gpu, lock, staging};
use crate::array::nest::Operand;
use crate::array::{Space, Strided, copy};
use crate::{Error, Result, helpers};

/// A job is cut finer than the driver likes, down to this many host bytes, to give each thread two pieces.
const LEAST_STAGED_BYTES: usize = 1 << 20;
/// Pieces have at least this many points, however many operands there are.
const LEAST_STAGED_POINTS: usize = 1024;
/// More threads than this copy no faster.
const MOST_THREADS: usize = 16;

/// Why a pass stopped, and what it left.
pub(crate) struct Failure {
    pub error: Error,
    /// The points of an element-wise pass whose host outputs are untouched. All the others are written.
    pub undone: Vec<Range<usize>>,
    /// The points that were reported as done.
    pub done: usize,
}

struct Stream<'a> {
    route: Route<'a>,
    /// The most points whose host operands fit a slot.
    staged: Option<usize>,
    /// How many axes are not reduced, and the points in a row.
    kept: usize,
    length: usize,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    pieces: Pieces<'a>,
    /// The most points that make a launch short enough.
    limit: usize,
    done: usize,
    tree: Option<Tree>,
    error: Option<Error>,
    lost: Vec<Range<usize>>,
}

/// A piece on its way.
struct Trip {
    flight: Flight,
    piece: Piece,
    /// Where the results go if the piece folds only a part of its rows.
    subtree: Option<Node>,
}

impl Gpu {
    /// Runs these points of an element-wise pass, or all of a reduction. If it is `wary`, it compiles a faster
    /// form of the kernel only where this pass alone repays that.
    pub(crate) fn run_points(&self, pass: &Pass, points: Range<usize>, wary: bool) -> Result<(), Failure> {
        let untouched = |error| Failure { error, undone: vec![points.clone()], done: 0 };
        pass.nest.operands.iter().try_for_each(|operand| self.check(operand)).map_err(untouched)?;
        let profile = Profile::of(self.shared, pass.variant).map_err(untouched)?;
        let route = Route { gpu: self, pass, profile: &profile, batches: profile.batches(self.specs(), pass, wary) };
        if points.len() == pass.nest.points() && self.is_one_launch(pass, &profile) {
            // SAFETY: the operands were checked to be on this device.
            unsafe { route.run_at_once() }.map_err(untouched)?;
            pass.control.advance(points.len());
            pass.control.ran_on(self.backend(), Some(self.name()), points.len());
            return Ok(());
        }
        let kept = pass.nest.shape.len() - pass.reduced_axes;
        let pieces = match pass.reductions {
            [] => Pieces::of_points(&pass.nest, points),
            _ => Pieces::of_rows(&pass.nest, kept),
        };
        let length = pass.nest.shape[kept..].iter().product();
        let staged = self.staged_points(pass, length);
        let state =
            State { pieces, limit: profile.first_limit(pass), done: 0, tree: None, error: None, lost: Vec::new() };
        let stream = Stream { route, staged, kept, length, state: Mutex::new(state) };
        stream.run();
        profile.record_run(pass);
        let mut state = lock(&stream.state);
        pass.control.ran_on(self.backend(), Some(self.name()), state.done);
        let Some(error) = state.error.take() else { return Ok(()) };
        let undone = state.lost.iter().chain([&state.pieces.left]).cloned().collect();
        Err(Failure { error, undone, done: state.done })
    }

    /// Whether a pass is so small and plain that cutting it up would be much of its time.
    fn is_one_launch(&self, pass: &Pass, profile: &Profile) -> bool {
        pass.reductions.is_empty()
            && !profile.cost.has_loop
            && pass.nest.points() <= floor_power(self.specs().threads)
            && pass.nest.operands.iter().all(|operand| operand.space != Space::Host)
            && !is_crowded(&pass.nest)
    }

    /// How many points' host operands fit a slot, unless all of them do. A row has `length` points.
    fn staged_points(&self, pass: &Pass, length: usize) -> Option<usize> {
        let most = self.specs().staging.min(self.memory() / 256);
        // An operand that is small as a whole, such as a row that is broadcast, need not make the pieces small.
        let small = most.min(LEAST_STAGED_BYTES) / pass.nest.operands.len();
        let bytes = |operands: &[Operand]| -> f64 {
            let large = |operand: &&Operand| operand.space == Space::Host && operand.bytes(&pass.nest.shape) > small;
            operands.iter().filter(large).map(|operand| operand.dtype.size() as f64).sum()
        };
        let each = bytes(pass.inputs()) + bytes(pass.outputs()) / length as f64;
        let share = (each * pass.nest.points() as f64) as usize / (2 * MOST_THREADS);
        let room = share.max(LEAST_STAGED_BYTES).min(most) as f64;
        (each > 0.0).then(|| floor_power((room / each) as usize).max(LEAST_STAGED_POINTS))
    }

    fn check(&self, operand: &Operand) -> Result<()> {
        match operand.space {
            Space::Device { device, .. } if device != self.shared.id => {
                let home = Gpu::with_id(device);
                Err(Error::Argument(format!("an array is on another device, {home:?}, but the job runs on {self:?}")))
            }
            Space::Device { .. } if operand.swapped => {
                Err(Error::Argument("an array on a device cannot be byte-swapped".into()))
            }
            _ => Ok(()),
        }
    }
}

impl Stream<'_> {
    fn run(&self) {
        // Pieces go one at a time until the kernel is compiled and known to be quicker than the copies.
        while let Some(trip) = self.start(true) {
            self.land(trip);
            let state = lock(&self.state);
            if let Some(staged) = self.staged
                && !state.pieces.is_empty()
                && (!self.route.profile.cost.has_loop || state.limit / 8 >= staged)
                && !is_crowded(&self.route.pass.nest)
            {
                let pieces = (self.route.pass.nest.points() - state.done) / staged;
                drop(state);
                return self.spread(pieces.div_ceil(2).min(MOST_THREADS));
            }
        }
    }

    fn spread(&self, threads: usize) {
        let control = self.route.pass.control;
        helpers::share(control.pool, threads.clamp(1, control.threads()), &|_| {
            let mut flying = self.start(false);
            while let Some(trip) = flying {
                flying = self.start(false);
                self.land(trip);
            }
        });
    }

    /// Queues the next piece, unless there is none or the pass has failed.
    fn start(&self, alone: bool) -> Option<Trip> {
        let mut piece = {
            let mut state = lock(&self.state);
            if state.error.is_some() || state.pieces.is_empty() {
                return None;
            }
            state.error = self.route.pass.control.check().err();
            let most = state.limit.min(self.staged.unwrap_or(usize::MAX));
            if state.error.is_some() { None } else { state.pieces.next(most) }?
        };
        let subtree = piece.run.filter(|run| run.leaves < self.length).map(|_| {
            let room = |output: &Operand| vec![0; (piece.span.len() * output.dtype.size()).div_ceil(16)];
            let mut node: Node = self.route.pass.outputs().iter().map(room).collect();
            let results: Vec<Operand> = self.results(&piece, &mut node).collect();
            (node, results)
        });
        let mut nest = std::borrow::Cow::Borrowed(&piece.nest);
        if let Some((_, results)) = &subtree {
            nest.to_mut().operands[self.route.pass.inputs().len()..].clone_from_slice(results);
        }
        // SAFETY: the operands are the pass's, which were checked, or the node's. The trip ends before either does.
        match unsafe { self.route.start(&nest, piece.run, alone) } {
            Ok(flight) => Some(Trip { flight, piece, subtree: subtree.map(|(node, _)| node) }),
            Err(error) => {
                self.fail(std::mem::take(&mut piece.span), error);
                None
            }
        }
    }

    /// The elements of a node, as the outputs of a piece.
    fn results(&self, piece: &Piece, node: &mut Node) -> impl Iterator<Item = Operand> {
        let mut shape = piece.nest.shape.clone();
        shape[self.kept..].fill(1);
        let operand = move |(bytes, output): (&mut Vec<u128>, &Operand)| {
            Operand::new(&Strided::host(bytes.as_mut_ptr(), output.dtype, &shape), shape.len())
        };
        node.iter_mut().zip(self.route.pass.outputs()).map(operand)
    }

    fn land(&self, Trip { flight, piece, subtree }: Trip) {
        let Route { pass, profile, .. } = self.route;
        let landed = flight.land(pass).and_then(|time| {
            let mut state = lock(&self.state);
            state.limit = profile.next_limit(pass, state.limit, piece.points(), time);
            state.done += piece.points();
            pass.control.advance(piece.points());
            let roots = subtree.zip(piece.run).and_then(|(node, run)| {
                state.tree.get_or_insert_with(|| Tree::new(pass, self.length)).add(piece.span.clone(), run, node)
            });
            drop(state);
            roots.map_or(Ok(()), |roots| self.deliver(&piece, roots))
        });
        if let Err(error) = landed {
            self.fail(piece.span, error);
        }
    }

    /// Writes the finished rows of a piece to the pass's outputs.
    fn deliver(&self, piece: &Piece, mut roots: Node) -> Result<()> {
        let mut shape = piece.nest.shape.clone();
        shape[self.kept..].fill(1);
        let outputs = &piece.nest.operands[self.route.pass.inputs().len()..];
        for (root, output) in self.results(piece, &mut roots).zip(outputs) {
            match output.space {
                Space::Host => staging::all_of(&shape, |run| {
                    // SAFETY: the node has an element for each of the piece's rows, and the pass's outputs are writable.
                    unsafe { copy::scatter(output, run, copy::address(root.origin)) }
                }),
                _ => self.route.gpu.transfer(root, output.clone(), &shape)?,
            }
        }
        Ok(())
    }

    fn fail(&self, span: Range<usize>, error: Error) {
        let mut state = lock(&self.state);
        state.error.get_or_insert(error);
        state.lost.push(span);
    }
}
