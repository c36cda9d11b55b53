//! Which replicas there are, and what each gets.

use std::collections::HashSet;
use std::path::PathBuf;

use annal_model::{PathPattern, Step};
use annal_promql::parse_selector;
use annal_store::{Peer, Scope};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::client::is_server_url;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replica {
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    name: Option<String>,
    paths: Option<Vec<String>>,
    selectors: Option<Vec<String>>,
}

impl Replica {
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.url.trim_end_matches('/').into())
    }

    pub fn peer(&self) -> Result<Peer> {
        let scope = match (&self.paths, &self.selectors) {
            (None, None) => None,
            (Some(paths), None) => {
                let patterns: Vec<PathPattern> =
                    paths.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
                let under = |it: &PathPattern| it.steps().iter().cloned().chain([Step::Many]).collect();
                Some(Scope::Paths(patterns.iter().map(under).chain(patterns.iter().cloned()).collect()))
            }
            (None, Some(selectors)) => Some(Scope::Selectors(
                selectors.iter().map(|text| parse_selector(text)).collect::<Result<_, _>>()?,
            )),
            _ => bail!("it takes paths or selectors, not both"),
        };
        Ok(Peer {
            name: self.name(),
            scope,
            scope_text: serde_json::json!([self.paths, self.selectors]).to_string(),
        })
    }
}

/// Adds the replica of the flags to those of the file, and checks them all.
pub fn gather(
    replicas: &mut Vec<Replica>,
    url: Option<String>,
    token_file: Option<PathBuf>,
    forgotten: &[String],
) -> Result<()> {
    ensure!(url.is_some() || token_file.is_none(), "replica_token_file needs replicate_to");
    replicas.extend(url.map(|url| Replica { url, token_file, ..Replica::default() }));
    let mut names = HashSet::new();
    for replica in replicas {
        ensure!(
            is_server_url(&replica.url) && !replica.url.contains('@'),
            "a replica's URL is like https://centre:9201, with its token in a file"
        );
        let name = replica.peer().with_context(|| format!("the replica {}", replica.name()))?.name;
        ensure!(!name.is_empty() && !name.contains(char::is_control), "a replica's name must be printable");
        ensure!(!forgotten.contains(&name), "the replica {name} is configured, but also in forget_replicas");
        ensure!(names.insert(name), "two replicas are called {}; give each a name", replica.name());
    }
    Ok(())
}
