//! Receives `{"series":[...]}`. All of it is read and checked before any is stored, in one commit.

use std::borrow::Cow;

use annal_model::{Kind, Labels, METRIC_NAME, Samples, Settings, TreePath, Value};
use annal_store::{Batch, Name, NameHash, Naming, OnConflict, Store, Unnamed};

use super::cursor::{Cursor, Invalid, Parsed};
use super::sample::{SampleReader, once, read_type, unknown};
use crate::intake::{LabelFault, Limits, Outcome};
use crate::refusals::{Refusals, abridged};

const PATH_PROTOCOL: u8 = 8;
const LABELS_PROTOCOL: u8 = 9;
const MAX_SETTING_BYTES: usize = 64 << 10;

/// Why no sample of a request was stored.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("nothing is stored: {0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] annal_store::Error),
}

/// One member of `series`. Its names are left as JSON, and read when the store does not know their hash.
struct Entry<'a> {
    path: Option<Cursor<'a>>,
    labels: Option<Cursor<'a>>,
    /// The index after that of its last sample.
    samples_end: usize,
}

struct Request<'a> {
    store: &'a Store,
    limits: &'a Limits,
    hashes: Vec<NameHash>,
    entries: Vec<Entry<'a>>,
    /// By the index of their entry.
    settings: Vec<(usize, Settings)>,
    samples: Samples,
    sample_reader: SampleReader<'a>,
    /// Whether unknown names are only checked, and not yet given to the store.
    only_checks: bool,
    failure: Option<Error>,
    refusals: Refusals,
}

/// Returns once all of a request's samples and settings are durable.
pub fn write_points(store: &Store, json: &[u8], limits: &Limits) -> Result<Outcome, Error> {
    write_points_with(store, json, limits, ObjectRules::default())
}

/// What a request's objects may be, and do.
#[derive(Clone, Copy)]
pub struct ObjectRules {
    /// The size of the largest.
    pub max_bytes: u64,
    /// What becomes of one whose time is taken.
    pub on_conflict: OnConflict,
}

impl Default for ObjectRules {
    fn default() -> Self {
        Self { max_bytes: annal_store::MAX_OBJECT_BYTES, on_conflict: OnConflict::Refuse }
    }
}

/// Like [`write_points`], with other rules for objects.
pub fn write_points_with(
    store: &Store,
    json: &[u8],
    limits: &Limits,
    rules: ObjectRules,
) -> Result<Outcome, Error> {
    let json = simdutf8::compat::from_utf8(json)
        .map_err(|cause| Error::Invalid(format!("the body has an {cause}")))?;

    let mut request = Request {
        store,
        limits,
        hashes: Vec::new(),
        entries: Vec::new(),
        settings: Vec::new(),
        samples: Samples::default(),
        sample_reader: SampleReader::default(),
        only_checks: true,
        failure: None,
        refusals: Refusals::default(),
    };
    request.read(Cursor::new(json)).map_err(|Invalid(invalid)| {
        let (cause, offset) = (invalid.0, json.len() - invalid.1);
        Error::Invalid(format!("series[{}], at byte {offset}: {cause}", request.entries.len()))
    })?;
    let is_too_large =
        |value: &Value| matches!(value, Value::Object(object) if object.body.size_bytes() > rules.max_bytes);
    if request.samples.compounds().iter().any(is_too_large) {
        return Err(invalid(format_args!("an object is over the limit of {} bytes", rules.max_bytes)));
    }
    let (hashes, mut ids) = (request.hashes.clone(), Vec::new());
    for only_checks in [true, false] {
        request.only_checks = only_checks;
        store.resolve(&hashes, &mut request, &mut ids)?;
        request.failure.take().map_or(Ok(()), Err)?;
        if ids.iter().all(Option::is_some) {
            break;
        }
    }
    let Request { entries, settings, mut samples, refusals, .. } = request;
    let settings = settings.into_iter().filter_map(|(entry, settings)| Some((ids[entry]?, settings)));
    store.update_settings(&settings.collect::<Vec<_>>())?;
    let (mut runs, mut start) = (Vec::with_capacity(entries.len()), 0);
    let unsifted = (!refusals.is_empty()).then(|| std::mem::take(&mut samples));
    for (id, entry) in ids.iter().zip(&entries) {
        let rows = std::mem::replace(&mut start, entry.samples_end)..entry.samples_end;
        let Some(id) = *id else { continue };
        unsifted.iter().for_each(|all| samples.extend_from(all, rows.clone()));
        runs.push((id, samples.len().min(rows.end)));
    }

    let histograms =
        samples.compounds().iter().filter(|value| value.kind() == Kind::Histogram).count() as u64;
    let mut outcome =
        Outcome { samples: samples.len() as u64 - histograms, histograms, refusals, ..Outcome::default() };
    outcome.settle(store.write_with(
        &Batch::from_runs(runs.into_iter(), samples),
        store.upload(),
        rules.on_conflict,
    ))?;
    Ok(outcome)
}

