//! The changes that a deploy makes to one node: its files, its restarts, and their rollback.

use std::time::Duration;

use super::connection::Node;
use super::files;
use super::stop::Stop;
use super::work::Part;
use crate::deploy::result::NodeStatus;
use crate::error::Result;
use crate::ssh::Failure;
use crate::supervisor::{Restarter, Service};

impl Node<'_> {
    /// Writes what the node lacked when it was last seen. Gives the programs of this part that must then restart.
    pub fn install(&mut self, part: Part, may_start: bool) -> Result<Vec<Service>, Stop> {
        let (own, dir) = (self.own, self.goal.dir());
        let Some(work) = self.work(may_start) else {
            return Ok(Vec::new());
        };
        let (restarts, notes) = (work.restarts_of(part), work.notes.clone());
        let changes = work.into_changes(own, part);
        for note in notes {
            self.note(note);
        }
        self.result.status = NodeStatus::Unfinished;
        if !changes.is_empty() {
            // Some files may be in place, such as a certificate without its key.
            files::install(self.session()?, dir, own, &changes).map_err(
                |failure| match failure {
                    Failure::Script { message, .. } => {
                        Stop::Unhealthy(format!("its files could not be written: {message}"))
                    }
                    lost => Stop::Unreachable(lost),
                },
            )?;
        }
        for change in changes {
            let list = match change.is_removal() {
                true => &mut self.result.removed,
                false => &mut self.result.written,
            };
            list.extend(Some(change.path).filter(|path| !list.contains(path)));
        }
        Ok(restarts)
    }

    pub fn restart(
        &mut self,
        services: &[Service],
        timeout: Duration,
        is_cluster_down: bool,
    ) -> Result<Vec<Service>, Stop> {
        let checked = Vec::from_iter(
            services
                .iter()
                .map(|service| (service, self.check_of(&service.id))),
        );
        let catalog = self.goal.catalog;
        let running = Restarter {
            session: self.session()?,
            catalog,
            timeout,
            is_cluster_down,
        }
        .restart(&checked)?;
        self.result
            .restarted
            .extend(services.iter().map(|service| service.id.clone()));
        Ok(running)
    }

    /// Puts the old files back. Gives the programs that have been started on the new ones, or have ended on them;
    /// `None` if no file was replaced.
    pub fn restore(&mut self) -> Result<Option<Vec<Service>>, Stop> {
        let (dir, own, never_ran) = (self.goal.dir(), self.own, self.never_ran.clone());
        let Some(since) = files::restore(self.session()?, dir, own)? else {
            return Ok(None);
        };
        let is_affected = |service: &&Service| {
            service.is_supervised()
                && service.is_wanted()
                && !never_ran.contains(&service.id)
                && service
                    .process
                    .as_ref()
                    .is_none_or(|process| process.start >= since)
        };
        Ok(Some(
            self.look()?
                .services
                .all
                .iter()
                .filter(is_affected)
                .cloned()
                .collect(),
        ))
    }

    /// After this the old files are gone.
    pub fn commit(&mut self) -> Result<(), Stop> {
        let (own, dir) = (self.own, self.goal.dir());
        let paths = Vec::from_iter(
            self.work(true)
                .iter()
                .flat_map(|work| &work.removals)
                .map(|it| it.path.clone()),
        );
        let unwanted = Vec::from_iter(
            own.unwanted
                .iter()
                .filter(|file| paths.contains(&file.path)),
        );
        files::commit(self.session()?, dir, &unwanted)?;
        self.result.removed.extend(paths);
        self.result.status = NodeStatus::Done;
        Ok(())
    }

    /// From here on, a failure puts no file back.
    pub fn forget_old_files(&mut self) -> Result<(), Stop> {
        let dir = self.goal.dir();
        Ok(files::commit(self.session()?, dir, &[])?)
    }
}
