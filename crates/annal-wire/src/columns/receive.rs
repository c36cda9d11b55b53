//! Stores a request. All of it is read before any is stored, in one commit.

use std::ops::Range;

use annal_codec::Malformed;
use annal_codec::raw::Reader;
use annal_model::{Kind, METRIC_NAME, Quality, Samples, Settings, Tag, Timestamp, TreePath, Value};
use annal_store::{Batch, Name, NameHash, Naming, Store, Unnamed};

use super::{
    BY_LABELS, BY_PATH, MAGIC, MAX_SAMPLES, MAX_SERIES, OWN_TIMES, SAME_TIMES, SeriesName, VERSION, pairs,
};
use crate::intake::{LabelFault, Limits, MAX_ITEM_BYTES, Outcome};
use crate::native::Error;
use crate::refusals::abridged;

const PROTOCOL: u8 = 16;
const MAX_SETTING_BYTES: usize = 64 << 10;

struct Entry<'a> {
    /// It is read only if the store does not know its hash.
    name: &'a [u8],
    rows: Range<usize>,
}

#[derive(Default)]
struct Request<'a> {
    entries: Vec<Entry<'a>>,
    /// By the index of their entry.
    settings: Vec<(usize, Settings)>,
    samples: Samples,
    /// Those of the last entry.
    times: Vec<Timestamp>,
}

/// Why a request cannot be read.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("{0} is over the limit of {1} {2}")]
    OverLimit(&'static str, usize, &'static str),
    #[error(transparent)]
    Histogram(#[from] annal_model::InvalidHistogram),
}

/// Returns once a request's samples and settings are durable. A series that is refused costs only its own.
pub fn write_columns(store: &Store, body: &[u8], limits: &Limits) -> Result<Outcome, Error> {
    let mut reader = match body.strip_prefix(MAGIC) {
        Some([VERSION, rest @ ..]) => Reader::new(rest),
        Some([other, ..]) => {
            return Err(Error::Invalid(format!(
                "the body has version {other}, and this server reads {VERSION}"
            )));
        }
        _ => return Err(Error::Invalid("the body does not start with ANCO and a version".into())),
    };
    let mut request = Request::default();
    while !reader.is_empty() {
        request.read_entry(&mut reader).map_err(|fault| {
            let (index, offset) = (request.entries.len(), body.len() - reader.rest().len());
            Error::Invalid(format!("series {index}, at byte {offset}: {fault}"))
        })?;
    }
    let Request { entries, settings, mut samples, .. } = request;

    let hashes: Vec<_> = entries.iter().map(|entry| store.hasher().hash(PROTOCOL, entry.name)).collect();
    let mut names = Names {
        store,
        limits,
        entries: &entries,
        hashes: &hashes,
        outcome: Outcome::default(),
        failure: None,
    };
    let mut ids = Vec::new();
    store.resolve(&hashes, &mut names, &mut ids)?;
    names.failure.map_or(Ok(()), Err)?;
    let settings = settings.into_iter().filter_map(|(index, settings)| Some((ids[index]?, settings)));
    store.update_settings(&settings.collect::<Vec<_>>())?;

    let named = || entries.iter().zip(&ids).filter_map(|(entry, &id)| Some((id?, entry.rows.clone())));
    if ids.contains(&None) {
        let all = std::mem::take(&mut samples);
        named().for_each(|(_, rows)| samples.extend_from(&all, rows));
    }
    let histograms =
        samples.compounds().iter().filter(|value| value.kind() == Kind::Histogram).count() as u64;
    let mut outcome = Outcome { samples: samples.len() as u64 - histograms, histograms, ..names.outcome };
    let runs = named().scan(0, |end, (id, rows)| {
        *end += rows.len();
        Some((id, *end))
    });
    outcome.store(store, &mut Batch::from_runs(runs, samples))?;
    Ok(outcome)
}

impl<'a> Request<'a> {
    fn read_entry(&mut self, reader: &mut Reader<'a>) -> Result<(), Fault> {
        let (name, settings) = (reader.bytes()?, read_settings(reader)?);
        let rows = self.samples.len()..self.samples.len() + reader.count()?;
        if rows.end > MAX_SAMPLES {
            return Err(Fault::OverLimit("the request", MAX_SAMPLES, "samples"));
        } else if self.entries.len() == MAX_SERIES {
            return Err(Fault::OverLimit("the request", MAX_SERIES, "series"));
        }
        self.read_times(reader, rows.len())?;
        while self.samples.len() < rows.end {
            self.read_values(reader, self.samples.len() - rows.start)?;
        }
        self.settings.extend(settings.map(|settings| (self.entries.len(), settings)));
        self.entries.push(Entry { name, rows });
        Ok(())
    }

    fn read_times(&mut self, reader: &mut Reader, rows: usize) -> Result<(), Malformed> {
        match reader.byte()? {
            SAME_TIMES if self.times.len() == rows => return Ok(()),
            OWN_TIMES => self.times.clear(),
            _ => return Err(Malformed("its times are neither its own nor those of the series before")),
        }
        let mut time = 0i64;
        while self.times.len() < rows {
            let (run, step) = (read_run(reader, rows - self.times.len())?, reader.nanos()?);
            self.times.extend((0..run).map(|_| {
                time = time.wrapping_add(step);
                Timestamp(time)
            }));
        }
        Ok(())
    }

