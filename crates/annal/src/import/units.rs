//! Keeps an import from giving a point's history another unit.

use std::collections::{BTreeMap, HashMap};

use annal_import::Import;
use annal_model::TreePath;
use annal_wire::columns::SeriesName;
use anyhow::{Result, bail};
use ureq::http::StatusCode;

use crate::client::{Refused, Session};

/// Fails if a file gives a point another unit than the server or an earlier file does, unless those are to be kept.
pub fn reconcile(
    imports: &mut [Import],
    names: &[String],
    session: Option<&Session>,
    keeps_units: bool,
) -> Result<()> {
    // By branch: each point's unit, and where that is from.
    let mut known = BTreeMap::<TreePath, HashMap<String, (String, &str)>>::new();
    for (import, file) in imports.iter_mut().zip(names) {
        for series in import.series_mut() {
            let (SeriesName::Path(path), Some(unit)) = (&series.name, &mut series.settings.unit) else {
                continue;
            };
            let branch = path.parent().unwrap_or_else(TreePath::root);
            if !known.contains_key(&branch) {
                let stored = session.map(|session| stored_units(session, &branch)).transpose()?;
                known.insert(
                    branch.clone(),
                    stored.into_iter().flatten().map(|(path, unit)| (path, (unit, "the server"))).collect(),
                );
            }
            let (first, source) =
                known.entry(branch).or_default().entry(path.to_string()).or_insert((unit.clone(), file));
            if first != unit && !keeps_units {
                bail!(
                    "nothing was written: {file} has {path} in {unit:?}, and {source} in {first:?}; \
                     give another --prefix, or --keep-units if the two are the same"
                );
            }
            unit.clone_from(first);
        }
    }
    Ok(())
}

/// The path and unit of each point just under `branch`. A token that may only write sees none.
fn stored_units(session: &Session, branch: &TreePath) -> Result<Vec<(String, String)>> {
    let path: String = form_urlencoded::byte_serialize(branch.as_str().as_bytes()).collect();
    let reply = match session.run(session.request("GET", &format!("/api/v1/tree?path={path}")), ()) {
        Err(error)
            if error.downcast_ref::<Refused>().is_some_and(|it| it.status == StatusCode::FORBIDDEN) =>
        {
            return Ok(Vec::new());
        }
        reply => reply?,
    };
    let tree: serde_json::Value =
        serde_json::from_reader(std::io::BufReader::new(reply.into_body().into_reader()))?;
    let text = |value: &serde_json::Value| value.as_str().map(str::to_owned);
    Ok(tree["nodes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|node| text(&node["path"]).zip(text(&node["unit"])))
        .collect())
}
