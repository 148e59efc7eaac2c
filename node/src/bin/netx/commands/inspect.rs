//! `netx status` and `subs`.

use anyhow::Result;
use indicatif::HumanBytes;
use netx::{DiskUsage, Lag, SubscriptionStatus};
use reqwest::Method;
use serde::Deserialize;

use crate::{
    client::{Client, names::Labels},
    filters,
    output::{Outcome, Output, age, counted, label, printable},
};

const FILTER_CHARACTERS_SHOWN: usize = 200;
/// Of the subscriptions and members that are behind.
const LISTED_MAX: usize = 10;

pub(crate) async fn status(client: &Client, out: &mut Output) -> Result<Outcome> {
    let status = client.status().await?;
    if out.json {
        return out.object(&status).map(|()| Outcome::Done);
    }
    let mut row = |name: &str, value: String| out.line(format_args!("{name:15}{}", value.trim_end()));
    row("node", format!("{}  {}", status.id, label(&status.label, status.verified)))?;
    row("overlay", status.overlay.to_string())?;
    if status.has_overlay_key {
        row("", "its key is still in the data folder; see `netx export-key`".into())?;
    }
    let socket = if status.outbound_only { "outbound only" } else { "listening" };
    row(socket, format!("{} (netx {})", status.listen, status.version))?;
    if let Some(refused) = &status.refused {
        row("refused", printable(refused).into())?;
    }
    status.damaged.iter().try_for_each(|damage| row("damage", printable(damage).into()))?;
    row("peers", status.peers.to_string())?;
    for peer in &status.connected {
        let way = peer.relay.map_or_else(|| peer.address.to_string(), |relay| format!("through {relay:.8}"));
        row("", format!("{:.8}  {way}  {}", peer.id, label(&peer.label, peer.verified)))?;
    }
    row("subscriptions", status.subscriptions.to_string())?;
    let lagging = status.lags.iter().filter(|lag| lag.unhandled > 0).take(LISTED_MAX);
    for Lag { name, unhandled, oldest_unhandled, .. } in lagging {
        let oldest =
            oldest_unhandled.map(|time| format!(", the oldest from {}", age(time))).unwrap_or_default();
        row("", format!("{}: {unhandled} unhandled{oldest}", printable(name)))?;
    }
    if status.aside > 0 {
        row("", format!("{} set aside; see `netx subs`", counted(status.aside, "event")))?;
    }
    row("backlog", format!("{} unconfirmed, {} held only here", status.backlog, status.held_only_here))?;
    for owed in status.backlogs.iter().filter(|it| it.deliveries > 0).take(LISTED_MAX) {
        row("", format!("{} for {:.8}  {}", owed.deliveries, owed.id, label(&owed.label, owed.verified)))?;
    }
    let stored = status.documents_stored;
    let received = status.documents_received;
    let forwarded = status.documents_forwarded;
    row("documents", format!("{stored} stored, {received} received, {forwarded} forwarded"))?;
    for (name, records) in &status.collections {
        row("collection", format!("{}: {}", printable(name), counted(records, "record")))?;
    }
    for source in &status.sources {
        let success = source.last_success.map_or("not read yet".into(), |time| format!("read {}", age(time)));
        row("source", format!("{}: {success}", printable(&source.name)))?;
        if let Some((error, time)) = source.last_error.as_ref().zip(source.last_error_time) {
            row(
                "",
                format!(
                    "{} {}: {}",
                    if source.is_failing() { "FAILED" } else { "last failed" },
                    age(time),
                    printable(error)
                ),
            )?;
        }
    }
    let DiskUsage { segments, tables, journal, free, .. } = status.disk;
    let [segments, tables, journal, free] = [segments, tables, journal, free].map(HumanBytes);
    row("disk", format!("{segments} of segments, {tables} of tables, {journal} of journal; {free} free"))?;
    let ttl = status.default_ttl.as_ref().map_or("until withdrawn".into(), |ttl| format!("for {ttl}"));
    row("keeps", format!("events for {}, documents {ttl}", status.retention))?;
    status
        .default_to
        .iter()
        .try_for_each(|reader| row("private to", printable(&reader.to_string()).into()))?;
    for sender in &status.senders {
        let state = [(sender.throttled, ", throttled"), (sender.blocked, ", blocked")];
        let state: String = state.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect();
        row("unwanted", format!("{} from {:.8}{state}", sender.unwanted, sender.id))?;
    }
    row(
        "index",
        format!("{} in {}", counted(status.records_held, "record"), counted(status.shards_held, "shard")),
    )?;
    row("traffic", format!("{} bytes sent, {} received", status.bytes_sent, status.bytes_received))?;
    Ok(Outcome::Done)
}

