//! What must stay in place inside the writable folders while commands run.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use fanfold_workspace::open_folder_creating;

use crate::{
    bounds::{Bounds, Zone, real_path},
    rejection::Rejection,
};

/// Commands that overlap in time share one frame. Each is then barred from moving anything that another is about to
/// mount, so none can swap in a link between our look at a path and the sandbox's.
#[derive(Default)]
pub(crate) struct Frame {
    pub read_only: Vec<PathBuf>,
    pub masked: Vec<PathBuf>,
    /// Folders on the host that cannot be renamed or removed, as that would carry off something from the lists above.
    pub pinned: BTreeSet<PathBuf>,
}

impl Frame {
    /// Call it only while no command is running.
    pub fn new(bounds: &Bounds, protected: &BTreeSet<PathBuf>) -> Result<Self, Rejection> {
        bounds.fences.check_count(bounds)?;
        let mut frame = Self::default();
        for path in protected.iter().filter(|path| is_present(path)) {
            let is_covered = |outer: &PathBuf| path.starts_with(outer) && !bounds.workspace.starts_with(outer);
            if !frame.read_only.last().is_some_and(is_covered) {
                frame.read_only.push(path.clone());
            }
        }
        frame.masked = to_mask(bounds, Zone::Writable);

        let rules = bounds.rules();
        let visible = rules
            .iter()
            .filter(|(path, zone)| matches!(zone, Zone::Readable | Zone::Writable | Zone::Scratch) && is_present(path));
        let mounted =
            frame.read_only.iter().chain(&frame.masked).map(PathBuf::as_path).chain(visible.map(|rule| rule.0));
        for path in mounted {
            for folder in path.ancestors().skip(1).filter(|folder| !bounds.has_rule(folder)) {
                let zone = bounds.zone(folder);
                if matches!(zone, Zone::Writable | Zone::PrivateTmp) {
                    frame.pinned.insert(bounds.host_path(folder, zone));
                }
            }
            if bounds.zone_around(path) == Zone::PrivateTmp {
                let mount_point = bounds.host_path(path, Zone::PrivateTmp);
                open_folder_creating(&mount_point).map_err(|error| {
                    Rejection::Failed(format!("Could not prepare {} for the sandbox: {error}", mount_point.display()))
                })?;
            }
        }
        Ok(frame)
    }
}

/// A mount can be put only on what exists, and not on a link. Asking for one elsewhere would leave a file on the host.
pub(super) fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink())
}

/// The hidden things and the host's sockets that lie in one kind of zone.
pub(super) fn to_mask(bounds: &Bounds, around: Zone) -> Vec<PathBuf> {
    let hidden = bounds.rules().into_iter().filter(|(_, zone)| *zone == Zone::Hidden).map(|(path, _)| path.to_owned());
    let hidden = hidden.filter(|path| bounds.zone_around(path) == around && is_present(path));
    hidden.chain(bound_sockets().into_iter().filter(|socket| bounds.zone(socket) == around)).collect()
}

/// A read-only mount does not stop a connection to a socket, and servers keep theirs in all sorts of places.
fn bound_sockets() -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let paths = table.split(|byte| *byte == b'\n').filter_map(|row| {
        let start = memchr::memmem::find(row, b" /")? + 1;
        Some(Path::new(OsStr::from_bytes(&row[start..])))
    });
    let paths: BTreeSet<_> = paths.filter(|path| !path.starts_with("/run")).collect();
    paths.into_iter().filter(|path| path.metadata().is_ok_and(|m| m.file_type().is_socket())).map(real_path).collect()
}
