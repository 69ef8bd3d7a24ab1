mod agents;
mod fuzz;
mod instructions;
mod workflows;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use fanfold_project::Project;
use tempfile::TempDir;

const SECRET: &str = "made-up-secret";

/// A scratch `home` that holds a secret, beside a `repo`.
struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        let tree = Self(TempDir::new().unwrap());
        tree.write("home/.ssh/id_rsa", format!("{SECRET} {SECRET}"));
        fs::create_dir_all(tree.path("repo/app")).unwrap();
        tree
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.prepare(path), contents).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        symlink(self.path(target), self.prepare(path)).unwrap();
    }

    fn pipe(&self, path: &str) {
        assert!(Command::new("mkfifo").arg(self.prepare(path)).status().unwrap().success());
    }

    fn prepare(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap_or(Path::new("/"))).unwrap();
        path
    }

    /// As seen from `repo/app`.
    fn project(&self) -> Project {
        Project::new(self.path("repo/app"), self.path("repo"), Some(self.path("home")))
    }
}

/// One text, as different editors save it.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    [
        windows.into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ]
}

fn soup(random: &mut fastrand::Rng, pieces: &[&str]) -> String {
    (0..random.usize(..30)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}
