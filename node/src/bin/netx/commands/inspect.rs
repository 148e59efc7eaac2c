//! `netx status` and `subs`.

use anyhow::Result;
use netx::SubscriptionStatus;
use reqwest::Method;
use serde::Deserialize;

use crate::{
    client::Client,
    filters,
    output::{Outcome, Output, counted, label, printable},
};

const FILTER_CHARACTERS_SHOWN: usize = 200;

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
    if status.aside > 0 {
        row("", format!("{} set aside; see `netx subs`", counted(status.aside, "event")))?;
    }
    row("backlog", format!("{} unconfirmed, {} held only here", status.backlog, status.held_only_here))?;
    let stored = status.documents_stored;
    let received = status.documents_received;
    let forwarded = status.documents_forwarded;
    row("documents", format!("{stored} stored, {received} received, {forwarded} forwarded"))?;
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
    for subscription in &list.subscriptions {
        out.either(subscription, describe(subscription)?)?;
    }
    Ok(Outcome::Done)
}

fn describe(subscription: &SubscriptionStatus) -> Result<String> {
    let mut facts = vec![
        String::from(if subscription.in_force { "in force" } else { "unconfirmed or cut off" }),
        format!("{} matched", subscription.matches),
        format!("{} unhandled", subscription.last_seq.saturating_sub(subscription.acknowledged)),
    ];
    facts.extend((subscription.aside > 0).then(|| format!("{} SET ASIDE", subscription.aside)));
    facts.extend(subscription.last_delivery.map(|time| format!("last delivery {time:.0}")));
    facts.extend(subscription.from_labels.iter().map(|label| format!("from {}", printable(label))));
    facts.extend(subscription.from.iter().map(|publisher| format!("from {publisher:.8}")));
    facts.extend(subscription.publishers_gone.then(|| "ALL ITS PUBLISHERS HAVE LEFT OR BEEN REVOKED".into()));
    facts.extend(
        subscription.where_meta.iter().map(|(key, value)| printable(&format!("where {key}={value}")).into()),
    );
    facts.extend(subscription.distinct.then(|| "distinct".into()));
    facts.extend(subscription.keep.then(|| "keeps documents".into()));

    let mut filter = filters::shown(&subscription.filter)?;
    if let Some((end, _)) = filter.char_indices().nth(FILTER_CHARACTERS_SHOWN) {
        filter.replace_range(end.., "...");
    }

    let mut lines =
        vec![format!("{}: {}", printable(&subscription.name), facts.join(", ")), printable(&filter).into()];
    lines.extend(subscription.webhook.iter().map(|webhook| {
        let failure = webhook.failure.as_ref().map(|cause| format!(", which fails: {}", printable(cause)));
        format!("posts to {}{}", webhook.origin, failure.unwrap_or_default())
    }));
    let heard = subscription.publishers.iter();
    lines.extend(heard.map(|heard| format!("publisher {:.8} last heard {:.0}", heard.id, heard.last_heard)));
    Ok(lines.join("\n  "))
}
