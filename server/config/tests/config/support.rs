//! A directory with a zoo.cfg in it.

use std::fs;

use tempfile::TempDir;
use zabra_config::{Config, ConfigError, Sources};

pub(crate) const THREE_SERVERS: &str = "clientPort=2181\ninitLimit=10\nsyncLimit=5\n\
    server.1=a:2888:3888\nserver.2=b:2888:3888\nserver.3=c:2888:3888\n";

pub(crate) struct Site {
    directory: TempDir,
    pub(crate) sources: Sources,
}

impl Site {
    /// Server 1, with these lines and then a `dataDir`.
    pub(crate) fn new(lines: &str) -> Site {
        let directory = tempfile::tempdir().unwrap();
        let arguments = vec![directory.path().join("zoo.cfg").display().to_string()];
        let site = Site {
            directory,
            sources: Sources {
                arguments,
                ..Sources::default()
            },
        };
        site.with("myid", "1\n")
            .with("zoo.cfg", &format!("{lines}\ndataDir=HERE\n"))
    }

    /// Adds a file, in which `HERE` stands for the directory.
    pub(crate) fn with(self, name: &str, text: &str) -> Site {
        let here = self.directory.path();
        fs::write(
            here.join(name),
            text.replace("HERE", here.to_str().unwrap()),
        )
        .unwrap();
        self
    }

    pub(crate) fn config(&self) -> Config {
        Config::load(&self.sources).unwrap()
    }

    /// The notices, with the directory left out.
    pub(crate) fn notices(&self) -> Vec<String> {
        let here = format!("{}/", self.directory.path().display());
        self.config()
            .notices
            .iter()
            .map(|notice| notice.to_string().replace(&here, ""))
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, part: &str) -> ConfigError {
        let error = Config::load(&self.sources).expect_err(part);
        assert!(
            error.to_string().contains(part),
            "{part:?} is not in: {error}"
        );
        error
    }
}
