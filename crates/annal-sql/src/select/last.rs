//! `SELECT LAST`: a row for each series, with its newest value as text.

use std::sync::Arc;

use annal_model::{Sample, Timestamp, Value};
use annal_store::Direction;

use super::TimeFilter;
use super::expand::Matches;
use crate::block::{Block, Column};
use crate::context::Context;
use crate::error::{Code, Result};
use crate::rows::{Heading, Plan, Shape};
use crate::series::Series;
use crate::syntax::{Field, Op, Select};
use crate::types::{DataType, SMALL_OBJECT_BYTES};

const ROW_BYTES: usize = 200;
/// Memory is accounted for after each lot.
const SERIES_AT_ONCE: usize = 1024;
const SERIES_A_THREAD: usize = 64;

struct Row<'a> {
    series: &'a Series,
    time: i64,
    value: Arc<str>,
    data_type: DataType,
}

pub(super) fn plan(cx: &mut Context<'_>, select: &Select, within: TimeFilter) -> Result<Plan> {
    check_clauses(select)?;
    let time = within.and(TimeFilter::only(select.filter.as_ref(), "LAST")?);
    let (matches, mut all) = (Matches::find(cx, select)?, Vec::new());
    for item in &select.items {
        let (Op::Path { is_full, steps }, None) = (&item.expr.op, &item.alias) else {
            return Err(Code::Semantic.at(item.expr.at, "LAST takes only paths, without aliases"));
        };
        all.extend(matches.of(*is_full, steps));
    }
    all.sort_by(|a, b| a.path.cmp(&b.path));
    all.dedup_by(|a, b| a.path == b.path);
    let mut rows = Vec::new();
    let is_by_path =
        select.order.first().is_none_or(|key| key.field == Field::Timeseries && !key.is_descending);
    let wanted_rows = if is_by_path { select.rows.end() } else { usize::MAX };
    for some in all.chunks(wanted_rows.clamp(SERIES_A_THREAD, SERIES_AT_ONCE)) {
        if rows.len() >= wanted_rows {
            break;
        }
        let typed: Vec<_> =
            some.iter().zip(cx.declared_types(some.iter().map(|series| &***series))?).collect();
        let found =
            cx.map(&typed, SERIES_A_THREAD, |cx, &(&series, declared)| row(cx, series, declared, time))?;
        for row in found.into_iter().flatten() {
            cx.hold(ROW_BYTES + row.series.path.as_str().len() + row.value.len())?;
            rows.push(row);
        }
    }
    for key in select.order.iter().rev() {
        rows.sort_by(|a, b| {
            let order = match key.field {
                Field::Time => a.time.cmp(&b.time),
                Field::Timeseries | Field::Device => a.series.path.cmp(&b.series.path),
                Field::Value => a.value.cmp(&b.value),
                Field::DataType => a.data_type.name().cmp(b.data_type.name()),
            };
            if key.is_descending { order.reverse() } else { order }
        });
    }
    let mut block = Block::with_columns(3);
    for Row { series, time, value, data_type } in rows {
        block.push(time, [series.path.as_str().into(), value, data_type.name().into()].map(Value::Text));
    }
    let headings = ["Timeseries", "Value", "DataType"]
        .map(|name| Heading { name: name.into(), data_type: DataType::Text });
    Ok(Plan {
        headings: headings.into(),
        shape: Shape::Timed,
        source: Box::new(Some(block)),
        slice: select.rows,
    })
}

fn row<'a>(
    cx: &mut Context<'_>,
    series: &'a Series,
    declared: Option<DataType>,
    time: TimeFilter,
) -> Result<Option<Row<'a>>> {
    let Some(Sample { time, value, .. }) = newest(cx, series, time)? else { return Ok(None) };
    let declared = declared.filter(|declared| declared.exactly(&value).as_ref() == Some(&value));
    let data_type = declared.unwrap_or(DataType::of_value(&value));
    let mut column = Column::from_iter([value]);
    cx.fetch_objects(&mut column, SMALL_OBJECT_BYTES)?;
    Ok(Some(Row { series, time: time.millis(), value: data_type.spell(&column.get(0)), data_type }))
}

/// Unless an end is given, a sample from a wrong clock in 2099 does not hide those up to now.
fn newest(cx: &mut Context<'_>, series: &Series, time: TimeFilter) -> Result<Option<Sample>> {
    let until_now = TimeFilter { last: Timestamp::now().millis(), ..time };
    if time.last == i64::MAX
        && let Some(sample) = cx.find(series, until_now.range(), Direction::Backward)?
    {
        return Ok(Some(sample));
    }
    cx.find(series, time.range(), Direction::Backward)
}

fn check_clauses(select: &Select) -> Result<()> {
    let has_slimit = select.columns.limit.is_some() || select.columns.offset > 0;
    let clauses = [
        (select.windows.map(|windows| windows.at), "GROUP BY"),
        (select.levels.as_ref().map(|levels| levels.0), "GROUP BY"),
        (select.having.as_ref().map(|having| having.at), "HAVING"),
        (select.fill.as_ref().map(|fill| fill.0), "FILL"),
        (select.order.iter().find(|key| key.field == Field::Device).map(|key| key.at), "ORDER BY DEVICE"),
        (has_slimit.then(|| select.items[0].expr.at), "SLIMIT"),
        (select.by_device, "ALIGN BY DEVICE"),
    ];
    let given = clauses.into_iter().find_map(|(at, name)| Some((at?, name)));
    given.map_or(Ok(()), |(at, name)| Err(Code::Semantic.at(at, format!("LAST cannot have {name}"))))
}
