//! A subscription's own headers. Their values are secrets: only `exposed` and the wire show them.

use std::collections::BTreeMap;

use ureq::http::{HeaderName, HeaderValue};

use super::redaction::redact;
use crate::model::delivery::signature::names::OWN_HEADERS;
use crate::model::excerpt::quoted;
use crate::model::limits::{HEADER_NAME_CHARS, HEADER_VALUE_CHARS, HEADERS};

pub const MASK: &str = "********";

/// These describe the body or the connection, or are meant for a proxy.
const FRAMING: [&str; 13] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone, derive_more::Debug, Default, PartialEq, Eq)]
#[debug("{:?}", self.masked())]
pub struct CustomHeaders(Vec<Header>);

#[derive(Clone, PartialEq, Eq)]
struct Header {
    written_name: String,
    name: HeaderName,
    /// Printable ASCII.
    value: HeaderValue,
}

impl CustomHeaders {
    /// A value that is the mask stands for that header's value in `kept`.
    pub fn parse(given: BTreeMap<String, String>, kept: Option<&Self>) -> Result<Self, String> {
        if given.len() > HEADERS {
            return Err(format!("must have at most {HEADERS} headers"));
        }
        let mut headers = Self::default();
        for (written_name, value) in &given {
            let written_name = written_name.trim();
            let name = parse_name(written_name)?;
            if headers.get(&name).is_some() {
                return Err(format!("has {written_name} twice"));
            }
            let value = match value.trim() {
                MASK => kept.and_then(|kept| kept.get(&name)).cloned().ok_or_else(|| {
                    format!("needs the value of {written_name} again, as there is none that {MASK} can stand for here")
                })?,
                value => parse_value(written_name, value)?,
            };
            headers.0.push(Header { written_name: written_name.into(), name, value });
        }
        Ok(headers)
    }

    /// Reads stored headers without the rules for input. None if HTTP cannot carry one of them.
    pub fn stored(headers: BTreeMap<String, String>) -> Option<Self> {
        let headers = headers.iter().map(|(name, value)| Header::stored(name, value));
        headers.collect::<Option<_>>().map(Self)
    }

    /// The named headers, each with the mask for its value. A name that HTTP cannot carry was never sent, and is left out.
    pub fn masks<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.filter_map(|name| Header::stored(name, MASK)).collect())
    }

    /// Of names and values together.
    pub fn bytes(&self) -> usize {
        self.iter().map(|(name, value)| name.as_str().len() + value.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        self.0.iter().map(|header| (&header.name, &header.value))
    }

    pub fn masked(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|header| (header.written_name.clone(), MASK.into())).collect()
    }

    pub fn exposed(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|header| (header.written_name.clone(), header.text().into())).collect()
    }

    /// `text`, a receiver's answer, with a mask wherever it repeats a value.
    pub fn redact(&self, text: &str) -> String {
        redact(text, self.0.iter().map(|header| (header.name.as_str(), header.text())))
    }

    pub fn get(&self, name: &HeaderName) -> Option<&HeaderValue> {
        self.iter().find(|&(other, _)| other == name).map(|(_, value)| value)
    }
}

pub fn parse_name(written: &str) -> Result<HeaderName, String> {
    let name = written.parse::<HeaderName>().ok().filter(|_| written.len() <= HEADER_NAME_CHARS).ok_or_else(|| {
        // A whole `Name: value` line may have been pasted, so only what is surely a name is repeated.
        let start = written.split([':', ' ', '=']).next().unwrap_or_default();
        format!("has a name, starting {}, that is not 1 to {HEADER_NAME_CHARS} letters, digits and dashes", quoted(start))
    })?;
    if FRAMING.contains(&name.as_str()) || OWN_HEADERS.contains(&name.as_str()) {
        return Err(format!("must not have {written}, which Hookwell controls"));
    }
    Ok(name)
}

fn parse_value(name: &str, text: &str) -> Result<HeaderValue, String> {
    if text.len() > HEADER_VALUE_CHARS {
        return Err(format!("has a value for {name} of more than {HEADER_VALUE_CHARS} characters"));
    }
    sensitive(text)
        .ok_or_else(|| format!("has a value for {name} that is not one line of printable ASCII"))
}

/// A value that `Debug` does not show. None unless it is one line of ASCII.
pub fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}

impl Header {
    fn stored(name: &str, value: &str) -> Option<Self> {
        Some(Self { written_name: name.into(), name: name.parse().ok()?, value: sensitive(value)? })
    }

    fn text(&self) -> &str {
        self.value.to_str().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(all: &[(&str, &str)], kept: Option<&CustomHeaders>) -> Result<CustomHeaders, String> {
        let given = all.iter().map(|&(name, value)| (name.into(), value.into()));
        CustomHeaders::parse(given.collect(), kept)
    }

    #[test]
    fn the_mask_keeps_a_value() {
        let kept = parse(&[("X-Token", " hunter2 ")], None).unwrap();
        assert_eq!(CustomHeaders::parse(kept.masked(), Some(&kept)).unwrap(), kept);
        let respelt = parse(&[("x-token", MASK)], Some(&kept)).unwrap();
        assert_eq!(respelt.exposed()["x-token"], "hunter2");
        assert!(parse(&[("X-Other", MASK)], Some(&kept)).unwrap_err().contains("X-Other again"));
        assert!(!format!("{kept:?}").contains("hunter2"));
    }

    #[test]
    fn stored_headers_are_not_held_to_the_rules_for_input() {
        let stored =
            BTreeMap::from([("Webhook-Id".into(), "v".repeat(5000)), ("A".into(), MASK.into())]);
        assert_eq!(CustomHeaders::stored(stored.clone()).unwrap().exposed(), stored);
        assert_eq!(CustomHeaders::stored([("A".into(), "1\r\nB: 2".into())].into()), None);
    }

    #[test]
    fn refusals_repeat_no_value() {
        let long = "hunter2".repeat(600);
        for given in [
            ("hOsT", "hunter2"),
            ("A", "hunter2\r\nB: 1"),
            ("A", "hunter2é"),
            ("A: hunter2", ""),
            ("", "hunter2"),
            ("A", &long),
            ("X-TOKEN", "hunter2"),
        ] {
            assert!(!parse(&[given, ("x-token", "1")], None).unwrap_err().contains("hunter2"));
        }
        let header = |number| (format!("h{number}"), "v".into());
        let many = |count| CustomHeaders::parse((0..count).map(header).collect(), None);
        assert!(many(32).is_ok() && many(33).is_err());
    }

    #[test]
    fn echoes_are_masked_and_chance_matches_are_not() {
        let given = [("Authorization", "Bearer ab/cd+efgh12"), ("X-Pin", "1"), ("X-Env", "stage")];
        let headers = parse(&given, None).unwrap();
        for (answer, expected) in [
            ("got Bearer ab/cd+efgh12.", "got ********."),
            (
                r#"{"token":"ab\/cd+efgh12"} ?t=ab%2Fcd%2Befgh12"#,
                r#"{"token":"********"} ?t=********"#,
            ),
            ("é, cut at ab/cd+efg", "é, cut at ********"),
            (r#"{"count":1,"HTTP_X_PIN":"1"}"#, r#"{"count":1,"HTTP_X_PIN":"********"}"#),
            ("stage, backstage", "********, backstage"),
        ] {
            assert_eq!(headers.redact(answer), expected);
        }
    }
}
