//! The membership log at work: who is let in, and what follows when it changes.

use std::{
    collections::BTreeMap,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use netx_rendezvous::{Role, Standing};
use netx_schemas::{
    ChainError, Hello, NodeId, Signed, Verifier,
    membership::{Application, Fact, Note, Proof},
};
use netx_store::{Batch, Clock, Store, StoreError, Table};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::sleep,
};

use crate::{
    NetError, State,
    credentials::Credentials,
    membership_log::{MembershipLog, Source},
    settings::Settings,
};

/// Followed by a fact's position.
const ROW_PREFIX: &[u8] = b"roll/";
/// A node that has left keeps its connections this long, to hear that it was heard.
const LEAVING_GRACE: Duration = Duration::from_secs(1);

pub(crate) type SaveRequest = oneshot::Sender<Result<(), StoreError>>;

pub(crate) struct Membership {
    pub(crate) log: Mutex<MembershipLog>,
    /// What this node says of itself.
    pub(crate) note: Signed<Note>,
    verifier: Verifier,
    /// The standings that the handler has yet to hear. It is locked while they are told, which keeps their order.
    unreported: Mutex<BTreeMap<NodeId, Standing>>,
    /// Wakes [`keep_saved`].
    changed: Notify,
    /// Wakes whoever spreads the news.
    pub(crate) news: Notify,
    /// The news includes a departure or an assignment.
    pub(crate) urgent: AtomicBool,
    /// Unbounded, but a caller waits for the outcome of each request.
    saves: mpsc::UnboundedSender<SaveRequest>,
}

impl Membership {
    pub(crate) fn load(
        store: &dyn Store,
        own: &Credentials,
        settings: &Settings,
        saves: mpsc::UnboundedSender<SaveRequest>,
    ) -> Result<Self, NetError> {
        let mut log = MembershipLog::new(own.overlay);
        let verifier = Verifier::default();
        for row in store.rows::<Fact>(Table::Node, ROW_PREFIX, &[]) {
            let (key, fact) = row?;
            log.restore(key.last_chunk().copied().map_or(0, u64::from_be_bytes), fact, &verifier);
        }
        if let Proof::Member(chain) = own.proof() {
            for fact in chain {
                if let Err(ChainError::Broken) = log.add(fact, Source::Member, &verifier) {
                    return Err(own.damaged());
                }
            }
        }
        let last = log.note_of(own.identity.id());
        let label = settings.label.clone();
        let outbound_only = settings.outbound_only;
        let mut note = Note { left: false, version: last.map_or(0, |it| it.version), label, outbound_only };
        if last != Some(&note) {
            // By the clock, so that it also outranks the notes that a restored backup has forgotten.
            note.version = Clock::system().now_us().max(note.version.saturating_add(1));
        }
        let note = Signed::new(&own.identity, note);
        // A newcomer's is added once it is admitted.
        log.add(Fact::Note(note.clone()), Source::Member, &verifier).ok();
        log.settle();
        let unreported = Mutex::new(log.take_changed());
        let changed = Notify::new();
        changed.notify_one();
        let (news, urgent) = Default::default();
        Ok(Self { log: Mutex::new(log), note, verifier, unreported, changed, news, urgent, saves })
    }

    pub(crate) fn role(&self, node: NodeId) -> Option<Role> {
        self.log.lock().role(node)
    }

    pub(crate) fn has_departed(&self, node: NodeId) -> bool {
        matches!(self.role(node), Some(Role::Left | Role::Revoked))
    }

    /// Ends once all that the membership log has now is on disk.
    pub(crate) async fn saved(&self) -> Result<(), NetError> {
        let (done, outcome) = oneshot::channel();
        self.saves.send(done).ok();
        Ok(outcome.await.map_err(|_| NetError::Stopped)??)
    }
}

/// The membership log, open for additions.
pub(crate) struct LogUpdate<'a> {
    pub(crate) log: &'a mut MembershipLog,
    verifier: &'a Verifier,
    is_news: bool,
    is_urgent: bool,
}

impl LogUpdate<'_> {
    pub(crate) fn add(&mut self, fact: Fact, source: Source) -> Result<(), ChainError> {
        let is_assignment = matches!(fact, Fact::Assignment(_));
        let is_news = self.log.add(fact, source, self.verifier)?;
        self.is_news |= is_news;
        self.is_urgent |= is_news && is_assignment;
        Ok(())
    }

    fn add_chain(&mut self, chain: Vec<Fact>, overlay: NodeId) -> Result<(), ChainError> {
        chain.into_iter().try_for_each(|fact| match &fact {
            Fact::Certificate(_) => self.add(fact, Source::Handshake),
            Fact::Revocation(signed) if signed.author == overlay => self.add(fact, Source::Handshake),
            // One that does not count here may be of no matter to the chain.
            Fact::Assignment(_) => self.add(fact, Source::Handshake).or(Ok(())),
            _ => Err(ChainError::Broken),
        })
    }

    fn check(&mut self, node: NodeId) -> Result<(), ChainError> {
        self.log.settle();
        match self.log.role(node) {
            None => Err(ChainError::Broken),
            Some(Role::Revoked) => Err(ChainError::Revoked),
            Some(Role::Left) => Err(ChainError::Left),
            Some(Role::Holder | Role::OutboundOnly) => Ok(()),
        }
    }
}

