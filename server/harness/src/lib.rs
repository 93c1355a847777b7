//! Local ensembles of Zabra or ZooKeeper processes, for tests and benchmarks.
