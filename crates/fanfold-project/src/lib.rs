//! Reads a project's saved workflows, instructions and agent definitions.
