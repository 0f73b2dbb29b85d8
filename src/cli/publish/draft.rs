//! An event to publish. Its values are passed on as written, and only the server validates them.

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Draft<'a> {
    #[serde(borrow, rename = "type")]
    pub event_type: Option<&'a RawValue>,
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub ordering_key: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub schema_version: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub channels: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub tags: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub deliver_at: Option<&'a RawValue>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub organisation_id: Option<&'a RawValue>,
}

impl Draft<'_> {
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("JSON text can be written as JSON")
    }
}

pub fn quoted(text: &str) -> Box<RawValue> {
    serde_json::value::to_raw_value(text).expect("text can be written as JSON")
}

/// Gives each event that has no idempotency key one made of the input's name and its position.
///
/// The rest of the content is left out on purpose. An input that was mended or extended then has
/// the same keys as before, while a different input with the same name gets a conflict from the
/// server, rather than being skipped or sent twice. Rising keys also append to the server's index.
pub struct Keys {
    name: Option<String>,
    position: u64,
}

impl Keys {
    /// Without a name, the input is named after its first event.
    pub fn new(name: Option<String>) -> Self {
        Self { name, position: 0 }
    }

    pub fn keyed_json(&mut self, draft: Draft) -> Vec<u8> {
        self.position += 1;
        let name = self.name.get_or_insert_with(|| fingerprint(&draft));
        let key = quoted(&format!("{name}:{:010}", self.position));
        Draft { idempotency_key: draft.idempotency_key.or(Some(&key)), ..draft }.to_json()
    }
}

/// Ignores whitespace, so that changing line endings or indentation gives the same name.
fn fingerprint(draft: &Draft) -> String {
    let mut text = draft.to_json();
    text.retain(|byte| !byte.is_ascii_whitespace());
    HEXLOWER.encode(&Sha256::digest(text)[..10])
}
