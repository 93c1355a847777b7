//! One completion loop per thread, on io_uring or epoll.
//!
//! A turn of the loop queues work ([`Reactor::send`], [`Reactor::write_file`], ...), enters the
//! kernel once ([`Reactor::wait`]) and takes the results ([`Reactor::dispatch`]). Other threads
//! reach the loop through a [`channel`].

mod channel;
mod clock;
mod connection;
mod driver;
mod epoll;
mod event;
mod file;
mod options;
mod reactor;
mod send_queue;
mod table;
mod uring;
mod waker;

pub use channel::{Outlet, Receiver, Sender, channel};
pub use clock::now;
pub use event::{Event, Owner, Socket};
pub use file::{FileWrite, Written};
pub use options::{Backend, Options};
pub use reactor::{Reactor, bind};
pub use send_queue::Buffer;
pub use waker::Waker;
