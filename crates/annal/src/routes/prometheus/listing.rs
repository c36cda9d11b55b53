//! `series`, `labels` and `label/NAME/values`.

use annal_store::Selection;
use annal_wire::json;
use percent_encoding::percent_decode_str;

use super::parameters::Parameters;
use super::{Notes, put_texts};
use crate::server::Server;
use crate::server::error::{ApiError, Reason};
use crate::server::text_reply::TextReply;

pub fn series(server: &Server, parameters: &Parameters, reply: &mut TextReply) -> Result<Notes, ApiError> {
    let (selectors, limit) = (parameters.required_selectors()?, parameters.limit()?);
    let selection = server.store.select_in_force(&selectors, parameters.time_range()?)?;
    let (mut listing, mut reader, mut count) = (selection.listing()?, selection.reader(), 0);
    reply.put("[");
    for &series in selection.ids() {
        if !listing.contains(series)? {
            continue;
        }
        count += 1;
        if count > limit {
            break;
        }
        reply.put(if count > 1 { "," } else { "" });
        reader.with_labels(series, |labels| json::put_labels(&mut reply.text, labels))?;
        reply.send_if_full()?;
    }
    reply.put("]");
    Ok(Notes::truncated_if(count > limit))
}

pub fn label_names(
    server: &Server,
    parameters: &Parameters,
    reply: &mut TextReply,
) -> Result<Notes, ApiError> {
    let limit = parameters.limit()?;
    put_first(&select(server, parameters)?.listing()?.label_names()?, limit, reply)
}

pub fn label_values(
    server: &Server,
    parameters: &Parameters,
    reply: &mut TextReply,
) -> Result<Notes, ApiError> {
    let in_path = parameters.uri.path().rsplit('/').nth(1).unwrap_or_default();
    let name = percent_decode_str(in_path).decode_utf8().ok().filter(|name| !name.is_empty());
    let name =
        name.ok_or_else(|| ApiError::new(Reason::Malformed, format!("invalid label name: {in_path:?}")))?;
    let (name, limit) = (unescape(&name).unwrap_or_else(|| name.into()), parameters.limit()?);
    put_first(&select(server, parameters)?.listing()?.label_values(&name)?, limit, reply)
}

/// The series that the optional `match[]`, `start` and `end` choose.
pub fn select(server: &Server, parameters: &Parameters) -> Result<Selection, ApiError> {
    Ok(server.store.select_in_force(&parameters.selectors_or_all()?, parameters.time_range()?)?)
}

fn put_first(texts: &[String], limit: usize, reply: &mut TextReply) -> Result<Notes, ApiError> {
    put_texts(reply, &texts[..limit.min(texts.len())])?;
    Ok(Notes::truncated_if(texts.len() > limit))
}

/// Reads a name like `U__line_2e_id`, in which `__` is an underscore and `_2e_` a code point.
fn unescape(escaped: &str) -> Option<String> {
    let (mut rest, mut name) = (escaped.strip_prefix("U__")?, String::new());
    while let Some((plain, after)) = rest.split_once('_') {
        let (code, after) = after.split_once('_')?;
        name.push_str(plain);
        name.push(if code.is_empty() { '_' } else { char::from_u32(u32::from_str_radix(code, 16).ok()?)? });
        rest = after;
    }
    Some(name + rest)
}
