//! The keys and values of the catalog. `FF` is a byte that no text contains.
//!
//! | key                                   | value                                                     |
//! |---------------------------------------|-----------------------------------------------------------|
//! | `D` metric `FF` help `FF` unit `FF` type | none: one description of a metric family               |
//! | `H` hash (4 bytes, big-endian)        | the [set](crate::ids) of series whose labels have this hash |
//! | `J` name                              | a note of [replication](crate::changes), or nothing if it was removed |
//! | `L` id (6 bytes, big-endian)          | the series' [labels](annal_model::Labels::encoded)        |
//! | `N` name                              | a property: 1 and its text, or nothing if it was removed  |
//! | `O` metric                            | its label names by position, each after its length        |
//! | `P` name `FF` value                   | the set of series that have this label                    |
//! | `R`                                   | the rules for settings: a pattern and settings in turn, each after its length |
//! | `S` id                                | settings: each a field number (1 byte), a length and bytes |
//! | `T` nodes                             | the set of the one point that has this path               |
//! | `U` metric                            | like `O`: its label names that wait for a position        |
//!
//! A node is its name with 1 added to each byte, and then a 0, so that keys sort as paths do.
//!
//! The hash is the top of XXH3-64, with the store's seed, of the encoded labels. Where tables share a
//! key, sets are united; of other values the newest counts.

use std::collections::BTreeMap;

use annal_codec::Malformed;
use annal_codec::raw::{Reader, put_bytes};
use annal_model::{DeclaredType, MetricMetadata, MetricType, PathPattern, Settings, TreePath};

use crate::ids::SeriesId;

pub(super) const SEPARATOR: u8 = 0xff;
pub(super) const METADATA: u8 = b'D';
pub(super) const HASH: u8 = b'H';
pub(super) const NOTE: u8 = b'J';
pub(super) const LABELS: u8 = b'L';
pub(super) const PROPERTY: u8 = b'N';
pub(super) const POSITIONS: u8 = b'O';
pub(super) const POSTINGS: u8 = b'P';
pub(super) const RULES: &[u8] = b"R";
pub(super) const SETTINGS: u8 = b'S';
pub(super) const POINT: u8 = b'T';
const UNPLACED: u8 = b'U';
pub(super) const NODE_END: u8 = 0;

pub(super) fn holds_ids(key: &[u8]) -> bool {
    matches!(key.first(), Some(&HASH | &POSTINGS | &POINT))
}

/// What entries like this one are called, and if it has a series' labels, that series and those.
pub(crate) fn explain_entry<'a>(key: &[u8], value: &'a [u8]) -> (&'static str, Option<(SeriesId, &'a str)>) {
    let subject = match key.first().copied().unwrap_or(0) {
        METADATA => "metric descriptions",
        HASH => "hashes",
        NOTE => "notes of replication",
        LABELS => "label sets",
        PROPERTY => "properties",
        POSITIONS | UNPLACED => "metrics",
        POSTINGS => "label values",
        POINT => "points",
        _ => "settings",
    };
    (subject, read_series(key).filter(|it| it.0 == LABELS).and_then(|it| Some((it.1, text(value).ok()?))))
}

pub(super) fn hash(labels_hash: u64) -> [u8; 5] {
    let [a, b, c, d, ..] = labels_hash.to_be_bytes();
    [HASH, a, b, c, d]
}

pub(super) fn read_hash(key: &[u8]) -> Result<u64, Malformed> {
    let &[HASH, a, b, c, d] = key else { return Err(Malformed("a hash has the wrong length")) };
    Ok(u64::from_be_bytes([a, b, c, d, 0, 0, 0, 0]))
}

fn of_series(kind: u8, id: SeriesId) -> [u8; 7] {
    let [_, _, a, b, c, d, e, f] = id.0.to_be_bytes();
    [kind, a, b, c, d, e, f]
}

pub(super) fn labels(id: SeriesId) -> [u8; 7] {
    of_series(LABELS, id)
}

pub(super) fn settings(id: SeriesId) -> [u8; 7] {
    of_series(SETTINGS, id)
}

