//! Searching the audit log.

use super::Service;
use crate::model::access::Actor;
use crate::model::access::audit::{ACTIONS, ActorKind, AuditRow, DELETED_CLIENT, PROVIDER};
use crate::model::access::reach::Reach;
use crate::model::access::scope::Scope;
use crate::model::error::Result;
use crate::model::id::{ClientId, SubscriptionId};
use crate::model::input::{Input, parameter, request_query};
use crate::model::page::{Page, Paging, TimeRange};
use crate::store::audit_log::{self, AuditFilter};

request_query! {
    pub struct AuditQuery {
        /// The id of a subscription, client, organisation, event or delivery, or an event type.
        target_id: String,
        /// Such as `subscription.update`.
        action: String,
        /// A time or a date, included.
        from: String,
        to: String,
        ..paging
    }
}

impl Service {
    pub fn list_audit_log(
        &self,
        actor: &Actor,
        query: Input<AuditQuery>,
    ) -> Result<Page<AuditRow>> {
        self.read_audit_log(actor, &actor.authorise_reach(Scope::ApiLogsRead)?, query)
    }

    /// Whoever may see a subscription may see how it was changed.
    pub fn subscription_history(
        &self,
        actor: &Actor,
        id: SubscriptionId,
        cursor: Option<String>,
    ) -> Result<Page<AuditRow>> {
        let query = AuditQuery { target_id: Some(id.to_string()), cursor, ..Default::default() };
        self.read_audit_log(actor, &actor.authorise_reach(Scope::WebhooksRead)?, query.into())
    }

    fn read_audit_log(
        &self,
        actor: &Actor,
        reach: &Reach,
        query: Input<AuditQuery>,
    ) -> Result<Page<AuditRow>> {
        let Input { fields, mut problems } = query;
        let filter = AuditFilter {
            organisation: reach.key(),
            target_id: problems.parameter("targetId", &fields.target_id, parameter::text),
            action: problems.parameter("action", &fields.action, known_action),
            times: TimeRange::read(&mut problems, &fields.from, &fields.to),
            paging: Paging::read(&mut problems, &fields.cursor, &fields.limit),
        };
        problems.finish()?;
        let mut rows = self.store.read(|db| audit_log::list(db, &filter))?;
        rows.iter_mut().for_each(|row| self.conceal(actor, row));
        Ok(filter.paging.page(rows, |row| row.id.key))
    }

    /// Takes out what the reader may not know.
    fn conceal(&self, reader: &Actor, row: &mut AuditRow) {
        if !reader.can(Scope::WebhooksRead) {
            row.changes.hide_credentials();
        }
        if !reader.may_see_operators_calls()
            && let Some(label) = self.outsiders_label(reader, row)
        {
            (row.actor.id, row.actor.label, row.ip_address) = (None, label, None);
        }
        if !reader.can(Scope::ApiLogsRead) {
            row.ip_address = None;
        }
    }

    /// None if the row's author belongs to the reader's organisation.
    fn outsiders_label(&self, reader: &Actor, row: &AuditRow) -> Option<String> {
        match row.actor.kind {
            ActorKind::Portal | ActorKind::Hookwell => None,
            ActorKind::Admin => Some(row.actor.label.clone()),
            ActorKind::Client => {
                let id = row.actor.id.as_ref().and_then(|id| id.parse::<ClientId>().ok());
                match id.and_then(|id| self.clients.by_key(id.key)) {
                    Some(client) if client.organisation == reader.organisation.key => None,
                    Some(_) => Some(PROVIDER.into()),
                    None => Some(DELETED_CLIENT.into()),
                }
            }
        }
    }
}

/// A misspelt action would find nothing, and so seem to show that nothing was changed.
fn known_action(text: &str) -> Result<String, String> {
    let is_known = ACTIONS.iter().any(|(action, _)| *action == text);
    let names = || Vec::from_iter(ACTIONS.iter().map(|(action, _)| *action)).join(", ");
    if is_known { Ok(text.into()) } else { Err(format!("must be one of: {}", names())) }
}
