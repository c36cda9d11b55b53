//! Qualities and times, to text and back.

use annal_model::{InvalidTime, Quality, TimePrinter, Timestamp};
use chrono::{DateTime, SecondsFormat};

#[test]
fn every_quality_survives_its_text() {
    let mut random = fastrand::Rng::with_seed(1);
    for half in 0..=u32::from(u16::MAX) {
        for quality in [half, half << 16, random.u32(..)].map(Quality) {
            assert_eq!(quality.to_string().parse(), Ok(quality));
        }
    }
}

#[test]
fn qualities_are_read_in_every_spelling() {
    for text in ["BadSensorFailure", "Bad_SensorFailure", "BAD_SENSOR_FAILURE", "0x808c0000", "2156658688"] {
        assert_eq!(text.parse(), Ok(Quality(0x808C_0000)), "{text}");
    }
    for text in ["", "Fine", "Good+", "Good+Bad", "Partial", "-1", "4294967296", "0x"] {
        assert!(text.parse::<Quality>().is_err(), "{text}");
    }
    let result = Quality(0x40A4_0000).with(Quality::CALCULATED | Quality::PARTIAL);
    assert_eq!(result.to_string(), "UncertainDataSubNormal+Calculated+Partial");
    assert_eq!(result.name(), "UncertainDataSubNormal");
    assert!(result.flags().eq(["Calculated", "Partial"]));
    assert_eq!(result.without_flags(), Quality(0x40A4_0000));
}

#[test]
fn opc_da_qualities_get_their_ua_codes() {
    let names = [192, 0, 216, 66, 17, 0x7FC0, 128].map(|da| Quality::from_opc_da(da).to_string());
    assert_eq!(
        names,
        ["Good", "Bad", "GoodLocalOverride", "Uncertain+High", "BadSensorFailure+Low", "Good", "Bad"]
    );
}

#[test]
fn times_print_as_chrono_prints_them_and_come_back() {
    let (mut random, mut printer) = (fastrand::Rng::with_seed(2), TimePrinter::default());
    let some = (0..50_000).map(|_| {
        let unit = 10i64.pow(random.u32(..11));
        (random.i64(..) >> random.u32(..30)) / unit * unit
    });
    for nanos in some.chain([i64::MIN, -1, 0, i64::MAX]) {
        let expected = DateTime::from_timestamp_nanos(nanos).to_rfc3339_opts(SecondsFormat::AutoSi, true);
        let mut printed = b"at ".to_vec();
        printer.write(Timestamp(nanos), &mut printed);
        assert_eq!(printed, format!("at {expected}").as_bytes());
        assert_eq!(Timestamp(nanos).to_string(), expected);
        assert_eq!(expected.parse(), Ok(Timestamp(nanos)));
        let (sign, size) = (if nanos < 0 { "-" } else { "" }, nanos.unsigned_abs());
        let seconds = format!("{sign}{}.{:09}", size / 1_000_000_000, size % 1_000_000_000);
        assert_eq!(seconds.parse(), Ok(Timestamp(nanos)));
    }
}

#[test]
fn times_are_read_exactly_or_refused() {
    let read = |text: &str| text.parse::<Timestamp>().map(|time| time.0);
    assert_eq!(read("1970-01-01T01:00:00.5+01:00"), Ok(500_000_000));
    assert_eq!(read("1.7e9"), Ok(1_700_000_000_000_000_000));
    assert_eq!(read("1.25e-7"), Ok(125));
    assert_eq!(read("0.30000000000000004"), Ok(300_000_000));
    assert_eq!(read("-1e-12"), Ok(-1));
    assert_eq!(read("0e999"), Ok(0));
    for text in ["1700000000000", "9999-01-01T00:00:00Z", "1e400", "9223372036.854775808"] {
        assert_eq!(read(text), Err(InvalidTime::TooLate), "{text}");
    }
    assert_eq!(read("0001-01-01T00:00:00Z"), Err(InvalidTime::TooEarly));
    for text in ["", "-", ".", "1e", "1.2.3", "NaN", "2026-03-01", "2026-03-01T08:00:00", "１"] {
        assert_eq!(read(text), Err(InvalidTime::Malformed), "{text}");
    }
}
