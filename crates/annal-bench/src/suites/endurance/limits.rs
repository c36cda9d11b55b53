//! Each stated limit, at its value and one past it, on a fresh server with little memory.

use std::io::Write;
use std::time::Instant;

use annal_model::Labels;
use annal_testkit::remote::{V2_HEADERS, request_v2, snappy};
use annal_testkit::{Client, Data, floats, form};
use anyhow::Result;
use serde_json::{Value, json};

use super::{MIB, markdown};
use crate::Options;
use crate::server::start_annal;

const MEMORY: &str = "256MiB";
/// That memory, and what the manual lets one large body and one query take on top.
const MOST_MIB: f64 = 512.0;
const MOST_SECONDS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Args {
    /// Try only the limits whose names have this text
    #[arg(default_value = "")]
    filter: String,
}

/// A POST.
struct Ask {
    path: String,
    headers: &'static [(&'static str, &'static str)],
    body: Vec<u8>,
}

/// Its name, its value, and a request of a given size.
type Limit = (&'static str, usize, fn(usize) -> Ask);

const LIMITS: &[Limit] = &[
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
        Ask { headers: &[("Content-Encoding", "gzip")], ..post("/write", body) }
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
        Ask { headers: V2_HEADERS, ..post("/api/v1/write", snappy(&request)) }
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
];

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
    Ask { path: path.to_owned(), headers: &[], body: body.into() }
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
    Ask { headers, ..post("/api/v1/objects/root.a.b", parts + "--cut--\r\n") }
}

fn in_form(route: &str, fields: String) -> Ask {
    let headers = &[("Content-Type", "application/x-www-form-urlencoded")];
    Ask { headers, ..post(&format!("/api/v1/{route}"), fields) }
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

/// The status, or IoTDB's code, and the seconds that it took.
fn send(annal: &Client, Ask { path, headers, body }: Ask) -> (u64, f64) {
    let (start, reply) = (Instant::now(), annal.post(&path, headers, &body));
    let seconds = start.elapsed().as_secs_f64();
    let code = path.starts_with("/rest").then(|| reply.json()["code"].as_u64()).flatten();
    let code = code.unwrap_or(reply.status.into());
    if code >= 300 {
        eprintln!("    {:.200}", reply.text());
    }
    (code, seconds)
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let mut rows = Vec::new();
    for &(name, value, ask) in LIMITS.iter().filter(|limit| limit.0.contains(&args.filter)) {
        eprintln!("  {name}");
        let annal = start_annal(options, &["--memory", MEMORY])?;
        send(&annal, sql("nonQuery", "insert into root.d(time, s, t) values (1000, 1, 'a')".to_owned()));
        let [at, past] = [value, value + 1].map(|size| send(&annal, ask(size)));
        let peak = annal.peak_memory_bytes() as f64 / MIB;
        let is_met = at.0 < 300
            && [400, 413, 422, 708].contains(&past.0)
            && at.1.max(past.1) < MOST_SECONDS
            && peak < MOST_MIB;
        let [at, past] = [at, past].map(|(code, seconds)| format!("{code} in {seconds:.2} s"));
        rows.push([
            name.to_owned(),
            value.to_string(),
            at,
            past,
            format!("{peak:.0}"),
            if is_met { "yes" } else { "NO" }.to_owned(),
        ]);
    }
    Ok(markdown(["Limit", "Value", "At it", "Past it", "Peak, MiB", "Met"], rows))
}
