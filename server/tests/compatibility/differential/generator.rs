//! Random requests, valid and invalid, over a tree small enough that they collide.

use fastrand::Rng;
use zabra_jute::{
    Acl, AddWatchMode, Buffer, Create, Encode, List, Multi, OpCode, Request, SetWatches, Step,
    WatcherType,
};

use super::vocabulary::{ODD_PATHS, PATHS, QUOTA_USAGE, pick, random_acl};

/// The credential of the super user, and the digest that the servers are given for it.
pub(super) const SUPER_CREDENTIAL: &str = "super:secret";
pub(super) const SUPER_DIGEST: &str = "super:lK75jTNcA+U9vtVEw5vB51mj/w4=";

/// A request as its opcode and body.
///
/// A negative relative zxid in a setWatches stands for a recent zxid, which each side fills in.
#[derive(Clone)]
pub(super) struct Order {
    pub(super) opcode: OpCode,
    pub(super) body: Vec<u8>,
}

impl From<Request<'_>> for Order {
    fn from(request: Request) -> Self {
        let mut body = Vec::new();
        request.encode(&mut body);
        Self {
            opcode: request.opcode(),
            body,
        }
    }
}

/// What a session's requests may use. All but the first two keep clear of what changed after 3.8.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Any request but one that restores one-shot watches, whose ACLs only Zabra checks.
    AnyAcls,
    /// Any request, with open ACLs.
    OpenAcls,
    /// No watch and no exists, since 3.8 does not check their ACLs.
    NoWatches,
    /// Open ACLs and one kind of watch, since in 3.8 the kinds replace each other.
    OneShotWatches,
    /// As above, with watches of this mode.
    LastingWatches(AddWatchMode),
}

impl Scope {
    fn is_modern(self) -> bool {
        matches!(self, Self::AnyAcls | Self::OpenAcls)
    }
}

