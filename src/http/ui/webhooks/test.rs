//! Sending a test, and showing its request and answer.

use crate::http::ui::catalog::sample_form;
use crate::http::ui::context::PageContext;
use crate::http::ui::deliveries::Exchange;
use crate::http::ui::request::{Reply, pages};
use crate::http::ui::{badges, words};
use crate::model::access::scope::Scope;
use crate::model::event::event_type;
use crate::model::subscription::Status;
use crate::service::attempts::{DeliveryDetail, TestFields};
use crate::service::subscriptions::SubscriptionView;

pages! {
    #[derive(askama::Template)]
    TestPage("webhooks/test.html", form) {
        subscription: SubscriptionView,
        result: Option<DeliveryDetail>,
    }
}

impl TestPage<'_> {
    /// Why a real event would not arrive as the test did.
    fn obstacle(&self, result: &DeliveryDetail) -> Option<&'static str> {
        let name = &result.delivery.event_type;
        if !self.subscription.patterns.iter().any(|pattern| pattern.matches(name)) {
            return Some(
                "real events of this type will not: it is not among this subscription's events",
            );
        }
        match self.subscription.status {
            Status::Active => None,
            Status::Paused => Some("real events wait until you resume the subscription"),
            Status::Disabled => Some("real events are not sent while the subscription is disabled"),
        }
    }
}

pub fn ask(ctx: &PageContext) -> Reply {
    ctx.actor.authorise(Scope::WebhooksManage)?;
    let (subscription, catalog) = (ctx.subscription()?, ctx.catalog());
    let event_type = ctx.service.default_test_type(&subscription.patterns);
    let known = catalog.iter().find(|known| known.name == event_type);
    let form = sample_form(known.map(AsRef::as_ref), "eventType", "dataOverrides")
        .with("eventType", event_type);
    TestPage { ctx, form: &form, subscription, result: None }.show()
}

pub fn send(ctx: &PageContext) -> Reply {
    let fields = TestFields {
        event_type: ctx.form.text("eventType"),
        data_overrides: ctx.form.json("dataOverrides"),
    };
    let sent = ctx.service.send_test(&ctx.actor, ctx.parameter("id"), fields.into());
    let (form, result) = ctx.form.answered(sent)?;
    TestPage { ctx, form: &form, subscription: ctx.subscription()?, result }.show()
}
