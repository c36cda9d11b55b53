//! Where the two versions differ: how a message names its labels, and where metadata travels.

use annal_codec::Malformed;
use annal_model::{METRIC_NAME, MetricMetadata, MetricType};
use annal_store::{NameHash, NameHasher};

use super::fields::{Field, Fields, last_sample};
use super::{Fault, Limits};
use crate::intake::LabelFault;

/// In both versions, of a series and of an exemplar.
pub(super) const LABELS: u64 = 1;
pub(super) const SAMPLES: u64 = 2;
/// Symbols cost memory out of proportion to their bytes.
const MAX_SYMBOLS: usize = 2_000_000;

/// The ways of naming a series, which must not share a hash.
const V1_LABELS: u8 = 1;
const V1_INTERLEAVED: u8 = 2;
const V2_SYMBOLS: u8 = 3;

pub(super) type LabelList<'a> = Vec<(&'a str, &'a str)>;

/// What a series has apart from its labels.
#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// Only this value, at this Unix millisecond.
    Sample(f64, i64),
    /// These fields, of which so many are samples, histograms and exemplars.
    Fields(&'a [u8], u64),
}

impl Content<'_> {
    pub fn items(self) -> u64 {
        if let Self::Fields(_, items) = self { items } else { 1 }
    }
}

/// What a first look at a series' message finds.
pub(super) struct Outline<'a> {
    pub hash: NameHash,
    pub content: Content<'a>,
    /// Faulty metadata is no reason to refuse the samples beside it.
    pub metadata_fault: Option<Box<Fault>>,
}

pub(super) trait Dialect<'a> {
    /// Field numbers: of the request's series, and of a series' other items.
    const SERIES: u64;
    const HISTOGRAMS: u64;
    const EXEMPLARS: u64;
    /// The other version's field for series. Taken for this version, its request would look empty.
    const FOREIGN_SERIES: u64;

    /// Checks a field of the request, and gives its message if it is a series.
    #[inline(always)]
    fn series(number: u64, field: Field<'a>) -> Result<Option<&'a [u8]>, Malformed> {
        if number == Self::FOREIGN_SERIES {
            return Err(Malformed("its fields are not those of the version that its Content-Type names"));
        }
        (number == Self::SERIES).then(|| field.bytes()).transpose()
    }

    fn outline(&mut self, series: &'a [u8]) -> Result<Outline<'a>, Fault>;

    /// A quicker outline, which is right if the store knows its hash.
    fn guess_outline(&self, _series: &'a [u8]) -> Option<(NameHash, Content<'a>)> {
        None
    }

    /// Visits the raw name and value of each label of a series or an exemplar.
    fn each_label(
        &self,
        message: &'a [u8],
        visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault>;

    /// The values of two of a series' labels, empty where it lacks one. Nothing if it is malformed.
    #[inline(always)]
    fn values_of(&self, series: &'a [u8], names: [&[u8]; 2]) -> Option<[&'a [u8]; 2]> {
        self.values_among_all(series, names)
    }

    /// [`Self::values_of`], by visiting every label.
    fn values_among_all(&self, series: &'a [u8], names: [&[u8]; 2]) -> Option<[&'a [u8]; 2]> {
        let mut values = [&[][..]; 2];
        let note = |name: &[u8], value| {
            values.iter_mut().zip(names).filter(|it| it.1 == name).for_each(|it| *it.0 = value);
            Ok(())
        };
        self.each_label(series, note).ok().map(|()| values)
    }

    /// Reads a field of the request that is no series.
    fn other_field(&mut self, _number: u64, _field: Field<'a>) -> Result<(), Fault> {
        Ok(())
    }

    /// The metadata found since this was last emptied.
    fn descriptions(&mut self) -> &mut Vec<MetricMetadata<&'a str>>;

    /// Appends the labels of a series or an exemplar, if they are within the limits.
    fn labels(&self, message: &'a [u8], limits: &Limits, out: &mut LabelList<'a>) -> Result<(), Fault> {
        self.each_label(message, |name, value| {
            let (name, value) = (text(name)?, text(value)?);
            limits.check(out.len(), name, value)?;
            out.push((name, value));
            Ok(())
        })
    }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str, Fault> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Fault::NotUtf8)
}

fn description<'a>(
    metric: &'a [u8],
    metric_type: u64,
    help: &'a [u8],
    unit: &'a [u8],
) -> Result<MetricMetadata<&'a str>, Fault> {
    // A type from a later version of the protocol is one that annal does not know.
    let metric_type = MetricType::ALL.get(metric_type as usize).copied().unwrap_or_default();
    if metric.len() + help.len() + unit.len() > super::MAX_METADATA_BYTES {
        return Err(Fault::LongMetadata);
    }
    Ok(MetricMetadata { metric: text(metric)?, metric_type, help: text(help)?, unit: text(unit)? })
}

