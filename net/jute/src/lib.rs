//! ZooKeeper's client protocol encoding.
