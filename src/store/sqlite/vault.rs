//! Encrypts secrets at rest, with AES-256-GCM under the master key. Also holds the key that signs cursors.

use anyhow::ensure;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use hmac::{Hmac, KeyInit};
use sha2::{Digest, Sha256};

use crate::model::error::{Error, Result};
use crate::model::id::Key;

pub struct Vault {
    cipher: RandomizedNonceKey,
    /// Derived from the first master key, and carried through rotations, so that consumers can go on.
    cursor_secret: [u8; 32],
    cursor_key: Hmac<Sha256>,
}

impl Vault {
    pub(in crate::store) fn new(master_key: &str) -> anyhow::Result<Self> {
        ensure!(
            master_key.len() >= 32,
            "the master key (master.key or HOOKWELL_MASTER_KEY) must be 32 characters or more"
        );
        let key = Sha256::digest(master_key);
        let cursor_secret = Sha256::new_with_prefix("pull cursor").chain_update(key).finalize();
        Ok(Self::of(RandomizedNonceKey::new(&AES_256_GCM, &key)?, cursor_secret.into()))
    }

    fn of(cipher: RandomizedNonceKey, cursor_secret: [u8; 32]) -> Self {
        let cursor_key = Hmac::new_from_slice(&cursor_secret).expect("HMAC takes any key");
        Self { cipher, cursor_secret, cursor_key }
    }

    pub fn cursor_key(&self) -> &Hmac<Sha256> {
        &self.cursor_key
    }

    /// What only this key opens. It holds the cursor secret of `former`.
    pub(in crate::store) fn key_check(&self, former: &Self) -> Result<Vec<u8>> {
        self.seal(0, former.cursor_secret.into())
    }

    /// None if this is the wrong key. Format 1 sealed a shorter constant.
    pub(in crate::store) fn checked_by(self, key_check: &[u8]) -> Option<Self> {
        let cursor_secret = self.open(0, key_check)?.try_into().unwrap_or(self.cursor_secret);
        Some(Self::of(self.cipher, cursor_secret))
    }

    /// The result opens only for the same `owner`, so it cannot be moved to another row.
    pub(in crate::store) fn seal(&self, owner: Key, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce =
            self.cipher.seal_in_place_append_tag(Aad::from(owner.to_be_bytes()), &mut bytes);
        bytes.extend(nonce.map_err(Error::internal)?.as_ref());
        Ok(bytes)
    }

    pub(in crate::store) fn open(&self, owner: Key, sealed: &[u8]) -> Option<Vec<u8>> {
        let (bytes, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
        let (mut bytes, owner) = (bytes.to_vec(), Aad::from(owner.to_be_bytes()));
        Some(self.cipher.open_in_place(Nonce::from(nonce), owner, &mut bytes).ok()?.to_vec())
    }
}
