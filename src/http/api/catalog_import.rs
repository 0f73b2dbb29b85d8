//! `/api/v1/webhooks/events/import`

use axum::extract::Request;
use axum::routing::put;

use super::call::{ApiCall, Body, Path, Query, Reply, Routes};
use super::catalog::put_event_type;
use crate::http::body::{self, Limit};
use crate::model::access::scope::Scope;
use crate::service::catalog_import::{CatalogImport, ImportQuery, OpenApiFile};

/// This address would hide an event type that is named `import`, so it serves that too.
pub fn routes() -> Routes {
    const NAME: &str = "import";
    let save =
        async |call: ApiCall, body: Body| put_event_type(call, Path(NAME.into()), body).await;
    let delete = async |call: ApiCall| {
        call.reply(204, |service, actor| service.delete_event_type(actor, NAME)).await
    };
    Routes::new()
        .routes(utoipa_axum::routes!(import_catalog))
        .route("/api/v1/webhooks/events/import", put(save).delete(delete))
}

/// Load event types from an OpenAPI file
///
/// The body is JSON or YAML. Each webhook adds or replaces the type of its name, and other types stay.
#[utoipa::path(
    post, path = "/api/v1/webhooks/events/import",
    tag = "Catalog", security(("bearer" = ["catalog:manage"])),
    params(ImportQuery), request_body = OpenApiFile,
    responses((status = 200, description = "What changed, or would.", body = CatalogImport)),
)]
async fn import_catalog(
    call: ApiCall,
    Query(query): Query<ImportQuery>,
    request: Request,
) -> Reply {
    call.actor.authorise(Scope::CatalogManage)?;
    let file = body::read(request, call.actor.organisation.key, Limit::IMPORT).await?;
    call.reply(200, move |service, actor| {
        // Naming all of it keeps its memory reserved until the work is done.
        let file = &file;
        service.import_catalog(actor, &file.bytes, query)
    })
    .await
}