pub(super) struct V1<'a, 's> {
    hasher: &'s NameHasher,
    descriptions: Vec<MetricMetadata<&'a str>>,
}

impl<'a, 's> V1<'a, 's> {
    pub fn new(hasher: &'s NameHasher) -> Self {
        Self { hasher, descriptions: Vec::new() }
    }
}

impl<'a> Dialect<'a> for V1<'a, '_> {
    const SERIES: u64 = 1;
    const EXEMPLARS: u64 = 3;
    const HISTOGRAMS: u64 = 4;
    const FOREIGN_SERIES: u64 = V2::SERIES;

    /// Most series end in their only sample. If what comes before that was all labels once, it is now.
    #[inline(always)]
    fn guess_outline(&self, series: &'a [u8]) -> Option<(NameHash, Content<'a>)> {
        let (sample_bytes, value, millis) = last_sample(series)?;
        let hash = self.hasher.hash(V1_LABELS, &series[..series.len() - sample_bytes]);
        Some((hash, Content::Sample(value, millis)))
    }

    #[inline(always)]
    fn outline(&mut self, series: &'a [u8]) -> Result<Outline<'a>, Fault> {
        let (mut fields, mut after_labels, mut items) = (Fields::new(series), series, 0);
        let (mut naming_bytes, mut labels_come_first) = (0, true);
        while let Some((number, _)) = fields.next()? {
            if number != LABELS {
                items += u64::from(number <= Self::HISTOGRAMS);
                labels_come_first = false;
                continue;
            }
            // Where other fields lie between labels, they are hashed too, which only costs a miss.
            naming_bytes = series.len() - fields.rest().len();
            if labels_come_first {
                after_labels = fields.rest();
            }
        }
        let protocol =
            if naming_bytes + after_labels.len() == series.len() { V1_LABELS } else { V1_INTERLEAVED };
        Ok(Outline {
            hash: self.hasher.hash(protocol, &series[..naming_bytes]),
            content: Content::Fields(after_labels, items),
            metadata_fault: None,
        })
    }

    fn each_label(
        &self,
        message: &'a [u8],
        mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut fields = Fields::new(message);
        while let Some((number, field)) = fields.next()? {
            if number == LABELS {
                let (mut parts, mut label) = (Fields::new(field.bytes()?), [&[][..]; 2]);
                while let Some((number, part)) = parts.next()? {
                    if let Some(slot) = label.get_mut(number as usize - 1) {
                        *slot = part.bytes()?;
                    }
                }
                visit(label[0], label[1])?;
            }
        }
        Ok(())
    }

    /// Looks into a label only if its name has the length of one that is wanted.
    #[inline(always)]
    fn values_of(&self, series: &'a [u8], names: [&[u8]; 2]) -> Option<[&'a [u8]; 2]> {
        const FIRST_FIELD: u8 = 0x0a;
        const SECOND_FIELD: u8 = 0x12;
        let (mut rest, mut values) = (series, [&[][..]; 2]);
        while let &[FIRST_FIELD, len @ ..0x80, FIRST_FIELD, name_len @ ..0x80, ..] = rest {
            let label;
            (label, rest) = rest.split_at_checked(2 + usize::from(len))?;
            for (value, name) in values.iter_mut().zip(names).filter(|it| it.1.len() == usize::from(name_len))
            {
                match label.get(4..)?.strip_prefix(name) {
                    None => {}
                    Some([SECOND_FIELD, len, bytes @ ..]) if bytes.len() == usize::from(*len) => {
                        *value = bytes
                    }
                    Some(_) => return self.values_among_all(series, names),
                }
            }
        }
        // A long label, or one that follows a sample, ends the quick way.
        let is_only_a_sample =
            matches!(rest, [SECOND_FIELD, len, sample @ ..] if sample.len() == usize::from(*len));
        if is_only_a_sample { Some(values) } else { self.values_among_all(series, names) }
    }

    fn other_field(&mut self, number: u64, field: Field<'a>) -> Result<(), Fault> {
        const METADATA: u64 = 3;
        if number != METADATA {
            return Ok(());
        }
        let mut fields = Fields::new(field.bytes()?);
        let (mut metric_type, [mut metric, mut help, mut unit]) = (0, [&[][..]; 3]);
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => metric_type = field.varint()?,
                2 => metric = field.bytes()?,
                4 => help = field.bytes()?,
                5 => unit = field.bytes()?,
                _ => {}
            }
        }
        if metric.is_empty() {
            return Err(LabelFault::NoMetricName.into());
        }
        self.descriptions.push(description(metric, metric_type, help, unit)?);
        Ok(())
    }

    fn descriptions(&mut self) -> &mut Vec<MetricMetadata<&'a str>> {
        &mut self.descriptions
    }
}

