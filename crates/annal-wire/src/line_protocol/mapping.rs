//! From a line's key and a field's name to a series, and back.
//!
//! Different lines can come to one name, so each series keeps its *source*, and the store refuses any other.
//! A labelled series' source is its measurement, which settles the field. A templated point's is the whole key,
//! a space and the field, because a template may leave tags out.

use std::collections::HashMap;

use annal_model::{DuplicateLabel, Labels, METRIC_NAME, MatchOp, Matcher, PathPattern, Selector, Settings};
use annal_store::{Name, Point, Scope, SeriesId, Store, Unnamed};

use super::fault::Fault;
use super::key::{self, Key};
use super::{Options, Request, Template};
use crate::intake::{LabelFault, Limits};
use crate::refusals::abridged;

const DATABASE_LABEL: &str = "influx_db";
const POLICY_LABEL: &str = "influx_rp";

type Fields = Vec<(String, SeriesId)>;

/// The fields of each key under the patterns that were searched. An outage makes every key of a branch ask at once.
#[derive(Default)]
pub(super) struct Branches(HashMap<PathPattern, HashMap<String, Fields>>);

/// A key that is parsed and checked, with the rule that names its fields.
pub(super) struct Mapping<'a> {
    pub key: Key<'a>,
    template: Option<&'a Template>,
    ignored_tags: &'a [String],
    /// A labelled series' source, or the start of a point's.
    source: String,
}

