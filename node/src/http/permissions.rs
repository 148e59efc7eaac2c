//! Holds each request's token against what its route needs.

use axum::{
    extract::{MatchedPath, Request},
    http::Method,
};

use super::{
    connections::Caller,
    route::Route,
    tokens::{Access, Credential, Tokens},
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

    pub(super) fn check(&self, request: &Request, tokens: &Tokens, caller: &Caller) -> Result<Access, Error> {
        let needed =
            Some(self.needed(request)).filter(|&it| it != Access::Public).unwrap_or(Access::ReadOnly);
        if needed == Access::Anybody {
            return Ok(needed);
        }
        let credential = tokens.credential(request)?;
        *caller.credential.lock() = Some(credential);
        let access = if let Credential::Token(_, access) = credential { access } else { Access::Full };
        if access == needed || access == Access::Full || needed == Access::AnyToken {
            return Ok(access);
        }
        let kind = if access == Access::ReadOnly { "read-only" } else { "publish" };
        let complaint = format!("a {kind} token may not {} {}", request.method(), request.uri().path());
        Err(Error::new(ErrorCode::NotPermitted, complaint))
    }
}
