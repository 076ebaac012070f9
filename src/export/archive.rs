//! A tar archive. A node's is unpacked at `/`, and any other has its files at the top.

use std::io;
use std::path::Path;

use tar::{Builder, EntryType, Header};

use super::buffer::{Output, buffer_for};
use super::files::{File, ROOT};
use crate::paths::NodePath;
use crate::x509::Fingerprint;

/// A time in 2000 to 2016 derived from the content. With one fixed time, Ansible's `unarchive` and
/// `rsync -a` would skip a new key, which has the same size as the old one.
fn modified(content: &[u8]) -> u64 {
    const YEAR_2000: u64 = 946_684_800;
    YEAR_2000 + (Fingerprint::of(content).short() >> 35)
}

pub fn tar(dir: Option<&NodePath>, files: &[File]) -> io::Result<Output> {
    let mut bytes = buffer_for(files);
    let mut archive = Builder::new(&mut *bytes);
    let top = Path::new(dir.map_or("", NodePath::as_str).trim_start_matches('/'));
    // Folders are not listed, because tar would replace a link, such as Kubespray's `pki`, with one.
    for file in files {
        let path = top.join(file.path.as_str());
        archive.append_data(&mut header(file)?, path, &file.bytes[..])?;
    }
    archive.into_inner()?;
    Ok(bytes)
}

/// tar uses the owner's name if the node has that account, and otherwise root.
fn header(file: &File) -> io::Result<Header> {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_mode(file.mode);
    header.set_size(file.bytes.len() as u64);
    header.set_mtime(modified(&file.bytes));
    header.set_uid(file.uid().unwrap_or(0).into());
    header.set_gid(0);
    header.set_username(&file.owner)?;
    header.set_groupname(ROOT)?;
    Ok(header)
}
