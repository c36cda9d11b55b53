//! annal beyond one machine. An S3-compatible bucket does the distributed work, so there is no consensus here.

mod backup;
mod bucket;
mod cache;
mod node;
mod reader;
mod reply;
mod writer;

pub use backup::BackupBucket;
pub use bucket::{Bucket, Credentials, Listed};
pub use cache::{Cache, Fetched, Origin};
pub use node::{Node, NodeName};
pub use reader::{Reader, ReaderOptions};
pub use reply::explain_failure;
pub use writer::leases::{FILE_ROUTE, Leases, SIZE_HEADER, TAIL_ROUTE};
pub use writer::positions::storage_groups;
pub use writer::{Writer, WriterOptions, WriterStatus, refuse_if_shipped, with_evicted_files};
