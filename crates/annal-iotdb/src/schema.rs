//! Decodes the calls that create series. Their encodings and compressors are ignored, since they change no value.

use std::collections::BTreeMap;

use annal_model::PathPattern;
use annal_sql::{Code, Definition, Result};
use annal_wire::refusals::abridged;

use crate::inserts::data_type;
use crate::thrift::{Value, rows, same_length};

pub(crate) fn patterns(list: &[Value]) -> Result<Vec<PathPattern>> {
    list.iter().map(|path| Ok(path.as_text()?.parse()?)).collect()
}

pub(crate) fn one(request: &Value) -> Result<Vec<Definition>> {
    let details = [6, 7, 8, 9].map(|id| request.optional(id));
    Ok(vec![definition(request.text(2)?.to_owned(), request.field(3)?, details)?])
}

pub(crate) fn several(request: &Value) -> Result<Vec<Definition>> {
    each(request, "", [2, 3], [Some(6), Some(7), Some(8), Some(9)])
}

pub(crate) fn aligned(request: &Value) -> Result<Vec<Definition>> {
    each(request, &format!("{}.", request.text(2)?), [3, 4], [None, Some(8), Some(9), Some(7)])
}

/// Takes the ids of lists.
fn each(
    request: &Value,
    prefix: &str,
    [names, types]: [i16; 2],
    details: [Option<i16>; 4],
) -> Result<Vec<Definition>> {
    let (names, types) = (request.list(names)?, request.list(types)?);
    let mut lists: [&[Value]; 4] = Default::default();
    for (list, id) in lists.iter_mut().zip(details) {
        *list = id.and_then(|id| request.optional(id)).map_or(Ok(&[][..]), Value::as_list)?;
        if !list.is_empty() {
            same_length([names.len(), list.len()])?;
        }
    }
    let define = |(row, [name, number]): (usize, [&Value; 2])| {
        definition(format!("{prefix}{}", name.as_text()?), number, lists.map(|list| list.get(row)))
    };
    rows([names, types])?.enumerate().map(define).collect()
}

fn definition(
    path: String,
    number: &Value,
    [properties, tags, attributes, alias]: [Option<&Value>; 4],
) -> Result<Definition> {
    if let Some(name) = pairs(properties)?.into_keys().find(|name| !annal_sql::is_lossless_property(name)) {
        return Err(Code::Unsupported.because(format!("the property {} is not supported", abridged(name))));
    }
    let alias = alias.map(Value::as_text).transpose()?.map(str::to_owned);
    let data_type = data_type(number.as_integer()?)?;
    Ok(Definition { path, data_type, alias, tags: pairs(tags)?, attributes: pairs(attributes)? })
}

fn pairs(map: Option<&Value>) -> Result<BTreeMap<String, String>> {
    let pairs = map.map(Value::as_pairs).transpose()?.into_iter().flatten();
    pairs.map(|pair| pair.map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
}
