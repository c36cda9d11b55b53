//! A historian's reads of a store: raw, interpolated, plot, and the aggregates of OPC UA Part 13.
//!
//! A [`Reader`] reads one [`Series`] at a time. Its memory does not grow with the samples that it visits,
//! and it takes a slice's summary in place of its samples wherever that gives the same answer.
//!
//! ```
//! use annal_historian::{Aggregate, Function, Intervals, Reader, Series};
//! use annal_model::{Labels, Quality, Samples, Timestamp, Value};
//! use annal_store::{Batch, Options, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), Options::default())?;
//! let id = store.series(&Labels::from([("__name__", "valve")]))?;
//! let mut batch = Batch::default();
//! for (time, open) in [(0, 10), (90, 100), (100, 100)] {
//!     batch.push(id, Timestamp(time * 1_000_000_000), Value::Int(open), Quality::GOOD);
//! }
//! store.write(&batch)?;
//!
//! let whole = Intervals::one(Timestamp(0), Timestamp(100_000_000_000))?;
//! let (timeline, mut out) = (store.timeline(), Samples::default());
//! let average = Aggregate::new(Function::TimeAverage2);
//! Reader::new(&timeline).aggregate(Series::new(id), &average, &whole.page(0), &mut out)?;
//! assert_eq!(out.get(0).value, Value::Float(19.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aggregate;
mod error;
mod intervals;
mod number;
mod plot;
mod raw;
mod reader;
mod series;
mod statistics;
mod tally;

pub use aggregate::{Aggregate, Function};
pub use annal_store::Direction;
pub use error::{Error, Result};
pub use intervals::{Intervals, MAX_INTERVALS, Page, Step, time_zone, zone_of};
pub use raw::{Extent, Raw};
pub use reader::Reader;
pub use series::{Series, Transform};
pub use statistics::{Detail, Statistics};
pub use tally::NO_DATA;
