//! The catalog's entries, and those of a new install.

mod sample;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::event_type;
use super::schema::Schema;
use crate::model::error::Result;
use crate::model::json::data::{self, Data};
use crate::model::json::index::Node;
use crate::model::json::path::{self, EACH, Path};
use crate::model::limits::PATH_CHARS;
use crate::model::svix::TypeNotes;

/// A sample gives at most this many field names.
const MAX_FIELDS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventType {
    #[serde(rename = "type")]
    #[schema(example = "document.created")]
    pub name: String,
    pub description: String,
    pub category: String,
    /// Paths for filters and projections.
    pub fields: Vec<String>,
    /// The data of a test delivery.
    #[schema(value_type = Object)]
    pub sample_data: Box<RawValue>,
    /// A JSON Schema for the data.
    #[schema(value_type = Option<Object>)]
    pub schema: Option<Box<RawValue>>,
    /// Whether an event that fails the schema is refused.
    pub strict: bool,
    /// Whether it came with the install, and has been neither edited nor published.
    pub sample: bool,
    /// What the Svix API keeps of it, if it was saved there.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub svix: Option<TypeNotes>,
    /// Its events still flow, but subscribers are told to move on.
    pub deprecated: bool,
}

/// A type can be large, so lists share it.
pub type EventTypes = Arc<Vec<Arc<EventType>>>;

impl EventType {
    /// For the type that replaces it outside the Svix API: that is in use, and its one schema takes the place of the versions.
    pub fn notes_to_keep(&self) -> Option<TypeNotes> {
        self.svix.clone().map(|notes| TypeNotes { archived: false, schemas: None, ..notes })
    }

    pub fn is_archived(&self) -> bool {
        self.svix.as_ref().is_some_and(|notes| notes.archived)
    }

    pub fn blank(name: &str, description: &str) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            category: name.split('.').next().unwrap_or(name).into(),
            fields: Vec::new(),
            sample_data: to_raw_value(&json!({})).expect("it is JSON"),
            schema: None,
            strict: false,
            sample: false,
            svix: None,
            deprecated: false,
        }
    }

    /// A type that was given no sample has `{}`, which says nothing about its events.
    pub fn has_sample(&self) -> bool {
        !self.sample_data.get().trim_start_matches('{').trim_start().starts_with('}')
    }

    /// If it has no sample, makes one that passes its schema, where that can be done. `compiled` is the schema, if it can be enforced.
    pub fn make_sample(&mut self, compiled: Option<&Schema>) -> Result<()> {
        let Some(schema) = self.schema.as_deref().filter(|_| !self.has_sample()) else {
            return Ok(());
        };
        let schema = Data::new(schema.get());
        for candidate in sample::candidates(schema.root(), &[true, false]) {
            let Ok(candidate) = RawValue::from_string(candidate) else { continue };
            let problems = compiled.map(|compiled| compiled.check(candidate.get())).transpose()?;
            if problems.is_none_or(|all| all.is_empty()) && data::check(candidate.get()).is_ok() {
                self.sample_data = candidate;
                break;
            }
        }
        Ok(())
    }

    /// The paths in its sample, and then the others that its schema describes.
    pub fn default_fields(&self) -> Vec<String> {
        let schema = Data::new(self.schema.as_deref().map_or("{}", RawValue::get));
        let described = sample::candidates(schema.root(), &[false]).next().unwrap_or_default();
        let mut seen = HashSet::new();
        let all = fields_of(self.sample_data.get()).into_iter().chain(fields_of(&described));
        all.filter(|field| seen.insert(field.clone())).take(MAX_FIELDS).collect()
    }

    /// Reads a stored entry. A damaged one that may have been strict is strict with no schema, which no event passes.
    pub fn decode(name: &str, json: &str) -> serde_json::Result<Self> {
        Self::with_defaults(name, json).or_else(|error| {
            let fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(json);
            if fields.is_ok_and(|all| all.get("strict").is_none_or(|flag| flag.get() == "false")) {
                return Err(error);
            }
            let description =
                "Its stored definition cannot be read, so its events are refused. Save it again.";
            Ok(Self { strict: true, ..Self::blank(name, description) })
        })
    }

    fn with_defaults(name: &str, json: &str) -> serde_json::Result<Self> {
        let blank = serde_json::to_string(&Self::blank(name, ""))?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(&blank)?;
        fields.append(&mut serde_json::from_str(json)?);
        serde_json::from_str(&serde_json::to_string(&fields)?)
    }
}

