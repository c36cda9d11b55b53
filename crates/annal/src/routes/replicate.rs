//! `POST /api/v1/replicate` takes another annal's changes, and `GET /api/v1/status/replication` tells of this one's replicas.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use annal_model::Value;
use annal_store::{Error, Gate};
use annal_wire::compression::{Compressed, Decompressor};
use annal_wire::objects::Description;
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router};
use bytes::{Buf, Bytes};
use tokio::runtime::Handle;

use super::asked::NoParameters;
use crate::access::Need;
use crate::replication::{ROUTE, STATUS};
use crate::server::Server;
use crate::server::body::Paced;
use crate::server::error::{ApiError, Reason, blocking};

/// Far above what a sender makes. The limits on other bodies do not apply, since it could not keep to them.
const MAX_PARCEL_BYTES: usize = 64 << 20;
/// A value's eight bytes become a row of a batch, of its log record, and of the batch that is read back from that.
const GROWTH: usize = 10;
const UPLOAD_BUFFER_BYTES: usize = 4 << 20;

pub fn routes() -> Router {
    Router::new().route(ROUTE, post(receive)).route(STATUS, get(status))
}

async fn status(Extension(server): Extension<Arc<Server>>, _: NoParameters) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/json")],
        serde_json::json!({"replicas": server.replication.statuses()}).to_string(),
    )
}

async fn receive(Extension(server): Extension<Arc<Server>>, request: Request) -> Result<Vec<u8>, ApiError> {
    let (mut body, mut received, mut receiving) =
        (Paced::new(&server, request.into_body()), Vec::new(), server.receiving.take(0)?);
    let parcel_end = loop {
        match received.first_chunk().map(|&length| u32::from_le_bytes(length) as usize) {
            Some(MAX_PARCEL_BYTES..) => {
                return Err(ApiError::new(Reason::TooLarge, "this is no parcel of replication"));
            }
            Some(length) if received.len() >= 4 + length => break 4 + length,
            _ => {}
        }
        let bytes = body.next(|lanes| lanes.bodies.take(received.len())).await?;
        let bytes = bytes.ok_or_else(|| ApiError::new(Reason::Malformed, "the parcel is cut short"))?;
        receiving.merge(server.receiving.take(bytes.len())?);
        received.extend_from_slice(&bytes);
    };
    let (unread, network) = (received.split_off(parcel_end).into(), Handle::current());
    let plain_bytes = Compressed::inspect(&received[4..], MAX_PARCEL_BYTES)?.max_bytes();
    let held_bytes = GROWTH * plain_bytes;
    let decoding = server.decoding.wait_for(held_bytes, server.config.stall()).await?;
    let uploading = server.uploading.wait_for(UPLOAD_BUFFER_BYTES, server.config.stall()).await?;
    blocking(move || {
        let (_held, mut decompressor) = ((receiving, decoding, uploading), Decompressor::default());
        let parcel = decompressor.decompress(Compressed::inspect(&received[4..], MAX_PARCEL_BYTES)?)?;
        let mut objects = Objects { body, unread, network, held_bytes: held_bytes + UPLOAD_BUFFER_BYTES };
        let received = server.store.receive(parcel, &mut objects, &*server);
        // The sender reads no answer until it has sent everything.
        io::copy(&mut objects, &mut io::sink()).ok();
        let (receipt, samples) = received?;
        server.traffic.written.add((samples > 0).then_some(("replicated", samples)));
        Ok(receipt)
    })
    .await?
}

/// The rest of the body, for a thread that may block.
struct Objects {
    body: Paced,
    unread: Bytes,
    network: Handle,
    held_bytes: usize,
}

impl BufRead for Objects {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() {
            let next =
                self.body.next(|lanes| Ok([lanes.uploads.take(self.held_bytes)?, lanes.packs.take(1)?]));
            let Some(bytes) = self.network.block_on(next).map_err(|error| io::Error::other(error.message))?
            else {
                break;
            };
            self.unread = bytes;
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, length: usize) {
        self.unread.advance(length);
    }
}

impl Read for Objects {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|&length| self.consume(length))
    }
}

impl Gate for Server {
    fn check_labels(&self, labels: &str) -> Result<(), String> {
        self.config.write_limits().check_encoded(labels)
    }

    fn check_value(&self, value: &Value) -> Result<(), String> {
        match value {
            Value::Histogram(histogram) => histogram.validate().map_err(|invalid| invalid.to_string()),
            Value::Object(object) if object.body.size_bytes() > self.config.max_object.as_u64() => {
                Err(format!("the object is over the limit of {}", self.config.max_object))
            }
            Value::Object(object) => {
                Description::new(Some(&object.content_type), object.attributes.clone()).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn max_text_bytes(&self) -> u64 {
        self.config.max_decompressed.as_u64()
    }

    fn allow(
        &self,
        what: &str,
        is_erase: bool,
        change: &mut dyn FnMut() -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Err(refusal) = self.caller.grant.check(Need::Delete) {
            self.audit.refused(&self.caller, ROUTE, what, &refusal.message);
            return Err(Error::Invalid(refusal.message));
        }
        let entry = self.audit.begin(&self.caller, ROUTE, what);
        let outcome = match self.writer.as_ref().filter(|_| is_erase) {
            None => change(),
            Some(writer) => writer.erase(change).and_then(|swept| {
                let cause = |cause| Arc::new(io::Error::other(format!("{cause}")));
                swept.map_err(|it| Error::Io {
                    action: "erase from",
                    path: "the bucket".into(),
                    cause: cause(it),
                })
            }),
        };
        let failure = outcome.as_ref().err().map(ToString::to_string);
        self.audit.end(entry, failure.as_deref().map_or(Ok(""), Err));
        outcome
    }
}
