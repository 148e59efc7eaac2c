//! What every request passes before its handler.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{
    connection_limit::Slot,
    origins,
    origins::AllowedOrigins,
    permissions::Permissions,
    request::{decompressed, discard, header_lossy},
    settings::Settings,
    tls::Tls,
    tokens::{Access, Tokens},
};
use crate::{Error, ErrorCode, NodeId};

pub(super) struct Guard {
    id: NodeId,
    origins: AllowedOrigins,
    tokens: Tokens,
    permissions: Permissions,
}

impl Guard {
    pub(super) fn new(
        id: NodeId,
        settings: &Settings,
        tls: Option<Tls>,
        permissions: Permissions,
    ) -> Result<Self, Error> {
        Ok(Self {
            id,
            origins: AllowedOrigins::new(settings, tls)?,
            tokens: Tokens::new(settings)?,
            permissions,
        })
    }

    fn access(&self, request: &Request) -> Result<Access, Error> {
        // After a crash, a data folder's `api` file may name a port that another node has since taken.
        if let Some(meant) = header_lossy(request.headers(), "netx-node")
            && meant.parse() != Ok(self.id)
        {
            let complaint = format!("this address is now served by node {:.8}, not by {meant:.8}", self.id);
            return Err(Error::new(ErrorCode::WrongNode, complaint));
        }
        self.permissions.check(request, &self.tokens)
    }

    /// The answer, if the request is to go no further.
    fn intercept(&self, request: &mut Request, slot: &Slot) -> Option<Response> {
        let origin = self.origins.check(request.headers());
        if self.permissions.needed(request) == Access::Public
            && (origin.is_err() || self.access(request).is_err())
        {
            request.extensions_mut().insert(Access::Anybody);
            return None;
        }
        if let Err(refusal) = origin {
            return Some(refusal.into_response());
        }
        if let Some(consent) = origins::preflight(request) {
            return Some(consent);
        }
        match self.access(request) {
            // A stranger takes no slot from those with a token.
            Ok(Access::Anybody) => return None,
            Ok(access) => request.extensions_mut().insert(access),
            Err(refusal) => return Some(refusal.into_response()),
        };
        let refusal = slot.claim().err()?;
        Some((StatusCode::SERVICE_UNAVAILABLE, [(header::CONNECTION, "close")], refusal).into_response())
    }
}

pub(super) async fn admit(
    State(guard): State<Arc<Guard>>,
    Extension(slot): Extension<Arc<Slot>>,
    mut request: Request,
    next: Next,
) -> Response {
    let guest = guard.origins.guest(request.headers());
    let mut response = match guard.intercept(&mut request, &slot) {
        None => next.run(decompressed(request)).await,
        Some(answer) => {
            discard(request.into_body().into_data_stream());
            answer
        }
    };
    let headers = response.headers_mut();
    if let Some(origin) = guest {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    // A document opened in a browser is another node's text, and must not run scripts from this origin.
    headers
        .entry(header::CONTENT_SECURITY_POLICY)
        .or_insert(HeaderValue::from_static("default-src 'none'; sandbox"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
