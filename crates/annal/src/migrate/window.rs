//! Copies one reply of the source. One thread reads and decodes it while another writes to annal.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use annal_model::Timestamp;
use annal_wire::columns::{ROUTE, SeriesName, Writer};
use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use ureq::http::StatusCode;

use super::selection::Selection;
use super::source::{Failure, Pieces};
use crate::bulk;
use crate::client::{Refused, Session};
use crate::table::printable;

const WRITES_AHEAD: usize = 4;
/// Of each reply.
const REFUSALS_SHOWN: u64 = 3;

#[derive(Default)]
pub struct Copied {
    pub samples: u64,
    /// A long series counts more than once.
    pub series: u64,
    pub refused_writes: u64,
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
pub fn copy(
    pieces: Pieces,
    annal: &Session,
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
                selector: Selection::of_series(labels.clone()).to_string(),
                millis: samples.times()[0].millis(),
            });
            writer.add(&SeriesName::Labels(labels).into(), &samples)?;
            (samples_read, series) = (samples_read + samples.len() as u64, series + 1);
            advance(samples_read);
        }
        writer.flush().map(|()| (samples_read, series, witness))
    };
    let (read, written) = thread::scope(|scope| {
        let writing = scope.spawn(|| write_all(bodies, annal, bar));
        (read_all(), writing.join().expect("a write does not panic"))
    });
    let (refused_writes, (samples, series, witness)) = (written.map_err(Failure::Lasting)?, read?);
    copied.samples += samples;
    copied.series += series;
    copied.refused_writes += refused_writes;
    copied.witness = witness.or(copied.witness.take());
    Ok(())
}

/// Gives the number of writes of which annal refused a part. One odd series must not stop all the others.
fn write_all(bodies: Receiver<Vec<u8>>, annal: &Session, bar: &ProgressBar) -> Result<u64> {
    let mut refused = 0;
    for body in bodies {
        match bulk::post(annal, ROUTE, &body) {
            Err(error)
                if error.downcast_ref().is_some_and(|it: &Refused| it.status == StatusCode::BAD_REQUEST) =>
            {
                refused += 1;
                if refused <= REFUSALS_SHOWN {
                    bar.suspend(|| eprintln!("annal: {}", printable(&error.to_string())));
                }
            }
            written => written?,
        }
    }
    Ok(refused)
}
