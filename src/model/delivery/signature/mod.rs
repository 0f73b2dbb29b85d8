//! The signatures and other headers of a request. The headers follow from what an attempt stores, so they can be shown again.

mod extra;
mod key_pair;
mod list;
pub mod names;
mod secret;

use std::fmt::{self, Write};

use bytes::BytesMut;
use data_encoding::HEXLOWER;
use ureq::http::header::{CONTENT_TYPE, USER_AGENT};
use ureq::http::{HeaderName, HeaderValue};

pub use self::extra::{Extra, ExtraScheme, ExtraSignature, ExtraSignatures, Message};
pub use self::key_pair::KeyPair;
pub use self::list::{Scheme, Signature, Signatures};
use self::names::*;
pub use self::secret::Secret;
use crate::model::branding::OWN_USER_AGENT;
use crate::model::id::{DeliveryId, EventId, SigningKeyId};
use crate::model::subscription::Settings;
use crate::model::subscription::headers::CustomHeaders;

/// A signature of the body and its key's id: the current key's, then the previous key's. Receivers compare these values whole, so
/// none can be a list.
static BODY_HEADERS: [(&HeaderName, &HeaderName); 2] =
    [(&SIGNATURE, &KEY_ID), (&PREVIOUS_SIGNATURE, &PREVIOUS_KEY_ID)];

/// `keys` starts with the current one.
pub fn sign<'a>(
    keys: impl Iterator<Item = (SigningKeyId, &'a Secret)> + Clone,
    event_id: EventId,
    unix_seconds: i64,
    body: &[u8],
) -> Signatures {
    let mut list = Signatures::default();
    for (id, secret) in keys.clone().take(BODY_HEADERS.len()) {
        let bytes = &secret.sign_body(body);
        list.push(Signature { scheme: Scheme::Body, key_id: Some(id), bytes });
    }
    let lead_in = format!("{event_id}.{unix_seconds}.");
    // A secret may give two keys. Each secret's first goes before any second, so the previous secret's signature is always second.
    for reading in 0..2 {
        for bytes in
            keys.clone().filter_map(|(_, secret)| secret.sign_standard(reading, &lead_in, body))
        {
            list.push(Signature { scheme: Scheme::Standard, key_id: None, bytes: &bytes });
        }
    }
    list
}

/// What an attempt's headers are made from. It is all stored, so that they can be shown again later.
#[derive(Clone, Copy, Debug)]
pub struct SignedAttempt<'a> {
    pub settings: &'a Settings,
    pub event_id: EventId,
    pub delivery_id: DeliveryId,
    pub attempt_number: u32,
    pub unix_seconds: i64,
    pub test: bool,
    pub signatures: &'a Signatures,
}

/// None if a custom header takes its place.
pub fn user_agent(custom: &CustomHeaders) -> Option<(HeaderName, HeaderValue)> {
    custom
        .iter()
        .all(|(name, _)| name != USER_AGENT)
        .then(|| (USER_AGENT, HeaderValue::from_static(OWN_USER_AGENT)))
}

