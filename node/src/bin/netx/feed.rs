//! `netx pub --feed`: polls RSS or Atom, and remembers which entries it has published.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io, iter,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use netx::{DocumentId, NodeId, Record, Split};
use netx_xpath::{Document, Limits};
use reqwest::{StatusCode, Url, header};
use serde::{Deserialize, Serialize};

use crate::{
    batch::{Shared, publish_all},
    client::Client,
    files::write_whole,
    output::{Outcome, Output},
    publish::show,
    records::Origin,
    source::{Source, is_passing},
};

const FEED_BYTES_MAX: usize = 64 << 20;
const FETCH_WAIT: Duration = Duration::from_secs(120);
/// An entry is forgotten once the feed has not had it for this long.
const MEMORY: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The file `feed-HASH` in the data folder.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    etag: Option<String>,
    last_modified: Option<String>,
    /// By the hash of what names them.
    entries: BTreeMap<DocumentId, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Atom's `updated`.
    version: Option<String>,
    /// None if it was refused.
    published: Option<DocumentId>,
    last_seen: Timestamp,
}

/// The hash of what names an entry, and its version. Other changes, such as to a count of comments, make nothing new.
fn identify(xml: &[u8]) -> (DocumentId, Option<String>) {
    let document = Document::parse(xml, &Limits::default()).ok();
    let field = |name: &str| {
        let entry = document.as_ref()?.tree().root_element();
        let field = entry
            .children()
            .find(|it| it.has_tag_name(name) && it.tag_name().namespace() == entry.tag_name().namespace());
        field?.text().map(str::trim).filter(|text| !text.is_empty())
    };
    // Entries with no id often share one link.
    let likeness = || {
        field("link").map(|link| {
            [link, field("title").unwrap_or_default(), field("pubDate").unwrap_or_default()].join("\n")
        })
    };
    let name = field("id").or(field("guid")).map(String::from).or_else(likeness);
    (DocumentId::of(name.as_ref().map_or(xml, String::as_bytes)), field("updated").map(Into::into))
}

pub(crate) struct Feed {
    http: reqwest::Client,
    url: Url,
    split: Split,
    options: Shared,
    interval: Duration,
    file: PathBuf,
    memory: Memory,
}

