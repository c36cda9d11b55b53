//! What another server answers to the reads of a migration.

use annal_model::TimeRange;
use annal_wire::prompb::{Chunk, ChunkedReadResponse, ChunkedSeries};
use annal_wire::remote_read::received::{Streamed, sampled};
use annal_wire::remote_read::{Limits, Request};
use annal_wire::victoria_metrics;
use prost::Message;

use crate::{Target, Verdict, queries, site};

pub const TARGETS: &[Target] = &[
    Target { name: "chunk", seeds: chunks, run: chunk },
    Target { name: "streamed_reply", seeds: || vec![reply(1)], run: streamed },
    Target {
        name: "sampled_reply",
        seeds: || vec![snap::raw::Decoder::new().decompress_vec(&reply(0)).expect("annal wrote it")],
        run: |input| Ok(sampled(input, TimeRange::ALL)?.try_for_each(|series| series.map(drop))?),
    },
    Target {
        name: "victoria_metrics",
        seeds: || vec![EXPORTED.into()],
        run: |input| Ok(victoria_metrics::pieces(input).try_for_each(|series| series.map(drop))?),
    },
];

const EXPORTED: &str = r#"{"metric":{"__name__":"up","job":"a"},"values":[1,-2.5e3,"+Inf",null],"timestamps":[-1,2,3,1772352000000]}
{"metric":{},"values":[],"timestamps":[]}
"#;

fn reply(response_type: i32) -> Vec<u8> {
    let (request, mut reply) = (Request::decode(&queries::read_request(response_type)), Vec::new());
    request
        .and_then(|it| it.answer(&site::filled(), &Limits::default(), &mut reply))
        .expect("the request is valid");
    reply
}

/// Each as its encoding and its data.
fn chunks() -> Vec<Vec<u8>> {
    let (reply, mut seeds) = (reply(1), Vec::new());
    let mut rest = &reply[..];
    while let Ok(length) = prost::decode_length_delimiter(&mut rest) {
        let frame = ChunkedReadResponse::decode(&rest[4..][..length]).expect("annal wrote it");
        let chunks = frame.chunked_series.iter().flat_map(|series| &series.chunks);
        seeds.extend(chunks.map(|chunk| [&[chunk.encoding as u8], &chunk.data[..]].concat()));
        rest = &rest[4 + length..];
    }
    seeds
}

fn chunk(input: &[u8]) -> Verdict {
    let (&encoding, data) = input.split_first().ok_or("too short")?;
    let chunks = vec![Chunk { encoding: encoding.into(), data: data.to_vec(), ..Chunk::default() }];
    let series = ChunkedSeries { labels: Vec::new(), chunks };
    let payload = ChunkedReadResponse { chunked_series: vec![series], query_index: 0 }.encode_to_vec();
    let mut frame = Vec::new();
    prost::encode_length_delimiter(payload.len(), &mut frame)?;
    streamed(&[&frame[..], &crc_fast::crc32_iscsi(&payload).to_be_bytes(), &payload].concat())
}

fn streamed(input: &[u8]) -> Verdict {
    Ok(Streamed::new(input, TimeRange::ALL).try_for_each(|series| series.map(drop))?)
}
