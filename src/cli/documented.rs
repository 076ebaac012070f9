//! The real parser reads every kpki command in the manual, also those that no test can run.

#[allow(dead_code, reason = "the other test programs use the rest")]
#[path = "../../tests/support/pages.rs"]
mod pages;

use clap::error::ErrorKind;

use self::pages::{Block, Page};

/// The arguments of each call of kpki in a shell's command line.
fn calls(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is not closed: {line}"));
    let ends_a_call = |word: &String| ["|", "&&", "||", ">", "<", "&"].contains(&word.as_str());
    let arguments = |words: &[String]| {
        let is_prefix =
            |word: &&String| *word == "sudo" || *word == "ssh" || word.contains(['=', '@']);
        let mut words = words.iter().skip_while(is_prefix);
        let program = words.next()?.rsplit('/').next()?;
        let arguments = Vec::from_iter(words.cloned());
        (program == "kpki" && !arguments.is_empty()).then_some(arguments)
    };
    words.split(ends_a_call).filter_map(arguments).collect()
}

fn command_lines(block: &Block) -> Vec<String> {
    let settings = block.text.lines().filter_map(|line| line.split_once('='));
    let of_units = settings.filter(|(key, _)| block.language == "ini" && key.starts_with("Exec"));
    let of_units = of_units.filter(|(_, line)| line.contains("kpki"));
    let of_shells = block.commands().into_iter().map(|command| command.text);
    let of_shells = of_shells.filter(|line| !line.contains("<<"));
    of_shells
        .chain(of_units.map(|(_, line)| line.to_owned()))
        .collect()
}

fn refusal(arguments: &[String]) -> Option<ErrorKind> {
    let words = ["kpki"].into_iter().chain(arguments.iter().map(|it| &**it));
    let kind = super::command().try_get_matches_from(words).err()?.kind();
    (kind != ErrorKind::DisplayHelp).then_some(kind)
}

/// A sentence may give only a part of a command, or a placeholder for a value.
fn is_wrong_in_a_sentence(arguments: &[String]) -> bool {
    use ErrorKind::{ArgumentConflict, InvalidSubcommand, UnknownArgument};
    arguments.first().is_some_and(|verb| verb != "COMMAND")
        && matches!(
            refusal(arguments),
            Some(ArgumentConflict | InvalidSubcommand | UnknownArgument)
        )
}

fn wrong_calls(page: &Page) -> Vec<String> {
    let in_blocks = page.blocks.iter().flat_map(command_lines);
    let in_blocks = in_blocks.flat_map(|line| calls(&line));
    let spans = page.prose.split('`').skip(1).step_by(2);
    let in_sentences = spans.filter(|it| it.starts_with("kpki ")).flat_map(calls);
    let wrong = (in_blocks.filter(|call| refusal(call).is_some()))
        .chain(in_sentences.filter(|call| is_wrong_in_a_sentence(call)));
    Vec::from_iter(wrong.map(|call| format!("{}: kpki {}", page.path, call.join(" "))))
}

#[test]
fn every_command_in_the_manual_parses() {
    let wrong = Vec::from_iter(Page::all().iter().flat_map(wrong_calls));
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn a_wrong_command_is_found_in_a_pipe_a_unit_and_a_sentence() {
    let text = "Use `kpki export` or `kpki issue --forse`.
```sh
kpki status | ssh root@w1 kpki export > kpki   # needs a name
```
```ini
ExecStart=/usr/local/bin/kpki rotate --expiring soon
```";
    assert_eq!(
        wrong_calls(&Page::parse("page", text)),
        [
            "page: kpki export",
            "page: kpki rotate --expiring soon",
            "page: kpki issue --forse"
        ]
    );
}
