//! Reads the manual, so that tests run the commands that it really prints.
//!
//! A command is a line of an `sh` block, or a line after `$ ` in a `console` block. It must exit with 0, unless its
//! comment says `exits with N`. A block whose first line is `# NAME` is a file.

use std::collections::VecDeque;
use std::path::Path;
use std::{fs, thread};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// From the repository's root, such as `docs/install.md`.
    pub path: String,
    pub headings: Vec<String>,
    /// All that is outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The nearest one above it.
    pub heading: String,
    pub language: String,
    pub text: String,
}

#[derive(Debug)]
pub struct Command {
    /// For a shell, without its comment.
    pub text: String,
    pub exit_code: i32,
    /// The lines that a `console` block shows under it.
    pub output: Vec<String>,
}

/// Commands in the page's order. The test fails if it drops them before each is taken or skipped.
pub struct Steps {
    place: String,
    left: VecDeque<Command>,
}

/// The commands under a heading, which must be `N`, for a test that has its own checks between them.
#[track_caller]
pub fn documented<const N: usize>(path: &str, heading: &str) -> [Command; N] {
    let commands = Vec::from_iter(Page::read(path).section(heading));
    let unknown = |all| panic!("{path} has not {N} commands under \"{heading}\": {all:#?}");
    commands.try_into().unwrap_or_else(unknown)
}

impl Page {
    #[track_caller]
    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(Path::new(ROOT).join(path));
        Self::parse(
            path,
            &text.unwrap_or_else(|error| panic!("{path}: {error}")),
        )
    }

    /// The README and every page under `docs/`.
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir(Path::new(ROOT).join("docs")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let pages = names.filter(|name| name.ends_with(".md"));
        let paths = pages.map(|name| format!("docs/{name}"));
        let paths = paths.chain(["README.md".to_owned()]);
        paths.map(|path| Self::read(&path)).collect()
    }

    pub fn parse(path: &str, text: &str) -> Self {
        let (mut headings, mut prose, mut blocks) = (Vec::new(), String::new(), Vec::new());
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let indent = line.len() - line.trim_start().len();
                let body = lines.by_ref().take_while(|line| line.trim() != "```");
                let body =
                    body.map(|line| line.get(indent..).unwrap_or_default().to_owned() + "\n");
                blocks.push(Block {
                    heading: headings.last().cloned().unwrap_or_default(),
                    language: language.to_owned(),
                    text: body.collect(),
                });
                continue;
            }
            if line.starts_with('#') {
                headings.push(line.trim_start_matches('#').trim().to_owned());
            }
            prose.extend([line, "\n"]);
        }
        Self {
            path: path.to_owned(),
            headings,
            prose,
            blocks,
        }
    }

    /// The commands of the whole page.
    pub fn steps(&self) -> Steps {
        Steps {
            place: self.path.clone(),
            left: self.blocks.iter().flat_map(Block::commands).collect(),
        }
    }

    /// The commands between this heading and the next of any level.
    #[track_caller]
    pub fn section(&self, heading: &str) -> Steps {
        let place = format!("{}, under \"{heading}\",", self.path);
        let blocks = self.blocks.iter().filter(|block| block.heading == heading);
        let left = VecDeque::from_iter(blocks.flat_map(Block::commands));
        assert!(!left.is_empty(), "{place} has no command");
        Steps { place, left }
    }

    /// The first block that starts with `# NAME`, without that line.
    #[track_caller]
    pub fn file(&self, name: &str) -> &str {
        let first_line = format!("# {name}\n");
        let mut blocks = self.blocks.iter();
        let found = blocks.find_map(|block| block.text.strip_prefix(&first_line));
        found.unwrap_or_else(|| panic!("{} has no file {name}", self.path))
    }

    /// The first block of this language under this heading.
    #[track_caller]
    pub fn block(&self, heading: &str, language: &str) -> &str {
        let mut blocks = self.blocks.iter();
        let found = blocks.find(|block| block.heading == heading && block.language == language);
        let missing = || panic!("{} has no {language} under \"{heading}\"", self.path);
        &found.unwrap_or_else(missing).text
    }
}

