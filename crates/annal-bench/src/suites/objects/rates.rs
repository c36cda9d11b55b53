//! Writes and random reads at each size, and what they cost the disk.

use anyhow::Result;

use super::frames::Frames;
use super::stores::{Kind, Store};
use super::{Args, disk, is_measured};
use crate::Options;
use crate::table::{Better, Figure, Table, median};

const COLD: Figure = rate("Reads a second, from disk", 1.0);
const WARM: Figure = rate("Reads a second, cached", 1.0);

const fn rate(name: &'static str, target: f64) -> Figure {
    Figure { name, decimals: 0, better: Better::Higher, target }
}

#[derive(Clone, Copy)]
struct Trial {
    writes: f64,
    cold_reads: f64,
    warm_reads: f64,
    written_for_each_byte: f64,
}

pub fn run(args: &Args, options: &Options) -> Result<String> {
    let kinds = [Kind::Annal, Kind::ReductStore, Kind::Minio];
    let [mut beside_reduct, mut beside_minio] =
        [kinds[1], kinds[2]].map(|it| Table::new("Objects", it.name()));
    let mut notes = String::new();
    for &kilobytes in &args.sizes {
        let (case, count) = (format!("{kilobytes} KB"), args.megabytes * 1000 / kilobytes.max(1));
        eprintln!("{count} objects of {case}");
        let frames = Frames::new(count, kilobytes * 1000);
        let (mut trials, mut disk_rates) = (kinds.map(|_| Vec::new()), Vec::new());
        for _ in 0..options.repeats.get() {
            disk_rates.push(disk::write_rate(&frames)?);
            for (&kind, trials) in kinds.iter().zip(&mut trials).filter(|it| is_measured(*it.0, options)) {
                trials.push(trial(kind, &frames, options)?);
            }
        }
        let [annal, reduct, minio] = trials;
        let of = |trials: &[Trial], value: fn(&Trial) -> f64| median(trials.iter().map(value).collect());
        let disk_rate = median(disk_rates).expect("there is a repeat");
        let written = of(&annal, |trial| trial.written_for_each_byte).expect("annal is always measured");
        notes += &format!(
            "{case}: the bare disk syncs {disk_rate:.0} a second; annal writes {written:.3} bytes for each \
             one stored (target: at most 1.1)\n"
        );
        for (table, peer) in [(&mut beside_reduct, reduct), (&mut beside_minio, minio)] {
            // No store that syncs is asked for more than half of what the disk can do.
            let target = of(&peer, |it| it.writes).map_or(2.0, |peer| (disk_rate / 2.0 / peer).min(2.0));
            let (writes, trials) =
                (rate("Writes a second", (target * 100.0).ceil() / 100.0), [annal.clone(), peer]);
            table.add(&case, &writes, &trials, |trial| trial.writes);
            table.add(&case, &COLD, &trials, |trial| trial.cold_reads);
            table.add(&case, &WARM, &trials, |trial| trial.warm_reads);
        }
    }
    Ok(format!("{beside_reduct}\n{beside_minio}\n{notes}"))
}

fn trial(kind: Kind, frames: &Frames, options: &Options) -> Result<Trial> {
    let store = Store::start(kind, options)?;
    let _profiler = store.profile(options)?;
    let cpu_before = store.cpu_time();
    let writes = frames.write(&store)?;
    let cpu = (store.cpu_time() - cpu_before) / frames.count as u32;
    store.compact();
    crate::page_cache::evict(store.folder());
    let written_for_each_byte = store.written_bytes() as f64 / (frames.count * frames.size_bytes) as f64;
    let (cold_reads, warm_reads) = (frames.read(&store, 1)?, frames.read(&store, 2)?);
    eprintln!(
        "  {}: {writes:.0} writes a second, {cpu:.0?} of CPU each, {written_for_each_byte:.3} bytes written a \
         byte; {cold_reads:.0} and {warm_reads:.0} reads a second; {} MB of memory",
        kind.name(),
        store.peak_memory_bytes() / 1_000_000,
    );
    Ok(Trial { writes, cold_reads, warm_reads, written_for_each_byte })
}
