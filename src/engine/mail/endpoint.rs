//! Reads `--smtp-url`. No error repeats any of it, since it holds a password.

use anyhow::{Context, Result, bail, ensure};
use lettre::transport::smtp::authentication::Credentials;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::model::subscription::address::is_loopback_host;

const FORM: &str = "--smtp-url must be written as smtp://user:password@host:587 or smtps://user:password@host:465, \
                    with any of / ? # @ % in the password percent-encoded";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// TLS from the first byte.
    Implicit,
    StartTls,
    /// Only on loopback, where nobody can listen or strip the offer.
    StartTlsIfOffered,
    None,
}

pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    pub credentials: Option<Credentials>,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self> {
        let url = Url::parse(text).ok();
        let url = url.filter(|url| ["", "/"].contains(&url.path()) && url.fragment().is_none());
        let url = url.context(FORM)?;
        let host = url.host_str().context(FORM)?.trim_matches(['[', ']']).to_ascii_lowercase();
        let (encryption, usual_port) = match (url.scheme(), url.query()) {
            ("smtps", None) => (Encryption::Implicit, 465),
            ("smtp", None) if is_loopback_host(&host) => (Encryption::StartTlsIfOffered, 587),
            ("smtp", None | Some("tls=required")) => (Encryption::StartTls, 587),
            ("smtp", Some("tls=none")) => (Encryption::None, 587),
            _ => bail!("{FORM}; only smtp:// takes an option, which is ?tls=required or ?tls=none"),
        };
        let decoded = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
        let user = decoded(url.username()).context(FORM)?;
        let password = decoded(url.password().unwrap_or_default()).context(FORM)?;
        ensure!(
            user.is_empty() == password.is_empty(),
            "--smtp-url must have both a user name and a password, or neither"
        );
        let credentials = (!user.is_empty()).then(|| Credentials::new(user, password));
        Ok(Self { host, port: url.port().unwrap_or(usual_port), encryption, credentials })
    }
}

#[cfg(test)]
mod tests {
    use super::Encryption::{Implicit, StartTls, StartTlsIfOffered};
    use super::*;

    #[test]
    fn only_loopback_or_a_plain_request_goes_without_tls() {
        for (url, host, port, encryption) in [
            ("smtp://u:p@mail.test", "mail.test", 587, StartTls),
            ("smtp://mail.test:25/", "mail.test", 25, StartTls),
            ("smtp://u:p@10.0.0.1", "10.0.0.1", 587, StartTls),
            ("smtp://u:p@localhost.mail.test", "localhost.mail.test", 587, StartTls),
            ("smtp://u:p@127.0.0.1.mail.test", "127.0.0.1.mail.test", 587, StartTls),
            ("smtp://localhost:p@mail.test", "mail.test", 587, StartTls),
            ("smtps://u:p@Mail.test", "mail.test", 465, Implicit),
            ("smtp://u:p@localhost:25", "localhost", 25, StartTlsIfOffered),
            ("smtp://[::1]:25", "::1", 25, StartTlsIfOffered),
            ("smtp://127.0.0.1?tls=required", "127.0.0.1", 587, StartTls),
            ("smtp://u:p@mail.test?tls=none", "mail.test", 587, Encryption::None),
        ] {
            let read = Endpoint::parse(url).unwrap();
            assert_eq!(
                (&*read.host, read.port, read.encryption),
                (host, port, encryption),
                "{url}"
            );
        }
    }

    #[test]
    fn no_error_repeats_the_password() {
        let pieces = [
            "smtp://",
            "smtps://",
            "u",
            ":",
            "hunter2",
            "@",
            "mail.test",
            "/",
            "?",
            "#",
            "%ff",
            "25",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let rest = (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]);
            let url = format!("smtp://u:hunter2{}", String::from_iter(rest));
            if let Err(error) = Endpoint::parse(&url) {
                assert!(!format!("{error:#}").contains("hunter2"), "{url}");
            }
        }
    }
}
