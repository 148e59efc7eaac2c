//! Looking a node over for what commonly goes wrong.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use netx_rendezvous::Rpc;
use netx_schemas::call::Ping;
use netx_transport::Transport;
use serde::{Deserialize, Serialize};

use crate::{
    DiskUsage, Member, MemberState, NodeId, Status,
    api::{party::short_name, period::timestamp},
};

/// How many members are pinged, all at once. Those thought to be down come first.
const PINGS_MAX: usize = 64;
const PING_PATIENCE: Duration = Duration::from_secs(8);
const NAMED_MAX: usize = 5;
/// Lifetimes and `since` are read on two clocks.
const SKEW_MAX: SignedDuration = SignedDuration::from_secs(2);
const SPARE_BYTES_MIN: u64 = 1 << 30;
const DESCRIPTORS_MIN: u64 = 1024;
const UNHANDLED_AGE_MAX: SignedDuration = SignedDuration::from_hours(1);

/// The outcome of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Finding {
    /// `reachability`, `clocks`, `disk`, `descriptors`, `versions` or `work`.
    pub check: String,
    /// How bad it is.
    pub severity: Severity,
    /// What was found.
    pub summary: String,
    /// What to do, unless all is well.
    pub advice: Option<String>,
}

/// How bad a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "http", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// All is well.
    Ok,
    /// It deserves a look.
    Warning,
    /// The node cannot do its work.
    Fault,
}

