//! Time zones: in cells, in the names of columns, and from the user.

use std::ops::Range;

use annal_model::Timestamp;
use jiff::tz::{AmbiguousOffset, Dst, Offset, TimeZone};

use super::NANOS_A_SECOND;
use crate::number::approximate;
use crate::rows::Cell;

/// Names that only one offset goes by, with its hours. CST, IST and BST each have several.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i32); 30] = [
    ("Z", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 1), ("CET", 1), ("CEST", 2), ("MEZ", 1), ("MESZ", 2),
    ("EET", 2), ("EEST", 3), ("MSK", 3), ("SAST", 2), ("SGT", 8), ("HKT", 8), ("AWST", 8), ("JST", 9), ("KST", 9),
    ("AEST", 10), ("AEDT", 11), ("NZST", 12), ("NZDT", 13), ("EDT", -4), ("EST", -5), ("CDT", -5), ("MDT", -6),
    ("MST", -7), ("PDT", -7), ("PST", -8), ("HST", -10),
];
/// Offsets change only on a quarter of an hour.
const STEADY_NANOS: i64 = 900 * NANOS_A_SECOND;

/// Reads the likes of `+01:00`, `-0500`, `GMT+1`, `+0000 UTC` and `PDT` as seconds east of UTC.
pub fn read_offset(text: &str) -> Option<i32> {
    let signed = text.strip_prefix("UTC").or(text.strip_prefix("GMT")).unwrap_or(text).trim_start();
    let Some(unsigned) = signed.strip_prefix(['+', '-', '−']) else {
        return ABBREVIATIONS
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(text))
            .map(|known| known.1 * 3600);
    };
    let digits = unsigned.trim_start().split([' ', '[']).next()?;
    let compact = || digits.split_at_checked(digits.len().checked_sub(2).filter(|&hours| hours > 0)?);
    let (hours, rest) = digits.split_once(':').or_else(compact).unwrap_or((digits, "0"));
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let number = |text: &str, limit| text.parse::<u8>().ok().filter(|&it| it < limit).map(i32::from);
    let size = number(hours, 24)? * 3600 + number(minutes, 60)? * 60 + number(seconds, 60)?;
    Some(if signed.starts_with('+') { size } else { -size })
}

/// The offset in a cell of its own, which may be a number of hours.
pub fn offset_in(cell: Cell<&str>) -> Option<i32> {
    let hours = approximate(cell).filter(|hours| hours.abs() <= 14.0 && !cell.text().contains("00"));
    hours.map(|hours| (hours * 3600.0) as i32).or_else(|| read_offset(&cell.text()))
}

/// Whether `zone` has this abbreviation in January or July.
fn has_name(zone: &TimeZone, name: &str, summer_time: Dst) -> bool {
    let mut in_2024 =
        [1_704_067_200, 1_719_792_000].into_iter().filter_map(|it| jiff::Timestamp::from_second(it).ok());
    in_2024.any(|time| {
        zone.to_offset_info(time).dst() == summer_time && zone.to_offset_info(time).abbreviation() == name
    })
}

/// Whether `zone` may be what `name` stands for, as any bare offset may.
pub fn goes_by(zone: &TimeZone, name: &str) -> bool {
    zone.iana_name().is_none() || has_name(zone, name, Dst::No) || has_name(zone, name, Dst::Yes)
}

fn fixed(text: &str) -> Option<TimeZone> {
    Some(TimeZone::fixed(Offset::from_seconds(read_offset(text)?).ok()?))
}

/// The zone with a name such as `Europe/Berlin`, or an offset such as `+01:00`.
pub fn zone_named(name: &str) -> Result<TimeZone, String> {
    (TimeZone::get(name).ok().or_else(|| fixed(name)))
        .ok_or_else(|| "it is no zone such as Europe/Berlin or UTC, and no offset such as +01:00".into())
}

/// The zone in a column's name, such as `Date Time, GMT+01:00`, and where in the name it starts.
/// A name of winter time, such as CET, also stands for a zone that has it, if the user has `given` one.
pub fn zone_in_name(name: &str, given: Option<&TimeZone>) -> Option<(TimeZone, usize)> {
    let is_mark = |it: char| it.is_whitespace() || ",;()[]（）".contains(it);
    let mut starts =
        name.char_indices().filter(|&(at, _)| at == 0 || name[..at].ends_with(|it| is_mark(it) || it == '_'));
    starts.find_map(|(at, _)| {
        let phrase = name[at..].split(|it| is_mark(it) && it != ' ').next()?.trim();
        if phrase.contains('/') {
            return Some((TimeZone::get(phrase).ok()?, at));
        }
        let zone = fixed(phrase.to_uppercase().trim_end_matches(" TIME")).filter(|_| phrase.len() > 1)?;
        let is_in_winter = |given: &&TimeZone| has_name(given, phrase, Dst::No);
        Some((given.filter(is_in_winter).cloned().unwrap_or(zone), at))
    })
}

/// What a time on a local clock stands for.
#[derive(Clone, Copy)]
pub enum Local {
    Once(Timestamp),
    /// The clock was put back, and showed it at both.
    Twice(Timestamp, Timestamp),
    /// The clock was put forward past it.
    Never,
}

/// Turns local times into instants. It asks the zone only when it may have another answer.
pub struct Localizer<'a> {
    zone: &'a TimeZone,
    known: Range<i64>,
    offset: AmbiguousOffset,
}

impl<'a> Localizer<'a> {
    pub fn new(zone: &'a TimeZone) -> Self {
        Self { zone, known: 0..0, offset: AmbiguousOffset::Unambiguous { offset: Offset::UTC } }
    }

    #[inline]
    pub fn place(&mut self, local_nanos: i64) -> Option<Local> {
        if !self.known.contains(&local_nanos) {
            let start = local_nanos.checked_sub(local_nanos.rem_euclid(STEADY_NANOS))?;
            let local = Offset::UTC.to_datetime(jiff::Timestamp::from_nanosecond(start.into()).ok()?);
            self.offset = self.zone.to_ambiguous_timestamp(local).offset();
            self.known = start..start.saturating_add(STEADY_NANOS);
        }
        let with = |offset: Offset| {
            local_nanos.checked_sub(i64::from(offset.seconds()) * NANOS_A_SECOND).map(Timestamp)
        };
        Some(match self.offset {
            AmbiguousOffset::Unambiguous { offset } => Local::Once(with(offset)?),
            AmbiguousOffset::Fold { before, after } => Local::Twice(with(before)?, with(after)?),
            AmbiguousOffset::Gap { .. } => Local::Never,
        })
    }
}
