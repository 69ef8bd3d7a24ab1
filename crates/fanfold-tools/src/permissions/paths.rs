//! Rules about paths, in the style of `.gitignore`.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::{Component, Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};

use crate::bounds::real_path;

/// Keeps a rule such as `//**/*.pem` from holding up the first tool call. The workspace is always searched whole.
const MAX_SURVEYED_OUTSIDE: usize = 200_000;

/// The folders that a pattern can start from.
#[derive(Clone, Copy)]
pub(crate) struct Anchors<'a> {
    pub workspace: &'a Path,
    /// That of the settings file.
    pub root: &'a Path,
    pub home: Option<&'a Path>,
}

pub(crate) struct PathPattern(Vec<Branch>);

struct Branch {
    /// The leading names, which hold no wildcard.
    start: PathBuf,
    /// For the rest, if there is any.
    rest: Option<GlobMatcher>,
    depth: usize,
}

impl PathPattern {
    /// A ban is read broadly: `./.env` and `secrets/**` hold at any depth, and from the settings' folder too.
    pub fn new(pattern: &str, anchors: Anchors, is_ban: bool) -> Self {
        let Anchors { workspace, root, home } = anchors;
        let (bases, rest) = if let Some(rest) = pattern.strip_prefix("//") {
            (vec![Path::new("/")], rest.to_owned())
        } else if let Some(rest) = pattern.strip_prefix("~/").or((pattern == "~").then_some("")) {
            (Vec::from_iter(home), rest.to_owned())
        } else if let Some(rest) = pattern.strip_prefix('/') {
            (vec![root], rest.to_owned())
        } else {
            let rest = pattern.trim_start_matches("./");
            let name = if is_ban { rest.trim_end_matches("/**") } else { pattern };
            let floats = !name.trim_end_matches('/').contains('/') && !["", ".", ".."].contains(&name);
            let above = (is_ban && workspace.starts_with(root) && workspace != root).then_some(root);
            (above.into_iter().chain([workspace]).collect(), if floats { format!("**/{rest}") } else { rest.into() })
        };
        // What holds for a folder holds for all that is in it.
        let names: Vec<_> = rest.trim_end_matches("/**").split('/').filter(|name| !name.is_empty()).collect();
        let wild = names.iter().position(|name| name.contains(['*', '?', '[', '{', '\\'])).unwrap_or(names.len());
        let (fixed, glob) = (names[..wild].join("/"), names[wild..].join("/"));
        let compile = |glob: &str| {
            let mut builder = GlobBuilder::new(glob);
            builder.literal_separator(true).case_insensitive(cfg!(target_os = "macos"));
            builder.build().ok().map(|glob| glob.compile_matcher())
        };
        // Brackets are in the names of real files too, as in `[id].tsx`.
        let literal = glob.replace('[', "\\[").replace('{', "\\{").replace('}', "\\}");
        let globs = BTreeSet::from([&glob, &literal]);
        let rests: Vec<_> = if glob.is_empty() {
            vec![None]
        } else {
            globs.into_iter().filter_map(|it| compile(it)).map(Some).collect()
        };
        let depth = if glob.contains("**") { usize::MAX } else { names.len() - wild };
        let starts = bases.iter().map(|base| base.join(&fixed)).flat_map(|start| [real_path(&start), tidy(&start)]);
        let starts: BTreeSet<_> = starts.collect();
        let branches = starts.iter().flat_map(|start| rests.iter().map(move |rest| (start.clone(), rest.clone())));
        Self(branches.map(|(start, rest)| Branch { start, rest, depth }).collect())
    }

    /// Whether it fits `path` or a folder above it.
    pub fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|Branch { start, rest, .. }| {
            let is_start = |folder: &&Path| crate::bounds::key(folder) == crate::bounds::key(start);
            let below = path.ancestors().find(is_start).and_then(|folder| path.strip_prefix(folder).ok());
            below.is_some_and(|below| {
                let mut folders = below.ancestors().filter(|folder| !folder.is_empty());
                rest.as_ref().is_none_or(|rest| folders.any(|folder| rest.is_match(folder)))
            })
        })
    }
}

