//! The protocols that annal speaks, as bytes in and bytes out. Nothing here knows a socket or a file.
//!
//! ```
//! use annal_wire::compression::{Compressed, Decompressor};
//! use annal_wire::prompb::{ReadRequest, ResponseType};
//! use prost::Message;
//!
//! let sent = ReadRequest { queries: vec![], accepted_response_types: vec![ResponseType::Samples.into()] };
//! let body = snap::raw::Encoder::new().compress_vec(&sent.encode_to_vec())?;
//!
//! let mut decompressor = Decompressor::default();
//! let message = decompressor.decompress(Compressed::inspect(&body, 1 << 20)?)?;
//! assert_eq!(ReadRequest::decode(message)?, sent);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod bit_reader;
pub mod byte_range;
pub mod columns;
pub mod compression;
pub mod decimal;
pub mod history;
pub mod in_order;
pub mod intake;
pub mod json;
pub mod line_protocol;
pub mod native;
pub mod objects;
pub mod prompb;
pub mod refusals;
pub mod remote_read;
pub mod remote_write;
pub mod victoria_metrics;
mod words;
