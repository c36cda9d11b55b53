//! The tree: its mapping to labels, patterns, browsing, renames and drops, against a plain list of paths.

use std::collections::{BTreeMap, BTreeSet};

use annal_model::{Labels, PathPattern, Selector, Settings, TimeRange, TreePath};
use annal_store::disk::SimulatedDisk;
use annal_store::{Batch, Child, Error, Name, NameHash, Naming, Scope, SeriesId, Store, Unnamed};
use fastrand::Rng;

use crate::support::*;

const TEXTS: [&str; 16] =
    ["a", "b", "ab", "ph", "`ph`", "*", "**", "a.b", "`", "12", "1e3", "root", "炉", "é\0", "root.a", "sg1"];

fn path(text: &str) -> TreePath {
    text.parse().unwrap()
}

fn paths(store: &Store, pattern: &str) -> Vec<String> {
    let found = store.paths(&Scope::Paths(vec![pattern.parse().unwrap()])).unwrap();
    found.iter().map(|(path, _)| path.to_string()).collect()
}

/// Names one series, with its labels in the order given.
fn send(store: &Store, labels: &[(&str, &str)], source: &str) -> Result<SeriesId, Unnamed> {
    struct Sent<'a>(&'a [(&'a str, &'a str)], &'a str, NameHash, Option<Unnamed>);
    impl Naming for Sent<'_> {
        fn labels(&mut self, _: usize, name: &mut Name) -> Option<NameHash> {
            name.extend(self.0.iter().copied());
            name.set_source(self.1);
            Some(self.2)
        }

        fn refused(&mut self, _: usize, why: Unnamed) {
            self.3 = Some(why);
        }
    }
    let hash = store.hasher().hash(9, format!("{labels:?}{source}").as_bytes());
    let (mut sent, mut ids) = (Sent(labels, source, hash, None), Vec::new());
    store.resolve(&[hash], &mut sent, &mut ids).unwrap();
    ids[0].ok_or_else(|| sent.3.unwrap())
}

#[test]
fn labelled_series_lie_where_the_design_says() {
    let store = open(&SimulatedDisk::new(1));
    let country = ("__name__", "country");
    let first = send(&store, &[country, ("state", "A"), ("city", "B"), ("town", "C")], "").unwrap();
    send(&store, &[country, ("tem", "D")], "").unwrap();
    send(&store, &[country, ("tem", "D"), ("town", "C"), ("city", "B"), ("state", "A")], "").unwrap();
    assert_eq!(
        paths(&store, "root.**"),
        ["root.sg2.country.A.B.C", "root.sg2.country.A.B.C.D", "root.sg2.country.ph.ph.ph.D"]
    );
    assert_eq!(paths(&store, "root.sg2.country.*.B.*"), ["root.sg2.country.A.B.C"]);
    assert_eq!(store.series_at(&path("root.sg2.country.A.B.C")).unwrap(), first);
    for unwritable in [
        "root",
        "root.sg2",
        "root.sg1.country.A",
        "root.sg2.country.A.ph",
        "root.sg2.country.a.b.c.d.e",
        "root.system_p.x",
    ] {
        assert!(matches!(store.series_at(&path(unwritable)), Err(Error::Invalid(_))), "{unwritable}");
    }
}

fn text(random: &mut Rng) -> &'static str {
    let choices = if random.bool() { 3 } else { TEXTS.len() };
    TEXTS[random.usize(..choices)]
}

fn random_pattern(random: &mut Rng, like: &TreePath) -> PathPattern {
    let exact = PathPattern::from(like);
    let step = |text: &str| format!("root.{text}").parse::<PathPattern>().unwrap().steps()[0].clone();
    let steps = exact.steps().iter().filter_map(|same| match random.u8(..12) {
        0 => None,
        1 | 2 => Some(step("**")),
        3 | 4 => Some(step("*")),
        5 => Some(step(["a*", "*b", "ph", "`ph`", "*`.`*"][random.usize(..5)])),
        _ => Some(same.clone()),
    });
    steps.collect()
}

fn children(all: &BTreeMap<TreePath, (SeriesId, Labels)>, branch: &TreePath) -> Vec<Child> {
    let under = all.keys().filter(|path| path.starts_with(branch) && *path != branch);
    let nodes: BTreeSet<TreePath> =
        under.map(|path| path.nodes().take(branch.depth() + 1).collect()).collect();
    let child = |path: TreePath| {
        let next = all.range(&path..).map(|it| it.0).find(|other| **other != path);
        Child {
            is_series: all.contains_key(&path),
            has_children: next.is_some_and(|it| it.starts_with(&path)),
            path,
        }
    };
    nodes.into_iter().map(child).collect()
}

