//! Tries a subscription on the catalog's samples when it is saved. A template's failure refuses the change only if
//! the sample stands for events that the subscription will get. Anything else is a warning.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crate::model::access::Tenant;
use crate::model::delivery::payload::{Envelope, PayloadFormat};
use crate::model::error::{Error, Result};
use crate::model::event::catalog::{self, EventType};
use crate::model::event::event_type;
use crate::model::excerpt::excerpt;
use crate::model::json::data::Data;
use crate::model::subscription::fit::Samples;
use crate::model::subscription::pattern::{Pattern, Shape};
use crate::model::subscription::{Outcome, Settings};
use crate::service::Service;

/// After so many samples, more are tried only until the time is up.
const MIN_SAMPLES: usize = 10;
const MAX_MISFITS: usize = 5;
const TIME_LIMIT: Duration = Duration::from_millis(250);

/// The examples of a new install, which the operator may never publish. Alerts are real.
static STARTERS: LazyLock<Vec<EventType>> = LazyLock::new(|| {
    catalog::built_in().into_iter().filter(|entry| !event_type::is_reserved(&entry.name)).collect()
});

impl Service {
    /// The first type in the catalog that a pattern matches, or else one made up from the first pattern.
    pub fn default_test_type(&self, patterns: &[Pattern]) -> String {
        let catalog = self.real_catalog();
        let known = catalog
            .iter()
            .filter(|known| patterns.iter().any(|one| one.matches(&known.name)))
            .min_by_key(|known| known.deprecated);
        let made_up = || patterns.first().map_or("*", Pattern::as_str).replace('*', "test");
        known.map_or_else(made_up, |known| known.name.clone())
    }

    /// Refuses the change from `old` to `new`, or gives its warnings.
    pub(super) fn try_samples(
        &self,
        tenant: &Tenant,
        old: &Settings,
        new: &Settings,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::from_iter(self.try_template(tenant, old, new)?);
        if old.projection != new.projection || !old.selects_the_same_as(new) {
            warnings.extend(misfits(new, &self.real_catalog()));
        }
        Ok(warnings)
    }

    fn try_template(
        &self,
        tenant: &Tenant,
        old: &Settings,
        new: &Settings,
    ) -> Result<Option<String>> {
        let same_body = (old.format, &old.template, &old.projection)
            == (new.format, &new.template, &new.projection);
        if new.format != PayloadFormat::Template || (same_body && old.selects_the_same_as(new)) {
            return Ok(None);
        }
        let catalog = self.catalog();
        let hides_samples = catalog::hides_samples(&catalog);
        let is_hidden = |entry: &EventType| hides_samples && entry.sample && !is_named(new, entry);
        let is_wanted = |entry: &&EventType| {
            entry.has_sample() && new.subscribes_to(&entry.name) && !is_hidden(entry)
        };
        let mut entries: Vec<_> = catalog.iter().map(Arc::as_ref).filter(is_wanted).collect();
        entries.sort_by_cached_key(|entry| is_chance_match(new, entry));

        let started = Instant::now();
        for (tried, entry) in entries.iter().enumerate() {
            if tried >= MIN_SAMPLES && started.elapsed() > TIME_LIMIT {
                let all = entries.len();
                return Ok(Some(format!(
                    "There was time to try the template on only {tried} of the catalog's {all} samples."
                )));
            }
            let Err(failure) = self.try_sample(tenant, new, entry) else { continue };
            let problem = format!("fails on the catalog's sample of {}. {failure}", entry.name);
            // A change of types or filter is never held up by a template that it did not touch.
            if same_body || is_chance_match(new, entry) {
                return Ok(Some(format!("The payloadTemplate {problem}")));
            }
            return Err(Error::invalid("payloadTemplate", problem.trim_end_matches('.')));
        }
        Ok(unknown_field(new, &entries))
    }

    fn try_sample(
        &self,
        tenant: &Tenant,
        settings: &Settings,
        entry: &EventType,
    ) -> Result<(), String> {
        let data = entry.sample_data.get();
        // A template may rely on what its filter lets through.
        if settings.route(&entry.name, settings.channels.as_ref(), &Data::new(data))
            == Outcome::Filtered
        {
            return Ok(());
        }
        let envelope = Envelope {
            id: (1, 0).into(),
            event_type: &entry.name,
            schema_version: None,
            timestamp: self.now(),
            organisation_id: &tenant.id,
            sequence: 1,
            test: false,
            data,
        };
        settings.render(&envelope).map(drop)
    }
}

/// The rules and fields that fit no sample. There are none if they could be meant for a type that has no sample.
fn misfits(settings: &Settings, catalog: &[Arc<EventType>]) -> Vec<String> {
    let named = || settings.patterns.iter().filter(|pattern| pattern.shape() != Shape::Any);
    let is_meant = |entry: &&EventType| {
        named().any(|pattern| pattern.matches(&entry.name))
            || settings.subscribes_to(&entry.name) && !is_starter(entry)
    };
    let entries: Vec<_> = catalog.iter().map(Arc::as_ref).filter(is_meant).collect();
    let is_described = |pattern: &Pattern| entries.iter().any(|entry| pattern.matches(&entry.name));
    if !settings.patterns.iter().all(is_described)
        || !entries.iter().all(|entry| entry.has_sample())
    {
        return Vec::new();
    }
    let samples = Samples::of(&entries);
    let rules = settings.filter.iter().flat_map(|filter| filter.misfits(&samples));
    rules.chain(settings.projection.misfits(&samples)).take(MAX_MISFITS).collect()
}

/// A misspelt field fails nothing: it prints as null or as nothing.
fn unknown_field(settings: &Settings, entries: &[&EventType]) -> Option<String> {
    if entries.iter().all(|entry| is_chance_match(settings, entry)) {
        return None;
    }
    let mut unknown = settings.template.as_ref()?.fields_relied_on();
    for entry in entries {
        for path in &entry.fields {
            unknown.remove(path.trim_start_matches("data.").split('.').next().unwrap_or_default());
        }
        for (name, _) in Data::new(entry.sample_data.get()).root().members() {
            unknown.remove(&*name.words());
        }
    }
    let name = excerpt(unknown.first()?, 60);
    Some(format!(
        "The payloadTemplate uses data.{name}, which none of its event types has in the catalog."
    ))
}

/// Whether `entry` is an untouched starter that only a wildcard selects.
fn is_chance_match(settings: &Settings, entry: &EventType) -> bool {
    is_starter(entry) && !is_named(settings, entry)
}

fn is_named(settings: &Settings, entry: &EventType) -> bool {
    settings.patterns.iter().any(|pattern| pattern.as_str() == entry.name)
}

fn is_starter(entry: &EventType) -> bool {
    STARTERS.iter().any(|starter| {
        starter.name == entry.name && starter.sample_data.get() == entry.sample_data.get()
    })
}
