//! Connections and their bytes.
