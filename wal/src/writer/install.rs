//! Storing a leader's snapshot.

use std::io;

use zabra_types::LogOp;

use super::segment::OpenSegment;
use super::step::Done;
use crate::format::snapshot::SnapshotWriter;
use crate::store::Shared;

impl Shared {
    /// Carries out the steps of an install. Nothing follows a `FinishInstall` in `operations`.
    pub(super) fn install(
        &self,
        mut unfinished: Option<SnapshotWriter>,
        operations: Vec<LogOp>,
    ) -> io::Result<Done> {
        const BEGUN: &str = "an install has begun";
        for operation in operations {
            match operation {
                LogOp::BeginInstall(zxid) => {
                    unfinished = Some(SnapshotWriter::create(&self.folders, zxid)?);
                }
                LogOp::InstallChunk(chunk) => unfinished.as_mut().expect(BEGUN).push(&chunk)?,
                LogOp::AbortInstall => unfinished = None,
                LogOp::FinishInstall => {
                    let segment = self.finish_install(unfinished.expect(BEGUN))?;
                    return Ok(Done::Installed(segment));
                }
                other => unreachable!("{other:?} is no part of an install"),
            }
        }
        Ok(Done::Installing(unfinished))
    }

    /// A crash between these steps leaves the snapshot beside the old log, which recovery keeps
    /// only if it leads through the snapshot.
    pub(crate) fn finish_install(&self, snapshot: SnapshotWriter) -> io::Result<OpenSegment> {
        let _housekeeping = self.housekeeping.lock();
        let zxid = snapshot.zxid;
        self.catalog.lock().installs += 1;
        self.publish_snapshot(snapshot)?;
        let segment = self.start_log(zxid)?;
        self.remove_snapshots_except(&[zxid])?;
        Ok(segment)
    }
}
