//! Why a line is refused, and the list of those that were.

use std::collections::BTreeMap;

use crate::intake::{EXPIRED, LabelFault, MAX_ITEM_BYTES};
use crate::refusals::{Refusals, abridged};

/// The most lines that one reply names. All are counted.
const MAX_NAMED_LINES: usize = 100;
pub(super) const MAX_FIELDS: usize = 32 << 10;
pub(super) const MAX_KEY_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it has no measurement")]
    NoMeasurement,
    #[error(
        "a tag is not name=value; a comma, equals sign or space in either needs a backslash, and neither may end in one"
    )]
    Tag,
    #[error("it has no fields after its measurement and tags")]
    NoFields,
    #[error("a field is not name=value; a comma, equals sign or space in its name needs a backslash")]
    Field,
    #[error("a name has a control character")]
    ControlCharacter,
    #[error("it has text that is not UTF-8")]
    NotUtf8,
    #[error(
        "a field's value is none of a finite float, a 64-bit integer ending in i or u, a boolean, or text in double quotes"
    )]
    Value,
    #[error("a quoted text has no closing quote at the end of its field")]
    OpenQuote,
    #[error("what follows its fields is not one whole number, the time")]
    Time,
    #[error("its time is outside the years 1678 to 2261; check the request's precision")]
    TimeRange,
    #[error("its time, {0}, is older than the retention of {1}")]
    Expired(annal_model::Timestamp, annal_store::Keep),
    #[error("a text is over the limit of {MAX_ITEM_BYTES} bytes")]
    LongText,
    #[error("its measurement and tags are over the limit of {MAX_KEY_BYTES} bytes")]
    LongKey,
    #[error("it has more than the limit of {MAX_FIELDS} fields")]
    TooManyFields,
    #[error("its quality is no {0}")]
    Quality(&'static str),
    #[error("the template gives it the path {0}, where no point can be")]
    Path(String),
    #[error(transparent)]
    Labels(#[from] LabelFault),
    #[error(
        "field {field:?} is not stored, because {series} holds another source, {first:?}, and the two would be merged; {remedy}"
    )]
    OtherSource { field: String, series: String, first: String, remedy: &'static str },
}

impl Fault {
    fn reason(&self) -> &'static str {
        match self {
            Self::TimeRange => "time_out_of_range",
            Self::Expired(..) => EXPIRED,
            Self::LongText | Self::LongKey | Self::TooManyFields => "size_limit",
            Self::Quality(_) => "invalid_quality",
            Self::Path(_) => "invalid_labels",
            Self::Labels(fault) => fault.reason(),
            Self::OtherSource { .. } => "other_source",
            _ => "malformed_line",
        }
    }
}

/// A line that was not stored, or not all of it.
#[derive(Clone, Debug)]
pub struct BadLine {
    /// From 1, counting every newline of the request.
    pub number: usize,
    /// Its start.
    pub text: String,
    /// What is wrong with it.
    pub cause: String,
}

/// The first bad lines, by the offset at which they start.
#[derive(Default)]
pub(super) struct BadLines {
    first: BTreeMap<usize, Fault>,
    pub refusals: Refusals,
}

impl BadLines {
    /// A line must be added only once.
    #[cold]
    pub fn add(&mut self, start: usize, fault: Fault) {
        self.refusals.add(fault.reason(), 1, || &fault);
        self.first.insert(start, fault);
        if self.first.len() > MAX_NAMED_LINES {
            self.first.pop_last();
        }
    }

    pub fn numbered(&self, request: &[u8]) -> Vec<BadLine> {
        let (mut number, mut counted) = (1, 0);
        let lines = self.first.iter().map(|(&start, fault)| {
            number += memchr::memchr_iter(b'\n', &request[counted..start]).count();
            counted = start;
            let shown: Vec<u8> =
                request[start..].iter().copied().take_while(|&byte| byte != b'\n').take(400).collect();
            BadLine { number, text: abridged(String::from_utf8_lossy(&shown)), cause: fault.to_string() }
        });
        lines.collect()
    }
}
