//! The map of what agents may read and write, which the file tools and every sandbox share.

mod claimed;
mod credentials;
mod links;
mod protected;
mod tracked;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use fanfold_core::{Footprint, Permission, Sandbox};
use fanfold_workspace::Repository;
pub(crate) use links::real_path;
pub(crate) use protected::{LANDMARKS, Protected};

use crate::{Access, Setup, permissions::Fences, rejection::Rejection, sandbox::Mechanism};

/// Through these, a file tool could read fanfold's own memory and keys, or reach a hidden file by another name.
const SYSTEM: [&str; 6] = ["/proc", "/dev", "/System/Volumes/Data", "/.vol", "/.nofollow", "/.resolve"];
/// The kernel's own limit.
const MAX_PATH_BYTES: usize = 4096;

/// What holds at a path and under it, until a deeper rule says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    Readable,
    /// The workspace, or a folder that the operator allowed.
    Writable,
    /// The run's temporary folder, where the sandbox cannot mount it at `/tmp`.
    Scratch,
    /// `/tmp`, standing for the run's temporary folder.
    PrivateTmp,
    Hidden,
    /// Closed to the file tools. Each sandbox gives commands its own version.
    System,
}

impl Zone {
    /// Whether agents see the host's own files here.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Readable | Self::Writable)
    }
}

/// A path that an agent named, with its links resolved.
#[derive(Clone)]
pub(crate) struct Place {
    /// As a command would name it.
    pub seen: PathBuf,
    pub host: PathBuf,
    pub zone: Zone,
    /// Before links were resolved.
    named: PathBuf,
}

pub(crate) struct Bounds {
    pub setup: Arc<Setup>,
    pub workspace: PathBuf,
    pub scratch: PathBuf,
    pub home: Option<PathBuf>,
    /// The host's `/tmp`.
    pub tmp: PathBuf,
    pub helper: PathBuf,
    pub protected: Arc<Protected>,
    pub fences: Fences,
    pub tracked: tracked::Tracked,
    /// By [`key`]. `Scratch` and `PrivateTmp` are provisional here: see [`Self::settle`].
    rules: HashMap<OsString, (PathBuf, Zone)>,
    /// The folders on the way to what is visible, which are known not to be links.
    waypoints: HashSet<PathBuf>,
    mechanism: Arc<OnceLock<Mechanism>>,
}

impl Bounds {
    pub fn new(setup: Arc<Setup>) -> Self {
        let mut bounds = Self {
            helper: crate::helper::program(&setup.helper),
            workspace: real_path(&setup.workspace),
            scratch: real_path(&setup.scratch),
            home: setup.home.as_deref().map(real_path),
            tmp: real_path("/tmp".as_ref()),
            protected: Arc::default(),
            fences: Fences::default(),
            tracked: Default::default(),
            rules: HashMap::new(),
            waypoints: HashSet::new(),
            mechanism: Arc::default(),
            setup,
        };
        bounds.draw();
        bounds
    }

    /// For a call that hides no more than the run does, and so need not search the workspace or try the sandbox again.
    pub fn sharing(self, wider: &Self) -> Self {
        Self { protected: wider.protected.clone(), mechanism: wider.mechanism.clone(), ..self }
    }