/// The kind and the series of a key that names one.
pub(super) fn read_series(key: &[u8]) -> Option<(u8, SeriesId)> {
    let &[kind @ (LABELS | SETTINGS), a, b, c, d, e, f] = key else { return None };
    Some((kind, SeriesId(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))))
}

pub(super) fn point(path: &TreePath) -> Vec<u8> {
    let mut key = Vec::with_capacity(path.as_str().len());
    key.push(POINT);
    path.nodes().for_each(|node| put_node(&mut key, node.name()));
    key
}

pub(super) fn put_node(key: &mut Vec<u8>, name: &str) {
    put_node_start(key, name);
    key.push(NODE_END);
}

pub(super) fn put_node_start(key: &mut Vec<u8>, name_start: &str) {
    key.extend(name_start.bytes().map(|byte| byte + 1));
}

pub(super) fn read_node(node: &[u8]) -> Result<String, Malformed> {
    let name = node.iter().map(|byte| byte.wrapping_sub(1)).collect();
    String::from_utf8(name).map_err(|_| Malformed("a point's path is not UTF-8"))
}

/// The path of a point under `branch`, given the rest of its key.
pub(super) fn read_nodes(branch: &TreePath, nodes: &[u8]) -> Result<TreePath, Malformed> {
    let mut path = branch.clone();
    let names: Vec<_> =
        nodes[..nodes.len().saturating_sub(1)].iter().map(|byte| byte.wrapping_sub(1)).collect();
    for name in names.split(|&byte| byte == NODE_END.wrapping_sub(1)) {
        path.push(text(name)?);
    }
    Ok(path)
}

pub(super) fn property(name: &str, value: Option<&str>) -> (Vec<u8>, Vec<u8>) {
    (
        [&[PROPERTY], name.as_bytes()].concat(),
        value.map_or(Vec::new(), |text| [&[1], text.as_bytes()].concat()),
    )
}

pub(super) fn read_property(key: &[u8], value: &[u8]) -> Result<Option<(String, String)>, Malformed> {
    value.get(1..).map(|value| Ok((text(&key[1..])?.to_owned(), text(value)?.to_owned()))).transpose()
}

pub(super) fn positions(metric: &str) -> Vec<u8> {
    [&[POSITIONS], metric.as_bytes()].concat()
}

pub(super) fn unplaced(metric: &str) -> Vec<u8> {
    [&[UNPLACED], metric.as_bytes()].concat()
}

pub(super) fn postings(name: &str, value: &str) -> Vec<u8> {
    [&[POSTINGS], name.as_bytes(), &[SEPARATOR], value.as_bytes()].concat()
}

pub(super) fn read_postings(key: &[u8]) -> Result<(&str, &str), Malformed> {
    let mut parts = key[1..].splitn(2, |&byte| byte == SEPARATOR).map(text);
    Ok((parts.next().unwrap_or(Ok(""))?, parts.next().unwrap_or(Ok(""))?))
}

pub(super) fn metadata_prefix(metric: Option<&str>) -> Vec<u8> {
    metric.map_or(vec![METADATA], |metric| [&[METADATA], metric.as_bytes(), &[SEPARATOR]].concat())
}

pub(super) fn put_metadata(key: &mut Vec<u8>, metadata: &MetricMetadata<&str>) {
    key.push(METADATA);
    for text in [metadata.metric, metadata.help, metadata.unit] {
        key.extend_from_slice(text.as_bytes());
        key.push(SEPARATOR);
    }
    key.push(metadata.metric_type as u8);
}

pub(super) fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed("catalog text is not UTF-8"))
}

pub(super) fn read_metadata(key: &[u8]) -> Result<MetricMetadata, Malformed> {
    let invalid = Malformed("a metric's description is invalid");
    let parts: Vec<&[u8]> = key[1..].split(|&byte| byte == SEPARATOR).collect();
    let [metric, help, unit, &[metric_type]] = parts[..] else { return Err(invalid) };
    Ok(MetricMetadata {
        metric: text(metric)?.to_owned(),
        metric_type: *MetricType::ALL.get(usize::from(metric_type)).ok_or(invalid)?,
        help: text(help)?.to_owned(),
        unit: text(unit)?.to_owned(),
    })
}

