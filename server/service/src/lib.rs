//! Sessions, watches and request order, free of sockets and clocks.
