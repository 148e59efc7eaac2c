//! Large documents on their way, chunk by chunk. Whatever a node has of one, it serves at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, stream::FuturesUnordered};
use netx_rendezvous::{BlockingPool, Overlay, Rpc, Signal};
use netx_schemas::{
    DocumentId, NodeId, Principal,
    call::Refusal,
    chunks::{CHUNK_BYTES, Outline, ReadChunk, WHOLE_BYTES_MAX},
    delivery::Readers,
    membership::Right,
};
use netx_store::{Clock, documents::DocumentStore};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// The memory for all transfers, in largest messages.
const MESSAGES_MAX: usize = 10;

/// How long an unused transfer stays: whole, for those further down, or in part, to be resumed.
const WHOLE_KEPT: Duration = Duration::from_secs(60);
const PART_KEPT: Duration = Duration::from_secs(600);

/// The requests that one source has at a time. It grows while chunks come within [`QUEUEING`], or within
/// what a slow link needs. It starts small, or requests queued at a slow source would pass their deadline.
const WINDOW_MIN: usize = 2;
const WINDOW_MAX: usize = 64;
const QUEUEING: Duration = Duration::from_secs(2);

/// Why a download cannot begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRoom {
    /// It may later.
    #[error("too many large documents are being received at once")]
    Crowded,
    /// The document is larger than any message that this node takes.
    #[error("the document is past the limit of {0} bytes on what this node receives")]
    TooLarge(usize),
}

#[derive(Clone, PartialEq)]
enum Chunk {
    Missing,
    Asked,
    Here(Bytes),
}

struct Progress {
    chunks: Vec<Chunk>,
    whole: Option<Bytes>,
    downloads: usize,
    /// Who may draw its chunks if they may read everything, unless any such node may.
    readers: Option<BTreeSet<NodeId>>,
    /// The nodes that are known to have the right to this very document.
    allowed: BTreeSet<NodeId>,
    used: Instant,
}

struct Transfer {
    id: DocumentId,
    outline: Outline,
    progress: Mutex<Progress>,
    changed: Signal,
}

/// With the number of chunks in the key, an outline of another level of the hash tree blocks nothing.
type Table = BTreeMap<(DocumentId, usize), Arc<Transfer>>;

/// The large documents that a node is sending or receiving.
pub struct Transfers {
    clock: Clock,
    readers: BlockingPool,
    rpc: Arc<Rpc>,
    message_bytes_max: usize,
    documents: Arc<DocumentStore>,
    table: Mutex<Table>,
}

impl Transfers {
    pub(crate) fn start(overlay: &Overlay, documents: &Arc<DocumentStore>) -> Arc<Self> {
        let transfers = Arc::new(Self {
            clock: overlay.clock.clone(),
            readers: overlay.readers.clone(),
            rpc: overlay.rpc.clone(),
            message_bytes_max: overlay.settings.message_bytes_max,
            documents: documents.clone(),
            table: Mutex::default(),
        });
        transfers.rpc.serve(&transfers, Self::answer_read_chunk);
        transfers
    }

    /// Gets ready to serve a document's chunks to its readers, unless it is small enough to go whole.
    pub(crate) fn offer(&self, id: DocumentId, body: &Bytes, to: &Readers) -> Option<Outline> {
        (body.len() > WHOLE_BYTES_MAX).then(|| self.holding(id, body, |it| it.open_to(to)).outline.clone())
    }

    /// The same for one node, which has the right to it.
    pub fn offer_to(&self, id: DocumentId, body: &Bytes, node: NodeId) -> Option<Outline> {
        (body.len() > WHOLE_BYTES_MAX)
            .then(|| self.holding(id, body, |it| _ = it.allowed.insert(node)).outline.clone())
    }

    fn holding(&self, id: DocumentId, body: &Bytes, open: impl FnOnce(&mut Progress)) -> Arc<Transfer> {
        let key = (id, body.len().div_ceil(CHUNK_BYTES));
        let known = self.table.lock().get(&key).cloned();
        let transfer = known.unwrap_or_else(|| {
            let transfer = Transfer::new(id, Outline::of(body));
            let table = &mut *self.table.lock();
            // What is stored here is served even past the limit, which only downloads in progress can fill.
            self.make_room(table, key.1).ok();
            table.entry(key).or_insert(transfer).clone()
        });
        transfer.update(|progress| {
            progress.complete(body.clone());
            open(progress);
        });
        transfer
    }

    /// Whether a document is within this node's limit.
    pub(crate) fn fits(&self, outline: &Outline) -> bool {
        outline.chunks() <= self.message_bytes_max.div_ceil(CHUNK_BYTES)
    }

