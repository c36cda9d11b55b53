//! How client commands reach a server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ureq::http::Request;
use ureq::http::request::Builder;
use ureq::{Agent, AsSendBody};

use crate::token::Token;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Connection {
    /// The server
    #[arg(long, default_value = "http://127.0.0.1:9201", value_parser = with_scheme)]
    pub url: String,
    /// A file that holds the server's token [default: the variable ANNAL_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

fn with_scheme(url: &str) -> Result<String, String> {
    if url.contains("://") {
        Ok(url.to_owned())
    } else {
        Err(format!("http:// is missing; try http://{url}"))
    }
}

impl Connection {
    /// The value of the `Authorization` header, if there is a token.
    pub fn authorization(&self) -> Result<Option<String>> {
        Ok(Token::find(self.token_file.as_deref())?.as_ref().map(Token::authorization))
    }

    /// The body of a successful GET. Any other reply is an error with the server's explanation.
    pub fn get(&self, path: &str) -> Result<String> {
        self.send(Request::builder(), path, ())
    }

    /// Like [`Self::get`], for the POST of a form.
    pub fn post_form(&self, path: &str, fields: &[(&str, String)]) -> Result<String> {
        let request =
            Request::builder().method("POST").header("Content-Type", "application/x-www-form-urlencoded");
        self.send(
            request,
            path,
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish(),
        )
    }

    /// Like [`Self::get`], for the POST of JSON.
    pub fn post_json(&self, path: &str, body: &serde_json::Value) -> Result<String> {
        self.send(
            Request::builder().method("POST").header("Content-Type", "application/json"),
            path,
            body.to_string(),
        )
    }

    fn send(&self, request: Builder, path: &str, body: impl AsSendBody) -> Result<String> {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = Agent::from(config.timeout_connect(Some(CONNECT_TIMEOUT)).build());
        let mut request = request.uri(format!("{}{path}", self.url.trim_end_matches('/')));
        if let Some(authorization) = self.authorization()? {
            request = request.header("Authorization", authorization);
        }
        let reply = request.body(body).map_err(ureq::Error::from).and_then(|request| agent.run(request));
        let mut reply = reply.with_context(|| format!("cannot reach {}", self.url))?;
        let body = reply.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        if !reply.status().is_success() {
            let error: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            let cause = error["error"].as_str().or(error["message"].as_str()).unwrap_or(&body);
            bail!("{} answered {}: {cause}", self.url, reply.status());
        }
        Ok(body)
    }
}