impl SignedAttempt<'_> {
    /// Every header but `Host` and `Content-Length`.
    pub fn headers(&self, custom: &CustomHeaders) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::with_capacity(16);
        headers.push((CONTENT_TYPE, self.settings.sent_content_type()));
        headers.extend(user_agent(custom));
        // The values share one allocation.
        let mut values = BytesMut::with_capacity(512);
        let mut add = |name: &HeaderName, text: fmt::Arguments| {
            values.write_fmt(text).expect("a buffer takes any text");
            let value = HeaderValue::from_maybe_shared(values.split().freeze())
                .expect("ids and digests are ASCII");
            headers.push((name.clone(), value));
        };
        if let Some(current) = self.signatures.of(Scheme::Body).next() {
            add(&WEBHOOK_SIGNATURE, format_args!("{}", HEXLOWER.encode_display(current.bytes)));
        }
        for (signature, (name, id_name)) in self.signatures.of(Scheme::Body).zip(BODY_HEADERS) {
            add(name, format_args!("sha256={}", HEXLOWER.encode_display(signature.bytes)));
            if let Some(id) = signature.key_id {
                add(id_name, format_args!("{id}"));
            }
        }
        add(&EVENT_ID, format_args!("{}", self.event_id));
        add(&DELIVERY_ID, format_args!("{}", self.delivery_id));
        add(&ATTEMPT_NUMBER, format_args!("{}", self.attempt_number));
        add(&STANDARD_ID, format_args!("{}", self.event_id));
        add(&STANDARD_TIMESTAMP, format_args!("{}", self.unix_seconds));
        let extras = &self.settings.extra_signatures;
        let schemes: &[Scheme] = if extras.iter().any(Extra::joins_standard) {
            &[Scheme::Standard, Scheme::Ed25519]
        } else {
            &[Scheme::Standard]
        };
        add(&STANDARD_SIGNATURE, format_args!("{}", self.signatures.standard_list(schemes)));
        extras.iter().for_each(|extra| extra.add_headers(self, &mut add));
        if self.test {
            add(&TEST, format_args!("true"));
        }
        headers.extend(custom.iter().map(|(name, value)| (name.clone(), value.clone())));
        headers
    }
}

#[cfg(test)]
mod tests {
    use standardwebhooks::Webhook;
    use ureq::http::HeaderMap;

    use super::*;

    const BODY: &[u8] = "{\"a\":\"ñ\"}".as_bytes();

    fn headers(secrets: &[&Secret], custom: &CustomHeaders) -> HeaderMap {
        // The outside library checks the time against the real clock.
        let (event_id, unix_seconds) = (EventId::from((1, 2)), jiff::Timestamp::now().as_second());
        let keys = secrets.iter().map(|&secret| ((3, -4).into(), secret));
        let signatures = &sign(keys, event_id, unix_seconds, BODY);
        let signed = SignedAttempt {
            settings: &Settings::default(),
            event_id,
            delivery_id: (5, 6).into(),
            attempt_number: 1,
            unix_seconds,
            test: true,
            signatures,
        };
        HeaderMap::from_iter(signed.headers(custom))
    }

    #[test]
    fn both_keys_of_a_rotation_verify_with_outside_code() {
        let (new, old) = (Secret::generate(), Secret::parse("moved from elsewhere").unwrap());
        let headers = headers(&[&new, &old], &CustomHeaders::default());
        Webhook::new(new.expose()).unwrap().verify(BODY, &headers).unwrap();
        Webhook::from_bytes(old.expose().into()).unwrap().verify(BODY, &headers).unwrap();
        assert!(Webhook::new(Secret::generate().expose()).unwrap().verify(BODY, &headers).is_err());

        let hex = |secret: &Secret| {
            let key =
                aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, secret.expose().as_bytes());
            HEXLOWER.encode(aws_lc_rs::hmac::sign(&key, BODY).as_ref())
        };
        assert_eq!(headers["x-webhook-signature"], hex(&new));
        assert_eq!(headers["x-signature"], format!("sha256={}", hex(&new)));
        assert_eq!(headers["x-signature-previous"], format!("sha256={}", hex(&old)));
    }

    #[test]
    fn only_the_user_agent_can_be_replaced() {
        let secrets = [&Secret::generate(), &Secret::generate()];
        for name in headers(&secrets, &CustomHeaders::default()).keys() {
            let custom =
                CustomHeaders::parse([(name.as_str().to_uppercase(), "mine".into())].into(), None);
            assert_eq!(custom.is_ok(), name == USER_AGENT, "{name}");
            if let Ok(custom) = custom {
                let headers = headers(&secrets, &custom);
                assert_eq!(Vec::from_iter(headers.get_all(name)), ["mine"]);
            }
        }
    }

    #[test]
    fn one_keys_signatures_are_stored_in_82_bytes() {
        let list =
            sign([((3, -4).into(), &Secret::generate())].into_iter(), (1, 2).into(), 0, BODY);
        assert_eq!(list.to_bytes().len(), 82);
    }
}
