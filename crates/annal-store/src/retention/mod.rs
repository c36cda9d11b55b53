//! Retention: how long each series is kept, and how much disk all of them may take.
//!
//! Invariants:
//! - What has expired is hidden by every read, whether or not [maintenance](crate::maintenance) has removed it yet.
//! - The rules alone decide what has expired. A file's retention group only keeps like with like.
//!
//! Stored rules and the clock's last reading are properties in the catalog, under [`RULES`] and [`CLOCK`].

mod admission;
mod clock;
mod expiry;
mod groups;
mod preview;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use annal_model::TreePath;
use parking_lot::{Mutex, RwLock};

pub use self::admission::{Admission, Expired};
pub(crate) use self::clock::Reading;
pub use self::clock::{Clock, SystemClock};
use self::clock::{GuardedClock, Mark};
pub(crate) use self::expiry::{Expiry, Floors};
pub(crate) use self::groups::Policy;
pub use self::preview::{Loss, Preview};
pub use self::rules::{Keep, Rule, Target};
pub(crate) use self::rules::{SPARED_GROUP, file_span_nanos};
use crate::catalog::CatalogView;
use crate::error::{Error, Remedy, Result};
use crate::ids::IdSet;
use crate::options::Options;
use crate::shared::Shared;
use crate::store::Store;

/// Followed by a [`Target`]'s stored form. The value is a count of nanoseconds, or `forever`.
const RULES: &str = "retention/rule/";
/// The value is a [`Mark`].
const CLOCK: &str = "retention/clock";
/// Each new series is tested against each rule.
const MAX_RULES: usize = 1000;
/// Each length has files of its own.
const MAX_LENGTHS: usize = 64;

/// Tracks by retention group.
pub(crate) type Grouped = Vec<(u32, IdSet)>;

/// What a store keeps. By default, everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Retention {
    /// For the series that no rule matches.
    pub default: Keep,
    /// These count beside the [stored ones](Store::set_retention_rule).
    pub rules: Vec<Rule>,
    /// A limit on the size of its files.
    pub quota: Option<Quota>,
}

/// A limit on the size of a store's log, catalog, segments and packs together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// The limit.
    pub bytes: u64,
    /// Whether the oldest data makes room for new. If not, writes are refused.
    pub drops_oldest: bool,
}

pub(crate) struct Keeper {
    policy: RwLock<Arc<Policy>>,
    /// Held through a change of the rules.
    changing: Mutex<()>,
    pub clock: GuardedClock,
}

impl Keeper {
    pub fn new(options: &Options, storage_groups: u32) -> Self {
        let policy = RwLock::new(Arc::new(Policy::new(Retention::default(), Vec::new(), storage_groups)));
        Self { policy, changing: Mutex::default(), clock: GuardedClock::new(options) }
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// After a rename, the rules must be matched anew.
    pub fn forget_groups(&self) {
        let mut policy = self.policy.write();
        if !policy.rules.is_empty() {
            *policy = Arc::new(policy.with(policy.given.clone(), policy.stored().to_vec()));
        }
    }
}

fn stored_rules(catalog: &CatalogView) -> Result<Vec<Rule>> {
    let decode = |(name, value): (String, String)| {
        Rule::decode(&name[RULES.len()..], &value)
            .ok_or_else(|| Error::Invalid(format!("the stored retention rule {name:?} is unreadable")))
    };
    catalog.properties(RULES)?.into_iter().map(decode).collect()
}

fn checked(policy: Policy) -> Result<Arc<Policy>> {
    if policy.rules.len() > MAX_RULES {
        Err(Error::Invalid(format!("there can be at most {MAX_RULES} retention rules")))
    } else if policy.lengths.len() > MAX_LENGTHS {
        Err(Error::Invalid(format!("retention rules can have at most {MAX_LENGTHS} different lengths")))
    } else if policy.lengths.first().is_some_and(Duration::is_zero) {
        Err(Error::Invalid("a retention of 0 would keep nothing; for no limit, say forever".to_owned()))
    } else {
        Ok(Arc::new(policy))
    }
}

impl Shared {
    /// Takes up the stored rules and the clock. Until then nothing expires.
    pub fn start_retention(&self) -> Result<()> {
        let catalog = self.catalog.view();
        let read = || Result::<_>::Ok((stored_rules(&catalog)?, catalog.properties(CLOCK)?));
        let (stored, mark) = match read() {
            // A lost rule may have kept something for longer.
            Err(error) if error.remedy() == Remedy::Repair => {
                tracing::error!("nothing expires, since the retention rules cannot be read: {error}");
                return Ok(());
            }
            read => read?,
        };
        self.retention.clock.resume(mark.first().and_then(|(_, text)| Mark::decode(text)));
        self.adopt(checked(self.retention.policy().with(self.options.retention.clone(), stored))?);
        Ok(())
    }

