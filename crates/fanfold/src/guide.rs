//! The guide to writing workflows, and its form as a skill for coding agents.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fanfold_core::Digest;

use crate::{machine::moved_folder, store};

pub const TEXT: &str = include_str!("../guide.md");

const FRONT_MATTER: &str = "---
name: fanfold
description: How to write, check and run a fanfold workflow, a JavaScript script that directs many agents. Use before \
writing or changing one, or when a task is too large for one context or needs independent checking, such as an audit, \
a migration or a ranking.
---
";

/// The last line holds a digest of the rest, which tells an older release's skill from one that somebody has changed.
const SEAL: &str = "<!-- Written by `fanfold guide --install`, which updates it until you edit it.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Reader {
    Claude,
    Codex,
}

impl Reader {
    /// The folder that it keeps its own settings in.
    pub fn folder(self, home: &Path) -> PathBuf {
        let (variable, usual) = match self {
            Self::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => ("CODEX_HOME", ".codex"),
        };
        moved_folder(variable).unwrap_or_else(|| home.join(usual))
    }

    pub fn skill_path(self, home: &Path) -> PathBuf {
        let folder = match self {
            Self::Claude => self.folder(home),
            Self::Codex => home.join(".agents"),
        };
        folder.join("skills/fanfold/SKILL.md")
    }
}

/// Fails with `AlreadyExists` where the file is somebody's own work, or a link.
pub fn install(path: &Path) -> io::Result<()> {
    let is_ours = |text: String| text.rfind(SEAL).is_some_and(|end| sealed(&text[..end]) == text);
    let may_be_ours = |there: fs::Metadata| there.is_file() && there.len() < 1 << 20;
    if fs::symlink_metadata(path).is_ok_and(|there| !may_be_ours(there) || !fs::read_to_string(path).is_ok_and(is_ours))
    {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let folder = path.parent().expect("a skill is in a folder");
    fs::create_dir_all(folder).map_err(io::Error::other)?;
    store::replace(path, sealed(&format!("{FRONT_MATTER}\n{TEXT}\n")).as_bytes())
}

fn sealed(text: &str) -> String {
    format!("{text}{SEAL} {} -->\n", Digest::of(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_skill_of_an_older_release_is_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, sealed("An older guide.\n")).unwrap();
        install(file.path()).unwrap();
        assert!(fs::read_to_string(&file).unwrap().contains(TEXT));
    }
}
