//! A small blocking ZooKeeper client for tools and tests.
