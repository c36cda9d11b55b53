//! Why a read fails.

/// The result of a read.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a read.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request makes no sense, or is past a limit.
    #[error("{0}")]
    Invalid(String),
    /// Nobody waits for the answer.
    #[error("the read was cancelled")]
    Cancelled,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] annal_store::Error),
}
