//! Pinning loops, and keeping other threads off their pins.

use std::io;
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};

use core_affinity::CoreId;
use rustix::thread::{CpuSet, sched_setaffinity};

/// The mask the process started with. It is read before the first pin narrows a thread's own.
pub(crate) static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    cores.into_iter().map(|core| core.id).collect()
});

/// Confines the calling thread to one CPU.
pub fn pin_current_thread(cpu: usize) -> io::Result<()> {
    LazyLock::force(&ALLOWED);
    if core_affinity::set_for_current(CoreId { id: cpu }) {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Lets the calling thread run on every CPU that the process started with.
pub fn unpin_current_thread() -> io::Result<()> {
    let mut mask = CpuSet::new();
    ALLOWED.iter().for_each(|&cpu| mask.set(cpu));
    Ok(sched_setaffinity(None, &mask)?)
}

/// Starts a thread for blocking work. It does not inherit the caller's pin, so it never has to
/// compete with that loop.
pub fn spawn_background<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(|| {
        // This fails only if the cpuset has lost all those CPUs; the kernel then resets the mask.
        let _ = unpin_current_thread();
        work()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own_mask() -> Vec<usize> {
        let cores = core_affinity::get_core_ids().unwrap();
        cores.into_iter().map(|core| core.id).collect()
    }

    #[test]
    fn background_threads_do_not_inherit_a_pin() {
        let whole = own_mask();
        pin_current_thread(whole[0]).unwrap();
        assert_eq!(own_mask(), [whole[0]]);
        let background = spawn_background("test", own_mask).unwrap();
        assert_eq!(background.join().unwrap(), whole);
    }
}
