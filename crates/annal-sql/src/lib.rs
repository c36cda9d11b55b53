//! Tree SQL in Apache IoTDB's dialect, and the inserts and schema calls that its protocols share.
//!
//! Times are Unix milliseconds. Samples are read through `annal-historian`, a block at a time.
//!
//! ```
//! use annal_model::Value;
//! use annal_sql::{Call, Outcome, Statement};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = annal_store::Store::open(folder.path(), Default::default())?;
//! let call = Call::new(&store);
//! let run = |text| call.execute(Statement::parse(text, jiff::tz::TimeZone::UTC)?);
//!
//! run("INSERT INTO root.plant.pump(time, flow) VALUES (1, 2.5), (2, 3.5)")?;
//! let Outcome::Rows(mut rows) = run("SELECT avg(*) FROM root.plant.*")? else { unreachable!() };
//! assert_eq!(rows.headings[0].name, "avg(root.plant.pump.flow)");
//! assert_eq!(rows.next_page(&call, 100)?.columns[0].get(0), Value::Float(3.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod call;
mod context;
mod databases;
mod error;
mod insert;
mod literal;
mod rows;
mod schema;
mod select;
mod series;
mod show;
mod syntax;
mod ttl;
mod types;

pub use block::{Block, Column};
pub use call::{Call, Effect, Outcome, Statement};
pub use error::{Code, Error, Result};
pub use insert::{Insert, MAX_VALUES, Written};
pub use literal::Literal;
pub use rows::{Heading, Rows, Shape};
pub use schema::{Definition, is_lossless_property};
pub use series::{is_system, label_info};
pub use show::DIALECT_VERSION;
pub use types::{DataType, blob, narrow, widen};
