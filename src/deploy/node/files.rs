//! Replaces a node's files, and puts the old ones back. Paths and owners contain nothing that a shell interprets.

use std::fmt::Write;

use itertools::Itertools;
use time::OffsetDateTime;
use zeroize::Zeroizing;

use super::{TIMEOUT, WORK_FOLDER};
use crate::deploy::goal::{NodeGoal, PlannedFile, Unwanted};
use crate::paths::NodePath;
use crate::ssh::{Failure, Session, print_command};
use crate::supervisor::epoch_time;
use crate::x509::Fingerprint;

pub struct Change {
    pub path: NodePath,
    pub content: Content,
}

pub enum Content {
    File {
        bytes: Zeroizing<Vec<u8>>,
        mode: u32,
        owner: String,
    },
    /// To a file beside it.
    Link(&'static str),
    Absent,
}

impl Change {
    pub fn is_removal(&self) -> bool {
        matches!(self.content, Content::Absent)
    }
}

impl From<&PlannedFile> for Change {
    fn from(file: &PlannedFile) -> Self {
        let (bytes, mode, owner) = (file.bytes.clone(), file.mode, file.owner.clone());
        Self {
            path: file.path.clone(),
            content: Content::File { bytes, mode, owner },
        }
    }
}

/// The kubelet ignores a manifest whose name starts with a dot.
const STAGED: &str = r#"staged() { new=${1%/*}/.${1##*/}.kpki-new; }"#;

/// An empty file among the old ones, whose name says which new files replaced them.
pub fn tag(dir: &NodePath, own: &NodeGoal) -> String {
    let digests = own.files.iter().map(|file| &file.digest).join("");
    format!(
        "{dir}/{WORK_FOLDER}/old/for-{}",
        Fingerprint::of(digests.as_bytes())
    )
}

/// Every new file is written and synced beside its place before the first is renamed into it.
///
/// The old files are kept under their paths, with `%` for `/`. A resumed deploy leaves those that it finds, unless
/// they were kept for other files than `own` has now.
pub fn install(
    session: &mut Session,
    dir: &NodePath,
    own: &NodeGoal,
    changes: &[Change],
) -> Result<(), Failure> {
    let (tag, paths) = (tag(dir, own), changes.iter().map(|it| &it.path).join(" "));
    let folders = changes
        .iter()
        .filter_map(|it| Some(it.path.as_str().rsplit_once('/')?.0))
        .unique()
        .join(" ");
    let size = |change: &Change| match &change.content {
        Content::File { bytes, .. } => 4 * bytes.len(),
        Content::Link(_) | Content::Absent => 0,
    };
    // Sized once, so that growing leaves no copy of a key in freed memory.
    let capacity = changes
        .iter()
        .map(|change| size(change) + 8192)
        .sum::<usize>()
        + 8192;
    let mut script = Zeroizing::new(String::with_capacity(capacity));
    let _ = write!(
        script,
        r#"{STAGED}
(umask 022; mkdir -p {folders}); umask 077; old={dir}/{WORK_FOLDER}/old
[ -e {tag} ] || {{ rm -rf $old; mkdir -p $old/absent; : >{tag}; }}
all=; for path in {paths}; do staged $path; all="$all $new"; done
trap 'rm -f $all' EXIT; rm -f $all
keep() {{
    [ ! -d $1 ] || {{ echo "$1 is a folder" >&2; exit 1; }}
    if [ -e $old/$2 ] || [ -L $old/$2 ] || [ -e $old/absent/$2 ]; then :
    elif [ -e $1 ] || [ -L $1 ]; then cp -Pp $1 $old/part; mv $old/part $old/$2
    else : >$old/absent/$2; fi
    staged $1
}}
written=
"#
    );
    for Change { path, content } in changes {
        let _ = writeln!(script, "keep {path} {}", path.as_str().replace('/', "%"));
        let _ = match content {
            Content::File { bytes, mode, owner } => writeln!(
                script,
                "{} >$new; chown {owner}:0 $new; chmod {mode:o} $new; written=\"$written $new\"",
                *print_command(bytes)
            ),
            Content::Link(target) => writeln!(script, "ln -s {target} $new"),
            Content::Absent => Ok(()),
        };
    }
    let _ = write!(
        script,
        r#"sync $written $old
for path in {paths}; do staged $path; if [ -e $new ] || [ -L $new ]; then mv -f $new $path; else rm -f $path; fi; done
sync {folders}"#
    );
    session.run(&script, TIMEOUT).map(drop)
}

/// Puts back all that `install` has replaced, and leaves a file that it did not get to. Returns when `install` began,
/// or `None` if it has replaced nothing.
pub fn restore(
    session: &mut Session,
    dir: &NodePath,
    own: &NodeGoal,
) -> Result<Option<OffsetDateTime>, Failure> {
    let tag = tag(dir, own);
    let script = format!(
        r#"{STAGED}
old={dir}/{WORK_FOLDER}/old; [ -e {tag} ] || exit 0
umask 077; stat -c %Y {tag}
state() {{ {{ stat -c '%a %u %g' $1; readlink $1 || sha256sum <$1; }} 2>/dev/null || true; }}
for kept in $old/%* $old/absent/%*; do
    [ -e $kept ] || [ -L $kept ] || continue
    path=$(printf %s ${{kept##*/}} | tr % /); staged $path
    case $kept in $old/absent/*) rm -f $path; continue ;; esac
    [ "$(state $kept)" = "$(state $path)" ] || {{ rm -f $new; cp -Pp $kept $new; mv -f $new $path; }}
done
rm -rf $old"#
    );
    Ok(epoch_time(session.text(&script, TIMEOUT)?.trim()))
}

/// Deletes the old files, and those that are no longer wanted.
pub fn commit(
    session: &mut Session,
    dir: &NodePath,
    unwanted: &[&Unwanted],
) -> Result<(), Failure> {
    let removal = |Unwanted {
                       path, successor, ..
                   }: &&Unwanted| match successor {
        Some(successor) => format!("[ {path} -ef {successor} ] || rm -f {path}\n"),
        None => format!("rm -f {path}\n"),
    };
    let script = String::from_iter(unwanted.iter().map(removal))
        + &format!("rm -rf {dir}/{WORK_FOLDER}/old");
    session.run(&script, TIMEOUT).map(drop)
}
