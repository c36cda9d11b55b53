//! Dates and clocks as text, in any order and in several languages.

use jiff::civil;

use super::zone::read_offset;
use super::{Date, NANOS_A_SECOND, Stamp};
use crate::rows::{Cell, trim};

/// A word of three letters or more names the month whose name it starts.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz maerz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday \
                        montag dienstag mittwoch donnerstag freitag samstag sonntag";
const MAX_BYTES: usize = 80;

#[derive(Default)]
pub struct Reader {
    /// The text of the last date, and what it meant.
    last: Option<(String, Date)>,
}

impl Reader {
    #[inline]
    pub fn read_cell(&mut self, cell: Cell<&str>) -> Option<Stamp> {
        match cell {
            Cell::Text(text) if text.len() <= MAX_BYTES => {
                let text = trim(text);
                self.read(text)
                    .or_else(|| read_clock(text, false))
                    .or_else(|| self.read(&with_clock_last(text)?))
            }
            Cell::Time(form, nanos) => Some(Stamp::at_nanos(form, nanos)),
            _ => None,
        }
    }

    #[inline]
    fn read(&mut self, text: &str) -> Option<Stamp> {
        let known = self.last.as_ref().and_then(|(known, date)| Some((*date, text.strip_prefix(&**known)?)));
        let (date, rest) = match known.filter(|(_, rest)| rest.starts_with([' ', 'T'])) {
            Some(known) => known,
            None => {
                let (date, rest) = take_date(text)?;
                self.last = Some((text[..text.len() - rest.len()].into(), date));
                (date, rest)
            }
        };
        let rest = match rest.as_bytes() {
            [b' ' | b'T', b'0'..=b'9', ..] => &rest[1..],
            _ => rest.trim_start_matches(|it: char| it.is_whitespace() || ".,Tt_-:/@日일".contains(it)),
        };
        let clock = if rest.is_empty() { Stamp::default() } else { read_clock(rest, true)? };
        Some(Stamp { date: Some(date), ..clock })
    }
}

/// Reorders the likes of `14:00 01/02/2024` and `Tue Jan 2 14:00:00 UTC 2024`.
#[cold]
fn with_clock_last(text: &str) -> Option<String> {
    let mut words: Vec<_> = text.split_whitespace().collect();
    let (start, last) = (words.iter().position(|word| word.contains(':'))?, words.len() - 1);
    let length = 1 + words
        .get(start + 1..last)?
        .iter()
        .take_while(|word| half_day(word).or(read_offset(word).map(|_| (0, ""))).is_some())
        .count();
    words[start..].rotate_left(length);
    Some(words.join(" "))
}

/// The number that the leading digits spell, how many they are, and what follows.
#[inline]
fn take_digits(text: &str, most: usize) -> (u32, usize, &str) {
    let digits = text.bytes().take(most).take_while(u8::is_ascii_digit);
    let (number, count) =
        digits.fold((0, 0), |(number, count), digit| (number * 10 + u32::from(digit - b'0'), count + 1));
    (number, count, &text[count..])
}

fn take_word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_alphabetic()).unwrap_or(text.len()));
    (word.to_lowercase(), rest)
}

/// The day since 1970. A year of two digits is from 1969 to 2068, as in POSIX.
pub fn day_of(year: u32, month: u32, day: u32) -> Option<i32> {
    let year = match year {
        0..69 => year + 2000,
        69..100 => year + 1900,
        year => year,
    };
    let date = civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some((date.duration_since(civil::date(1970, 1, 1)).as_hours() / 24) as i32)
}

#[derive(Clone, Copy, Default)]
struct Part {
    number: u32,
    /// None for the name of a month.
    digits: usize,
}

