//! Holds a writer's name: whoever last put its [`Node`] has it, and every put of that is conditional.
//!
//! Invariant: a process changes the manifest, or deletes a key, only after it has seen that it holds the name.

use std::collections::BTreeMap;
use std::io::{Error, ErrorKind, Result};
use std::path::PathBuf;
use std::sync::OnceLock;

use annal_store::disk::evicted_bytes;
use parking_lot::Mutex;

use super::record::Record;
use super::{Writer, refusal, shipper};
use crate::node::VERSION;
use crate::{Bucket, Node, NodeName};

pub(super) struct Holder {
    pub epoch: u64,
    /// The files below this id were there before this process or its unconfirmed forerunners.
    pub first_own_id: u64,
    run: u64,
    data: PathBuf,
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

impl Holder {
    pub fn new(data: PathBuf, mut record: Record, next_file_id: u64) -> Self {
        let (epoch, first_own_id) = (record.epoch, *record.unconfirmed_from.get_or_insert(next_file_id));
        let state = Mutex::new(State { record, tag: None });
        Self { epoch, first_own_id, run: fastrand::u64(..), data, state, fence: OnceLock::new() }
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
            match &found {
                Some((node, _)) if *node == own && state.tag.is_some() => return Ok(()),
                Some((node, _)) if node.run == self.run => {}
                None if state.tag.is_some() => {
                    return Err(Error::other(format!("{}/{} is gone", bucket.url(), name.key(Node::FILE))));
                }
                _ => self.prepare_claim(writer, state, found.as_ref().map(|it| &it.0))?,
            }
            if let Some(tag) = put_node(bucket, name, &own, found.as_ref().map(|it| it.1.as_str()))? {
                if state.tag.is_none() {
                    (state.record.runs, state.record.unconfirmed_from) = (vec![self.run], None);
                    state.record.write(&self.data)?;
                }
                state.tag = Some(tag);
                return Ok(());
            }
        }
    }

    /// Fails unless this folder may have the name, which `node` says another process had.
    fn prepare_claim(&self, writer: &Writer, state: &mut State, node: Option<&Node>) -> Result<()> {
        let (bucket, name, data) = (&writer.bucket, writer.name(), self.data.display());
        let (url, is_first_claim) = (bucket.url(), state.tag.is_none());
        let refuse =
            |why: String| Err(refusal(format!("{data} cannot be the writer {name} of {url}: {why}")));
        let remedy = "To go on from what the bucket has, start on an empty folder";
        match node {
            Some(node) if !is_first_claim || !state.record.runs.contains(&node.run) => {
                return refuse(format!(
                    "that name has been taken by another folder, served at {}. {remedy}",
                    node.url
                ));
            }
            Some(node) if node.epoch == self.epoch => {
                let shipped = shipper::Shipped::read(bucket, name, &writer.store.folder())?;
                if shipped.ids.iter().any(|&id| id >= self.first_own_id) {
                    return refuse(format!("it is an old copy, and the bucket has newer files. {remedy}"));
                }
            }
            Some(_) => {}
            None if writer.store.files().iter().any(|file| evicted_bytes(&file.path()).is_some()) => {
                return refuse("it has evicted files, and that bucket has no such writer".to_owned());
            }
            None if !bucket.list(&name.key(""))?.is_empty() => {
                return refuse(format!("what is left of another lies under {}; remove that", name.key("")));
            }
            None => {}
        }
        bucket.probe()?;
        if node.is_none() {
            writer.positions.join(&writer.store)?;
        }
        if !state.record.runs.contains(&self.run) {
            state.record.runs.push(self.run);
        }
        url.clone_into(&mut state.record.url);
        state.record.write(&self.data)
    }
}
