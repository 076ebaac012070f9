//! Finds keys and certificates inside a file of any kind: PEM, DER, or PEM in base64 as a kubeconfig
//! or a Secret holds it. It does no arithmetic, so it is cheap enough for every file of a node.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use super::found_key::KeyParts;
use super::{Certificate, PublicKey, material, pem};

/// `-----BEGIN` in base64.
const ENCODED_BEGIN: &str = "LS0tLS1CRUdJT";

/// The public half of each plain private key that gives it.
pub fn private_keys_in(bytes: &[u8]) -> Vec<PublicKey> {
    search(bytes, "PRIVATE KEY", |der| KeyParts::parse(der)?.public_key)
}

pub fn certificates_in(bytes: &[u8]) -> Vec<Certificate> {
    search(bytes, "CERTIFICATE", Certificate::from_der)
}

/// How often PEM starts in a UTF-8 file, plainly or in base64.
pub fn count_pem_starts(bytes: &[u8]) -> Option<usize> {
    let text = str::from_utf8(bytes).ok()?;
    Some(text.matches(ENCODED_BEGIN).count() + text.matches("-----BEGIN").count())
}

fn search<T>(bytes: &[u8], label_end: &str, parse: impl Fn(&[u8]) -> Option<T>) -> Vec<T> {
    if let Some(whole) = parse(bytes) {
        return vec![whole];
    }
    let in_pem = |text: &str| -> Vec<T> {
        let sections = pem::sections(text).into_iter();
        let wanted = sections.filter(|section| section.label.ends_with(label_end));
        wanted
            .filter_map(|section| parse(&section.decode().ok()?))
            .collect()
    };
    let text = material::from_utf16(bytes)
        .unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned().into());
    let mut found = in_pem(&text);
    let mut rest = text.as_str();
    while let Some(start) = rest.find(ENCODED_BEGIN) {
        let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        let length = rest[start..].bytes().take_while(is_digit).count();
        let digits;
        (digits, rest) = rest[start..].split_at(length);
        let mut decoded = Zeroizing::new(Vec::with_capacity(length));
        if STANDARD.decode_vec(digits, &mut decoded).is_ok() {
            found.extend(in_pem(str::from_utf8(&decoded).unwrap_or_default()));
        }
    }
    found
}
