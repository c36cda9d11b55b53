//! Creates series, and finds them by their aliases.
//!
//! An alias is a setting of its series. A property of the store leads from the alias back to the series, and
//! counts only while the setting agrees, so a rename or a drop by another route leaves no false alias.

use std::collections::{BTreeMap, BTreeSet};

use annal_model::{PathPattern, Settings, Step, TreePath};
use annal_store::{Batch, Point, Scope, SeriesId, Store};
use parking_lot::Mutex;

use crate::error::{Code, Result};
use crate::series::is_system;
use crate::types::DataType;

/// Of a series' alias, tags and attributes together.
const MAX_DESCRIPTION_BYTES: usize = 64 << 10;

/// Held from the check that a name or a type is free until it is taken.
pub(crate) static DECLARING: Mutex<()> = Mutex::new(());

/// A series to create.
#[derive(Clone, Debug)]
pub struct Definition {
    /// Its path, as it was spelled.
    pub path: String,
    /// What it holds.
    pub data_type: DataType,
    /// A second name for its last node.
    pub alias: Option<String>,
    /// What it can be searched by.
    pub tags: BTreeMap<String, String>,
    /// What else is known of it.
    pub attributes: BTreeMap<String, String>,
}

/// Whether a property of a series can be ignored, since it only lets IoTDB round values that annal keeps whole.
pub fn is_lossless_property(name: &str) -> bool {
    name.eq_ignore_ascii_case("MAX_POINT_NUMBER")
}

/// Creates those whose names are free, and then fails if any was taken.
pub(crate) fn create(store: &Store, definitions: &[Definition]) -> Result<()> {
    let declaring = DECLARING.lock();
    let (mut paths, mut claimed) = (Vec::new(), BTreeSet::new());
    let mut outcome = Ok(());
    'definitions: for definition in definitions {
        let path: TreePath = definition.path.parse()?;
        store.labels_at(&path).map_err(unwritable)?;
        let pairs = definition.tags.iter().chain(&definition.attributes);
        let texts = pairs.flat_map(|(key, value)| [key, value]).chain(&definition.alias);
        if texts.map(String::len).sum::<usize>() > MAX_DESCRIPTION_BYTES {
            return Err(Code::OverLimit
                .because(format!("the alias, tags and attributes of {path} are over the limit of 64 KiB")));
        }
        let alias = definition.alias.as_deref().filter(|alias| !alias.is_empty());
        let alias = alias.zip(path.parent()).map(|(alias, device)| device.child(alias));
        alias.iter().try_for_each(|alias| store.check_covers(&alias.into()))?;
        let names = [(Some(&path), Code::SeriesExists), (alias.as_ref(), Code::AliasExists)];
        for (name, code) in names.into_iter().filter_map(|(name, code)| Some((name?, code))) {
            let is_taken = store.find_series(name)?.is_some() || !aliased(store, &name.into())?.is_empty();
            if is_taken || !claimed.insert(name.clone()) {
                outcome = outcome.and(Err(code.because(format!("{name} already exists"))));
                continue 'definitions;
            }
        }
        paths.push((definition, path, alias));
    }
    for (definition, path, alias) in paths {
        let given = |pairs: &BTreeMap<_, _>| (!pairs.is_empty()).then(|| pairs.clone());
        let settings = Settings {
            declared_type: Some(definition.data_type.declared()),
            alias: definition.alias.clone(),
            tags: given(&definition.tags),
            attributes: given(&definition.attributes),
            ..Settings::default()
        };
        store.update_settings(&[(store.series_at(&path)?, settings)])?;
        if let Some(alias) = alias {
            store.set_property(&alias_property(&alias), Some(path.as_str()))?;
        }
    }
    drop(declaring);
    store.write(&Batch::default())?;
    outcome
}

/// For the errors of [`Store::labels_at`].
pub(crate) fn unwritable(error: annal_store::Error) -> crate::Error {
    match error {
        annal_store::Error::Invalid(cause) => Code::IllegalPath.because(cause),
        other => other.into(),
    }
}

/// The series that a change to these patterns reaches.
pub(crate) fn changeable(store: &Store, patterns: Vec<PathPattern>) -> Result<Vec<SeriesId>> {
    if patterns.iter().any(is_system) {
        return Err(Code::IllegalPath.because("root.system_p is computed, and cannot be changed"));
    }
    let mut series = Vec::new();
    for pattern in &patterns {
        series.extend(aliased(store, pattern)?.into_iter().map(|(_, point)| point.id));
    }
    series.extend(store.paths(&Scope::Paths(patterns))?.into_iter().map(|(_, id)| id));
    Ok(series)
}

fn alias_prefix(alias: &str) -> String {
    format!("iotdb/alias/{}/{alias}/", alias.len())
}

fn alias_property(alias: &TreePath) -> String {
    alias_prefix(alias.leaf().expect("an alias is a node").name()) + alias.as_str()
}

/// The series whose aliases match, each after the path that its alias gives it.
pub(crate) fn aliased(store: &Store, pattern: &PathPattern) -> Result<Vec<(TreePath, Point)>> {
    let Some(alias) = pattern.steps().last().and_then(Step::name) else { return Ok(Vec::new()) };
    let prefix = pattern.as_path().map_or_else(|| alias_prefix(alias), |path| alias_property(&path));
    let mut found = Vec::new();
    for (_, target) in store.properties(&prefix)? {
        let target: TreePath = target.parse()?;
        let Some(path) = target.parent().map(|device| device.child(alias)) else { continue };
        if pattern.matches(&path) {
            let points = store.points(&Scope::Paths(vec![(&target).into()]))?;
            let agreeing = points.into_iter().filter(|point| point.settings.alias.as_deref() == Some(alias));
            found.extend(agreeing.map(|point| (path.clone(), point)));
        }
    }
    Ok(found)
}