    /// Reads the run that starts at the entry's row `first`.
    fn read_values(&mut self, reader: &mut Reader, first: usize) -> Result<(), Fault> {
        let times = &self.times[first..first + read_run(reader, self.times.len() - first)?];
        let kind = Kind::ALL.get(usize::from(reader.byte()?)).filter(|&&kind| kind <= Kind::Histogram);
        let kind = *kind.ok_or(Malformed("a value is an object, an exemplar or of no known kind"))?;
        let quality =
            Quality(reader.varint()?.try_into().map_err(|_| Malformed("a quality exceeds 32 bits"))?);
        if kind.is_scalar() {
            let words = reader.take(8 * times.len())?.as_chunks().0.iter().copied().map(u64::from_le_bytes);
            let is_canonical =
                |bits| Value::from_scalar_bits(kind, bits).and_then(|it| it.scalar_bits()) == Some(bits);
            if kind >= Kind::Bool && !words.clone().all(is_canonical) {
                return Err(Malformed("a boolean is not 0 or 1, or an absent value is not 0").into());
            }
            return self.samples.extend_scalars(Tag { kind, quality }, |all_times, bits| {
                all_times.extend_from_slice(times);
                bits.extend(words);
                Ok(())
            });
        }
        for &time in times {
            if reader.rest().first() != Some(&(kind as u8)) {
                return Err(Malformed("a value is not of its run's kind").into());
            }
            let (bytes_before, value) = (reader.rest().len(), reader.value()?);
            let bytes = match &value {
                Value::Text(text) => text.len(),
                Value::Histogram(histogram) => {
                    histogram.validate().map(|()| bytes_before - reader.rest().len())?
                }
                _ => 0,
            };
            if bytes > MAX_ITEM_BYTES {
                return Err(Fault::OverLimit("a value", MAX_ITEM_BYTES, "bytes"));
            }
            self.samples.push(time, value, quality);
        }
        Ok(())
    }
}

fn read_run(reader: &mut Reader, rows_left: usize) -> Result<usize, Malformed> {
    let run = usize::try_from(reader.varint()?).ok().filter(|run| (1..=rows_left).contains(run));
    run.ok_or(Malformed("a run is empty, or longer than its series"))
}

fn read_settings(reader: &mut Reader) -> Result<Option<Settings>, Fault> {
    let given = match reader.byte()? {
        0 => return Ok(None),
        given @ ..16 => given,
        _ => return Err(Malformed("it has a setting that this server does not know").into()),
    };
    let mut text = |bit: u8| match (given & bit != 0).then(|| reader.text()).transpose()? {
        Some(text) if text.len() > MAX_SETTING_BYTES => {
            Err(Fault::OverLimit("a setting", MAX_SETTING_BYTES, "bytes"))
        }
        text => Ok(text.map(str::to_owned)),
    };
    let (unit, description) = (text(1)?, text(2)?);
    let mut flag = |bit: u8| (given & bit != 0).then(|| reader.byte().map(|byte| byte != 0)).transpose();
    Ok(Some(Settings { unit, description, stepped: flag(4)?, hold: flag(8)?, ..Settings::default() }))
}

fn read_name(bytes: &[u8], limits: &Limits) -> Result<SeriesName, Box<dyn std::error::Error>> {
    let mut reader = Reader::new(bytes);
    match reader.byte()? {
        BY_PATH => Ok(SeriesName::Path(reader.text()?.parse::<TreePath>()?)),
        BY_LABELS => {
            let mut labels = Vec::new();
            // One more than the limit is enough to refuse it.
            while !reader.is_empty() && labels.len() <= limits.max_labels {
                labels.push((reader.text()?.to_owned(), reader.text()?.to_owned()));
            }
            Ok(SeriesName::Labels(labels))
        }
        _ => Err("its name is neither a path nor labels".into()),
    }
}

struct Names<'a> {
    store: &'a Store,
    limits: &'a Limits,
    entries: &'a [Entry<'a>],
    hashes: &'a [NameHash],
    outcome: Outcome,
    failure: Option<annal_store::Error>,
}

impl Names<'_> {
    fn refuse(&mut self, index: usize, reason: &'static str, cause: impl std::fmt::Display) {
        let entry = &self.entries[index];
        self.outcome.refusals.add(reason, entry.rows.len() as u64, || {
            match read_name(entry.name, self.limits) {
                Ok(name) => format!("{}: {}", abridged(name), abridged(cause)),
                Err(_) => format!("series {index}: {}", abridged(cause)),
            }
        });
    }
}

impl Naming for Names<'_> {
    fn labels(&mut self, index: usize, name: &mut Name) -> Option<NameHash> {
        let read = read_name(self.entries[index].name, self.limits);
        let labels = match read.map_err(|cause| self.refuse(index, "invalid_labels", cause)).ok()? {
            SeriesName::Labels(labels) => labels,
            SeriesName::Path(path) => {
                let labels = self.store.labels_at(&path).map_err(|error| match error {
                    annal_store::Error::Invalid(cause) => self.refuse(index, "invalid_labels", cause),
                    annal_store::Error::Forbidden(_) => self.refuse(index, "forbidden", Unnamed::Forbidden),
                    error => self.failure = Some(error),
                });
                pairs(&labels.ok()?)
            }
        };
        let labels = || labels.iter().map(|(name, value)| (&**name, &**value));
        let has_metric = labels().any(|(name, value)| name == METRIC_NAME && !value.is_empty());
        let checked =
            self.limits.check_all(labels()).and(has_metric.then_some(()).ok_or(LabelFault::NoMetricName));
        checked.map_err(|fault| self.refuse(index, fault.reason(), fault)).ok()?;
        name.extend(labels());
        Some(self.hashes[index])
    }

    fn refused(&mut self, index: usize, why: Unnamed) {
        let fault = LabelFault::from(why);
        self.refuse(index, fault.reason(), fault);
    }
}
