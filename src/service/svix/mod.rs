//! What the Svix API needs beyond the other use cases: second names, lists that run both ways, and reading secrets back.

pub mod applications;
pub mod attempts;
pub mod endpoints;
pub mod event_types;
pub mod listing;
pub mod messages;
pub mod standings;
