//! Named tokens, as the configuration file gives them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use annal_model::TreePath;
use annal_store::Confinement;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::token::Token;

/// The names of those who have no entry in the file: the single token, all while there is none, and the server.
const SINGLE: &str = "default";
pub const ANONYMOUS: &str = "anonymous";
pub const OWN: &str = "annal";

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    Read,
    Write,
    /// Includes the others.
    Admin,
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

/// One `[[tokens]]` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    name: String,
    token: Option<Token>,
    token_file: Option<PathBuf>,
    rights: BTreeSet<Right>,
    paths: Option<Vec<String>>,
    selectors: Option<Vec<String>>,
}

/// A token and what it allows, checked.
#[derive(Clone, Default)]
pub struct Entry {
    pub name: String,
    pub token: Option<Token>,
    pub rights: BTreeSet<Right>,
    pub confinement: Option<Confinement>,
}

/// Reads the files that the tables name. The `single` token is an admin's.
pub fn gather(single: Option<Token>, tables: &[Table]) -> Result<Vec<Entry>> {
    let mut entries = Vec::from_iter(single.map(|token| Entry::admin(SINGLE, Some(token))));
    for table in tables {
        entries.push(table.read().with_context(|| format!("the token {:?}", table.name))?);
    }
    let (mut names, mut holders) = (HashSet::new(), HashMap::new());
    for Entry { name, token, .. } in &entries {
        ensure!(names.insert(name), "two tokens are named {name:?}");
        if let Some(first) = holders.insert(token.as_ref().map(Token::as_bytes), name) {
            bail!("the tokens {first:?} and {name:?} have the same secret");
        }
    }
    Ok(entries)
}

impl Table {
    fn read(&self) -> Result<Entry> {
        ensure!(
            !["", ANONYMOUS, OWN].contains(&&*self.name),
            "its name cannot be empty, {ANONYMOUS:?} or {OWN:?}"
        );
        let token = match (&self.token, &self.token_file) {
            (Some(token), None) => token.clone(),
            (None, Some(path)) => Token::read(path)?,
            _ => bail!("give it token or token_file, and not both"),
        };
        ensure!(!self.rights.is_empty(), "it has no rights; give read, write or admin");
        let selector = |text: &String| {
            let selector =
                annal_promql::parse_selector(text).with_context(|| format!("the selector {text}"))?;
            ensure!(!selector.0.is_empty(), "the selector {text} allows every series; leave it out");
            Ok((text.clone(), selector))
        };
        let confinement = Confinement {
            branches: self.paths.iter().flatten().map(|text| branch(text)).collect::<Result<_>>()?,
            selectors: self.selectors.iter().flatten().map(selector).collect::<Result<_>>()?,
        };
        // An empty list allows nothing, so that taking the last member out of one does not allow everything.
        let confinement = (self.paths.is_some() || self.selectors.is_some()).then_some(confinement);
        Ok(Entry { name: self.name.clone(), token: Some(token), rights: self.rights.clone(), confinement })
    }
}

fn branch(text: &str) -> Result<TreePath> {
    let path: TreePath = (text.strip_suffix(".**").unwrap_or(text).parse()).with_context(|| {
        format!("paths takes branches without wildcards, such as root.plant, but has {text}")
    })?;
    ensure!(path.depth() > 0, "{text} is the whole tree; leave paths out for that");
    ensure!(!path.is_computed(), "the series under {path} are named by labels; allow them with selectors");
    Ok(path)
}

impl Entry {
    pub fn admin(name: &str, token: Option<Token>) -> Self {
        Self { name: name.to_owned(), token, rights: [Right::Admin].into(), confinement: None }
    }

    pub fn has(&self, right: Right) -> bool {
        self.rights.contains(&right) || self.rights.contains(&Right::Admin)
    }

    /// Its paths and selectors as text, if it is confined.
    pub fn confined_to(&self) -> Option<(Vec<&str>, Vec<&str>)> {
        let Confinement { branches, selectors } = self.confinement.as_ref()?;
        Some((branches.iter().map(TreePath::as_str).collect(), selectors.iter().map(|it| &*it.0).collect()))
    }

    /// Whether it grants the same to the same name.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.rights, self.confined_to()) == (&other.name, &other.rights, other.confined_to())
    }
}