impl Feed {
    pub(crate) fn open(
        url: &str,
        (split, options): (Split, Shared),
        interval: Duration,
        (node, folder): (NodeId, &Path),
    ) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("a feed's URL begins with http:// or https://")?;
        ensure!(!interval.is_zero(), "the interval must be longer than zero");
        let client = || {
            reqwest::Client::builder()
                .user_agent(concat!("netx/", env!("CARGO_PKG_VERSION")))
                .timeout(FETCH_WAIT)
        };
        // A system with no certificates can still read http.
        let http = client().build().or_else(|_| client().tls_certs_only([]).build())?;

        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        let file = folder.join(format!("feed-{:.32}", DocumentId::of(format!("{node} {url}").as_bytes())));
        let memory = match fs::read(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Memory::default()),
            json => json.and_then(|json| Ok(serde_json::from_slice(&json)?)),
        };
        let memory = memory.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Self { http, url, split, options, interval, file, memory })
    }

    /// The feed with its ETag and its time, unless it has not changed. No error quotes the URL, which may hold a key.
    async fn fetch(&self) -> Result<Option<(Vec<u8>, [Option<String>; 2])>> {
        // Splitting undoes gzip.
        let mut request = self.http.get(self.url.clone()).header(header::ACCEPT_ENCODING, "gzip");
        let conditions = [
            (header::IF_NONE_MATCH, &self.memory.etag),
            (header::IF_MODIFIED_SINCE, &self.memory.last_modified),
        ];
        for (name, value) in conditions {
            request = value.iter().fold(request, |request, value| request.header(&name, value));
        }
        let mut reply = request.send().await.map_err(reqwest::Error::without_url)?;
        match reply.status() {
            StatusCode::NOT_MODIFIED => return Ok(None),
            status if !status.is_success() => bail!("it answered {status}"),
            _ => {}
        }
        let validators = [header::ETAG, header::LAST_MODIFIED]
            .map(|name| Some(reply.headers().get(name)?.to_str().ok()?.into()));
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend(chunk);
            ensure!(body.len() <= FEED_BYTES_MAX, "it is past the limit of {FEED_BYTES_MAX} bytes");
        }
        Ok(Some((body, validators)))
    }

    /// The entries, and what could not be read.
    fn entries(&self, body: &[u8]) -> Result<Vec<Result<Record, netx::Error>>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in self.split.records(body) {
            bytes += size_of::<Record>() + entry.as_ref().map_or(0, |entry| entry.xml.len());
            ensure!(bytes <= FEED_BYTES_MAX, "its entries are past the limit of {FEED_BYTES_MAX} bytes");
            entries.push(entry);
        }
        let is_feed = || Split::new(["feed", "rss", "RDF"]).records(body).any(|root| root.is_ok());
        ensure!(entries.iter().any(Result::is_ok) || is_feed(), "it is not RSS or Atom");
        Ok(entries)
    }

    /// None if the node will never take it.
    async fn publish(
        &self,
        (origin, xml): (Origin, Bytes),
        name: DocumentId,
        client: &Client,
        out: &mut Output,
    ) -> Result<Option<DocumentId>> {
        let replaces = Vec::from_iter(self.memory.entries.get(&name).and_then(|earlier| earlier.published));
        let options =
            Shared { replaces, idempotency_key: Some(format!("feed-{name}")), ..self.options.clone() };
        let mut published = None;
        let report = |origin: Origin, receipt: Result<netx::Receipt>, _| match receipt {
            Ok(receipt) => {
                published = Some(receipt.id);
                show(&origin, &receipt, out)
            }
            Err(cause) if is_passing(&cause) => Err(cause),
            Err(cause) => {
                origin.complain(cause);
                Ok(())
            }
        };
        publish_all(Box::new(iter::once((origin, Ok(xml)))), options, client, report)
            .await
            .map(|()| published)
    }

    async fn take(
        &mut self,
        entries: Vec<Result<Record, netx::Error>>,
        client: &Client,
        out: &mut Output,
    ) -> Result<Outcome> {
        let path: Arc<Path> = Path::new(self.url.host_str().unwrap_or_default()).into();
        let (mut outcome, mut fresh, mut names, last_seen) =
            (Outcome::Done, Vec::new(), BTreeSet::new(), Timestamp::now());
        for entry in entries {
            let Ok(entry) = entry.map_err(|cause| outcome = crate::inputs::complain(&path, cause)) else {
                continue;
            };
            let (name, version) = identify(&entry.xml);
            // Of two with one name, the first is the newer.
            match self.memory.entries.get_mut(&name).filter(|known| known.version == version) {
                _ if !names.insert(name) => {}
                Some(known) => known.last_seen = last_seen,
                None => fresh.push((entry, name, version)),
            }
        }
        for (Record { xml, line, .. }, name, version) in fresh.into_iter().rev() {
            let published =
                self.publish((Origin { path: path.clone(), line }, xml), name, client, out).await?;
            outcome = if published.is_some() { outcome } else { Outcome::Failed };
            let published =
                published.or(self.memory.entries.get(&name).and_then(|earlier| earlier.published));
            self.memory.entries.insert(name, Entry { version, published, last_seen });
        }
        self.memory.entries.retain(|_, entry| last_seen.duration_since(entry.last_seen) < MEMORY);
        Ok(outcome)
    }
}

impl Source for Feed {
    async fn round(&mut self, client: &Client, out: &mut Output) -> Result<Outcome> {
        let Some((body, [etag, last_modified])) = self.fetch().await.context("cannot fetch the feed")? else {
            return Ok(Outcome::Done);
        };
        let outcome = self.take(self.entries(&body).context("cannot read the feed")?, client, out).await;
        // Otherwise the rest would wait for the feed to change.
        if outcome.is_ok() {
            (self.memory.etag, self.memory.last_modified) = (etag, last_modified);
        }
        write_whole(&self.file, &serde_json::to_vec(&self.memory)?).and(outcome)
    }

    fn pause(&self) -> Duration {
        self.interval
    }
}
