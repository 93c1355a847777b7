//! The cost of handing a value to a loop: on its own thread, and to one that sleeps.
#![allow(missing_docs, reason = "criterion's macro defines a public function")]

use std::hint::black_box;
use std::thread;

use criterion::{Criterion, criterion_group, criterion_main};
use zabra_reactor::{Options, Outlet, Reactor, Receiver, Waker, channel};

fn receive<T>(reactor: &mut Reactor, receiver: &Receiver<T>) -> T {
    loop {
        if let Some(value) = receiver.try_receive() {
            return value;
        }
        reactor.wait(None).unwrap();
        reactor.dispatch(|_, _, _| {});
    }
}

fn same_thread(criterion: &mut Criterion) {
    let waker = Waker::new().unwrap();
    let (sender, receiver) = channel(256, &waker);
    let mut outlet = Outlet::new(sender, &waker);
    criterion.bench_function("channel/same thread", |bencher| {
        bencher.iter(|| {
            outlet.send(black_box(1u64));
            receiver.try_receive()
        });
    });
}

fn round_trip(criterion: &mut Criterion) {
    let (near, far) = (Waker::new().unwrap(), Waker::new().unwrap());
    let ((to_near, at_near), (to_far, at_far)) = (channel(1, &near), channel(1, &far));
    let echo = thread::spawn(move || {
        let mut reactor = Reactor::new(Options::default(), &far).unwrap();
        while receive(&mut reactor, &at_far) {
            to_near.try_send(()).unwrap();
        }
    });
    let mut reactor = Reactor::new(Options::default(), &near).unwrap();
    criterion.bench_function("channel/round trip between loops", |bencher| {
        bencher.iter(|| {
            to_far.try_send(true).unwrap();
            receive(&mut reactor, &at_near);
        });
    });
    to_far.try_send(false).unwrap();
    echo.join().unwrap();
}

criterion_group!(benches, same_thread, round_trip);
criterion_main!(benches);
