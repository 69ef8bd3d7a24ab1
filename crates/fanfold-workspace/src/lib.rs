//! Files and git: the state of a workspace and what changed in it.
