//! IoTDB's TTL, which is the store's retention rules by path.

use std::time::Duration;

use annal_model::{PathPattern, Step, TreePath};
use annal_store::{Keep, Store, Target};

use crate::databases::Databases;
use crate::error::Result;

/// IoTDB's clients say "no limit" with the largest long.
pub(crate) fn of_millis(millis: u64) -> Keep {
    if millis >= i64::MAX as u64 { Keep::Forever } else { Keep::For(Duration::from_millis(millis)) }
}

pub(crate) fn spell(keep: Keep) -> String {
    keep.length().map_or("INF".to_owned(), |length| length.as_millis().to_string())
}

/// A path without wildcards means all that is in a database, but only a device's own series.
fn widened(store: &Store, pattern: &PathPattern) -> Result<PathPattern> {
    let Some(path) = pattern.as_path() else { return Ok(pattern.clone()) };
    let is_database = Databases::read(store)?.of(&path).is_none_or(|database| database == path);
    if !is_database && store.find_series(&path)?.is_some() && store.children(&path)?.is_empty() {
        return Ok(pattern.clone());
    }
    Ok(pattern.steps().iter().cloned().chain([if is_database { Step::Many } else { Step::Any }]).collect())
}

pub(crate) fn set(store: &Store, pattern: &PathPattern, keep: Option<Keep>) -> Result<()> {
    Ok(store.set_retention_rule(&Target::Path(widened(store, pattern)?), keep)?)
}

/// A database that is dropped takes its rules along.
pub(crate) fn unset_under(store: &Store, database: &TreePath) -> Result<()> {
    let start = PathPattern::from(database);
    for rule in store.retention_rules() {
        if matches!(&rule.target, Target::Path(pattern) if pattern.steps().starts_with(start.steps())) {
            store.set_retention_rule(&rule.target, None)?;
        }
    }
    Ok(())
}

/// What holds for a series of the device that no rule names.
pub(crate) fn of_device(store: &Store, device: &TreePath) -> Keep {
    store.retention_at(&device.child("*"))
}

/// The default and the rules by path, or those at or under `within`, in order.
pub(crate) fn rules(store: &Store, within: Option<&PathPattern>) -> Vec<(String, Keep)> {
    let (retention, mut rules) = (store.retention(), std::collections::BTreeMap::new());
    rules.extend(within.is_none().then(|| ("root.**".to_owned(), retention.default)));
    let start = within.map_or(&[][..], |it| it.steps().strip_suffix(&[Step::Many]).unwrap_or(it.steps()));
    for rule in retention.rules.into_iter().chain(store.retention_rules()) {
        if let Target::Path(pattern) = rule.target
            && pattern.steps().starts_with(start)
            && store.check_covers(&pattern).is_ok()
        {
            rules.insert(pattern.to_string(), rule.keep);
        }
    }
    rules.into_iter().collect()
}
