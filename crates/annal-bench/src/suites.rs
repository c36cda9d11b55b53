//! Each suite measures one subject and returns a table.

pub mod access;
pub mod bucket;
pub mod endurance;
pub mod export;
pub mod histogram;
pub mod history;
pub mod import;
pub mod ingest;
pub mod iotdb;
pub mod objects;
pub mod page;
pub mod plant;
pub mod query;
pub mod replication;
pub mod size;
pub mod sweep;
