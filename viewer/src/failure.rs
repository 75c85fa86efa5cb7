//! Why a request could not be answered.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use recshard::ErrorKind;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A status, and a message that the page shows as text.
pub struct Failure(pub StatusCode, pub String);

impl Failure {
    pub fn not_found(message: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, message.into())
    }
}

impl From<recshard::Error> for Failure {
    fn from(error: recshard::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::OutOfRange => StatusCode::NOT_FOUND,
            ErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ErrorKind::Io => StatusCode::BAD_GATEWAY,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self(status, error.to_string())
    }
}

impl From<recshard_convert::Error> for Failure {
    fn from(error: recshard_convert::Error) -> Self {
        match error.library_error() {
            Some(cause) => cause.clone().into(),
            None => Self(StatusCode::BAD_REQUEST, error.to_string()),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
