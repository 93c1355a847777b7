//! Writing znodes in the background, and reading all of them back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail, ensure};
use zabra_client::Client;
use zabra_harness::{Member, wait_for};
use zabra_jute::{CreateMode, Encode, Reply, Request, Stat};

pub(crate) const COUNTER: &str = "/counter";
const IN_FLIGHT: usize = 50;

/// Sets one znode over and over, so that its version counts the writes.
pub(crate) struct Writer {
    acknowledged: Arc<AtomicI32>,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<zabra_client::Result<()>>,
}

impl Writer {
    pub(crate) fn start(member: &Member) -> Result<Writer> {
        let mut client = member.connect()?;
        if client.exists(COUNTER, false)?.is_none() {
            create(&mut client, COUNTER)?;
        }
        let acknowledged = Arc::new(AtomicI32::new(writes_on(member)?));
        let stop = Arc::new(AtomicBool::new(false));
        let (count, stopped) = (acknowledged.clone(), stop.clone());
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                while client.pending() < IN_FLIGHT {
                    client.send(&Request::SetData {
                        path: Some(COUNTER.as_bytes()),
                        data: Some(b"value"),
                        version: -1,
                    });
                }
                client.receive()?.reply()?;
                count.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        });
        let writer = Writer {
            acknowledged,
            stop,
            thread,
        };
        writer.advance()?;
        Ok(writer)
    }

    /// Waits for some hundreds of writes, and returns how many have been acknowledged in all.
    pub(crate) fn advance(&self) -> Result<i32> {
        let goal = self.acknowledged.load(Ordering::Relaxed) + 500;
        wait_for("writes", || {
            let count = self.acknowledged.load(Ordering::Relaxed);
            ensure!(count >= goal, "{count} of {goal} are done");
            Ok(count)
        })
    }

    /// Returns the number of acknowledged writes, and whether the connection held.
    pub(crate) fn finish(self) -> (i32, bool) {
        self.stop.store(true, Ordering::Relaxed);
        let outcome = self.thread.join().expect("the writer does not panic");
        (self.acknowledged.load(Ordering::Relaxed), outcome.is_ok())
    }
}

pub(crate) fn create(client: &mut Client, path: &str) -> Result<()> {
    client.create(path, path.as_bytes(), CreateMode::Persistent)?;
    Ok(())
}

fn caught_up(member: &Member) -> Result<Client> {
    let mut client = member.connect()?;
    client.sync()?;
    Ok(client)
}

/// How many writes of [`Writer`]s the member holds.
pub(crate) fn writes_on(member: &Member) -> Result<i32> {
    Ok(caught_up(member)?.get_data(COUNTER, false)?.1.version)
}

/// A znode's data, Stat and encoded ACL.
pub(crate) type Znode = (Vec<u8>, Stat, Vec<u8>);

/// Every znode but the configuration, which each server fills from its files.
pub(crate) fn listing(member: &Member) -> Result<BTreeMap<String, Znode>> {
    let mut client = caught_up(member)?;
    let (mut nodes, mut paths) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(path) = paths.pop() {
        for name in client.get_children(&path, false)? {
            paths.push(format!("{}/{name}", path.trim_end_matches('/')));
        }
        let (data, stat) = client.get_data(&path, false)?;
        let acl = encoded_acl(&mut client, &path)?;
        nodes.insert(path, (data, stat, acl));
    }
    nodes.remove("/zookeeper/config");
    Ok(nodes)
}

fn encoded_acl(client: &mut Client, path: &str) -> Result<Vec<u8>> {
    let path = Some(path.as_bytes());
    let response = client.call(&Request::GetAcl { path })?;
    let Reply::Acl(acl, _) = response.reply()? else {
        bail!("the reply holds no ACL");
    };
    let mut encoded = Vec::new();
    acl.encode(&mut encoded);
    Ok(encoded)
}

pub(crate) fn wait_until_gone(member: &Member, path: &str) -> Result<()> {
    let mut client = member.connect()?;
    wait_for("a session to expire", || {
        ensure!(client.exists(path, false)?.is_none(), "{path} exists");
        Ok(())
    })
}
