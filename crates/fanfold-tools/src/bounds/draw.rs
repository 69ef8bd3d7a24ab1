//! Drawing the map, from the run's setup and from what is on this machine.

use std::path::{Path, PathBuf};

use fanfold_workspace::Repository;

use super::{Bounds, Zone, credentials, key, real_path};
use crate::permissions::Fences;

/// Through these, a file tool could read fanfold's own memory and keys, or reach a hidden file by another name.
const SYSTEM: [&str; 6] = ["/proc", "/dev", "/System/Volumes/Data", "/.vol", "/.nofollow", "/.resolve"];

impl Bounds {
    /// Of two rules for one path, the later holds.
    pub(super) fn draw(&mut self) {
        let (setup, home) = (self.setup.clone(), self.home.clone());
        self.add(Zone::PrivateTmp, [self.tmp.clone()]);
        self.add(Zone::System, SYSTEM.map(PathBuf::from));
        self.add(Zone::Hidden, ["/run", "/var/run"].map(|path| real_path(path.as_ref())));
        self.add(Zone::Hidden, credentials::moved(&setup, "XDG_RUNTIME_DIR"));
        self.add(Zone::Readable, ["/sys".into()]);
        self.add(Zone::Writable, setup.policy.allow_write.iter().map(|folder| real_path(folder)));
        self.add(Zone::Writable, [self.workspace.clone()]);

        // A home or a repository that lies in `/tmp` or `/run` is still needed.
        let parts = |found: Repository| found.lender().into_iter().chain([found.root, found.common_dir, found.git_dir]);
        let repository = Repository::containing(&self.workspace).map(parts);
        for needed in home.clone().into_iter().chain(repository.into_iter().flatten()) {
            if !self.drawn(&needed).is_open() && !self.has_rule(&needed) {
                self.add(Zone::Readable, [needed]);
            }
        }
        for client in credentials::client_folders(&setup, home.as_deref()) {
            // Someone who works in that folder itself has only its login hidden.
            if !self.has_rule(&client) {
                self.add(Zone::Hidden, [client.clone()]);
                let parts = credentials::FOR_AGENTS.iter().map(|name| client.join(name));
                let is_plain = |part: &PathBuf| part.symlink_metadata().is_ok_and(|found| !found.is_symlink());
                let parts: Vec<_> = parts.filter(|part| is_plain(part) && self.drawn(part) == Zone::Hidden).collect();
                self.add(Zone::Readable, parts);
            }
        }
        let guests = setup.guests.iter().flat_map(|name| setup.guest_folders(name)).map(|folder| real_path(&folder));
        self.add(Zone::Hidden, guests.filter(|folder| !self.has_rule(folder)).collect::<Vec<_>>());
        // People switch a store off by pointing its variable at /dev/null.
        let mut stores = credentials::stores(&setup, home.as_deref());
        stores.retain(|store| self.drawn(store) != Zone::System && Some(store) != home.as_ref());
        self.add(Zone::Hidden, stores);
        self.add(Zone::Hidden, setup.hidden.iter().map(|path| real_path(path)));
        self.add(Zone::Readable, setup.guards.opened.clone());
        // A worktree lies in fanfold's own folder, and a run may work in only a part of it.
        let tree = Repository::tree_containing(&self.workspace).map(|tree| tree.root);
        self.add(Zone::Readable, tree.filter(|root| !self.has_rule(root)));
        self.add(Zone::Scratch, [self.scratch.clone()]);
        self.draw_fences();
        self.find_waypoints();
    }

    /// Hides what rules keep from being read, even where the map has opened it.
    fn draw_fences(&mut self) {
        self.fences = Fences::new(self);
        let opened = self.rules.values().map(|rule| &rule.0).filter(|path| self.fences.masks(path));
        let hidden = self.fences.found(true).chain(opened).filter(|path| self.drawn(path).is_open());
        self.add(Zone::Hidden, hidden.cloned().collect::<Vec<_>>());
    }

    /// Redraws the map for a [`Guest`](crate::Guest), which writes only what is its `own`.
    pub fn admit_guest(&mut self, own: &[PathBuf], hidden: &[PathBuf], installed: Vec<PathBuf>) {
        let writable: Vec<_> = self.writable_roots().map(Path::to_owned).collect();
        self.add(Zone::Readable, writable);
        let in_tmp = |folder: &PathBuf| *folder != self.tmp && self.drawn(folder) == Zone::PrivateTmp;
        self.add(Zone::Readable, installed.into_iter().filter(in_tmp).collect::<Vec<_>>());
        self.add(Zone::Hidden, hidden.iter().map(|path| real_path(path)));
        let secret: Vec<_> = self.setup.hidden.iter().map(|path| real_path(path)).collect();
        for own in own.iter().map(|path| real_path(path)) {
            let holds = |path: &PathBuf| path.starts_with(&own);
            if !holds(&self.workspace) && !secret.iter().any(holds) {
                self.rules.retain(|_, (path, _)| !holds(path));
                self.add(Zone::Writable, [own]);
            }
        }
        self.find_waypoints();
    }

    fn find_waypoints(&mut self) {
        let visible = self.rules.values().filter(|(_, zone)| zone.is_open());
        self.waypoints = visible.flat_map(|(path, _)| path.ancestors().skip(1)).map(Path::to_owned).collect();
    }

    fn add(&mut self, zone: Zone, paths: impl IntoIterator<Item = PathBuf>) {
        self.rules.extend(paths.into_iter().map(|path| (key(&path).into_owned(), (path, zone))));
    }
}