/// What is wrong, and what to do.
type Problem = (Severity, String, &'static str);

fn findings(check: &str, problems: Vec<Problem>, if_none: String) -> Vec<Finding> {
    let finding = |severity, summary, advice: Option<&str>| Finding {
        check: check.into(),
        severity,
        summary,
        advice: advice.map(Into::into),
    };
    match problems.is_empty() {
        true => vec![finding(Severity::Ok, if_none, None)],
        false => problems
            .into_iter()
            .map(|(severity, summary, advice)| finding(severity, summary, Some(advice)))
            .collect(),
    }
}

fn some_of(mut items: Vec<String>) -> String {
    if let more @ 1.. = items.len().saturating_sub(NAMED_MAX) {
        items.truncate(NAMED_MAX);
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

/// A member, and how far its clock is surely ahead, if it answered.
struct Pinged {
    name: String,
    skew: Option<SignedDuration>,
}

async fn ping(id: NodeId, transport: &Transport, rpc: &Rpc) -> Pinged {
    let asked = Timestamp::now();
    let reply = tokio::time::timeout(PING_PATIENCE, rpc.call(id, &Ping)).await.ok().and_then(Result::ok);
    // It read its clock at some time between the request and the reply.
    let skew =
        reply.map(timestamp).map(|theirs| theirs.duration_since(theirs.max(asked).min(Timestamp::now())));
    Pinged { name: short_name(id, transport.label_of(id).as_ref()), skew }
}

fn reachability(status: &Status, pinged: &[Pinged]) -> Vec<Finding> {
    let silent = Vec::from_iter(pinged.iter().filter(|it| it.skew.is_none()).map(|it| it.name.clone()));
    let mut problems = Vec::new();
    if let Some(refusal) = &status.refused {
        let advice = "if it was revoked or its ticket has run out, join with a new ticket in an empty folder";
        problems.push((Severity::Fault, refusal.clone(), advice));
    } else if !silent.is_empty() && silent.len() == pinged.len() {
        let advice = match status.listen.ip().is_loopback() {
            true => {
                "see that they run; this node listens on loopback, so for other machines restart it with --listen 0.0.0.0:PORT"
            }
            false => {
                "see that they run, and that UDP passes both ways; behind NAT, give --advertise or --outbound-only"
            }
        };
        problems.push((Severity::Fault, format!("no member answers: {}", some_of(silent)), advice));
    } else if !silent.is_empty() {
        let advice = "start them, or open their UDP ports; `netx revoke` any that are gone for good";
        problems.push((
            Severity::Warning,
            format!("some members do not answer: {}", some_of(silent)),
            advice,
        ));
    } else if pinged.is_empty() {
        let advice = "`netx invite` others; if it was meant to join an overlay, start it in an empty folder with --join";
        problems.push((Severity::Warning, "this node knows of no other member".into(), advice));
    }
    findings("reachability", problems, format!("all members that were asked answer ({})", pinged.len()))
}

fn clocks(pinged: &[Pinged]) -> Vec<Finding> {
    let describe = |it: &Pinged| {
        let skew = it.skew.filter(|skew| skew.abs() > SKEW_MAX)?;
        Some(format!(
            "{} is {} s {}",
            it.name,
            skew.abs().as_secs(),
            if skew.is_positive() { "ahead" } else { "behind" }
        ))
    };
    let skewed = Vec::from_iter(pinged.iter().filter_map(describe));
    let advice = "run NTP on both machines; if all members differ alike, it is this clock that is wrong";
    let problem = (!skewed.is_empty()).then(|| (Severity::Warning, some_of(skewed), advice));
    let fine = format!("no member that answers differs by more than {} s", SKEW_MAX.as_secs());
    findings("clocks", Vec::from_iter(problem), fine)
}

fn disk(status: &Status) -> Vec<Finding> {
    let DiskUsage { segments, tables, journal, free, reserve } = status.disk;
    let sizes = format!("{} MiB used and {} MiB free", (segments + tables + journal) >> 20, free >> 20);
    let advice = "make room, or keep less with --default-ttl and --retention";
    let mut problems = Vec::new();
    if free < reserve {
        problems.push((Severity::Fault, format!("{sizes}, so it takes no documents"), advice));
    } else if free - reserve < SPARE_BYTES_MIN {
        problems.push((Severity::Warning, sizes.clone(), advice));
    }
    let advice = "stop the node and run `netx check --repair`";
    problems.extend(status.damaged.iter().map(|damage| (Severity::Fault, damage.clone(), advice)));
    findings("disk", problems, sizes)
}

#[cfg(unix)]
fn descriptors() -> Vec<Finding> {
    use rustix::process::{Resource, getrlimit};
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let open = std::fs::read_dir("/dev/fd").map_or(0, |all| all.count() as u64);
    let summary = format!("{open} of {limit} are open");
    let advice = "raise the limit, with `ulimit -n` or systemd's LimitNOFILE, and restart the node";
    let is_short = limit < DESCRIPTORS_MIN || open > limit / 5 * 4;
    findings(
        "descriptors",
        Vec::from_iter(is_short.then(|| (Severity::Warning, summary.clone(), advice))),
        summary,
    )
}

#[cfg(not(unix))]
fn descriptors() -> Vec<Finding> {
    Vec::new()
}

fn versions(status: &Status, transport: &Transport, are_any_silent: bool) -> Vec<Finding> {
    let mut problems = Vec::new();
    if let Some(conflict) = transport.version_conflict().filter(|_| are_any_silent) {
        problems.push((
            Severity::Fault,
            format!("a node was turned away: {conflict}"),
            "upgrade all nodes to one release",
        ));
    }
    let others = status.connected.iter().filter(|peer| peer.version != status.version);
    let others = Vec::from_iter(others.map(|peer| {
        format!("{} runs {}", short_name(peer.id, transport.label_of(peer.id).as_ref()), peer.version)
    }));
    if !others.is_empty() {
        let summary = format!("this node runs {}, and {}", status.version, some_of(others));
        problems.push((Severity::Warning, summary, "they work together; upgrade the older when you can"));
    }
    findings("versions", problems, format!("this node and its peers run {}", status.version))
}

fn work(status: &Status) -> Vec<Finding> {
    let now = Timestamp::now();
    let is_old = |time: Timestamp| now.duration_since(time) > UNHANDLED_AGE_MAX;
    let lagging = status.lags.iter().filter(|lag| lag.oldest_unhandled.is_some_and(is_old));
    let lagging = Vec::from_iter(lagging.map(|lag| format!("{:?} ({})", lag.name, lag.unhandled)));
    let mut problems = Vec::new();
    if !lagging.is_empty() {
        let summary = format!("events have waited for over an hour in {}", some_of(lagging));
        problems.push((Severity::Warning, summary, "start their consumers before the retention period ends"));
    }
    if status.aside > 0 {
        let advice = "`netx subs` says whose, and `netx sub --name NAME --aside` handles them";
        problems.push((Severity::Warning, format!("events are set aside ({})", status.aside), advice));
    }
    for source in status.sources.iter().filter(|source| source.is_failing()) {
        let summary = format!(
            "the source {:?} fails: {}",
            source.name,
            source.last_error.as_deref().unwrap_or_default()
        );
        problems.push((Severity::Warning, summary, "see that it can be read, or correct it in netx.toml"));
    }
    findings("work", problems, "no consumer is far behind, and no source fails".into())
}

pub(crate) async fn examine(
    status: Status,
    mut members: Vec<Member>,
    transport: &Transport,
    rpc: &Rpc,
) -> Vec<Finding> {
    members.retain(|it| it.id != status.id && matches!(it.state, MemberState::Up | MemberState::Down));
    members.sort_by_key(|it| it.state == MemberState::Up);
    // Half at most are of those, so that some who answer are among the rest.
    let down = members.partition_point(|it| it.state == MemberState::Down);
    if members.len() > PINGS_MAX {
        members.drain(..down.saturating_sub(PINGS_MAX / 2));
    }
    let pings = Vec::from_iter(members.iter().take(PINGS_MAX).map(|member| ping(member.id, transport, rpc)));
    let pinged: Vec<_> = stream::iter(pings).buffered(PINGS_MAX).collect().await;
    let are_any_silent = pinged.is_empty() || pinged.iter().any(|it| it.skew.is_none());
    [
        reachability(&status, &pinged),
        clocks(&pinged),
        disk(&status),
        descriptors(),
        versions(&status, transport, are_any_silent),
        work(&status),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clock_that_is_seconds_off_is_named() {
        let pinged = |name: &str, seconds: Option<i64>| Pinged {
            name: name.into(),
            skew: seconds.map(SignedDuration::from_secs),
        };
        let near = [pinged("a", Some(1)), pinged("b", None)];
        assert_eq!(clocks(&near)[0].severity, Severity::Ok);
        let far = [pinged("a", Some(1)), pinged("b", Some(-90)), pinged("c", Some(3))];
        assert_eq!(clocks(&far)[0].summary, "b is 90 s behind, c is 3 s ahead");
    }
}
