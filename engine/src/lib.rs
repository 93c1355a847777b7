//! Atomic broadcast for any state machine, run as stages on cores.
