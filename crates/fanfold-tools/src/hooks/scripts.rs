//! The scripts that a hook's command names. They run outside the sandbox, so they are part of what the user trusts.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use fanfold_core::{Digest, Hook};

use crate::command::{Reach, UNKNOWN, Word, base_name, is_interpreter};

const EXTENSIONS: [&str; 15] =
    ["sh", "bash", "zsh", "py", "js", "mjs", "cjs", "ts", "mts", "rb", "pl", "php", "lua", "awk", "jq"];
/// A larger file goes by its size and time, so that checking it does not slow every tool call.
const MAX_HASHED_BYTES: u64 = 16 << 20;

/// Notes each script that `hook` names in its folder or in `workspace`, as it is now.
pub fn pin_scripts(hook: &mut Hook, workspace: &Path, home: Option<&Path>) {
    let reach = Reach::of(&hook.command);
    let resolve = |word: &Word, folder: &Path| match (word.text.rsplit_once(UNKNOWN), word.text.strip_prefix("~/")) {
        (Some((_, rest)), _) if word.source.contains("HOME") => Some(home?.join(rest.strip_prefix('/')?)),
        // Whichever way it is spelt, a variable ahead of a path stands for the project.
        (Some((_, rest)), _) => Some(hook.folder.join(rest.strip_prefix('/')?)),
        (_, Some(rest)) => Some(home?.join(rest)),
        _ => Some(folder.join(&word.text)),
    };
    let entered = reach.parts.iter().filter_map(|part| match &part.words[..] {
        [program, folder] if base_name(program) == "cd" => resolve(folder, &hook.folder),
        _ => None,
    });
    let folders: Vec<_> = entered.chain([hook.folder.clone()]).collect();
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
                if is_script && (path.starts_with(&hook.folder) || path.starts_with(workspace)) {
                    scripts.insert(path.components().collect::<PathBuf>());
                }
            }
        }
    }
    hook.scripts =
        scripts.into_iter().map(|path| (content(&path), path)).map(|(digest, path)| (path, digest)).collect();
}

pub(super) fn content(path: &Path) -> Option<Digest> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    if metadata.len() > MAX_HASHED_BYTES {
        return Some(Digest::of(format!("{} {:?}", metadata.len(), metadata.modified().ok())));
    }
    std::fs::read(path).ok().map(Digest::of)
}
