//! Answers Prometheus's remote read from a store, with the samples of [`annal_model::prometheus_view`].
//!
//! Invariants:
//! - Series leave in the order of their labels, and one with nothing to show is left out.
//! - A streamed reply's memory does not grow with its samples, and grows with its series only by their ids.

mod chunk;
mod label_order;
pub mod received;
mod sampled;
mod streamed;

use std::io::{self, Write};

use annal_model::prometheus_view::{Point, View};
use annal_model::{InvalidRegex, Labels, MatchOp, Matcher, Samples, Selector, TimeRange};
use annal_store::{Reader, SeriesId, Store};
use prost::Message;

use self::sampled::{Response, SampleEncoder};
use self::streamed::FrameEncoder;
use crate::prompb::{self, MatcherType, ResponseType};

/// The most queries in one request, and the most matchers in all of them.
pub const MAX_QUERIES_OR_MATCHERS: usize = 256;
/// Handing fewer series to a thread costs more than reading them, unless there are few in all.
const SERIES_PER_PART: usize = 128;

/// What one reply may use.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The largest sampled reply, before compression.
    pub max_sampled_bytes: usize,
    /// A longer series is cut into several frames.
    pub frame_bytes: usize,
    /// Whether the reader rejoins those. If not, a series is one frame, which may be as large as a sampled reply.
    pub rejoins_frames: bool,
    /// Memory for sorting labels. A selection with more of them is passed over several times.
    pub sort_bytes: usize,
    /// Threads that read and encode.
    pub threads: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let threads = annal_store::cores();
        Self {
            max_sampled_bytes: 256 << 20,
            frame_bytes: 32 << 20,
            rejoins_frames: true,
            sort_bytes: 64 << 20,
            threads,
        }
    }
}

/// Why a read has no whole reply.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("malformed remote read request: {0}")]
    Malformed(String),
    #[error(transparent)]
    Regex(#[from] InvalidRegex),
    #[error("a remote read takes at most {MAX_QUERIES_OR_MATCHERS} queries, and as many matchers in all")]
    RequestTooLarge,
    #[error(
        "the sampled reply is over the limit of {limit_bytes} bytes; ask for less, or for streamed chunks"
    )]
    ReplyTooLarge { limit_bytes: usize },
    #[error("a series is over the limit of {limit_bytes} bytes for one frame; ask for a shorter time")]
    SeriesTooLarge { limit_bytes: usize },
    #[error(transparent)]
    Store(#[from] annal_store::Error),
    #[error("cannot send the reply: {0}")]
    Output(#[from] io::Error),
}

/// A valid request.
#[derive(Debug)]
pub struct Request {
    queries: Vec<(Selector, TimeRange)>,
    response_type: ResponseType,
}

impl Request {
    /// Takes a decompressed `ReadRequest`.
    pub fn decode(message: &[u8]) -> Result<Self, Error> {
        let prompb::ReadRequest { queries, accepted_response_types: accepted } =
            Message::decode(message).map_err(|error| Error::Malformed(error.to_string()))?;
        let matchers = queries.iter().map(|query| query.matchers.len()).sum();
        if queries.len().max(matchers) > MAX_QUERIES_OR_MATCHERS {
            return Err(Error::RequestTooLarge);
        }
        let response_type = match accepted.iter().find_map(|&number| number.try_into().ok()) {
            Some(known) => known,
            None if accepted.is_empty() => ResponseType::Samples,
            None => return Err(Error::Malformed("it accepts neither samples nor streamed chunks".into())),
        };
        let queries = queries.iter().map(|query| {
            let selector = Selector(query.matchers.iter().map(matcher).collect::<Result<_, _>>()?);
            Ok((selector, TimeRange::from_millis(query.start_timestamp_ms, query.end_timestamp_ms)))
        });
        Ok(Self { queries: queries.collect::<Result<_, Error>>()?, response_type })
    }

    /// The HTTP headers of the reply, with names in lower case.
    pub fn reply_headers(&self) -> &'static [(&'static str, &'static str)] {
        match self.response_type {
            ResponseType::Samples => {
                &[("content-type", "application/x-protobuf"), ("content-encoding", "snappy")]
            }
            ResponseType::StreamedXorChunks => {
                &[("content-type", "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse")]
            }
        }
    }

    /// Writes the reply's body. After an error, what was written must not pass for a whole reply.
    pub fn answer(&self, store: &Store, limits: &Limits, out: &mut impl Write) -> Result<(), Error> {
        if self.response_type == ResponseType::StreamedXorChunks {
            return self.queries.iter().enumerate().try_for_each(|(index, query)| {
                let encoder = || FrameEncoder::new(index, limits);
                encode_query(store, query, limits, encoder, |frames| Ok(out.write_all(frames)?))
            });
        }
        let mut response = Response::new(limits.max_sampled_bytes);
        for query in &self.queries {
            let encoder = || SampleEncoder::new(limits.max_sampled_bytes);
            encode_query(store, query, limits, encoder, |series| response.append(series))?;
            response.end_result();
        }
        Ok(out.write_all(&response.compress()?)?)
    }
}

