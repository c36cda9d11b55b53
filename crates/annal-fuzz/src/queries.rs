//! The query languages, which are parsed and then run.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use annal_promql::{Engine, Query, Request};
use annal_sql::{Call, Outcome, Statement};
use annal_store::Store;
use annal_wire::prompb::{self, LabelMatcher, ReadRequest};
use annal_wire::remote_read;
use prost::Message;

use crate::{Target, Verdict, each_line, site};

pub const TARGETS: &[Target] = &[
    Target { name: "promql", seeds: || each_line(PROMQL), run: promql },
    Target { name: "sql", seeds: || each_line(SQL), run: sql },
    Target { name: "remote_read", seeds: || [0, 1].map(read_request).into(), run: remote_read },
];

const TIME: Duration = Duration::from_secs(2);
const MEMORY_BYTES: usize = 16 << 20;

static SITE: LazyLock<Store> = LazyLock::new(site::filled);

const PROMQL: &str = r#"sum by (job) (rate(m{le=~"1|\\+Inf", job!="x"}[1m] offset -5s)) > bool 0x10 # why
    histogram_quantile(0.9, sum without (job) (increase(m[2m:10s] @ end())))
    histogram_fraction(-Inf, 1e3, h) * on (job) group_left () histogram_avg(rate(h[1m30s])) or vector(time())
    label_replace({"m", 'job'=`node`}, "x", "$1-${n}", "le", "(?P<n>.*)") unless ignoring (x) topk(1, -m ^ 2 % 3)
    count_values("v", round(quantile_over_time(0.5, m[1y] @ 100), 0.5)) atan2 scalar(bottomk(1, m))
    sort(label_join(clamp(predict_linear(m[5m], 60), 0, NaN), "j", "\u00e9\n", "job", "le"))
    deriv(m[1m]) / days_in_month(timestamp(m)) and absent_over_time(x[1ms])
    sum(h + h * 2) or quantile(0.5, stddev_over_time(m[1m])) or changes(h[1h]) or s"#;

const SQL: &str = r#"select s, -s * 2 + 1 as x, cast(s as int32) from root.d where time > 1970-01-01T00:00:01+00:00 and s != 3 limit 5 offset 1
    select avg(s), count(*), max_time(s) from root.d group by ([0, 30000), 5s, 2s) having count(s) > 0 fill(previous)
    select count(*) from root.** group by ((0, 2000-01-01], 1y), level = 1 order by time desc slimit 2
    select * from root.d, root.road.* where new0 like 'op%' or new0 regexp '^t' or s in (1, 2) or s is null align by device
    select s, `h.1` from root.d where not s between 1 and 2.5e1 and time < now() - 1d fill(linear)
    select last * from root.** where time >= 0
    insert into root.`a.b`(time, x, y, z) values (1, 'it''s', true, X'CAFE'), (2, null, false, -1.5)
    create timeseries root.d.t with datatype = float, encoding = rle attributes (unit = 'bar')
    create aligned timeseries root.e(a int32, b text)
    delete from root.d.* where time >= 1000 and time < 3000
    delete timeseries root.d.new*
    show timeseries root.d.** limit 2
    show child paths root
    count devices root.**
    create database root.x"#;

fn promql(input: &[u8]) -> Verdict {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
        let usual = annal_promql::Options::default();
        Engine::new(annal_promql::Options { threads: 1, memory_bytes: MEMORY_BYTES, timeout: TIME, ..usual })
    });
    let query = Query::parse(str::from_utf8(input)?)?;
    let printed = query.pretty();
    Query::parse(&printed).unwrap_or_else(|error| panic!("{printed} does not parse: {error}"));
    ENGINE.run(&SITE, &query, &Request::instant(100_000))?;
    Ok(ENGINE.run(&SITE, &query, &Request::range(0, 180_000, 30_000)).map(drop)?)
}

pub fn bounded_call(store: &Store) -> Call<'_> {
    Call { deadline: Instant::now() + TIME, memory_bytes: MEMORY_BYTES, ..Call::new(store) }
}

fn sql(input: &[u8]) -> Verdict {
    let statement = Statement::parse(str::from_utf8(input)?, annal_historian::time_zone("Europe/Berlin")?)?;
    let own = (!statement.is_query()).then(site::filled);
    let call = bounded_call(own.as_ref().unwrap_or(&SITE));
    match call.execute(statement)? {
        Outcome::Rows(mut rows) => (0..2).try_for_each(|_| rows.next_page(&call, 10).map(drop))?,
        Outcome::Written(_) => site::read_everything(call.store).expect("the store reads back"),
    }
    Ok(())
}

pub fn read_request(response_type: i32) -> Vec<u8> {
    let matchers = vec![LabelMatcher { matcher_type: 2, name: "__name__".into(), value: "[mh]|s.*".into() }];
    let queries = vec![prompb::Query { start_timestamp_ms: 1, end_timestamp_ms: 150_000, matchers }];
    ReadRequest { queries, accepted_response_types: vec![response_type] }.encode_to_vec()
}

fn remote_read(input: &[u8]) -> Verdict {
    let limits = remote_read::Limits { threads: 1, ..Default::default() };
    Ok(remote_read::Request::decode(input)?.answer(&SITE, &limits, &mut Vec::new())?)
}
