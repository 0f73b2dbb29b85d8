//! Why an attempt got no answer, in plain words that never hold a target's path or query, or any credentials.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustls::{AlertDescription as Alert, CertificateError};

use crate::model::delivery::cause::Cause;
use crate::model::subscription::address::Refusal;

/// What is waited for once the whole request has been written.
pub const ANSWER: &str = "an answer";
pub const READING: &str = "the request to be read";

const CIPHERS: &str = "It needs TLS 1.3, or TLS 1.2 with ECDHE and either AES-GCM or ChaCha20: CBC ciphers and older versions are not offered";
const NOT_TRUSTED: &str =
    "give it in the subscription's tls.caCertificate, or the server's --ca-file";

#[derive(Debug)]
pub enum Failure {
    Blocked(Refusal),
    Lookup {
        host: String,
        cause: Arc<io::Error>,
    },
    /// With what was being waited for.
    Timeout(&'static str),
    Connection(io::Error),
    Tls(rustls::Error),
    /// The peer turned down every version and cipher that was offered.
    NoCommonCipher,
    /// Some peers do that by hanging up.
    ClosedAtHello,
    NotHttp(String),
    /// The proxy could not be reached.
    Proxy(Box<Failure>),
    ProxyRefused(u16),
    ProxyForbids {
        port: u16,
    },
    /// There is no OAuth token. Every attempt that waited for it has the same cause.
    Token(Arc<Failure>),
    /// What is wrong with a token endpoint's answer.
    NoGrant(String),
    /// The receiver cannot have seen the request, so it may be sent again.
    ClosedWhileIdle,
}

impl Failure {
    pub fn from_io(error: io::Error, awaited: &'static str) -> Self {
        match error.downcast::<rustls::Error>() {
            Ok(error) => Self::Tls(error),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Self::Timeout(awaited),
            Err(error) => Self::Connection(error),
        }
    }

    /// What it means, when it ends a handshake that early.
    pub fn before_a_cipher_was_agreed(self) -> Self {
        use io::ErrorKind::{ConnectionReset, UnexpectedEof};
        use rustls::Error::{AlertReceived, PeerIncompatible};
        match self {
            Self::Tls(
                AlertReceived(
                    Alert::HandshakeFailure | Alert::InsufficientSecurity | Alert::ProtocolVersion,
                )
                | PeerIncompatible(_),
            ) => Self::NoCommonCipher,
            Self::Connection(error) if matches!(error.kind(), ConnectionReset | UnexpectedEof) => {
                Self::ClosedAtHello
            }
            other => other,
        }
    }

    pub fn is_timeout(&self) -> bool {
        match self {
            Self::Proxy(cause) => cause.is_timeout(),
            Self::Token(cause) => cause.is_timeout(),
            other => matches!(other, Self::Timeout(_)),
        }
    }

    /// Whether time ran out before the receiver could have had the whole request.
    pub fn is_timeout_before_sending(&self) -> bool {
        self.is_timeout() && !matches!(self, Self::Timeout(ANSWER))
    }

    /// Whether it came before there was a connection on which to send the request.
    pub fn is_unreachable(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
        match self {
            Self::Connection(error) => {
                matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable)
            }
            Self::Timeout(ANSWER | READING) | Self::NotHttp(_) | Self::ClosedWhileIdle => false,
            _ => true,
        }
    }

