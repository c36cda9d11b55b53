//! IoTDB's REST v2 and sessions, and `annal sql`.

mod command;
mod rest;
pub mod sessions;

use annal_testkit::{Annal, Reply};
use serde_json::{Value, json};

fn post(annal: &Annal, route: &str, body: Value) -> Reply {
    annal.post(
        &format!("/rest/v2/{route}"),
        &[("Content-Type", "application/json")],
        body.to_string().as_bytes(),
    )
}

fn query(annal: &Annal, sql: &str) -> Value {
    post(annal, "query", json!({"sql": sql})).expect_success().json()
}

#[track_caller]
fn change(annal: &Annal, route: &str, body: Value) {
    assert_eq!(
        post(annal, route, body).expect_success().json(),
        json!({"code": 200, "message": "SUCCESS_STATUS"})
    );
}

fn token_file(token: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, token).unwrap();
    file
}
