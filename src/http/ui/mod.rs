//! The settings pages. Each reads a form, calls the service and renders a template.
//!
//! The organisation is part of every address, so a form always posts to the one that its page showed.

mod assets;
mod audit;
mod badges;
mod brand_assets;
mod branding;
mod catalog;
mod chart;
mod clients;
mod code;
mod context;
mod curl;
mod deliveries;
mod events;
mod failure;
mod form;
mod links;
mod logs;
mod navigation;
mod organisations;
mod portal;
mod protection;
mod request;
mod search;
mod sign_in;
mod upload;
mod visit;
mod webhooks;
mod words;

use axum::Router;
use axum::response::Redirect;
use axum::routing::{get, post};

use self::context::{PageContext, form, signed_in};
use self::links::Links;
use self::request::{PageRequest, Reply, public};
use super::site::Site;
use crate::model::access::visit::UI_ROOT;
use crate::model::error::{Error, ErrorKind};
use crate::service::Service;

pub fn router(site: &Site, service: &Service) -> Router<Service> {
    let organisation = Router::new()
        .route("/", get(signed_in(navigation::start)))
        .nest("/webhooks", webhooks::router())
        .route("/deliveries/{id}", get(signed_in(deliveries::show)))
        .route("/deliveries/{id}/body", get(signed_in(deliveries::download_body)))
        .route("/deliveries/{id}/replay", post(signed_in(deliveries::replay)))
        .route("/events", get(signed_in(events::list)))
        .route("/events/new", form(events::new, events::publish))
        .route("/events/{id}", get(signed_in(events::show)))
        .route("/events/{id}/data", get(signed_in(events::download_data)))
        .route("/events/{id}/erase", post(signed_in(events::erase)))
        .route("/catalog", get(signed_in(catalog::show)))
        .route("/catalog/edit", form(catalog::edit, catalog::save))
        .route("/catalog/import", form(catalog::ask_for_file, catalog::import))
        .route("/catalog/delete", post(signed_in(catalog::delete)))
        .route("/clients", get(signed_in(clients::list)))
        .route("/clients/new", form(clients::new, clients::create))
        .route("/clients/{id}", form(clients::show, clients::save))
        .route("/clients/{id}/delete", post(signed_in(clients::delete)))
        .route("/clients/{id}/keys", post(signed_in(clients::create_key)))
        .route("/clients/{id}/keys/{key}/delete", post(signed_in(clients::delete_key)))
        .route("/audit", get(signed_in(audit::list)))
        .route("/logs", get(signed_in(logs::list)))
        .route("/usage", get(signed_in(organisations::usage)))
        .route("/portal", form(portal::show, portal::create_link))
        .route("/portal/revoke", post(signed_in(portal::revoke)));

    // An operator has these at the root, and a visitor within the portal.
    let shared = Router::new()
        .route("/link/{token}", get(public(sign_in::offer_link)).post(public(sign_in::with_link)))
        .route("/sign-out", post(public(sign_in::sign_out)))
        .route("/search", get(signed_in(search::show)));
    let portal = organisation.clone().merge(shared.clone());

    let pages = shared
        .route("/", get(signed_in(navigation::start)))
        .route("/assets/{version}/{*name}", get(assets::serve))
        .route("/assets/{version}/brand/logo", get(brand_assets::logo))
        .route("/assets/{version}/brand/accent/{digits}", get(brand_assets::accent))
        .route("/sign-in", get(public(sign_in::ask_for_key)).post(public(sign_in::with_key)))
        .nest("/failing", webhooks::failing_router())
        .route("/switcher", get(signed_in(organisations::switcher)))
        .route("/orgs", get(signed_in(organisations::list)))
        .route("/organisation", form(organisations::new, organisations::create))
        .route("/organisation/{id}", form(organisations::edit, organisations::save))
        .route("/organisation/{id}/delete", post(signed_in(organisations::delete)))
        .route("/branding", form(branding::edit, branding::save))
        .nest("/orgs/{org}", organisation)
        .nest("/portal/{org}", portal.clone())
        .nest("/embed/{org}", portal)
        .fallback(signed_in(no_such_page))
        .method_not_allowed_fallback(public(not_a_page));

    let links = Links::of(site);
    let to_start = Redirect::to(&links.root);
    Router::new()
        .route("/", get(async || to_start))
        .nest(UI_ROOT, protection::protect(pages, links, service))
}

fn no_such_page(_: &PageContext) -> Reply {
    Err(Error::not_found("page"))
}

fn not_a_page(_: &PageRequest) -> Reply {
    Err(Error::new(ErrorKind::MethodNotAllowed, "This address belongs to a button, not to a page."))
}
