//! Bearer tokens. The plain text is shown once; only its hash is kept.

use data_encoding::BASE32_DNSSEC;
use sha2::{Digest, Sha256};

/// Tokens are long and random, so a fast hash is enough, and comparing hashes leaks nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TokenHash(pub [u8; 32]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

pub fn generate(prefix: &str) -> String {
    format!("{prefix}{}", BASE32_DNSSEC.encode(&random_bytes::<30>()))
}

/// Fit for a secret.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
