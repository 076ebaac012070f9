//! The loaded catalog, and what can be looked up in it.

use std::path::Path;

use super::distro::Distro;
use super::files::{Files, folder_name_of, name_of};
use super::id::ProgramId;
use super::program::Program;
use super::restart::Restart;
use super::sources::EnvFile;
use crate::error::{Error, Result};
use crate::wording::shown;

#[derive(Debug)]
pub struct Catalog {
    pub programs: Vec<Program>,
    pub distros: Vec<Distro>,
}

impl Catalog {
    pub fn program(&self, id: &ProgramId) -> Option<&Program> {
        self.programs.iter().find(|program| program.id == *id)
    }

    pub fn restart(&self, id: &ProgramId) -> &Restart {
        static LAST: Restart = Restart::LAST;
        self.program(id).map_or(&LAST, |program| &program.restart)
    }

    /// A profile may name a program that has no file here, but not a misspelling or an alias of one that has.
    pub fn check_name(&self, id: &ProgramId) -> Result<()> {
        let name = id.as_str();
        let distance = |known: &Program| strsim::damerau_levenshtein(known.id.as_str(), name);
        let is_near = |known: &&Program| distance(known) <= (name.len() / 4).min(2);
        let near = self.programs.iter().find(is_near);
        let (None, Some(meant)) = (self.program(id), self.program_named(name).or(near)) else {
            return Ok(());
        };
        let help = format!(
            "did you mean \"{meant}\"? If not, add programs/{id}.yaml to a --catalog folder"
        );
        Err(Error::new(format!("unknown program \"{id}\"")).help(help))
    }

    /// The program behind a command, an image, a unit or a file's stem.
    pub fn program_named(&self, text: &str) -> Option<&Program> {
        let name = text.rsplit('/').next()?.split([':', '@']).next()?;
        let name = name.trim_end_matches("-wrapper");
        self.programs.iter().find(|program| {
            program.binaries.iter().any(|binary| binary == name)
                || program.images.iter().any(|image| text.contains(image))
        })
    }

    /// The program that reads a kubeconfig of this name.
    pub fn kubeconfig_reader<'a>(
        &self,
        path: &Path,
        distros: impl Iterator<Item = &'a Distro> + Clone,
    ) -> Option<&Program> {
        const ENDINGS: [&str; 5] = [
            ".conf",
            ".kubeconfig",
            "-kubeconfig",
            "-kubeconfig.yaml",
            "-kubeconfig.yml",
        ];
        let by_id = |id: &str| {
            let mut programs = self.programs.iter();
            programs.find(|program| program.id.as_str() == id && program.identity.is_some())
        };
        let name = name_of(path);
        if let Some(id) = distros
            .clone()
            .find_map(|one| one.kubeconfig_files.get(name))
        {
            return self.program(&id.value);
        } else if name == "kubeconfig" {
            return by_id(folder_name_of(path));
        }
        let stem = ENDINGS.iter().find_map(|end| name.strip_suffix(end))?;
        let mut of_distros = distros.map(|distro| &distro.kubeconfigs);
        by_id(stem).or_else(|| self.program(&of_distros.find_map(|ids| ids.get(stem))?.value))
    }

    /// The distributions that a node runs, and those that have no markers to tell.
    pub fn possible_distros(&self, running: &[&Distro]) -> impl Iterator<Item = &Distro> + Clone {
        self.distros
            .iter()
            .filter(|distro| match distro.markers[..] {
                [] => !running.iter().any(|one| one.replaces(distro)),
                _ => running.iter().any(|one| one.id == distro.id),
            })
    }

    pub fn files(&self) -> impl Iterator<Item = &Files> {
        let of_distros = self.distros.iter().map(|distro| &distro.files);
        of_distros.chain(self.programs.iter().map(|program| &program.files))
    }

    /// Whether this file shows that every program's configuration is at hand.
    pub fn is_self_describing(&self, path: &Path) -> bool {
        let mut names = self.files().flat_map(|files| &files.self_describing);
        names.any(|name| name == name_of(path))
    }

    /// The programs that say how to recognize their env files.
    pub fn env_files(&self) -> impl Iterator<Item = (&Program, &EnvFile)> {
        let programs = self.programs.iter();
        programs.filter_map(|program| Some((program, program.env_file.as_ref()?)))
    }

    /// The folders to search in a node's root, each with its depth.
    pub fn folders(&self) -> impl Iterator<Item = (&Path, usize)> {
        let all = self.files().flat_map(|files| &files.folders);
        all.map(|(folder, depth)| (Path::new(folder.as_str()), *depth))
    }

    /// Whether a program renews the certificate in a file of this name by itself.
    pub fn is_rotated(&self, name: &str) -> bool {
        let folders = self
            .programs
            .iter()
            .flat_map(|program| &program.certificate_folder);
        let mut files =
            folders.flat_map(|one| one.rotated_client.iter().chain(&one.rotated_server));
        files.any(|one| one.file == name)
    }

    pub fn is_subfolder(&self, name: &str) -> bool {
        self.files()
            .any(|files| files.subfolder.as_deref() == Some(name))
    }

    /// A file's name in messages, after its folder's where that tells it from others.
    pub fn label(&self, path: &Path) -> String {
        let name = shown(&path.file_name().unwrap_or_default().to_string_lossy());
        match folder_name_of(path) {
            folder if self.is_subfolder(folder) => format!("{folder}/{name}"),
            _ => name,
        }
    }
}
