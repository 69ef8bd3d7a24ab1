//! `CLAUDE.md` and `AGENTS.md`, with their imports.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
};

use crate::{
    file::{self, Unreadable},
    imports,
    layout::{Layout, Reach},
};

const USER_FILE: &str = ".claude/CLAUDE.md";
const PROJECT_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const FALLBACK_FILE: &str = "AGENTS.md";

const MAX_IMPORT_DEPTH: usize = 4;
/// Keeps an imported lock file or data set out of every agent's prompt.
const MAX_FILE_BYTES: usize = 256 << 10;
/// About 130,000 tokens, past which little of a model's context is left for the task.
const MAX_TOTAL_BYTES: usize = 512 << 10;

/// What every agent is told about the project.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instructions {
    /// Each file under a line that names it, the most general first. Empty when there are none.
    pub text: String,
    /// One for each file that was left out, with the reason.
    pub warnings: Vec<String>,
}

pub(crate) fn gather(layout: &Layout, is_denied: &dyn Fn(&Path) -> bool) -> Instructions {
    let mut gathering = Gathering { layout, is_denied, seen: HashSet::new(), instructions: Instructions::default() };
    if let Some(user) = layout.user() {
        gathering.add_with_imports(user.path(USER_FILE), &user.reach);
    }
    for place in layout.project().iter().rev() {
        let mut paths: Vec<_> = PROJECT_FILES.iter().map(|name| place.folder.join(name)).collect();
        paths.retain(|path| path.exists());
        if paths.is_empty() {
            paths.push(place.folder.join(FALLBACK_FILE));
        }
        paths.into_iter().for_each(|path| gathering.add_with_imports(path, &place.reach));
    }
    gathering.instructions
}

struct Gathering<'a> {
    layout: &'a Layout,
    is_denied: &'a dyn Fn(&Path) -> bool,
    /// Real paths, so that a cycle ends and a file that two links name is given once.
    seen: HashSet<PathBuf>,
    instructions: Instructions,
}

struct Wanted {
    path: PathBuf,
    reach: Reach,
    depth: usize,
    /// How a warning names it.
    described: String,
    /// It is plainly meant as a file, so its absence is worth a warning.
    expected: bool,
    /// The real path of the file that imports or links to it.
    named_by: PathBuf,
}

impl Wanted {
    /// Private Markdown is the user's own notes, which only other such files may pull in.
    fn is_kept_private(&self, real: &Path) -> bool {
        let is_instructions =
            |name: &std::ffi::OsStr| PROJECT_FILES.iter().chain([&FALLBACK_FILE]).any(|known| name == *known);
        let is_named_by_user = || {
            !matches!(&self.reach, Reach::Within(root) if self.named_by.starts_with(root))
                || self.reach.is_private(&self.named_by)
        };
        let is_notes = || file::has_extension(real, "md") && is_named_by_user();
        !real.file_name().is_some_and(is_instructions) && self.reach.is_private(real) && !is_notes()
    }
}

impl Gathering<'_> {
    /// Goes breadth first, so that each file is met at its least depth.
    fn add_with_imports(&mut self, path: PathBuf, reach: &Reach) {
        let (described, expected) = (self.layout.show(&path), path.is_symlink());
        let first = Wanted { named_by: path.clone(), path, reach: reach.clone(), depth: 0, described, expected };
        let mut queue = VecDeque::from([first]);
        while let Some(wanted) = queue.pop_front() {
            match self.add(&wanted) {
                Ok(imports) => queue.extend(imports),
                Err(Unreadable::Missing | Unreadable::Folder) if !wanted.expected => {}
                Err(Unreadable::Io(_)) if !wanted.expected && !wanted.path.exists() => {}
                Err(why) => self.warn(&wanted, &why.to_string()),
            }
        }
    }

    /// Returns the file's imports.
    fn add(&mut self, wanted: &Wanted) -> Result<Vec<Wanted>, Unreadable> {
        let real = wanted.reach.admit(&wanted.path)?;
        if self.seen.contains(&real) {
            return Ok(Vec::new());
        }
        if (wanted.depth > 0 || real != wanted.path) && (self.is_denied)(&self.layout.in_tree(&real)) {
            self.warn(wanted, "is a file that a rule keeps from agents");
            return Ok(Vec::new());
        }
        if wanted.is_kept_private(&real) {
            return Err(Unreadable::Private);
        }
        if wanted.depth > MAX_IMPORT_DEPTH && real.is_file() {
            self.warn(wanted, &format!("is more than {MAX_IMPORT_DEPTH} imports deep"));
            return Ok(Vec::new());
        }
        self.seen.insert(real.clone());
        let markdown = file::read_markdown(&real, MAX_FILE_BYTES)?;
        if self.instructions.text.len() + markdown.len() > MAX_TOTAL_BYTES {
            self.warn(wanted, &format!("would take them past the limit of {}", file::size(MAX_TOTAL_BYTES)));
            return Ok(Vec::new());
        }
        let shown = self.layout.show(if wanted.depth == 0 { &wanted.path } else { &real });
        if !markdown.trim().is_empty() {
            let text = &mut self.instructions.text;
            let gap = if text.is_empty() { "" } else { "\n\n" };
            text.extend([gap, "From ", &shown, ":\n\n", markdown.trim_matches('\n').trim_end()]);
        }
        Ok(imports::mentions(&markdown).iter().map(|mention| self.import(mention, &real, wanted, &shown)).collect())
    }

    fn import(&self, mention: &str, file: &Path, importer: &Wanted, importer_shown: &str) -> Wanted {
        let path = self.layout.resolve(mention, file.parent().unwrap_or(file));
        let reach = match &importer.reach {
            Reach::Anywhere => self.layout.reach_of_users_import(&path),
            bounded => bounded.clone(),
        };
        let expected = file::has_extension(&path, "md");
        Wanted {
            path,
            reach,
            depth: importer.depth + 1,
            described: format!("@{mention} in {importer_shown}"),
            expected,
            named_by: file.to_owned(),
        }
    }

    fn warn(&mut self, wanted: &Wanted, why: &str) {
        self.instructions.warnings.push(format!("left out of the instructions: {} {why}", wanted.described));
    }
}
