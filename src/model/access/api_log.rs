//! One call to the API. No body, header or credential is kept.

use serde::Serialize;
use utoipa::ToSchema;

use crate::model::id::{ApiLogId, OrganisationKey};
use crate::model::time::Timestamp;

/// The owner of calls that proved no identity. They are shown in `default`.
pub const NOBODY: OrganisationKey = OrganisationKey(0);

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Call)]
pub struct LoggedCall {
    pub request_id: String,
    #[schema(example = "/api/v1/webhooks/{id}")]
    pub route: String,
    pub path: String,
    #[schema(example = "GET")]
    pub method: String,
    #[schema(example = 200)]
    pub status_code: u16,
    pub duration_ms: u32,
    /// The client's `clientId`; null for the admin key. An organisation's own key reads `Your provider` for a client
    /// of the operator's, and `A deleted API client` for one that is gone.
    pub client_id: Option<String>,
    pub acting_user_id: Option<String>,
    /// For an organisation's own key, empty unless one of its own clients or consumers called.
    pub ip_address: String,
    pub error_message: Option<String>,
    pub created_at: Timestamp,
}

impl LoggedCall {
    /// The other calls without a client are those that proved no identity, and pulls.
    pub fn is_by_admin_key(&self) -> bool {
        self.client_id.is_none() && self.status_code != 401 && !self.is_pull()
    }

    pub fn is_pull(&self) -> bool {
        self.route.ends_with("/pull")
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiLog {
    pub id: ApiLogId,
    pub organisation_id: String,
    #[serde(flatten)]
    pub call: LoggedCall,
}
