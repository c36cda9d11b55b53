//! Why an import stops.

/// Why a file cannot be imported. The caller names the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It holds no table of samples.
    #[error("{0}")]
    NoTable(String),
    /// It is broken, or can be read in more than one way. The message names the option that helps, if one does.
    #[error("{0}")]
    Unreadable(String),
    /// It cannot be read from its disk, or unpacked.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is a broken workbook.
    #[error("the workbook is broken: {0}")]
    Workbook(#[from] calamine::XlsxError),
    /// It is a broken Parquet file.
    #[error(transparent)]
    Parquet(#[from] parquet::errors::ParquetError),
    /// The sink failed.
    #[error(transparent)]
    Sink(crate::SinkError),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

macro_rules! unreadable {
    ($($message:tt)*) => { $crate::Error::Unreadable(format!($($message)*)) };
}
pub(crate) use unreadable;
