//! Each route and command on one store, which has points, labelled series, a long series and a camera.

use std::process::{Command, Stdio};
use std::time::Duration;

use annal_testkit::form;
use annal_testkit::peers::victoria_metrics;
use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::{Args, Times, timed, today};
use crate::Options;
use crate::meter::Profiler;
use crate::server::{Product, Server};
use crate::table::median;

/// Of each kind, at the small size.
const SERIES: usize = 10_000;
const SAMPLES_A_SERIES: i64 = 20;
const LONG_SAMPLES: usize = 500_000;
const FRAMES: usize = 500;
const TURNS: usize = 3;

/// A name, a route with its parameters, and text that a right answer has. `$START` and `$END` span all samples,
/// and `$RECENT` is the start of the short series.
type Case = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const PROMETHEUS: &[Case] = &[
    ("query of one series", "/api/v1/query?query=m_v{unit=\"u77\"}&time=$END", "u77"),
    ("query of all series", "/api/v1/query?query=m_v&time=$END", "u77"),
    ("query by regex", "/api/v1/query?query=count(m_v{unit=~\".*77.*\"})&time=$END", "value"),
    ("query by negation", "/api/v1/query?query=count(m_v{unit!=\"u1\",site!~\"s1.*\"})&time=$END", "value"),
    ("query sorted", "/api/v1/query?query=sort_desc(m_v)&time=$END", "u77"),
    ("query count_values", "/api/v1/query?query=count_values(\"v\",m_v)&time=$END", "value"),
    ("range of all series", "/api/v1/query_range?query=m_v&start=$RECENT&end=$END&step=15", "u77"),
    ("range quantile by", "/api/v1/query_range?query=quantile by(site)(0.9,m_v)&start=$RECENT&end=$END&step=15", "s7"),
    ("range label_replace", "/api/v1/query_range?query=sum by(a)(label_replace(m_v,\"a\",\"$1\",\"unit\",\".*(.)\"))&start=$RECENT&end=$END&step=15", "values"),
    ("range self-join", "/api/v1/query_range?query=sum(m_v / m_v offset 1m)&start=$RECENT&end=$END&step=15", "values"),
    ("range unless", "/api/v1/query_range?query=count(m_v unless m_v > 50)&start=$RECENT&end=$END&step=15", "values"),
    ("range of a long series", "/api/v1/query_range?query=max_over_time(long_v[1h])&start=$START&end=$END&step=3600", "values"),
    ("range with wide windows", "/api/v1/query_range?query=stddev_over_time(long_v[1d])&start=$START&end=$END&step=3600", "values"),
    ("range of one series in steps", "/api/v1/query_range?query=long_v&start=$START&end=$END&step=600", "values"),
    ("series", "/api/v1/series?match[]=m_v&start=$RECENT&end=$END", "u77"),
    ("labels of a selector", "/api/v1/labels?match[]=m_v&start=$RECENT&end=$END", "unit"),
    ("label values", "/api/v1/label/unit/values?start=$RECENT&end=$END", "u77"),
    ("label values of a selector", "/api/v1/label/site/values?match[]=m_v&start=$RECENT&end=$END", "s7"),
];

#[rustfmt::skip]
const NATIVE: &[Case] = &[
    ("tree", "/api/v1/tree?path=root.plant", "unit77"),
    ("tree of a leaf", "/api/v1/tree?path=root.plant.unit77", "flow"),
    ("search", "/api/v1/search?q=unit77 flow", "unit77"),
    ("history of one point", "/api/v1/history?path=root.plant.unit77.flow", "samples"),
    ("history of all points", "/api/v1/history?path=root.plant.**", "unit77"),
    ("history by last node", "/api/v1/history?path=root.**.flow&mode=last", "unit77"),
    ("history interpolated", "/api/v1/history?path=root.plant.**&mode=interpolated&start=$RECENT&end=$END&step=30", "unit77"),
    ("history aggregates", "/api/v1/history?path=root.plant.**&mode=aggregate&fn=TimeAverage2&start=$RECENT&end=$END", "unit77"),
    ("history wide CSV", "/api/v1/history?path=root.plant.unit7*.flow&mode=interpolated&start=$RECENT&end=$END&step=30&format=csv&layout=wide", "unit77"),
    ("history Parquet", "/api/v1/history?path=root.plant.**&format=parquet", "PAR1"),
    ("history of a long series", "/api/v1/history?match=long_v&direction=backward", "samples"),
    ("history median", "/api/v1/history?match=long_v&mode=aggregate&fn=Median&start=$START&end=$END", "samples"),
    ("history minutes", "/api/v1/history?match=long_v&mode=aggregate&fn=Average&start=$START&end=$END&step=1m", "samples"),
    ("history plot", "/api/v1/history?match=long_v&mode=plot&start=$START&end=$END", "samples"),
    ("history of objects", "/api/v1/history?path=root.cam.frame&where=speed>80", "speed"),
    ("archive of objects", "/api/v1/objects/root.cam.frame?start=$START&end=$END", "ustar"),
    ("cardinality", "/api/v1/status/tsdb?limit=10", "numSeries"),
    ("stats", "/api/v1/status/stats?", "series"),
    ("metrics", "/metrics?", "annal_"),
];

