//! Settles the order of day, month and year from a whole column.

use std::fmt;
use std::str::FromStr;

use super::{NANOS_A_DAY, Written};
use crate::error::{Result, unreadable};

/// Where a date has its day, month and year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names spell the orders")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    pub(crate) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];
}

impl FromStr for DateOrder {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Self::ALL
            .into_iter()
            .find(|order| order.to_string().eq_ignore_ascii_case(text))
            .ok_or("it is dmy, mdy or ymd")
    }
}

impl fmt::Display for DateOrder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["dmy", "mdy", "ymd"][*self as usize])
    }
}

/// What the steps from row to row look like in one order.
#[derive(Clone, Copy, Default)]
struct Reading {
    /// The first line whose date it cannot read.
    impossible: Option<u64>,
    /// The shortest step from one date to another.
    shortest_crossing: Option<u64>,
    /// The steps across dates that go back and forward.
    directions: [u64; 2],
}

/// What is known of a column of times before its order is.
#[derive(Clone, Default)]
pub struct Steps {
    /// The first and last time, each with the line on which its date began.
    pub ends: Option<[(u64, Written); 2]>,
    readings: [Reading; 3],
    /// By order: the first time on which the two others differ.
    disputes: [Option<(u64, Written)>; 3],
    longest_within_a_day: u64,
    /// The steps within a day that go back and forward.
    directions: [u64; 2],
    /// The first line whose time has no offset.
    pub first_local: Option<u64>,
    pub has_open_dates: bool,
}

impl Steps {
    /// Adds the next row's time. The step to it has a direction only if it `continues` the series of the row before.
    #[inline(always)]
    pub fn add(&mut self, line: u64, time: &Written, continues: bool) {
        if time.offset.is_none() {
            self.first_local.get_or_insert(line);
        }
        match &mut self.ends {
            Some([_, (_, last)]) if last.date == time.date => {
                self.longest_within_a_day = self.longest_within_a_day.max(time.clock.abs_diff(last.clock));
                self.directions[usize::from(time.clock > last.clock)] +=
                    u64::from(continues && time.clock != last.clock);
                (last.clock, last.offset) = (time.clock, time.offset);
            }
            _ => self.add_date(line, *time, continues),
        }
    }

    fn add_date(&mut self, line: u64, time: Written, continues: bool) {
        let last = self.ends.map(|ends| ends[1].1);
        self.ends.get_or_insert([(line, time); 2])[1] = (line, time);
        self.has_open_dates |= time.date.is_open();
        for (index, order) in DateOrder::ALL.into_iter().enumerate() {
            let reading = &mut self.readings[index];
            if time.date.day(order).is_none() {
                reading.impossible.get_or_insert(line);
            }
            if let Some((now, before)) = time.nanos(order).zip(last.and_then(|last| last.nanos(order))) {
                reading.shortest_crossing = least(reading.shortest_crossing, Some(now.abs_diff(before)));
                reading.directions[usize::from(now > before)] += u64::from(continues);
            }
            if time.date.days[(index + 1) % 3] != time.date.days[(index + 2) % 3] {
                self.disputes[index].get_or_insert((line, time));
            }
        }
    }

    /// Adds the rows that follow.
    pub fn merge(&mut self, later: &Self, continues: bool) {
        let Some([(line, first), last]) = later.ends else { return };
        self.add(line, &first, continues);
        self.ends = self.ends.map(|[first, _]| [first, last]);
        let sum = |a: [u64; 2], b: [u64; 2]| [a[0] + b[0], a[1] + b[1]];
        for (reading, later) in self.readings.iter_mut().zip(later.readings) {
            reading.impossible = reading.impossible.or(later.impossible);
            reading.shortest_crossing = least(reading.shortest_crossing, later.shortest_crossing);
            reading.directions = sum(reading.directions, later.directions);
        }
        self.disputes = std::array::from_fn(|index| self.disputes[index].or(later.disputes[index]));
        self.longest_within_a_day = self.longest_within_a_day.max(later.longest_within_a_day);
        self.directions = sum(self.directions, later.directions);
        self.first_local = self.first_local.or(later.first_local);
        self.has_open_dates |= later.has_open_dates;
    }

    /// How many steps go back, and how many forward.
    pub fn directions(&self, order: DateOrder) -> [u64; 2] {
        std::array::from_fn(|way| self.directions[way] + self.readings[order as usize].directions[way])
    }

    /// The one order that stands. Another column of times may have `witnessed` some.
    pub fn settle(&self, given: Option<DateOrder>, witnessed: &[DateOrder]) -> Result<DateOrder> {
        let reading = |order: DateOrder| self.readings[order as usize];
        let mut standing: Vec<_> =
            DateOrder::ALL.into_iter().filter(|&order| reading(order).impossible.is_none()).collect();
        match given.map(|order| (order, reading(order).impossible)) {
            Some((order, Some(line))) if !standing.is_empty() => {
                return Err(unreadable!("the date on line {line} is impossible with --date-order {order}"));
            }
            Some((order, _)) => return Ok(order),
            None if standing.is_empty() => {
                let [dmy, mdy, _] = self.readings.map(|reading| reading.impossible.unwrap_or_default());
                return Err(unreadable!(
                    "its dates are in no one order: line {dmy} cannot have the day first, and line {mdy} cannot have \
                     the month first; mend them, or give --date-order to skip the rows that do not fit"
                ));
            }
            None => {}
        }
        let even_step =
            (2 * self.longest_within_a_day).clamp(NANOS_A_DAY as u64 / 24, NANOS_A_DAY as u64 - 1);
        let is_even =
            |order: &DateOrder| reading(*order).shortest_crossing.is_some_and(|step| step <= even_step);
        // Nobody means 15-Mar-24 as the 24th without saying so.
        let is_usual = |order: &DateOrder| {
            *order != DateOrder::Ymd || !self.ends.is_some_and(|ends| ends[0].1.date.has_month_name)
        };
        for test in [&is_even as &dyn Fn(&DateOrder) -> bool, &|order| witnessed.contains(order), &is_usual] {
            if standing.iter().any(test) {
                standing.retain(test);
            }
        }
        let first = standing[0];
        match standing[1..].iter().find_map(|&other| self.disputes[3 - first as usize - other as usize]) {
            None => Ok(first),
            Some((line, time)) => {
                let day = |order| {
                    time.date
                        .day(order)
                        .and_then(|day| jiff::Timestamp::from_second(i64::from(day) * 86_400).ok())
                };
                let choices = standing.iter().filter_map(|&order| {
                    Some(format!("--date-order {order} for {}", day(order)?.strftime("%-d %B %Y")))
                });
                let choices = choices.collect::<Vec<_>>().join(", or ");
                Err(unreadable!(
                    "the date on line {line} has more than one reading, and no other row settles it; give {choices}"
                ))
            }
        }
    }
}

fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}
