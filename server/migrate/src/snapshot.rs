//! Reading a snapshot file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use hashbrown::HashMap;
use simd_adler32::Adler32;
use zabra_jute::{Acl, Buffer, Encode, List, Reader};
use zabra_zab::Zxid;

use crate::Error;
use crate::draft::{self, Draft, Node, Span};
use crate::error::Damage;
use crate::records::{DIGEST_VERSION, END_MARK, SNAPSHOT_MAGIC, read_acl, read_stat, read_text};

const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// No Snappy element expands further than this.
const SNAPPY_MAX_RATIO: usize = 32;

/// The key of the open ACL, which has no entry in the table.
const OPEN_ACL_KEY: i64 = -1;

/// The sizes of the optional parts with their seals. They have no tags, so sizes tell them apart.
const DIGEST_PART_BYTES: usize = 33;
const LAST_ZXID_PART_BYTES: usize = 21;

/// What a small node takes in the file, from which to guess their number.
const SMALL_NODE_BYTES: usize = 128;
/// Keeps a file of few, large nodes from reserving more than the system would grant.
const MAX_RESERVED_NODES: usize = 1 << 21;

/// What a snapshot holds.
pub(crate) struct Snapshot {
    pub(crate) draft: Draft,
    /// The last zxid applied when the writing ended, and the tree's digest then.
    pub(crate) end: Option<(Zxid, u64)>,
}

pub(crate) fn read(path: &Path) -> Result<Snapshot, Error> {
    let file = read_with_room(path).map_err(Error::io(path))?;
    let bytes = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => gunzip(&file),
        Some("snappy") => unsnappy(&file),
        _ => Ok(file),
    };
    bytes
        .and_then(parse)
        .map_err(|damage| Error::damaged(path, damage))
}

/// A replay appends to these bytes. Room costs nothing until it is used, and moving them is slow.
fn read_with_room(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len() as usize;
    bytes.try_reserve_exact(length + length / 2)?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn gunzip(file: &[u8]) -> Result<Vec<u8>, Damage> {
    let mut bytes = Vec::new();
    flate2::bufread::GzDecoder::new(file)
        .read_to_end(&mut bytes)
        .map_err(Damage::new)?;
    Ok(bytes)
}

/// Reads snappy-java's stream, which is not Snappy's standard frame format.
fn unsnappy(file: &[u8]) -> Result<Vec<u8>, Damage> {
    let stream = file
        .strip_prefix(SNAPPY_MAGIC)
        .ok_or_else(|| Damage::new("it is not Snappy"))?;
    let mut reader = Reader::new(stream);
    let _versions: i64 = reader.read()?;
    let (mut bytes, mut decoder) = (Vec::new(), snap::raw::Decoder::new());
    while !reader.rest().is_empty() {
        let (block, start) = (read_text(&mut reader)?, bytes.len());
        let length = snap::raw::decompress_len(block).map_err(Damage::new)?;
        Damage::unless(
            length <= block.len() * SNAPPY_MAX_RATIO,
            "a Snappy block is too short",
        )?;
        bytes.resize(start + length, 0);
        decoder
            .decompress(block, &mut bytes[start..])
            .map_err(Damage::new)?;
    }
    Ok(bytes)
}

fn parse(mut bytes: Vec<u8>) -> Result<Snapshot, Damage> {
    let file_length = bytes.len();
    List::new(Acl::OPEN).encode(&mut bytes);
    let mut parser = Parser {
        file: &bytes[..file_length],
        reader: Reader::new(&bytes[..file_length]),
        checksum: Adler32::new(),
        summed: 0,
        acls: HashMap::from([(OPEN_ACL_KEY, file_length..bytes.len())]),
        sessions: Vec::new(),
        nodes: Vec::with_capacity((file_length / SMALL_NODE_BYTES).min(MAX_RESERVED_NODES)),
    };
    let end = parser
        .parts()
        .map_err(|damage| damage.at(parser.offset()))?;
    let Parser {
        sessions, nodes, ..
    } = parser;
    let mut draft = Draft::of(bytes, nodes);
    draft.sessions.extend(sessions);
    Ok(Snapshot { draft, end })
}

struct Parser<'a> {
    file: &'a [u8],
    reader: Reader<'a>,
    checksum: Adler32,
    /// How much of the file the checksum has seen.
    summed: usize,
    acls: HashMap<i64, Span>,
    sessions: Vec<(i64, i32)>,
    nodes: Vec<Node>,
}

