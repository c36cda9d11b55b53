//! Stores a parcel from another store.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use annal_codec::raw::Reader;
use annal_codec::{Decoder, Malformed};
use annal_model::{Object, ObjectBody, Settings, Timestamp, Value};
use parking_lot::Mutex;

use super::event::Event;
use super::journal::{MARK, UPSTREAM, numbered, streams};
use super::naming::Namer;
use super::parcel::{self, Contents, Label, Outcome, Receipt};
use super::slices::{self, Slice};
use crate::batch::Batch;
use crate::catalog::CatalogView;
use crate::error::{Error, Result};
use crate::ids::{SeriesId, Track};
use crate::object::{LONG_TEXT, OnConflict, with_body};
use crate::pack::Upload;
use crate::store::Store;

const MAX_UPSTREAM: usize = 4096;
const MAX_IDLE_STREAMS: usize = 4096;
/// Slices are decoded and written about this many samples at a time, on up to this many threads.
const SAMPLES_A_WRITE: usize = 60_000;
const MAX_WRITERS: usize = 4;

/// What the receiving side allows. A refusal is named to the sender, who goes on.
pub trait Gate {
    /// Checks the [encoded](annal_model::Labels::decode) labels of a series, which may be in any order.
    fn check_labels(&self, labels: &str) -> Result<(), String>;
    /// Checks a value that is no scalar.
    fn check_value(&self, value: &Value) -> Result<(), String>;
    /// The longest text, which is held in memory whole.
    fn max_text_bytes(&self) -> u64;
    /// Runs `change`, a delete, a rename or an erase that `what` describes, or refuses it as [`Error::Invalid`].
    fn allow(&self, what: &str, is_erase: bool, change: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

#[derive(Default)]
pub(super) struct Senders {
    /// The streams that have led here, directly or not.
    upstream: BTreeSet<u64>,
    /// The run and serial of each stream's newest parcel. An older one, whose sender gave up on it, must not be stored.
    newest: HashMap<u64, Arc<Mutex<(u64, u64)>>>,
}

impl Senders {
    pub fn load(view: &CatalogView) -> Result<Self> {
        Ok(Self { upstream: streams(view, UPSTREAM)?, newest: HashMap::new() })
    }

    pub fn upstream(&self) -> Vec<u64> {
        self.upstream.iter().copied().collect()
    }

    fn newest(&mut self, stream: u64) -> Arc<Mutex<(u64, u64)>> {
        if self.newest.len() > MAX_IDLE_STREAMS {
            self.newest.retain(|_, newest| Arc::strong_count(newest) > 1);
        }
        self.newest.entry(stream).or_default().clone()
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the parcel cannot be read: {cause}"))
}

impl Store {
    /// Durably stores a [parcel's](crate::Parcel) bytes and the objects that follow them. Gives the receipt, and how
    /// many samples it stored.
    pub fn receive(
        &self,
        bytes: &[u8],
        objects: &mut dyn BufRead,
        gate: &dyn Gate,
    ) -> Result<(Vec<u8>, u64)> {
        let (label, contents) = parcel::decode(bytes).map_err(broken)?;
        let mut receipt = Receipt { run: self.shared.journal.run, ..Receipt::default() };
        receipt.outcome = self.take_parcel(label, contents, objects, gate, &mut receipt)?;
        Ok((receipt.encode(), receipt.samples))
    }

    fn take_parcel(
        &self,
        label: Label,
        contents: Contents<'_>,
        objects: &mut dyn BufRead,
        gate: &dyn Gate,
        receipt: &mut Receipt,
    ) -> Result<Outcome> {
        if let Some(refusal) = self.admit(&label)? {
            return Ok(refusal);
        }
        let (shared, own, mark_name) =
            (&self.shared, (label.run, label.serial), numbered(MARK, label.stream));
        let stream = shared.journal.senders.lock().newest(label.stream);
        let mut newest = stream.lock();
        // Only a greeting starts a run, so a parcel of one that has ended cannot come after it.
        if label.peer != receipt.run || newest.0 != label.run || newest.1 > label.serial {
            if label.peer == 0 && (newest.0 != label.run || newest.1 < label.serial) {
                *newest = own;
            }
            receipt.mark =
                shared.catalog.view().note(&mark_name, |mark| Ok(mark.rest().to_vec()))?.unwrap_or_default();
            return Ok(Outcome::Greeted);
        }
        *newest = own;
        receipt.other_paths = contents.shape.adopt(self, gate)?.unwrap_or_default();
        for event in &contents.events {
            let event = Event::decode(&mut Reader::new(event)).map_err(broken)?;
            self.enact(&event, label.stream, gate, &mut receipt.refused)?;
        }
        let namer = Namer::new(self, label.stream, label.run, &contents.series, gate)?;
        // The objects may be slow to come, and must not keep a newer parcel waiting.
        drop(newest);

        let slices = slices::read(contents.slices).map_err(broken)?;
        let row_series = contents.rows.tracks.chunk_by(Track::eq).map(|run| run[0].series());
        let Some((slice_ids, row_ids)) =
            namer.find(slices.iter().map(|it| it.series)).zip(namer.find(row_series))
        else {
            return Ok(Outcome::Unnamed);
        };
        let mut upload = self.upload();
        let rows = self.unpack(contents.rows, &row_ids, objects, gate, &mut upload, receipt)?;
        let mut named = Vec::new();
        for (slice, id) in slices.into_iter().zip(slice_ids) {
            match id {
                Ok(id) => named.push((slice, id)),
                Err(cause) => receipt.refused.add(slice.count() as u64, || cause.into()),
            }
        }
        let mut settings = Vec::new();
        for series in contents.series {
            match &namer.introduced[&series.id] {
                Ok(id) => settings.extend(series.settings.map(|it| (*id, replacing(it)))),
                Err(cause) => {
                    receipt.unnamed.push(series.id.0);
                    receipt.refused.add(0, || cause.clone());
                }
            }
        }

        let newest = stream.lock();
        if *newest != own {
            return Err(Error::Invalid("a newer parcel has overtaken this one".into()));
        }
        self.update_settings(&settings)?;
        self.describe_metrics(&contents.metadata)?;
        let receipt = Mutex::new(receipt);
        self.write_slices(&named, &receipt)?;
        self.write_replicated(&rows, upload, &receipt)?;
        if !label.mark.is_empty() {
            shared.wait_for_room_in_catalog()?;
            shared.catalog.writer().put_notes(vec![(mark_name, label.mark)]);
            shared.commit(None)?;
        }
        Ok(Outcome::Stored)
    }

    /// Remembers the streams that lead here, unless what they bring could be an old copy of this store's own data.
    fn admit(&self, label: &Label) -> Result<Option<Outcome>> {
        let (shared, streams) = (&self.shared, || label.upstream.iter().copied().chain([label.stream]));
        {
            let mut kept = shared.journal.kept.lock();
            if kept.peers.values().any(|own| streams().any(|stream| stream == own.stream)) {
                return Ok(Some(Outcome::Circle));
            } else if kept.peers.values().any(|own| own.saved.marks == 0) {
                return Ok(Some(Outcome::Unproven));
            } else if let Some((&stream, peer)) =
                kept.abandoned.iter_mut().find(|own| streams().any(|stream| stream == *own.0))
            {
                if !std::mem::replace(&mut peer.is_logged, true) {
                    tracing::error!(
                        replica = peer.name,
                        "a former replica sends to this store and is refused, since it lacks changes that were made \
                         here; if it has taken over, set this folder aside, and start on an empty one"
                    );
                    peer.has_sent_back = true;
                    let note = peer.note(stream);
                    drop(kept);
                    shared.catalog.writer().put_notes(vec![note]);
                    shared.commit(None)?;
                }
                return Ok(Some(Outcome::Diverged));
            }
        }
        let notes: Vec<_> = {
            let upstream = &mut shared.journal.senders.lock().upstream;
            let new = streams().filter(|&stream| upstream.len() < MAX_UPSTREAM && upstream.insert(stream));
            new.map(|stream| (numbered(UPSTREAM, stream), vec![1])).collect()
        };
        if !notes.is_empty() {
            shared.catalog.writer().put_notes(notes);
            shared.commit(None)?;
        }
        Ok(None)
    }

    fn write_replicated(&self, batch: &Batch, upload: Upload, receipt: &Mutex<&mut Receipt>) -> Result<()> {
        let (written, mut stored) =
            (self.write_with(batch, upload, OnConflict::Overwrite), batch.len() as u64);
        let mut receipt = receipt.lock();
        match written {
            Err(Error::Expired(expired)) => {
                stored -= expired.rows;
                receipt.refused.add(expired.rows, || expired.example);
            }
            written => _ = written?,
        }
        receipt.samples += stored;
        Ok(())
    }

    fn write_slices(
        &self,
        mut slices: &[(Slice<'_>, SeriesId)],
        receipt: &Mutex<&mut Receipt>,
    ) -> Result<()> {
        let mut parts = Vec::new();
        while !slices.is_empty() {
            let fits = |sum: &mut usize, (slice, _): &(Slice<'_>, _)| {
                (std::mem::replace(sum, *sum + slice.count()) < SAMPLES_A_WRITE).then_some(())
            };
            parts.extend(slices.split_off(..slices.iter().scan(0, fits).count()));
        }
        let write = |part: &&[_]| {
            let mut batch = Batch::default();
            slices::decode(part, &mut Decoder::default(), &mut batch)
                .map_err(|Malformed(cause)| broken(cause))?;
            self.write_replicated(&batch, self.upload(), receipt)
        };
        crate::on_threads(MAX_WRITERS, &parts, write).map(drop)
    }

    /// Makes a batch of this store's from the sender's. `ids` has one for each run of a track.
    fn unpack(
        &self,
        mut sent: Batch,
        ids: &[Result<SeriesId, &str>],
        objects: &mut dyn BufRead,
        gate: &dyn Gate,
        upload: &mut Upload,
        receipt: &mut Receipt,
    ) -> Result<Batch> {
        if sent.samples.compounds().is_empty() && ids.iter().all(Result::is_ok) {
            for (run, &id) in sent.tracks.chunk_by_mut(Track::eq).zip(ids.iter().flatten()) {
                run.fill(Track::samples(id));
            }
            return Ok(sent);
        }
        let (view, mut batch) = (self.shared.catalog.view(), Batch::default());
        let groups = self.shared.retention.policy().groups(&view)?;
        let ids =
            sent.tracks.chunk_by(Track::eq).zip(ids).flat_map(|(run, id)| std::iter::repeat_n(id, run.len()));
        for (id, mut sample) in ids.zip(sent.samples.iter()) {
            let checked = match (*id, check(&sample.value, gate)) {
                (Err(cause), _) => Err(cause.to_owned()),
                (Ok(id), Err(cause)) => Err(format!("{} at {}: {cause}", view.name(id)?, sample.time)),
                (Ok(id), Ok(())) => Ok(id),
            };
            if let Value::Object(object) = &sample.value
                && let ObjectBody::Packed { size_bytes, .. } = object.body
            {
                let mut bytes = objects.take(size_bytes);
                match checked {
                    Ok(id) => {
                        upload.keep(groups.keep(id));
                        sample.value = read_streamed(object, sample.time, &mut bytes, upload)?;
                    }
                    Err(_) => _ = io::copy(&mut bytes, &mut io::sink()).map_err(broken)?,
                }
            }
            match checked {
                Ok(id) => batch.push(id, sample.time, sample.value, sample.quality),
                Err(cause) => receipt.refused.add(1, || cause),
            }
        }
        Ok(batch)
    }
}

fn check(value: &Value, gate: &dyn Gate) -> Result<(), String> {
    match value {
        Value::Object(object) if object.content_type == LONG_TEXT => {
            match (object.body.size_bytes(), gate.max_text_bytes()) {
                (bytes, limit) if bytes > limit => {
                    Err(format!("the text is over the limit of {limit} bytes"))
                }
                _ => Ok(()),
            }
        }
        _ if value.kind().is_scalar() => Ok(()),
        _ => gate.check_value(value),
    }
}

/// Gives the object with its bytes in the upload, or the text that it stands for.
fn read_streamed(
    object: &Object,
    time: Timestamp,
    bytes: &mut dyn BufRead,
    upload: &mut Upload,
) -> Result<Value> {
    let (value, found) = if object.content_type == LONG_TEXT {
        let text = io::read_to_string(bytes).map_err(broken)?;
        let found = crate::object::hash(text.as_bytes());
        (Value::Text(text.into()), found)
    } else {
        upload.begin(time, Some(object.body.size_bytes()));
        while let some @ [_, ..] = bytes.fill_buf().map_err(broken)? {
            let length = some.len();
            upload.write(some)?;
            bytes.consume(length);
        }
        let body = upload.end();
        let found = match &body {
            ObjectBody::Packed { hash, .. } => *hash,
            ObjectBody::Inline(bytes) => crate::object::hash(bytes),
            ObjectBody::Sliced { .. } => unreachable!("an upload gives no body in a slice"),
        };
        (with_body(object, body), found)
    };
    let is_whole = matches!(object.body, ObjectBody::Packed { hash, .. } if hash == found);
    is_whole.then_some(value).ok_or_else(|| broken("an object's bytes are cut short or have changed"))
}

/// The changes that make any settings these.
fn replacing(settings: Settings) -> Settings {
    let [unit, description, alias] =
        [settings.unit, settings.description, settings.alias].map(|it| Some(it.unwrap_or_default()));
    let [tags, attributes] =
        [settings.tags, settings.attributes].map(|pairs| Some(pairs.unwrap_or_default()));
    Settings { unit, description, alias, tags, attributes, source: None, ..settings }
}
