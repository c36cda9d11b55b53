//! Retention rules, and which of them decides for a series.

use std::fmt::{self, Display};
use std::time::Duration;

use annal_model::{Labels, MatchOp, Matcher, PathPattern, Selector, Step};

const SECOND_NANOS: i64 = 1_000_000_000;
const FOREVER: &str = "forever";
const OPS: [MatchOp; 4] = [MatchOp::Equal, MatchOp::NotEqual, MatchOp::Regex, MatchOp::NotRegex];

/// The group of segments that hold only values which retention spares.
pub(crate) const SPARED_GROUP: u32 = u32::MAX;

/// How long samples are kept, counted from their own time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// So long.
    For(Duration),
    /// Without limit.
    #[default]
    Forever,
}

/// The series that a rule is for.
#[derive(Clone, Debug)]
pub enum Target {
    /// By their paths. A path without wildcards also stands for all under it.
    Path(PathPattern),
    /// By their labels.
    Labels(Selector),
}

/// Of the rules that match a series, one gives way to another that is narrower. Of the rest, the longest counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The series.
    pub target: Target,
    /// How long they are kept.
    pub keep: Keep,
}

impl Keep {
    /// The length, unless it is without limit.
    pub fn length(self) -> Option<Duration> {
        if let Self::For(length) = self { Some(length) } else { None }
    }

    /// What files record: the length in whole seconds, or 0 for no limit.
    pub(crate) fn group(self) -> u32 {
        self.length().map_or(0, |length| length.as_secs().clamp(1, u64::from(SPARED_GROUP - 1)) as u32)
    }

    pub(crate) fn of_group(group: u32) -> Self {
        if group == 0 { Self::Forever } else { Self::For(Duration::from_secs(group.into())) }
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        if text == FOREVER {
            Some(Self::Forever)
        } else {
            text.parse().ok().map(Duration::from_nanos).map(Self::For)
        }
    }

    pub(super) fn encode(self) -> String {
        self.length().map_or(FOREVER.to_owned(), |length| nanos(length).to_string())
    }
}

pub(super) fn nanos(length: Duration) -> i64 {
    length.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The most time that a file of this group should span, so that it can be removed whole soon after its start expires.
pub(crate) fn file_span_nanos(group: u32) -> i64 {
    if group == 0 { i64::MAX } else { i64::from(group) * SECOND_NANOS / 8 }
}

/// As Prometheus writes a duration, in the largest unit that leaves no rest.
impl Display for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u128 = 86_400_000;
        let Self::For(length) = self else { return f.write_str(FOREVER) };
        let (millis, units) = (
            length.as_millis(),
            [(365 * DAY, "y"), (DAY, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")],
        );
        let (size, unit) = units.into_iter().find(|unit| millis % unit.0 == 0).unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / size)
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(pattern) => pattern.fmt(f),
            Self::Labels(selector) => selector.fmt(f),
        }
    }
}

/// `root.a` and `root.a.**` are one target.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        self.branch().map_or_else(|| self.encode() == other.encode(), |branch| other.branch() == Some(branch))
    }
}

impl Target {
    /// `path/` and the pattern; or `labels/` and, as [`Labels::encode_text`] writes them, each matcher's operator
    /// with its name, and its value, in order.
    pub(super) fn encode(&self) -> String {
        match self {
            Self::Path(pattern) => format!("path/{pattern}"),
            Self::Labels(selector) => {
                let parts = |matcher: &Matcher| {
                    let mut text = String::new();
                    Labels::encode_text(&format!("{} {}", matcher.op(), matcher.name()), &mut text);
                    Labels::encode_text(matcher.value(), &mut text);
                    text
                };
                let matchers: std::collections::BTreeSet<_> = selector.0.iter().map(parts).collect();
                format!("labels/{}", String::from_iter(matchers))
            }
        }
    }

    fn decode(text: &str) -> Option<Self> {
        if let Some(pattern) = text.strip_prefix("path/") {
            return pattern.parse().ok().map(Self::Path);
        }
        let matchers = Labels::decode(text.strip_prefix("labels/")?).map(|(op_and_name, value)| {
            let (op, name) = op_and_name.split_once(' ')?;
            Matcher::new(name, OPS.into_iter().find(|known| known.to_string() == op)?, value).ok()
        });
        Some(Self::Labels(Selector(matchers.collect::<Option<_>>()?)))
    }

    /// Whether its spelling shows that it matches less than `other`, and nothing else.
    pub(super) fn is_narrower_than(&self, other: &Self) -> bool {
        other.covers(self) && !self.covers(other)
    }

    /// The steps to the branch that it stands for, if it is all of one.
    fn branch(&self) -> Option<&[Step]> {
        let Self::Path(pattern) = self else { return None };
        let steps = pattern.steps().strip_suffix(&[Step::Many]).unwrap_or(pattern.steps());
        steps.iter().all(|step| step.name().is_some()).then_some(steps)
    }

    fn covers(&self, inner: &Self) -> bool {
        match (self, inner) {
            (_, Self::Path(inner))
                if self.branch().is_some_and(|branch| inner.steps().starts_with(branch)) =>
            {
                true
            }
            (Self::Path(outer), Self::Path(inner)) => steps_cover(outer.steps(), inner.steps()),
            (Self::Path(_), Self::Labels(_)) => self.branch() == Some(&[]),
            (Self::Labels(outer), Self::Labels(inner)) => outer.0.iter().all(|it| inner.0.contains(it)),
            (Self::Labels(_), Self::Path(_)) => false,
        }
    }
}

fn steps_cover(outer: &[Step], inner: &[Step]) -> bool {
    // For each count of outer steps: whether they can cover the inner ones so far.
    let mut reached = vec![false; outer.len() + 1];
    reached[0] = true;
    for step in inner {
        for (index, wider) in outer.iter().enumerate().rev() {
            reached[index + 1] = match (wider, step) {
                (Step::Many, _) => reached[index] || reached[index + 1],
                (_, Step::Many) => false,
                (Step::Any, _) => reached[index],
                (Step::Glob(_), Step::Name(name)) => {
                    reached[index] && wider.matches(&name.as_str().into(), false)
                }
                _ => reached[index] && wider == step,
            };
        }
        reached[0] = false;
    }
    reached[outer.len()]
}

impl Rule {
    pub(super) fn decode(target: &str, keep: &str) -> Option<Self> {
        Some(Self { target: Target::decode(target)?, keep: Keep::decode(keep)? })
    }
}
