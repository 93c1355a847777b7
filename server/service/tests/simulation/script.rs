//! Plain calls on a simulated ensemble, for tests that follow a script.

use std::time::Duration;

use zabra_jute::{
    ConnectRequest, Create, CreateMode, ErrorCode, EventType, OpCode, Reader, Reply, ReplyHeader,
    Request, Stat, WatchEvent, xid,
};
use zabra_service::{Service, Settings};
use zabra_sim::{Cluster, Shape};
use zabra_tree::Tree;
use zabra_zab::ServerId;

use crate::wire::Credentials;
use crate::world::{Link, World, hello};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(4);
pub(crate) const MOMENT: Duration = Duration::from_millis(50);
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) fn create(path: &str, mode: CreateMode) -> Request<'_> {
    Request::Create(Create::new(path.as_bytes(), b"", mode))
}

pub(crate) fn set<'a>(path: &'a str, data: &'a [u8]) -> Request<'a> {
    Request::SetData {
        path: Some(path.as_bytes()),
        data: Some(data),
        version: -1,
    }
}

pub(crate) fn get(path: &str, watch: bool) -> Request<'_> {
    Request::GetData {
        path: Some(path.as_bytes()),
        watch,
    }
}

/// A reply or an event.
#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) header: ReplyHeader,
    body: Vec<u8>,
}

impl Frame {
    pub(crate) fn error(&self) -> Option<ErrorCode> {
        ErrorCode::from_code(self.header.error)
    }

    pub(crate) fn reply(&self, opcode: OpCode) -> Reply<'_> {
        assert_eq!(self.error(), None);
        Reply::decode(opcode, &mut Reader::new(&self.body)).unwrap()
    }

    pub(crate) fn data(&self) -> (&[u8], Stat) {
        let Reply::Data(data, stat) = self.reply(OpCode::GetData) else {
            unreachable!()
        };
        (data.unwrap_or_default(), stat)
    }

    pub(crate) fn event(&self) -> (EventType, &str) {
        assert_eq!(self.header.xid, xid::WATCH_EVENT);
        let event: WatchEvent<'_> = Reader::new(&self.body).read().unwrap();
        (
            EventType::from_code(event.event_type).unwrap(),
            str::from_utf8(event.path.unwrap()).unwrap(),
        )
    }
}

pub(crate) struct Script {
    pub(crate) cluster: Cluster<World>,
    /// The servers' roles at the start.
    pub(crate) leader: ServerId,
    pub(crate) followers: [ServerId; 2],
}

impl Script {
    /// Three servers in step, with default settings.
    pub(crate) fn new() -> Script {
        Script::with(Settings::default(), Shape::new(3, 0))
    }

    pub(crate) fn with(settings: Settings, shape: Shape) -> Script {
        Script::of(World::new(settings), shape)
    }

    pub(crate) fn of(world: World, shape: Shape) -> Script {
        let mut cluster = Cluster::new(shape, world, 1);
        cluster.start_all();
        let all = cluster.shape.servers();
        assert!(cluster.run_until(PATIENCE, |cluster| cluster.in_step(&all)));
        let leader = cluster.leader().unwrap();
        let followers: Vec<_> = all.into_iter().filter(|id| *id != leader).collect();
        Script {
            cluster,
            leader,
            followers: followers.try_into().unwrap(),
        }
    }

    pub(crate) fn world(&mut self) -> &mut World {
        &mut self.cluster.workload
    }

    pub(crate) fn service(&self, server: ServerId) -> &Service {
        self.cluster.node(server).unwrap().machine()
    }

    pub(crate) fn tree(&self, server: ServerId) -> &Tree {
        self.service(server).tree()
    }

    pub(crate) fn exists(&self, server: ServerId, path: &str) -> bool {
        self.tree(server).node(path.as_bytes()).is_some()
    }

    /// Waits until all servers have applied everything.
    pub(crate) fn settle(&mut self) {
        let all = self.cluster.shape.servers();
        self.cluster.run_for(MOMENT);
        assert!(
            self.cluster
                .run_until(PATIENCE, |cluster| cluster.in_step(&all))
        );
    }

    /// The next frame's bytes, unless the connection closes first.
    pub(crate) fn next_bytes(&mut self, link: Link) -> Option<Vec<u8>> {
        let has_outcome = |cluster: &Cluster<World>| {
            let wire = cluster.workload.peek(link);
            wire.closed || !wire.received.is_empty()
        };
        assert!(
            self.cluster.run_until(PATIENCE, has_outcome),
            "the server says nothing"
        );
        self.world().wire(link).received.pop_front()
    }

    pub(crate) fn next(&mut self, link: Link) -> Frame {
        let bytes = self.next_bytes(link).expect("the connection stays open");
        let mut reader = Reader::new(&bytes);
        Frame {
            header: reader.read().unwrap(),
            body: reader.rest().to_vec(),
        }
    }

    /// Whether the connection closes with nothing more said.
    pub(crate) fn closes(&mut self, link: Link) -> bool {
        self.next_bytes(link).is_none()
    }

    /// The outcome of a handshake: no credentials if the server says the session has expired.
    pub(crate) fn shake_hands(
        &mut self,
        server: ServerId,
        hello: ConnectRequest<'_>,
    ) -> (Link, Option<Credentials>) {
        let link = self.world().dial(server, hello);
        let reply = self.next_bytes(link).expect("the handshake is answered");
        (link, Credentials::read(&reply))
    }

    pub(crate) fn open(&mut self, server: ServerId) -> (Link, Credentials) {
        let (link, session) = self.shake_hands(server, hello(None, 0, TIMEOUT));
        (link, session.unwrap())
    }

    /// The new connection, unless the server says the session has expired.
    pub(crate) fn resume(&mut self, server: ServerId, session: &Credentials) -> Option<Link> {
        let (link, session) = self.shake_hands(server, hello(Some(session), 0, TIMEOUT));
        session.map(|_| link)
    }

    pub(crate) fn send(&mut self, link: Link, request: Request<'_>) {
        self.world().send(link, 1, &request);
    }

    pub(crate) fn call(&mut self, link: Link, request: Request<'_>) -> Frame {
        self.send(link, request);
        self.next(link)
    }

    /// Makes a request that must succeed.
    pub(crate) fn must(&mut self, link: Link, request: Request<'_>) -> Frame {
        let frame = self.call(link, request);
        assert_eq!(frame.error(), None, "{:?}", request.opcode());
        frame
    }

    /// Lets time pass while a client pings.
    pub(crate) fn keep_alive(&mut self, link: Link, duration: Duration) {
        let end = self.cluster.time() + duration;
        while self.cluster.time() < end {
            self.must(link, Request::Ping);
            self.cluster.run_for(TIMEOUT / 8);
        }
    }
}
