//! Where the server is, as its users see it.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, Uri};
use ipnet::IpNet;
use url::Url;

use crate::model::access::visit::UI_ROOT;

/// Paths that start like this are never stripped, even if the sub-path is `/api` or `/settings`.
const ROOTS: [&str; 2] = ["/api/v1/", UI_ROOT];

#[derive(Clone)]
pub struct Site(Arc<Address>);

pub struct Address {
    /// Scheme, host and port.
    pub origin: String,
    /// The sub-path, such as `/hooks`, or empty.
    pub base_path: String,
    /// Whether users come over HTTPS.
    pub secure: bool,
    /// Those that may frame the portal.
    pub embed_origins: Vec<String>,
    trusted_proxies: Vec<IpNet>,
}

impl Deref for Site {
    type Target = Address;

    fn deref(&self) -> &Address {
        &self.0
    }
}

impl Site {
    pub fn new(public_url: &Url, trusted_proxies: Vec<IpNet>, embed_origins: Vec<String>) -> Self {
        Self(Arc::new(Address {
            origin: public_url.origin().ascii_serialization(),
            base_path: public_url.path().trim_end_matches('/').into(),
            secure: public_url.scheme() == "https",
            embed_origins,
            trusted_proxies,
        }))
    }

    /// Without a trailing slash.
    pub fn public_url(&self) -> String {
        format!("{}{}", self.origin, self.base_path)
    }

    /// Drops the sub-path, if the proxy kept it, and a trailing slash.
    pub(super) fn normalise<B>(&self, mut request: Request<B>) -> Request<B> {
        let given = request.uri().path();
        let is_root = ROOTS.iter().any(|root| given.starts_with(root));
        let path = match given.strip_prefix(&self.base_path) {
            Some("") => "/",
            Some(rest) if rest.starts_with('/') && !is_root => rest,
            _ => given,
        };
        let path = path.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(path);
        if path != given {
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            if let Ok(uri) = format!("{path}{query}").parse::<Uri>() {
                *request.uri_mut() = uri;
            }
        }
        request
    }

    /// The last address in the chain of proxies that is not a trusted one.
    pub(super) fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lists = headers.get_all("x-forwarded-for").into_iter().rev();
        let mut hops = lists.flat_map(|list| list.to_str().unwrap_or_default().rsplit(','));
        let mut client = peer.to_canonical();
        while self.trusted_proxies.iter().any(|network| network.contains(&client))
            && let Some(earlier) = hops.next().and_then(hop_address)
        {
            client = earlier.to_canonical();
        }
        client
    }
}

/// Some proxies add the caller's port, as in `192.0.2.7:51234` and `[2001:db8::7]:51234`.
fn hop_address(hop: &str) -> Option<IpAddr> {
    let hop = hop.trim();
    let with_port = hop.parse::<SocketAddr>().map(|address| address.ip());
    with_port.or_else(|_| hop.trim_matches(['[', ']']).parse()).ok()
}
