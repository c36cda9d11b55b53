//! The text of a `history` reply, in parts that several threads can write.
//!
//! A reply is [`Format::opening`], its series' entries with [`Format::separator`] between them, and
//! [`Format::closing`]. An entry is opened, given runs of samples with the separator between them, and closed.

mod cell;
mod csv;
mod json;
pub mod parquet;
mod wide;

use annal_model::{Quality, Samples, Tag, TimePrinter, Timestamp, TreePath};
use annal_store::{Direction, Point};
use jiff::tz::TimeZone;

use self::cell::Clock;
pub use self::json::{put_point, put_settings};
pub use self::wide::WideWriter;

/// The language of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An entry for each series, as `/api/v1/points` takes it.
    Json,
    /// A row for each sample, with one column for values of every type.
    SimpleCsv,
    /// A row for each sample, with numbers apart from text, and with its series' labels and settings.
    LongCsv,
}

impl Format {
    /// Its media type.
    pub fn content_type(self) -> &'static str {
        self.choose("application/json", "text/csv; charset=utf-8")
    }

    /// What a reply begins with.
    pub fn opening(self) -> &'static str {
        match self {
            Self::Json => r#"{"series":["#,
            Self::SimpleCsv => csv::SIMPLE_HEADER,
            Self::LongCsv => csv::LONG_HEADER,
        }
    }

    /// What stands between two entries, and between two runs of samples.
    pub fn separator(self) -> &'static str {
        self.choose(",", "")
    }

    /// What a reply ends with.
    pub fn closing(self) -> &'static str {
        self.choose("]}", "")
    }

    /// Appends the beginning of an entry.
    pub fn open_entry(self, point: &Point, out: &mut Vec<u8>) {
        if self == Self::Json {
            json::open_entry(point, out);
        }
    }

    /// Appends the end of an entry. If a limit cut it, `cut_after` is the time of its last sample.
    pub fn close_entry(self, cut_after: Option<Timestamp>, out: &mut Vec<u8>) {
        if self == Self::Json {
            json::close_entry(cut_after, out);
        }
    }

    fn choose(self, json: &'static str, csv: &'static str) -> &'static str {
        if self == Self::Json { json } else { csv }
    }
}

/// Writes runs of samples.
pub struct SampleWriter {
    format: Format,
    direction: Direction,
    flags_apart: bool,
    times: TimePrinter,
    clock: Clock,
    /// The last series whose labels and settings were written.
    described: Option<TreePath>,
    /// The last type and quality that were written, and their text.
    tag: Option<Tag>,
    tag_text: Vec<u8>,
}

impl SampleWriter {
    /// With `flags_apart`, a quality is its bare name and its flags are listed beside it.
    pub fn new(format: Format, direction: Direction, flags_apart: bool) -> Self {
        Self {
            format,
            direction,
            flags_apart,
            times: TimePrinter::default(),
            clock: Clock::new(None),
            described: None,
            tag: None,
            tag_text: Vec::new(),
        }
    }

    /// Sets the zone of the times in [`Format::LongCsv`].
    pub fn in_zone(self, zone: Option<TimeZone>) -> Self {
        Self { clock: Clock::new(zone), ..self }
    }

    /// Tells it that another writer has written the first samples of this series.
    pub fn go_on_with(&mut self, point: &Point) {
        self.described = Some(point.path.clone());
    }

    /// Appends at least one sample, in the writer's direction.
    pub fn write(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        match self.format {
            Format::Json => self.write_json(point, samples, out),
            Format::SimpleCsv => self.write_simple(point, samples, out),
            Format::LongCsv => self.write_long(point, samples, out),
        }
    }

    fn rows(&self, samples: &Samples) -> impl Iterator<Item = usize> + use<> {
        let (len, is_forward) = (samples.len(), self.direction == Direction::Forward);
        (0..len).map(move |place| if is_forward { place } else { len - 1 - place })
    }

    /// What `spell` makes of a tag, given whether flags go apart.
    #[inline]
    fn tag_text(&mut self, tag: Tag, spell: impl FnOnce(Tag, bool, &mut Vec<u8>)) -> &[u8] {
        if self.tag.replace(tag) != Some(tag) {
            self.tag_text.clear();
            spell(tag, self.flags_apart, &mut self.tag_text);
        }
        &self.tag_text
    }
}

/// The status to show, and the flags that go beside it.
fn quality_names(quality: Quality, flags_apart: bool) -> (Quality, Vec<&'static str>) {
    if flags_apart { (quality.without_flags(), quality.flags().collect()) } else { (quality, Vec::new()) }
}
