//! Flipped bits and cuts in every file of a data folder. Each is named, or costs nothing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use netx::{Config, Error, Event, Node};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::support::{eventually, soon};

const TICKS: usize = 60;
const FAULTS_PER_FOLDER: usize = 1500;

/// One fault in so many is also met by a node, and repaired.
const REPAIRED_ONE_IN: usize = 60;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(folder).unwrap().into()).collect()
}

/// It fails if the folder changes meanwhile.
fn copy_of(folder: &Path) -> std::io::Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry?;
        let to = copy.path().join(entry.path().strip_prefix(folder).unwrap());
        if entry.file_type().is_dir() { fs::create_dir(to) } else { fs::copy(entry.path(), to).map(drop) }?;
    }
    Ok(copy)
}

/// On any free port, since copies of one folder run side by side.
async fn open(folder: &Path) -> Result<Node, Error> {
    let mut config = Config::default();
    config.listen = Some("127.0.0.1:0".parse().unwrap());
    Node::open(folder, config).await
}

async fn publish(node: &Node, numbers: std::ops::Range<usize>) {
    let last_seq = numbers.end as u64;
    for number in numbers {
        node.publish(format!("<tick>{number} {:x}</tick>", number.wrapping_mul(0x9e37_79b9))).await.unwrap();
    }
    eventually(async || node.subscription("ticks").unwrap().last_seq == last_seq).await;
}

/// A folder with tables and segments as it is after a crash, when the journal has the latest, and after a stop.
async fn samples() -> [TempDir; 2] {
    let folder = tempfile::tempdir().unwrap();
    let node = open(folder.path()).await.unwrap();
    node.subscribe_as("ticks", "/tick").await.unwrap();
    node.collection_add("papers", &[], ["<paper>elm</paper>", "<paper>fen</paper>"]).await.unwrap();
    publish(&node, 0..TICKS / 2).await;
    eventually(async || node.query("/paper", None, 9).await.unwrap().hits.len() == 2).await;
    node.stop().await;

    let node = open(folder.path()).await.unwrap();
    publish(&node, TICKS / 2..TICKS).await;
    let mut crashed = None;
    eventually(async || {
        crashed = copy_of(folder.path()).ok();
        let Some(copy) = &crashed else { return false };
        Node::check(copy.path()).await.unwrap().damage.is_empty()
    })
    .await;
    node.stop().await;
    [crashed.unwrap(), folder]
}

#[derive(Debug, PartialEq)]
enum Reading {
    Whole,
    /// Something is missing, and the node says so.
    Admitted,
    Refused(String),
}

/// Reads all that a node has, which is not to be wrong or short in silence.
async fn read(folder: &Path) -> Reading {
    let node = match open(folder).await {
        Ok(node) => node,
        Err(error) => return Reading::Refused(error.to_string()),
    };
    let mut reading = Reading::Whole;
    eventually(async || {
        let collections = node.collection_list(&[]).await.unwrap();
        collections.iter().all(|it| it.documents_indexed == it.documents)
    })
    .await;
    let page = node.query("/tick | /paper", None, 999).await.unwrap();
    if page.hits.len() != TICKS + 2 {
        reading = Reading::Admitted;
    }
    let mut events = node.events_after("ticks", 0).into_iter().collect::<Vec<_>>();
    let events = std::iter::from_fn(|| events.first_mut()?.try_next().unwrap());
    let (documents, notices): (Vec<_>, Vec<_>) = events.partition(|it| matches!(it, Event::Document(_)));
    if documents.len() != TICKS {
        reading = Reading::Admitted;
    }
    let is_healthy = node.health().await.is_ok();
    let was_repaired = folder.join("damaged").exists();
    let has_owned_up = (page.hits.len() == TICKS + 2 || !page.complete)
        && (documents.len() == TICKS || !notices.is_empty())
        && (reading == Reading::Whole || !is_healthy);
    soon(node.stop()).await;
    assert!(has_owned_up || was_repaired, "{} hits, {} documents", page.hits.len(), documents.len());
    reading
}

/// A bit flipped, or the end cut off. It is mostly where the file has more than the zeros that it was grown by.
fn damaged(whole: &[u8], random: &mut StdRng) -> Vec<u8> {
    let used = whole.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let at = random.random_range(0..whole.len().min(used + 8));
    let mut bytes = whole.to_vec();
    if random.random_bool(0.25) {
        bytes.truncate(at);
    } else {
        bytes[at] ^= 1 << random.random_range(0..8);
    }
    bytes
}

async fn meet_and_repair(sample: &Path, name: &Path) {
    let met = copy_of(sample).unwrap();
    if let Reading::Refused(cause) = read(met.path()).await {
        assert!(cause.contains(name.to_str().unwrap()) && cause.contains("netx check --repair"), "{cause}");
    }
    let repaired = copy_of(sample).unwrap();
    let checked = Node::repair(repaired.path()).await.unwrap();
    let evidence = checked.evidence.unwrap();
    let damaged = fs::read(sample.join(name)).unwrap();
    assert!(files_in(&evidence).iter().any(|file| fs::read(evidence.join(file)).unwrap() == damaged));
    let awaits_holder = checked.lost.iter().any(|loss| loss.contains("another holder sends it"));
    assert_eq!(Node::check(repaired.path()).await.unwrap().damage.len(), usize::from(awaits_holder));
    let reading = read(repaired.path()).await;
    assert!(
        reading == Reading::Whole || reading == Reading::Admitted && !checked.lost.is_empty(),
        "{reading:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn no_flip_or_cut_in_any_file_is_silent() {
    let mut random = StdRng::seed_from_u64(15);
    let mut named = 0;
    for sample in samples().await {
        let sample = sample.path();
        assert_eq!(read(copy_of(sample).unwrap().path()).await, Reading::Whole);
        let mut names = files_in(sample);
        names.retain(|name| fs::read(sample.join(name)).unwrap().iter().any(|&byte| byte != 0));
        assert!(names.len() > 20, "{names:?}");
        let mut harmless = std::collections::BTreeMap::<_, usize>::new();
        for name in names.iter().cycle().take(FAULTS_PER_FOLDER) {
            let path = sample.join(name);
            let whole = fs::read(&path).unwrap();
            fs::write(&path, damaged(&whole, &mut random)).unwrap();
            let damage = Node::check(sample).await.unwrap().damage;
            if damage.is_empty() {
                // A file that nothing reads would take most of the time.
                let count = harmless.entry(name).or_default();
                *count += 1;
                if *count <= 2 || name.starts_with("db/journal") {
                    assert_eq!(read(copy_of(sample).unwrap().path()).await, Reading::Whole);
                }
            } else {
                let is_named =
                    |it: &netx::Damage| it.file == path || it.cause.contains(path.to_str().unwrap());
                assert!(damage.iter().any(is_named), "{damage:?}");
                named += 1;
                if named % REPAIRED_ONE_IN == 0 {
                    meet_and_repair(sample, name).await;
                }
            }
            fs::write(&path, whole).unwrap();
        }
    }
    assert!(named > FAULTS_PER_FOLDER * 3 / 2, "{named}");
}