#[test]
fn the_tree_is_one_to_one_and_its_index_agrees_with_a_list() {
    for seed in 0..40 {
        let (mut random, disk) = (Rng::with_seed(seed), SimulatedDisk::new(seed));
        let (mut store, mut all) = (open(&disk), BTreeMap::<TreePath, (SeriesId, Labels)>::new());
        let mut told = BTreeMap::<SeriesId, bool>::new();
        for step in 0..60 {
            let context = format!("seed {seed}, step {step}");
            let any = random.choice(all.keys()).cloned().unwrap_or_else(TreePath::root);
            let branch: TreePath = any.nodes().take(random.usize(..=any.depth())).collect();
            match random.u8(..12) {
                0 | 1 => store.flush().unwrap(),
                2 => store.compact().unwrap(),
                3 => {
                    drop(store);
                    store = open(&disk);
                }
                4 => {
                    let dropped: Vec<_> =
                        all.extract_if(.., |path, _| path.starts_with(&any)).map(|it| it.1.0).collect();
                    store.drop_series(&dropped).unwrap();
                }
                5 | 6 => {
                    let to: TreePath =
                        [["a", "b"][random.usize(..2)], text(&mut random)].into_iter().collect();
                    let (moving, staying): (BTreeMap<_, _>, _) =
                        all.clone().into_iter().partition(|it| it.0.starts_with(&branch));
                    let mut after = staying;
                    for (path, (id, _)) in moving.iter() {
                        let path: TreePath = to.nodes().chain(path.nodes().skip(branch.depth())).collect();
                        after.extend(path.point_labels().map(|labels| (path, (*id, labels))));
                    }
                    let renamed = store.rename(&branch, &to, false);
                    assert_eq!(
                        renamed.ok(),
                        (after.len() == all.len()).then_some(moving.len() as u64),
                        "{context}"
                    );
                    if after.len() == all.len() {
                        all = after;
                    }
                }
                7 if all.contains_key(&any) => {
                    let hold = *told.entry(all[&any].0).insert_entry(random.bool()).get();
                    store
                        .update_settings(&[(
                            all[&any].0,
                            Settings { hold: Some(hold), ..Settings::default() },
                        )])
                        .unwrap();
                }
                _ => {
                    // Every tenth seed has enough series for the ways that suit many.
                    let is_large = seed % 10 == 0 && step < 8;
                    for number in 0..if is_large { 2500 } else { 6 } {
                        let number = number.to_string();
                        let mut labels = vec![("__name__", if is_large { "a" } else { text(&mut random) })];
                        let parent: TreePath = (0..random.usize(..3)).map(|_| text(&mut random)).collect();
                        labels.extend(
                            ["x", "y", "z"]
                                .map(|name| (name, if random.bool() { text(&mut random) } else { "" })),
                        );
                        labels.push(("n", if is_large { &number } else { "" }));
                        if random.u8(..3) == 0 {
                            labels = vec![labels[0], ("path", parent.as_str())];
                        }
                        random.shuffle(&mut labels);
                        let (id, labels) = (send(&store, &labels, "").unwrap(), Labels::new(labels).unwrap());
                        let path = store.points_by_id(&[id]).unwrap().remove(0).path;
                        assert_eq!(
                            store.labels_at(&path.as_str().parse().unwrap()).unwrap(),
                            labels,
                            "{context}"
                        );
                        assert!(
                            all.insert(path, (id, labels.clone())).is_none_or(|it| it == (id, labels)),
                            "{context}"
                        );
                    }
                }
            }
            store.write(&Batch::default()).unwrap();
            let pattern = random_pattern(&mut random, &any);
            let expected =
                all.iter().filter(|it| pattern.matches(it.0)).map(|(path, (id, labels))| (path, id, labels));
            let found = store.points(&Scope::Paths(vec![pattern.clone()])).unwrap();
            assert!(
                found.iter().map(|it| (&it.path, &it.id, &it.labels)).eq(expected),
                "{context}: {pattern}"
            );
            assert!(store.children(&branch).unwrap() == children(&all, &branch), "{context}: {branch}");
            assert_eq!(store.find_series(&any).unwrap(), all.get(&any).map(|it| it.0), "{context}");

            let everything = store.paths(&Scope::Selectors(vec![Selector::default()])).unwrap();
            assert!(
                everything.iter().map(|it| (&it.0, it.1)).eq(all.iter().map(|it| (it.0, it.1.0))),
                "{context}"
            );
            let holding = all.iter().filter(|(path, (id, _))| *told.get(id).unwrap_or(&!path.is_labelled()));
            let holding: BTreeSet<_> = holding.map(|it| it.1.0).collect();
            let in_force = store.select_in_force(&[Selector::default()], TimeRange::ALL).unwrap();
            assert!(in_force.ids().iter().eq(&holding), "{context}");
        }
    }
}

