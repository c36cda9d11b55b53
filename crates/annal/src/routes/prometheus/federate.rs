//! `/federate`: the newest float of each chosen series, in the text format, for another server to scrape.

use std::collections::BTreeMap;
use std::sync::Arc;

use annal_model::prometheus_view::{Point, ends_look_back};
use annal_model::{Labels, METRIC_NAME, STALE_MARKER_BITS, Samples, TimeRange};
use annal_store::SeriesId;
use annal_wire::json;
use axum::Extension;
use axum::extract::Request;
use axum::http::header;
use axum::response::Response;

use super::parameters::{Parameters, now_millis};
use crate::server::error::ApiError;
use crate::server::text_reply::{Encoding, TextReply};
use crate::server::{Server, streaming};

/// What becomes of a name that the classic text format does not allow.
#[derive(Clone, Copy)]
enum Escaping {
    Quotes,
    Underscores,
}

pub async fn handle(
    Extension(server): Extension<Arc<Server>>,
    request: Request,
) -> Result<Response, ApiError> {
    let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    let (escaping, content_type) = if accept.is_some_and(|accept| accept.contains("escaping=allow-utf-8")) {
        (Escaping::Quotes, "text/plain; version=0.0.4; charset=utf-8; escaping=allow-utf-8")
    } else {
        (Escaping::Underscores, "text/plain; version=0.0.4; charset=utf-8; escaping=underscores")
    };
    let encoding = Encoding::accepted(request.headers());
    let parameters = Parameters::receive(&server, request).await?;
    let reply = streaming::reply(server, move |server, out| {
        let mut reply = TextReply::new(out, content_type, encoding)?;
        write_families(server, &parameters, escaping, &mut reply)?;
        Ok(reply.finish()?)
    });
    reply.await
}

fn write_families(
    server: &Server,
    parameters: &Parameters,
    escaping: Escaping,
    reply: &mut TextReply,
) -> Result<(), ApiError> {
    let (now, lookback_millis) = (now_millis(), server.config.query_options().lookback.as_millis() as i64);
    let range = TimeRange::from_millis(now - lookback_millis + 1, now);
    let selection = server.store.select_in_force(&parameters.selectors()?, range)?;
    let (mut reader, mut samples) = (selection.reader(), Samples::default());
    let mut families = BTreeMap::<String, Vec<(SeriesId, i64, f64)>>::new();
    for &series in selection.ids() {
        reader.samples(series, &mut samples)?;
        let newest = |samples: &Samples| {
            (0..samples.len()).rev().find_map(|row| Some((row, Point::of(samples, row)?)))
        };
        if newest(&samples).is_none()
            && let Some(held) = reader.held(series, ends_look_back)?
        {
            // With its own time, the scraper would refuse it as too old.
            samples.push(range.last, held.value, held.quality);
        }
        if let Some((row, Point::Float(value))) = newest(&samples)
            && value.to_bits() != STALE_MARKER_BITS
        {
            let name = escaping.name(reader.labels(series)?.metric().unwrap_or_default(), true);
            families.entry(name).or_default().push((series, samples.times()[row].millis(), value));
        }
    }
    for (name, members) in families {
        reply.put(&format!("# TYPE {name} untyped\n"));
        for (series, millis, value) in members {
            reply.put(&escaping.series(&name, &reader.labels(series)?));
            json::put_float(&mut reply.text, value);
            reply.put(&format!(" {millis}\n"));
            reply.send_if_full()?;
        }
    }
    Ok(())
}

impl Escaping {
    fn name(self, name: &str, is_metric: bool) -> String {
        let is_classic = |(index, letter): (usize, char)| {
            letter.is_ascii_alphabetic()
                || letter == '_'
                || (letter == ':' && is_metric)
                || (letter.is_ascii_digit() && index > 0)
        };
        match self {
            Self::Quotes if !name.char_indices().all(is_classic) => quoted(name),
            _ => name.char_indices().map(|it| if is_classic(it) { it.1 } else { '_' }).collect(),
        }
    }

    /// A line up to its value. An empty `instance` keeps the scraper from adding its own.
    fn series(self, metric: &str, labels: &Labels) -> String {
        let own = labels.iter().filter(|label| label.0 != METRIC_NAME);
        let all = own.chain(labels.get("instance").is_none().then_some(("instance", "")));
        let all: Vec<_> =
            all.map(|(name, value)| format!("{}={}", self.name(name, false), quoted(value))).collect();
        let all = all.join(",");
        if metric.starts_with('"') { format!("{{{metric},{all}}} ") } else { format!("{metric}{{{all}}} ") }
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
