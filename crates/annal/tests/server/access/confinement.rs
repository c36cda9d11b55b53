//! To a confined token, the store is as if it held only that token's series.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use annal_model::{Labels, Samples, Timestamp, Value};
use annal_testkit::remote::{V1_HEADERS, V2_HEADERS, request_v1, request_v2, snappy};
use annal_testkit::{Data, Reply, floats, form};
use annal_wire::prompb::{Exemplar, Label, MetricMetadata};
use serde_json::json;

use super::guarded::{Guarded, send, token};
use crate::iotdb::sessions::{exchange, statement};
use crate::{assert_error, streamed_read};

const NORTH: &str = r#"paths = ["root.plant.north"]
selectors = ['{site="north"}']"#;

fn server() -> Guarded {
    Guarded::start(&token("north", &["admin"], NORTH), &["--influx-templates", "root.plant.{area}.{field}"])
}

fn labelled(metric: &str, site: &str) -> Data {
    Data::from([(Labels::from([("__name__", metric), ("site", site)]), floats([(1000, 1.0)]))])
}

/// Writes a site's series by each protocol, and gives the replies.
fn write_site(server: &Guarded, name: &str, site: &str) -> Vec<Reply> {
    let post =
        |url: &str, headers, body: &[u8]| send(&server.annal, name, &format!("POST {url}"), headers, body);
    let device = format!("root.plant.{site}.pump");
    let mut first = request_v1(&labelled(&format!("only_{site}"), site));
    let trace = vec![Label { name: "trace".into(), value: site.into() }];
    first.timeseries[0].exemplars.push(Exemplar { labels: trace, value: 1.0, timestamp: 1000 });
    let help = format!("Of the {site}.");
    first.metadata.push(MetricMetadata {
        metric_family_name: format!("only_{site}"),
        help,
        ..Default::default()
    });
    let point = |name: (&str, serde_json::Value)| {
        json!({"series": [{name.0: name.1, "description": site, "samples": [{"t": 1, "v": 2}]}]}).to_string()
    };
    let tablet = json!({
        "device": device, "timestamps": [1000], "measurements": ["tablet"], "data_types": ["DOUBLE"], "values": [[3]],
    });
    let (mut columns, mut samples) = (Vec::new(), Samples::default());
    samples.push(Timestamp(1), Value::Float(4.0), Default::default());
    let mut writer =
        annal_wire::columns::Writer::new(|body: &[u8]| std::io::Write::write_all(&mut columns, body));
    let name_in_bulk = annal_wire::columns::SeriesName::Path(format!("{device}.bulk").parse().unwrap());
    let in_bulk = annal_wire::columns::Series { name: name_in_bulk, settings: Default::default() };
    writer.add(&in_bulk, &samples).and_then(|()| writer.flush()).unwrap();
    vec![
        post("/api/v1/write", V1_HEADERS, &snappy(&first)),
        post("/api/v1/write", V2_HEADERS, &snappy(&request_v2(&labelled("shared", site)))),
        post("/write?precision=s", &[], format!("line,site={site} v=1 1").as_bytes()),
        post("/write?precision=s", &[], format!("line,area={site} templated=1 1").as_bytes()),
        server.post(name, "/api/v1/points", &point(("path", json!(format!("{device}.flow"))))),
        server.post(name, "/api/v1/points", &point(("labels", json!({"__name__": "native", "site": site})))),
        post("/api/v1/columns", &[], &columns),
        send(
            &server.annal,
            name,
            &format!("PUT /api/v1/objects/{device}.frame?time=1&attr.at={site}"),
            &[],
            b"x",
        ),
        server.post(name, &format!("/api/v1/settings?path={device}.*&unit={site}"), ""),
        server.post(name, "/rest/v2/insertTablet", &tablet.to_string()),
        server.sql(name, "nonQuery", &format!("INSERT INTO {device}(time, by_sql) VALUES (1000, 5)")),
        server.sql(
            name,
            "nonQuery",
            &format!("CREATE TIMESERIES {device}.named(alias) WITH DATATYPE=DOUBLE"),
        ),
    ]
}

fn is_accepted(reply: &Reply) -> bool {
    reply.status < 300 && (!reply.text().contains("\"code\"") || reply.json()["code"] == 200)
}

