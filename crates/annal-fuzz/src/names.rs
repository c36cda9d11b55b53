//! The small languages of parameters. What has a printed form must be read back from it.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use annal_historian::{Intervals, Step};
use annal_model::{
    Attribute, Condition, MatchOp, Matcher, Object, ObjectBody, PathPattern, Quality, Regex, Timestamp,
    TreePath,
};
use annal_wire::line_protocol::Template;

use crate::{Target, Verdict, each_line};

macro_rules! target {
    ($name:literal, $seeds:literal, $run:expr) => {
        Target { name: $name, seeds: || each_line($seeds), run: |input| $run(str::from_utf8(input)?) }
    };
}

pub const TARGETS: &[Target] = &[
    target!(
        "regex",
        r"pod-1 pod-\d+|db|
        a/b.c (?i)a/(?P<rest>[[:alpha:]\pL]\Q.\E.*?)$
        x\ [^\x{41}-\x5a\\\-]{1,3}\\?\b
        xay .*a.+
        ab (a|b)(b|c){0,2}\z|(?s:\101)",
        regex
    ),
    target!("path", "root.plant.`a.b``c`.选煤.`330`\nroot.sg2.country.ph.`ph`\nroot.**.p*1.*", path),
    target!("time", "2026-03-01T08:00:00.123456789+01:00\n1678-01-01T00:00:00Z\n-86400.5\n1.7e9", |text| {
        round_trip::<Timestamp>(text).map(drop)
    }),
    target!("step", "1h30m\n500ms\n3mo\n1y\n0.25\n1w", step),
    target!("quality", "Good\nUncertainSubNormal+High\n0x80AB0400\nBad+Calculated", |text| {
        round_trip::<Quality>(text).map(drop)
    }),
    target!(
        "condition",
        r#"speed>80.5 and not (plate=~"AB.*" or "lane name"!='it\'s')
        red=true or speed<=0123"#,
        condition
    ),
    target!("template", "opcua root.plant.unit{unit}.`a.b`.{field}", |text: &str| Ok(text
        .parse::<Template>()
        .map(drop)?)),
    target!("range", "bytes=0-9\nbytes=-5\nbytes=7-\nbytes=18446744073709551614-", range),
];

fn range(text: &str) -> Verdict {
    for size_bytes in [0, 1, 8, u64::MAX] {
        let asked = annal_wire::byte_range::asked(text.as_bytes(), size_bytes);
        assert!(asked.is_none_or(|it| it.start <= it.end && it.end <= size_bytes), "of {size_bytes} bytes");
    }
    Ok(annal_wire::byte_range::asked(text.as_bytes(), 100).map(drop).ok_or("ignored")?)
}

fn round_trip<T>(text: &str) -> Verdict<T>
where
    T: FromStr<Err: std::error::Error + 'static> + Display + Debug + PartialEq,
{
    let parsed: T = text.parse()?;
    assert_eq!(parsed.to_string().parse().ok().as_ref(), Some(&parsed));
    Ok(parsed)
}

/// A value, a space and a pattern. A matcher's short cuts must agree with the engine.
fn regex(text: &str) -> Verdict {
    let (value, pattern) = text.split_once(' ').ok_or("no pattern")?;
    let (regex, matcher) = (Regex::new(pattern)?, Matcher::new("label", MatchOp::Regex, pattern)?);
    for value in [value, "", pattern] {
        assert_eq!(matcher.matches(value), regex.is_match(value), "{value:?}");
        assert_eq!(regex.replace(value, pattern).is_some(), regex.is_match(value));
    }
    Ok(())
}

fn path(text: &str) -> Verdict {
    if let Ok(path) = round_trip::<TreePath>(text) {
        assert!(path.as_str().parse::<PathPattern>().is_ok_and(|pattern| pattern.matches(&path)));
        if let Some(labels) = path.point_labels() {
            assert_eq!(TreePath::of_point(labels.encoded()).as_ref(), Some(&path));
        }
        path.labels(&["a".to_owned(), "b".to_owned()], 5).ok();
    }
    round_trip::<PathPattern>(text)?.matches(&"root.plant.pump1.temp".parse()?);
    Ok(())
}

fn step(text: &str) -> Verdict {
    annal_promql::parse_duration(text);
    let (step, zone) = (text.parse::<Step>()?, annal_historian::time_zone("Europe/Berlin")?);
    let [start, end] = ["2024-10-26T04:00:00Z".parse()?, "2024-11-30T04:00:00Z".parse()?];
    let intervals = Intervals::stepping(start, end, step, Some(zone))?;
    intervals.page(intervals.pages() - 1);
    Ok(())
}

fn condition(text: &str) -> Verdict {
    let attributes = [("plate", text), ("speed", "87.5"), ("red", "true")];
    let attributes = attributes.map(|(name, value)| (name.to_owned(), Attribute::from_text(value))).to_vec();
    assert_eq!(attributes[0].1.to_string(), text);
    let object =
        Object { content_type: String::new(), attributes, body: ObjectBody::Inline(Default::default()) };
    text.parse::<Condition>()?.matches(&object);
    Ok(())
}
