//! Errors as HTTP replies.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{Error, ErrorCode};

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
        WrongNode => StatusCode::MISDIRECTED_REQUEST,
        Storage | FolderInUse | Other => StatusCode::INTERNAL_SERVER_ERROR,
        NotInForce | Unreachable | Stopped => StatusCode::SERVICE_UNAVAILABLE,
        DiskFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (status_of(self.code()), Json(json!({ "error": self }))).into_response();
        if self.code() == ErrorCode::Unauthorized {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
