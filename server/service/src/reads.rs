//! Replies that are read from the tree.

use std::net::IpAddr;

use zabra_jute::{
    Acl, Buffer, Encode, ErrorCode, MULTI_END, Multi, MultiHeader, OpCode, Outcome, Reply,
    ReplyHeader, Request, Step, perms, write_frame, write_list,
};
use zabra_tree::{Identities, Scheme, SessionId, Tree, Znode};

use crate::authentication::digest_user;
use crate::connection::Connection;
use crate::watches::Watches;
use crate::{Service, WatchKind};

/// What a child's name is expected to take in a listing.
const NAME_BYTES: usize = 64;

/// One connection's view of the tree.
pub(crate) struct Reads<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) watches: &'a mut Watches,
    pub(crate) slot: u32,
    pub(crate) session: SessionId,
    pub(crate) identities: &'a Identities,
    pub(crate) max_reply_bytes: usize,
}

impl<'a> Reads<'a> {
    /// Appends the whole reply to a read.
    #[inline]
    pub(crate) fn write_frame(
        &mut self,
        request: &Request<'_>,
        xid: i32,
        zxid: i64,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        let mut result = Ok(());
        write_frame(out, |out| {
            ReplyHeader {
                xid,
                zxid,
                error: 0,
            }
            .encode(out);
            result = self.write_body(request, out);
        });
        if let Err(error) = result {
            out.truncate(start);
            Reply::write_error_frame(error, xid, zxid, out);
        }
    }

    #[inline]
    fn write_body(&mut self, request: &Request<'_>, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        match *request {
            Request::GetData { path, watch } => {
                let node = self.readable(path)?;
                self.watch_if(watch, WatchKind::Data, path)?;
                (node.data(), node.stat()).encode(out);
            }
            Request::Exists { path, watch } => self.exists(path, watch, out)?,
            Request::GetChildren { path, watch } | Request::GetChildren2 { path, watch } => {
                let node = self.readable(path)?;
                self.watch_if(watch, WatchKind::Child, path)?;
                write_list(out, node.children());
                if request.opcode() == OpCode::GetChildren2 {
                    node.stat().encode(out);
                }
            }
            Request::GetAllChildrenNumber { path } => {
                i32::try_from(self.readable(path)?.descendant_count())
                    .unwrap_or(i32::MAX)
                    .encode(out);
            }
            Request::GetAcl { path } => self.acl(path, out)?,
            Request::MultiRead { steps } => self.multi(&steps, out)?,
            Request::GetEphemerals { prefix } => self.ephemerals(prefix, out),
            Request::WhoAmI => self.who_am_i(out),
            _ => unreachable!("{:?} does not read the tree", request.opcode()),
        }
        Ok(())
    }

    #[inline]
    fn permitted(&self, path: Buffer<'_>, any_of: i32) -> Result<Znode<'a>, ErrorCode> {
        let node = self
            .tree
            .node(path.ok_or(ErrorCode::MarshallingError)?)
            .ok_or(ErrorCode::NoNode)?;
        self.tree
            .permits(node.acl(), any_of, self.identities)
            .then_some(node)
            .ok_or(ErrorCode::NoAuth)
    }

    #[inline]
    fn readable(&self, path: Buffer<'_>) -> Result<Znode<'a>, ErrorCode> {
        self.permitted(path, perms::READ)
    }

    #[inline]
    fn watch_if(
        &mut self,
        wanted: bool,
        kind: WatchKind,
        path: Buffer<'_>,
    ) -> Result<(), ErrorCode> {
        if wanted {
            self.watches
                .add(self.slot, kind, path.unwrap_or_default())?;
        }
        Ok(())
    }

    fn exists(
        &mut self,
        path: Buffer<'_>,
        watch: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        let found = self.readable(path);
        match found {
            Err(ErrorCode::NoNode) if path.is_some_and(|path| path.contains(&0)) => {
                return Err(ErrorCode::BadArguments);
            }
            Ok(_) | Err(ErrorCode::NoNode) => self.watch_if(watch, WatchKind::Data, path)?,
            Err(_) => {}
        }
        found.map(|node| node.stat().encode(out))
    }

    /// Password hashes are shown only to those who could change the list anyway.
    fn acl(&self, path: Buffer<'_>, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let node = self.permitted(path, perms::READ | perms::ADMIN)?;
        let is_admin = self.tree.permits(node.acl(), perms::ADMIN, self.identities);
        let shown = node.acl().entries().iter().map(|entry| Shown {
            entry,
            hides_hash: !is_admin,
        });
        write_list(out, shown);
        node.stat().encode(out);
        Ok(())
    }

    fn multi(&self, steps: &Multi<'_, Step<'_>>, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let start = out.len();
        for step in steps.iter() {
            let written = match step {
                Step::GetData { path, .. } => self
                    .readable(path)
                    .map(|node| Outcome::GetData(node.data(), node.stat()).encode(out)),
                Step::GetChildren { path, .. } => self.readable(path).map(|node| {
                    MultiHeader {
                        entry_type: OpCode::GetChildren.code(),
                        done: false,
                        error: 0,
                    }
                    .encode(out);
                    write_list(out, node.children());
                }),
                _ => Err(ErrorCode::MarshallingError),
            };
            match written {
                Err(ErrorCode::MarshallingError) => return written,
                Err(error) => Outcome::Error(error.code()).encode(out),
                Ok(()) if out.len() - start > self.max_reply_bytes => {
                    return Err(ErrorCode::MarshallingError);
                }
                Ok(()) => {}
            }
        }
        MULTI_END.encode(out);
        Ok(())
    }

    fn who_am_i(&self, out: &mut Vec<u8>) {
        let address = java_address(self.identities.address());
        let proved = self.identities.iter().map(|(scheme, id)| {
            (
                scheme.name(),
                if scheme == Scheme::Digest {
                    digest_user(id)
                } else {
                    id
                },
            )
        });
        write_list(
            out,
            std::iter::once(("ip", address.as_bytes())).chain(proved),
        );
    }

    fn ephemerals(&self, prefix: Buffer<'_>, out: &mut Vec<u8>) {
        let prefix = prefix
            .filter(|prefix| !matches!(prefix.trim_ascii(), b"" | b"/"))
            .unwrap_or_default();
        let (start, mut count) = (out.len(), 0i32);
        count.encode(out);
        self.tree.ephemerals(self.session, |path: &[u8]| {
            if path.starts_with(prefix) {
                path.encode(out);
                count += 1;
            }
        });
        out[start..][..size_of::<i32>()].copy_from_slice(&count.to_be_bytes());
    }
}

/// An address as Java writes it, with no run of zeros left out.
pub(crate) fn java_address(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => address
            .segments()
            .map(|segment| format!("{segment:x}"))
            .join(":"),
    }
}