impl<'a> Mapping<'a> {
    /// Only values take a template: what a line says about its value would clash between the sensors of a branch.
    pub fn new(
        raw_key: &'a [u8],
        request: &Request<'a>,
        options: &'a Options,
        is_for_values: bool,
    ) -> Result<Self, Fault> {
        let mut key = Key::parse(raw_key)?;
        options.quality.strip(&mut key);
        let mut source = key.measurement.clone().into_owned();
        for (label, value) in [(DATABASE_LABEL, request.database), (POLICY_LABEL, request.retention_policy)] {
            // A tag of this name is another source than the request's parameter.
            source.extend(key.tag(label).map(|_| format!("\t{label}")));
            key.tags.extend((!value.is_empty()).then(|| (label.into(), value.into())));
        }
        let tags = || key.tags.iter().map(|(name, value)| (&**name, &**value));
        options.limits.check_all([(METRIC_NAME, "")].into_iter().chain(tags()))?;
        let mut names: Vec<_> = tags().map(|tag| tag.0).chain([METRIC_NAME]).collect();
        names.sort_unstable();
        if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(LabelFault::from(Unnamed::DuplicateLabel(DuplicateLabel(twice[0].to_owned()))).into());
        }
        let (template, ignored_tags) =
            (options.templates.iter().find(|it| is_for_values && it.fits(&key)), &options.ignored_tags);
        if template.is_some() {
            source = key.canonical(ignored_tags);
        }
        Ok(Self { key, template, ignored_tags, source })
    }

    pub fn name(&self, field: &str, limits: &Limits, name: &mut Name) -> Result<(), Fault> {
        let Some(template) = self.template else {
            let metric = self.metric(field);
            limits.check(0, METRIC_NAME, &metric)?;
            name.push(METRIC_NAME, &metric);
            name.extend(self.key.tags.iter().map(|(name, value)| (&**name, &**value)));
            name.set_source(&self.source);
            return Ok(());
        };
        let path = template.path(&self.key, field);

        let labels = path.point_labels().ok_or_else(|| Fault::Path(abridged(&path)))?;
        limits.check_all(labels.iter())?;
        name.extend(labels.iter());
        name.set_source(&format!("{} {field}", self.source));
        Ok(())
    }

    /// The labels of a field, where no template applies.
    pub fn labels(&self, field: &str) -> Labels {
        let (metric, tags) =
            (self.metric(field), self.key.tags.iter().map(|(name, value)| (&**name, &**value)));
        Labels::new(tags.chain([(METRIC_NAME, &*metric)])).expect("the names have been checked")
    }

    fn metric(&self, field: &str) -> String {
        [&self.key.measurement, "_", field].concat()
    }

    /// The field that a point's source names, if that is of this key. The tags to ignore may have changed since.
    fn field_in<'s>(&self, source: &'s str) -> Option<&'s str> {
        self.read_source(source).filter(|(key, _)| *key == self.source).map(|(_, field)| field)
    }

    fn read_source<'s>(&self, source: &'s str) -> Option<(String, &'s str)> {
        let raw_key = key::split(source.as_bytes(), b' ').next()?;
        Some((Key::parse(raw_key).ok()?.canonical(self.ignored_tags), source.get(raw_key.len() + 1..)?))
    }

    /// Settles a field that the store refused because its series has the source `first`.
    /// If the two differ only in tags that are now ignored, the field gets the series.
    pub fn contest(
        &self,
        store: &Store,
        field: &str,
        first: &str,
    ) -> annal_store::Result<Result<SeriesId, Fault>> {
        let fault = |series, remedy| Fault::OtherSource {
            field: abridged(field),
            series,
            first: abridged(first),
            remedy,
        };
        let Some(template) = self.template else {
            return Ok(Err(fault(abridged(self.metric(field)), "rename the measurement or the field")));
        };
        let path = template.path(&self.key, field);
        if self.field_in(first) == Some(field)
            && let Some(id) = store.find_series(&path)?
        {
            let source = Some(format!("{} {field}", self.source));
            store.update_settings(&[(id, Settings { source, ..Default::default() })])?;
            return Ok(Ok(id));
        }
        let remedy = "put what tells them apart in the template; if they are one sensor, put it in influx_ignored_tags, \
                      or hand the point over by clearing its source in /api/v1/settings";
        Ok(Err(fault(abridged(path), remedy)))
    }

    /// Each field that lines with this key have written, with its series.
    pub fn known_fields(&self, store: &Store, branches: &mut Branches) -> annal_store::Result<Fields> {
        let Some(template) = self.template else { return self.labelled_fields(store) };
        if template.ignores_field() {
            let point =
                store.points_by_id(store.find_series(&template.path(&self.key, ""))?.as_slice())?.pop();
            // One that no line has reached yet, as after an import, is this key's to take.
            if let Some(point) = point.filter(|point| point.settings.source.is_none()) {
                return Ok(vec![(String::new(), point.id)]);
            }
        }
        let pattern = template.pattern(&self.key);
        if !branches.0.contains_key(&pattern) {
            let mut by_key = HashMap::<_, Fields>::new();
            for point in store.points(&Scope::Paths(vec![pattern.clone()]))? {
                if let Some((key, field)) =
                    point.settings.source.as_deref().and_then(|it| self.read_source(it))
                {
                    by_key.entry(key).or_default().push((field.to_owned(), point.id));
                }
            }
            branches.0.insert(pattern.clone(), by_key);
        }
        Ok(branches.0[&pattern].get(&self.source).cloned().unwrap_or_default())
    }

    fn labelled_fields(&self, store: &Store) -> annal_store::Result<Fields> {
        let prefix = self.metric("");
        let metrics =
            Matcher::new(METRIC_NAME, MatchOp::Regex, &format!("{}.*", regex_syntax::escape(&prefix)));
        let tags = self.key.tags.iter().map(|(name, value)| Matcher::equal(name, value));
        let field = |point: &Point| {
            let has_this_key = point.settings.source.as_ref() == Some(&self.source)
                && point.labels.iter().count() == self.key.tags.len() + 1;
            Some((
                point.labels.metric().filter(|_| has_this_key)?.strip_prefix(&prefix)?.to_owned(),
                point.id,
            ))
        };
        Ok(store
            .points(&Scope::Selectors(vec![Selector(tags.chain(metrics.ok()).collect())]))?
            .iter()
            .filter_map(field)
            .collect())
    }
}
