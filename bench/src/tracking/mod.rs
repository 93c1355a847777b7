//! Results over time: the history file, its series and their judgement.

pub(crate) mod check;
pub(crate) mod criterion;
pub(crate) mod history;
pub(crate) mod series;
pub(crate) mod statistics;
