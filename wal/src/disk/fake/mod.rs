//! A seeded disk in memory.

mod content;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{At, Disk, File, Mode, SECTOR};
use content::Content;

/// A seeded disk in memory. Clones share it. It starts with the directory `/`.
///
/// # Fault model
///
/// - Writes go to a cache. At a [power loss](Self::power_loss) each unflushed sector is
///   independently stored, lost or garbled, and a file's length is the old one, the new one or
///   something between. Sectors that were not being written are never harmed.
/// - Each creation, rename or removal since its directory's last sync is independently kept or lost.
/// - A [kill](Self::kill) ends the process but keeps the cache, flushed or not.
/// - A [crash](Self::crash_after) fails one changing operation and all that follow. A durable write
///   counts as two, the write and its flush.
/// - A [failed flush](Self::fail_next_flush) marks its sectors clean without storing them, as Linux
///   does: reads still show them, and a second flush succeeds.
/// - A [full](Self::set_capacity) disk refuses to make any file longer.
/// - [Rot](Self::rot) flips a stored bit, and a [wipe](Self::wipe) loses everything.
#[derive(Clone, Debug)]
pub struct FakeDisk(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Directory,
    File(usize),
}

type Names = BTreeMap<String, Entry>;

/// One atomic change to a directory.
#[derive(Clone, Debug)]
struct Change {
    removed: Option<String>,
    added: Option<(String, Entry)>,
}

impl Change {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        if let Some((name, entry)) = &self.added {
            names.retain(|_, other| *entry == Entry::Directory || other != entry);
            names.insert(name.clone(), *entry);
        }
    }

    fn is_in(&self, directory: &str) -> bool {
        let added = self.added.iter().map(|(name, _)| name);
        added.chain(&self.removed).any(|n| parent(n) == directory)
    }
}

#[derive(Clone, Debug)]
struct State {
    rng: Rng,
    names: Names,
    durable_names: Names,
    unsynced: Vec<Change>,
    contents: Vec<Content>,
    locks: BTreeSet<String>,
    /// Counts processes, so that a dead one's handles do nothing.
    life: u64,
    operations: u64,
    crash_at: u64,
    fail_next_flush: bool,
    capacity: u64,
    alignment: u64,
}

fn key(path: &Path) -> &str {
    let text = path.to_str().expect("paths on a fake disk are UTF-8");
    text.trim_end_matches('/')
}

