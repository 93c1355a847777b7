//! The tree, driven through its public interface as a server drives it.

mod access;
mod driver;
mod formats;
mod limits;
mod model;
mod property;
mod rules;
