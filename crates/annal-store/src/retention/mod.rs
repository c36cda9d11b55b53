//! Retention: how long each series is kept, and how much disk all of them may take.
//!
//! Invariants:
//! - What has expired is hidden by every read, whether or not [maintenance](crate::maintenance) has removed it yet.
//! - The rules alone decide what has expired. A file's retention group only keeps like with like.

mod admission;
mod clock;
mod expiry;
mod groups;
mod lost;
mod mounted;
mod preview;
mod rules;
mod stored;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use annal_model::{Labels, TimeRange, Timestamp, TreePath};
use parking_lot::{Mutex, RwLock};

pub use self::admission::{Admission, Expired};
use self::clock::GuardedClock;
pub(crate) use self::clock::Reading;
pub use self::clock::{Clock, SystemClock};
pub(crate) use self::expiry::{Expiry, Floors, GRACE};
pub(crate) use self::groups::Policy;
pub(crate) use self::lost::SUSPENDED;
pub use self::preview::{Loss, Preview};
pub use self::rules::{Keep, Rule, Target};
pub(crate) use self::rules::{SPARED_GROUP, file_span_nanos};
use self::stored::Stored;

use crate::error::{Error, Remedy, Result};
use crate::ids::{IdSet, SeriesId};
use crate::object::as_object;
use crate::options::Options;
use crate::segment::Direction;
use crate::shared::Shared;
use crate::store::Store;
use crate::tree::holds;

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
    before_start: OnceLock<Retention>,
}

impl Keeper {
    pub fn new(options: &Options, storage_groups: u32) -> Self {
        let policy = RwLock::new(Arc::new(Policy::new(Retention::default(), Vec::new(), storage_groups)));
        Self {
            policy,
            changing: Mutex::default(),
            clock: GuardedClock::new(options),
            before_start: OnceLock::new(),
        }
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

fn checked(policy: Policy) -> Result<Policy> {
    if lost::count_others(&policy.rules) > MAX_RULES {
        Err(Error::Invalid(format!("there can be at most {MAX_RULES} retention rules")))
    } else if policy.lengths.len() > MAX_LENGTHS {
        Err(Error::Invalid(format!("retention rules can have at most {MAX_LENGTHS} different lengths")))
    } else if policy.lengths.first().is_some_and(Duration::is_zero) {
        Err(Error::Invalid(
            "a retention of 0 would keep nothing; for no limit, say forever, or in SQL, INF".to_owned(),
        ))
    } else {
        Ok(policy)
    }
}

impl Shared {
    /// Takes up the stored rules and the clock. Until then nothing expires.
    pub fn start_retention(&self) -> Result<()> {
        let stored = match Stored::read(&self.catalog.view()) {
            // A lost rule may have kept something for longer.
            Err(error) if error.remedy() == Remedy::Repair => {
                tracing::error!("nothing expires, since the retention rules cannot be read: {error}");
                return Ok(());
            }
            read => read?,
        };
        self.manifests.lock().current.may_have_rules &= !stored.rules.is_empty();
        self.retention.clock.resume(stored.mark);
        let before = self
            .retention
            .before_start
            .get_or_init(|| Retention { quota: stored.quota, ..stored.given.clone() });
        self.configure(self.options.retention.clone(), stored)?;
        // On a disk that is too full for this, the store must still open.
        if *before != self.options.retention
            && let Err(error) = self.commit(None)
        {
            tracing::warn!("cannot note the new retention yet: {error}");
        }
        Ok(())
    }

    fn configure(&self, given: Retention, stored: Stored) -> Result<()> {
        let is_change = (given.default, &given.rules) != (stored.given.default, &stored.given.rules);
        let mut policy = checked(self.retention.policy().with(given, stored.rules))?;
        policy.changed = stored.changed;
        if policy.given.quota != stored.quota {
            self.catalog.store_quota(policy.given.quota);
        }
        self.adopt(policy, is_change);
        Ok(())
    }

    fn adopt(&self, mut policy: Policy, is_change: bool) {
        if is_change {
            let now = self.retention.clock.read(None).cutoff(Duration::ZERO);
            self.catalog.store_change(&policy.given, now);
            policy.changed = Some(now);
        }
        if policy.is_suspended {
            tracing::warn!("{SUSPENDED}");
        }
        self.pool.limit_pack_bytes(policy.file_limit_bytes());
        *self.retention.policy.write() = Arc::new(policy);
        self.measure_usage();
        self.note_clock(false);
        self.maintenance.work.notify();
    }

    /// Notes the clock's reading for the next start if that is due, and returns whether it was.
    /// It becomes durable with the next commit.
    pub fn note_clock(&self, is_closing: bool) -> bool {
        let due = self.retention.clock.due_mark(self.retention.policy().lengths.last().copied(), is_closing);
        due.map(|mark| self.catalog.store_mark(mark)).is_some()
    }

    /// The policy with one stored rule set or, without `keep`, taken away; and the rule that it replaces.
    fn policy_with(&self, target: &Target, keep: Option<Keep>) -> Result<(Policy, Option<Rule>)> {
        let (policy, mut stored) = (self.retention.policy(), Stored::read(&self.catalog.view())?.rules);
        let replaced = stored.extract_if(.., |rule| rule.target == *target).last();
        if (keep.is_some() || replaced.is_none())
            && policy.given.rules.iter().any(|rule| rule.target == *target)
        {
            return Err(Error::Invalid(format!(
                "the rule for {target} is in the configuration; change it there"
            )));
        }
        stored.extend(keep.map(|keep| Rule { target: target.clone(), keep }));
        stored.sort_by_cached_key(|rule| rule.target.encode());
        Ok((checked(policy.with(policy.given.clone(), stored))?, replaced))
    }

    /// Fails if a series would lose samples by getting this name.
    pub fn check_rename(&self, series: SeriesId, path: &TreePath, labels: &Labels) -> Result<()> {
        let policy = self.retention.policy();
        let keep @ Keep::For(length) = policy.keep_at(path, || Some(labels.clone())) else { return Ok(()) };
        let catalog = self.catalog.view();
        if keep >= policy.groups(&catalog)?.keep(series) {
            return Ok(());
        }
        let (timeline, cutoff) = (self.timeline(|_| {}), self.retention.clock.read(None).cutoff(length));
        let end = |direction| {
            timeline.reader().find(
                series,
                TimeRange { first: Timestamp::MIN, last: cutoff },
                direction,
                |_| true,
            )
        };
        let Some(first) = end(Direction::Forward)?.filter(|first| first.time < cutoff) else { return Ok(()) };
        if holds(&catalog.entry_reader().settings(series)?, path)
            && as_object(&first.value).is_none()
            && end(Direction::Backward)?.is_some_and(|last| last.time == first.time)
        {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "{path} would be kept for {keep}, so its samples since {} would expire; nothing was moved. \
                 If that is meant, first give the old name that retention",
            first.time
        )))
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
        self.shared.shown_policy().given.clone()
    }