impl<'a> Request<'a> {
    fn read(&mut self, mut cursor: Cursor<'a>) -> Parsed<()> {
        let mut series = None;
        cursor.object(|cursor, name| match name {
            "series" => cursor
                .list(|cursor| self.read_entry(cursor))
                .and_then(|()| once(cursor, name, &mut series, ())),
            _ => unknown(cursor, name, "the body has only series"),
        })?;
        match (series, cursor.peek()) {
            (None, _) => Err(cursor.invalid(r#"the body needs "series""#)),
            (_, Some(_)) => Err(cursor.invalid("the body goes on after its closing }")),
            _ => Ok(()),
        }
    }

    #[inline]
    fn read_entry(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (mut path, mut labels, mut declared, mut samples) = (None, None, None, None);
        let (first_sample, mut settings) = (self.samples.len(), None::<Settings>);
        let (hasher, mut hash) = (self.store.hasher(), NameHash::default());
        // The samples are read on the guess that no type follows them.
        let mut guess = Ok(());
        cursor.object(
            #[inline(always)]
            |cursor, name| match name {
                "path" => {
                    let start = *cursor;
                    hash = hash.then(hasher.hash(PATH_PROTOCOL, cursor.text()?.as_bytes()));
                    once(cursor, name, &mut path, start)
                }
                "labels" => {
                    let start = *cursor;
                    cursor.object(|cursor, _| cursor.text().map(drop))?;
                    hash = hash.then(hasher.hash(LABELS_PROTOCOL, cursor.since(start).as_bytes()));
                    once(cursor, name, &mut labels, start)
                }
                "samples" => {
                    let start = *cursor;
                    if let Err(invalid) = self.read_samples(cursor, declared) {
                        *cursor = start;
                        if declared.is_some() || cursor.token().is_err() {
                            return Err(invalid);
                        }
                        guess = Err(invalid);
                    }
                    once(cursor, name, &mut samples, (start, declared))
                }
                "type" => read_type(cursor).and_then(|read| once(cursor, name, &mut declared, read)),
                // A page of history says where the next one starts.
                "next" => cursor.text().map(drop),
                _ => read_setting(cursor, name, settings.get_or_insert_default()),
            },
        )?;
        match samples {
            Some((mut start, guessed)) if guessed != declared => {
                self.samples.truncate(first_sample);
                self.read_samples(&mut start, declared)?;
            }
            _ => guess?,
        }
        if path.is_none() && labels.is_none() {
            return Err(cursor.invalid("a series needs its path or its labels"));
        }
        self.settings.extend(settings.map(|settings| (self.entries.len(), settings)));
        self.hashes.push(hash);
        self.entries.push(Entry { path, labels, samples_end: self.samples.len() });
        Ok(())
    }

    fn read_samples(&mut self, cursor: &mut Cursor<'a>, declared: Option<Kind>) -> Parsed<()> {
        cursor.list(|cursor| {
            let sample = self.sample_reader.read(cursor, declared)?;
            self.samples.push(sample.time, sample.value, sample.quality);
            Ok(())
        })
    }

    /// An entry's labels, in the order sent.
    fn labels_of(&self, entry: &Entry<'a>) -> Result<Vec<(String, Cow<'a, str>)>, Error> {
        let path =
            entry.path.map(|mut cursor| cursor.text().expect("it was read before").parse::<TreePath>());
        let path = path.transpose().map_err(invalid)?;
        let mut sent = Vec::new();
        if let Some(mut cursor) = entry.labels {
            let read = cursor.object(|cursor, name| {
                let value = cursor.text()?;
                self.limits.check(sent.len(), name, &value).map_err(|fault| cursor.invalid(fault))?;
                sent.push((name.to_owned(), value));
                Ok(())
            });
            read.map_err(|Invalid(cause)| invalid(cause.0))?;
            let labels =
                Labels::new(sent.iter().map(|(name, value)| (&**name, &**value))).map_err(invalid)?;
            labels.get(METRIC_NAME).ok_or_else(|| invalid(LabelFault::NoMetricName))?;
            // A labelled series may lie elsewhere under root.sgN on the server that it was read from.
            if let Some(path) =
                path.filter(|path| !path.is_labelled() && path.point_labels().as_ref() != Some(&labels))
            {
                return Err(invalid(format_args!(
                    "its labels are not those of {}; give only one of the two",
                    abridged(path)
                )));
            }
        } else if let Some(path) = path {
            let labels = self.store.labels_at(&path)?;
            self.limits.check_all(labels.iter()).map_err(invalid)?;
            sent.extend(labels.iter().map(|(name, value)| (name.to_owned(), value.to_owned().into())));
        }
        Ok(sent)
    }

    fn fail(&mut self, index: usize, error: Error) {
        self.failure.get_or_insert_with(|| match error {
            Error::Invalid(cause) | Error::Store(annal_store::Error::Invalid(cause)) => {
                Error::Invalid(format!("series[{index}]: {}", abridged(cause)))
            }
            error => error,
        });
    }
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

#[cold]
fn read_setting(cursor: &mut Cursor, name: &str, settings: &mut Settings) -> Parsed<()> {
    let text = |cursor: &mut Cursor| match cursor.text()? {
        text if text.len() <= MAX_SETTING_BYTES => Ok(text.into_owned()),
        _ => Err(cursor.invalid(format_args!("{name} is over the limit of {MAX_SETTING_BYTES} bytes"))),
    };
    match name {
        "unit" => text(cursor).and_then(|read| once(cursor, name, &mut settings.unit, read)),
        "description" => text(cursor).and_then(|read| once(cursor, name, &mut settings.description, read)),
        "stepped" => cursor.deserialize().and_then(|read| once(cursor, name, &mut settings.stepped, read)),
        "hold" => cursor.deserialize().and_then(|read| once(cursor, name, &mut settings.hold, read)),
        _ => unknown(
            cursor,
            name,
            "a series has path, labels, samples, type, unit, description, stepped and hold",
        ),
    }
}

impl Naming for Request<'_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        if self.failure.is_some() {
            return None;
        }
        let labels = self.labels_of(&self.entries[index]).map_err(|error| self.fail(index, error)).ok()?;
        let labels = labels.iter().map(|(name, value)| (&**name, &**value));
        // The store would refuse it too, but only after it has created the request's other series.
        if self.only_checks
            && self.store.confinement().is_some()
            && !self.store.allows(&Labels::new(labels.clone()).ok()?)
        {
            self.fail(index, annal_store::Error::Forbidden(format!("series[{index}]")).into());
        }
        name.extend(labels);
        (!self.only_checks).then(|| self.hashes[index])
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        let has_objects = || self.samples.compounds().iter().any(|value| value.kind() == Kind::Object);
        if !matches!(why, Unnamed::ActiveSeries(_))
            || (self.refusals.is_empty() && (self.failure.is_some() || has_objects()))
        {
            return self.fail(index, invalid(why));
        }
        // That is no mistake of the sender's, so it must not cost the other series their samples.
        let start = index.checked_sub(1).map_or(0, |previous| self.entries[previous].samples_end);
        let (samples, fault) = (self.entries[index].samples_end - start, LabelFault::from(why));
        self.refusals.add(fault.reason(), samples.max(1) as u64, || format!("series[{index}]: {fault}"));
    }
}
