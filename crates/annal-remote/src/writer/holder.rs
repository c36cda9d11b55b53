//! Holds a writer's name: whoever last put its [`Node`] has it, and every put of that is conditional.
//!
//! Invariant: a process changes the manifest, or deletes a key, only after it has seen that it holds the name.

use std::collections::BTreeMap;
use std::io::{Error, ErrorKind, Result};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use annal_store::disk::evicted_bytes;
use parking_lot::Mutex;

use super::record::Record;
use super::shipper::{MANIFEST, newest_shipped_id};
use super::{Writer, refusal};
use crate::node::{NOTHING_SHIPPED, SILENCE, VERSION};
use crate::{Bucket, Node, NodeName};

const RIVAL_POLL: Duration = Duration::from_millis(200);

pub(super) struct Holder {
    pub epoch: u64,
    /// The files below this id were there before this process or its unconfirmed forerunners.
    pub first_own_id: u64,
    run: u64,
    data: PathBuf,
    place: String,
    state: Mutex<State>,
    /// Why the name is lost.
    fence: OnceLock<String>,
}

struct State {
    record: Record,
    /// The node's ETag, once this process has put it.
    tag: Option<String>,
}

pub(super) fn read_node(bucket: &Bucket, name: &NodeName) -> Result<Option<(Node, String)>> {
    bucket.get(&name.key(Node::FILE))?.map(|(json, tag)| Ok((Node::decode(&json)?, tag))).transpose()
}

pub(super) fn put_node(
    bucket: &Bucket,
    name: &NodeName,
    node: &Node,
    tag: Option<&str>,
) -> Result<Option<String>> {
    bucket.put_if(&name.key(Node::FILE), serde_json::to_vec(node)?.into(), tag)
}

pub(super) fn still_running(bucket: &Bucket, name: &NodeName, node: &Node) -> Error {
    let (url, address) = (bucket.url(), &node.url);
    refusal(format!("the writer {name} of {url} is running, at {address}; stop it, or choose another name"))
}

/// Fails if the process that put `node` answers the rival `run`. Takes and gives the node's ETag.
pub(super) fn ask_holder(
    bucket: &Bucket,
    name: &NodeName,
    node: &Node,
    tag: String,
    run: u64,
) -> Result<String> {
    if !node.is_live {
        return Ok(tag);
    }
    tracing::info!("asking whether the writer {name} is still running");
    let (running, question) =
        (|| still_running(bucket, name, node), Node { rival: Some(run), ..node.clone() });
    let tag = put_node(bucket, name, &question, Some(&tag))?.ok_or_else(running)?;
    let asked = Instant::now();
    while asked.elapsed() < SILENCE {
        std::thread::sleep(RIVAL_POLL);
        bucket.get_if_changed(&name.key(Node::FILE), Some(&tag))?.map_or(Ok(()), |_| Err(running()))?;
    }
    Ok(tag)
}

/// Refuses any folder but its own to a writer whose node or manifest has gone from the bucket.
pub(super) fn lost_key(bucket: &Bucket, name: &NodeName, file: &str) -> Error {
    let home = format!("{}/{}", bucket.url(), name.key(""));
    refusal(format!(
        "the writer {name} has lost its key {home}{file}. Start it on its own folder, which puts that back. If that \
         folder is lost, copy the keys under {home} to a new one, and run `annal check --repair` on it"
    ))
}

impl Holder {
    pub fn new(data: PathBuf, place: String, mut record: Record, next_file_id: u64) -> Self {
        let (epoch, first_own_id) = (record.epoch, *record.unconfirmed_from.get_or_insert(next_file_id));
        let state = Mutex::new(State { record, tag: None });
        Self { epoch, first_own_id, run: fastrand::u64(..), data, place, state, fence: OnceLock::new() }
    }

    pub fn save(&self) -> Result<()> {
        self.state.lock().record.write(&self.data)
    }

    /// See [`Record::unused_since`].
    pub fn unused_since(&self) -> BTreeMap<String, i64> {
        self.state.lock().record.unused_since.clone()
    }