fn take_date(text: &str) -> Option<(Date, &str)> {
    if let (number, 8, rest) = take_digits(text, 9) {
        let has_clock = rest.starts_with(['T', ' ', '_', '-']);
        let day = day_of(number / 10_000, number / 100 % 100, number % 100).filter(|_| has_clock)?;
        return Some((Date::of_day(day), rest));
    }
    let is_named_by = |word: &str, names: &str| {
        word.chars().count() >= 3 && names.split(' ').any(|name| name.starts_with(word))
    };
    let (mut rest, mut parts, mut count, mut is_marked) = (text, [Part::default(); 3], 0, true);
    while count < 3 {
        let after_marks =
            rest.trim_start_matches(|it: char| it.is_whitespace() || "-/.,年月년월".contains(it));
        let marks = &rest[..rest.len() - after_marks.len()];
        is_marked &= if count == 0 {
            marks.is_empty()
        } else {
            marks.contains(|it: char| !it.is_whitespace() && it != ',')
        };
        let (number, digits, after_digits) = take_digits(after_marks, 5);
        if digits > 0 {
            (parts[count], count, rest) = (Part { number, digits }, count + 1, after_digits);
            continue;
        }
        let (word, after_word) = take_word(after_marks);
        if let Some(month) = MONTHS.iter().position(|names| is_named_by(&word, names)) {
            (parts[count], count) = (Part { number: month as u32 + 1, digits: 0 }, count + 1);
        } else if !(if count == 0 {
            is_named_by(&word, WEEKDAYS)
        } else {
            ["st", "nd", "rd", "th", "de"].contains(&&*word)
        }) {
            return None;
        }
        rest = after_word;
    }
    let [first, second, third] = parts;
    let read = |year: Part, month: Part, day: Part| {
        let fits = matches!((year.digits, month.digits, day.digits), (2 | 4, 0..=2, 1..=2));
        day_of(year.number, month.number, day.number).filter(|_| fits)
    };
    let mut days = [read(third, second, first), read(third, first, second), read(first, second, third)];
    let has_month_name = first.digits == 0 || second.digits == 0;
    if first.digits == 4 || has_month_name {
        let usual = days[0].or(days[1]).or(days[2]);
        days = [usual, usual, days[2].or(usual)];
    } else if !is_marked {
        return None;
    }
    days.iter()
        .any(Option::is_some)
        .then(|| (Date { days: days.map(|day| day.unwrap_or(Date::IMPOSSIBLE)), has_month_name }, rest))
}

/// The hours that a leading AM or PM adds, and what follows it.
pub fn half_day(text: &str) -> Option<(u32, &str)> {
    const NAMES: [[&str; 6]; 2] =
        [["am", "a.m.", "a. m.", "上午", "午前", "오전"], ["pm", "p.m.", "p. m.", "下午", "午後", "오후"]];
    NAMES.iter().zip([0, 12]).find_map(|(names, hours)| {
        let name = names
            .iter()
            .find(|name| text.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name)))?;
        Some((hours, text[name.len()..].trim_start()))
    })
}

/// Reads a time of day with its zone, if it has one. Only after a date may it do without colons.
#[inline]
pub fn read_clock(text: &str, follows_date: bool) -> Option<Stamp> {
    let mut half = if text.is_ascii() { None } else { half_day(text) };
    let (hour, hour_digits, rest) = take_digits(half.map_or(text, |half| half.1), 2);
    let mark = match rest.as_bytes().first()? {
        b':' => ":",
        b'.' | b'-' if follows_date => &rest[..1],
        _ if follows_date => "",
        _ => return None,
    };
    let (minute, minute_digits, mut rest) = take_digits(&rest[mark.len()..], 2);
    let (mut second, mut nanos) = (0, 0);
    if let Some((number, 1.., after)) = rest.strip_prefix(mark).map(|rest| take_digits(rest, 2)) {
        (second, rest) = (number, after);
        if let Some((number, digits @ 1.., after)) =
            rest.strip_prefix(['.', ',', ':']).map(|rest| take_digits(rest, 9))
        {
            // After a colon it is a count of milliseconds.
            let digits = if rest.starts_with(':') { digits.max(3) } else { digits };
            (nanos, rest) = (
                number * 10u32.pow(9 - digits as u32),
                after.trim_start_matches(|it: char| it.is_ascii_digit()),
            );
        }
    }
    let offset = match rest {
        "" => None,
        "Z" => Some(0),
        _ => {
            half = half_day(rest.trim_start()).inspect(|half| rest = half.1).or(half);
            let zone = rest.trim_start();
            let is_name = zone.len() <= 5 && zone.bytes().all(|byte| byte.is_ascii_uppercase());
            // A name that several zones share leaves the zone to the user.
            read_offset(zone).map(Some).or(is_name.then_some(None))?
        }
    };
    let hour = match half {
        Some((added, _)) => (hour <= 12).then_some(hour % 12 + added)?,
        None => hour,
    };
    let seconds = hour * 3600 + minute * 60 + second;
    let is_valid = hour_digits > 0 && minute_digits > 0 && minute < 60 && second <= 60 && seconds <= 86_400;
    is_valid.then(|| Stamp {
        date: None,
        clock: Some(i64::from(seconds) * NANOS_A_SECOND + i64::from(nanos)),
        offset,
    })
}
