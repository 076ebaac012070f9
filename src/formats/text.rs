//! Text files as people save them: with a BOM, with CRLF, or as UTF-16 from PowerShell.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::store::FileKind;

/// What messages call the file `-`.
pub const STANDARD_INPUT: &str = "<stdin>";

/// `kubectl get nodes -o json` takes about 15 kB a node.
const MAX_INPUT_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16,
}

/// Clean text with LF line ends, and how it was saved, for rules that judge a file as its consumer would.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Text {
    pub content: String,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this is neither UTF-8 text nor UTF-16 text with a byte order mark")]
pub struct NotText {
    pub line: u32,
}

impl Text {
    pub fn decode(bytes: &[u8]) -> Result<Self, NotText> {
        let (content, decoded_as, malformed) = UTF_8.decode(bytes);
        // NUL is valid in both encodings, but marks a binary file or UTF-16 without a BOM.
        if malformed || content.contains('\0') {
            let is_damaged = |line: &str| line.contains(['\0', char::REPLACEMENT_CHARACTER]);
            let first = numbered_lines(&content).find(|(_, line)| is_damaged(line));
            let line = first.map_or(1, |(number, _)| number);
            return Err(NotText { line });
        }
        let encoding = match encoding_rs::Encoding::for_bom(bytes) {
            None => Encoding::Utf8,
            Some(_) if decoded_as == UTF_8 => Encoding::Utf8WithBom,
            Some(_) => Encoding::Utf16,
        };
        let content = match content.contains('\r') {
            true => content.replace("\r\n", "\n").replace('\r', "\n"),
            false => content.into_owned(),
        };
        Ok(Self { content, encoding })
    }

    /// Reads a file that the user named.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::unreadable(error).in_file(path))?;
        Self::read_from(file, &Location::file(path))
    }

    pub fn read_from(source: impl Read, at: &Location) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
        read.map_err(|error| Error::unreadable(error).at(at))?;
        if bytes.len() as u64 > MAX_INPUT_BYTES {
            let cause = format!("larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20);
            return Err(Error::new(cause).at(at));
        }
        Self::decode(&bytes).map_err(|fault| Error::new(fault).at(&at.on_line(fault.line)))
    }
}

/// One of kpki's own JSON files, which someone may have mended in an editor.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    let text = Text::decode(bytes).map_err(serde::de::Error::custom)?;
    serde_json::from_str(&text.content)
}

/// A text file after `change`, saved as it was. `change` sees its line ends, and not its byte order mark.
pub fn edited(
    bytes: &[u8],
    change: impl FnOnce(&str) -> Option<Zeroizing<String>>,
) -> Option<Zeroizing<Vec<u8>>> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    let text = change(&Zeroizing::new(text.into_owned()))?;
    let mut saved = Zeroizing::new(Vec::with_capacity(mark + 2 * text.len()));
    saved.extend(&bytes[..mark]);
    match encoding {
        _ if encoding == UTF_16LE => saved.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
        _ if encoding == UTF_16BE => saved.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
        _ => saved.extend(text.bytes()),
    }
    Some(saved)
}

/// Each line with its number and its own line end, counted as in [`Text::content`].
pub fn raw_lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    (1..).zip(text.split_inclusive(end))
}

/// The text with one line changed. `None` if there is no such line, or `change` gives none.
pub fn with_line(
    text: &str,
    number: u32,
    change: impl FnOnce(&str) -> Option<String>,
) -> Option<Zeroizing<String>> {
    let (_, old) = raw_lines(text).find(|(own, _)| *own == number)?;
    let new = Zeroizing::new(change(old)?);
    let lines =
        Vec::from_iter(raw_lines(text).map(|(own, line)| if own == number { &new } else { line }));
    Some(lines.concat().into())
}

pub fn line_end(text: &str) -> &'static str {
    ["\r\n", "\r"]
        .into_iter()
        .find(|end| text.contains(end))
        .unwrap_or("\n")
}

/// A certificate, key, CSR, CRL or kubeconfig that the user named.
pub fn read_small_file(path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let file = File::open(path).map_err(|error| Error::unreadable(error).in_file(path))?;
    read_limited(file, path, |_| false)
}

pub(super) fn read_limited(
    mut source: impl Read,
    path: &Path,
    may_be_large: fn(&[u8]) -> bool,
) -> Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(64 << 10));
    let mut read = |bytes: &mut Vec<u8>, count: u64| {
        let read = source.by_ref().take(count).read_to_end(bytes);
        read.map_err(|error| Error::unreadable(error).in_file(path))
    };
    read(&mut bytes, FileKind::HEAD_BYTES as u64)?;
    let mut limit = FileKind::deployed(&bytes).limit().bytes();
    read(&mut bytes, limit)?;
    if bytes.len() as u64 > limit && may_be_large(&bytes) {
        limit = MAX_INPUT_BYTES;
        read(&mut bytes, limit)?;
    }
    if bytes.len() as u64 > limit {
        let cause = format!("larger than the limit of {} MiB", limit >> 20);
        return Err(Error::new(cause).in_file(path));
    }
    Ok(bytes)
}

/// Each line with its number, counted from 1.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (u32, &str)> {
    (1..).zip(text.lines())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let saved: [&[u8]; 4] = [
            b"a: 1\n",
            b"\xef\xbb\xbfa: 1\r\n",
            b"\xff\xfea\0:\0 \x001\0\r\0\n\0",
            b"\xfe\xff\0a\0:\0 \x001\0\n",
        ];
        for bytes in saved {
            assert_eq!(Text::decode(bytes).unwrap().content, "a: 1\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert_eq!(Text::decode(b"a\nb\xe9\n"), Err(NotText { line: 2 }));
    }

    #[test]
    fn utf16_without_a_byte_order_mark_is_refused() {
        assert_eq!(Text::decode(b"a\0:\0 \x001\0"), Err(NotText { line: 1 }));
    }
}
