//! The store through its public calls, mostly on the simulated disk.

mod frames;
mod retention;
mod support;

mod catalog;
mod concurrency;
mod damage;
mod files;
mod formats;
mod listing;
mod model;
mod objects;
mod packs;
mod timeline;
mod tree;
