//! `netx sub` and `netx unsub`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgGroup, Args};
use netx::{ErrorCode, Lacked, Moment, Subscription, SubscriptionStatus};
use netx_xpath::FilterSource;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout_at};

use crate::{
    client::{
        Client,
        consumer::{Consumer, TimedOut, report_backfill, report_publishers_gone},
        handlers::{Handler, HandlerOptions},
        name,
    },
    filters,
    filters::{Dialect, pair},
    output::{Outcome, Output, code_of, counted, say},
};

#[derive(Args)]
#[command(group(ArgGroup::new("filter").args(["xpath", "filters", "words"]).multiple(true)))]
pub(crate) struct Options {
    /// The filter. Leave it out to resume the subscription that --name names
    #[arg(required_unless_present_any = ["filters", "words", "name"], conflicts_with = "filters")]
    xpath: Option<String>,
    /// A Windows QueryList, or a file with one filter a line, bare or JSON, of which any may match
    #[arg(short, long)]
    filters: Option<PathBuf>,
    /// A keyword query, as for `netx search`. With a filter, documents must meet both
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    words: Option<String>,
    /// Look for the words only within the nodes that this XPath selects
    #[arg(long = "in", value_name = "XPATH", requires = "words")]
    within: Option<String>,
    /// Find a word's other forms in this language too, such as english or de
    #[arg(long, value_name = "LANGUAGE", requires = "words")]
    stem: Option<String>,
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
    /// Give a named subscription another filter, --from, --where, --distinct or --keep, keeping its backlog
    #[arg(long, requires = "name", requires = "filter")]
    replace: bool,
    /// Begin with the stored matches since then: a period such as 2h, an RFC 3339 time, or all
    #[arg(long, value_name = "TIME|all", requires = "filter")]
    since: Option<Moment>,
    /// Accept only this publisher, by id or vouched label, and let no other node read the filter (repeatable)
    #[arg(long, value_name = "NODE", requires = "filter")]
    from: Vec<String>,
    /// Take only documents that have this label (repeatable)
    #[arg(long = "where", value_name = "K=V", value_parser = pair, requires = "filter")]
    labels: Vec<(String, String)>,
    /// Drop bytes that were already delivered, as redundant publishers send them
    #[arg(long, requires = "filter")]
    distinct: bool,
    /// Serve the matches to get, query and search, so that they outlive their publisher
    #[arg(long, requires = "filter")]
    keep: bool,
    /// Handle the events that were set aside, and then end
    #[arg(long, requires = "name", conflicts_with_all = ["filter", "detach"])]
    aside: bool,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    handlers: HandlerOptions,
}

#[derive(Deserialize)]
struct Confirmation {
    #[serde(flatten)]
    status: SubscriptionStatus,
    #[serde(default)]
    lacks: Vec<Lacked>,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse().context("it must be a number of seconds")?)?)
}

impl Options {
    fn subscription(&self) -> Result<Option<Subscription>> {
        let source = match (&self.xpath, &self.filters) {
            (Some(xpath), _) => self.dialect.parse(xpath)?,
            (_, Some(file)) => self.dialect.read_any(file)?,
            _ if self.within.is_some() => self.dialect.parse("")?,
            _ if self.dialect.is_given() && self.handlers.select.is_empty() => {
                bail!("--ns and --strict need a filter to apply to")
            }
            _ if self.words.is_some() => FilterSource::from(""),
            _ => return Ok(None),
        };
        let mut filter = filters::for_node(&source)?;
        if let Some(words) = &self.words {
            ensure!(
                source.any.iter().all(|it| it.words.is_none()),
                "--words needs a filter with no words of its own"
            );
            filter =
                self.within.iter().fold(filter.with_words(words), |filter, xpath| filter.words_in(xpath));
            filter = self.stem.iter().fold(filter, |filter, language| filter.stem(language));
        }
        let mut subscription = Subscription::new(filter).distinct(self.distinct).keep(self.keep);
        subscription = self.from.iter().fold(subscription, |it, name| it.only_from(name.as_str()));
        for (at, (key, value)) in self.labels.iter().enumerate() {
            ensure!(
                self.labels[..at].iter().all(|(earlier, _)| earlier != key),
                "--where {key} is given twice"
            );
            subscription = subscription.where_meta(key, value);
        }
        Ok(Some(self.since.into_iter().fold(subscription.replace(self.replace), Subscription::since)))
    }

