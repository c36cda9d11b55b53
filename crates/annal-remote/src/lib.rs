//! annal beyond one machine. An S3-compatible bucket does the distributed work, so there is no consensus here.

mod bucket;
mod cache;
mod node;

pub use bucket::{Bucket, Credentials, Listed};
pub use cache::{Cache, Fetched, Origin};
pub use node::{Node, NodeName};
