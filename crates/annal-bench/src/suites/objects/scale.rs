//! What must stay flat as annal grows: reads with the number of packs, and memory with the size of objects.

use anyhow::Result;

use super::frames::{CLIENTS, Frames};
use super::stores::Store;
use crate::Options;
use crate::table::median;

/// The same frames are read from few packs and from many.
pub fn packs(options: &Options) -> Result<String> {
    let (frames, mut report) = (Frames::new(10_000, 120_000), String::new());
    for pack_size in ["120MB", "100KB"] {
        let store = Store::annal(options, &["--pack-size", pack_size])?;
        frames.write(&store)?;
        store.compact();
        let _profiler = store.profile(options)?;
        let (mut cold, mut warm) = (Vec::new(), Vec::new());
        for repeat in 0..options.repeats.get() as u64 {
            crate::page_cache::evict(store.folder());
            cold.push(frames.read(&store, 2 * repeat)?);
            warm.push(frames.read(&store, 2 * repeat + 1)?);
        }
        let [cold, warm] = [cold, warm].map(|rates| median(rates).expect("there is a repeat"));
        let packs = store.metric("annal_packs");
        report += &format!("{packs} packs: {cold:.0} random reads a second from disk, {warm:.0} cached\n");
    }
    Ok(report)
}

pub fn memory(options: &Options) -> Result<String> {
    const LARGEST_MEGABYTES: usize = 256;
    let mut report = String::new();
    for megabytes in [1, 16, LARGEST_MEGABYTES] {
        let frames = Frames::new(CLIENTS * LARGEST_MEGABYTES / megabytes, megabytes * 1_000_000);
        let store = Store::annal(options, &[])?;
        frames.write(&store)?;
        frames.read(&store, 1)?;
        let peak = store.peak_memory_bytes() / 1_000_000;
        report += &format!("Objects of {megabytes} MB, written and read: {peak} MB of memory at the peak\n");
    }
    Ok(report)
}
