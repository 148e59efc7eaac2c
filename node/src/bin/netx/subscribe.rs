//! `netx sub` and `netx unsub`.

use std::{io, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgGroup, Args};
use futures::{StreamExt, TryStreamExt};
use netx::{ErrorCode, Event, GapReason, Subscription, SubscriptionStatus};
use netx_xpath::{Filter, FilterSource, Limits};
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::{
    client::Client,
    filters::{self, Dialect},
    output::{Outcome, Output, code_of, say},
};

/// The node sends a keepalive every 10 seconds.
const SILENCE_MAX: Duration = Duration::from_secs(45);
/// Events that have already arrived are printed together, and take one acknowledgement.
const ROUND_EVENTS_MAX: usize = 256;

#[derive(Args)]
#[command(group(ArgGroup::new("filter").args(["xpath", "filters", "words"]).multiple(true)))]
pub(crate) struct Options {
    /// The filter. Leave it out to resume the subscription that --name names
    #[arg(required_unless_present_any = ["filters", "words", "name"], conflicts_with = "filters")]
    xpath: Option<String>,
    /// A file with one filter a line, bare or JSON, of which any may match
    #[arg(short, long)]
    filters: Option<PathBuf>,
    /// A keyword query, as for `netx search`. With a filter, documents must meet both
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    words: Option<String>,
    /// Make it durable under this name: matches are kept while nobody is reading
    #[arg(long, value_name = "N", value_parser = name)]
    name: Option<String>,
    /// End after this many documents
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// End after this long, with status 3
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Subscribe without reading
    #[arg(long, requires = "name", requires = "filter", conflicts_with = "count")]
    detach: bool,
    /// Give a named subscription another filter, keeping its backlog
    #[arg(long, requires = "name", requires = "filter")]
    replace: bool,
    /// Begin with the stored matches of this last period, such as 2h, or with all
    #[arg(long, value_name = "TIME|all", value_parser = age, requires = "filter")]
    since: Option<Duration>,
    /// Accept only this publisher, by id or label, and let no other node read the filter (repeatable)
    #[arg(long, value_name = "NODE", requires = "filter")]
    from: Vec<String>,
    /// Drop bytes that were already delivered, as redundant publishers send them
    #[arg(long, requires = "filter")]
    distinct: bool,
    /// Serve the matches to get and query, so that they outlive their publisher
    #[arg(long, requires = "filter")]
    keep: bool,
    #[command(flatten)]
    dialect: Dialect,
}

/// The node judges names, but these three would vanish from a URL on the way.
pub(crate) fn name(text: &str) -> Result<String> {
    ensure!(!["", ".", ".."].contains(&text), "a name needs a letter or a digit");
    Ok(text.into())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse().context("it must be a number of seconds")?)?)
}

fn age(text: &str) -> Result<Duration> {
    Ok(if text == "all" { Duration::MAX } else { humantime::parse_duration(text)? })
}

impl Options {
    fn subscription(&self) -> Result<Option<Subscription>> {
        let source = match (&self.xpath, &self.filters) {
            (Some(xpath), _) => self.dialect.parse(xpath)?,
            (_, Some(file)) => {
                let mut any = Vec::new();
                self.dialect.read(file, |_, source| {
                    // Checked here too, where the line is known. Limits are the node's to set.
                    match Filter::compile(&source, &Limits::default()) {
                        Err(fault) if !fault.is_limit() => bail!(fault),
                        _ => any.extend(source.any),
                    }
                    Ok(())
                })?;
                FilterSource { any }
            }
            _ if self.dialect.is_given() => bail!("--ns and --strict need a filter to apply to"),
            _ if self.words.is_some() => FilterSource::from(""),
            _ => return Ok(None),
        };
        let mut filter = filters::for_node(&source)?;
        if let Some(words) = &self.words {
            ensure!(
                source.any.iter().all(|it| it.words.is_none()),
                "--words needs a filter with no words of its own"
            );
            filter = filter.with_words(words);
        }
        let subscription = Subscription::new(filter).distinct(self.distinct).keep(self.keep);
        Ok(Some(self.since.into_iter().fold(subscription.replace(self.replace), Subscription::since)))
    }

