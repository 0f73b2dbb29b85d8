//! A subscription's deliveries, dead letters and settings, and pausing or deleting it.

use super::signatures::Verification;
use crate::http::ui::chart::Chart;
use crate::http::ui::code::Code;
use crate::http::ui::context::PageContext;
use crate::http::ui::request::{Reply, download, go_to, pages};
use crate::http::ui::{badges, words};
use crate::model::access::scope::Scope;
use crate::model::delivery::payload::PayloadFormat;
use crate::model::error::{Result, if_found};
use crate::model::page::Page;
use crate::model::subscription::Status;
use crate::model::time::Moment;
use crate::service::deliveries::{DeliveryQuery, DeliveryView};
use crate::service::metrics::{MetricsQuery, MetricsView};
use crate::service::subscriptions::{HealthState, SubscriptionFields, SubscriptionView};

pages! {
    #[derive(askama::Template)]
    OverviewPage("webhooks/overview.html", form) {
        subscription: SubscriptionView,
        metrics: MetricsView,
        deliveries: Page<DeliveryView>,
    }
    DeadLettersPage("webhooks/dead_letters.html") {
        as_of: Moment,
        subscription: SubscriptionView,
        deliveries: Page<DeliveryView>,
    }
    DeletedPage("webhooks/deleted.html") { deliveries: Page<DeliveryView> }
    SettingsPage("webhooks/settings.html") { subscription: SubscriptionView }
}

impl OverviewPage<'_> {
    fn success_rate(&self) -> String {
        words::share(self.metrics.summary.succeeded, self.metrics.summary.attempts)
    }
}

impl SettingsPage<'_> {
    fn verification(&self) -> Verification<'_> {
        Verification::of(&self.subscription, &self.subscription.signing_keys)
    }

    fn filter(&self) -> Option<String> {
        serde_json::to_string(self.subscription.filter.as_ref()?).ok()
    }
}

impl PageContext {
    /// What can be holding back a throttled subscription, of the limits that it has.
    pub(super) fn throttled_by(&self, subscription: &SubscriptionView) -> Option<String> {
        if subscription.health.state != HealthState::Throttled {
            return None;
        }
        let limit = |whose: &str, most: Option<u32>| {
            let attempts = words::counted(most?, "attempt", "attempts");
            Some(format!("{whose} limit of {attempts} a minute"))
        };
        let causes = [
            limit("this subscription’s", subscription.settings.rate_limit_per_minute),
            limit("the organisation’s", self.actor.organisation.limits.attempts_per_minute),
            Some("the receiver’s request to slow down".into()),
        ];
        Some(causes.into_iter().flatten().collect::<Vec<_>>().join(", or by "))
    }
}

fn metrics(ctx: &PageContext) -> Result<MetricsView> {
    let query = MetricsQuery { period: ctx.query.given("period"), ..Default::default() };
    ctx.service.subscription_metrics(&ctx.actor, ctx.parameter("id"), query.into())
}

fn delivery_query(ctx: &PageContext) -> DeliveryQuery {
    let filters = &ctx.query;
    DeliveryQuery {
        state: filters.given("state"),
        event_type: filters.given("eventType"),
        event_id: filters.given("eventId"),
        from: filters.from(),
        to: filters.to(),
        include_replayed: filters.given("includeReplayed"),
        cursor: ctx.cursor(),
        limit: Some("25".into()),
    }
}

pub fn overview(ctx: &PageContext) -> Reply {
    let found =
        ctx.service.list_deliveries(&ctx.actor, ctx.parameter("id"), delivery_query(ctx).into());
    let Some(subscription) = if_found(ctx.subscription())? else {
        // Events, alerts and logs still link to one that was deleted.
        return DeletedPage { ctx, deliveries: found? }.show();
    };
    let metrics = metrics(ctx)?;
    let (form, deliveries) = ctx.filtered(found)?;
    OverviewPage { ctx, form: &form, subscription, metrics, deliveries }.show()
}

pub fn download_metrics(ctx: &PageContext) -> Reply {
    let (subscription, metrics) = (ctx.subscription()?, metrics(ctx)?);
    let name = format!("{}-{}.csv", subscription.id, metrics.period.unwrap_or_default());
    download(&name, "text/csv; charset=utf-8", metrics.to_csv()?)
}

pub fn dead_letters(ctx: &PageContext) -> Reply {
    let (as_of, query) = (ctx.service.moment(), delivery_query(ctx).into());
    let deliveries = ctx.service.list_dead_letters(&ctx.actor, ctx.parameter("id"), query)?;
    DeadLettersPage { ctx, as_of, subscription: ctx.subscription()?, deliveries }.show()
}

pub fn settings(ctx: &PageContext) -> Reply {
    SettingsPage { ctx, subscription: ctx.subscription()? }.show()
}

pub fn set_status(ctx: &PageContext) -> Reply {
    let before = ctx.subscription()?;
    let status = ctx.parameter("status").to_owned().into();
    let fields = SubscriptionFields { status, ..Default::default() }.into();
    let status = ctx.service.update_subscription(&ctx.actor, ctx.parameter("id"), fields)?.status;
    let was_enabled = before.status == Status::Disabled && status == Status::Active;
    if was_enabled && ctx.can(Scope::WebhooksReplay) {
        return go_to(&ctx.page_of(&before, "/recover?done=enabled"));
    }
    go_to(&ctx.page_of(&before, &format!("?done={}", status.as_str())))
}

pub fn delete(ctx: &PageContext) -> Reply {
    ctx.service.delete_subscription(&ctx.actor, ctx.parameter("id"))?;
    ctx.go("/webhooks?done=deleted")
}
