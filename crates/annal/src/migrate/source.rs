//! The server that is copied from: how it is reached, and what its failures mean.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use annal_model::{METRIC_NAME, Timestamp};
use annal_wire::remote_read::received::Fetched;
use annal_wire::victoria_metrics;
use anyhow::{Context, Error, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri};
use ureq::{Agent, AsSendBody, Body};

use super::prometheus;
use super::selection::Selection;
use super::window::instant;
use crate::table::printable;
use crate::tls;
use crate::token::Token;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A reply may take any time, as long as it keeps coming.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_EXPLANATION_BYTES: u64 = 64 << 10;
const MAX_LIST_BYTES: u64 = 256 << 20;
/// How Prometheus, VictoriaMetrics, Mimir, Thanos and annal say that a request is for too much.
const OVER_A_LIMIT: [&str; 3] = ["exceed", "more than", "limit"];

#[derive(clap::Args)]
pub struct Credentials {
    /// A file that holds the source's bearer token
    #[arg(long, value_name = "FILE", requires = "source", conflicts_with = "source_user")]
    source_token_file: Option<PathBuf>,
    /// The user, for the source's basic authentication
    #[arg(long, value_name = "NAME", requires = "source", requires = "source_password_file")]
    source_user: Option<String>,
    /// A file that holds that user's password
    #[arg(long, value_name = "FILE", requires = "source_user")]
    source_password_file: Option<PathBuf>,
    /// A header for the source, such as 'X-Scope-OrgID: plant'; may be repeated
    #[arg(long, value_name = "HEADER", requires = "source")]
    source_header: Vec<String>,
    /// For a source with https, the certificates to trust, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "source")]
    source_ca_file: Option<PathBuf>,
}

impl Credentials {
    fn headers(&self, user_in_url: Option<&str>) -> Result<HeaderMap> {
        let basic = |pair: &[u8]| format!("Basic {}", BASE64_STANDARD.encode(pair));
        let mut authorization = user_in_url.map(|pair| basic(&percent_decode_str(pair).collect::<Vec<_>>()));
        if let Some(path) = &self.source_token_file {
            authorization = Some(Token::read(path)?.authorization());
        }
        if let Some((user, path)) = self.source_user.as_ref().zip(self.source_password_file.as_ref()) {
            let password = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
            authorization =
                Some(basic(format!("{user}:{}", password.trim_end_matches(['\r', '\n'])).as_bytes()));
        }
        let mut headers = HeaderMap::new();
        headers.extend(
            authorization.map(HeaderValue::try_from).transpose()?.map(|value| (AUTHORIZATION, value)),
        );
        for header in &self.source_header {
            let (name, value) = header.split_once(':').context("a --source-header is NAME: VALUE")?;
            headers.append(HeaderName::try_from(name)?, value.trim().try_into()?);
        }
        Ok(headers)
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Prometheus,
    VictoriaMetrics,
}

impl Kind {
    pub fn first_millis(self) -> i64 {
        match self {
            Self::Prometheus => Timestamp::MIN.millis() + 1,
            Self::VictoriaMetrics => 0,
        }
    }

    /// Below this, to ask for fewer series spares the source more than to ask for a shorter time.
    /// VictoriaMetrics finds series by the day, and counts whole blocks of samples.
    pub fn least_useful_millis(self) -> i64 {
        match self {
            Self::Prometheus => 60_000,
            Self::VictoriaMetrics => 86_400_000,
        }
    }

    fn route(self) -> &'static str {
        match self {
            Self::Prometheus => "/api/v1/read",
            Self::VictoriaMetrics => "/api/v1/export",
        }
    }
}

pub enum Failure {
    /// Less must be asked for.
    TooMuch(Error),
    /// It may go away.
    Passing(Error),
    Lasting(Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let failure = if error.kind() == ErrorKind::InvalidData { Self::Lasting } else { Self::Passing };
        failure(Error::new(error).context("cannot read the source's reply"))
    }
}

#[derive(serde::Deserialize)]
struct Listing {
    data: Vec<String>,
}

pub type Pieces = Box<dyn Iterator<Item = io::Result<Fetched>>>;

pub struct Source {
    pub kind: Kind,
    agent: Agent,
    /// With no password, no route and no query.
    base: String,
    /// Empty, or with its `?`.
    query: String,
    headers: HeaderMap,
}

