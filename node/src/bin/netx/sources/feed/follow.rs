//! `--follow`: publishing the documents that a feed's entries stand for.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use netx::{DocumentId, internal::context_now};
use netx_dissemination::CitationRules;
use netx_xpath::{Document, Limits};
use reqwest::Url;

use super::{
    Feed,
    entry::Entry,
    fetch::{Body, FEED_BYTES_MAX},
    links,
    state::Change,
};
use crate::{
    client::Client,
    output::{Outcome, Output},
    sources::records::Origin,
};

const LINKS_AT_ONCE: usize = 4;
const PAGES_MAX: usize = 100;

impl Feed {
    /// Publishes the documents that entries stand for, in the entries' order.
    pub(super) async fn follow(
        &mut self,
        changes: Vec<Change>,
        base: &Url,
        client: &Client,
        out: &mut Output,
    ) -> Result<Outcome> {
        let retries = &mut self.state.retries;
        retries.keep(changes.iter().map(|change| &change.entry));
        let now = Timestamp::now();
        let due = Vec::from_iter(
            changes.into_iter().filter(|it| self.is_impatient || !retries.is_waiting(&it.entry, now)),
        );
        let fetcher = self.fetcher.clone();
        let fetch =
            async |change: Change| (links::document(&change.entry.record.xml, base, &fetcher).await, change);
        let mut fetched = stream::iter(due).map(fetch).buffered(LINKS_AT_ONCE);
        let mut outcome = Outcome::Done;
        while let Some((document, change)) = fetched.next().await {
            let origin = Origin::new(self.name.clone(), change.entry.record.line);
            let published = match document {
                Ok(Some(xml)) => self.publish_document(&change, xml, client, out).await?,
                Ok(None) => {
                    origin.complain(anyhow!("it neither embeds nor links to an XML document"));
                    None
                }
                Err(cause) if self.state.retries.put_off(&change.entry, Timestamp::now()) => {
                    origin.complain(cause.context("cannot follow its link, which is tried again"));
                    continue;
                }
                Err(cause) => {
                    origin.complain(cause.context("gave up on its link after a week"));
                    None
                }
            };
            if published.is_none() {
                outcome = Outcome::Failed;
            }
            self.state.retries.forget(&change.entry);
            self.state.note(change, published);
        }
        Ok(outcome)
    }

    async fn publish_document(
        &self,
        change: &Change,
        xml: Bytes,
        client: &Client,
        out: &mut Output,
    ) -> Result<Option<DocumentId>> {
        static RULES: LazyLock<CitationRules> = LazyLock::new(CitationRules::default);
        let mut replaces = self.state.replaced_by(change);
        if replaces == [DocumentId::of(&xml)] {
            return Ok(replaces.pop());
        }
        // One that says what it corrects hides nothing.
        let limits = Limits::default();
        replaces.retain(|_| {
            !Document::parse(&xml, &limits).is_ok_and(|it| RULES.cites_any(&it, &context_now(&limits)))
        });
        let mut record = change.entry.record.clone();
        record.xml = xml;
        self.publish_change(change, &record, replaces, client, out).await
    }

    /// Adds the entries of older pages, for as long as none is known, so that a burst between two polls is not missed.
    pub(super) async fn read_on(&self, first: &Body, entries: &mut Vec<Entry>) -> Result<()> {
        let mut next = links::next_page(first);
        let mut bytes = 0;
        for _ in 1..PAGES_MAX {
            let Some(url) = next
                .filter(|_| bytes < FEED_BYTES_MAX && !entries.iter().any(|it| self.state.has_read_past(it)))
            else {
                break;
            };
            let page = self.fetcher.follow(&url, true).await?;
            bytes += page.bytes.len();
            entries.extend(self.records(&page)?.into_iter().flatten().map(Entry::read));
            next = links::next_page(&page).filter(|next| *next != url);
        }
        Ok(())
    }
}