/// `built_in.json`, where each field's schema is written once for all the types that have it.
#[derive(Deserialize)]
struct BuiltIn {
    fields: BTreeMap<String, Value>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Category {
    name: String,
    /// What all its types have.
    sample: Box<RawValue>,
    types: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    name: String,
    description: String,
    sample: Box<RawValue>,
}

pub fn is_built_in(name: &str) -> bool {
    static NAMES: LazyLock<BTreeSet<String>> =
        LazyLock::new(|| built_in().into_iter().map(|known| known.name).collect());
    NAMES.contains(name)
}

/// Samples are of another business, so they stand in only until the operator has added a type.
pub fn hides_samples(types: &[Arc<EventType>]) -> bool {
    types.iter().any(|known| !is_built_in(&known.name))
}

pub fn built_in() -> Vec<EventType> {
    read_built_in().expect("the built-in catalog is valid")
}

fn read_built_in() -> serde_json::Result<Vec<EventType>> {
    let file: BuiltIn = serde_json::from_str(include_str!("built_in.json"))?;
    let mut types = Vec::new();
    for category in file.categories {
        for entry in category.types {
            let sample = data::overlay(category.sample.get(), entry.sample.get());
            let fields = fields_of(&sample);
            let properties: BTreeMap<_, _> =
                fields.iter().map(|field| (field, &file.fields[field])).collect();
            let schema = json!({"type": "object", "properties": properties, "required": fields});
            types.push(EventType {
                category: category.name.clone(),
                fields,
                sample_data: RawValue::from_string(sample)?,
                schema: Some(to_raw_value(&schema)?),
                sample: !event_type::is_reserved(&entry.name),
                ..EventType::blank(&entry.name, &entry.description)
            });
        }
    }
    Ok(types)
}

/// The path of each value in a sample, in order. An array is a value, and so is each field of its first element.
pub fn fields_of(sample: &str) -> Vec<String> {
    let mut fields = Vec::new();
    collect_fields(Data::new(sample).root(), "", &mut fields);
    fields
}

fn collect_fields(object: Node, prefix: &str, fields: &mut Vec<String>) {
    for (key, value) in object.members() {
        let name = path::escape(&key.words());
        // Alone, these two would mean the event's type and the data itself.
        let is_ambiguous = prefix.is_empty() && matches!(&*name, "event" | "data");
        let field = format!("{}{name}", if is_ambiguous { "data." } else { prefix });
        if fields.len() == MAX_FIELDS || Path::parse(&field, PATH_CHARS).is_err() {
            continue;
        }
        if value.members().next().is_some() {
            collect_fields(value, &format!("{field}."), fields);
        } else if !fields.contains(&field) {
            let inside = format!("{field}.{EACH}.");
            fields.push(field);
            value.elements().take(1).for_each(|first| collect_fields(first, &inside, fields));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_sample_fits_its_schema() {
        let types = built_in();
        assert_eq!(types.len(), 23);
        for entry in &types {
            let schema = Schema::parse(entry.schema.as_ref().unwrap()).unwrap();
            assert_eq!(schema.check(entry.sample_data.get()).unwrap(), [], "{}", entry.name);
            assert_eq!(schema.check("{}").unwrap().len(), entry.fields.len());
        }
        let changed = types.iter().find(|entry| entry.name == "user.role_changed").unwrap();
        assert_eq!(changed.fields, ["user_id", "email", "old_role", "new_role"]);
    }

    #[test]
    fn fields_are_paths_that_find_their_values() {
        let sample = r#"{"z":{"b":1,"c.d":{}},"list":[{"x":1}],"event":2,"data":{"y":3},"":4}"#;
        let fields = fields_of(sample);
        assert_eq!(fields, ["z.b", r"z.c\.d", "list", "list.*.x", "data.event", "data.data.y"]);
        let finds = |path: Path| path.find(Data::new(sample).root()).is_some();
        assert!(fields.iter().all(|field| finds(field.parse().unwrap())));
    }
}
