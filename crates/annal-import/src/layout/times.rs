//! Finds the columns of times, and with them the row in which the data starts.

use std::collections::HashSet;

use super::header::{Header, could_name, is_time_name};
use super::{Group, Head, column_named};
use crate::Options;
use crate::error::{Error, Result, unreadable};
use crate::number::approximate;
use crate::rows::{Cell, Row, at, filled_width};
use crate::time::{
    DateOrder, NANOS_A_DAY, SERIAL_DAY_OF_1970, Stamp, TimeColumns, TimeReader, TimeUnit, read_clock,
    zone_in_name,
};
use crate::vocabulary::{CLOCK_PARTS, DATE_PARTS, TIME, Words, letters};

/// So many cells of a column are enough to see that it holds no times.
const TRIED_CELLS: usize = 200;

/// The columns that hold dates.
pub struct Found {
    candidates: Vec<TimeColumns>,
    /// The one by which the header is found.
    pub anchor: usize,
    pub first_row: usize,
}

impl Found {
    /// Whether there are several, and `row` has a word over each.
    pub fn are_all_named_by(&self, row: &Row) -> bool {
        self.candidates.len() > 1 && self.candidates.iter().all(|columns| is_word(at(row, columns.main)))
    }

    pub fn is_data(&self, row: &Row) -> bool {
        self.candidates.iter().any(|columns| has_time(columns, row))
    }
}

