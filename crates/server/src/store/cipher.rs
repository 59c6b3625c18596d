//! Encryption of records, and the files that hold secrets.

use std::io::Write;
use std::path::Path;

use chacha20poly1305::aead::{Aead, Generate, KeyInit, Payload};
use chacha20poly1305::{Key, XChaCha20Poly1305, XNonce};
use fs_err::os::unix::fs::OpenOptionsExt;
use sha2::{Digest, Sha256};

use chferry_core::Result;

const FORMAT_VERSION: u8 = 1;
const NONCE_LENGTH: usize = 24;

pub struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub fn new(secret: &str) -> Self {
        Self(XChaCha20Poly1305::new(&Sha256::digest(secret)))
    }

    /// The result opens only under the same `place`, so that no record can stand in for another.
    pub fn seal(&self, place: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = XNonce::generate();
        let sealed = self.0.encrypt(&nonce, Payload { msg: plain, aad: place.as_bytes() });
        [&[FORMAT_VERSION][..], &nonce, &sealed.expect("a record is far below the cipher's limit")].concat()
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.strip_prefix(&[FORMAT_VERSION])?.split_first_chunk::<NONCE_LENGTH>()?;
        self.0.decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: place.as_bytes() }).ok()
    }
}

/// 256 random bits, in hexadecimal.
pub fn random_secret() -> String {
    hex(&Key::generate())
}

pub fn digest(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

/// The secret in `path`, and whether it had to be generated. Only its owner can read the file.
pub fn kept_secret(path: &Path, generate: impl FnOnce() -> String) -> Result<(String, bool)> {
    if path.exists() {
        return Ok((fs_err::read_to_string(path)?.trim().into(), false));
    }
    let (secret, draft) = (generate(), path.with_extension("draft"));
    let mut file = fs_err::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    writeln!(file, "{secret}")?;
    file.sync_all()?;
    fs_err::rename(&draft, path)?;
    path.parent().map(|folder| fs_err::File::open(folder)?.sync_all()).transpose()?;
    Ok((secret, true))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
