//! Hosts that restrict a process: few descriptors, little lockable memory, no io_uring.
#![allow(unsafe_code)]

use std::io::ErrorKind;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, Uid, getrlimit, getuid, setrlimit};
use zabra_reactor::{Backend, Options, Reactor, Waker};

use crate::rig::Rig;

on_each_backend!(exhausted_descriptors_delay_accepting_without_spinning);

fn set_limit(resource: Resource, current: Option<u64>) {
    setrlimit(
        resource,
        Rlimit {
            current,
            ..getrlimit(resource)
        },
    )
    .unwrap();
}

pub(crate) fn raise_descriptor_limit() {
    set_limit(Resource::Nofile, getrlimit(Resource::Nofile).maximum);
}

/// Runs the calling test again in a process of its own, since limits bind a whole process.
fn alone(body: impl FnOnce()) {
    const MARK: &str = "ZABRA_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn exhausted_descriptors_delay_accepting_without_spinning(options: Options) {
    alone(|| {
        let mut rig = Rig::new(options);
        let _waiting = TcpStream::connect(rig.address).unwrap();
        set_limit(Resource::Nofile, Some(3));
        let turns = rig.idle(Duration::from_millis(200));
        raise_descriptor_limit();
        assert!(rig.accepted.is_empty() && turns < 30, "{turns} turns");
        rig.until(|rig| rig.accepted.len() == 1);
    });
}

#[test]
fn sixteen_rings_fit_in_the_memory_an_ordinary_user_may_lock() {
    alone(|| {
        set_limit(Resource::Memlock, Some(8 << 20));
        if getuid().is_root() {
            rustix::thread::set_thread_uid(Uid::from_raw(65_534)).unwrap();
        }
        let mut rigs: Vec<_> = (0..16).map(|_| Rig::new(Options::default())).collect();
        for rig in &mut rigs {
            assert_eq!(rig.reactor.backend(), Backend::Uring);
            rig.client();
        }
    });
}

/// Has the kernel refuse one system call to the calling thread, as a container runtime would.
fn deny(call: libc::c_long) {
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(
            libc::BPF_RET,
            0,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
        ),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program and its steps outlive the call, which copies them.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) };
    assert_eq!(result, 0);
}

#[test]
fn a_denied_ring_falls_back_to_epoll_unless_it_was_forced() {
    for call in [
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
    ] {
        let filtered = thread::spawn(move || {
            deny(call);
            let mut rig = Rig::new(Options::default());
            assert_eq!(rig.reactor.backend(), Backend::Epoll);
            assert_eq!(
                rig.reactor.fallback_reason().unwrap().kind(),
                ErrorKind::PermissionDenied
            );
            rig.client();
            let forced = Options {
                backend: Some(Backend::Uring),
                ..Options::default()
            };
            assert!(Reactor::new(forced, &Waker::new().unwrap()).is_err());
        });
        filtered.join().unwrap();
    }
}
