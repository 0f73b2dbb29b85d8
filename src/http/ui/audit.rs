//! The audit log, told in plain words.

use serde_json::Value;

use super::context::PageContext;
use super::request::{Reply, pages};
use super::words;
use crate::model::access::audit::{ACTIONS, ActorKind, AuditRow, FieldChange, PROVIDER};
use crate::model::access::scope::Scope;
use crate::model::excerpt::excerpt;
use crate::model::page::Page;
use crate::model::subscription::headers::MASK;
use crate::service::audit_log::AuditQuery;

const SHOWN_CHARS: usize = 300;

pages! {
    #[derive(askama::Template)]
    LogPage("audit/log.html", form) {
        rows: Page<AuditRow>,
        /// The filter's choices.
        actions: Vec<(&'static str, &'static str)>,
    }
}

pub fn list(ctx: &PageContext) -> Reply {
    let filters = &ctx.query;
    let query = AuditQuery {
        target_id: filters.given("targetId"),
        action: filters.given("action"),
        from: filters.from(),
        to: filters.to(),
        cursor: ctx.cursor(),
        limit: None,
    };
    let (form, rows) = ctx.filtered(ctx.service.list_audit_log(&ctx.actor, query.into()))?;
    let actions = [&[("", "Any")], ACTIONS].concat();
    LogPage { ctx, form: &form, rows, actions }.show()
}

/// `in_history` is for a subscription's own page, where there is only one.
pub fn action_in_words(row: &AuditRow, in_history: &bool) -> String {
    let status = row.changes.0.get("status").filter(|_| {
        row.action == "subscription.update"
            && row.changes.0.keys().all(|name| name == "status" || name == "disabledReason")
    });
    let told = match status
        .map(|status| (status.from.get().trim_matches('"'), status.to.get().trim_matches('"')))
    {
        Some((_, "paused")) => "Paused a subscription",
        Some((_, "disabled")) => "Disabled a subscription",
        Some(("paused", _)) => "Resumed a subscription",
        Some(_) => "Enabled a subscription",
        None => ACTIONS
            .iter()
            .find(|(action, _)| *action == row.action)
            .map_or(&*row.action, |(_, told)| told),
    };
    if *in_history {
        told.replace(" a subscription", " the subscription").replace(" a secret", " the secret")
    } else {
        told.into()
    }
}

/// A portal visitor knows neither Hookwell nor its admin key.
pub fn author<'a>(ctx: &PageContext, row: &'a AuditRow) -> &'a str {
    match row.actor.kind {
        ActorKind::Admin if ctx.is_portal() => PROVIDER,
        ActorKind::Hookwell if ctx.is_portal() => "Automatic",
        _ => &row.actor.label,
    }
}

/// The page of the row's target, if the reader may see it and this row did not delete it.
pub fn target_page(ctx: &PageContext, row: &AuditRow) -> Option<String> {
    let id = row.target_id.as_ref().filter(|_| {
        !["event_type", "organisation"].iter().any(|kind| row.action.starts_with(kind))
    })?;
    let (page, exists) = match id.split_once('_')?.0 {
        "sub" => ("webhooks", ctx.service.get_subscription(&ctx.actor, id).is_ok()),
        "cli" => ("clients", ctx.service.get_client(&ctx.actor, id).is_ok()),
        "dlv" => ("deliveries", ctx.can(Scope::WebhooksRead)),
        "evt" => ("events", ctx.can(Scope::EventsRead)),
        _ => return None,
    };
    exists.then(|| format!("{}/{page}/{id}", ctx.org))
}

/// One field of a row. A value that there was none of is None.
pub struct Line {
    pub label: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl Line {
    fn new(name: &str, from: &Value, to: &Value) -> Self {
        let label = words::sentence(&words::field_name(name)).trim_end_matches('.').into();
        Self { label, from: value(from), to: value(to) }
    }
}

/// Whether the row is of an edit, so that a missing value is worth telling.
pub fn is_edit(row: &AuditRow) -> bool {
    let has_both = |change: &FieldChange| change.from.get() != "null" && change.to.get() != "null";
    row.action.ends_with(".update") || row.changes.0.values().any(has_both)
}

pub fn lines(ctx: &PageContext, row: &AuditRow) -> Vec<Line> {
    let mut lines = Vec::new();
    for (name, FieldChange { from, to }) in &row.changes.0 {
        let [from, to] = [from, to]
            .map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| Value::from(raw.get())));
        match to.as_object() {
            Some(limits) if name == "limits" => {
                let changed = limits.iter().filter(|(name, to)| from[name] != **to);
                lines.extend(
                    changed
                        .map(|(name, to)| Line::new(&format!("limit on {name}"), &from[name], to)),
                );
            }
            _ if name == "scopes" && ctx.is_portal() => {}
            Some(user) if name == "user" => lines.push(Line::new("for", &from, &user["label"])),
            _ => lines.push(Line::new(name, &from, &to)),
        }
    }
    lines.retain(|line| line.from.is_some() || line.to.is_some());
    lines
}

fn value(given: &Value) -> Option<String> {
    let text = match given {
        Value::Null => return None,
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().filter_map(value)).join(", "),
        Value::Object(headers) if headers.values().all(|value| value == MASK) => {
            Vec::from_iter(headers.keys().cloned()).join(", ")
        }
        other => other.to_string(),
    };
    Some(excerpt(&text, SHOWN_CHARS)).filter(|text| !text.is_empty())
}
