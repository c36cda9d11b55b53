//! Lists a selection's series in the order of their labels, a page at a time, so that memory is bounded.

use annal_model::Labels;
use annal_store::{Selection, SeriesId};

/// What an entry costs beyond the text of its labels.
const ENTRY_BYTES: usize = 48;

/// Series in the order of their labels.
pub struct Page {
    pub series: Vec<(Labels, SeriesId)>,
    pub is_last: bool,
}

/// The first series whose labels come after `after`, as many as `budget_bytes` holds and at least one.
pub fn page(
    selection: &Selection,
    after: Option<&Labels>,
    budget_bytes: usize,
) -> Result<Page, annal_store::Error> {
    let cost = |labels: &Labels| labels.encoded().len() + ENTRY_BYTES;
    let mut reader = selection.reader();
    let (mut series, mut used_bytes) = (Vec::new(), 0);
    // From these labels on, series are left to a later page.
    let mut end: Option<Labels> = None;
    for &id in selection.ids() {
        let labels = reader.labels(id)?;
        if after.is_some_and(|after| labels <= *after) || end.as_ref().is_some_and(|end| labels >= *end) {
            continue;
        }
        used_bytes += cost(&labels);
        series.push((labels, id));
        if used_bytes > budget_bytes && series.len() > 1 {
            let kept = series.len() * 3 / 4;
            end = Some(series.select_nth_unstable(kept).1.0.clone());
            used_bytes -= series.drain(kept..).map(|(labels, _)| cost(&labels)).sum::<usize>();
        }
    }
    series.sort_unstable();
    Ok(Page { series, is_last: end.is_none() })
}
