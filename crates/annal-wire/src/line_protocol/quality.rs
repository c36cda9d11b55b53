//! Finds the field or tag that gives the quality of a line's values.

use annal_model::{Kind, Quality};
use memchr::memmem::Finder;

use super::fault::Fault;
use super::key::{self, Key};
use super::scan::{Field, Literal};

/// The numbers in which a source gives qualities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// OPC UA's status codes, in which 0 is Good.
    Ua,
    /// OPC DA's qualities, in which 0 is Bad and 192 is Good.
    Da,
}

/// Which fields and tags are qualities.
#[derive(Clone, Debug)]
pub struct QualityRule {
    carriers: Vec<Carrier>,
}

#[derive(Clone, Debug)]
struct Carrier {
    name: String,
    escaped_name: String,
    /// Finds `name=`.
    finder: Finder<'static>,
    /// `None` takes only Telegraf's spelling, and leaves any other value as data.
    scheme: Option<Scheme>,
}

/// The quality of a line.
#[derive(Clone, Copy)]
pub(super) struct Found<'r> {
    pub quality: Quality,
    /// The escaped name of the field or tag.
    pub name: &'r [u8],
    pub is_telegrafs: bool,
}

/// Takes Telegraf's `Quality`, which its manual also spells `quality`.
impl Default for QualityRule {
    fn default() -> Self {
        Self { carriers: ["Quality", "quality"].map(|name| Carrier::new(name, None)).into() }
    }
}

impl QualityRule {
    /// Leaves every field and tag as data.
    pub fn off() -> Self {
        Self { carriers: Vec::new() }
    }

    /// Takes the field or tag `name`, and otherwise Telegraf's.
    pub fn named(name: &str, scheme: Scheme) -> Self {
        let mut rule = Self::default();
        rule.carriers.insert(0, Carrier::new(name, Some(scheme)));
        rule
    }

    /// The part of it that can apply to `request`, which is mostly none.
    pub(super) fn narrowed_to(&self, request: &[u8]) -> Self {
        // One search rules out both of Telegraf's spellings.
        let may_be_telegrafs = memchr::memmem::find(request, b"uality=").is_some();
        let is_there =
            |it: &&Carrier| (may_be_telegrafs || it.scheme.is_some()) && it.finder.find(request).is_some();
        Self { carriers: self.carriers.iter().filter(is_there).cloned().collect() }
    }

    /// Takes the quality out of a line, whose fields are those from `first` on.
    #[inline(always)]
    pub(super) fn take(
        &self,
        key: &[u8],
        fields: &mut Vec<Field>,
        first: usize,
    ) -> Result<Option<Found<'_>>, Fault> {
        for carrier in &self.carriers {
            if let Some(quality) = carrier.take(key, fields, first)? {
                let (name, is_telegrafs) = (carrier.escaped_name.as_bytes(), carrier.scheme.is_none());
                return Ok(Some(Found { quality, name, is_telegrafs }));
            }
        }
        Ok(None)
    }

    /// Removes the tags that are qualities, since a series stays the same when its quality changes.
    pub(super) fn strip(&self, key: &mut Key) {
        key.tags.retain(|(name, value)| {
            !self
                .carriers
                .iter()
                .any(|it| it.name == *name && !matches!(it.read(Literal::Text(value)), Ok(None)))
        });
    }
}

impl Carrier {
    fn new(name: &str, scheme: Option<Scheme>) -> Self {
        let escaped_name = key::escape_name(name);
        let finder = Finder::new(&format!("{escaped_name}=")).into_owned();
        Self { name: name.to_owned(), escaped_name, finder, scheme }
    }

    fn take(&self, key: &[u8], fields: &mut Vec<Field>, first: usize) -> Result<Option<Quality>, Fault> {
        if let Some(at) = fields[first..].iter().rposition(|field| field.name == self.escaped_name.as_bytes())
            && let Some(quality) = self.read(fields[first + at].value)?
        {
            fields.remove(first + at);
            return Ok(Some(quality));
        }
        let starts_tag = |&at: &usize| key[..at].ends_with(b",") && !key[..at].ends_with(b"\\,");
        let Some(at) = self.finder.find_iter(key).find(starts_tag) else { return Ok(None) };
        let value = key::split(&key[at + self.finder.needle().len()..], b',').next().unwrap_or_default();
        self.read(Literal::Text(str::from_utf8(value).map_err(|_| Fault::NotUtf8)?))
    }

    fn read(&self, value: Literal) -> Result<Option<Quality>, Fault> {
        let number = match value {
            Literal::Text(text) => match spelled_by_telegraf(text) {
                None if self.scheme.is_some() => text.parse::<f64>().ok(),
                found => return Ok(found),
            },
            Literal::Scalar(Kind::Bool, _) => None,
            Literal::Scalar(kind, bits) => kind.to_f64(bits),
        };
        let Some(scheme) = self.scheme else { return Ok(None) };
        let quality = match (number.filter(|number| number.fract() == 0.0).map(|number| number as i64), value)
        {
            (Some(number), _) => scheme.quality(number),
            (None, Literal::Text(text)) => text.parse().ok(),
            (None, _) => None,
        };
        quality.map(Some).ok_or(Fault::Quality(match scheme {
            Scheme::Ua => "OPC UA status: a name, or a 32-bit number",
            Scheme::Da => "OPC DA quality: a name, or a number up to 65535",
        }))
    }
}

impl Scheme {
    fn quality(self, number: i64) -> Option<Quality> {
        match self {
            // Sources with only signed integers send Bad as a negative one.
            Self::Ua => {
                u32::try_from(number).or(i32::try_from(number).map(i32::cast_unsigned)).ok().map(Quality)
            }
            Self::Da => u16::try_from(number).ok().map(Quality::from_opc_da),
        }
    }
}

/// Telegraf ends a description with the code, as in `OK (0x0)`, and gives only the code where that has flags.
fn spelled_by_telegraf(text: &str) -> Option<Quality> {
    let digits = match text.strip_suffix(')') {
        Some(described) => described.rsplit_once('(')?.1.strip_prefix("0x")?,
        None => text.strip_prefix("0x")?,
    };
    u32::from_str_radix(digits, 16).ok().map(Quality)
}
