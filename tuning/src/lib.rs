//! What the host offers, and which stage runs on which core.

mod affinity;
mod cgroup;
mod cpu_list;
mod host;
mod layout;
mod settings;

pub use affinity::{pin_current_thread, spawn_background, unpin_current_thread};
pub use cpu_list::CpuList;
pub use host::{Cpu, Host};
pub use layout::{ForbiddenCpu, Layout, Stage, ThreadPlan};
pub use settings::{IoChoice, LayoutChoice, Pins, Profile, Share, Tuning};