    /// Whether this machine ran out of files, memory or threads.
    pub fn is_own_fault(&self) -> bool {
        let error = match self {
            Self::Proxy(cause) => return cause.is_own_fault(),
            Self::Token(cause) => return cause.is_own_fault(),
            Self::Connection(error) => error,
            Self::Lookup { cause, .. } => &**cause,
            _ => return false,
        };
        let shortages = [Errno::MFILE, Errno::NFILE, Errno::NOBUFS, Errno::NOMEM, Errno::AGAIN];
        Errno::from_io_error(error).is_some_and(|errno| shortages.contains(&errno))
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Blocked(_) => Cause::BlockedAddress,
            Self::Lookup { .. } => Cause::Dns,
            Self::Timeout(_) => Cause::Timeout,
            Self::Connection(_) | Self::NotHttp(_) | Self::ClosedWhileIdle => Cause::Connection,
            Self::Tls(_) | Self::NoCommonCipher | Self::ClosedAtHello => Cause::Tls,
            Self::Proxy(_) | Self::ProxyRefused(_) | Self::ProxyForbids { .. } => Cause::Proxy,
            Self::Token(_) | Self::NoGrant(_) => Cause::Token,
        }
    }

    pub fn describe(&self, timeout: Duration) -> String {
        self.describe_at("the receiver", timeout)
    }

    fn describe_at(&self, peer: &str, timeout: Duration) -> String {
        match self {
            Self::Blocked(refusal) => format!("blocked address: the URL {}", refusal.explain()),
            Self::Lookup { host, cause } => {
                let cause = cause.to_string().replace("failed to lookup address information: ", "");
                format!("name look-up failed for {host}: {cause}")
            }
            Self::Timeout(awaited) => {
                format!("timeout after {} s, waiting for {awaited}", timeout.as_secs_f32())
            }
            Self::Connection(error) => match error.kind() {
                io::ErrorKind::ConnectionRefused => {
                    "connection refused: nothing is listening on that port".into()
                }
                io::ErrorKind::UnexpectedEof => {
                    format!("connection closed by {peer} before it answered")
                }
                io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => {
                    format!("connection reset by {peer} before it answered")
                }
                _ => format!("connection failed: {error}"),
            },
            Self::Tls(rustls::Error::InvalidCertificate(error)) => {
                format!("certificate not accepted: {}", describe_certificate(error))
            }
            Self::Tls(rustls::Error::InvalidMessage(_)) => {
                format!("connection failed: {peer} does not speak TLS on that port")
            }
            Self::Tls(rustls::Error::AlertReceived(alert)) => describe_alert(*alert, peer),
            Self::Tls(error) => format!("connection failed in TLS: {error}"),
            Self::NoCommonCipher => format!(
                "connection failed in TLS: {peer} has no cipher in common with Hookwell. {CIPHERS}"
            ),
            Self::ClosedAtHello => format!(
                "connection closed by {peer} at the start of the TLS handshake, as when there is no cipher in common. {CIPHERS}"
            ),
            Self::NotHttp(cause) => {
                format!("connection made, but the answer is not valid HTTP: {cause}")
            }
            Self::Proxy(cause) => {
                format!(
                    "the proxy could not be reached: {}",
                    cause.describe_at("the proxy", timeout)
                )
            }
            Self::ProxyRefused(407) => {
                "connection refused by the proxy (407): check the credentials in --proxy".into()
            }
            Self::ProxyForbids { port } => format!(
                "connection refused by the proxy (403): it must allow CONNECT to this host on port {port}, and Squid allows only its \
                 SSL_ports. The operator can add the port there, or name the network in --no-proxy"
            ),
            Self::Token(cause) => {
                format!("the token endpoint failed: {}", cause.describe_at("it", timeout))
            }
            Self::NoGrant(fault) => fault.clone(),
            Self::ProxyRefused(status) => {
                format!("connection through the proxy failed: the proxy replied {status}")
            }
            Self::ClosedWhileIdle => format!("connection closed by {peer} while idle"),
        }
    }
}

/// Once a cipher is agreed, these alerts are about the client's certificate.
fn describe_alert(alert: Alert, peer: &str) -> String {
    let fault = match alert {
        Alert::CertificateRequired => {
            "requires a client certificate: give one in the subscription's tls"
        }
        Alert::CertificateExpired => "says that the client certificate has expired",
        Alert::CertificateRevoked => "says that the client certificate is revoked",
        Alert::UnknownCA => {
            "does not know the issuer of the client certificate, which may lack its intermediates"
        }
        Alert::HandshakeFailure
        | Alert::BadCertificate
        | Alert::CertificateUnknown
        | Alert::UnsupportedCertificate
        | Alert::DecryptError
        | Alert::AccessDenied => {
            "refused the handshake, as when a client certificate is missing or not accepted"
        }
        _ => "refused the handshake",
    };
    format!("connection failed in TLS: {peer} {fault} ({alert:?})")
}

fn describe_certificate(error: &CertificateError) -> String {
    const NO_NAMES: &str = "it lists no host names; issue it again with a subjectAltName";
    match error {
        CertificateError::UnknownIssuer => {
            format!(
                "its issuer is unknown. The whole chain must be sent; if the authority is a private one, {NOT_TRUSTED}"
            )
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "it has expired".into()
        }
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "it is not valid yet".into()
        }
        CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            NO_NAMES.into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "it is for another host name".into()
        }
        CertificateError::Other(cause) => match cause.to_string().as_str() {
            "CaUsedAsEndEntity" => {
                format!("it is self-signed or an authority's own. To trust it, {NOT_TRUSTED}")
            }
            "UnsupportedCertVersion" => NO_NAMES.into(),
            other => other.into(),
        },
        other => other.to_string(),
    }
}