/// What exists now and is covered, outermost only, with the index of each pattern that covers it.
pub(super) fn survey(
    patterns: &[&PathPattern],
    workspace: &Path,
    is_closed: impl Fn(&Path) -> bool,
) -> BTreeSet<(PathBuf, usize)> {
    let mut starts = BTreeMap::new();
    for Branch { start, depth, .. } in patterns.iter().flat_map(|pattern| &pattern.0) {
        let inner = (*depth == usize::MAX && workspace.starts_with(start)).then_some(workspace);
        for start in inner.into_iter().chain([start.as_path()]) {
            let deepest = starts.entry(start.to_owned()).or_insert(0);
            *deepest = *depth.max(deepest);
        }
    }
    let (mut found, mut outside) = (BTreeSet::new(), 0);
    let mut note = |path: &Path| {
        let covering = patterns.iter().enumerate().filter(|(_, pattern)| pattern.covers(path));
        covering.map(|(index, _)| found.insert((path.to_owned(), index))).count() > 0
    };
    let mut queue = VecDeque::new();
    queue.extend(starts.into_iter().filter(|(start, _)| start.symlink_metadata().is_ok() && !note(start)));
    let mut listed = BTreeSet::new();
    while let Some((folder, depth)) = queue.pop_front() {
        let is_inside = folder.starts_with(workspace);
        if depth == 0 || !is_inside && outside > MAX_SURVEYED_OUTSIDE || !listed.insert((folder.clone(), depth)) {
            continue;
        }
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            outside += usize::from(!is_inside);
            let path = entry.path();
            if !note(&path) && entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_closed(&path) && !is_bulk(&path)
            {
                queue.push_back((path, if depth == usize::MAX { depth } else { depth - 1 }));
            }
        }
    }
    found
}

/// Packages and caches hold other people's test keys and the like, which builds need.
fn is_bulk(folder: &Path) -> bool {
    [".git", "node_modules", "site-packages"].iter().any(|name| folder.ends_with(name))
        || folder == Path::new("/sys")
        || folder.join("CACHEDIR.TAG").exists()
}

/// Without `.` and `..`, and with links left as they are.
pub(super) fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, component| {
        match component {
            Component::ParentDir => _ = tidy.pop(),
            component => tidy.push(component),
        }
        tidy
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_starts_from_its_own_folder() {
        let anchors = Anchors { workspace: "/r/w".as_ref(), root: "/r".as_ref(), home: Some("/h".as_ref()) };
        for (pattern, covered, free) in [
            ("./.env", "/r/w/a/.env /r/.env", "/r/w/.env.example /.env"),
            ("*.pem", "/r/w/a/b.pem", "/r/w/pem"),
            ("secrets/**", "/r/w/secrets /r/w/a/secrets/b/c", "/r/w/secrets2"),
            ("src/*.ts", "/r/w/src/a.ts", "/r/w/src/a/b.ts /r/w/a/src/b.ts"),
            ("/docs/", "/r/docs/a", "/docs/a /r/w/docs/a"),
            ("//x/**/k", "/x/k /x/a/b/k/c", "/r/x/k"),
            ("~/notes", "/h/notes/a", "/r/w/notes"),
            ("../up", "/r/up", "/r/w/up"),
            ("app/[id]/**", "/r/w/app/[id]/a", "/r/w/app/x/a"),
        ] {
            let compiled = PathPattern::new(pattern, anchors, true);
            covered.split(' ').for_each(|path| assert!(compiled.covers(path.as_ref()), "{pattern} {path}"));
            free.split(' ').for_each(|path| assert!(!compiled.covers(path.as_ref()), "{pattern} {path}"));
        }
    }
}

#[test]
fn a_ban_covers_all_that_an_allowance_written_the_same_does() {
    let (workspace, root) = (Path::new("/made-up/repo/app"), Path::new("/made-up/repo"));
    let anchors = Anchors { workspace, root, home: Some(Path::new("/made-up/home")) };
    let patterns = ["./.env", "secrets/**", "**/*.{pem,key}", "/app/[id]/?.tsx", "~/../repo/*", "//made-up/**/é\\*"];
    let paths = [".env", "secrets/a/b.pem", "[id]/a.tsx", "é*"].map(|path| workspace.join(path));
    fanfold_testkit::fuzz(600, |mutator| {
        let pattern = mutator.text(&patterns);
        let [allowance, ban] = [false, true].map(|is_ban| PathPattern::new(&pattern, anchors, is_ban));
        assert!(paths.iter().all(|path| ban.covers(path) || !allowance.covers(path)));
    });
}
