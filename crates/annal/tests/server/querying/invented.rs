//! Invents series from a query's own text, so that the query has something to find.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use annal_model::{Labels, METRIC_NAME, Matcher, STALE_MARKER_BITS, Selector};
use annal_promql::Query;
use annal_testkit::{Data, floats};
use fastrand::Rng;
use regex::Regex;

const INTERVAL_MS: i64 = 15_000;
/// Each series behaves in a new way in each phase, so that some phase meets the query's condition.
const PHASES: i64 = 4;
const PHASE_SAMPLES: i64 = 16;
pub const SPAN_MS: i64 = PHASES * PHASE_SAMPLES * INTERVAL_MS;
const INSTANCES: usize = 5;
const BOUNDS: [&str; 4] = ["0.1", "1.0", "5000.0", "+Inf"];

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let strings = r#""((?:[^"\\]|\\.)*)"|'([^']*)'"#;
    let clauses = r"\b(?:by|on|without|ignoring|group_left|group_right)\s*\(([^)]*)\)";
    [strings, clauses, r"\b\d+(?:\.\d+)?\b", r"\(([^()|]*)\|[^()]*\)", r"\[(\w)[^\]]*\]"]
        .map(|it| Regex::new(it).unwrap())
});

/// Texts that the query's strings might match, as they are or as regular expressions.
fn candidates(query: &str) -> Vec<String> {
    let [strings, _, _, alternatives, classes] = &*PATTERNS;
    let mut all = Vec::new();
    for found in strings.captures_iter(query) {
        let text = found.extract::<1>().1[0];
        let simple = classes.replace_all(&alternatives.replace_all(text, "$1"), "$1").replace(r"\\d", "1");
        let simple = simple
            .replace(".*", "")
            .replace(".+", "x")
            .replace(['^', '$', '(', ')', '+', '?', '*', '\\'], "");
        all.extend(simple.split('|').chain([text]).filter(|text| !text.is_empty()).map(str::to_owned));
    }
    all
}

/// All selectors get the same labels as far as their matchers allow, so that their series join.
fn label_sets(query: &str, selectors: &[Selector], instance: usize) -> Vec<BTreeMap<String, String>> {
    let matchers = || selectors.iter().flat_map(|selector| &selector.0);
    let clauses = PATTERNS[1].captures_iter(query).flat_map(|found| found.extract::<1>().1[0].split(','));
    let names = clauses.map(str::trim).chain(matchers().map(Matcher::name)).chain(["instance", METRIC_NAME]);
    let names: BTreeSet<_> = names.filter(|&name| !name.is_empty() && name != "le").collect();
    let mut texts = candidates(query);
    texts.extend(matchers().filter_map(Matcher::exceptions).flatten().cloned());
    let choose = |name: &str, selector: &Selector| {
        let options =
            || [format!("{name}_{instance}")].into_iter().chain(texts.clone()).chain([String::new()]);
        let passes = |matcher: &Matcher, value: &str| matcher.name() != name || matcher.matches(value);
        let for_all = options().find(|value| matchers().all(|matcher| passes(matcher, value)));
        for_all.or_else(|| options().find(|value| selector.0.iter().all(|matcher| passes(matcher, value))))
    };
    let of_selector = |selector: &Selector| {
        let with_le = selector.0.iter().map(Matcher::name).filter(|&name| name == "le");
        names
            .iter()
            .copied()
            .chain(with_le)
            .map(|name| Some((name.to_owned(), choose(name, selector)?)))
            .collect()
    };
    selectors.iter().filter_map(of_selector).collect()
}

fn behaviour(random: &mut Rng, constants: &[f64], start_ms: i64) -> Vec<f64> {
    let mut values = Vec::new();
    for _ in 0..PHASES {
        let (last, scale) = (values.last().copied().unwrap_or(0.0), 10f64.powi(random.i32(-2..11)));
        let constant = *random.choice(constants).unwrap();
        let (kind, mut level) = (random.u8(0..9), last);
        values.extend((0..PHASE_SAMPLES).map(|_| match kind {
            0 => 0.0,
            1 => 1.0,
            2 => constant,
            3 => random.f64() * scale,
            4 => f64::from(random.u8(0..2)),
            5 => (start_ms / 1000) as f64 + scale.min(1e6) * (random.f64() - 0.5),
            _ => {
                level += random.f64() * scale * if kind == 6 { -0.01 } else { 1.0 };
                level
            }
        }));
    }
    values
}

/// Samples from `start_ms` for [`SPAN_MS`], with stale markers at their ends.
pub fn series_for(query: &str, start_ms: i64) -> Data {
    let selectors = Query::parse(query).map(|query| query.selectors()).unwrap_or_default();
    let constants = PATTERNS[2].find_iter(query).map(|number| number.as_str().parse().unwrap());
    let constants: Vec<f64> = constants.chain([2.0]).collect();
    let (mut data, mut random) = (Data::new(), Rng::with_seed(start_ms as u64));
    for instance in 0..INSTANCES {
        for set in label_sets(query, &selectors, instance) {
            let is_histogram = set[METRIC_NAME].ends_with("_bucket") && !set.contains_key("le");
            let first_ms = start_ms + random.i64(0..INTERVAL_MS);
            let mut sums = vec![0.0; (PHASES * PHASE_SAMPLES) as usize];
            for bound in if is_histogram { BOUNDS.map(Some).to_vec() } else { vec![None] } {
                let labels = set.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                let labels = Labels::new(labels.chain(bound.map(|bound| ("le", bound)))).unwrap();
                sums.iter_mut()
                    .zip(behaviour(&mut random, &constants, start_ms))
                    .for_each(|(sum, it)| *sum += it);
                let values = sums.iter().copied().chain([f64::from_bits(STALE_MARKER_BITS)]);
                data.insert(labels, floats((0..).map(|step| first_ms + step * INTERVAL_MS).zip(values)));
            }
        }
    }
    data
}
