//! Carrying four-letter words to the threads that answer them, and the answers back.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use crossbeam::channel::{self, Receiver};
use zabra_reactor::{Sender, Socket};

use super::Command;
use crate::monitor::{self, Monitor};

/// More words than this, waiting at once, are refused.
const QUEUE_LENGTH: usize = 1024;
/// Two, so that one slow report does not hold up a health probe.
const THREADS: usize = 2;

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
pub(crate) struct WordQueue(channel::Sender<Word>);

impl WordQueue {
    /// Whether there was room for the word.
    pub(super) fn offer(&self, word: Word) -> bool {
        self.0.try_send(word).is_ok()
    }
}

/// The answering end. Words wait until it is [opened](Self::open).
pub(crate) struct WordDesk(Receiver<Word>);

impl WordDesk {
    pub(crate) fn new() -> (WordDesk, WordQueue) {
        let (sender, receiver) = channel::bounded(QUEUE_LENGTH);
        (WordDesk(receiver), WordQueue(sender))
    }

    /// Starts the threads that answer. They end with the last shard.
    pub(crate) fn open(self, monitor: &Arc<Monitor>, shards: &[Sender<Command>]) -> io::Result<()> {
        for _ in 0..THREADS {
            let (words, monitor, shards) = (self.0.clone(), Arc::clone(monitor), shards.to_vec());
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