pub(super) struct V2<'a, 's> {
    hasher: &'s NameHasher,
    symbols: Vec<&'a [u8]>,
    /// A series is named by the hashes of its symbols, since their numbers differ between requests.
    symbol_hashes: Vec<NameHash>,
    name: Vec<NameHash>,
    metric_name_hash: NameHash,
    max_labels: usize,
    /// For each symbol, the metadata last given to the metric of that name.
    described: Vec<&'a [u8]>,
    descriptions: Vec<MetricMetadata<&'a str>>,
}

impl<'a, 's> V2<'a, 's> {
    pub fn new(hasher: &'s NameHasher, request: &'a [u8], limits: &Limits) -> Result<Self, Malformed> {
        const SYMBOLS: u64 = 4;
        let (mut fields, mut symbols) = (Fields::new(request), Vec::new());
        while let Some((number, field)) = fields.next()? {
            match number {
                SYMBOLS if symbols.len() == MAX_SYMBOLS => {
                    return Err(Malformed("it has over 2,000,000 symbols"));
                }
                SYMBOLS => symbols.push(field.bytes()?),
                _ => {}
            }
        }
        if symbols.first().is_some_and(|first| !first.is_empty()) {
            return Err(Malformed("its first symbol is not the empty string"));
        }
        Ok(Self {
            hasher,
            symbol_hashes: symbols.iter().map(|symbol| hasher.hash(V2_SYMBOLS, symbol)).collect(),
            name: Vec::new(),
            max_labels: limits.max_labels,
            metric_name_hash: hasher.hash(V2_SYMBOLS, METRIC_NAME.as_bytes()),
            described: vec![&[]; symbols.len()],
            descriptions: Vec::new(),
            symbols,
        })
    }

