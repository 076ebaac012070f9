//! A join token that is a whole kubeconfig, which counts only until the node has joined.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use zeroize::Zeroizing;

use super::config::{Config, Setting};
use super::faults::{ExpectedContent, ReadFault};
use super::kubeconfig::{self, Purpose};
use super::reader::Reader;
use crate::catalog::Meaning;

/// A real one is about 2 kB.
const MAX_UNPACKED_BYTES: u64 = 1 << 20;

pub fn follow(reader: &mut Reader<'_>, config: &Config, setting: &Setting) -> Option<()> {
    let data = config.path_of(config.first(Meaning::DataFolder)?).ok()?;
    let mut signs = config.program.settings[&*setting.name].until.iter();
    if signs.any(|name| reader.host.exists(&data.join(name))) {
        return None;
    }
    // k0sctl overwrites the token after the join, and a copy without the data folder may be of a node that has joined.
    reader.warn_unless(reader.host.exists(&data), |reader| {
        let file = reader.locate(config, setting)?;
        let opened = reader.open(&file, ExpectedContent::Anything)?;
        let Some(text) = unpack(&opened.content.bytes) else {
            let (line, cause) = why_not(&opened.content.bytes);
            let place = reader.place(&opened, line).used_by(file.setting);
            reader.record(place, cause);
            return None;
        };
        let purpose = Purpose::Unpacked(config.program);
        kubeconfig::follow_text(reader, &file, &opened, &text, purpose, false);
        Some(())
    })
}

/// `DecodeJoinToken` in k0s's pkg/token/joindecode.go. Go's base64 skips line ends, and no other space.
fn unpack(token: &[u8]) -> Option<Zeroizing<String>> {
    let mut token = Zeroizing::new(token.to_vec());
    token.retain(|byte| !b"\r\n".contains(byte));
    let packed = Zeroizing::new(STANDARD.decode(&*token).ok()?);
    let mut text = Zeroizing::new(String::new());
    let mut unpacked = GzDecoder::new(&packed[..]).take(MAX_UNPACKED_BYTES);
    unpacked.read_to_string(&mut text).ok()?;
    Some(text)
}

fn why_not(token: &[u8]) -> (Option<u32>, ReadFault) {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=\r".contains(byte);
    let mut lines = (1..).zip(token.split(|byte| *byte == b'\n'));
    match lines.find(|(_, text)| !text.iter().all(is_base64)) {
        Some((line, _)) => (Some(line), ReadFault::NotBase64),
        None if token.trim_ascii().is_empty() => (None, ReadFault::Empty),
        None => (None, ReadFault::NotPacked),
    }
}
