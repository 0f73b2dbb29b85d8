//! What the subscription in the form would do with a sample event.

use askama::Template;
use askama::filters::HtmlSafe;

use super::draft;
use super::picker::Picker;
use crate::http::ui::code::Code;
use crate::http::ui::context::PageContext;
use crate::http::ui::form::{Edits, Form};
use crate::model::error::{Error, Result};
use crate::model::input::Field;
use crate::model::json::text::JsonText;
use crate::service::publish::EventFields;
use crate::service::routing::Preview;
use crate::service::subscriptions::SubscriptionFields;

#[derive(Template)]
#[template(path = "webhooks/form/preview.html")]
pub struct PreviewPanel<'a> {
    ctx: &'a PageContext,
    form: &'a Form,
    event_type: String,
    any_chosen: bool,
    outcome: Result<Preview>,
}

impl HtmlSafe for PreviewPanel<'_> {}

impl<'a> PreviewPanel<'a> {
    /// Unless the form names an event, it is the first of the chosen types, with its sample data.
    pub fn of(ctx: &'a PageContext, form: &'a Form, picker: &Picker) -> Self {
        let patterns = draft::patterns(form);
        let chosen = picker.matching(&patterns);
        let event_type = (form.given("previewType").or_else(|| Some(chosen.first()?.name.clone())))
            .or_else(|| Some(patterns.first()?.replace('*', "example")))
            .unwrap_or_else(|| "example".into());
        Self {
            ctx,
            form,
            outcome: preview(ctx, form, picker, &event_type).map_err(named_as_in_the_form),
            event_type,
            any_chosen: !patterns.is_empty(),
        }
    }
}

/// Without the user agent, whose name a branded portal must not show.
fn header_lines(preview: &Preview) -> String {
    preview
        .headers
        .iter()
        .filter(|(name, _)| *name != "user-agent")
        .map(|(name, value)| format!("{name}: {value}\n"))
        .collect()
}

fn named_as_in_the_form(mut error: Error) -> Error {
    let renamed = |(name, problem): (String, String)| match name.as_str() {
        "event.type" => ("previewType".to_owned(), problem),
        "event.data" => ("previewData".to_owned(), problem),
        _ => (name.replace("subscription.", ""), problem),
    };
    error.details = error.details.into_iter().map(renamed).collect();
    error
}

fn preview(ctx: &PageContext, form: &Form, picker: &Picker, event_type: &str) -> Result<Preview> {
    let known = picker.catalog.iter().find(|known| known.name == event_type);
    let sample = known.map_or("{}", |known| known.sample_data.get());
    let data = form.given("previewData").unwrap_or_else(|| sample.into());
    let data: JsonText = serde_json::from_str(&data)
        .map_err(|error| Error::invalid("previewData", format!("is not valid JSON: {error}")))?;

    let all = draft::read(&mut Edits::of(&form.unmarked()), picker);
    let preview = |patterns, filter| {
        let subscription = SubscriptionFields {
            patterns,
            filter,
            projection: all.projection.clone(),
            format: all.format.clone(),
            template: all.template.clone(),
            content_type: all.content_type.clone(),
            extra_signatures: all.extra_signatures.clone(),
            ..Default::default()
        };
        let event = EventFields {
            event_type: event_type.to_owned().into(),
            data: data.into(),
            ..Default::default()
        };
        ctx.service.preview_drafts(&ctx.actor, subscription.into(), event.into())
    };
    let patterns =
        if draft::patterns(form).is_empty() { Field::Absent } else { all.patterns.clone() };
    let mut verdict = preview(patterns, all.filter.clone())?;
    if !verdict.matches {
        // The body is still worth seeing while a filter leaves the sample out.
        let Preview { body, headers, .. } =
            preview(vec![event_type.to_owned()].into(), Field::Absent)?;
        verdict = Preview { body, headers, ..verdict };
    }
    Ok(verdict)
}