    /// Begins or resumes a download, on which its readers may draw. The outline must lead to the id.
    pub fn download(&self, id: DocumentId, outline: &Outline, to: &Readers) -> Result<Download, NoRoom> {
        if !self.fits(outline) {
            return Err(NoRoom::TooLarge(self.message_bytes_max));
        }
        let key = (id, outline.chunks());
        let table = &mut *self.table.lock();
        if !table.contains_key(&key) {
            self.make_room(table, key.1)?;
        }
        let transfer = table.entry(key).or_insert_with(|| Transfer::new(id, outline.clone())).clone();
        transfer.update(|progress| {
            progress.downloads += 1;
            progress.open_to(to);
        });
        Ok(Download { rpc: self.rpc.clone(), transfer, drawn: AtomicU32::new(0) })
    }

    fn make_room(&self, table: &mut Table, chunks: usize) -> Result<(), NoRoom> {
        let chunks_max = self.message_bytes_max / CHUNK_BYTES * MESSAGES_MAX;
        while table.keys().map(|key| key.1).sum::<usize>() + chunks > chunks_max {
            let idle = table.iter().filter(|(_, transfer)| transfer.progress.lock().downloads == 0);
            let (&oldest, _) =
                idle.min_by_key(|(_, transfer)| transfer.progress.lock().used).ok_or(NoRoom::Crowded)?;
            table.remove(&oldest);
        }
        Ok(())
    }

    pub(crate) fn sweep(&self) {
        self.table.lock().retain(|_, transfer| {
            let Progress { whole, downloads, used, .. } = &*transfer.progress.lock();
            *downloads > 0 || used.elapsed() < if whole.is_some() { WHOLE_KEPT } else { PART_KEPT }
        });
    }

    async fn answer_read_chunk(
        self: Arc<Self>,
        from: NodeId,
        read: ReadChunk,
    ) -> Result<Option<Bytes>, Refusal> {
        let reader = self.rpc.entitlements.principal(from);
        let entitlement = self.rpc.entitlements.of(from);
        let known = self.table.lock().get(&(read.id, read.chunks)).cloned();
        if let Some(transfer) = known
            && transfer.is_for(reader, entitlement.reads_all())
            && let Some(chunk) = transfer.chunk(read.index).await
        {
            return Ok(Some(chunk));
        }
        let fits =
            |body: &Bytes| body.len() > WHOLE_BYTES_MAX && body.len().div_ceil(CHUNK_BYTES) == read.chunks;
        let stored = self.documents.bytes(read.id, reader)?.filter(fits);
        let now_us = self.clock.now_us();
        let permitted = move || Ok(stored.filter(|body| entitlement.permits(Right::Read, body, now_us)));
        let Some(body) = self.readers.run(permitted).await? else { return Ok(None) };
        Ok(self.holding(read.id, &body, |it| _ = it.allowed.insert(from)).chunk(read.index).await)
    }
}

impl Progress {
    fn open_to(&mut self, to: &Readers) {
        self.readers.take_if(|_| to.is_public());
        self.readers.iter_mut().for_each(|readers| readers.extend(&to.0));
    }

    /// The chunks become views of the whole, so that the document is in memory once.
    fn complete(&mut self, body: Bytes) {
        if self.whole.is_none() {
            self.chunks = body.chunks(CHUNK_BYTES).map(|chunk| Chunk::Here(body.slice_ref(chunk))).collect();
            self.whole = Some(body);
        }
    }

    fn store(&mut self, index: usize, chunk: Bytes) {
        if self.whole.is_some() {
            return;
        }
        self.chunks[index] = Chunk::Here(chunk);
        let all: Option<Vec<_>> = self.chunks.iter().map(|chunk| chunk.bytes().map(|it| &it[..])).collect();
        if let Some(body) = all.map(|all| all.concat()) {
            self.complete(body.into());
        }
    }
}

impl Chunk {
    fn bytes(&self) -> Option<&Bytes> {
        if let Self::Here(bytes) = self { Some(bytes) } else { None }
    }
}

impl Transfer {
    fn new(id: DocumentId, outline: Outline) -> Arc<Self> {
        let chunks = vec![Chunk::Missing; outline.chunks()];
        let readers = Some(BTreeSet::new());
        let progress = Mutex::new(Progress {
            chunks,
            whole: None,
            downloads: 0,
            readers,
            allowed: BTreeSet::new(),
            used: Instant::now(),
        });
        Arc::new(Self { id, outline, progress, changed: Signal::default() })
    }

    fn update(&self, update: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock();
        progress.used = Instant::now();
        update(&mut progress);
        drop(progress);
        self.changed.raise();
    }

