//! What guards every page: posts from other sites are refused, a form counts once, only our own files may run,
//! and only an embedded portal can be framed.

use std::sync::Arc;

use axum::extract::{OriginalUri, Request, State};
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use tower_http::csrf::{CsrfLayer, ProtectionError};

use super::failure::Failure;
use super::form::Submissions;
use super::links::Links;
use super::visit::Portal;
use crate::model::access::visit::UI_ROOT;
use crate::model::error::Error;
use crate::service::Service;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'";

/// Marks an answer that `guard` must replace with a refusal.
#[derive(Clone)]
struct Forged;

pub fn protect(pages: Router<Service>, links: Links, service: &Service) -> Router<Service> {
    // The check compares Origin with Host, which a proxy may change, so the public origin is trusted too.
    // The origins that may frame the portal are not.
    let same_site = CsrfLayer::new()
        .add_trusted_origin(&links.site.origin)
        .expect("a URL's origin is an origin");
    let refuse = |_: ProtectionError| Extension(Forged).into_response();
    let pages = pages.layer(Extension(Arc::<Submissions>::default()));
    pages
        .layer(same_site.with_rejection_response(refuse))
        .layer(from_fn_with_state((links, service.clone()), guard))
}

async fn guard(
    State((mut links, service)): State<(Links, Service)>,
    OriginalUri(uri): OriginalUri,
    mut request: Request,
    next: Next,
) -> Response {
    links.portal =
        Portal::at(&links.root, uri.path().strip_prefix(UI_ROOT).unwrap_or_default(), &service);
    request.extensions_mut().insert(links.clone());
    let mut response = next.run(request).await;
    if response.extensions().get::<Forged>().is_some() {
        let cause = "This form was sent from another site; or else this address is not that of --public-url.";
        response = Failure::new(Error::forbidden(cause), "").without_layout(&links);
    }

    let origins = &links.site.embed_origins;
    let framers = if links.is_embedded() && !origins.is_empty() {
        origins.join(" ")
    } else {
        "'none'".into()
    };
    let policy =
        format!("{POLICY}; frame-ancestors {framers}").try_into().expect("origins are plain ASCII");
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, policy),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        // With `no-referrer`, browsers would hide the Origin of our own posts.
        (REFERRER_POLICY, HeaderValue::from_static("same-origin")),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ] {
        response.headers_mut().entry(name).or_insert(value);
    }
    response
}
