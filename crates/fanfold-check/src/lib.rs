//! Lints and rehearsals of a workflow script, which spend nothing.