/// An ACL entry as a reader sees it.
struct Shown<'a> {
    entry: Acl<'a>,
    hides_hash: bool,
}

impl Encode for Shown<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let Acl { perms, id } = self.entry;
        if self.hides_hash && id.scheme == Some(b"digest") {
            let hidden = [digest_user(id.id.unwrap_or_default()), b":x"].concat();
            (perms, id.scheme, &hidden[..]).encode(out);
        } else {
            self.entry.encode(out);
        }
    }
}

impl Service {
    /// About how large the reply to a queued read will be, beyond the size of the request.
    #[inline]
    pub(crate) fn expected_reply(&self, connection: &Connection, request: &Request<'_>) -> usize {
        let node = |path: Buffer<'_>| self.tree.node(path?);
        let data = |path| {
            node(path)
                .and_then(|node| node.data())
                .map_or(0, <[u8]>::len)
                .max(connection.largest_write)
        };
        let names =
            |path| node(path).map_or(0, |node| node.stat().num_children as usize * NAME_BYTES);
        let bound = self.tree.data_length_bound().max(connection.largest_write);
        match *request {
            // While there is room to spare, a bound saves the lookup.
            Request::GetData { .. } if connection.charged + bound < self.ledger.window() / 2 => {
                bound
            }
            Request::GetData { path, .. } => data(path),
            Request::GetChildren { path, .. } | Request::GetChildren2 { path, .. } => names(path),
            Request::GetAcl { path } => node(path)
                .map_or(0, |node| node.acl().encoded().len())
                .max(connection.largest_write),
            Request::MultiRead { steps } => steps.iter().fold(0, |sum: usize, step| match step {
                Step::GetData { path, .. } => sum.saturating_add(data(path) + 2 * NAME_BYTES),
                Step::GetChildren { path, .. } => sum.saturating_add(names(path)),
                _ => sum,
            }),
            // These are rare and have no cheap estimate, so each takes a large share.
            Request::GetEphemerals { .. }
            | Request::WhoAmI
            | Request::SetWatches { .. }
            | Request::SetWatches2 { .. } => self.ledger.limits.window / 4,
            _ => 0,
        }
    }
}
