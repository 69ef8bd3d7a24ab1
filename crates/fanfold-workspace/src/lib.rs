//! Files and git: the state of a workspace and what changed in it.
//!
//! Agents control what is in the tree, so nothing here follows a link out of it or runs a program that it names.

mod commits;
mod depot;
mod exact;
mod export;
mod fingerprint;
mod git;
mod git_config;
mod ignores;
mod listing;
mod overlay;
mod removal;
mod repository;
mod scan;
mod store;
mod tracker;
mod trees;
mod walk;
mod watch;

pub use commits::{Objection, PrivateGit};
pub use depot::{Bundle, Depot, Landing, Replica, Sender, holds_secrets, top_folder};
pub use exact::{create_in, open_exact, open_folder_creating, open_in};
pub use fingerprint::fingerprint;
pub use git::{Git, GitError, entries, paths};
pub use ignores::{is_ignored, is_untracked};
pub use overlay::{Alteration, Altered, Interest, Role, overlay_changes};
pub use removal::{remove_folder, unlock_folders};
pub use repository::{Repository, head, is_git_directory, repository_root};
pub use tracker::{Snapshot, Tracker};
pub use trees::{Folder, Merge, Origin, Pool, Tree};
pub use walk::{Found, Walk, find_landmarks};
