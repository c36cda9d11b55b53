//! Reads the tables that loggers, historians and spreadsheets save.
//!
//! A file is read twice. [`Import::plan`] finds its layout in the first rows and settles, from whole columns, all that
//! those leave open. Only then does [`Import::run`] turn it into samples, so a file that is refused writes nothing.
//!
//! ```
//! use annal_import::{DryRun, Import, Options};
//!
//! let file = tempfile::NamedTempFile::new()?;
//! std::fs::write(&file, "Zeit (UTC);Druck [bar]\n31.01.2024 08:00;1,5\n31.01.2024 08:01;Bad\n")?;
//! let options = Options { prefix: Some("root.plant".parse()?), ..Options::default() };
//! let reports = Import::plan(file.path(), &options, &|_| ())?.run(&DryRun, &|_| ())?;
//!
//! let point = &reports[0].points[0];
//! assert_eq!(point.series.name.to_string(), "root.plant.Druck");
//! assert_eq!((point.series.settings.unit.as_deref(), point.samples, point.not_good), (Some("bar"), 2, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cells;
mod convert;
mod error;
mod exported;
mod import;
mod influx;
mod layout;
mod marks;
mod number;
mod options;
mod parallel;
mod plan;
mod quality;
mod report;
mod rows;
mod source;
mod survey;
mod time;
mod timeline;
mod vocabulary;
mod walk;

pub use crate::error::Error;
pub use crate::import::{DryRun, Import, Sink, SinkError};
pub use crate::influx::LineContext;
pub use crate::number::Mark;
pub use crate::options::{Options, encoding_named};
pub use crate::report::{FirstRow, Lines, Listed, PointReport, Report};
pub use crate::time::{DateOrder, TimeUnit, zone_named};
