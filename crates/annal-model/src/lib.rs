//! What annal stores: series named by labels, and samples of a time, a value and a quality.
//!
//! ```
//! use annal_model::{Labels, Selector};
//!
//! let pump = Labels::from([("__name__", "flow"), ("site", "north")]);
//! assert!(Selector::equal("site", "north").matches(&pump));
//! assert_eq!(pump.to_string(), r#"flow{site="north"}"#);
//! ```

mod attribute;
mod condition;
mod histogram;
mod labels;
mod metadata;
mod object;
mod pattern;
pub mod prometheus_view;
mod quality;
mod re2;
mod samples;
mod selector;
mod sum;
mod time;
mod tree;
mod value;

pub use condition::{Condition, InvalidCondition};
pub use histogram::{Buckets, Counts, InvalidHistogram, NativeHistogram, ResetHint, Span};
pub use labels::{DuplicateLabel, Labels, METRIC_NAME};
pub use metadata::{DeclaredType, MetricMetadata, MetricType, Settings};
pub use object::{Attribute, AttributeRef, Object, ObjectBody};
pub use quality::{InvalidQuality, Quality};
pub use re2::{InvalidRegex, Regex};
pub use samples::{Sample, Samples, Tag};
pub use selector::{MatchOp, Matcher, Selector};
pub use sum::Sum;
pub use time::{InvalidTime, TimePrinter, TimeRange, Timestamp};
pub use tree::{InvalidPath, Node, PATH_LABEL, PathPattern, Step, TreePath, Unwritable};
pub use value::{Exemplar, Kind, STALE_MARKER_BITS, Value};
