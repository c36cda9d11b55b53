//! How client commands reach a server.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ureq::http::request::Builder;
use ureq::http::{Request, Response, StatusCode};
use ureq::tls::TlsConfig;
use ureq::{Agent, AsSendBody, Body};

use crate::reading::WARNING_HEADER;
use crate::tls;
use crate::token::Token;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEPT_CONNECTIONS: usize = 64;

#[derive(clap::Args)]
pub struct Connection {
    /// The server
    #[arg(long, default_value = "http://127.0.0.1:9201", value_parser = with_scheme)]
    pub url: String,
    /// A file that holds the server's token [default: the variable ANNAL_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For https, the certificates to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

fn with_scheme(url: &str) -> Result<String, String> {
    if url.contains("://") {
        Ok(url.to_owned())
    } else {
        Err(format!("http:// is missing; try http://{url}"))
    }
}

pub fn agent(tls: TlsConfig) -> Agent {
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).tls_config(tls);
    // ureq follows a redirect with a GET, so a proxy's login page would pass for the reply to a write.
    let config = config.max_redirects(0).timeout_connect(Some(CONNECT_TIMEOUT));
    config
        .max_idle_connections(KEPT_CONNECTIONS)
        .max_idle_connections_per_host(KEPT_CONNECTIONS)
        .build()
        .into()
}

/// Whether routes can be appended to it.
pub fn is_server_url(text: &str) -> bool {
    text.parse::<ureq::http::Uri>()
        .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")) && url.query().is_none())
}

static PRINTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Prints it, unless it has before.
pub fn warn(warning: &str) {
    if PRINTED.lock().insert(warning.to_owned()) {
        eprintln!("annal: warning: {warning}");
    }
}

/// For a command that saves data, which a script would otherwise take for whole.
pub fn fail_if_warned() -> Result<()> {
    anyhow::ensure!(PRINTED.lock().is_empty(), "what was written may be incomplete, as the warning says");
    Ok(())
}

impl Connection {
    /// The value of the `Authorization` header, if there is a token.
    pub fn authorization(&self) -> Result<Option<String>> {
        Ok(Token::find(self.token_file.as_deref())?.as_ref().map(Token::authorization))
    }

    pub fn tls(&self) -> Result<TlsConfig> {
        tls::for_client(self.ca_file.as_deref())
    }

    pub fn open(&self) -> Result<Session> {
        let url = self.url.trim_end_matches('/').into();
        Ok(Session { agent: agent(self.tls()?), url, authorization: self.authorization()? })
    }

    /// The body of a successful GET.
    pub fn get(&self, path: &str) -> Result<String> {
        let session = self.open()?;
        text(session.run(session.request("GET", path), ())?)
    }

    /// Like [`Self::get`], for the POST of a form.
    pub fn post_form(&self, path: &str, fields: &[(&str, String)]) -> Result<String> {
        text(self.open()?.post_form(path, fields)?)
    }

    /// Like [`Self::get`], for the POST of JSON.
    pub fn post_json(&self, path: &str, body: &serde_json::Value) -> Result<String> {
        let session = self.open()?;
        let request = session.request("POST", path).header("Content-Type", "application/json");
        text(session.run(request, body.to_string())?)
    }
}

/// Requests that share their connections.
pub struct Session {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{url} answered {status}: {explanation}")]
pub struct Refused {
    url: String,
    pub status: StatusCode,
    explanation: String,
    /// The whole reply, if it is JSON.
    pub reply: serde_json::Value,
}

impl Session {
    pub fn request(&self, method: &str, path: &str) -> Builder {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        self.authorization.iter().fold(request, |request, value| request.header("Authorization", value))
    }

    /// A reply that is neither a success nor "not modified" is [`Refused`].
    pub fn run(&self, request: Builder, body: impl AsSendBody) -> Result<Response<Body>> {
        let reply = request.body(body).map_err(ureq::Error::from).and_then(|request| self.agent.run(request));
        let reply = reply.map_err(tls::advised).with_context(|| format!("cannot reach {}", self.url))?;
        reply.headers().get_all(WARNING_HEADER).iter().flat_map(|it| it.to_str()).for_each(warn);
        let status = reply.status();
        if status.is_success() || status == StatusCode::NOT_MODIFIED {
            return Ok(reply);
        }
        let body = match reply.headers().get("location").filter(|_| status.is_redirection()) {
            Some(target) => format!("it redirects to {target:?}; give the server's own address as --url"),
            None => text(reply)?,
        };
        let error: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
        let explanation = error["error"].as_str().or(error["message"].as_str()).unwrap_or(&body).into();
        Err(Refused { url: self.url.clone(), status, explanation, reply: error }.into())
    }

    pub fn post_form(&self, path: &str, fields: &[(&str, String)]) -> Result<Response<Body>> {
        let request = self.request("POST", path).header("Content-Type", "application/x-www-form-urlencoded");
        self.run(request, form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
    }
}

fn text(reply: Response<Body>) -> Result<String> {
    Ok(reply.into_body().with_config().limit(u64::MAX).read_to_string()?)
}
