//! Counting hits in groups, each document once.
//!
//! Each source counts its own. If several have hits that may be the same bytes, the asker merges their rows by id instead.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use netx_schemas::{
    NodeId,
    pull::{Cells, Criteria, Order, Position, Select, Selected},
    tally::{Count, Counted, ListRows, Measure, Rows, ShortId, Tally, TooManyGroups, short_id},
};

use crate::{
    Question, Scope, Search, SearchError,
    hits::Hits,
    question::Prepared,
    sources::{Source, Sources},
};

/// How many hits with their evidence are asked for at once.
const EXAMINED_AT_ONCE: usize = 1000;

/// The answer to [`Search::count`].
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// The counts.
    pub tally: Tally,
    /// The members that did not answer, or could not decide. The counts are complete if there are none.
    pub lacks: BTreeSet<NodeId>,
    /// Whether any of them answered, and could not decide.
    pub is_undecided: bool,
    /// The revoked nodes whose documents match, and are not counted.
    pub left_out: BTreeSet<NodeId>,
}

impl Search {
    /// Counts a question's hits. Its columns are those to group by, and then one for each measure.
    pub async fn count(&self, question: &Question, measures: &[Measure]) -> Result<Counts, SearchError> {
        let prepared = self.prepare(&Question { order: Order::Id, ..question.clone() }, None)?;
        let attempt = || Box::pin(self.count_once(&prepared, &question.scope, measures));
        self.once_indexed(question, attempt, |counts| &counts.lacks).await
    }

    /// On how many stored documents one of a question's XPaths fails, or needs too much work. Each node counts its own.
    pub async fn unjudged(&self, question: &Question) -> Result<u64, SearchError> {
        let mut question = question.clone();
        if let Order::Value { of, .. } = std::mem::take(&mut question.order) {
            question.columns.push(of);
        }
        let Prepared { criteria, divisor, .. } = self.prepare(&question, None)?;
        let (published, listing) = self.sources(&question.scope, &divisor).await?;
        let mut sources = self.asker.holders(&listing).and(published);
        let count =
            |among| Count { among, criteria: criteria.clone(), measures: Vec::new(), of_unjudged: true };
        let tallies = sources.ask_all(count).await.into_iter().filter_map(|(_, counted)| counted.tally.ok());
        Ok(tallies.fold(0, |sum, tally| tally.documents.saturating_add(sum)))
    }

    async fn count_once(
        &self,
        prepared: &Prepared,
        scope: &Scope,
        measures: &[Measure],
    ) -> Result<Counts, SearchError> {
        let Prepared { criteria, divisor, .. } = prepared;
        let (published, listing) = self.sources(scope, divisor).await?;
        let mut sources = self.asker.holders(&listing).and(published);
        let (mut examined, trusted): (Vec<_>, _) = std::mem::take(&mut sources.pending)
            .into_iter()
            .partition(|source| sources.needs_evidence(source));
        let count = |_: &Sources, source: &Source| Count {
            among: source.among.clone(),
            criteria: criteria.clone(),
            measures: measures.into(),
            of_unjudged: false,
        };
        let mut counts = Counts::default();
        let mut counted = Vec::new();
        for (source, Counted { tally, publishers, undecided }) in sources.ask(trusted, count).await {
            sources.lacks.extend(undecided.then_some(source.node));
            counts.is_undecided |= undecided;
            // Only the asker knows whom it has blocked, so it must see such a source's hits one by one.
            if publishers.into_iter().any(|publisher| self.asker.shuns(publisher)) {
                examined.push(source);
            } else if let tally @ Tally { documents: 1.., .. } = tally? {
                counted.push((source, tally));
            }
        }

        if examined.is_empty() && (counted.len() <= 1 || sources.are_distinct(counted.iter().map(|it| &it.0)))
        {
            counted.into_iter().try_for_each(|(_, tally)| counts.tally.absorb(tally, measures))?;
        } else {
            let listed = counted.into_iter().map(|(source, _)| source).collect();
            let mut merge = Merge {
                sources: &mut sources,
                criteria,
                scope,
                listed,
                examined,
                rows: BTreeMap::new(),
                is_undecided: false,
            };
            merge.run(&mut counts, measures).await?;
            counts.is_undecided |= merge.is_undecided;
        }
        Ok(Counts { lacks: sources.lacks, ..counts })
    }
}

