//! The same random requests go to Zabra and to a real ZooKeeper, and the answers must agree.
//!
//! `DIFFERENTIAL_SEED` and `DIFFERENTIAL_REQUESTS` choose the run, and `ZOOKEEPER_CLASSPATH` the reference.

mod generator;
mod side;
mod transcript;
mod vocabulary;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use zabra_harness::{Program, zookeeper_class_path};
use zabra_jute::{Acl, AddWatchMode, Create, CreateMode, List, OpCode, Reader, Request};

use generator::{Generator, Order, SUPER_CREDENTIAL, Scope, auth};
use side::Side;

/// The slot of the super user's session, which sets up and clears the tree. The others are random.
const JANITOR: usize = 0;
const SESSIONS: usize = 5;
const REQUESTS_PER_ROUND: usize = 1000;

struct Comparison {
    zabra: Side,
    reference: Side,
    generator: Generator,
    /// Whether the reference is 3.9 or later.
    modern: bool,
    /// What each session may use in this round.
    scopes: [Scope; SESSIONS],
    random_requests: usize,
    events: usize,
    succeeded: BTreeSet<OpCode>,
}

fn number_from_environment(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| text.parse().context(name.to_owned()))
}

#[test]
#[ignore = "needs Java and ZooKeeper"]
fn replies_and_events_agree_with_zookeeper() -> Result<()> {
    let seed = number_from_environment("DIFFERENTIAL_SEED", 1)?;
    let requests = number_from_environment("DIFFERENTIAL_REQUESTS", 50_000)?.try_into()?;
    let mut comparison = Comparison::new(seed)?;
    while comparison.random_requests < requests {
        comparison
            .round()
            .with_context(|| format!("seed {seed}, request {}", comparison.random_requests))?;
    }
    println!(
        "{} requests and {} events agree",
        comparison.random_requests, comparison.events
    );
    let mut never_succeed = BTreeSet::from([OpCode::Check, OpCode::Reconfig, OpCode::Sasl]);
    never_succeed.extend((!comparison.modern).then_some(OpCode::CheckWatches));
    let all = BTreeSet::from_iter(OpCode::ALL.iter().copied());
    assert_eq!(&all - &comparison.succeeded, never_succeed);
    assert!(comparison.events > requests / 20, "too few watches fired");
    Ok(())
}

impl Comparison {
    fn new(seed: u64) -> Result<Self> {
        let jvm_flags = [
            "-Xmx1g",
            "-XX:+UseSerialGC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=off",
        ];
        let zookeeper = Program::ZooKeeper {
            class_path: zookeeper_class_path(None)?,
            jvm_flags: jvm_flags.map(String::from).into(),
        };
        let mut reference = Side::launch(zookeeper)?;
        let mut zabra = Side::launch(Program::Zabra(crate::BINARY.into()))?;
        let modern = !reference.ensemble[1].ask("srvr")?.contains("version: 3.8.");
        (zabra.event_zxids, reference.event_zxids) = (modern, modern);
        let generator = Generator::new(seed);
        Ok(Self {
            zabra,
            reference,
            generator,
            modern,
            scopes: [Scope::AnyAcls; SESSIONS],
            random_requests: 0,
            events: 0,
            succeeded: BTreeSet::new(),
        })
    }

    fn on_both(&mut self, mut action: impl FnMut(&mut Side) -> Result<()>) -> Result<()> {
        action(&mut self.zabra).context("on Zabra")?;
        action(&mut self.reference).context("on ZooKeeper")
    }

    /// New sessions work on an empty tree, which is then compared whole and cleared.
    fn round(&mut self) -> Result<()> {
        (0..SESSIONS).try_for_each(|slot| self.on_both(|side| side.open(slot)))?;
        self.exchange(JANITOR, &[auth("digest", SUPER_CREDENTIAL)])?;
        self.take_a_zxid()?;
        self.scopes = self.choose_scopes();
        let quotas = self.generator.one_in(20);
        if quotas {
            self.set_quotas()?;
        }
        let end = self.random_requests + REQUESTS_PER_ROUND;
        while self.random_requests < end {
            // A quota is tested against applied usage, so a pipeline's results would depend on timing.
            self.turn(if quotas { 1 } else { 40 })?;
        }
        self.hear_everyone(false)?;
        self.clear("/")?;
        self.on_both(Side::reset)
    }

    fn choose_scopes(&mut self) -> [Scope; SESSIONS] {
        let [persistent, recursive] =
            [AddWatchMode::Persistent, AddWatchMode::Recursive].map(Scope::LastingWatches);
        let one_shot = Scope::OneShotWatches;
        match (self.modern, self.generator.one_in(3)) {
            (true, false) => [Scope::AnyAcls; SESSIONS],
            (true, true) => [Scope::OpenAcls; SESSIONS],
            (false, false) => [Scope::NoWatches, persistent, recursive, one_shot, one_shot],
            (false, true) => [Scope::NoWatches; SESSIONS],
        }
    }

