//! `/api/v1/event-type`

use std::collections::HashSet;

use axum::extract::Request;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::applications::saved;
use super::errors::renaming;
use super::paging::Parameters;
use super::{either, or_null};
use crate::http::api::call::{ApiCall, Body, Path, Reply};
use crate::http::body::{self, Limit};
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::error::Result;
use crate::model::input::{Field, Input, Problems};
use crate::model::time::Timestamp;
use crate::service::Service;
use crate::service::catalog::Saved;
use crate::service::catalog_import::ImportQuery;
use crate::service::svix::event_types::Definition;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventTypeIn {
    name: Field<String>,
    description: Field<String>,
    archived: Field<bool>,
    deprecated: Field<bool>,
    schemas: Field<Box<RawValue>>,
    group_name: Field<String>,
    feature_flags: Field<Vec<String>>,
    feature_flag: Field<String>,
}

impl EventTypeIn {
    fn read(actor: &Actor, body: &Body) -> Result<Self> {
        actor.authorise(Scope::CatalogManage)?;
        Ok(body.input::<Self>()?.fields)
    }

    fn applied_to(self, mut one: Definition) -> Result<Definition> {
        let (mut problems, notes) = (Problems::default(), &mut one.notes);
        problems.replace("name", self.name, &mut one.name);
        problems.replace("description", self.description, &mut one.description);
        problems.replace_or("archived", self.archived, &mut notes.archived, false);
        problems.replace_or("deprecated", self.deprecated, &mut one.deprecated, false);
        problems.replace_or("groupName", self.group_name.map(Some), &mut notes.group_name, None);
        let flags = either(self.feature_flags, self.feature_flag.map(|flag| vec![flag]));
        problems.replace_or("featureFlags", flags.map(Some), &mut notes.feature_flags, None);
        let schemas = self.schemas.check(|raw| {
            serde_json::from_str::<Map<String, Value>>(raw.get())
                .map_err(|_| "must be an object with a schema for each version".to_owned())
        });
        problems.replace_or("schemas", schemas.map(Some), &mut notes.schemas, None);
        problems.finish().map(|()| one)
    }

    fn whole(self) -> Result<Definition> {
        let (name, description) = (or_null(self.name), or_null(self.description));
        Self { name, description, ..self }.applied_to(Definition::default())
    }
}

fn shown(one: &Definition, with_schemas: bool) -> Value {
    let notes = &one.notes;
    json!({
        "name": one.name,
        "description": one.description,
        "archived": notes.archived,
        "deprecated": one.deprecated,
        "schemas": notes.schemas.as_ref().filter(|_| with_schemas),
        "groupName": notes.group_name,
        "featureFlags": notes.feature_flags,
        "featureFlag": notes.feature_flags.as_ref().and_then(|flags| flags.first()),
        "createdAt": Timestamp(notes.created_at_ms),
        "updatedAt": Timestamp(notes.updated_at_ms),
    })
}

fn define(service: &Service, actor: &Actor, new: Definition) -> Result<Value> {
    Ok(shown(&service.define_event_type(actor, new).map_err(renaming("type", "name"))?, true))
}

fn archive(service: &Service, actor: &Actor, mut one: Definition) -> Result<()> {
    one.notes.archived = true;
    define(service, actor, one).map(drop)
}

/// Its name, unless that would read as leading to the page before. No name has a `~`.
fn iterator(one: &Definition) -> String {
    format!("{}{}", if one.name.starts_with('-') { "~" } else { "" }, one.name)
}

pub async fn list(call: ApiCall, query: Parameters) -> Reply {
    let (pager, archived_too) = (query.pager(true)?, query.flag("include_archived", false)?);
    let with_schemas = query.flag("with_content", false)?;
    call.reply(200, move |service, _| {
        let beyond = pager.beyond.as_deref().map(|iterator| iterator.trim_start_matches('~'));
        let limit = pager.limit;
        let found = service.list_event_types(beyond, pager.ascending, archived_too, limit + 1);
        let more_beyond = (found.len() > limit).then(|| iterator(&found[limit - 1]));
        let rows = found.iter().take(limit).map(|one| (iterator(one), shown(one, with_schemas)));
        Ok(pager.page_of(rows.collect(), more_beyond))
    })
    .await
}

