//! Operations in flight. Each owns all that its entry points to, at a fixed address.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;

use io_uring::types::Fd;
use io_uring::{opcode, squeue};

use super::buffers::BUFFER_GROUP;
use crate::driver::{Descriptor, Intake};
use crate::send_queue::SendQueue;
use crate::{FileWrite, Owner, Socket, Waker};

/// Keeps a length within an entry's 32 bits, and aligned.
const MAX_WRITE_BYTES: usize = 1 << 30;

pub(super) enum Operation {
    Wake(Waker),
    Socket(Socket, Descriptor, SocketWork),
    File(Owner, FileWrite),
}

pub(super) enum SocketWork {
    Read(Intake),
    AwaitWritable,
    /// A queue of one buffer needs no message.
    Send(SendQueue, Option<Box<Message>>),
}

/// The arguments of a vectored send.
pub(super) struct Message {
    header: libc::msghdr,
    slices: Vec<libc::iovec>,
}

impl Default for Message {
    fn default() -> Message {
        Message {
            // SAFETY: all zeroes is a valid, empty header.
            header: unsafe { std::mem::zeroed() },
            slices: Vec::new(),
        }
    }
}

impl Operation {
    /// The entry that starts the operation.
    pub(super) fn entry(&mut self) -> squeue::Entry {
        match self {
            Operation::Wake(waker) => {
                let poll = opcode::PollAdd::new(Fd(waker.descriptor()), libc::POLLIN as u32);
                poll.multi(true).build()
            }
            Operation::Socket(_, descriptor, work) => work.entry(Fd(descriptor.as_raw_fd())),
            Operation::File(_, write) => {
                let (offset, bytes) = write.remaining();
                let length = bytes.len().min(MAX_WRITE_BYTES) as u32;
                opcode::Write::new(Fd(write.file.as_raw_fd()), bytes.as_ptr(), length)
                    .offset(offset)
                    .build()
            }
        }
    }
}

impl SocketWork {
    fn entry(&mut self, socket: Fd) -> squeue::Entry {
        match self {
            SocketWork::Read(Intake::Connections) => opcode::AcceptMulti::new(socket)
                .flags(libc::SOCK_CLOEXEC)
                .build(),
            SocketWork::Read(Intake::Bytes) => opcode::RecvMulti::new(socket, BUFFER_GROUP).build(),
            SocketWork::AwaitWritable => opcode::PollAdd::new(socket, libc::POLLOUT as u32).build(),
            SocketWork::Send(queue, None) => {
                let bytes = queue.slices().next().unwrap_or_default();
                let length = bytes.len().min(MAX_WRITE_BYTES) as u32;
                opcode::Send::new(socket, bytes.as_ptr(), length)
                    .flags(libc::MSG_NOSIGNAL)
                    .build()
            }
            SocketWork::Send(queue, Some(message)) => {
                message.slices.clear();
                message
                    .slices
                    .extend(queue.slices().map(|bytes| libc::iovec {
                        iov_base: bytes.as_ptr().cast_mut().cast(),
                        iov_len: bytes.len(),
                    }));
                message.header.msg_iov = message.slices.as_mut_ptr();
                message.header.msg_iovlen = message.slices.len() as _;
                opcode::SendMsg::new(socket, &message.header)
                    .flags(libc::MSG_NOSIGNAL as u32)
                    .build()
            }
        }
    }
}
