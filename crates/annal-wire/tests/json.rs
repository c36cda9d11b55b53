//! Numbers and times are spelled as Prometheus spells them.

use annal_wire::json::{self, PointWriter};

fn spelled(put: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    put(&mut out);
    String::from_utf8(out).unwrap()
}

fn plain_model(value: f64) -> String {
    if value == 0.0 || (1e-6..1e21).contains(&value.abs()) {
        return value.to_string();
    }
    let text = format!("{value:e}");
    let (digits, exponent) = text.split_once('e').unwrap();
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap())
}

#[test]
fn floats_and_times_have_known_spellings() {
    let floats = [
        (-0.0, "-0"),
        (1e-6, "0.000001"),
        (9.5e-7, "9.5e-07"),
        (1e20, "100000000000000000000"),
        (-1e21, "-1e+21"),
        (5e-324, "5e-324"),
        (f64::NAN, "NaN"),
        (f64::INFINITY, "+Inf"),
        (f64::NEG_INFINITY, "-Inf"),
    ];
    for (value, text) in floats {
        assert_eq!(spelled(|out| json::put_float(out, value)), text);
    }
    for (millis, text) in [(0, "0"), (-1, "-0.001"), (12_050, "12.050"), (i64::MIN, "-9223372036854775.808")]
    {
        assert_eq!(spelled(|out| json::put_time(out, millis)), text);
    }
}

#[test]
fn every_float_reads_back_and_is_as_short_as_the_model() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..300_000 {
        let value = match round % 3 {
            0 => f64::from_bits(random.u64(..f64::INFINITY.to_bits())),
            1 => (random.f64() - 0.5) * 10f64.powi(random.i32(-9..24)),
            _ => (random.i64(..) >> random.u32(0..64)) as f64,
        };
        let text = spelled(|out| json::put_float(out, value));
        assert_eq!((text.parse(), text.len()), (Ok(value), plain_model(value).len()), "{text}");
    }
}

#[test]
fn a_series_is_its_points_one_by_one() {
    let mut random = fastrand::Rng::with_seed(2);
    let times = [i64::MIN, -1500, 0, 1, 2000, 3000, 1_800_000_000_123, i64::MAX];
    let values = [0.0, -0.0, f64::NAN, -1.2345678901234567e-6, f64::MIN];
    let mut writer = PointWriter::default();
    writer.set_times(&times);
    for _ in 0..2000 {
        let few_values = &values[random.usize(..values.len())..];
        let point = |index| random.bool().then(|| (index, *random.choice(few_values).unwrap()));
        let points: Vec<_> = (0..times.len()).filter_map(point).collect();
        let one_by_one = spelled(|out| {
            json::put_list(out, *b"[]", &points, |out, &(index, value)| {
                json::put_point(out, times[index], value)
            });
        });
        assert_eq!(spelled(|out| writer.put_points(out, points.into_iter())), one_by_one);
    }
}

#[test]
fn a_native_float_has_its_shortest_spelling() {
    let mut random = fastrand::Rng::with_seed(3);
    let decimal = |_| {
        let digits = 10i64.pow(random.u32(1..15));
        random.i64(-digits..digits) as f64 / 10f64.powi(random.i32(0..5))
    };
    let edges = [0.0, -0.0, 0.0001, 99_999_999.999_9, 1e8, 0.1 + 0.2, 21.000_05];
    for value in edges.into_iter().chain((0..200_000).map(decimal)) {
        let mut out = Vec::new();
        annal_wire::native::write_float(value, &mut out);
        assert_eq!(String::from_utf8(out).unwrap(), format!("{value:?}"));
    }
}
