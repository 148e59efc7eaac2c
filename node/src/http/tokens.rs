//! What a request's token entitles it to.

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderMap, Method},
};

use super::{
    request::header_lossy,
    settings::{Settings, bad_setting},
};
use crate::{Error, ErrorCode};

/// All that a read-only token may ask for. A route that is not listed needs the full token, even for `GET`.
const READING: &[(Method, &str)] = &[
    (Method::GET, "/v1/documents/{id}"),
    (Method::GET, "/v1/documents/{id}/trace"),
    (Method::POST, "/v1/query"),
    (Method::GET, "/v1/search"),
    (Method::GET, "/v1/subscriptions"),
    (Method::GET, "/v1/subscriptions/{name}"),
    // Its handler refuses to make such a reader the consumer.
    (Method::GET, "/v1/subscriptions/{name}/events"),
    (Method::GET, "/v1/collections"),
    (Method::GET, "/v1/members"),
    (Method::GET, "/v1/resolve"),
    (Method::GET, "/v1/status"),
    (Method::GET, "/v1/health"),
];

/// Every request that reaches a handler has one among its extensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Full,
    ReadOnly,
}

impl Access {
    pub(super) fn check(self, request: &Request) -> Result<(), Error> {
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        let route = request.extensions().get().map(MatchedPath::as_str);
        if self == Self::Full || READING.iter().any(|(verb, path)| verb == method && Some(*path) == route) {
            return Ok(());
        }
        let complaint = format!("a read-only token may not {method} {}", request.uri().path());
        Err(Error::new(ErrorCode::NotPermitted, complaint))
    }
}

/// Hashes, which compare in constant time. With none, whoever can connect has full access.
pub(super) struct Tokens(Vec<(blake3::Hash, Access)>);

impl Tokens {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let Settings { token, read_tokens, .. } = settings;
        let full = token.iter().map(|token| (token, Access::Full));
        let all = full.chain(read_tokens.iter().map(|token| (token, Access::ReadOnly)));
        Err(bad_setting(if token.is_none() && !settings.on_loopback() {
            "HTTP on any address but loopback needs a token (--token or NETX_TOKEN)"
        } else if token.is_none() && !read_tokens.is_empty() {
            "a read-only token needs a full one beside it (--token), or it would restrict nobody"
        } else if token.as_ref().is_some_and(|token| read_tokens.contains(token)) {
            "a read-only token must differ from the full one"
        } else if !all.clone().all(|(token, _)| token.bytes().all(|byte| byte.is_ascii_graphic())) {
            "a token is printable ASCII with no spaces"
        } else {
            return Ok(Self(all.map(|(token, access)| (blake3::hash(token.as_bytes()), access)).collect()));
        }))
    }

    pub(super) fn access(&self, headers: &HeaderMap) -> Result<Access, Error> {
        if self.0.is_empty() {
            return Ok(Access::Full);
        }
        let refusal = |complaint| Error::new(ErrorCode::Unauthorized, complaint);
        match header_lossy(headers, "authorization").as_deref().and_then(|value| value.split_once(' ')) {
            Some((scheme, shown)) if scheme.eq_ignore_ascii_case("bearer") => {
                let shown = blake3::hash(shown.trim().as_bytes());
                let known = self.0.iter().find(|(token, _)| *token == shown);
                known.map(|(_, access)| *access).ok_or_else(|| refusal("the token is not this node's"))
            }
            _ => Err(refusal("this node needs its token, as `Authorization: Bearer TOKEN`")),
        }
    }
}
