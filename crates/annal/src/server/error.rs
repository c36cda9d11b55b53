//! A failed request: its status, its body in Prometheus's shape, and the reason that it is counted under.

use std::fmt::Display;

use annal_store::Remedy;
use annal_wire::compression;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// Its response carries a copy as an extension, for [`super::traffic`] to count.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Malformed,
    /// The valid part was stored.
    PartlyRefused,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    Conflict,
    /// An object is not the one that `If-Match` names.
    Changed,
    OutOfRange,
    TooLarge,
    UnsupportedMedia,
    ReplyTooLarge,
    QueryFailed,
    TimedOut,
    Cancelled,
    Damaged,
    Internal,
    Overloaded,
    Stalled,
    /// The disk is full or failing, or the server is starting or stopping.
    Unavailable,
}

impl Reason {
    pub const ALL: [Self; 20] = {
        use Reason::*;
        [
            Malformed,
            PartlyRefused,
            Unauthorized,
            Forbidden,
            NotFound,
            WrongMethod,
            Conflict,
            Changed,
            OutOfRange,
            TooLarge,
            UnsupportedMedia,
            ReplyTooLarge,
            QueryFailed,
            TimedOut,
            Cancelled,
            Damaged,
            Internal,
            Overloaded,
            Stalled,
            Unavailable,
        ]
    };

    /// The label in `/metrics`, the status, and Prometheus's `errorType`.
    fn parts(self) -> (&'static str, StatusCode, &'static str) {
        match self {
            Self::Malformed => ("malformed", StatusCode::BAD_REQUEST, "bad_data"),
            Self::PartlyRefused => ("partly_refused", StatusCode::BAD_REQUEST, "bad_data"),
            Self::Unauthorized => ("unauthorized", StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::Forbidden => ("forbidden", StatusCode::FORBIDDEN, "forbidden"),
            Self::NotFound => ("not_found", StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod => ("wrong_method", StatusCode::METHOD_NOT_ALLOWED, "bad_data"),
            Self::Conflict => ("conflict", StatusCode::CONFLICT, "conflict"),
            Self::Changed => ("changed", StatusCode::PRECONDITION_FAILED, "bad_data"),
            Self::OutOfRange => ("out_of_range", StatusCode::RANGE_NOT_SATISFIABLE, "bad_data"),
            Self::TooLarge => ("too_large", StatusCode::PAYLOAD_TOO_LARGE, "bad_data"),
            Self::UnsupportedMedia => ("unsupported_media", StatusCode::UNSUPPORTED_MEDIA_TYPE, "bad_data"),
            Self::ReplyTooLarge => ("reply_too_large", StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            Self::QueryFailed => ("query_failed", StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            Self::TimedOut => ("timed_out", StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            Self::Cancelled => ("cancelled", StatusCode::from_u16(499).expect("it is a status"), "canceled"),
            Self::Damaged => ("damaged", StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Self::Internal => ("internal", StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Self::Overloaded => ("overloaded", StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            // Not 408, after which Prometheus would drop the samples.
            Self::Stalled => ("stalled", StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            Self::Unavailable => ("unavailable", StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }

    pub fn name(self) -> &'static str {
        self.parts().0
    }
}

impl ApiError {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// For work whose thread panicked, which has printed why.
    pub fn panicked() -> Self {
        Self::new(Reason::Internal, "the request met a bug in annal; the server's log has the details")
    }
}

impl Display for ApiError {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (_, status, error_type) = self.reason.parts();
        let body = serde_json::json!({"status": "error", "errorType": error_type, "error": self.message});
        let headers =
            [(header::CONTENT_TYPE, "application/json"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let mut response = (status, headers, body.to_string()).into_response();
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, r#"Basic realm="annal""#)),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}

impl From<annal_store::Error> for ApiError {
    fn from(error: annal_store::Error) -> Self {
        let reason = match error.remedy() {
            Remedy::FixRequest if matches!(error, annal_store::Error::Expired(_)) => Reason::PartlyRefused,
            Remedy::FixRequest => Reason::Malformed,
            Remedy::Forbidden => Reason::Forbidden,
            Remedy::Conflict if matches!(error, annal_store::Error::Taken(_)) => Reason::Conflict,
            Remedy::Conflict => {
                return Self::new(Reason::Conflict, format!("{error}: overwrite=true, or on_conflict=next"));
            }
            Remedy::Retry if matches!(error, annal_store::Error::Overloaded) => Reason::Overloaded,
            Remedy::Retry => Reason::Unavailable,
            Remedy::Repair => Reason::Damaged,
        };
        Self::new(reason, error)
    }
}

impl From<compression::Error> for ApiError {
    fn from(error: compression::Error) -> Self {
        let too_large = matches!(error, compression::Error::TooLarge { .. });
        Self::new(if too_large { Reason::TooLarge } else { Reason::Malformed }, error)
    }
}

/// Runs `work` on a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| ApiError::panicked())
}
