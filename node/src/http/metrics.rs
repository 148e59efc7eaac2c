//! The node's status, for Prometheus.

use std::cmp::Reverse;

use axum::{extract::State, http::header, response::IntoResponse};
use jiff::Timestamp;
use prometheus::{GaugeVec, IntCounter, Opts, Registry, TEXT_FORMAT, TextEncoder};

use super::{Api, request::NoParameters};
use crate::{Error, ErrorCode, Node, Status};

/// Of collections, the largest so many have series. A status bounds its other lists itself.
const COLLECTIONS_MAX: usize = 100;

struct Metrics(Registry);

impl Metrics {
    fn gauges<const N: usize>(
        &self,
        (name, help): (&str, &str),
        labels: [&str; N],
        series: impl IntoIterator<Item = ([String; N], u64)>,
    ) -> prometheus::Result<()> {
        let gauges = GaugeVec::new(Opts::new(name, help), &labels)?;
        series.into_iter().for_each(|(values, value)| gauges.with_label_values(&values).set(value as f64));
        self.0.register(Box::new(gauges))
    }

    fn totals(&self, status: &Status, health: Result<(), Error>) -> prometheus::Result<()> {
        let is_full = health.as_ref().is_err_and(|error| error.code() == ErrorCode::DiskFull);
        for (name, value, help) in [
            ("healthy", u64::from(health.is_ok()), "Whether its health check passes."),
            ("disk_full", u64::from(is_full), "Whether only the reserve is left."),
            ("disk_free_bytes", status.disk.free, "Free on the data folder's disk."),
            ("damaged_files", status.damaged.len() as u64, "Files in use that it has found damaged."),
            ("peers", status.peers as u64, "Members that it is connected to."),
            ("subscriptions", status.subscriptions as u64, "Its subscriptions."),
            (
                "events_unhandled",
                status.unhandled,
                "Events of named subscriptions that are not acknowledged.",
            ),
            ("events_aside", status.aside, "Events that a handler kept failing on."),
            ("backlog", status.backlog, "Deliveries that subscribers have not confirmed."),
            ("held_only_here", status.held_only_here, "Those of them with no copy on another node."),
            ("documents_stored", status.documents_stored, "Published documents that it serves."),
            ("shards_held", status.shards_held as u64, "Shards of the index that it holds."),
            ("records_held", status.records_held as u64, "Records in those."),
        ] {
            self.gauges((name, help), [], [([], value)])?;
        }
        let unwanted = status.senders.iter().map(|it| it.unwanted).sum();
        for (name, value, help) in [
            ("documents_received_total", status.documents_received, "Readable documents from other nodes."),
            ("documents_forwarded_total", status.documents_forwarded, "Copies passed down others' trees."),
            ("documents_unwanted_total", unwanted, "Documents that no subscription took."),
            ("sent_bytes_total", status.bytes_sent, "Sent to other nodes."),
            ("received_bytes_total", status.bytes_received, "Received from other nodes."),
        ] {
            let counter = IntCounter::new(name, help)?;
            counter.inc_by(value);
            self.0.register(Box::new(counter))?;
        }
        Ok(())
    }

    fn by_name(&self, status: &Status) -> prometheus::Result<()> {
        let Status { lags, backlogs, disk, collections, sources, .. } = status;
        let seconds = |time: Option<Timestamp>| time.map_or(0, |time| time.as_second().cast_unsigned());
        let now = seconds(Some(Timestamp::now()));
        self.gauges(
            ("info", "Which node this is."),
            ["id", "overlay", "version"],
            [([status.id.to_string(), status.overlay.to_string(), status.version.clone()], 1)],
        )?;
        self.gauges(
            ("subscription_unhandled_events", "A subscription's events that are not handled."),
            ["subscription"],
            lags.iter().map(|lag| ([lag.name.clone()], lag.unhandled)),
        )?;
        self.gauges(
            ("subscription_oldest_unhandled_seconds", "The age of the first of those, or 0."),
            ["subscription"],
            lags.iter().map(|lag| {
                (
                    [lag.name.clone()],
                    lag.oldest_unhandled.map_or(0, |time| now.saturating_sub(seconds(Some(time)))),
                )
            }),
        )?;
        self.gauges(
            ("member_backlog", "Deliveries that a member has not confirmed."),
            ["member", "label"],
            backlogs
                .iter()
                .map(|it| ([it.id.to_string(), it.label.clone().unwrap_or_default()], it.deliveries)),
        )?;
        self.gauges(
            ("disk_bytes", "What the data folder takes."),
            ["kind"],
            [("segments", disk.segments), ("tables", disk.tables), ("journal", disk.journal)]
                .map(|(kind, bytes)| ([kind.into()], bytes)),
        )?;
        let mut collections =
            Vec::from_iter(collections.iter().map(|(name, &records)| ([name.clone()], records)));
        collections.sort_by_key(|&(_, records)| Reverse(records));
        collections.truncate(COLLECTIONS_MAX);
        self.gauges(
            ("collection_records", "The records of a collection of its own."),
            ["collection"],
            collections,
        )?;
        self.gauges(
            ("source_failing", "Whether a source's last attempt went wrong."),
            ["source"],
            sources.iter().map(|it| ([it.name.clone()], it.is_failing().into())),
        )?;
        self.gauges(
            ("source_last_success_timestamp_seconds", "When a source was last read, or 0."),
            ["source"],
            sources.iter().map(|it| ([it.name.clone()], seconds(it.last_success))),
        )?;
        self.gauges(
            ("source_last_error_timestamp_seconds", "When it last went wrong, or 0."),
            ["source"],
            sources.iter().map(|it| ([it.name.clone()], seconds(it.last_error_time))),
        )
    }
}

async fn text(node: &Node) -> prometheus::Result<String> {
    let status = node.status();
    let metrics = Metrics(Registry::new_custom(Some("netx".into()), None)?);
    metrics.totals(&status, node.health().await)?;
    metrics.by_name(&status)?;
    for histogram in node.dissemination().timings().into_iter().chain([node.folder().flushes()]) {
        metrics.0.register(Box::new(histogram))?;
    }
    TextEncoder.encode_to_string(&metrics.0.gather())
}

pub(super) async fn render(State(api): State<Api>, _: NoParameters) -> Result<impl IntoResponse, Error> {
    let text = text(&api.node).await.map_err(|cause| Error::new(ErrorCode::Other, cause))?;
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
}
