//! Tests of tree SQL on a real store.

mod limits;
mod listings;
mod model;
mod scripts;

use annal_model::Value;
use annal_sql::{Call, Outcome, Result, Rows, Statement};
use annal_store::{Options, Store};
use tempfile::TempDir;

fn open() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path(), Options::default()).unwrap();
    (folder, store)
}

/// Gives a query's rows, and nothing for a change.
fn execute(call: &Call<'_>, text: &str) -> Result<Option<Box<Rows>>> {
    match call.execute(Statement::parse(text, annal_historian::time_zone("Europe/Berlin")?)?)? {
        Outcome::Rows(rows) => Ok(Some(rows)),
        Outcome::Written(written) => written.check().map(|()| None),
    }
}

fn read_all(call: &Call<'_>, rows: &mut Rows, page_rows: usize) -> Result<Vec<(i64, Vec<Value>)>> {
    let mut all = Vec::new();
    while !rows.is_done() {
        let page = rows.next_page(call, page_rows)?;
        assert!(page.len() <= page_rows && (rows.is_done() || !page.is_empty()));
        let values = |row| page.columns.iter().map(|column| column.get(row)).collect();
        all.extend((0..page.len()).map(|row| (page.times[row], values(row))));
    }
    Ok(all)
}
