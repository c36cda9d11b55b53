//! How client commands print tables, counts and stored text.

use std::io::{self, Write};

use annal_model::Timestamp;
use comfy_table::{CellAlignment, Table, presets};

/// Prints aligned columns. Each heading comes with whether its column holds numbers, which align to the right.
pub fn print(headings: &[(&str, bool)], rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(headings.iter().map(|(name, _)| printable(name)));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (column, &(_, is_numeric)) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if is_numeric { CellAlignment::Right } else { CellAlignment::Left });
    }
    match writeln!(io::stdout(), "{}", table.trim_fmt()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// A Unix millisecond in RFC 3339, if it is within the years that annal stores.
pub fn time(millis: i64) -> Option<String> {
    Timestamp::from_millis(millis).map(|time| time.to_string())
}

/// What a server stores must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

/// Such as `1 file` and `2 files`.
pub fn counted(count: impl ToString, thing: &str) -> String {
    let count = count.to_string();
    format!("{count} {thing}{}", if count == "1" { "" } else { "s" })
}
