//! The JSON bodies of IoTDB's REST v2.

use std::borrow::Cow;
use std::io::{self, Write};

use annal_model::{Kind, Quality, Samples, Value};
use annal_sql::{
    Code, Column, DataType, Effect, Error, Heading, Insert, Literal, Outcome, Result, Shape, Statement,
    Written, narrow,
};
use annal_wire::json::put_text;
use annal_wire::native::write_float;
use annal_wire::refusals::abridged;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::thrift::same_length;
use crate::{Host, Lease};

/// The reply to a change that succeeded.
pub const SUCCESS: &str = r#"{"code":200,"message":"SUCCESS_STATUS"}"#;
const DEFAULT_ROW_LIMIT: i64 = 10_000;
const PAGE_ROWS: usize = 8192;

/// A reply that reports a failure.
pub fn failure(code: i32, message: &str) -> String {
    serde_json::json!({"code": code, "message": message}).to_string()
}

/// Its values, and their times.
const MAX_TABLET_ITEMS: usize = 2 * annal_sql::MAX_VALUES;
/// A value comes with a name and a type.
const MAX_RECORDS_ITEMS: usize = 3 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sql<'a> {
    #[serde(borrow)]
    sql: Cow<'a, str>,
    row_limit: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tablet<'a> {
    device: String,
    timestamps: Vec<i64>,
    measurements: Vec<String>,
    data_types: Vec<String>,
    #[serde(borrow)]
    values: Vec<Vec<&'a RawValue>>,
    #[serde(rename = "is_aligned")]
    _is_aligned: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Records<'a> {
    devices: Vec<String>,
    timestamps: Vec<i64>,
    measurements_list: Vec<Vec<String>>,
    data_types_list: Vec<Vec<String>>,
    #[serde(borrow)]
    values_list: Vec<Vec<&'a RawValue>>,
    #[serde(rename = "is_aligned")]
    _is_aligned: Option<bool>,
}

fn read<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Code::Malformed.because(format!("the body is invalid: {}", abridged(error))))
}

/// Like [`read`], since each item of an array takes many times the memory of its text.
fn read_at_most<'a, T: Deserialize<'a>>(body: &'a [u8], most_items: usize) -> Result<T> {
    let (mut is_text, mut is_escaped) = (false, false);
    let mut commas = body.iter().filter(|&&byte| {
        is_text ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b',' && !is_text
    });
    if body.len() > 2 * most_items && commas.nth(most_items - 1).is_some() {
        return Err(Code::OverLimit.because(format!("the body has over {most_items} items; split it")));
    }
    read(body)
}

fn execute(host: &dyn Host, sql: &str, is_query: bool) -> Result<Outcome> {
    let statement = Statement::parse(sql, TimeZone::system())?;
    if statement.is_query() != is_query {
        let route = if is_query { "nonQuery" } else { "query" };
        return Err(Code::WrongEndpoint.because(format!("this statement belongs at /rest/v2/{route}")));
    }
    host.call(statement.effect(), &sql)?.execute(statement)
}

/// `/rest/v2/nonQuery`
pub fn non_query(host: &dyn Host, body: &[u8]) -> Result<Written> {
    let Outcome::Written(written) = execute(host, &read::<Sql>(body)?.sql, false)? else {
        unreachable!("it is no query")
    };
    Ok(written)
}

/// `/rest/v2/insertTablet`
pub fn insert_tablet(host: &dyn Host, body: &[u8]) -> Result<Written> {
    let (tablet, mut insert) = (read_at_most::<Tablet>(body, MAX_TABLET_ITEMS)?, Insert::default());
    let columns = tablet.measurements.len();
    same_length([columns, tablet.data_types.len(), tablet.values.len()])?;
    insert.expect(columns.saturating_mul(tablet.timestamps.len()))?;
    let times: Vec<_> = tablet.timestamps.iter().map(|&millis| insert.time(millis, columns)).collect();
    for ((measurement, type_name), values) in
        tablet.measurements.iter().zip(&tablet.data_types).zip(&tablet.values)
    {
        same_length([times.len(), values.len()])?;
        let (name, data_type, mut samples) =
            ((&*tablet.device, &**measurement), data_type(type_name)?, Samples::default());
        for (time, json) in times.iter().zip(values).filter_map(|(&time, json)| Some((time?, json))) {
            value(&mut insert, name, data_type, json)
                .into_iter()
                .for_each(|it| samples.push(time, it, Quality::GOOD));
        }
        insert.column(name, data_type, samples);
    }
    insert.write(host.call(Effect::Write, &"insertTablet")?.store)
}

