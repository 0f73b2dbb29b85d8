//! Events: finding one, seeing why it was or was not sent, and publishing one by hand.

use super::catalog::sample_form;
use super::code::Code;
use super::context::PageContext;
use super::form::or_null;
use super::request::{Reply, download, go_to, pages};
use super::{badges, words};
use crate::model::access::scope::Scope;
use crate::model::event::event_type;
use crate::model::id::EventId;
use crate::model::input::Field;
use crate::model::page::Page;
use crate::service::PageQuery;
use crate::service::deliveries::DeliveryView;
use crate::service::destinations::Destinations;
use crate::service::events::{EventQuery, EventView};
use crate::service::publish::{EventFields, PublishHeaders};
use crate::service::routing::RoutingView;
use crate::service::search::Findings;
use crate::service::search::rows::EventRow;

pages! {
    #[derive(askama::Template)]
    ListPage("events/list.html", form) { events: Findings<EventRow> }
    EventPage("events/show.html") {
        id: EventId,
        /// The event needs `events:read` and the rest `webhooks:read`, so either may be missing.
        event: Option<EventView>,
        destinations: Option<Destinations>,
        routing: Option<Page<RoutingView>>,
    }
    PublishPage("events/publish.html", form) {}
}

impl EventPage<'_> {
    fn is_under_way(&self) -> bool {
        self.shown().any(|delivery| delivery.waiting_for.is_some())
    }

    fn shown(&self) -> impl Iterator<Item = &DeliveryView> {
        self.destinations.iter().flat_map(|all| &all.shown).map(|one| &one.delivery)
    }

    /// Those that are not among the destinations shown.
    fn other_routes(&self) -> Vec<&RoutingView> {
        let routes = self.routing.iter().flat_map(|routing| &routing.data);
        routes
            .filter(|route| self.shown().all(|one| one.subscription_id != route.subscription_id))
            .collect()
    }

    fn is_erased(&self) -> bool {
        self.event.as_ref().is_some_and(|event| event.erased)
    }

    fn data<'a>(&self, event: &'a EventView) -> Code<'a> {
        Code::data("data", "Data", data_of(event))
            .downloadable(format!("{}/events/{}/data", self.ctx.org, self.id))
    }
}

fn data_of(event: &EventView) -> &str {
    event.data.as_ref().map_or("", |data| data.get())
}

pub fn list(ctx: &PageContext) -> Reply {
    let query = &ctx.query;
    if !ctx.can(Scope::EventsRead) && ctx.can(Scope::EventsPublish) {
        return new(ctx);
    }
    let search = query.given("search");
    if let Some(text) = &search
        && let Some(address) = ctx.page_named(text)?
    {
        return go_to(&address);
    }
    let (pattern, from, to) = (query.given("type"), query.from(), query.to());
    let filters = EventQuery {
        search,
        channel: query.given("channel"),
        tag: query.given("tag"),
        pattern,
        from,
        to,
        cursor: ctx.cursor(),
        ..Default::default()
    };
    let (form, events) = query.answered(ctx.service.event_rows(&ctx.actor, filters.into()))?;
    let mut events = events.unwrap_or_default();
    events.page.data.retain(|event| ctx.shows_type(&event.event_type));
    ListPage { ctx, form: &form, events }.show()
}

pub fn show(ctx: &PageContext) -> Reply {
    let (id, sees_routing) = (ctx.parameter("id"), ctx.can(Scope::WebhooksRead));
    let event = (ctx.can(Scope::EventsRead) || !sees_routing)
        .then(|| ctx.service.get_event(&ctx.actor, id));
    let query = PageQuery { cursor: ctx.cursor(), limit: Some("100".into()) };
    let routing =
        sees_routing.then(|| ctx.service.routing(&ctx.actor, id, query.into())).transpose()?;
    let destinations =
        sees_routing.then(|| ctx.service.destinations(&ctx.actor, id)).transpose()?;
    EventPage { ctx, id: id.parse()?, event: event.transpose()?, destinations, routing }.show()
}

pub fn download_data(ctx: &PageContext) -> Reply {
    let event = ctx.service.get_event(&ctx.actor, ctx.parameter("id"))?;
    download(&format!("{}.json", event.id), "application/json", data_of(&event).into())
}

pub fn erase(ctx: &PageContext) -> Reply {
    ctx.service.erase_event(&ctx.actor, ctx.parameter("id"))?;
    ctx.go(&format!("/events/{}?done=erased", ctx.parameter("id").parse::<EventId>()?))
}

pub fn new(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::EventsPublish)?;
    let catalog = ctx.catalog();
    let named = catalog.iter().find(|known| ctx.query.has("type", &known.name));
    let chosen =
        named.or_else(|| catalog.iter().find(|known| !event_type::is_reserved(&known.name)));
    PublishPage { ctx, form: &sample_form(chosen.map(AsRef::as_ref), "type", "data") }.show()
}

pub fn publish(ctx: &PageContext) -> Reply {
    let (form, data) = (&ctx.form, ctx.form.json("data"));
    let fields = EventFields {
        event_type: form.text("type"),
        data: match &data {
            Field::Value(data) => Field::Value((&**data).into()),
            Field::Wrong(problem) => Field::Wrong(problem.clone()),
            Field::Absent | Field::Null => Field::Absent,
        },
        idempotency_key: form.text("idempotencyKey"),
        ordering_key: form.text("orderingKey"),
        channels: form.names("channels"),
        tags: form.names("tags"),
        deliver_at: or_null(form.instant("deliverAt")),
        ..Default::default()
    };
    let publication = ctx.service.publish(&ctx.actor, fields.into(), &PublishHeaders::default());
    match publication.and_then(|publication| publication.wait()) {
        Ok(receipts) => {
            let done = if receipts[0].repeat { "repeated" } else { "published" };
            let readable = ctx.can(Scope::EventsRead) || ctx.can(Scope::WebhooksRead);
            let page = if readable { receipts[0].id.to_string() } else { "new".into() };
            ctx.go(&format!("/events/{page}?done={done}"))
        }
        Err(error) => PublishPage { ctx, form: &form.refused(error)? }.show(),
    }
}
