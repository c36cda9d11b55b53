//! The two rules that a loss stores. The operator takes them away like any other.

use super::{Keep, Rule, Target};
use crate::error::Result;
use crate::shared::Shared;

/// While this has a rule, nothing expires: a lost rule may have kept anything for longer.
const RULES: &str = "root.lost.rules";
const SERIES: &str = "root.lost.**";

pub(crate) const SUSPENDED: &str = "stored retention rules may be lost, so nothing expires until you have set them \
    again and run `annal retention unset root.lost.rules`";

fn target(pattern: &str) -> Target {
    Target::Path(pattern.parse().expect("it is a pattern"))
}

pub(super) fn suspends(rules: &[Rule]) -> bool {
    let sign = target(RULES);
    rules.iter().any(|rule| rule.target == sign)
}

/// How many rules count towards the limit.
pub(super) fn count_others(rules: &[Rule]) -> usize {
    let own = [RULES, SERIES].map(target);
    rules.iter().filter(|rule| !own.contains(&rule.target)).count()
}

impl Shared {
    /// Must come before a rule is stored. The manifest outlasts a loss in the catalog or the log.
    pub(super) fn expect_rules(&self) -> Result<()> {
        if self.manifests.lock().current.may_have_rules {
            return Ok(());
        }
        let (_call, _loan) = (self.begin_call()?, self.borrow_room());
        self.commit_manifest(|manifest| manifest.may_have_rules = true, |_| {})
    }

    pub fn suspend_retention(&self) {
        if self.manifests.lock().current.may_have_rules {
            self.catalog.store_rule(&target(RULES), Some(Keep::Forever));
        }
    }

    /// The rule is in force even after an error.
    pub fn keep_rescued_series(&self) -> Result<()> {
        let expected = self.expect_rules();
        self.catalog.store_rule(&target(SERIES), Some(Keep::Forever));
        expected
    }
}
