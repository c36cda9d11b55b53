//! Remembers which PromQL queries were quick. Dashboards and rules send the same ones again and again, and for these,
//! parsing and waking another thread take as long as the work. No result is kept.

use std::sync::Arc;
use std::time::Duration;

use annal_promql::{Answer, Query};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

const QUICK: Duration = Duration::from_millis(1);
/// A query that was quick starts over as any other if it now takes longer than this.
pub const PATIENCE: Duration = Duration::from_millis(3);
const MAX_ANSWER_BYTES: usize = 256 << 10;
const MEMORY_BYTES: u64 = 8 << 20;
const USUAL_QUERY_BYTES: u64 = 4 << 10;

pub struct QuickQueries(Cache<String, Arc<Query>, Memory>);

#[derive(Clone)]
struct Memory;

impl Weighter<String, Arc<Query>> for Memory {
    fn weight(&self, text: &String, query: &Arc<Query>) -> u64 {
        let matchers = query.selectors().into_iter().flat_map(|selector| selector.0);
        // A regular expression builds states as it is used.
        (1024 + 32 * text.len() + 8 * matchers.map(|it| it.memory_bytes()).sum::<usize>()) as u64
    }
}

impl Default for QuickQueries {
    fn default() -> Self {
        Self(Cache::with_weighter((MEMORY_BYTES / USUAL_QUERY_BYTES) as usize, MEMORY_BYTES, Memory))
    }
}

/// Whether its reply can be held in memory whole.
pub fn is_small(answer: &Answer) -> bool {
    answer.memory_bytes() <= MAX_ANSWER_BYTES
}

impl QuickQueries {
    pub fn get(&self, text: &str) -> Option<Arc<Query>> {
        self.0.get(text)
    }

    /// Keeps the query if it was quick.
    pub fn offer(&self, text: &str, query: Arc<Query>, answer: &Answer, took: Duration) {
        if took <= QUICK && is_small(answer) {
            self.0.insert(text.to_owned(), query);
        }
    }

    pub fn forget(&self, text: &str) {
        self.0.remove(text);
    }
}
