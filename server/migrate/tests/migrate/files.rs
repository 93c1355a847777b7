//! Importing a directory, and comparing trees.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;

use zabra_jute::Stat;
use zabra_migrate::{Error, Imported, Settings, Source, import};
use zabra_tree::Tree;

/// By path: the data, the Stat and the encoded ACL.
pub(crate) type Listing = BTreeMap<String, (Option<Vec<u8>>, Stat, Vec<u8>)>;

pub(crate) fn listing(tree: &Tree) -> Listing {
    let mut nodes = Listing::new();
    let Ok(()) = tree.walk(|path, node| {
        let listed = (
            node.data().map(<[u8]>::to_vec),
            node.stat(),
            node.acl().encoded().to_vec(),
        );
        nodes.insert(String::from_utf8(path.to_vec()).unwrap(), listed);
        Ok::<_, Infallible>(())
    });
    nodes
}

pub(crate) fn import_with(directory: &Path, settings: Settings) -> Result<Imported, Error> {
    import(&Source::new(directory, None), &settings, &mut |_| ())
}

pub(crate) fn imported(directory: &Path) -> Imported {
    import_with(directory, Settings::default()).unwrap_or_else(|error| panic!("{error}"))
}
