//! Resolving symbolic links, also in paths that do not exist yet.

use std::{
    ffi::OsString,
    path::{Component, Path, PathBuf},
};

/// The kernel's own limit, which stops a cycle.
const MAX_LINKS: usize = 40;

/// Walks `path` from `base`, which has no links in it. `target` reads a link. Gives `None` for a cycle.
pub(super) fn follow(base: &Path, path: &Path, target: impl Fn(&Path) -> Option<PathBuf>) -> Option<PathBuf> {
    let steps = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut here, mut pending, mut links) = (base.to_owned(), steps(path.strip_prefix(base).unwrap_or(path)), 0);
    while let Some(step) = pending.pop() {
        match Path::new(&step).components().next() {
            Some(Component::RootDir) => here = "/".into(),
            Some(Component::ParentDir) => _ = here.pop(),
            Some(Component::Normal(name)) => {
                here.push(name);
                if let Some(target) = target(&here) {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    here.pop();
                    pending.extend(steps(&target));
                }
            }
            _ => {}
        }
    }
    Some(here)
}

/// Where `path` leads on the host.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    real_path_from(Path::new("/"), &std::path::absolute(path).unwrap_or_else(|_| path.into()))
}

pub(super) fn real_path_from(base: &Path, path: &Path) -> PathBuf {
    follow(base, path, |here| here.read_link().ok()).unwrap_or_else(|| base.join(path))
}
