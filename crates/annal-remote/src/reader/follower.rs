//! Follows one writer: through its log while it answers, and else through the bucket.

use std::io::{Error, ErrorKind, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use annal_store::Mount;

use super::ReaderOptions;
use super::link::{Files, Link};
use super::lookout::Lookout;
use super::rounds::Witness;
use crate::node::NOTHING_SHIPPED;
use crate::writer::MANIFEST;
use crate::{Node, NodeName};

pub(super) struct Follower {
    name: NodeName,
    options: Arc<ReaderOptions>,
    node_tag: Option<String>,
    mounted: Option<Mounted>,
    /// Reads go on with this until `mounted` takes its place.
    outdated: Option<Mount>,
    is_answering: bool,
    lookout: Arc<Lookout>,
}

struct Mounted {
    node: Node,
    link: Arc<Link>,
    mount: Mount,
    /// The ETag of the shipped manifest, while that is what the mount shows.
    shipped_tag: Option<String>,
    /// Whether it has answered since its record last changed, whatever that says.
    has_answered: bool,
}

impl Follower {
    pub fn new(name: NodeName, options: Arc<ReaderOptions>, lookout: Arc<Lookout>) -> Self {
        Self { name, options, node_tag: None, mounted: None, outdated: None, is_answering: false, lookout }
    }

    /// Fails unless the mount shows all that the writer had acknowledged before the call.
    pub fn round(&mut self) -> Result<Witness> {
        let outcome = self.follow();
        self.is_answering = matches!(outcome, Ok(Witness::Writer));
        self.outdated.take_if(|outdated| !outdated.is_shown());
        outcome
    }

    fn follow(&mut self) -> Result<Witness> {
        let mut failure = None;
        // Answers carry a warning while the bucket is down, and should not wait for it too.
        let is_blind = self.lookout.is_blind();
        let has_changed = !is_blind && self.lookout.has_changed.swap(false, SeqCst);
        // A successor must first ask a live writer, which gives the lookout time.
        let is_sure = |node: &Node| is_blind || (!has_changed && node.is_live && node.rival.is_none());
        if let Some(mounted) = self.mounted.as_mut().filter(|it| self.is_answering && is_sure(&it.node)) {
            let Err(error) = mounted.follow_log() else { return Ok(Witness::Writer) };
            failure = Some(error);
        }
        let looked_up = self.look_up();
        if looked_up.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound) {
            self.lookout.note_failure();
        }
        let Some(mounted) = &mut self.mounted else {
            return match looked_up {
                // Without files, it is just starting or has been removed.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && !self.name.has_files_in(&self.options.bucket)? =>
                {
                    Ok(Witness::Bucket)
                }
                other => other.map(|_| Witness::Bucket),
            };
        };
        // Without the bucket, a writer that had stopped may be back unannounced.
        let may_be_live = mounted.node.is_live || mounted.has_answered || looked_up.is_err();
        let is_worth_asking = may_be_live || self.lookout.may_be_back.load(SeqCst);
        if is_worth_asking && (failure.is_none() || matches!(looked_up, Ok(true))) {
            let Err(error) = mounted.follow_log() else { return Ok(Witness::Writer) };
            failure = Some(error);
        }
        let shipped = looked_up.and_then(|_| mounted.follow_shipped(&self.name, &self.options));
        // A server that is starting may take a write at any moment.
        let is_starting = failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::ResourceBusy);
        let witness = if is_starting { Witness::Writer } else { Witness::Bucket };
        failure.filter(|_| may_be_live).map_or(shipped, Err).map(|()| witness)
    }

    /// Reads the writer's record, and returns whether it has changed.
    fn look_up(&mut self) -> Result<bool> {
        let ReaderOptions { bucket, store, memory_bytes_each, .. } = &*self.options;
        let found = bucket.get_if_changed(&self.name.key(Node::FILE), self.node_tag.as_deref())?;
        let Some((json, tag)) = found else { return Ok(false) };
        let node = Node::decode(&json)?;
        self.node_tag = tag;
        // Unless it had shipped everything, its next process may be on a copy of its folder that lacks what was
        // seen here, and give the same ids to other series and files.
        let goes_on = |Mounted { node: known, has_answered, .. }: &Mounted| {
            known.epoch == node.epoch && (known.run == node.run || !(known.is_live || *has_answered))
        };
        if let Some(mounted) = self.mounted.as_mut().filter(|it| goes_on(it)) {
            mounted.link.move_to(&node.url);
            (mounted.node, mounted.has_answered) = (node, false);
            return Ok(true);
        }
        let link = Link::new(self.name.clone(), &node, self.options.clone());
        let mount = store.mount(&self.name.to_string(), Arc::new(Files(link.clone())), *memory_bytes_each);
        let earlier =
            self.mounted.replace(Mounted { node, link, mount, shipped_tag: None, has_answered: false });
        self.outdated = earlier.map(|it| it.mount).filter(Mount::is_shown).or(self.outdated.take());
        Ok(true)
    }
}

impl Mounted {
    fn follow_log(&mut self) -> Result<()> {
        while let Some(tail) = self.link.tail(&self.mount.place())? {
            self.shipped_tag = None;
            if !self.mount.follow(&tail).map_err(Error::other)? {
                break;
            }
        }
        self.has_answered = true;
        Ok(())
    }

    fn follow_shipped(&mut self, name: &NodeName, options: &ReaderOptions) -> Result<()> {
        self.mount.release_files();
        let found = options.bucket.get_if_changed(&name.key(MANIFEST), self.shipped_tag.as_deref())?;
        if let Some((manifest, tag)) = found.filter(|it| it.0 != NOTHING_SHIPPED) {
            self.mount.follow_shipped(&manifest).map_err(Error::other)?;
            self.shipped_tag = tag;
        }
        Ok(())
    }
}
