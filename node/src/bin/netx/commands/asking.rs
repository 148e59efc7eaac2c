//! What `netx query`, `netx search` and `netx explore` share: where to look, asking, and saying what an answer lacks.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use anyhow::Result;
use clap::Args;
use netx::{Lacked, Moment};
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::{
    client::{Client, prefixed, repeated},
    filters::pair,
    output::{
        Outcome, counted, members,
        progress::{DOCUMENT_COUNTS, bar},
        say,
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(next_help_heading = "Where to look")]
pub(crate) struct Scope {
    /// Look only in the collections of this name
    #[arg(long, value_name = "NAME")]
    collection: Option<String>,
    /// Look only at documents that have this label (repeatable)
    #[arg(long = "where", value_name = "K=V", value_parser = pair)]
    labels: Vec<(String, String)>,
    /// Look only at the documents of this node, by id or vouched label (repeatable)
    #[arg(long, value_name = "NODE")]
    from: Vec<String>,
    /// Look only at what was published since then: a period such as 2h, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Look only at what was published before then
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Leave out what is superseded, cancelled or past its own expiry
    #[arg(long)]
    current: bool,
}

impl Scope {
    /// Call it before asking.
    pub(crate) async fn resolve(&mut self, client: &Client) -> Result<()> {
        client.member_names(&self.from).await.map(|names| self.from = names)
    }

    /// Sends a request about these documents, and waits for as long as the node is working on it.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        client: &Client,
    ) -> Result<T> {
        let request = request
            .query(&[("collection", &self.collection)])
            .query(&[("current", self.current)])
            .query(&[("since", self.since), ("until", self.until)]);
        let request = request.query(&prefixed("where", &self.labels)).query(&repeated("from", &self.from));
        tokio::select! {
            reply = client.send_patiently(request) => client.read(reply?).await,
            failure = show_indexing(client) => match failure? {},
        }
    }
}

/// Shows how far the nodes are with indexing words, if the node is waiting for that. It fails if the node stalls.
async fn show_indexing(client: &Client) -> Result<Infallible> {
    let mut progress = None;
    loop {
        sleep(POLL_INTERVAL).await;
        let left = client.status().await?.documents_unindexed;
        if left > 0 && progress.is_none() {
            say!("netx: waiting for the words of {left} documents to be indexed, which is done once");
            progress = Some(bar("indexing", DOCUMENT_COUNTS)?);
        }
        if let Some(progress) = &progress {
            let all = progress.length().unwrap_or(0).max(left);
            progress.set_length(all);
            progress.set_position(all - left);
        }
    }
}

/// The members whose documents an answer does not have.
#[derive(Default)]
pub(crate) struct Missing {
    lacks: BTreeSet<Lacked>,
    left_out: BTreeSet<Lacked>,
    unjudged: u64,
}

impl Missing {
    #[must_use]
    pub(crate) fn and(mut self, lacks: Vec<Lacked>, left_out: Vec<Lacked>) -> Self {
        self.lacks.extend(lacks);
        self.left_out.extend(left_out);
        self
    }

    #[must_use]
    pub(crate) fn unjudged(self, count: u64) -> Self {
        Self { unjudged: self.unjudged.max(count), ..self }
    }

    pub(crate) fn report(&self) -> Outcome {
        if !self.left_out.is_empty() {
            say!(
                "netx: some documents were left out, since these members were revoked; --from ID finds them:{}",
                members(&self.left_out)
            );
        }
        if self.unjudged > 0 {
            let documents = counted(self.unjudged, "document");
            say!(
                "netx: could not judge {documents}, on which an XPath fails or needs too much work; guard a cast with `castable as`"
            );
        }
        if self.lacks.is_empty() {
            return Outcome::Done;
        }
        let cause = if self.unjudged > 0 {
            "store such documents or did not answer"
        } else {
            "did not answer in full"
        };
        say!("netx: documents may be missing, since these members {cause}:{}", members(&self.lacks));
        Outcome::Incomplete
    }
}
