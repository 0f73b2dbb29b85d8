//! Channels, which narrow down the subscriptions that an event goes to.

use serde::{Deserialize, Serialize};

use crate::model::excerpt::quoted;
use crate::model::limits::CHANNEL_CHARS;

/// One name or more, sorted, and each once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Deref)]
pub struct Channels(Vec<String>);

/// A name needs no escape in JSON, and has no comma or space, so that it can be typed in a list.
pub fn parse_name(name: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:/@+#-".contains(&byte);
    if (1..=CHANNEL_CHARS).contains(&name.len()) && name.bytes().all(is_allowed) {
        return Ok(name.into());
    }
    Err(format!("must be 1 to {CHANNEL_CHARS} of A-Z a-z 0-9 _ . : / @ + # -"))
}

impl Channels {
    /// None if there are no names.
    pub fn parse(mut names: Vec<String>, most: usize) -> Result<Option<Self>, String> {
        if names.len() > most {
            return Err(format!("must have at most {most} names"));
        }
        for name in &names {
            parse_name(name).map_err(|rule| format!("has {}, but a name {rule}", quoted(name)))?;
        }
        names.sort_unstable();
        names.dedup();
        Ok((!names.is_empty()).then_some(Self(names)))
    }

    pub fn shares_one_with(&self, other: &Self) -> bool {
        other.iter().any(|name| self.binary_search(name).is_ok())
    }

    /// Reads a JSON array quickly, since no name has a quote or an escape.
    pub fn stored_names(json: Option<&str>) -> impl Iterator<Item = &str> {
        json.unwrap_or_default().split('"').skip(1).step_by(2)
    }

    /// As a JSON array.
    pub fn stored_bytes(&self) -> usize {
        1 + self.iter().map(|name| name.len() + 3).sum::<usize>()
    }
}
