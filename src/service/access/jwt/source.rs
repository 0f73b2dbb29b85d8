//! Where an issuer's keys come from: a file, or OpenID discovery. URLs inside a token are never used.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use ureq::Agent;
use url::Url;

use super::IssuerConfig;
use super::keys::{Key, read_set};
use crate::engine::egress;
use crate::model::branding::OWN_USER_AGENT;
use crate::model::subscription::address::is_loopback_host;

/// For each of the two requests.
const TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub enum Source {
    File(PathBuf),
    Discovery { issuer: String, agent: Agent },
}

#[derive(Deserialize)]
struct Discovered {
    issuer: String,
    jwks_uri: String,
}

impl Source {
    pub fn new(config: &IssuerConfig) -> Result<Self> {
        if let Some(path) = &config.jwks_file {
            let file = Self::File(path.clone());
            let path = path.display();
            ensure!(!file.fetch()?.is_empty(), "--jwks-file {path} holds no public signing key");
            return Ok(file);
        }
        ensure!(
            is_https(&config.issuer) || is_loopback(&config.issuer),
            "--jwt-issuer must be an https URL, or on this machine; for any other issuer give its keys with --jwks-file"
        );
        let options = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(0)
            .user_agent(OWN_USER_AGENT);
        let agent = egress::agent(options.build(), config.ca_file.as_deref())?;
        Ok(Self::Discovery { issuer: config.issuer.clone(), agent })
    }

    pub fn fetch(&self) -> Result<Vec<Key>> {
        match self {
            Self::File(path) => {
                let read = || -> Result<_> { Ok(read_set(&std::fs::read_to_string(path)?)?) };
                read().with_context(|| {
                    format!("cannot read a JWK set from --jwks-file {}", path.display())
                })
            }
            Self::Discovery { issuer, agent } => {
                let address =
                    format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
                let document = get(agent, &address).context("OpenID discovery failed")?;
                let Discovered { issuer: named, jwks_uri } = serde_json::from_str(&document)
                    .context("the discovery document is not valid")?;
                ensure!(named == *issuer, "the discovery document is for the issuer {named:?}");
                let is_safe = is_https(&jwks_uri) || is_loopback(issuer) && is_loopback(&jwks_uri);
                ensure!(is_safe, "the discovery document's jwks_uri is not https");
                read_set(&get(agent, &jwks_uri).context("jwks_uri failed")?)
                    .context("jwks_uri is not a JWK set")
            }
        }
    }
}

fn get(agent: &Agent, address: &str) -> Result<String> {
    let mut answer = agent.get(address).header("accept", "application/json").call()?;
    ensure!(answer.status().is_success(), "the answer was {}", answer.status());
    Ok(answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?)
}

fn is_https(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| url.scheme() == "https")
}

/// Plain HTTP is allowed only on loopback, where nobody can tamper with the keys in transit.
fn is_loopback(address: &str) -> bool {
    Url::parse(address)
        .is_ok_and(|url| url.scheme() == "http" && url.host_str().is_some_and(is_loopback_host))
}
