//! Organisations.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Service;
use crate::engine::registry::{Change, Saved};
use crate::model::access::Actor;
use crate::model::access::organisation::{self, Limits, Organisation, Status, Usage};
use crate::model::access::scope::Scope;
use crate::model::access::token;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::id::OrganisationKey;
use crate::model::input::{Field, Input, Problems, choose, parameter, request_body, request_query};
use crate::model::limits;
use crate::model::page::{Page, Paging};
use crate::store::usage::{self, Queues};
use crate::store::{Db, retention};

request_body! {
    pub struct OrganisationFields {
        /// Required on create.
        #[schema(example = "Acme Ltd")]
        name: String [1..=limits::NAME_CHARS],
        /// Chosen on create, such as your own customer id, and fixed afterwards.
        #[schema(pattern = "^[A-Za-z0-9_-]{1,128}$", example = "acme")]
        id: String,
        allow_private_targets: bool,
        status: String as Status,
        /// Replaced whole: a limit that is left out is none.
        limits: Input<LimitFields> as LimitFields,
        /// Up to 50 keys, for your own use.
        metadata: BTreeMap<String, String>,
        /// Up to 10 addresses, which are told when a subscription fails.
        #[schema(example = json!(["ops@example.com"]))]
        contact_emails: Vec<String>,
    }
    read_only { created_at, usage, svix }
}

request_body! {
    pub struct LimitFields {
        /// Past it, publishing gets 429.
        events_per_minute: i64 as u32 [1..=limits::OWN_RATE_PER_MINUTE],
        /// Across its subscriptions. The rest wait.
        attempts_per_minute: i64 as u32 [1..=limits::OWN_RATE_PER_MINUTE],
        /// One more gets 409.
        subscriptions: i64 as u32 [0..=limits::SUBSCRIPTIONS],
        /// Its own disk budget.
        storage_bytes: i64 as u64 [1..=limits::OWN_STORAGE_BYTES],
        /// In place of `--retention`.
        retention_seconds: i64 as u64 [1..=limits::RETENTION_SECONDS],
    }
}

impl Input<OrganisationFields> {
    /// The organisation with the given fields changed.
    pub(super) fn applied_to(self, mut one: Organisation) -> Result<Organisation> {
        let Input { fields, mut problems } = self;
        if problems.optional("id", fields.id).is_some_and(|id| id != one.id) {
            problems.add("id", "cannot be changed");
        }
        problems.replace("name", fields.name.name(), &mut one.name);
        let private = fields.allow_private_targets;
        problems.replace_or("allowPrivateTargets", private, &mut one.allow_private_targets, false);
        let status = fields.status.one_of(&Status::NAMED);
        problems.replace_or("status", status, &mut one.status, Status::Active);
        if one.id == organisation::SYSTEM && one.is_suspended() {
            problems.add(
                "status",
                "must stay active, since the system organisation sends the operator's alerts",
            );
        }
        let limits = fields.limits.map(|given| given.read(&mut problems));
        problems.replace_or("limits", limits, &mut one.limits, Limits::default());
        let metadata = fields.metadata.check(organisation::check_metadata);
        problems.replace_or("metadata", metadata, &mut one.metadata, BTreeMap::new());
        let emails = fields.contact_emails.check(organisation::check_contact_emails);
        problems.replace_or("contactEmails", emails, &mut one.contact_emails, Vec::new());
        problems.finish().map(|()| one)
    }
}

impl Input<LimitFields> {
    fn read(self, outer: &mut Problems) -> Limits {
        let Input { fields, mut problems } = self;
        let rate = |field: Field<i64>| field.within(1..=limits::OWN_RATE_PER_MINUTE);
        let subscriptions = fields.subscriptions.within(0..=limits::SUBSCRIPTIONS as u32);
        let storage = fields.storage_bytes.within(1..=limits::OWN_STORAGE_BYTES);
        let retention = fields.retention_seconds.within(1..=limits::RETENTION_SECONDS);
        let limits = Limits {
            events_per_minute: problems.optional("eventsPerMinute", rate(fields.events_per_minute)),
            attempts_per_minute: problems
                .optional("attemptsPerMinute", rate(fields.attempts_per_minute)),
            subscriptions: problems.optional("subscriptions", subscriptions),
            storage_bytes: problems.optional("storageBytes", storage),
            retention_seconds: problems.optional("retentionSeconds", retention),
        };
        outer.nest(|| "limits".into(), problems);
        limits
    }
}

