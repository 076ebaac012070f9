//! The append-only file of lines. A last line that a crash cut short does not count.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use rustix::fs::OFlags;
use serde::de::IgnoredAny;

use super::dir::{Dir, failure, mode};
use super::layout::{LEDGER, PRIVATE_FILE};
use crate::error::Result;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn read(meta: &Dir) -> Result<Vec<u8>> {
    let Some((file, stat)) = meta.file(LEDGER, OFlags::RDONLY)? else {
        return Ok(Vec::new());
    };
    let mut bytes = Vec::new();
    whole_length(&file, stat.st_size.unsigned_abs())
        .and_then(|length| (&file).take(length).read_to_end(&mut bytes))
        .map_err(|cause| failure("read", &meta.path().join(LEDGER), cause))?;
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// Adds `lines` and syncs them; a new ledger's name is durable once `meta` is synced.
pub fn append(meta: &Dir, lines: &[u8]) -> Result<()> {
    let failed = |cause: io::Error| failure("write", &meta.path().join(LEDGER), cause);
    let (file, stat) = meta
        .file(LEDGER, OFlags::RDWR | OFlags::CREATE)?
        .ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
    let size = stat.st_size.unsigned_abs();
    let end = whole_length(&file, size).map_err(failed)?;
    let write = || -> io::Result<()> {
        if size == 0 {
            rustix::fs::fchmod(&file, mode(PRIVATE_FILE))?;
        }
        if end < size {
            file.set_len(end)?;
        }
        let mut last = *b"\n";
        if end > 0 {
            file.read_exact_at(&mut last, end - 1)?;
        }
        match &last {
            b"\n" => file.write_all_at(lines, end)?,
            _ => file.write_all_at(&[b"\n", lines].concat(), end)?,
        }
        Ok(rustix::fs::fsync(&file)?)
    };
    write().map_err(|cause| {
        // If this fails too, the extra lines name certificates that nobody holds.
        let _ = file.set_len(end);
        failed(cause)
    })
}

/// An editor may leave out the last newline, so what follows it counts if it starts with a whole JSON object.
fn whole_length(file: &File, size: u64) -> io::Result<u64> {
    let end = length_with_newline(file, size)?;
    let mut rest = vec![0; (size - end) as usize];
    file.read_exact_at(&mut rest, end)?;
    let rest = rest.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&rest);
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    let is_whole = rest.starts_with(b"{") && matches!(values.next(), Some(Ok(_)));
    Ok(if is_whole { size } else { end })
}

fn length_with_newline(file: &File, size: u64) -> io::Result<u64> {
    const BLOCK: u64 = 4096;
    let mut end = size;
    while end > 0 {
        let start = end.saturating_sub(BLOCK);
        let mut block = vec![0; (end - start) as usize];
        file.read_exact_at(&mut block, start)?;
        if let Some(newline) = block.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
