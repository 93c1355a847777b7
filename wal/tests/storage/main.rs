//! Storage as its callers see it, on the fake disk and the real one.

mod crashes;
mod damage;
mod directories;
mod formats;
mod rig;
mod space;
mod writing;