request_query! {
    pub struct OrganisationQuery {
        /// Part of a name, an id or a Svix uid, in any letter case.
        search: String,
        /// `storageBytes`, `subscriptions`, `waiting` or `dead`: the most first. By default the newest are first.
        sort: String,
        ..paging
    }
}

#[derive(Clone, Copy)]
enum Sort {
    StorageBytes,
    Subscriptions,
    Waiting,
    Dead,
}

impl Sort {
    const NAMED: [(&str, Self); 4] = [
        ("storageBytes", Self::StorageBytes),
        ("subscriptions", Self::Subscriptions),
        ("waiting", Self::Waiting),
        ("dead", Self::Dead),
    ];

    fn of(self, usage: Usage) -> u64 {
        match self {
            Self::StorageBytes => usage.storage_bytes,
            Self::Subscriptions => usage.subscriptions,
            Self::Waiting => usage.waiting,
            Self::Dead => usage.dead,
        }
    }
}

impl Service {
    pub fn create_organisation(
        &self,
        actor: &Actor,
        input: Input<OrganisationFields>,
    ) -> Result<Organisation> {
        actor.authorise(Scope::OrganisationsManage)?;
        let id = match &input.fields.id {
            Field::Value(id) => id.clone(),
            _ => token::generate("org_")[..30].into(),
        };
        self.configure(actor, "organisation.create", move |service, change| {
            service.add_organisation(change, id, input)
        })
        .and_then(|made| self.with_usage(made))
    }

    fn add_organisation(
        &self,
        change: &Change,
        id: String,
        input: Input<OrganisationFields>,
    ) -> Result<Organisation> {
        self.organisations.create(change, self.new_organisation(id, input)?)
    }

    pub(super) fn new_organisation(
        &self,
        id: String,
        mut input: Input<OrganisationFields>,
    ) -> Result<Organisation> {
        input.problems.check("id", organisation::check_id(id.clone()));
        input.problems.required("name", input.fields.name.clone());
        let allow_private_targets = self.options.default_allow_private_targets;
        let blank = Organisation { id, allow_private_targets, ..Default::default() };
        input.applied_to(blank)
    }

    pub fn allows_private_targets_by_default(&self) -> bool {
        self.options.default_allow_private_targets
    }

    /// Creates it, or changes the fields that are given.
    pub fn put_organisation(
        &self,
        actor: &Actor,
        id: &str,
        input: Input<OrganisationFields>,
    ) -> Result<(Organisation, Saved)> {
        actor.authorise(Scope::OrganisationsManage)?;
        if self.tenants.organisation_by_id(id).is_err() {
            let (id, input) = (id.to_owned(), input.clone());
            let add =
                move |service: &Self, change: &Change| service.add_organisation(change, id, input);
            match self.configure(actor, "organisation.create", add) {
                // Another call has just created it.
                Err(error) if error.kind == ErrorKind::Conflict => {}
                created => return Ok((self.with_usage(created?)?, Saved::Created)),
            }
        }
        Ok((self.update_organisation(actor, id, input)?, Saved::Replaced))
    }

    /// The organisation that the call acts in.
    pub fn own_organisation(&self, actor: &Actor) -> Result<Organisation> {
        let mut own = Organisation::clone(&actor.organisation);
        if !actor.manages_or_reaches_organisations() {
            own.metadata.clear();
        }
        self.with_usage(own)
    }

    /// The share of the server's budget at which its writes are refused, unless its own limit comes first.
    pub fn own_storage_share(&self, actor: &Actor) -> Option<u64> {
        self.budget.share_for(actor.organisation.key)
    }

