//! Finding a path that an agent named on the map, and whether it may be read or written.

use std::path::{Path, PathBuf};

use fanfold_core::{Footprint, Permission};

use super::{Bounds, Zone, links};
use crate::{Access, rejection::Rejection};

/// The kernel's own limit.
const MAX_PATH_BYTES: usize = 4096;

/// A path that an agent named, with its links resolved.
#[derive(Clone)]
pub(crate) struct Place {
    /// As a command would name it.
    pub seen: PathBuf,
    pub host: PathBuf,
    pub zone: Zone,
    /// Before links were resolved.
    pub(super) named: PathBuf,
}

impl Bounds {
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
        self.check_writing(self.entry(path.into()), Access::default()).err().map(Rejection::into_reason)
    }

    /// The very entry at this absolute path, be it a link or not.
    pub(super) fn entry(&self, path: PathBuf) -> Place {
        Place { zone: self.zone(&path), seen: path.clone(), named: path.clone(), host: path }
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
                let inside = place.host.strip_prefix(&self.scratch).ok().filter(|rest| !rest.is_empty())?;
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
