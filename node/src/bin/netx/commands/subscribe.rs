//! `netx sub` and `netx unsub`.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgGroup, Args};
use netx::{ErrorCode, Lacked, Moment, Subscription, SubscriptionStatus};
use netx_xpath::FilterSource;
use reqwest::{Method, RequestBuilder, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Common,
    client::{
        Client, Disconnected,
        consumer::{Consumer, Progress, TimedOut, report_backfill, report_publishers_gone},
        handlers::{Handler, HandlerOptions},
        name,
        recent::Recent,
        worker::Worker,
    },
    filters,
    filters::{Dialect, pair},
    output::{Outcome, Output, code_of, counted, say},
};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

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
    /// End after this long, with status 3: seconds, or a period such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Subscribe without reading
    #[arg(long, requires = "name", requires = "filter", conflicts_with = "count")]
    detach: bool,
    /// Give a named subscription another filter or other options, keeping its backlog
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
    /// Leave out what is superseded, cancelled, withdrawn or expired by the time it is read
    #[arg(long, requires = "filter")]
    current: bool,
    /// Let anyone who reaches the node's HTTP API read its Atom feed, with no token
    #[arg(long, requires = "name", requires = "filter")]
    public: bool,
    /// Where the titles in that feed come from [default: CAP's headline]
    #[arg(long, value_name = "XPATH", requires = "name", requires = "filter")]
    title: Option<String>,
    /// Share it with other consumers: each event goes to one of them
    #[arg(long, requires = "name", conflicts_with_all = ["detach", "webhook", "aside"])]
    shared: bool,
    /// Run this many commands at once; it implies --shared
    #[arg(long, value_name = "N", requires = "name", conflicts_with_all = ["detach", "webhook", "aside"])]
    jobs: Option<NonZeroU32>,
    /// When shared, how long the node waits for a consumer that has gone silent before it gives its events to another
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = seconds)]
    ack_wait: Duration,
    /// Wait for the node and go on, if it stops or the connection breaks
    #[arg(long, conflicts_with_all = ["detach", "webhook"])]
    reconnect: bool,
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
    match text.parse() {
        Ok(seconds) => Ok(Duration::try_from_secs_f64(seconds)?),
        Err(_) => humantime::parse_duration(text)
            .ok()
            .context("it must be a number of seconds, or a period such as 90s or 5m"),
    }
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
        let mut subscription = Subscription::new(filter)
            .distinct(self.distinct)
            .keep(self.keep)
            .current(self.current)
            .public(self.public);
        subscription = self.title.iter().fold(subscription, Subscription::title);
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
    async fn open(
        &self,
        subscription: Option<Subscription>,
        fetch: Option<RequestBuilder>,
        client: &Client,
        out: &mut Output,
    ) -> Result<Option<Response>> {
        let from = client.member_names(&self.from).await?;
        let subscription = subscription.map(|it| from.into_iter().fold(it, Subscription::only_from));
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
        let route = ["subscriptions", name, if self.aside { "aside" } else { "events" }];
        let events = fetch.unwrap_or_else(|| client.request(Method::GET, &route));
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
        if status.public {
            say!(
                "netx: anyone can read its feed at {}",
                client.request(Method::GET, &["subscriptions", name, "feed"]).build()?.url()
            );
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

/// One run of the command, which may take several connections.
struct Session<'a> {
    options: &'a Options,
    handler: Handler<'a>,
    subscription: Option<Subscription>,
    deadline: Instant,
    progress: Progress,
    has_connected: bool,
}

impl Session<'_> {
    async fn connect(&mut self, common: &Common, out: &mut Output) -> Result<()> {
        let &mut Self { options, ref handler, deadline, ref mut progress, .. } = self;
        let client = &Client::find(common)?;
        let name = options.name.as_deref();
        let subscription = match &mut progress.recent {
            Some(recent) => self.subscription.clone().map(|it| it.since(recent.resume())),
            // It may have been removed or changed on purpose meanwhile.
            None => self.subscription.clone().filter(|_| !self.has_connected),
        };
        let began = options.since.map_or_else(jiff::Timestamp::now, Moment::time);
        if name.is_some() && !handler.acts() {
            out.watch_reader();
        }
        let jobs = options.jobs.or(options.shared.then_some(NonZeroU32::MIN));
        let ack_wait = options.ack_wait;
        let worker = name.zip(jobs).map(|(name, jobs)| Worker {
            client,
            handler,
            name,
            jobs,
            ack_wait,
            deadline,
            progress,
        });
        let fetch = worker.as_ref().map(|worker| worker.fetch(out));
        let opened = timeout_at(deadline, options.open(subscription, fetch, client, out)).await;
        let Some(events) = opened.map_err(|_| TimedOut)?? else { return Ok(()) };
        self.has_connected = true;
        if let Some(worker) = worker {
            return worker.run(events, out).await;
        }
        if name.is_none() && options.reconnect {
            progress.recent.get_or_insert_with(|| Recent::new(began));
        }
        let reads_dead_letters = options.aside;
        Consumer { client, handler, name, reads_dead_letters, progress, deadline, unacknowledged: None }
            .run(events, out)
            .await
    }

    /// The node may not yet have noticed that the last connection has closed.
    fn may_pass(&self, error: &anyhow::Error) -> bool {
        match code_of(error) {
            Some(ErrorCode::Stopped | ErrorCode::WrongNode | ErrorCode::NotInForce) => true,
            Some(ErrorCode::HasConsumer) => self.has_connected,
            _ => error.is::<Disconnected>() || error.is::<reqwest::Error>(),
        }
    }
}

pub(crate) async fn run(options: Options, common: &Common, out: &mut Output) -> Result<Outcome> {
    let limit = options.timeout.unwrap_or(Duration::MAX);
    let mut session = Session {
        options: &options,
        handler: Handler::new(&options.handlers, &options.dialect)?,
        subscription: options.subscription()?,
        // A timer takes care of a limit that no instant can hold.
        deadline: sleep(limit).deadline(),
        progress: Progress {
            wanted: options.count.unwrap_or(u64::MAX),
            outcome: Outcome::Done,
            recent: None,
        },
        has_connected: false,
    };
    let mut complained = None::<Instant>;
    while let Err(error) = session.connect(common, out).await {
        let goes_on = options.reconnect && session.may_pass(&error);
        if error.is::<TimedOut>() || goes_on && Instant::now() >= session.deadline {
            say!("netx: timed out after {}", humantime::format_duration(limit));
            return Ok(Outcome::Incomplete);
        }
        if !goes_on {
            return Err(error);
        }
        if complained.replace(Instant::now()).is_none_or(|last| last.elapsed() > 4 * RECONNECT_PAUSE) {
            say!("netx: {error:#}; waiting for the node");
        }
        sleep(RECONNECT_PAUSE).await;
    }
    Ok(session.progress.outcome)
}

pub(crate) async fn remove(name: &str, client: &Client) -> Result<Outcome> {
    client.send(client.request(Method::DELETE, &["subscriptions", name])).await?;
    Ok(Outcome::Done)
}
