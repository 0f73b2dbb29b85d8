//! A delivery's page: its attempts, and exactly what each sent and was answered.

use askama::Template;
use askama::filters::HtmlSafe;

use super::code::{Code, MAX_SHOWN_BYTES};
use super::context::PageContext;
use super::curl::{self, Body};
use super::request::{Reply, download, pages};
use super::{badges, words};
use crate::model::access::scope::Scope;
use crate::model::branding::OWN_NAME;
use crate::model::error::{Error, if_found};
use crate::model::id::DeliveryId;
use crate::model::subscription::headers::MASK;
use crate::service::attempts::{AttemptView, DeliveryDetail};
use crate::service::deliveries::{DeliveryState, DeliveryView};
use crate::service::subscriptions::SubscriptionView;

pages! {
    #[derive(askama::Template)]
    DeliveryPage("deliveries/show.html") {
        delivery: &'a DeliveryView,
        attempts: &'a [AttemptView],
        erased: bool,
        /// None once it has been deleted.
        subscription: Option<SubscriptionView>,
        exchange: Option<Exchange<'a>>,
    }
}

/// One attempt's request and answer.
#[derive(Template)]
#[template(path = "deliveries/exchange.html")]
pub struct Exchange<'a> {
    ctx: &'a PageContext,
    delivery: DeliveryId,
    attempt: &'a AttemptView,
}

impl HtmlSafe for Exchange<'_> {}

impl<'a> Exchange<'a> {
    /// The attempt that the address names, or else the last.
    pub fn of(ctx: &'a PageContext, detail: &'a DeliveryDetail) -> Option<Self> {
        let named = |attempt: &&AttemptView| ctx.query.has("attempt", attempt.number.to_string());
        let attempt = detail.attempts.iter().find(named).or(detail.attempts.last())?;
        Some(Self { ctx, delivery: detail.delivery.id, attempt })
    }

    fn body(&self) -> Code<'_> {
        let (org, number) = (&self.ctx.org, self.attempt.number);
        let url = format!("{org}/deliveries/{}/body?attempt={number}", self.delivery);
        Code::data("request-body", "Body", &self.attempt.request.body).downloadable(url)
    }

    fn file_name(&self) -> String {
        format!("{}.json", self.delivery)
    }

    fn needs_file(&self) -> bool {
        self.attempt.request.body.len() > MAX_SHOWN_BYTES
    }

    /// A branded visitor is not shown the `User-Agent` that names Hookwell. It is not signed.
    fn request_headers(&self) -> Vec<(&str, &str)> {
        let all = self.attempt.request.headers.iter().map(|(name, value)| (&**name, &**value));
        let names_hookwell = |(name, value): &(&str, &str)| {
            name.eq_ignore_ascii_case("user-agent") && value.starts_with(OWN_NAME)
        };
        all.filter(|header| !(self.ctx.is_branded() && names_hookwell(header))).collect()
    }

    fn has_masks(&self) -> bool {
        self.attempt.request.headers.values().any(|value| value == MASK)
    }

    fn curl(&self) -> String {
        let (request, file) = (&self.attempt.request, self.file_name());
        let headers = self.request_headers();
        let body = if self.needs_file() { Body::File(&file) } else { Body::Text(&request.body) };
        curl::command(&request.url, headers, body)
    }
}

pub fn show(ctx: &PageContext) -> Reply {
    let detail = ctx.service.get_delivery(&ctx.actor, ctx.parameter("id"))?;
    let id = detail.delivery.subscription_id.to_string();
    let subscription = if_found(ctx.service.get_subscription(&ctx.actor, &id))?;
    let (delivery, attempts, exchange) =
        (&detail.delivery, &detail.attempts, Exchange::of(ctx, &detail));
    DeliveryPage { ctx, erased: detail.erased, delivery, attempts, subscription, exchange }.show()
}

pub fn download_body(ctx: &PageContext) -> Reply {
    let detail = ctx.service.get_delivery(&ctx.actor, ctx.parameter("id"))?;
    let exchange = Exchange::of(ctx, &detail).ok_or_else(|| Error::not_found("attempt"))?;
    let body = exchange.attempt.request.body.clone();
    download(&exchange.file_name(), "application/json", body.into())
}

/// A page that is out of date may offer a plain replay of what has since been sent.
pub fn replay(ctx: &PageContext) -> Reply {
    let shown = ctx.service.get_delivery(&ctx.actor, ctx.parameter("id"))?.delivery;
    if (shown.replayed || shown.state == DeliveryState::Succeeded) && !ctx.query.ticked("again") {
        return ctx.go(&format!("/deliveries/{}?done=sent-before", shown.id));
    }
    let replayed = ctx.service.replay(&ctx.actor, ctx.parameter("id"))?;
    ctx.go(&format!("/deliveries/{}", replayed.delivery.id))
}
