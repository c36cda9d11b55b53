//! Copies one reply of the source. One thread reads and decodes it while another writes to annal.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use annal_model::Timestamp;
use annal_wire::columns::{ROUTE, SeriesName, Writer};
use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::selection::Selection;
use super::source::{Failure, Pieces};
use crate::bulk;
use crate::client::Session;
use crate::table::printable;

const WRITES_AHEAD: usize = 4;
/// Of each reply.
const REFUSALS_SHOWN: usize = 3;

/// How many samples annal has refused, by reason.
pub type Refusals = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Copied {
    pub samples: u64,
    /// A long series counts more than once.
    pub series: u64,
    pub refused: Refusals,
    pub witness: Option<Witness>,
}

/// A sample that was copied.
#[derive(Serialize, Deserialize)]
pub struct Witness {
    pub selector: String,
    pub millis: i64,
}

pub fn instant(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis).unwrap_or(Timestamp::MAX)
}

/// Adds to `copied` once all the pieces are on annal's disk. `advance` is told of samples as they are read.
/// Without `annal`, they are only counted.
pub fn copy(
    pieces: Pieces,
    annal: Option<&Session>,
    bar: &ProgressBar,
    copied: &mut Copied,
    mut advance: impl FnMut(u64),
) -> Result<(), Failure> {
    let (sender, bodies) = sync_channel(WRITES_AHEAD);
    let read_all = move || {
        let stopped = |_| Failure::Lasting(anyhow!("the writes have stopped"));
        let mut writer = Writer::new(|body: &[u8]| sender.send(body.to_vec()).map_err(stopped));
        let (mut samples_read, mut series, mut witness) = (0, 0, None);
        for piece in pieces {
            let (labels, samples) = piece?;
            witness.get_or_insert_with(|| Witness {
                selector: Selection::of_series(&labels).to_string(),
                millis: samples.times()[0].millis(),
            });
            writer.add(&SeriesName::Labels(labels).into(), &samples)?;
            (samples_read, series) = (samples_read + samples.len() as u64, series + 1);
            advance(samples_read);
        }
        writer.flush().map(|()| (samples_read, series, witness))
    };
    let (read, written) = thread::scope(|scope| {
        let writing = scope.spawn(move || write_all(bodies, annal, bar));
        (read_all(), writing.join().expect("a write does not panic"))
    });
    let (refused, (samples, series, witness)) = (written.map_err(Failure::Lasting)?, read?);
    copied.samples += samples;
    copied.series += series;
    copied.witness = witness.filter(|_| refused.is_empty()).or(copied.witness.take());
    add_refusals(&mut copied.refused, refused);
    Ok(())
}

pub fn add_refusals(all: &mut Refusals, more: impl IntoIterator<Item = (String, u64)>) {
    more.into_iter().for_each(|(reason, count)| *all.entry(reason).or_default() += count);
}

/// One odd series must not stop all the others.
fn write_all(bodies: Receiver<Vec<u8>>, annal: Option<&Session>, bar: &ProgressBar) -> Result<Refusals> {
    let (mut refused, mut shown) = (Refusals::new(), 0);
    for body in bodies {
        let Some(Err(error)) = annal.map(|annal| bulk::post(annal, ROUTE, &body)) else { continue };
        let said = error.to_string();
        let Some((counts, examples)) =
            said.split_once(": refused ").and_then(|it| it.1.split_once("; the rest is stored"))
        else {
            return Err(error).context("the annal at --url did not take a write");
        };
        let counts = counts.split(", ").filter_map(|count| count.split_once(" for "));
        add_refusals(&mut refused, counts.map(|(count, reason)| (reason.into(), count.parse().unwrap_or(0))));
        shown += 1;
        if shown <= REFUSALS_SHOWN {
            bar.suspend(|| eprintln!("annal: refused {}", printable(examples.trim_start_matches(". "))));
        }
    }
    Ok(refused)
}
