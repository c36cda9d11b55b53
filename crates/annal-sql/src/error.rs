//! Why a statement or call failed, under IoTDB's status codes.

use std::fmt::{self, Display};

use annal_model::InvalidPath;
use annal_store::Remedy;

/// The result of a statement or call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed statement or call.
#[derive(Clone, Debug)]
pub struct Error {
    /// Its kind.
    pub code: Code,
    /// Its cause, and where there is one, its place in the statement.
    pub message: String,
    /// The byte of the statement that is at fault, until the message names it.
    at: Option<usize>,
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Code {
    Unsupported,
    WrongEndpoint,
    Malformed,
    Damaged,
    NoSuchDatabase,
    DatabaseExists,
    SeriesExists,
    AliasExists,
    /// The rest of the write was stored.
    PartlyRefused,
    NoSuchPath,
    IllegalPath,
    Overloaded,
    Unavailable,
    /// The rest of the write was stored.
    Expired,
    Syntax,
    Semantic,
    OverLimit,
    TimedOut,
    WrongPassword,
    NoSession,
    Forbidden,
}

impl Code {
    /// IoTDB's number for it.
    pub fn number(self) -> i32 {
        match self {
            Self::Unsupported => 300,
            Self::WrongEndpoint => 301,
            Self::Malformed => 303,
            Self::Damaged => 305,
            Self::NoSuchDatabase => 500,
            Self::DatabaseExists => 501,
            Self::SeriesExists => 503,
            Self::AliasExists => 505,
            Self::PartlyRefused => 507,
            Self::NoSuchPath => 508,
            Self::IllegalPath => 509,
            Self::Overloaded | Self::Unavailable => 606,
            Self::Expired => 607,
            Self::Syntax => 700,
            Self::Semantic => 701,
            Self::OverLimit | Self::TimedOut => 708,
            Self::WrongPassword => 801,
            Self::NoSession => 802,
            Self::Forbidden => 803,
        }
    }

    /// An error of this kind.
    pub fn because(self, message: impl Display) -> Error {
        Error { code: self, message: message.to_string(), at: None }
    }

    pub(crate) fn at(self, byte: usize, message: impl Display) -> Error {
        Error { at: Some(byte), ..self.because(message) }
    }
}

impl Error {
    pub(crate) fn placed_in(mut self, statement: &str) -> Self {
        if let Some(before) = self.at.take().and_then(|byte| statement.get(..byte)) {
            let line = 1 + before.matches('\n').count();
            let column = 1 + before.chars().rev().take_while(|&it| it != '\n').count();
            self.message = format!("line {line}, column {column}: {}", self.message);
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<annal_store::Error> for Error {
    fn from(error: annal_store::Error) -> Self {
        let code = match error.remedy() {
            Remedy::FixRequest | Remedy::Conflict => Code::Malformed,
            Remedy::Forbidden => Code::Forbidden,
            Remedy::Retry if matches!(error, annal_store::Error::Overloaded) => Code::Overloaded,
            Remedy::Retry => Code::Unavailable,
            Remedy::Repair => Code::Damaged,
        };
        code.because(error)
    }
}

impl From<InvalidPath> for Error {
    fn from(error: InvalidPath) -> Self {
        Code::IllegalPath.because(error)
    }
}