pub async fn create(call: ApiCall, body: Body) -> Reply {
    call.reply(201, move |service, actor| {
        let new = EventTypeIn::read(actor, &body)?.whole()?;
        Ok(shown(&service.create_event_type(actor, new).map_err(renaming("type", "name"))?, true))
    })
    .await
}

pub async fn get(call: ApiCall, Path(name): Path<String>) -> Reply {
    call.reply(200, move |service, _| Ok(shown(&service.get_event_type(&name)?, true))).await
}

pub async fn put(call: ApiCall, Path(name): Path<String>, body: Body) -> Reply {
    call.run(move |service, actor| {
        let how =
            if service.get_event_type(&name).is_ok() { Saved::Replaced } else { Saved::Created };
        let new = EventTypeIn { name: name.into(), ..EventTypeIn::read(actor, &body)? }.whole()?;
        Ok(saved(how, define(service, actor, new)?))
    })
    .await
}

pub async fn patch(call: ApiCall, Path(name): Path<String>, body: Body) -> Reply {
    call.reply(200, move |service, actor| {
        let given = EventTypeIn { name: Field::Absent, ..EventTypeIn::read(actor, &body)? };
        define(service, actor, given.applied_to(service.get_event_type(&name)?)?)
    })
    .await
}

pub async fn delete(call: ApiCall, Path(name): Path<String>, query: Parameters) -> Reply {
    let expunges = query.flag("expunge", false)?;
    call.reply(204, move |service, actor| {
        let old = service.get_event_type(&name)?;
        if expunges {
            service.delete_event_type(actor, &name)
        } else {
            archive(service, actor, old)
        }
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ImportIn {
    spec: Field<Box<RawValue>>,
    /// JSON or YAML.
    spec_raw: Field<String>,
    dry_run: Field<bool>,
    replace_all: Field<bool>,
}

pub async fn import(call: ApiCall, request: Request) -> Reply {
    call.actor.authorise(Scope::CatalogManage)?;
    let received = body::read(request, call.actor.organisation.key, Limit::IMPORT).await?;
    call.reply(200, move |service, actor| {
        // Naming all of it keeps its memory reserved until the work is done.
        let received = &received;
        let given = Input::<ImportIn>::from_body(&received.bytes)?.fields;
        let file = match given.spec_raw {
            Field::Absent | Field::Null => given.spec.map(|raw| raw.get().to_owned()),
            text => text,
        };
        let mut problems = Problems::default();
        let file = problems.required("spec", file);
        let is_dry_run = problems.optional("dryRun", given.dry_run).unwrap_or(false);
        let replaces_all = problems.optional("replaceAll", given.replace_all).unwrap_or(false);
        let query = ImportQuery { dry_run: Some(is_dry_run.to_string()), strict: None };
        let report =
            service.import_catalog(actor, problems.finish_with(file)?.as_bytes(), query.into())?;

        let modified = [report.created, report.updated].concat();
        if replaces_all && !is_dry_run {
            let skipped = report.skipped.iter().map(|webhook| &webhook.name);
            let in_file = HashSet::<&String>::from_iter(
                modified.iter().chain(&report.unchanged).chain(skipped),
            );
            let live = service.list_event_types(None, true, false, usize::MAX).into_iter();
            live.filter(|one| !in_file.contains(&one.name))
                .try_for_each(|one| archive(service, actor, one))?;
        }
        let to_modify = report.to_save.iter().map(|one| shown(&service.definition(one), true));
        let to_modify = is_dry_run.then(|| Vec::from_iter(to_modify));
        Ok(json!({"data": {"modified": modified, "to_modify": to_modify}}))
    })
    .await
}
