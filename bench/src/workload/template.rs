//! Requests encoded once, then copied and patched for each send.

use zabra_jute::{
    Acl, AddWatchMode, Create, CreateMode, List, Multi, OpCode, Request, SetWatches, WatcherType,
};

use super::pattern::{Sequence, Variable, hexadecimal};
use super::step::{Op, Step};

/// A stamped value starts with this many bytes of time.
pub(crate) const STAMP_BYTES: usize = 8;
const XID: std::ops::Range<usize> = 4..8;
const ANY_VERSION: i32 = -1;
const TTL_MS: i64 = 3_600_000;

/// The values of a task's variables.
#[derive(Clone, Copy)]
pub(crate) struct Variables {
    pub(crate) key: u32,
    pub(crate) client: u32,
    /// Counts the connection's tasks; with the client it makes the unique name.
    pub(crate) serial: u32,
    pub(crate) sequence: Sequence,
    pub(crate) newest: Sequence,
}

impl Variables {
    pub(crate) const fn new(client: u32) -> Self {
        Self {
            key: 0,
            client,
            serial: 0,
            sequence: [b'0'; 10],
            newest: [b'0'; 10],
        }
    }
}

#[derive(Clone)]
pub(crate) struct Template {
    pub(crate) opcode: OpCode,
    frame: Vec<u8>,
    patches: Vec<(usize, Variable)>,
    stamp_offset: Option<usize>,
}

impl Template {
    /// Encodes a request whose paths hold placeholders.
    pub(crate) fn new(request: &Request) -> Self {
        let mut frame = Vec::new();
        request.write_frame(0, &mut frame);
        let mut patches = Vec::new();
        for variable in Variable::ALL {
            let placeholder = variable.placeholder();
            let (mut offset, width) = (0, placeholder.len());
            while let Some(found) = frame[offset..]
                .windows(width)
                .position(|it| it == placeholder.as_bytes())
            {
                patches.push((offset + found, variable));
                offset += found + width;
            }
        }
        Self {
            opcode: request.opcode(),
            frame,
            patches,
            stamp_offset: None,
        }
    }

    /// Makes a setData write the time of each send at the start of its value.
    pub(crate) fn stamp_value(&mut self, value_bytes: usize) {
        self.stamp_offset = Some(self.frame.len() - size_of_val(&ANY_VERSION) - value_bytes);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.frame.len()
    }

    #[inline]
    pub(crate) fn write(&self, xid: i32, variables: &Variables, now: u64, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&self.frame);
        let frame = &mut out[start..];
        frame[XID].copy_from_slice(&xid.to_be_bytes());
        for &(offset, variable) in &self.patches {
            let place = &mut frame[offset..];
            match variable {
                Variable::Key => put(place, hexadecimal(variables.key)),
                Variable::Client => put(place, hexadecimal(variables.client)),
                Variable::Unique => {
                    put(place, hexadecimal(variables.client));
                    put(&mut place[8..], hexadecimal(variables.serial));
                }
                Variable::Sequence => put(place, variables.sequence),
                Variable::Newest => put(place, variables.newest),
            }
        }
        if let Some(offset) = self.stamp_offset {
            put(&mut frame[offset..], now.to_be_bytes());
        }
    }
}

#[inline]
fn put<const N: usize>(place: &mut [u8], bytes: [u8; N]) {
    place[..N].copy_from_slice(&bytes);
}

/// A step with its path and value worked out.
pub(super) struct Resolved<'a> {
    pub(super) step: &'a Step,
    pub(super) path: String,
    pub(super) value: &'a [u8],
}

