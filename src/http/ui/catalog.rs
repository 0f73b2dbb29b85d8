//! The event catalog, which all organisations share.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::code::{Code, MAX_SHOWN_BYTES};
use super::context::PageContext;
use super::form::{Edits, Form, or_stored};
use super::request::{Reply, pages};
use super::words;
use crate::model::access::scope::Scope;
use crate::model::error::{Error, Result};
use crate::model::event::catalog::{EventType, fields_of};
use crate::model::event::event_type;
use crate::model::event::schema::Schema;
use crate::model::input::Field;
use crate::model::json::data::Data;
use crate::service::catalog::EventTypeFields;
use crate::service::catalog_import::{CatalogImport, ImportQuery};

pages! {
    #[derive(askama::Template)]
    CatalogPage("catalog/show.html") {
        groups: Vec<(&'a str, Vec<&'a EventType>)>,
        chosen: Option<&'a EventType>,
    }
    EditPage("catalog/edit.html", form) {}
    ImportPage("catalog/import.html", form) { report: Option<CatalogImport> }
}

/// The types of each category, in the catalog's order.
pub fn by_category<'a>(
    types: impl IntoIterator<Item = &'a EventType>,
) -> Vec<(&'a str, Vec<&'a EventType>)> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for known in types {
        match groups.iter_mut().rfind(|(category, _)| *category == known.category) {
            Some((_, members)) => members.push(known),
            None => groups.push((&known.category, vec![known])),
        }
    }
    groups
}

pub fn editable_sample(known: &EventType) -> String {
    editable(&known.sample_data)
}

/// An object with a member on each line. Its values keep their exact text.
fn editable(json: &RawValue) -> String {
    let object = Data::new(json.get());
    let members = object.root().members();
    let lines: Vec<_> =
        members.map(|(name, value)| format!("  {}: {}", name.text(), value.text())).collect();
    if lines.is_empty() { json.get().into() } else { format!("{{\n{}\n}}", lines.join(",\n")) }
}

/// Hundreds of large samples would make a form slow, so the script reads such a one from the type's page, if that shows it whole.
pub fn is_fetched_when_chosen(known: &EventType) -> bool {
    (1024..=MAX_SHOWN_BYTES).contains(&known.sample_data.get().len())
}

/// A form that starts with a type and its sample, in the fields with these names.
pub fn sample_form(known: Option<&EventType>, type_field: &str, data_field: &str) -> Form {
    let form = Form::default().with(type_field, known.map_or("", |known| &known.name));
    form.with(data_field, known.map_or_else(|| "{}".into(), editable_sample))
}

fn named<'a>(ctx: &PageContext, catalog: &'a [Arc<EventType>]) -> Result<Option<&'a EventType>> {
    let find = |name| catalog.iter().map(Arc::as_ref).find(|known| known.name == name);
    let found = ctx.query.given("type").map(find);
    found.map(|known| known.ok_or_else(|| Error::not_found("event type"))).transpose()
}

pub fn show(ctx: &PageContext) -> Reply {
    let (catalog, search) = (ctx.catalog(), ctx.query.get("search").trim().to_lowercase());
    let mentions = |known: &&EventType| {
        [&known.name, &known.description].iter().any(|text| text.to_lowercase().contains(&search))
    };
    let found = Vec::from_iter(catalog.iter().map(Arc::as_ref).filter(mentions));
    let chosen = named(ctx, &catalog)?.or(found.first().copied());
    CatalogPage { ctx, groups: by_category(found), chosen }.show()
}

/// None if they follow from the sample and the schema.
fn own_fields(known: &EventType) -> Option<Vec<String>> {
    let usual = [fields_of(known.sample_data.get()), known.default_fields()];
    Some(known.fields.clone()).filter(|fields| !usual.contains(fields))
}

