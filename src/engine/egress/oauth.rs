//! The request for a token by client credentials (RFC 6749, section 4.4), and what its answer means.

use std::time::Duration;

use data_encoding::BASE64;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use ureq::http::{HeaderName, HeaderValue};
use url::form_urlencoded;

use super::outcome::Outcome;
use crate::model::branding::OWN_USER_AGENT;
use crate::model::excerpt::excerpt;
use crate::model::limits::ACCESS_TOKEN_BYTES;
use crate::model::subscription::credentials::{ClientAuth, OAuthClient};
use crate::model::subscription::headers::sensitive;
use crate::model::subscription::redaction::redact;
use crate::model::time::{DAY, HOUR};

/// Servers differ in how they decode an id and secret, and whether they do. All read the fewest escapes, with `%20` for a space, best.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const UNSTATED_LIFE: Duration = HOUR;
const LONGEST_LIFE: Duration = DAY;
const REASON_CHARS: usize = 300;

pub struct Grant {
    pub header: HeaderValue,
    pub life: Duration,
}

pub fn basic_header(username: &str, password: &str) -> HeaderValue {
    let pair = BASE64.encode(format!("{username}:{password}").as_bytes());
    sensitive(&format!("Basic {pair}")).expect("base64 is ASCII")
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn client_header(client: &OAuthClient) -> HeaderValue {
    basic_header(&escaped(&client.id), &escaped(&client.secret))
}

/// Its headers and body.
pub fn request(client: &OAuthClient) -> (Vec<(HeaderName, HeaderValue)>, String) {
    let mut headers = vec![
        (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
        (ACCEPT, HeaderValue::from_static("application/json")),
        (USER_AGENT, HeaderValue::from_static(OWN_USER_AGENT)),
    ];
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "client_credentials");
    form.extend_pairs(client.scope.iter().map(|scope| ("scope", scope)));
    form.extend_pairs(client.audience.iter().map(|audience| ("audience", audience)));
    match client.client_auth {
        ClientAuth::Basic => headers.push((AUTHORIZATION, client_header(client))),
        ClientAuth::Body => {
            form.append_pair("client_id", &client.id).append_pair("client_secret", &client.secret);
        }
    }
    (headers, form.finish())
}

/// An error repeats nothing of the answer but the reason that it gives for a refusal.
pub fn read_answer(client: &OAuthClient, answer: &Outcome) -> Result<Grant, String> {
    let text = String::from_utf8_lossy(&answer.body);
    let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let token = json["access_token"].as_str().filter(|token| !token.is_empty());
    let fault = match token {
        _ if answer.error.is_some() || token.is_none() && json["error"].is_string() => {
            return Err(refusal(client, answer, &json));
        }
        _ if !json.is_object() => "its answer is not a whole JSON object".into(),
        None => "its answer has no access_token".into(),
        Some(token) if token.len() > ACCESS_TOKEN_BYTES => {
            format!("its access_token is over {} KiB", ACCESS_TOKEN_BYTES >> 10)
        }
        Some(_) if needs_a_proof(&json["token_type"]) => "its token_type is not Bearer".into(),
        Some(token) => match sensitive(&format!("Bearer {token}")) {
            Some(header) => return Ok(Grant { header, life: life(&json["expires_in"]) }),
            None => "its access_token is not one line of printable ASCII".into(),
        },
    };
    Err(fault)
}

/// Servers have many names for a bearer token, so only the kinds that are surely something else are refused.
fn needs_a_proof(token_type: &Value) -> bool {
    token_type
        .as_str()
        .is_some_and(|kind| ["dpop", "mac", "pop"].contains(&&*kind.to_ascii_lowercase()))
}

/// Some servers give the number as a string.
fn life(expires_in: &Value) -> Duration {
    let seconds = expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok());
    seconds.map_or(UNSTATED_LIFE, |seconds| LONGEST_LIFE.min(Duration::from_secs(seconds as u64)))
}

fn refusal(client: &OAuthClient, answer: &Outcome, json: &Value) -> String {
    let said = [
        answer.error.as_deref().or(Some("refused")),
        json["error"].as_str(),
        json["error_description"].as_str(),
    ];
    let said = Vec::from_iter(said.into_iter().flatten()).join(": ");
    let (header, in_header) = (client_header(client), escaped(&client.secret));
    let secrets = [
        ("authorization", header.to_str().unwrap_or_default()),
        ("secret", &client.secret),
        ("secret", &in_header),
    ];
    let reason = excerpt(&redact(&said, secrets), REASON_CHARS).replace(char::is_control, " ");
    if answer.status == Some(401) || json["error"] == "invalid_client" {
        format!(
            "{}. Check the client's id and secret, or try the other clientAuth",
            reason.trim_end_matches('.')
        )
    } else {
        reason
    }
}
