//! The protocol's numbered constants.

macro_rules! codes {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i32)]
        pub enum $name { $($(#[$doc])* $variant = $code,)* }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The value with this number on the wire, if there is one.
            #[inline]
            pub const fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The number on the wire.
            #[inline]
            pub const fn code(self) -> i32 {
                self as i32
            }
        }
    };
}

codes! {
    /// What a request asks for. ZooKeeper's internal opcodes, 20 and -10, are left out.
    OpCode {
        /// Creates a node and returns its path.
        Create = 1,
        /// Deletes a node.
        Delete = 2,
        /// Reads a node's stat.
        Exists = 3,
        /// Reads a node's data.
        GetData = 4,
        /// Replaces a node's data.
        SetData = 5,
        /// Reads a node's ACL.
        GetAcl = 6,
        /// Replaces a node's ACL.
        SetAcl = 7,
        /// Lists a node's children.
        GetChildren = 8,
        /// Waits until this server has caught up with the leader.
        Sync = 9,
        /// Keeps the session alive.
        Ping = 11,
        /// Lists a node's children, with its stat.
        GetChildren2 = 12,
        /// Tests a node's version. Valid only inside a multi.
        Check = 13,
        /// Applies several writes atomically.
        Multi = 14,
        /// Creates a node and returns its path and stat.
        Create2 = 15,
        /// Changes the ensemble's members.
        Reconfig = 16,
        /// Asks whether a watch is set.
        CheckWatches = 17,
        /// Removes watches.
        RemoveWatches = 18,
        /// Creates a container node.
        CreateContainer = 19,
        /// Creates a node with a time to live.
        CreateTtl = 21,
        /// Runs several reads.
        MultiRead = 22,
        /// Adds an identity to the connection.
        Auth = 100,
        /// Restores one-shot watches after a reconnect.
        SetWatches = 101,
        /// Carries one step of a SASL exchange.
        Sasl = 102,
        /// Lists the session's ephemeral nodes.
        GetEphemerals = 103,
        /// Counts a node's descendants.
        GetAllChildrenNumber = 104,
        /// Restores watches of every kind after a reconnect.
        SetWatches2 = 105,
        /// Sets a persistent watch.
        AddWatch = 106,
        /// Lists the connection's identities.
        WhoAmI = 107,
        /// Ends the session.
        CloseSession = -11,
    }
}

codes! {
    /// Why a request failed. Success is 0 on the wire and has no variant.
    ErrorCode {
        /// The server failed.
        SystemError = -1,
        /// The step follows the failed step of a multi.
        RuntimeInconsistency = -2,
        /// The server's data is inconsistent.
        DataInconsistency = -3,
        /// The connection broke. Raised by clients only.
        ConnectionLoss = -4,
        /// The request could not be decoded.
        MarshallingError = -5,
        /// The operation is unknown or switched off.
        Unimplemented = -6,
        /// The operation took too long.
        OperationTimeout = -7,
        /// A path, flag or other argument is invalid.
        BadArguments = -8,
        /// The server does not know the session.
        UnknownSession = -12,
        /// The new configuration has no synced quorum.
        NewConfigNoQuorum = -13,
        /// Another reconfiguration is under way.
        ReconfigInProgress = -14,
        /// The start of the range of API errors.
        ApiError = -100,
        /// The node, or its parent, does not exist.
        NoNode = -101,
        /// The ACL denies the operation.
        NoAuth = -102,
        /// The node has another version.
        BadVersion = -103,
        /// The parent is ephemeral.
        NoChildrenForEphemerals = -108,
        /// The node exists already.
        NodeExists = -110,
        /// The node has children.
        NotEmpty = -111,
        /// The session has ended.
        SessionExpired = -112,
        /// The callback is invalid. Raised by clients only.
        InvalidCallback = -113,
        /// The ACL is empty or malformed.
        InvalidAcl = -114,
        /// The credentials were refused.
        AuthFailed = -115,
        /// The session now belongs to another connection.
        SessionMoved = -118,
        /// A write reached a read-only server.
        NotReadOnly = -119,
        /// A local session cannot own ephemeral nodes.
        EphemeralOnLocalSession = -120,
        /// No such watch is set.
        NoWatcher = -121,
        /// No reply came in time. Raised by clients only.
        RequestTimeout = -122,
        /// Reconfiguration is switched off.
        ReconfigDisabled = -123,
        /// The server requires authentication.
        SessionClosedRequireAuth = -124,
        /// The write would pass a hard quota.
        QuotaExceeded = -125,
        /// The server is shedding load.
        Throttled = -127,
    }
}

codes! {
    /// The kind of node that a create's flags ask for.
    CreateMode {
        /// Stays until deleted.
        Persistent = 0,
        /// Goes with its session.
        Ephemeral = 1,
        /// Persistent, with a counter appended to the name.
        PersistentSequential = 2,
        /// Ephemeral, with a counter appended to the name.
        EphemeralSequential = 3,
        /// Goes some time after its last child.
        Container = 4,
        /// Goes when childless and unchanged for its time to live.
        Ttl = 5,
        /// Has a time to live, and a counter appended to the name.
        TtlSequential = 6,
    }
}

impl CreateMode {
    /// Whether the node goes with its session.
    #[inline]
    pub const fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    /// Whether a counter is appended to the name.
    #[inline]
    pub const fn is_sequential(self) -> bool {
        matches!(
            self,
            Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential
        )
    }

    /// Whether the node has a time to live.
    #[inline]
    pub const fn has_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }
}

codes! {
    /// The change that a watch event reports.
    EventType {
        /// The node was created.
        Created = 1,
        /// The node was deleted.
        Deleted = 2,
        /// The node's data was set.
        DataChanged = 3,
        /// A child was created or deleted.
        ChildrenChanged = 4,
    }
}

codes! {
    /// The kind of watch that addWatch sets.
    AddWatchMode {
        /// Every event on the path.
        Persistent = 0,
        /// Every event but child changes, on the path and below it.
        Recursive = 1,
    }
}

codes! {
    /// The watches that checkWatches and removeWatches select.
    WatcherType {
        /// One-shot child watches.
        Children = 1,
        /// One-shot data and existence watches.
        Data = 2,
        /// Watches of every kind.
        Any = 3,
        /// Persistent watches.
        Persistent = 4,
        /// Recursive watches.
        Recursive = 5,
    }
}

/// The permission bits of an ACL entry.
pub mod perms {
    /// Read data and list children.
    pub const READ: i32 = 1;
    /// Set data.
    pub const WRITE: i32 = 2;
    /// Create children.
    pub const CREATE: i32 = 4;
    /// Delete children.
    pub const DELETE: i32 = 8;
    /// Set the ACL.
    pub const ADMIN: i32 = 16;
    /// Every permission.
    pub const ALL: i32 = 31;
}

/// Request ids with a fixed meaning.
pub mod xid {
    /// A watch event, sent by the server unasked.
    pub const WATCH_EVENT: i32 = -1;
    /// A ping and its reply.
    pub const PING: i32 = -2;
    /// An addAuth and its reply.
    pub const AUTH: i32 = -4;
    /// A setWatches and its reply.
    pub const SET_WATCHES: i32 = -8;
}
