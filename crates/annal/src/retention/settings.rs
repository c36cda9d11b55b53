//! Retention and the quota as users write them.

use std::fmt::Write;
use std::str::FromStr;
use std::time::Duration;

use annal_store::{Keep, Quota, Retention, Rule, Target};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

const MIN_QUOTA: ByteSize = ByteSize::mb(1);

/// A duration as Prometheus writes one, or `forever`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Length(pub Keep);

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match annal_promql::parse_duration(text) {
            Some(millis @ 1..) => Ok(Self(Keep::For(Duration::from_millis(millis as u64)))),
            None if text.eq_ignore_ascii_case("forever") => Ok(Self(Keep::Forever)),
            _ => Err(format!(
                "{text:?} is no retention; give forever, or up to 292 years as a whole number above 0 with a unit: \
                 y (365 days), w, d, h, m (minutes) or s"
            )),
        }
    }
}

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum WhenFull {
    Refuse,
    DropOldest,
}

/// One of the file's `[[retention_rules]]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    path: Option<String>,
    r#match: Option<String>,
    keep: Length,
}

pub fn target(path: Option<&str>, selector: Option<&str>) -> Result<Target> {
    Ok(match (path, selector) {
        (Some(pattern), None) => Target::Path(pattern.parse()?),
        (None, Some(text)) => {
            Target::Labels(annal_promql::parse_selector(text).map_err(|it| anyhow!("{it}"))?)
        }
        _ => bail!("a retention rule has either a path or a match"),
    })
}

pub fn gather(
    default: Length,
    tables: &[Table],
    quota: Option<ByteSize>,
    when_full: Option<WhenFull>,
) -> Result<Retention> {
    let mut rules = Vec::<Rule>::new();
    for (table, number) in tables.iter().zip(1..) {
        let target = target(table.path.as_deref(), table.r#match.as_deref())
            .with_context(|| format!("retention rule {number}"))?;
        ensure!(rules.iter().all(|rule| rule.target != target), "there are two retention rules for {target}");
        rules.push(Rule { target, keep: table.keep.0 });
    }
    ensure!(quota.is_some() || when_full.is_none(), "when_full needs a quota");
    ensure!(
        quota.is_none_or(|quota| quota >= MIN_QUOTA),
        "the quota must be at least 1MB; give it with a unit, such as 500GB"
    );
    let drops_oldest = when_full == Some(WhenFull::DropOldest);
    Ok(Retention {
        default: default.0,
        rules,
        quota: quota.map(|size| Quota { bytes: size.as_u64(), drops_oldest }),
    })
}

pub fn describe(retention: &Retention) -> String {
    let mut text = format!("retention is {}", retention.default);
    let mut add = |part| text.write_fmt(format_args!(", {part}")).expect("writing to memory succeeds");
    retention.rules.iter().for_each(|rule| add(format!("{} for {}", rule.keep, rule.target)));
    if let Some(Quota { bytes, drops_oldest }) = retention.quota {
        let action = if drops_oldest { "drops the oldest data" } else { "refuses writes" };
        add(format!("with a quota of {bytes} bytes that {action}"));
    }
    text
}
