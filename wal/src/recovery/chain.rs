//! Finding the segments that make up the log, from their first bytes alone.

use zabra_types::Zxid;

use crate::Error;
use crate::error::split_damage;
use crate::folders::Folders;
use crate::format::segment::{SegmentHeader, SegmentReader};

/// One segment of the log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) header: SegmentHeader,
    pub(crate) size: u64,
    /// Where the log stood when it took over. `None` if its first write is absent or broken.
    pub(crate) start: Option<Zxid>,
}

/// The newest run of segments that continue one another.
#[derive(Debug, Default)]
pub(super) struct Chain {
    /// Oldest first.
    pub(super) links: Vec<Link>,
    /// Why the run reaches back no further, if that is a fault.
    pub(super) broken: Option<String>,
}

impl Chain {
    pub(super) fn read(folders: &Folders) -> Result<Chain, Error> {
        let mut chain = Chain::default();
        for generation in folders.segments()?.into_iter().rev() {
            let expected = chain
                .links
                .last()
                .map(|link| link.header.generation.wrapping_sub(1));
            if let Some(missing) = expected.filter(|expected| *expected != generation) {
                chain.broken = Some(missing_segment(folders, missing).to_string());
                break;
            }
            let mut reader = match split_damage(SegmentReader::open(folders, generation))? {
                Ok(reader) => reader,
                Err(damage) => {
                    chain.broken = Some(damage);
                    break;
                }
            };
            let header = reader.header;
            let start = match header.origin {
                None => reader.next_envelope()?.map(|first| first.marks.previous),
                origin => origin,
            };
            let size = reader.size;
            chain.links.push(Link {
                header,
                size,
                start,
            });
            if header.origin.is_some() {
                break;
            }
        }
        chain.links.reverse();
        Ok(chain)
    }
}

pub(super) fn missing_segment(folders: &Folders, generation: u64) -> Error {
    Error::damage(&folders.segment(generation), 0, "the segment is missing")
}

/// The highest zxid that outlives `links`: later segments may have truncated the log.
pub(super) fn lowest_start(links: &[Link]) -> Option<Zxid> {
    links.iter().filter_map(|link| link.start).min()
}
