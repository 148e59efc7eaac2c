//! Who may have the answer to a question, and putting it to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{
    StreamExt,
    future::{join, join_all, join3},
    stream,
};
use netx_dissemination::Dissemination;
use netx_rendezvous::{CallError, Denied, Overlay, Rendezvous, Role, Rpc};
use netx_schemas::{
    DocumentId, NodeId,
    call::{Call, Refusal},
    collections::{Labels, SegmentId},
    pull::{Among, Check, Criteria, Moment, Position, Selected, Verified},
    shard::{Slot, Topic, Wanted},
    tally::TooManyGroups,
    words::Scored,
};
use netx_signature::Divisor;
use netx_xpath::FilterError;
use tokio::time::{Instant, sleep};

use crate::{
    census::Registrar,
    collections::{CatalogEntry, Listing},
    evidence::Examiner,
};

/// How many nodes are asked at once.
pub(crate) const CALLS_AT_ONCE: usize = 128;

/// A node that is scanning is waited for so long, and is given up if it finishes no segment within the second.
const SCAN_MAX: Duration = Duration::from_secs(3600);
const SCAN_STALL_MAX: Duration = Duration::from_secs(120);
const SCAN_PAUSE: Duration = Duration::from_millis(100);

/// Which documents a query or a search is about. The default is all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Only those in collections of this name.
    pub collection: Option<String>,
    /// Only those with all these labels.
    pub labels: Labels,
    /// Only those of these nodes and organisations, if any are named. A revoked node's are found only by its id.
    pub from: BTreeSet<NodeId>,
    /// Only those that were published then or later.
    pub since: Option<Moment>,
    /// Only those that were published before then.
    pub until: Option<Moment>,
    /// Only those that are neither superseded nor past the end that they state.
    pub current: bool,
}

/// Why a query or a search was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SearchError {
    /// The keywords are malformed or past a limit.
    #[error(transparent)]
    Query(FilterError),
    /// The filter is.
    #[error(transparent)]
    Filter(FilterError),
    /// This node may not read.
    #[error(transparent)]
    Denied(#[from] Denied),
    /// The cursor came from another query.
    #[error("`after` is not the `next` of an earlier page of this query or search")]
    Cursor,
    /// Its values are too varied.
    #[error(transparent)]
    Groups(#[from] TooManyGroups),
    /// It asks for more values than a row may have.
    #[error("there are more than the limit of {0} columns")]
    Columns(usize),
    /// A mistyped name would otherwise give an empty answer.
    #[error("there is no collection named {0:?}")]
    UnknownCollection(String),
}

/// Some documents of one node.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) node: NodeId,
    pub(crate) among: Among,
    /// Its hits up to this one are known.
    pub(crate) after: Option<Position>,
}

/// The sources of one answer.
pub(crate) struct Sources<'a> {
    pub(crate) asker: &'a Asker,
    /// Those that are still to be asked.
    pub(crate) pending: Vec<Source>,
    /// By id.
    segments: &'a [CatalogEntry],
    failed: BTreeSet<NodeId>,
    /// The members whose part is missing, since nobody could stand in for them.
    pub(crate) lacks: BTreeSet<NodeId>,
}

/// Finds sources and calls them.
pub(crate) struct Asker {
    pub(crate) id: NodeId,
    pub(crate) rpc: Arc<Rpc>,
    pub(crate) examiner: Examiner,
    rendezvous: Arc<Rendezvous>,
    node: Arc<Dissemination>,
    pub(crate) registrar: Arc<Registrar>,
}

impl Asker {
    pub(crate) fn new(
        overlay: &Overlay,
        rendezvous: &Arc<Rendezvous>,
        node: &Arc<Dissemination>,
        registrar: Arc<Registrar>,
    ) -> Self {
        Self {
            id: overlay.id,
            rpc: overlay.rpc.clone(),
            examiner: Examiner::new(overlay, node.settings.limits),
            rendezvous: rendezvous.clone(),
            node: node.clone(),
            registrar,
        }
    }

    /// Fails at once for a node that is known to be away.
    pub(crate) async fn call<C: Call>(&self, node: NodeId, call: &C) -> Result<C::Reply, CallError> {
        let began = Instant::now();
        let mut progress = (u64::MAX, began);
        while !self.rpc.is_absent(node) && progress.1.elapsed() < SCAN_STALL_MAX && began.elapsed() < SCAN_MAX
        {
            match self.rpc.call(node, call).await {
                Err(CallError::Refused(Refusal::Scanning(left))) => {
                    progress = progress.min((left, Instant::now()))
                }
                outcome => return outcome,
            }
            sleep(SCAN_PAUSE).await;
        }
        Err(CallError::Unanswered)
    }

    pub(crate) fn shuns(&self, node: NodeId) -> bool {
        self.node.shuns(node)
    }