    /// Subscribes, says so, and returns the stream of events unless they are to be left.
    async fn open(&self, client: &Client) -> Result<Option<Response>> {
        let (subscription, from) = (self.subscription()?, client.resolve(&self.from).await?);
        let subscription = subscription.map(|it| from.into_iter().fold(it, Subscription::only_from));
        let Some(name) = &self.name else {
            let events =
                client.send(client.request(Method::POST, &["subscriptions"]).json(&subscription)).await?;
            say!("netx: the subscription is in force");
            return Ok(Some(events));
        };
        let route = ["subscriptions", name];
        let request = match &subscription {
            Some(subscription) => client.request(Method::PUT, &route).json(subscription),
            None => client.request(Method::GET, &route),
        };
        let status: SubscriptionStatus =
            client.call(request).await.map_err(|error| match code_of(&error) {
                Some(ErrorCode::SubscriptionDiffers) => anyhow!("{error}: add --replace to change it"),
                _ => error,
            })?;
        let events = client.request(Method::GET, &["subscriptions", name, "events"]);
        let events = if self.detach { None } else { Some(client.send(events).await?) };
        if status.in_force || subscription.is_some() {
            say!("netx: the subscription {name:?} is in force");
        }
        if !status.in_force {
            say!("netx: this node is out of touch with its overlay, so matches may come late");
        }
        Ok(events)
    }
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let limit = options.timeout.unwrap_or(Duration::MAX);
    let mut time_is_up = std::pin::pin!(tokio::time::sleep(limit));
    let timed_out = || {
        say!("netx: timed out after {}", humantime::format_duration(limit));
        Ok(Outcome::Incomplete)
    };
    let events = tokio::select! {
        events = options.open(client) => events?,
        () = &mut time_is_up => return timed_out(),
    };
    let Some(events) = events else { return Ok(Outcome::Done) };
    let events = StreamReader::new(events.bytes_stream().map_err(io::Error::other));
    let mut rounds = FramedRead::new(events, LinesCodec::new()).ready_chunks(ROUND_EVENTS_MAX);

    let mut printer = Printer { out, wanted: options.count.unwrap_or(u64::MAX), handled: None };
    while printer.wanted > 0 {
        // The time limit applies between rounds, so that nothing is printed and left unacknowledged.
        let round = tokio::select! {
            biased;
            () = &mut time_is_up => return timed_out(),
            round = timeout(SILENCE_MAX, rounds.next()) => round,
        };
        let lines = round.ok().context("the node has gone silent")?.context("the node ended the stream")?;
        let printed = lines
            .into_iter()
            .try_for_each(|line| printer.print(&line.ok().context("the connection to the node broke")?));
        let acknowledged = match (&options.name, printer.handled.take()) {
            (Some(name), Some(seq)) => acknowledge(name, seq, client).await,
            _ => Ok(()),
        };
        printed.and(acknowledged)?;
    }
    Ok(Outcome::Done)
}

async fn acknowledge(name: &str, seq: u64, client: &Client) -> Result<()> {
    let request = client.request(Method::POST, &["subscriptions", name, "ack"]).json(&json!({ "seq": seq }));
    client.send(request).await.context("cannot acknowledge, so the last events will come again").map(drop)
}

struct Printer<'a> {
    out: &'a mut Output,
    /// How many more documents to print.
    wanted: u64,
    /// The last event that has left this process and is not yet acknowledged.
    handled: Option<u64>,
}

/// What any line of the stream may have, whatever its type.
#[derive(Deserialize)]
struct Envelope {
    r#type: String,
    seq: Option<u64>,
    error: Option<netx::Error>,
}

impl Printer<'_> {
    fn print(&mut self, line: &str) -> Result<()> {
        if self.wanted == 0 {
            return Ok(());
        }
        let envelope: Envelope =
            serde_json::from_str(line).context("the node sent something that is no event")?;
        if let Some(error) = envelope.error {
            bail!(error);
        }
        let Some(seq) = envelope.seq else { return Ok(()) };
        let is_document = envelope.r#type == "document";
        if self.out.json {
            self.out.line(line)?;
        } else {
            match serde_json::from_str(line) {
                Ok(Event::Document(document)) => self.out.line(document.xml.trim())?,
                Err(cause) if is_document => bail!("cannot read event {seq}: {cause}"),
                notice => say!("netx: {}", notice.ok().and_then(in_words).as_deref().unwrap_or(line)),
            }
        }
        self.out.flush()?;
        self.handled = Some(seq);
        self.wanted -= u64::from(is_document);
        Ok(())
    }
}

fn in_words(notice: Event) -> Option<String> {
    Some(match notice {
        Event::Withdrawn { id, publisher, .. } => format!("node {publisher:.8} withdrew {id}"),
        Event::Overrun { id, .. } => {
            format!("the filter ran out of work on {id}, which may or may not match")
        }
        Event::Gap { publisher, reason, .. } => {
            let cause = match reason {
                GapReason::Retention => "the retention period ended before they were collected",
                GapReason::MailboxFull => {
                    "the mailbox was full; they still come if the publisher is reached in time"
                }
                GapReason::Absence => "this node was away for longer than the retention period",
                _ => return None,
            };
            let whose = publisher.map(|publisher| format!(" from node {publisher:.8}")).unwrap_or_default();
            format!("documents{whose} may be missing: {cause}")
        }
        _ => return None,
    })
}

pub(crate) async fn remove(name: &str, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["subscriptions", name])).await?;
    Ok(Outcome::Done)
}