    /// What [`Self::retention`] last was before this start.
    pub fn retention_before_start(&self) -> Retention {
        self.shared.retention.before_start.get().cloned().unwrap_or_default()
    }

    /// Replaces what it was opened with, at once.
    pub fn set_retention(&self, retention: Retention) -> Result<()> {
        let _changing = self.shared.retention.changing.lock();
        self.shared.configure(retention, Stored::read(&self.shared.catalog.view())?)?;
        self.shared.commit(None)
    }

    /// The rules that [`Self::set_retention_rule`] has stored.
    pub fn retention_rules(&self) -> Vec<Rule> {
        self.shared.shown_policy().stored().to_vec()
    }

    /// Durably sets a rule, or without `keep` takes it away.
    pub fn set_retention_rule(&self, target: &Target, keep: Option<Keep>) -> Result<()> {
        let _changing = self.shared.retention.changing.lock();
        let (policy, replaced) = self.shared.policy_with(target, keep)?;
        keep.map_or(Ok(()), |_| self.shared.expect_rules())?;
        // The new one comes first, so that a crash leaves no time without either.
        keep.inspect(|_| self.shared.catalog.store_rule(target, keep));
        let stale = replaced.filter(|rule| keep.is_none() || rule.target.encode() != target.encode());
        stale.inspect(|rule| self.shared.catalog.store_rule(&rule.target, None));
        // Even if the commit fails, the next one makes the change durable.
        self.shared.adopt(policy, true);
        self.shared.commit(None)
    }

    /// What [`Self::set_retention_rule`] would hide at once. It lists up to `listed` series.
    pub fn preview_retention_rule(
        &self,
        target: &Target,
        keep: Option<Keep>,
        listed: usize,
    ) -> Result<Preview> {
        self.shared.preview(Arc::new(self.shared.policy_with(target, keep)?.0), target, listed)
    }

    /// How long a series at `path` is kept, or would be.
    pub fn retention_at(&self, path: &TreePath) -> Keep {
        self.shared.shown_policy().keep_at(path, || self.labels_at(path).ok())
    }

    /// Makes retention go by the system's clock, whatever it says.
    pub fn trust_clock(&self) -> Result<()> {
        let _changing = self.shared.retention.changing.lock();
        let policy = self.shared.retention.policy();
        self.shared.retention.clock.trust();
        self.shared.adopt(policy.with(policy.given.clone(), policy.stored().to_vec()), true);
        self.shared.commit(None)
    }
}
