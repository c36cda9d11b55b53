//! `GET /api/v1/status/stats`: the server's figures as text for people, which `annal stats` prints.

use std::sync::Arc;

use axum::Extension;
use bytesize::ByteSize;

use super::asked::NoParameters;
use crate::server::Server;
use crate::server::error::{ApiError, blocking};
use crate::server::figures::{self, Figure};

pub async fn handle(Extension(server): Extension<Arc<Server>>, _: NoParameters) -> Result<String, ApiError> {
    let (mut rows, mut reports) = (Vec::new(), String::new());
    for family in blocking(move || figures::gather(&server)).await? {
        for (labels, figure) in family.members {
            let values: Vec<_> = labels.into_iter().map(|(_, value)| value).collect();
            let title = match values[..] {
                [] => family.help.to_owned(),
                _ => format!("{}: {}", family.help, values.join(" ")),
            };
            match figure {
                Figure::Count(count) => rows.push((title, count.to_string())),
                Figure::Bytes(bytes) => rows.push((title, ByteSize(bytes).to_string())),
                Figure::Time(time) => rows.push((title, format!("{:.1} s", time.as_secs_f64()))),
                Figure::Durations(nanos) if nanos.count() == 0 => {}
                Figure::Durations(nanos) => reports += &format!("\n{title}\n{}", nanos.duration_report()),
            }
        }
    }
    let width = rows.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    Ok(rows.iter().map(|(title, value)| format!("{title:width$} {value:>12}\n")).chain([reports]).collect())
}
