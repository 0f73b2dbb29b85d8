//! Finding, adding, changing and deleting organisations.

mod draft;

use std::time::Duration;

use bytesize::ByteSize;

use self::draft::{fill, read};
use super::context::PageContext;
use super::form::{Edits, Form};
use super::request::{Reply, go_to, pages};
use super::words;
use crate::model::access::organisation::{self, Organisation};
use crate::model::access::scope::Scope;
use crate::model::error::Result;
use crate::model::page::Page;
use crate::service::organisations::{OrganisationFields, OrganisationQuery};

pages! {
    #[derive(askama::Template)]
    ListPage("organisations/list.html") { organisations: Page<Organisation> }
    Switcher("organisations/switcher.html") { organisations: Page<Organisation> }
    EditPage("organisations/edit.html", form) { existing: Option<Organisation> }
    UsagePage("organisations/usage.html") { one: Organisation, is_limited_by_share: bool }
}

impl EditPage<'_> {
    fn can_be_suspended(&self) -> bool {
        self.existing.as_ref().is_none_or(|one| one.id != organisation::SYSTEM)
    }
}

fn size(bytes: &u64) -> String {
    ByteSize(*bytes).display().iec().to_string()
}

fn period(seconds: &u64) -> String {
    words::span(Duration::from_secs(*seconds))
}

/// For the organisation's own members.
pub fn usage(ctx: &PageContext) -> Reply {
    let mut one = ctx.service.own_organisation(&ctx.actor)?;
    let share = ctx.service.own_storage_share(&ctx.actor);
    one.limits.storage_bytes = share.or(one.limits.storage_bytes);
    UsagePage { ctx, one, is_limited_by_share: share.is_some() }.show()
}

fn search(ctx: &PageContext) -> Result<Page<Organisation>> {
    let (search, sort) = (ctx.query.given("search"), ctx.query.given("sort"));
    let query = OrganisationQuery { search, sort, cursor: ctx.cursor(), limit: None }.into();
    ctx.service.list_organisations(&ctx.actor, query)
}

pub fn list(ctx: &PageContext) -> Reply {
    ListPage { ctx, organisations: search(ctx)? }.show()
}

pub fn switcher(ctx: &PageContext) -> Reply {
    Switcher { ctx, organisations: search(ctx)? }.show()
}

pub fn new(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::OrganisationsManage)?;
    let form = &Form::default()
        .with("allowPrivateTargets", ctx.service.allows_private_targets_by_default());
    EditPage { ctx, form, existing: None }.show()
}

pub fn create(ctx: &PageContext) -> Reply {
    let fields =
        OrganisationFields { id: ctx.form.text("id"), ..read(&mut Edits::of(&ctx.form), None) };
    match ctx.service.create_organisation(&ctx.actor, fields.into()) {
        Ok(_) => go_to(&format!("{}/orgs?done=created", ctx.root)),
        Err(error) => EditPage { ctx, form: &ctx.form.refused(error)?, existing: None }.show(),
    }
}

pub fn edit(ctx: &PageContext) -> Reply {
    let existing = ctx.service.get_organisation(&ctx.actor, ctx.parameter("id"))?;
    EditPage { ctx, form: &fill(&existing), existing: Some(existing) }.show()
}

pub fn save(ctx: &PageContext) -> Reply {
    let existing = ctx.service.get_organisation(&ctx.actor, ctx.parameter("id"))?;
    let write = |fields: OrganisationFields| {
        ctx.service.update_organisation(&ctx.actor, &existing.id, fields.into())
    };
    match Edits::save(&ctx.form, &fill(&existing), |edits| read(edits, Some(&existing)), write)? {
        Ok(_) => go_to(&format!("{}/orgs?done=saved", ctx.root)),
        Err(refused) => EditPage { ctx, form: &refused, existing: Some(existing) }.show(),
    }
}

pub fn delete(ctx: &PageContext) -> Reply {
    ctx.service.delete_organisation(&ctx.actor, ctx.parameter("id"))?;
    go_to(&format!("{}/orgs?done=deleted", ctx.root))
}
