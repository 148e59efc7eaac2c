//! What a request's token entitles it to.

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderMap, Method},
};

use super::{
    request::header_lossy,
    route::Route,
    settings::{Settings, bad_setting},
};
use crate::{Error, ErrorCode};

/// What a route needs, or a request has. Each request that reaches a handler has one among its extensions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Anybody,
    ReadOnly,
    Full,
}

/// What each route needs.
pub(super) struct Rights(Vec<(Method, &'static str, Access)>);

impl Rights {
    pub(super) fn of(routes: &[Route]) -> Self {
        Self(routes.iter().map(|route| (route.method.clone(), route.path, route.needs)).collect())
    }

    pub(super) fn check(&self, request: &Request, tokens: &Tokens) -> Result<Access, Error> {
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        let path = request.extensions().get().map(MatchedPath::as_str);
        let route = self.0.iter().find(|route| route.0 == method && Some(route.1) == path);
        let needed = route.map_or(Access::Full, |route| route.2);
        let access = if needed == Access::Anybody { needed } else { tokens.access(request.headers())? };
        if access >= needed {
            return Ok(access);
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

    fn access(&self, headers: &HeaderMap) -> Result<Access, Error> {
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
