//! A plain HTTP client, to which every status is a reply.

use std::io::Read;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{HeaderMap, Request};

/// A client of one server. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    url: String,
}

/// A whole reply.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names are HTTP's")]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Fields as the body of a form or the query of a URL.
pub fn form(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

impl Client {
    /// A client of the server at `url`, which has no path.
    pub fn new(url: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        // Each phase has its own limit, since one on the whole would cost a thread a request.
        let limit = Some(Duration::from_secs(600));
        let agent = config
            .timeout_send_body(limit)
            .timeout_recv_response(limit)
            .timeout_recv_body(limit)
            .build()
            .into();
        Self { agent, url: url.to_owned() }
    }

    /// Such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Such as `127.0.0.1:40123`.
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Sends a request. It fails if the connection does, even in the middle of the reply.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        self.try_send_reusing(method, path, headers, body, Vec::new())
    }

    /// Like [`Self::try_send`], but the reply's body takes over the memory of `buffer`.
    pub fn try_send_reusing(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
        mut buffer: Vec<u8>,
    ) -> Result<Reply, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = match method {
            "GET" | "HEAD" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let (head, body) = response?.into_parts();
        buffer.clear();
        body.into_reader().read_to_end(&mut buffer)?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body: buffer })
    }

    /// Sends a GET.
    pub fn get(&self, path: &str) -> Reply {
        self.try_send("GET", path, &[], &[]).unwrap_or_else(|error| panic!("GET {path}: {error}"))
    }

    /// Sends a POST.
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        self.try_send("POST", path, headers, body).unwrap_or_else(|error| panic!("POST {path}: {error}"))
    }

    /// Posts a form, as Prometheus's query API takes it.
    pub fn post_form(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.post(path, &[("Content-Type", "application/x-www-form-urlencoded")], form(fields).as_bytes())
    }

    /// The sum of the lines of `/metrics` that belong to `series`: a name, or a name with its first labels.
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.get("/metrics").expect_success().text();
        let rests = page.lines().filter_map(|line| line.strip_prefix(series.trim_end_matches('}')));
        let own = rests.filter(|rest| rest.starts_with([' ', '{', '}', ',']));
        own.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}

impl Reply {
    /// Panics, showing the body, unless the status is 2xx.
    #[track_caller]
    pub fn expect_success(self) -> Self {
        assert!((200..300).contains(&self.status), "status {}: {}", self.status, self.text());
        self
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }
}
