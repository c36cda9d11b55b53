//! annal is closed by default, and admits each token to what it allows.

mod auditing;
mod clients;
mod confinement;
pub mod guarded;
mod pairs;
mod reloading;
mod rights;
mod tls;

use annal_testkit::remote::{request_v1, snappy};
use annal_testkit::{Annal, Data};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::NamedTempFile;

use crate::{READ, WRITE, assert_error, series, start};

const GUARDED: [(&str, &str); 7] = [
    ("POST", WRITE),
    ("POST", READ),
    ("POST", "/api/v1/admin/flush"),
    ("POST", "/api/v1/admin/compact"),
    ("GET", "/metrics"),
    ("GET", "/api/v1/status/stats"),
    ("GET", "/unknown"),
];

fn assert_all_refused(annal: &Annal, headers: &[(&str, &str)], status: u16, mentions: &str) {
    let body = snappy(&request_v1(&series("refused", [(1, 1.0)])));
    for (method, path) in GUARDED {
        assert_error(&annal.try_send(method, path, headers, &body).unwrap(), status, mentions);
    }
}

fn assert_admitted(annal: &Annal, headers: &[(&str, &str)]) {
    assert_eq!(annal.post("/api/v1/admin/flush", headers, &[]).status, 204, "{headers:?}");
}

#[test]
fn another_sites_origin_is_refused() {
    let annal = start(&[]);
    let lookalike = format!("{}.example", annal.url());
    for origin in ["https://site.example", "null", "http://127.0.0.1:1", "http://localhost", &lookalike] {
        assert_all_refused(&annal, &[("Origin", origin)], 403, origin);
    }
    assert_admitted(&annal, &[("Origin", annal.url())]);
    assert_eq!(annal.read_all(), Data::new());
}

#[test]
fn a_foreign_host_is_refused_unless_it_is_allowed() {
    let annal = start(&["--allowed-hosts", "one.example,historian.example"]);
    for host in ["site.example", "localhost.site.example:9201", "127.0.0.1.site.example"] {
        assert_all_refused(&annal, &[("Host", host), ("Origin", &format!("http://{host}"))], 403, host);
    }
    for host in ["localhost", "LOCALHOST:9201", "127.0.0.1", "[::1]:9201", "historian.example:443"] {
        assert_admitted(&annal, &[("Host", host)]);
    }
    assert_admitted(&annal, &[("Origin", "https://historian.example")]);
    assert_eq!(annal.read_all(), Data::new());
}

#[test]
fn a_token_guards_all_but_the_probes() {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, "open:sesame\n").unwrap();
    let annal = start(&["--token-file", file.path().to_str().unwrap()]);
    let basic = |credentials| format!("Basic {}", BASE64_STANDARD.encode(credentials));

    assert_all_refused(&annal, &[], 401, "needs its token");
    for wrong in
        ["Bearer open", "Bearer open:sesame!", "open:sesame", "Basic !", &basic("open:sesame"), &basic("x:")]
    {
        assert_all_refused(&annal, &[("Authorization", wrong)], 401, "token");
    }
    for right in
        ["Bearer open:sesame", "bearer open:sesame", &basic("anyone:open:sesame"), &basic(":open:sesame")]
    {
        assert_admitted(&annal, &[("Authorization", right)]);
    }
    assert_all_refused(&annal, &[("Authorization", "Bearer open:sesame"), ("Origin", "null")], 403, "Origin");
    assert!(annal.get("/metrics").header("WWW-Authenticate").is_some());
    assert_eq!(["/-/ready", "/-/healthy"].map(|probe| annal.get(probe).status), [200; 2]);
    assert!(!annal.log().contains("sesame"));
}
