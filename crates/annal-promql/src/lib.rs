//! PromQL over an annal store, with Prometheus's answers.
//!
//! ```
//! use annal_model::{Labels, Quality, Timestamp};
//! use annal_promql::{Engine, Options, Query, Request, Value};
//! use annal_store::{Batch, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path(), Default::default())?;
//! let mut batch = Batch::default();
//! for (pump, flow) in [("a", 3.0), ("b", 4.5)] {
//!     let series = store.series(&Labels::from([("__name__", "flow"), ("pump", pump)]))?;
//!     batch.push(series, Timestamp(0), annal_model::Value::Float(flow), Quality::GOOD);
//! }
//! store.write(&batch)?;
//!
//! let engine = Engine::new(Options::default());
//! let answer = engine.run(&store, &Query::parse("sum(flow)")?, &Request::instant(60_000))?;
//! let Value::Vector(series) = &answer.value else { panic!("a sum is a vector") };
//! assert_eq!(series[0].floats().next(), Some((0, 7.5)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An expression is evaluated a series at a time, for all steps at once. Each series flows from the store
//! through a stream of stages, on any core, until an aggregate, one side of a join or the answer takes it in.

mod aggregate;
mod answer;
mod column;
mod context;
mod engine;
mod error;
mod eval;
mod functions;
mod grid;
mod groups;
mod histogram;
mod join;
mod labels;
mod memory;
mod notes;
mod operators;
mod read;
mod relabel;
mod sets;
mod statistics;
mod stream;
mod syntax;
mod window;
mod workers;

pub use answer::{Answer, Series, Value};
pub use engine::{Engine, Options, Request, Times};
pub use error::{Error, Position, Result};
pub use histogram::{Bucket, Histogram, Layout};
pub use syntax::literal::parse_duration;
pub use syntax::{Query, format_selector, parse_selector};
