//! The options of `netx node`.

use std::{ffi::OsString, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args, builder::BoolishValueParser};
use netx::{Config, ServerConfig};
use netx_xpath::Limits;

use crate::{
    Common,
    commands::{
        config_file::Tables,
        limits::{LimitOptions, QuotaOptions},
    },
    filters::pair,
    secrets,
};

#[derive(Args)]
pub(crate) struct Options {
    /// A TOML file with any of these options, such as `fanout = 4` [default: DIR/netx.toml, if it is there]
    #[arg(long, value_name = "FILE", env = "NETX_CONFIG")]
    pub(crate) config: Option<PathBuf>,
    /// Run in the background, logging to DIR/log, and return once the node is ready
    #[arg(long)]
    pub(crate) detach: bool,
    /// What to log, such as warn or netx=debug
    #[arg(long, value_name = "FILTER", env = "NETX_LOG", default_value = "netx=info")]
    pub(crate) log: String,
    /// Write the log as text, or as one JSON object a line
    #[arg(long, value_name = "FORMAT", env = "NETX_LOG_FORMAT", default_value = "text", value_parser = ["text", "json"])]
    pub(crate) log_format: String,
    /// The UDP address for other nodes [default: as last time; at first, a free port on loopback]
    #[arg(long, value_name = "IP:PORT", env = "NETX_LISTEN")]
    listen: Option<SocketAddr>,
    /// The address that other nodes should dial, if it is not the one listened on
    #[arg(long, value_name = "HOST:PORT", env = "NETX_ADVERTISE")]
    advertise: Option<String>,
    /// A name for people; unless this node is the founder, it is shown as unverified
    #[arg(long, value_name = "TEXT", env = "NETX_LABEL")]
    label: Option<String>,
    /// For a node that others cannot dial, as behind NAT: they reach it through relays, and it holds no shards
    /// [default: as last time]
    #[arg(long, value_name = "BOOL", env = "NETX_OUTBOUND_ONLY", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    outbound_only: Option<bool>,
    /// Join the overlay that this ticket from `netx invite` is for
    // Text, because clap would quote a mistyped secret in its message.
    #[arg(long, value_name = "TICKET", env = "NETX_JOIN", hide_env_values = true)]
    join: Option<String>,
    /// Take the ticket from this file, or from standard input for -
    #[arg(
        long,
        value_name = "FILE",
        env = "NETX_JOIN_FILE",
        hide_env_values = true,
        conflicts_with = "join"
    )]
    join_file: Option<PathBuf>,
    /// Whether a first start with no ticket founds a new overlay, or fails
    #[arg(long, value_name = "BOOL", env = "NETX_FOUND", value_parser = BoolishValueParser::new())]
    #[arg(action = ArgAction::Set, default_value_t = true)]
    found: bool,
    /// Index the segments of others' collections, and hold them for searching
    #[arg(long, env = "NETX_WORKER", value_parser = BoolishValueParser::new())]
    worker: bool,
    /// Be a worker for only the segments that have this label (repeatable)
    #[arg(long, value_name = "K=V", env = "NETX_WORKER_WHERE", value_parser = pair)]
    worker_where: Vec<(String, String)>,
    /// How long events, idempotency keys and an absent node's subscriptions are kept [default: as last time; at
    /// first, or if empty, 7d]
    #[arg(long, value_name = "TIME", env = "NETX_RETENTION")]
    #[arg(value_parser = |text: &str| period_or(text, Config::RETENTION_AT_FIRST))]
    retention: Option<Duration>,
    /// The lifetime of documents published without --ttl [default: as last time; at first, or if empty, until
    /// withdrawn]
    #[arg(long, value_name = "TIME", env = "NETX_DEFAULT_TTL")]
    #[arg(value_parser = |text: &str| period_or(text, Duration::ZERO))]
    default_ttl: Option<Duration>,
    /// Keep documents private to this node, by id or vouched label, unless `pub` says otherwise (repeatable) [default: as
    /// last time; at first, or if empty, public]
    #[arg(long, value_name = "NODE", env = "NETX_DEFAULT_TO", value_delimiter = '\n')]
    default_to: Option<Vec<String>>,
    /// Refuse to publish a document with this root unless it is valid by this XML Schema (repeatable)
    #[arg(long, value_name = "ROOT=FILE", env = "NETX_SCHEMA", value_delimiter = '\n', value_parser = pair)]
    schema: Vec<(String, String)>,
    /// The most nodes that this one sends a document to
    #[arg(long, value_name = "N", env = "NETX_FANOUT", default_value_t = Config::default().fanout)]
    fanout: u16,
    /// The bytes a second that this node may send [default: no limit]
    #[arg(long, value_name = "BYTES", env = "NETX_UPLOAD_LIMIT")]
    upload_limit: Option<u64>,
    /// Past this many peers, idle connections are closed
    #[arg(long, value_name = "N", env = "NETX_CONNECTIONS_MAX")]
    #[arg(default_value_t = Config::default().connections_max)]
    connections_max: usize,
    /// The disk space to leave free; publishing is refused rather than use it
    #[arg(long, value_name = "BYTES", env = "NETX_DISK_RESERVE_BYTES")]
    #[arg(default_value_t = Config::default().disk_reserve_bytes)]
    disk_reserve_bytes: u64,
    #[command(flatten)]
    pub(crate) http: HttpOptions,
    #[command(flatten)]
    quotas: QuotaOptions,
    #[command(flatten)]
    limits: LimitOptions,
    #[arg(skip)]
    pub(crate) tables: Tables,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP (remembered until given again; an empty value clears)")]
