//! What a running server tells operators: four-letter words, the admin port and metrics.

mod sample;
mod words;

use std::net::SocketAddr;
use std::sync::Arc;

use zabra_config::Config;

use crate::serve::Handle;

pub(crate) use words::is_word;

/// Answers operators' questions. Its calls block, so they are not for use on a loop.
pub(crate) struct Monitor {
    config: Arc<Config>,
    server: Handle,
}

impl Monitor {
    /// Opens the admin and metrics ports.
    pub(crate) fn start(config: Arc<Config>, server: Handle) -> anyhow::Result<Arc<Monitor>> {
        Ok(Arc::new(Monitor { config, server }))
    }

    /// The whole answer to a four-letter word.
    pub(crate) fn answer_word(&self, word: [u8; 4], _argument: &[u8], _peer: SocketAddr) -> String {
        words::answer(self, word)
    }
}
