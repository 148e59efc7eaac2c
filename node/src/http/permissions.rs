//! Holds each request's token against what its route needs.

use axum::{
    extract::{MatchedPath, Request},
    http::Method,
};

use super::{
    route::Route,
    tokens::{Access, Tokens},
};
use crate::{Error, ErrorCode};

/// What each route needs.
pub(super) struct Permissions(Vec<(Method, &'static str, Access)>);

impl Permissions {
    pub(super) fn of(routes: &[Route]) -> Self {
        Self(routes.iter().map(|route| (route.method.clone(), route.path, route.needs)).collect())
    }

    pub(super) fn needed(&self, request: &Request) -> Access {
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        let path = request.extensions().get().map(MatchedPath::as_str);
        self.0
            .iter()
            .find(|route| route.0 == method && Some(route.1) == path)
            .map_or(Access::Full, |route| route.2)
    }

    pub(super) fn check(&self, request: &Request, tokens: &Tokens) -> Result<Access, Error> {
        let needed =
            Some(self.needed(request)).filter(|&it| it != Access::Public).unwrap_or(Access::ReadOnly);
        let access = if needed == Access::Anybody { needed } else { tokens.access(request)? };
        if access == needed || access == Access::Full {
            return Ok(access);
        }
        let kind = if access == Access::ReadOnly { "read-only" } else { "publish" };
        let complaint = format!("a {kind} token may not {} {}", request.method(), request.uri().path());
        Err(Error::new(ErrorCode::NotPermitted, complaint))
    }
}
