//! What a user can say about files.

use annal_model::TreePath;
use encoding_rs::Encoding;
use jiff::tz::TimeZone;

use crate::number::Mark;
use crate::time::{DateOrder, TimeUnit};

/// What a file cannot say for itself. Each field is named after the option that messages ask for.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The branch that takes the points.
    pub prefix: Option<TreePath>,
    /// The zone of times that name none.
    pub timezone: Option<TimeZone>,
    /// The encoding of text that has no byte-order mark, if it is not UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// The order of dates that do not show it.
    pub date_order: Option<DateOrder>,
    /// The decimal mark.
    pub decimal: Option<Mark>,
    /// What lies between cells. A space stands for any run of spaces.
    pub separator: Option<u8>,
    /// The column of times, by name or by number from 1.
    pub time_column: Option<String>,
    /// What times that are numbers count.
    pub time_unit: Option<TimeUnit>,
    /// The columns that say which point a row belongs to, by name or by number from 1.
    pub name_columns: Vec<String>,
    /// Numbers and words that stand for a failed reading.
    pub bad_values: Vec<String>,
    /// The cells of a quality column that mean Good.
    pub good_qualities: Vec<String>,
    /// The sheets to read, if not all.
    pub sheets: Vec<String>,
    /// The database of InfluxDB's files, in place of any that they name.
    pub database: Option<String>,
}

/// The encoding with this WHATWG label, which may have hyphens as other programs put them.
pub fn encoding_named(name: &str) -> Result<&'static Encoding, String> {
    let labelled = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    labelled(name)
        .or_else(|| labelled(&name.replace(['-', '_'], "")))
        .ok_or_else(|| "it is no encoding such as windows-1252, latin1, shift_jis, gbk or utf-16le".into())
}
