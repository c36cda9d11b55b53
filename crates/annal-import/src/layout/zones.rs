//! What a table says of the zone of its times: in their name, in a column beside them, or in its title.

use super::header::Header;
use super::{Group, Head, texts};
use crate::Options;
use crate::error::{Result, unreadable};
use crate::rows::{Row, at};
use crate::time::{TimeReader, ZoneColumn, goes_by, offset_in, zone_in_name};
use crate::vocabulary::Words;

const ZONE: Words =
    Words("timezone tz tzcd zeitzone utcoffset gmtoffset tzoffset timezoneoffset offsetfromutc");
/// Names that several zones go by, so that the user must say which.
const SHARED_NAMES: [&str; 6] = ["CST", "IST", "BST", "AST", "ADT", "GST"];

/// Gives a group the zone or the column of zones that its table has. `free` are the columns that it may take.
pub fn find(
    group: &mut Group,
    header: &Header,
    above: &Head,
    data: &[&Row],
    free: &[usize],
    options: &Options,
) -> Result<()> {
    let given = options.timezone.as_ref();
    let labels: Vec<_> = group.time.all().flat_map(|column| header.labels(column)).collect();
    group.zone = labels.iter().find_map(|label| zone_in_name(label, given)).map(|found| found.0);
    let mut reader = TimeReader::new(&group.time);
    let local: Vec<_> =
        data.iter().filter(|row| reader.read(row).is_some_and(|time| time.offset.is_none())).collect();
    let Some(first) = local.first().filter(|_| group.zone.is_none()) else { return Ok(()) };

    if let Some(&column) = free.iter().find(|&&column| ZONE.has(&header.names[column])) {
        let cell = at(first, column).text();
        let named = zone_in_name(&cell, None).filter(|_| cell.contains('/')).map(|found| found.0);
        if named.is_none() && offset_in(at(first, column)).is_none() && !SHARED_NAMES.contains(&&*cell) {
            return Err(unreadable!(
                "{cell:?} in the column {:?} is no zone, and no offset such as +01:00",
                header.names[column]
            ));
        } else if named.is_some() && local.iter().any(|row| at(row, column).text() != cell) {
            return Err(unreadable!(
                "the column {:?} names several zones; give each a file of its own",
                header.names[column]
            ));
        }
        group.time.zone = Some(ZoneColumn { column, name: named.as_ref().map(|_| cell.into()) });
        group.zone = named;
    }
    let in_title = |row: &Row| {
        let line = texts(row).join(",");
        let (label, zone) = line.trim_start_matches(['#', ' ']).split_once([':', '=', ','])?;
        Some(zone_in_name(zone.trim_start_matches([',', ' ']), given).filter(|_| ZONE.has(label))?.0)
    };
    group.zone = group.zone.take().or_else(|| above.iter().find_map(|row| in_title(&row.1)));

    let cells = local.iter().flat_map(|row| group.time.all().map(|column| at(row, column).text()));
    let mut shared = labels.into_iter().map(Into::into).chain(cells).filter_map(|text| {
        SHARED_NAMES
            .into_iter()
            .find(|name| text.split(|it: char| !it.is_alphabetic()).any(|word| word == *name))
    });
    match given.filter(|_| group.zone.is_none()).and_then(|given| shared.find(|name| !goes_by(given, name))) {
        Some(name) => Err(unreadable!(
            "its times are in {name}, which --timezone is not; give the zone that goes by that name, or its offset"
        )),
        None => Ok(()),
    }
}
