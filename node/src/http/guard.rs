//! What every request passes before its handler.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{
    connections::Caller,
    origins,
    origins::AllowedOrigins,
    permissions::Permissions,
    reload::Guards,
    request::{decompressed, discard, header_lossy},
    routes,
    settings::Settings,
    tls::Tls,
    tokens::{Access, Tokens},
};
use crate::{Error, ErrorCode, NodeId};

pub(super) struct Guard {
    id: NodeId,
    origins: AllowedOrigins,
    pub(super) tokens: Tokens,
    pub(super) tls: Option<Tls>,
    permissions: Permissions,
}

impl Guard {
    pub(super) fn new(id: NodeId, settings: &Settings) -> Result<Self, Error> {
        let tls = Tls::load(settings)?;
        Ok(Self {
            id,
            origins: AllowedOrigins::new(settings, tls.clone())?,
            tokens: Tokens::new(settings)?,
            tls,
            permissions: Permissions::of(&routes::all()),
        })
    }

    fn access(&self, request: &Request, caller: &Caller) -> Result<Access, Error> {
        // After a crash, a data folder's `api` file may name a port that another node has since taken.
        if let Some(meant) = header_lossy(request.headers(), "netx-node")
            && meant.parse() != Ok(self.id)
        {
            let complaint = format!("this address is now served by node {:.8}, not by {meant:.8}", self.id);
            return Err(Error::new(ErrorCode::WrongNode, complaint));
        }
        self.permissions.check(request, &self.tokens, caller)
    }

    /// The answer, if the request is to go no further.
    fn intercept(&self, request: &mut Request, caller: &Caller) -> Option<Response> {
        let origin = self.origins.check(request.headers());
        if self.permissions.needed(request) == Access::Public
            && (origin.is_err() || self.access(request, caller).is_err())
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
        match self.access(request, caller) {
            // A stranger takes no slot from those with a token.
            Ok(Access::Anybody) => return None,
            Ok(access) => request.extensions_mut().insert(access),
            Err(refusal) => return Some(refusal.into_response()),
        };
        let refusal = caller.slot.claim().err()?;
        Some((StatusCode::SERVICE_UNAVAILABLE, [(header::CONNECTION, "close")], refusal).into_response())
    }
}

pub(super) async fn admit(
    State(guards): State<Arc<Guards>>,
    Extension(caller): Extension<Arc<Caller>>,
    mut request: Request,
    next: Next,
) -> Response {
    let guard = guards.current();
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let guest = guard.origins.guest(request.headers());
    let mut response = match guard.intercept(&mut request, &caller) {
        None => next.run(decompressed(request)).await,
        Some(answer) => {
            discard(request.into_body().into_data_stream());
            answer
        }
    };
    // A path or a message may quote what the client sent, which may be a secret.
    if let Some(code) = response.extensions().get::<ErrorCode>() {
        let route = route.as_ref().map_or("an unknown route", MatchedPath::as_str);
        tracing::warn!("refused {method} {route} from {}: {} ({code:?})", caller.address, response.status());
    }
    let headers = response.headers_mut();
    if let Some(origin) = guest {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("Netx-Complete, Netx-Next"),
        );
    }
    headers.append(header::VARY, HeaderValue::from_static("Origin"));
    // A document opened in a browser is another node's text, and must not run scripts from this origin.
    headers
        .entry(header::CONTENT_SECURITY_POLICY)
        .or_insert(HeaderValue::from_static("default-src 'none'; sandbox"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
