//! How a portal visit looks, how long it lasts and where it leads back to. Its link chooses.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The start of the address of every page, for visitors and operators alike.
pub const UI_ROOT: &str = "/settings/integrations";

/// An ended visit gives no access, but is kept this long so that its visitor can be sent back.
pub const REMEMBERED: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    Light,
    Dark,
    /// As the visitor's browser prefers.
    #[default]
    System,
}

impl Theme {
    pub const NAMED: [(&str, Self); 3] =
        [("light", Self::Light), ("dark", Self::Dark), ("system", Self::System)];

    pub fn as_str(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

/// Stored as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Visit {
    pub return_url: Option<String>,
    pub theme: Theme,
    pub embed: bool,
    /// None is as long as any sign-in.
    pub seconds: Option<u64>,
}

/// The word that starts the addresses of a visit's pages. Only `embed` pages can be framed.
pub fn section(embed: bool) -> &'static str {
    if embed { "embed" } else { "portal" }
}
