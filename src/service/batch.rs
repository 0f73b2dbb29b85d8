//! Publishing a batch: all or nothing, or each event by itself.

use std::collections::BTreeMap;

use super::Service;
use super::access::ORGANISATION_HEADER;
use super::publish::{EventFields, Publication, PublishHeaders};
use crate::engine::publish::Draft;
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::input::{Events, Field, Input, request_body};
use crate::model::json::text::JsonText;
use crate::model::limits;

/// Past this many details, each further event at fault gets only one.
const MAX_FULL_DETAILS: usize = 1000;
/// For each refused event of a batch that is not atomic.
const MAX_OWN_DETAILS: usize = 20;

request_body! {
    pub struct BatchFields<'a> {
        #[serde(borrow)]
        #[schema(required, nullable = false, min_items = 1, max_items = 1000)]
        events: Events<'a> as Vec<EventFields>,
        /// By default true. If false, the good events are stored, and each bad one gets an error in its place.
        atomic: bool,
    }
}

/// What is wrong with a batch. It names every event at fault, and no other, since a relay sets those aside.
fn refuse_whole(
    mut details: BTreeMap<String, String>,
    refusals: Vec<(usize, Error)>,
    any_addressed: bool,
) -> Error {
    let mut kinds = refusals.iter().map(|(_, error)| error.kind);
    let kind = kinds.find(|kind| *kind != ErrorKind::Validation).unwrap_or(ErrorKind::Validation);
    for (position, error) in refusals {
        for (field, problem) in error.details {
            if field == ORGANISATION_HEADER {
                details.insert(field, problem);
                if any_addressed {
                    let own = details.entry(format!("events[{position}].organisationId"));
                    own.or_insert_with(required_without_header);
                }
                continue;
            }
            let separator = if field.is_empty() { "" } else { "." };
            details.insert(format!("events[{position}]{separator}{field}"), problem);
            if details.len() >= MAX_FULL_DETAILS {
                break;
            }
        }
    }
    Error { kind, ..Error::invalid_fields(details) }
}

fn required_without_header() -> String {
    format!("is required without {ORGANISATION_HEADER}")
}

/// An event's refusal as its own entry, which names only the event's fields.
fn refuse_alone(error: Error) -> Error {
    let renamed = |(field, problem): (String, String)| match field.as_str() {
        "" => ("event".to_owned(), problem),
        ORGANISATION_HEADER => ("organisationId".to_owned(), required_without_header()),
        _ => (field, problem),
    };
    let details = error.details.into_iter().take(MAX_OWN_DETAILS).map(renamed).collect();
    Error { kind: error.kind, ..Error::invalid_fields(details) }
}

impl Service {
    pub fn publish_batch(
        &self,
        actor: &Actor,
        input: Input<BatchFields>,
        headers: &PublishHeaders,
    ) -> Result<Publication> {
        actor.authorise(Scope::EventsPublish)?;
        let Input { fields, mut problems } = input;
        let header_key = headers.checked_key(&mut problems);
        let is_atomic = problems.optional("atomic", fields.atomic).unwrap_or(true);
        let events = fields.events.check(|Events(events)| match events.len() {
            1..=limits::BATCH_EVENTS => Ok(events),
            _ => Err("must hold 1 to 1,000 events".into()),
        });
        let events = problems.required("events", events);
        let details = problems.finish().err().map(|error| error.details).unwrap_or_default();

        let (mut drafts, mut refusals, mut any_addressed) = (Vec::new(), Vec::new(), false);
        let mut details_so_far = 0;
        for (position, text) in events.into_iter().flatten().enumerate() {
            match self.batch_draft(actor, text, &mut any_addressed) {
                Ok(mut draft) => {
                    let content = &mut draft.content;
                    content.trace.clone_from(&headers.trace);
                    if let Some(key) = &header_key {
                        content.idempotency_key.get_or_insert_with(|| format!("{key}#{position}"));
                    }
                    drafts.push(draft);
                }
                // No field is to blame, so the fault is the server's.
                Err(error) if error.details.is_empty() => return Err(error),
                Err(mut error) => {
                    if details_so_far >= MAX_FULL_DETAILS {
                        error.details = error.details.into_iter().take(MAX_OWN_DETAILS).collect();
                    }
                    details_so_far += error.details.len();
                    refusals.push((position, error));
                }
            }
        }
        // If no event names its organisation, it is the header that was forgotten.
        let lacks_header = !any_addressed
            && refusals.iter().any(|(_, error)| error.details.contains_key(ORGANISATION_HEADER));
        if !details.is_empty() || lacks_header || (is_atomic && !refusals.is_empty()) {
            return Err(refuse_whole(details, refusals, any_addressed));
        }
        let publication = Publication::new(self, actor, drafts, true)?;
        if is_atomic {
            return Ok(publication);
        }
        let refusals = refusals.into_iter().map(|(at, error)| (at, refuse_alone(error)));
        Ok(publication.each_alone(refusals.collect()))
    }

    /// An event that is not an object gets an error with an empty field name.
    fn batch_draft(
        &self,
        actor: &Actor,
        text: JsonText,
        any_addressed: &mut bool,
    ) -> Result<Draft> {
        let Input { fields, mut problems } = Input::<EventFields>::from_json(text.get())
            .map_err(|problem| Error::invalid("", problem))?;
        *any_addressed |= matches!(fields.organisation_id, Field::Value(_));
        let draft = self.draft(actor, fields, &mut problems)?;
        problems.finish_with(draft)
    }
}
