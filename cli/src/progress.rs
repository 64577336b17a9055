//! A progress bar for long work on a terminal.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner than this shows no bar.
const PATIENCE: Duration = Duration::from_millis(400);
const FRAME: Duration = Duration::from_millis(100);

/// Runs `work`, showing the amount done and the amount in all that `progress` gives; a total of zero
/// is unknown. `wanted` is false where the bar would get in the way of results on the same terminal.
pub fn watch<T>(wanted: bool, progress: impl Fn() -> (u64, u64) + Send, work: impl FnOnce() -> T) -> T {
    if !wanted || !io::stderr().is_terminal() {
        return work();
    }
    let (working, ended) = mpsc::channel::<()>();
    let draw = move || {
        let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let (bar, mut wait) = (ProgressBar::no_length(), PATIENCE);
        while goes_on(std::mem::replace(&mut wait, FRAME)) {
            let (done, total) = progress();
            let template = if total > 0 { "{wide_bar} {percent:>3}%, {eta} left" } else { "{spinner} {elapsed}" };
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        }
        bar.finish_and_clear();
    };
    std::thread::scope(|scope| {
        let (_drawing, _working) = (std::thread::Builder::new().spawn_scoped(scope, draw), working);
        work()
    })
}
