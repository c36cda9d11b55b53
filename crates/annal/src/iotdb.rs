//! What IoTDB's REST routes and sessions share: the server's limits, and the counting of what they do.

pub mod sessions;

use std::cell::Cell;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use annal_iotdb::{Host, Lease};
use annal_sql::{Call, Code, Effect, Error, Written};

use crate::access::audit::Change;
use crate::access::{Grant, Need};
use crate::server::Server;
use crate::server::budget::Share;
use crate::server::error::{ApiError, Reason};

/// What a request costs whatever its size: mostly the stack of its thread.
const BASE_COST_BYTES: usize = 128 << 10;
/// A value of four bytes is 16 in its column, 24 in the batch and 8 in the log's record.
const DECODED_BYTES_A_BYTE: usize = 16;

/// What the server lends to one request.
pub struct Lender<'a> {
    server: &'a Server,
    cancelled: &'a AtomicBool,
    change: Cell<Option<Change>>,
    admitted: Cell<Option<Arc<Grant>>>,
}

impl<'a> Lender<'a> {
    pub fn new(server: &'a Server, cancelled: &'a AtomicBool) -> Self {
        Self { server, cancelled, change: Cell::default(), admitted: Cell::default() }
    }

    /// Enters the outcome of an audited request. Gives the grant of the password that the request showed, if any.
    pub fn finish(self, error: Option<&Error>) -> Option<Arc<Grant>> {
        if let Some(change) = self.change.take() {
            self.server.audit.end(change, error.map_or(Ok(""), |error| Err(&error.message)));
        }
        self.admitted.take()
    }
}

impl Host for Lender<'_> {
    fn call(&self, effect: Effect, what: &dyn Display) -> annal_sql::Result<Call<'_>> {
        const ACTION: &str = "IoTDB";
        let need = match effect {
            Effect::Read => Need::Read,
            Effect::Write => Need::Write,
            Effect::Delete => Need::Delete,
            Effect::Upkeep => Need::Upkeep,
            Effect::Administer => Need::Administer,
        };
        let (Server { store, caller, .. }, audit) = (self.server, &self.server.audit);
        caller.grant.check_in_force()?;
        let allowed = caller.grant.check(need).and_then(|()| self.server.refuse_change(need));
        match &allowed {
            _ if !need.is_audited() => {}
            Ok(()) => self.change.set(Some(audit.begin(caller, ACTION, &what.to_string()))),
            Err(why) => audit.refused(caller, ACTION, &what.to_string(), &why.message),
        }
        allowed?;
        if effect == Effect::Upkeep {
            // That is FLUSH, which on a writer reaches the bucket.
            self.server.ship()?;
        }
        let options = self.server.config.query_options();
        Ok(Call {
            store,
            deadline: Instant::now() + options.timeout,
            cancelled: self.cancelled,
            memory_bytes: options.memory_bytes,
            threads: options.threads,
        })
    }

    fn admits(&self, password: &[u8]) -> bool {
        let grant = self.server.tokens.find([password]);
        self.admitted.set(grant.clone());
        grant.is_some()
    }

    fn warnings(&self) -> &[String] {
        &self.server.warnings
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
            Code::Forbidden => Reason::Forbidden,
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
            Reason::Unauthorized => Code::WrongPassword,
            Reason::Forbidden => Code::Forbidden,
            _ => Code::Malformed,
        };
        code.because(error.message)
    }
}