    /// Of two rules for one path, the later holds.
    fn draw(&mut self) {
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

    pub fn has_rule(&self, path: &Path) -> bool {
        self.rules.contains_key(&*key(path))
    }

    fn drawn(&self, path: &Path) -> Zone {
        path.ancestors().find_map(|folder| self.rules.get(&*key(folder))).map_or(Zone::Readable, |rule| rule.1)
    }

    /// What `/tmp` means depends on the sandbox, and finding that out takes a process, so it waits until it matters.
    fn settle(&self, zone: Zone) -> Zone {
        match zone {
            Zone::Scratch if self.has_private_tmp() => Zone::Hidden,
            Zone::PrivateTmp if self.setup.policy.sandbox == Sandbox::Off => Zone::Readable,
            Zone::PrivateTmp if !self.has_private_tmp() => Zone::Hidden,
            zone => zone,
        }
    }

    pub fn zone(&self, seen: &Path) -> Zone {
        self.settle(self.drawn(seen))
    }

    /// The zone that would hold at `path` if it had no rule of its own.
    pub fn zone_around(&self, path: &Path) -> Zone {
        path.parent().map_or(Zone::Readable, |parent| self.zone(parent))
    }

    /// Every rule, each folder before what is in it.
    pub fn rules(&self) -> Vec<(&Path, Zone)> {
        let mut rules: Vec<_> = self.rules.values().map(|(path, zone)| (path.as_path(), self.settle(*zone))).collect();
        rules.sort_unstable_by_key(|rule| rule.0);
        rules
    }

    pub fn writable_roots(&self) -> impl Iterator<Item = &Path> {
        self.rules.values().filter(|rule| rule.1 == Zone::Writable).map(|rule| rule.0.as_path())
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.drawn(path) == Zone::Writable
    }

    /// Whether a walk that comes to `path` must pass it by.
    pub fn is_closed(&self, path: &Path) -> bool {
        self.rules.get(&*key(path)).is_some_and(|rule| !rule.1.is_open())
            || self.fences.hides(path)
            || self.is_quarantined_from(path)
    }

    fn is_quarantined_from(&self, path: &Path) -> bool {
        self.setup.guards.tracked_only && path != self.workspace && !self.tracked.has(path)
    }

    pub fn closed(&self) -> Vec<PathBuf> {
        self.rules.values().map(|rule| rule.0.clone()).filter(|path| self.is_closed(path)).collect()
    }

    /// The first call may block while bubblewrap is tried.
    pub fn mechanism(&self) -> &Mechanism {
        self.mechanism.get_or_init(|| Mechanism::choose(self))
    }

    fn has_private_tmp(&self) -> bool {
        self.setup.policy.sandbox == Sandbox::Full
            && self.drawn(&self.tmp) == Zone::PrivateTmp
            && matches!(self.mechanism(), Mechanism::Bubblewrap(_))
    }

    /// `$TMPDIR`, as commands see it.
    pub fn temporary_folder(&self) -> &Path {
        if self.has_private_tmp() { &self.tmp } else { &self.scratch }
    }

    pub fn create_scratch(&self) -> Result<(), Rejection> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.scratch).map_err(|error| {
            Rejection::Failed(format!("Could not create the temporary folder {}: {error}", self.scratch.display()))
        })
    }

    pub fn host_path(&self, seen: &Path, zone: Zone) -> PathBuf {
        match seen.strip_prefix(&self.tmp) {
            Ok(rest) if zone == Zone::PrivateTmp => self.scratch.iter().chain(rest).collect(),
            _ => seen.into(),
        }
    }

    pub fn locate(&self, named: &str) -> Result<Place, Rejection> {
        if named.is_empty() || named.len() > MAX_PATH_BYTES || named.contains('\0') {
            return Err(Rejection::failed("The path is empty, too long, or holds a NUL."));
        }
        let path = Path::new(named);
        let named = match (path.strip_prefix("~"), &self.home, path.strip_prefix("$TMPDIR")) {
            (Ok(rest), Some(home), _) => home.join(rest),
            (_, _, Ok(rest)) => self.temporary_folder().join(rest),
            _ => self.workspace.join(path.strip_prefix(&self.setup.workspace).unwrap_or(path)),
        };
        let seen = links::follow(&self.workspace, &named, |here| {
            let zone = (!self.waypoints.contains(here)).then(|| self.zone(here))?;
            (!matches!(zone, Zone::Hidden | Zone::System)).then(|| self.host_path(here, zone).read_link().ok())?
        });
        let seen = seen.ok_or_else(|| Rejection::Failed(format!("The links in {} form a loop.", path.display())))?;
        let zone = self.zone(&seen);
        Ok(Place { host: self.host_path(&seen, zone), seen, zone, named })
    }

    pub fn check_fences(&self, place: &Place, writing: bool) -> Result<(), Rejection> {
        self.fences.check(&place.named, &place.seen, writing, self)
    }

    pub fn for_reading(&self, named: &str) -> Result<Place, Rejection> {
        let place = self.locate(named)?;
        self.check_fences(&place, false)?;
        let reason = match place.zone {
            _ if self.is_quarantined_from(&place.host) => {
                "is not tracked by git, and a quarantined agent reads only what is".into()
            }
            Zone::System => "holds devices or the state of processes, which these tools do not open".into(),
            Zone::Hidden if self.drawn(&place.seen) == Zone::PrivateTmp => {
                format!("is in the host's /tmp; this run's temporary folder is {}", self.scratch.display())
            }
            Zone::Hidden => "is hidden from agents, as a place for credentials, sockets or fanfold's own state".into(),
            _ => return Ok(place),
        };
        Err(Rejection::Denied { reason: format!("{} {reason}", self.show(&place.seen)), needs: None })
    }

    /// May block, the first time, while the workspace is searched for what must be protected.
    pub fn for_writing(&self, named: &str, access: Access) -> Result<Place, Rejection> {
        self.check_writing(self.for_reading(named)?, access)
    }

    /// A commit changes a link itself, so the path is taken as it is.
    pub fn commit_objection(&self, path: &Path) -> Option<String> {
        let place = Place { seen: path.into(), host: path.into(), named: path.into(), zone: self.zone(path) };
        let (Rejection::Denied { reason, .. } | Rejection::Failed(reason)) =
            self.check_writing(place, Access::default()).err()?;
        Some(reason)
    }

    fn check_writing(&self, place: Place, access: Access) -> Result<Place, Rejection> {
        self.check_fences(&place, true)?;
        let shown = self.show(&place.seen);
        match place.zone {
            Zone::Scratch | Zone::PrivateTmp => self.create_scratch().map(|()| place),
            _ if access.read_only => {
                Err(Rejection::forbidden(format!("this agent is read-only, and cannot change {shown}")))
            }
            _ if self.protected.covers(self, &place) => Err(Rejection::forbidden(format!(
                "{shown} is protected: git's own files and hooks, and agents' settings, decide what runs outside the sandbox"
            ))),
            _ if !self.claims(shown.as_ref(), false) => Err(Rejection::forbidden(self.outside_claim(&shown))),
            Zone::Writable => Ok(place),
            _ => Err(Rejection::Denied {
                reason: format!("{shown} is outside the workspace and {}", self.temporary_folder().display()),
                needs: place.host.ancestors().find(|folder| folder.is_dir()).map(|f| Permission::Write(f.into())),
            }),
        }
    }

    /// A path as the model is told it.
    pub fn show(&self, seen: &Path) -> String {
        Some(self.relative(seen)).filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
    }

    fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// A place as a [`Footprint`] names it. The temporary folder counts only by what is in it.
    pub fn trace(&self, place: &Place) -> Option<String> {
        match place.zone {
            Zone::Scratch | Zone::PrivateTmp => {
                let inside = place.host.strip_prefix(&self.scratch).ok().filter(|rest| !rest.as_os_str().is_empty())?;
                Some(format!("{}/{}", Footprint::TEMPORARY, inside.display()))
            }
            _ if self.workspace.starts_with(&place.host) => Some(Footprint::ANYWHERE.into()),
            _ => Some(self.relative(&place.host)),
        }
    }

    pub fn note_read(&self, place: &Place, footprint: &mut Footprint) {
        footprint.read.extend(self.trace(place));
        // What a link leads to changes when the link does.
        if place.named != place.seen
            && place.named.starts_with(&self.workspace)
            && !place.named.iter().any(|part| part == "..")
        {
            footprint.read.insert(self.relative(&place.named.components().collect::<PathBuf>()));
        }
    }
}

/// Equal for two paths that the platform's usual file system takes for one.
pub(crate) fn key(path: &Path) -> Cow<'_, OsStr> {
    if cfg!(target_os = "macos") { Cow::Owned(fold_case(path).into()) } else { Cow::Borrowed(path.as_os_str()) }
}

/// Going through upper case catches letters such as `ſ`, which such file systems take for `s`.
fn fold_case(path: &Path) -> PathBuf {
    path.to_string_lossy().to_uppercase().to_lowercase().into()
}
