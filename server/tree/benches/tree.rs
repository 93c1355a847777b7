//! The tree's cost per write, per read, and per node of a snapshot.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use zabra_jute::{Create, CreateMode, Encode, Multi, Request, Step};
use zabra_tree::{
    Entries, Generation, Identities, Options, Outcome, Position, SessionId, Tree, request,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH: usize = 1000;
const MILLION: usize = 1_000_000;
const SESSION: SessionId = SessionId(1);
const VALUE: &[u8] = &[7; 100];

fn submitted(request: Request<'_>) -> Vec<u8> {
    let (mut body, mut out) = (Vec::new(), Vec::new());
    request.encode(&mut body);
    let (client, opcode) = (
        Identities::new([127, 0, 0, 1].into()),
        request.opcode().code(),
    );
    request::write(&mut out, SESSION, Generation::FIRST, &client, opcode, &body);
    out
}

fn child(number: usize) -> Vec<u8> {
    format!("/bench/n{number:010}").into_bytes()
}

fn sequential_creates() -> Vec<Vec<u8>> {
    let create = Create::new(b"/bench/n", VALUE, CreateMode::PersistentSequential);
    vec![submitted(Request::Create(create)); BATCH]
}

struct Leader {
    tree: Tree,
    next: Position,
}

impl Leader {
    fn with_children(children: usize) -> Leader {
        let mut leader = Leader {
            tree: Tree::new(Options::default()),
            next: Position::default(),
        };
        let mut open = Vec::new();
        request::open_session(&mut open, SESSION, [0; 16], 1);
        let parent = Create::new(b"/bench", b"", CreateMode::Persistent);
        leader.commit(&[open, submitted(Request::Create(parent))]);
        let creates = sequential_creates();
        (0..children / BATCH).for_each(|_| _ = leader.commit(&creates));
        leader
    }

    /// Returns the time to prepare and encode, and the time to validate and apply.
    fn commit(&mut self, requests: &[Vec<u8>]) -> [Duration; 2] {
        let (first, start) = (self.next.zxid, Instant::now());
        for request in requests {
            self.tree.prepare_at(request, self.next);
            self.next.zxid = self.next.zxid.plus(1);
        }
        let (body, preparing) = (self.tree.seal(), start.elapsed());
        let entries = Entries::validate(body.into(), requests.len() as u32).unwrap();
        let mut cursor = entries.cursor(first, 0);
        while !cursor.is_finished() {
            let outcome = self.tree.apply_next(&mut cursor, false, None);
            assert!(!matches!(
                outcome,
                Outcome::Failed(_) | Outcome::MultiFailed { .. }
            ));
        }
        [preparing, start.elapsed() - preparing]
    }
}

/// Times batches under a parent of `children`. Each run starts from a new tree.
fn writes(
    criterion: &mut Criterion,
    name: &str,
    children: usize,
    batch: impl Fn(usize) -> Vec<Vec<u8>>,
) {
    let mut group = criterion.benchmark_group(format!("{name}/{children}"));
    group.throughput(Throughput::Elements(BATCH as u64));
    for (index, stage) in ["prepare", "apply"].into_iter().enumerate() {
        group.bench_function(stage, |bencher| {
            bencher.iter_custom(|rounds| {
                let mut leader = Leader::with_children(children);
                // Building a large tree takes longer than criterion allows a sample.
                let timed = rounds.clamp(100, 500) as usize;
                let total: Duration = (0..timed)
                    .map(|round| leader.commit(&batch(round))[index])
                    .sum();
                total.mul_f64(rounds as f64 / timed as f64)
            });
        });
    }
}

/// Visits all of `children` in a scattered order.
fn scattered(round: usize, children: usize) -> impl Iterator<Item = Vec<u8>> {
    (round * BATCH..)
        .take(BATCH)
        .map(move |index| child(index * 7919 % children))
}

fn all_writes(criterion: &mut Criterion) {
    for children in [BATCH, MILLION] {
        writes(criterion, "set_data", children, |round| {
            let set = |path: Vec<u8>| {
                submitted(Request::SetData {
                    path: Some(&path),
                    data: Some(VALUE),
                    version: -1,
                })
            };
            scattered(round, children).map(set).collect()
        });
        writes(criterion, "create", children, |_| sequential_creates());
        writes(criterion, "multi", children, |round| {
            let multi = |path: Vec<u8>| {
                let name = [&path[..], b"-lock"].concat();
                let steps = [
                    Step::Check {
                        path: Some(b"/bench"),
                        version: 0,
                    },
                    Step::Create(Create::new(&name, VALUE, CreateMode::Persistent)),
                    Step::SetData {
                        path: Some(&name),
                        data: Some(VALUE),
                        version: 0,
                    },
                    Step::Delete {
                        path: Some(&name),
                        version: 1,
                    },
                ];
                submitted(Request::Multi {
                    steps: Multi::new(&steps),
                })
            };
            scattered(round, children).map(multi).collect()
        });
    }
}

fn lookups(criterion: &mut Criterion) {
    for children in [BATCH, MILLION] {
        let leader = LazyLock::new(|| Leader::with_children(children));
        let paths: Vec<_> = (0..children / BATCH)
            .flat_map(|round| scattered(round, children))
            .collect();
        criterion.bench_function(&format!("lookup/{children}"), |bencher| {
            let (tree, mut paths) = (&leader.tree, paths.iter().cycle());
            bencher.iter(|| {
                tree.node(paths.next()?)
                    .map(|node| (node.data(), node.stat()))
            });
        });
    }
}

fn snapshots(criterion: &mut Criterion) {
    let mut tree = Leader::with_children(MILLION).tree;
    criterion.bench_function("million/freeze", |bencher| bencher.iter(|| tree.snapshot()));
    criterion.bench_function("million/snapshot", |bencher| {
        bencher.iter(|| tree.snapshot().map(black_box).count());
    });
    let chunks: Vec<_> = tree.snapshot().collect();
    criterion.bench_function("million/restore", |bencher| {
        bencher.iter(|| {
            let mut restore = tree.begin_restore();
            chunks
                .iter()
                .for_each(|chunk| restore.add_chunk(chunk).unwrap());
            tree.finish_restore(restore).unwrap();
        });
    });
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(500))
        .configure_from_args();
    all_writes(&mut criterion);
    lookups(&mut criterion);
    snapshots(&mut criterion);
    criterion.final_summary();
}
