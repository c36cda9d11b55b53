//! Counts and logs what goes wrong with one replica.
//!
//! What was skipped outlasts a restart. It is the property `replica/NAME` of the store: a JSON object that has, under
//! the word for each [reason](Skip), its `count` and its `last` message.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use annal_store::{Shortfall, Skip, Store};
use serde::{Deserialize, Serialize};
use tracing::warn;

const PROPERTY: &str = "replica/";
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub last: Option<String>,
    #[serde(skip)]
    logged: Option<Instant>,
}

impl Tally {
    /// It logs once a minute, or with `logs_each_cause` whenever the cause differs from the last.
    pub fn add(&mut self, replica: &str, message: &str, shortfall: Shortfall, logs_each_cause: bool) {
        let Shortfall { count, example } = shortfall;
        self.count += count;
        let is_new = self.last.as_ref().is_none_or(|last| logs_each_cause && *last != example);
        if is_new || self.logged.is_none_or(|logged| logged.elapsed() >= LOG_INTERVAL) {
            self.logged = Some(Instant::now());
            warn!(replica, so_far = self.count, cause = ?example, "{message}");
        }
        self.last = Some(example);
    }
}

/// A tally for each reason, by its word.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Skipped(pub BTreeMap<String, Tally>);

impl Skipped {
    /// Gives those of these replicas, and removes those of any others.
    pub fn load(store: &Store, replicas: &[String]) -> annal_store::Result<Vec<Self>> {
        // A damaged catalog must not keep a server that has no replica from starting.
        let mut stored = BTreeMap::from_iter(store.properties(PROPERTY).unwrap_or_default());
        let load = |name| {
            let text = stored.remove(&format!("{PROPERTY}{name}")).unwrap_or_default();
            let mut skipped: Self = serde_json::from_str(&text).unwrap_or_default();
            Skip::ALL.into_iter().for_each(|reason| _ = skipped.of(reason));
            skipped
        };
        let all = replicas.iter().map(load).collect();
        stored.keys().try_for_each(|key| store.stage_property(key, None)).map(|()| all)
    }

    pub fn save(&self, store: &Store, replica: &str) -> annal_store::Result<()> {
        store.set_property(&format!("{PROPERTY}{replica}"), Some(&serde_json::json!(self).to_string()))
    }

    pub fn add(&mut self, replica: &str, reason: Skip, shortfall: Shortfall) {
        self.of(reason).add(replica, reason.describe().1, shortfall, reason == Skip::Missed);
    }

    fn of(&mut self, reason: Skip) -> &mut Tally {
        self.0.entry(reason.describe().0.to_owned()).or_default()
    }
}
