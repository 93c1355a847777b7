//! Local ensembles of Zabra or ZooKeeper processes, for tests and benchmarks.
//!
//! ```no_run
//! use zabra_harness::{Ensemble, Plan, Program};
//!
//! let plan = Plan::new(Program::Zabra("/usr/bin/zabra".into()), 3).with_settings(&["tickTime=500"]);
//! let mut ensemble = Ensemble::launch(&plan)?;
//! let leader = ensemble.wait_for_leader()?;
//! ensemble[leader].kill();
//! assert_ne!(ensemble.wait_for_leader()?, leader);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod addresses;
mod dev;
mod ensemble;
mod links;
mod member;
mod plan;
mod process;
mod program;
mod status;
mod wait;

pub use dev::Dev;
pub use ensemble::Ensemble;
pub use links::Links;
pub use member::Member;
pub use plan::{Placement, Plan};
pub use process::Process;
pub use program::{Program, zookeeper_class_path};
pub use rustix::process::Signal;
pub use status::{Role, Status};
pub use wait::{PATIENCE, wait_for};
