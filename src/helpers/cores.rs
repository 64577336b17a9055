//! Keeps a helper off its caller's core.
//!
//! In a virtual machine, Linux often wakes a thread on the core of the one that woke it, although another core is idle. A helper
//! sleeps too soon to be moved, so a run of short jobs could then stay on one core, and take twice as long.

/// The number of the core that this thread is on, where the system tells.
pub(crate) fn current() -> Option<usize> {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes nothing, and changes nothing.
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(target_os = "linux"))]
    None
}

/// If this thread is on that `core`, moves it to another of those that it may use. It may still use the same ones afterwards.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn avoid(core: usize) {
    #[cfg(target_os = "linux")]
    if current() == Some(core) && core < libc::CPU_SETSIZE as usize {
        const BYTES: usize = size_of::<libc::cpu_set_t>();
        // SAFETY: zeros are an empty set, each set has so many bytes, and the core is within it.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, BYTES, &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(core, &mut others);
                // The system refuses an empty set.
                if libc::sched_setaffinity(0, BYTES, &others) == 0 {
                    libc::sched_setaffinity(0, BYTES, &allowed);
                }
            }
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_the_cores_that_it_may_use() {
        let allowed = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
        };
        let before = allowed();
        (0..10).for_each(|_| avoid(current().unwrap()));
        assert_eq!(allowed(), before);
    }
}
