//! Which rows are charged, to whom, and for how much. A size is the row's texts and blobs, and an
//! allowance for its numbers and its index entries.

use std::sync::LazyLock;

use super::Kind;
use crate::model::event::Event;

/// A place in `SOURCES`.
pub type SourceNumber = usize;

pub const EVENTS: SourceNumber = 0;
pub const DELIVERIES: SourceNumber = 1;
pub const ATTEMPTS: SourceNumber = 2;
pub const METRICS: SourceNumber = 3;

const EVENT: i64 = 75;
const INDEXED_KEY: i64 = 25;
/// For each channel and tag, beside the entry of the event and of each delivery.
const MARK: i64 = 4;
const FIRST_DELIVERY: i64 = 95;
const DELAYED_DELIVERY: i64 = 110;
pub const LATER_DELIVERY: i64 = 180;
const ROUTINE_ATTEMPT: i64 = 80;
const OTHER_ATTEMPT: i64 = 140;
pub const TALLY: i64 = 30;

const OWN: &str = "r.organisation";
const OF_SUBSCRIPTION: &str = "(SELECT organisation FROM subscriptions WHERE key = r.subscription)";
const OF_CLIENT: &str = "(SELECT organisation FROM clients WHERE key = r.client)";
const OF_EVENT: &str = "(SELECT organisation FROM events WHERE key = r.event)";
const OF_DELIVERY: &str = "(SELECT e.organisation FROM deliveries d JOIN events e ON e.key = d.event WHERE d.key = r.delivery)";

/// Each line has a table, its kind, SQL for the owner of its row `r`, the allowance, and the columns whose sizes vary.
#[rustfmt::skip]
pub static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| {
    let event = format!("{EVENT} + {FIRST_DELIVERY} * r.deliveries + {INDEXED_KEY} * (r.idempotency_key IS NOT NULL)");
    let event = format!("{event} + {INDEXED_KEY} * (r.request_hash IS NOT NULL)");
    let event = format!("{event} + {DELAYED_DELIVERY} * r.deliveries * (r.deliver_at IS NOT NULL)");
    let lists = "coalesce(r.channels, '') || coalesce(r.tags, '')";
    let names = format!("(length({lists}) - length(replace({lists}, char(34), ''))) / 2");
    let event = format!("{event} + {MARK} * (1 + r.deliveries) * ({names})");
    let delivery = format!("{LATER_DELIVERY} * (r.key > r.event + (SELECT deliveries FROM events WHERE key = r.event))");
    let attempt = format!("iif(r.routine, {ROUTINE_ATTEMPT}, {OTHER_ATTEMPT})");
    vec![
        history("events", OWN, event, "type idempotency_key ordering_key schema_version channels trace tags data packed"),
        history("deliveries", OF_EVENT, delivery, ""),
        history("attempts", OF_DELIVERY, attempt, "error signature response_headers response_body answer_difference"),
        rows("metrics", Kind::Metrics, OF_SUBSCRIPTION, TALLY, "tally").in_order_of("r.span_ms", "r.start_at").with_triggers(&[Trigger::Removed]),
        rows("answers", Kind::Events, OF_SUBSCRIPTION, 60, "packed"),
        rows("receipts", Kind::IdempotencyKeys, OWN, 100, ""),
        rows("subscriptions", Kind::Subscriptions, OWN, 300, "secrets"),
        rows("revisions", Kind::Subscriptions, OF_SUBSCRIPTION, 60, "settings"),
        rows("clients", Kind::Access, OWN, 100, "name description client_id issuer acting_user_id"),
        rows("client_keys", Kind::Access, OF_CLIENT, 120, ""),
        rows("sign_ins", Kind::Access, "r.portal", 200, "user visit").in_order_of("r.expires_at", "0"),
        rows("recoveries", Kind::Recoveries, OWN, 120, "search chosen"),
        rows("api_logs", Kind::ApiLog, OWN, 80, "route request_id path client_id acting_user_id ip_address error_message")
            .in_order_of("r.organisation", "r.number"),
        rows("audit_log", Kind::AuditLog, OWN, 150, "actor action target_id target_name ip_address changes"),
    ]
});

/// The same as its line in `SOURCES` gives.
pub fn event_bytes(event: &Event, packed_bytes: usize) -> i64 {
    let content = &event.content;
    let texts = [&content.idempotency_key, &content.ordering_key, &content.schema_version];
    let text_bytes: usize = texts.into_iter().flatten().map(String::len).sum();
    let names: usize =
        [&content.channels, &content.tags].into_iter().flatten().map(|list| list.len()).sum();
    EVENT
        + MARK * (1 + i64::from(event.deliveries)) * names as i64
        + FIRST_DELIVERY * i64::from(event.deliveries)
        + INDEXED_KEY * i64::from(content.idempotency_key.is_some())
        + INDEXED_KEY * i64::from(content.request_hash.is_some())
        + DELAYED_DELIVERY * i64::from(event.deliveries) * i64::from(content.deliver_at.is_some())
        + (content.event_type.len() + text_bytes + content.extra_bytes() + packed_bytes) as i64
}

