//! Writes the plant's readings and frames to the store.

use std::sync::Arc;

use annal_model::{Quality, Settings, Value};
use annal_store::{Batch, Result, SeriesId};

use super::plant::{Plant, path};
use super::sensors::{self, Sensor};
use super::{camera, instant};
use crate::server::Server;

const SAMPLES_A_WRITE: usize = 1 << 18;

pub struct Recorder {
    plant: Plant,
    points: Vec<Point>,
    camera: SeriesId,
}

struct Point {
    id: SeriesId,
    sensor: Sensor,
    /// Kept only if it is reported on change.
    last: Option<Value>,
}

impl Recorder {
    /// Creates the plant's series.
    pub fn new(plant: Plant, Server { store, .. }: &Server) -> Result<Self> {
        let point =
            |sensor: Sensor| Ok(Point { id: store.series_at(&path(&sensor.name))?, sensor, last: None });
        let points = sensors::all().map(point).collect::<Result<Vec<_>>>()?;
        let camera = store.series_at(&path(camera::NAME))?;
        let mut settings: Vec<_> =
            points.iter().map(|point| (point.id, point.sensor.settings.clone())).collect();
        settings.push((
            camera,
            Settings { description: Some(camera::DESCRIPTION.into()), ..Settings::default() },
        ));
        store.update_settings(&settings)?;
        Ok(Self { plant, points, camera })
    }

    pub fn record(&mut self, seconds: impl IntoIterator<Item = i64>, server: &Server) -> Result<()> {
        let (mut readings, mut frames) = (Batch::default(), Batch::default());
        for second in seconds {
            let (time, moment) = (instant(second), self.plant.at(second));
            for Point { id, sensor, last } in &mut self.points {
                let (value, quality) = (sensor.read)(moment);
                if sensor.settings.stepped != Some(true)
                    || last.replace(value.clone()).as_ref() != Some(&value)
                {
                    readings.push(*id, time, value, quality);
                }
            }
            if camera::is_triggered(self.plant, moment) {
                frames.push(self.camera, time, Value::Object(Arc::new(camera::frame(moment))), Quality::GOOD);
            }
            if readings.len() >= SAMPLES_A_WRITE {
                write(server, "sample", &mut readings)?;
            }
        }
        write(server, "sample", &mut readings)?;
        write(server, "object", &mut frames)
    }
}

/// Stores a batch, counts it as a client's would be, and empties it.
pub fn write(server: &Server, kind: &'static str, batch: &mut Batch) -> Result<()> {
    server.store.write(batch)?;
    server.traffic.written.add([(kind, batch.len() as u64)]);
    batch.clear();
    Ok(())
}
