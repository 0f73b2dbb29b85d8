//! What is kept only for callers of the Svix API.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::model::id::Key;
use crate::model::input::Field;
use crate::model::limits::NAME_CHARS;

/// An organisation as an application.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SvixApplication)]
pub struct Application {
    /// A second name for it in the Svix API's paths.
    pub uid: Option<String>,
    /// It was made through the Svix API, so its new subscriptions start with Svix's body and signature.
    #[serde(default)]
    pub svix_defaults: bool,
}

impl Application {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

/// A subscription that was made through the Svix API. Only what that API was given can be read back through it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The id that it had before it was imported.
    pub id: Option<String>,
    pub readable_key: Key,
    /// In lower case.
    pub readable_headers: BTreeSet<String>,
}

/// What Svix says of an event type, beyond the catalog's own fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeNotes {
    /// It is left out of the catalog.
    pub archived: bool,
    pub feature_flags: Option<Vec<String>>,
    pub group_name: Option<String>,
    /// By version.
    pub schemas: Option<Map<String, Value>>,
    pub created_at_ms: i64,
    pub updated_at_ms: i64,
}

/// Svix's rates are by the second.
pub fn per_second(per_minute: Option<u32>) -> Option<u32> {
    per_minute.map(|rate| rate.div_ceil(60))
}

/// A rate that is given back as it was shown changes nothing, since it was rounded up.
pub fn unless_unchanged(rate: Field<i64>, old_per_minute: Option<u32>) -> Field<i64> {
    match rate {
        Field::Value(rate) if per_second(old_per_minute).map(i64::from) == Some(rate) => {
            Field::Absent
        }
        rate => rate,
    }
}

/// A uid, or an imported id. It must be able to stand in a path.
pub fn check_name(name: String) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:@+-".contains(&byte);
    let is_only_dots = name.bytes().all(|byte| byte == b'.');
    if name.len() <= NAME_CHARS && name.bytes().all(is_allowed) && !is_only_dots {
        return Ok(name);
    }
    Err(format!("must be 1 to {NAME_CHARS} of A-Z a-z 0-9 _ . : @ + -, and not only dots"))
}

/// Svix's libraries decode every secret, so a receiver could not verify with any other text.
pub fn check_secret(secret: String) -> Result<String, String> {
    if is_ed25519(&secret) {
        return Err(
            "must not be an Ed25519 key: Hookwell makes its own, for the extra signature ed25519"
                .into(),
        );
    }
    let key = secret.strip_prefix("whsec_").unwrap_or(&secret).trim_end_matches('=');
    let is_base64 = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
    let is_whole = !key.is_empty() && key.len() % 4 != 1;
    if is_base64 && is_whole { Ok(secret) } else { Err("must be whsec_ and then base64".into()) }
}

/// A private key, or the public one that Svix shows in its place.
pub fn is_ed25519(secret: &str) -> bool {
    secret.starts_with("whsk_") || secret.starts_with("whpk_")
}
