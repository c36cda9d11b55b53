//! What IoTDB's REST routes and sessions share: the server's limits, and the counting of what they do.

pub mod sessions;

use std::sync::atomic::AtomicBool;
use std::time::Instant;

use annal_iotdb::{Host, Lease};
use annal_sql::{Call, Code, Error, Written};

use crate::server::Server;
use crate::server::budget::Share;
use crate::server::error::{ApiError, Reason};

/// What a request costs whatever its size: mostly the stack of its thread.
const BASE_COST_BYTES: usize = 128 << 10;
/// A value of four bytes is 16 in its column, 24 in the batch and 8 in the log's record.
const DECODED_BYTES_A_BYTE: usize = 16;

/// The server, as one request sees it.
pub struct Lender<'a> {
    pub server: &'a Server,
    pub cancelled: &'a AtomicBool,
}

impl Host for Lender<'_> {
    fn call(&self) -> Call<'_> {
        let (store, options) = (&self.server.store, self.server.config.query_options());
        let deadline = Instant::now() + options.timeout;
        Call {
            store,
            deadline,
            cancelled: self.cancelled,
            memory_bytes: options.memory_bytes,
            threads: options.threads,
        }
    }

    fn admits(&self, password: &[u8]) -> bool {
        self.server.config.token.as_ref().is_none_or(|token| token.matches(password))
    }

    fn lease(&self, bytes: usize) -> annal_sql::Result<Lease> {
        Ok(Box::new(self.server.sql_memory.take(bytes)?))
    }
}

/// Waits for the memory to decode a request of this size.
pub async fn room_to_decode(server: &Server, bytes: usize) -> Result<Share, ApiError> {
    server.decoding.wait_for(BASE_COST_BYTES + DECODED_BYTES_A_BYTE * bytes, server.config.stall()).await
}

pub fn count_written(server: &Server, written: &Written) {
    server.traffic.written.add((written.samples > 0).then_some(("sample", written.samples)));
    server.traffic.refused.add(written.refusals.counts());
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let reason = match error.code {
            Code::PartlyRefused => Reason::PartlyRefused,
            Code::Damaged => Reason::Damaged,
            Code::Overloaded => Reason::Overloaded,
            Code::Unavailable => Reason::Unavailable,
            Code::OverLimit => Reason::TooLarge,
            Code::TimedOut => Reason::TimedOut,
            Code::WrongPassword | Code::NoSession => Reason::Unauthorized,
            Code::Semantic => Reason::QueryFailed,
            _ => Reason::Malformed,
        };
        Self::new(reason, error)
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let code = match error.reason {
            Reason::Damaged | Reason::Internal => Code::Damaged,
            Reason::Overloaded => Code::Overloaded,
            Reason::Unavailable | Reason::Stalled => Code::Unavailable,
            Reason::TooLarge => Code::OverLimit,
            Reason::Unauthorized | Reason::Forbidden => Code::WrongPassword,
            _ => Code::Malformed,
        };
        code.because(error.message)
    }
}
