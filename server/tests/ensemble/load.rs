//! Writers that run in the background and notice any lost, repeated or failed write.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use zabra_client::{Client, Error};
use zabra_harness::{Ensemble, wait_for};
use zabra_jute::{CreateMode, Reply};

use crate::support::{connect, resume, set_request};

const DEPTH: usize = 20;
const VALUE: [u8; 100] = [b'v'; 100];

/// One writer per chosen server, each setting its own node. The node's version counts the writes.
pub(crate) struct Load {
    writers: Vec<Writer>,
    stop: Arc<AtomicBool>,
}

struct Writer {
    node: Arc<Node>,
    thread: JoinHandle<Result<usize>>,
}

struct Node {
    path: String,
    acknowledged: AtomicI32,
}

impl Load {
    /// Starts the writers and waits until each is under way.
    pub(crate) fn start(ensemble: &Ensemble, ids: &[usize]) -> Result<Self> {
        let mut load = Self {
            writers: Vec::new(),
            stop: Arc::default(),
        };
        for &id in ids {
            let mut client = connect(&ensemble[id])?;
            let path = client.create("/load-", b"", CreateMode::PersistentSequential)?;
            let node = Arc::new(Node {
                path,
                acknowledged: AtomicI32::new(0),
            });
            let (shared, stop, server) = (
                node.clone(),
                load.stop.clone(),
                ensemble[id].client_address(),
            );
            let thread = thread::spawn(move || shared.write_until(&stop, client, server));
            load.writers.push(Writer { node, thread });
        }
        load.advance(100)?;
        Ok(load)
    }

    /// Waits until every writer has had `writes` more acknowledged.
    pub(crate) fn advance(&mut self, writes: i32) -> Result<()> {
        let goals: Vec<_> = self
            .writers
            .iter()
            .map(|writer| writer.node.acknowledged() + writes)
            .collect();
        for (index, goal) in goals.into_iter().enumerate() {
            let Writer { node, thread } = &self.writers[index];
            wait_for("writes", || {
                ensure!(
                    thread.is_finished() || node.acknowledged() >= goal,
                    "{} is stuck",
                    node.path
                );
                Ok(())
            })?;
            if thread.is_finished() {
                self.writers.remove(index).join()?;
                bail!("a writer ended early");
            }
        }
        Ok(())
    }

    /// Stops, checks that every active server has exactly the acknowledged writes, and counts disconnects.
    pub(crate) fn finish(mut self, ensemble: &Ensemble) -> Result<usize> {
        self.advance(100)?;
        self.stop.store(true, Ordering::Relaxed);
        let mut disconnects = 0;
        for writer in self.writers.drain(..) {
            let node = writer.node.clone();
            disconnects += writer.join()?;
            for member in ensemble
                .members()
                .iter()
                .filter(|member| member.is_active())
            {
                let mut reader = connect(member)?;
                reader.sync()?;
                let version = reader.get_data(&node.path, false)?.1.version;
                assert_eq!(
                    version,
                    node.acknowledged(),
                    "{} on server {}",
                    node.path,
                    member.id()
                );
            }
        }
        Ok(disconnects)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

impl Writer {
    fn join(self) -> Result<usize> {
        self.thread.join().expect("the writer does not panic")
    }
}

impl Node {
    fn acknowledged(&self) -> i32 {
        self.acknowledged.load(Ordering::Relaxed)
    }

    fn write_until(
        &self,
        stop: &AtomicBool,
        mut client: Client,
        server: SocketAddr,
    ) -> Result<usize> {
        let mut disconnects = 0;
        // How many writes were in flight when a connection broke, and so may have happened.
        let mut uncertain = 0;
        while uncertain > 0 || !stop.load(Ordering::Relaxed) {
            (0..DEPTH).for_each(|_| client.send(&set_request(&self.path, &VALUE)));
            while client.pending() > 0 {
                match client.receive() {
                    Ok(response) => {
                        self.acknowledge(response.reply()?, std::mem::take(&mut uncertain))?
                    }
                    Err(Error::ConnectionLost) => {
                        disconnects += 1;
                        uncertain += i32::try_from(client.pending())?;
                        client = resume(server, client.session())?;
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            // Leaves the processor to the tests that run alongside.
            thread::sleep(Duration::from_millis(1));
        }
        Ok(disconnects)
    }

    fn acknowledge(&self, reply: Reply, uncertain: i32) -> Result<()> {
        let Reply::Stat(stat) = reply else {
            bail!("setData answered {reply:?}")
        };
        let next = self.acknowledged() + 1;
        ensure!(
            stat.version >= next,
            "{} lost writes: version {} is below {next}",
            self.path,
            stat.version
        );
        ensure!(
            stat.version <= next + uncertain,
            "{} repeated writes: version {} for {next}",
            self.path,
            stat.version
        );
        self.acknowledged.store(stat.version, Ordering::Relaxed);
        Ok(())
    }
}
