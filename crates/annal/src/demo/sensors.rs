//! The brewery's points, and what each reads at a moment.

use annal_model::{Quality, Settings, Value};

use super::plant::{DAY, HOUR, MINUTE, Moment};

const BAD_SENSOR_FAILURE: Quality = Quality(0x808C_0000);
const UNCERTAIN_SENSOR_NOT_ACCURATE: Quality = Quality(0x4093_0000);

pub struct Sensor {
    pub name: String,
    pub settings: Settings,
    pub read: Box<dyn Fn(Moment) -> (Value, Quality) + Send>,
}

fn sensor(
    name: &str,
    unit: &str,
    description: &str,
    read: impl Fn(Moment) -> (Value, Quality) + Send + 'static,
) -> Sensor {
    let settings =
        Settings { unit: Some(unit.into()), description: Some(description.into()), ..Settings::default() };
    Sensor { name: name.into(), settings, read: Box::new(read) }
}

fn analog(
    name: &str,
    unit: &str,
    description: &str,
    read: impl Fn(Moment) -> f64 + Send + 'static,
) -> Sensor {
    sensor(name, unit, description, move |at| (measured(read(at)), Quality::GOOD))
}

/// One that is reported only when it changes.
fn stepped(
    name: &str,
    unit: &str,
    description: &str,
    read: impl Fn(Moment) -> Value + Send + 'static,
) -> Sensor {
    let mut sensor = sensor(name, unit, description, move |at| (read(at), Quality::GOOD));
    sensor.settings.stepped = Some(true);
    sensor
}

fn measured(value: f64) -> Value {
    Value::Float((value * 100.0).round() / 100.0)
}

pub fn all() -> impl Iterator<Item = Sensor> {
    filler().into_iter().chain(utilities()).chain((1..=2).flat_map(pump)).chain((1..=3).flat_map(fermenter))
}

fn filler() -> [Sensor; 6] {
    [
        analog("filler.pressure", "bar", "Pressure in the filler's bowl", |at| {
            1.2 + 1.2 * at.load() + 3.4 * at.surge() + 0.05 * at.drift(10, MINUTE) + 0.04 * at.noise(11)
        }),
        analog("filler.speed", "1/min", "Bottles filled", |at| {
            at.load() * (at.set_speed() + 4.0 * at.noise(12))
        }),
        stepped("filler.speed_setpoint", "1/min", "Speed that the batch asks for", |at| {
            Value::Float(at.set_speed())
        }),
        stepped("filler.state", "", "What the filler is doing", |at| Value::Text(at.filler_state().into())),
        stepped("filler.batch", "", "Number of the batch being bottled", |at| Value::Int(at.batch())),
        stepped("filler.guard_open", "", "Whether the safety door is open", |at| {
            Value::Bool((40..4 * MINUTE + 30).contains(&at.since_burst))
        }),
    ]
}

fn utilities() -> [Sensor; 5] {
    [
        analog("boiler.steam_flow", "t/h", "Steam to the brewhouse and the cleaning plant", |at| {
            6.0 * at.steam_demand() + 0.06 * at.noise(20)
        }),
        analog("boiler.steam_pressure", "bar", "Pressure in the boiler's drum", |at| {
            8.6 - 1.1 * at.steam_demand() + 0.03 * at.noise(21)
        }),
        sensor("boiler.flue_temp", "°C", "Flue gas temperature; its thermocouple failed once", |at| {
            let actual = 150.0 + 70.0 * at.steam_demand() + 0.8 * at.noise(22);
            match at.minutes_of_sensor_fault() {
                None => (measured(actual), Quality::GOOD),
                Some(minutes @ ..6.0) => {
                    (measured(actual + 3.0 * minutes * at.noise(23)), UNCERTAIN_SENSOR_NOT_ACCURATE)
                }
                Some(_) => (Value::Absent, BAD_SENSOR_FAILURE),
            }
        }),
        analog("site.outside_temp", "°C", "Air temperature on the roof", |at| {
            13.0 + 5.0 * at.warmth() + 5.0 * at.drift(24, 3 * DAY) + 0.4 * at.drift(25, HOUR / 2)
        }),
        analog("site.power", "kW", "Electric power drawn from the grid", |at| {
            180.0 + 140.0 * at.load() + 25.0 * at.warmth() + 12.0 * at.drift(26, HOUR) + 3.0 * at.noise(27)
        }),
    ]
}

fn pump(number: i64) -> [Sensor; 3] {
    let (name, source) = (|point| format!("pump{number}.{point}"), 100 * number as u64);
    [
        stepped(&name("running"), "", "Whether this feed pump of the filler runs", move |at| {
            Value::Bool(at.pump_load(number) > 0.0)
        }),
        analog(&name("flow"), "m³/h", "Beer to the filler", move |at| {
            at.pump_load(number) * (0.03 * at.set_speed() + 0.15 * at.noise(source))
        }),
        analog(&name("vibration"), "mm/s", "Vibration at the drive-end bearing", move |at| {
            let wear =
                if number == 2 { (at.since_burst.min(DAY) as f64 / (8 * DAY) as f64).exp() } else { 0.0 };
            at.pump_load(number) * (1.6 + 2.5 * wear) * (1.0 + 0.08 * at.noise(source + 1))
        }),
    ]
}

fn fermenter(tank: i64) -> [Sensor; 4] {
    const STAGES: [(f64, &str, f64); 3] =
        [(0.0, "fermenting", 12.0), (6.0, "resting", 16.0), (8.0, "lagering", 1.0)];
    let (name, source) = (|point| format!("fermenter{tank}.{point}"), 1000 * tank as u64);
    let stage = move |at: Moment| STAGES.partition_point(|stage| stage.0 <= at.days_in(tank)) - 1;
    [
        stepped(&name("stage"), "", "Stage of the recipe", move |at| Value::Text(STAGES[stage(at)].1.into())),
        stepped(&name("temp_setpoint"), "°C", "Temperature that the recipe asks for", move |at| {
            Value::Float(STAGES[stage(at)].2)
        }),
        analog(&name("temp"), "°C", "Temperature of the beer", move |at| {
            let (first_day, _, wanted) = STAGES[stage(at)];
            let earlier = stage(at).checked_sub(1).map_or(18.0, |before| STAGES[before].2);
            let lag = (earlier - wanted) * (-3.0 * (at.days_in(tank) - first_day)).exp();
            wanted + lag + 0.2 * at.drift(source, HOUR) + 0.03 * at.noise(source + 1)
        }),
        analog(&name("gravity"), "°P", "Sugar that is left to ferment", move |at| {
            2.4 + 9.8 / (1.0 + (1.4 * (at.days_in(tank) - 3.0)).exp()) + 0.03 * at.noise(source + 2)
        }),
    ]
}
