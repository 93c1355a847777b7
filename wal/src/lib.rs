//! Log segments, snapshot files, the epoch record and recovery.