fn parent(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn crashed() -> io::Error {
    io::Error::other("the machine has crashed")
}

impl State {
    /// Counts one changing operation.
    fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        if self.operations > self.crash_at {
            return Err(crashed());
        }
        Ok(())
    }

    fn change(&mut self, removed: Option<&Path>, added: Option<(&Path, Entry)>) -> io::Result<()> {
        self.operate()?;
        let change = Change {
            removed: removed.map(|path| key(path).to_owned()),
            added: added.map(|(path, entry)| (key(path).to_owned(), entry)),
        };
        change.apply(&mut self.names);
        self.unsynced.push(change);
        Ok(())
    }

    fn directory(&self, name: &str) -> io::Result<()> {
        if name.is_empty() || self.names.get(name) == Some(&Entry::Directory) {
            return Ok(());
        }
        Err(ErrorKind::NotFound.into()).at(Path::new(name))
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(key(path)) {
            Some(Entry::File(number)) => Ok(*number),
            _ => Err(ErrorKind::NotFound.into()).at(path),
        }
    }

    fn files(&self) -> impl Iterator<Item = (&String, u64)> {
        self.names.iter().filter_map(|(name, entry)| match entry {
            Entry::File(number) => Some((name, self.contents[*number].size())),
            Entry::Directory => None,
        })
    }

    fn check_room(&self, number: usize, size: u64) -> io::Result<()> {
        let growth = size.saturating_sub(self.contents[number].size());
        if growth > 0 && self.files().map(|(_, size)| size).sum::<u64>() + growth > self.capacity {
            return Err(ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    fn flush(&mut self, number: usize) -> io::Result<()> {
        self.operate()?;
        if std::mem::take(&mut self.fail_next_flush) {
            self.contents[number].abandon_dirty();
            return Err(io::Error::other("the flush failed"));
        }
        self.contents[number].flush();
        Ok(())
    }

    /// Ends the process, and frees the files that only its handles kept.
    fn end_life(&mut self) {
        self.life += 1;
        self.crash_at = u64::MAX;
        self.fail_next_flush = false;
        self.locks.clear();
        let pending = self.unsynced.iter().filter_map(|c| c.added.as_ref());
        let named = self.names.values().chain(self.durable_names.values());
        let kept: Vec<Entry> = named
            .chain(pending.map(|added| &added.1))
            .copied()
            .collect();
        for (number, content) in self.contents.iter_mut().enumerate() {
            if !kept.contains(&Entry::File(number)) {
                *content = Content::default();
            }
        }
    }

    /// Cuts the power. Each unsynced change survives with the chance `survival`.
    fn lose_power(&mut self, survival: f32) {
        for change in std::mem::take(&mut self.unsynced) {
            if self.rng.f32() < survival {
                change.apply(&mut self.durable_names);
            }
        }
        self.names.clear();
        for (name, entry) in std::mem::take(&mut self.durable_names) {
            if self.directory(parent(&name)).is_ok() {
                self.names.insert(name, entry);
            }
        }
        self.durable_names = self.names.clone();
        self.end_life();
        for content in &mut self.contents {
            content.lose_power(&mut self.rng, survival);
        }
    }
}

impl FakeDisk {
    /// An empty disk, whose faults all follow from `seed`.
    pub fn new(seed: u64) -> FakeDisk {
        FakeDisk(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            names: Names::new(),
            durable_names: Names::new(),
            unsynced: Vec::new(),
            contents: Vec::new(),
            locks: BTreeSet::new(),
            life: 0,
            operations: 0,
            crash_at: u64::MAX,
            fail_next_flush: false,
            capacity: u64::MAX,
            alignment: SECTOR,
        })))
    }

    /// Ends the process, as `kill -9` does. The disk then works again.
    pub fn kill(&self) {
        self.0.lock().end_life();
    }

    /// Cuts the power and restores it.
    pub fn power_loss(&self) {
        let mut state = self.0.lock();
        let survival = [0.0, 0.5, 0.5, 0.9, 1.0][state.rng.usize(..5)];
        state.lose_power(survival);
    }

    /// A separate disk that holds only what has been flushed to this one.
    pub fn flushed_copy(&self) -> FakeDisk {
        let mut state = self.0.lock().clone();
        state.capacity = u64::MAX;
        state.lose_power(0.0);
        FakeDisk(Arc::new(Mutex::new(state)))
    }

    /// Ends the process and loses every file.
    pub fn wipe(&self) {
        let mut state = self.0.lock();
        state.durable_names.clear();
        state.lose_power(0.0);
    }

    /// Lets `operations` more changing operations succeed, and fails the rest until the process ends.
    pub fn crash_after(&self, operations: u64) {
        let mut state = self.0.lock();
        state.crash_at = state.crash_at.min(state.operations + operations);
    }

    /// Whether an operation has failed because of [`crash_after`](Self::crash_after).
    pub fn has_crashed(&self) -> bool {
        let state = self.0.lock();
        state.operations > state.crash_at
    }

    /// Fails the next flush of a file.
    pub fn fail_next_flush(&self) {
        self.0.lock().fail_next_flush = true;
    }

    /// Limits the total length of all files.
    pub fn set_capacity(&self, bytes: u64) {
        self.0.lock().capacity = bytes;
    }

    /// Changes the alignment that files report and demand, as a move to another device does.
    pub fn set_alignment(&self, bytes: u64) {
        self.0.lock().alignment = bytes;
    }

    /// Every file and its length, by name.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let state = self.0.lock();
        let files = state.files().map(|(name, size)| (name.into(), size));
        files.collect()
    }

    /// Flips a bit of the stored byte at `offset`.
    ///
    /// # Panics
    /// If there is no such file.
    pub fn rot(&self, path: &Path, offset: u64) {
        let mut state = self.0.lock();
        let number = state.file(path).expect("the file to rot exists");
        let bit = 1 << state.rng.u8(..8);
        state.contents[number].flip(offset as usize, bit);
    }
}

