//! Reads parameters strictly: each at most once, and none that is not asked for.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use annal_model::{InvalidTime, Timestamp};
use annal_store::Scope;
use axum::extract::{FromRequest, Request};

use crate::routes::prometheus::parameters::{Parameters, invalid};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};

/// As Unix milliseconds, this was in 2001.
const NO_LONGER_SECONDS: f64 = 1e12;

pub struct Asked<'a> {
    parameters: &'a Parameters,
    known: Vec<&'static str>,
}

impl<'a> Asked<'a> {
    pub fn new(parameters: &'a Parameters) -> Self {
        Self { parameters, known: Vec::new() }
    }

    pub fn all(&mut self, name: &'static str) -> Vec<&'a str> {
        self.known.push(name);
        self.parameters.all(name).collect()
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<&'a str>, ApiError> {
        match self.all(name)[..] {
            [] => Ok(None),
            [text] => Ok(Some(text)),
            _ => Err(invalid(name, "it is given twice")),
        }
    }

    pub fn optional<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>, ApiError> {
        self.text(name)?.map(|text| text.parse().map_err(|cause| self.unreadable(name, cause))).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<T, ApiError> {
        self.optional(name)?.ok_or_else(|| missing(name))
    }

    /// The value that goes with the word given. The first is the default.
    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Result<T, ApiError> {
        let word = self.text(name)?.unwrap_or(choices[0].0);
        choices.iter().find(|(known, _)| *known == word).map(|&(_, value)| value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            invalid(name, format!("{word:?} is none of {}", words.join(", ")))
        })
    }

    /// `start` and `end`, of which one that lies beyond every sample is as good as none.
    pub fn bounds(&mut self) -> Result<[Option<Timestamp>; 2], ApiError> {
        let mut bound = |name, open| match self.text(name)?.map(str::parse).transpose() {
            Err(cause) if cause == open => Ok(None),
            parsed => parsed.map_err(|cause| self.unreadable(name, cause)),
        };
        match [bound("start", InvalidTime::TooEarly)?, bound("end", InvalidTime::TooLate)?] {
            [Some(start), Some(end)] if end < start => Err(invalid("end", "it is before start")),
            bounds => Ok(bounds),
        }
    }

    /// Like [`Self::bounds`]. To take an end in milliseconds as open would delete more than was meant.
    pub fn bounds_to_delete(&mut self) -> Result<[Option<Timestamp>; 2], ApiError> {
        let bounds = self.bounds()?;
        let is_in_millis = self.parameters.text("end").parse().is_ok_and(|end: f64| end >= NO_LONGER_SECONDS);
        if is_in_millis { Err(invalid("end", "a number counts seconds")) } else { Ok(bounds) }
    }

    /// The series that `path` or `match` choose. Either may be given several times.
    pub fn scope(&mut self) -> Result<Scope, ApiError> {
        let patterns = self.all("path");
        match (patterns.is_empty(), self.all("match").is_empty()) {
            (false, true) => {
                let parse = |text: &str| text.parse().map_err(|cause| invalid("path", cause));
                patterns.into_iter().map(parse).collect::<Result<_, _>>().map(Scope::Paths)
            }
            (true, false) => self.parameters.selectors_in("match").map(Scope::Selectors),
            _ => Err(ApiError::new(Reason::Malformed, "give either path=PATTERN or match=SELECTOR")),
        }
    }

    /// Like [`Self::scope`], but without either it is every series.
    pub fn scope_or_all(&mut self) -> Result<Scope, ApiError> {
        if self.all("path").is_empty() && self.all("match").is_empty() {
            Ok(Scope::all())
        } else {
            self.scope()
        }
    }

    fn unreadable(&self, name: &str, cause: impl Display) -> ApiError {
        let text = self.parameters.text(name);
        let has_lost_its_plus = text.contains(' ') && text.replace(' ', "+").parse::<Timestamp>().is_ok();
        invalid(
            name,
            format!("{cause}{}", if has_lost_its_plus { "; in a URL or a form, write + as %2B" } else { "" }),
        )
    }

    /// Refuses a parameter that has not been asked for.
    pub fn finish(self) -> Result<(), ApiError> {
        let Some(unknown) = self.parameters.names().find(|name| !self.known.contains(name)) else {
            return Ok(());
        };
        let mut known = self.known;
        known.sort_unstable();
        known.dedup();
        known.extend(known.is_empty().then_some("no parameters"));
        Err(invalid(unknown, format!("it is unknown here; this request takes {}", known.join(", "))))
    }
}

/// Refuses any parameter. To ignore `dry_run`, say, would do what was only meant to be tried.
pub struct NoParameters;

impl FromRequest<()> for NoParameters {
    type Rejection = ApiError;

    async fn from_request(request: Request, (): &()) -> Result<Self, ApiError> {
        let server = request.extensions().get::<Arc<Server>>().expect("it has passed the gate").clone();
        Asked::new(&Parameters::receive(&server, request).await?).finish().map(|()| Self)
    }
}

pub fn missing(name: &str) -> ApiError {
    ApiError::new(Reason::Malformed, format!("the parameter {name:?} is missing"))
}
