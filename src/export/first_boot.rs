//! cloud-init's and Ignition's configurations. Paths and owners contain nothing that needs escaping.

use super::buffer::{Output, buffer_for, push_base64};
use super::files::{File, ROOT};
use crate::paths::NodePath;

pub fn cloud_init(dir: &NodePath, files: &[File]) -> Output {
    let mut text = buffer_for(files);
    text.extend_from_slice(b"#cloud-config\nwrite_files:\n");
    let mut commands = String::new();
    for file in files {
        let (path, mode, mut owner) = (&file.path, file.mode, file.owner.as_str());
        // write_files takes only names, and stops at one that is unknown (`chownbyname` in cloud-init's util.py).
        if let Some(uid) = file.uid() {
            commands += &format!("- [chown, \"{uid}\", \"{dir}/{path}\"]\n");
            owner = ROOT;
        }
        // cloud-init creates accounts after it writes files, unless a file is deferred.
        let defer = if owner == ROOT { "" } else { "  defer: true\n" };
        let head = format!(
            "- path: {dir}/{path}\n  owner: \"{owner}:{ROOT}\"\n  permissions: \"{mode:04o}\"\n{defer}  encoding: b64\n  content: \""
        );
        push_base64(&mut text, &head, &file.bytes, "\"\n");
    }
    if !commands.is_empty() {
        text.extend_from_slice(format!("runcmd:\n{commands}").as_bytes());
    }
    text
}

pub fn ignition(dir: &NodePath, files: &[File]) -> Output {
    let mut text = buffer_for(files);
    text.extend_from_slice(b"{\n  \"ignition\": {\"version\": \"3.3.0\"},\n");
    text.extend_from_slice(b"  \"storage\": {\"files\": [");
    for (index, file) in files.iter().enumerate() {
        let (path, mode, owner) = (&file.path, file.mode, &file.owner);
        let comma = if index == 0 { "" } else { "," };
        let user = file.uid().map_or_else(
            || format!("\"name\": \"{owner}\""),
            |id| format!("\"id\": {id}"),
        );
        let head = format!(
            "{comma}\n    {{\"path\": \"{dir}/{path}\", \"mode\": {mode}, \"user\": {{{user}}}, \"overwrite\": true, \"contents\": {{\"source\": \"data:;base64,"
        );
        push_base64(&mut text, &head, &file.bytes, "\"}}");
    }
    text.extend_from_slice(b"\n  ]}\n}\n");
    text
}