/// `/rest/v2/insertRecords`
pub fn insert_records(host: &dyn Host, body: &[u8]) -> Result<Written> {
    let Records { devices, timestamps, measurements_list, data_types_list, values_list, .. } =
        read_at_most(body, MAX_RECORDS_ITEMS)?;
    same_length([
        devices.len(),
        timestamps.len(),
        measurements_list.len(),
        data_types_list.len(),
        values_list.len(),
    ])?;
    let mut insert = Insert::default();
    for (row, device) in devices.iter().enumerate() {
        let (measurements, type_names, values) =
            (&measurements_list[row], &data_types_list[row], &values_list[row]);
        same_length([measurements.len(), type_names.len(), values.len()])?;
        insert.expect(values.len())?;
        let Some(time) = insert.time(timestamps[row], values.len()) else { continue };
        for ((measurement, type_name), json) in measurements.iter().zip(type_names).zip(values) {
            let (name, data_type) = ((&**device, &**measurement), data_type(type_name)?);
            value(&mut insert, name, data_type, json)
                .into_iter()
                .for_each(|it| insert.typed(name, time, data_type, it));
        }
    }
    insert.write(host.call(Effect::Write, &"insertRecords")?.store)
}

fn data_type(name: &str) -> Result<DataType> {
    DataType::named(name).ok_or_else(|| {
        Code::Unsupported.because(format!("the data type {} is not supported", abridged(name)))
    })
}

/// Nothing if it is null or refused. Numbers are read from their digits, so each is rounded once at most.
fn value(insert: &mut Insert<'_>, name: (&str, &str), data_type: DataType, json: &RawValue) -> Option<Value> {
    let value = match json.get().as_bytes()[0] {
        b'n' => return None,
        b'[' | b'{' => None,
        b'"' => serde_json::from_str(json.get())
            .ok()
            .map(Literal::Text)
            .and_then(|literal| literal.value(data_type).or_else(|| literal.unquoted().value(data_type))),
        _ => Literal::Bare(json.get().into()).value(data_type),
    };
    if value.is_none() {
        insert.refuse("wrong_type", 1, || {
            format!("{}.{} is sent as {data_type}, but has {}", name.0, name.1, abridged(json))
        });
    }
    value
}

/// The whole reply to a query. It goes column by column, so none of it can be sent before the last row is read.
pub struct Answer {
    head: Vec<u8>,
    /// The times and then each column, in pieces. Every value follows a comma.
    lists: Vec<Vec<Vec<u8>>>,
    shape: Shape,
    /// How much it has leased.
    pub memory_bytes: usize,
    _memory: Vec<Lease>,
}

