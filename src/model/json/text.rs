//! A value of a request, as its text. `&RawValue` gives the same, but checks the text twice, and an event's data is most of its request.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The name by which serde_json knows that the text is wanted.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// Valid JSON, with no spaces around it.
#[derive(Clone, Copy, Debug)]
pub struct JsonText<'a>(&'a str);

impl<'a> JsonText<'a> {
    pub fn get(self) -> &'a str {
        self.0
    }
}

impl<'a> From<&'a RawValue> for JsonText<'a> {
    fn from(raw: &'a RawValue) -> Self {
        Self(raw.get())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonText<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW_VALUE, TextVisitor)
    }
}

/// Whether the text has `RAW_VALUE`, or an escape that could stand for one of its characters.
fn may_spell_the_name(text: &str) -> bool {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u00"));
    let escaped = |at: usize| u8::from_str_radix(text.get(at + 4..at + 6)?, 16).ok();
    let mut all = ESCAPE.find_iter(text.as_bytes()).filter_map(escaped);
    text.contains(RAW_VALUE) || all.any(|byte| RAW_VALUE.as_bytes().contains(&byte))
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = JsonText<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        match map.next_entry()? {
            // The second check is only for this name as a key. Stored data is shown as a `RawValue`, so it must be able to be one.
            Some((RAW_VALUE, text)) if may_spell_the_name(text) => {
                serde_json::from_str::<&RawValue>(text).map(JsonText::from).map_err(Error::custom)
            }
            Some((RAW_VALUE, text)) => Ok(JsonText(text)),
            _ => Err(Error::custom("not read from JSON text")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_and_refuses_what_a_raw_value_does() {
        let lookalike = format!(r#"{{"{RAW_VALUE}": "not JSON"}}"#);
        for text in [
            " {\"a\": [1.10, \"\\u00e9\"]}\n",
            "null",
            &lookalike,
            "{\"a\":}",
            "[1,]",
            "\"\\x\"",
            "1 2",
            "",
        ] {
            let raw = serde_json::from_str::<&RawValue>(text).map(RawValue::get);
            assert_eq!(serde_json::from_str(text).map(JsonText::get).ok(), raw.ok(), "{text}");
        }
    }
}
