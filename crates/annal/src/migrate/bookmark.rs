//! The file that says how far a copy has come.

use std::fs;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annal_wire::intake::EXPIRED;
use anyhow::{Context, Error, Result, bail, ensure};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::window::{Copied, Refusals, Witness, add_refusals, instant};
use crate::client::Session;
use crate::routes::history::EMPTY_HEADER;

pub struct Bookmark {
    /// None if the samples are only counted.
    path: Option<PathBuf>,
    state: State,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// A hash of the command, whose URLs may hold passwords.
    job: String,
    /// Unix milliseconds.
    left: Range<i64>,
    samples: u64,
    refused: Refusals,
    witness: Option<Witness>,
}

impl Bookmark {
    /// Takes up an earlier run of `job`, or else begins with all of `range` left.
    pub fn open(path: Option<&Path>, job: &str, range: Range<i64>, annal: &Session) -> Result<Self> {
        let job = format!("{:016x}", xxh3_64(job.as_bytes()));
        let path = path.map_or_else(|| format!("annal-import-{job}.json").into(), Path::to_owned);
        let mut state = State { job, left: range, ..State::default() };
        if let Some(earlier) =
            read(&path).with_context(|| format!("cannot resume from {}", path.display()))?
        {
            ensure!(
                earlier.job == state.job,
                "{} is of another command; remove it, or give another --state",
                path.display()
            );
            match &earlier.witness {
                Some(witness) if is_missing(witness, annal) => {
                    eprintln!(
                        "annal: what an earlier run copied is no longer in annal, so this one starts over"
                    );
                }
                _ if earlier.samples > 0 => {
                    eprintln!(
                        "annal: resuming at {}, as {} says",
                        instant(earlier.left.start),
                        path.display()
                    );
                    state = earlier;
                }
                _ => {}
            }
        }
        let bookmark = Self { path: Some(path), state };
        bookmark.save().map(|()| bookmark)
    }

    /// One that writes no file.
    pub fn for_counting(range: Range<i64>) -> Self {
        Self { path: None, state: State { left: range, ..State::default() } }
    }

    pub fn left(&self) -> Range<i64> {
        self.state.left.clone()
    }

    pub fn samples(&self) -> u64 {
        self.state.samples
    }

    /// Notes that all before `millis` is copied.
    pub fn advance(&mut self, millis: i64, copied: Copied) -> Result<()> {
        self.state.left.start = millis;
        self.state.samples += copied.samples;
        if copied.refused.contains_key(EXPIRED) && !self.state.refused.contains_key(EXPIRED) {
            eprintln!(
                "annal: these samples are older than annal's retention; lengthen that, or skip them with --start"
            );
        }
        add_refusals(&mut self.state.refused, copied.refused);
        self.state.witness = copied.witness.or(self.state.witness.take());
        self.save()
    }

    fn save(&self) -> Result<()> {
        let Some(place) = &self.path else { return Ok(()) };
        let save = || -> Result<_> {
            let path = std::path::absolute(place)?;
            let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            draft.write_all(&serde_json::to_vec(&self.state)?)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(path).map(drop)?)
        };
        save().with_context(|| format!("cannot write {}; --state names another place", place.display()))
    }

    pub fn finish(self) -> Result<()> {
        if let Some(path) = &self.path {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        let State { samples, refused, .. } = self.state;
        ensure!(samples > 0, "the source has no such samples");
        if !refused.is_empty() {
            let reasons: Vec<_> = refused
                .iter()
                .map(|(reason, &count)| format!("{} for {reason}", HumanCount(count)))
                .collect();
            let stored = HumanCount(samples.saturating_sub(refused.values().sum()));
            bail!("copied {stored} of {} samples; annal refused {}", HumanCount(samples), reasons.join(", "));
        }
        println!(
            "{} {} samples.",
            if self.path.is_some() { "Copied" } else { "The source has" },
            HumanCount(samples)
        );
        Ok(())
    }

    pub fn give_up(self, error: Error) -> Error {
        match self.path {
            Some(_) if self.state.samples > 0 => {
                return error.context(format!(
                    "stopped at {}, where the same command will resume",
                    instant(self.state.left.start)
                ));
            }
            path => _ = path.map(fs::remove_file),
        }
        error
    }
}

fn read(path: &Path) -> Result<Option<State>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

/// Tells of a store that was emptied since. A token that may only write cannot know.
fn is_missing(Witness { selector, millis }: &Witness, annal: &Session) -> bool {
    let [start, end] = [*millis, millis + 1].map(|millis| instant(millis).to_string());
    let reply =
        annal.post_form("/api/v1/history", &[("match", selector.clone()), ("start", start), ("end", end)]);
    reply.is_ok_and(|reply| reply.headers().contains_key(EMPTY_HEADER))
}
