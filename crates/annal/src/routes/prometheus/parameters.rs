//! A request's parameters, from its form and its URL, read as Prometheus reads them.

use std::fmt::Display;
use std::time::{Duration, Instant};

use annal_model::{Selector, TimeRange, Timestamp};
use annal_promql::{parse_duration, parse_selector};
use axum::extract::Request;
use axum::http::{Uri, header};
use chrono::DateTime;

use crate::server::budget::Share;
use crate::server::error::{ApiError, Reason};
use crate::server::{Server, body};

/// Grafana's longest queries take tens of kilobytes.
const MAX_FORM_BYTES: usize = 1 << 20;
const MAX_PARAMETERS: usize = 1024;
const MAX_SELECTOR_BYTES: usize = 64 << 20;
pub const MATCH: &str = "match[]";

pub struct Parameters {
    /// The form's come first, and so win.
    pairs: Vec<(String, String)>,
    pub uri: Uri,
    arrived: Instant,
    _memory: Share,
}

pub fn invalid(name: &str, cause: impl Display) -> ApiError {
    ApiError::new(Reason::Malformed, format!("invalid parameter {name:?}: {cause}"))
}

pub fn now_millis() -> i64 {
    Timestamp::now().millis()
}

/// Unix milliseconds, from Unix seconds or RFC 3339.
fn parse_time(text: &str) -> Result<i64, String> {
    match (text, text.parse::<f64>()) {
        (_, Ok(seconds)) if seconds.is_finite() => Ok((seconds as i64)
            .saturating_mul(1000)
            .saturating_add((seconds.fract() * 1000.0).round() as i64)),
        // What Prometheus's Go client sends for "no bound".
        ("-292273086-05-16T16:47:06Z", _) => Ok(i64::MIN),
        ("292277025-08-18T07:12:54.999999999Z", _) => Ok(i64::MAX),
        _ => DateTime::parse_from_rfc3339(text)
            .map(|time| time.timestamp_millis())
            .map_err(|_| format!("cannot parse {text:?} to a valid timestamp")),
    }
}

impl Parameters {
    pub async fn receive(server: &Server, request: Request) -> Result<Self, ApiError> {
        let (arrived, (head, body), mut form) = (Instant::now(), request.into_parts(), Vec::new());
        let _memory = body::receive(server, body, MAX_FORM_BYTES, &mut form).await?;
        if let Some(media) = head.headers.get(header::CONTENT_TYPE).filter(|_| !form.is_empty()) {
            let parsed = media.to_str().ok().and_then(|media| media.parse::<mime::Mime>().ok());
            if parsed.is_none_or(|media| media.essence_str() != mime::APPLICATION_WWW_FORM_URLENCODED) {
                let message = format!("the body is {media:?}; send application/x-www-form-urlencoded");
                return Err(ApiError::new(Reason::UnsupportedMedia, message));
            }
        }
        let in_url = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let pairs = form_urlencoded::parse(&form).into_owned().chain(in_url.into_owned());
        let pairs: Vec<_> = pairs.take(MAX_PARAMETERS + 1).collect();
        if pairs.len() > MAX_PARAMETERS {
            return Err(ApiError::new(
                Reason::TooLarge,
                format!("there are over {MAX_PARAMETERS} parameters"),
            ));
        }
        Ok(Self { pairs, uri: head.uri, arrived, _memory })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.pairs.iter().map(|(name, _)| name.as_str())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// Empty if it is missing.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// What `read` makes of a parameter, unless that is missing or empty.
    pub fn optional<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Self, &str) -> Result<T, ApiError>,
    ) -> Result<Option<T>, ApiError> {
        (!self.text(name).is_empty()).then(|| read(self, name)).transpose()
    }

    pub fn time(&self, name: &str) -> Result<i64, ApiError> {
        parse_time(self.text(name)).map_err(|cause| invalid(name, cause))
    }

    pub fn time_or(&self, name: &str, default_millis: i64) -> Result<i64, ApiError> {
        match self.text(name) {
            "" => Ok(default_millis),
            text => parse_time(text)
                .map_err(|cause| invalid(name, format!("invalid time value for '{name}': {cause}"))),
        }
    }

    /// From `start` to `end`, both included and both optional.
    pub fn time_range(&self) -> Result<TimeRange, ApiError> {
        Ok(TimeRange::from_millis(self.time_or("start", i64::MIN)?, self.time_or("end", i64::MAX)?))
    }

    /// A duration, given in seconds or like `1h30m`.
    fn nanos(&self, name: &str) -> Result<i64, ApiError> {
        let text = self.text(name);
        let nanos = match text.parse::<f64>() {
            Ok(seconds) => Some(seconds * 1e9)
                .filter(|nanos| nanos.abs() < 2f64.powi(63))
                .map(|nanos| nanos.round() as i64),
            Err(_) => parse_duration(text).map(|millis| millis * 1_000_000),
        };
        nanos.ok_or_else(|| invalid(name, format!("cannot parse {text:?} to a valid duration")))
    }

    pub fn millis(&self, name: &str) -> Result<i64, ApiError> {
        Ok(self.nanos(name)? / 1_000_000)
    }

    /// A negative one is zero.
    pub fn duration(&self, name: &str) -> Result<Duration, ApiError> {
        Ok(Duration::from_nanos(self.nanos(name)?.max(0) as u64))
    }

    /// What is left of `timeout`, if there is one.
    pub fn time_left(&self) -> Result<Option<Duration>, ApiError> {
        let timeout = self.optional("timeout", Self::duration)?;
        Ok(timeout.map(|timeout| timeout.saturating_sub(self.arrived.elapsed())))
    }

    pub fn integer(&self, name: &str) -> Result<i64, ApiError> {
        let text = self.text(name);
        text.parse().map_err(|_| invalid(name, format!("{text:?} is not a whole number")))
    }

    /// The most items to give.
    pub fn limit(&self) -> Result<usize, ApiError> {
        match self.optional("limit", Self::integer)? {
            None | Some(0) => Ok(usize::MAX),
            Some(limit) => limit.try_into().map_err(|_| invalid("limit", "limit must be non-negative")),
        }
    }

    pub fn selectors(&self) -> Result<Vec<Selector>, ApiError> {
        self.selectors_in(MATCH)
    }

    pub fn selectors_in(&self, name: &str) -> Result<Vec<Selector>, ApiError> {
        let mut memory_bytes = 0;
        let parse = |text| {
            let selector = parse_selector(text).map_err(|cause| invalid(name, cause))?;
            memory_bytes += selector.0.iter().map(|matcher| matcher.memory_bytes()).sum::<usize>();
            if memory_bytes > MAX_SELECTOR_BYTES {
                return Err(invalid(name, "the regular expressions are too large together"));
            }
            Ok(selector)
        };
        self.all(name).map(parse).collect()
    }

    pub fn required_selectors(&self) -> Result<Vec<Selector>, ApiError> {
        let selectors = Some(self.selectors()?).filter(|selectors| !selectors.is_empty());
        selectors.ok_or_else(|| ApiError::new(Reason::Malformed, "no match[] parameter provided"))
    }

    pub fn selectors_or_all(&self) -> Result<Vec<Selector>, ApiError> {
        let selectors = self.selectors()?;
        Ok(if selectors.is_empty() { vec![Selector::default()] } else { selectors })
    }
}
