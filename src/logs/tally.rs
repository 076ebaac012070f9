//! Counts a log's lines by their cause.

use std::cmp::Reverse;
use std::io::{self, Read};

use super::bootstrap::Bootstrap;
use super::connection::Connection;
use super::lines::{Line, OVERLAP, for_each_line};
use super::matcher::{Sighting, completion, sighting};
use super::message::message;
use super::suspect::Suspect;
use crate::finding::Next;

#[derive(Default)]
pub struct Diagnosis {
    pub lines: u64,
    /// Lines of errors that a later line shows to have been part of a normal start.
    pub passing: u64,
    /// Whether its first line has a NUL, as a compressed file and a journal file do.
    pub starts_binary: bool,
    /// The most frequent first.
    pub suspects: Vec<Suspect>,
}

pub fn diagnose(log: impl Read) -> io::Result<Diagnosis> {
    let (mut diagnosis, mut counted_line) = (Diagnosis::default(), 0);
    let mut bootstrap = Bootstrap::default();
    for_each_line(log, |line| {
        let Line {
            number,
            text,
            is_cut,
        } = line;
        diagnosis.starts_binary |= number == 1 && text.contains('\0');
        diagnosis.lines = number;
        if number == counted_line {
            return;
        }
        let message = message(text);
        bootstrap.read(&message);
        // Near a cut, an address may have lost its last digits. The next part has it whole.
        let is_whole = |one: &Sighting| !is_cut || message.len() - one.end > OVERLAP / 4;
        if let Some(sighting) = sighting(&message).filter(is_whole) {
            if sighting.known.pattern.next == Next::Authenticate {
                bootstrap.read_refusal(&message);
            }
            diagnosis.add(number, &message, sighting);
            counted_line = number;
        }
    })?;
    bootstrap.refine(&mut diagnosis.suspects);
    (diagnosis.suspects).sort_by_key(|suspect| Reverse(suspect.count));
    Ok(diagnosis)
}

/// As [`diagnose`], for text from the command line, which may be only a part of a message.
pub fn diagnose_text(text: &str) -> io::Result<Diagnosis> {
    let mut diagnosis = diagnose(text.as_bytes())?;
    if diagnosis.suspects.is_empty()
        && let Some(known) = completion(text)
    {
        let sighting = Sighting {
            known,
            connection: Connection::of(text, text.len()),
            end: text.len(),
            name: None,
            path: None,
        };
        diagnosis.add(1, text, sighting);
    }
    Ok(diagnosis)
}

impl Diagnosis {
    fn add(&mut self, number: u64, line: &str, sighting: Sighting) {
        let (rule, pattern) = (sighting.known.rule, sighting.known.pattern);
        if pattern.is_recovery {
            let over = self.suspects.extract_if(.., |one| one.rule.id == rule.id);
            self.passing += over.map(|suspect| suspect.count).sum::<u64>();
            return;
        }
        let key = (rule.id, sighting.connection.server, pattern.next);
        let is_same = |one: &Suspect| (one.rule.id, one.server, one.next) == key;
        let suspect = match self.suspects.iter().position(is_same) {
            Some(index) => &mut self.suspects[index],
            None => (self.suspects).push_mut(Suspect::new(number, line, &sighting)),
        };
        // What fits only some of the lines does not explain them all.
        (suspect.alternatives).retain(|one| pattern.alternatives.iter().any(|it| it.id == one.id));
        suspect.count += 1;
        suspect.last_line = number;
        suspect.dialed.add(sighting.connection.dialed);
        suspect.clients.add(sighting.connection.client);
        suspect.names.add(sighting.name);
        suspect.paths.add(sighting.path);
    }
}
