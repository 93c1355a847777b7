use std::thread;

use zabra_reactor::{Options, Outlet, channel};

use crate::rig::Rig;

on_each_backend!(
    a_full_queue_loses_no_value_and_no_wake_up,
    a_handover_on_one_thread_makes_no_system_call
);

fn a_full_queue_loses_no_value_and_no_wake_up(options: Options) {
    const COUNT: u32 = 3000;
    let mut reader = Rig::new(options);
    let (sender, receiver) = channel(2, &reader.waker);
    let writers = [0, 1].map(|writer: usize| {
        let sender = sender.clone();
        thread::spawn(move || {
            let mut rig = Rig::new(options);
            let mut outlet = Outlet::new(sender, &rig.waker);
            for first in (0..COUNT).step_by(3) {
                (first..first + 3).for_each(|value| outlet.send((writer, value)));
                rig.until(|_| {
                    outlet.flush();
                    !outlet.is_blocked()
                });
            }
        })
    });
    let mut expected = [0, 0];
    reader.until(|_| {
        for (writer, value) in receiver.drain() {
            assert_eq!(value, expected[writer]);
            expected[writer] += 1;
        }
        expected == [COUNT; 2]
    });
    writers
        .into_iter()
        .for_each(|writer| writer.join().unwrap());
}

fn a_handover_on_one_thread_makes_no_system_call(options: Options) {
    let mut rig = Rig::new(options);
    let (sender, receiver) = channel(1, &rig.waker);
    let before = rig.reactor.system_calls();
    assert_eq!((sender.try_send(1), sender.try_send(2)), (Ok(()), Err(2)));
    assert!(rig.reactor.take_notification() && !rig.reactor.take_notification());
    assert_eq!(receiver.try_receive(), Some(1));
    assert_eq!(rig.reactor.system_calls(), before);
}

#[test]
fn a_blocked_sender_goes_on_when_there_is_room_or_no_reader() {
    let rig = Rig::new(Options::default());
    let (sender, receiver) = channel(1, &rig.waker);
    let writer = thread::spawn(move || (0..10).for_each(|value| sender.send_blocking(value)));
    let received = std::iter::repeat_with(|| receiver.try_receive()).flatten();
    assert_eq!(received.take(3).collect::<Vec<_>>(), [0, 1, 2]);
    drop(receiver);
    writer.join().unwrap();
}