    /// Keeps them for the next start. A failure costs no more than a longer grace.
    pub fn note_unused(&self, keys: BTreeMap<String, i64>) {
        let record = &mut self.state.lock().record;
        if record.unused_since != keys {
            record.unused_since = keys;
            record.write(&self.data).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    pub fn is_fenced(&self) -> bool {
        self.fence.get().is_some()
    }

    /// Returns once the bucket has said that this process holds the name.
    pub fn confirm(&self, writer: &Writer) -> Result<()> {
        if let Some(why) = self.fence.get() {
            return Err(refusal(why.clone()));
        }
        self.hold(writer, true).inspect_err(|error| {
            if error.kind() == ErrorKind::AlreadyExists && self.fence.set(error.to_string()).is_ok() {
                tracing::error!("{error}");
                (writer.options.on_fenced)();
            }
        })
    }

    /// Says that all is shipped.
    pub fn retire(&self, writer: &Writer) -> Result<()> {
        self.hold(writer, false)
    }

    /// Takes or keeps the name.
    pub fn hold(&self, writer: &Writer, is_live: bool) -> Result<()> {
        let (bucket, name, state) = (&writer.bucket, writer.name(), &mut *self.state.lock());
        let own = Node {
            version: VERSION,
            epoch: self.epoch,
            url: writer.options.advertised_url.clone(),
            is_live,
            storage_groups: writer.store.storage_groups(),
            run: self.run,
            rival: None,
        };
        loop {
            let found = read_node(bucket, name)?;
            let tag = match found {
                Some((node, _)) if node == own && state.tag.is_some() => return Ok(()),
                Some((node, tag)) if node.run == self.run => Some(tag),
                None if state.tag.is_some() => {
                    let (url, key) = (bucket.url(), name.key(Node::FILE));
                    return Err(Error::other(format!("{url}/{key} is gone; a restart puts it back")));
                }
                found => self.prepare_claim(writer, state, found)?,
            };
            if let Some(tag) = put_node(bucket, name, &own, tag.as_deref())? {
                if state.tag.is_none() {
                    (state.record.runs, state.record.unconfirmed_from) = (vec![self.run], None);
                    state.record.place.clone_from(&self.place);
                    state.record.write(&self.data)?;
                }
                state.tag = Some(tag);
                return Ok(());
            }
        }
    }

    /// Fails unless this folder may have the name, which `found` says another process had. Gives the ETag to replace.
    fn prepare_claim(
        &self,
        writer: &Writer,
        state: &mut State,
        found: Option<(Node, String)>,
    ) -> Result<Option<String>> {
        let (bucket, name, data) = (&writer.bucket, writer.name(), self.data.display());
        let (url, is_first_claim) = (bucket.url(), state.tag.is_none());
        let refuse = |why: &str| refusal(format!("{data} cannot be the writer {name} of {url}: {why}"));
        let remedy = "To go on from what the bucket has, start on an empty folder";
        let is_outdated = || newest_shipped_id(writer).map(|id| id >= Some(self.first_own_id));
        match found.as_ref().map(|it| &it.0) {
            Some(node) if !is_first_claim || !state.record.runs.contains(&node.run) => {
                let address = &node.url;
                return Err(refuse(&format!(
                    "that name has been taken by another folder, served at {address}. {remedy}"
                )));
            }
            Some(node) if node.epoch == self.epoch && is_outdated()? => {
                return Err(refuse(&format!("it is an old copy, and the bucket has newer files. {remedy}")));
            }
            Some(_) => {}
            None if name.has_files_in(bucket)? => {
                if state.record.runs.is_empty() || is_outdated()? {
                    return Err(refuse(&lost_key(bucket, name, Node::FILE).to_string()));
                }
            }
            None if writer.store.files().iter().any(|file| evicted_bytes(&file.path()).is_some()) => {
                return Err(refuse("it has evicted files, and that bucket has no such writer"));
            }
            None => {
                bucket.probe()?;
                writer.positions.join(&writer.store)?;
                bucket.put_if(&name.key(MANIFEST), NOTHING_SHIPPED.into(), None)?;
                return self.note_run(state).map(|()| None);
            }
        }
        bucket.probe()?;
        let tag = match found {
            Some((node, tag)) if state.record.place != self.place => {
                Some(ask_holder(bucket, name, &node, tag, self.run)?)
            }
            found => found.map(|it| it.1),
        };
        self.note_run(state).map(|()| tag)
    }

    /// Before the node is put, since a put that fails may land all the same.
    fn note_run(&self, state: &mut State) -> Result<()> {
        if !state.record.runs.contains(&self.run) {
            state.record.runs.push(self.run);
        }
        state.record.write(&self.data)
    }
}
