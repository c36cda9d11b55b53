//! What the simulated brewery is doing at any Unix second. Nothing depends on which seconds are asked for.

use std::f64::consts::TAU;

use annal_model::TreePath;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The filler bottles one batch in this time, and is then cleaned.
const BATCH: i64 = 12 * HOUR;
const FERMENTATION: i64 = 12 * DAY;
const JAM: i64 = 5 * MINUTE;

pub fn path(name: &str) -> TreePath {
    format!("root.brewery.{name}").parse().expect("the plant's names are valid")
}

#[derive(Clone, Copy)]
pub struct Plant {
    /// When the history ends and the live values begin.
    pub start: i64,
    /// When a bottle bursts in the filler.
    pub burst: i64,
}

/// The plant at one second.
#[derive(Clone, Copy)]
pub struct Moment {
    pub second: i64,
    /// Negative before it.
    pub since_burst: i64,
}

impl Plant {
    pub fn starting_at(start: i64) -> Self {
        Self { start, burst: start - start % MINUTE - 3 * HOUR }
    }

    /// The seconds that have a reading: each minute of a month, and all of the last hours.
    pub fn history(self) -> impl Iterator<Item = i64> {
        let recent = self.burst - HOUR;
        (recent - 30 * DAY..recent).step_by(MINUTE as usize).chain(recent..=self.start)
    }

    pub fn at(self, second: i64) -> Moment {
        Moment { second, since_burst: second - self.burst }
    }
}

impl Moment {
    /// Jitter from -1 to 1, mostly near 0. Each `source` has its own.
    pub fn noise(self, source: u64) -> f64 {
        (random(source, self.second) + random(!source, self.second)) / 2.0
    }

    /// Wanders from -1 to 1, and takes about `period` seconds to turn.
    pub fn drift(self, source: u64, period: i64) -> f64 {
        let (knot, share) = (self.second.div_euclid(period), self.second.rem_euclid(period));
        let weight = ease(share as f64 / period as f64);
        random(source, knot) * (1.0 - weight) + random(source, knot + 1) * weight
    }

    /// 1 in the afternoon, and -1 before dawn.
    pub fn warmth(self) -> f64 {
        (TAU * (self.second - 15 * HOUR).rem_euclid(DAY) as f64 / DAY as f64).cos()
    }

    pub fn batch(self) -> i64 {
        4700 + (self.since_burst + 2 * HOUR).div_euclid(BATCH)
    }

    fn in_batch(self) -> i64 {
        (self.since_burst + 2 * HOUR).rem_euclid(BATCH)
    }

    pub fn is_jammed(self) -> bool {
        (1..JAM).contains(&self.since_burst)
    }

    pub fn filler_state(self) -> &'static str {
        match self.in_batch() / MINUTE {
            _ if self.is_jammed() => "jam",
            ..630 => "filling",
            630..690 => "cleaning",
            _ => "changeover",
        }
    }

    pub fn is_filling(self) -> bool {
        self.filler_state() == "filling"
    }

    /// The share of its set speed at which the filler runs. It takes a minute and a half to get there.
    pub fn load(self) -> f64 {
        let running = if self.since_burst >= JAM { self.since_burst - JAM } else { BATCH };
        if self.is_filling() { ease((running.min(self.in_batch()) as f64 / 90.0).min(1.0)) } else { 0.0 }
    }

    /// In bottles a minute.
    pub fn set_speed(self) -> f64 {
        400.0 + 20.0 * (2.0 * random(1, self.batch())).round()
    }

    /// From 0 to 1: a valve sticks, and the pressure builds until the bottle gives way.
    pub fn surge(self) -> f64 {
        let time_constant = if self.since_burst <= 0 { -6.0 } else { 1.5 };
        (-self.since_burst as f64 / time_constant).exp()
    }

    /// The two feed pumps take turns, a batch each.
    pub fn pump_load(self, pump: i64) -> f64 {
        if self.batch() % 2 == pump - 1 { self.load() } else { 0.0 }
    }

    /// From 0 to 1. The boiler works hardest while the filler is cleaned.
    pub fn steam_demand(self) -> f64 {
        let cleaning = (-((self.in_batch() - 11 * HOUR) as f64 / (25 * MINUTE) as f64).powi(2)).exp();
        0.45 + 0.35 * cleaning + 0.12 * self.drift(2, 3 * HOUR) + 0.04 * self.drift(3, 10 * MINUTE)
    }

    /// The minutes since a thermocouple began to fail, until it is replaced.
    pub fn minutes_of_sensor_fault(self) -> Option<f64> {
        let since = self.since_burst + 42 * MINUTE;
        (0..20 * MINUTE).contains(&since).then(|| since as f64 / MINUTE as f64)
    }

    /// The days since a tank was filled.
    pub fn days_in(self, tank: i64) -> f64 {
        (self.since_burst + tank * FERMENTATION / 3 - DAY).rem_euclid(FERMENTATION) as f64 / DAY as f64
    }
}

/// From -1 to 1, and always the same for the same arguments.
fn random(source: u64, index: i64) -> f64 {
    xxh3_64_with_seed(&index.to_le_bytes(), source) as i64 as f64 / i64::MAX as f64
}

fn ease(share: f64) -> f64 {
    share * share * (3.0 - 2.0 * share)
}
