//! The files from which git takes things to run.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{Repository, exact::read_settings};

/// Includes can form a cycle, or fan out without end.
const MAX_CONFIG_FILES: usize = 64;

impl Repository {
    /// Every config file that git may read here and every hook that it may run, whether or not they exist, and the
    /// scripts of its filters and drivers. Conditional includes and overridden values count too, since a change of
    /// branch can bring them into force.
    pub fn trusted_paths(&self, home: Option<&Path>, user_configs: &[PathBuf]) -> BTreeSet<PathBuf> {
        let locate = |base: &Path, value: &str| match (value.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => base.join(value),
        };
        let mut hook_folders = vec![self.common_dir.join("hooks")];
        let mut pending = vec![self.common_dir.join("config"), self.git_dir.join("config.worktree")];
        pending.extend_from_slice(user_configs);
        let (mut paths, mut scripts) = (BTreeSet::new(), Vec::new());
        while let Some(file) = pending.pop().filter(|_| paths.len() < MAX_CONFIG_FILES) {
            if !paths.insert(file.clone()) {
                continue;
            }
            for (section, key, value) in settings(&read_settings(&file).unwrap_or_default()) {
                match (&*section, &*key) {
                    _ if value.is_empty() => {}
                    ("core", "hookspath") => hook_folders.push(locate(&self.root, &value)),
                    ("include" | "includeif", "path") => pending.push(locate(file.parent().unwrap_or(&file), &value)),
                    ("filter", "clean" | "smudge" | "process")
                    | ("merge", "driver")
                    | ("diff", "textconv" | "command") => {
                        scripts.extend(named_files(&value, &self.root));
                    }
                    _ => {}
                }
            }
        }
        paths.extend(scripts);
        for mut folder in hook_folders {
            let hooks = folder.read_dir().into_iter().flatten().flatten();
            paths.extend(hooks.filter(|hook| hook.file_type().is_ok_and(|kind| kind.is_symlink())).map(|h| h.path()));
            // Husky's hooks only call the scripts in the folder above them.
            if folder.ends_with(".husky/_") {
                folder.pop();
            }
            paths.insert(folder);
        }
        paths
    }
}

/// The files that a command names if it runs in `root`, also by way of `$(git rev-parse --show-toplevel)/FILE`.
pub(crate) fn named_files(command: &str, root: &Path) -> impl Iterator<Item = PathBuf> {
    let words = command.split(|character: char| character.is_whitespace() || "\"'`();|&=<>".contains(character));
    words.flat_map(|word| [root.join(word), root.join(word.trim_start_matches('/'))]).filter(|path| path.is_file())
}

/// One setting, as a config file has it.
pub(crate) fn setting(key: &str, value: &str) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (section, name) = key.rsplit_once('.')?;
    let section = section.split_once('.').map_or(section.to_owned(), |(kind, one)| format!("{kind} {}", quoted(one)));
    Some(format!("[{section}]\n{name} = {}\n", quoted(value)))
}

/// Each setting as section, key and value. The first two are in lower case, and subsections are dropped.
fn settings(text: &str) -> Vec<(String, String, String)> {
    let text = text.replace("\r\n", "\n");
    let mut characters = text.chars().peekable();
    let (mut section, mut found) = (String::new(), Vec::new());
    while let Some(first) = characters.next() {
        let mut word: String = first.into();
        if first == '[' || first.is_ascii_alphabetic() {
            word.extend(std::iter::from_fn(|| characters.next_if(|c| c.is_ascii_alphanumeric() || *c == '-')));
            word.make_ascii_lowercase();
        }
        match first {
            '[' => {
                section = word.split_off(1);
                read_until(&mut characters, ']');
            }
            '#' | ';' => _ = characters.find(|c| *c == '\n'),
            _ if first.is_ascii_alphabetic() => {
                if let Some(value) = read_until(&mut characters, '\n').trim_start().strip_prefix('=') {
                    found.push((section.clone(), word, value.trim().to_owned()));
                }
            }
            _ => {}
        }
    }
    found
}

/// Reads to an unquoted `end`, undoing quotes and escapes and dropping a comment.
fn read_until(characters: &mut impl Iterator<Item = char>, end: char) -> String {
    let (mut text, mut quoted) = (String::new(), false);
    while let Some(character) = characters.next() {
        match character {
            '\n' => break,
            '"' => quoted = !quoted,
            '\\' => text.extend(characters.next().filter(|escaped| *escaped != '\n')),
            '#' | ';' if !quoted => {
                characters.find(|c| *c == '\n');
                break;
            }
            _ if character == end && !quoted => break,
            _ => text.push(character),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn config_is_read_as_git_reads_it() {
        let text = "; note\r\n[Core] bare\r\n\tHooksPath = \"my #hooks\" # why\r\n\
                    [includeIf \"gitdir:[x]\"] path=a\\\r\nb\r\n# path = no\r\n";
        let expected = [("core", "hookspath", "my #hooks"), ("includeif", "path", "ab")];
        assert_eq!(settings(text), expected.map(|(a, b, c)| (a.into(), b.into(), c.into())));
    }
}
