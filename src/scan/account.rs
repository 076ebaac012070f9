//! Who can read a file: the account that a program runs as, and everyone else.

use std::path::Path;

use super::faults::ReadFault;
use super::opened::Opened;
use super::reader::{Reader, Reference};
use super::view::Account;
use crate::place::{Place, SettingRef};
use crate::store::Permissions;

const READ: u32 = 0o4;
const SEARCH: u32 = 0o1;

impl Account {
    /// The first class that applies decides alone (path_resolution(7)).
    fn may(&self, action: u32, file: &Permissions) -> bool {
        let shift = match file {
            _ if file.uid == self.uid => 6,
            _ if self.gids.contains(&file.gid) => 3,
            _ => 0,
        };
        file.mode >> shift & action != 0
    }
}

/// The account of `User=`, with `groups` and those that `/etc/group` gives it (systemd.exec(5)).
pub fn look_up(reader: &mut Reader<'_>, user: &str, groups: &[&str]) -> Option<Account> {
    let mut table = |path| reader.peek_text(Path::new(path)).map(|(text, _)| text);
    let (users, known) = (table("/etc/passwd")?, table("/etc/group")?);
    let mut users = users.lines().map(|line| Vec::from_iter(line.split(':')));
    let row = users.find(|row| row.len() > 3 && [row[0], row[2]].contains(&user))?;
    let mut gids = vec![row[3].parse().ok()?];
    for line in known.lines() {
        if let [name, _, gid, members] = line.split(':').collect::<Vec<_>>()[..]
            && (groups.contains(&name) || members.split(',').any(|one| one == row[0]))
        {
            gids.extend(gid.parse::<u32>());
        }
    }
    gids.extend(groups.iter().flat_map(|group| group.parse::<u32>()));
    Some(Account {
        name: user.to_owned(),
        uid: row[2].parse().ok()?,
        gids,
    })
}

/// The account, if the copy has kept its files' owners. Root owns units and manifests, so `file` shows whether it has.
pub fn if_checkable(
    reader: &mut Reader<'_>,
    account: Option<Account>,
    setting: SettingRef,
    file: &Path,
) -> Option<Account> {
    let resolved = reader.host.resolve(file).ok()?.0;
    let keeps_owners = reader.host.permissions(&resolved)?.uid == 0;
    match account {
        Some(Account { uid: 0, .. }) => None,
        Some(account) if keeps_owners => Some(account),
        _ => {
            let place = Place::of_setting(&reader.facts.name, setting);
            reader.record(place, ReadFault::UnknownAccount);
            None
        }
    }
}

impl Reader<'_> {
    pub(super) fn check_access(&mut self, reference: &Reference, opened: &Opened) {
        let Some((view, account)) =
            (reference.view.as_ref()).and_then(|view| Some((view, view.account.as_ref()?)))
        else {
            return;
        };
        let folders = opened.resolved.ancestors().skip(1);
        let folders = folders.filter(|one| view.passes_through(one) && *one != self.host.mount());
        let steps = folders.map(|folder| (folder, SEARCH));
        let mut steps = steps.chain([(&*opened.resolved, READ)]);
        let denied = steps.find_map(|(path, action)| {
            let permissions = self.host.permissions(path)?;
            let is_denied = !account.may(action, &permissions) && !self.host.has_acl(path);
            is_denied.then(|| ((action == SEARCH).then(|| path.to_owned()), permissions))
        });
        if let Some((folder, permissions)) = denied {
            let place = self.place(opened, None).used_by(reference.setting.clone());
            let account = account.name.clone();
            let cause = ReadFault::Denied {
                account,
                folder,
                permissions,
            };
            self.record(place, cause);
        }
    }

    /// A closed folder above a secret protects it, except in the store, whose folders are not those of the nodes.
    pub fn check_secret_mode(&mut self, opened: &Opened, setting: Option<&SettingRef>) {
        let mode = opened.content.mode;
        let mut readers = mode & 0o044;
        if readers != 0 && !self.source.is_in_store() {
            let folders = opened.resolved.ancestors().skip(1);
            let folders = folders.take_while(|folder| *folder != self.host.mount());
            for folder in folders.filter_map(|folder| self.host.permissions(folder)) {
                readers = match folder.mode & 0o011 {
                    0 => 0,
                    0o010 if readers != 0 => 0o040,
                    _ => readers,
                };
            }
        }
        if readers != 0 {
            let place = self.place(opened, None).used_by(setting.cloned());
            self.record(place, ReadFault::Exposed { mode }).is_fatal = readers & 0o004 != 0;
        }
    }
}
