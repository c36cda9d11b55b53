//! Makes each change both to a server and to a map, so that the replies to expect do not come from annal.

use std::collections::BTreeMap;
use std::ops::Range;

use annal_model::Timestamp;
use annal_testkit::{Client, form};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Samples as JSON without `t`, by their Unix nanoseconds.
pub type Samples = BTreeMap<i64, Value>;

#[derive(Clone, Deserialize, Serialize)]
pub struct Answer {
    pub request: String,
    /// What to post.
    pub body: Option<String>,
    /// JSON, or the [`hash`] of an object.
    pub reply: Value,
}

#[derive(Default)]
struct Series {
    described: BTreeMap<String, Value>,
    samples: Samples,
    objects: BTreeMap<i64, Value>,
}

pub struct Model {
    pub server: Client,
    series: BTreeMap<String, Series>,
    others: BTreeMap<(String, Option<String>), Value>,
}

pub fn hash(bytes: &[u8]) -> Value {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes)).into()
}

fn text(time: i64) -> String {
    Timestamp(time).to_string()
}

fn listed(samples: &Samples) -> Value {
    let with_time = |(&time, sample): (_, &Value)| {
        let mut sample = sample.clone();
        sample["t"] = text(time).into();
        sample
    };
    samples.iter().map(with_time).collect()
}

impl Model {
    pub fn new(server: Client) -> Self {
        Self { server, series: BTreeMap::new(), others: BTreeMap::new() }
    }

    /// Sends a request that the map does not follow.
    pub fn send(&self, method: &str, route: &str, fields: &[(&str, &str)], body: &str) {
        let request = format!("{route}?{}", form(fields));
        self.server.try_send(method, &request, &[], body.as_bytes()).unwrap().expect_success();
    }

    /// `described` has the series' labels and settings.
    pub fn write(&mut self, path: &str, described: Value, samples: Samples) {
        let mut entry = described.clone();
        (entry["path"], entry["samples"]) = (path.into(), listed(&samples));
        self.send("POST", "/api/v1/points", &[], &json!({"series": [entry]}).to_string());
        self.note(path, described, samples);
    }

    /// Tells the map of what has reached a series in another way.
    pub fn note(&mut self, path: &str, described: Value, samples: Samples) {
        let series = self.series.entry(path.into()).or_default();
        series.described.extend(described.as_object().unwrap().clone());
        series.samples.extend(samples);
    }

    pub fn put(&mut self, path: &str, time: i64, attributes: Value, bytes: &[u8]) {
        let mut request = format!("/api/v1/objects/{path}?time={}&overwrite=true", text(time));
        for (name, value) in attributes.as_object().unwrap() {
            request += &format!("&attr.{name}={}", value.to_string().trim_matches('"'));
        }
        self.server
            .try_send("PUT", &request, &[("Content-Type", "image/png")], bytes)
            .unwrap()
            .expect_success();
        let object = json!({"size": bytes.len(), "content_type": "image/png", "attrs": attributes});
        self.note(path, json!({}), [(time, json!({"v": object, "q": "Good"}))].into());
        self.series.get_mut(path).unwrap().objects.insert(time, hash(bytes));
    }

    pub fn delete(&mut self, path: &str, times: Range<i64>) {
        let fields = [("path", path), ("start", &text(times.start)), ("end", &text(times.end))];
        self.send("DELETE", "/api/v1/history", &fields, "");
        self.forget(path, times);
    }

    /// Tells the map of samples that have gone in another way.
    pub fn forget(&mut self, path: &str, times: Range<i64>) {
        let series = self.series.get_mut(path).unwrap();
        assert_ne!(series.samples.extract_if(times.clone(), |_, _| true).count(), 0);
        series.objects.retain(|time, _| !times.contains(time));
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        self.send("POST", "/api/v1/rename", &[("from", from), ("to", to)], "");
        let series = self.series.remove(from).unwrap();
        self.series.insert(to.into(), series);
    }

    pub fn drop_series(&mut self, path: &str) {
        self.send("DELETE", "/api/v1/tree", &[("path", path)], "");
        self.series.remove(path).unwrap();
    }

    /// From now on, this request is to get this reply.
    pub fn expect(&mut self, request: &str, body: Option<Value>, reply: Value) {
        self.others.insert((request.into(), body.map(|body| body.to_string())), reply);
    }

    pub fn answers(&self) -> Vec<Answer> {
        let mut answers = Vec::new();
        let mut get = |request, reply| answers.push(Answer { request, body: None, reply });
        get("/api/v1/search?limit=1".into(), json!({"total": self.series.len()}));
        for (path, series) in &self.series {
            let mut entry = Value::from_iter(series.described.clone());
            entry["samples"] = listed(&series.samples);
            get(format!("/api/v1/history?{}", form(&[("path", path)])), json!({"series": [entry]}));
            for (&time, hash) in &series.objects {
                get(format!("/api/v1/objects/{path}?time={}", text(time)), hash.clone());
            }
        }
        let others = self.others.clone().into_iter();
        answers.extend(others.map(|((request, body), reply)| Answer { request, body, reply }));
        answers
    }
}
