//! The replicated znode tree.