impl Resolved<'_> {
    /// The step's first request. `parts` are the steps of a multi.
    pub(super) fn template(&self, parts: &[Resolved]) -> Template {
        let (path, data) = (Some(self.path.as_bytes()), Some(self.value));
        let (watch, version) = (self.step.watch, ANY_VERSION);
        let parts: Vec<_> = parts.iter().map(Resolved::part).collect();
        let paths = [path];
        let watches = SetWatches {
            relative_zxid: i64::MAX,
            data: List::new(&paths),
            ..SetWatches::default()
        };
        let watcher_type = WatcherType::Any.code();
        Template::new(&match self.step.op {
            Op::Create | Op::Create2 | Op::CreateContainer | Op::CreateTtl => {
                Request::Create(self.create())
            }
            Op::Delete => Request::Delete { path, version },
            Op::Exists => Request::Exists { path, watch },
            Op::GetData => Request::GetData { path, watch },
            Op::SetData => Request::SetData {
                path,
                data,
                version,
            },
            Op::GetAcl => Request::GetAcl { path },
            Op::SetAcl => Request::SetAcl {
                path,
                acl: List::new(Acl::OPEN),
                version,
            },
            Op::GetChildren => Request::GetChildren { path, watch },
            Op::GetChildren2 => Request::GetChildren2 { path, watch },
            Op::GetAllChildrenNumber => Request::GetAllChildrenNumber { path },
            Op::GetEphemerals => Request::GetEphemerals { prefix: path },
            Op::Sync => Request::Sync { path },
            Op::Ping => Request::Ping,
            Op::Multi => Request::Multi {
                steps: Multi::new(&parts),
            },
            Op::MultiRead => Request::MultiRead {
                steps: Multi::new(&parts),
            },
            Op::AddWatch => Request::AddWatch {
                path,
                mode: AddWatchMode::Persistent.code(),
            },
            Op::CheckWatches => Request::CheckWatches { path, watcher_type },
            Op::RemoveWatches => Request::RemoveWatches { path, watcher_type },
            Op::SetWatches => Request::SetWatches { watches },
            Op::SetWatches2 => Request::SetWatches2 {
                watches,
                persistent: List::new(&paths),
                recursive: List::default(),
            },
            Op::Auth => Request::Auth {
                auth_type: 0,
                scheme: Some(b"digest"),
                credential: Some(b"zabra:bench"),
            },
            Op::WhoAmI => Request::WhoAmI,
            Op::Reconnect => Request::CloseSession,
            Op::AwaitTurn => {
                let directory = self
                    .path
                    .rsplit_once('/')
                    .map(|(directory, _)| directory.as_bytes());
                Request::GetChildren {
                    path: directory,
                    watch: false,
                }
            }
            Op::Check | Op::AwaitEvent => unreachable!("{:?} is not a request", self.step.op),
        })
    }

    fn part(&self) -> zabra_jute::Step<'_> {
        use zabra_jute::Step as Part;
        let (path, version) = (Some(self.path.as_bytes()), ANY_VERSION);
        match self.step.op {
            Op::Delete => Part::Delete { path, version },
            Op::SetData => Part::SetData {
                path,
                data: Some(self.value),
                version,
            },
            Op::Check => Part::Check { path, version },
            Op::GetData => Part::GetData { path, watch: false },
            Op::GetChildren => Part::GetChildren { path, watch: false },
            _ => Part::Create(self.create()),
        }
    }

    fn create(&self) -> Create<'_> {
        let mode = match (self.step.op, self.step.ephemeral, self.step.sequential) {
            (Op::CreateContainer, ..) => CreateMode::Container,
            (Op::CreateTtl, _, false) => CreateMode::Ttl,
            (Op::CreateTtl, _, true) => CreateMode::TtlSequential,
            (_, false, false) => CreateMode::Persistent,
            (_, false, true) => CreateMode::PersistentSequential,
            (_, true, false) => CreateMode::Ephemeral,
            (_, true, true) => CreateMode::EphemeralSequential,
        };
        let opcode = match self.step.op {
            Op::Create2 => OpCode::Create2,
            Op::CreateContainer => OpCode::CreateContainer,
            Op::CreateTtl => OpCode::CreateTtl,
            _ => OpCode::Create,
        };
        Create {
            opcode,
            ttl_ms: TTL_MS,
            ..Create::new(self.path.as_bytes(), self.value, mode)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::pattern::Pattern;

    #[test]
    fn a_patched_template_equals_the_request_encoded_afresh() {
        let encode = |path: &'static [u8], data: &'static [u8]| Request::SetData {
            path: Some(path),
            data: Some(data),
            version: -1,
        };
        let pattern =
            Pattern::try_from("/{key}{key}/{client}/{unique}-{sequence}{newest}".to_owned());
        let path = pattern.unwrap().render("_").leak().as_bytes();
        let mut template = Template::new(&encode(path, b"abcdefghij"));
        template.stamp_value(10);
        let variables = Variables {
            key: 0xab,
            serial: 7,
            sequence: *b"0000000042",
            ..Variables::new(3)
        };
        let (mut patched, mut expected) = (vec![9], vec![9]);
        template.write(5, &variables, 1, &mut patched);
        let path = b"/000000ab_000000ab_/00000003/0000000300000007_-00000000420000000000";
        encode(path, b"\0\0\0\0\0\0\0\x01ij").write_frame(5, &mut expected);
        assert_eq!(patched, expected);
    }
}
