//! The folders outside the workspace in which builds expect to write.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::Confinement;
use crate::{
    bounds::{Bounds, Zone, real_path},
    environment::Environment,
};

/// Each is a variable that moves the cache, and its usual place in the home folder.
const CACHES: [(&str, &str); 10] = [
    ("CARGO_HOME", ".cargo"),
    ("npm_config_cache", ".npm"),
    ("XDG_CACHE_HOME", ".cache"),
    ("GOCACHE", ".cache/go-build"),
    ("GOPATH", "go"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("MAVEN_USER_HOME", ".m2"),
    ("NUGET_PACKAGES", ".nuget"),
    ("PNPM_HOME", ".local/share/pnpm"),
    ("BUN_INSTALL", ".bun"),
];

/// Of those, the ones that hold nothing that a build cannot make again without a network.
const DISPENSABLE: [&str; 3] = ["npm_config_cache", "XDG_CACHE_HOME", "GOCACHE"];

fn place(bounds: &Bounds, variable: &str) -> Option<PathBuf> {
    let usual = || Some(bounds.home.as_ref()?.join(CACHES.iter().find(|cache| cache.0 == variable)?.1));
    bounds
        .setup
        .variable(variable)
        .map(PathBuf::from)
        .or_else(usual)
        .map(|path| real_path(&bounds.workspace.join(path)))
}

/// The caches that commands can see but not write, none inside another.
pub(super) fn to_overlay(bounds: &Bounds) -> Vec<PathBuf> {
    let places = CACHES.iter().filter_map(|(variable, _)| place(bounds, variable));
    let places: BTreeSet<_> = places.filter(|path| bounds.zone(path) == Zone::Readable && path.is_dir()).collect();
    places.iter().filter(|path| !path.ancestors().skip(1).any(|outer| places.contains(outer))).cloned().collect()
}

/// Sends what builds write to the temporary folder, wherever they could not write it in its usual place.
pub(super) fn redirect(confinement: &Confinement, overlaid: bool, environment: &mut Environment) {
    let Confinement { bounds, .. } = confinement;
    let overlays = if overlaid { to_overlay(bounds) } else { Vec::new() };
    let is_usable = |path: &Path| match bounds.zone(path) {
        Zone::Writable => overlaid || confinement.can_write(),
        Zone::Readable => overlays.iter().any(|cache| path.starts_with(cache)),
        zone => matches!(zone, Zone::Scratch | Zone::PrivateTmp),
    };
    let target = bounds.workspace.join(bounds.setup.variable("CARGO_TARGET_DIR").unwrap_or("target".as_ref()));
    let places = DISPENSABLE.map(|variable| (variable, place(bounds, variable)));
    for (variable, path) in places.into_iter().chain([("CARGO_TARGET_DIR", Some(real_path(&target)))]) {
        if !path.is_some_and(|path| is_usable(&path)) {
            environment
                .insert(variable.into(), bounds.temporary_folder().join(".cache").join(variable.to_lowercase()).into());
        }
    }
}

/// Cargo's folder of unpacked crates, if it cannot be written and some downloaded crate is missing from it.
pub(super) fn incomplete_cargo_sources(bounds: &Bounds) -> Option<PathBuf> {
    let registry = place(bounds, "CARGO_HOME")?.join("registry");
    let sources =
        Some(real_path(&registry.join("src"))).filter(|path| bounds.zone(path) == Zone::Readable && path.is_dir())?;
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let is_incomplete = entries(registry.join("cache")).any(|index| {
        let unpacked: BTreeSet<_> = entries(sources.join(index.file_name())).map(|entry| entry.file_name()).collect();
        entries(index.path()).any(|archive| archive.path().file_stem().is_some_and(|name| !unpacked.contains(name)))
    });
    is_incomplete.then_some(sources)
}
