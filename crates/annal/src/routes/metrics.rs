//! `GET /metrics`: the server's figures in Prometheus's text format.

use std::fmt::{self, Write};
use std::sync::Arc;

use annal_histogram::{Schema, Snapshot};
use annal_wire::refusals;
use axum::Extension;
use axum::http::header;
use axum::response::IntoResponse;

use crate::server::Server;
use crate::server::error::{ApiError, Reason, blocking};
use crate::server::figures::{self, Family, Figure};

/// Buckets end at these powers of two nanoseconds: from 66 µs to 9 minutes.
const BUCKET_EXPONENTS: std::ops::RangeInclusive<i32> = 16..=39;
const POWERS_OF_TWO: Schema = Schema::new(0).unwrap();
const NANOS_PER_SECOND: f64 = 1e9;

pub async fn handle(Extension(server): Extension<Arc<Server>>) -> Result<impl IntoResponse, ApiError> {
    let mut page = String::new();
    for mut family in blocking(move || figures::gather(&server)).await? {
        start_at_zero(&mut family);
        write_family(&family, &mut page).expect("writing to a string succeeds");
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page))
}

/// A counter that first appeared with its first event would hide that one from `increase`.
fn start_at_zero(family: &mut Family) {
    let (label, values) = match family.name {
        figures::WRITTEN => ("kind", vec!["sample", "histogram", "exemplar", "object"]),
        figures::REFUSED => ("reason", refusals::REASONS.to_vec()),
        figures::FAILED => ("reason", Reason::ALL.map(Reason::name).to_vec()),
        _ => return,
    };
    for labels in values.into_iter().map(|value| vec![(label, value.to_owned())]) {
        if family.members.iter().all(|member| member.0 != labels) {
            family.members.push((labels, Figure::Count(0)));
        }
    }
}

fn write_family(family: &Family, page: &mut String) -> fmt::Result {
    let Family { name, help, members } = family;
    let metric_type = match members.first() {
        None => return Ok(()),
        Some((_, Figure::Durations(_))) => "histogram",
        Some(_) if name.ends_with("_total") => "counter",
        Some(_) => "gauge",
    };
    writeln!(page, "# HELP {name} {help}.\n# TYPE {name} {metric_type}")?;
    members.iter().try_for_each(|(labels, figure)| {
        let labels: Vec<_> = labels.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        match figure {
            Figure::Count(value) | Figure::Bytes(value) => write_line(name, &labels, value, page),
            Figure::Time(time) => write_line(name, &labels, time.as_secs_f64(), page),
            Figure::Durations(nanos) => write_histogram(name, &labels, nanos, page),
        }
    })
}

fn write_histogram(name: &str, labels: &[String], nanos: &Snapshot, page: &mut String) -> fmt::Result {
    let coarse = nanos.reduced_to(POWERS_OF_TWO);
    let finite = BUCKET_EXPONENTS.map(|exponent| {
        let above: u64 =
            coarse.buckets().filter(|bucket| bucket.index > exponent).map(|bucket| bucket.count).sum();
        ((POWERS_OF_TWO.upper_bound(exponent) / NANOS_PER_SECOND).to_string(), nanos.count() - above)
    });
    for (bound, count) in finite.chain([("+Inf".to_owned(), nanos.count())]) {
        write_line(&format!("{name}_bucket"), &[labels, &[format!("le={bound:?}")]].concat(), count, page)?;
    }
    write_line(&format!("{name}_sum"), labels, nanos.sum() as f64 / NANOS_PER_SECOND, page)?;
    write_line(&format!("{name}_count"), labels, nanos.count(), page)
}

fn write_line(name: &str, labels: &[String], value: impl fmt::Display, page: &mut String) -> fmt::Result {
    match labels {
        [] => writeln!(page, "{name} {value}"),
        _ => writeln!(page, "{name}{{{}}} {value}", labels.join(",")),
    }
}
