//! Times as people type them on the command line.

use annal_model::Timestamp;
use annal_promql::parse_duration;
use anyhow::{Context, Result, bail};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

const YEARS: &str = "the years go from 1678 to 2261";

/// A date or a clock time with no offset is one of `zone`.
pub fn parse(option: &str, text: &str, zone: &TimeZone) -> Result<Timestamp> {
    read(text, zone).with_context(|| format!("{option} {text}"))
}

/// For a command that has no option for the zone.
pub fn in_utc(text: &str) -> Result<Timestamp> {
    read(text, &TimeZone::UTC)
}

fn read(text: &str, zone: &TimeZone) -> Result<Timestamp> {
    let exact = text.parse::<Timestamp>();
    if text == "now" {
        return Ok(Timestamp::now());
    } else if let (Err(_), Some(ago)) = (&exact, text.strip_prefix('-').and_then(parse_duration)) {
        return Timestamp::from_millis(Timestamp::now().millis() - ago).context(YEARS);
    } else if exact.is_err() && parse_duration(text).is_some() {
        bail!("that is a duration; for {text} ago, write -{text}");
    }
    let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let has_offset = annal_historian::zone_of(text).is_some();
    match (exact, text.parse::<DateTime>()) {
        (_, Ok(clock)) if is_digits && (1900..2200).contains(&clock.year()) => {
            bail!("write {} for that date, or {text}.0 for Unix seconds", clock.date())
        }
        _ if is_digits && text.parse().is_ok_and(|year: u32| (1900..2200).contains(&year)) => {
            bail!("write {text}-01-01 for that year, or {text}.0 for Unix seconds")
        }
        (Ok(time), _) => Ok(time),
        (_, Ok(clock)) if !has_offset => {
            let instant = zone.to_ambiguous_timestamp(clock);
            let instant =
                if clock.time() == Time::MIN { instant.compatible() } else { instant.unambiguous() };
            let instant = instant.ok().context("the clocks change then, so give the offset too")?;
            Ok(Timestamp(instant.as_nanosecond().try_into().ok().context(YEARS)?))
        }
        _ => bail!(
            "a time is like 2026-03-01, '2026-03-01 08:00', 2026-03-01T08:00:00+01:00, Unix seconds (not milliseconds), now or -7d"
        ),
    }
}