pub(crate) async fn subscriptions(client: &Client, out: &mut Output) -> Result<Outcome> {
    #[derive(Deserialize)]
    struct List {
        subscriptions: Vec<SubscriptionStatus>,
    }
    let list: List = client.call(client.request(Method::GET, &["subscriptions"])).await?;
    if out.wants_table() {
        let labels = client.labels().await?;
        let rows = list.subscriptions.iter().map(|it| row(it, &labels)).collect::<Result<Vec<_>>>()?;
        let header = [
            "NAME",
            "STATE",
            "MATCHED",
            "UNHANDLED",
            "OLDEST",
            "ASIDE",
            "LAST DELIVERY",
            "OPTIONS",
            "FILTER",
        ];
        return out.table(&header, rows, "this node has no subscriptions").map(|()| Outcome::Done);
    }
    for subscription in &list.subscriptions {
        out.either(subscription, describe(subscription)?)?;
    }
    Ok(Outcome::Done)
}

fn state(subscription: &SubscriptionStatus) -> String {
    if subscription.in_force { "in force" } else { "unconfirmed or cut off" }.into()
}

fn options(subscription: &SubscriptionStatus, labels: &Labels) -> Vec<String> {
    let mut facts =
        Vec::from_iter(subscription.from_labels.iter().map(|label| format!("from {}", printable(label))));
    facts.extend(subscription.from.iter().map(|&publisher| format!("from {}", labels.name(publisher))));
    facts.extend(subscription.publishers_gone.then(|| "ALL ITS PUBLISHERS HAVE LEFT OR BEEN REVOKED".into()));
    facts.extend(
        subscription.where_meta.iter().map(|(key, value)| printable(&format!("where {key}={value}")).into()),
    );
    facts.extend(subscription.distinct.then(|| "distinct".into()));
    facts.extend(subscription.keep.then(|| "keeps documents".into()));
    facts.extend(subscription.current.then(|| "current".into()));
    facts.extend(subscription.public.then(|| "public".into()));
    facts.extend((subscription.workers > 0).then(|| counted(subscription.workers, "worker")));
    facts
}

fn filter(subscription: &SubscriptionStatus) -> Result<String> {
    let mut filter = filters::shown(&subscription.filter)?;
    if let Some((end, _)) = filter.char_indices().nth(FILTER_CHARACTERS_SHOWN) {
        filter.replace_range(end.., "...");
    }
    Ok(filter)
}

fn webhook(subscription: &SubscriptionStatus) -> Option<String> {
    let webhook = subscription.webhook.as_ref()?;
    let failure = webhook.failure.as_ref().map(|cause| format!(", which fails: {}", printable(cause)));
    Some(format!("posts to {}{}", webhook.origin, failure.unwrap_or_default()))
}

fn row(subscription: &SubscriptionStatus, labels: &Labels) -> Result<Vec<String>> {
    Ok(vec![
        subscription.name.clone(),
        state(subscription),
        subscription.matches.to_string(),
        subscription.unhandled.to_string(),
        subscription.oldest_unhandled.map(age).unwrap_or_default(),
        if subscription.aside > 0 { subscription.aside.to_string() } else { String::new() },
        subscription.last_delivery.map(age).unwrap_or_default(),
        Vec::from_iter(options(subscription, labels).into_iter().chain(webhook(subscription))).join(", "),
        filter(subscription)?,
    ])
}

fn describe(subscription: &SubscriptionStatus) -> Result<String> {
    let mut facts = vec![
        state(subscription),
        format!("{} matched", subscription.matches),
        format!("{} unhandled", subscription.unhandled),
    ];
    facts.extend((subscription.aside > 0).then(|| format!("{} SET ASIDE", subscription.aside)));
    facts.extend(subscription.last_delivery.map(|time| format!("last delivery {time:.0}")));
    facts.extend(options(subscription, &Labels::default()));
    let filter = filter(subscription)?;
    let mut lines =
        vec![format!("{}: {}", printable(&subscription.name), facts.join(", ")), printable(&filter).into()];
    lines.extend(webhook(subscription));
    let heard = subscription.publishers.iter();
    lines.extend(heard.map(|heard| format!("publisher {:.8} last heard {:.0}", heard.id, heard.last_heard)));
    Ok(lines.join("\n  "))
}
