//! Real `zabra` processes, driven through the client protocol.

/// Makes each scenario two tests, which between them cover both layouts and both back ends.
macro_rules! in_both_layouts {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            variant!($scenario, single, SINGLE);
            variant!($scenario, split_on_epoll, SPLIT_ON_EPOLL);
        }
    )*};
}

/// Makes each scenario four tests: each layout on each back end.
macro_rules! in_every_variant {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            variant!($scenario, single, SINGLE);
            variant!($scenario, single_on_epoll, SINGLE_ON_EPOLL);
            variant!($scenario, split, SPLIT);
            variant!($scenario, split_on_epoll, SPLIT_ON_EPOLL);
        }
    )*};
}

macro_rules! variant {
    ($scenario:ident, $test:ident, $variant:ident) => {
        #[test]
        fn $test() -> anyhow::Result<()> {
            super::$scenario($crate::support::Variant::$variant)
        }
    };
}

mod bad_input;
mod catch_up;
mod damage;
mod dev;
mod durability;
mod election;
mod failover;
mod hosts;
mod layouts;
mod load;
mod ordering;
mod overload;
mod read_only;
mod reaping;
mod reconfig;
mod refusals;
mod sessions;
mod stalls;
mod support;
mod volume;
