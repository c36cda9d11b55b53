//! Reads and changes label sets in the form that [`Labels::encoded`] gives.

use annal_model::{Labels, METRIC_NAME};

use crate::syntax::ast::Grouping;
use crate::syntax::literal::{format_name, quote};

/// The labels that say what a metric is, and that stop being true once it is computed with.
const IDENTITY: [&str; 3] = [METRIC_NAME, "__type__", "__unit__"];

#[inline]
pub fn get<'a>(labels: &'a str, name: &str) -> &'a str {
    Labels::decode(labels).find(|label| label.0 == name).map_or("", |label| label.1)
}

pub fn metric(labels: &str) -> &str {
    get(labels, METRIC_NAME)
}

/// Replaces `out` with the labels whose names pass.
#[inline]
pub fn filter(labels: &str, out: &mut String, keep: impl Fn(&str) -> bool) {
    out.clear();
    let (mut kept_from, mut start) = (0, 0);
    for (name, value) in Labels::decode(labels) {
        let end = value.as_ptr().addr() - labels.as_ptr().addr() + value.len();
        if !keep(name) {
            out.push_str(&labels[kept_from..start]);
            kept_from = end;
        }
        start = end;
    }
    out.push_str(&labels[kept_from..]);
}

pub fn is_identity(name: &str) -> bool {
    name.starts_with('_') && IDENTITY.contains(&name)
}

pub fn drop_identity(labels: &mut String, spare: &mut String) {
    filter(labels, spare, |name| !is_identity(name));
    std::mem::swap(labels, spare);
}

/// Replaces `out` with `labels` and one more, or one fewer if `value` is empty.
pub fn with(labels: &str, name: &str, value: &str, out: &mut String) {
    let mut pairs: Vec<_> = Labels::decode(labels).filter(|label| label.0 != name).collect();
    pairs.insert(pairs.partition_point(|label| label.0 < name), (name, value));
    out.clear();
    Labels::encode(&pairs, out).expect("the names are distinct");
}

/// Bytes that sort as the label sets do.
pub fn sort_key(labels: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(labels.len());
    for text in Labels::decode(labels).flat_map(|(name, value)| [name, value]) {
        // UTF-8 has no byte 255, which leaves 0 free to end a text.
        key.extend(text.bytes().map(|byte| byte + 1));
        key.push(0);
    }
    key
}

/// As in Prometheus's error messages.
pub fn show(labels: &str) -> String {
    let pairs = Labels::decode(labels).map(|(name, value)| format!("{}={}", format_name(name), quote(value)));
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
}

impl Grouping {
    /// Puts all series in one group.
    pub const ALL: Self = Self { keeps: true, names: Vec::new() };

    #[inline]
    pub fn lists(&self, name: &str) -> bool {
        self.names.iter().any(|listed| listed == name)
    }

    /// The labels that `by` or `on` asks for.
    pub fn wanted(&self) -> &[String] {
        if self.keeps { &self.names } else { &[] }
    }

    /// Replaces `out` with the labels that name a series' group.
    #[inline]
    pub fn key(&self, labels: &str, out: &mut String) {
        match (self.keeps, self.names.is_empty()) {
            (true, true) => out.clear(),
            (true, false) => filter(labels, out, |name| self.lists(name)),
            (false, _) => filter(labels, out, |name| name != METRIC_NAME && !self.lists(name)),
        }
    }
}
