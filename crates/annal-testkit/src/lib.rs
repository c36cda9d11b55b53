//! Runs annal and its peers on free loopback ports, and talks to them. Any failure is a panic. Linux only.
//!
//! ```no_run
//! use annal_model::Labels;
//! use annal_testkit::{Annal, Data, floats};
//!
//! let mut annal = Annal::start("target/release/annal", &[]);
//! let sent = Data::from([(Labels::from([("__name__", "flow")]), floats([(1000, 2.5)]))]);
//! assert_eq!(annal.write(&sent).status, 204);
//! annal.kill();
//! annal.restart();
//! assert_eq!(annal.read_all(), sent);
//! ```

mod annal;
pub mod answers;
mod client;
pub mod corpus;
mod folders;
mod minio;
pub mod peers;
mod process;
mod python;
pub mod remote;
mod replicas;

pub use annal::Annal;
pub use client::{Client, Reply, form};
pub use folders::{folder_bytes, peer_binary, shared_data};
pub use minio::Minio;
pub use process::{ANY_PORT, Process, wait_for};
pub use python::run_python;
pub use remote::{Data, floats};