    /// Subscribes, says so, and returns the stream of events unless they are to be left.
    async fn open(&self, client: &Client, out: &mut Output) -> Result<Option<Response>> {
        let subscription = self.subscription()?;
        client.check_members(&self.from).await?;
        let form = [("exact", self.handlers.save.is_some())];
        let Some(name) = &self.name else {
            let events = client
                .send(client.request(Method::POST, &["subscriptions"]).query(&form).json(&subscription))
                .await?;
            say!("netx: the subscription is in force");
            return Ok(Some(events));
        };
        let route = ["subscriptions", name];
        let request = match &subscription {
            Some(subscription) => client.request(Method::PUT, &route).json(subscription),
            None => client.request(Method::GET, &route),
        };
        let Confirmation { status, lacks } =
            client.call(request).await.map_err(|error| match code_of(&error) {
                Some(ErrorCode::SubscriptionDiffers) => anyhow!("{error}: add --replace to change it"),
                _ => error,
            })?;
        let events = client
            .request(Method::GET, &["subscriptions", name, if self.aside { "aside" } else { "events" }]);
        let events = match &self.handlers.webhook {
            Some(url) => self.set_webhook((name, url), client, out).await.map(|()| None)?,
            None if self.detach => None,
            None if self.aside => return client.send(events.query(&form)).await.map(Some),
            None if status.webhook.is_some() => {
                bail!("its events go to a webhook: end that with --webhook ''")
            }
            None => Some(client.send(events.query(&form)).await?),
        };
        if status.aside > 0 && events.is_some() {
            say!("netx: it has {} set aside; see --aside", counted(status.aside, "event"));
        }
        if status.in_force || subscription.is_some() {
            say!("netx: the subscription {name:?} is in force");
        }
        if status.publishers_gone && events.is_none() {
            report_publishers_gone();
        }
        report_backfill(&lacks);
        if !status.in_force {
            say!("netx: this node is out of touch with its overlay, so matches may come late");
        }
        Ok(events)
    }

    async fn set_webhook(&self, (name, url): (&str, &str), client: &Client, out: &mut Output) -> Result<()> {
        let route = ["subscriptions", name, "webhook"];
        if url.is_empty() {
            return client.send(client.request(Method::DELETE, &route)).await.map(drop);
        }
        let webhook =
            json!({ "url": url, "secret": self.handlers.webhook_secret, "attempts": self.handlers.attempts });
        let reply: Value = client.call(client.request(Method::PUT, &route).json(&webhook)).await?;
        // One that the user gave stays out of logs.
        match self.handlers.webhook_secret {
            Some(_) => Ok(()),
            None => out.either(&reply, reply["secret"].as_str().unwrap_or_default()),
        }
    }
}

pub(crate) async fn run(options: Options, client: &Client, out: &mut Output) -> Result<Outcome> {
    let handler = Handler::new(&options.handlers, &options.dialect)?;
    let limit = options.timeout.unwrap_or(Duration::MAX);
    // A timer takes care of a limit that no instant can hold.
    let deadline = sleep(limit).deadline();
    let consuming = async {
        let opened = timeout_at(deadline, options.open(client, out)).await;
        let Some(events) = opened.map_err(|_| TimedOut)?? else { return Ok(Outcome::Done) };
        let consumer = Consumer {
            client,
            handler,
            name: options.name.as_deref(),
            reads_dead_letters: options.aside,
            wanted: options.count.unwrap_or(u64::MAX),
            deadline,
            unacknowledged: None,
        };
        consumer.run(events, out).await
    };
    match consuming.await {
        Err(error) if error.is::<TimedOut>() => {
            say!("netx: timed out after {}", humantime::format_duration(limit));
            Ok(Outcome::Incomplete)
        }
        outcome => outcome,
    }
}

pub(crate) async fn remove(name: &str, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["subscriptions", name])).await?;
    Ok(Outcome::Done)
}
