//! The bans on paths, as part of the bounds.

use std::path::{Path, PathBuf};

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

    /// `named` and `seen` are one path, before and after its links were resolved.
    pub fn check(&self, named: &Path, seen: &Path, writing: bool, bounds: &Bounds) -> Result<(), Rejection> {
        let mut fences = self.0.iter().filter(|fence| fence.hides || writing);
        fences.find(|fence| fence.covers(seen) || fence.covers(&tidy(named))).map_or(Ok(()), |fence| {
            let verb = if fence.hides { "reading" } else { "changing" };
            Err(refusal(&fence.ban, &format!("{verb} {}", bounds.show(seen))))
        })
    }
}

impl Fence {
    fn covers(&self, path: &Path) -> bool {
        self.pattern.covers(path) || self.linked.iter().any(|target| path.starts_with(target))
    }
}