impl Disk for FakeDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.directory(parent(key(path)))?;
        state.change(None, Some((path, Entry::Directory)))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let (state, directory) = (self.0.lock(), key(directory));
        state.directory(directory)?;
        let inside = state.names.keys().filter(|name| parent(name) == directory);
        Ok(inside.map(|n| n[directory.len() + 1..].into()).collect())
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Arc<dyn File>> {
        let mut state = self.0.lock();
        if mode == Mode::Create {
            state.directory(parent(key(path)))?;
            let entry = Entry::File(state.contents.len());
            state.change(None, Some((path, entry)))?;
            state.contents.push(Content::default());
        }
        Ok(Arc::new(FakeFile {
            disk: self.clone(),
            number: state.file(path)?,
            life: state.life,
            mode,
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        let entry = Entry::File(state.file(from)?);
        state.change(Some(from), Some((to, entry)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.file(path)?;
        state.change(Some(path), None)
    }

    fn sync_dir(&self, directory: &Path) -> io::Result<()> {
        let state = &mut *self.0.lock();
        state.operate()?;
        for change in state.unsynced.extract_if(.., |c| c.is_in(key(directory))) {
            change.apply(&mut state.durable_names);
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let (mut state, name) = (self.0.lock(), key(path).to_owned());
        if !state.locks.insert(name.clone()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        let (disk, life) = (self.clone(), state.life);
        Ok(Box::new(FakeLock { disk, life, name }))
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.0.lock().rng.u64(..))
    }
}

struct FakeLock {
    disk: FakeDisk,
    life: u64,
    name: String,
}

impl Drop for FakeLock {
    fn drop(&mut self) {
        let mut state = self.disk.0.lock();
        if state.life == self.life {
            state.locks.remove(&self.name);
        }
    }
}

#[derive(Debug)]
struct FakeFile {
    disk: FakeDisk,
    number: usize,
    life: u64,
    mode: Mode,
}

impl FakeFile {
    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.0.lock();
        (state.life == self.life)
            .then_some(state)
            .ok_or_else(crashed)
    }

    fn check_alignment(&self, state: &State, bytes: &[u8], offset: u64) {
        if !matches!(self.mode, Mode::Read | Mode::Create | Mode::Write) {
            let bits = bytes.as_ptr().addr() as u64 | bytes.len() as u64 | offset;
            assert!(bits.is_multiple_of(state.alignment), "unaligned direct I/O");
        }
    }
}

impl File for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.state()?.contents[self.number].size())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.state()?;
        self.check_alignment(&state, buffer, offset);
        Ok(state.contents[self.number].read(buffer, offset as usize))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert!(!matches!(self.mode, Mode::Read | Mode::ReadDirect));
        let mut state = self.state()?;
        self.check_alignment(&state, bytes, offset);
        state.operate()?;
        state.check_room(self.number, offset + bytes.len() as u64)?;
        state.contents[self.number].write(bytes, offset as usize);
        match self.mode {
            Mode::WriteDurable => state.flush(self.number),
            _ => Ok(()),
        }
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut state = self.state()?;
        state.operate()?;
        state.check_room(self.number, size)?;
        state.contents[self.number].grow(size as usize);
        Ok(())
    }

    fn written_bytes(&self) -> io::Result<u64> {
        Ok(self.state()?.contents[self.number].written_bytes())
    }

    fn sync(&self) -> io::Result<()> {
        self.state()?.flush(self.number)
    }

    fn evict(&self) -> io::Result<()> {
        self.state()?.contents[self.number].evict();
        Ok(())
    }

    fn alignment(&self) -> u64 {
        self.disk.0.lock().alignment
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
