//! The stated limits, each with the requests that reach it.

use std::io::Write;

use annal_codec::raw::{put_nanos, put_varint};
use annal_iotdb::thrift;
use annal_model::{Kind, Labels};
use annal_sql::DataType;
use annal_testkit::remote::{V2_HEADERS, request_v2, snappy};
use annal_testkit::{Data, floats, form};
use annal_wire::columns;
use serde_json::{Value, json};

use crate::suites::iotdb::client::{Tablet, frame};

type Headers = &'static [(&'static str, &'static str)];

/// A request.
pub enum Ask {
    Http {
        method: &'static str,
        path: String,
        headers: Headers,
        body: Vec<u8>,
    },
    /// For a session of IoTDB's.
    Frame(Vec<u8>),
}

pub enum Asks {
    /// One request of a given size.
    OfSize(fn(usize) -> Ask),
    /// Each of many, which adds one more of something.
    Numbered(fn(usize) -> Ask),
}

/// Its name, its value, and its request for a number.
type Limit = (&'static str, usize, fn(usize) -> Ask);

const BY_SIZE: &[Limit] = &[
    ("Body: short lines", 32 << 20, |n| post("/write", lines(n))),
    ("Body: JSON samples", 32 << 20, |n| {
        let samples = each((n - 100) / 20, ",", |time| format!(r#"{{"t":{time},"v":1}}"#));
        post(
            "/api/v1/points",
            padded(format!(r#"{{"series":[{{"path":"root.a.b","samples":[{samples}]}}]}}"#), n),
        )
    }),
    ("Decompressed: short lines", 128 << 20, |n| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        let body = gzip.write_all(lines(n).as_bytes()).and_then(|()| gzip.finish()).expect("memory takes it");
        post_with(&[("Content-Encoding", "gzip")], "/write", body)
    }),
    ("Labels of a series", 256, |n| {
        post("/write", format!("m,{} v=1", each(n - 1, ",", |it| format!("t{it}=x"))))
    }),
    ("Label name", 1 << 10, |n| post("/write", format!("m,{}=x v=1", long(n)))),
    ("Label value", 64 << 10, |n| points(json!({"labels": {"__name__": "m", "t": long(n)}}))),
    ("Label names of a metric", 10_000, |n| post("/write", each(n, "\n", |it| format!("m,t{it}=x v=1")))),
    ("Fields of a line", 32_768, |n| post("/write", format!("m {}", each(n, ",", |it| format!("f{it}=1"))))),
    ("Measurement and tags", 64 << 10, |n| post("/write", format!("m,t={} v=1", long(n - 4)))),
    ("Text", 1 << 20, |n| points(json!({"path": "root.a.b", "samples": [{"t": 1, "v": long(n)}]}))),
    ("Description", 64 << 10, |n| points(json!({"path": "root.a.b", "description": long(n)}))),
    ("Path, of short nodes", 4096, |n| {
        points(json!({"path": format!("root{}.{}", ".a".repeat(2000), long(n - 4005))}))
    }),
    ("Symbols of remote write", 2_000_000, |n| {
        let mut request = request_v2(&Data::from([(Labels::from([("__name__", "m")]), floats([(1, 1.0)]))]));
        request.symbols.extend((request.symbols.len()..n).map(|it| it.to_string()));
        post_with(V2_HEADERS, "/api/v1/write", snappy(&request))
    }),
    ("Parts of an upload", 10_000, |n| objects(n, |time| format!("?time={time}"), "a/b")),
    ("Attributes", 128, |n| {
        objects(1, |_| format!("?{}", each(n, "&", |it| format!("attr.a{it}=1"))), "a/b")
    }),
    ("Attribute name", 256, |n| objects(1, |_| format!("?attr.{}=1", long(n)), "a/b")),
    ("Content type", 255, |n| objects(1, |_| "?time=1".to_owned(), &format!("a/{}", long(n - 2)))),
    ("Form", 1 << 20, |n| in_form("query", format!("query=s{}", "+".repeat(n - 7)))),
    ("Parameters", 1024, |n| in_form("series", each(n, "&", |it| format!("match[]=m{it}")))),
    ("Steps", 11_000, |n| in_form("query_range", format!("query=s&start=0&end={n}&step=1"))),
    ("PromQL: operands", 10_000, |n| {
        // What is in parentheses is an operand too.
        let hundred = format!("({})", ["s"; 99].join("+"));
        promql(&(vec![hundred; n / 100].join("+") + &"+s".repeat(n % 100)))
    }),
    ("PromQL: grouping labels", 10_000, |n| {
        promql(&format!("sum by ({}) (s)", each(n, ",", |it| format!("l{it}"))))
    }),
    ("PromQL: nesting", 500, |n| promql(&nested(n, "abs(", "s"))),
    ("PromQL: years", 292, |n| promql(&format!("count_over_time(s[{n}y])"))),
    ("PromQL: a made value", 1 << 20, |n| {
        let labelled = format!(
            "label_replace(label_replace(s, 'a', '{}', '', ''), 'b', '{}', '', '')",
            long(1 << 10),
            long(n % 2)
        );
        promql(&format!("label_join({labelled}, 'c', '', {}'b')", "'a',".repeat(n >> 10)))
    }),
    ("History: pixels", 100_000, |n| history("s", &format!("mode=plot&start=0&end=9&pixels={n}"))),
    ("History: intervals", 40_000_000, |n| {
        history("none", &format!("mode=interpolated&start=0&end={n}&step=1"))
    }),
    ("Condition: comparisons", 1024, |n| {
        history("s", &form(&[("where", &each(n, " or ", |it| format!("a=~'x{it}.+y'")))]))
    }),
    ("Condition: nesting", 32, |n| history("s", &form(&[("where", &nested(n, "(", "a=1"))]))),
    ("SQL: statement", 1 << 20, |n| {
        sql(
            "query",
            padded(
                format!("select s from root.d where s in ({})", each(140_000, ",", |it| it.to_string())),
                n,
            ),
        )
    }),
    ("SQL: rows of 64 values, a time included", (1 << 16) - 1, |n| {
        let rows = each(n, ",", |time| format!("({time}{})", ",1".repeat(63)));
        sql(
            "nonQuery",
            format!("insert into root.e(time,{}) values {rows}", each(63, ",", |it| format!("s{it}"))),
        )
    }),
    ("SQL: nesting", 64, |n| sql("query", format!("select {} from root.d", nested(n, "(", "s")))),
    ("SQL: chained operators", 500, |n| sql("query", format!("select s{} from root.d", "+s".repeat(n)))),
    ("SQL: patterns", 100, |n| {
        sql(
            "query",
            format!(
                "select s from root.d where {}",
                each(n, " or ", |it| format!("t regexp '\\pL{{9}}{it}'"))
            ),
        )
    }),
    ("SQL: columns", 100_000, |n| {
        sql("query", format!("select {} from root.d", each(n, ",", |_| "s".to_owned())))
    }),
    ("SQL: windows", 100_000_000, |n| {
        sql("query", format!("select count(s) from root.d group by ([0, {n}), 1ms) limit 9"))
    }),
    ("SQL: rows of one value", (1 << 21) - 1, |n| {
        sql(
            "nonQuery",
            format!("insert into root.e(time,s) values {}", each(n, ",", |time| format!("({time},1)"))),
        )
    }),
    ("Bulk columns: samples", columns::MAX_SAMPLES, |n| bulk(1, n)),
    ("Bulk columns: series", columns::MAX_SERIES, |n| bulk(n, 16)),
    ("Thrift: a frame", 32 << 20, |n| {
        let with_padding = |bytes| {
            let padding = (99, thrift::Value::Bytes(vec![0; bytes]));
            frame("insertTablet", [tablet(DataType::Double, 8, 63, 65_000), vec![padding]].concat())
        };
        // Its length does not count.
        Ask::Frame(with_padding(n + 4 - with_padding(0).len()))
    }),
    ("Thrift: rows of 64 values", 1 << 16, |n| {
        Ask::Frame(frame("insertTablet", tablet(DataType::Int32, 4, 64, n)))
    }),
    ("Thrift: records of 60 values", (1 << 14) - 1, records),
    ("REST: rows of 64 values", 1 << 16, |n| {
        let (names, times) = (Vec::from_iter((0..64).map(|it| format!("s{it}"))), Vec::from_iter(0..n));
        let (types, values) = (vec!["INT32"; 64], vec![vec![1; n]; 64]);
        let body = json!({"device": "root.e", "timestamps": times, "measurements": names, "data_types": types, "values": values});
        post("/rest/v2/insertTablet", body.to_string())
    }),
    // Each is 32 items, with its device and its time.
    ("REST: records of 10 values", 3 << 15, |n| {
        let names = Vec::from_iter((0..10).map(|it| format!("s{it}")));
        let body = json!({
            "devices": vec!["root.e"; n], "timestamps": Vec::from_iter(0..n), "measurements_list": vec![names; n],
            "data_types_list": vec![["INT32"; 10]; n], "values_list": vec![[1; 10]; n],
        });
        post("/rest/v2/insertRecords", body.to_string())
    }),
    ("Attributes together", 16 << 10, |n| objects(1, |_| format!("?attr.a={}", long(n - 1)), "a/b")),
    ("An object", 1 << 30, |n| {
        // A refusal then comes before the body.
        let (path, headers) = ("/api/v1/objects/root.a.b".to_owned(), &[("Expect", "100-continue")]);
        Ask::Http { method: "PUT", path, headers, body: vec![0; n] }
    }),
];

const BY_NUMBER: &[Limit] = &[
    ("Retention rules", 1000, |n| in_form("admin/retention", format!("path=root.r{n}.**.x&keep=100y"))),
    ("Lengths of retention", 64, |n| in_form("admin/retention", format!("path=root.r{n}&keep={n}y"))),
    ("Rules for settings", 1000, |n| in_form("settings", format!("path=root.r{n}.**&unit=bar"))),
    ("Snapshots", 1000, |n| in_form("admin/snapshots", format!("name=s{n}"))),
];

pub fn all() -> impl Iterator<Item = (&'static str, usize, Asks)> {
    let by_size = BY_SIZE.iter().map(|&(name, value, ask)| (name, value, Asks::OfSize(ask)));
    by_size.chain(BY_NUMBER.iter().map(|&(name, value, ask)| (name, value, Asks::Numbered(ask))))
}

/// Makes the series that the queries read.
pub fn first_write() -> Ask {
    sql("nonQuery", "insert into root.d(time, s, t) values (1000, 1, 'a')".to_owned())
}

fn each(count: usize, separator: &str, item: impl FnMut(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

fn long(bytes: usize) -> String {
    "x".repeat(bytes)
}

fn padded(text: String, bytes: usize) -> String {
    let padding = " ".repeat(bytes - text.len());
    text + &padding
}

fn lines(bytes: usize) -> String {
    let mut text = String::with_capacity(bytes);
    text.extend((0..bytes / 16).map(|time| format!("m v={} {time:09}\n", time % 10)));
    text + &"\n".repeat(bytes % 16)
}

fn nested(depth: usize, opening: &str, core: &str) -> String {
    format!("{}{core}{}", opening.repeat(depth), ")".repeat(depth))
}

fn post(path: &str, body: impl Into<Vec<u8>>) -> Ask {
    post_with(&[], path, body)
}

fn post_with(headers: Headers, path: &str, body: impl Into<Vec<u8>>) -> Ask {
    Ask::Http { method: "POST", path: path.to_owned(), headers, body: body.into() }
}

fn points(series: Value) -> Ask {
    post("/api/v1/points", json!({"series": [series]}).to_string())
}

fn objects(count: usize, name: impl Fn(usize) -> String, content_type: &str) -> Ask {
    let parts = each(count, "", |index| {
        let name = name(index);
        format!(
            "--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\nContent-Type: {content_type}\r\n\r\nx\r\n"
        )
    });
    let headers = &[("Content-Type", "multipart/form-data; boundary=cut")];
    post_with(headers, "/api/v1/objects/root.a.b", parts + "--cut--\r\n")
}

fn in_form(route: &str, fields: String) -> Ask {
    let headers = &[("Content-Type", "application/x-www-form-urlencoded")];
    post_with(headers, &format!("/api/v1/{route}"), fields)
}

fn promql(query: &str) -> Ask {
    in_form("query", form(&[("query", query), ("time", "9")]))
}

fn history(leaf: &str, fields: &str) -> Ask {
    in_form("history", format!("path=root.d.{leaf}&{fields}"))
}

fn sql(route: &str, statement: String) -> Ask {
    post(&format!("/rest/v2/{route}"), json!({"sql": statement}).to_string())
}

/// One request, where the writer would make several. Series past their limit have no samples.
fn bulk(series: usize, rows: usize) -> Ask {
    let mut body = columns::EMPTY_REQUEST.to_vec();
    for number in 0..series {
        let (path, rows) = (
            format!("root.b{}.s{number}", number / 256),
            if number < columns::MAX_SERIES { rows } else { 0 },
        );
        body.extend([path.len() as u8 + 2, 0, path.len() as u8].into_iter().chain(path.bytes()).chain([0]));
        put_varint(&mut body, rows as u64);
        body.push(1);
        if rows > 0 {
            put_varint(&mut body, rows as u64);
            put_nanos(&mut body, 1_000_000_000);
            put_varint(&mut body, rows as u64);
            body.extend([Kind::Float as u8, 0]);
            body.extend((0..rows).flat_map(|row| (row as f64).sqrt().to_le_bytes()));
        }
    }
    post(columns::ROUTE, body)
}

fn tablet(data_type: DataType, value_bytes: usize, columns: usize, rows: usize) -> Vec<(i16, thrift::Value)> {
    let values = Vec::from_iter((0..value_bytes * columns * rows).map(|at| (at % 61) as u8));
    let columns = Vec::from_iter((0..columns).map(|column| (format!("s{column}"), data_type)));
    let times = (0..rows as i64).flat_map(i64::to_be_bytes).collect();
    Tablet { device: "root.e", columns: &columns, times, values }.fields()
}

/// Of booleans with short names. Each is 64 items of the message.
fn records(count: usize) -> Ask {
    use thrift::Value::{Bytes, I64, List};
    let names = List((0..60).map(|it| Bytes(vec![b'a' + it / 8, b'a' + it % 8])).collect());
    let [devices, names, values] = ["root.e".into(), names, Bytes([DataType::Boolean as u8, 1].repeat(60))]
        .map(|it| List(vec![it; count]));
    let fields = [I64(0), devices, names, values, List((0..count as i64).map(I64).collect())];
    Ask::Frame(frame("insertRecords", (1..).zip(fields).collect()))
}