    fn is_for(&self, reader: Principal, reads_all: bool) -> bool {
        let Progress { readers, allowed, .. } = &*self.progress.lock();
        allowed.contains(&reader.node)
            || reads_all && readers.as_ref().is_none_or(|readers| reader.is_among(readers))
    }

    /// One chunk, which is waited for as long as a download may bring it.
    async fn chunk(&self, index: usize) -> Option<Bytes> {
        let is_coming =
            |it: &Progress| it.downloads > 0 && it.chunks.get(index).is_some_and(|it| it.bytes().is_none());
        self.changed.until(|| !is_coming(&self.progress.lock())).await;
        let mut progress = self.progress.lock();
        progress.used = Instant::now();
        progress.chunks.get(index)?.bytes().cloned()
    }

    /// The first chunk that nobody has been asked for.
    fn claim(&self) -> Option<Claim<'_>> {
        let chunks = &mut self.progress.lock().chunks;
        let index = chunks.iter().position(|chunk| matches!(chunk, Chunk::Missing))?;
        chunks[index] = Chunk::Asked;
        Some(Claim { transfer: self, index })
    }
}

/// A chunk that one source has been asked for. If it does not come, another source is.
struct Claim<'t> {
    transfer: &'t Transfer,
    index: usize,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.transfer.update(|progress| {
            if progress.chunks[self.index] == Chunk::Asked {
                progress.chunks[self.index] = Chunk::Missing;
            }
        });
    }
}

/// A wish for a document. While there is one, others' requests for its chunks wait for them.
pub struct Download {
    rpc: Arc<Rpc>,
    transfer: Arc<Transfer>,
    drawn: AtomicU32,
}

impl Download {
    /// The document, once every chunk is here.
    pub fn whole(&self) -> Option<Bytes> {
        self.transfer.progress.lock().whole.clone()
    }

    /// Lets some nodes draw on it, since its publisher has addressed them.
    pub(crate) fn allow(&self, nodes: impl IntoIterator<Item = NodeId>) {
        self.transfer.progress.lock().allowed.extend(nodes);
    }

    /// Draws chunks from a source until the document is whole. Several sources may be drawn on at once.
    ///
    /// It gives up on one that is gone, lacks a chunk, sends a false one, or sends none for `patience`.
    pub async fn draw_from(&self, source: NodeId, patience: Duration) -> Option<Bytes> {
        let transfer = &*self.transfer;
        let mut asking = FuturesUnordered::new();
        let mut window = WINDOW_MIN;
        while self.whole().is_none() {
            while asking.len() < window
                && let Some(claim) = transfer.claim()
            {
                asking.push(async move {
                    let took = self.read(source, claim.index).await;
                    drop(claim);
                    took
                });
            }
            if asking.is_empty() {
                let has_work = |it: &Progress| it.whole.is_some() || it.chunks.contains(&Chunk::Missing);
                transfer.changed.until(|| has_work(&transfer.progress.lock())).await;
                continue;
            }
            let took = tokio::select! {
                biased;
                took = timeout(patience, asking.next()) => took.ok()???,
                // A sample from another source may bring the last chunk.
                () = transfer.changed.until(|| self.whole().is_some()) => break,
            };
            self.drawn.fetch_add(1, Ordering::Relaxed);
            let is_prompt = took < QUEUEING || took < self.rpc.reply_timeout(source);
            window = if is_prompt { window + 1 } else { window / 2 }.clamp(WINDOW_MIN, WINDOW_MAX);
        }
        self.whole()
    }

    /// How many chunks [`Self::draw_from`] has been sent.
    pub(crate) fn drawn(&self) -> u32 {
        self.drawn.load(Ordering::Relaxed)
    }

    /// Reads the first chunk that is not here, though another source may have been asked for it. False if none comes.
    pub(crate) async fn sample(&self, source: NodeId) -> bool {
        let lacking = self.transfer.progress.lock().chunks.iter().position(|chunk| chunk.bytes().is_none());
        let Some(index) = lacking else { return false };
        self.read(source, index).await.is_some()
    }

    /// Reads one chunk, and returns how long that took.
    async fn read(&self, source: NodeId, index: usize) -> Option<Duration> {
        let Transfer { id, outline, .. } = &*self.transfer;
        let asked = Instant::now();
        let request = ReadChunk { id: *id, chunks: outline.chunks(), index };
        let chunk = self.rpc.call(source, &request).await.ok()??;
        if !outline.admits(index, &chunk) {
            tracing::warn!(?source, document = ?id, "a peer sent a false chunk");
            return None;
        }
        self.transfer.update(|progress| progress.store(index, chunk));
        Some(asked.elapsed())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.transfer.update(|progress| progress.downloads -= 1);
    }
}
