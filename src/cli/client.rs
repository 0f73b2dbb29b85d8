//! The API client of the commands. It falls back on the local admin key only for a loopback URL.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use ureq::AsSendBody;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use url::Url;

use crate::app::{DEFAULT_DATA_DIR, key_variable};
use crate::engine::egress;
use crate::model::subscription::address::is_loopback_host;
use crate::store::data_dir::ADMIN_KEY;

/// Longer than the longest wait that a command asks the server for.
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: u64 = 512 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerOptions {
    /// The server's address, with its sub-path if it has one
    #[arg(long, env = "HOOKWELL_URL", default_value = "http://127.0.0.1:8470", value_parser = server_url)]
    url: Url,
    /// PEM certificates to trust, in addition to the system's
    #[arg(long, env = "HOOKWELL_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ClientOptions {
    #[command(flatten)]
    pub server: ServerOptions,
    /// A file that holds the API key [default: the key in HOOKWELL_KEY; else, for a server on
    /// this machine, HOOKWELL_ADMIN_KEY or admin.key]
    #[arg(long, env = "HOOKWELL_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Where a server on this machine keeps its admin.key
    #[arg(long, env = "HOOKWELL_DATA_DIR", value_name = "DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
    /// The organisation to act in, for a key that reaches several
    #[arg(long, env = "HOOKWELL_ORGANISATION", value_name = "ID")]
    organisation: Option<HeaderValue>,
}

pub fn server_url(text: &str) -> Result<Url, &'static str> {
    let plain =
        |url: &Url| url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    (Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && plain(url)))
        .ok_or("give it as http://HOST:PORT or https://HOST/PATH")
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback_host)
}

impl ServerOptions {
    /// Another server, with the same trust.
    pub fn at(&self, url: Url) -> Self {
        Self { url, ca_file: self.ca_file.clone() }
    }

    pub fn bearing(&self, key: &str) -> Result<Client> {
        let mut client = self.client(TIMEOUT)?;
        let bearer = HeaderValue::try_from(format!("Bearer {key}"));
        client.headers.insert("authorization", bearer.context("the key must be one line of text")?);
        Ok(client)
    }

    /// A client that carries no key.
    pub fn client(&self, timeout: Duration) -> Result<Client> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback(&self.url)))
            .timeout_connect(Some(Duration::from_secs(10)))
            .timeout_global(Some(timeout))
            .user_agent(concat!("hookwell-cli/", env!("CARGO_PKG_VERSION")));
        let agent = egress::agent(config.build(), self.ca_file.as_deref())?;
        let base = self.url.as_str().trim_end_matches('/').to_owned();
        Ok(Client { agent, base, headers: HeaderMap::new() })
    }
}

impl ClientOptions {
    pub fn client(&self) -> Result<Client> {
        let mut client = self.server.bearing(&self.key()?)?;
        if let Some(organisation) = &self.organisation {
            client.headers.insert("x-organisation-id", organisation.clone());
        }
        Ok(client)
    }

    /// The key that the user gave, with no falling back on the admin key.
    pub fn given_key(&self) -> Result<Option<String>> {
        match &self.key_file {
            Some(path) => read_key(path).map(Some),
            None => variable("HOOKWELL_KEY"),
        }
    }

    pub fn key(&self) -> Result<String> {
        if let Some(key) = self.given_key()? {
            Ok(key)
        } else if !is_loopback(&self.server.url) {
            bail!("no key for {}: set HOOKWELL_KEY, or pass --key-file", self.server.url)
        } else if let Some(key) = variable("HOOKWELL_ADMIN_KEY")? {
            Ok(key)
        } else {
            read_key(&self.data_dir.join(ADMIN_KEY))
                .context("no key: set HOOKWELL_KEY, or pass --key-file or the server's --data-dir")
        }
    }
}

fn variable(name: &str) -> Result<Option<String>> {
    Ok(key_variable(name)?.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()))
}

fn read_key(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim().to_owned())
}

pub struct Client {
    agent: ureq::Agent,
    base: String,
    headers: HeaderMap,
}

pub type Reply = ureq::http::Response<Vec<u8>>;

impl Client {
    pub fn add_header(&mut self, name: &HeaderName, value: HeaderValue) {
        self.headers.insert(name.clone(), value);
    }

    pub fn get(&self, path: &str) -> Result<Reply, Failure> {
        self.call(Method::GET, path, ())
    }

