//! Queues a pass without waiting for it, and keeps that queue in the run's backlog for the next pass.

use super::GpuKernel;
use super::launches::{Company, QueuedPiece};
use super::pieces::{GpuPass, Pieces};
use super::queue::Queue;
use super::tables::DeviceTables;
use crate::Result;
use crate::array::Space;
use crate::lock::lock;
use crate::run::Pass;

/// A backlog has at most so many passes, since it keeps their scratch memory.
const MOST_PASSES: f64 = 16.0;

/// The queue in which earlier passes have left work, if this one can follow it there. Otherwise it waits for that work.
pub(super) fn take(kernel: &GpuKernel, pass: &Pass) -> Result<Option<Queue>> {
    let Some(queue) = pass.backlog().and_then(|backlog| lock(&backlog.queue).take()) else { return Ok(None) };
    let mut queue: Queue = *queue.downcast().expect("only a GPU leaves work in a backlog");
    if can_follow(kernel, pass) {
        return Ok(Some(queue));
    }
    queue.wait()?;
    queue.release();
    Ok(None)
}

/// Whether a pass needs no idle device. The launches of a loop are timed, and tables are copied through another queue.
fn can_follow(kernel: &GpuKernel, pass: &Pass) -> bool {
    !kernel.profile.cost.has_loop && !DeviceTables::may_copy_resident(pass.layout())
}

/// Whether the host need not wait for a pass that follows the `earlier` work. Together they may take as long as one
/// launch, so that a run can still be cancelled.
pub(super) fn has_room(kernel: &GpuKernel, pass: &Pass, earlier: Option<&Queue>) -> bool {
    let Some(next_device) = pass.backlog().and_then(|backlog| backlog.next_device) else { return false };
    let is_resident = |space: Space| space == Space::Counter || space.device() == Some(next_device);
    pass.layout().spaces().all(is_resident)
        && can_follow(kernel, pass)
        && !kernel.profile.can_raise
        && earlier.map_or(0.0, |queue| queue.backlog) + weight(kernel, pass) <= 1.0
}

/// The share of a full backlog that a pass takes.
fn weight(kernel: &GpuKernel, pass: &Pass) -> f64 {
    kernel.profile.share_of_launch(pass.layout().points()).max(1.0 / MOST_PASSES)
}

/// Queues a pass for which there [is room](has_room), and leaves it in the backlog with the `earlier` work.
pub(super) fn add(kernel: &GpuKernel, pass: &Pass, earlier: Option<Queue>) -> Result<()> {
    let (on_gpu, points) = (GpuPass::new(kernel, pass, true)?, pass.layout().points());
    let mut queue = earlier.map_or_else(|| Queue::take(kernel.gpu.state), Ok)?;
    let mut pieces = Pieces::new(&on_gpu, 0..points);
    while let Some(piece) = pieces.next(points) {
        queue = QueuedPiece::start(piece, queue, Company::Followed)?.into_queue();
    }
    queue.backlog += weight(kernel, pass);
    *lock(&pass.backlog().expect("it has room in one").queue) = Some(Box::new(queue));
    kernel.profile.record_run(on_gpu.nest());
    pass.control().ran_on(kernel.gpu.backend(), Some(kernel.gpu.name()), points);
    pass.advance(points)
}
