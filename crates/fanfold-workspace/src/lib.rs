//! Files and git: the state of a workspace and what changed in it.
//!
//! Agents control what is in the tree, so nothing here follows a link out of it or runs a program that it names.

mod exact;
mod export;
mod fingerprint;
mod git;
mod git_config;
mod ignores;
mod listing;
mod overlay;
mod repository;
mod scan;
mod tracker;
mod walk;
mod watch;

pub use exact::{open_exact, open_in};
pub use fingerprint::fingerprint;
pub use git::{Git, GitError, entries, paths};
pub use ignores::{is_ignored, is_untracked};
pub use overlay::{Alteration, Altered, overlay_changes, unlock_folders};
pub use repository::{Repository, head, is_git_directory, repository_root};
pub use tracker::{Snapshot, Tracker};
pub use walk::{Found, Walk, find_landmarks};
