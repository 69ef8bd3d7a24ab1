//! The read-only sandbox on Linux. Landlock can only allow, so hiding a thing means allowing all that is around it.

use std::{ffi::OsString, path::Path};

use serde::{Deserialize, Serialize};

use crate::bounds::{Bounds, Zone};

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// The rest of `/proc` is about the host's processes, or the kernel's memory.
#[rustfmt::skip]
const PROC: [&str; 9] = [
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version", "/proc/filesystems",
    "/proc/cgroups", "/proc/sys",
];

/// What is allowed at a path and under it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Grant {
    List,
    Read,
    Device,
    Write,
}

pub(super) fn grants(bounds: &Bounds) -> Vec<(OsString, Grant)> {
    let mut grants = vec![(bounds.scratch.clone().into(), Grant::Write)];
    grants.extend(DEVICES.map(|device| (device.into(), Grant::Device)));
    grants.extend(PROC.map(|file| (file.into(), Grant::Read)));
    grants.push((crate::bounds::real_path("/etc/resolv.conf".as_ref()).into(), Grant::Read));

    let rules = bounds.rules();
    let closed: Vec<_> =
        rules.iter().filter(|rule| matches!(rule.1, Zone::Hidden | Zone::System)).map(|rule| rule.0).collect();
    let islands = rules.iter().filter(|(path, zone)| zone.is_open() && !bounds.zone_around(path).is_open());
    for root in islands.map(|rule| rule.0).chain([Path::new("/")]) {
        allow_around(root, &closed, &mut grants);
    }
    // A workspace must be listable, although that shows the names in any hidden folder inside it.
    grants.push((bounds.workspace.clone().into(), Grant::List));
    grants
}

fn allow_around(path: &Path, closed: &[&Path], grants: &mut Vec<(OsString, Grant)>) {
    let inside: Vec<_> = closed.iter().copied().filter(|closed| closed.starts_with(path)).collect();
    if inside.is_empty() {
        grants.push((path.into(), Grant::Read));
    } else if !inside.contains(&path) {
        if inside.iter().all(|closed| !closed.is_dir()) {
            grants.push((path.into(), Grant::List));
        }
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()) {
                allow_around(&entry.path(), &inside, grants);
            }
        }
    }
}