    pub(crate) fn is_revoked(&self, node: NodeId) -> bool {
        self.rpc.role(node) == Role::Revoked
    }

    pub(crate) fn no_sources(&self) -> Sources<'_> {
        let lacks = BTreeSet::new();
        Sources { asker: self, pending: Vec::new(), segments: &[], failed: BTreeSet::new(), lacks }
    }

    /// One holder of each segment.
    pub(crate) fn holders<'a>(&'a self, Listing { segments, lacks }: &'a Listing) -> Sources<'a> {
        let mut sources = Sources { segments, lacks: lacks.clone(), ..self.no_sources() };
        sources.pending = sources.assign(segments.iter(), None);
        sources
    }

    /// Some nodes and this one, whose own records may not have reached the index.
    fn nodes(&self, mut nodes: BTreeSet<NodeId>, among: &Among) -> Sources<'_> {
        nodes.insert(self.id);
        let pending =
            nodes.into_iter().map(|node| Source { node, among: among.clone(), after: None }).collect();
        Sources { pending, ..self.no_sources() }
    }

    /// The nodes that may have a public segment whose LCMs a filter divides.
    pub(crate) async fn public(&self, divisor: &Divisor) -> Sources<'_> {
        let find = |topic| self.rendezvous.find_all(topic, Wanted::DividedBy(divisor.clone()));
        let (census, directory, segments) =
            join3(self.registrar.census(), find(Topic::DocumentDirectory), find(Topic::Segments)).await;
        // Either level alone leaves out nobody who may match.
        let nodes = &census.candidates(&directory, |it| it.directory)
            & &census.candidates(&segments, |it| it.segments);
        self.nodes(nodes, &Among::Public)
    }

    /// The nodes that may store private documents for this one. The index knows no more of those.
    pub(crate) async fn private(&self) -> Sources<'_> {
        let find = |id| self.rendezvous.find_all(Topic::Rosters, Wanted::Slot(Slot::of_reader(id)));
        let findings = join_all(self.rpc.entitlements.principal(self.id).ids().map(find));
        let (census, findings) = join(self.registrar.census(), findings).await;
        let mut nodes =
            BTreeSet::from_iter(findings.iter().flat_map(|found| census.candidates(found, |it| it.rosters)));
        nodes.retain(|&node| !self.shuns(node));
        self.nodes(nodes, &Among::Private)
    }

    /// The nodes with published documents that a filter may match.
    pub(crate) async fn published(&self, divisor: &Divisor) -> Sources<'_> {
        let (public, private) = Box::pin(join(self.public(divisor), self.private())).await;
        public.and(private)
    }

    /// The nodes that may have a published document.
    pub(crate) async fn storing(&self, id: DocumentId) -> Sources<'_> {
        let listed = self.rendezvous.find_all(Topic::Segments, Wanted::Document(id));
        let (census, listed, private) = join3(self.registrar.census(), listed, self.private()).await;
        self.nodes(census.candidates(&listed, |it| it.segments), &Among::Public).and(private)
    }
}

impl<'a> Sources<'a> {
    /// Has them all begin after a hit.
    pub(crate) fn after(mut self, after: Option<&Position>) -> Self {
        self.pending.iter_mut().for_each(|source| source.after = after.cloned());
        self
    }

    /// Adds sources of published documents. A node's public and private ones take one request, if they can.
    pub(crate) fn and(mut self, other: Sources<'_>) -> Self {
        self.lacks.extend(other.lacks);
        for source in other.pending {
            let is_other_half = |it: &&mut Source| {
                (it.node, &it.after, &it.among, &source.among)
                    == (source.node, &source.after, &Among::Public, &Among::Private)
            };
            match self.pending.iter_mut().find(is_other_half) {
                Some(public) => public.among = Among::Published,
                None => self.pending.push(source),
            }
        }
        self
    }

