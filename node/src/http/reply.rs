//! Errors as HTTP replies.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Error, ErrorCode};

#[derive(Serialize, JsonSchema)]
pub(super) struct Refusal {
    error: Error,
}

fn status_of(code: ErrorCode) -> StatusCode {
    use ErrorCode::*;
    match code {
        BadRequest | BadDocument | BadFilter | BadQuery | UnknownEvent | BadSetting | BadTicket => {
            StatusCode::BAD_REQUEST
        }
        Unauthorized => StatusCode::UNAUTHORIZED,
        NotPublisher | NotPermitted | ForeignOrigin => StatusCode::FORBIDDEN,
        UnknownDocument | UnknownSubscription | UnknownCollection | UnknownNode | UnknownRoute => {
            StatusCode::NOT_FOUND
        }
        MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        HasConsumer | SubscriptionDiffers => StatusCode::CONFLICT,
        LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
        QuotaExceeded => StatusCode::TOO_MANY_REQUESTS,
        WrongNode => StatusCode::MISDIRECTED_REQUEST,
        Storage | FolderInUse | Other => StatusCode::INTERNAL_SERVER_ERROR,
        NotInForce | Unreachable | Stopped => StatusCode::SERVICE_UNAVAILABLE,
        DiskFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

#[doc(hidden)]
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let code = self.code();
        let mut response = (status_of(code), Json(Refusal { error: self })).into_response();
        response.extensions_mut().insert(code);
        if code == ErrorCode::Unauthorized {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
