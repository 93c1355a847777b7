//! ZooKeeper's client protocol encoding, Jute.
//!
//! Decoding borrows from the frame and allocates nothing. Encoding appends to a `Vec<u8>`.
//! Strings stay bytes, since a client may send invalid UTF-8.
//!
//! ```
//! use zabra_jute::{Decode, Reader, Request, RequestHeader, split_frame};
//!
//! let sent = Request::GetData { path: Some(b"/a"), watch: true };
//! let mut wire = Vec::new();
//! sent.write_frame(7, &mut wire);
//!
//! let (payload, _rest) = split_frame(&wire, 1024)?.expect("the frame is whole");
//! let mut reader = Reader::new(payload);
//! let header = RequestHeader::decode(&mut reader)?;
//! assert_eq!(Request::decode(header.opcode, &mut reader)?, sent);
//! # Ok::<(), zabra_jute::DecodeError>(())
//! ```

mod codec;
mod codes;
mod frame;
mod list;
mod multi;
mod records;
mod reply;
mod request;

pub use codec::{Buffer, Decode, DecodeError, Encode, Reader};
pub use codes::{AddWatchMode, CreateMode, ErrorCode, EventType, OpCode, WatcherType, perms, xid};
pub use frame::{DEFAULT_MAX_FRAME_BYTES, split_frame, write_frame};
pub use list::{List, ListIter, write_list};
pub use multi::{MULTI_END, Multi, MultiEntry, MultiHeader, MultiIter, Outcome, Step};
pub use records::{
    Acl, ConnectRequest, ConnectResponse, Id, ReplyHeader, RequestHeader, Stat, WatchEvent,
};
pub use reply::Reply;
pub use request::{Create, Request, SetWatches};
