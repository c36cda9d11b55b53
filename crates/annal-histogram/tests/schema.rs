//! Bucket arithmetic against Prometheus's own numbers.

use annal_histogram::{Histogram, Schema};

fn schemas() -> impl Iterator<Item = Schema> {
    (-10..20).filter_map(Schema::new)
}

#[test]
fn bounds_are_those_of_prometheus() {
    assert!(schemas().map(Schema::number).eq(-4..=8));
    let bound = |schema, index| Schema::new(schema).unwrap().upper_bound(index);
    assert_eq!(bound(1, -1).to_string(), "0.7071067811865475");
    assert_eq!(bound(8, -1), 0.9972960560854698);
    assert_eq!(bound(-4, 1), 65536.0);
    assert_eq!((bound(0, 1024), bound(0, 1025)), (f64::MAX, f64::INFINITY));
    assert_eq!((bound(-4, i32::MIN), bound(-4, i32::MAX)), (0.0, f64::INFINITY));
    // The same sum over the 256 bounds in the Prometheus 3.5 executable.
    let checksum = (-256..0).map(|index| bound(8, index).to_bits()).fold(0, u64::wrapping_add);
    assert_eq!(checksum, 0xe70d_4851_c3a1_0d23);
}

#[test]
fn a_value_lies_within_its_bucket_in_every_schema() {
    let mut random = fastrand::Rng::with_seed(1);
    let normal_bits = f64::MIN_POSITIVE.to_bits()..=f64::MAX.to_bits();
    let bounds = (-600..600).map(|index| Schema::FINEST.upper_bound(index));
    let values = (bounds.flat_map(|bound| [bound, bound.next_up()]))
        .chain([f64::MIN_POSITIVE, f64::MAX, f64::INFINITY])
        .chain((0..10_000).map(|_| f64::from_bits(random.u64(normal_bits.clone()))));
    for value in values {
        for schema in schemas() {
            let index = schema.index(value);
            assert!(schema.lower_bound(index) < value && value <= schema.upper_bound(index), "{value}");
            assert_eq!(schema.index(-value), index);
            assert_eq!(Schema::FINEST.index_in(schema, Schema::FINEST.index(value)), index);
        }
    }
}

#[test]
fn add_picks_the_bucket_that_the_schema_does() {
    let schema = Histogram::SCHEMA;
    let bounds = (0..=schema.index(u64::MAX as f64)).map(|index| schema.upper_bound(index));
    for value in bounds.flat_map(|bound| [bound as u64, bound.next_up().ceil() as u64]) {
        let histogram = Histogram::new();
        histogram.add(value);
        assert_eq!(histogram.snapshot().buckets().next().unwrap().index, schema.index(value as f64));
    }
}
