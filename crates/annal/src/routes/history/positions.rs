//! The table of label positions under `root.system_p`, which is computed and so has no place on the timeline.

use annal_historian::Raw;
use annal_model::{Labels, Samples, Settings, TimeRange, Timestamp};
use annal_store::{Point, Scope, SeriesId, Store};
use annal_wire::history::SampleWriter;

use super::query::{Mode, Query, Shape};
use crate::routes::prometheus::parameters::invalid;
use crate::server::error::ApiError;
use crate::server::streaming::ReplyWriter;
use crate::server::text_reply::{Encoding, TextReply};

pub fn is_asked(query: &Query) -> bool {
    matches!(&query.scope, Scope::Paths(patterns) if patterns.iter().any(annal_sql::is_system))
}

pub fn write(
    store: &Store,
    query: &Query,
    out: &mut ReplyWriter,
    encoding: Encoding,
) -> Result<(), ApiError> {
    let (format, patterns, start, end, direction) =
        match (query.shape, &query.scope, &query.mode, &query.objects) {
            (
                Shape::Text(format),
                Scope::Paths(patterns),
                &Mode::Raw { raw: Raw { start, end, direction, bounds: false, after: None }, limit: None },
                None,
            ) if patterns.iter().all(annal_sql::is_system) => (format, patterns, start, end, direction),
            _ => {
                return Err(invalid(
                    "path",
                    "root.system_p is read by itself, raw and whole, as JSON or CSV; tree SQL can do more",
                ));
            }
        };
    let first = start.unwrap_or(Timestamp::MIN);
    let range = end.map_or(TimeRange { first, ..TimeRange::ALL }, |end| TimeRange::half_open(first, end));
    let mut reply = TextReply::new(out, format.content_type(), encoding)?;
    let mut writer = SampleWriter::new(format, direction, false).in_zone(query.zone.clone());
    let mut separator = "";
    reply.put(format.opening());
    for (path, all) in annal_sql::label_info(store)? {
        let mut samples = Samples::default();
        samples.extend_from(&all, all.rows_in(range));
        if !samples.is_empty() && patterns.iter().any(|pattern| pattern.matches(&path)) {
            let point =
                Point { id: SeriesId::NONE, path, labels: Labels::default(), settings: Settings::default() };
            reply.put(std::mem::replace(&mut separator, format.separator()));
            format.open_entry(&point, &mut reply.text);
            writer.write(&point, &samples, &mut reply.text);
            format.close_entry(None, &mut reply.text);
        }
    }
    reply.put(format.closing());
    Ok(reply.finish()?)
}
