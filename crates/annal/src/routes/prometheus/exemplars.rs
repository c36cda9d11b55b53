//! `query_exemplars`: the exemplars of the series that a query selects.

use annal_model::{Samples, Value};
use annal_wire::json;

use super::parameters::Parameters;
use super::{Notes, query};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::TextReply;

pub fn query(server: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    if parameters.time_or("end", i64::MAX)? < parameters.time_or("start", i64::MIN)? {
        return Err(ApiError::new(Reason::Malformed, "end timestamp must not be before start timestamp"));
    }
    let selection = server.store.select(&query::parse(parameters)?.selectors(), parameters.time_range()?)?;
    let (mut reader, mut exemplars, mut separator) = (selection.reader(), Samples::default(), "");
    reply.put("[");
    for &series in selection.ids() {
        reader.exemplars(series, &mut exemplars)?;
        if exemplars.is_empty() {
            continue;
        }
        reply.put(std::mem::replace(&mut separator, ","));
        reply.put(r#"{"seriesLabels":"#);
        reader.with_labels(series, |labels| json::put_labels(&mut reply.text, labels))?;
        reply.put(r#","exemplars":["#);
        for (row, time) in exemplars.times().iter().enumerate() {
            let Some(Value::Exemplar(exemplar)) = exemplars.compound(row) else {
                unreachable!("a series' exemplars are of one type")
            };
            reply.put(if row > 0 { r#",{"labels":"# } else { r#"{"labels":"# });
            json::put_labels(&mut reply.text, exemplar.labels.encoded());
            reply.put(r#","value":""#);
            json::put_float(&mut reply.text, exemplar.value);
            reply.put(r#"","timestamp":"#);
            json::put_time(&mut reply.text, time.millis());
            reply.put("}");
            reply.send_if_full()?;
        }
        reply.put("]}");
    }
    reply.put("]");
    Ok(Notes::default())
}
