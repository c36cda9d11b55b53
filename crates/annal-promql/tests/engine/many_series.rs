//! Aggregates of enough series to be shared among threads.

use annal_model::Labels;
use annal_promql::{Answer, Engine, Options, Query, Request};

use crate::{Site, series};

const STEPS: usize = 150;

/// Series that start and end at random, with values that often tie.
fn site() -> Site {
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(3));
    site.write((0..2000).map(|index| {
        let labels =
            Labels::from([("__name__", "m"), ("n", &index.to_string()), ("g", &(index % 3).to_string())]);
        let steps = random.i64(0..100)..random.i64(90..STEPS as i64);
        (labels, steps.map(|step| (step * 600, f64::from(random.i32(-500..500)) / 7.0)).collect::<Vec<_>>())
    }));
    site
}

fn request() -> Request<'static> {
    Request::range(0, (STEPS as i64 - 1) * 600_000, 600_000)
}

/// For each step, the ascending values of one group.
fn by_step(answer: &Answer, group: &str) -> Vec<Vec<f64>> {
    let mut steps = vec![Vec::new(); STEPS];
    let members = series(answer).iter().filter(|it| it.labels().get("g") == Some(group));
    members.flat_map(|it| it.floats()).for_each(|(step, value)| steps[step].push(value));
    steps.iter_mut().for_each(|values| values.sort_by(f64::total_cmp));
    steps
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn aggregates_agree_with_a_plain_model() {
    type Model = fn(&[f64]) -> Vec<f64>;
    let models: [(&str, Model); 10] = [
        ("sum by (g) (m)", |all| vec![all.iter().sum()]),
        ("avg without (n) (m)", |all| vec![mean(all)]),
        ("count by (g) (m)", |all| vec![all.len() as f64]),
        ("min by (g) (m)", |all| vec![all[0]]),
        ("quantile by (g) (1, m)", |all| vec![all[all.len() - 1]]),
        ("stdvar by (g) (m)", |all| {
            vec![mean(&all.iter().map(|it| it * it).collect::<Vec<_>>()) - mean(all).powi(2)]
        }),
        ("bottomk by (g) (5, m)", |all| all[..all.len().min(5)].to_vec()),
        ("topk by (g) (5, m)", |all| all[all.len().saturating_sub(5)..].to_vec()),
        ("sum by (g) (count_values by (g) ('v', m))", |all| vec![all.len() as f64]),
        ("m - on (g) group_left min by (g) (m)", |all| all.iter().map(|value| value - all[0]).collect()),
    ];
    let site = site();
    let input = by_step(&site.run("m", request()).unwrap(), "1");
    assert!(input[STEPS / 2].len() > 400);
    for (query, model) in models {
        for (input, got) in input.iter().zip(by_step(&site.run(query, request()).unwrap(), "1")) {
            let expected = if input.is_empty() { Vec::new() } else { model(input) };
            let close = expected.iter().zip(&got).all(|(a, b)| (a - b).abs() < 1e-8);
            assert!(close && expected.len() == got.len(), "{query}: expected {expected:?}, got {got:?}");
        }
    }
}

#[test]
fn answers_do_not_depend_on_the_number_of_threads() {
    let site = site();
    let engines = [1, 2, 7].map(|threads| Engine::new(Options { threads, ..Options::default() }));
    for query in
        ["sum by (g) (exp(m))", "stddev(m)", "avg(rate(m[1h]))", "topk by (g) (3, round(m, 10))", "m > 70"]
    {
        let answers = engines.each_ref().map(|engine| {
            let answer = engine.run(&site.store, &Query::parse(query).unwrap(), &request()).unwrap();
            let points =
                series(&answer).iter().map(|it| (it.labels().clone(), it.floats().collect::<Vec<_>>()));
            points.collect::<Vec<_>>()
        });
        assert!(!answers[0].is_empty() && answers.iter().all(|answer| *answer == answers[0]), "{query}");
    }
}
