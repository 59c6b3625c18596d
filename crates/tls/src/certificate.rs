//! The two things that are read from a certificate's DER, whatever its version.

use sha2::{Digest, Sha256, Sha384, Sha512};

const VERSION_TAG: u8 = 0xa0;

/// The certificate's SubjectPublicKeyInfo.
pub(super) fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    let signed = children(certificate).next()?;
    // The serial number, the algorithm, the issuer, the validity and the subject come first.
    children(signed).filter(|field| field[0] != VERSION_TAG).nth(5)
}

/// What `tls-server-end-point` binds to: a hash of the certificate by its signature's function, at least SHA-256.
/// `None` for a signature that names no such function.
pub fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    const RSA: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 1];
    const ECDSA: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3];
    let algorithm = children(children(certificate).nth(1)?).next()?;
    match split_element(algorithm)?.0.split_last()? {
        (4 | 5 | 11, RSA) | (2, ECDSA) => Some(Sha256::digest(certificate).to_vec()),
        (12, RSA) | (3, ECDSA) => Some(Sha384::digest(certificate).to_vec()),
        (13, RSA) | (4, ECDSA) => Some(Sha512::digest(certificate).to_vec()),
        _ => None,
    }
}

/// The whole elements inside the one that `bytes` starts with.
fn children(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = split_element(bytes).map_or(&[][..], |(content, _)| content);
    std::iter::from_fn(move || rest.split_off(..rest.len() - split_element(rest)?.1.len()))
}

/// An element's content, and what follows it.
fn split_element(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match *bytes {
        [_, length @ ..=0x7f, ref rest @ ..] => rest.split_at_checked(length.into()),
        [_, count @ 0x81..=0x83, ref rest @ ..] => {
            let (digits, rest) = rest.split_at_checked(usize::from(count & 0x7f))?;
            rest.split_at_checked(digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)))
        }
        _ => None,
    }
}
