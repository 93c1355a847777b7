//! Reading the log back while it is being written.

use zabra_types::{Record, Zxid};

use crate::Error;
use crate::format::envelope::Cursor;
use crate::format::segment::SegmentReader;
use crate::store::Shared;

/// The part of one segment that may hold the wanted batches.
struct Span {
    generation: u64,
    from: Cursor,
    flushed: Option<u64>,
    /// Where the log leaves the segment, if it has.
    end: Option<Zxid>,
}

impl Shared {
    /// Reads from one segment, starting at the bookmark before the batch that follows `after`.
    pub(crate) fn read_log(
        &self,
        after: Zxid,
        through: Zxid,
        max_bytes: usize,
    ) -> Result<Vec<Record>, Error> {
        let Some(span) = self.span_after(after) else {
            return Ok(Vec::new());
        };
        let through = span.end.map_or(through, |end| end.min(through));
        let records = self.read_span(&span, after, through, max_bytes);
        // A purge may have taken the file meanwhile, and the writer reused it.
        if self.catalog.lock().segment(span.generation).is_none() {
            return Ok(Vec::new());
        }
        records
    }

    fn span_after(&self, after: Zxid) -> Option<Span> {
        let catalog = self.catalog.lock();
        let index = catalog.locate(after)?;
        let segment = &catalog.segments[index];
        Some(Span {
            generation: segment.generation,
            from: segment.seek(after),
            flushed: segment.flushed,
            end: catalog.lowest_start_from(index + 1),
        })
    }

    fn read_span(
        &self,
        span: &Span,
        after: Zxid,
        through: Zxid,
        max_bytes: usize,
    ) -> Result<Vec<Record>, Error> {
        let mut reader = SegmentReader::open(&self.folders, span.generation)?;
        reader.cursor = span.from;
        let (mut records, mut bytes, mut position) = (Vec::new(), 0, after);
        while position < through && span.flushed.is_none_or(|end| reader.cursor.offset < end) {
            let before = reader.cursor;
            let Some(envelope) = reader.next_envelope()? else {
                return Err(reader.damage("a flushed write is damaged"));
            };
            if let Some(segment) = self.catalog.lock().segment(span.generation) {
                segment.bookmark(envelope.marks.previous, before);
            }
            if envelope.marks.seal {
                break;
            }
            for record in envelope.records.into_iter().filter(|r| r.last > after) {
                if record.previous != position || record.last > through {
                    return Ok(records);
                }
                position = record.last;
                bytes += record.payload.len();
                records.push(record);
                if bytes >= max_bytes {
                    return Ok(records);
                }
            }
        }
        Ok(records)
    }
}
