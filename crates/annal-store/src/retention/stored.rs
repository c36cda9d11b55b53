//! What retention keeps in the catalog, as properties.
//!
//! | name                          | value                                                                    |
//! |-------------------------------|--------------------------------------------------------------------------|
//! | `retention/rule/` and a target | its length: a count of nanoseconds, or `forever`                        |
//! | `retention/given`             | the configured default and rules: a target, empty for the default, and a length in turn, each as [`Labels::encode_text`] writes it |
//! | `retention/changed`           | when any of those last changed, in Unix nanoseconds                      |
//! | `retention/quota`             | the configured quota: its bytes, and then ` drop-oldest` if it does that  |
//! | `retention/clock`             | a [`Mark`]                                                               |
//!
//! A target is as [`Target::encode`] gives it. A writer goes by its configuration; the copy is for its readers,
//! and tells its next start what has changed.

use annal_model::{Labels, Timestamp};

use super::clock::Mark;
use super::{Keep, Quota, Retention, Rule, Target};
use crate::catalog::{Catalog, CatalogView};
use crate::error::{Error, Result};

const ALL: &str = "retention/";
const RULE: &str = "retention/rule/";
const GIVEN: &str = "retention/given";
const CHANGED: &str = "retention/changed";
const QUOTA: &str = "retention/quota";
const DROPS_OLDEST: &str = " drop-oldest";
const CLOCK: &str = "retention/clock";

#[derive(Default)]
pub(super) struct Stored {
    pub rules: Vec<Rule>,
    /// It has no quota.
    pub given: Retention,
    pub quota: Option<Quota>,
    pub changed: Option<Timestamp>,
    pub mark: Option<Mark>,
}

impl Stored {
    pub fn read(catalog: &CatalogView) -> Result<Self> {
        let mut stored = Self::default();
        for (name, value) in catalog.properties(ALL)? {
            let read = match (name.as_str(), name.strip_prefix(RULE)) {
                (_, Some(target)) => Rule::decode(target, &value).map(|rule| stored.rules.push(rule)),
                (GIVEN, _) => decode_given(&value).map(|given| stored.given = given),
                (CHANGED, _) => value.parse().ok().map(|nanos| stored.changed = Some(Timestamp(nanos))),
                (QUOTA, _) => decode_quota(&value).map(|quota| stored.quota = Some(quota)),
                (CLOCK, _) => Mark::decode(&value).map(|mark| stored.mark = Some(mark)),
                _ => None,
            };
            read.ok_or_else(|| Error::Invalid(format!("the stored {name:?} is unreadable")))?;
        }
        Ok(stored)
    }
}

fn decode_given(text: &str) -> Option<Retention> {
    let mut pairs = Labels::decode(text);
    let default = Keep::decode(pairs.next()?.1)?;
    Some(Retention {
        default,
        rules: pairs.map(|(target, keep)| Rule::decode(target, keep)).collect::<Option<_>>()?,
        quota: None,
    })
}

fn decode_quota(text: &str) -> Option<Quota> {
    let before = text.strip_suffix(DROPS_OLDEST);
    Some(Quota { bytes: before.unwrap_or(text).parse().ok()?, drops_oldest: before.is_some() })
}

impl Catalog {
    pub(super) fn store_quota(&self, quota: Option<Quota>) {
        let text = quota.map(|it| format!("{}{}", it.bytes, if it.drops_oldest { DROPS_OLDEST } else { "" }));
        self.writer().set_property(QUOTA, text.as_deref());
    }

    pub(super) fn store_rule(&self, target: &Target, keep: Option<Keep>) {
        self.writer().set_property(&format!("{RULE}{}", target.encode()), keep.map(Keep::encode).as_deref());
    }

    pub(super) fn store_change(&self, given: &Retention, time: Timestamp) {
        let rules = given.rules.iter().map(|rule| [rule.target.encode(), rule.keep.encode()]);
        let mut text = String::new();
        [[String::new(), given.default.encode()]]
            .into_iter()
            .chain(rules)
            .flatten()
            .for_each(|part| Labels::encode_text(&part, &mut text));
        let writer = self.writer();
        writer.set_property(CHANGED, Some(&time.0.to_string()));
        writer.set_property(GIVEN, Some(&text));
    }

    pub(super) fn store_mark(&self, mark: Option<Mark>) {
        self.writer().set_property(CLOCK, mark.map(Mark::encode).as_deref());
    }
}
