//! Why a query has no answer.

use std::fmt;

/// The result of parsing or running a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A place in a query's text, counted from 1 as Prometheus does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: usize,
    /// The byte in that line.
    pub column: usize,
}

impl Position {
    pub(crate) fn of(text: &str, offset: usize) -> Self {
        let before = &text[..offset];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self { line: before.matches('\n').count() + 1, column: offset - line_start + 1 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// A failure to parse or run a query.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("{position}: parse error: {message}")]
    Syntax { position: Position, message: String },
    #[error("{position}: parse error: {feature} is experimental in Prometheus, and annal does not have it")]
    Experimental { position: Position, feature: String },
    #[error("{0}")]
    Request(String),
    #[error("{0}")]
    Execution(String),
    #[error("vector cannot contain metrics with the same labelset")]
    SameLabels { labels: String },
    #[error(
        "query processing would take more than the {limit_bytes} bytes of memory that queries may use \
         (max_query_memory); select fewer series, or use a shorter range or a longer step, in subqueries too"
    )]
    Memory { limit_bytes: usize },
    #[error("query timed out in expression evaluation")]
    Timeout,
    #[error("query was canceled in expression evaluation")]
    Cancelled,
    #[error(transparent)]
    Store(#[from] annal_store::Error),
}

impl Error {
    /// The `errorType` of Prometheus's HTTP API.
    pub fn error_type(&self) -> &'static str {
        match self {
            Self::Syntax { .. } | Self::Experimental { .. } | Self::Request(_) => "bad_data",
            Self::Execution(_) | Self::SameLabels { .. } | Self::Memory { .. } => "execution",
            Self::Timeout => "timeout",
            Self::Cancelled => "canceled",
            Self::Store(_) => "internal",
        }
    }

    /// The message, followed by the cause and the remedy where Prometheus's wording gives none.
    pub fn explained(&self) -> String {
        match self {
            Self::SameLabels { labels } => format!(
                "{self}: several series end up as {labels}; keep a label that tells them apart, or if only \
                 their names do, copy those with label_replace(..., \"metric\", \"$1\", \"__name__\", \"(.+)\")"
            ),
            _ => self.to_string(),
        }
    }

    /// Where the query's text is wrong, if it is.
    pub fn position(&self) -> Option<Position> {
        match self {
            Self::Syntax { position, .. } | Self::Experimental { position, .. } => Some(*position),
            _ => None,
        }
    }

    pub(crate) fn syntax(text: &str, offset: usize, message: impl ToString) -> Self {
        Self::Syntax { position: Position::of(text, offset), message: message.to_string() }
    }

    pub(crate) fn experimental(text: &str, offset: usize, feature: impl ToString) -> Self {
        Self::Experimental { position: Position::of(text, offset), feature: feature.to_string() }
    }

    pub(crate) fn same_labels(encoded: &str) -> Self {
        Self::SameLabels { labels: crate::labels::show(encoded) }
    }
}
