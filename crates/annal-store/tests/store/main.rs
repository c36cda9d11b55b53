//! The store through its public calls, mostly on the simulated disk.

mod frames;
mod retention;
mod stock;
mod support;

mod backups;
mod catalog;
mod concurrency;
mod damage;
mod files;
mod formats;
mod listing;
mod losses;
mod model;
mod mounts;
mod objects;
mod packs;
mod rebuild;
mod repair;
mod replication;
mod scrub;
mod snapshots;
mod timeline;
mod tree;