pub struct Chosen {
    pub groups: Vec<Group>,
    pub left_out: Vec<(usize, &'static str)>,
}

/// Whether a cell is text that is no number and no time.
pub fn is_word(cell: Cell<&str>) -> bool {
    matches!(cell, Cell::Text(_))
        && !cell.is_blank()
        && approximate(cell).is_none()
        && Stamp::of(cell).is_none()
}

fn has_time(columns: &TimeColumns, row: &Row) -> bool {
    TimeReader::new(columns).read(row).is_some()
}

pub fn find(head: &Head, options: &Options) -> Result<Found> {
    let width = head.iter().map(|row| filled_width(&row.1)).max().unwrap_or(0);
    let given = options.time_column.as_ref().map(|wanted| {
        let found = head.iter().find_map(|row| column_named(wanted, &row.1)).filter(|&column| column < width);
        found.ok_or_else(|| unreadable!("it has no column {wanted:?}, which --time-column asks for"))
    });
    let given = given.transpose()?;
    let count = |columns: &TimeColumns| head.iter().filter(|row| has_time(columns, &row.1)).count();
    let in_text = (0..width).filter_map(|main| {
        let columns = TimeColumns { main, ..TimeColumns::default() };
        let mut filled = head.iter().filter(|row| !at(&row.1, main).is_blank()).take(TRIED_CELLS);
        filled.any(|row| has_time(&columns, &row.1)).then_some(columns)
    });
    let in_numbers =
        (0..width).filter_map(|column| counted_time(head, column, given == Some(column), options));
    let counted = in_text.chain(in_numbers).chain(split_date(head)).map(|columns| (count(&columns), columns));
    let mut counted: Vec<_> = counted
        .filter(|(count, columns)| {
            *count > 0
                && (given != Some(columns.main)
                    || options.time_unit.is_none()
                    || columns.unit.is_some()
                    || *count > head.len() / 2)
        })
        .collect();
    let is_named = |columns: &TimeColumns| has_name(head, columns.main, is_time_name);
    // A number in the range of Unix times is one only if it is called so, or if nothing else is.
    if counted
        .iter()
        .any(|(count, columns)| (columns.unit.is_none() || is_named(columns)) && 2 * count >= head.len())
    {
        counted.retain(|(_, columns)| {
            columns.unit.is_none() || is_named(columns) || given == Some(columns.main)
        });
    }
    let anchors = counted.iter().filter(|(_, columns)| given.is_none_or(|given| given == columns.main));
    let best = anchors.rev().max_by_key(|(count, columns)| {
        (*count + usize::from(is_named(columns)) * (count / 2 + 2), columns.unit.is_none())
    });
    let Some((_, anchor)) = best else { return Err(no_times(head, given)) };

    let dated: Vec<_> = (0..head.len()).filter(|&index| has_time(anchor, &head[index].1)).collect();
    let middle = &head[dated[dated.len() / 2]].1;
    let is_number =
        |row: &Row, column: usize| column != anchor.main && approximate(at(row, column)).is_some();
    // Notes above a table have dates too, but no numbers where its rows do.
    let is_solid = |&&index: &&usize| {
        (0..middle.len()).any(|column| is_number(middle, column) && is_number(&head[index].1, column))
    };
    let solid = *dated.iter().find(is_solid).unwrap_or(&dated[dated.len() / 2]);
    let usual_width = filled_width(&head[solid].1);
    let names =
        |&index: &usize| !dated.contains(&index) && could_name(&head[index].1, anchor.main, usual_width);
    let names_time = |index: &usize| names(index) && is_time_name(&at(&head[*index].1, anchor.main).text());
    let header = (0..solid).find(names_time).or_else(|| (0..solid).rfind(names));
    let first_row = dated.iter().copied().find(|&index| Some(index) > header).unwrap_or(solid);

    let (anchor, rows) = (anchor.main, &head[first_row..]);
    let is_of_times = |columns: &TimeColumns| {
        let (times, filled) = (
            rows.iter().filter(|row| has_time(columns, &row.1)),
            rows.iter().filter(|row| !at(&row.1, columns.main).is_blank()),
        );
        2 * times.count() > filled.count()
    };
    let most = |main| counted.iter().filter(|it| it.1.main == main).map(|it| it.0).max();
    let candidates = counted.iter().filter(|(count, columns)| {
        most(columns.main) == Some(*count) && (columns.main == anchor || is_of_times(columns))
    });
    let mut candidates: Vec<_> = candidates.map(|(_, columns)| columns.clone()).collect();
    candidates.sort_by_key(|columns| columns.main);
    candidates.dedup_by_key(|columns| columns.main);
    Ok(Found { candidates, anchor, first_row })
}

fn no_times(head: &Head, given: Option<usize>) -> Error {
    let Some((line, row)) = head.get(1).and(head.last()) else {
        return Error::NoTable("it has no rows of data".into());
    };
    let named = given.or_else(|| (0..row.len()).find(|&column| has_name(head, column, is_time_name)));
    let Some(cell) = named.map(|column| at(row, column)).filter(|cell| !cell.is_blank()) else {
        return Error::NoTable(
            "no column holds dates and times; if one counts them, give --time-column and --time-unit".into(),
        );
    };
    let remedy = if approximate(cell).is_some() {
        "if it counts from 1970, give --time-unit"
    } else {
        "a time needs its day, month and year"
    };
    Error::NoTable(format!("the time {:?} on line {line} cannot be read; {remedy}", cell.text()))
}

/// Whether a word above a column's numbers and times passes `test`.
fn has_name(head: &Head, column: usize, test: impl Fn(&str) -> bool) -> bool {
    let cells = head.iter().take(TRIED_CELLS).map(|row| at(&row.1, column));
    cells.filter(|&cell| is_word(cell)).any(|cell| test(&cell.text()))
}

/// A column as Unix times, serial dates or the digits of dates, if nearly all its numbers fit one of those.
fn counted_time(head: &Head, main: usize, is_given: bool, options: &Options) -> Option<TimeColumns> {
    let is_named = is_given || has_name(head, main, is_time_name);
    let numbers = head.iter().map(|row| at(&row.1, main)).filter(|&cell| approximate(cell).is_some());
    let numbers: Vec<_> = numbers.take(TRIED_CELLS).collect();
    let is_in_order = numbers.iter().filter_map(|&cell| approximate(cell)).is_sorted()
        || numbers.iter().rev().filter_map(|&cell| approximate(cell)).is_sorted();
    let is_plainly_named = is_given
        || has_name(head, main, |name| {
            TIME.has(name) || TIME.has(name.split(['(', '[', '_']).next().unwrap_or(name))
        });
    let with = |unit, takes_any_number| TimeColumns {
        main,
        unit: Some(unit),
        takes_any_number,
        ..TimeColumns::default()
    };
    if let Some(unit) =
        options.time_unit.filter(|_| is_plainly_named || main == 0 && !has_name(head, 0, |_| true))
    {
        return Some(with(unit, true));
    }
    let counts_seconds = has_name(head, main, |name| {
        ["(s)", "[s]", "ms", "sec", "elapsed", "uptime", "runtime"]
            .iter()
            .any(|it| name.to_lowercase().contains(it))
    });
    let has_no_name = !has_name(head, main, |_| true);
    let fits = |unit: &TimeUnit| {
        let is_trusted = match unit {
            TimeUnit::Days => {
                !counts_seconds && (is_plainly_named || is_in_order && (is_named || has_no_name && main < 2))
            }
            _ => is_named || is_in_order && (main == 0 || has_no_name),
        };
        is_trusted
            && 10 * numbers.iter().filter(|&&cell| unit.read(cell, false).is_some()).count()
                > 9 * numbers.len()
    };
    [TimeUnit::Digits, TimeUnit::Days]
        .into_iter()
        .chain(TimeUnit::UNIX)
        .find(fits)
        .map(|unit| with(unit, false))
}

/// A year, a month and a day, each in a column of its own.
fn split_date(head: &Head) -> Option<TimeColumns> {
    head.iter().take(TRIED_CELLS).find_map(|(_, row)| {
        let [year, month, day] =
            DATE_PARTS.map(|words| row.iter().take(TRIED_CELLS).position(|cell| words.has(&cell.text())));
        Some(TimeColumns { main: year?, month_and_day: Some([month?, day?]), ..TimeColumns::default() })
    })
}

/// Gives each time its clock and zone, and picks those that rows are placed by.
pub fn choose(found: &Found, header: &Header, data: &[&Row], options: &Options) -> Result<Chosen> {
    let mut all: Vec<Group> = Vec::new();
    let candidates =
        found.candidates.iter().filter(|columns| columns.all().all(|column| column < header.width));
    for columns in candidates {
        let taken: Vec<_> = all
            .iter()
            .flat_map(|group| group.time.all())
            .chain(found.candidates.iter().map(|it| it.main))
            .collect();
        let time = complete(columns.clone(), header, data, &taken);
        let mut labels = time.all().flat_map(|column| header.labels(column));
        let zone =
            labels.find_map(|label| zone_in_name(label, options.timezone.as_ref())).map(|found| found.0);
        drop(labels);
        all.push(Group { time, zone, ..Group::default() });
    }
    let times = |group: &Group| {
        let mut reader = TimeReader::new(&group.time);
        data.iter().map(|row| reader.read(row)).collect::<Vec<_>>()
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
            let is_plain = name.is_empty() || TIME.has(bare) || group.time.month_and_day.is_some();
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

/// Adds the nearest columns that hold what a date lacks.
fn complete(mut time: TimeColumns, header: &Header, data: &[&Row], taken: &[usize]) -> TimeColumns {
    let rows: Vec<_> = data
        .iter()
        .filter_map(|row| Some((row, TimeReader::new(&time).read(row)?)))
        .take(TRIED_CELLS)
        .collect();
    let mostly = |column: usize, test: &dyn Fn(Cell<&str>) -> bool| {
        2 * rows.iter().filter(|(row, _)| test(at(row, column))).count() > rows.len()
    };
    let main = time.main;
    let mut free: Vec<_> = (0..header.width)
        .filter(|column| !taken.contains(column) && time.all().all(|own| own != *column))
        .collect();
    free.sort_by_key(|&column| (column.abs_diff(main), column < main));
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
        data.iter().filter_map(|row| Some((TimeReader::new(time).read(row)?, approximate(at(row, column))?)))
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
