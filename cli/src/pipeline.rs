//! Works on several pieces of a job at once, and hands them on in order.

use std::sync::{Condvar, Mutex, PoisonError};

/// The memory that all the workers of a job on rasters may take together.
const WORKERS_BYTES: usize = 64 << 20;

/// How many workers to use if each takes so many bytes: one for each thread, as far as memory allows. Memory always
/// allows two.
pub fn workers_within_memory(bytes: usize) -> usize {
    (WORKERS_BYTES / bytes.max(1)).max(2).min(rayon::current_num_threads())
}

/// Where workers take their pieces.
struct Entrance<T> {
    take: T,
    /// The number of the next piece.
    next: usize,
}

/// Where workers hand their pieces on.
struct Exit<G, E> {
    give: G,
    /// The number of the piece whose turn it is.
    turn: usize,
    outcome: Result<(), E>,
    stopped: bool,
}

/// Runs `take`, `work` and `give` on each piece until `take` finds none. Each worker has one `S` to hold
/// its piece in. `take` and `give` see one piece at a time, in order; so the first error is the one returned.
pub fn in_order<S: Default, E: Send>(
    workers: usize,
    take: impl FnMut(&mut S) -> Result<bool, E> + Send,
    work: impl Fn(&mut S) -> Result<(), E> + Sync,
    give: impl FnMut(&mut S) -> Result<(), E> + Send,
) -> Result<(), E> {
    let entrance = Mutex::new(Entrance { take, next: 0 });
    let (exit, turned) = (Mutex::new(Exit { give, turn: 0, outcome: Ok(()), stopped: false }), Condvar::new());
    let step = |piece: &mut S| {
        let mut entrance = entrance.lock().ok()?;
        let (found, number) = ((entrance.take)(piece), entrance.next);
        entrance.next += 1;
        drop(entrance);
        let worked = found.and_then(|found| if found { work(piece).map(|()| true) } else { Ok(false) });
        let mut exit = turned.wait_while(exit.lock().ok()?, |exit| exit.turn != number && !exit.stopped).ok()?;
        if exit.stopped {
            return None;
        }
        match worked.and_then(|found| if found { (exit.give)(piece).map(|()| true) } else { Ok(false) }) {
            Ok(true) => exit.turn += 1,
            ended => (exit.outcome, exit.stopped) = (ended.map(drop), true),
        }
        turned.notify_all();
        (!exit.stopped).then_some(())
    };
    let worker = || {
        // Even a worker that panics must not leave the others waiting for their turns.
        let _stop = OnDrop(|| {
            exit.lock().unwrap_or_else(PoisonError::into_inner).stopped = true;
            turned.notify_all();
        });
        let mut piece = S::default();
        while step(&mut piece).is_some() {}
    };
    std::thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        (1..workers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    exit.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
