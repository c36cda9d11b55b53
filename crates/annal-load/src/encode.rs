//! Turns labelled samples into the body of a write request.

use annal_model::Labels;
use annal_wire::prompb::{Sample, v2};
use indexmap::IndexSet;
use prost::Message;
use prost::encoding::encode_varint;

/// A version of remote write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    /// Remote write 1.0
    #[value(name = "1.0", alias = "1")]
    V1,
    /// Remote write 2.0
    #[value(name = "2.0", alias = "2")]
    V2,
}

pub struct Encoder {
    pub protocol: Protocol,
    message: Vec<u8>,
    compressed: Vec<u8>,
    compressor: snap::raw::Encoder,
}

impl Encoder {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, message: Vec::new(), compressed: Vec::new(), compressor: snap::raw::Encoder::new() }
    }

    pub fn encode<'a>(&mut self, samples: impl Iterator<Item = (&'a Labels, Sample)>) -> Vec<u8> {
        self.message.clear();
        match self.protocol {
            Protocol::V1 => encode_v1(samples, &mut self.message),
            Protocol::V2 => encode_v2(samples, &mut self.message),
        }
        self.compressed.resize(snap::raw::max_compress_len(self.message.len()), 0);
        let len = self.compressor.compress(&self.message, &mut self.compressed);
        self.compressed[..len.expect("a request is under snappy's 4 GB")].to_vec()
    }
}

/// Writes the fields directly, since prost's messages would own a copy of every label.
fn encode_v1<'a>(samples: impl Iterator<Item = (&'a Labels, Sample)>, message: &mut Vec<u8>) {
    let mut series = Vec::new();
    for (labels, sample) in samples {
        series.clear();
        for (name, value) in labels.iter() {
            start_field(1, field_len(name.len()) + field_len(value.len()), &mut series);
            put_field(1, name.as_bytes(), &mut series);
            put_field(2, value.as_bytes(), &mut series);
        }
        let sample = SentSample::from(sample);
        start_field(2, sample.encoded_len(), &mut series);
        sample.encode(&mut series).expect("a vector grows");
        put_field(1, &series, message);
    }
}

fn encode_v2<'a>(samples: impl Iterator<Item = (&'a Labels, Sample)>, message: &mut Vec<u8>) {
    let mut symbols: IndexSet<&str, foldhash::fast::RandomState> = IndexSet::from_iter([""]);
    let timeseries = samples.map(|(labels, sample)| v2::TimeSeries {
        labels_refs: (labels.iter().flat_map(<[&str; 2]>::from))
            .map(|symbol| symbols.insert_full(symbol).0 as u32)
            .collect(),
        samples: vec![sample],
        metadata: Some(v2::Metadata::default()),
        ..Default::default()
    });
    let timeseries = timeseries.collect();
    let request = v2::Request { symbols: symbols.into_iter().map(String::from).collect(), timeseries };
    request.encode(message).expect("a vector grows");
}

/// Like Prometheus, this leaves out a value of zero.
#[derive(Message)]
struct SentSample {
    #[prost(fixed64, tag = 1)]
    value_bits: u64,
    #[prost(int64, tag = 2)]
    timestamp: i64,
}

impl From<Sample> for SentSample {
    fn from(sample: Sample) -> Self {
        Self { value_bits: sample.value.to_bits(), timestamp: sample.timestamp }
    }
}

fn field_len(content_len: usize) -> usize {
    1 + prost::length_delimiter_len(content_len) + content_len
}

fn start_field(number: u8, content_len: usize, out: &mut Vec<u8>) {
    const LENGTH_DELIMITED: u8 = 2;
    out.push(number << 3 | LENGTH_DELIMITED);
    encode_varint(content_len as u64, out);
}

fn put_field(number: u8, content: &[u8], out: &mut Vec<u8>) {
    start_field(number, content.len(), out);
    out.extend_from_slice(content);
}
