//! A server with named tokens, each of which is its name followed by `-secret`.

use std::fs;
use std::net::TcpStream;

use annal_testkit::{Annal, Client, Reply};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::iotdb::sessions::{connect, exchange, frame};
use crate::start;

pub struct Guarded {
    pub annal: Annal,
    config: NamedTempFile,
}

/// `more` is further lines of the table.
pub fn token(name: &str, rights: &[&str], more: &str) -> String {
    format!("[[tokens]]\nname = {name:?}\ntoken = \"{name}-secret\"\nrights = {rights:?}\n{more}\n")
}

/// Shows the token of this name, unless that is empty. `request` is a method and a URL.
pub fn send(server: &Client, name: &str, request: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
    let ((method, url), bearer) = (request.split_once(' ').unwrap(), format!("Bearer {name}-secret"));
    let shown = (!name.is_empty()).then_some(("Authorization", &*bearer));
    let headers: Vec<_> = headers.iter().copied().chain(shown).collect();
    server.try_send(method, url, &headers, body).unwrap()
}

impl Guarded {
    /// It also has the token `root`, an admin's.
    pub fn start(tokens: &str, flags: &[&str]) -> Self {
        let config = NamedTempFile::new().unwrap();
        fs::write(&config, token("root", &["admin"], "") + tokens).unwrap();
        let own_flags = ["--iotdb-listen", "127.0.0.1:0", "--config", config.path().to_str().unwrap()];
        Self { annal: start(&[&own_flags, flags].concat()), config }
    }

    pub fn set_file(&self, text: &str) {
        fs::write(&self.config, text).unwrap();
    }

    pub fn ask(&self, name: &str, request: &str) -> Reply {
        send(&self.annal, name, request, &[], &[])
    }

    pub fn post(&self, name: &str, url: &str, body: &str) -> Reply {
        send(&self.annal, name, &format!("POST {url}"), &[], body.as_bytes())
    }

    /// `route` is `query` or `nonQuery`.
    pub fn sql(&self, name: &str, route: &str, sql: &str) -> Reply {
        self.post(name, &format!("/rest/v2/{route}"), &serde_json::json!({"sql": sql}).to_string())
    }

    /// An IoTDB session, if the token opens one.
    pub fn session(&self, name: &str) -> Option<TcpStream> {
        let (stream, password) = (connect(&self.annal), format!("{name}-secret"));
        (exchange(&stream, &frame("openSession", vec![(4, (&*password).into())])) == Some(200))
            .then_some(stream)
    }

    pub fn audit(&self, file: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.annal.data().join("audit").join(file)).unwrap_or_default();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
