//! Bytes worked out from the layouts in the source. Stored files hold such bytes, so these must read the same
//! for ever, whatever the encoder comes to prefer.

use std::sync::Arc;

use annal_codec::Decoder;
use annal_codec::raw::{self, Reader};
use annal_model::{
    Attribute, Exemplar, Labels, Object, ObjectBody, Quality, STALE_MARKER_BITS, Samples, Timestamp, Value,
};

use crate::sizes::histogram;
use crate::{floats, good, span, tagged};

/// Pairs of hexadecimal digits, with spaces between fields.
fn bytes(hex: &str) -> Vec<u8> {
    let digits = hex.replace(' ', "");
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

#[track_caller]
fn assert_reads(hex: &str, expected: Samples) {
    let mut read = Samples::default();
    Decoder::default().values(&bytes(hex), expected.times(), &mut read).unwrap();
    assert_eq!(Vec::from_iter(read.iter()), Vec::from_iter(expected.iter()));
}

fn ints(values: impl IntoIterator<Item = i64>) -> Samples {
    good(values.into_iter().map(Value::Int))
}

fn object(speed: i64, body: ObjectBody) -> Value {
    Value::Object(Arc::new(Object {
        content_type: "t".into(),
        attributes: vec![("s".into(), Attribute::Int(speed))],
        body,
    }))
}

fn exemplar() -> Value {
    Value::Exemplar(Arc::new(Exemplar { labels: Labels::from([("a", "b")]), value: 1.0 }))
}

const PACKED: ObjectBody = ObjectBody::Packed { pack: 5, ordinal: 6, size_bytes: 2, hash: 7 };
const HASH: &str = "07000000000000000000000000000000";
/// Whole counts, schema 3, no zero threshold, a positive span of two from index 1, and nothing else.
const LAYOUT: &str = "00 06 0000000000000000 01 0202 00 00";

#[test]
fn raw_pieces() {
    let mut written = Vec::new();
    raw::put_varint(&mut written, 300);
    raw::put_signed(&mut written, -2);
    raw::put_bytes(&mut written, b"ab");
    for nanos in [0, 15_000_000_000, -1_000_000, 1_000, 16] {
        raw::put_nanos(&mut written, nanos);
    }
    assert_eq!(written, bytes("ac02 03 026162 00 78 05 0a 8301"));
}

#[test]
fn single_values() {
    for (hex, value) in [
        ("00 000000000000f03f", Value::Float(1.0)),
        ("01 01", Value::Int(-1)),
        ("02 01", Value::Uint(1)),
        ("03 01", Value::Bool(true)),
        ("04", Value::Absent),
        ("05 0161", Value::Text("a".into())),
        (&format!("06 {LAYOUT} 02 000000000000f03f 09 00 020405 00"), histogram(1, vec![4, 5])),
        ("07 0174 01 0173 0106 00 0178", object(3, ObjectBody::Inline("x".into()))),
        (&format!("07 0174 01 0173 0106 01 05 06 02 {HASH}"), object(3, PACKED)),
        ("08 0401610162 000000000000f03f", exemplar()),
    ] {
        let mut written = Vec::new();
        raw::put_value(&mut written, &value);
        assert_eq!(written, bytes(hex));
        assert_eq!(Reader::new(&written).value(), Ok(value));
    }
}

#[test]
fn times() {
    let (times, mut read) = ([5, 1_000_005, 2_000_007, 3_000_008, 9_000_000].map(Timestamp), Vec::new());
    Decoder::default().times(&bytes("00 09 01 02 38"), 5, span(&times), &mut read).unwrap();
    assert_eq!(read, times);
}

#[test]
fn integer_columns() {
    assert_reads("c1 40 05", ints([-3, -3]));
    assert_reads("c1 48 14 04", ints([10, 12, 14]));
    assert_reads("c1 50 00 02 04", ints([0, 1, 4, 9]));
    assert_reads("c1 41 14 03 d101", ints([11, 12, 17]));
    assert_reads("c1 21 02 39 64 4002", ints([101, 201, 301]));
    assert_reads("c1 44 0e 02 4002 480202", ints([7, 8, 7, 9]));
}

#[test]
fn codes_of_varying_length() {
    // Width 1: the codes 1 1, 01 0 and 001 10.
    assert_reads("c1 02 01 8b01", ints([1, 2, 5]));
    assert_reads("c1 42 14 41 8b01", ints([9, 11, 7]));
    assert_reads("c1 02 00 0400 ffffffff aaaaaaaaaaaaaaaa", ints([[0; 32], [1; 32]].concat()));
    // Width 2. The root 3; a bin 0 of length 1; then 2, and a bin of one number with length 1.
    assert_reads("c1 43 14 c18401 14", ints([8, 11, 9]));
}

#[test]
fn float_columns() {
    let stale = f64::from_bits(STALE_MARKER_BITS);
    assert_reads("01 ae03", floats([21.5, 21.5]));
    assert_reads("18", floats([0.0]));
    assert_reads("19", floats([1.0]));
    assert_reads("1a 020000000000f07f", floats([stale]));
    assert_reads("22 48 02 04", floats([0.01, 0.03]));
    assert_reads("38 0000000000000080 000000000000f03f", floats([-0.0, 1.0]));
    assert_reads("39 01 4004 20 480e02", floats([7.0, 7.0, 7.0, 8.0, 8.0]));
    assert_reads("3a 02 20 480e04 01 01 05", floats([9.0, 7.0, 9.0]));
}

#[test]
fn float_forms() {
    assert_reads("40 01 4006 480002", floats([0.3, 0.30000000000000004]));
    assert_reads("41 01 4006 00", floats([0.30000000000000004]));
    assert_reads("42 01 4002 00", floats([0.10000000149011612]));
    assert_reads("43 480104 00", floats([-5e-324, 5e-324]));
    assert_reads("44 40ffffffff07 00", floats([-2.0]));
    assert_reads("45 02 02 48c60102 00", floats([0.99, 1.0, 1.1]));
    assert_reads("45 02 02 48f90201 00", floats([-9.9, -10.0, -11.0]));
    // The 32-bit float 1.25.
    assert_reads("46 05 02 40808080fa07 00", floats([1.2]));
    assert_reads("47 05 02 40808080fa07 00", floats([1.3]));
}

#[test]
fn kinds_and_qualities() {
    assert_reads("82 5702", ints([-300, -300]));
    assert_reads("91 ff", good([Value::Uint(255)]));
    assert_reads("a1 01", good([Value::Bool(true)]));
    assert_reads("d4 8080808008", tagged([(Value::Absent, Quality::BAD)]));
    let (int, float) = ((Value::Int(4), Quality::GOOD), (Value::Float(1.0), Quality(3)));
    assert_reads("e0 02 0100 0003 010102 19 4008", tagged([int.clone(), float, int]));
}

#[test]
fn compound_columns() {
    assert_reads(
        "c5 00 02 480402 6f6e6f6666 010102",
        good(["on", "off", "on"].map(|text| Value::Text(text.into()))),
    );
    assert_reads("c5 01 050161", good([Value::Text("a".into())]));
    assert_reads("c8 00 01 4008 01610162 00 19", good([exemplar()]));
    assert_reads(
        &format!("c6 00 01 4022 {LAYOUT} 02 00 00 4004 19 00 00 480802 400a"),
        good([histogram(1, vec![4, 5]), histogram(1, vec![5, 5])]),
    );
    assert_reads(
        &format!(
            "f0 31 c7 00 02 400e 01740001017301 01740101017301 480002 03 480602 480202 400a 400c {HASH} 78"
        ),
        good([object(3, ObjectBody::Inline("x".into())), object(4, PACKED)]),
    );
}