/// Every kind of read, of the north, of the south and of everything, with its reply.
fn read_everything(server: &Guarded, name: &str) -> Vec<String> {
    let all = form(&[("match[]", "{__name__=~\".+\"}")]);
    let query = form(&[("query", "{__name__=~\".+\"}")]);
    let mut urls = vec![
        format!("query?{query}&time=2"),
        format!("query_range?{query}&start=0&end=4&step=2"),
        format!("query?{}&time=2", form(&[("query", "absent(only_south) + count(shared)")])),
        format!("query_exemplars?{query}"),
        format!("series?{all}"),
    ];
    let fixed = "labels label/site/values label/path/values label/__name__/values metadata \
        metadata?metric=only_south settings search?q=south search?q=pump history?path=root.** \
        history?path=root.**.flow&mode=last history?match=shared history?path=root.plant.*.pump.flow \
        history?path=root.plant.south.pump.flow objects/root.plant.south.pump.frame?time=1 objects/root.plant.north.pump.frame?time=1 \
        objects/root.**?format=tar tree tree?path=root.plant tree?path=root.plant.south tree?path=root.plant.north.pump";
    urls.extend(fixed.split(' ').map(str::to_owned));
    for group in 0..5 {
        urls.extend(["", ".shared", ".only_south"].map(|metric| format!("tree?path=root.sg{group}{metric}")));
    }
    let get = |url: &String| (url.clone(), server.ask(name, &format!("GET /api/v1/{url}")));
    let statements = "SELECT ** FROM root.plant; SELECT LAST ** FROM root; SELECT count(**) FROM root; \
        SELECT alias FROM root.plant.*.pump; SELECT * FROM root.system_p.label_info; SHOW TIMESERIES; SHOW DEVICES; \
        SHOW DATABASES; SHOW ALL TTL; \
        SHOW CHILD PATHS root.plant; SHOW CHILD PATHS root.*; COUNT TIMESERIES root.**; COUNT DEVICES";
    let select = |sql: &str| (sql.to_owned(), server.sql(name, "query", sql));
    let mut replies: Vec<_> = urls.iter().map(get).chain(statements.split("; ").map(select)).collect();
    replies
        .push(("read".into(), send(&server.annal, name, "POST /api/v1/read", V1_HEADERS, &streamed_read())));
    let federated = server.ask(name, &format!("GET /federate?{all}")).text();
    let without_times = federated.lines().map(|line| line.trim_end_matches(char::is_numeric));
    let mut cardinality = server.ask(name, "GET /api/v1/status/tsdb?limit=100").json()["data"].take();
    cardinality["headStats"] = cardinality["headStats"]["numSeries"].take();
    let shown = replies.iter().map(|(asked, reply)| format!("{asked}: {} {}", reply.status, reply.text()));
    shown.chain([without_times.collect(), cardinality.to_string()]).collect()
}

#[track_caller]
fn assert_same(found: Vec<String>, expected: &[String]) {
    found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected));
}

/// Series that come close to the north's.
fn write_lookalikes(server: &Guarded) {
    let lines = "shared,site=northern,south_label=x value=1 1\nnear,path=root.plant.north,south=1 value=1 1";
    server.post("root", "/write", lines).expect_success();
    for sql in [
        "CREATE DATABASE root.south",
        "SET TTL TO root.south.** 1000000",
        "INSERT INTO root.plant.north2(time, south) VALUES (1, 1)",
    ] {
        assert!(is_accepted(&server.sql("root", "nonQuery", sql)));
    }
}

#[test]
fn every_read_is_as_if_nothing_else_were_stored() {
    let (alone, mut shared) = (server(), server());
    assert!(write_site(&alone, "root", "north").iter().all(is_accepted));
    assert!(write_site(&shared, "root", "south").iter().all(is_accepted));
    // What it may see is worked out now, and must follow the later writes.
    shared.ask("north", "GET /api/v1/labels").expect_success();
    for reply in write_site(&shared, "north", "north") {
        assert!(is_accepted(&reply), "{}", reply.text());
    }
    write_lookalikes(&shared);
    let expected = read_everything(&alone, "root");
    assert!(expected.iter().filter(|reply| reply.contains("north")).count() > 25);
    assert!(read_everything(&shared, "root").iter().zip(&expected).filter(|(a, b)| a != b).count() > 30);
    assert_same(read_everything(&shared, "north"), &expected);
    shared.annal.stop();
    shared.annal.restart();
    assert_same(read_everything(&shared, "north"), &expected);
}

