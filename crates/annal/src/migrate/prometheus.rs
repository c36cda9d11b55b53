//! Remote read, as a client. It asks for streamed chunks, which no limit on samples applies to.

use std::io::{self, BufReader, ErrorKind, Read};
use std::ops::Range;

use annal_model::{MatchOp, TimeRange};
use annal_wire::compression::{Compressed, Decompressor};
use annal_wire::prompb::{LabelMatcher, MatcherType, Query, ReadRequest, ResponseType};
use annal_wire::remote_read::received::{self, Streamed};
use anyhow::anyhow;
use prost::Message;
use ureq::Body;
use ureq::http::Response;

use super::selection::Selection;
use super::source::{Failure, Pieces};

pub const HEADERS: [(&str, &str); 3] = [
    ("Content-Type", "application/x-protobuf"),
    ("Content-Encoding", "snappy"),
    ("X-Prometheus-Remote-Read-Version", "0.1.0"),
];
const BUFFER_BYTES: usize = 256 << 10;
/// A reply that is not streamed must be held whole.
const MAX_SAMPLED_BYTES: usize = 64 << 20;

pub fn request(selection: &Selection, window: &Range<i64>) -> Vec<u8> {
    let matchers = selection.matchers().map(|matcher| {
        let matcher_type = match matcher.op() {
            MatchOp::Equal => MatcherType::Equal,
            MatchOp::NotEqual => MatcherType::NotEqual,
            MatchOp::Regex => MatcherType::Regex,
            MatchOp::NotRegex => MatcherType::NotRegex,
        };
        LabelMatcher {
            matcher_type: matcher_type.into(),
            name: matcher.name().into(),
            value: matcher.value().into(),
        }
    });
    let request = ReadRequest {
        queries: vec![Query {
            start_timestamp_ms: window.start,
            end_timestamp_ms: window.end - 1,
            matchers: matchers.collect(),
        }],
        accepted_response_types: vec![ResponseType::StreamedXorChunks.into(), ResponseType::Samples.into()],
    };
    snap::raw::Encoder::new().compress_vec(&request.encode_to_vec()).expect("a request is small")
}

pub fn pieces(reply: Response<Body>, window: &Range<i64>) -> Result<Pieces, Failure> {
    let (body, range) = (reply.into_body(), TimeRange::from_millis(window.start, window.end - 1));
    match body.mime_type() {
        Some("application/x-streamed-protobuf") => {
            Ok(Box::new(Streamed::new(BufReader::with_capacity(BUFFER_BYTES, body.into_reader()), range)))
        }
        Some("application/x-protobuf") => sampled(body, range),
        other => {
            let other = other.unwrap_or("no content type");
            Err(Failure::Lasting(anyhow!("the source answered with {other}, which is not remote read")))
        }
    }
}

fn sampled(body: Body, range: TimeRange) -> Result<Pieces, Failure> {
    let mut packed = Vec::new();
    body.into_reader().take(MAX_SAMPLED_BYTES as u64).read_to_end(&mut packed)?;
    if packed.len() == MAX_SAMPLED_BYTES
        || snap::raw::decompress_len(&packed).is_ok_and(|bytes| bytes > MAX_SAMPLED_BYTES)
    {
        return Err(Failure::TooMuch(anyhow!("the source's reply is over {MAX_SAMPLED_BYTES} bytes")));
    }
    let mut decompressor = Decompressor::default();
    let message =
        Compressed::inspect(&packed, MAX_SAMPLED_BYTES).and_then(|packed| decompressor.decompress(packed));
    Ok(Box::new(received::sampled(
        message.map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?,
        range,
    )?))
}
