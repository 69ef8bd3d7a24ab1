//! The full sandbox on Linux: namespaces, and a file system put together from mounts.

use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{
    Confinement, Restriction, caches,
    frame::{is_present, to_mask},
    stand_ins,
};
use crate::{
    bounds::{Zone, real_path},
    environment::Environment,
    rejection::Rejection,
};

/// Without `--cap-drop`, root could unmount the masks.
const ISOLATION: [&str; 8] =
    ["--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--ro-bind", "/", "/"];
/// Root needs no capability to write kernel settings, and bubblewrap leaves them writable.
const SYSTEM: [&str; 7] = ["--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"];

/// Containers and some distributions ship bubblewrap but forbid the namespaces that it needs.
pub(super) fn works(program: &Path) -> bool {
    let mut trial = Command::new(program);
    trial.args(ISOLATION).args(SYSTEM).args(["/bin/sh", "-c", ":"]).env_clear();
    trial.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// Of two mounts at one path, the later in this list goes on top.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    /// This folder of the host.
    Writable(PathBuf),
    /// Writable, with the writes lost when the command ends unless they go to its layer.
    Throwaway,
    Empty,
    System,
    ReadOnly,
    MaskedFolder,
    MaskedFile,
    /// This file or folder of the host, read-only.
    StandIn(PathBuf),
}

/// The words that go before a command.
pub(super) fn prefix(
    program: &Path,
    confinement: &Confinement,
    environment: &mut Environment,
) -> Result<(Vec<OsString>, Restriction), Rejection> {
    let mut words = vec![OsString::from(program)];
    let mut push = |more: &[&dyn AsRef<OsStr>]| words.extend(more.iter().map(|word| word.as_ref().to_owned()));
    ISOLATION.iter().for_each(|word| push(&[word]));
    if confinement.has_net() {
        push(&[&"--share-net"]);
    }
    // The kernel will not rename a mount point, even one that a later mount covers. Being covered, these do not split
    // the workspace into file systems between which files could not be moved or linked.
    for folder in &confinement.frame.pinned {
        push(&[&"--ro-bind-try", folder, folder]);
    }
    let mounts = mounts(confinement)
        .map_err(|error| Rejection::Failed(format!("Could not prepare the sandbox to hide files: {error}")))?;
    for (path, mount) in &mounts {
        match mount {
            Mount::Writable(source) => push(&[&"--bind", source, path]),
            Mount::Throwaway => match confinement.layer.filter(|_| *path == confinement.bounds.workspace) {
                Some(layer) => push(&[&"--overlay-src", path, &"--overlay", &layer.upper(), &layer.work(), path]),
                None => push(&[&"--overlay-src", path, &"--tmp-overlay", path]),
            },
            Mount::System => SYSTEM.iter().for_each(|word| push(&[word])),
            Mount::ReadOnly => push(&[&"--ro-bind-try", path, path]),
            Mount::Empty | Mount::MaskedFolder => push(&[&"--tmpfs", path]),
            // Tools take an empty config file better than one that cannot be opened.
            Mount::MaskedFile => push(&[&"--dev-bind", &"/dev/null", path]),
            Mount::StandIn(source) => push(&[&"--ro-bind", source, path]),
        }
    }
    for (path, _) in mounts.iter().filter(|(_, mount)| *mount == Mount::MaskedFolder) {
        push(&[&"--remount-ro", path]);
    }
    // These would have bubblewrap itself load code from wherever they point.
    for (name, value) in environment.extract_if(.., |name, _| name.as_bytes().starts_with(b"LD_")) {
        push(&[&"--setenv", &name, &value]);
    }
    push(&[&"--chdir", &confinement.bounds.workspace, &"--"]);

    // Any restriction would take a set-user-id bubblewrap's privileges away.
    let is_privileged = program.metadata().is_ok_and(|metadata| metadata.mode() & 0o4000 != 0);
    Ok((words, if is_privileged { Restriction::None } else { Restriction::AroundBubblewrap }))
}

/// Each folder comes before what is in it.
fn mounts(confinement: &Confinement) -> io::Result<Vec<(PathBuf, Mount)>> {
    let Confinement { bounds, frame, overlays, .. } = *confinement;
    let mut mounts = vec![(PathBuf::from("/dev"), Mount::System)];
    for (path, zone) in bounds.rules() {
        let is_protected = path != bounds.workspace && frame.read_only.iter().any(|outer| path.starts_with(outer));
        let mount = match zone {
            Zone::PrivateTmp | Zone::Scratch => Mount::Writable(bounds.scratch.clone()),
            Zone::Hidden | Zone::System => continue,
            Zone::Readable if matches!(bounds.zone_around(path), Zone::Readable) => continue,
            Zone::Writable if is_protected || !is_present(path) => continue,
            Zone::Writable if confinement.can_write() => Mount::Writable(path.into()),
            // An overlay of its own would keep its writes from the workspace's layer.
            Zone::Writable
                if path.parent().is_some_and(|it| it.starts_with(&bounds.workspace) && bounds.is_writable(it)) =>
            {
                continue;
            }
            Zone::Writable if overlays => Mount::Throwaway,
            Zone::Writable | Zone::Readable => Mount::ReadOnly,
        };
        mounts.push((path.into(), mount));
    }
    if overlays {
        mounts.extend(caches::to_overlay(bounds).into_iter().map(|path| (path, Mount::Throwaway)));
    } else {
        mounts.extend(caches::incomplete_cargo_sources(bounds).map(|path| (path, Mount::Empty)));
    }
    mounts.extend(frame.read_only.iter().map(|path| (path.clone(), Mount::ReadOnly)));
    let mut masked = to_mask(bounds, Zone::Readable);
    masked.extend(frame.masked.iter().filter(|path| is_present(path)).cloned());
    let by_rule: Vec<_> = masked.iter().map(PathBuf::as_path).filter(|path| bounds.fences.hides(path)).collect();
    let empty = by_rule.first().map(|_| stand_ins::empty_file(bounds)).transpose()?;
    mounts.extend(stand_ins::index(bounds, &by_rule).map(|(index, copy)| (index, Mount::StandIn(copy))));
    for path in masked {
        let mount = match &empty {
            _ if path.is_dir() => Mount::MaskedFolder,
            Some(empty) if bounds.fences.hides(&path) => Mount::StandIn(empty.clone()),
            _ => Mount::MaskedFile,
        };
        mounts.push((path, mount));
    }
    if confinement.has_net() {
        // With systemd or NetworkManager, this is a link into /run.
        let resolver = real_path("/etc/resolv.conf".as_ref());
        mounts.extend(resolver.starts_with("/run").then_some((resolver, Mount::ReadOnly)));
    }
    if let Some(git) = confinement.git {
        let (git_dir, loans) = (&git.repository.git_dir, git.loans().collect::<Vec<_>>());
        let is_lent = |path: &Path| loans.iter().any(|(_, place)| path.starts_with(place));
        mounts.retain(|(path, _)| !path.starts_with(git_dir) || is_lent(path));
        let masked = |place: &PathBuf| mounts.contains(&(place.clone(), Mount::MaskedFolder));
        let loans: Vec<_> = loans.into_iter().filter(|(_, place)| !masked(place)).collect();
        mounts.extend(loans.into_iter().map(|(real, place)| (place, Mount::StandIn(real))));
        mounts.push((git_dir.clone(), Mount::Writable(git.path.clone())));
    }
    mounts.sort_unstable();
    Ok(mounts)
}
