//! The workloads that come with the tool, in the format that users write.

use anyhow::{Context, Result};

use super::{Overrides, Workload};

/// Pairs each name, behind a prefix, with the text of its file.
macro_rules! files {
    ($prefix:literal, $folder:literal: $($name:literal)*) => {
        &[$((concat!($prefix, $name), include_str!(concat!("../../workloads/", $folder, $name, ".toml")))),*]
    };
}

/// Names for several workloads at once, with their members.
const SETS: [(&str, &[(&str, &str)]); 5] = [
    (
        "core",
        files!("", "": "set" "set-1k" "create" "multi" "mixed" "get" "set-unpipelined" "set-single" "set-open"),
    ),
    (
        "shapes",
        files!("set-", "shapes/": "empty" "10k" "1m" "million-keys" "long-paths" "crowd" "watched"),
    ),
    (
        "recipes",
        files!("", "": "clickhouse" "lock" "watch" "sessions"),
    ),
    (
        "directories",
        files!("", "": "directory-small" "directory-large"),
    ),
    (
        "opcodes",
        files!("op-", "opcodes/":
        "create" "create2" "createContainer" "createTTL" "delete" "exists" "getData" "setData"
        "getACL" "setACL" "getChildren" "getChildren2" "getAllChildrenNumber" "getEphemerals"
        "sync" "ping" "check" "multiRead" "addWatch" "checkWatches" "removeWatches"
        "setWatches" "setWatches2" "auth" "whoAmI"),
    ),
];

pub(super) fn text(name: &str) -> Option<&'static str> {
    SETS.iter()
        .flat_map(|set| set.1)
        .find(|file| file.0 == name)
        .map(|file| file.1)
}

/// The members of the set with this name, or else just the name.
pub(crate) fn expand(name: &str) -> Vec<&str> {
    let sets = SETS.iter().filter(|set| name == set.0 || name == "all");
    let members: Vec<&str> = sets.flat_map(|set| set.1).map(|file| file.0).collect();
    if members.is_empty() && name != "none" {
        vec![name]
    } else {
        members
    }
}

/// `zabra-bench workloads`: lists them all, or prints one to start a file from.
pub(crate) fn show(name: Option<&str>) -> Result<()> {
    if let Some(name) = name {
        print!(
            "{}",
            text(name).with_context(|| format!("there is no workload {name}"))?
        );
        return Ok(());
    }
    for (set, files) in SETS {
        println!("{set}");
        for (name, _) in files {
            println!(
                "  {name:25}{}",
                Workload::load(name, &Overrides::default())?.description
            );
        }
    }
    Ok(())
}