fn matcher(message: &prompb::LabelMatcher) -> Result<Matcher, Error> {
    let op = match message.matcher_type.try_into() {
        Ok(MatcherType::Equal) => MatchOp::Equal,
        Ok(MatcherType::NotEqual) => MatchOp::NotEqual,
        Ok(MatcherType::Regex) => MatchOp::Regex,
        Ok(MatcherType::NotRegex) => MatchOp::NotRegex,
        Err(_) => return Err(Error::Malformed(format!("unknown matcher type {}", message.matcher_type))),
    };
    Ok(Matcher::new(&message.name, op, &message.value)?)
}

/// Turns series, one after another, into one of the two forms of reply.
trait SeriesEncoder {
    fn push(&mut self, millis: i64, point: Point);
    /// A chance to write, or to give up, before more of the series is read.
    fn end_run(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error>;
    fn end_series(&mut self, labels: &Labels, out: &mut dyn Write) -> Result<(), Error>;
}

fn encode_query<Encoder: SeriesEncoder>(
    store: &Store,
    (selector, range): &(Selector, TimeRange),
    limits: &Limits,
    new_encoder: impl Fn() -> Encoder + Sync,
    mut consume: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let selection = store.select(std::slice::from_ref(selector), *range)?;
    let new_producer = || {
        let (mut reader, mut samples, mut encoder) = (selection.reader(), Samples::default(), new_encoder());
        move |part: &&[(Labels, SeriesId)], out: &mut dyn Write| {
            part.iter().try_for_each(|(labels, id)| {
                encode_series(&mut reader, labels, *id, &mut samples, &mut encoder, out)
            })
        }
    };
    let mut after = None;
    loop {
        let mut page = label_order::page(&selection, after.as_ref(), limits.sort_bytes)?;
        let part_len = (page.series.len() / (4 * limits.threads.max(1))).clamp(1, SERIES_PER_PART);
        let parts: Vec<_> = page.series.chunks(part_len).collect();
        crate::in_order::bytes(&parts, limits.threads, new_producer, &mut consume)?;
        if page.is_last {
            return Ok(());
        }
        after = page.series.pop().map(|(labels, _)| labels);
    }
}

fn encode_series(
    reader: &mut Reader<'_>,
    labels: &Labels,
    id: SeriesId,
    scratch: &mut Samples,
    encoder: &mut impl SeriesEncoder,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut view = View::default();
    reader.scan(id, |run| {
        scratch.clear();
        run.append_to(scratch)?;
        view.feed(scratch, |millis, point| encoder.push(millis, point));
        encoder.end_run(labels, out)
    })?;
    if let Some((millis, point)) = view.finish() {
        encoder.push(millis, point);
    }
    encoder.end_series(labels, out)
}