/// The rows of several sources, of which a page of each is in memory.
struct Merge<'m, 'a> {
    sources: &'m mut Sources<'a>,
    criteria: &'m Criteria,
    scope: &'m Scope,
    /// Those with more to give whose word is taken.
    listed: Vec<Source>,
    /// The others.
    examined: Vec<Source>,
    rows: BTreeMap<ShortId, Arc<Cells>>,
    is_undecided: bool,
}

impl Merge<'_, '_> {
    async fn run(&mut self, counts: &mut Counts, measures: &[Measure]) -> Result<(), TooManyGroups> {
        // All rows up to this have come.
        let mut known = None;
        loop {
            self.list(&known).await;
            counts.left_out.extend(self.examine(&known).await);
            let least = self.listed.iter().chain(&self.examined).map(|source| &source.after).min().cloned();
            let last =
                least.as_ref().and_then(Option::as_ref).map_or([0xff; 16], |it| short_id(it.scored.id));
            for (_, cells) in self.rows.extract_if(..=last, |_, _| true) {
                counts.tally.add(&cells, measures, 1)?;
            }
            let Some(least) = least else { return Ok(()) };
            known = least;
        }
    }

    /// What is left of a source after a reply. One that does not get on is given up.
    fn rest(&mut self, source: Source, through: Option<Position>, undecided: bool) -> Option<Source> {
        self.is_undecided |= undecided;
        let is_stuck = through.is_some() && through <= source.after;
        self.sources.lacks.extend((undecided || is_stuck).then_some(source.node));
        (through > source.after).then_some(Source { after: through, ..source })
    }

    fn insert(&mut self, source: &Source, id: ShortId, cells: Arc<Cells>) {
        let is_new = source.after.as_ref().is_none_or(|after| id > short_id(after.scored.id));
        if is_new && cells.len() == self.criteria.columns.len() {
            self.rows.insert(id, cells);
        }
    }

    async fn list(&mut self, known: &Option<Position>) {
        let due = self.listed.extract_if(.., |source| source.after <= *known).collect();
        let list = |_: &Sources, source: &Source| ListRows {
            among: source.among.clone(),
            criteria: self.criteria.clone(),
            after: source.after.as_ref().map(|after| after.scored.id),
        };
        for (source, Rows { hits, cells, through, undecided }) in self.sources.ask(due, list).await {
            let cells = Vec::from_iter(cells.into_iter().map(Arc::new));
            for (id, place) in hits {
                cells
                    .get(place as usize)
                    .into_iter()
                    .for_each(|cells| self.insert(&source, id, cells.clone()));
            }
            let rest = self.rest(source, through.map(|id| Position::new(Bytes::new(), id)), undecided);
            self.listed.extend(rest);
        }
    }

    /// Returns the revoked nodes whose documents were among them.
    async fn examine(&mut self, known: &Option<Position>) -> BTreeSet<NodeId> {
        let due = self.examined.extract_if(.., |source| source.after <= *known).collect();
        let select = |sources: &Sources, source: &Source| Select {
            among: source.among.clone(),
            criteria: Criteria { wants_evidence: sources.needs_evidence(source), ..self.criteria.clone() },
            term_weights: Vec::new(),
            after: source.after.clone(),
            limit: EXAMINED_AT_ONCE,
        };
        let mut shown = Hits::for_page(usize::MAX, self.scope);
        for (source, selected) in self.sources.ask(due, select).await {
            let Selected { hits, through, undecided } =
                self.sources.examine(&source, self.criteria, selected).await;
            hits.into_iter().for_each(|hit| shown.add(self.sources, &source.among, hit));
            for hit in std::mem::take(&mut shown.found).into_values() {
                self.insert(&source, short_id(hit.id), hit.excerpt.cells.into());
            }
            let rest =
                self.rest(source, through.map(|it| Position::new(Bytes::new(), it.scored.id)), undecided);
            self.examined.extend(rest);
        }
        shown.left_out
    }
}
