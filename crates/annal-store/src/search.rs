//! Finds series by words in their names and descriptions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use annal_model::{Labels, TreePath};

use crate::error::{Error, Result};
use crate::file::Access;
use crate::ids::SeriesId;
use crate::store::Store;
use crate::threads::{cores, on_threads};
use crate::tree::{Point, Scope};

const MAX_WORDS: usize = 32;
const MIN_SERIES_A_THREAD: usize = 10_000;

/// The least is the best.
type Rank = (Reverse<usize>, SeriesId);

/// What [`Store::search`] found.
#[derive(Debug)]
pub struct Matches {
    /// Those in which the most words stand alone come first, and then the order is by path.
    pub best: Vec<Point>,
    /// How many match in all.
    pub total: u64,
}

impl Store {
    /// The series in `scope` that have each word of `text`, in any case, in their path or their description.
    pub fn search(&self, text: &str, scope: &Scope, limit: usize) -> Result<Matches> {
        let words = words(text);
        if words.len() > MAX_WORDS {
            return Err(Error::Invalid(format!("a search has at most {MAX_WORDS} words")));
        }
        let ids = self.ids_in(scope)?;
        let share = (ids.len() as usize).div_ceil(cores()).max(MIN_SERIES_A_THREAD);
        let firsts = Vec::from_iter((0..ids.len() as usize).step_by(share));
        let shares = on_threads(cores(), &firsts, |&first| {
            self.rank(ids.iter().skip(first).take(share), &words, limit)
        })?;
        let total = shares.iter().map(|(_, total)| total).sum();
        let ranked = BTreeSet::from_iter(shares.into_iter().flat_map(|(best, _)| best));
        let ranks: foldhash::HashMap<_, _> =
            ranked.into_iter().take(limit).map(|(rank, id)| (id, rank)).collect();
        let mut best = self.points_by_id(&Vec::from_iter(ranks.keys().copied()))?;
        best.sort_by(|a, b| (ranks[&a.id], &a.path).cmp(&(ranks[&b.id], &b.path)));
        Ok(Matches { best, total })
    }

    /// The best of these series, and how many of them match.
    fn rank(
        &self,
        ids: impl Iterator<Item = u64>,
        words: &[String],
        limit: usize,
    ) -> Result<(BinaryHeap<Rank>, u64)> {
        let view = self.shared.catalog.view();
        let (mut reader, mut entries) = (view.label_reader(Access::Cached), view.entry_reader());
        let (mut best, mut total, mut known) = (BinaryHeap::new(), 0, String::new());
        for id in ids.map(SeriesId) {
            known.clear();
            reader.read(id, |labels| {
                Labels::decode(labels).for_each(|label| add_folded(label.1, &mut known))
            })?;
            let has_all = |known: &str| words.iter().all(|word| known.contains(word));
            if !has_all(&known) {
                let Some(description) = entries.settings(id)?.description else { continue };
                add_folded(&description, &mut known);
                if !has_all(&known) {
                    continue;
                }
            }
            let stands_alone = |word: &&String| known.split(is_separator).any(|other| other == *word);
            best.push((Reverse(words.iter().filter(stands_alone).count()), id));
            if best.len() > limit {
                best.pop();
            }
            total += 1;
        }
        Ok((best, total))
    }
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '.' | '`' | '*')
}

fn words(text: &str) -> Vec<String> {
    // What a path under `root.sgN` has beyond the series' labels is in none of them.
    let text = match text.trim().parse::<TreePath>() {
        Ok(path) if path.is_labelled() => {
            let values = path.nodes().skip(1).filter(|node| *node != annal_model::Node::Absent);
            values.map(|node| format!("{} ", node.name())).collect()
        }
        _ => text.to_owned(),
    };
    text.to_lowercase().split(is_separator).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn add_folded(text: &str, out: &mut String) {
    let start = out.len();
    if text.is_ascii() {
        out.push_str(text);
        out[start..].make_ascii_lowercase();
    } else {
        out.push_str(&text.to_lowercase());
    }
    out.push(' ');
}
