//! Finds a running node, and calls its HTTP API.

pub(crate) mod consumer;
pub(crate) mod handlers;
pub(crate) mod names;
pub(crate) mod recent;
mod trust;
pub(crate) mod worker;

use std::{fs, io, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use netx::DocumentId;
use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::Common;

const CONNECT_WAIT: Duration = Duration::from_secs(10);
/// Well short of when a node closes an idle connection, which a request might otherwise just meet.
const IDLE_MAX: Duration = Duration::from_secs(15);
/// How long a node may take to begin or to finish a reply that is not a stream.
pub(crate) const REPLY_WAIT: Duration = Duration::from_secs(300);

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
}

/// The node is not there, which may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Disconnected(pub(crate) String);

/// The body of a refusal.
#[derive(Deserialize)]
pub(crate) struct Refusal {
    pub(crate) error: netx::Error,
}

impl Client {
    pub(crate) fn find(common: &Common) -> Result<Self> {
        let mut headers = HeaderMap::new();
        let mut token = common.token.clone();
        let mut trusted = None;
        let base = if let Some(url) = &common.url {
            let base = parse(url)?;
            if base.scheme() == "https" {
                trusted = common.tls_ca.as_deref().map(trust::read).transpose()?;
            } else {
                ensure!(common.tls_ca.is_none(), "--tls-ca needs a --url that begins with https://");
            }
            base
        } else {
            let folder = common.folder()?;
            let url = read(&folder, "api")?.with_context(|| {
                Disconnected(format!(
                    "no node is running on the data folder {}: start one with `netx node`",
                    folder.display()
                ))
            })?;
            if let Some(id) = read(&folder, "id")? {
                headers.insert("netx-node", id.parse()?);
            }
            for file in ["token", "api.token"] {
                token = token.or(read(&folder, file)?.filter(|token| !token.is_empty()));
            }
            let base = parse(&url)?;
            if base.scheme() == "https" {
                let path = folder.join("api.der");
                let own = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
                trusted = Some(vec![own.into()]);
            }
            base
        };
        if let Some(token) = token.filter(|token| !token.is_empty()) {
            let mut value: HeaderValue =
                format!("Bearer {token}").parse().context("the token is not printable")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        // The token and the documents go to the node and nowhere else.
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).pool_idle_timeout(IDLE_MAX);
        let http = match trusted {
            Some(certificates) => http.tls_backend_preconfigured(trust::only(certificates)?),
            None if base.scheme() == "https" => http,
            // Loading the system's certificates takes time, and fails where there are none.
            None => http.tls_certs_only([]),
        };
        Ok(Self { http: http.default_headers(headers).connect_timeout(CONNECT_WAIT).build()?, base })
    }

    /// A request to a route below `/v1`. Each segment is escaped, so a name cannot reach another route.
    pub(crate) fn request(&self, method: Method, route: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().push("v1").extend(route);
        self.http.request(method, url)
    }

    /// Sends a request, and returns a reply that has begun well. A refusal becomes a [`netx::Error`].
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let reply = tokio::time::timeout(REPLY_WAIT, self.send_patiently(request)).await;
        reply.with_context(|| Disconnected(format!("no answer from the node at {}", self.base)))?
    }

    /// The same, for work that may take any time.
    pub(crate) async fn send_patiently(&self, request: RequestBuilder) -> Result<Response> {
        let reply = request.send().await.map_err(anyhow::Error::from).map_err(|error| {
            let cause = error.root_cause().to_string();
            if cause.contains("peer certificate") {
                anyhow!("the node at {} is not trusted ({cause}): see --tls-ca", self.base)
            } else {
                Disconnected(format!("no answer from the node at {}: {cause}", self.base)).into()
            }
        })?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        match reply.json::<Refusal>().await {
            Ok(refusal) => Err(refusal.error.into()),
            Err(_) => bail!("{} answered {status}, and not as a netx node does", self.base),
        }
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(self.send(request.timeout(REPLY_WAIT)).await?).await
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self, reply: Response) -> Result<T> {
        reply.json().await.with_context(|| format!("cannot read the answer from {}", self.base))
    }

    pub(crate) async fn status(&self) -> Result<netx::Status> {
        self.call(self.request(Method::GET, &["status"])).await
    }

    pub(crate) async fn document(&self, id: DocumentId) -> Result<bytes::Bytes> {
        let request = self.request(Method::GET, &["documents", &id.to_string()]).timeout(REPLY_WAIT);
        self.send(request).await?.bytes().await.context("the document broke off")
    }
}

/// Labels as parameters, such as `meta.K=V`.
pub(crate) fn prefixed<'a>(prefix: &str, labels: &'a [(String, String)]) -> Vec<(String, &'a str)> {
    labels.iter().map(|(key, value)| (format!("{prefix}.{key}"), value.as_str())).collect()
}

/// One parameter for each value.
pub(crate) fn repeated<'a>(name: &'a str, values: &'a [String]) -> Vec<(&'a str, &'a str)> {
    values.iter().map(|value| (name, value.as_str())).collect()
}

/// Later messages quote the address, so it must have no part that could hold a token.
fn parse(url: &str) -> Result<Url> {
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && !url.as_str().contains(['@', '?', '#']);
    let complaint = "the node's URL must be like http://127.0.0.1:4471, with any token in --token";
    Url::parse(url).ok().filter(is_plain).context(complaint)
}

fn read(folder: &Path, name: &str) -> Result<Option<String>> {
    let path = folder.join(name);
    match fs::read_to_string(&path) {
        Ok(text) => Ok(Some(text.trim().into())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// The node judges names, but these three would vanish from a URL on the way.
pub(crate) fn name(text: &str) -> Result<String> {
    ensure!(!["", ".", ".."].contains(&text), "a name needs a letter or a digit");
    Ok(text.into())
}