    pub fn post(&self, path: &str, json: &[u8]) -> Result<Reply, Failure> {
        self.call(Method::POST, path, json)
    }

    pub fn call(
        &self,
        method: Method,
        path: &str,
        body: impl AsSendBody,
    ) -> Result<Reply, Failure> {
        let exchange = || {
            let mut request =
                Request::builder().method(method).uri(format!("{}{path}", self.base)).body(body)?;
            *request.headers_mut() = self.headers.clone();
            let (head, body) = self.agent.run(request)?.into_parts();
            let body = body.into_with_config().limit(MAX_REPLY_BYTES).read_to_vec()?;
            Ok(Reply::from_parts(head, body))
        };
        let reply = exchange().map_err(|cause| Failure::unanswered(&self.base, cause))?;
        if reply.status().is_success() { Ok(reply) } else { Err(Failure::refusal(&reply)) }
    }
}

pub fn json<'a, T: Deserialize<'a>>(reply: &'a Reply) -> Result<T> {
    serde_json::from_slice(reply.body()).context("the reply is not Hookwell's: check --url")
}

pub fn number_header(reply: &Reply, name: &str) -> Option<u64> {
    reply.headers().get(name)?.to_str().ok()?.parse().ok()
}

/// A message can quote the input, whose control characters must not reach the terminal.
pub fn printable(message: &str) -> String {
    message.replace(char::is_control, " ")
}

#[derive(Debug)]
pub struct Failure {
    /// None if there was no answer: the request may or may not have taken effect.
    pub status: Option<u16>,
    pub message: String,
    /// The fields at fault, as the server wrote them.
    pub details: BTreeMap<String, String>,
    /// None if waiting cannot help.
    retry_after: Option<Duration>,
}

impl Failure {
    fn unanswered(server: &str, cause: ureq::Error) -> Self {
        let is_untrusted = cause.to_string().contains("certificate");
        let (problem, advice) = if is_untrusted {
            ("cannot trust", "pass its certificate, or its authority's, with --ca-file")
        } else {
            ("no answer from", "check that `hookwell serve` runs there, or pass --url")
        };
        let message = format!("{problem} {server} ({cause}): {advice}");
        Self {
            status: None,
            message,
            details: BTreeMap::new(),
            retry_after: (!is_untrusted).then_some(Duration::ZERO),
        }
    }

    fn refusal(reply: &Reply) -> Self {
        // A proxy's refusal has another shape.
        let (status, body) = (reply.status(), json::<Value>(reply).unwrap_or_default());
        // The last two are the Svix API's.
        let said = [&body["error"]["message"], &body["detail"], &body["detail"][0]["msg"]];
        let message =
            match (said.into_iter().find_map(Value::as_str), reply.headers().get("location")) {
                (Some(message), _) => printable(message),
                (None, Some(address)) => {
                    format!("the server redirects to {address:?}: correct --url")
                }
                (None, None) => format!("the server answered {status}"),
            };
        let message = if status == StatusCode::UNAUTHORIZED {
            format!("{message} Give a key of this server in HOOKWELL_KEY or --key-file.")
        } else {
            message.replace("X-Organisation-ID", "--organisation")
        };
        // A batch that is larger than a minute's limit can never pass.
        let is_at_fault = body["error"]["details"].is_object();
        let retry_after = (matches!(status.as_u16(), 408 | 429 | 502..=504) && !is_at_fault)
            .then(|| Duration::from_secs(number_header(reply, "retry-after").unwrap_or(0)));
        let details = Deserialize::deserialize(&body["error"]["details"]).unwrap_or_default();
        Self { status: Some(status.as_u16()), message, details, retry_after }
    }

    /// How long to wait before trying again, if that can help. `tries` have failed before this one.
    pub fn pause(&self, tries: u32) -> Option<Duration> {
        let backoff = Duration::from_millis(250 << tries.min(5));
        Some(self.retry_after?.clamp(backoff, Duration::from_secs(60)))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_does_not_help_with_a_certificate() {
        let pause = |cause: std::io::Error| Failure::unanswered("server", cause.into()).pause(0);
        let untrusted = rustls::Error::from(rustls::CertificateError::UnknownIssuer);
        assert_eq!(pause(std::io::Error::other(untrusted)), None);
        assert!(pause(std::io::ErrorKind::ConnectionRefused.into()).is_some());
    }
}
