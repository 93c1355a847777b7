//! zoo.cfg, myid and system properties.
