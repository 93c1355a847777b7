//! Typed calls: one request, one decoded reply, with the chroot applied.

use zabra_jute::{
    Acl, AddWatchMode, Buffer, Create, CreateMode, List, Multi, Outcome, Reader, Reply, Request,
    Stat, Step,
};

use crate::message::server_error;
use crate::{Client, Error, Response, Result};

/// The version that matches any node.
pub const ANY_VERSION: i32 = -1;

impl Client {
    /// Creates a node with the open ACL and returns its path.
    pub fn create(&mut self, path: &str, data: &[u8], mode: CreateMode) -> Result<String> {
        self.create_with_acl(path, data, mode, Acl::OPEN)
    }

    /// Creates a node and returns its path. For containers and TTL nodes use [`Client::call`].
    pub fn create_with_acl(
        &mut self,
        path: &str,
        data: &[u8],
        mode: CreateMode,
        acl: &[Acl],
    ) -> Result<String> {
        let path = self.server_path(path);
        let create = Create {
            acl: List::new(acl),
            ..Create::new(path.as_bytes(), data, mode)
        };
        let body = self.body(&Request::Create(create))?;
        Ok(self.client_path(Reader::new(&body).read::<Buffer>()?.unwrap_or_default()))
    }

    /// Deletes a childless node.
    pub fn delete(&mut self, path: &str, version: i32) -> Result<()> {
        let path = self.server_path(path);
        self.body(&Request::Delete {
            path: Some(path.as_bytes()),
            version,
        })
        .map(drop)
    }

    /// A node's stat, or `None` if it does not exist.
    pub fn exists(&mut self, path: &str, watch: bool) -> Result<Option<Stat>> {
        let path = self.server_path(path);
        match self.body(&Request::Exists {
            path: Some(path.as_bytes()),
            watch,
        }) {
            Err(Error::Server(zabra_jute::ErrorCode::NoNode)) => Ok(None),
            body => Ok(Some(Reader::new(&body?).read()?)),
        }
    }

    /// A node's data and stat. Null data reads as empty.
    pub fn get_data(&mut self, path: &str, watch: bool) -> Result<(Vec<u8>, Stat)> {
        let path = self.server_path(path);
        let body = self.body(&Request::GetData {
            path: Some(path.as_bytes()),
            watch,
        })?;
        let mut reader = Reader::new(&body);
        Ok((
            reader.read::<Buffer>()?.unwrap_or_default().to_vec(),
            reader.read()?,
        ))
    }

    /// Replaces a node's data and returns its new stat.
    pub fn set_data(&mut self, path: &str, data: &[u8], version: i32) -> Result<Stat> {
        let path = self.server_path(path);
        let body = self.body(&Request::SetData {
            path: Some(path.as_bytes()),
            data: Some(data),
            version,
        })?;
        Ok(Reader::new(&body).read()?)
    }

    /// The names of a node's children, sorted.
    pub fn get_children(&mut self, path: &str, watch: bool) -> Result<Vec<String>> {
        let path = self.server_path(path);
        let body = self.body(&Request::GetChildren {
            path: Some(path.as_bytes()),
            watch,
        })?;
        let names: List<Buffer> = Reader::new(&body).read()?;
        let mut names: Vec<_> = names
            .iter()
            .flatten()
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .collect();
        names.sort_unstable();
        Ok(names)
    }

    /// The number of a node's descendants.
    pub fn count_descendants(&mut self, path: &str) -> Result<i32> {
        let path = self.server_path(path);
        let body = self.body(&Request::GetAllChildrenNumber {
            path: Some(path.as_bytes()),
        })?;
        Ok(Reader::new(&body).read()?)
    }

    /// Sets a watch that outlasts its events.
    pub fn add_watch(&mut self, path: &str, mode: AddWatchMode) -> Result<()> {
        let path = self.server_path(path);
        self.body(&Request::AddWatch {
            path: Some(path.as_bytes()),
            mode: mode.code(),
        })
        .map(drop)
    }

    /// Applies all the steps or none, failing with the failed step's error. The chroot is not applied.
    pub fn multi(&mut self, steps: &[Step]) -> Result<Response> {
        let response = self.call(&Request::Multi {
            steps: Multi::new(steps),
        })?;
        if let Reply::Multi(outcomes) = response.reply()? {
            for outcome in outcomes.iter() {
                if let Outcome::Error(code @ ..0) = outcome {
                    return Err(server_error(code));
                }
            }
        }
        Ok(response)
    }

    /// Waits until the server has applied every write that was acknowledged before this call.
    pub fn sync(&mut self) -> Result<()> {
        self.body(&Request::Sync { path: Some(b"/") }).map(drop)
    }

    /// Adds an identity to this connection, such as `digest` with `user:password`.
    pub fn add_auth(&mut self, scheme: &str, credential: &[u8]) -> Result<()> {
        let request = Request::Auth {
            auth_type: 0,
            scheme: Some(scheme.as_bytes()),
            credential: Some(credential),
        };
        self.body(&request).map(drop)
    }

    /// Ends the session, which deletes its ephemeral nodes.
    pub fn close(mut self) -> Result<()> {
        self.body(&Request::CloseSession).map(drop)
    }

    fn body(&mut self, request: &Request) -> Result<Vec<u8>> {
        let response = self.call(request)?;
        match response.header.error {
            0 => Ok(response.body),
            code => Err(server_error(code)),
        }
    }
}
