//! Loads the webhooks of an OpenAPI file into the catalog: all of them or, if one is faulty, none.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::Service;
use crate::caller;
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::catalog::EventType;
use crate::model::event::openapi::{self, File, Webhook};
use crate::model::event::schema::{MAX_PROBLEMS, Schema};
use crate::model::excerpt::excerpt;
use crate::model::input::{Input, Problems, parameter, request_query};
use crate::model::json::data::Data;
use crate::model::json::literal::same_json;
use crate::model::limits::{EVENT_TYPE_CHARS, IMPORT_BYTES, IMPORT_CATALOG_BYTES};

pub const TOO_LARGE: &str = "An OpenAPI file can be at most 16 MiB.";

request_query! {
    pub struct ImportQuery {
        /// Only report what would change.
        dry_run: bool,
        /// Whether the schemas are enforced. By default a type stays as it is, and a new one is not strict.
        strict: bool,
    }
}

/// An OpenAPI 3.0 or 3.1 file, in JSON or YAML, of up to 16 MiB. `x-webhooks` is read as `webhooks` is.
#[derive(ToSchema)]
pub struct OpenApiFile {
    #[schema(example = "3.1.0")]
    pub openapi: String,
    #[schema(value_type = Option<Object>)]
    pub webhooks: (),
    #[schema(value_type = Option<Object>)]
    pub components: (),
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogImport {
    pub dry_run: bool,
    pub created: Vec<String>,
    /// Replaced by what the file says.
    pub updated: Vec<String>,
    pub unchanged: Vec<String>,
    pub skipped: Vec<SkippedWebhook>,
    pub warnings: Vec<String>,
    /// After a dry run, the types that would be saved.
    #[serde(skip)]
    pub to_save: Vec<EventType>,
}

#[derive(Serialize, ToSchema)]
pub struct SkippedWebhook {
    pub name: String,
    pub reason: String,
}

/// A type, and its schema if that is enforced.
type Entry = (EventType, Option<Schema>);

impl Service {
    pub fn import_catalog(
        &self,
        actor: &Actor,
        bytes: &[u8],
        query: Input<ImportQuery>,
    ) -> Result<CatalogImport> {
        actor.authorise(Scope::CatalogManage)?;
        let Input { fields, mut problems } = query;
        let dry_run = problems.parameter("dryRun", &fields.dry_run, parameter::flag) == Some(true);
        let strict = problems.parameter("strict", &fields.strict, parameter::flag);
        problems.finish()?;
        if bytes.len() > IMPORT_BYTES {
            return Err(Error::too_large(TOO_LARGE));
        }
        let unreadable = |cause| Error::new(ErrorKind::Validation, format!("The file {cause}."));
        let text = openapi::as_json(bytes).map_err(unreadable)?;
        let data = Data::new(&text);
        let mut report = CatalogImport { dry_run, ..Default::default() };
        let changed = self.read_webhooks(File::new(data.root())?, strict, &mut report)?;
        if dry_run {
            report.to_save = changed.into_iter().map(|(event_type, _)| event_type).collect();
        } else if !changed.is_empty() {
            self.configure(actor, "event_type.put", |service, change| {
                changed.into_iter().try_for_each(|(event_type, enforced)| {
                    service.record_catalog_change(change, &event_type.name, Some(&event_type))?;
                    service.catalog.save(change, event_type, enforced).map(drop)
                })
            })?;
        }
        Ok(report)
    }

    /// Those that are new, or differ from the catalog's.
    fn read_webhooks(
        &self,
        file: File,
        strict: Option<bool>,
        report: &mut CatalogImport,
    ) -> Result<Vec<Entry>> {
        let (catalog, mut changed, mut faults) = (self.catalog(), Vec::new(), Vec::new());
        let (mut names, mut bytes) = (HashSet::new(), 0);
        for (key, item) in file.webhooks() {
            caller::check()?;
            if faults.len() == MAX_PROBLEMS {
                break;
            }
            let name = excerpt(&key.words(), EVENT_TYPE_CHARS);
            let mut event_type = match file.webhook(&key.words(), item) {
                Ok(Webhook::Described(event_type)) if names.insert(event_type.name.clone()) => {
                    *event_type
                }
                Ok(webhook) => {
                    let reason = match webhook {
                        Webhook::Skipped(reason) => reason,
                        Webhook::Described(_) => "An earlier webhook has the same name.".into(),
                    };
                    report.skipped.push(SkippedWebhook { name, reason });
                    continue;
                }
                Err(fault) => {
                    faults.push((name, fault));
                    continue;
                }
            };
            let known = catalog.iter().map(Arc::as_ref).find(|known| known.name == event_type.name);
            event_type.svix = known.and_then(EventType::notes_to_keep);
            let was_strict = known.is_some_and(|known| known.strict);
            event_type.strict = strict.unwrap_or(was_strict) && event_type.schema.is_some();
            if was_strict && strict.is_none() && !event_type.strict {
                faults.push((name, "has no schema, though the type is strict. Give it one, or end its enforcement first".into()));
                continue;
            }
            let enforced = match complete(&mut event_type, &mut report.warnings) {
                Err(error) if error.kind == ErrorKind::Validation => {
                    faults.push((
                        name,
                        format!(
                            "has a schema that {}",
                            String::from_iter(error.details.into_values())
                        ),
                    ));
                    continue;
                }
                other => other?,
            };
            let json = |entry| serde_json::to_string(entry).map_err(Error::internal);
            let new = json(&event_type)?;
            bytes += new.len();
            if bytes > IMPORT_CATALOG_BYTES {
                let most = IMPORT_CATALOG_BYTES >> 20;
                return Err(Error::too_large(format!(
                    "The file's types take more than {most} MiB, since each has a copy of what it refers to."
                )));
            }
            match known.map(json).transpose()? {
                Some(old) if same_json(&old, &new) => {
                    report.unchanged.push(event_type.name);
                    continue;
                }
                Some(_) => report.updated.push(event_type.name.clone()),
                None => report.created.push(event_type.name.clone()),
            }
            changed.push((event_type, enforced));
        }
        let mut problems = Problems::default();
        faults
            .into_iter()
            .for_each(|(name, fault)| problems.add(&format!("webhooks.{name}"), fault));
        problems.finish_with(Some(changed))
    }
}

/// Checks the schema, and fills in the sample and the fields. Gives the schema if it is enforced.
fn complete(event_type: &mut EventType, warnings: &mut Vec<String>) -> Result<Option<Schema>> {
    let name = event_type.name.clone();
    let schema = event_type.schema.as_deref();
    let compiled =
        schema.map_or(Ok(None), |schema| Schema::parse_for(schema, event_type.strict))?;
    if let Some(compiled) = compiled.as_ref().filter(|_| event_type.has_sample())
        && let Some((path, problem)) = compiled.check(event_type.sample_data.get())?.first()
    {
        warnings.push(format!(
            "The example of {name} is not used, since it fails the schema: {path} {problem}."
        ));
        event_type.sample_data = EventType::blank(&name, "").sample_data;
    }
    event_type.make_sample(compiled.as_ref())?;
    event_type.fields = event_type.default_fields();
    if !event_type.has_sample() && !event_type.fields.is_empty() {
        warnings.push(format!(
            "No sample could be made that passes the schema of {name}. Give it an example."
        ));
    }
    Ok(compiled.filter(|_| event_type.strict))
}