    fn turn(&mut self, longest_pipeline: usize) -> Result<()> {
        let slot = self.generator.random.usize(1..SESSIONS);
        match self.generator.random.usize(..40) {
            0 => self.replace_session(slot),
            1 => {
                self.exchange(slot, &[barrier()])?;
                self.on_both(|side| side.resume(slot))?;
                self.take_a_zxid()
            }
            // An auth reply may overtake others, so it goes alone.
            2..7 => {
                let order = self.generator.auth();
                self.exchange(slot, &[barrier()])?;
                self.exchange(slot, &[order])
            }
            _ => {
                let mut orders = Vec::new();
                for _ in 0..self.generator.random.usize(1..=longest_pipeline) {
                    self.random_requests += 1;
                    let next = self.generator.requests(self.scopes[slot]);
                    // ZooKeeper checks a write that is queued behind a setACL against the old ACL.
                    let must_wait = next[0].opcode == OpCode::SetAcl;
                    orders.extend(next);
                    if must_wait {
                        break;
                    }
                }
                self.exchange(slot, &orders)
            }
        }
    }

    /// Resuming a session takes a zxid only in Zabra. After one more write the two agree again.
    fn take_a_zxid(&mut self) -> Result<()> {
        self.exchange(JANITOR, &[generator::failing_write()])
    }

    fn replace_session(&mut self, slot: usize) -> Result<()> {
        self.hear_everyone(false)?;
        self.exchange_in_any_order(slot, &[Request::CloseSession.into()], true)?;
        self.on_both(|side| side.open(slot))?;
        // ZooKeeper deletes a session's ephemerals in hash order.
        self.hear_everyone(true)
    }

    fn hear_everyone(&mut self, any_order: bool) -> Result<()> {
        (1..SESSIONS).try_for_each(|slot| self.exchange_in_any_order(slot, &[barrier()], any_order))
    }

    fn set_quotas(&mut self) -> Result<()> {
        let limits = [
            "count=3,bytes=20",
            "count=-1,bytes=-1=;byteHardLimit=45;countHardLimit=4",
            "count=2,bytes=-1=;byteHardLimit=15",
            "count=-1,bytes=-1=;countHardLimit=2",
        ];
        let create = |path: &str, data: &str| {
            Order::from(Request::Create(Create::new(
                path.as_bytes(),
                data.as_bytes(),
                CreateMode::Persistent,
            )))
        };
        for path in ["/a", "/a/b", "/b"] {
            let node = format!("/zookeeper/quota{path}");
            let limit = limits[self.generator.random.usize(..limits.len())];
            let stats = create(&format!("{node}/zookeeper_stats"), "count=0,bytes=0");
            let orders = [
                create(path, "data"),
                create(&node, ""),
                create(&format!("{node}/zookeeper_limits"), limit),
                stats,
            ];
            self.exchange(JANITOR, &orders)?;
        }
        Ok(())
    }

    /// Compares everything at and below `path`, and deletes all but the built-in nodes.
    fn clear(&mut self, node: &str) -> Result<()> {
        let path = Some(node.as_bytes());
        let reads = [
            Request::GetData { path, watch: false },
            Request::GetAcl { path },
            Request::GetChildren { path, watch: false },
        ];
        self.exchange(JANITOR, &reads.map(Order::from))?;
        for child in self.reference.clients[JANITOR].get_children(node, false)? {
            self.clear(&format!("{}/{child}", node.trim_end_matches('/')))?;
        }
        let reopen = Request::SetAcl {
            path,
            acl: List::new(Acl::OPEN),
            version: -1,
        };
        self.exchange(
            JANITOR,
            &[reopen.into(), Request::Delete { path, version: -1 }.into()],
        )
    }

    fn exchange(&mut self, slot: usize, orders: &[Order]) -> Result<()> {
        self.exchange_in_any_order(slot, orders, false)
    }

    /// Pipelines `orders` to both servers and compares the answers.
    fn exchange_in_any_order(
        &mut self,
        slot: usize,
        orders: &[Order],
        any_order: bool,
    ) -> Result<()> {
        self.on_both(|side| side.send(slot, orders))?;
        let context = |server| move || format!("{server} failed on:\n{}", describe(orders));
        let mut ours = self.zabra.receive(slot).with_context(context("Zabra"))?;
        let mut theirs = self
            .reference
            .receive(slot)
            .with_context(context("ZooKeeper"))?;
        if any_order {
            ours.iter_mut()
                .chain(&mut theirs)
                .for_each(|lines| lines.sort());
        }
        for (index, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
            if ours != theirs {
                bail!(
                    "session {slot} sent:\n{}Zabra: {ours:#?}\nZooKeeper: {theirs:#?}",
                    describe(&orders[..=index])
                );
            }
            self.events += ours.len() - 1;
            if !ours.iter().any(|line| line.contains("failed with")) {
                self.succeeded.insert(orders[index].opcode);
            }
        }
        Ok(())
    }
}

/// A read whose reply follows every event so far.
fn barrier() -> Order {
    Request::Exists {
        path: Some(b"/missing"),
        watch: false,
    }
    .into()
}

fn describe(orders: &[Order]) -> String {
    let line = |Order { opcode, body }: &Order| {
        let cut = Request::decode(opcode.code(), &mut Reader::new(body)).is_err();
        format!(
            "  {opcode:?} {}{}\n",
            transcript::text(Some(body)),
            if cut { " (cut short)" } else { "" }
        )
    };
    orders.iter().map(line).collect()
}
