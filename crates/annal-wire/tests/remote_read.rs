//! Replies do not depend on the limits that they were made under. Real Prometheus checks the chunks themselves.

use annal_model::{Labels, Quality, STALE_MARKER_BITS, Timestamp, Value};
use annal_store::{Batch, Options, Store};
use annal_wire::prompb::{ChunkedReadResponse, Label, Query, ReadRequest, ReadResponse, ResponseType};
use annal_wire::remote_read::{Error, Limits, Request};
use prost::Message;
use tempfile::TempDir;

fn store_of(samples: impl IntoIterator<Item = (String, i64, Value, Quality)>) -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    let (store, mut batch) = (Store::open(folder.path(), Options::default()).unwrap(), Batch::default());
    for (name, nanos, value, quality) in samples {
        batch.push(
            store.series(&Labels::from([("__name__", &*name)])).unwrap(),
            Timestamp(nanos),
            value,
            quality,
        );
    }
    store.write(&batch).unwrap();
    (store, folder)
}

fn twice(response_type: ResponseType) -> Request {
    let query = Query { start_timestamp_ms: 0, end_timestamp_ms: i64::MAX, matchers: vec![] };
    let request =
        ReadRequest { queries: vec![query; 2], accepted_response_types: vec![response_type.into()] };
    Request::decode(&request.encode_to_vec()).unwrap()
}

fn read_twice(store: &Store, response_type: ResponseType, limits: &Limits) -> Vec<u8> {
    let mut reply = Vec::new();
    twice(response_type).answer(store, limits, &mut reply).unwrap();
    reply
}

fn frames(mut reply: &[u8]) -> Vec<ChunkedReadResponse> {
    let mut frames = Vec::new();
    while !reply.is_empty() {
        let len = prost::decode_length_delimiter(&mut reply).unwrap();
        frames.push(Message::decode(&reply[4..4 + len]).unwrap());
        reply = &reply[4 + len..];
    }
    frames
}

#[test]
fn series_leave_in_label_order_however_they_are_paged_and_shared_out() {
    let name = |index: i64| format!("m{:03}", index * 37 % 500);
    let (store, _folder) =
        store_of((0..500).map(|index| (name(index), index, Value::Int(index), Quality::GOOD)));
    let plain = Limits { threads: 1, ..Limits::default() };
    for response_type in [ResponseType::Samples, ResponseType::StreamedXorChunks] {
        for (sort_bytes, threads) in [(0, 2), (3000, 3), (1 << 20, 7)] {
            let limited = read_twice(&store, response_type, &Limits { sort_bytes, threads, ..plain.clone() });
            assert!(
                limited == read_twice(&store, response_type, &plain),
                "{sort_bytes} bytes, {threads} threads"
            );
        }
    }
    let frames = frames(&read_twice(&store, ResponseType::StreamedXorChunks, &plain));
    let order =
        frames.iter().map(|frame| (frame.query_index, frame.chunked_series[0].labels[0].value.clone()));
    assert!(order.eq((0..1000).map(|index| (index / 500, format!("m{:03}", index % 500)))));
}

#[test]
fn a_long_series_is_cut_into_frames_of_the_same_chunks() {
    let sample =
        |index: i64| ("m".to_owned(), index * 1_000_000, Value::Float((index as f64).sqrt()), Quality::GOOD);
    let (store, _folder) = store_of((0..100_000).map(sample));
    store.flush().unwrap();
    let read = |limits| frames(&read_twice(&store, ResponseType::StreamedXorChunks, &limits));
    let (whole, cut) = (read(Limits::default()), read(Limits { frame_bytes: 50_000, ..Limits::default() }));
    assert_eq!(whole.len(), 2);
    // A frame ends with the run of samples that fills it.
    assert!(cut.len() > 10 && cut.iter().all(|frame| frame.encoded_len() < 150_000));
    let chunks = |frames: Vec<ChunkedReadResponse>| {
        frames.into_iter().flat_map(|frame| frame.chunked_series).flat_map(|series| series.chunks)
    };
    let uncut = Limits { frame_bytes: 50_000, rejoins_frames: false, ..Limits::default() };
    assert!(read(uncut.clone()) == whole);
    let too_small = Limits { max_sampled_bytes: 60_000, ..uncut };
    let refusal = twice(ResponseType::StreamedXorChunks).answer(&store, &too_small, &mut Vec::new());
    assert!(matches!(refusal, Err(Error::SeriesTooLarge { limit_bytes: 60_000 })));
    assert!(chunks(cut).eq(chunks(whole)));
}

#[test]
fn plant_values_are_seen_as_floats_and_text_not_at_all() {
    let samples = [
        ("level", 1_000_000, Value::Int(1), Quality::GOOD),
        ("level", 1_999_999, Value::Bool(false), Quality::UNCERTAIN),
        ("level", 2_000_000, Value::Absent, Quality::BAD),
        ("note", 1_000_000, Value::Text("text".into()), Quality::GOOD),
    ];
    let (store, _folder) =
        store_of(samples.map(|(name, nanos, value, quality)| (name.into(), nanos, value, quality)));
    let reply = read_twice(&store, ResponseType::Samples, &Limits::default());
    let reply = ReadResponse::decode(&*snap::raw::Decoder::new().decompress_vec(&reply).unwrap()).unwrap();
    let [series] = &reply.results[1].timeseries[..] else { panic!("{reply:?}") };
    assert_eq!(series.labels, [Label::from(("__name__", "level"))]);
    let seen: Vec<_> =
        series.samples.iter().map(|sample| (sample.timestamp, sample.value.to_bits())).collect();
    assert_eq!(seen, [(1, 0), (2, STALE_MARKER_BITS)]);
    assert_eq!(frames(&read_twice(&store, ResponseType::StreamedXorChunks, &Limits::default())).len(), 2);
}