impl Block {
    pub fn commands(&self) -> Vec<Command> {
        match self.language.as_str() {
            "sh" => script_commands(&self.text),
            "console" => console_commands(&self.text),
            _ => Vec::new(),
        }
    }
}

/// A command goes on over indented lines, a loop's `done`, and a here-document that ends with `EOF`.
fn script_commands(script: &str) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    let mut lines = script.lines();
    while let Some(line) = lines.next() {
        let mut next = Command::new(line);
        if line.contains("<<") {
            let document = lines.by_ref().take_while(|line| *line != "EOF");
            next.text.extend(document.flat_map(|line| ["\n", line]));
            next.text += "\nEOF";
        }
        match commands.last_mut() {
            Some(last) if line.starts_with(' ') || line == "done" => {
                last.text.extend(["\n", &next.text]);
                last.exit_code = last.exit_code.max(next.exit_code);
            }
            _ if line.is_empty() || line.starts_with('#') => {}
            _ => commands.push(next),
        }
    }
    commands
}

fn console_commands(session: &str) -> Vec<Command> {
    let mut commands: Vec<Command> = Vec::new();
    for line in session.lines() {
        match (line.strip_prefix("$ "), commands.last_mut()) {
            (Some(command), _) => commands.push(Command::new(command)),
            (None, Some(last)) => last.output.push(line.to_owned()),
            (None, None) => panic!("a console block starts with output: {line}"),
        }
    }
    commands
}

impl Command {
    fn new(line: &str) -> Self {
        let (text, comment) = line.split_once(" # ").unwrap_or((line, ""));
        let code = comment.split_once("exits with ");
        Self {
            text: text.trim_end().to_owned(),
            exit_code: code.map_or(0, |(_, rest)| rest[..1].parse().unwrap()),
            output: Vec::new(),
        }
    }

    /// What follows `kpki`.
    #[track_caller]
    pub fn arguments(&self) -> &str {
        self.text.strip_prefix("kpki ").expect("it runs kpki")
    }

    /// The page's lines must come in `printed` in their order. `…` stands for any text.
    #[track_caller]
    pub fn assert_output(&self, printed: &str) {
        let mut rest = printed;
        for part in self.output.iter().flat_map(|line| line.split('…')) {
            let missing = || panic!("`{}` did not print {part:?}:\n{printed}", self.text);
            rest = rest.split_once(part.trim()).unwrap_or_else(missing).1;
        }
    }
}

impl Steps {
    /// The next command, which must start so.
    #[track_caller]
    pub fn expect(&mut self, start: &str) -> Command {
        match self.left.pop_front() {
            Some(command) if command.text.starts_with(start) => command,
            other => panic!("{} has {other:?} in place of `{start}`", self.place),
        }
    }

    /// The commands before the one that starts so.
    #[track_caller]
    pub fn until(&mut self, start: &str) -> Vec<Command> {
        let found = self.left.iter().position(|it| it.text.starts_with(start));
        let count = found.unwrap_or_else(|| panic!("{} has no `{start}`", self.place));
        self.left.drain(..count).collect()
    }

    /// All that are left as one script, for commands that share a shell's variables.
    pub fn script(self) -> String {
        Vec::from_iter(self.map(|command| command.text)).join("\n")
    }

    /// Leaves out the next command, which must start so. `cargo test` still parses what it asks of kpki.
    #[track_caller]
    pub fn skip_because(&mut self, start: &str, reason: &str) {
        eprintln!("`{}` is not run: {reason}", self.expect(start).text);
    }
}

impl Iterator for Steps {
    type Item = Command;

    fn next(&mut self) -> Option<Command> {
        self.left.pop_front()
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        assert!(
            self.left.is_empty() || thread::panicking(),
            "{} has commands that the test does not know: {:#?}",
            self.place,
            self.left
        );
    }
}
