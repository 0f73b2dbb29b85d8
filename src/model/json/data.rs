//! An event's data: a JSON object that is kept as the text that was published.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::index::{Index, Node, end_of_string};
use crate::model::limits::DATA_DEPTH;

/// Checks the shape of valid JSON. The size is the caller's to check, as it has an answer of its own.
pub fn check(json: &str) -> Result<(), String> {
    let bytes = json.as_bytes();
    if !bytes.starts_with(b"{") {
        return Err("must be a JSON object".into());
    }
    // Counting is vectorised, and most data has too few brackets to need a closer look.
    let brackets =
        memchr::memchr_iter(b'{', bytes).count() + memchr::memchr_iter(b'[', bytes).count();
    if brackets > DATA_DEPTH && is_too_deep(bytes) {
        return Err(format!("must be nested at most {DATA_DEPTH} deep"));
    }
    Ok(())
}

fn is_too_deep(bytes: &[u8]) -> bool {
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'"' => at = end_of_string(bytes, at),
            b'{' | b'[' if depth == DATA_DEPTH => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    false
}

/// Checked data. It is parsed when something first looks inside, and not again.
#[derive(Debug)]
pub struct Data<'a> {
    text: &'a str,
    index: OnceLock<Index>,
}

impl<'a> Data<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, index: OnceLock::new() }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn root(&self) -> Node<'_> {
        self.index.get_or_init(|| Index::of(self.text)).root(self.text)
    }
}

/// `base` with each field of `overrides` replaced whole, or added at the end.
pub fn overlay(base: &str, overrides: &str) -> String {
    let (base, overrides) = (Data::new(base), Data::new(overrides));
    let (base, overrides) = (base.root(), overrides.root());
    let mut written = HashSet::new();
    let mut fields = Vec::new();
    for (key, value) in base.members().chain(overrides.members()) {
        let name = key.words();
        let value = overrides.member(&name).or_else(|| base.member(&name)).unwrap_or(value);
        if written.insert(name) {
            fields.push(format!("{}:{}", key.text(), value.text()));
        }
    }
    format!("{{{}}}", fields.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(text: &str) -> Result<(), String> {
        check(serde_json::from_str::<&serde_json::value::RawValue>(text).unwrap().get())
    }

    #[test]
    fn must_be_an_object_at_most_100_deep() {
        let nested = |depth: usize| {
            format!(r#" {{"b":{{}},"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
        };
        assert_eq!(checked(&nested(100)), Ok(()));
        assert!(checked(&nested(101)).is_err() && checked(&nested(100_000)).is_err());
        assert_eq!(checked(&format!(r#"{{"a\\":"\"{}"}}"#, "[".repeat(200))), Ok(()));
        for other in ["[]", "null", r#""{""#, "1"] {
            assert!(checked(other).is_err());
        }
    }

    #[test]
    fn an_overlay_keeps_order_and_text() {
        let overrides = r#"{"n": 9007199254740993, "\u0061": {"c": null}}"#;
        let overlaid = overlay(r#"{"z": 1.10, "a": {"b": 1}}"#, overrides);
        assert_eq!(overlaid, r#"{"z":1.10,"a":{"c": null},"n":9007199254740993}"#);
        assert_eq!(overlay("{}", "{}"), "{}");
    }
}