    fn adopt(&self, policy: Arc<Policy>) {
        self.pool.limit_pack_bytes(policy.file_limit_bytes());
        *self.retention.policy.write() = policy;
        self.measure_usage();
        self.note_clock(false);
        self.maintenance.work.notify();
    }

    /// Notes the clock's reading for the next start if that is due, and returns whether it was.
    /// It becomes durable with the next commit.
    pub fn note_clock(&self, is_closing: bool) -> bool {
        let due = self.retention.clock.due_mark(self.retention.policy().lengths.last().copied(), is_closing);
        due.inspect(|mark| self.catalog.writer().set_property(CLOCK, mark.map(Mark::encode).as_deref()))
            .is_some()
    }

    /// The policy with one stored rule set or, without `keep`, taken away.
    fn policy_with(&self, target: &Target, keep: Option<Keep>) -> Result<Arc<Policy>> {
        let (policy, mut stored) = (self.retention.policy(), stored_rules(&self.catalog.view())?);
        let count = stored.len();
        stored.retain(|rule| rule.target != *target);
        if stored.len() == count && policy.given.rules.iter().any(|rule| rule.target == *target) {
            return Err(Error::Invalid(format!(
                "the rule for {target} is in the configuration; change it there"
            )));
        }
        stored.extend(keep.map(|keep| Rule { target: target.clone(), keep }));
        stored.sort_by_cached_key(|rule| rule.target.encode());
        checked(policy.with(policy.given.clone(), stored))
    }

    /// Files are worth writing even if the catalog cannot tell the groups.
    pub fn retention_groups(&self, tracks: &IdSet) -> Grouped {
        match self.retention.policy().groups(&self.catalog.view()) {
            Ok(groups) => groups.split(tracks).map(|(keep, tracks)| (keep.group(), tracks)).collect(),
            Err(_) => vec![(Keep::Forever.group(), tracks.clone())],
        }
    }
}

impl Store {
    /// What it was opened with, or last [given](Self::set_retention).
    pub fn retention(&self) -> Retention {
        self.shared.retention.policy().given.clone()
    }

    /// Replaces what it was opened with, at once.
    pub fn set_retention(&self, retention: Retention) -> Result<()> {
        let _changing = self.shared.retention.changing.lock();
        let stored = stored_rules(&self.shared.catalog.view())?;
        self.shared.adopt(checked(self.shared.retention.policy().with(retention, stored))?);
        Ok(())
    }

    /// The rules that [`Self::set_retention_rule`] has stored.
    pub fn retention_rules(&self) -> Vec<Rule> {
        self.shared.retention.policy().stored().to_vec()
    }

    /// Durably sets a rule, or without `keep` takes it away.
    pub fn set_retention_rule(&self, target: &Target, keep: Option<Keep>) -> Result<()> {
        let _changing = self.shared.retention.changing.lock();
        let policy = self.shared.policy_with(target, keep)?;
        self.shared
            .catalog
            .writer()
            .set_property(&format!("{RULES}{}", target.encode()), keep.map(Keep::encode).as_deref());

        // Even if the commit fails, the next one makes the change durable.
        self.shared.adopt(policy);
        self.shared.commit(None)
    }

    /// What [`Self::set_retention_rule`] would hide at once. It lists up to `listed` series.
    pub fn preview_retention_rule(
        &self,
        target: &Target,
        keep: Option<Keep>,
        listed: usize,
    ) -> Result<Preview> {
        self.shared.preview(self.shared.policy_with(target, keep)?, listed)
    }

    /// How long a series at `path` is kept, or would be.
    pub fn retention_at(&self, path: &TreePath) -> Keep {
        self.shared.retention.policy().keep_at(path, || self.labels_at(path).ok())
    }

    /// Makes retention go by the system's clock, whatever it says.
    pub fn trust_clock(&self) -> Result<()> {
        self.shared.retention.clock.trust();
        self.shared.note_clock(false);
        self.shared.commit(None)
    }
}
