//! One suite, run on every back end.

/// Runs each named function, which takes the reactor's options, as a test on each back end.
macro_rules! on_each_backend {
    ($($name:ident),* $(,)?) => {
        on_each_backend!(@one uring, Uring, false, $($name),*);
        on_each_backend!(@one epoll, Epoll, false, $($name),*);
    };
    (@one $module:ident, $backend:ident, $busy_poll:literal, $($name:ident),*) => {
        mod $module {
            $(#[test]
            fn $name() {
                let backend = Some(zabra_reactor::Backend::$backend);
                let poller_cpu = $busy_poll.then(rustix::thread::sched_getcpu);
                super::$name(zabra_reactor::Options { backend, busy_poll: $busy_poll, poller_cpu });
            })*
        }
    };
}

mod channels;
mod files;
mod hosts;
mod rig;
mod sockets;
