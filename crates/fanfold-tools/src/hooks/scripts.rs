//! The scripts that a hook's command names. They run outside the sandbox, so they are part of what the user trusts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fanfold_core::{Digest, Hook};

use crate::{
    bounds::{Bounds, real_path},
    command::{Reach, UNKNOWN, Word, base_name, is_interpreter},
    permissions::lift::is_plantable,
};

const EXTENSIONS: [&str; 15] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "awk", "jq"];
/// A larger file goes by its size and time, so that checking it does not slow every tool call.
const MAX_HASHED_BYTES: u64 = 16 << 20;

/// A script, and its content if it had any.
pub type Pinned = (PathBuf, Option<Digest>);

/// Notes each script that `hook` names in its folder or in `workspace`, as it is now.
pub fn pin_scripts(hook: &mut Hook, workspace: &Path, home: Option<&Path>) {
    hook.scripts = pinned(&hook.command, &hook.folder, workspace, home);
}

/// The same for any command that runs in `project`.
pub fn pinned(command: &str, project: &Path, workspace: &Path, home: Option<&Path>) -> Vec<Pinned> {
    let scripts = named(command, project, home).into_iter();
    let inside = scripts.filter(|path| path.starts_with(project) || path.starts_with(workspace));
    inside.map(|path| (content(&path), path)).map(|(digest, path)| (path, digest)).collect()
}

/// One that is no longer as it was when it was pinned.
pub fn changed(scripts: &[Pinned]) -> Option<&Path> {
    scripts.iter().find(|(path, digest)| content(path) != *digest).map(|(path, _)| path.as_path())
}

/// `PYTHONSAFEPATH` also keeps a script from importing what lies beside it. These are the folders where that is safe.
pub(super) fn python_folders(bounds: &Bounds, command: &str, project: &Path) -> Vec<PathBuf> {
    let scripts = named(command, project, bounds.home.as_deref()).into_iter();
    let scripts = scripts.filter(|path| path.extension().is_none_or(|it| it == "py") && path.is_file());
    let protected = real_path(&project.join(".claude/hooks"));
    let folders = scripts.filter_map(|script| Some(real_path(&script).parent()?.to_owned()));
    folders.filter(|folder| folder.starts_with(&protected) || !is_plantable(bounds, folder)).collect()
}

/// A link that an agent may have put in the way of a redirection, which it would lead anywhere.
pub(super) fn planted_link(bounds: &Bounds, command: &str, project: &Path) -> Option<PathBuf> {
    let is_planted = |step: &&Path| step.is_symlink() && step.parent().is_some_and(|it| is_plantable(bounds, it));
    let reach = Reach::of(command);
    let mut files = reach.parts.iter().flat_map(|part| &part.redirects).map(|it| project.join(&it.target.text));
    files.find_map(|file| file.ancestors().find(is_planted).map(Path::to_owned))
}

fn named(command: &str, project: &Path, home: Option<&Path>) -> BTreeSet<PathBuf> {
    let reach = Reach::of(command);
    let resolve = |word: &Word, folder: &Path| match (word.text.rsplit_once(UNKNOWN), word.text.strip_prefix("~/")) {
        (Some((_, rest)), _) if word.source.contains("HOME") => Some(home?.join(rest.strip_prefix('/')?)),
        // Whichever way it is spelt, a variable ahead of a path stands for the project.
        (Some((_, rest)), _) => Some(project.join(rest.strip_prefix('/')?)),
        (_, Some(rest)) => Some(home?.join(rest)),
        _ => Some(folder.join(&word.text)),
    };
    let entered = reach.parts.iter().filter_map(|part| match &part.words[..] {
        [program, folder] if base_name(program) == "cd" => resolve(folder, project),
        _ => None,
    });
    let folders: Vec<_> = entered.chain([project.to_owned()]).collect();
    let mut scripts = BTreeSet::new();
    for part in &reach.parts {
        let interprets = part.words.first().is_some_and(is_interpreter);
        let inputs = part.redirects.iter().filter(|it| interprets && it.operator == "<").map(|it| &it.target);
        for (index, word) in part.words.iter().chain(inputs).enumerate() {
            for path in folders.iter().filter_map(|folder| resolve(word, folder)) {
                let has_extension = path.extension().is_some_and(|found| EXTENSIONS.iter().any(|it| found == *it));
                let is_script = match index {
                    0 => word.text.contains('/'),
                    _ => has_extension && !word.text.contains([' ', '*']) || interprets && path.is_file(),
                };
                if is_script {
                    scripts.insert(path.components().collect::<PathBuf>());
                }
            }
        }
    }
    scripts
}

pub(crate) fn content(path: &Path) -> Option<Digest> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(Digest::of(format!("{} {:?}", metadata.len(), metadata.modified().ok())));
    }
    std::fs::read(path).ok().map(Digest::of)
}
