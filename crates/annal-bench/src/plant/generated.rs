//! A seeded plant of 10,000 points with mixed rates and types.

use annal_model::{Timestamp, Value};
use fastrand::Rng;

use super::{Device, Plant, Scan};

/// How many devices are read at each period, in milliseconds.
const RATES: [(usize, i64); 5] = [(5, 20), (45, 200), (250, 1_000), (150, 10_000), (50, 60_000)];
const TICK_MILLIS: usize = 20;
/// The points of every device, four of each kind but the last two.
const POINTS: [(&str, Signal, usize); 6] = [
    ("temperature", Signal::Decimal { places: 1 }, 4),
    ("pressure", Signal::Decimal { places: 2 }, 4),
    ("flow", Signal::Decimal { places: 3 }, 4),
    ("vibration", Signal::Single, 4),
    ("strokes", Signal::Counter, 2),
    ("running", Signal::Switch, 2),
];

#[derive(Clone, Copy)]
enum Signal {
    Decimal {
        places: i32,
    },
    /// A 32-bit float, which prints with up to 17 digits.
    Single,
    Counter,
    Switch,
}

impl Signal {
    /// Moves `level` on by one reading.
    fn next(self, level: &mut f64, random: &mut Rng) -> Value {
        match self {
            Self::Decimal { places } => {
                *level += (random.f64() - 0.5) * 20.0;
                Value::Float(level.round() / 10f64.powi(places))
            }
            Self::Single => {
                *level += random.f64() - 0.5;
                Value::Float(((*level / 1000.0) as f32).into())
            }
            Self::Counter => {
                *level += f64::from(random.u8(..4));
                Value::Int(*level as i64)
            }
            Self::Switch => {
                *level += f64::from(random.u8(..100) == 0);
                Value::Bool(*level as i64 % 2 == 0)
            }
        }
    }
}

impl Plant {
    /// The `seconds` that end now.
    pub fn generate(seconds: u32) -> Self {
        let kinds = POINTS
            .iter()
            .flat_map(|&(name, signal, count)| (1..=count).map(move |n| (format!("{name}{n}"), signal)));
        let (points, signals): (Vec<_>, Vec<_>) = kinds.unzip();
        let periods: Vec<i64> =
            RATES.iter().flat_map(|&(count, period)| std::iter::repeat_n(period, count)).collect();
        let mut random = Rng::with_seed(1);
        let mut levels: Vec<Vec<f64>> = periods
            .iter()
            .map(|_| signals.iter().map(|_| random.u32(100..50_000).into()).collect())
            .collect();
        let start_millis = (Timestamp::now().millis() / 1000 - i64::from(seconds)) * 1000;
        let mut scans = Vec::new();
        for millis in (0..i64::from(seconds) * 1000).step_by(TICK_MILLIS) {
            for (device, _) in periods.iter().enumerate().filter(|&(_, period)| millis % period == 0) {
                let values = signals
                    .iter()
                    .zip(&mut levels[device])
                    .map(|(signal, level)| Some(signal.next(level, &mut random)));
                let time = Timestamp::from_millis(start_millis + millis).expect("it is near now");
                scans.push(Scan { device, time, values: values.collect() });
            }
        }
        let devices = (0..periods.len())
            .map(|index| Device { name: format!("unit{index:03}"), points: points.clone() });
        Self { name: "plant", devices: devices.collect(), scans }
    }
}
