//! A plant's readings, generated or recorded, and the requests that carry them.

mod generated;
mod recorded;
mod requests;

use annal_model::{Timestamp, Value};

pub use self::recorded::RECORDED_SETS;
pub use self::requests::Shape;

pub struct Plant {
    /// Its measurement in line protocol, and its branch of the tree.
    pub name: &'static str,
    pub devices: Vec<Device>,
    /// In order of time.
    pub scans: Vec<Scan>,
}

/// Points that are read together. Names need no escaping in any protocol.
pub struct Device {
    pub name: String,
    pub points: Vec<String>,
}

/// One reading of a device.
pub struct Scan {
    pub device: usize,
    pub time: Timestamp,
    /// For each point, its value if it has one.
    pub values: Vec<Option<Value>>,
}

impl Plant {
    pub fn value_count(&self) -> usize {
        self.scans.iter().map(|scan| scan.values.iter().flatten().count()).sum()
    }
}
