//! The text of a `history` reply, in parts that several threads can write.
//!
//! A reply is [`Format::opening`], its series' entries with [`Format::separator`] between them, and
//! [`Format::closing`]. An entry is opened, given runs of samples with the separator between them, and closed.

mod csv;
mod json;

use annal_model::{Quality, Samples, TimePrinter, Timestamp};
use annal_store::{Direction, Point};

pub use self::json::{put_point, put_settings};

/// The language of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An entry for each series, as `/api/v1/points` takes it.
    Json,
    /// A row for each sample.
    Csv,
}

impl Format {
    /// Its media type.
    pub fn content_type(self) -> &'static str {
        self.choose("application/json", "text/csv; charset=utf-8")
    }

    /// What a reply begins with.
    pub fn opening(self) -> &'static str {
        self.choose(r#"{"series":["#, "path,time,value,quality,flags,type\n")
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
    /// The last quality that was written, and its text.
    quality: Option<Quality>,
    quality_text: Vec<u8>,
}

impl SampleWriter {
    /// With `flags_apart`, a quality is its bare name and its flags are listed beside it.
    pub fn new(format: Format, direction: Direction, flags_apart: bool) -> Self {
        Self {
            format,
            direction,
            flags_apart,
            times: TimePrinter::default(),
            quality: None,
            quality_text: Vec::new(),
        }
    }

    /// Appends at least one sample, in the writer's direction.
    pub fn write(&mut self, point: &Point, samples: &Samples, out: &mut Vec<u8>) {
        match self.format {
            Format::Json => self.write_json(point, samples, out),
            Format::Csv => self.write_csv(point, samples, out),
        }
    }

    fn rows(&self, samples: &Samples) -> impl Iterator<Item = usize> + use<> {
        let (len, is_forward) = (samples.len(), self.direction == Direction::Forward);
        (0..len).map(move |place| if is_forward { place } else { len - 1 - place })
    }

    /// What `spell` makes of a quality and of the flags that go beside it.
    #[inline]
    fn quality_text(&mut self, quality: Quality, spell: fn(Quality, &[&str], &mut Vec<u8>)) -> &[u8] {
        if self.quality.replace(quality) != Some(quality) {
            self.quality_text.clear();
            let flags: Vec<_> = quality.flags().filter(|_| self.flags_apart).collect();
            spell(
                if self.flags_apart { quality.without_flags() } else { quality },
                &flags,
                &mut self.quality_text,
            );
        }
        &self.quality_text
    }
}