#[rustfmt::skip]
const SQL: &[Case] = &[
    ("SQL last", "select last flow from root.plant.** limit 100", "unit"),
    ("SQL count", "count timeseries root.**", "count"),
    ("SQL show devices", "show devices root.plant.** limit 100", "unit"),
    ("SQL by device", "select avg(flow) from root.plant.** limit 100 align by device", "unit"),
    ("SQL by level", "select count(flow) from root.plant.** group by level=1", "count"),
    ("SQL with a filter", "select count(long_v) from root.* where long_v > 50", "count"),
];

/// Each runs once, in this order.
#[rustfmt::skip]
const CHANGES: &[(&str, &str, &str)] = &[
    ("settings", "POST", "/api/v1/settings?path=root.plant.**&unit=bar"),
    ("rename", "POST", "/api/v1/rename?from=root.plant&to=root.works"),
    ("delete a range", "DELETE", "/api/v1/history?path=root.works.**&start=$START&end=$MIDDLE"),
    ("delete objects", "DELETE", "/api/v1/history?path=root.cam.frame&start=$START&end=$END&where=speed>50"),
    ("snapshot", "POST", "/api/v1/admin/snapshots?name=one"),
    ("drop", "DELETE", "/api/v1/tree?path=root.works.**"),
    ("merge after those", "POST", "/api/v1/admin/compact?"),
];

struct Clock {
    start: i64,
    recent: i64,
    end: i64,
}

impl Clock {
    fn url(&self, route: &str) -> String {
        let times = [("$START", self.start), ("$RECENT", self.recent), ("$END", self.end)];
        let times = times.into_iter().chain([("$MIDDLE", self.recent.midpoint(self.end))]);
        let route =
            times.fold(route.to_owned(), |route, (name, time)| route.replace(name, &time.to_string()));
        let (path, query) = route.split_once('?').expect("a case has parameters");
        format!("{path}?{}", form(&Vec::from_iter(query.split('&').filter_map(|it| it.split_once('=')))))
    }
}

