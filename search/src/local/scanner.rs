//! Running scans on all cores, and keeping them for later pages and for the same question again.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use netx_rendezvous::{BlockingPool, Entitlement, Overlay, Tasks};
use netx_schemas::{
    NodeId,
    call::Refusal,
    encode,
    pull::{Criteria, Window},
};
use netx_store::{FileId, StoreError};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    scan::{Purpose, Scan},
    verifier::Verifier,
    view::{Part, View},
};

/// A request waits so long for its scans, and its asker then asks again.
const WAIT_MAX: Duration = Duration::from_secs(10);

/// A question that has not been asked for this long is no longer scanned for, and may be forgotten.
const IDLE: Duration = Duration::from_secs(20);

/// Idle questions are forgotten past the first, and new scans are refused past the second. A hit takes 24 bytes.
const KEPT_BYTES: usize = 64 << 20;
const BYTES_MAX: usize = 1 << 30;
const QUESTIONS_MAX: usize = 64;

/// With what lasts as long as its segment does.
type Kept = (Weak<dyn Any + Send + Sync>, Arc<Scan>);

/// What scans depend on, with those that have been made.
struct Question {
    name: blake3::Hash,
    limited: Option<Arc<Entitlement>>,
    asked: Mutex<Instant>,
    scans: Mutex<BTreeMap<Option<FileId>, Kept>>,
    bytes: AtomicUsize,
    /// Held while it is scanned for, so that no segment is scanned twice.
    turn: tokio::sync::Mutex<()>,
}

fn name(verifier: &Verifier, purpose: Purpose) -> blake3::Hash {
    let criteria = &verifier.criteria;
    let lasting = Criteria {
        window: Window::default(),
        now_us: if verifier.reads_clock() { criteria.now_us } else { 0 },
        columns: if purpose != Purpose::Ordering { criteria.columns.clone() } else { Vec::new() },
        wants_paths: false,
        wants_evidence: false,
        ..criteria.clone()
    };
    blake3::hash(&encode(&(lasting, purpose)))
}

impl Question {
    fn is_wanted(&self) -> bool {
        self.asked.lock().elapsed() < IDLE
    }

    fn scan_of(&self, part: &Part) -> Option<Arc<Scan>> {
        self.scans.lock().get(&part.segment().records.file().id()).map(|(_, scan)| scan.clone())
    }

    fn keep(&self, part: &Part, scan: Scan) {
        let segment: Weak<dyn Any + Send + Sync> = match part {
            Part::Published(sealed) => Arc::downgrade(sealed) as _,
            Part::Collected(_, held) => Arc::downgrade(held) as _,
        };
        self.bytes.fetch_add(scan.bytes(), Relaxed);
        self.scans.lock().insert(part.segment().records.file().id(), (segment, scan.into()));
    }

    fn drop_outdated(&self) {
        let mut scans = self.scans.lock();
        scans.retain(|_, (segment, _)| segment.strong_count() > 0);
        self.bytes.store(scans.values().map(|(_, scan)| scan.bytes()).sum(), Relaxed);
    }
}

pub(super) struct Scanner {
    own: NodeId,
    tasks: Tasks,
    pub(super) pool: BlockingPool,
    pub(super) cores: usize,
    /// The one that was asked last is at the end.
    questions: Mutex<Vec<Arc<Question>>>,
}

impl Scanner {
    pub(super) fn new(overlay: &Overlay) -> Arc<Self> {
        let Overlay { id, tasks, scanners, cores, .. } = overlay.clone();
        Arc::new(Self { own: id, tasks, pool: scanners, cores, questions: Mutex::default() })
    }

    fn find(questions: &[Arc<Question>], verifier: &Verifier, purpose: Purpose) -> Option<usize> {
        let name = name(verifier, purpose);
        let reader = |limited: &Option<Arc<Entitlement>>| limited.as_ref().map(Arc::as_ptr);
        questions.iter().position(|it| it.name == name && reader(&it.limited) == reader(&verifier.limited))
    }

    /// Whether it has been scanning for these hits.
    pub(super) fn knows(&self, verifier: &Verifier) -> bool {
        let questions = self.questions.lock();
        !questions.is_empty() && Self::find(&questions, verifier, Purpose::Ordering).is_some()
    }

    fn question(&self, verifier: &Verifier, purpose: Purpose) -> Arc<Question> {
        let mut questions = self.questions.lock();
        let question = match Self::find(&questions, verifier, purpose) {
            Some(at) => questions.remove(at),
            None => Arc::new(Question {
                name: name(verifier, purpose),
                limited: verifier.limited.clone(),
                asked: Instant::now().into(),
                scans: Mutex::default(),
                bytes: AtomicUsize::default(),
                turn: Default::default(),
            }),
        };
        *question.asked.lock() = Instant::now();
        question.drop_outdated();
        questions.push(question.clone());
        evict(&mut questions);
        question
    }

    /// One for each of a view's parts.
    pub(super) async fn scans(
        self: &Arc<Self>,
        view: &View,
        verifier: &Arc<Verifier>,
        purpose: Purpose,
    ) -> Result<Vec<Arc<Scan>>, Refusal> {
        let question = self.question(verifier, purpose);
        let missing =
            || Vec::from_iter(view.parts.iter().filter(|part| question.scan_of(part).is_none()).cloned());
        if !missing().is_empty() {
            // It goes on between requests, and a task of its own holds no core while it waits for the next.
            let (done, outcome) = oneshot::channel();
            let scanning = self.clone().scan_all(question.clone(), missing(), verifier.clone(), purpose);
            let scanner = self.clone();
            self.tasks.spawn(async move {
                drop(done.send(scanning.await));
                while bytes(&scanner.questions.lock()) > KEPT_BYTES {
                    sleep(IDLE).await;
                    evict(&mut scanner.questions.lock());
                }
            });
            if let Ok(Ok(outcome)) = timeout(WAIT_MAX, outcome).await {
                outcome?;
            }
        }
        let scans: Option<_> = view.parts.iter().map(|part| question.scan_of(part)).collect();
        scans.ok_or_else(|| Refusal::Scanning(missing().len() as u64))
    }

    async fn scan_all(
        self: Arc<Self>,
        question: Arc<Question>,
        parts: Vec<Part>,
        verifier: Arc<Verifier>,
        purpose: Purpose,
    ) -> Result<(), StoreError> {
        let _turn = question.turn.lock().await;
        let scan = |part: Part| {
            let scanner = self.clone();
            let question = question.clone();
            let verifier = verifier.clone();
            self.pool.run(move || {
                if bytes(&scanner.questions.lock()) > BYTES_MAX {
                    return Err(StoreError::Failed(format!(
                        "its scans are past the limit of {BYTES_MAX} bytes"
                    )));
                }
                if question.is_wanted() && question.scan_of(&part).is_none() {
                    let scan =
                        Scan::of_part(&part, &verifier, purpose, scanner.own, || question.is_wanted())?;
                    scan.into_iter().for_each(|scan| question.keep(&part, scan));
                }
                Ok(())
            })
        };
        stream::iter(parts).map(scan).buffer_unordered(self.cores + 1).try_collect().await
    }
}

fn evict(questions: &mut Vec<Arc<Question>>) {
    while questions.len() > QUESTIONS_MAX || bytes(questions) > KEPT_BYTES && !questions[0].is_wanted() {
        questions.remove(0);
    }
}

fn bytes(questions: &[Arc<Question>]) -> usize {
    questions.iter().map(|question| question.bytes.load(Relaxed)).sum()
}