impl Parser<'_> {
    fn offset(&self) -> usize {
        self.file.len() - self.reader.rest().len()
    }

    /// The place of `bytes`, which were the last to be read.
    fn span(&self, bytes: &[u8]) -> Span {
        self.offset() - bytes.len()..self.offset()
    }

    fn parts(&mut self) -> Result<Option<(Zxid, u64)>, Damage> {
        Damage::unless(
            self.reader.read() == Ok(SNAPSHOT_MAGIC),
            "it is not a snapshot",
        )?;
        let _version_and_database: (i32, i64) = (self.reader.read()?, self.reader.read()?);
        for _ in 0..self.reader.read::<i32>()? {
            self.sessions
                .push((self.reader.read()?, self.reader.read()?));
        }
        for _ in 0..self.reader.read::<i32>()? {
            let (key, acl) = (self.reader.read()?, read_acl(&mut self.reader)?);
            self.acls.insert(key, self.span(acl));
        }
        self.nodes()?;
        self.seal()?;
        let mut end = None;
        if self.reader.rest().len() >= DIGEST_PART_BYTES {
            let (zxid, version, digest): (i64, i32, i64) = (
                self.reader.read()?,
                self.reader.read()?,
                self.reader.read()?,
            );
            self.seal()?;
            end = (zxid != 0 && version == DIGEST_VERSION)
                .then_some((Zxid(zxid as u64), digest as u64));
        }
        if self.reader.rest().len() == LAST_ZXID_PART_BYTES {
            self.reader.read::<i64>()?;
            self.seal()?;
        }
        Damage::unless(self.reader.rest().is_empty(), "its last part is cut short")?;
        Ok(end)
    }

    /// ZooKeeper writes depth first, so a node's parent is on the way to the node before it.
    fn nodes(&mut self) -> Result<(), Damage> {
        let mut ancestors: Vec<(&[u8], usize)> = Vec::new();
        loop {
            let path = read_text(&mut self.reader)?;
            Damage::unless(
                path.is_empty() == self.nodes.is_empty(),
                "the root does not come first",
            )?;
            if path == END_MARK {
                return Ok(());
            }
            let (parent_path, name) = draft::split(path).unwrap_or((b"", path));
            while ancestors
                .pop_if(|(ancestor, _)| *ancestor != parent_path)
                .is_some()
            {}
            let parent = ancestors.last().map(|&(_, parent)| parent);
            Damage::unless(
                parent.is_some() || path.is_empty(),
                "a node does not follow its parent",
            )?;
            ancestors.push((path, self.nodes.len()));
            let name = self.span(name);
            let data = self
                .reader
                .read::<Buffer<'_>>()?
                .map(|data| self.span(data));
            let acl = self
                .acls
                .get(&self.reader.read::<i64>()?)
                .cloned()
                .unwrap_or_default();
            let (stat, owner) = read_stat(&mut self.reader)?;
            let parent = parent.unwrap_or(draft::ROOT);
            self.nodes.push(Node {
                parent,
                name,
                data,
                acl,
                stat,
                owner,
                is_deleted: false,
            });
        }
    }

    /// Each seal covers the file from its start.
    fn seal(&mut self) -> Result<(), Damage> {
        self.checksum.write(&self.file[self.summed..self.offset()]);
        self.summed = self.offset();
        let is_intact = self.reader.read::<i64>()? == i64::from(self.checksum.finish());
        Damage::unless(
            is_intact && read_text(&mut self.reader)? == END_MARK,
            "its checksum is wrong",
        )
    }
}