pub(crate) struct HttpOptions {
    /// The address of the HTTP API; any but loopback needs --token [default: 127.0.0.1:4471]
    #[arg(long, value_name = "IP:PORT", env = "NETX_HTTP")]
    http: Option<SocketAddr>,
    /// A further token that may query, search, get and watch, and change nothing (repeatable)
    #[arg(long, value_name = "TOKEN", env = "NETX_READ_TOKEN", hide_env_values = true)]
    #[arg(value_delimiter = '\n')]
    read_token: Option<Vec<String>>,
    /// A further token that may publish documents, and do nothing else (repeatable)
    #[arg(long, value_name = "TOKEN", env = "NETX_PUBLISH_TOKEN", hide_env_values = true)]
    #[arg(value_delimiter = '\n')]
    publish_token: Option<Vec<String>>,
    /// Let the pages of this site, such as https://app.example, use the API (repeatable)
    #[arg(long, value_name = "ORIGIN", env = "NETX_ALLOW_ORIGIN", value_delimiter = ',')]
    allow_origin: Option<Vec<String>>,
    /// Answer to this host name, besides localhost and those in the certificate (repeatable)
    #[arg(long, value_name = "NAME", env = "NETX_ALLOW_HOST", value_delimiter = ',')]
    allow_host: Option<Vec<String>>,
    /// Offer TLS with the certificate chain in this PEM file
    // Not a PathBuf, which clap does not let be empty.
    #[arg(long, value_name = "FILE", env = "NETX_TLS_CERT", hide_env_values = true)]
    tls_cert: Option<OsString>,
    /// The PEM file with that certificate's private key
    #[arg(long, value_name = "FILE", env = "NETX_TLS_KEY", hide_env_values = true)]
    tls_key: Option<OsString>,
    /// How many connections are served at once, in this run
    #[arg(long, value_name = "N", env = "NETX_HTTP_CONNECTIONS_MAX")]
    #[arg(default_value_t = ServerConfig::default().connections_max)]
    http_connections_max: usize,
}

fn period_or(text: &str, if_empty: Duration) -> Result<Duration> {
    if text.is_empty() {
        return Ok(if_empty);
    }
    let period = humantime::parse_duration(text)?;
    ensure!(!period.is_zero(), "it must be longer than zero");
    Ok(period)
}

impl HttpOptions {
    pub(crate) fn config(&self, common: &Common) -> ServerConfig {
        let mut config = ServerConfig::default();
        config.address = self.http;
        config.token = common.token.clone();
        config.read_tokens = self.read_token.clone();
        config.publish_tokens = self.publish_token.clone();
        config.allow_origins = self.allow_origin.clone();
        config.allow_hosts = self.allow_host.clone();
        config.tls_cert = self.tls_cert.clone().map(Into::into);
        config.tls_key = self.tls_key.clone().map(Into::into);
        config.connections_max = self.http_connections_max;
        config
    }
}

impl Options {
    pub(crate) fn configs(self, common: &Common) -> Result<(Config, ServerConfig)> {
        let mut config = Config::default();
        config.listen = self.listen;
        config.advertise = self.advertise;
        config.label = self.label;
        config.outbound_only = self.outbound_only;
        // A member needs no ticket, and its settings may outlive the file.
        let is_member = common.folder()?.join("identity").exists();
        let join_file = self.join_file.as_deref().filter(|file| !is_member || *file == "-" || file.exists());
        let filed = join_file.map(secrets::read).transpose();
        let ticket = filed.context("cannot read the --join-file")?.or(self.join);
        config.join = ticket.as_deref().map(str::parse).transpose()?;
        ensure!(
            self.found || is_member || config.join.is_some(),
            "this node is in no overlay yet: set NETX_JOIN to a ticket to join one, or NETX_FOUND=true to found one"
        );
        config.worker = (self.worker || !self.worker_where.is_empty()).then_some(self.worker_where);
        config.retention = self.retention.unwrap_or_default();
        config.default_ttl = self.default_ttl;
        config.default_to =
            self.default_to.map(|all| all.into_iter().filter(|it| !it.is_empty()).map(Into::into).collect());
        self.schema.iter().try_for_each(|(root, file)| config.schemas.require(Some(root), file))?;
        config.citations = self.tables.citations;
        config.fanout = self.fanout;
        config.upload_limit = self.upload_limit;
        config.connections_max = self.connections_max;
        self.quotas.apply(&mut config);
        config.disk_reserve_bytes = self.disk_reserve_bytes;
        Limits {
            document_bytes_max: config.document_bytes_max,
            depth_max: config.depth_max,
            xpath_bytes_max: config.xpath_bytes_max,
            xpath_depth_max: config.xpath_depth_max,
            work_max: config.work_max,
        } = self.limits.limits();
        Ok((config, self.http.config(common)))
    }
}