fn load(server: &Server, scale: usize, clock: &Clock) -> Result<()> {
    let write = |lines: &mut dyn Iterator<Item = String>| {
        for lines in Vec::from_iter(lines).chunks(50_000) {
            server.post("/write?precision=s", &[], lines.concat().as_bytes()).expect_success();
        }
    };
    let value = |a: usize, b: i64| (a as i64 * 31 + b * 7).rem_euclid(1000) as f64 / 10.0;
    let times = (0..SAMPLES_A_SERIES).map(|it| clock.recent + 15 * it);
    for time in times.clone() {
        let line = |it| format!("m,site=s{},unit=u{it} v={} {time}\n", it % 100, value(it, time));
        write(&mut (0..SERIES * scale).map(line));
    }
    write(&mut (clock.start..clock.end).map(|time| format!("long v={} {time}\n", value(0, time))));
    if matches!(server, Server::Annal(_)) {
        let point = |it| {
            let samples =
                Vec::from_iter(times.clone().map(|t| format!(r#"{{"t":{t},"v":{}}}"#, value(it, t))));
            format!(r#"{{"path":"root.plant.unit{it}.flow","samples":[{}]}}"#, samples.join(","))
        };
        for points in Vec::from_iter((0..SERIES * scale).map(point)).chunks(5000) {
            let body = format!(r#"{{"series":[{}]}}"#, points.join(","));
            server.post("/api/v1/points", &[], body.as_bytes()).expect_success();
        }
        for frame in 0..FRAMES * scale {
            let time = clock.start + frame as i64;
            let url = format!("/api/v1/objects/root.cam.frame?time={time}&attr.speed={}", frame % 100);
            server.try_send("PUT", &url, &[], &[frame as u8; 2000])?.expect_success();
        }
    }
    server.flush();
    server.compact();
    Ok(())
}

fn median_of(mut ask: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    let seconds = (0..TURNS).map(|_| Ok(ask()?.as_secs_f64())).collect::<Result<_>>()?;
    Ok(Duration::from_secs_f64(median(seconds).expect("there were turns")))
}

pub fn measure(product: Product, scale: usize, args: &Args, options: &Options) -> Result<Times> {
    if args.filter.starts_with("write") {
        return Ok(Times::new());
    }
    let end = today();
    let clock =
        Clock { start: end - (LONG_SAMPLES * scale) as i64, recent: end - 15 * SAMPLES_A_SERIES, end };
    let mut server = match product {
        Product::VictoriaMetrics => {
            Server::VictoriaMetrics(victoria_metrics(&["-retentionPeriod=10y", "-search.maxSeries=1000000"]))
        }
        _ => Server::start(product, options)?,
    };
    let mut times = Times::new();
    load(&server, scale, &clock)?;
    let (is_annal, mut reply) = (product == Product::Annal, Vec::new());
    let attach = options.attach.as_deref().filter(|_| is_annal);
    let _profiler = attach.map(|command| Profiler::start(command, server.id())).transpose()?;
    let is_wanted = |name: &str| name.contains(&args.filter);
    let check = |name: &str, reply: &[u8], expected: &str| {
        let text = String::from_utf8_lossy(reply);
        ensure!(text.contains(expected), "{name}: {text:.300} lacks {expected}");
        Ok(())
    };
    for (name, route, expected) in PROMETHEUS.iter().chain(NATIVE.iter().filter(|_| is_annal)) {
        if is_wanted(name) {
            let url = clock.url(route) + if is_annal { "" } else { "&nocache=1" };
            let time = median_of(|| crate::suites::history::ask(&server, &url, &mut reply))?;
            check(name, &reply, expected)?;
            times.push((name.to_string(), time));
        }
    }
    let Server::Annal(annal) = &mut server else { return Ok(times) };
    for (name, sql, expected) in SQL.iter().filter(|case| is_wanted(case.0)) {
        let body = serde_json::json!({ "sql": sql }).to_string();
        let ask = || {
            check(name, &annal.post("/rest/v2/query", &[], body.as_bytes()).expect_success().body, expected)
        };
        times.push((name.to_string(), median_of(|| timed(ask))?));
    }
    let scratch = TempDir::new()?;
    let (url, data) = (annal.url().to_owned(), annal.data().display().to_string());
    for (name, words) in [
        ("annal export", format!("export --url {url} --path root.plant.** -o all.parquet")),
        ("annal import", format!("import --url {url} all.parquet")),
        ("annal get", format!("get --url {url} root.cam.frame --start 0 --end {end} frames")),
        ("annal backup", format!("backup kept --url {url} --data {data}")),
        ("annal restore", "restore kept --data copy".into()),
        ("annal check", "check --data copy".into()),
    ] {
        let mut command = Command::new(options.annal.canonicalize()?);
        command.args(words.split(' ')).current_dir(&scratch).stdout(Stdio::null());
        let run = || {
            let output = command.output()?;
            ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        times.extend(is_wanted(name).then(|| timed(run)).transpose()?.map(|time| (name.to_owned(), time)));
    }
    for (name, method, route) in CHANGES {
        let change = || Ok(_ = annal.try_send(method, &clock.url(route), &[], &[])?.expect_success());
        times.push((name.to_string(), timed(change)?));
    }
    annal.stop();
    let restart = || {
        annal.restart();
        Ok(())
    };
    times.push(("start".into(), timed(restart)?));
    Ok(times.into_iter().filter(|it| is_wanted(&it.0)).collect())
}
