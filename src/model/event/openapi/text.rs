//! A file's bytes as JSON text. YAML is rewritten as it is read, so that order is kept and no tree is built.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;

use crate::model::excerpt::excerpt;
use crate::model::json::data;
use crate::model::limits::{IMPORT_ALIASED_VALUES, IMPORT_BYTES};

/// The error continues "The file".
pub fn as_json(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err("is not UTF-8 text: save it in that encoding".into());
    }
    let text = if text.trim_start().starts_with('{') { text } else { from_yaml(&text)?.into() };
    let raw: &RawValue =
        serde_json::from_str(&text).map_err(|error| format!("is not valid JSON: {error}"))?;
    if raw.get().starts_with('{') {
        data::check(raw.get())?;
    }
    Ok(text)
}

fn from_yaml(text: &str) -> Result<String, String> {
    let options = serde_saphyr::options! {
        // As in YAML 1.2, `NO` and `on` are text.
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: IMPORT_BYTES,
            max_nodes: IMPORT_BYTES,
            max_total_scalar_bytes: 2 * IMPORT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: IMPORT_ALIASED_VALUES },
    };
    let json: Result<Json, _> = serde_saphyr::from_str_with_options(text, options);
    json.map(|json| json.0)
        .map_err(|error| format!("cannot be read as YAML: {}", excerpt(&error.to_string(), 300)))
}

struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut text = String::new();
        Writer(&mut text).deserialize(deserializer).map(|()| Self(text))
    }
}

struct Writer<'a>(&'a mut String);

impl Writer<'_> {
    /// Each part is written with a comma after it, which the last must lose.
    fn close(self, bracket: char) {
        if self.0.ends_with(',') {
            self.0.pop();
        }
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E: Error>(self, value: $kind) -> Result<(), E> {
            self.0.push_str(&json!(value).to_string());
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON has too")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    // Tools written in JavaScript round the bounds of an int64 to just outside it.
    fn visit_i128<E: Error>(self, value: i128) -> Result<(), E> {
        self.0.push_str(&value.to_string());
        Ok(())
    }

    fn visit_u128<E: Error>(self, value: u128) -> Result<(), E> {
        self.0.push_str(&value.to_string());
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.0.push_str("null");
        Ok(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.0.push('[');
        while elements.next_element_seed(Writer(self.0))?.is_some() {
            self.0.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.0.push('{');
        while let Some(key) = members.next_key::<Option<String>>()? {
            self.0.push_str(&format!("{}:", json!(key.as_deref().unwrap_or("null"))));
            members.next_value_seed(Writer(self.0))?;
            self.0.push(',');
        }
        self.close('}');
        Ok(())
    }
}
