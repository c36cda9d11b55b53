//! The two rules that a loss stores. The operator takes them away like any other.

use super::{Keep, Rule, Target};
use crate::catalog::Catalog;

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

impl Catalog {
    pub fn suspend_retention(&self) {
        self.store_rule(&target(RULES), Some(Keep::Forever));
    }

    pub fn keep_rescued_series(&self) {
        self.store_rule(&target(SERIES), Some(Keep::Forever));
    }
}
