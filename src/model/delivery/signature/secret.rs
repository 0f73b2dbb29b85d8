//! A signing secret. Standard Webhooks libraries decode a secret while other receivers take its text, so one that can be read
//! both ways signs both ways.

use std::sync::{Arc, LazyLock};

use data_encoding::{BASE64, BASE64_NOPAD, Encoding};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::model::access::token::random_bytes;
use crate::model::limits::SECRET_CHARS;

const WEAK_BELOW: usize = 16;
const PREFIX: &str = "whsec_";

/// As Python's library reads it: the unused bits of the last character may be anything.
static LENIENT_BASE64: LazyLock<Encoding> = LazyLock::new(|| {
    let mut rules = BASE64_NOPAD.specification();
    rules.check_trailing_bits = false;
    rules.encoding().expect("it is base64 with one check less")
});

#[derive(Clone, derive_more::Debug)]
#[debug("Secret(..)")]
pub struct Secret(Arc<Keys>);

struct Keys {
    text: String,
    /// Keyed with the text.
    literal: Hmac<Sha256>,
    /// One or two readings, for Standard Webhooks.
    standard: Vec<Hmac<Sha256>>,
}

impl Secret {
    pub fn generate() -> Self {
        Self::stored(format!("{PREFIX}{}", BASE64.encode(&random_bytes::<32>())))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.chars().nth(SECRET_CHARS).is_some() {
            return Err(format!("must have 1 to {SECRET_CHARS} characters"));
        }
        // These come with pasting, and would make every signature differ from the receiver's.
        if text.trim() != text || text.contains(char::is_control) {
            return Err("must have no control character, and no space at either end".into());
        }
        Ok(Self::stored(text.into()))
    }

    /// One that was accepted before, whatever the rules for input are now.
    pub fn stored(text: String) -> Self {
        let keyed = |key: &[u8]| Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        let literal = keyed(text.as_bytes());
        let standard = match decode(&text, &LENIENT_BASE64) {
            None => vec![literal.clone()],
            Some(key) if is_only_decoded(&text) => vec![keyed(&key)],
            Some(key) => vec![literal.clone(), keyed(&key)],
        };
        Self(Arc::new(Keys { text, literal, standard }))
    }

    pub fn expose(&self) -> &str {
        &self.0.text
    }

    /// A consumer sends it in a header, and anyone who guesses it can read the events.
    pub fn check_as_token(&self) -> Result<(), String> {
        if self.weakness().is_some() || !self.expose().is_ascii() {
            return Err(format!(
                "must have at least {WEAK_BELOW} characters, all of them ASCII, since it is the token for pulling"
            ));
        }
        Ok(())
    }

    pub fn weakness(&self) -> Option<String> {
        (self.0.text.chars().count() < WEAK_BELOW)
            .then(|| format!("The secret is shorter than {WEAK_BELOW} characters, so it could be guessed: rotate it."))
    }

    /// How to pass it to a Standard Webhooks library, unless they all take it as it is. Rust's and JavaScript's are strict.
    pub fn library_advice(&self) -> Option<String> {
        let text = self.expose();
        let is_exact = BASE64.decode(without_prefix(text).as_bytes()).is_ok();
        if is_exact && decode(text, &BASE64_NOPAD).is_some() {
            return None;
        }
        let remedy = if is_only_decoded(text) {
            "pad the part after whsec_ with = to the next multiple of four characters"
        } else {
            "give them whsec_ followed by the base64 of the secret's whole text"
        };
        Some(format!(
            "Standard Webhooks libraries may refuse this secret, since it is not exact base64: {remedy}."
        ))
    }

    pub(super) fn sign_body(&self, body: &[u8]) -> [u8; 32] {
        self.sign_after("", body)
    }

    pub(super) fn sign_after(&self, lead_in: &str, body: &[u8]) -> [u8; 32] {
        self.0
            .literal
            .clone()
            .chain_update(lead_in)
            .chain_update(body)
            .finalize()
            .into_bytes()
            .into()
    }

    /// None if the secret has no such reading.
    pub(super) fn sign_standard(
        &self,
        reading: usize,
        lead_in: &str,
        body: &[u8],
    ) -> Option<[u8; 32]> {
        let keyed = self.0.standard.get(reading)?.clone();
        Some(keyed.chain_update(lead_in).chain_update(body).finalize().into_bytes().into())
    }
}

fn without_prefix(text: &str) -> &str {
    text.strip_prefix(PREFIX).unwrap_or(text)
}

/// None if the text encodes no key, which is no fault in a secret.
fn decode(text: &str, encoding: &Encoding) -> Option<Vec<u8>> {
    let key = encoding.decode(without_prefix(text).trim_end_matches('=').as_bytes());
    key.ok().filter(|key| !key.is_empty())
}

fn is_only_decoded(text: &str) -> bool {
    text.starts_with(PREFIX) && decode(text, &BASE64_NOPAD).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_supplied_secret_is_checked_and_never_shown_and_a_stored_one_is_not_checked() {
        for text in ["", " padded", "line\nbreak", &"x".repeat(257)] {
            assert!(Secret::parse(text).is_err());
            assert_eq!(Secret::stored(text.into()).expose(), text);
        }
        let weak = Secret::parse("fifteen letters").unwrap();
        assert!(weak.weakness().is_some() && Secret::generate().weakness().is_none());
        assert_eq!(format!("{weak:?}"), "Secret(..)");
    }
}
