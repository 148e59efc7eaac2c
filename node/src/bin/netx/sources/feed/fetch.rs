//! Asking a feed's server, as seldom and for as little as it wishes. No error quotes the URL, which may hold a key.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use netx::web_client;
use reqwest::{Response, StatusCode, Url, header, redirect::Policy};
use serde::{Deserialize, Serialize};

use crate::sources::Gone;

pub(super) const FEED_BYTES_MAX: usize = 64 << 20;
const FETCH_WAIT: Duration = Duration::from_secs(120);
/// The documents after a link wait for it no longer than this.
const LINK_WAIT: Duration = Duration::from_secs(20);
const DOCUMENT_TYPES: &str = "application/cap+xml, application/xml;q=0.9, */*;q=0.1";
const REDIRECTS_MAX: usize = 10;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
}

/// What lasts from one request to the next.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct HttpState {
    #[serde(flatten)]
    pub(super) validators: Validators,
    /// From `Retry-After`.
    not_before: Option<Timestamp>,
}

impl HttpState {
    pub(super) fn wait(&self) -> Duration {
        self.not_before
            .and_then(|time| Timestamp::now().duration_until(time).try_into().ok())
            .unwrap_or_default()
    }
}

pub(super) struct Body {
    /// After any redirects.
    pub(super) url: Url,
    pub(super) bytes: Vec<u8>,
    /// The connection ended before the rest came.
    pub(super) is_cut_off: bool,
    pub(super) charset: Option<String>,
    pub(super) validators: Validators,
}

pub(crate) struct Fetcher {
    http: reqwest::Client,
    pub(super) url: Url,
    /// If links are followed, the only sites that anything is fetched from.
    pub(super) origins: Option<Origins>,
    document_bytes_max: usize,
}

#[derive(Clone)]
pub(super) struct Origins(Vec<Url>);

impl Origins {
    pub(super) fn check(&self, url: &Url) -> Result<()> {
        let origin = url.origin();
        let is_allowed = self.0.iter().any(|allowed| allowed.origin() == origin);
        ensure!(
            is_allowed,
            "it leads to {}, which --follow-origin does not name",
            origin.ascii_serialization()
        );
        Ok(())
    }
}

pub(crate) fn address(url: &str) -> Result<Url> {
    Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("a feed's URL begins with http:// or https://")
}

async fn read(mut reply: Response, bytes_max: usize) -> Result<Body> {
    let text = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
    // Times count whole seconds, and so do many servers' tags. A second change within this one would seem to be none.
    let is_fresh = text(header::LAST_MODIFIED).is_some_and(|modified| Some(modified) == text(header::DATE));
    let validator = |name| text(name).filter(|_| !is_fresh);
    let validators =
        Validators { etag: validator(header::ETAG), last_modified: validator(header::LAST_MODIFIED) };
    let media_type = text(header::CONTENT_TYPE).and_then(|text| text.parse::<mime::Mime>().ok());
    let charset = media_type.and_then(|it| Some(it.get_param(mime::CHARSET)?.to_string()));
    let mut bytes = Vec::new();
    let is_cut_off = loop {
        match reply.chunk().await {
            Ok(Some(chunk)) => bytes.extend(chunk),
            Err(cause) if bytes.is_empty() => bail!(cause.without_url()),
            end => break end.is_err(),
        }
        ensure!(bytes.len() <= bytes_max, "it is past the limit of {bytes_max} bytes");
    };
    Ok(Body { url: reply.url().clone(), bytes, is_cut_off, charset, validators })
}

impl Fetcher {
    /// With `follows`, it fetches only from those sites and the feed's own.
    pub(crate) fn new(url: &str, follows: Option<&Vec<Url>>, document_bytes_max: usize) -> Result<Self> {
        let url = address(url)?;
        let origins = follows.map(|others| Origins([std::slice::from_ref(&url), &others[..]].concat()));
        let client = || {
            let origins = origins.clone();
            let redirects = Policy::custom(move |attempt| {
                match origins.as_ref().map_or(Ok(()), |it| it.check(attempt.url())) {
                    Ok(()) => Policy::limited(REDIRECTS_MAX).redirect(attempt),
                    Err(cause) => attempt.error(cause),
                }
            });
            web_client::builder().timeout(FETCH_WAIT).redirect(redirects)
        };
        // A system with no certificates can still read http.
        let http = client().build().or_else(|_| client().tls_certs_only([]).build())?;
        Ok(Self { http, url, origins, document_bytes_max })
    }

    /// A linked document, or with `is_page` a further page of the feed.
    pub(super) async fn follow(&self, url: &Url, is_page: bool) -> Result<Body> {
        self.origins.iter().try_for_each(|origins| origins.check(url))?;
        let request = self.http.get(url.clone());
        let request =
            if is_page { request } else { request.header(header::ACCEPT, DOCUMENT_TYPES).timeout(LINK_WAIT) };
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        ensure!(reply.status().is_success(), "it answered {}", reply.status());
        let body = read(reply, if is_page { FEED_BYTES_MAX } else { self.document_bytes_max }).await?;
        ensure!(!body.is_cut_off, "it is cut off");
        Ok(body)
    }

    /// None if the feed has not changed.
    pub(super) async fn fetch(&self, state: &mut HttpState) -> Result<Option<Body>> {
        if let Some(time) = state.not_before.filter(|_| !state.wait().is_zero()) {
            bail!("it asked to be left alone until {time:.0}");
        }
        // Splitting undoes gzip.
        let mut request = self.http.get(self.url.clone()).header(header::ACCEPT_ENCODING, "gzip");
        let Validators { etag, last_modified } = &state.validators;
        for (name, value) in [(header::IF_NONE_MATCH, etag), (header::IF_MODIFIED_SINCE, last_modified)] {
            request = value.iter().fold(request, |request, value| request.header(&name, value));
        }
        let reply = request.send().await.map_err(reqwest::Error::without_url)?;
        state.not_before =
            web_client::retry_after(&reply).and_then(|wait| Timestamp::now().checked_add(wait).ok());
        match reply.status() {
            StatusCode::NOT_MODIFIED => return Ok(None),
            StatusCode::GONE => bail!(Gone),
            status if !status.is_success() => bail!("it answered {status}"),
            _ => state.validators = Validators::default(),
        }
        read(reply, FEED_BYTES_MAX).await.map(Some)
    }
}
