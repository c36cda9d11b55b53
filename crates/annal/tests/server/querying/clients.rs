//! Real promtool and vmalert, and `annal query`, work against annal.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use annal_testkit::peers::Peer;
use annal_testkit::{ANY_PORT, Annal, Data, floats, peer_binary, wait_for};

use super::{data, labelled, now_ms, values};
use crate::{BINARY, mock, start};

fn start_with_flows(start_ms: i64) -> Annal {
    let annal = start(&[]);
    let flow = |pump, value| (labelled("flow", &[("pump", pump)]), floats([(start_ms, value)]));
    annal.write(&Data::from([flow("a", 3.0), flow("b\x1b", 14.5)])).expect_success();
    annal
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.env_remove("ANNAL_TOKEN").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn promtool_asks_everything() {
    let annal = start_with_flows(10_000);
    let promtool = |words: &[&str]| printed(Command::new(peer_binary("promtool")).args(words));
    let url = annal.url();
    assert_eq!(promtool(&["query", "instant", "--time=10", url, "sum(flow)"]), "{} => 17.5 @[10]\n");
    let range = promtool(&["query", "range", "--start=0", "--end=20", "--step=10s", url, "min(flow)"]);
    assert_eq!(range, "{} =>\n3 @[10]\n3 @[20]\n");
    let series = promtool(&["query", "series", "--start=0", "--end=20", r#"--match={pump="a"}"#, url]);
    assert_eq!(series, "{__name__=\"flow\", pump=\"a\"}\n");
    assert_eq!(promtool(&["query", "labels", "--start=0", "--end=20", url, "__name__"]), "flow\n");
    assert_eq!(promtool(&["query", "labels", url, "__name__"]), "");
}

#[test]
fn a_url_may_have_the_bare_quotes_that_curl_sends() {
    let annal = start_with_flows(10_000);
    let (mut stream, mut reply) = (TcpStream::connect(annal.address()).unwrap(), String::new());
    let request = r#"GET /api/v1/query?time=10&query=flow{pump="a"}>1 HTTP/1.0"#;
    write!(stream, "{request}\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with(r#""pump":"a"},"value":[10,"3"]}]}}"#), "{reply}");
}

#[test]
fn vmalert_records_a_rule_and_raises_an_alert() {
    let annal = start_with_flows(now_ms() - 60_000);
    let (notify, notifications) = mpsc::channel();
    let alertmanager = mock::serve("application/json", move |body| {
        notify.send(String::from_utf8_lossy(body).into_owned()).ok();
        Vec::new()
    });
    let rules = "
groups:
  - name: pumps
    interval: 1s
    rules:
      - {record: 'flow:sum', expr: sum(flow)}
      - {alert: Flood, expr: 'flow:sum > 17', annotations: {summary: 'the flow is {{ $value }}'}}
";
    let flags = [
        &format!("-httpListenAddr={ANY_PORT}"),
        &format!("-datasource.url={}", annal.url()),
        &format!("-remoteWrite.url={}", annal.url()),
        &format!("-notifier.url=http://{alertmanager}"),
        "-remoteWrite.flushInterval=100ms",
        "-rule=config.yml",
        "-rule.evalDelay=0s",
    ];
    let _vmalert = Peer::start("vmalert", rules, &flags, "/health");
    let mut received =
        std::iter::repeat_with(|| notifications.recv_timeout(Duration::from_secs(60)).unwrap());
    let alert = received.find(|alerts| alerts.contains("Flood")).unwrap();
    assert!(alert.contains("the flow is 17.5"), "{alert}");
    assert_eq!(values(&annal, "flow:sum", ""), ["17.5"]);
    let firing = [("query", r#"ALERTS{alertname="Flood", alertstate="firing"}"#)];
    wait_for("the alert's series", || data(&annal, "query", &firing)["result"].get(0).map(drop));
}

#[test]
fn annal_query_prints_a_table() {
    let annal = start_with_flows(10_000);
    let command = |words: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(["query", "--url", annal.url()]).args(words);
        command
    };
    let lines = |words: &[&str]| printed(&mut command(words)).lines().map(str::to_owned).collect::<Vec<_>>();
    let instant = [
        "__name__  pump     time                  value",
        "flow      a        1970-01-01T00:00:12Z      3",
        r"flow      b\u{1b}  1970-01-01T00:00:12Z   14.5",
    ];
    assert_eq!(lines(&["sort(flow)", "--time", "1970-01-01T00:00:12Z"]), instant);
    let range = [
        "time                      value",
        "1970-01-01T00:00:10Z      -17.5",
        "1970-01-01T00:00:10.500Z  -17.5",
    ];
    assert_eq!(lines(&["-sum(flow)", "--start", "9.5", "--end", "10.5", "--step", "500ms"]), range);
    assert_eq!(lines(&["1", "--start", "-1h"]).len(), 22);

    assert_eq!(lines(&["1", "--time", "now"]).len(), 2);
    assert!(lines(&["time()", "--time", "1970-01-02 01:00"])[1].ends_with(" 90000"));

    let mut without_scheme = Command::new(BINARY);
    without_scheme.args(["query", "1", "--url", annal.address()]);
    for (mut wrong, hint) in [
        (command(&["sum("]), "parse error"),
        (command(&["1", "--start", "1h"]), "write -1h"),
        (without_scheme, "http:// is missing"),
    ] {
        let failed = wrong.output().unwrap();
        assert!(!failed.status.success() && String::from_utf8_lossy(&failed.stderr).contains(hint), "{hint}");
    }
}
