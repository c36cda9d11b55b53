//! IoTDB's calls in both of Thrift's encodings, and its REST bodies.

use annal_iotdb::thrift::Value::{self, Bool, Bytes, I32, I64, List};
use annal_iotdb::thrift::{Encoding, Message};
use annal_iotdb::{Host, Lease, Request, Session, rest};
use annal_sql::{Call, Effect};
use annal_store::Store;

use crate::writes::written;
use crate::{Target, Verdict, each_line, queries};

pub const TARGETS: &[Target] = &[
    Target { name: "thrift", seeds: calls, run: thrift },
    Target { name: "encoded_tablet", seeds: encoded_tablets, run: encoded_tablet },
    Target { name: "iotdb_rest", seeds: || each_line(BODIES), run: rest_body },
];

const BODIES: &str = r#"{"device":"root.d","timestamps":[1,2],"measurements":["a","b"],"data_types":["FLOAT","TEXT"],"values":[[1.5,null],["x","y"]]}
{"devices":["root.d"],"timestamps":[1],"measurements_list":[["a","b"]],"data_types_list":[["INT64","BOOLEAN"]],"values_list":[[7,true]]}
{"sql":"show timeseries root.**","row_limit":5}"#;

struct Site<'a>(&'a Store);

impl Host for Site<'_> {
    fn call(&self, _: Effect, _: &dyn std::fmt::Display) -> annal_sql::Result<Call<'_>> {
        Ok(queries::bounded_call(self.0))
    }

    fn admits(&self, _: &[u8]) -> bool {
        true
    }

    fn lease(&self, _: usize) -> annal_sql::Result<Lease> {
        Ok(Box::new(()))
    }
}

/// A call whose one argument has these fields, from the second on.
fn call(method: &str, fields: &[Value], encoding: Encoding) -> Vec<u8> {
    let body = Value::Struct(vec![(1, Value::Struct((2..).zip(fields.iter().cloned()).collect()))]);
    Message::call(method, body).to_frame(encoding).split_off(4)
}

fn calls() -> Vec<Vec<u8>> {
    let (names, paths) = (List(vec!["a".into(), "b".into()]), List(vec!["root.d.a".into()]));
    let record = Bytes([&[2][..], &7i64.to_be_bytes(), &[5, 0, 0, 0, 1, b'x']].concat());
    let columns =
        Bytes([&1.5f32.to_be_bytes()[..], &[0; 4], &[0, 0, 0, 1, b'x', 0, 0, 0, 0], &[1, 2, 0]].concat());
    let (times, types) = (Bytes([1i64, 2].map(i64::to_be_bytes).concat()), List(vec![I32(3), I32(5)]));
    let tablet = ["root.d".into(), names.clone(), columns, times, types, I32(2)];
    let record = ["root.d".into(), names.clone(), record, I64(1)];
    let one_each = |fields: &[Value]| Vec::from_iter(fields.iter().map(|field| List(vec![field.clone()])));
    let calls: [(&str, &[Value]); 10] = [
        ("insertTablet", &tablet),
        ("insertTablets", &one_each(&tablet)),
        ("insertRecord", &record),
        ("insertRecords", &one_each(&record)),
        ("insertStringRecord", &["root.d".into(), names, List(vec!["1.5".into(), "true".into()]), I64(1)]),
        ("setTimeZone", &["UTC+08:30".into()]),
        ("executeStatementV2", &["show timeseries".into(), I64(1), I32(10)]),
        ("executeRawDataQueryV2", &[paths.clone(), I32(10), I64(0), I64(9)]),
        ("deleteData", &[paths, I64(0), I64(9)]),
        ("createTimeseries", &["root.d.a".into(), I32(4), I32(0), I32(0)]),
    ];
    let encoded = |encoding| calls.iter().map(move |(method, fields)| call(method, fields, encoding));
    [Encoding::Binary, Encoding::Compact].into_iter().flat_map(encoded).collect()
}

fn thrift(input: &[u8]) -> Verdict {
    let (request, mut session) = (Request::new(input.to_vec())?, Session::default());
    written(|store| {
        session.answer(&Request::new(call("openSession", &["Z".into()], Encoding::Binary))?, &Site(store));
        let reply = session.answer(&request, &Site(store));
        reply.error.map_or(Ok(()), |error| Err(error.into()))
    })
}

/// Each is a column: its rows, type, encoding and compression in a byte each, and then its bytes.
fn encoded_tablets() -> Vec<Vec<u8>> {
    let plain = [&[3, 1, 0, 7, 0xc0][..], &[9; 12], &[0, 0, 0, 12]].concat();
    let differences =
        [&[3, 1, 4, 0][..], &[2, 3, -1, 7].map(i32::to_be_bytes).concat(), &[0b1010_1100]].concat();
    let xors = vec![3, 4, 8, 0, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0, 0xc1, 0x2f, 0xff, 0xd3, 0xff, 0x80];
    vec![plain, differences, xors, vec![10, 0, 2, 0, 6, 1, 18, 1, 3, 1, 0, 1, 2, 0]]
}

fn encoded_tablet(input: &[u8]) -> Verdict {
    const TS_2DIFF: i32 = 4;
    let (head, column) = input.split_first_chunk().ok_or("too short")?;
    let [rows, data_type, encoding, compression] = head.map(i32::from);
    let mut times = [&(rows - 1).to_be_bytes()[..], &[0; 4], &1i64.to_be_bytes(), &[0; 8]].concat();
    if compression != 0 {
        // LZ4's form of 24 literal bytes.
        times = [&[0xf0, 9][..], &times, &24u32.to_be_bytes()].concat();
    }
    let (names, types) = (List(vec!["a".into()]), List(vec![I32(data_type)]));
    let mut fields = vec!["root.d".into(), names, Bytes(column.to_vec()), Bytes(times), types, I32(rows)];
    fields.extend([Bool(false), Bool(false), List(Vec::new()), Bool(true)]);
    fields.extend([List(vec![I32(TS_2DIFF), I32(encoding)]), I32(compression)]);
    thrift(&call("insertTablet", &fields, Encoding::Binary))
}

fn rest_body(input: &[u8]) -> Verdict {
    written(|store| {
        let site = &Site(store);
        let inserted = rest::insert_tablet(site, input).or_else(|_| rest::insert_records(site, input));
        inserted.map(drop).or_else(|_| Ok(rest::query(site, input)?.write(&mut Vec::new())?))
    })
}
