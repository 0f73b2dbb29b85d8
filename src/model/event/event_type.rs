//! The syntax of an event's type.

use crate::model::limits::EVENT_TYPE_CHARS;

/// Types under this prefix are Hookwell's own alerts.
pub const RESERVED_PREFIX: &str = "hookwell.";
pub const RESERVED_PROBLEM: &str = "must not start with \"hookwell.\", which is reserved";
pub const DATABASE_DAMAGED: &str = "hookwell.database.damaged";
pub const BACKUP_FAILED: &str = "hookwell.backup.failed";

pub fn check(event_type: &str) -> Result<(), String> {
    if !event_type.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:/-".contains(&byte)) {
        return Err("must have only the characters A-Z a-z 0-9 _ . : / -".into());
    }
    if !(1..=EVENT_TYPE_CHARS).contains(&event_type.len()) {
        return Err(format!("must have 1 to {EVENT_TYPE_CHARS} characters"));
    }
    Ok(())
}

pub fn is_reserved(event_type: &str) -> bool {
    event_type.starts_with(RESERVED_PREFIX)
}

/// Such an alert is published only in `system`.
pub fn is_about_server(event_type: &str) -> bool {
    [DATABASE_DAMAGED, BACKUP_FAILED].contains(&event_type)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_the_documented_syntax() {
        for valid in ["a", "Order/v2:paid_in-full.eu", &"x".repeat(128)] {
            assert_eq!(check(valid), Ok(()));
        }
        for invalid in ["", "a b", "a.*", "é", "a\n", &"x".repeat(129)] {
            assert!(check(invalid).is_err(), "{invalid}");
        }
    }
}