pub(super) struct Generator {
    pub(super) random: Rng,
    scope: Scope,
    /// Whether the request being made may be undecodable.
    malformed: bool,
    acls: &'static [Vec<Acl<'static>>],
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        // Leaked so that requests can borrow ACLs while the generator goes on.
        let acls = (0..2000)
            .map(|_| random_acl(&mut random))
            .collect::<Vec<_>>()
            .leak();
        Self {
            random,
            scope: Scope::AnyAcls,
            malformed: false,
            acls,
        }
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        pick(&mut self.random, choices)
    }

    /// A request that can be pipelined and leaves the connection open.
    ///
    /// The servers may differ on whether a malformed write takes a zxid, so another write follows it.
    pub(super) fn requests(&mut self, scope: Scope) -> Vec<Order> {
        self.scope = scope;
        self.malformed = false;
        let mut order = match self.random.usize(..100) {
            0..35 => self.write(),
            35..45 => self.multi(),
            45..85 => self.read(),
            _ if scope == Scope::NoWatches => self.read(),
            _ => self.watch_request(),
        };
        if self.one_in(300) && !order.body.is_empty() {
            self.malformed = true;
            order.body.truncate(self.random.usize(..order.body.len()));
        } else if self.one_in(100) {
            order.body.extend(b"surplus");
        }
        [order]
            .into_iter()
            .chain(self.malformed.then(failing_write))
            .collect()
    }

    pub(super) fn auth(&mut self) -> Order {
        let (scheme, credential) = self.pick(&[
            ("digest", "ann:one"),
            ("digest", "ann:one"),
            ("digest", "bob:two"),
            ("digest", "bob:wrong"),
            ("digest", "nameless"),
            ("digest", SUPER_CREDENTIAL),
            ("ip", "ignored"),
        ]);
        auth(scheme, credential)
    }

    fn write(&mut self) -> Order {
        let path = self.path();
        Order::from(match self.random.usize(..20) {
            0..9 => Request::Create(self.create()),
            9..13 => Request::Delete {
                path,
                version: self.version(),
            },
            13..18 => Request::SetData {
                path,
                data: self.data(),
                version: self.version(),
            },
            _ if self.one_in(50) => Request::Reconfig {
                joining: None,
                leaving: Some(b"1"),
                new_members: None,
                from_config: -1,
            },
            _ => Request::SetAcl {
                path,
                acl: self.acl(),
                version: self.version(),
            },
        })
    }

    fn read(&mut self) -> Order {
        let (path, watch) = (
            self.path(),
            self.sets_one_shot_watches() && self.random.bool(),
        );
        Order::from(match self.random.usize(..20) {
            0..4 if self.scope != Scope::NoWatches => Request::Exists { path, watch },
            0..9 => Request::GetData { path, watch },
            9..11 => Request::GetChildren { path, watch },
            11..13 => Request::GetChildren2 { path, watch },
            13..15 => Request::GetAcl { path },
            // For the empty path ZooKeeper counts the root as its own descendant.
            15 => Request::GetAllChildrenNumber {
                path: if path == Some(b"") { Some(b"/") } else { path },
            },
            16 => Request::GetEphemerals { prefix: path },
            17 => Request::Sync { path },
            18 if watch => Request::GetData {
                path: Some(QUOTA_USAGE),
                watch,
            },
            18 => Request::WhoAmI,
            _ => Request::Ping,
        })
    }

    fn multi(&mut self) -> Order {
        self.malformed = true;
        let reads = self.one_in(4);
        let count = self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 5]);
        let steps: Vec<_> = (0..count).map(|_| self.step(reads)).collect();
        let steps = Multi::new(&steps);
        Order::from(if reads {
            Request::MultiRead { steps }
        } else {
            Request::Multi { steps }
        })
    }

    fn step(&mut self, reads: bool) -> Step<'static> {
        let (path, watch) = (self.path(), self.random.bool());
        match (reads != self.one_in(100), self.random.usize(..8)) {
            (true, 0..4) => Step::GetData { path, watch },
            (true, _) => Step::GetChildren { path, watch },
            (false, 0..3) if self.scope.is_modern() => Step::Create(self.create()),
            (false, 0..3) => Step::Create(Create {
                opcode: OpCode::Create,
                flags: self.random.i32(0..=3),
                acl: List::new(Acl::OPEN),
                ..self.create()
            }),
            (false, 3) => Step::Delete {
                path,
                version: self.version(),
            },
            (false, 4..7) => Step::SetData {
                path,
                data: self.data(),
                version: self.version(),
            },
            (false, _) => Step::Check {
                path,
                version: self.version(),
            },
        }
    }

    fn sets_one_shot_watches(&self) -> bool {
        self.scope.is_modern() || self.scope == Scope::OneShotWatches
    }

    fn sets_watches(&self, mode: AddWatchMode) -> bool {
        self.scope.is_modern() || self.scope == Scope::LastingWatches(mode)
    }

    fn watch_request(&mut self) -> Order {
        // Only ZooKeeper takes a null path here.
        let path = self.path().or(Some(b"/"));
        let odd = self.one_in(50);
        let watcher_type = match self.scope {
            _ if odd => self.pick(&[0, 6]),
            Scope::AnyAcls | Scope::OpenAcls => self.random.i32(1..=5),
            Scope::OneShotWatches => self.random.i32(1..=3),
            _ => WatcherType::Any.code(),
        };
        let mode = self.pick(AddWatchMode::ALL);
        Order::from(match self.random.usize(..150) {
            0 => Request::AddWatch { path, mode: 2 },
            1..30 if self.sets_watches(mode) => Request::AddWatch {
                path,
                mode: mode.code(),
            },
            // Version 3.8 finds watches that are not there.
            1..60 if self.scope.is_modern() => Request::CheckWatches { path, watcher_type },
            1..130 => Request::RemoveWatches { path, watcher_type },
            _ => return self.set_watches(),
        })
    }

    fn set_watches(&mut self) -> Order {
        let one_shot = matches!(self.scope, Scope::OpenAcls | Scope::OneShotWatches);
        let lasting =
            [AddWatchMode::Persistent, AddWatchMode::Recursive].map(|mode| self.sets_watches(mode));
        let lists = [one_shot, one_shot, one_shot, lasting[0], lasting[1]].map(|allowed| {
            let count = if allowed { self.random.usize(..3) } else { 0 };
            (0..count).map(|_| self.valid_path()).collect::<Vec<_>>()
        });
        let [data, exist, child, persistent, recursive] =
            lists.each_ref().map(|paths| List::new(paths));
        let relative_zxid = self.pick(&[0, -1, -2, -5, -20, i64::MAX]);
        let watches = SetWatches {
            relative_zxid,
            data,
            exist,
            child,
        };
        Order::from(if self.random.bool() {
            Request::SetWatches { watches }
        } else {
            Request::SetWatches2 {
                watches,
                persistent,
                recursive,
            }
        })
    }

    fn create(&mut self) -> Create<'static> {
        let (opcode, flags) = match self.random.usize(..40) {
            0..20 => (self.pick(&[OpCode::Create, OpCode::Create2]), 0),
            20..30 => (
                self.pick(&[OpCode::Create, OpCode::Create2]),
                self.random.i32(1..=3),
            ),
            30..34 => (OpCode::CreateContainer, 4),
            34..38 => (OpCode::CreateTtl, self.random.i32(5..=6)),
            _ if self.one_in(3) => (OpCode::CreateTtl, self.pick(&[-1, 5, 7])),
            // With an ephemeral flag, ZooKeeper takes a container for an ephemeral until it is applied.
            _ if self.one_in(3) => (OpCode::CreateContainer, self.pick(&[-1, 0, 2, 5, 7])),
            _ => (
                self.pick(&[OpCode::Create, OpCode::Create2]),
                self.random.i32(-1..=7),
            ),
        };
        let ttl_ms = if self.one_in(8) {
            self.pick(&[-1, 0, 1 << 40, (1 << 40) - 1])
        } else {
            1 << 30
        };
        Create {
            opcode,
            path: self.path(),
            data: self.data(),
            acl: self.acl(),
            flags,
            ttl_ms,
        }
    }

    fn valid_path(&mut self) -> Buffer<'static> {
        Some(self.pick(PATHS).as_bytes())
    }

    fn path(&mut self) -> Buffer<'static> {
        match self.random.usize(..300) {
            0 => {
                self.malformed = true;
                None
            }
            1..25 => Some(self.pick(ODD_PATHS)),
            _ => self.valid_path(),
        }
    }

    fn data(&mut self) -> Buffer<'static> {
        self.pick(&[
            None,
            Some(&b""[..]),
            Some(b"x"),
            Some(b"some data"),
            Some(b"\0\xff"),
            Some(&[b'z'; 40]),
        ])
    }

    fn version(&mut self) -> i32 {
        self.pick(&[-1, -1, -1, -1, -1, -1, -1, 0, 0, 1, 2, -2])
    }

    fn acl(&mut self) -> List<'static, Acl<'static>> {
        match self.random.usize(..100) {
            0 => List::NULL,
            1 => List::new(&[]),
            2..35 if matches!(self.scope, Scope::AnyAcls | Scope::NoWatches) => {
                List::new(&self.acls[self.random.usize(..self.acls.len())])
            }
            _ => List::new(Acl::OPEN),
        }
    }
}

pub(super) fn auth(scheme: &str, credential: &str) -> Order {
    Request::Auth {
        auth_type: 0,
        scheme: Some(scheme.as_bytes()),
        credential: Some(credential.as_bytes()),
    }
    .into()
}

/// A write that changes nothing and takes a zxid.
pub(super) fn failing_write() -> Order {
    Request::Delete {
        path: Some(b"/missing/child"),
        version: -1,
    }
    .into()
}