impl Source {
    pub fn new(kind: Kind, url: &str, credentials: &Credentials) -> Result<Self> {
        let url = url.parse::<Uri>().ok();
        let parts = url.as_ref().and_then(|url| Some((url, url.scheme_str()?, url.authority()?.as_str())));
        let (url, scheme, authority) =
            parts.context("the source needs a URL such as http://localhost:9090")?;
        ensure!(["http", "https"].contains(&scheme), "the source's URL must start with http:// or https://");
        let (user, host) =
            authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let path = url.path().trim_end_matches('/').trim_end_matches(kind.route());
        // A redirect could take the credentials elsewhere.
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .tls_config(tls::for_client(credentials.source_ca_file.as_deref())?)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT));
        Ok(Self {
            kind,
            agent: config.build().into(),
            base: format!("{scheme}://{host}{path}"),
            query: url.query().map(|query| format!("?{query}")).unwrap_or_default(),
            headers: credentials.headers(user)?,
        })
    }

    /// Tells it from other sources, and from other tenants of one.
    pub fn url(&self) -> String {
        let tenant: Vec<_> = self.headers.iter().filter(|(name, _)| *name != AUTHORIZATION).collect();
        format!("{}{}{}{tenant:?}", self.base, self.kind.route(), self.query)
    }

    /// Begins to read some Unix milliseconds. With `is_probe`, only whether there is a sample matters.
    pub fn read(
        &self,
        selection: &Selection,
        window: &Range<i64>,
        is_probe: bool,
    ) -> Result<Pieces, Failure> {
        let pieces = match self.kind {
            Kind::Prometheus => {
                let body = prometheus::request(selection, window);
                prometheus::pieces(
                    self.send("POST", self.kind.route(), "", &prometheus::HEADERS, &body)?,
                    window,
                )?
            }
            Kind::VictoriaMetrics => {
                let body =
                    format!("{}&{}", form(Some(selection), window), victoria_metrics::options(is_probe));
                let headers = [("Content-Type", "application/x-www-form-urlencoded")];
                let reply = self.send("POST", self.kind.route(), "", &headers, body)?;
                Box::new(victoria_metrics::pieces(reply.into_body().into_reader()))
            }
        };
        let selection = selection.clone();
        let is_wanted = move |(labels, samples): &Fetched| !samples.is_empty() && selection.keeps(labels);
        Ok(Box::new(pieces.filter(move |piece| piece.as_ref().map_or(true, &is_wanted))))
    }

    /// Whether the series that lack a label come back with it.
    pub fn adds_label(&self, label: &str, window: &Range<i64>) -> Result<bool, Failure> {
        if matches!(self.kind, Kind::VictoriaMetrics) {
            return Ok(false);
        }
        let first = self.read(&Selection::lacking(label), window, true)?.next().transpose()?;
        Ok(first.is_some_and(|(labels, _)| labels.iter().any(|(name, _)| name == label)))
    }

    /// One of the series without a metric name, which only VictoriaMetrics allows, if it tells of any.
    pub fn nameless_series(&self, range: &Range<i64>) -> Option<Selection> {
        let nameless = Selection::of_series(&[(METRIC_NAME.into(), String::new())]);
        let mut pieces =
            matches!(self.kind, Kind::VictoriaMetrics).then(|| self.read(&nameless, range, true))?.ok()?;
        Some(Selection::of_series(&pieces.next()?.ok()?.0))
    }

    /// Halves a selection by the values of a label, if the source lists any that do.
    pub fn halves(&self, selection: &Selection, window: &Range<i64>) -> Option<[Selection; 2]> {
        let list = |route: &str| {
            let ask = |selection| {
                let body = self.send("GET", route, &form(selection, window), &[], ()).ok()?.into_body();
                let json = body.into_with_config().limit(MAX_LIST_BYTES).read_to_vec().ok()?;
                Some(serde_json::from_slice::<Listing>(&json).ok()?.data)
            };
            // With a selector, the listing may be over a limit itself.
            ask(Some(selection)).or_else(|| ask(None)).unwrap_or_default()
        };
        let values_of = |label: &str| {
            list(&format!("/api/v1/label/{}/values", utf8_percent_encode(label, NON_ALPHANUMERIC)))
        };
        selection.halves(&list("/api/v1/labels"), values_of)
    }

    fn send(
        &self,
        method: &str,
        route: &str,
        form: &str,
        headers: &[(&str, &str)],
        body: impl AsSendBody,
    ) -> Result<Response<Body>, Failure> {
        let url = format!("{}{route}", self.base);
        let joint = if form.is_empty() {
            ""
        } else if self.query.is_empty() {
            "?"
        } else {
            "&"
        };
        let request = Request::builder().method(method).uri(format!("{url}{}{joint}{form}", self.query));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let reply = request.body(body).map_err(ureq::Error::from).and_then(|request| self.agent.run(request));
        let reply = reply
            .map_err(|error| Failure::Passing(Error::new(error).context(format!("cannot reach {url}"))))?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let mut said = Vec::new();
        reply.into_body().into_reader().take(MAX_EXPLANATION_BYTES).read_to_end(&mut said).ok();
        let said = String::from_utf8_lossy(&said);
        let error = anyhow!("{url} answered {status}: {}", printable(said.trim()));
        Err(match status.as_u16() {
            400 | 413 | 422 | 500 if OVER_A_LIMIT.iter().any(|words| said.contains(words)) => {
                Failure::TooMuch(error)
            }
            401 | 403 => {
                Failure::Lasting(error.context("give the source's --source-token-file, or --source-user"))
            }
            400 | 404 if status == 404 || said.contains("unsupported path") => Failure::Lasting(
                error.context("the source lacks this route; check the URL, and which --from option it needs"),
            ),
            408 | 429 | 500 | 502..=504 => Failure::Passing(error),
            _ => Failure::Lasting(error),
        })
    }
}

fn form(selection: Option<&Selection>, window: &Range<i64>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(selection.map(|selection| ("match[]", selection.to_string())))
        .extend_pairs(
            [("start", window.start), ("end", window.end - 1)]
                .map(|(name, millis)| (name, instant(millis).to_string())),
        )
        .finish()
}
