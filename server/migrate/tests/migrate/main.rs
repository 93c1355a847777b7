//! Imports and exports, of handmade files and of a real ZooKeeper's.

mod files;
mod handmade;
mod load;
mod recordings;
mod zookeeper;
