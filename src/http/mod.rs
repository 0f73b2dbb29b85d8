//! HTTP: decode a request, call the service, render the answer. No rule lives here.

mod across;
mod api;
mod blocking;
pub mod body;
mod connection;
mod csv;
mod error;
pub mod listener;
mod middleware;
mod site;
mod ui;
mod unread;

use axum::Router;
use axum::middleware::from_fn_with_state;

use crate::model::error::{Error, ErrorKind};
use crate::service::Service;
pub use site::Site;

fn router(service: Service, site: &Site) -> Router {
    Router::new()
        .merge(api::router(site))
        .merge(api::svix::router(&service))
        .merge(ui::router(site, &service))
        .fallback(async || {
            Error::new(ErrorKind::NotFound, "No such route. The reference is at /api/v1/docs.")
        })
        .method_not_allowed_fallback(async || {
            Error::new(ErrorKind::MethodNotAllowed, "This route does not take that method.")
        })
        .layer(from_fn_with_state((service.clone(), site.clone()), middleware::handle))
        .with_state(service)
}
