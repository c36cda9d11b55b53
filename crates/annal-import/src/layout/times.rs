//! Completes each column of dates to a time, and picks those that rows are placed by.

use std::collections::HashSet;

use super::dates::{Found, TRIED_CELLS};
use super::header::{Header, is_time_name};
use super::{Group, Head, zones};
use crate::Options;
use crate::error::{Error, Result, unreadable};
use crate::number::approximate;
use crate::rows::{Cell, Row, TimeForm, at};
use crate::time::{
    DateOrder, NANOS_A_DAY, SERIAL_DAY_OF_1970, Stamp, TimeColumns, TimeReader, TimeUnit, hours_of_half_day,
    read_clock, zone_in_name,
};
use crate::vocabulary::{CLOCK_PARTS, TIME, Words, letters};

pub struct Chosen {
    pub groups: Vec<Group>,
    pub left_out: Vec<(usize, &'static str)>,
}

pub fn choose(
    found: &Found,
    header: &Header,
    above: &Head,
    data: &[&Row],
    options: &Options,
) -> Result<Chosen> {
    let mut all: Vec<Group> = Vec::new();
    let candidates =
        found.candidates.iter().filter(|columns| columns.all().all(|column| column < header.width));
    for columns in candidates {
        let taken: HashSet<_> = all
            .iter()
            .flat_map(|group| group.time.all())
            .chain(found.candidates.iter().map(|it| it.main))
            .collect();
        let mut free: Vec<_> = (0..header.width)
            .filter(|column| !taken.contains(column) && columns.all().all(|own| own != *column))
            .collect();
        free.sort_by_key(|&column| (column.abs_diff(columns.main), column < columns.main));
        let mut group = Group { time: complete(columns.clone(), header, data, &free), ..Group::default() };
        zones::find(&mut group, header, above, data, &free, options)?;
        all.push(group);
    }
    let times = |group: &Group| {
        let mut reader = TimeReader::new(&group.time);
        data.iter().map(|row| reader.read(row).copied()).collect::<Vec<_>>()
    };
    let chosen: Vec<_> = if options.time_column.is_some() {
        all.iter().filter(|group| group.time.main == found.anchor).cloned().collect()
    } else if is_paired(&all, header) {
        all.clone()
    } else {
        let rank = |group: &Group| {
            let (name, times) = (&header.names[group.time.main], times(group));
            let bare = &name[..zone_in_name(name, None).map_or(name.len(), |found| found.1)];
            let has_clock = group.time.clock.is_some() || times.iter().flatten().any(|time| time.clock != 0);
            let is_zoned = group.zone.is_some() || times.iter().flatten().any(|time| time.offset.is_some());
            let is_plain = bare.is_empty() || TIME.has(bare) || group.time.month_and_day.is_some();
            (
                2 * times.iter().flatten().count() > data.len(),
                has_clock,
                is_plain,
                is_zoned,
                times.iter().flatten().all(|time| !time.date.is_open()),
            )
        };
        let best = all.iter().map(rank).max();
        let best: Vec<_> = all.iter().filter(|group| Some(rank(group)) == best).collect();
        let instants = |group: &Group| {
            times(group)
                .iter()
                .map(|time| {
                    time.and_then(|time| DateOrder::ALL.into_iter().find_map(|order| time.nanos(order)))
                })
                .collect::<Vec<_>>()
        };
        if best.iter().any(|group| instants(group) != instants(best[0])) {
            let names: Vec<_> = best.iter().map(|group| header.title(group.time.main)).collect();
            return Err(unreadable!("the columns {names:?} hold different times; give one as --time-column"));
        }
        best.into_iter().take(1).cloned().collect()
    };
    let used: Vec<_> = chosen.iter().flat_map(|group| group.time.all()).collect();
    // A count of hours or of watt-hours may lie in the range of times.
    let is_time = |group: &&Group| match (group.time.unit, &header.names[group.time.main]) {
        (None, _) => true,
        (Some(TimeUnit::Days), name) => TIME.has(name),
        (Some(_), name) => is_time_name(name),
    };
    let others =
        all.iter().filter(is_time).flat_map(|group| group.time.all()).filter(|column| !used.contains(column));
    let mut chosen =
        Chosen { left_out: others.map(|column| (column, "another time")).collect(), groups: chosen };
    for group in &mut chosen.groups {
        if options.date_order.is_none() {
            refuse_half_converted(group.time.main, data)?;
        }
        for column in
            (0..header.width).filter(|column| !used.contains(column) && is_time_name(&header.names[*column]))
        {
            let agreeing = orders_agreeing(&group.time, column, data);
            if !agreeing.is_empty() {
                group.witnessed = agreeing;
                chosen.left_out.push((column, "another time"));
            } else if group.time.clock.is_none()
                && TIME.has(&header.names[column])
                && times(group).iter().flatten().all(|time| time.clock == 0)
            {
                let (name, cell) = (header.title(column), at(data[0], column).text());
                return Err(unreadable!("{cell:?} in the column {name:?} is no time of day, such as 14:30"));
            }
        }
    }
    chosen.left_out.sort_unstable();
    chosen.left_out.dedup();
    if chosen.groups.is_empty() {
        Err(Error::NoTable("its times lie beyond its header".into()))
    } else {
        Ok(chosen)
    }
}

/// A spreadsheet that opens text in the wrong order of dates converts those that it can, and leaves the others.
fn refuse_half_converted(column: usize, data: &[&Row]) -> Result<()> {
    let cells = || data.iter().map(|row| at(row, column));
    let is_converted = |cell: &Cell<&str>| matches!(cell, Cell::Time(TimeForm::Date | TimeForm::Local, _));
    let could_be_swapped = |cell: Cell<&str>| cell.text().get(8..10).is_some_and(|day| day <= "12");
    let left =
        cells().find(|&cell| Stamp::of(cell).and_then(|stamp| stamp.date).is_some_and(|date| date.is_open()));
    match left {
        Some(left)
            if cells().any(|cell| is_converted(&cell))
                && cells().filter(is_converted).all(could_be_swapped) =>
        {
            Err(unreadable!(
                "some of its dates are text, such as {:?}, so the spreadsheet may have swapped day and month in the others; \
import the file that it was made from, or give --date-order if those are right",
                left.text()
            ))
        }
        _ => Ok(()),
    }
}

/// Adds the nearest columns that hold what a date lacks.
fn complete(mut time: TimeColumns, header: &Header, data: &[&Row], free: &[usize]) -> TimeColumns {
    let rows: Vec<_> = data
        .iter()
        .filter_map(|row| Some((row, *TimeReader::new(&time).read(row)?)))
        .take(TRIED_CELLS)
        .collect();
    let mostly = |column: usize, test: &dyn Fn(Cell<&str>) -> bool| {
        2 * rows.iter().filter(|(row, _)| test(at(row, column))).count() > rows.len()
    };

    if rows.iter().all(|(_, time)| time.clock == 0) {
        time.clock = free.iter().copied().find(|&column| {
            let is_named = TIME.has(&header.names[column]);
            mostly(column, &|cell| read_clock(cell).is_some() && (is_named || approximate(cell).is_none()))
        });
    }
    let lacks_clock = time.clock.is_none() && rows.iter().all(|(_, time)| time.clock == 0);
    for (index, (words, nanos)) in CLOCK_PARTS.into_iter().enumerate() {
        // "Min" is a minute only after an hour.
        let is_named = |name: &str| words.has(name) || index == 1 && Words("min").has(name);
        let is_needed = if index == 3 {
            !lacks_clock || !time.parts.is_empty()
        } else {
            lacks_clock && time.parts.len() == index
        };
        let is_part = |cell: Cell<&str>| {
            approximate(cell)
                .is_some_and(|it| it.fract() == 0.0 && (0.0..[25.0, 60.0, 61.0, 1000.0][index]).contains(&it))
        };
        let is_near = |column: usize| time.all().any(|own| own.abs_diff(column) == 1);
        let found = free.iter().find(|&&column| {
            is_needed && is_near(column) && is_named(&header.names[column]) && mostly(column, &is_part)
        });
        time.parts.extend(found.map(|&column| (column, nanos)));
    }
    let is_half_day = |&column: &usize| {
        time.all().any(|own| own + 1 == column) && mostly(column, &|cell| hours_of_half_day(cell).is_some())
    };
    time.half_day = free.iter().copied().find(is_half_day).filter(|_| !lacks_clock || !time.parts.is_empty());
    time
}

/// Whether each point has a column of times of its own, as in a PI DataLink sheet or a WinCC trend.
fn is_paired(groups: &[Group], header: &Header) -> bool {
    let starts: Vec<_> =
        groups.iter().filter_map(|group| group.time.all().min()).chain([header.width]).collect();
    let have_values = groups
        .iter()
        .zip(starts.windows(2))
        .all(|(group, span)| span[1] - span[0] > group.time.all().count());
    let names = |offset: usize| {
        groups.iter().map(move |group| {
            header.names.get(group.time.main + offset).map_or(String::new(), |name| letters(name))
        })
    };
    let stems: HashSet<_> =
        names(0).map(|name| name.trim_end_matches(|it: char| it.is_ascii_digit()).to_owned()).collect();
    let are_named_after_values = names(0).zip(names(1)).all(|(time, value)| {
        let point = ["timestamp", "datetime", "time", "date", "zeit"]
            .iter()
            .find_map(|word| time.strip_suffix(word).or(time.strip_prefix(word)));
        value.is_empty() || point.is_some_and(|point| !point.is_empty() && value.contains(point))
    });
    groups.len() > 1 && have_values && (stems.len() == 1 || are_named_after_values)
}

/// The orders of dates under which the numbers in `column` are the same times, in any usual unit.
fn orders_agreeing(time: &TimeColumns, column: usize, data: &[&Row]) -> Vec<DateOrder> {
    let pairs = || {
        data.iter().filter_map(|row| Some((*TimeReader::new(time).read(row)?, approximate(at(row, column))?)))
    };
    let Some(ends) = pairs().next().zip(pairs().next_back()) else { return Vec::new() };
    // Each has what it counts in a day, and where 1970 lies. WinCC counts millionths of a serial day.
    let units = [
        (1.0, SERIAL_DAY_OF_1970),
        (1e6, SERIAL_DAY_OF_1970),
        (864e2, 0.0),
        (864e5, 0.0),
        (864e8, 0.0),
        (864e11, 0.0),
    ];
    let agrees = |order: &DateOrder| {
        units.iter().any(|(a_day, day_of_1970)| {
            [ends.0, ends.1].iter().all(|(time, count)| {
                time.nanos(*order).is_some_and(|nanos| {
                    (nanos as f64 / NANOS_A_DAY as f64 - (count / a_day - day_of_1970)).abs() < 0.6
                })
            })
        })
    };
    DateOrder::ALL.into_iter().filter(agrees).collect()
}