/// The same as its line in `SOURCES` gives.
pub fn attempt_bytes(is_routine: bool, varying_bytes: usize) -> i64 {
    varying_bytes as i64 + if is_routine { ROUTINE_ATTEMPT } else { OTHER_ATTEMPT }
}

/// SQL for the size of the row `r`.
pub fn size_sql(source: SourceNumber) -> &'static str {
    &SOURCES[source].size
}

/// A change that a trigger charges for. Whatever makes one of the other changes must charge for it itself.
#[derive(Clone, Copy, Debug)]
enum Trigger {
    Added,
    Removed,
    Resized,
}

pub struct Source {
    table: &'static str,
    pub kind: Kind,
    /// Its keys rise with time, so a start can count the newest rows again.
    pub is_history: bool,
    triggers: &'static [Trigger],
    owner: &'static str,
    size: String,
    varying: Vec<&'static str>,
    /// Two numbers by which an index has the rows in order, so that they can be measured in steps.
    place: [&'static str; 2],
}

fn rows(
    table: &'static str,
    kind: Kind,
    owner: &'static str,
    allowance: impl ToString,
    varying: &'static str,
) -> Source {
    let varying = Vec::from_iter(varying.split_whitespace());
    let size = varying.iter().fold(allowance.to_string(), |sum, column| {
        format!("{sum} + coalesce(octet_length(r.{column}), 0)")
    });
    let triggers = &[Trigger::Added, Trigger::Removed, Trigger::Resized];
    Source { table, kind, is_history: false, triggers, owner, size, varying, place: ["r.key", "0"] }
}

fn history(
    table: &'static str,
    owner: &'static str,
    allowance: String,
    varying: &'static str,
) -> Source {
    Source {
        is_history: true,
        triggers: &[Trigger::Resized],
        ..rows(table, Kind::Events, owner, allowance, varying)
    }
}

impl Source {
    /// For a table that is not in the order of a `key`.
    fn in_order_of(self, first: &'static str, second: &'static str) -> Self {
        Self { place: [first, second], ..self }
    }

    fn with_triggers(self, triggers: &'static [Trigger]) -> Self {
        Self { triggers, ..self }
    }

    /// What `Charge::read` takes. A row with no owner is charged to nobody.
    fn columns(&self) -> String {
        let Self { place: [first, second], owner, size, .. } = self;
        format!("{first}, {second}, coalesce({owner}, 0), coalesce({size}, 0)")
    }

    pub fn select(&self) -> String {
        format!("SELECT {} FROM {} r", self.columns(), self.table)
    }

    pub fn select_from_a_key(&self) -> String {
        format!("{} WHERE r.key >= ? ORDER BY r.key", self.select())
    }

    pub fn select_from_a_place(&self) -> String {
        let [first, second] = self.place;
        let order = if second == "0" { first.into() } else { self.place.join(", ") };
        format!("{} WHERE ({first}, {second}) >= (?, ?) ORDER BY {order}", self.select())
    }

    /// They are temporary, so they belong to the writer's connection and are no part of the file's format.
    pub fn triggers(&self, number: SourceNumber) -> String {
        let (table, columns) = (self.table, self.columns());
        let charge = |row: &str, sign: i64| {
            format!("SELECT charge({number}, {sign}, {});", columns.replace("r.", row))
        };
        let create = |trigger: &Trigger| {
            let (on, when, body) = match trigger {
                Trigger::Added => ("INSERT".into(), "true".into(), charge("new.", 1)),
                Trigger::Removed => ("DELETE".into(), "true".into(), charge("old.", -1)),
                Trigger::Resized if self.varying.is_empty() => return String::new(),
                Trigger::Resized => {
                    let [old, new] = ["old.", "new."].map(|row| self.size.replace("r.", row));
                    let on = format!("UPDATE OF {}", self.varying.join(", "));
                    (on, format!("({old}) IS NOT ({new})"), charge("old.", -1) + &charge("new.", 1))
                }
            };
            format!(
                "CREATE TEMP TRIGGER {table}_{trigger:?} AFTER {on} ON main.{table} WHEN {when} BEGIN {body} END;"
            )
        };
        self.triggers.iter().map(create).collect()
    }
}