    pub fn list_organisations(
        &self,
        actor: &Actor,
        query: Input<OrganisationQuery>,
    ) -> Result<Page<Organisation>> {
        if !actor.can(Scope::OrganisationsAny) {
            actor.authorise(Scope::OrganisationsManage)?;
        }
        let Input { fields, mut problems } = query;
        let search = problems.parameter("search", &fields.search, parameter::lower_case);
        let sort = problems.parameter("sort", &fields.sort, |text| choose(text, &Sort::NAMED));
        let paging = Paging::read(&mut problems, &fields.cursor, &fields.limit);
        problems.finish()?;
        let wanted = |one: &Organisation| {
            search.as_ref().is_none_or(|part| {
                [&one.name, &one.id]
                    .into_iter()
                    .chain(&one.svix.uid)
                    .any(|text| text.to_lowercase().contains(part))
            })
        };
        self.store.read(|db| {
            let Some(sort) = sort else {
                let rows =
                    self.tenants.organisations(paging.before(), paging.rows_to_read(), wanted);
                return paging.page(rows, |one| one.key).try_map(|one| self.read_usage(db, one));
            };
            let queues = usage::queues(db, None)?;
            let live = retention::live_organisations(db)?.into_iter();
            let matching = live
                .filter_map(|key| self.tenants.organisation(key).ok())
                .filter(|one| wanted(one));
            let mut all = Vec::from_iter(matching.map(|one| (self.usage(one.key, &queues), one)));
            all.sort_unstable_by_key(|(usage, one)| Reverse((sort.of(*usage), one.key)));
            // Usage moves, so the cursor is a rank.
            let skipped = paging.cursor.map_or(0, |cursor| cursor.0 as usize);
            let ranked = (1_i64..).zip(all).skip(skipped).take(paging.rows_to_read());
            let page = paging.page(ranked.collect(), |(rank, _)| *rank);
            Ok(page.map(|(_, (usage, one))| Organisation { usage, ..Organisation::clone(&one) }))
        })
    }

    fn with_usage(&self, organisation: Organisation) -> Result<Organisation> {
        self.store.read(|db| self.read_usage(db, organisation))
    }

    fn read_usage(&self, db: &Db, organisation: Organisation) -> Result<Organisation> {
        // Damage must not keep the operator from an organisation.
        let queues = db.sound(usage::queues(db, Some(organisation.key)))?.unwrap_or_default();
        Ok(Organisation { usage: self.usage(organisation.key, &queues), ..organisation })
    }

    fn usage(&self, organisation: OrganisationKey, queues: &Queues) -> Usage {
        let (waiting, dead) = queues.get(&organisation).copied().unwrap_or_default();
        let bytes = self.store.ledger.account(organisation).total();
        let [storage_bytes, waiting, dead] =
            [bytes, waiting, dead].map(|count| count.max(0) as u64);
        let subscriptions = self.tenants.subscription_count(organisation).unwrap_or(0) as u64;
        Usage { storage_bytes, subscriptions, waiting, dead }
    }

    pub fn get_organisation(&self, actor: &Actor, id: &str) -> Result<Organisation> {
        actor.authorise(Scope::OrganisationsManage)?;
        let organisation = self.tenants.organisation_by_id(id)?;
        if id == organisation::SYSTEM && !actor.can(Scope::OrganisationsAny) {
            return Err(Error::not_found("organisation"));
        }
        self.with_usage(Organisation::clone(&organisation))
    }

    pub fn update_organisation(
        &self,
        actor: &Actor,
        id: &str,
        input: Input<OrganisationFields>,
    ) -> Result<Organisation> {
        let key = self.get_organisation(actor, id)?.key;
        self.configure(actor, "organisation.update", move |service, change| {
            let old = Organisation::clone(&*service.tenants.organisation(key)?);
            service.organisations.update(change, input.applied_to(old)?)
        })
        .and_then(|updated| self.with_usage(updated))
    }

    pub fn delete_organisation(&self, actor: &Actor, id: &str) -> Result<()> {
        let organisation = self.get_organisation(actor, id)?;
        if organisation.is_built_in() {
            let message = format!("The organisation {id} is built in, and cannot be deleted.");
            return Err(Error::conflict(message));
        }
        self.configure(actor, "organisation.delete", move |service, change| {
            service.organisations.delete(change, organisation.key)
        })
    }
}
