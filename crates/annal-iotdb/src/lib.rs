//! Apache IoTDB's protocols as bytes in and bytes out: its Thrift [`Session`], and the bodies of [`rest`].
//!
//! ```
//! use annal_iotdb::thrift::{Encoding, Message, Value};
//!
//! let call = Message::call("requestStatementId", Value::Struct(vec![(1, Value::I64(7))]));
//! let frame = call.to_frame(Encoding::Compact);
//! assert_eq!(Message::read(&frame[4..])?.body.integer(1)?, 7);
//! # Ok::<(), annal_sql::Error>(())
//! ```

mod blocks;
mod bytes;
mod encoded;
mod inserts;
mod methods;
pub mod rest;
mod schema;
mod session;
pub mod thrift;

use std::fmt::Display;

use annal_sql::{Call, Effect, Result};
pub use methods::Work;
pub use session::{Reply, Request, Session};

/// What a server lends to one request.
pub trait Host {
    /// The store and the limits, if the client has the right to this effect. `what` is for an audit log.
    fn call(&self, effect: Effect, what: &dyn Display) -> Result<Call<'_>>;

    /// Whether this password opens a session. If so, later calls are made with its rights.
    fn admits(&self, password: &[u8]) -> bool;

    /// Why what is read may be incomplete.
    fn warnings(&self) -> &[String] {
        &[]
    }

    /// Takes memory for a query or an encoded tablet, until the lease is dropped.
    fn lease(&self, bytes: usize) -> Result<Lease>;
}

/// A share of the memory for queries.
pub type Lease = Box<dyn Send>;
