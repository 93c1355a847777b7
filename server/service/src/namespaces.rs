//! The traffic of this server's clients, by the first segment of its paths.

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use zabra_jute::{Buffer, Request, Step};
use zabra_zab::Summary;

use crate::Service;

/// No more namespaces than this are measured at a time.
pub const MAX_NAMESPACES: usize = 256;
const MAX_NAME_BYTES: usize = 128;

/// The requests at and below one top-level znode.
#[derive(Clone, Debug, Default)]
pub struct Namespace {
    /// That znode's path.
    pub path: Box<[u8]>,
    /// The bytes of each read's path and reply.
    pub reads: Summary,
    /// The bytes of each write's path and data.
    pub writes: Summary,
}

pub(crate) struct Namespaces {
    measured: Vec<Namespace>,
    places: HashMap<Box<[u8]>, usize, FixedState>,
    /// The place of the last request's namespace, which the next one's usually is too.
    latest: usize,
}

impl Namespaces {
    pub(crate) fn new(seed: u64) -> Namespaces {
        Namespaces {
            measured: Vec::new(),
            places: HashMap::with_hasher(FixedState::with_seed(seed)),
            latest: 0,
        }
    }

    #[inline]
    pub(crate) fn note_read(&mut self, request: &Request<'_>, reply_bytes: usize) {
        if let Request::GetData { path, .. }
        | Request::Exists { path, .. }
        | Request::GetChildren { path, .. }
        | Request::GetChildren2 { path, .. } = *request
            && let Some(path) = path
            && let Some(namespace) = self.find(path)
        {
            namespace.reads.record((path.len() + reply_bytes) as u64);
        }
    }

    #[inline]
    pub(crate) fn note_write(&mut self, request: &Request<'_>) {
        match *request {
            Request::SetData { path, data, .. } => self.note_change(path, data),
            Request::Create(create) => self.note_change(create.path, create.data),
            Request::Delete { path, .. } => self.note_change(path, None),
            Request::Multi { steps } => steps.iter().for_each(|step| match step {
                Step::SetData { path, data, .. } => self.note_change(path, data),
                Step::Create(create) => self.note_change(create.path, create.data),
                Step::Delete { path, .. } => self.note_change(path, None),
                _ => {}
            }),
            _ => {}
        }
    }

    #[inline]
    fn note_change(&mut self, path: Buffer<'_>, data: Buffer<'_>) {
        let (path, data) = (path.unwrap_or_default(), data.unwrap_or_default());
        if let Some(namespace) = self.find(path) {
            namespace.writes.record((path.len() + data.len()) as u64);
        }
    }

    #[inline]
    fn find(&mut self, path: &[u8]) -> Option<&mut Namespace> {
        let rest = (self.measured.get(self.latest)).and_then(|it| path.strip_prefix(&*it.path));
        if !matches!(rest, Some([] | [b'/', ..])) {
            self.latest = self.look_up(path)?;
        }
        self.measured.get_mut(self.latest)
    }

    fn look_up(&mut self, path: &[u8]) -> Option<usize> {
        let name = path.strip_prefix(b"/")?.iter().take(MAX_NAME_BYTES + 1);
        let length = name.take_while(|byte| **byte != b'/').count();
        let top = (1..=MAX_NAME_BYTES)
            .contains(&length)
            .then(|| &path[..=length])?;
        if let Some(place) = self.places.get(top) {
            return Some(*place);
        }
        let place = Some(self.measured.len()).filter(|place| *place < MAX_NAMESPACES)?;
        self.places.insert(top.into(), place);
        self.measured.push(Namespace {
            path: top.into(),
            ..Namespace::default()
        });
        Some(place)
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Namespace) -> bool) {
        self.measured.retain(keep);
        self.places.clear();
        let paths = self.measured.iter().map(|it| it.path.clone());
        self.places.extend(paths.zip(0..));
    }
}

impl Service {
    /// The namespaces that are being measured.
    pub fn namespaces(&self) -> &[Namespace] {
        &self.namespaces.measured
    }

    /// Makes room for others by dropping the namespaces that have no znode.
    pub fn forget_absent_namespaces(&mut self) {
        let tree = &self.tree;
        self.namespaces.retain(|it| tree.node(&it.path).is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_first_segments_count_up_to_the_limit() {
        let mut namespaces = Namespaces::new(0);
        let long = format!("/{}", "n".repeat(MAX_NAME_BYTES + 1));
        for path in ["/a", "/a/b", "/ab", "/a/c/d", "/", "", "a", "//a", &long] {
            namespaces.note_change(Some(path.as_bytes()), Some(b"x"));
        }
        let totals = |it: &Namespace| (it.writes.count, it.writes.sum);
        let found: Vec<_> = namespaces.measured.iter().map(totals).collect();
        assert_eq!(found, [(3, 15), (1, 4)]);

        for number in 0..1000 {
            namespaces.note_change(Some(format!("/{number}").as_bytes()), None);
        }
        assert_eq!(namespaces.measured.len(), MAX_NAMESPACES);
        namespaces.retain(|it| *it.path == *b"/ab");
        namespaces.note_change(Some(b"/ab"), None);
        assert_eq!(totals(&namespaces.measured[0]), (2, 7));
    }
}
