//! One of the two servers under comparison, with its sessions.

use std::time::Duration;

use anyhow::Result;
use zabra_client::{Client, Message, Options};
use zabra_harness::{Ensemble, PATIENCE, Plan, Program};
use zabra_jute::OpCode;

use super::generator::{Order, SUPER_DIGEST};
use super::transcript::Transcriber;

const OPTIONS: Options = Options {
    session_timeout: Duration::from_secs(600),
    connect_timeout: PATIENCE,
    reply_timeout: PATIENCE,
    read_only: false,
};

pub(super) struct Side {
    pub(super) ensemble: Ensemble,
    pub(super) clients: Vec<Client>,
    /// Whether events are compared with their zxids, which ZooKeeper sends since 3.9.
    pub(super) event_zxids: bool,
    transcriber: Transcriber,
}

impl Side {
    pub(super) fn launch(program: Program) -> Result<Self> {
        let super_digest =
            format!("zookeeper.DigestAuthenticationProvider.superDigest={SUPER_DIGEST}");
        let plan = Plan::new(program, 1)
            .with_settings(&[
                "maxSessionTimeout=600000",
                "extendedTypesEnabled=true",
                "enforceQuota=true",
            ])
            // Reaping depends on timing, so it is kept from happening.
            .with_properties(&[
                "znode.container.checkIntervalMs=2000000000",
                "zookeeper.forceSync=no",
                &super_digest,
            ]);
        let ensemble = Ensemble::launch(&plan)?;
        Ok(Self {
            ensemble,
            clients: Vec::new(),
            event_zxids: false,
            transcriber: Transcriber::default(),
        })
    }

    /// Closes every session and forgets the names given so far.
    pub(super) fn reset(&mut self) -> Result<()> {
        self.transcriber = Transcriber::default();
        Ok(self.clients.drain(..).try_for_each(Client::close)?)
    }

    /// Puts a new session in the slot, which is one past the last or holds a closed session.
    pub(super) fn open(&mut self, slot: usize) -> Result<()> {
        let client = Client::connect_with(&self.ensemble.connect_string(), &OPTIONS)?;
        self.transcriber.add_session(client.session().id);
        self.clients
            .splice(slot..self.clients.len().min(slot + 1), [client]);
        Ok(())
    }

    pub(super) fn resume(&mut self, slot: usize) -> Result<()> {
        self.clients[slot] = Client::resume(
            &self.ensemble.connect_string(),
            self.clients[slot].session(),
            &OPTIONS,
        )?;
        Ok(())
    }

    pub(super) fn send(&mut self, slot: usize, orders: &[Order]) -> Result<()> {
        for Order { opcode, body } in orders {
            let mut body = body.clone();
            if let (OpCode::SetWatches | OpCode::SetWatches2, Some(zxid)) =
                (opcode, body.first_chunk_mut())
                && let age @ ..0 = i64::from_be_bytes(*zxid)
            {
                *zxid = self
                    .transcriber
                    .recent_zxid(age.unsigned_abs().try_into()?)
                    .to_be_bytes();
            }
            self.clients[slot].send_encoded(*opcode, &body);
        }
        Ok(self.clients[slot].flush()?)
    }

    /// For each pending request, the events that came before its reply, and then the reply.
    pub(super) fn receive(&mut self, slot: usize) -> Result<Vec<Vec<String>>> {
        let (mut answers, mut lines) = (Vec::new(), Vec::new());
        while self.clients[slot].pending() > 0 {
            match self.clients[slot].receive_message(PATIENCE)? {
                Message::Event(event) => {
                    lines.push(self.transcriber.event(&event, self.event_zxids))
                }
                Message::Response(response) => {
                    lines.push(self.transcriber.response(&response)?);
                    answers.push(std::mem::take(&mut lines));
                }
            }
        }
        Ok(answers)
    }
}
