//! The retention of [mounts](crate::mount): each hides what its writer does.

use std::sync::Arc;

use super::{Keeper, Policy, Retention, Rule, Stored};
use crate::error::Result;
use crate::shared::Shared;

impl Keeper {
    /// Spares a mount's next state the matching of the rules.
    pub fn inherit(&self, earlier: &Self) {
        *self.policy.write() = earlier.policy();
    }
}

impl Shared {
    /// Takes up the writer's clock, and its rules unless this catalog `is_outdated`.
    pub fn follow_retention(&self, is_outdated: bool) -> Result<()> {
        let (stored, policy) = (Stored::read(&self.catalog.view())?, self.retention.policy());
        self.retention.clock.trust();
        self.retention.clock.resume(stored.mark);
        if !is_outdated && (stored.given != policy.given || stored.rules != policy.stored()) {
            *self.retention.policy.write() = Arc::new(policy.with(stored.given, stored.rules));
        }
        Ok(())
    }

    /// What to tell users. Of several mounts' lengths for one target, that is the longest.
    pub(super) fn shown_policy(&self) -> Arc<Policy> {
        let policies = Vec::from_iter(self.mounts.all().iter().map(|it| it.shared.retention.policy()));
        let Some(default) = policies.iter().map(|it| it.given.default).max() else {
            return self.retention.policy();
        };
        let joined = |rules_of: fn(&Policy) -> &[Rule]| {
            let mut rules: Vec<_> = policies.iter().flat_map(|it| rules_of(it)).cloned().collect();
            rules.sort_by_cached_key(|rule| (rule.target.encode(), std::cmp::Reverse(rule.keep)));
            rules.dedup_by(|later, kept| later.target == kept.target);
            rules
        };
        let given = Retention { default, rules: joined(|it| &it.given.rules), quota: None };
        Arc::new(policies[0].with(given, joined(Policy::stored)))
    }
}