    pub(crate) fn segment(&self, id: SegmentId) -> Option<&'a CatalogEntry> {
        self.segments.binary_search_by_key(&id, |segment| segment.id).ok().map(|at| &self.segments[at])
    }

    /// Who would have published what a source has, unless that has kept it for another.
    pub(crate) fn authors(&self, source: &Source) -> Vec<NodeId> {
        match &source.among {
            Among::Segments(ids) => ids.iter().filter_map(|&(id, _)| Some(self.segment(id)?.owner)).collect(),
            _ => vec![source.node],
        }
    }

    /// Whether a source's word for a hit is not enough.
    pub(crate) fn needs_evidence(&self, source: &Source) -> bool {
        let Asker { id: own, rpc, .. } = self.asker;
        self.authors(source)
            .into_iter()
            .any(|author| author != *own && !rpc.entitlements.of(author).publishes_all())
    }

    /// What holds of a source's answer.
    pub(crate) async fn examine(&self, source: &Source, criteria: &Criteria, selected: Selected) -> Selected {
        if !self.needs_evidence(source) {
            return selected;
        }
        let owners = self.segments.iter().map(|segment| (segment.id, segment.owner)).collect();
        self.asker.examiner.examine(source.node, owners, criteria, selected).await
    }

    /// Whether no document can be at two of some sources, as none is twice in one collection.
    pub(crate) fn are_distinct<'s>(&self, sources: impl Iterator<Item = &'s Source>) -> bool {
        let mut collections = BTreeSet::new();
        for source in sources {
            let Among::Segments(ids) = &source.among else { return false };
            let segments = ids.iter().filter_map(|&(id, _)| self.segment(id));
            collections.extend(segments.map(|it| (it.owner, &it.manifest.collection)));
        }
        collections.len() <= 1
    }

    /// One source's hits among some candidates, and those that it left undecided.
    pub(crate) async fn check(
        &self,
        source: &Source,
        criteria: &Criteria,
        mut left: BTreeSet<Scored>,
    ) -> (Vec<Verified>, Vec<Scored>) {
        let mut found = Vec::new();
        let mut open = Vec::new();
        while !left.is_empty() {
            let check = Check {
                among: source.among.clone(),
                criteria: Criteria { wants_evidence: self.needs_evidence(source), ..criteria.clone() },
                candidates: left.iter().copied().collect(),
            };
            let Ok(selected) = self.asker.call(source.node, &check).await else { break };
            let Selected { hits, through, undecided } = self.examine(source, criteria, selected).await;
            let is_checked = |scored: &Scored| through.as_ref().is_none_or(|last| *scored <= last.scored);
            let checked = BTreeSet::from_iter(left.extract_if(.., is_checked));
            if checked.is_empty() {
                break;
            }
            found.extend(hits.into_iter().filter(|hit| checked.contains(&hit.position.scored)));
            open.extend(checked.into_iter().filter(|_| undecided));
        }
        open.extend(left);
        (found, open)
    }

    /// To this node if it can, and otherwise to a holder that depends on the segment, so that they share the work.
    fn assign(
        &mut self,
        segments: impl Iterator<Item = &'a CatalogEntry>,
        after: Option<Position>,
    ) -> Vec<Source> {
        let Asker { id: own, rpc, .. } = self.asker;
        let mut by_holder = BTreeMap::<_, Vec<_>>::new();
        for segment in segments {
            let able = segment.holders.iter().filter(|&it| !self.failed.contains(it) && !rpc.is_absent(*it));
            match able.min_by_key(|&it| (it != own, self.asker.shuns(*it), it.0[0] ^ segment.id.0[0])) {
                Some(&holder) => {
                    by_holder.entry(holder).or_default().push((segment.id, segment.manifest.removed.count()))
                }
                None => self.lacks.extend(segment.holders.iter().copied().chain([segment.owner])),
            }
        }
        by_holder
            .into_iter()
            .map(|(node, ids)| Source { node, among: Among::Segments(ids), after: after.clone() })
            .collect()
    }

    /// The replies of some sources. A holder's segments go to others if it fails.
    pub(crate) async fn ask<C: Call>(
        &mut self,
        mut sources: Vec<Source>,
        call: impl Fn(&Self, &Source) -> C,
    ) -> Vec<(Source, C::Reply)> {
        let asker = self.asker;
        let mut replies = Vec::new();
        while !sources.is_empty() {
            let calls = Vec::from_iter(sources.drain(..).map(|source| (call(self, &source), source)));
            let asking = stream::iter(calls)
                .map(|(call, source)| async move { (asker.call(source.node, &call).await, source) });
            let outcomes: Vec<_> = asking.buffered(CALLS_AT_ONCE).collect().await;
            for (outcome, source) in outcomes {
                match (outcome, &source.among) {
                    (Ok(reply), _) => replies.push((source, reply)),
                    (Err(_), Among::Segments(ids)) => {
                        self.failed.insert(source.node);
                        let segments = Vec::from_iter(ids.iter().filter_map(|&(id, _)| self.segment(id)));
                        sources.extend(self.assign(segments.into_iter(), source.after));
                    }
                    (Err(_), _) => _ = self.lacks.insert(source.node),
                }
            }
        }
        replies
    }

    /// The replies of all that are pending. Those that fail are not asked again.
    pub(crate) async fn ask_all<C: Call>(&mut self, call: impl Fn(Among) -> C) -> Vec<(NodeId, C::Reply)> {
        let pending = std::mem::take(&mut self.pending);
        let (sources, replies): (Vec<_>, Vec<_>) =
            self.ask(pending, |_, source| call(source.among.clone())).await.into_iter().unzip();
        self.pending = sources;
        self.pending.iter().map(|source| source.node).zip(replies).collect()
    }
}
