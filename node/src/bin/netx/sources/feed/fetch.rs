//! Asking a feed's server, as seldom and for as little as it wishes. No error quotes the URL, which may hold a key.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use netx::web_client;
use reqwest::{StatusCode, Url, header};
use serde::{Deserialize, Serialize};

use crate::sources::Gone;

pub(super) const FEED_BYTES_MAX: usize = 64 << 20;
const FETCH_WAIT: Duration = Duration::from_secs(120);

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
    pub(super) bytes: Vec<u8>,
    pub(super) charset: Option<String>,
    pub(super) validators: Validators,
}

pub(super) struct Fetcher {
    http: reqwest::Client,
    pub(super) url: Url,
}

impl Fetcher {
    pub(super) fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("a feed's URL begins with http:// or https://")?;
        let client = || web_client::builder().timeout(FETCH_WAIT);
        // A system with no certificates can still read http.
        Ok(Self { http: client().build().or_else(|_| client().tls_certs_only([]).build())?, url })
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
        let mut reply = request.send().await.map_err(reqwest::Error::without_url)?;
        state.not_before =
            web_client::retry_after(&reply).and_then(|wait| Timestamp::now().checked_add(wait).ok());
        match reply.status() {
            StatusCode::NOT_MODIFIED => return Ok(None),
            StatusCode::GONE => bail!(Gone),
            status if !status.is_success() => bail!("it answered {status}"),
            _ => state.validators = Validators::default(),
        }
        let text = |name| Some(reply.headers().get(name)?.to_str().ok()?.to_owned());
        let validators = Validators { etag: text(header::ETAG), last_modified: text(header::LAST_MODIFIED) };
        let media_type = text(header::CONTENT_TYPE).and_then(|text| text.parse::<mime::Mime>().ok());
        let charset = media_type.and_then(|it| Some(it.get_param(mime::CHARSET)?.to_string()));
        let mut bytes = Vec::new();
        while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
            bytes.extend(chunk);
            ensure!(bytes.len() <= FEED_BYTES_MAX, "it is past the limit of {FEED_BYTES_MAX} bytes");
        }
        Ok(Some(Body { bytes, charset, validators }))
    }
}