fn form_of(known: &EventType) -> Form {
    let mut form = Form::default()
        .with("type", &known.name)
        .with("sampleData", editable_sample(known))
        .with("fields", own_fields(known).unwrap_or_default().join("\n"))
        .with("schema", known.schema.as_deref().map(editable).unwrap_or_default())
        .with("strict", known.strict)
        .with("deprecated", known.deprecated);
    form.add("description", &known.description);
    form.add("category", &known.category);
    Edits::mark(form, read)
}

fn read(edits: &mut Edits) -> EventTypeFields {
    let form = edits.form;
    let fields = edits.text("fields").check(|_| form.paths("fields"));
    EventTypeFields {
        description: edits.text("description"),
        category: edits.text("category"),
        fields,
        sample_data: edits.edited("sampleData", form.json("sampleData")),
        schema: edits.edited("schema", form.json("schema")),
        strict: edits.tick("strict"),
        deprecated: edits.tick("deprecated"),
        ..Default::default()
    }
}

/// A type is replaced whole.
fn laid_over(known: &EventType, edited: EventTypeFields) -> EventTypeFields {
    EventTypeFields {
        description: or_stored(edited.description, Some(known.description.clone())),
        category: or_stored(edited.category, Some(known.category.clone())),
        fields: or_stored(edited.fields, own_fields(known)),
        sample_data: or_stored(edited.sample_data, Some(known.sample_data.clone())),
        schema: or_stored(edited.schema, known.schema.clone()),
        strict: or_stored(edited.strict, Some(known.strict)),
        deprecated: or_stored(edited.deprecated, Some(known.deprecated)),
        ..edited
    }
}

/// Customers get the sample in tests, and the schema in the catalog, even where it is not enforced.
fn check_sample(fields: &EventTypeFields) -> Result<()> {
    match (&fields.schema, &fields.sample_data) {
        (Field::Value(schema), Field::Value(sample)) => {
            Schema::parse_for(schema, false)?.map_or(Ok(()), |schema| schema.check_sample(sample))
        }
        _ => Ok(()),
    }
}

pub fn edit(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::CatalogManage)?;
    let blank = || Form::default().with("sampleData", "{}");
    EditPage { ctx, form: &named(ctx, &ctx.catalog())?.map_or_else(blank, form_of) }.show()
}

pub fn save(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::CatalogManage)?;
    let (form, catalog) = (&ctx.form, ctx.catalog());
    let existing = named(ctx, &catalog)?;
    let name = existing.map_or(form.get("type").trim(), |known| &known.name);
    let write = |edited: EventTypeFields| {
        let could_misfit = !edited.schema.is_absent() || !edited.sample_data.is_absent();
        let fields = match existing {
            Some(known) => laid_over(known, edited),
            None if catalog.iter().any(|known| known.name == name) => {
                return Err(Error::invalid("type", "is in the catalog already: edit it there"));
            }
            None => edited,
        };
        if could_misfit {
            check_sample(&fields)?;
        }
        ctx.service.put_event_type(&ctx.actor, name, fields.into())
    };
    match Edits::save(form, &existing.map(form_of).unwrap_or_default(), read, write)? {
        Ok((saved, _)) => ctx.go(&format!("/catalog?type={}&done=saved", saved.name)),
        Err(refused) => EditPage { ctx, form: &refused }.show(),
    }
}

pub fn ask_for_file(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::CatalogManage)?;
    ImportPage { ctx, form: &Form::default(), report: None }.show()
}

pub fn import(ctx: &PageContext) -> Reply {
    let query = ImportQuery { dry_run: ctx.form.given("dryRun"), strict: ctx.form.given("strict") };
    let (form, report) =
        ctx.form.answered(ctx.service.import_catalog(&ctx.actor, &ctx.file, query.into()))?;
    ImportPage { ctx, form: &form, report }.show()
}

pub fn delete(ctx: &PageContext) -> Reply {
    ctx.service.delete_event_type(&ctx.actor, ctx.query.get("type"))?;
    ctx.go("/catalog?done=deleted")
}
