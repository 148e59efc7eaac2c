//! `netx pub --feed`: polls RSS or Atom, and publishes what is new or has changed.

mod entry;
mod fetch;
mod follow;
mod links;
mod repair;
mod retries;
mod state;

use std::{
    iter,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use netx::{DocumentId, ErrorCode, NodeId, Receipt, Record, Split};

pub(crate) use self::fetch::{Fetcher, address};
use self::{
    entry::Entry,
    fetch::{Body, FEED_BYTES_MAX},
    state::{Change, FeedState},
};
use crate::{
    client::Client,
    inputs,
    output::{Outcome, Output, code_of, printable, say},
    sources::{
        Source,
        batch::{PublishOptions, publish_all},
        is_passing,
        receipts::show,
        records::Origin,
        state_file,
    },
};

pub(crate) struct Feed {
    fetcher: Arc<Fetcher>,
    /// The host, which is all that is shown of a URL that may hold a key.
    name: Arc<Path>,
    split: Split,
    options: PublishOptions,
    interval: Duration,
    file: PathBuf,
    state: FeedState,
    /// Failed links are tried whether or not their pause is over.
    is_impatient: bool,
}

type Records = Vec<Result<Record, netx::Error>>;

impl Feed {
    pub(crate) fn open(
        fetcher: Fetcher,
        split: Split,
        options: PublishOptions,
        interval: Duration,
        node: NodeId,
        data_folder: &Path,
    ) -> Result<Self> {
        ensure!(!interval.is_zero(), "the interval must be longer than zero");
        let name = Path::new(fetcher.url.host_str().unwrap_or_default()).into();
        let way = if fetcher.origins.is_some() { " followed" } else { "" };
        let file = state_file(data_folder, "feed", format!("{node} {}{way}", fetcher.url).as_bytes())?;
        let state = FeedState::load(&file)?;
        Ok(Self { fetcher: fetcher.into(), name, split, options, interval, state, file, is_impatient: false })
    }

    #[must_use]
    pub(crate) fn impatient(self) -> Self {
        Self { is_impatient: true, ..self }
    }

    /// The entries, and what could not be read.
    fn records(&self, body: &Body) -> Result<Records> {
        let labelled = body.charset.as_ref().and_then(|charset| self.split.clone().charset(charset).ok());
        if let Some(split) = labelled {
            // Many servers call everything UTF-8. Where that is plainly untrue, the feed's own word counts.
            let is_text =
                |records: &Records| records.iter().flatten().all(|it| str::from_utf8(&it.xml).is_ok());
            if let Some(records) = records(&split, &body.bytes).ok().filter(is_text) {
                return Ok(records);
            }
        }
        records(&self.split, &body.bytes)
    }

    async fn publish(
        &self,
        record: &Record,
        options: PublishOptions,
        client: &Client,
        out: &mut Output,
    ) -> Result<Result<DocumentId>> {
        let origin = Origin::new(self.name.clone(), record.line);
        let mut answer = None;
        let report = |origin: Origin, receipt: Result<Receipt>, _| {
            receipt.iter().try_for_each(|receipt| show(&origin, receipt, out))?;
            answer = Some(receipt.map(|receipt| receipt.id));
            Ok(())
        };
        publish_all(Box::new(iter::once((origin, Ok(record.xml.clone())))), options, client, report).await?;
        answer.context("no answer from the node")
    }

    /// None if the node will never take it.
    async fn publish_change(
        &self,
        change: &Change,
        record: &Record,
        replaces: Vec<DocumentId>,
        client: &Client,
        out: &mut Output,
    ) -> Result<Option<DocumentId>> {
        let Entry { repairs, .. } = &change.entry;
        let origin = Origin::new(self.name.clone(), record.line);
        // Another command may be publishing the same feed to other readers, or with other labels.
        let PublishOptions { to, public, meta, .. } = &self.options;
        let audience = DocumentId::of(&serde_json::to_vec(&(to, public, meta))?);
        let key = format!("{}-{audience:.16}", self.state.key(change));
        let options = PublishOptions { idempotency_key: Some(key), ..self.options.clone() };
        let correction = PublishOptions { replaces, ..options.clone() };
        let answer = match self.publish(record, correction, client, out).await? {
            // The node has forgotten the original, which is long gone.
            Err(cause) if code_of(&cause) == Some(ErrorCode::NotPublisher) => {
                self.publish(record, options, client, out).await?
            }
            answer => answer,
        };
        match answer {
            Ok(id) => {
                if !repairs.is_empty() {
                    let line = record.line.unwrap_or_default();
                    say!(
                        "netx: {}: repaired the entry at line {line}: {}",
                        inputs::shown(&self.name),
                        printable(repairs)
                    );
                }
                Ok(Some(id))
            }
            Err(cause) if is_passing(&cause) => Err(cause),
            Err(cause) => {
                origin.complain(cause);
                Ok(None)
            }
        }
    }

    async fn poll(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        let due_by = if self.is_impatient { Timestamp::MAX } else { Timestamp::now() };
        if self.state.retries.has_due(due_by) || !self.state.before_unread_page.is_empty() {
            self.state.http.validators = Default::default();
        }
        let fetched = self.fetcher.fetch(&mut self.state.http).await;
        let outcome = match fetched.context("cannot fetch the feed")? {
            Some(body) => self.take(body, client, out).await?,
            None => Outcome::Done,
        };
        Ok(if self.state.retries.is_empty() { outcome } else { outcome.max(Outcome::Incomplete) })
    }

    async fn take(&mut self, body: Body, client: &Client, out: &mut Output) -> Result<Outcome> {
        let fault = if body.is_cut_off { "the feed is cut off" } else { "cannot read the feed" };
        let records = self.records(&body).context(fault)?;
        let is_cut_off = body.is_cut_off
            || records.iter().any(|record| record.as_ref().is_err_and(netx::Error::is_truncation));

        let mut outcome = Outcome::Done;
        let mut entries = Vec::new();
        for record in records {
            match record {
                Ok(record) => entries.push(Entry::read(record)),
                Err(_) if is_cut_off => {}
                Err(cause) => outcome = inputs::complain(&self.name, cause),
            }
        }
        if self.fetcher.origins.is_some() {
            match self.read_on(&body, &mut entries).await {
                Ok(()) if is_cut_off => {}
                Ok(()) => self.state.before_unread_page.clear(),
                Err(cause) => {
                    self.state.before_unread_page.extend(entries.iter().map(|entry| entry.name));
                    let cause = cause.context("cannot read an older page, which is tried again");
                    outcome = inputs::complain(&self.name, cause);
                }
            }
            self.state.retries.extend(&mut entries);
            let changes = self.state.changes(entries, Timestamp::now());
            outcome = outcome.max(self.follow(changes, &body.url, client, out).await?);
        } else {
            for change in self.state.changes(entries, Timestamp::now()) {
                if !self.state.has_hinted && links::leads_to_cap(&change.entry.record.xml, &body.url) {
                    say!(
                        "netx: this feed links to CAP alerts; --follow publishes those in place of its entries"
                    );
                    self.state.has_hinted = true;
                }
                let replaces = self.state.replaced_by(&change);
                let published =
                    self.publish_change(&change, &change.entry.record, replaces, client, out).await?;
                if published.is_none() {
                    outcome = Outcome::Failed;
                }
                self.state.note(change, published);
            }
        }
        if is_cut_off {
            bail!("the feed is cut off");
        }
        // Only now, or the rest would wait for the feed to change.
        self.state.http.validators = body.validators;
        self.state.forget_old();
        Ok(outcome)
    }
}

fn records(split: &Split, body: &[u8]) -> Result<Records> {
    let mut records = Vec::new();
    let mut bytes = 0;
    for record in split.records(body) {
        bytes += size_of::<Entry>() + record.as_ref().map_or(0, |record| record.xml.len());
        ensure!(bytes <= FEED_BYTES_MAX, "its entries are past the limit of {FEED_BYTES_MAX} bytes");
        records.push(record);
    }
    let is_feed = || Split::new(["feed", "rss", "RDF"]).records(body).next().is_some();
    ensure!(records.iter().any(Result::is_ok) || is_feed(), "it is not RSS or Atom");
    Ok(records)
}

impl Source for Feed {
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        let outcome = self.poll(client, out).await;
        self.state.save(&self.file).and(outcome)
    }

    fn pause(&self) -> Duration {
        self.interval.max(self.state.http.wait())
    }
}
