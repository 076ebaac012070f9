//! Which word of a command starts a program, behind shells, wrappers and container runtimes.

use super::variables;
use crate::catalog::{Catalog, Program};
use crate::formats::flags::{self, Word};

const RUNTIMES: [&str; 4] = ["docker", "podman", "nerdctl", "rkt"];
/// The runtimes' options whose value may look like a program's name, as in `--name etcd`.
const RUNTIME_OPTIONS: &str =
    "--name -v --volume -e --env --env-file -u --user -h --hostname --link --volumes-from";
const WRAPPERS: &str = "chroot dumb-init env exec flock go-runner ionice kube-log-runner nice nsenter numactl setpriv sudo taskset timeout tini xargs";
/// These name a service without running its program.
const CONTROLLERS: [&str; 4] = ["systemctl", "journalctl", "service", "snap"];

/// A value that only the shell can work out.
const UNKNOWN: &str = "${_}";

pub struct Start {
    pub index: usize,
    pub program: &'static Program,
    /// Otherwise only the flags after the word suggest that it is run.
    pub is_certain: bool,
}

fn base_name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

pub fn is_runtime(word: &Word) -> bool {
    RUNTIMES.contains(&base_name(word))
}

/// The words of the script, if the command is `sh -c SCRIPT`.
pub fn unwrap_shell(command: &[Word]) -> Option<Vec<Word>> {
    let takes_script = |word: &Word| word.text.starts_with('-') && word.text.ends_with('c');
    let option = command.iter().position(takes_script);
    let script = command.get(option.filter(|_| command[0].text.ends_with("sh"))? + 1)?;
    let text = without_substitutions(&script.text.replace("$$", "$"));
    Some(flags::words(&text, &script.at))
}

/// `$(cat FILE)` becomes `@FILE`, and any other command's output is unknown. A pod's `$(NAME)` stays.
fn without_substitutions(script: &str) -> String {
    let (mut result, mut rest) = (String::new(), script);
    while let Some(start) = [rest.find("$("), rest.find('`')]
        .into_iter()
        .flatten()
        .min()
    {
        let (opening, closing) = if rest[start..].starts_with('`') {
            (1, '`')
        } else {
            (2, ')')
        };
        let Some((inner, after)) = rest[start + opening..].split_once(closing) else {
            break;
        };
        result += &rest[..start];
        match inner.split_whitespace().collect::<Vec<_>>()[..] {
            ["cat" | "<", file] if !result.ends_with('=') => result += &format!("@{file}"),
            [name] if variables::is_name(name) && name == name.to_uppercase() => {
                result += &format!("$({name})")
            }
            _ => result += UNKNOWN,
        }
        rest = after;
    }
    result + rest
}

/// A name such as `scheduler` is the cluster's only as a command of hyperkube.
pub fn program_called(
    catalog: &'static Catalog,
    text: &str,
    before: &str,
) -> Option<&'static Program> {
    let program = catalog.program_named(text)?;
    let name = text.rsplit('/').next()?;
    let is_short = program.id.as_str().strip_prefix("kube-") == Some(name);
    (!is_short || before.contains("kube") || text.contains("kube")).then_some(program)
}

/// A script may run etcdctl before it starts etcd, so a program that a node cannot do without comes first.
pub fn find_program(catalog: &'static Catalog, words: &[Word]) -> Option<Start> {
    let starts = (0..words.len()).filter_map(|index| start_at(catalog, words, index));
    starts.min_by_key(|start| (!start.is_certain, !start.program.essential))
}

fn start_at(catalog: &'static Catalog, words: &[Word], index: usize) -> Option<Start> {
    let text = &words[index].text;
    let ends_command =
        |word: &Word| ["&&", "||", "then", "do"].contains(&&*word.text) || word.text.ends_with(';');
    let earlier = words[..index]
        .rsplit(ends_command)
        .next()
        .unwrap_or_default();
    let before = earlier.last().map_or("", |word| &word.text);
    let program = program_called(catalog, text, before)?;
    let is_folder =
        (text.starts_with("/var/lib/") || text.starts_with("/etc/")) && !text.contains("bin/");
    let is_value = RUNTIME_OPTIONS.split(' ').any(|option| option == before);
    let is_wrapper = |word: &Word| WRAPPERS.split(' ').any(|one| one == base_name(word));
    let is_certain = match earlier.iter().position(is_runtime) {
        _ if text.starts_with('-') || text.contains('=') || is_folder && index > 0 => return None,
        Some(runtime) if is_value || earlier[runtime..].iter().all(|word| word.text != "run") => {
            return None;
        }
        Some(_) => true,
        None if earlier
            .first()
            .is_some_and(|first| CONTROLLERS.contains(&base_name(first))) =>
        {
            return None;
        }
        None => {
            earlier.iter().all(|word| word.text.contains('='))
                || before.contains("hyperkube")
                || !is_value && (earlier.iter().any(is_wrapper) || text.contains("bin/"))
        }
    };
    let has_flags = words
        .get(index + 1)
        .is_some_and(|next| next.text.starts_with("--"));
    (is_certain || has_flags && before != "-u").then_some(Start {
        index,
        program,
        is_certain,
    })
}
