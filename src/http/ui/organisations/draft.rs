//! An organisation as its form shows it, and the fields that the form gives back.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB};

use crate::http::ui::form::{Edits, Form, or_stored};
use crate::model::access::organisation::Organisation;
use crate::model::excerpt::quoted;
use crate::model::input::{Field, Input};
use crate::service::organisations::{LimitFields, OrganisationFields};

const LIMITS: [&str; 5] = [
    "limits.eventsPerMinute",
    "limits.attemptsPerMinute",
    "limits.subscriptions",
    "limits.storageBytes",
    "limits.retentionSeconds",
];

pub fn fill(one: &Organisation) -> Form {
    let metadata = one.metadata.iter().map(|(key, value)| format!("{key} = {value}\n"));
    let mut form = Form::default()
        .with("allowPrivateTargets", one.allow_private_targets)
        .with("status", if one.is_suspended() { "suspended" } else { "active" })
        .with("contactEmails", one.contact_emails.join(", "))
        .with("metadata", metadata.collect::<String>());
    form.add("name", &one.name);
    let limits = [
        one.limits.events_per_minute.map(|count| count.to_string()),
        one.limits.attempts_per_minute.map(|count| count.to_string()),
        one.limits.subscriptions.map(|count| count.to_string()),
        one.limits.storage_bytes.map(exact_size),
        one.limits.retention_seconds.map(exact_span),
    ];
    LIMITS.iter().zip(limits).for_each(|(name, limit)| form.add(name, limit.unwrap_or_default()));
    Edits::mark(form, |edits| read(edits, None))
}

fn exact_size(bytes: u64) -> String {
    let units = [(GIB, "GiB"), (MIB, "MiB"), (1_000_000_000, "GB"), (1_000_000, "MB")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| bytes.is_multiple_of(*size)).unwrap_or((1, "B"));
    format!("{} {unit}", bytes / size)
}

/// In days where it can, since humantime would give months and years of odd lengths.
fn exact_span(seconds: u64) -> String {
    if seconds.is_multiple_of(86_400) {
        return format!("{}d", seconds / 86_400);
    }
    humantime::format_duration(Duration::from_secs(seconds)).to_string()
}

pub fn read(edits: &mut Edits, stored: Option<&Organisation>) -> OrganisationFields {
    let form = edits.form;
    let status = if form.has("status", "suspended") { "suspended" } else { "active" };
    let emails = edits.text("contactEmails").map(|text| {
        let parts = text.split([',', ';', ' ']).filter(|part| !part.is_empty());
        parts.map(str::to_owned).collect()
    });
    OrganisationFields {
        name: edits.text("name"),
        allow_private_targets: edits.tick("allowPrivateTargets"),
        status: edits.edited("status", status.to_owned().into()),
        limits: limits(edits, stored),
        metadata: edits.text("metadata").check(|text| metadata(&text)),
        contact_emails: emails,
        ..Default::default()
    }
}

/// They are replaced whole, so a change to one sends the others as they are stored.
fn limits(edits: &mut Edits, stored: Option<&Organisation>) -> Field<Input<LimitFields>> {
    let [events, attempts, subscriptions, storage, retention] = LIMITS;
    let size = |text: String| {
        // A bare number could mean bytes or gigabytes.
        let size = text.parse::<ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
        Ok(size.ok_or("must be a size with its unit, such as 500 MiB or 2 GiB")?.as_u64() as i64)
    };
    let span = |text: String| {
        let span = humantime::parse_duration(&text);
        Ok(span.map_err(|_| "must be a time with its unit, such as 90d or 12h")?.as_secs() as i64)
    };
    let edited = [
        edits.number(events),
        edits.number(attempts),
        edits.number(subscriptions),
        edits.text(storage).check(size),
        edits.text(retention).check(span),
    ];
    if edited.iter().all(Field::is_absent) {
        return Field::Absent;
    }
    let [events, attempts, subscriptions, storage, retention] = edited;
    let stored = stored.map(|one| one.limits).unwrap_or_default();
    Field::Value(Input::from(LimitFields {
        events_per_minute: or_stored(events, stored.events_per_minute.map(i64::from)),
        attempts_per_minute: or_stored(attempts, stored.attempts_per_minute.map(i64::from)),
        subscriptions: or_stored(subscriptions, stored.subscriptions.map(i64::from)),
        storage_bytes: or_stored(storage, stored.storage_bytes.map(u64::cast_signed)),
        retention_seconds: or_stored(retention, stored.retention_seconds.map(u64::cast_signed)),
    }))
}

fn metadata(text: &str) -> Result<BTreeMap<String, String>, String> {
    let mut metadata = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let (key, value) = (line.split_once('='))
            .ok_or_else(|| format!("has the line {}: write it as key = value", quoted(line)))?;
        if metadata.insert(key.trim().into(), value.trim().into()).is_some() {
            return Err(format!("has the key {} twice", quoted(key.trim())));
        }
    }
    Ok(metadata)
}
