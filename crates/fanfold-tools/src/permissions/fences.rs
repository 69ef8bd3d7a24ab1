//! The bans on paths, as part of the bounds.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fanfold_core::Ban;

use super::{
    in_force,
    paths::{Anchors, PathPattern, survey, tidy},
    refusal,
};
use crate::{
    bounds::{Bounds, real_path},
    rejection::Rejection,
};

/// Each takes a mount. Bubblewrap's time grows with their square, and it refuses about 3,000.
const MAX_MOUNTS: usize = 1_000;

#[derive(Default)]
pub(crate) struct Fences(Vec<Fence>);

struct Fence {
    ban: Ban,
    /// Otherwise it only keeps things from being changed.
    hides: bool,
    pattern: PathPattern,
    /// What it covered when the bounds were drawn, with links resolved. A mount needs something to cover.
    found: Vec<PathBuf>,
    /// Those of them that only a link leads to.
    linked: Vec<PathBuf>,
}

/// Whether a ban on a path keeps it from being read, or only from being changed. `None` for other bans.
pub(super) fn hides(ban: &Ban) -> Option<bool> {
    ban.rule.pattern.as_ref()?;
    match &*ban.rule.tool {
        "Read" | "Grep" | "Glob" => Some(true),
        "Edit" | "Write" => Some(false),
        _ => None,
    }
}

impl Fences {
    /// Searches the disk, if there is any such ban.
    pub fn new(bounds: &Bounds) -> Self {
        let fence = |ban: &Ban| {
            let hides = hides(ban)?;
            let anchors = Anchors { workspace: &bounds.workspace, root: &ban.root, home: bounds.home.as_deref() };
            let pattern = PathPattern::new(ban.rule.pattern.as_ref()?, anchors, true);
            Some(Fence { ban: ban.clone(), hides, pattern, found: Vec::new(), linked: Vec::new() })
        };
        let mut fences: Vec<_> = in_force(&bounds.setup).filter_map(fence).collect();
        // Apart, since a folder that cannot be changed may hold a file that cannot be read.
        for hides in [true, false] {
            let mut alike: Vec<_> = fences.iter_mut().filter(|fence| fence.hides == hides).collect();
            let patterns: Vec<_> = alike.iter().map(|fence| &fence.pattern).collect();
            for (path, index) in survey(&patterns, &bounds.workspace, |folder| bounds.is_closed(folder)) {
                let real = real_path(&path);
                alike[index].linked.extend((real != path).then(|| real.clone()));
                alike[index].found.push(real);
            }
        }
        for fence in &mut fences {
            let roots = bounds.writable_roots().filter(|root| fence.pattern.covers(root));
            fence.found.extend(roots.map(Path::to_owned));
            fence.found.retain(|path| !(fence.hides && is_needed_by_git(&fence.pattern, path)));
        }
        Self(fences)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn found(&self, hidden: bool) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(move |fence| fence.hides == hidden).flat_map(|fence| &fence.found)
    }

    pub fn hides(&self, path: &Path) -> bool {
        self.0.iter().any(|fence| fence.hides && fence.covers(path))
    }

    /// Whether it is hidden from commands too.
    pub fn masks(&self, path: &Path) -> bool {
        self.0.iter().any(|fence| fence.hides && fence.covers(path) && !is_needed_by_git(&fence.pattern, path))
    }

    /// Refuses if the sandbox cannot hold all that the rules cover.
    pub fn check_count(&self, bounds: &Bounds) -> Result<(), Rejection> {
        let Some(widest) = self.0.iter().max_by_key(|fence| fence.mounted(bounds).count()) else { return Ok(()) };
        let mounted = self.0.iter().flat_map(|fence| fence.mounted(bounds));
        let pinned = mounted.clone().flat_map(Path::ancestors).filter(|folder| bounds.is_writable(folder));
        if mounted.chain(pinned).collect::<BTreeSet<_>>().len() <= MAX_MOUNTS {
            return Ok(());
        }
        let (Ban { rule, source, .. }, count) = (&widest.ban, widest.mounted(bounds).count());
        Err(Rejection::forbidden(format!(
            "no command can run, since the rule {rule} in {source} matches {count} paths, and the sandbox can guard \
             {MAX_MOUNTS} in all, counting the folders above them; the operator can name a folder instead, as in {}(dist/**)",
            rule.tool
        )))
    }

    /// `named` and `seen` are one path, before and after its links were resolved.
    pub fn check(&self, named: &Path, seen: &Path, writing: bool, bounds: &Bounds) -> Result<(), Rejection> {
        let mut fences = self.0.iter().filter(|fence| fence.hides || writing);
        fences.find(|fence| fence.covers(seen) || fence.covers(&tidy(named))).map_or(Ok(()), |fence| {
            let verb = if fence.hides { "reading" } else { "changing" };
            Err(refusal(&fence.ban, &format!("{verb} {}", bounds.show(seen))))
        })
    }
}

/// A rule against all of `.git` is meant to keep the model from browsing it, and not to break git.
fn is_needed_by_git(pattern: &PathPattern, path: &Path) -> bool {
    let git_dir = path.ancestors().find(|folder| folder.ends_with(".git"));
    git_dir.is_some_and(|it| pattern.covers(&it.join("HEAD")) && !it.parent().is_some_and(|root| pattern.covers(root)))
}

impl Fence {
    fn mounted<'a>(&'a self, bounds: &'a Bounds) -> impl Iterator<Item = &'a Path> + Clone {
        self.found.iter().map(PathBuf::as_path).filter(|path| self.hides || bounds.is_writable(path))
    }

    fn covers(&self, path: &Path) -> bool {
        self.pattern.covers(path) || self.linked.iter().any(|target| path.starts_with(target))
    }
}
