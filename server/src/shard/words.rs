//! Carrying four-letter words to the threads that answer them, and the answers back.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use crossbeam::channel::{self, Receiver};
use zabra_reactor::{Sender, Socket};

use super::Command;
use crate::monitor::{self, Monitor};

/// How many quick words may wait at once, and how many long ones. More are refused. Each kind has
/// its own thread, so that no listing holds up a health probe.
const QUEUE_LENGTHS: [usize; 2] = [1024, 8];

/// A four-letter word, and who asked.
pub(super) struct Word {
    letters: [u8; 4],
    argument: Vec<u8>,
    peer: SocketAddr,
    shard: u16,
    socket: Socket,
}

pub(super) fn starts_with_word(bytes: &[u8]) -> bool {
    bytes
        .first_chunk()
        .is_some_and(|letters| monitor::is_word(*letters))
}

impl Word {
    /// The word at the start of `bytes`, once its argument is whole.
    pub(super) fn read(bytes: &[u8], peer: SocketAddr, shard: u16, socket: Socket) -> Option<Word> {
        let (&letters, rest) = bytes.split_first_chunk()?;
        let argument_bytes = if &letters == b"stmk" {
            size_of::<i64>()
        } else {
            0
        };
        Some(Word {
            letters,
            argument: rest.get(..argument_bytes)?.to_vec(),
            peer,
            shard,
            socket,
        })
    }
}

/// The shards' end of the queue of words.
#[derive(Clone)]
pub(crate) struct WordQueue([channel::Sender<Word>; 2]);

impl WordQueue {
    /// Whether there was room for the word.
    pub(super) fn offer(&self, word: Word) -> bool {
        let queue = &self.0[usize::from(monitor::is_long(word.letters))];
        queue.try_send(word).is_ok()
    }
}

/// The answering end. Words wait until it is [opened](Self::open).
pub(crate) struct WordDesk([Receiver<Word>; 2]);

impl WordDesk {
    pub(crate) fn new() -> (WordDesk, WordQueue) {
        let [quick, long] = QUEUE_LENGTHS.map(channel::bounded);
        (WordDesk([quick.1, long.1]), WordQueue([quick.0, long.0]))
    }

    /// Starts the threads that answer. They end with the last shard.
    pub(crate) fn open(self, monitor: &Arc<Monitor>, shards: &[Sender<Command>]) -> io::Result<()> {
        for words in self.0 {
            let (monitor, shards) = (Arc::clone(monitor), shards.to_vec());
            zabra_tuning::spawn_background("words", move || {
                for word in words {
                    let text = monitor.answer_word(word.letters, &word.argument, word.peer);
                    shards[usize::from(word.shard)]
                        .send_blocking(Command::Answer(word.socket, text));
                }
            })?;
        }
        Ok(())
    }
}
