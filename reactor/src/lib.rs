//! One completion loop per core, on io_uring or epoll.
