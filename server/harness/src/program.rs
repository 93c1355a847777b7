//! The server program that an ensemble runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

const DEBIAN_JAR: &str = "/usr/share/java/zookeeper.jar";
const DEBIAN_LOGGER: &str = "/usr/share/java/slf4j-simple.jar";
const MAIN_CLASS: &str = "org.apache.zookeeper.server.quorum.QuorumPeerMain";

/// A server that reads a `zoo.cfg`.
#[derive(Clone, Debug)]
pub enum Program {
    /// The `zabra` binary at this path.
    Zabra(PathBuf),
    /// Apache ZooKeeper, run by the `java` on the search path.
    ZooKeeper {
        /// Where its classes are. See [`zookeeper_class_path`].
        class_path: String,
        /// Options for the JVM, such as `-Xmx1g`.
        jvm_flags: Vec<String>,
    },
}

impl Program {
    /// The command line that serves `config`, with each `name=value` of `properties` as a `-D` option.
    pub(crate) fn command_line(&self, properties: &[String], config: &Path) -> Vec<OsString> {
        let properties = properties
            .iter()
            .map(|property| format!("-D{property}").into());
        let mut words: Vec<OsString> = Vec::new();
        match self {
            Self::Zabra(binary) => {
                words.extend([binary.into(), "serve".into()]);
                words.extend(properties);
            }
            Self::ZooKeeper {
                class_path,
                jvm_flags,
            } => {
                words.extend(["java".into(), "-cp".into(), class_path.into()]);
                words.extend(jvm_flags.iter().map(OsString::from).chain(properties));
                words.push(MAIN_CLASS.into());
            }
        }
        words.push(config.into());
        words
    }
}

/// The class path of an unpacked release at `install`, else `ZOOKEEPER_CLASSPATH`, else Debian's package.
pub fn zookeeper_class_path(install: Option<&Path>) -> Result<String> {
    if let Some(install) = install {
        ensure!(install.is_dir(), "{} is not a directory", install.display());
        return Ok(format!("{0}/*:{0}/lib/*:{0}/conf", install.display()));
    }
    if let Ok(class_path) = std::env::var("ZOOKEEPER_CLASSPATH") {
        return Ok(class_path);
    }
    ensure!(
        Path::new(DEBIAN_JAR).exists(),
        "ZooKeeper is not installed: run `apt install zookeeper`, or set ZOOKEEPER_CLASSPATH"
    );
    Ok(format!("{DEBIAN_JAR}:{DEBIAN_LOGGER}"))
}