#[test]
fn a_renamed_point_keeps_its_history_and_frees_its_name() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let old = path("root.plant.pump1.temp").point_labels().unwrap();
    write(&store, &old, [float(1, 1.0)]).unwrap();
    store.flush().unwrap();
    let segments = files_in(&disk, "segments");
    assert_eq!(store.rename(&path("root.plant"), &path("root.site.north"), false).unwrap(), 1);
    write(&store, &old, [float(2, 2.0)]).unwrap();
    assert_eq!(files_in(&disk, "segments"), segments);
    let new = path("root.site.north.pump1.temp").point_labels().unwrap();
    let expected = BTreeMap::from([(old, vec![float(2, 2.0)]), (new, vec![float(1, 1.0)])]);
    assert_eq!(read(&store, &Selector::default(), TimeRange::ALL).unwrap(), expected);
    assert!(matches!(
        store.rename(&path("root.site.north"), &path("root.plant"), false),
        Err(Error::Taken(_))
    ));
    store.compact().unwrap();
    assert_eq!(read(&store, &Selector::default(), TimeRange::ALL).unwrap(), expected);
}

#[test]
fn a_second_source_is_refused_until_the_first_is_released() {
    let disk = SimulatedDisk::new(1);
    let (store, labels) = (open(&disk), [("__name__", "a_b_c")]);
    let id = send(&store, &labels, "a_b c").unwrap();
    assert_eq!(send(&store, &labels, "a b_c"), Err(Unnamed::OtherSource("a_b c".to_owned())));
    store.write(&Batch::default()).unwrap();
    store.close().unwrap();
    let store = open(&disk);
    assert!(send(&store, &labels, "a b_c").is_err());
    assert_eq!([send(&store, &labels, "a_b c"), send(&store, &labels, "")], [Ok(id), Ok(id)]);
    store.update_settings(&[(id, Settings { source: Some(String::new()), ..Settings::default() })]).unwrap();
    assert_eq!(send(&store, &labels, "a b_c"), Ok(id));
    assert!(send(&store, &labels, "a_b c").is_err());
}

#[test]
fn a_rule_reaches_the_series_of_today_and_of_tomorrow() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    let unit = |unit: &str| Settings { unit: Some(unit.to_owned()), ..Settings::default() };
    let unit_at = |store: &Store, at| store.settings(store.series_at(&path(at)).unwrap()).unwrap().unit;
    let [temps, kiln] = ["root.**.temp", "root.kiln.**"].map(|text| text.parse::<PathPattern>().unwrap());
    assert_eq!(unit_at(&store, "root.pump.temp"), None);
    assert_eq!(store.set_settings_rule(&temps, Some(&unit("°C"))).unwrap(), 1);
    assert_eq!(store.set_settings_rule(&kiln, Some(&unit("K"))).unwrap(), 0);
    drop(store);
    let store = open(&disk);
    let units =
        ["root.pump.temp", "root.fan.temp", "root.kiln.temp", "root.fan.speed"].map(|at| unit_at(&store, at));
    assert_eq!(units.each_ref().map(Option::as_deref), [Some("°C"), Some("°C"), Some("K"), None]);
    let labelled = store.series(&named("temp")).unwrap();
    assert_eq!(store.settings(labelled).unwrap(), unit("°C"));
    store.set_settings_rule(&temps, None).unwrap();
    assert_eq!(store.settings_rules().unwrap(), [(kiln, unit("K"))]);
    assert_eq!(unit_at(&store, "root.oven.temp"), None);
}

#[test]
fn properties_last_until_they_are_removed() {
    let disk = SimulatedDisk::new(1);
    let store = open(&disk);
    for name in ["db/a", "db/b", "other"] {
        store.set_property(name, Some("")).unwrap();
    }
    store.flush().unwrap();
    store.set_property("db/a", None).unwrap();
    drop(store);
    assert_eq!(open(&disk).properties("db/").unwrap(), [("db/b".to_owned(), String::new())]);
}
