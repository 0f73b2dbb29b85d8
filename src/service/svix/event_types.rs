//! The catalog as Svix's event types, which are archived rather than deleted and have a schema for each version.

use std::sync::Arc;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::model::access::Actor;
use crate::model::access::organisation::DEFAULT;
use crate::model::error::{Error, Result};
use crate::model::event::catalog::EventType;
use crate::model::event::event_type;
use crate::model::input::{Field, Input};
use crate::model::svix::TypeNotes;
use crate::service::Service;
use crate::service::catalog::EventTypeFields;

#[derive(Clone, Default)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub deprecated: bool,
    pub notes: TypeNotes,
}

fn is_operators_own(known: &EventType) -> bool {
    !known.sample && !event_type::is_reserved(&known.name)
}

fn newest(schemas: &Map<String, Value>) -> Option<&Value> {
    let by_number = schemas.iter().max_by_key(|(version, _)| version.parse::<u64>().ok());
    by_number.map(|(_, schema)| schema)
}

fn raw(value: Option<&Value>) -> Option<Box<RawValue>> {
    value.map(|value| to_raw_value(value).expect("it is JSON"))
}

fn given<T>(value: Option<T>) -> Field<T> {
    value.map_or(Field::Absent, Field::Value)
}

impl Service {
    /// Up to `count` past a name, in the order of their names, without the samples and alerts.
    pub fn list_event_types(
        &self,
        beyond: Option<&str>,
        ascending: bool,
        archived_too: bool,
        count: usize,
    ) -> Vec<Definition> {
        let all = self.catalog.types();
        let is_beyond = |name: &str| beyond.is_none_or(|at| name != at && (name > at) == ascending);
        let mut wanted = Vec::from_iter(all.iter().filter(|known| {
            is_operators_own(known)
                && is_beyond(&known.name)
                && (archived_too || !known.is_archived())
        }));
        wanted.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        if !ascending {
            wanted.reverse();
        }
        wanted.into_iter().take(count).map(|known| self.definition(known)).collect()
    }

    pub fn get_event_type(&self, name: &str) -> Result<Definition> {
        let all = self.catalog.types();
        let found = all.iter().find(|known| known.name == name && is_operators_own(known));
        found.map(|known| self.definition(known)).ok_or_else(|| Error::not_found("event type"))
    }

    pub fn definition(&self, known: &EventType) -> Definition {
        // The catalog keeps no times for a type that was added in another way.
        let mut notes = known.svix.clone().unwrap_or_else(|| {
            let installed =
                self.tenants.organisation_by_id(DEFAULT).map_or(0, |home| home.created_at.0);
            TypeNotes { created_at_ms: installed, updated_at_ms: installed, ..TypeNotes::default() }
        });
        if notes.schemas.is_none() {
            let schema = known.schema.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok());
            notes.schemas = schema.map(|schema: Value| Map::from_iter([("1".to_owned(), schema)]));
        }
        Definition {
            name: known.name.clone(),
            description: known.description.clone(),
            deprecated: known.deprecated,
            notes,
        }
    }

    /// It may take the place of one that is archived.
    pub fn create_event_type(&self, actor: &Actor, new: Definition) -> Result<Definition> {
        let name = new.name.clone();
        self.define_if(actor, new, move |service| {
            if service.get_event_type(&name).is_ok_and(|old| !old.notes.archived) {
                let taken = Error::conflict(format!("The event type {name} already exists."));
                return Err(taken.blaming("eventType", "already exists"));
            }
            Ok(())
        })
    }

    pub fn define_event_type(&self, actor: &Actor, new: Definition) -> Result<Definition> {
        self.define_if(actor, new, |_| Ok(()))
    }

    /// The newest schema becomes the type's, and its first example the sample. What Svix has no words for stays.
    fn define_if(
        &self,
        actor: &Actor,
        new: Definition,
        check: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<Definition> {
        let (Definition { name, description, deprecated, mut notes }, all) =
            (new, self.catalog.types());
        let old =
            all.iter().map(Arc::as_ref).find(|known| known.name == name && is_operators_own(known));
        notes.updated_at_ms = self.now().0;
        notes.created_at_ms =
            old.map_or(notes.updated_at_ms, |old| self.definition(old).notes.created_at_ms);

        let schema = notes.schemas.as_ref().and_then(newest);
        let example =
            raw(schema.map(|schema| &schema["examples"][0]).filter(|one| one.is_object()));
        let has_same_schemas =
            |old: &&EventType| self.definition(old).notes.schemas == notes.schemas;
        let kept = old.filter(|_| example.is_none()).filter(has_same_schemas);
        let fields = EventTypeFields {
            description: description.into(),
            deprecated: deprecated.into(),
            category: given(notes.group_name.clone().or(old.map(|old| old.category.clone()))),
            fields: given(kept.map(|old| old.fields.clone())),
            sample_data: given(example.or(kept.map(|old| old.sample_data.clone()))),
            strict: (schema.is_some() && old.is_some_and(|old| old.strict)).into(),
            schema: given(raw(schema)),
            ..EventTypeFields::default()
        };
        let (saved, _) =
            self.put_event_type_with(actor, &name, Input::from(fields), Some(notes), check)?;
        Ok(self.definition(&saved))
    }
}