pub(super) fn encode_positions<'a>(names: impl Iterator<Item = &'a String>) -> Vec<u8> {
    let mut out = Vec::new();
    names.for_each(|name| put_bytes(&mut out, name.as_bytes()));
    out
}

pub(super) fn read_positions(bytes: &[u8]) -> Result<Vec<String>, Malformed> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(|| (!reader.is_empty()).then(|| reader.text().map(str::to_owned))).collect()
}

pub(super) fn encode_rules(rules: &[(PathPattern, Settings)]) -> Vec<u8> {
    let mut out = Vec::new();
    for (pattern, settings) in rules {
        put_bytes(&mut out, pattern.to_string().as_bytes());
        put_bytes(&mut out, &encode_settings(settings));
    }
    out
}

pub(super) fn read_rules(bytes: &[u8]) -> Result<Vec<(PathPattern, Settings)>, Malformed> {
    let (mut reader, mut rules) = (Reader::new(bytes), Vec::new());
    while !reader.is_empty() {
        let pattern = reader.text()?.parse().map_err(|_| Malformed("a rule's pattern is invalid"))?;
        rules.push((pattern, read_settings(reader.bytes()?)?));
    }
    Ok(rules)
}

/// If the entry is a series' settings: that series, and whether they say that it holds.
pub(super) fn read_hold(key: &[u8], value: &[u8]) -> Option<(SeriesId, Option<bool>)> {
    let (_, id) = read_series(key).filter(|(kind, _)| *kind == SETTINGS)?;
    Some((id, read_settings(value).ok()?.hold))
}

/// Fields: 1 unit, 2 description, 3 declared type, 4 stepped, 5 hold, 6 source, 7 alias, 8 tags, 9 attributes.
/// The last two are keys and values in turn, each after its length.
pub(crate) fn encode_settings(settings: &Settings) -> Vec<u8> {
    let pairs = |pairs: &BTreeMap<_, _>| encode_positions(pairs.iter().flat_map(<[&String; 2]>::from));
    let fields = [
        settings.unit.clone().map(String::into_bytes),
        settings.description.clone().map(String::into_bytes),
        settings.declared_type.map(|declared| vec![declared as u8]),
        settings.stepped.map(|stepped| vec![stepped.into()]),
        settings.hold.map(|hold| vec![hold.into()]),
        settings.source.clone().map(String::into_bytes),
        settings.alias.clone().map(String::into_bytes),
        settings.tags.as_ref().map(pairs),
        settings.attributes.as_ref().map(pairs),
    ];
    let mut out = Vec::new();
    for (number, bytes) in (1..).zip(fields).filter_map(|(number, bytes)| Some((number, bytes?))) {
        out.push(number);
        put_bytes(&mut out, &bytes);
    }
    out
}

pub(crate) fn read_settings(bytes: &[u8]) -> Result<Settings, Malformed> {
    let (mut reader, mut settings) = (Reader::new(bytes), Settings::default());
    while !reader.is_empty() {
        match (reader.byte()?, reader.bytes()?) {
            (1, unit) => settings.unit = Some(text(unit)?.to_owned()),
            (2, description) => settings.description = Some(text(description)?.to_owned()),
            (3, &[number]) if usize::from(number) < DeclaredType::ALL.len() => {
                settings.declared_type = Some(DeclaredType::ALL[usize::from(number)]);
            }
            (4, &[stepped]) => settings.stepped = Some(stepped != 0),
            (5, &[hold]) => settings.hold = Some(hold != 0),
            (6, source) => settings.source = Some(text(source)?.to_owned()),
            (7, alias) => settings.alias = Some(text(alias)?.to_owned()),
            (8, tags) => settings.tags = Some(read_pairs(tags)?),
            (9, attributes) => settings.attributes = Some(read_pairs(attributes)?),
            _ => return Err(Malformed("a series has an unknown setting")),
        }
    }
    Ok(settings)
}

fn read_pairs(bytes: &[u8]) -> Result<BTreeMap<String, String>, Malformed> {
    Ok(read_positions(bytes)?.as_chunks::<2>().0.iter().cloned().map(Into::into).collect())
}
