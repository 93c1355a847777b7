//! A small file system of a member's own, which can fill up or stall. It needs root.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use zabra_harness::Member;

/// An ext4 image that is mounted on a member's data directory until this is dropped.
pub(crate) struct Volume {
    directory: PathBuf,
}

fn run(command: &mut Command) -> Result<()> {
    let output = (command.output()).with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {complaint}");
    Ok(())
}

impl Volume {
    /// Call it before the member first starts.
    pub(crate) fn mount(member: &Member, bytes: u64) -> Result<Volume> {
        let directory = member.data_directory();
        let image = directory.with_extension("image");
        File::create(&image)?.set_len(bytes)?;
        // The image starts with what the directory holds.
        run(Command::new("mkfs.ext4")
            .arg("-d")
            .args([&directory, &image]))?;
        run(Command::new("mount")
            .args(["-o", "loop"])
            .args([&image, &directory]))?;
        Ok(Volume { directory })
    }

    /// Takes up space with a file, and returns its path.
    pub(crate) fn add_ballast(&self, bytes: usize) -> Result<PathBuf> {
        let ballast = self.directory.join("ballast");
        fs::write(&ballast, vec![1; bytes])?;
        Ok(ballast)
    }

    /// Makes every write wait.
    pub(crate) fn freeze(&self) -> Result<()> {
        run(Command::new("fsfreeze")
            .arg("--freeze")
            .arg(&self.directory))
    }

    /// Lets the writes go on.
    pub(crate) fn thaw(&self) -> Result<()> {
        run(Command::new("fsfreeze")
            .arg("--unfreeze")
            .arg(&self.directory))
    }
}

impl Drop for Volume {
    fn drop(&mut self) {
        // It is frozen only if a test failed. The lazy unmount ends when the member does.
        let _ = self.thaw();
        if let Err(error) = run(Command::new("umount").arg("--lazy").arg(&self.directory)) {
            eprintln!("{error}");
        }
    }
}