impl State {
    /// Adds to the membership log, and acts on what follows.
    pub(crate) fn update_log<T>(self: &Arc<Self>, change: impl FnOnce(&mut LogUpdate<'_>) -> T) -> T {
        let Membership { log, verifier, unreported, changed, news, urgent, .. } = &self.membership;
        let mut log = log.lock();
        let mut update = LogUpdate { log: &mut log, verifier, is_news: false, is_urgent: false };
        let outcome = change(&mut update);
        if !update.is_news {
            return outcome;
        }
        urgent.fetch_or(update.is_urgent, Ordering::Relaxed);
        log.settle();
        let standings = log.take_changed();
        let roles = Vec::from_iter(standings.iter().map(|(&node, standing)| (node, standing.role)));
        unreported.lock().extend(standings);
        drop(log);
        for (node, role) in roles.into_iter().filter(|(_, role)| matches!(role, Role::Left | Role::Revoked)) {
            urgent.store(true, Ordering::Relaxed);
            if role == Role::Revoked {
                self.peers.disconnect(node);
            } else if self.peers.is_connected(node) {
                let state = self.clone();
                self.spawn(async move {
                    sleep(LEAVING_GRACE).await;
                    state.peers.disconnect(node);
                });
            }
        }
        changed.notify_one();
        news.notify_one();
        outcome
    }

    /// Tells the handler, if there is one, the standings that it has not heard.
    pub(crate) fn report_standings(&self) {
        let Some(handler) = self.handler.borrow().clone() else { return };
        let mut unreported = self.membership.unreported.lock();
        for (node, standing) in mem::take(&mut *unreported) {
            handler.assign(node, standing);
        }
    }

    pub(crate) fn hello(&self) -> Hello {
        let was_refused = self.is_refused_for_good();
        let proof = match self.credentials.application() {
            Some(application) => Proof::Newcomer(application),
            None => {
                Proof::Member(self.membership.log.lock().proof(self.credentials.certificate, was_refused))
            }
        };
        Hello {
            overlay: self.credentials.overlay,
            proof,
            note: self.membership.note.clone(),
            addresses: self.addresses(),
            boot: self.boot,
            message_bytes_max: self.message_bytes_max,
            release: crate::release(),
        }
    }

    /// Decides whether the node `id` is let in. A newcomer's chain is returned.
    pub(crate) fn authenticate(self: &Arc<Self>, id: NodeId, hello: &Hello) -> Result<Vec<Fact>, ChainError> {
        if hello.overlay != self.credentials.overlay {
            return Err(ChainError::OtherOverlay);
        }
        self.update_log(|update| {
            let mut chain = Vec::new();
            match &hello.proof {
                Proof::Member(chain) => update.add_chain(chain.clone(), hello.overlay)?,
                Proof::Newcomer(application) => {
                    self.admit(update, id, application)?;
                    chain = update.log.proof(application.id(), false);
                }
            }
            update.check(id)?;
            if hello.note.author != id {
                return Err(ChainError::Broken);
            }
            update.add(Fact::Note(hello.note.clone()), Source::Handshake)?;
            update.check(id).map(|()| chain)
        })
    }

    fn admit(
        &self,
        update: &mut LogUpdate<'_>,
        id: NodeId,
        application: &Application,
    ) -> Result<(), ChainError> {
        if application.member() != id {
            return Err(ChainError::Broken);
        }
        // It was admitted in time, and did not get to hear of it.
        if update.log.contains(application.id()) {
            return Ok(());
        }
        if update.log.role(id).is_some() {
            update.check(id)?;
        }
        let certificate = application.clone().admit(&self.credentials.identity, Clock::system().now_us())?;
        let added = update.add(Fact::Certificate(certificate.into()), Source::Handshake);
        added.map_err(|fault| if fault == ChainError::Revoked { ChainError::TicketVoid } else { fault })
    }

    /// Enters this node in its own log, by the chain that its admitter gave it. Returns the chain to keep.
    pub(crate) fn enrol(self: &Arc<Self>, chain: Vec<Fact>) -> Result<Vec<Fact>, ChainError> {
        let own = &self.credentials;
        self.update_log(|update| {
            update.add_chain(chain, own.overlay)?;
            if !update.log.contains(own.certificate) {
                return Err(ChainError::Broken);
            }
            update.add(Fact::Note(self.membership.note.clone()), Source::Handshake)?;
            Ok(update.log.proof(own.certificate, false))
        })
    }
}

/// Passes the membership log's changes on to the handler and the store, until the transport stops.
pub(crate) async fn keep_saved(
    state: Arc<State>,
    store: Arc<dyn Store>,
    mut requests: mpsc::UnboundedReceiver<SaveRequest>,
) {
    let mut unwritten = BTreeMap::new();
    loop {
        let request = tokio::select! {
            biased;
            () = state.membership.changed.notified() => None,
            Some(request) = requests.recv() => Some(request),
            () = state.stopping.cancelled() => return,
        };
        state.report_standings();
        unwritten.extend(state.membership.log.lock().take_unsaved());
        let mut batch = Batch::default();
        for (position, fact) in &unwritten {
            let key = [ROW_PREFIX, &position.to_be_bytes()].concat();
            match fact {
                Some(fact) => batch.put(Table::Node, key, fact),
                None => batch.delete(Table::Node, key),
            }
        }
        let mut outcome = Ok(());
        if !unwritten.is_empty() {
            outcome = async { store.write(batch).map(|()| store.sync())?.await }.await;
        }
        match &outcome {
            Ok(()) => unwritten.clear(),
            Err(error) => tracing::warn!("cannot save the membership log: {error}"),
        }
        request.map(|request| request.send(outcome));
    }
}
