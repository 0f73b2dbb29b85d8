//! An Ed25519 key pair. It owes nothing to the shared secret, so a receiver that holds both the secret and the public key still cannot sign.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair as _, Signature};
use data_encoding::BASE64;

use crate::model::access::token::random_bytes;

type Seed = [u8; 32];

/// Most are never used, so the pair is worked out from its seed at first use.
#[derive(Clone)]
pub struct KeyPair(Arc<(Seed, OnceLock<Ed25519KeyPair>)>);

impl KeyPair {
    pub fn generate() -> Self {
        Self(Arc::new((random_bytes(), OnceLock::new())))
    }

    /// None if the text is not what `expose` gave.
    pub fn stored(text: &str) -> Option<Self> {
        let seed = BASE64.decode(text.as_bytes()).ok()?.try_into().ok()?;
        Some(Self(Arc::new((seed, OnceLock::new()))))
    }

    pub fn expose(&self) -> String {
        BASE64.encode(&self.0.0)
    }

    /// As Standard Webhooks writes it.
    pub fn public_key(&self) -> String {
        format!("whpk_{}", BASE64.encode(self.pair().public_key().as_ref()))
    }

    pub(super) fn sign(&self, message: &[u8]) -> Signature {
        self.pair().sign(message)
    }

    fn pair(&self) -> &Ed25519KeyPair {
        let (seed, pair) = &*self.0;
        pair.get_or_init(|| {
            Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed")
        })
    }
}