#[test]
fn no_write_or_delete_reaches_another_series() {
    let server = server();
    // Their names are in the cache now.
    write_site(&server, "root", "south");
    write_lookalikes(&server);
    let before = read_everything(&server, "root");
    for reply in ["south", "east"].iter().flat_map(|site| write_site(&server, "north", site)) {
        assert!(!is_accepted(&reply) && reply.text().contains("confined to"), "{}", reply.text());
    }
    let mixed = json!({"series": [{"path": "root.plant.north.new"}, {"labels": {"__name__": "m"}}]});
    assert_error(&server.post("north", "/api/v1/points", &mixed.to_string()), 403, "series[1]");
    for request in [
        "DELETE /api/v1/history?path=root.**&start=0&end=9",
        "DELETE /api/v1/tree?path=root.**",
        "POST /api/v1/admin/erase?where=at=south",
        "POST /api/v1/admin/tsdb/delete_series?match[]=shared",
    ] {
        assert!(!server.ask("north", request).expect_success().text().contains(['1', '2']), "{request}");
    }
    for (request, status) in [
        ("POST /api/v1/rename?from=root.plant.south&to=root.plant.north", 404),
        ("POST /api/v1/settings?match=shared&unit=m", 404),
        ("POST /api/v1/settings?path=root.plant.*.pump.*&unit=m", 403),
        ("DELETE /api/v1/settings?path=root.plant.south.pump.*", 404),
    ] {
        assert_eq!(server.ask("north", request).status, status, "{request}");
    }
    let session = server.session("north").unwrap();
    for (sql, code) in [
        ("DELETE FROM root.**", 200),
        ("DELETE TIMESERIES root.plant.south.pump.alias", 508),
        ("DELETE DATABASE root.*", 500),
        ("CREATE DATABASE root.east", 803),
        ("INSERT INTO root.plant.south.pump(time, alias) VALUES (1, 1)", 507),
    ] {
        assert_eq!(exchange(&session, &statement(sql)), Some(code), "{sql}");
    }
    let mut after = read_everything(&server, "root");
    // It may describe a metric of which it could have a series.
    after.retain(|reply| !reply.starts_with("metadata:"));
    assert_same(after, &Vec::from_iter(before.into_iter().filter(|reply| !reply.starts_with("metadata:"))));
}

#[test]
fn a_rename_takes_a_series_out_of_reach_or_into_it() {
    let server = server();
    let insert = |name, device, value| {
        let sql = format!("INSERT INTO root.plant.{device}(time, s) VALUES (1, {value})");
        assert!(is_accepted(&server.sql(name, "nonQuery", &sql)));
    };
    let rename = |name, from, to| {
        server.ask(name, &format!("POST /api/v1/rename?from=root.plant.{from}&to=root.plant.{to}"))
    };
    let values = |name| server.sql(name, "query", "SELECT ** FROM root.plant").json()["values"].take();
    insert("north", "north.a", 1);
    insert("root", "south.b", 2);
    // Whether the other name is taken makes no difference.
    for to in ["south.a", "south.b"] {
        assert_error(&rename("north", "north.a", to), 403, "confined to");
    }
    assert_eq!(values("north"), json!([[1.0]]));
    rename("root", "north.a", "south.a").expect_success();
    rename("root", "south.b", "north.b").expect_success();
    assert_eq!(values("north"), json!([[2.0]]));
    insert("north", "north.a", 3);
    rename("north", "north.b", "north.c").expect_success();
    assert_eq!(values("root"), json!([[3.0], [2.0], [1.0]]));
}

#[test]
fn a_live_stream_has_only_its_own() {
    let server = server();
    write_site(&server, "root", "south");
    let mut stream = TcpStream::connect(server.annal.address()).unwrap();
    let head = "GET /api/v1/live?path=root.** HTTP/1.0\r\nAuthorization: Bearer north-secret\r\n\r\n";
    stream.write_all(head.as_bytes()).unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    lines.find(|line| line.contains("following")).unwrap();
    for site in ["south", "east", "north"] {
        write_site(&server, "root", site);
    }
    let events = String::from_iter(lines.take_while(|line| !line.contains("north.pump.by_sql")));
    assert!(!events.contains("south") && !events.contains("east"), "{events}");
}