    fn symbol(&self, reference: u64) -> Result<&'a [u8], Fault> {
        self.symbols.get(reference as usize).copied().ok_or(Fault::NoSuchSymbol(reference))
    }

    #[cold]
    fn describe(&mut self, metric: usize, metadata: &'a [u8], is_classic: bool) -> Result<(), Fault> {
        let (mut fields, mut metric_type, [mut help, mut unit]) = (Fields::new(metadata), 0, [&[][..]; 2]);
        while let Some((number, field)) = fields.next()? {
            match number {
                1 => metric_type = field.varint()?,
                3 => help = self.symbol(field.varint()?)?,
                4 => unit = self.symbol(field.varint()?)?,
                _ => {}
            }
        }
        let mut description = description(self.symbols[metric], metric_type, help, unit)?;
        // Metadata belongs to a family, of which these types have several series.
        if is_classic
            && matches!(
                description.metric_type,
                MetricType::Histogram | MetricType::GaugeHistogram | MetricType::Summary
            )
        {
            let suffixes = ["_bucket", "_sum", "_count", "_gsum", "_gcount"];
            let family = suffixes.iter().find_map(|suffix| description.metric.strip_suffix(suffix));
            description.metric = family.unwrap_or(description.metric);
        }
        if description != (MetricMetadata { metric: description.metric, ..Default::default() }) {
            self.descriptions.push(description);
        }
        self.described[metric] = metadata;
        Ok(())
    }
}

impl<'a> Dialect<'a> for V2<'a, '_> {
    const SERIES: u64 = 5;
    const HISTOGRAMS: u64 = 3;
    const EXEMPLARS: u64 = 4;
    const FOREIGN_SERIES: u64 = V1::SERIES;

    #[inline(always)]
    fn outline(&mut self, series: &'a [u8]) -> Result<Outline<'a>, Fault> {
        const METADATA: u64 = 5;
        let (mut fields, mut items, mut sample) = (Fields::new(series), 0, None);
        let (mut metric, mut metadata, mut is_classic) = (None, &[][..], true);
        self.name.clear();
        while let Some((number, field)) = fields.next()? {
            match number {
                LABELS => field.each_varint(|reference| {
                    let Some(&hash) = self.symbol_hashes.get(reference as usize) else {
                        return Err(Fault::NoSuchSymbol(reference));
                    };
                    if metric.is_none()
                        && self.name.len() % 2 == 1
                        && self.name.last() == Some(&self.metric_name_hash)
                    {
                        metric = Some(reference as usize);
                    }
                    // A longer name is refused for its labels, so its end need not be hashed.
                    if self.name.len() / 2 <= self.max_labels {
                        self.name.push(hash);
                    }
                    Ok::<(), Fault>(())
                })?,
                METADATA => metadata = field.bytes()?,
                ..METADATA => {
                    items += 1;
                    is_classic &= number != Self::HISTOGRAMS;
                    let through_field = &series[..series.len() - fields.rest().len()];
                    sample = last_sample(through_field).filter(|&(len, ..)| {
                        number == SAMPLES && field.bytes().is_ok_and(|message| message.len() + 2 == len)
                    });
                }
                _ => {}
            }
        }
        let hash = self.hasher.hash(V2_SYMBOLS, bytemuck::cast_slice(&self.name));
        let metadata_fault = metric
            .filter(|&metric| !metadata.is_empty() && self.described[metric] != metadata)
            .and_then(|metric| self.describe(metric, metadata, is_classic).err().map(Box::new));
        let content = match sample {
            Some((_, value, millis)) if items == 1 => Content::Sample(value, millis),
            _ => Content::Fields(series, items),
        };
        Ok(Outline { hash, content, metadata_fault })
    }

    fn each_label(
        &self,
        message: &'a [u8],
        mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut fields, mut pending_name) = (Fields::new(message), None);
        while let Some((number, field)) = fields.next()? {
            if number == LABELS {
                field.each_varint(|reference| match (pending_name.take(), self.symbol(reference)?) {
                    (Some(name), value) => visit(name, value),
                    (None, name) => {
                        pending_name = Some(name);
                        Ok(())
                    }
                })?;
            }
        }
        pending_name.map_or(Ok(()), |_| Err(Malformed("a label has a name but no value").into()))
    }

    fn descriptions(&mut self) -> &mut Vec<MetricMetadata<&'a str>> {
        &mut self.descriptions
    }
}