/// `/rest/v2/query`
pub fn query(host: &dyn Host, body: &[u8]) -> Result<Answer> {
    let (Sql { sql, row_limit }, call) = (read(body)?, host.call(Effect::Read, &"query")?);
    let Outcome::Rows(mut rows) = execute(host, &sql, true)? else { unreachable!("it is a query") };
    let row_limit = usize::try_from(row_limit.unwrap_or(DEFAULT_ROW_LIMIT)).ok().filter(|&limit| limit > 0);
    let (mut memory, mut bytes, mut count) = (vec![host.lease(rows.memory_bytes)?], rows.memory_bytes, 0);
    let (mut lists, mut text) = (vec![Vec::new(); 1 + rows.headings.len()], Vec::new());
    while !rows.is_done() {
        let page = rows.next_page(&call, PAGE_ROWS)?;
        count += page.len();
        if let Some(limit) = row_limit.filter(|&limit| count > limit) {
            return Err(
                Code::OverLimit.because(format!("the result has more rows than the row_limit of {limit}"))
            );
        }
        let bytes_before = bytes;
        for (index, list) in lists.iter_mut().enumerate().filter(|_| !page.is_empty()) {
            text.clear();
            match index.checked_sub(1) {
                Some(column) => put_column(&mut text, &page.columns[column], rows.headings[column].data_type),
                None if rows.shape == Shape::Timed => {
                    page.times.iter().for_each(|&time| put_integer(&mut text, time))
                }
                None => continue,
            }
            bytes += text.len();
            list.push(text.clone());
        }
        if bytes > call.memory_bytes {
            return Err(too_large(call.memory_bytes));
        }
        memory.push(host.lease(bytes - bytes_before)?);
    }
    lists.truncate(if count == 0 { 1 } else { usize::MAX });
    let mut head = head(&rows.headings, rows.shape);
    if !host.warnings().is_empty() {
        head.extend(format!(r#","warnings":{}"#, serde_json::json!(host.warnings())).bytes());
    }
    Ok(Answer { head, lists, shape: rows.shape, memory_bytes: bytes, _memory: memory })
}

fn too_large(limit_bytes: usize) -> Error {
    Code::OverLimit.because(format!(
        "the reply is over the limit of {limit_bytes} bytes of memory; ask for less, or page it through a session"
    ))
}

fn head(headings: &[Heading], shape: Shape) -> Vec<u8> {
    let names: Vec<_> = headings.iter().map(|heading| &heading.name).collect();
    let types: Vec<_> = headings.iter().map(|heading| heading.data_type.name()).collect();
    let (names, types) = (serde_json::json!(names), serde_json::json!(types));
    match shape {
        Shape::Listing => format!(r#"{{"expressions":null,"column_names":{names},"data_types":null"#),
        _ => format!(r#"{{"expressions":{names},"column_names":null,"data_types":{types}"#),
    }
    .into()
}

impl Answer {
    /// Writes it, and lets go of each piece as it does.
    pub fn write(self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.head)?;
        for (index, pieces) in self.lists.into_iter().enumerate() {
            if index == 0 && self.shape != Shape::Timed {
                out.write_all(br#","timestamps":null,"values":["#)?;
                continue;
            }
            out.write_all([&br#","timestamps":["#[..], b"[", b",["][index.min(2)])?;
            for (place, piece) in pieces.into_iter().enumerate() {
                out.write_all(&piece[usize::from(place == 0)..])?;
            }
            out.write_all(if index == 0 { br#"],"values":["# } else { b"]" })?;
        }
        out.write_all(b"]}")
    }
}

#[inline]
fn put_integer(out: &mut Vec<u8>, number: i64) {
    out.push(b',');
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn put_column(out: &mut Vec<u8>, column: &Column, data_type: DataType) {
    let mut digits = zmij::Buffer::new();
    for (row, (&kind, &bits)) in column.kinds().iter().zip(column.bits()).enumerate() {
        if kind == Kind::Int {
            put_integer(out, bits as i64);
            continue;
        }
        out.push(b',');
        let double = f64::from_bits(bits);
        let float = if data_type == DataType::Float { f64::from(narrow(double)) } else { double };
        let spelled = match kind {
            Kind::Absent => "null",
            Kind::Bool => ["false", "true"][usize::from(bits != 0)],
            Kind::Float if float.is_finite() && data_type == DataType::Float => {
                digits.format_finite(float as f32)
            }
            Kind::Float if float.is_finite() => {
                write_float(float, out);
                continue;
            }
            Kind::Float if float.is_nan() => r#""NaN""#,
            Kind::Float => [r#""Infinity""#, r#""-Infinity""#][usize::from(float < 0.0)],
            _ => {
                let bytes = column.bytes(row);
                let text = str::from_utf8(bytes)
                    .map_or_else(|_| format!("0x{}", hex::encode(bytes)).into(), Cow::from);
                put_text(out, &text);
                continue;
            }
        };
        out.extend_from_slice(spelled.as_bytes());
    }
}
