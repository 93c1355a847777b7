//! Settings of the process as a whole.

use std::{io, panic};

use anyhow::ensure;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};

/// Makes a panic on any thread end the process: a server with a dead stage must not look alive.
pub(crate) fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// Lifts the soft limit on open files to the hard one, as the JVM does.
pub(crate) fn raise_open_file_limit() -> io::Result<()> {
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    Ok(process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )?)
}

/// Has the kernel send SIGTERM when `parent` ends, however it does.
pub(crate) fn stop_with_parent(parent: i32) -> anyhow::Result<()> {
    process::set_parent_process_death_signal(Some(Signal::TERM))?;
    ensure!(
        Pid::as_raw(process::getppid()) == parent,
        "process {parent} has ended"
    );
    Ok(())
}

/// Whether the error only says that the reader of our output, such as `head`, has gone.
pub(crate) fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref()
        .is_some_and(|cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe)
}
