//! The label set that names a series.
//!
//! A set is one string: each name and value in turn, sorted by name, each after its length in bytes.
//! A length is written six bits a byte, lowest first, with `0x40` on every byte but the last. Those
//! bytes are ASCII, so the whole is valid UTF-8. The catalog stores this form.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

/// The label that holds a metric's name.
pub const METRIC_NAME: &str = "__name__";

const LENGTH_CONTINUES: u8 = 0x40;

/// Labels with distinct names and no empty value. Cloning is cheap; the order is Prometheus's.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Arc<str>);

/// A name that came twice in one label set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("label {0:?} is given twice")]
pub struct DuplicateLabel(pub String);

impl Labels {
    /// Sorts `pairs` by name. An empty value means that the label is absent.
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, DuplicateLabel> {
        let mut encoded = String::new();
        Self::encode(&pairs.into_iter().collect::<Vec<_>>(), &mut encoded)?;
        Ok(Self(encoded.into()))
    }

    /// Appends the encoded form of `pairs` to `out`, without making a set.
    pub fn encode(pairs: &[(&str, &str)], out: &mut String) -> Result<(), DuplicateLabel> {
        if !pairs.is_sorted_by(|a, b| a.0 < b.0) {
            let mut sorted = pairs.to_vec();
            sorted.sort_unstable();
            return match sorted.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                Some(twice) => Err(DuplicateLabel(twice[0].0.to_owned())),
                None => Self::encode(&sorted, out),
            };
        }
        out.reserve(pairs.iter().map(|(name, value)| name.len() + value.len() + 2).sum());
        for (name, value) in pairs.iter().filter(|(_, value)| !value.is_empty()) {
            Self::encode_text(name, out);
            Self::encode_text(value, out);
        }
        Ok(())
    }

    /// Appends one name or value in its encoded form.
    #[inline]
    pub fn encode_text(text: &str, out: &mut String) {
        let mut length = text.len();
        while length >= usize::from(LENGTH_CONTINUES) {
            out.push(char::from(length as u8 & 0x3f | LENGTH_CONTINUES));
            length >>= 6;
        }
        out.push(char::from(length as u8 & 0x3f));
        out.push_str(text);
    }

    /// Takes what [`Self::encoded`] or [`Self::encode`] gave. Other text makes a set that ends early.
    pub fn from_encoded(encoded: &str) -> Self {
        Self(encoded.into())
    }

    /// The names and values in what [`Self::encoded`] or [`Self::encode`] gave.
    #[inline]
    pub fn decode(mut encoded: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
        std::iter::from_fn(move || Some((take_text(&mut encoded)?, take_text(&mut encoded)?)))
    }

    /// The set as one string. Equal sets have equal strings.
    #[inline]
    pub fn encoded(&self) -> &str {
        &self.0
    }

    /// The names and values, sorted by name.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        Self::decode(&self.0)
    }

    /// The value of the label `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|label| label.0 == name).map(|label| label.1)
    }

    /// The metric's name.
    pub fn metric(&self) -> Option<&str> {
        self.get(METRIC_NAME)
    }

    /// Whether there is no label.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[inline]
fn take_text<'a>(encoded: &mut &'a str) -> Option<&'a str> {
    let mut length = 0;
    for (index, byte) in encoded.bytes().take(5).enumerate() {
        length |= usize::from(byte & 0x3f) << (6 * index);
        if byte < LENGTH_CONTINUES {
            let (text, rest) = encoded.get(index + 1..)?.split_at_checked(length)?;
            *encoded = rest;
            return Some(text);
        }
    }
    None
}

/// For literals: panics if a name comes twice.
impl<const N: usize> From<[(&str, &str); N]> for Labels {
    fn from(pairs: [(&str, &str); N]) -> Self {
        Self::new(pairs).expect("label names are distinct")
    }
}

impl Ord for Labels {
    fn cmp(&self, other: &Self) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for Labels {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn is_bare_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Shows the set as a PromQL selector.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare_metric = self.metric().filter(|metric| is_bare_name(metric));
        write!(f, "{}{{", bare_metric.unwrap_or_default())?;
        let inside = self.iter().filter(|(name, _)| bare_metric.is_none() || *name != METRIC_NAME);
        for (index, (name, value)) in inside.enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            if is_bare_name(name) {
                write!(f, "{separator}{name}={value:?}")?;
            } else {
                write!(f, "{separator}{name:?}={value:?}")?;
            }
        }
        f.write_str("}")
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
