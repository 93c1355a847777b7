//! Load, comparison and regression tracking for any ZooKeeper-protocol server.
