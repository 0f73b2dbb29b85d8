//! The public catalog of event types.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::Service;
use crate::engine::registry::Change;
pub use crate::engine::registry::Saved;
use crate::model::access::audit::{Changes, Entry};
use crate::model::access::scope::Scope;
use crate::model::access::{Actor, organisation};
use crate::model::error::Result;
use crate::model::event::catalog::{self, EventType, EventTypes};
use crate::model::event::event_type;
use crate::model::event::schema::Schema;
use crate::model::input::{Input, request_body};
use crate::model::limits;
use crate::model::svix::TypeNotes;

request_body! {
    pub struct EventTypeFields {
        #[schema(example = "An invoice was paid.")]
        description: String [0..=limits::DESCRIPTION_CHARS],
        /// By default the type up to its first dot.
        category: String [0..=limits::NAME_CHARS],
        /// By default the paths in `sampleData` and `schema`.
        fields: Vec<String>,
        /// By default made from `schema`. With `strict`, it must pass that.
        #[schema(example = json!({"invoice_id": "in_1", "amount": 1200}))]
        sample_data: Box<RawValue> as Object,
        /// A JSON Schema for `data`. It cannot refer to anything outside itself.
        schema: Box<RawValue> as Object,
        /// Refuse events that fail the schema.
        strict: bool,
        /// Tell subscribers to move to another type.
        deprecated: bool,
    }
    read_only { r#type, svix, sample }
}

impl Service {
    /// Without the types that are archived. Does not block.
    pub fn catalog(&self) -> EventTypes {
        self.catalog.types_in_use()
    }

    /// The types that events can be expected to have: it leaves out the samples once the operator has added a type.
    pub fn real_catalog(&self) -> EventTypes {
        let all = self.catalog();
        if all.iter().any(|known| known.sample) && catalog::hides_samples(&all) {
            return Arc::new(all.iter().filter(|known| !known.sample).cloned().collect());
        }
        all
    }

    pub fn put_event_type(
        &self,
        actor: &Actor,
        name: &str,
        input: Input<EventTypeFields>,
    ) -> Result<(EventType, Saved)> {
        let all = self.catalog.types();
        let notes =
            all.iter().find(|known| known.name == name).and_then(|known| known.notes_to_keep());
        self.put_event_type_with(actor, name, input, notes, |_| Ok(()))
    }

    /// `check` runs in the write, just before the type is stored.
    pub(super) fn put_event_type_with(
        &self,
        actor: &Actor,
        name: &str,
        input: Input<EventTypeFields>,
        svix: Option<TypeNotes>,
        check: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<(EventType, Saved)> {
        actor.authorise(Scope::CatalogManage)?;
        let Input { fields, mut problems } = input;
        if problems.check("type", event_type::check(name)).is_some()
            && event_type::is_reserved(name)
            && !catalog::is_built_in(name)
        {
            problems.add("type", event_type::RESERVED_PROBLEM);
        }
        let description = problems
            .optional("description", fields.description.length(0..=limits::DESCRIPTION_CHARS));
        let category =
            problems.optional("category", fields.category.length(0..=limits::NAME_CHARS));
        let paths = problems.optional("fields", fields.fields);
        let sample = problems.optional("sampleData", fields.sample_data.event_data());
        let schema = problems.optional("schema", fields.schema);
        let strict = problems.optional("strict", fields.strict).unwrap_or(false);
        let deprecated = problems.optional("deprecated", fields.deprecated).unwrap_or(false);
        let parsed = schema.as_deref().map_or(Ok(None), |schema| Schema::parse_for(schema, strict));
        let compiled = problems.absorb(parsed)?.flatten();
        if strict && compiled.is_none() {
            problems.add("schema", "is required when strict is true");
        }
        problems.finish()?;
        let blank = EventType::blank(name, &description.unwrap_or_default());
        let sample_data = sample.unwrap_or(blank.sample_data);
        let category = category.unwrap_or(blank.category);
        let mut event_type =
            EventType { category, sample_data, schema, strict, deprecated, svix, ..blank };
        if let Some(enforced) = compiled.as_ref().filter(|_| strict && event_type.has_sample()) {
            enforced.check_sample(&event_type.sample_data)?;
        }
        event_type.make_sample(compiled.as_ref())?;
        event_type.fields = paths.unwrap_or_else(|| event_type.default_fields());
        self.configure(actor, "event_type.put", move |service, change| {
            check(service)?;
            service.record_catalog_change(change, &event_type.name, Some(&event_type))?;
            let saved =
                service.catalog.save(change, event_type.clone(), compiled.filter(|_| strict))?;
            Ok((event_type, saved))
        })
    }

    pub fn delete_event_type(&self, actor: &Actor, name: &str) -> Result<()> {
        actor.authorise(Scope::CatalogManage)?;
        let name = name.to_owned();
        self.configure(actor, "event_type.delete", |service, change| {
            service.record_catalog_change(change, &name, None)?;
            service.catalog.delete(change, name)
        })
    }

    /// The catalog is public and belongs to no tenant, so its changes go to the operator's own organisation.
    pub(super) fn record_catalog_change(
        &self,
        change: &Change,
        name: &str,
        new: Option<&EventType>,
    ) -> Result<()> {
        let (types, home) =
            (self.catalog.types(), self.tenants.organisation_by_id(organisation::DEFAULT)?);
        let old = types.iter().find(|known| known.name == name);
        let mut changes = Changes::between(old.map(Arc::as_ref), new);
        changes.0.remove("type");
        change.record_if_changed(Entry::new(home.key).about(name).with(changes))
    }
}
