//! The map of what agents may read and write, which the file tools and every sandbox share.

mod claimed;
mod credentials;
mod draw;
mod links;
mod places;
mod protected;
mod tracked;

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs::{DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use fanfold_core::Sandbox;
use fanfold_workspace::{Tracker, create_in, open_folder_creating};
pub(crate) use links::real_path;
pub(crate) use places::Place;
use protected::LANDMARKS;
pub(crate) use protected::Protected;

use crate::{Setup, permissions::Fences, rejection::Rejection, sandbox::Mechanism};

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

    fn closed(&self) -> Vec<PathBuf> {
        self.rules.values().map(|rule| rule.0.clone()).filter(|path| self.is_closed(path)).collect()
    }

    /// Finds what changes in the part of the workspace that agents can see.
    pub fn tracker(&self) -> Tracker {
        Tracker::new(self.workspace.clone(), self.closed(), LANDMARKS)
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

    /// A new file in the temporary folder, and the path by which agents know it.
    pub fn create_temporary(&self, stem: &str, extension: &str) -> io::Result<(File, PathBuf)> {
        let name = format!("{stem}-{:012x}.{extension}", fastrand::u64(..1 << 48));
        self.create_scratch()?;
        let file = create_in(&open_folder_creating(&self.scratch)?, name.as_ref())?;
        Ok((file, self.temporary_folder().join(name)))
    }

    pub fn host_path(&self, seen: &Path, zone: Zone) -> PathBuf {
        match seen.strip_prefix(&self.tmp) {
            Ok(rest) if zone == Zone::PrivateTmp => self.scratch.iter().chain(rest).collect(),
            _ => seen.into(),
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
