//! The spelling of paths, and what patterns match.

use annal_model::{Labels, Node, PathPattern, TreePath};

fn path(text: &str) -> TreePath {
    text.parse().unwrap()
}

#[test]
fn a_path_has_one_spelling() {
    for (written, spelled, names) in [
        ("root", "root", &[][..]),
        ("root.`plant`.pump_1", "root.plant.pump_1", &["plant", "pump_1"]),
        ("root.选煤.`330`.`I2.5`", "root.选煤.`330`.`I2.5`", &["选煤", "330", "I2.5"]),
        ("root.größe.`1e5`.1st.`root`", "root.`größe`.`1e5`.1st.`root`", &["größe", "1e5", "1st", "root"]),
        ("root.`a``b`.````.`*`", "root.`a``b`.````.`*`", &["a`b", "`", "*"]),
        ("root.tank.`ph`", "root.tank.ph", &["tank", "ph"]),
    ] {
        let path = path(written);
        assert_eq!(path.as_str(), spelled);
        assert_eq!(path.nodes().map(|node| node.name().to_owned()).collect::<Vec<_>>(), names);
    }
    let labelled = path("root.sg1.`ph`.ph.`ph`");
    assert_eq!(labelled.as_str(), "root.sg1.ph.ph.`ph`");
    assert_eq!(labelled.nodes().skip(1).collect::<Vec<_>>(), ["ph".into(), Node::Absent, "ph".into()]);
}

#[test]
fn an_invalid_path_is_told_how_to_be_valid() {
    for (text, cause) in [
        ("plant.pump", "must start with"),
        ("rooted", "must start with"),
        ("root..a", "empty"),
        ("root.a.", "empty"),
        ("root.FIC-101.PV", "as in `FIC-101`"),
        ("root.I2.5", "as in `5`"),
        ("root.a.root", "as in `root`"),
        ("root.`a``", "not closed"),
        ("root.a.*", "wildcard"),
    ] {
        let message = text.parse::<TreePath>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn paths_sort_by_nodes() {
    let sorted =
        ["root.a", "root.a.`z z`", "root.`a b`", "root.a1", "root.sg1.m.ph.z", "root.sg1.m.`ph`.a"].map(path);
    assert!(sorted.is_sorted_by(|a, b| a < b));
}

#[test]
fn patterns_match_whole_nodes() {
    for (pattern, matching, other) in [
        ("root.a.*", "root.a.`b.c`", "root.a.b.c"),
        ("root.a.**", "root.a.b.c", "root.a"),
        ("root.**.b.**.c", "root.b.b.b.c.c", "root.a.b.c"),
        ("root.t*m*p", "root.tmp", "root.tpm"),
        ("root.ab*ba", "root.abba", "root.aba"),
        ("root.`FIC-`*", "root.`FIC-101`", "root.FIC101"),
        ("root.`*`", "root.`*`", "root.a"),
        ("root.**.ph.x", "root.sg0.m.ph.x", "root.sg0.m.`ph`.x"),
        ("root.**.ph", "root.tank.ph", "root.sg0.m.`ph`"),
        ("root.**.`ph`.x", "root.sg0.m.`ph`.x", "root.sg0.m.ph.x"),
    ] {
        let parsed: PathPattern = pattern.parse().unwrap();
        assert_eq!(parsed.to_string(), pattern);
        assert!(parsed.matches(&path(matching)) && !parsed.matches(&path(other)), "{pattern}");
    }
}

#[test]
fn only_a_lone_valid_path_label_names_a_point() {
    let point = |parent| TreePath::of_point(Labels::from([("__name__", "temp"), ("path", parent)]).encoded());
    assert_eq!(point("root.plant.pump1"), Some(path("root.plant.pump1.temp")));
    for ordinary in ["/var", "root.sg2", "root.system_p", "root.`plant`", "root.``", "root.*"] {
        assert_eq!(point(ordinary), None, "{ordinary}");
    }
    let with_job = Labels::from([("__name__", "temp"), ("path", "root.plant"), ("job", "x")]);
    assert_eq!(TreePath::of_point(with_job.encoded()), None);
}

#[test]
fn a_storage_group_follows_from_javas_hash() {
    assert_eq!(TreePath::of_metric("country", 5), path("root.sg2.country"));
    // Its hash is the least 32-bit integer.
    assert_eq!(TreePath::of_metric("polygenelubricants", 5), path("root.sg2.polygenelubricants"));
    // Two UTF-16 units: 0xD83D * 31 + 0xDE00.
    assert_eq!(TreePath::of_metric("😀", 1000), path("root.sg899.`😀`"));
}
